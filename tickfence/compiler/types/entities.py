"""Entities in compiled code. `me` is no value at all, and another entity is a row."""

import operator
from dataclasses import dataclass
from typing import Any, cast

from numba.core import types
from numba.core.imputils import lower_builtin, lower_cast
from numba.core.typeconv import Conversion
from numba.core.typing.templates import signature

from tickfence.effects.bindings import ArrayColumns, Bank, Column, TableOf
from tickfence.effects.resources import EntityField, OwnField, Positions
from tickfence.effects.summaries import AgreementOf
from tickfence.kernel import i32, u32
from tickfence.kernel.kinds import F32, F64, I1
from tickfence.model import rules
from tickfence.model.arrays import ArrayType
from tickfence.model.indexing import SETS_WHOLE
from tickfence.model.links import SETS_END
from tickfence.model.rasters import SETS_PLACE, is_raster
from tickfence.model.rules import Refusal
from tickfence.operations.ends import EndNodes, EndRows
from tickfence.operations.interface import immediate
from tickfence.shm_layout.storage.lattice import BUILT_IN
from tickfence.shm_layout.storage.links import ENDS, LinkSchema
from tickfence.shm_layout.storage.schema import PLACE_FIELDS, REMAINDER, Field, Schema
from tickfence.shm_layout.storage.summaries import WIDEST_NARROW
from tickfence.workers.systems import accessors, elements
from tickfence.workers.systems.lanes import other_id
from .arrays import Elements, Source
from .base import Emitter, Function, ModelType, plain, typing_rule
from .build import MOVES, Arg, Emit, current, refusal
from .lattice import built_in
from .methods import method_of
from .values import assemble, numba_type, scalars_for
from .vectors import VecType, components


def declare(schema: Schema) -> Schema:
    """Record that the system uses an archetype, and refuse a different one of the same name."""
    try:
        return current.get().access.declare(schema)
    except Refusal as error:
        raise refusal(str(error)) from None


def type_key(schema: Schema) -> str:
    """The key of an archetype's numba type. It must fix the columns of the archetype, and of a link's ends."""
    return f"{schema.identity!r} {[each.undeclared for each in schema.with_ends]} {current.get().target.is_coarse}"


class ArchetypeType(ModelType):
    """An archetype's class as a value, such as the first argument of `ctx.within`."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        super().__init__(f"type[{schema.name}]", schema)

    def attribute(self, name: str) -> Emitter:
        if found := method_of(None, self, name):
            return found
        raise refusal(
            f"{self.schema.name} is the archetype, not an entity. Read '{name}' from `me` or a query's result."
        )


class Entity(ModelType):
    is_event = False  # it has fields as an entity has, but is none

    def __init__(self, schema: Schema, label: str = "") -> None:
        self.schema = schema
        super().__init__(schema.name + label, type_key(schema))

    def field(self, name: str) -> Field:
        if name == REMAINDER:
            return self.schema.stored_by_name[name]
        return rules.field_of(self.schema, name, refusal)

    def attribute(self, name: str) -> Emitter:
        if is_raster(self.schema) and name in BUILT_IN:
            return built_in(self.schema, name)
        if isinstance(self.schema, LinkSchema) and name in ENDS and self.field(name):
            return self._end(declare(self.schema.ends[ENDS.index(name)]), name)
        if name not in self.schema.by_name and (found := method_of(self, ArchetypeType(self.schema), name)):
            return found
        if (kind := self.field(name).type).extent:
            array = self.array(name)
            return array, lambda g, own: array.view(g, self.row(g, own))
        if name == "pos" and self.schema.has_remainder:
            return numba_type(kind), self._exact_position
        return numba_type(kind), lambda g, own: assemble(g, kind, self.read(g, own, name))

    def _exact_position(self, g: Emit, own: Arg) -> Any:
        stored = ([g.builder.fpext(part, F64) for part in self.read(g, own, name)] for name in ("pos", REMAINDER))
        return g.make(VecType(self.schema.dims), *map(g.builder.fadd, *stored))

    def stored_values(self, g: Emit, name: str, value: Arg) -> dict[str, list[Any]]:
        """What an assignment stores, by field: a number for each column, and with `pos` its remainder, if any."""
        scalars, b = scalars_for(g, value, Entity.field(self, name).type, f"{self.schema.name}.{name}"), g.builder
        if name != "pos" or not self.schema.has_remainder:
            return {name: scalars}
        pairs = zip(components(g, g.present(value)), scalars, strict=True)
        return {name: scalars, REMAINDER: [b.fptrunc(b.fsub(exact, b.fpext(kept, F64)), F32) for exact, kept in pairs]}

    def _end(self, end: Schema, name: str) -> Emitter:
        """A link holds its ends as ids, and the world keeps their nodes beside them."""
        which = self.schema.name, ENDS.index(name)

        def emit(g: Emit, own: Arg) -> Any:
            node = self.node_of(g, own, name)
            return g.make(
                Other(end), g.call(accessors.get_other, (EndRows(*which), i32), int, node) if end.dims else node
            )

        return Other(end), emit

    def node_of(self, g: Emit, own: Arg, end: str) -> Any:
        return g.call(accessors.get_other, (EndNodes(self.schema.name, ENDS.index(end)), u32), int, self.row(g, own))

    def array(self, name: str) -> Elements:
        return Elements(_ArrayField(f"{self.schema.name}.{name}", cast(ArrayType, self.field(name).type), self, name))

    def read_element(self, g: Emit, name: str, row: Any, number: Any) -> Any:
        """One number of an array field. `row` is what `self.row` gave."""
        raise NotImplementedError

    def write_element(self, g: Emit, name: str, row: Any, number: Any, scalar: Any) -> None:
        """Assign to one number of an array field. By default that is refused, as any assignment is."""
        self.assign(g, Arg(self, None), name, Arg(None, None))

    def read(self, g: Emit, own: Arg, name: str) -> list[Any]:
        raise NotImplementedError

    def row(self, g: Emit, own: Arg) -> Any:
        return g.parts(own)[0].value


@dataclass(frozen=True)
class _ArrayField(Source):
    entity: Entity
    name: str

    def read(self, g: Emit, owner: Any, number: Any) -> Any:
        return self.entity.read_element(g, self.name, owner, number)

    def write(self, g: Emit, owner: Any, number: Any, scalar: Any) -> None:
        self.entity.write_element(g, self.name, owner, number, scalar)


class Living(Entity):
    """An entity or a cell in the world's tables. In turns, any such may be assigned to."""

    def require_assignable(self, g: Emit, name: str) -> None:
        if is_raster(self.schema) and name in BUILT_IN:
            raise g.build.error(SETS_PLACE.format(name=name))
        if name == "id" or name in self.schema.fixed:
            raise g.build.error(rules.SETS_ID if name == "id" else SETS_END.format(name=name))

    def assign_at_once(self, g: Emit, target: Arg, name: str, value: Arg) -> None:
        self.require_assignable(g, name)
        if self.field(name).type.extent:
            array = self.array(name)
            return array.fill(g, Arg(array, array.view(g, self.row(g, target))), g.present(value))
        for written, scalars in self.stored_values(g, name, value).items():
            immediate.declare_write(g.build.access, self.schema, written, isinstance(self, Born))
            stored = self.schema, written, self.row(g, target), scalars, isinstance(self, Me)
            immediate.write_field(cast(Any, g), g.build.access, *stored)

    def write_element(self, g: Emit, name: str, row: Any, number: Any, scalar: Any) -> None:
        if not g.build.access.in_turns:
            return super().write_element(g, name, row, number, scalar)
        immediate.declare_write(g.build.access, self.schema, name)
        immediate.write_element(cast(Any, g), self.schema, name, row, number, scalar)


class Other(Living):
    members: tuple[Any, ...] = (types.int64,)

    def _bank(self, g: Emit, name: str) -> Bank:
        """The bank in which the system reads a field. This notes that it does."""
        access, is_place = g.build.access, name in PLACE_FIELDS and not is_raster(self.schema)
        if name != "id":
            access.read(Positions(self.schema.name) if is_place else EntityField(self.schema.name, name))
        return Bank.FENCE if name == "id" else Bank.OWN if access.in_turns else Bank.FENCE if is_place else Bank.OTHER

    def read_element(self, g: Emit, name: str, row: Any, number: Any) -> Any:
        binding, kind = ArrayColumns(self._bank(g, name), self.schema.name, name), self.field(name).type.scalar
        return g.call(elements.get_element, (binding, kind), kind, number, row)

    def read(self, g: Emit, own: Arg, name: str) -> list[Any]:
        if name == "id" and self.field(name) and not self.schema.dims:
            return [g.call(other_id, (TableOf(self.schema.name),), int, self.row(g, own))]
        kind, bank = self.field(name).type.scalar, self._bank(g, name)
        columns = [Column(bank, self.schema.name, column) for column in self.schema.columns_of(name)]
        return [g.call(accessors.get_other, (column, kind), kind, self.row(g, own)) for column in columns]

    def assign(self, g: Emit, target: Arg, name: str, value: Arg) -> None:
        if g.build.access.in_turns:
            return self.assign_at_once(g, target, name, value)
        self.require_assignable(g, name)
        raise g.build.error(rules.SETS_OTHER.format(name=name, owner=self.schema.name))


class Born(Other):
    """An entity that this turn has just made. Its place is still to be set, even if it is static."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema, " (newborn)")

    def unify(self, context: Any, other: Any) -> Any:
        return Other(self.schema) if other in (Other(self.schema), Me(self.schema)) else None

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == Other(self.schema) else None


class Me(Living):
    def __init__(self, schema: Schema) -> None:
        super().__init__(schema, " (me)")

    def read(self, g: Emit, own: Arg, name: str) -> list[Any]:
        g.build.access.read(OwnField(self.schema.name, name))
        kind, columns = self.field(name).type.scalar, self.schema.columns_of(name)
        return [g.call(accessors.get_own, (g.build.own_column(Bank.OWN, column), kind), kind) for column in columns]

    def node_of(self, g: Emit, own: Arg, end: str) -> Any:
        g.build.access.read(OwnField(self.schema.name, end))
        return g.call(accessors.get_own, (EndNodes(self.schema.name, ENDS.index(end)), u32), int)

    def _columns(self, name: str) -> tuple[ArrayColumns, Any]:
        return ArrayColumns(Bank.OWN, self.schema.name, name), self.field(name).type.scalar

    def read_element(self, g: Emit, name: str, row: Any, number: Any) -> Any:
        g.build.access.read(OwnField(self.schema.name, name))
        return g.call(elements.get_own_element, self._columns(name), self.field(name).type.scalar, number, row)

    def write_element(self, g: Emit, name: str, row: Any, number: Any, scalar: Any) -> None:
        if g.build.access.in_turns:
            return super().write_element(g, name, row, number, scalar)
        g.build.access.write(EntityField(self.schema.name, name))
        is_noted = g.build.target.domain.has_summaries and self.field(name).type.width > WIDEST_NARROW
        agreement = AgreementOf(self.schema.name, name) if is_noted else None
        g.call(elements.set_own_element, (*self._columns(name), agreement), None, number, row, scalar)

    def assign(self, g: Emit, target: Arg, name: str, value: Arg) -> None:
        if g.build.access.in_turns:
            return self.assign_at_once(g, target, name, value)
        self.require_assignable(g, name)
        if (kind := self.field(name).type).extent:
            raise g.build.error(SETS_WHOLE.format(name=name))
        if name in PLACE_FIELDS and not is_raster(self.schema):
            g.build.access.write(Positions(self.schema.name))
            g.build.trail += [MOVES] * (name == "pos")
        for written, scalars in self.stored_values(g, name, value).items():
            g.build.access.write(EntityField(self.schema.name, written))
            for column, scalar in zip(self.schema.columns_of(written), scalars, strict=True):
                g.build.own_column(Bank.BEFORE, column)
                g.call(accessors.set_own, (g.build.own_column(Bank.OWN, column), kind.scalar), None, scalar)

    def row(self, g: Emit, own: Arg) -> Any:
        return g.row()

    def unify(self, context: Any, other: Any) -> Any:
        """A variable that holds `me` or another entity holds another, which only turns may assign to."""
        return other if other == Other(self.schema) else None

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == Other(self.schema) else None


@lower_cast(Me, Other)
@lower_cast(Born, Other)
def _as_other(context: Any, builder: Any, source: Living, to: Other, value: Any) -> Any:
    g = Emit(context, builder)
    return g.make(to, source.row(g, Arg(source, value)))


def _is_instance(subject: Any, wanted: ArchetypeType) -> Emitter:
    return types.boolean, lambda g, *_: I1(isinstance(subject, Entity) and subject.schema.name == wanted.schema.name)


def _type_of(subject: Any) -> Emitter:
    if not isinstance(subject, Entity) or subject.is_event:
        raise refusal(f"`type` takes an entity in a system, as in `ctx.spawn(type(me), me.pos)`, and not a {subject}.")
    kind = ArchetypeType(current.get().access.schemas[subject.schema.name])  # the type's own may have other defaults
    return kind, lambda g, _: g.make(kind)


IS_INSTANCE, TYPE_OF = Function("isinstance", _is_instance), Function("type", _type_of)


# So that `if best:` asks whether it is an entity or None.
typing_rule(bool, lambda args: signature(types.boolean, *args) if args and isinstance(plain(args[0]), Entity) else None)


def _comparable(args: Any) -> Any:
    return signature(types.boolean, *args) if all(isinstance(kind, Me | Other) for kind in args) else None


def _register_comparison(function: Any, symbol: str) -> None:
    typing_rule(function, _comparable)

    @lower_builtin(function, Entity, Entity)
    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        if sig.args[0].schema.name != sig.args[1].schema.name:
            return I1(symbol == "!=")
        g = Emit(context, builder)
        return builder.icmp_signed(symbol, *(k.row(g, Arg(k, v)) for k, v in zip(sig.args, values, strict=True)))


for _function, _symbol in ((operator.eq, "=="), (operator.is_, "=="), (operator.ne, "!=")):
    _register_comparison(_function, _symbol)
