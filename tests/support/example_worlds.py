"""The examples, at sizes that suit a test."""

from pathlib import Path
from typing import Any

from tickfence import World

ROOT = Path(__file__).parents[2]
SMALL: dict[str, dict[str, Any]] = {
    "ants": {"size": 64, "count": 500},
    "districts": {"count": 1_500},
    "floor_plan": {"count": 120},
    "contagion": {"people": 600},
    "opinions": {"voters": 300},
    "outbreak": {"people": 3_000, "first_cases": 30},
    "traffic": {"cars": 1_500, "side": 8, "rush": 300},
    "life": {"size": 70},
    "sugarscape": {"size": 50},
    "epidemic": {"count": 3_000, "size": 45.0},
    "forest_fire": {"size": 70, "density": 0.7},
    "market": {"count": 500, "tolerance": 0.001},
    "seir": {"count": 3_000},
    "schelling": {"size": 60},
    "wolf_sheep": {"size": 60, "sheep": 900, "wolves": 300},
}
# Of every example.
SIZES = SMALL | {
    "bank": {"traders": 500, "size": 16},
    "ising": {"size": 32},
    "queueing": {"minutes_a_tick": 60.0},
    "sandpile": {"size": 32},
    "bullets": {"count": 1_000},
    "circles": {"count": 1_000, "size": 10.0},
    "evacuation": {"count": 300, "side": 12.0},
    "melt": {"cells": 5},
    "flock": {"count": 2_000, "size": 45.0},
    "planet": {"players": 100, "creatures": 2_000, "townspeople": 400, "structures": 1_000, "scent": 90},
    "swarms": {"midges": 2_000},
}


def example(name: str, *, workers: int = 0, seed: int = 1, debug: bool = False, **params: Any) -> World:
    path = ROOT / "examples" / f"{name}.py"
    return World.load(path, params=SMALL.get(name, {}) | params, workers=workers, seed=seed, debug=debug)


def outcome(world: World) -> tuple[str, dict[str, list[Any]]]:
    """The state, and every total of every tick."""
    return world.digest(), {name: values.tolist() for name, values in world.history().items()}
