"""`ctx.claim` and `ctx.propose`, and the queries `won`, `claimed_by` and `partner`, which read their outcome."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from tickfence.effects.access import Access
from tickfence.effects.bindings import Scope, TableOf
from tickfence.effects.resources import Fleeting, Resource
from tickfence.effects.summaries import Arrivals
from tickfence.kernel import Vec, inline
from tickfence.kernel.calling import direct
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import bits
from tickfence.merges.merge import Merge, Merged, MergeScope
from tickfence.merges.rounds import ClaimsMerge, ProposalsMerge
from tickfence.model.rules import Given, Refusal, require_number
from tickfence.shm_layout.basics import set_bits
from tickfence.shm_layout.shared_world import SharedWorld, WorkerState
from tickfence.shm_layout.storage.clusters import known_id
from tickfence.shm_layout.structs import Log, Table
from tickfence.workers.commands import claimed
from tickfence.workers.commands.logs import Claim, handle, new_entry, post, regroup_claims
from tickfence.workers.systems.buffers import Buffering
from tickfence.workers.systems.frame import accessor, bound, buffer_of
from tickfence.workers.systems.lanes import LaneGroup, held
from .interface.asking import query_operation
from .interface.description import Description, Single
from .interface.inputs import OWN_ROW, OWN_TABLE, Bound, Fixed
from .interface.operation import Call, Caller, Entity, Operation, Value, living, operation


@inline
def _append_in_lanes(group: LaneGroup, log: int, own: int, theirs: int, active: Vec, *inputs: Vec) -> None:
    by_lane = [held(vector, group.width) for vector in inputs]
    for lane in set_bits(bits(active)):
        _append_claim(log, own, theirs, *[values[lane] for values in by_lane])


@accessor(_append_in_lanes)
def _append_claim(log: int, own_table: int, their_table: int, own_row: int, row: int, capacity: int) -> None:
    entry, own = new_entry(buffer_of(log), size_of(Claim), Claim), bound(own_table, Table)
    entry.caller_id, entry.caller = known_id(own, own_row), handle(own, own_row)
    entry.target, entry.capacity = handle(bound(their_table, Table), row), capacity


@inline
def _post(log: int, shared: SharedWorld, worker: WorkerState, table: Table) -> int:
    post(buffer_of(log), bound(log, Log))
    return 0


_CLAIMS = Buffering(post=_post, withdraw=regroup_claims)


class ClaimLog(Merged):
    buffering = _CLAIMS

    def new_merge(self, scope: MergeScope) -> Merge:
        prizes = sorted(each.name for each in scope.step.built.writes(Claims, planned=True))
        return ClaimsMerge(scope, [*map(scope.rows, prizes)], bool(scope.step.built.writes(Capacities, planned=True)))


class ProposalLog(Merged):
    buffering = _CLAIMS

    def new_merge(self, scope: MergeScope) -> Merge:
        asked = {name for each in scope.step.built.writes(Proposals, planned=True) for name in (each.name, each.other)}
        return ProposalsMerge(scope, [*map(scope.rows, sorted(asked))])


class Round(Fleeting):
    log: ClassVar[Merged]


class Claims(Round):
    """The claims on an archetype."""

    log, as_written = ClaimLog(), "claims"
    too_early = (
        "before any is settled, and will find none. Read `won` and `claimed_by` in a system after the one that claims."
    )

    def __str__(self) -> str:
        return f"the claims on {self.name}"


class Capacities(Resource):
    """The mark of a claim on this archetype whose capacity may be other than 1, which takes a slower merge."""


@dataclass(frozen=True)
class Proposals(Round):
    """The proposals between two archetypes, whose names are in order."""

    other: str
    log, as_written = ProposalLog(), "asks"
    too_early = "before any is settled, and will find none. Read `partner` in a system after the one that proposes."

    @classmethod
    def between(cls, one: str, other: str) -> "Proposals":
        return cls(*sorted((one, other)))

    def __str__(self) -> str:
        return f"the proposals between {self.name} and {self.other}"

    def listed(self, is_written: bool) -> str:
        return f"{self.name} and {self.other} to pair off"


@dataclass(frozen=True)
class Outcome(Arrivals):
    """The `ClaimResult` of the latest round in this tick, or an empty one."""

    of: Round

    def value(self, scope: Scope) -> int:
        latest = scope.latest_writer(self.of)
        if latest:
            return ctypes.addressof(latest.merge_for(self.of.log).outcome)
        return ctypes.addressof(scope.shared_by_steps(claimed.ClaimResult, lambda: scope.new(claimed.ClaimResult)))

    def __str__(self) -> str:
        return f"its part in {self.of}"

    def waker(self) -> Any:
        return direct(claimed.wake_matched)


def _ask(access: Access, entity_of: str, round: Round) -> Call:
    if access.in_turns:
        cause = "Claims and proposals settle who gets what when all act at once, and in turns they are needless"
        raise Refusal(
            f"{cause}. Test whether it is free and take it, as in `if other.owner == 0: other.owner = me.id`."
        )
    access.write(round)
    constants = access.bind(round.log), TableOf(access.me.name), TableOf(entity_of)

    def run(c: Caller, entity: Value, capacity: Value = None) -> None:
        most = c.constant(1) if capacity is None else c.number(capacity, int)
        c.call(_append_claim, constants, None, c.row(), c.row_of(entity), most)

    return Call(None, run)


@operation
def claim(access: Access, entity: Entity, capacity: Given | None = None) -> Call:
    name = living("claim", entity).name
    if capacity:
        require_number(capacity, "The capacity of ctx.claim", whole=True)
    if capacity and capacity.literal != 1:
        access.write(Capacities(name))
    return _ask(access, name, Claims(name))


@operation
def propose(access: Access, other: Entity) -> Call:
    name = living("propose", other).name
    return _ask(access, name, Proposals.between(access.me.name, name))


def _outcome_query(name: str, round_of: Callable[[str, str], Round], role: int, applies: Any = None) -> Operation:
    """The operation that reads a round. `round_of(me, other)` names that, from the two archetypes' names."""
    outcome = Bound(lambda *names: Outcome(round_of(*names)), claimed.ClaimResult, reads=round_of)
    single = Single(claimed.only_partner, claimed.partners_in_lanes, applies=applies)
    inputs = outcome, OWN_TABLE, OWN_ROW, Fixed(role, int)
    return query_operation(Description(name, claimed.partner, inputs, None, "count", single))


won = _outcome_query("won", lambda me, other: Claims(other), claimed.WINNER)
claimed_by = _outcome_query("claimed_by", lambda me, other: Claims(me), claimed.PRIZE, claimed.has_one_winner)
partner = _outcome_query("partner", Proposals.between, claimed.WINNER)
