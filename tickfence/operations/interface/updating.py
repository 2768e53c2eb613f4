"""An operation that changes a field of any entity, as `ctx.add` and `ctx.set` do: afterwards, or in turns at once."""

import math
from typing import Any

import numpy as np

from tickfence.effects.access import Access
from tickfence.effects.bindings import ArrayColumns, Bank
from tickfence.effects.resources import Members
from tickfence.kernel import Vec, inline
from tickfence.kernel.ops import reinterpret, select
from tickfence.merges.columns import ColumnUpdates
from tickfence.merges.fields import UpdatedField
from tickfence.model.indexing import count_indices
from tickfence.model.rules import Given, Refusal, field_of
from tickfence.shm_layout.storage.schema import PLACE_FIELDS, FieldType, Schema
from tickfence.workers.commands.logs import element_bits
from tickfence.workers.commands.merges import Update, stored_as
from tickfence.workers.systems.buffers import append_command
from tickfence.workers.systems.elements import column_at
from .immediate import declare_write, write_element, write_field
from .operation import Call, Caller, Scalar, Value, living


@inline
def _bits_of_float(amount: Vec) -> Vec:
    return reinterpret(float(amount), int)


@inline
def _whole(flag: Vec) -> Vec:
    return select(flag, 1, 0)


@inline
def _with_column(row: Vec, bits: Vec, column: Vec) -> Vec:
    return row << bits | column


def _require_index(method: str, what: str, axes: int, index: Given | None) -> None:
    name = what.rpartition(".")[2]
    if index and not axes:
        raise Refusal(f"'{name}' is no array, so ctx.{method} takes no `index` for it. Leave that out.")
    if (count_indices(what, axes, index.index_marks) if index else 0) != axes:
        example = "k" if axes == 1 else f"({', '.join('ijk'[:axes])})"
        raise Refusal(f"ctx.{method} changes one element of the array '{name}'. Say which, as in index={example}.")


@inline
def _updated(update: Update, kind: FieldType, columns: int, number: int, row: int, amount: Any) -> Any:
    value = update.combine(column_at(columns, stored_as(kind.scalar), number)[row], amount)
    return select(value == value, value, math.nan) if kind.dtype.kind == "f" else value


@inline
def _is_outside(value: Vec, least: Vec, most: Vec) -> Vec:
    return (value < least) | (value > most)


def _amounts(c: Caller, update: Update, value: Value, kind: FieldType, what: str) -> list[Scalar]:
    """A number for each column of a field, or of one element. A bool is a whole number."""
    parts = c.field_scalars(value, kind.item, what, must_fit=update.assigns)
    return [c.compute(_whole, int, *parts)] if kind.scalar is bool else parts


def _update_at_once(access: Access, update: Update, schema: Schema, name: str) -> Call:
    kind, what = schema.by_name[name].type, f"{schema.name}.{name}"
    declare_write(access, schema, name)

    def run(c: Caller, entity: Value, _: Value, amount: Value, index: Value = None) -> None:
        row, parts = c.row_of(entity), _amounts(c, update, amount, kind, what)
        numbers = c.element_columns(entity, name, index) if kind.extent else [*map(c.constant, range(kind.width))]
        constants = update, kind.item, ArrayColumns(Bank.OWN, schema.name, name)
        returns = int if kind.dtype.kind in "iu" else kind.scalar
        values = [c.call(_updated, constants, returns, at, row, part) for at, part in zip(numbers, parts, strict=True)]
        if returns is int and kind.dtype.itemsize < 8 and not update.assigns:
            limits = np.iinfo(kind.dtype).min, np.iinfo(kind.dtype).max
            cause = (
                f"{what} holds {kind.holds}, and after ctx.{update.name} it would not. Clamp it, or use a wider type."
            )
            c.fail_if(c.compute(_is_outside, bool, values[0], *map(c.constant, limits)), cause)
        if not kind.extent:
            write_field(c, access, schema, name, row, values)
        for number, value in zip(numbers, values, strict=True) if kind.extent else ():
            write_element(c, schema, name, row, number, value)

    return Call(None, run)


def _require_changeable(update: Update, schema: Schema, name: str) -> None:
    kind, method = schema.by_name[name].type, f"ctx.{update.name}"
    if name in ("id", *schema.fixed):
        raise Refusal(f"{method} cannot change '{name}', which is read-only. Use a field of your own.")
    if name in PLACE_FIELDS:
        remedy = 'Change a field of your own, and let the entity act on it; or assign it, with order="random".'
        raise Refusal(f"{method} cannot change '{name}'. {remedy}")
    if (kind.scalar is bool or kind.members or kind.is_text) and not update.assigns:
        raise Refusal(f"{method} cannot change '{name}', which is no number. Use ctx.set.")
    if update.assigns and (kind.item.shape or kind.is_text) and not update.has_winner:
        what = "text, which a system cannot order" if kind.is_text else "a vector, and those have no order"
        raise Refusal(f"'{name}' is {what}, so {method} takes no `keep` for it.")


def update_field(access: Access, update: Update, entity: Given, field: Given, index: Given | None = None) -> Call:
    """Declare an update. Its `run` takes the entity, the field's name, the amount and, if there is one, the index."""
    method, schema, name = f"ctx.{update.name}", living(update.name, entity), field.literal
    if not isinstance(name, str):
        raise Refusal(f'{method} takes the name of the field as a constant string: `{method}(other, "energy", 1)`.')
    kind, what = field_of(schema, name, Refusal).type, f"{schema.name}.{name}"
    _require_changeable(update, schema, name)
    _require_index(update.name, what, len(kind.extent), index)
    if access.in_turns:
        return _update_at_once(access, update, schema, name)
    access.write(Members(schema.name), target := UpdatedField(schema.name, name, update))
    columns = schema.columns_of(name)  # an array has one log, and the low bits of a command's row say which column
    logs = [access.bind(ColumnUpdates(target, column)) for column in (columns[:1] if kind.extent else columns)]

    def run(c: Caller, entity: Value, _: Value, amount: Value, index: Value = None) -> None:
        row, parts = c.row_of(entity), _amounts(c, update, amount, kind, what)
        places = [(log, row) for log in logs]
        if kind.extent:
            bits, own = c.constant(element_bits(kind)), c.element_columns(entity, name, index)
            places = [(logs[0], c.compute(_with_column, int, row, bits, column)) for column in own]
        for (log, place), part in zip(places, parts, strict=True):
            value = c.compute(_bits_of_float, int, part) if kind.dtype.kind == "f" else part
            c.call(append_command, (log,), None, c.row(), place, value)

    return Call(None, run)
