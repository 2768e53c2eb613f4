"""What `operation.Caller` describes, in debug mode: each kernel runs at once, and a value is a Python object."""

from collections.abc import Callable, Mapping, Set, Sized
from typing import Any

import numpy as np

from tickfence.effects.access import Access
from tickfence.effects.bindings import Bank, Binding, Scope
from tickfence.effects.compiled import with_blamed
from tickfence.errors import ModelError
from tickfence.kernel import f32
from tickfence.model.context import Query
from tickfence.model.declare import Archetype
from tickfence.model.events import Event
from tickfence.model.rules import Given
from tickfence.model.signature import is_kind
from tickfence.model.vectors import Vector
from tickfence.operations.interface import immediate
from tickfence.operations.interface.inputs import Planes
from tickfence.shm_layout.basics import GOLDEN
from tickfence.shm_layout.shared_world import WorkerState
from tickfence.shm_layout.storage.arena import array_at
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.schema import FieldType, Schema
from tickfence.workers.random.distributions import weighted_index
from tickfence.workers.systems.accessors import get_word
from tickfence.workers.systems.frame import Slot
from ..entities.queries import QueryRunner
from . import kernels
from .entities import Emitted, Entity, Newborn, Record, columns_in
from .numbers import Double, Single, Whole
from .values import is_number, is_whole, scalars_for

NUMBERS: dict[Any, Any] = {int: Whole, float: Double, f32: Single, bool: bool}
_KINDS = {number: kind for kind, number in NUMBERS.items()}


def given(value: Any) -> Given:
    """What the rules can know of an argument from its value."""
    is_entity = isinstance(value, Entity) and not isinstance(value, Emitted)
    is_sequence = isinstance(value, Sized) and not isinstance(value, Set | Mapping | str | Query)
    is_row = is_sequence and all(map(is_number, value))
    parts = value if isinstance(value, tuple) else (value,)
    return Given(
        f"a {value._schema.name}" if isinstance(value, Entity) else repr(value),
        *(is_number(value), is_whole(value), len(value) if isinstance(value, Vector | tuple) else 0, (), is_row),
        index_marks=tuple(":" if isinstance(part, slice) else "i" if is_whole(part) else repr(part) for part in parts),
        literal=value if isinstance(value, str) else None,
        entity=value._schema if is_entity else None,
        is_newborn=isinstance(value, Newborn),
        archetype=value._schema if is_kind(value, Archetype) else None,
        event=value._schema if is_kind(value, Event) else None,
        extreme=name if (name := getattr(value, "__name__", "") if callable(value) else "") in ("min", "max") else "",
    )


class DebugCaller:
    """One system over one archetype. `begin` makes an entity the current one."""

    def __init__(self, scope: Scope, own: Rows) -> None:
        """Make a caller for a system that runs over `own`. Its queries run in `runner`."""
        self._scope, self._own, self.runner = scope, own, QueryRunner()
        self._pos = columns_in(own, Bank.OWN, scope).get("pos")
        self._slots: dict[Binding, Any] = {}
        self._posted: dict[Binding, Any] = {}  # copies of the records, which the system may have logged
        self._row = self._state = 0

    def begin(self, row: int, serial: int = 0) -> None:
        """`serial` counts the turns on a clock."""
        self._row = row
        self._state = kernels.first_state(self._scope.shared, self._scope.salt, serial, self._own.id_at(row))

    def slot(self, binding: Binding) -> Any:
        if binding not in self._slots:
            self._slots[binding] = Slot(word=binding.value(self._scope))
        return self._slots[binding]

    def records_at(self, binding: Binding) -> int:
        """The address of a binding's newborns or new events, which changes as its buffer grows and is posted."""
        return self._posted[binding].ctypes.data if binding in self._posted else self.slot(binding).buffer.buffer.data

    def post(self, worker: WorkerState) -> int:
        """Post what the buffers have gathered, and give 0 or the kind of a fault."""
        faults = [0]
        for binding, slot in self._slots.items():
            if binding.buffering and binding.buffering.post:
                if binding.buffering.has_records and (memory := slot.buffer.buffer).size:
                    self._posted[binding] = array_at(memory.data, np.uint8, memory.size).copy()
                binding.reserve(self._scope, slot.buffer.count)
                faults.append(kernels.post(binding.buffering, slot, self._scope.shared, worker, self._own.table))
        return max(faults)

    def write(self, access: Access, schema: Schema, name: str, row: int, scalars: list[Any], number: int) -> None:
        """Assign at once, in turns: to a whole field, or to one number of an array."""
        kind = schema.stored_by_name[name].type
        values = [*map(NUMBERS.get(kind.scalar, Whole), scalars)]
        if kind.extent:
            immediate.write_element(self, schema, name, Whole(row), Whole(number), *values)
        else:
            immediate.write_field(self, access, schema, name, Whole(row), values)

    def call(self, kernel: Any, constants: tuple[Any, ...], returns: Any, *scalars: Any) -> Any:
        fixed = [self.slot(each) if isinstance(each, Binding) else each for each in constants]
        result = kernels.apply(kernel, fixed, returns, [(_KINDS[type(scalar)], scalar) for scalar in scalars])
        return returns and NUMBERS[returns](result)

    def compute(self, kernel: Any, returns: Any, *scalars: Any) -> Any:
        return self.call(kernel, (), returns, *scalars)

    def constant(self, value: Any, kind: Any = int) -> Any:
        return NUMBERS[kind](value)

    number = constant

    def word(self, binding: Binding, kind: Any = int) -> Any:
        return self.call(get_word, (binding, kind), kind)

    def fail_if(self, condition: Any, message: str, *number: Any) -> None:
        if condition:
            raise ModelError(with_blamed(message, int(*number), self._scope.rows))

    def row(self) -> Any:
        return Whole(self._row)

    def position(self) -> list[Any]:
        pos: Any = self._pos
        return [*map(Single, pos(self._row) if callable(pos) else (column[self._row] for column in pos))]

    def draw(self, steps: int = 1) -> Any:
        self._state = Whole(self._state) + Whole(steps * GOLDEN)
        return self._state

    def prefetch(self, kernel: Any, *constants: Any) -> None:
        pass

    def vector_parts(self, vector: Any, kind: Any) -> list[Any]:
        return [*map(NUMBERS[kind], vector)]

    def row_of(self, entity: Entity) -> Any:
        return Whole(entity._offset if isinstance(entity, Record) else entity._row)

    def id_of(self, entity: Entity) -> Any:
        return entity.id

    def field(self, entity: Entity, name: str) -> Any:
        return getattr(entity, name)

    def field_scalars(self, value: Any, kind: FieldType, what: str, must_fit: bool = False) -> list[Any]:
        number = NUMBERS.get(kind.scalar, Whole)
        return [*map(number, scalars_for(value, kind, what, checked=must_fit))]

    def element_columns(self, entity: Entity, field: str, index: Any) -> list[Any]:
        return [*map(Whole, entity._array(field)._descend(index)._numbers)]

    def planes(self, planes: Any, schema: Schema) -> Any:
        """They stay whole until the query runs, which fills its site with them."""
        Planes("planes").convert(planes, schema, self.runner.site)
        return np.array(planes, float)

    def weighted_index(self, weights: Any, fraction: Any) -> Any:
        return Whole(weighted_index([*map(float, weights)], float(fraction)))

    def unless_none(self, value: Any, use: Callable[[Any], Any]) -> Any:
        return Whole(0) if value is None else use(value)
