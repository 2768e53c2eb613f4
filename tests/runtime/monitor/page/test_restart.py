"""Restart on the page, the page of a run that has ended, and the page behind a proxy."""

import json
import os
import pty
import re
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.conftest import ROOT
from tests.runtime.conftest import WALK, eventually
from tests.runtime.monitor.page.test_controls import wait_for_state
from tests.runtime.monitor.page.test_curves import stroke_of
from tickfence import World
from tickfence.runtime.control import client

pytestmark = pytest.mark.long

SEIR = ROOT / "examples" / "seir.py"


class Terminal:
    """A `tickfence run --view` that has a terminal."""

    def __init__(self, folder, *arguments):
        (self._screen, device), self._text = pty.openpty(), ""
        command = [sys.executable, "-m", "tickfence", "run", *map(str, arguments), "--view", "--name", "w"]
        environment = {**os.environ, "COLUMNS": "200", "TERM": "dumb"}
        self.process = subprocess.Popen(
            [*command, "--workers", "0"], stdin=device, stdout=device, stderr=device, cwd=folder, env=environment
        )
        os.close(device)

    def next(self, pattern):
        while not (found := re.search(pattern, self._text)):
            self._text += os.read(self._screen, 4096).decode(errors="replace")
        self._text = self._text[found.end() :]
        return found[1]

    def address(self):
        return self.next(r"(http://\S+)\s")

    def digest(self):
        """Of the next run to end."""
        digest = self.next(r"digest\W+([0-9a-f]+)\s")
        self.next("(page stays)")
        return digest

    def close(self):
        with self.process:
            self.process.kill()
        os.close(self._screen)


@pytest.fixture
def terminal(tmp_path):
    started = []
    yield lambda *arguments: started.append(Terminal(tmp_path, *arguments)) or started[-1]
    for each in started:
        each.close()


def digest_of(model, ticks, seed=0, **params):
    with World.load(model, workers=0, seed=seed, params=params) as world:
        world.step(ticks)
        return world.digest()


def test_an_ended_run_stays_and_restarts_with_the_same_seed_a_new_one_or_what_has_waited(terminal, page):
    run = terminal(SEIR, "--ticks", 60, "--set", "count=3000", "--seed", 5)
    page.open(run.address())
    first = run.digest()
    assert digest_of(SEIR, 60, 5, count=3000).startswith(first)
    wait_for_state(page, "finished")
    assert not page.find("#pause").is_enabled()
    assert page.all("#params label.starting", "node.textContent") == ["count", "first_cases", "shares"]

    page.find("#restart").click()
    assert run.digest() == first  # so the schools that the hook closed are open again

    page.type("count", "500")
    eventually(lambda: page.note("count") == "Waits for a restart. It is now 3000.")
    page.type("beta", "0.1", "")  # a click on Restart sends it first
    page.find("#restart").click()
    assert digest_of(SEIR, 60, 5, count=500, beta=0.1).startswith(run.digest())
    eventually(lambda: (page.value("count"), page.note("count")) == ("500", ""))

    page.find("#new-seed").click()
    page.find("#restart").click()
    last = run.digest()
    seed = eventually(lambda: page.text("#seed") != "5" and page.text("#seed"))
    assert digest_of(SEIR, 60, int(seed), count=500, beta=0.1).startswith(last)

    wait_for_state(page, "finished")
    run.process.send_signal(signal.SIGINT)
    assert run.process.wait() == 0
    assert client.running() == {}


def test_a_failed_run_stays_and_exits_as_one_that_failed(terminal, page):
    run = terminal(WALK, "--ticks", 5, "--set", "stride=0")
    page.open(run.address())
    page.wait_for("#notes", "ZeroDivisionError")
    page.type("stride", "2")
    page.find("#restart").click()
    assert digest_of(WALK, 5, stride=2).startswith(run.digest())
    wait_for_state(page, "finished")
    page.type("stride", "0")
    page.find("#restart").click()
    wait_for_state(page, "failed")
    run.process.send_signal(signal.SIGINT)
    assert run.process.wait() == 1


def test_an_earlier_runs_curve_stays_faintly_until_it_is_cleared(terminal, page):
    run = terminal(WALK, "--ticks", 50)
    page.open(run.address())
    eventually(lambda: page.last_tick() == 50)
    page.type("count", "100")
    page.find("#restart").click()
    eventually(lambda: page.rows("#values") == {"at tick": "50", "strides": "100"})
    assert [row[1] for row in page.download()[1:]] == ["100"] * 50

    def levels():
        """From the top down, whether each line of that colour is solid."""
        column = page.image("#curves canvas")[:, 200]
        alphas = column[:, 3] * (np.abs(column[:, :3] - stroke_of(page, "strides")) < 30).all(axis=1)
        parts = np.split(alphas, np.flatnonzero(alphas == 0))
        return [*dict.fromkeys(part.max() > 200 for part in parts if part.any())]

    eventually(lambda: levels() == [False, True])
    page.find("#clear").click()
    eventually(lambda: levels() == [True])


def test_a_running_world_restarts_and_a_matrix_is_shown_whole(launch, page):
    run = launch("--view", "--set", "count=2000", model=SEIR)
    page.open(run.address())
    assert json.loads(page.value("contacts")) == [[9.0, 4.5, 0.5], [1.5, 8.0, 1.0], [0.5, 3.0, 2.5]]
    assert page.all(
        '[id="setting-Settings.contacts"]',
        "[node.scrollWidth - node.clientWidth, node.scrollHeight - node.clientHeight]",
    ) == [[0, 0]]
    page.type("count", "700")
    eventually(lambda: "Waits" in page.note("count"))
    assert run.later()["archetypes"] == {"Person": 2000}
    page.find("#restart").click()
    eventually(lambda: run.ask("status")["archetypes"] == {"Person": 700})
    result = run.stop()
    assert result["digest"] == digest_of(SEIR, result["ticks"], count=700)


@pytest.mark.parametrize(
    ("flag", "path", "reason"),
    [("--record", "out", "records"), ("--checkpoint", "w.tick", "saves checkpoints"), ("--film", "w.mp4", "a film")],
)
def test_a_run_that_writes_files_refuses_and_says_why(launch, page, flag, path, reason):
    run = launch("--view", flag, path)
    page.open(run.address())
    page.find("#restart").click()
    page.wait_for("#no-restart", reason)
    page.type("count", "5")
    eventually(lambda: reason in page.note("count"))
    result = run.stop()
    assert result["ticks_run"] == result["ticks"]


def test_the_page_works_through_jupyter_server_proxy(launch, start_python, page, tmp_path):
    folders = {f"JUPYTER_{kind}_DIR": tmp_path / "jupyter" for kind in ("CONFIG", "DATA", "RUNTIME")}
    flags = ("--ip=127.0.0.1", "--port=0", "--no-browser", "--allow-root", "--ServerApp.base_url=/user/me/")
    jupyter = start_python("-m", "jupyter_server", *flags, "--IdentityProvider.token=secret", **folders)
    base = next(
        found[0] for line in jupyter.stderr if (found := re.search(r"http://127.0.0.1:[1-9]\d*/user/me/", line))
    )
    page.browser.get(f"{base}?token=secret")
    run = launch("--view", "--url", base + "proxy/{port}/")
    address = run.address()
    assert address.startswith(f"{base}proxy/")
    page.open(address)
    page.type("count", "30")
    page.find("#restart").click()
    eventually(lambda: page.rows("#values").get("strides") == "30")
    page.browser.get(address.partition("?")[0])
    page.wait_for("#notes", "The token is missing")
