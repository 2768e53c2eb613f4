"""Draws from a whole table in proportion to a field.

An *urn* is a tree of sums over the roster, with eight children to a node. Each sum is computed afresh from its
children, so none depends on how the weights came to be. A sample sets aside those that it has drawn in private copies
of the nodes above them.
"""

from typing import Annotated

from tickfence.kernel import Descriptor, Ptr, Struct, Vec, f32, i32, inline, kernel, struct, u8
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import copy_bytes, reinterpret, select, splat, store, view, zero_bytes
from tickfence.shm_layout.basics import room_for, up_to
from tickfence.shm_layout.storage.clusters import id_at
from tickfence.shm_layout.structs import NONE, Table
from ..random.draws import uniform, within_draw
from ..search.site import Site
from .everyone import row_in_roster

FAN, _FAN_BITS, _DEEPEST = 8, 3, 12
HEAVIEST = 1e298  # so that no sum overflows
WEIGHT_TYPES = (float, f32, int, i32, u8)
_CHILDREN = up_to(FAN)
_BAD = -0.0  # the leaf of what is no weight


@struct
class Urn(Descriptor):
    sums: Ptr[float]
    starts: Annotated[Ptr[int], _DEEPEST + 1]  # of each level, from the leaves up; and then the end
    depth: int
    column: Ptr[int]  # points to the address of the weights
    kind: int  # of `WEIGHT_TYPES`
    listed: int  # the places of the roster that it covers
    last_id: int
    bad: int  # the leaves that are `_BAD`


@struct
class _Copy(Struct):
    sums: Annotated[Ptr[float], FAN]
    children: Annotated[Ptr[i32], FAN]  # the copy of each, or NONE


@inline
def is_weight(weight: Vec) -> Vec:
    return (weight >= 0) & (weight <= HEAVIEST)


@inline
def _node(urn: Urn, level: int, number: int) -> Ptr[float]:
    return urn.sums + (urn.starts[level] + FAN * number)


@inline
def _total(sums: Ptr[float]) -> float:
    return sum([sums[child] for child in _CHILDREN])


@inline
def _is_bad(urn: Urn, place: int) -> bool:
    return reinterpret(urn.sums[place], int) < 0


@kernel
def _weigh(table: Table, urn: Urn, first: int, end: int) -> None:
    """Read the weights at some places, and bring the sums above them up to date."""
    for number, kind in enumerate(WEIGHT_TYPES):
        for place in range(first, end if urn.kind == number else 0):
            row = row_in_roster(table, place)
            weight = 0.0 if row == NONE else float(view(urn.column[0], kind)[row])
            urn.bad += int(not is_weight(weight)) - _is_bad(urn, place)
            urn.sums[place] = abs(weight) if is_weight(weight) else _BAD
    for level in range(1, urn.depth):
        for number in range(first >> _FAN_BITS * level, (end - 1 >> _FAN_BITS * level) + 1):
            _node(urn, level, 0)[number] = _total(_node(urn, level - 1, number))


@inline
def _id_at_place(table: Table, place: int) -> int:
    return id_at(table, place) if table.is_dense else view(table.roster.data, int)[place]


@inline
def _forget_if_purged(table: Table, urn: Urn) -> None:
    if urn.listed > table.roster.count or (urn.listed and _id_at_place(table, urn.listed - 1) != urn.last_id):
        urn.listed = 0


@kernel
def fill(table: Table, urn: Urn) -> None:
    """Have it cover the whole roster. If it does, this writes nothing, and workers may call it."""
    _forget_if_purged(table, urn)
    if urn.listed < table.roster.count:
        if not urn.listed:
            zero_bytes(urn.sums, 8 * urn.starts[urn.depth])
            urn.bad = 0
        _weigh(table, urn, urn.listed, table.roster.count)
        urn.listed, urn.last_id = table.roster.count, _id_at_place(table, table.roster.count - 1)


@kernel
def reweigh(table: Table, urn: Urn, row: int) -> None:
    """Follow a turn's assignment to a row's weight."""
    _forget_if_purged(table, urn)
    if urn.listed:
        wanted = id_at(table, row)
        high = min(max(wanted - _id_at_place(table, 0), 0), urn.listed - 1)
        low = high if _id_at_place(table, high) <= wanted else 0
        while low < high:
            middle = low + high >> 1
            low, high = (middle + 1, high) if _id_at_place(table, middle) < wanted else (low, middle)
        _weigh(table, urn, low, low + 1)


@inline
def _living_at(table: Table, urn: Urn, place: int) -> int:
    """A place's row, or NONE for one that a turn has destroyed, which from now on weighs nothing."""
    row = row_in_roster(table, place)
    if row == NONE:
        _weigh(table, urn, place, place + 1)
    return row


@inline
def _draw(urn: Urn, copies: Ptr[_Copy], has_copies: bool, state: int) -> int:
    """A place, or NONE if nothing is left that has any weight."""
    copy, place = select(has_copies, 0, NONE), 0
    whole = 0.0 if not urn.listed else _total(copies[0].sums if has_copies else _node(urn, urn.depth - 1, 0))
    target = uniform(state) * whole
    if not whole > 0:
        return NONE
    for down in range(urn.depth):
        sums = copies[copy].sums if has_copies and copy != NONE else _node(urn, urn.depth - 1 - down, place)
        chosen, start, before = 0, 0.0, 0.0
        for child in _CHILDREN:
            is_reached = (sums[child] > 0) & (before <= target)
            chosen, start, before = (
                select(is_reached, child, chosen),
                select(is_reached, before, start),
                before + sums[child],
            )
        copy = copies[copy].children[chosen] if has_copies and copy != NONE else NONE
        place, target = FAN * place + chosen, target - start
    return place


@kernel
def _set_aside(urn: Urn, sieve: Site, copy: int, level: int, place: int) -> int:
    """Give a place no weight below a private node, which this makes if `copy` is NONE. Give that node."""
    own, child = sieve.seeking.copies if copy == NONE else copy, place >> _FAN_BITS * level & FAN - 1
    copies = room_for(sieve.records, size_of(_Copy) * (sieve.seeking.copies + level + 1), _Copy)
    if copy == NONE:
        copy_bytes(copies[own].sums, _node(urn, level, place >> _FAN_BITS * (level + 1)), 8 * FAN)
        store(copies[own].children, splat(NONE, i32, FAN))
        sieve.seeking.copies += 1
    copies[own].sums[child] = 0.0
    if level:
        copies[own].children[child] = _set_aside(urn, sieve, copies[own].children[child], level - 1, place)
        copies[own].sums[child] = _total(copies[copies[own].children[child]].sums)
    return own


@kernel
def next_bad(table: Table, urn: Urn, first: int) -> int:
    """The first place from one on whose living entity has no proper weight, or NONE."""
    fill(table, urn)
    for place in range(first, urn.listed if urn.bad else 0):
        if _is_bad(urn, place) and _living_at(table, urn, place) != NONE:
            return place
    return NONE


@kernel
def next_by_weight(table: Table, sieve: Site, urn: Urn, state: int) -> int:
    """The row of one that the sieve has not drawn yet, or NONE."""
    fill(table, urn)
    while True:
        if sieve.attempts:
            _set_aside(urn, sieve, 0 if sieve.seeking.copies else NONE, urn.depth - 1, sieve.seeking.place)
        place = _draw(urn, view(sieve.records.data, _Copy), sieve.attempts != 0, within_draw(state, sieve.attempts))
        if place == NONE:
            return NONE
        sieve.attempts, sieve.seeking.place = sieve.attempts + 1, place
        if _living_at(table, urn, place) != NONE:
            return row_in_roster(table, place)
    return NONE


@inline
def one_by_weight(table: Table, address: int, state: int) -> int:
    """What `next_by_weight` gives first."""
    urn, row, draw = view(address, Urn)[0], NONE, state
    fill(table, urn)
    while row == NONE:
        place = _draw(urn, view(0, _Copy), False, draw)
        if place == NONE:
            break
        row, draw = _living_at(table, urn, place), within_draw(draw, 1)
    return row
