"""Restart: `World.reset` at a fence, with the parameters that have waited for it."""

import secrets
from typing import Any

from tickfence.errors import ConfigError
from ..core.engine import Engine
from ..core.usage_checks import starting_parameters
from ..modules.parameters import is_same

_NEW_SEEDS = 10**9


class Restarter:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.count = 0
        self.has_files = False  # that a reset loads again
        self.objection = ""  # why whoever runs the world cannot let it start again
        self.waiting: dict[str, Any] = {}  # parameters' values. It is replaced whole, so that any thread may read it

    @property
    def refusal(self) -> str:
        has_start = self.has_files or any(module.setup for module in self._engine.model.modules)
        return self.objection or "This world has no `setup`, so nothing would make its entities again." * (
            not has_start
        )

    def hold_back(self, values: dict[str, Any]) -> dict[str, Any]:
        """Keep those values that act only at the start until then, and give the others."""
        params, starting = self._engine.model.params, starting_parameters(self._engine)
        (after := params.copy()).set(values)
        held = {name: after.values[name] for name in values if name in starting}
        changed = {name: value for name, value in held.items() if not is_same(value, params.values[name])}
        if changed and self.refusal:
            raise ConfigError(f"{', '.join(changed)} acts only at the start, and it cannot restart. {self.refusal}")
        self.waiting = {name: value for name, value in self.waiting.items() if name not in values} | changed
        return {name: value for name, value in values.items() if name not in held}

    def restart(self, has_new_seed: bool) -> None:
        if self.refusal:
            raise ConfigError(f"It cannot restart. {self.refusal}")
        engine, was_stepping = self._engine, self._engine.is_stepping
        params = {name: value for name, value in self.waiting.items() if name in engine.model.params.types}
        try:
            engine.is_stepping = False  # between two ticks, with no hook running
            engine.host.reset(secrets.randbelow(_NEW_SEEDS) if has_new_seed else None, params)
        finally:
            engine.is_stepping = was_stepping
        self.waiting, self.count = {}, self.count + 1
