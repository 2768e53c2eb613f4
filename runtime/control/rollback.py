"""Take back a module, setting or removal that came over the control socket, if it makes a tick or a hook fail.

A submitted module can be withdrawn at any later tick, and the version before it restored. A setting or a removal
is on trial only for the next tick and its hooks.
"""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from tickfence.errors import CapacityError, TickError, TickfenceError
from tickfence.model.loading.loader import Module
from tickfence.shm_layout.storage.schema import Schema
from ..core.engine import Engine
from ..core.reforming import Changes
from ..modules.parameters import Values
from .changes import Change, Setting

logger = logging.getLogger("tickfence")

_KEPT_VERSIONS = 8


@dataclass(frozen=True)
class _Submission:
    module: Module
    replaced: Module | None
    tick: int
    schemas: list[Schema]  # as they were before it
    params: Values  # the same


class Rollback:
    """The socket's changes that can still be taken back. It submits and removes modules, and retries ticks."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._submissions: list[_Submission] = []  # oldest first
        self.suspended: dict[str, dict[str, Any]] = {}  # replaced whole, so that any thread may read it
        self.taken_back: list[str] = []  # why changes were taken back, until the next one; also replaced whole
        self._changes: list[Change] = []  # those on trial, oldest first
        self._trial_tick = -1
        self.refused: dict[str, str] = {}  # why each module's last submission failed; also replaced whole
        engine.listeners.reset.append(self._end_trials)

    def _end_trials(self) -> None:
        self._changes, self._submissions = [], [replace(entry, tick=-1) for entry in self._submissions]

    def _on_trial(self, tick: int) -> list[Change]:
        return self._changes if tick == self._trial_tick else []

    def apply_on_trial(self, change: Change) -> None:
        """Apply a change, and put it on trial for the next tick."""
        change.apply()
        tick = self._engine.shared.tick
        self._changes, self._trial_tick, self.taken_back = [*self._on_trial(tick), change], tick, []

    def _keep_only(self, changes: list[Change]) -> None:
        """Undo every change on trial, and apply these again."""
        while self._changes:
            self._changes.pop().undo()
        for change in changes:
            try:
                change.apply()
                self._changes.append(change)
            except TickfenceError as error:  # it may have needed one that is left out
                self._note_taken_back([change], str(error))

    def _settle_removals(self) -> None:
        """End the trial of removals. Once the modules change in another way, their old lists are out of date."""
        self._changes = [change for change in self._changes if isinstance(change, Setting)]

    def _note_taken_back(self, changes: list[Change], failure: str) -> None:
        sentences = [f"`{change.text}` is taken back, and the world goes on. {failure}" for change in changes]
        self.taken_back = [*self.taken_back, *sentences]
        for sentence in sentences:
            logger.warning("%s", sentence)

    def _attempt_without_changes(self, failure: str, tick: Callable[[], int]) -> int | None:
        """Try the tick without each change, newest first, and then without any. If it still fails, they all stay."""
        changes = list(self._on_trial(self._engine.shared.tick))
        for suspects in [[change] for change in reversed(changes)] + [changes] * (len(changes) > 1):
            self._keep_only([change for change in changes if change not in suspects])
            with contextlib.suppress(TickError, CapacityError):
                tick_ns = tick()
                self._note_taken_back(suspects, failure)
                return tick_ns
        if changes:
            self._keep_only(changes)
        return None

    def survives_hook(self, module: Module, failure: str) -> bool:
        """After a hook failed, suspend its module or else undo the last changes. Say whether the run goes on."""
        if self.suspend(module, failure):
            return True
        if changes := list(self._on_trial(self._engine.shared.tick - 1)):
            self._keep_only([])
            self._note_taken_back(changes, failure)
        return bool(changes)

    def admit(self, module: Module) -> tuple[bool, Changes]:
        """Submit a module. Say whether it replaced one, and what it changed."""
        replaced = next((old for old in self._engine.model.modules if old.name == module.name), None)
        schemas, params = self._engine.reformer.schemas(), self._engine.model.params.copy()
        changes = self._engine.submit([module])
        self._settle_removals()
        own = [entry for entry in self._submissions if entry.module.name == module.name]
        if len(own) == _KEPT_VERSIONS:  # forget the oldest but for the one that it replaced
            self._submissions = [
                replace(entry, replaced=own[0].replaced) if entry is own[1] else entry
                for entry in self._submissions
                if entry is not own[0]
            ]
        self._submissions.append(_Submission(module, replaced, self._engine.shared.tick, schemas, params))
        self.forget_suspension(module.name)
        return replaced is not None, changes

    def forget_suspension(self, name: str) -> bool:
        """Forget that a module was suspended or refused, and say whether it was."""
        was_refused, self.refused = name in self.refused, {key: why for key, why in self.refused.items() if key != name}
        was, self.suspended = self.suspended, {key: why for key, why in self.suspended.items() if key != name}
        return name in was or was_refused

    def _submission_of(self, module: Module) -> _Submission | None:
        """The submission that a module came from. A copy that has lost a system is still the same version."""
        same = (entry for entry in reversed(self._submissions) if entry.module.name == module.name)
        return next((entry for entry in same if entry.module.origin is module.origin), None)

    def _bring_back(self, entry: _Submission, old: Module) -> None:
        """Submit the old version. New fields go only if no tick has had them, and new types if no value needs them."""
        engine, then = self._engine, entry.params
        retyped = [name for name, kind in then.types.items() if engine.model.params.types.get(name) != kind]
        lost = [name for name in retyped if then.is_set(name) and not engine.model.params.is_set(name)]
        try:
            engine.submit([old])
        except TickfenceError:
            engine.submit([old], may_convert=False)
        engine.set(
            {name: then.values[name] for name in lost if engine.model.params.types.get(name) == then.types[name]}
        )
        if entry.tick == engine.shared.tick and engine.reformer.differs_from(entry.schemas):
            with contextlib.suppress(TickfenceError):  # a later module needs them
                engine.reform(entry.schemas)

    def _withdraw(self, entry: _Submission) -> bool:
        self._settle_removals()
        try:
            if entry.replaced:
                self._bring_back(entry, entry.replaced)
            else:
                self._engine.remove(entry.module.name)
        except TickfenceError as error:
            logger.warning("The module '%s' cannot be suspended: %s", entry.module.name, error)
            return False
        return True

    def _note_suspended(self, entry: _Submission, failure: str) -> None:
        name = entry.module.name
        self._submissions = [other for other in self._submissions if other is not entry]
        self.suspended = {**self.suspended, name: {"tick": self._engine.shared.tick, "reason": failure}}
        going = "with the version that it replaced" if entry.replaced else "without it"
        logger.warning("The module '%s' is suspended, and the world goes on %s. %s", name, going, failure)

    def suspend(self, module: Module, failure: str) -> bool:
        """Withdraw a module that is known to be at fault. False if it did not come over the socket."""
        if not ((entry := self._submission_of(module)) and self._withdraw(entry)):
            return False
        self._note_suspended(entry, failure)
        return True

    def attempt(self, tick: Callable[[], int]) -> int:
        """Run a tick. A failed tick changes nothing, so it can be tried again without each suspect in turn."""
        try:
            return tick()
        except (TickError, CapacityError) as error:
            failure = str(error)
            if (tick_ns := self._attempt_without_changes(failure, tick)) is not None:
                return tick_ns
            running = [
                (entry, module) for module in self._engine.model.modules if (entry := self._submission_of(module))
            ]
            running.sort(key=lambda pair: -[id(entry) for entry in self._submissions].index(id(pair[0])))
            for _, module in running:
                if failure.startswith(f"{module.path}:") and self.suspend(module, failure):
                    return self.attempt(tick)
            for entry, module in running:  # it may have failed in a helper, or have made another module fail
                if (tick_ns := self._attempt_without(entry, module, failure, tick)) is not None:
                    return tick_ns
            raise

    def _attempt_without(self, entry: _Submission, module: Module, failure: str, tick: Callable[[], int]) -> int | None:
        """Try the tick without one module. If it fails just as before, put the module back and return None."""
        engine, before = self._engine, self._engine.model.modules
        if not self._withdraw(entry):
            return None
        try:
            tick_ns = tick()
        except (TickError, CapacityError) as error:
            if str(error) == failure:
                engine.model.modules = before
                engine.submit([module])
                return None
            self._note_suspended(entry, failure)
            return self.attempt(tick)
        self._note_suspended(entry, failure)
        return tick_ns
