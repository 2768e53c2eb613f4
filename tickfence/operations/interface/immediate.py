"""What a turn does to fields, totals and entities. It is done at once, in the bank that the whole window uses."""

from typing import Any

import numpy as np

from tickfence.domains.turns import Clock
from tickfence.effects.access import Access
from tickfence.effects.bindings import ArrayColumns, Bank, Column, TableOf, TotalArray
from tickfence.effects.resources import Births, EntityField, Members, Positions
from tickfence.effects.routers import CostsIfAny
from tickfence.effects.summaries import AgreementOf
from tickfence.effects.urns import UrnIfAny
from tickfence.effects.windows import LedgerOf, SeatTesting, SeatWaitingFor, Template, WindowOf
from tickfence.kernel import Vec, f32, inline, u8
from tickfence.kernel.ops import bits, call_address, pack, rarely, view
from tickfence.model.rasters import is_raster
from tickfence.shm_layout.basics import is_finite, up_to
from tickfence.shm_layout.spatial.cells import wrap_point
from tickfence.shm_layout.storage.schema import PLACE_FIELDS, REMAINDER, Schema
from tickfence.shm_layout.storage.summaries import PARTLY, WIDEST_NARROW, Summary, note_element, octet_of
from tickfence.shm_layout.structs import Table
from tickfence.shm_layout.turns import NO_PLACE, NO_ROOM, Ledger, Seat, Window
from tickfence.workers.commands.merges import stored_as
from tickfence.workers.maps.graphs import Costs, note_cost
from tickfence.workers.queries.urn import Urn, reweigh
from tickfence.workers.systems.elements import column_at
from tickfence.workers.systems.frame import accessor, bound, word
from tickfence.workers.turns.clock import reschedule
from tickfence.workers.turns.laps import note_lap
from tickfence.workers.turns.order import wake
from .operation import Caller, Scalar

IS_NAN = "{what} is a time, and this one is NaN. For never, use math.inf."
_UNPLACEABLE = {
    "pos": "a position must be finite, not NaN or infinite: look for a division by zero.",
    "half": "half a size must be finite, not NaN, and not negative: clamp it.",
}
_NO_ROOM = "there is no room, so the tick runs again with more"


@inline
def _put(column: int, kind: Any, row: int, value: Any) -> None:
    view(word(column), kind)[row] = value


@inline
def _put_element(columns: int, kind: Any, number: int, row: int, value: Any) -> None:
    column_at(columns, kind, number)[row] = value


@inline
def _note(agreement: int, is_wide: bool, row: int, number: int = 0) -> None:
    """Tell a field's agreement of a write. When the window closes, alarms learn of it from there."""
    bound(agreement, Summary).entries[row >> 6] &= PARTLY if is_wide else ~octet_of(row)
    if is_wide:
        note_element(bound(agreement, Summary), row, number)


@inline
def _wake(window: int, seat: int, row: int) -> None:
    if word(seat):
        wake(bound(window, Window), bound(seat, Seat), row)


@inline
def _reweigh(urn: int, table: int, row: int) -> None:
    if rarely(word(urn) != 0):
        reweigh(bound(table, Table), bound(urn, Urn), row)


@inline
def _recost(costs: int, column: int, kind: Any, row: int, value: Any) -> None:
    if rarely(word(costs) != 0):
        note_cost(bound(costs, Costs), float(view(word(column), kind)[row]), float(value))


@inline
def _reschedule(window: int, seat: int, column: int, row: int, time: float) -> bool:
    """Before a field is assigned, have the clock follow it if it is a time. Say whether that is NaN."""
    if not word(seat):
        return False
    reschedule(bound(window, Window), bound(seat, Seat), row, view(word(column), float)[row], time)
    return time != time


@inline
def _is_no_place(*parts: Vec) -> Vec:
    return ~all([is_finite(part) for part in parts])


@inline
def _is_no_size(*parts: Vec) -> Vec:
    return ~all([is_finite(part) & (part >= 0) for part in parts])


@inline
def _put_wrapped(ledger: int, x: int, y: int, z: int, row: int, *parts: f32) -> None:
    own, given = bound(ledger, Ledger), pack(parts, f32)
    place = wrap_point(own.table[0].geometry, given)
    for axis in up_to(len(parts)):
        _put((x, y, z)[axis], f32, row, place[axis])
    if rarely(bits(place != given) != 0):
        note_lap(len(parts), own, row, given - place)


@inline
def _follow(ledger: int, row: int) -> bool:
    """Have queries see a row's new place or size. Say whether there was no room for that."""
    own = bound(ledger, Ledger)
    return own.follow != 0 and call_address(own.follow, own, row) == NO_ROOM


def declare_write(access: Access, schema: Schema, name: str, is_newborn: bool = False) -> None:
    """Note that turns assign a field. A newborn's place is its first, which a static entity may have too."""
    access.write(EntityField(schema.name, name))
    if name in PLACE_FIELDS and not (is_newborn or is_raster(schema)):
        access.write(Positions(schema.name))


def write_field(
    c: Caller, access: Access, schema: Schema, name: str, row: Scalar, scalars: list[Scalar], is_own: bool = False
) -> None:
    """Assign checked numbers to a field that is no array."""
    kind, owner, is_entity = schema.stored_by_name[name].type, schema.name, not is_raster(schema)
    columns = [Column(Bank.OWN, owner, column) for column in schema.columns_of(name)]
    is_number = not (kind.shape or kind.members or kind.is_interned)
    if is_place := is_entity and name in PLACE_FIELDS:
        c.fail_if(c.compute(_is_no_place if name == "pos" else _is_no_size, bool, *scalars), _UNPLACEABLE[name])
    if isinstance(access.domain, Clock) and kind.scalar is float and not kind.shape:
        is_nan = c.call(_reschedule, (WindowOf(), SeatWaitingFor(owner, name), *columns), bool, row, *scalars)
        c.fail_if(is_nan, IS_NAN.format(what=f"{owner}.{name}"))
    if is_number and (schema.ends or not is_entity):
        c.call(_recost, (CostsIfAny(owner, name), *columns, stored_as(kind.scalar)), None, row, *scalars)
    if is_place and name == "pos" and any(access.wrap):
        c.call(_put_wrapped, (LedgerOf(owner), *(*columns, columns[0])[:3]), None, row, *scalars)
    else:
        for column, scalar in zip(columns, scalars, strict=True):
            c.call(_put, (column, kind.scalar), None, row, scalar)
    if is_number:
        c.call(_reweigh, (UrnIfAny(owner, name), TableOf(owner)), None, row)
    if is_entity:
        c.call(_note, (AgreementOf(owner, name), False), None, row)
    if is_entity and not (is_own or isinstance(access.domain, Clock)):
        c.call(_wake, (WindowOf(), SeatTesting(owner, name)), None, row)
    if is_place:
        c.fail_if(c.call(_follow, (LedgerOf(owner),), bool, row), _NO_ROOM)


def write_element(c: Caller, schema: Schema, name: str, row: Scalar, number: Scalar, scalar: Scalar) -> None:
    """Assign one checked number of an array field."""
    kind = schema.by_name[name].type
    c.call(_put_element, (ArrayColumns(Bank.OWN, schema.name, name), kind.scalar), None, number, row, scalar)
    if not is_raster(schema):
        c.call(_note, (AgreementOf(schema.name, name), kind.width > WIDEST_NARROW), None, row, number)


# Totals


@accessor(is_pure=True)
def get_total(total: int, kind: Any, number: int) -> Any:
    """One number of a total. A guard knows nothing of it, since any turn may change it."""
    return view(word(total), kind)[number]


@inline
def _combine(total: int, kind: Any, number: int, amount: Any) -> None:
    values = view(word(total), kind.scalar) + number
    values[0] = kind.reduction.combine(amount, values[0])  # of a NaN and a number, an extreme keeps the second


def add_to_total(c: Caller, name: str, kind: Any, number: Scalar, amount: Scalar) -> None:
    """Combine a 64-bit amount into one number of a total."""
    c.call(_combine, (TotalArray(name), kind.item), None, number, amount)


# Births and deaths


@inline
def _be_born(ledger: int, template: int, offsets: tuple[int, ...], *parts: Any) -> int:
    """`parts` are a position, whose `offsets` in the record are its own and its remainder's, or a link's two rows."""
    own, record = bound(ledger, Ledger), view(word(template), u8)
    for axis in up_to(len(parts) if offsets else 0):
        view(record + offsets[0], f32)[axis] = f32(parts[axis])
        if len(offsets) == 2:
            view(record + offsets[1], f32)[axis] = f32(parts[axis] - float(f32(parts[axis])))
    return call_address(own.give_birth, own, record, *(parts if len(parts) and not offsets else (0, 0)))


@inline
def _equals(one: Vec, other: Vec) -> Vec:
    return one == other


def declare_immediate_birth(access: Access, schema: Schema) -> None:
    access.write(Births(schema.name), Members(schema.name))


def give_birth(c: Caller, schema: Schema, parts: list[Scalar]) -> Scalar:
    """Make an entity at a position, or a link between two rows, with its defaults. Give its row."""
    record = np.zeros(1, schema.record)
    for field in schema.fields:
        record[field.name] = field.default
    offsets = tuple(schema.offset_of(name) for name in ("pos", REMAINDER) if name in schema.stored_by_name)
    row = c.call(_be_born, (LedgerOf(schema.name), Template(schema.name, record.tobytes()), offsets), int, *parts)
    c.fail_if(c.compute(_equals, bool, row, c.constant(NO_ROOM)), _NO_ROOM)
    if schema.dims:
        cause = f"it spawned a new {schema.name} whose pos or half is NaN, infinite or a negative size"
        c.fail_if(c.compute(_equals, bool, row, c.constant(NO_PLACE)), cause)
    return row


@inline
def kill(ledger: int, row: int) -> None:
    call_address(bound(ledger, Ledger).kill, bound(ledger, Ledger), row)
