"""Refuse to run a tick after a value that a system has built in has changed, since the system would never see it."""

import weakref
from typing import Any

import numpy as np

from tickfence.compiler.source.constants import LARGE_BYTES, Constant, Constants, is_same, mutable_parts, readable
from tickfence.effects.tables import SharedArray, Tables
from tickfence.errors import ModelError
from tickfence.model.loading.loader import Module
from tickfence.model.signature import System
from tickfence.model.source.places import located
from tickfence.model.source.scopes import is_loop_variable
from . import read_only

_BYTES_PER_ITEM = 256  # the bytes of an array that take as long to compare as one item of a list
_REMEDY = "Keep what changes in Params or in a field"


def _cost_bytes(value: Any) -> int:
    return sum(len(part) * _BYTES_PER_ITEM if isinstance(part, list) else part.nbytes for part in mutable_parts(value))


class _LargeConstant:
    """Tells that a large constant is unchanged without reading its arrays, by keeping those read-only."""

    def __init__(self, constant: Constant, held: list[Any]) -> None:
        """Begin to watch a constant that is unchanged now. The arrays that become read-only are added to `held`."""
        self._constant, self._value = constant, constant.read()
        parts = list(mutable_parts(self._value))
        self._lists = [part for part in parts if isinstance(part, list)]
        self._copies = list(map(list, self._lists))
        own = [part for part in parts if isinstance(part, np.ndarray)]
        beside = list(constant.owner.values()) if isinstance(constant.owner, dict) else []
        views = [v for v in beside if isinstance(v, np.ndarray) and any(np.may_share_memory(v, a) for a in own)]
        self._arrays = list({id(a): a for array in (*own, *views) for a in read_only.with_bases(array)}.values())
        self._shapes = [array.shape for array in self._arrays]
        held += read_only.hold(self._arrays)

    def may_have_changed(self) -> bool:
        if self._constant.read() is not self._value:
            return True
        for array, shape in zip(self._arrays, self._shapes, strict=True):
            if array.flags.writeable or array.shape != shape:
                return True
        try:
            return self._lists != self._copies
        except ValueError:  # an array in a list was replaced, and `!=` of two arrays is no bool
            return True


class ConstantWatch:
    def __init__(self, is_compiled: bool) -> None:
        """Watch nothing yet. In debug mode a system may write to a global array, so none is made read-only."""
        self._is_compiled = is_compiled
        self._captured: weakref.WeakKeyDictionary[System, Constants] = weakref.WeakKeyDictionary()
        self._tables: weakref.WeakValueDictionary[int, SharedArray] = weakref.WeakValueDictionary()
        self._modules: list[Module] | None = None  # those that the next three were made for
        self._small: list[Constant] = []
        self._large: list[_LargeConstant] = []
        self._held: list[Any] = []
        self._calls_left = 0  # until every constant is compared in full
        weakref.finalize(self, read_only.let_go, self._held)

    def of(self, system: System) -> Constants:
        """A system's constants as they were when this was first asked, which is at `submit`."""
        if system not in self._captured:
            self._captured[system] = Constants(system.function, system.archetypes)
        return self._captured[system]

    def tables_of(self, system: System) -> Tables:
        """Within `as_captured`: its large arrays. Systems that captured the same values share one copy."""
        tables = {}
        for key, captured in self.of(system).tables().items():
            array, known = readable(captured), self._tables.get(key)
            tables[key] = self._tables[key] = known if known and is_same(known.array, array) else SharedArray(array)
        return tables

    def changed(self, modules: list[Module]) -> dict[Constant, System]:
        systems = (system for module in modules for system in module.systems)
        return {constant: system for system in systems for constant in self.of(system).changed()}

    def refuse_changes(self, modules: list[Module], before: dict[Constant, System], culprit: Module) -> None:
        """Refuse a `setup` that changed a constant. Compiling again would not do: a restored world runs no `setup`."""
        for constant, system in self.changed(modules).items():
            if constant not in before:
                cause = (
                    f"`setup` of {culprit.name} changed '{constant.name}', which system '{system.name}' has built in"
                )
                remedy = f"{_REMEDY}, or give it its value at the top of the file"
                raise ModelError(located(constant.place, f"{cause} as a constant. {remedy}."))

    def release(self) -> None:
        """Make the large arrays writeable again, until the next check."""
        self._modules, self._small, self._large = None, [], []
        read_only.let_go(self._held)

    def refuse_stale(self, modules: list[Module], hook: str = "") -> None:
        """Raise if a system's constant has changed. Call it whenever the user's Python has run, as after a `hook`."""
        self._calls_left -= 1
        if modules is self._modules and self._calls_left and not self._may_have_changed():
            return
        self.release()
        changed = self.changed(modules)
        for constant, system in changed.items():
            # Systems that are made and submitted in a loop are each meant to keep the value of their own turn.
            if not is_loop_variable(system.function, constant.name):
                raise _stale(constant, system, hook)
        if self._is_compiled:
            self._watch(modules, changed)

    def _may_have_changed(self) -> bool:
        return any(map(Constant.has_changed, self._small)) or any(map(_LargeConstant.may_have_changed, self._large))

    def _watch(self, modules: list[Module], exempt: dict[Constant, System]) -> None:
        systems = (system for module in modules for system in module.systems)
        constants = {(id(c.owner), c.key): c for system in systems for c in self.of(system).all if c not in exempt}
        costs = {constant: _cost_bytes(constant.captured) for constant in constants.values()}
        self._small = [constant for constant, cost in costs.items() if cost <= LARGE_BYTES]
        self._large = [_LargeConstant(constant, self._held) for constant, cost in costs.items() if cost > LARGE_BYTES]
        # A view that was taken earlier and is kept elsewhere can still write, so now and then all is compared anyway.
        self._calls_left = 1000 + sum(costs.values()) // 4096 if self._large else -1
        self._modules = modules


def _stale(constant: Constant, system: System, hook: str) -> ModelError:
    change = f"The hook '{hook}' changed '{constant.name}'" if hook else f"'{constant.name}' has changed"
    cause = f"{change}, but system '{system.name}' has built in the value that it had at `submit`, so no tick can run"
    return ModelError(located(constant.place, f"{cause}. {_REMEDY}, or submit the system again after each change."))
