import http.client
import json
from urllib.parse import urlsplit

import numpy as np
import pytest

from tests.runtime.conftest import WALK
from tickfence import Archetype, Grid, Vec3, World
from tickfence.runtime.monitor.replies import MOST_ENTITIES_IN_A_FRAME, frame
from tickfence.runtime.state.viewport import Viewport
from tickfence.runtime.world import engine_of


def test_the_server_takes_only_its_own_pages_requests_and_never_code(launch):
    run = launch("--view")
    address = urlsplit(run.address())

    def send(path, body=None, method="POST", **headers):
        connection = http.client.HTTPConnection(address.netloc)
        connection.request(method, path, json.dumps(body or {}) if method == "POST" else None, headers)
        status = connection.getresponse().status
        connection.close()
        return status

    assert send("/api/pause") == send("/api/pause?token=%C3%A9") == 403
    assert send(f"/api/pause?{address.query}", Host="example.test") == 403
    assert send(f"/api/pause?{address.query}", Origin="http://127.0.0.1:1") == 403
    assert send(f"/api/pause?{address.query}", method="GET") == send("/../view.py", method="GET") == 404
    for command in ("submit", "save", "remove", "stop"):
        assert send(f"/api/{command}?{address.query}", {"path": str(WALK)}) == 404
    assert send(f"/api/status?{address.query}", {"command": "stop"}) == 200
    assert run.later()["state"] == "running"
    run.stop()


def test_watching_never_changes_the_digest(launch):
    run = launch("--metrics", 0, "--trace", "trace.json", workers=1)
    for _ in range(10):
        run.ask("frame", colour="age", cells=True, clusters=True)
        run.later()
    result = run.stop()
    with World.load(WALK, workers=0) as world:
        world.step(result["ticks"])
        assert result["digest"] == world.digest()


class Star(Archetype):
    pos: Vec3


@pytest.mark.parametrize(("count", "window"), [(500, None), (100_000, None), (100_000, (0, 0, 20, 20))])
def test_a_frame_holds_the_entities_or_a_sample_that_says_so(new_world, count, window):
    world = new_world(Grid(lo=(0, 0, 0), hi=(100, 100, 100)))
    world.destroy(world.spawn(Star, pos=world.rng.uniform(0, 100, (count, 3)))[::5])
    stars = world.read(Star)
    picture = frame(engine_of(world), Viewport(window), "id")
    *axes, ids = np.frombuffer(picture["payload"], "<f4").reshape(4, -1)
    assert (np.stack(axes, 1) == stars["pos"][np.searchsorted(stars["id"], ids)]).all()
    assert picture["layers"][0]["sampled"] == (count > MOST_ENTITIES_IN_A_FRAME and not window)
    if picture["layers"][0]["sampled"]:
        assert 0.8 * MOST_ENTITIES_IN_A_FRAME < len(set(ids)) < 1.01 * MOST_ENTITIES_IN_A_FRAME
    else:
        assert set(ids) >= set(stars["id"][(stars["pos"][:, :2] <= (20 if window else 100)).all(1)])
