"""A running world: its page's routes, its metrics, and the commands that reach it."""

import json
import re

import numpy as np
import pytest

from tests.release.observe import ANSWERS, command, eventually, fetch, finish, live_harbour, lost, recorded, start
from tickfence import World


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with live_harbour(tmp_path_factory.mktemp("live")) as live:
        # The fish would otherwise breed for as long as the tests take.
        live.ask("set", settings={"breeding": "false"})
        yield live


@pytest.mark.parametrize("name", ANSWERS)
def test_an_answer_keeps_its_keys(live, name):
    assert lost(recorded("keys")[name], ANSWERS[name](live)) == {}


@pytest.mark.parametrize("path", ["/", "/index.html"])
def test_the_page_is_still_served_with_the_files_that_it_names(live, path):
    status, kind, page = fetch(live.page, path)
    assert (status, kind) == (200, "text/html")
    files = re.findall(r'(?:src|href)="/?([\w./-]+)"', page.decode())
    assert {fetch(live.page, f"/{file}")[0] for file in files} == {200}


def test_a_frame_still_holds_what_a_saved_world_does_axis_after_axis(live):
    live.command("pause")
    live.command("save", "now.ckpt")
    frame, arrays = live.exchange("frame", window=[0, 0, 64, 64])
    assert live.ask("status")["state"] == "paused"
    live.command("resume")
    eventually(lambda: live.ask("status")["tick"] > frame["tick"])
    with World.restore(live.folder / "now.ckpt", workers=0) as world:
        assert (world.tick, frame["layers"][0]["name"]) == (frame["tick"], "Boat")
        boats = world.read("Boat")
    shown = np.frombuffer(arrays, "<f4", 4 * 8).reshape(4, 8).T
    assert sorted(shown.tolist()) == sorted(np.hstack([boats["pos"], boats["half"]]).tolist())


def test_set_still_changes_parameters_and_settings(live):
    live.command("set", "label=changed", "grid.repair_queue_max=77")
    status = live.ask("status")
    assert (status["params"]["Settings.label"], status["grid"]["grid.repair_queue_max"]) == ("changed", "77")


def test_submit_and_remove_still_change_the_modules(live):
    (live.folder / "idle.py").write_text("from tickfence import every\n@every(1)\ndef rest():\n    pass\n")
    live.command("submit", "idle.py")
    assert live.ask("status")["modules"] == ["harbour", "idle"]
    live.command("remove", "idle")
    assert live.ask("status")["modules"] == ["harbour"]


def test_ps_and_top_still_show_the_world(live):
    assert "harbour" in command(live.folder, "ps")
    assert "8 Boat, 2 Pier" in live.command("top", "--once")


def test_view_still_serves_a_world_until_stop_ends_it(tmp_path):
    with live_harbour(tmp_path) as live, start(tmp_path, "-m", "tickfence", "view", "harbour", "--port", 0) as view:
        try:
            address = re.search(r"http://\S+", view.stdout.readline())[0]
            assert json.loads(fetch(address, "/api/status", "{}")[2])["pid"] == live.process.pid
            assert any((tmp_path / "tickfence").iterdir())  # under XDG_RUNTIME_DIR
            live.command("stop")
            assert json.loads(finish(live.process))["ticks"] > 2
            finish(view)
        finally:
            view.kill()
