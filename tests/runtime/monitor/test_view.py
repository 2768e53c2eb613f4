import http.client
import json
import os
import shutil
from urllib.parse import urlsplit

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from tests.runtime.conftest import WALK, eventually
from tickfence import Archetype, Grid, Vec3, World
from tickfence.runtime.entities.drawing import MOST_ENTITIES
from tickfence.runtime.monitor.status import frame
from tickfence.runtime.state.viewport import Viewport
from tickfence.runtime.world import engine_of

BRIGHT_PIXELS = """
    const canvas = document.getElementById(arguments[0]);
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((blue, index) => index % 4 === 2 && blue > 200 && data[index + 1] > 100).length;
"""


@pytest.fixture
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Debian's chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in ("headless=new", "no-sandbox", "disable-gpu", "disable-dev-shm-usage", "window-size=1000,700"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield started


def test_the_page_draws_charts_and_controls_the_world(launch, browser):
    def bright(canvas):
        return browser.execute_script(BRIGHT_PIXELS, canvas)

    def find(name):
        return browser.find_element("id", name)

    run = launch("--view", name="<img src=x>")
    browser.get(run.address())
    eventually(lambda: bright("scene") > 200 * 4)
    assert (find("name").text, find("key").text) == ("<img src=x>", "200 Walker")
    charted = bright("chart")
    eventually(lambda: bright("chart") > charted + 300)

    find("setting-Settings.stride").send_keys(Keys.CONTROL, "a", Keys.NULL, "x", Keys.ENTER)
    eventually(lambda: "stride is of type int" in find("notes").text)
    find("setting-Settings.stride").send_keys(Keys.CONTROL, "a", Keys.NULL, "4", Keys.ENTER)
    eventually(lambda: find("totals").text.split() == ["Sum.strides", "800"])

    find("pause").click()
    eventually(lambda: find("state").text == run.ask("status")["state"] == "paused")
    dots = bright("scene")
    find("clusters").click()
    eventually(lambda: bright("scene") > dots + 1000)
    Select(find("colour")).select_by_value("age")
    eventually(lambda: browser.find_elements("css selector", "#key .ramp"))
    assert browser.get_log("browser") == []
    run.stop()
    eventually(lambda: find("state").text == "ended")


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
    picture = frame(engine_of(world), Viewport(window, "id", cells=False, clusters=False))
    *axes, ids = np.frombuffer(picture["payload"], "<f4").reshape(4, -1)
    assert (np.stack(axes, 1) == stars["pos"][np.searchsorted(stars["id"], ids)]).all()
    assert picture["layers"][0]["sampled"] == (count > MOST_ENTITIES and not window)
    if picture["layers"][0]["sampled"]:
        assert 0.8 * MOST_ENTITIES < len(set(ids)) < 1.01 * MOST_ENTITIES
    else:
        assert set(ids) >= set(stars["id"][(stars["pos"][:, :2] <= (20 if window else 100)).all(1)])
