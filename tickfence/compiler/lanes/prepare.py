"""Inline a system into one function in SSA form, which maps an entity's values to its new values."""

import dataclasses
from typing import Any

import llvmlite.binding as llvm

from tickfence.effects.bindings import ArrayColumns, Bank, Column
from tickfence.effects.resources import EntityField
from tickfence.effects.summaries import AgreementOf
from tickfence.kernel import machine
from tickfence.kernel.kinds import register_type
from tickfence.operations.interface.query_calls import run_query
from tickfence.workers.systems import accessors
from tickfence.workers.systems.banks import WrittenField
from tickfence.workers.systems.entry import BODY
from tickfence.workers.systems.frame import Accessor
from ..toolchain import llvm_text, numba_internals
from ..types.build import Build, Marker

READ, WRITE, ASSIGNS = "tf.read.", "tf.write.", "tf.assigns."
NEW, MOVED = "new", "moved"
_NO_EFFECTS = "memory(none) nounwind willreturn"
_VARIABLES = (accessors.get_own, accessors.set_own, accessors.get_local, accessors.set_local)

Variable = tuple[Any, Any]  # a binding's index or a local's name, and its kind


def _lane_policy(marker: Marker) -> str | None:
    return marker.constants[0].description.lanes if marker.kernel is run_query else None


def is_search(marker: Marker) -> bool:
    """Whether it opens a loop over a query that has a lane form."""
    return _lane_policy(marker) in ("radius", "listed") and not marker.constants[0].counting


def retires(marker: Marker) -> bool:
    """Whether a lane that calls it must leave its entity to the scalar form."""
    stays = marker.is_arithmetic or isinstance(marker.kernel, Accessor) or is_search(marker)
    return not (stays or (_lane_policy(marker) and marker.constants[0].counting))


def _run(module: Any, *passes: str) -> None:
    manager = llvm.create_new_module_pass_manager()
    for name in passes:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, machine.pass_builder())


def _inline_everything(module: Any) -> None:
    machine.hide(module, (BODY,))
    apart = numba_internals.allocators(module)  # they stay calls, so that the line which made them is known
    for function in module.functions:
        if not function.is_declaration and function.name not in apart:
            function.add_function_attribute("alwaysinline")
    _run(module, "always_inliner", "global_dead_code_eliminate", "unify_function_exit_nodes")


def position_bindings(build: Build) -> list[int]:
    """Where the system writes `me.pos`, if it does."""
    columns = build.me.columns_of("pos") if build.access.assigns("pos") else ()
    return [build.own_column(Bank.OWN, column) for column in columns]


def written_columns(build: Build) -> list[tuple[int, int, Any]]:
    """For each column that the system assigns, but for arrays: its bindings before and after, and its kind."""
    before = {column: index for column, index in build.access.bound(Column).items() if column.bank is Bank.BEFORE}
    own = build.own_column
    return [(index, own(Bank.OWN, each.column), build.me.columns[each.column].scalar) for each, index in before.items()]


def written_fields(build: Build) -> tuple[WrittenField, ...]:
    """The fields that the system assigns, if its domain keeps their agreements, and else only the arrays."""
    me, found, has_summaries = build.me, [], build.target.domain.has_summaries
    for name in (written.field for written in build.access.written_of(EntityField)):
        if (kind := me.stored_by_name[name].type).extent or has_summaries:
            before, own = (build.bind(ArrayColumns(bank, me.name, name)) for bank in (Bank.BEFORE, Bank.OWN))
            agreement = build.bind(AgreementOf(me.name, name)) if has_summaries else None
            numbers = () if kind.extent else me.columns_of(name)
            columns = tuple((build.own_column(Bank.BEFORE, each), build.own_column(Bank.OWN, each)) for each in numbers)
            found.append(WrittenField(before, own, agreement, kind.scalar, kind.width, columns, name == "pos"))
    return tuple(found)


def written_arrays(build: Build) -> tuple[WrittenField, ...]:
    return tuple(field for field in written_fields(build) if field.is_array)


def _source(build: Build, variable: Variable) -> Variable:
    """Where a variable's first value is. Until something moves `me`, its position is the one that queries see."""
    key, kind = variable
    own = build.binding_at(key) if isinstance(key, int) else None
    if not isinstance(own, Column) or own.bank is not Bank.OWN:
        return variable
    is_unmoved = not (build.target.moved or build.access.in_turns)
    if "pos" in build.me.by_name and own.column in build.me.columns_of("pos") and is_unmoved:
        return build.own_column(Bank.FENCE, own.column), kind
    before = dataclasses.replace(own, bank=Bank.BEFORE)
    return (build.bind(before), kind) if before in build.access.bindings else variable


class Prepared:
    """A system's body as one function, in `module`. `reads` names the calls that give its variables' first values."""

    def __init__(self, module: Any, build: Build) -> None:
        self.markers = {name: marker for marker, name in build.markers.items()}
        self.reads: dict[str, Variable] = {}
        self._build, self._slots, self._declarations = build, dict[Variable, str](), list[str]()
        _inline_everything(module)
        body = llvm_text.definition(module.get_function(BODY))
        text = str(module).replace(body, self._with_stack_variables(body))
        self._declarations += [f"declare {register_type(k)} @{n}() {_NO_EFFECTS}" for n, (_, k) in self.reads.items()]
        pure = [name for name, marker in self.markers.items() if getattr(marker.kernel, "is_pure", False)]
        attributes = dict.fromkeys(self._dead_ends(), "noreturn") | dict.fromkeys(pure, _NO_EFFECTS)
        self.module = machine.parse("\n".join([llvm_text.with_attributes(text, attributes), *self._declarations]))
        simplify = ("sroa", "simplify_cfg", "instruction_combine")
        _run(self.module, *simplify, "sccp", *simplify, "aggressive_dce", "simplify_cfg", "lower_switch")
        _run(self.module, "loop_simplify", "lcssa", "instruction_namer")

    def _dead_ends(self) -> list[str]:
        """The calls after which nothing is of interest."""
        return []

    def _assignment(self, marker: Marker, stored: str) -> list[str]:
        """The lines that take the place of an assignment."""
        return [f"  store {stored}, ptr {self._slot(marker.constants)}"]

    def _ending(self) -> list[str]:
        """The lines before the return."""
        return []

    def _slot(self, variable: Variable) -> str:
        return self._slots.setdefault(variable, f"%tf.slot.{len(self._slots)}")

    def _with_stack_variables(self, body: str) -> str:
        """Turn the entity's fields and locals into stack slots, which LLVM then turns into SSA values."""

        def access(callee: str, result: str, stored: str) -> str | None:
            marker = self.markers.get(callee)
            if not marker or marker.kernel not in _VARIABLES:
                return None
            if stored:
                return "\n".join(self._assignment(marker, stored))
            return f"  {result} = load {register_type(marker.constants[1])}, ptr {self._slot(marker.constants)}"

        body = llvm_text.with_calls_replaced(body, access)
        start, end, sources = list[str](), self._ending(), dict[Variable, str]()
        for variable, slot in self._slots.items():
            kind, source = register_type(variable[1]), _source(self._build, variable)
            if source not in sources:
                sources[source] = f"{READ}{len(sources)}"
                start.append(f"  %{sources[source]} = call {kind} @{sources[source]}()")
            start += [f"  {slot} = alloca {kind}", f"  store {kind} %{sources[source]}, ptr {slot}"]
        self.reads = {name: source for source, name in sources.items()}
        return llvm_text.with_lines_around(body, start, end)


class Widenable(Prepared):
    """The form that lanes widen. `writes` names the calls at its end, which take the variables' last values."""

    def __init__(self, module: Any, build: Build) -> None:
        self.writes: dict[str, Variable] = {}
        self._positions = position_bindings(build)
        # The fence swaps every column that has an assignment, even one that LLVM has since folded away.
        self._written = {(own, kind): None for _, own, kind in written_columns(build) if own not in self._positions}
        super().__init__(module, build)

    def _dead_ends(self) -> list[str]:
        return [name for name, marker in self.markers.items() if retires(marker)]

    def _assignment(self, marker: Marker, stored: str) -> list[str]:
        """A new position is kept apart, so that an entity that stays put never needs its old one."""
        key, kind = marker.constants
        apart: dict[Variable, str] = (
            {((NEW, key), kind): stored, (MOVED, bool): "i1 true"} if key in self._positions else {}
        )
        self._written |= dict.fromkeys(apart or [marker.constants] * (key != "draws"))
        return super()._assignment(marker, stored) + [
            f"  store {value}, ptr {self._slot(k)}" for k, value in apart.items()
        ]

    def _ending(self) -> list[str]:
        lines = []
        for variable in self._written:
            name, kind = f"{WRITE}{len(self.writes)}", register_type(variable[1])
            self.writes[name] = variable
            self._declarations.append(f"declare void @{name}({kind})")
            lines += [f"  %{name} = load {kind}, ptr {self._slot(variable)}", f"  call void @{name}({kind} %{name})"]
        return lines


class Traced(Prepared):
    """The form that a guard is derived from. Each assignment stays where it is, as a call of its new and old values."""

    def __init__(self, module: Any, build: Build) -> None:
        self.assignments: dict[str, Marker] = {}
        super().__init__(module, build)

    def _dead_ends(self) -> list[str]:
        return [name for name, marker in self.markers.items() if marker.kernel is accessors.blame]

    def _assignment(self, marker: Marker, stored: str) -> list[str]:
        if marker.constants[0] == "draws":
            return super()._assignment(marker, stored)
        name, kind = f"{ASSIGNS}{len(self.assignments)}", register_type(marker.constants[1])
        self.assignments[name] = marker
        self._declarations.append(f"declare void @{name}({kind}, {kind})")
        old = f"  %{name} = load {kind}, ptr {self._slot(marker.constants)}"
        return [old, f"  call void @{name}({stored}, {kind} %{name})", *super()._assignment(marker, stored)]
