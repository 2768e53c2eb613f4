"""Settle claims with a capacity, and proposals to pair off, by serving their makers one by one in a shuffled order.

Plain claims are settled by the workers, in `workers.merges`, with the result that this order would give.
"""

from collections.abc import Iterator

from tickfence.kernel import Ptr, inline, kernel
from tickfence.kernel.ops import prefetch, view
from tickfence.shm_layout.basics import entry_of
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.sorting import sort_pairs
from tickfence.shm_layout.structs import NONE, Log, Pair
from tickfence.workers.commands.claimed import PRIZE, STAMP_SHIFT, WINNER, ClaimResult, entry_for, unstamped
from tickfence.workers.commands.logs import Claim
from tickfence.workers.commands.merges import begins_claims, lives, priority_of, shuffle_of

_AHEAD = 8  # claimants


@inline
def _by_priority(shared: SharedWorld, outcome: ClaimResult, order: Ptr[Pair]) -> Iterator[int]:
    """The index of each living claimant's first claim. `order` has room for twice the claims."""
    log, shuffle, count = outcome.claims[0], shuffle_of(shared, outcome.salt), 0
    for index in range(log.count):
        if begins_claims(shared, log, index):
            order[count].key, order[count].value = priority_of(shuffle, entry_of(log, index, Claim)), index
            count += 1
    sort_pairs(order, order + count, count)
    for rank in range(count):
        prefetch(view(entry_of(log, order[min(rank + 2 * _AHEAD, count - 1)].value, Claim), int), False)
        soon = entry_of(log, order[min(rank + _AHEAD, count - 1)].value, Claim)
        prefetch(entry_for(outcome, soon.caller, WINNER), True)
        prefetch(entry_for(outcome, soon.target, PRIZE), True)
        yield order[rank].value


@inline
def _choices(shared: SharedWorld, log: Log, first: int) -> Iterator[Claim]:
    """One claimant's claims on the living, best first."""
    for index in range(first, log.count):
        claim = entry_of(log, index, Claim)
        if claim.caller != entry_of(log, first, Claim).caller:
            break
        if lives(shared, claim.target):
            yield claim


@kernel
def share_out(shared: SharedWorld, outcome: ClaimResult, order: Ptr[Pair]) -> None:
    """Each claimant takes its first target that has fewer winners than the claim's capacity."""
    stamp, granted = outcome.stamp, 0
    for first in _by_priority(shared, outcome, order):
        for claim in _choices(shared, outcome.claims[0], first):
            entry = entry_for(outcome, claim.target, PRIZE)
            latest = unstamped(entry[0], stamp)
            winners = 0 if latest == NONE else outcome.grants[latest].winners
            if winners < claim.capacity:
                grant = outcome.grants[granted]
                grant.winner, grant.winner_id = claim.caller, claim.caller_id
                grant.previous, grant.winners = latest, winners + 1
                entry[0] = stamp << STAMP_SHIFT | granted
                entry_for(outcome, claim.caller, WINNER)[0] = stamp << STAMP_SHIFT | claim.target
                granted += 1
                break


@inline
def _is_single(outcome: ClaimResult, entity: int) -> bool:
    return unstamped(entry_for(outcome, entity, WINNER)[0], outcome.stamp) == NONE


@kernel
def pair_off(shared: SharedWorld, outcome: ClaimResult, order: Ptr[Pair]) -> None:
    """Each proposer that is still single takes its first choice that is too. Both roles share one array of entries."""
    for first in _by_priority(shared, outcome, order):
        if _is_single(outcome, entry_of(outcome.claims[0], first, Claim).caller):
            for claim in _choices(shared, outcome.claims[0], first):
                if claim.target != claim.caller and _is_single(outcome, claim.target):
                    entry_for(outcome, claim.caller, WINNER)[0] = outcome.stamp << STAMP_SHIFT | claim.target
                    entry_for(outcome, claim.target, WINNER)[0] = outcome.stamp << STAMP_SHIFT | claim.caller
                    break
