"""Routes as a kind of state. It holds nothing that lasts, and tells the workers' caches when a cost changes."""

import contextlib
import ctypes
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from tickfence.effects.bindings import Bank, Scope
from tickfence.effects.resources import Births, EntityField
from tickfence.effects.routers import RouterOf
from tickfence.kernel.calling import direct
from tickfence.merges.fields import UpdatedField
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.structs import NONE, SLOTS
from tickfence.workers.commands.merges import stored_as
from tickfence.workers.maps.graphs import COST_TYPES, Costs, Router, review
from tickfence.workers.script import native
from ..archetypes.registry import Registry
from ..plan.tick_plan import TickPlan
from ..state.kind import StateKind
from ..support.signals import uninterrupted

MOST_TREE_BYTES = 256 << 20  # for each worker, and each line that asks for routes
_serials = itertools.count(1)  # so that no two `Costs` at one address ever have one version


class _Watch:
    """The `Costs` of one field, or of none."""

    def __init__(self, rows: Rows, field: str) -> None:
        self.rows, self.field, self._copy = rows, field, rows.arena.block()
        self.costs: Any = rows.arena.new(Costs)
        self.costs.version, self.costs.lowest, self._seen = next(_serials) << 40, 1.0, ((), (0, 0))
        self.forget()

    def forget(self) -> None:
        self.costs.version += 1
        self.costs.is_suspect = True

    def look(self) -> None:
        """Note what Python has done since the last look."""
        seen = getattr(self.rows, "sides", ()), (self.rows.edits, self.rows.table.changes)
        self.costs.version += seen[0] != self._seen[0]
        self.costs.is_suspect |= self.costs.is_written or seen != self._seen
        self._seen = seen

    def start_over(self) -> None:
        """The field may have another type."""
        self.costs.copied_rows = 0
        self.forget()

    def review_with_room(self, router: Any) -> None:
        rows = self.rows.row_capacity + SLOTS
        with uninterrupted():
            self._copy.grow(rows * self.rows.schema.by_name[self.field].type.dtype.itemsize)
            self.costs.copy, self.costs.copied_rows, self.costs.has_moved = self._copy.address, rows, True
        direct(review)(ctypes.addressof(self.rows.table), ctypes.addressof(router))


class Routes(StateKind):
    name = "routes"

    def __init__(self, shared: SharedWorld, registry: Registry) -> None:
        super().__init__(shared, registry)
        self._watches: dict[tuple[Rows, str], _Watch] = {}
        registry.on_change.append(self._start_over)

    def _start_over(self) -> None:
        for watch in self._watches.values():
            watch.start_over()

    def watch(self, rows: Rows, field: str) -> _Watch:
        if (rows, field) not in self._watches:
            self._watches[rows, field] = _Watch(rows, field)
        return self._watches[rows, field]

    def new_router(self, scope: Scope, of: RouterOf) -> Any:
        rows, router = scope.rows(of.table), scope.new(Router)
        watch = self.watch(rows, of.field)
        router.costs, router.kind = ctypes.addressof(watch.costs), NONE
        router.plan, router.most_bytes = self.shared.route_trees, MOST_TREE_BYTES
        if rows.schema.ends:
            router.out, router.into = (ctypes.addressof(scope.state("links").lists_of(of.table, s)) for s in (0, 1))
        if of.field:
            column = rows.schema.columns_of(of.field)[0]
            banks = Bank.BEFORE, Bank.OWN if scope.step.stage.in_turns else Bank.OTHER
            router.before, router.values = (scope.bank_word(bank, of.table, column) for bank in banks)
            router.kind = COST_TYPES.index(stored_as(rows.schema.columns[column].scalar))
            scope.before_stage(native(review, rows.table, router, then=lambda: watch.review_with_room(router)))
        return router

    def attach(self, plan: TickPlan) -> None:
        if not self._watches:
            return
        known = set(self.registry.all_rows())
        self._watches = {key: watch for key, watch in self._watches.items() if watch.rows in known}
        kinds = EntityField, UpdatedField, Births
        written = [each for built in plan.systems for kind in kinds for each in built.writes(kind, planned=True)]
        fields = {(each.name, getattr(each, "field", "")) for each in written}
        for (rows, field), watch in self._watches.items():
            watch.costs.is_written = not fields.isdisjoint({(rows.schema.name, field), (rows.schema.name, "")})

    @property
    def is_unused(self) -> bool:
        return not self._watches

    def before_ticks(self) -> None:
        for watch in self._watches.values():
            watch.look()

    def undo(self) -> None:
        for watch in self._watches.values():
            watch.forget()

    def start_afresh(self) -> None:
        self.undo()

    def snapshot(self) -> Callable[[], None]:
        return self.undo

    @contextlib.contextmanager
    def savepoint(self) -> Iterator[Callable[[], None]]:
        yield self.undo
