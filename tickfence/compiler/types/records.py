"""Newborns and events in compiled code. A new one is a record's offset, and an event that has arrived is an index."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from numba.core import types

from tickfence.kernel.kinds import I64, register_type
from tickfence.model import rules
from tickfence.model.events import SETS_ADDRESS, SETS_RECEIVED
from tickfence.model.links import READS_NEW_END
from tickfence.operations.events import Inbox, get_received
from tickfence.operations.interface.operation import RecordOf
from tickfence.shm_layout.storage.events import SENDER, TO, EventSchema
from tickfence.shm_layout.storage.links import ENDS
from tickfence.shm_layout.storage.schema import Field, Schema
from tickfence.workers.systems.accessors import leave_lanes
from tickfence.workers.systems.records import get_recorded, set_recorded
from .arrays import Elements
from .base import Emitter, ModelType
from .build import Arg, Emit, refusal
from .entities import Entity
from .lists import LocalList
from .values import numba_type

_WIDEST_IN_LANES = 32  # numbers in a new record: lanes compile a loop for each


class Newborn(Entity):
    members, label = (types.int64,), " (newborn)"

    def __init__(self, of: RecordOf) -> None:
        self.buffer, self._of = of.buffer, of
        super().__init__(of.schema, self.label)

    def field(self, name: str) -> Field:
        if name == "id" and not self.is_event:
            raise refusal(rules.READS_NEWBORN_ID)
        return super().field(name)

    def with_defaults(self, g: Emit, schema: Schema, record: Any, given: dict[str, Any]) -> Any:
        """A new record with every field set. `schema` has the defaults, as the type's own may have others."""
        if self.schema.undeclared:
            whole = type(self)(replace(self._of, schema=replace(self.schema, undeclared=())))
            return whole.with_defaults(g, schema, record, given)
        new = Arg(self, g.make(self, record))
        if sum(field.type.width for field in schema.fields) > _WIDEST_IN_LANES:
            g.call(leave_lanes, (f"a new {schema.name} has over {_WIDEST_IN_LANES} numbers",), None)
        for field in schema.fields:
            kind = numba_type(field.type)
            if field.type.extent:
                for number, value in enumerate(np.ravel(field.default).tolist()):
                    self.write_element(g, field.name, record, I64(number), register_type(field.type.scalar)(value))
            else:
                value = given.get(field.name) or g.context.get_constant_generic(g.builder, kind, field.default)
                self._store(g, new, field.name, value if isinstance(value, Arg) else Arg(kind, value))
        return new.value

    def _places(self, name: str) -> list[tuple[Any, ...]]:
        """For each column, the constants of `get_recorded` and `set_recorded`."""
        kind, first = self.schema.stored_by_name[name].type, self.schema.offset_of(name)
        return [(self.buffer, first + column * kind.dtype.itemsize, kind.scalar) for column in range(kind.width)]

    def read(self, g: Emit, own: Arg, name: str) -> list[Any]:
        scalars = [g.call(get_recorded, place, place[2], self.row(g, own)) for place in self._places(name)]
        return _as_seen(g, name, scalars) if self.is_event else scalars

    def _element(self, g: Emit, name: str, record: Any, number: Any) -> Any:
        return g.builder.add(record, g.builder.mul(number, I64(self.field(name).type.dtype.itemsize)))

    def read_element(self, g: Emit, name: str, row: Any, number: Any) -> Any:
        first = self._places(name)[0]
        return g.call(get_recorded, first, first[2], self._element(g, name, row, number))

    def write_element(self, g: Emit, name: str, row: Any, number: Any, scalar: Any) -> None:
        g.call(set_recorded, self._places(name)[0], None, self._element(g, name, row, number), scalar)

    def _store(self, g: Emit, target: Arg, name: str, value: Arg) -> None:
        for written, scalars in self.stored_values(g, name, value).items():
            for place, scalar in zip(self._places(written), scalars, strict=True):
                g.call(set_recorded, place, None, self.row(g, target), scalar)

    def assign(self, g: Emit, target: Arg, name: str, value: Arg) -> None:
        if self.is_event and name in (SENDER.name, TO.name):
            raise g.build.error(SETS_ADDRESS.format(name=name, owner=self.schema.name))
        if self.field(name).type.extent:
            array = self.array(name)
            array.fill(g, Arg(array, array.view(g, self.row(g, target))), g.present(value))
        else:
            self._store(g, target, name, value)


class _NewLink(Newborn):
    def field(self, name: str) -> Field:
        if name in ENDS:
            raise refusal(READS_NEW_END.format(name=name))
        return super().field(name)


class _Emitted(Newborn):
    is_event, label = True, " (new event)"


def record_type(of: RecordOf) -> Newborn:
    return (_Emitted if isinstance(of.schema, EventSchema) else _NewLink if of.schema.ends else Newborn)(of)


def is_mutable(kind: Any) -> bool:
    """Whether a value can change while a variable holds it, other than by what a system reads and writes."""
    if isinstance(kind, types.BaseTuple | types.Optional):
        return any(map(is_mutable, kind if isinstance(kind, types.BaseTuple) else [kind.type]))
    if isinstance(kind, Elements):
        return is_mutable(getattr(kind.source, "entity", None))
    is_container = isinstance(kind, types.List | types.Set | types.DictType | types.ListType | types.IteratorType)
    return is_container or isinstance(kind, Newborn | LocalList) or (isinstance(kind, types.Array) and kind.mutable)


class EventType(ModelType):
    """An event's class as a value."""

    def __init__(self, schema: EventSchema) -> None:
        self.schema = schema
        super().__init__(f"type[{schema.name}]", schema)

    def attribute(self, name: str) -> Emitter:
        raise refusal(f"{self.schema.name} is the class. Read '{name}' from a result of ctx.events or ctx.emit.")


def _as_seen(g: Emit, name: str, scalars: list[Any]) -> list[Any]:
    """A sender that has no id reads as 0."""
    if name != SENDER.name:
        return scalars
    return [g.builder.select(g.builder.icmp_signed("<", scalars[0], I64(0)), I64(0), scalars[0])]


class Received(Entity):
    members, is_event = (types.int64,), True

    def __init__(self, schema: Any) -> None:
        super().__init__(schema, " (event)")

    def read_element(self, g: Emit, name: str, row: Any, number: Any) -> Any:
        kind, b, schema = self.field(name).type, g.builder, cast(EventSchema, self.schema)
        place = b.add(b.mul(row, I64(schema.record.itemsize)), b.mul(number, I64(kind.dtype.itemsize)))
        return g.call(get_received, (Inbox(schema), schema.offset_of(name), kind.scalar), kind.scalar, place)

    def read(self, g: Emit, own: Arg, name: str) -> list[Any]:
        numbers = range(self.field(name).type.width)
        return _as_seen(g, name, [self.read_element(g, name, self.row(g, own), I64(number)) for number in numbers])

    def assign(self, g: Emit, target: Arg, name: str, value: Arg) -> None:
        self.field(name)
        raise g.build.error(SETS_RECEIVED.format(name=name, owner=self.schema.name))
