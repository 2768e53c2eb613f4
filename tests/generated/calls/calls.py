"""The calls that both worlds make. A new call of `World` joins by an entry in `CALLS`.

Each entry draws its arguments from a generator and from a world in the present state, and returns the call. A call
that changes nothing that `Player.observe` sees must be harmless to make twice.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from . import extras
from .hive import SIDE, Air, Bee, Flower, Knows, Larva
from .player import Player


@dataclass(frozen=True)
class Call:
    """`make(player, n)` does `n` of its `parts`, each of which is whole or not at all. Only `step` has several."""

    make: Callable[[Player, int], object]
    parts: int = 1


def _some(rng: np.random.Generator, player: Player, archetype: type, count: int) -> np.ndarray:
    return rng.permutation(player.world.read(archetype, fields=[])["id"])[:count]


def step(rng: np.random.Generator, _: Player) -> Call:
    return Call(lambda player, ticks: player.world.step(ticks), int(rng.integers(1, 6)))


def run_once(*_: object) -> Call:
    return Call(lambda player, _: player.world.run_once(extras.starve, extras.survey))


def snapshot(_: np.random.Generator, present: Player) -> Call:
    kept = len(present.snapshots)

    def make(player: Player, _: int) -> None:
        player.snapshots[kept:] = [player.world.snapshot()]

    return Call(make)


def rewind(rng: np.random.Generator, present: Player) -> Call:
    if not present.snapshots:
        return snapshot(rng, present)
    which, seed = rng.integers(len(present.snapshots)), None if rng.random() < 0.5 else int(rng.integers(100))
    return Call(lambda player, _: player.world.rewind(player.snapshots[which], seed))


def reset(rng: np.random.Generator, _: Player) -> Call:
    seed, pace = None if rng.random() < 0.5 else int(rng.integers(100)), rng.uniform(0.1, 2)
    return Call(lambda player, _: player.world.reset(seed, {"pace": pace}))


def spawn(rng: np.random.Generator, _: Player) -> Call:
    places = rng.uniform(0, SIDE, (rng.integers(1, 30), 2))
    return Call(lambda player, _: player.world.spawn(Bee, pos=places))


def link(rng: np.random.Generator, present: Player) -> Call:
    sources, targets = _some(rng, present, Bee, 5), _some(rng, present, Bee, 5)
    return Call(lambda player, _: player.world.spawn(Knows, source=sources, target=targets))


def write(rng: np.random.Generator, present: Player) -> Call:
    """Some bees move, or all crowd into a corner or spread out, which calls for another cell size."""
    ids = _some(rng, present, Bee, rng.choice([10, 1000]))
    places = rng.uniform(0, rng.choice([4, SIDE]), (len(ids), 2))
    return Call(lambda player, _: player.world.write(Bee, ids, pos=places))


def wake(rng: np.random.Generator, present: Player) -> Call:
    """Change a field that a guard tests, or an array of which systems write single elements."""
    archetype, field = [(Bee, "due"), (Larva, "fed"), (Larva, "meals")][rng.integers(3)]
    ids = _some(rng, present, archetype, rng.choice([1, 20]))
    values = present.world.tick + rng.integers(-40, 5, (len(ids), 20) if field == "meals" else len(ids))
    return Call(lambda player, _: player.world.write(archetype, ids, **{field: values}))


def destroy(rng: np.random.Generator, present: Player) -> Call:
    ids = np.concatenate([_some(rng, present, Bee, 8), _some(rng, present, Flower, 1), _some(rng, present, Knows, 2)])
    return Call(lambda player, _: player.world.destroy(ids))


def fill(rng: np.random.Generator, _: Player) -> Call:
    scent = rng.random((4, 4))
    return Call(lambda player, _: player.world.fill(Air, scent=scent))


def set_pace(rng: np.random.Generator, _: Player) -> Call:
    pace = rng.uniform(0.1, 2)
    return Call(lambda player, _: player.world.set(pace=pace))


def set_patience(rng: np.random.Generator, _: Player) -> Call:
    patience = int(rng.choice([0, 10, 30, 1000]))
    return Call(lambda player, _: player.world.set(patience=patience))


def set_dt(rng: np.random.Generator, _: Player) -> Call:
    dt = rng.uniform(0.5, 2)
    return Call(lambda player, _: setattr(player.world, "dt", dt))


def retune(rng: np.random.Generator, _: Player) -> Call:
    size = [None, None, 5.0, 10.0][rng.integers(4)]
    return Call(lambda player, _: player.world.retune(cell_size=size))


def submit_or_remove(*_: object) -> Call:
    return Call(lambda player, _: player.toggle_visitors())


# Each with how often it is chosen.
CALLS: dict[Callable[[np.random.Generator, Player], Call], int] = {
    step: 10,
    run_once: 3,
    snapshot: 1,
    rewind: 3,
    reset: 1,
    spawn: 1,
    link: 1,
    write: 3,
    wake: 2,
    destroy: 1,
    fill: 1,
    set_pace: 1,
    set_patience: 1,
    set_dt: 1,
    retune: 1,
    submit_or_remove: 2,
}
