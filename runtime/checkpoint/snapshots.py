"""Snapshots: what a checkpoint holds, in memory, and the way back to it in the same world."""

import weakref

from tickfence.errors import ConfigError
from ..core.engine import Engine
from ..support.signals import uninterrupted


class Snapshot:
    """A world as it was after `tick` ticks. Only `World.rewind` reads it, as often as you like."""

    def __init__(self, engine: Engine) -> None:
        engine.adopt_assignments()
        shared = engine.shared
        self.tick: int = shared.tick
        self._engine, self._tables = weakref.ref(engine), engine.registry.all_rows()
        self._numbers = engine.clock, shared.next_id, engine.calls
        self._draws, self._model = engine.draws(), engine.model.copy()
        self._schemas, self._reforms = engine.reformer.schemas(), engine.registry.reforms
        self._put_backs = [kind.snapshot() for kind in engine.kinds.values()]

    def __repr__(self) -> str:
        return f"<Snapshot of tick {self.tick}>"

    def __reduce_ex__(self, _: object) -> str:
        raise ConfigError("A snapshot belongs to one running world. To keep or send its state, use `world.save(path)`.")

    def _check(self, engine: Engine) -> None:
        if self._engine() is not engine:
            raise ConfigError("This snapshot is of another world. To copy a world, use `save` and `World.restore`.")
        if self._tables and not set(self._tables) & set(engine.registry.all_rows()):
            cause = "This snapshot is from before a `reset` that changed the world's grid or its archetypes"
            raise ConfigError(f"{cause}. Take a new one, or keep such a state with `save`.")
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

    def _rewind(self, engine: Engine, seed: int | None) -> None:
        self._check(engine)
        if self._reforms == engine.registry.reforms or not engine.reformer.differs_from(self._schemas):
            return self._put_back(engine, seed)
        with uninterrupted():
            now = Snapshot(engine)
            try:
                self._put_back(engine, seed)
                engine.reformer.take(now._schemas)
            except BaseException:
                now._put_back(engine, None)
                engine.reformer.take(now._schemas)
                raise
            finally:
                engine.run_modules(engine.model.modules)

    def _put_back(self, engine: Engine, seed: int | None) -> None:
        """It also brings back the versions that the archetypes had."""
        shared = engine.shared
        with uninterrupted():
            shared.tick, (engine.clock, shared.next_id, engine.calls) = self.tick, self._numbers
            engine.rewind_draws(*self._draws) if seed is None else engine.seed_draws(seed)
            engine.model.rewind(self._model, self.tick)
            for put_back in self._put_backs:
                put_back()
            engine.timetable.parameters.publish(engine.model.params)


def rewind(engine: Engine, snapshot: object, seed: int | None) -> None:
    if not isinstance(snapshot, Snapshot):
        raise ConfigError(f"{snapshot!r} is no snapshot. Take one with `world.snapshot()`; a file is for `restore`.")
    snapshot._rewind(engine, seed)
