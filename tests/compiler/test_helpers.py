"""Helper processes fill the cache, and nothing depends on them."""

import os
import signal
import time

import psutil
import pytest

from tickfence.kernel.cache import cached
from tickfence.kernel.helpers import helpers


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TICKFENCE_CACHE", str(tmp_path / "cache"))
    yield
    helpers.dismiss()


def pid():
    return str(os.getpid()).encode()


def once_there_is(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return pid()


@pytest.mark.parametrize("fate", ["ends", "raises", "dies"])
def test_an_entry_that_a_helper_has_begun_is_awaited_and_made_here_only_if_it_fails(tmp_path, fate):
    def make():
        (tmp_path / "begun").touch()
        time.sleep(0.2)
        if fate == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        return pid() if fate == "ends" else 1 / 0

    before = psutil.Process().children()
    helpers.expect(lambda: [lambda: cached("second", make)], 1)
    assert cached("first", lambda: once_there_is(tmp_path / "begun")) == pid()
    assert (cached("second", pid) == pid()) == (fate != "ends")
    helpers.dismiss()
    assert psutil.Process().children() == before


def test_none_starts_while_the_cache_has_all():
    cached("first", pid)
    before = psutil.Process().children()
    helpers.expect(lambda: [lambda: time.sleep(60)], 1)
    cached("first", pid)
    assert psutil.Process().children() == before
