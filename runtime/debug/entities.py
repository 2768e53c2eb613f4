"""Entities and events in debug mode. Each enforces the compiler's rules, at the offending line."""

import functools
from collections.abc import Callable
from typing import Any, cast, get_args

from tickfence.effects.bindings import Bank, Column, Scope
from tickfence.errors import ModelError
from tickfence.model import rules
from tickfence.model.arrays import ArrayType
from tickfence.model.declare import Archetype
from tickfence.model.events import SETS_ADDRESS, SETS_RECEIVED
from tickfence.model.indexing import SETS_WHOLE
from tickfence.model.links import READS_NEW_END, SETS_END
from tickfence.model.methods import methods_of, why_unreadable
from tickfence.model.rasters import SETS_PLACE
from tickfence.model.signature import is_kind
from tickfence.shm_layout.storage.arena import array_at
from tickfence.shm_layout.storage.events import SENDER, TO
from tickfence.shm_layout.storage.interned import Interned
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.schema import GEOMETRY, PLACE_FIELDS, REMAINDER, Field, Schema
from ..rasters.store import RasterStore
from .arrays import ArrayView
from .numbers import VECTORS, Single, Whole
from .values import INTERNED, NoSuchName, scalars_for, value_of

Columns = dict[str, Any]  # by field, an array for each of its scalars; a cell's `pos` or a link's end is a function


class _Method(functools.partial[Any]):
    def __bool__(self) -> bool:
        raise ModelError(f"`{self.func.__name__}` has no truth. It is a method, so call it: `{self.func.__name__}()`.")


class Entity:
    """Another entity: read-only, and as it was when the system began."""

    __slots__ = ("__dict__",)
    _archetype: Any
    _schema: Schema
    _columns: Columns
    _row: int
    _interned: Interned

    def __init__(self, archetype: Any, schema: Schema, columns: Columns, row: int) -> None:
        """`schema` is the archetype's as the world stores it."""
        vars(self).update(_archetype=archetype, _schema=schema, _columns=columns, _row=row, _interned=INTERNED.get())

    def _field(self, name: str) -> Field:
        return rules.field_of(self._schema, name, NoSuchName)

    def _array(self, name: str) -> ArrayView:
        row, kind = self._row, cast(ArrayType, self._field(name).type)

        def write(number: int, scalar: Any) -> None:
            self._require_writable(name)
            self._put(name, [scalar], number)

        return ArrayView(f"{self._schema.name}.{name}", kind, lambda number: self._columns[name][number][row], write)

    def _require_writable(self, name: str) -> None:
        raise ModelError(rules.SETS_OTHER.format(name=name, owner=self._schema.name))

    def _store(self, name: str, value: Any) -> None:
        if self._field(name).type.extent:
            self._array(name)[:] = value
            return
        scalars = scalars_for(value, self._field(name).type, f"{self._schema.name}.{name}")
        self._put(name, scalars)
        if name == "pos" and self._schema.has_remainder:
            self._put(REMAINDER, [float(exact) - float(kept) for exact, kept in zip(value, scalars, strict=True)])

    def _put(self, name: str, scalars: list[Any], first: int = 0) -> None:
        """Store checked numbers in a field's columns, from one on."""
        for column, scalar in zip(self._columns[name][first:], scalars, strict=False):
            column[self._row] = scalar

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if callable(computed := self._columns.get(name)):
            return computed(self._row)
        if name not in self._schema.by_name and name in (methods := methods_of(self._archetype)):
            bound = methods[name].__get__(self, self._archetype)
            return bound if isinstance(methods[name], property) else _Method(bound)
        if name not in self._schema.by_name and (reason := why_unreadable(self._archetype, name)):
            raise NoSuchName(reason)
        if (kind := self._field(name).type).extent:
            return self._array(name)
        if kind.is_text:
            return self._interned.values[self._columns[name][0][self._row]]
        value = value_of(kind, [column[self._row] for column in self._columns[name]])
        if name == "pos" and self._schema.has_remainder:
            return value + VECTORS[kind.width](*(column[self._row] for column in self._columns[REMAINDER]))
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._schema.fixed:
            raise ModelError(SETS_END.format(name=name))
        if callable(self._columns.get(name)):
            raise ModelError(SETS_PLACE.format(name=name))
        self._require_writable(name)
        self._store(name, value)

    def __eq__(self, other: object) -> bool:
        if isinstance(self, Record) or isinstance(other, Record) or not isinstance(other, Entity):
            return self is other
        return (self._schema.name, self._row) == (other._schema.name, other._row)

    def __lt__(self, other: object) -> bool:
        raise ModelError(rules.NO_ORDER)

    __gt__ = __le__ = __ge__ = __lt__

    def __hash__(self) -> int:
        return hash((self._schema.name, self._row))

    def __dir__(self) -> list[str]:
        return [
            name for name in self._columns if name != REMAINDER and not (name == GEOMETRY and self._schema.has_geometry)
        ]

    def __repr__(self) -> str:
        return f"{self._schema.name}({', '.join(f'{name}={getattr(self, name)!r}' for name in self.__dir__())})"


class Me(Entity):
    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._schema.fixed and not callable(self._columns.get(name)) and self._field(name).type.extent:
            raise ModelError(SETS_WHOLE.format(name=name))
        super().__setattr__(name, value)

    def _require_writable(self, name: str) -> None:
        if name == "id":
            raise ModelError(rules.SETS_ID)
        if not self._columns[name][0].flags.writeable:
            raise ModelError(f"It {rules.moves_static(self._schema)}")


class InTurns(Entity):
    """Any entity or cell that a turn reaches. `write(name, row, scalars, number)` assigns at once."""

    _write: Callable[[str, int, list[Any], int], None]
    _is_newborn = False

    def _require_writable(self, name: str) -> None:
        if name == "id":
            raise ModelError(rules.SETS_ID)
        if name in PLACE_FIELDS and self._schema.static and not self._is_newborn:
            raise ModelError(f"It {rules.moves_static(self._schema)}")

    def _put(self, name: str, scalars: list[Any], first: int = 0) -> None:
        self._write(name, self._row, scalars, first)


class Record(Entity):
    """A newborn or an event: one record, at an offset from an address that may change as its buffer grows."""

    def __init__(self, declared: Any, schema: Schema, start: Callable[[], int], offset: int) -> None:
        vars(self).update(_archetype=declared, _schema=schema, _start=start, _offset=offset, _row=0)
        vars(self).update(_interned=INTERNED.get())

    @property
    def _columns(self) -> Columns:  # type: ignore[override]
        record = array_at(self._start() + self._offset, self._schema.record, 1)
        return {name: list(record[name].reshape(-1, 1)) for name in self._schema.stored_by_name}


class Newborn(Record):
    def _field(self, name: str) -> Field:
        if name == "id":
            raise NoSuchName(rules.READS_NEWBORN_ID)
        if name in self._schema.fixed:
            raise ModelError(READS_NEW_END.format(name=name))
        return super()._field(name)

    def _require_writable(self, name: str) -> None:
        pass

    def __dir__(self) -> list[str]:
        return [field.name for field in self._schema.fields if field.name not in self._schema.fixed]


class Emitted(Record):
    def __getattr__(self, name: str) -> Any:
        value = super().__getattr__(name)
        return max(value, Whole(0)) if name == SENDER.name else value

    def _require_writable(self, name: str) -> None:
        if name in (SENDER.name, TO.name):
            raise ModelError(SETS_ADDRESS.format(name=name, owner=self._schema.name))


class Received(Emitted):
    def _require_writable(self, name: str) -> None:
        self._field(name)
        raise ModelError(SETS_RECEIVED.format(name=name, owner=self._schema.name))


def columns_in(store: Rows, bank: Bank, scope: Scope) -> Columns:
    """A table's columns in one bank. Other entities' places are as queries find them."""
    schema, columns = store.schema, _built_ins(store) if isinstance(store, RasterStore) else {}
    for name, field in schema.stored_by_name.items():
        own = Bank.FENCE if bank is Bank.OTHER and name in PLACE_FIELDS and not store.table.is_dense else bank
        addresses = (Column(own, schema.name, column).value(scope) for column in schema.columns_of(name))
        columns[name] = [
            array_at(address, field.type.dtype, store.row_count if own is Bank.FENCE else store.most_rows)
            for address in addresses
        ]
    return columns


def _built_ins(store: RasterStore) -> Columns:
    """A cell's `pos` and `index`, which are computed when they are read."""
    corner, edges = list(store.lattice.lo), list(store.lattice.edge)

    def pos(row: int) -> Any:
        axes = zip(store.place_of(store.index_of(row)), corner, edges, strict=False)
        return VECTORS[store.schema.dims](*(Single(lo + at * edge) for at, lo, edge in axes))

    return {"pos": pos, "index": lambda row: tuple(map(Whole, store.index_of(row)))}


def is_instance(value: Any, kinds: Any) -> bool:
    """`isinstance`, which also knows an entity by its archetype's name."""
    if not isinstance(value, Entity):
        return isinstance(value, kinds)
    choices = kinds if isinstance(kinds, tuple) else get_args(kinds) or (kinds,)
    return any(is_kind(kind, Archetype) and kind.__name__ == value._schema.name for kind in choices)


def type_of(value: Any, *rest: Any) -> Any:
    """`type`, which gives an entity's archetype."""
    return value._archetype if isinstance(value, Entity) else type(value, *rest)
