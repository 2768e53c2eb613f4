"""Memory follows the living, and not all who were ever born."""

from benchmarks.models import churn
from tickfence import World


def test_memory_is_flat_over_10_000_ticks_of_churn():
    with World.load(churn, params={"count": 2_000}, workers=0) as world:
        settled = world.step(1_000).counters["shared_bytes"]
        assert world.step(9_000).counters["shared_bytes"] <= 1.05 * settled
        assert world.count("Mayfly") == 2_000 and world.read("Mayfly")["id"][-1] > 900_000
        world.validate()
