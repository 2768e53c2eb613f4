"""Our side of each workload, built with the public API. The caller closes the world."""

from pathlib import Path
from typing import Any

from benchmarks.models import cruise
from benchmarks.rivals.flocking import Floats, Rules
from benchmarks.support.harness import CORES
from benchmarks.support.variants import SIZE, Cruise
from tickfence import Grid, World

ROOT = Path(__file__).resolve().parents[2]
FLOCK_MODEL = ROOT / "examples" / "flock.py"
CLUMPING_TICKS = 1_000
SEED = 1

CRUISE_MODELS = {
    "cruise": (cruise.Mover, cruise.wander),
    "drift": (cruise.Mover, cruise.wander),
    "warp": (cruise.Mover, cruise.wander_or_teleport),
    "swarm": (cruise.Member, cruise.fly),
    "hotspots": (cruise.Dweller, cruise.wander_in_spot),
    "churn": (cruise.Mover, cruise.wander),
    "still": (cruise.Mover, cruise.wander_rarely),
}


def example_world(name: str, params: dict[str, Any], workers: int, seed: int = SEED) -> World:
    return World.load(ROOT / "examples" / f"{name}.py", params=params, workers=workers, seed=seed)


def table_traffic(params: dict[str, Any], workers: int) -> World:
    return World.load(ROOT / "benchmarks" / "models" / "idle" / "traffic.py", params=params, workers=workers, seed=SEED)


def flock_world(count: int, rules: Rules, workers: int | None = CORES) -> World:
    params = {name: float(value) for name, value in rules._asdict().items()}
    return World.load(FLOCK_MODEL, params={"count": count, **params}, workers=workers, seed=SEED)


def boids(world: World) -> tuple[Floats, Floats]:
    """Positions and velocities in id order."""
    fields = world.read("Boid")
    return fields["pos"], fields["vel"]


def cruise_world(run: Cruise, *earlier_systems: Any, **grid_settings: Any) -> World:
    """A world in which `earlier_systems` run, and then the variant's own."""
    archetype, move = CRUISE_MODELS[run.variant]
    world = World(Grid(lo=(0, 0, 0), hi=(SIZE, SIZE, SIZE), wrap=True), workers=CORES, seed=SEED)
    if grid_settings:
        world.retune(**grid_settings)
    world.spawn(archetype, **run.start())
    world.submit(*earlier_systems, move)
    if move is not cruise.fly:
        world.set(step=run.step)
    return world
