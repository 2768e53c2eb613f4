"""Boil a system down to one function in SSA form, from an entity's values to its new values."""

import re
from typing import Any

import llvmlite.binding as llvm

from tickfence.kernel import machine
from tickfence.kernel.kinds import register_type
from tickfence.workers import draws
from .. import accessors
from ..entry import BODY
from ..frontend.build import Build, Marker
from .syntax import NAME

READ, WRITE = "tf.read.", "tf.write."
NEW, MOVED = "new", "moved"
ARITHMETIC = (draws.uniform, draws.normal, draws.randint)  # inlined, and widened like the user's own code
_VARIABLES = (accessors.get_own, accessors.set_own, accessors.get_local, accessors.set_local)
_PURE: tuple[Any, ...] = (accessors.get_word, accessors.get_other, accessors.short_way, accessors.site_address)
_PURE += (accessors.has_hit, accessors.hit_row)

Variable = tuple[Any, Any]  # a binding's index or a local's name, and its kind


def _lane_policy(marker: Marker) -> str | None:
    return marker.constants[0].description.lanes if marker.kernel is accessors.run_query else None


def is_search(marker: Marker) -> bool:
    """Whether it opens a loop over a radius query."""
    return _lane_policy(marker) == "radius" and not marker.constants[0].counting


def retires(marker: Marker) -> bool:
    kept = marker.kernel in (*ARITHMETIC, *_VARIABLES, *_PURE, accessors.should_stop)
    return not (kept or is_search(marker) or (_lane_policy(marker) and marker.constants[0].counting))


def _run(module: Any, *passes: str) -> None:
    manager = llvm.create_new_module_pass_manager()
    for name in passes:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, machine.pass_builder())


def _allocators(module: Any) -> set[str]:
    """numba's library functions that allocate. They stay calls, so that the line which made them is known."""
    calls = {f.name: set(re.findall(r"call [^@\n]*@\"?([\w.$]+)", str(f))) for f in module.functions}
    found = {name for name in calls if name.startswith("NRT_MemInfo_") and "dtor" not in name}
    while more := {name for name in calls if name.startswith("_ZN5numba") and calls[name] & found} - found:
        found |= more
    return found


def _inline_everything(module: Any) -> None:
    machine.hide(module, (BODY,))
    apart = _allocators(module)
    for function in module.functions:
        if not function.is_declaration and function.name not in apart:
            function.add_function_attribute("alwaysinline")
    _run(module, "always_inliner", "global_dead_code_eliminate", "unify_function_exit_nodes")


def position_bindings(build: Build) -> list[int]:
    """Where the system writes `me.pos`, if it does."""
    return [build.bind("own", column) for column in build.me.columns_of("pos")] if "pos" in build.access.writes else []


def _source(build: Build, variable: Variable) -> Variable:
    """Where a variable's first value is. Until something moves `me`, its position is the one that queries see."""
    key, kind = variable
    binding = build.access.bindings[key] if isinstance(key, int) else ()
    if binding[:1] != ("own",):
        return variable
    if build.me.dims and binding[1] in build.me.columns_of("pos") and not build.target.moved:
        return build.bind("fence", build.me.name, binding[1]), kind
    if ("before", binding[1]) in build.access.bindings:
        return build.bind("before", binding[1]), kind
    return variable


class Prepared:
    """`module` holds the function. `reads` and `writes` name the calls at its start and its end."""

    def __init__(self, module: Any, build: Build) -> None:
        self.markers = {name: marker for marker, name in build.markers.items()}
        self.reads: dict[str, Variable] = {}
        self.writes: dict[str, Variable] = {}
        _inline_everything(module)
        text, body = str(module), str(module.get_function(BODY))
        body = body[body.index("define ") :].strip()
        text = text.replace(body, self._with_stack_variables(body, build))
        declarations = [
            f"declare {register_type(k)} @{name}() memory(none) nounwind willreturn"
            for name, (_, k) in self.reads.items()
        ]
        declarations += [f"declare void @{name}({register_type(kind)})" for name, (_, kind) in self.writes.items()]
        text = re.sub(rf"(?m)^(declare .*@({NAME})\(.*\)).*$", self._with_attributes, text)
        self.module = machine.parse("\n".join([text, *declarations]))
        simplify = ("sroa", "simplify_cfg", "instruction_combine")
        _run(self.module, *simplify, "sccp", *simplify, "aggressive_dce", "simplify_cfg", "lower_switch")
        _run(self.module, "loop_simplify", "lcssa", "instruction_namer")

    def _with_attributes(self, declaration: re.Match[str]) -> str:
        marker = self.markers.get(declaration[2].strip('"'))
        if marker and marker.kernel in _PURE:
            return f"{declaration[1]} memory(none) nounwind willreturn"
        return f"{declaration[1]} noreturn" if marker and retires(marker) else declaration[0]

    def _with_stack_variables(self, body: str, build: Build) -> str:
        """Turn the entity's fields and locals into stack slots, which LLVM then turns into SSA values."""
        slots: dict[Variable, str] = {}
        written: dict[Variable, None] = {}
        positions = position_bindings(build)
        # The fence swaps every column that has an assignment, even one that LLVM has since folded away.
        for (column,) in build.access.bound("before"):
            if (own := build.bind("own", column)) not in positions:
                variable: Variable = own, build.me.columns[column].scalar
                slots[variable], written[variable] = f"%tf.slot.{len(slots)}", None

        def access(call: re.Match[str]) -> str:
            marker = self.markers.get(call[3].strip('"'))
            if not marker or marker.kernel not in _VARIABLES:
                return call[0]
            slot = slots.setdefault(marker.constants, f"%tf.slot.{len(slots)}")
            if not call[4]:
                return f"  {call[1]}load {call[2]}, ptr {slot}"
            key, kind = marker.constants
            if key not in positions:
                written[marker.constants] = None
                return f"  store {call[4]}, ptr {slot}"
            # A new position is kept apart, so that an entity that stays put never needs its old one.
            stores = {marker.constants: call[4], ((NEW, key), kind): call[4], (MOVED, bool): "i1 true"}
            written.update(dict.fromkeys([*stores][1:]))
            return "\n".join(
                f"  store {v}, ptr {slots.setdefault(k, f'%tf.slot.{len(slots)}')}" for k, v in stores.items()
            )

        body = re.sub(rf"(?m)^  (%{NAME} = )?(?:tail )?call (\w+) @({NAME})\((.*)\).*$", access, body)
        start, end, sources = [], [], {}  # type: list[str], list[str], dict[Variable, str]
        for variable, slot in slots.items():
            kind, source = register_type(variable[1]), _source(build, variable)
            if source not in sources:
                sources[source] = f"{READ}{len(sources)}"
                start.append(f"  %{sources[source]} = call {kind} @{sources[source]}()")
            start += [f"  {slot} = alloca {kind}", f"  store {kind} %{sources[source]}, ptr {slot}"]
            if variable in written and variable[0] != "draws":
                name = f"{WRITE}{len(self.writes)}"
                self.writes[name] = variable
                end += [f"  %{name} = load {kind}, ptr {slot}", f"  call void @{name}({kind} %{name})"]
        self.reads = {name: source for source, name in sources.items()}
        lines = body.splitlines()
        first = next(index for index, line in enumerate(lines) if line.startswith("  "))
        lines[first:first] = start
        last = next((index for index, line in enumerate(lines) if line.startswith("  ret ")), None)
        if last is not None:
            lines[last:last] = end
        return "\n".join(lines)
