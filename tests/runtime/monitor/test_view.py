import functools
import http.client
import json
from concurrent.futures import ThreadPoolExecutor, wait
from urllib.parse import urlsplit

import numpy as np
import pytest

from tests.runtime.conftest import WALK, eventually
from tickfence import Archetype, ConfigError, Grid, Vec3, World
from tickfence.runtime.control import client
from tickfence.runtime.pictures.replies import picture
from tickfence.runtime.state.viewport import Viewport
from tickfence.runtime.world import engine_of

ROWS = "x,y\n1,2\n3,4\n"


def status_of(server, path, body=None, method="POST", **headers):
    connection = http.client.HTTPConnection(server)
    connection.request(method, path, json.dumps(body or {}) if method == "POST" else None, headers)
    status = connection.getresponse().status
    connection.close()
    return status


def test_a_url_admits_that_one_host_and_origin_and_the_token_is_still_needed(new_world):
    world = new_world()
    address = urlsplit(world.view(url="https://Hub.example.test:443/user/me/proxy/{port}"))
    assert (address.scheme, address.netloc) == ("https", "hub.example.test")
    send = functools.partial(status_of, f"127.0.0.1:{address.path.split('/')[-2]}")
    own = {"Host": "hub.example.test", "Origin": "https://hub.example.test"}
    for path in ("/api/status", f"{address.path}api/status"):
        assert send(f"{path}?{address.query}", **own) == send(f"{path}?{address.query}", Origin=own["Origin"]) == 200
        assert send(path, **own) == 403
        for host in ("example.test", "hub.example.test:444", "hub.example.test.example.test", ""):
            assert send(f"{path}?{address.query}", **own | {"Host": host}) == 403
        for origin in ("http://hub.example.test", "https://example.test", "https://hub.example.test:444", "null", ""):
            assert send(f"{path}?{address.query}", **own | {"Origin": origin}) == 403
    for url in ("/proxy/8000/", "hub.example.test", "https://hub.example.test/?a=1", "https://hub:port/", 3):
        with pytest.raises(ConfigError, match="whole address"):
            world.view(url=url)


def test_a_paused_run_waits_and_a_restart_loads_its_files_again(start_python, write_file):
    flags = ("--name", "w", "--paused", "--ticks", 3, "--workers", 0, "--json")
    process = start_python("-m", "tickfence", "run", WALK, *flags, "--load", f"Walker={write_file('a.csv', ROWS)}")
    eventually(
        lambda: (
            client.is_running("w")
            and (status := client.ask("w", "status"))["state"] == "paused"
            and status["archetypes"]
        )
    )
    assert client.ask("w", "status")["tick"] == 0
    client.ask("w", "step")
    eventually(lambda: client.ask("w", "status")["tick"] == 1)
    client.ask("w", "set", settings={"count": "5"}, may_wait=True)
    client.ask("w", "restart")
    client.ask("w", "resume")
    result = json.loads(process.communicate()[0])
    with World.load(WALK, workers=0, params={"count": 5}) as world:
        world.spawn("Walker", pos=[(1, 2), (3, 4)])
        world.step(3)
        assert (result["digest"], result["ticks_run"]) == (world.digest(), 3)


def test_the_server_takes_only_its_own_pages_requests_and_never_code(launch):
    run = launch("--view")
    address = urlsplit(run.address())
    send = functools.partial(status_of, address.netloc)
    for route in ("status", "picture", "history", "ending", "set", "pause", "step", "resume", "pace", "restart"):
        assert send(f"/api/{route}") == send(f"/api/{route}?token=%C3%A9") == 403
        assert send(f"/api/{route}?{address.query}", Host="example.test") == 403
        assert send(f"/api/{route}?{address.query}", Origin="http://127.0.0.1:1") == 403
        assert send(f"/api/{route}?{address.query}") == 200
    assert send("/uplot/LICENSE", method="GET") == 200
    assert send("/uplot/LICENSE", method="GET", Host="example.test") == 403
    assert send(f"/api/pause?{address.query}", method="GET") == send("/../view.py", method="GET") == 404
    for command in ("submit", "save", "remove", "stop"):
        assert send(f"/api/{command}?{address.query}", {"path": str(WALK)}) == 404
    assert send(f"/api/status?{address.query}", {"command": "stop"}) == 200
    assert run.later()["state"] == "running"
    run.stop()


def test_watching_never_changes_the_digest(launch):
    run = launch("--metrics", 0, "--trace", "trace.json", workers=1)
    for _ in range(10):
        run.ask("picture", colours={"Walker": "age"}, cells=True, clusters=True)
        run.ask("picture", subject={"layer": "Walker", "key": [7]})
        run.ask("history")
        run.later()
    result = run.stop()
    with World.load(WALK, workers=0) as world:
        world.step(result["ticks"])
        assert result["digest"] == world.digest()


@pytest.mark.parametrize(
    ("command", "fields", "cause"),
    [
        ("picture", {"window": [0, 0, 1]}, "four numbers"),
        ("picture", {"colours": {"Walker": 3}}, "a field's name"),
        ("picture", {"pins": {"Walker": [2, 1]}}, "the lower one first"),
        ("picture", {"subject": {"layer": "Walker", "key": [2**70]}}, "an id or a cell's index"),
        ("pace", {"hz": 0}, "or null for full speed"),
        ("history", {"after": "1"}, "'after'"),
    ],
)
def test_a_bad_request_names_its_fault(new_world, command, fields, cause):
    new_world(name="w").view()
    with pytest.raises(ConfigError, match=cause):
        client.ask("w", command, **fields)


def test_only_a_paused_world_steps_and_scripts_may_still_set_infinity(launch):
    run = launch("--set", "moving=false")
    with pytest.raises(ConfigError, match="Pause it first"):
        run.ask("step")
    with pytest.raises(ConfigError, match="Infinity"):
        run.ask("set", settings={"drift": "1,inf", "stride": "3"}, refuse_infinity=True)
    assert run.ask("status")["params"]["Settings.stride"] == "1"
    run.ask("set", settings={"grid.budget_ms": "inf"}, refuse_infinity=True)
    run.ask("set", settings={"drift": "1,inf"}, refuse_nan=True)
    run.stop()


def test_a_world_serves_one_page_until_it_closes(new_world):
    world = new_world()
    address = urlsplit(world.view())
    assert world.view() == address.geturl()
    (name,) = client.running()
    assert client.ask(name, "status")["state"] == "idle"
    world.close()
    assert client.running() == {}
    with pytest.raises(ConnectionRefusedError):
        http.client.HTTPConnection(address.netloc).connect()


def test_a_picture_never_shows_a_call_half_done(new_world):
    """Between its calls, the program's world has 20,000 stars with ids in one run, or none."""
    world, counts = new_world(Grid(lo=(0, 0, 0), hi=(100, 100, 100)), name="w"), set()
    world.view()

    def look():
        head, _, arrays = client.exchange("w", {"command": "picture"}).partition(b"\n")
        for layer in json.loads(head)["layers"]:
            ids = np.sort(np.frombuffer(arrays, np.uint32, layer["count"], 12 * layer["count"]))
            assert layer["arrays"]["ids"]["shape"] == [layer["count"]]
            assert (np.diff(ids) == 1).all()
            counts.add(layer["count"])

    with ThreadPoolExecutor(2) as threads:
        looks = [threads.submit(look) for _ in range(20)]
        while wait(looks, timeout=0.003).not_done:
            world.destroy(world.spawn(Star, pos=world.rng.uniform(0, 100, (20_000, 3))))
        for each in looks:
            each.result()
    assert counts
    assert counts <= {0, 20_000}


class Star(Archetype):
    pos: Vec3


@pytest.mark.parametrize(("count", "window"), [(500, None), (100_000, None), (100_000, (0, 0, 20, 20))])
def test_a_picture_holds_the_entities_or_a_sample_that_says_so(new_world, count, window):
    world = new_world(Grid(lo=(0, 0, 0), hi=(100, 100, 100)))
    world.destroy(world.spawn(Star, pos=world.rng.uniform(0, 100, (count, 3)))[::5])
    stars = world.read(Star)
    reply = picture(engine_of(world), Viewport(window, most_entities=40_000), "map", {}, None)
    layer = reply["layers"][0]
    rows = np.frombuffer(reply["payload"], "<f4", 4 * layer["arrays"]["ids"]["shape"][0]).reshape(4, -1)
    axes, ids = rows[:3], rows[3].view("<u4")
    assert (np.stack(axes, 1) == stars["pos"][np.searchsorted(stars["id"], ids)]).all()
    assert layer["sampled"] == (count > 40_000 and not window)
    if layer["sampled"]:
        assert 0.8 * 40_000 < len(set(ids)) < 1.01 * 40_000
    else:
        assert set(ids) >= set(stars["id"][(stars["pos"][:, :2] <= (20 if window else 100)).all(1)])
