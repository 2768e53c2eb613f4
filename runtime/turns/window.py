"""One stage in turns, made concrete: its seats, the fields that it may assign, and a ledger for each archetype."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, cast

from tickfence.effects.bindings import Bank
from tickfence.effects.compiled import Part, names_written
from tickfence.effects.resources import Births, Deaths, EntityField
from tickfence.effects.schedule import Stage, moved_by
from tickfence.effects.summaries import AgreementOf, AlarmOf
from tickfence.effects.windows import SeatTesting, ledger_of, seats_of, window_of
from tickfence.kernel import u8
from tickfence.kernel.calling import code_address, direct
from tickfence.shm_layout.storage.links import ENDS
from tickfence.shm_layout.storage.summaries import column_bit
from tickfence.shm_layout.structs import NONE, Pair
from tickfence.shm_layout.turns import ASCENDING, AT_RANDOM, BY_CLOCK, BY_ID, DESCENDING, Pool, Written
from tickfence.workers.program import Program
from tickfence.workers.script import Action, native
from tickfence.workers.turns.order import KEY_TYPES
from ..archetypes.population import Population
from ..archetypes.registry import Registry
from ..links.network import Network
from ..plan.scope import StepScope
from ..plan.tick_plan import StageJobs, TickPlan
from . import lives, running


def _address_of(kernel: Any, *constants: Any) -> int:
    return code_address(kernel.loaded(*constants))


class TurnWindow:
    """It lasts as long as its plan. Debug mode calls `open` and `close`, and takes the turns itself."""

    def __init__(self, plan: TickPlan, stage: Stage, run: StageJobs, registry: Registry, journal: int) -> None:
        self._plan, self._stage, self._registry, self._journal = plan, stage, registry, journal
        self._scope = scope = plan.scopes[stage.steps[0].number]
        self.struct, self.seats = window_of(scope), seats_of(scope)
        self.addresses = ctypes.addressof(self.struct), ctypes.addressof(scope.shared)
        self._jobs = run.first_job, run.last_job
        self.born, self.killed = (names_written(stage.systems, kind, planned=True) for kind in (Births, Deaths))
        before = [each for each in stage.steps[0].before if each.field == "pos" and each.name not in registry.kept]
        to_wrap = [each.name for each in before if registry[each.name].store.shape.wraps]
        self.placed = {*to_wrap, *(name for name in moved_by(stage.systems, True) if name not in registry.kept)}
        names = sorted(self.born | self.killed | self.placed)
        self.ledgers = {registry[name]: self._ledger(registry[name]) for name in names}
        self._networks: list[Network] = []
        self._fill_seats()
        self._list_written()
        self._preparations: list[Callable[[], object]] = [
            native(running.open_banks, *self.addresses),
            *(self._wrapping(registry[name]) for name in to_wrap),
            *scope.overlay_refreshers(),
        ]
        scope.on_release(functools.partial(direct(running.free_window), self.addresses[0]))

    def _wrapping(self, population: Population) -> Callable[[], object]:
        wrap_all = cast(Any, running.wrap_all).loaded(population.store.shape)
        return native(wrap_all, self.ledgers[population])

    def _ledger(self, population: Population) -> Any:
        scope, store, name = self._scope, population.store, population.name
        ledger, words = ledger_of(scope, name), scope.new(ctypes.c_int64 * store.table.columns.count)
        words[:] = [scope.bank_word(Bank.OWN, name, column) for column in range(len(words))]
        ledger.table, ledger.columns, ledger.births = *map(ctypes.addressof, (store.table, words)), self._journal
        ledger.window, ledger.shared = self.addresses
        ledger.give_birth = _address_of(lives.give_birth, store.shape) if name in self.born else 0
        ledger.kill = _address_of(lives.kill) if name in self.killed else 0
        if name in self._stage.overlaid:
            ledger.overlay = ctypes.addressof(population.overlay.table)
            ledger.follow = _address_of(lives.follow, store.shape)
        return ledger

    def know_links(self, networks: list[Network]) -> None:
        """Tell the ledgers of links and of their ends where the lists are."""
        if networks == self._networks:
            return
        self._networks = networks
        for network in (each for each in networks if each.depends_on(self.killed)):
            self.ledgers[network.population] = self._ledger(network.population)
        for population, ledger in self.ledgers.items():
            mortal = networks if any(each.name in self.killed for each in population.store.schema.with_ends) else ()
            sides = [(s, n) for n in mortal for s in dict.fromkeys(n.sides) if s.near.population is population]
            lists = self._scope.new(Pair * len(sides))
            lists[:] = [
                Pair(*map(ctypes.addressof, (side.lists, self.ledgers[each.population]))) for side, each in sides
            ]
            ledger.lists, ledger.list_count = ctypes.addressof(lists), len(sides)
            for network in (network for network in networks if network.population is population):
                ledger.sides[:] = [ctypes.addressof(side.lists) for side in network.sides]
                ledger.end_tables[:] = [ctypes.addressof(end.population.table) for end in network.ends]
                ledger.end_offsets[:] = [network.schema.offset_of(name) for name in ENDS]
                ledger.ends = ctypes.addressof(network.link_ends)

    def _entry_of(self, part: Part) -> int:
        """Each part has its own copy of its code, whose private state must outlast the turns of the others."""

        def load() -> Program:
            program = Program()
            program.load([part.code] if part.code else [])
            self._scope.on_release(program.close)
            return program

        return sum(self._scope.shared_by_steps((Program, id(part)), load).entries)

    def _fill_seats(self) -> None:
        window, steps, system = self.struct, self._stage.steps, self._stage.steps[0].built.system
        orders = {"random": AT_RANDOM, "id": BY_ID, "": BY_CLOCK}
        window.order = orders.get(system.order, DESCENDING if system.order.startswith("-") else ASCENDING)
        window.seats, window.seat_count, window.salt = (
            ctypes.addressof(self.seats[0][2]),
            len(self.seats),
            self._scope.salt,
        )
        pools = self._scope.new(Pool * len(steps))
        window.pools, window.pool_count = ctypes.addressof(pools), len(steps) * bool(system.when)
        tests = [each for _, part, _ in self.seats for each in part.access.bound(SeatTesting)]
        for number, (step, part, seat) in enumerate(self.seats):
            seat.number, seat.table = number, ctypes.addressof(self._registry.rows(part.archetype).table)
            seat.task = next(at for at, work in enumerate(self._plan.work) if work.step is step and work.part is part)
            seat.entry, seat.pool = self._entry_of(part), ctypes.addressof(pools[step.number - steps[0].number])
            seat.may_choose = not (system.order_field and any(each.is_tested(self._scope, part) for each in tests))
            self._point_at_field(self._plan.scopes[step.number], part.archetype, seat)
            window.has_float_keys |= seat.key_type in (0, 1)

    def _point_at_field(self, scope: StepScope, archetype: str, seat: Any) -> None:
        system, store = scope.step.built.system, scope.rows(archetype)
        seat.key_type = NONE
        if name := system.when or system.order_field:
            column = store.schema.columns_of(name)[0]
            seat.field, scalar = scope.bank_word(Bank.OWN, archetype, column), store.schema.columns[column].scalar
            seat.key_type = KEY_TYPES.index(u8 if scalar is bool else scalar)
            if store.schema.columns[column].is_text:
                seat.ranks = ctypes.addressof(scope.state("interned").ranks.map)
            if system.when and not store.table.is_dense:
                seat.agreement = AgreementOf(archetype, name).value(scope)
                seat.alarm = AlarmOf(archetype, column_bit(column), ()).value(scope)

    def _list_written(self) -> None:
        scope = self._scope
        fields = {each: None for built in self._stage.systems for each in built.writes(EntityField, planned=True)}
        written = scope.new(Written * len(fields))
        for each, entry in zip(fields, written, strict=True):
            store = scope.rows(each.name)
            columns = store.schema.columns_of(each.field)
            entry.table, entry.width = ctypes.addressof(store.table), len(columns)
            entry.agreement = 0 if store.table.is_dense else AgreementOf(each.name, each.field).value(scope)
            entry.before, entry.own = (scope.bank_word(bank, each.name, columns[0]) for bank in (Bank.BEFORE, Bank.OWN))
            entry.size, entry.column_bits = (
                store.schema.columns[columns[0]].dtype.itemsize,
                sum({*map(column_bit, columns)}),
            )
        self.struct.written, self.struct.written_count = ctypes.addressof(written), len(fields)

    def open(self) -> None:
        for prepare in self._preparations:
            prepare()

    @property
    def is_full(self) -> bool:
        """Whether a birth or a move has found no room."""
        return any(ledger.is_full for ledger in self.ledgers.values())

    def close(self) -> None:
        running.close_window(self.struct, self._scope.shared, *self._jobs)

    def actions(self, should_stop: int) -> list[Action]:
        """Take all the turns. `should_stop` is the address of the function that they ask."""
        return [*self._preparations, native(running.run_window, *self.addresses, *self._jobs, should_stop)]
