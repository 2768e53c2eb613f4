import os
import signal

import pytest

from tickfence import World

# Each way of running: the lane width, and the world's options.
WAYS = {
    "lanes": (None, {}),
    "1 worker": (None, {"workers": 1}),
    "3 workers": (None, {"workers": 3}),
    "no lanes": ("0", {}),
    "debug": (None, {"debug": True}),
}


@pytest.fixture
def each_way(new_world, monkeypatch):
    """Yields a new world for each way of running a system."""

    def worlds(*names):
        for lanes, options in (WAYS[name] for name in names or WAYS):
            with monkeypatch.context() as patch:
                if lanes:
                    patch.setenv("TICKFENCE_LANES", lanes)
                with new_world(seed=3, **options) as world:
                    yield world

    return worlds


def survives_a_kill_and_a_checkpoint(world, systems, folder):
    """Take a tick with a worker killed, if there is one, and compare it with the same tick from a checkpoint."""
    world.save(folder / "before")
    for pid in world.worker_pids[:1]:
        os.kill(pid, signal.SIGKILL)
    world.step()
    with World.restore(folder / "before", workers=0) as restored:
        restored.submit(*systems)
        restored.step()
        assert restored.digest() == world.digest()
