"""Report a change to a value that a running system has built in, which the system would never see."""

import warnings
import weakref

from tickfence.compiler.constants import Constant, Constants
from tickfence.errors import ModelError
from tickfence.model.loader import Module
from tickfence.model.places import located
from tickfence.model.signature import System

_BYTES_PER_CHECK = 32 * 1024  # compared on average, so that large arrays do not slow every tick
_REMEDY = "Keep what changes in Params or in a field"


class ConstantWatch:
    def __init__(self) -> None:
        self._captured: weakref.WeakKeyDictionary[System, Constants] = weakref.WeakKeyDictionary()
        self._warned: weakref.WeakSet[Constant] = weakref.WeakSet()
        self._modules: list[Module] | None = None
        self._calls, self._interval = 0, 1

    def of(self, system: System) -> Constants:
        """As they were when this was first asked, which is at `submit`."""
        if system not in self._captured:
            self._captured[system] = Constants(system.function, system.archetypes)
        return self._captured[system]

    def changed(self, modules: list[Module]) -> dict[Constant, System]:
        systems = (system for module in modules for system in module.systems)
        return {constant: system for system in systems for constant in self.of(system).changed()}

    def refuse_changes(self, modules: list[Module], before: dict[Constant, System], culprit: Module) -> None:
        """After a module's `setup`. To compile again would not do: a world that is restored runs no `setup`."""
        for constant, system in self.changed(modules).items():
            if constant not in before:
                cause = (
                    f"`setup` of {culprit.name} changed '{constant.name}', which system '{system.name}' has built in"
                )
                remedy = f"{_REMEDY}, or give it its value at the top of the file"
                raise ModelError(located(constant.place, f"{cause} as a constant. {remedy}."))

    def warn_of_changes(self, modules: list[Module]) -> None:
        """After the user's Python has run. Large constants are compared in calls 1, 2, 4, 8... and at intervals."""
        if modules is not self._modules:
            size = sum(self.of(system).size for module in modules for system in module.systems)
            self._modules, self._calls, self._interval = modules, 0, 1 + size // _BYTES_PER_CHECK
        self._calls += 1
        if self._calls % self._interval and self._calls & (self._calls - 1):
            return
        for constant, system in self.changed(modules).items():
            if constant not in self._warned:
                self._warned.add(constant)
                cause = (
                    f"'{constant.name}' has changed, but system '{system.name}' keeps the value that it had at `submit`"
                )
                message = f"{cause}. {_REMEDY}, or submit the system again."
                warnings.warn_explicit(message, UserWarning, constant.place.file, constant.place.line)
