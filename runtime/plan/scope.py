"""One step of a tick's plan: what its bindings are resolved against, and the merges that they bring."""

import contextlib
import ctypes
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from tickfence.effects.bindings import Bank
from tickfence.effects.compiled import names_written
from tickfence.effects.resources import Births, EntityField, Resource
from tickfence.effects.schedule import Step
from tickfence.merges.merge import Merge, Merged
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.schema import PLACE_FIELDS, FieldType
from ..archetypes.registry import Registry
from .parameter_words import ParameterWords
from .slabs import Slabs


@dataclass
class PlanMemory:
    """What the steps of one plan share."""

    shared: SharedWorld
    registry: Registry
    kinds: Mapping[str, Any]  # the world's kinds of state, by name
    parameters: ParameterWords
    slabs: Slabs
    totals: dict[str, tuple[FieldType, NDArray[Any]]] = field(default_factory=dict)  # each with its columns
    scopes: list["StepScope"] = field(default_factory=list)  # in the order of the steps
    shared_by_steps: dict[Any, Any] = field(default_factory=dict)
    releases: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)


class StepScope:
    """One step's `MergeScope`. Each method is described there, or in `Scope`."""

    def __init__(self, memory: PlanMemory, step: Step) -> None:
        self._memory, self.step, self.number = memory, step, step.number
        self.shared, self.arena, self.new = memory.shared, memory.registry.arena, memory.slabs.new
        self.rows, self.parameter_word = memory.registry.rows, memory.parameters.address
        self.callers = [*map(self.rows, sorted(part.archetype for part in step.built.parts))]
        # From the function's name and how many earlier passes share it, and not from its file.
        name = f"{step.built.system.name}/{step.built.namesakes}"
        self.salt = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little", signed=True)
        self._merges: dict[Merged, Merge] = {}
        self.preparations: list[Callable[[], object]] = []

    def searched(self, archetype: str) -> Rows:
        return (
            self._memory.registry[archetype].overlay if archetype in self.step.stage.overlaid else self.rows(archetype)
        )

    def bank_word(self, bank: Bank, archetype: str, column: int) -> int:
        store, banks = self.rows(archetype), self.step.after if bank is Bank.OWN else self.step.before
        name = store.schema.field_at[column]
        if bank is Bank.FENCE and name in PLACE_FIELDS and (searched := self.searched(archetype)) is not store:
            store, column = searched, searched.schema.columns_of(name)[store.schema.columns_of(name).index(column)]
        number = 0 if bank is Bank.FENCE else banks.get(EntityField(archetype, name), 0)
        return store.banks[number, column:].ctypes.data

    def overlay_refreshers(self) -> list[Callable[[], object]]:
        """The calls that file each archetype of its stage's `overlaid` where the stage finds it."""
        bank, calls = Bank.OWN if self.step.stage.in_turns else Bank.BEFORE, list[Callable[[], object]]()
        born = names_written(self.step.stage.systems, Births, planned=True)
        for population in (self._memory.registry[name] for name in self.step.stage.overlaid):
            columns = population.table.columns.pos, population.table.columns.half
            words = [self.bank_word(bank, population.name, column) for column in columns]
            may_pack = self.step.stage.in_turns and population.name not in born  # or they might not stay few
            calls += population.overlay.refreshing(words[0], words[1], may_pack)
        return calls

    def total(self, name: str) -> tuple[FieldType, NDArray[Any]]:
        return self._memory.totals[name]

    def state(self, kind: str) -> Any:
        return self._memory.kinds[kind]

    def merge_for(self, binding: Merged) -> Merge:
        if binding not in self._merges:
            self._merges[binding] = binding.new_merge(self)
        return self._merges[binding]

    @property
    def merges(self) -> list[Merge]:
        """Its merges, in the order in which they run."""
        return sorted(self._merges.values(), key=lambda merge: merge.order)

    def latest_writer(self, resource: Resource) -> "StepScope | None":
        earlier = reversed(self._memory.scopes[: self.number])
        return next((scope for scope in earlier if resource in scope.step.built.writes(Resource)), None)

    def readers(self, resource: Resource) -> list[int]:
        return [scope.number for scope in self._memory.scopes if resource in scope.step.built.reads(Resource)]

    def before_stage(self, call: Callable[[], object]) -> None:
        self.preparations.append(call)

    def on_release(self, call: Callable[[], object]) -> None:
        self._memory.releases.callback(call)

    def shared_by_steps(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._memory.shared_by_steps:
            self._memory.shared_by_steps[key] = make()
        return self._memory.shared_by_steps[key]

    def holding(self, value: int) -> int:
        word = self.new(ctypes.c_int64)
        word.value = value
        return ctypes.addressof(word)
