"""Worlds in other processes, each test with its own folder of names."""

import json
import os
import re
import time
from pathlib import Path

import pytest

from tickfence.runtime.control import client

WALK = Path(__file__).with_name("walk.py")
PATIENCE_S = 300


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


@pytest.fixture(autouse=True)
def _own_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    for name in [name for name in os.environ if name.startswith("OTEL_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def tickfence(run_python):
    return lambda *arguments, **environment: run_python("-m", "tickfence", *arguments, **environment)


class Running:
    """A `tickfence run --json` that has done its first tick."""

    def __init__(self, process, name):
        self.process, self.name = process, name
        eventually(self._has_ticked)

    def _has_ticked(self):
        assert self.process.poll() is None, self.process.stderr.read()
        return client.is_running(self.name) and self.ask("status")["tick"]

    def ask(self, command, **fields):
        return client.ask(self.name, command, **fields)

    def later(self):
        """The status after some more ticks."""
        tick = self.ask("status")["tick"]
        return eventually(lambda: (status := self.ask("status"))["tick"] > tick + 1 and status)

    def address(self):
        """The next one that it printed."""
        return next(found[0] for line in self.process.stderr if (found := re.search(r"http://\S+", line)))

    def result(self):
        output, errors = self.process.communicate(timeout=PATIENCE_S)
        assert (self.process.returncode, "Traceback" in errors) == (0, False), errors
        return json.loads(output)

    def stop(self):
        self.ask("stop")
        return self.result()


@pytest.fixture
def launch(start_python):
    def start(*flags, name="w", workers=0, model=WALK, **environment):
        arguments = ("run", model, "--name", name, "--hz", 20, "--workers", workers, "--json", *flags)
        return Running(start_python("-m", "tickfence", *arguments, **environment), name)

    return start
