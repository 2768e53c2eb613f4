"""The live changes that can be taken back. Each notes, when it is applied, what undoing it needs."""

import dataclasses
from typing import Any

from tickfence.shm_layout.spatial.settings import Grid
from ..core.engine import Engine
from ..modules.parameters import is_same


class Setting:
    """New values for parameters and grid settings."""

    def __init__(self, engine: Engine, text: str, values: dict[str, Any], tuning: dict[str, Any]) -> None:
        self._engine, self.text, self._values, self._tuning = engine, text, values, tuning

    def _tuned(self, grid: Grid, margin: float | None) -> dict[str, Any]:
        now = {**dataclasses.asdict(grid), "margin": margin}
        return {name: now[name] for name in self._tuning if name in now}

    def apply(self) -> None:
        """Apply all of it or nothing: the parameters are tried on a copy before the grid is touched."""
        engine, registry = self._engine, self._engine.registry
        self._before, self._after = engine.model.params.copy(), engine.model.params.copy()
        self._after.set(self._values)
        self._start = engine.model.start
        self._default = self._tuned(registry.grid, registry.margin)
        self._own = [(each, self._tuned(each.store.grid, each.store.margin)) for each in registry]
        if self._tuning:
            engine.retune(None, self._tuning)
        engine.set(self._values)

    def undo(self) -> None:
        """Put the old values back, except that of a parameter which something else has changed since."""
        engine, now = self._engine, self._engine.model.params
        if self._tuning:
            engine.retune(None, self._default)
            for population, settings in self._own:
                engine.retune([population], settings)
            engine.give(tuning=self._start.tuning, own_tuning=self._start.own_tuning)
        ours = [name for name in self._values if is_same(now.values[name], self._after.values[name])]
        ours = [name for name in ours if now.types[name] == self._before.types[name]]
        engine.set({name: self._before.values[name] for name in ours})
        now.given = now.given | {name: value for name, value in self._before.given.items() if name in ours}


class Removal:
    """The removal of a module, a system or a hook. Undoing it holds only while the modules stay as it left them."""

    def __init__(self, engine: Engine, text: str, name: str) -> None:
        self._engine, self.text, self._name = engine, text, name

    def apply(self) -> None:
        self._before = self._engine.model.modules
        self._engine.remove(self._name)

    def undo(self) -> None:
        with self._engine.transaction():
            self._engine.run_modules(self._before)


Change = Setting | Removal
