"""One system's command logs (spawns, destroys, adds, claims) and partial totals: their memory, merge and undo."""

import ctypes
import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tickfence.compiler.schedule import Step
from tickfence.errors import TickError
from tickfence.kernel.calling import preload
from tickfence.model.places import Place, located
from tickfence.shm_layout.shared_world import Births, SharedWorld
from tickfence.shm_layout.storage.arena import Block
from tickfence.shm_layout.storage.growable import SharedLog
from tickfence.shm_layout.storage.schema import FieldType
from tickfence.shm_layout.storage.store import Store
from tickfence.shm_layout.structs import NONE, SLOTS, Log
from tickfence.workers.commands import Command
from tickfence.workers.queries.claimed import LAST_STAMP, PRIZE, WINNER, ClaimResult
from ..entities.registry import Registry
from ..fence.apply import order_births
from ..fence.merge import merge_adds, merge_claims, merge_destroys, merge_totals, undo_adds


def salt_for(name: str, namesakes: int) -> int:
    """The seed of a system's draws: from its function's name and how many earlier systems share it, not its file."""
    return int.from_bytes(hashlib.sha256(f"{name}/{namesakes}".encode()).digest()[:8], "little", signed=True)


def _field_of(store: Store, column: int) -> str:
    return next(name for name in store.schema.by_name if column in store.schema.columns_of(name))


def bank_word(store: Store, step_banks: dict[tuple[str, str], int], column: int) -> int:
    """The address of the word that holds the address of a column, in the bank that a step gives it."""
    return store.banks[step_banks.get((store.schema.name, _field_of(store, column)), 0), column:].ctypes.data


class Effects:
    def __init__(self, shared: SharedWorld, registry: Registry, step: Step, salt: int, new: Callable[..., Any]) -> None:
        """`new(kind)` gives a zeroed struct that lasts as long as the plan."""
        self._arena, self._shared, self._registry, self._new = registry.arena, shared, registry, new
        self.step, self.salt = step, salt
        self.logs: dict[tuple[Any, ...], SharedLog] = {}
        self.outcome: ClaimResult = new(ClaimResult)
        self.births: Births | None = None
        self._partners: list[tuple[Store, int, Block]] = []
        self._partner_addresses: Any = None
        self._partials: list[tuple[Store, Block, Any, Callable[..., None], int]] = []
        self._order: Any = np.zeros((0, 2), np.int64)
        self._added_to: dict[tuple[Any, ...], int] = {}  # by archetype and column, its `bank_word`
        self._added: list[tuple[Any, Log, Any]] = []

    def log(self, *key: Any) -> Log:
        if key not in self.logs:
            spawned = [self._registry[name].store.schema.record.itemsize for name in self.step.built.union("spawns")]
            stride = max(spawned) if key == ("spawn",) else ctypes.sizeof(Command)
            self.logs[key] = SharedLog(self._arena, self._new(Log), stride)
            self.logs[key].reserve(1024)
            if key[0] == "add":
                self._added_to[key[1:]] = bank_word(self._registry[key[1]].store, self.step.after, key[2])
                merge_adds.loaded(self._registry[key[1]].store.schema.columns[key[2]].scalar)  # type: ignore[attr-defined]
            else:
                preload({"spawn": order_births, "destroy": merge_destroys, "claim": merge_claims}[key[0]])
        return self.logs[key].log

    def partials(self, store: Store, kind: FieldType, total_address: int) -> int:
        """The address of a word that holds the address of one partial total per cluster."""
        word = self._new(ctypes.c_int64)
        merge = merge_totals.loaded(kind)  # type: ignore[attr-defined]
        self._partials.append((store, self._arena.block(), word, merge, total_address))
        return ctypes.addressof(word)

    @property
    def is_idle(self) -> bool:
        return not (self.logs or self._partials)

    def release(self) -> None:
        for log in self.logs.values():
            log.release()
        for block in (*(block for *_, block in self._partners), *(block for _, block, *_ in self._partials)):
            block.clear()

    def begin(self) -> None:
        for log in self.logs.values():
            log.log.count = 0
        for store, block, word, *_ in self._partials:
            block.grow(8 * store.table.cluster_pool.capacity)
            word.value = block.address

    def _order_for(self, count: int) -> Any:
        if len(self._order) < 2 * count:
            self._order = np.empty((3 * count, 2), np.int64)
        return self._order

    def merge(self) -> None:
        """Destroys come first, so that claims pass over the destroyed; births last, as they keep the sorting space."""
        for store, _, word, merge, total in self._partials:
            merge(ctypes.addressof(word), store.table.cluster_pool.top, total)
        logs = {key: owner.log for key, owner in self.logs.items()}
        if (log := logs.get(("destroy",))) and log.count:
            merge_destroys(self._shared, log)
        for key, log in logs.items():
            if key[0] == "add" and log.count:
                self._merge_adds(log, self._registry[key[1]].store, key[2])
        if log := logs.get(("claim",)):
            self._make_room_for_partners()
            merge_claims(self._shared, log, self.salt, self.outcome)
        if self.births is not None and (count := logs["spawn",].count):
            self.births.order = self._order_for(count).ctypes.data
            order_births(self.births)

    def _make_room_for_partners(self) -> None:
        outcome, built = self.outcome, self.step.built
        if not self._partners:
            roles = [(part.archetype, WINNER) for part in built.parts] + [(n, PRIZE) for n in built.union("claims")]
            self._partner_addresses = self._new(ctypes.c_int64 * (2 * len(self._registry)))
            self._partners = [(self._registry[name].store, role, self._arena.block()) for name, role in roles]
            outcome.partners = ctypes.addressof(self._partner_addresses)  # type: ignore[assignment]
            outcome.tables = len(self._registry)
        if outcome.stamp >= LAST_STAMP:
            for *_, block in self._partners:
                block.clear()
            outcome.stamp = 0
        for store, role, block in self._partners:
            block.grow(8 * SLOTS * store.table.cluster_pool.capacity)
            self._partner_addresses[2 * store.table.number + role] = block.address

    def _merge_adds(self, log: Log, store: Store, column: int) -> None:
        kind, word = store.schema.columns[column], self._added_to[store.schema.name, column]
        order = self._order_for(log.count)
        self._added.append((kind.scalar, log, word))
        failed = merge_adds(kind.scalar, log, word, order)  # type: ignore[arg-type]
        if failed != NONE:
            raise self._overflow(Command.from_address(log.data + failed * log.stride), store, column)  # type: ignore[arg-type]

    def _overflow(self, command: Command, store: Store, column: int) -> TickError:
        built, kind = self.step.built, store.schema.columns[column]
        what = f"{store.schema.name}.{_field_of(store, column)}"
        places = [place for part in built.parts for place, how in part.access.lines if how == f"adding to {what}"]
        message = (
            f"System '{built.system.name}' failed on entity {command.caller_id} in tick {self._shared.tick}: it added "
            f"{command.amount} to {what} of entity {store.column(0)[command.target & 0xFFFFFFFF]}, but {kind} holds "
            f"{kind.holds}. Use a wider type, or claims for what is scarce. The world is as it was before the tick."
        )
        return TickError(located(places[0] if len(set(places)) == 1 else Place.of(built.system.function), message))

    def commit(self) -> None:
        self._added.clear()

    def undo(self) -> None:
        while self._added:
            undo_adds(*self._added.pop())
