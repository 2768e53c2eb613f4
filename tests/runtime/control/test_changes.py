"""A live change that makes the next tick fail is taken back."""

import json
import os
import socket
import struct
import urllib.request
from unittest import mock

from tests.runtime.conftest import WALK, eventually
from tickfence import World
from tickfence.runtime.control.listener import _is_owner

GUARDED = f"""{WALK.read_text()}
from tickfence import every

class Gauge(Archetype):
    level: int

@system
def refill(me: Gauge):
    me.level = 1

@system
def drain(me: Gauge):
    me.level = 1 // me.level - 1

@every(1)
def inspect(world: World, p: Settings):
    assert p.count > 0
    if not world.count(Gauge):
        world.spawn(Gauge)
"""


def test_a_nan_is_warned_of_and_taken_back_and_the_run_ends_as_an_undisturbed_one(launch, tickfence, tmp_path):
    run = launch("--checkpoint", "run.ckpt")
    done = tickfence("set", "w", "drift=nan,0")
    assert (done.returncode, "Settings.drift is NaN" in done.stderr) == (0, True)
    (sentence,) = run.later()["taken_back"]
    assert "`set drift=nan,0` is taken back" in sentence and "taken back" in tickfence("top", "w").stdout
    ticks = run.stop()["ticks"] + 2
    resumed = tickfence("run", WALK, "--workers", 0, "--resume", "run.ckpt", "--ticks", ticks, "--json")
    with World.load(WALK, workers=0) as calm:
        calm.step(ticks)
        assert (json.loads(resumed.stdout)["digest"], "NaN" in resumed.stderr) == (calm.digest(), False)


def test_only_the_changes_at_fault_are_taken_back(launch):
    def change(*requests):
        run.ask("pause")
        for settings in requests:
            run.ask("set", settings=settings)
        run.ask("resume")
        return run.later()

    run = launch()
    status = change({"stride": "2"}, {"stride": "0", "grid.cell_size": "20"}, {"moving": "no"})
    assert (status["params"]["Settings.stride"], status["params"]["Settings.moving"]) == ("2", "false")
    assert (float(status["grid"]["grid.cell_size"]), status["counters"]["Walker.occupied_cells"]) == (10, 16)
    assert len(status["taken_back"]) == 1
    status = change({"stride": "0"}, {"moving": "yes", "drift": "inf"})
    assert (len(status["taken_back"]), status["totals"]["Sum.strides"]) == (2, 400)
    assert change({"stride": "3"})["taken_back"] == []
    run.stop()


def test_a_removal_that_fails_the_tick_and_a_setting_that_fails_a_hook_are_taken_back(launch, write_file):
    run = launch(model=write_file("guarded.py", GUARDED))
    run.later()
    run.ask("remove", name="refill")
    status = run.later()
    assert "refill" in status["systems"] and "`remove refill`" in status["taken_back"][0]
    run.ask("set", settings={"count": "0"})
    status = run.later()
    assert status["params"]["Settings.count"] == "200" and "inspect" in status["taken_back"][0]
    run.stop()


def test_the_page_refuses_a_nan_and_the_other_commands_warn(launch, tickfence):
    run = launch("--view", "--set", "moving=no")
    request = json.dumps({"settings": {"drift": "NaN"}}).encode()
    with urllib.request.urlopen(run.address().replace("/?", "/api/set?"), request) as response:
        assert "NaN" in json.loads(response.read())["error"]
    assert "nan" not in run.later()["params"]["Settings.drift"]
    run.stop()
    still = ("run", WALK, "--workers", 0, "--ticks", 1, "--set", "moving=no")
    for flags in (("--set", "drift=nan", "--checkpoint", "run.ckpt"), ("--resume", "run.ckpt")):
        done = tickfence(*still, *flags)
        assert (done.returncode, "Settings.drift is NaN" in done.stderr) == (0, True)


def test_a_user_whose_id_has_32_bits_is_known_as_the_owner(monkeypatch):
    peer = mock.Mock(socket.socket)
    peer.getsockopt.return_value = struct.pack("iII", 1, 3_000_000_000, 3_000_000_000)
    assert not _is_owner(peer)
    monkeypatch.setattr(os, "geteuid", lambda: 3_000_000_000)
    assert _is_owner(peer)


def test_a_new_field_comes_live_and_goes_with_a_version_that_fails_its_first_tick(
    launch, tickfence, write_file, tmp_path
):
    source = WALK.read_text()
    (line,) = (line for line in source.splitlines() if line.startswith("class Walker("))
    wider = source.replace(line, f"{line}\n    wit: int = 5")
    run = launch(model=write_file("walk.py", source))
    run.ask("pause")
    run.ask("save", path=str(tmp_path / "before.ckpt"))
    failing = write_file("walk.py", f"{wider}\n@system\ndef fail(me: Walker):\n    me.wit //= 0 * me.wit\n")
    assert "Added Walker.wit." in tickfence("submit", "w", failing).stdout
    run.ask("step")
    assert "walk" in eventually(lambda: run.ask("status")["suspended"])
    run.ask("save", path=str(tmp_path / "after.ckpt"))
    with World.restore(tmp_path / "before.ckpt", workers=0) as calm, World.restore(tmp_path / "after.ckpt") as after:
        calm.submit(WALK)
        calm.step()
        assert after.digest() == calm.digest()
    run.ask("submit", path=str(write_file("walk.py", f"{wider}\n@system\ndef grow(me: Walker):\n    me.wit += 1\n")))
    run.ask("step")
    eventually(lambda: run.ask("status")["tick"] == calm.tick + 1)
    run.ask("save", path=str(tmp_path / "after.ckpt"))
    with World.restore(tmp_path / "after.ckpt") as after:
        assert set(after.read("Walker")["wit"]) == {6}
    run.stop()
