import pytest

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
