"""Snapshots: what a checkpoint holds, in memory, and the way back to it in the same world."""

import weakref

import numpy as np

from tickfence.errors import ConfigError
from ..engine import Engine
from ..modules.model import KEPT_TICKS
from ..modules.parameters import Values
from ..signals import uninterrupted


def _adopt(now: Values, then: Values) -> None:
    """One that was declared since, or has another type now, keeps its value."""
    now.values = now.values | {name: then.values[name] for name, kind in then.types.items() if now.types[name] == kind}


class Snapshot:
    """A world as it was after `tick` ticks. Only `World.rewind` reads it, as often as you like."""

    def __init__(self, engine: Engine) -> None:
        shared, model, generator = engine.shared, engine.model, engine.rng.bit_generator
        self.tick: int = shared.tick
        self._engine, self._tables = weakref.ref(engine), engine.registry.all_rows()
        self._numbers = shared.seed, shared.dt, shared.next_id, engine.calls
        self._draws = generator.state, generator.seed_seq.n_children_spawned  # type: ignore[attr-defined]
        self._model, self._history = model.copy(), model.history.read(shared.tick, model.totals)
        self._put_backs = [kind.snapshot() for kind in engine.kinds.values()]

    def __repr__(self) -> str:
        return f"<Snapshot of tick {self.tick}>"

    def __reduce_ex__(self, _: object) -> str:
        raise ConfigError("A snapshot belongs to one running world. To keep or send its state, use `world.save(path)`.")

    def _check(self, engine: Engine) -> None:
        if self._engine() is not engine:
            raise ConfigError("This snapshot is of another world. To copy a world, use `save` and `World.restore`.")
        now = {rows for rows in engine.registry.all_rows() if rows.table.population or rows in self._tables}
        if differing := sorted(rows.schema.name for rows in now ^ {*self._tables}):
            raise ConfigError(
                f"The world's archetypes no longer match the snapshot's: only one of them has {', '.join(differing)}. "
                "Declare every archetype, as by submitting its systems, before you take the snapshot."
            )
        if engine.is_busy:
            raise ConfigError(
                "A hook or `setup` cannot rewind its world. Call `world.stop()`, and rewind after `step`."
            )

    def _rewind_draws(self, engine: Engine, seed: int | None) -> None:
        """`world.rng` stays the same object, as a caller may hold it."""
        state, children = self._draws if seed is None else (np.random.PCG64(seed).state, 0)
        engine.shared.seed = seed = self._numbers[0] % 2**64 if seed is None else seed
        sequence = np.random.SeedSequence(seed, n_children_spawned=children)
        engine.rng.bit_generator.__setstate__((state, sequence))  # type: ignore[attr-defined]

    def _rewind(self, engine: Engine, seed: int | None) -> None:
        self._check(engine)
        shared, model, then = engine.shared, engine.model, self._model
        with uninterrupted():
            shared.tick, (_, shared.dt, shared.next_id, engine.calls) = self.tick, self._numbers
            self._rewind_draws(engine, seed)
            _adopt(model.params, then.params)
            _adopt(model.totals, then.totals)
            model.assigned = set(then.assigned)
            model.history.rewinds += 1
            for name, kind in model.totals.types.items():
                past = self._history[name] if then.totals.types.get(name) == kind else kind.identity
                model.history.ring(name, kind)[self._history["tick"] % KEPT_TICKS] = past
            for put_back in self._put_backs:
                put_back()
            engine.timetable.parameters.publish(model.params)


def rewind(engine: Engine, snapshot: object, seed: int | None) -> None:
    if not isinstance(snapshot, Snapshot):
        raise ConfigError(f"{snapshot!r} is no snapshot. Take one with `world.snapshot()`; a file is for `restore`.")
    snapshot._rewind(engine, seed)
