"""A module that came over the socket may not end the run. If it fails a tick, the version before it returns."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tickfence.errors import CapacityError, TickError, TickfenceError
from tickfence.model.loader import Module

if TYPE_CHECKING:
    from ..engine import Engine
    from ..world import World

logger = logging.getLogger("tickfence")

_KEPT_VERSIONS = 8


@dataclass(frozen=True)
class _Trial:
    module: Module
    replaced: Module | None


def _is_named_in(module: Module, failure: str) -> bool:
    return failure.startswith(f"{module.path}:")


class Rollback:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._trials: list[_Trial] = []  # oldest first
        self.suspended: dict[str, dict[str, Any]] = {}  # replaced whole, so that any thread may read it

    def admit(self, module: Module, world: "World") -> bool:
        """Submit a module, and say whether it replaced one."""
        replaced = self._running(module.name)
        self._engine.submit([module], world)
        own = [trial for trial in self._trials if trial.module.name == module.name]
        if len(own) == _KEPT_VERSIONS:  # forget the oldest but for the one that it replaced
            self._trials = [
                _Trial(trial.module, own[0].replaced) if trial is own[1] else trial
                for trial in self._trials
                if trial is not own[0]
            ]
        self._trials.append(_Trial(module, replaced))
        self.forgive(module.name)
        return replaced is not None

    def forgive(self, name: str) -> bool:
        was, self.suspended = self.suspended, {key: why for key, why in self.suspended.items() if key != name}
        return name in was

    def _running(self, name: str) -> Module | None:
        return next((module for module in self._engine.modules if module.name == name), None)

    def _trial_of(self, module: Module) -> _Trial | None:
        """A copy that has lost a system is still the same version."""
        same = (trial for trial in reversed(self._trials) if trial.module.name == module.name)
        return next((trial for trial in same if trial.module.origin is module.origin), None)

    def _withdraw(self, trial: _Trial, world: "World") -> bool:
        try:
            if trial.replaced:
                self._engine.submit([trial.replaced], world)
            else:
                world.remove(trial.module.name)
        except TickfenceError as error:
            logger.warning("The module '%s' cannot be suspended: %s", trial.module.name, error)
            return False
        return True

    def _convict(self, trial: _Trial, failure: str) -> None:
        name = trial.module.name
        self._trials = [other for other in self._trials if other is not trial]
        self.suspended = {**self.suspended, name: {"tick": self._engine.shared.tick, "reason": failure}}
        going = "with the version that it replaced" if trial.replaced else "without it"
        logger.warning("The module '%s' is suspended, and the world goes on %s. %s", name, going, failure)

    def suspend(self, module: Module, failure: str, world: "World") -> bool:
        """For a module that is known to be at fault. False if it is not on probation."""
        if not ((trial := self._trial_of(module)) and self._withdraw(trial, world)):
            return False
        self._convict(trial, failure)
        return True

    def attempt(self, tick: Callable[[], int], world: "World") -> int:
        """Run a tick. A failed tick changes nothing, so it can be tried again without each suspect in turn."""
        try:
            return tick()
        except (TickError, CapacityError) as error:
            failure = str(error)
            running = [(trial, module) for module in self._engine.modules if (trial := self._trial_of(module))]
            running.sort(key=lambda pair: -[id(trial) for trial in self._trials].index(id(pair[0])))
            for _, module in running:
                if _is_named_in(module, failure) and self.suspend(module, failure, world):
                    return self.attempt(tick, world)
            for trial, module in running:  # it may have failed in a helper, or have made another module fail
                if (tick_ns := self._attempt_without(trial, module, failure, tick, world)) is not None:
                    return tick_ns
            raise

    def _attempt_without(
        self, trial: _Trial, module: Module, failure: str, tick: Callable[[], int], world: "World"
    ) -> int | None:
        engine, before = self._engine, self._engine.modules
        if not self._withdraw(trial, world):
            return None
        try:
            tick_ns = tick()
        except (TickError, CapacityError) as error:
            if str(error) == failure:
                engine.modules = before
                engine.submit([module], world)
                return None
            self._convict(trial, failure)
            return self.attempt(tick, world)
        self._convict(trial, failure)
        return tick_ns
