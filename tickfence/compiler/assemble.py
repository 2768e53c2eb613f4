"""Build one system: numba types and lowers its body, which is then linked to our kernels and optimised as a whole."""

import ctypes
import warnings
from typing import Any

from llvmlite import ir
from numba.core import targetconfig
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaWarning

from tickfence.domains.guard import Guard
from tickfence.effects.bindings import ArrayColumns, Bank, Binding, Column, Salt, Searched, TableOf
from tickfence.effects.compiled import CompileOptions, GuardFacts, Obstacle, Part
from tickfence.effects.hints import BUILDS, Hint
from tickfence.effects.resources import EntityField, Total
from tickfence.effects.tables import Tables
from tickfence.effects.windows import SeatOf, WindowOf
from tickfence.kernel import machine
from tickfence.kernel.kinds import F32, F64
from tickfence.kernel.machine import ENTRY
from tickfence.kernel.translate import Unit
from tickfence.model.context import Context
from tickfence.model.declare import Archetype, Params
from tickfence.model.rasters import is_raster
from tickfence.model.rules import READS_OWN_EVENTS, READS_OWN_TOTAL
from tickfence.model.signature import System
from tickfence.model.source.places import Place
from tickfence.operations.cells import prefetch_cells
from tickfence.operations.events import Events
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.storage.summaries import column_bit
from tickfence.workers.maths.transcendental import ROUTINES
from tickfence.workers.program import RELEASE, Code
from tickfence.workers.systems import accessors
from tickfence.workers.systems.entry import BODY, INNER_BODY, KernelSpec, release
from .allocation import use_scratch
from .frontend import functions, lowering
from .guards.costs import with_costs
from .guards.derive import guard_of
from .lanes.prepare import position_bindings, written_columns, written_fields
from .lanes.vectorise import LaneForm, vectorise
from .toolchain import llvm_text, numba_internals
from .types.build import Build, current
from .types.context import ContextType
from .types.entities import Me
from .types.named import ParamsType, TotalsType
from .types.text import NeedsCodes
from .unrolling import unrolled

_OF_CELLS = GuardFacts(obstacle=Obstacle("a raster's cells all run"))
_IN_TURNS = Obstacle("it takes turns")
_MOST_PREFETCHED = 8  # columns of an array


def _argument_type(kind: Any) -> Any:
    if kind is Context:
        return ContextType()
    return (ParamsType if issubclass(kind, Params) else TotalsType)(kind.__name__, kind._fields)


def _body(build: Build, system: System) -> tuple[Any, set[tuple[str, bool]]]:
    """The system and its helpers as one module, and the maths that it calls: each a name, and whether in float32."""
    arguments = (Me(build.me), *map(_argument_type, system.arguments))
    used: set[tuple[str, bool]] = set()

    def our_maths(name: str, single: bool) -> str:
        used.add((name, single))
        return f"tf.{name}.{single}"

    with global_compiler_lock, targetconfig.ConfigStack().enter(functions.flags()), warnings.catch_warnings():
        warnings.simplefilter("ignore", NumbaWarning)
        numba_internals.renew_overloads()
        library = lowering.lower_all(functions.typed(system.function, arguments), BODY)
        texts = [llvm_text.with_saturating_casts(text) for text in library.modules]
        texts += [llvm_text.without_noinline(numba_internals.library_text(linked)) for linked in library.linked]
    module = machine.parse("")
    for text in texts:
        module.link_in(machine.parse(llvm_text.with_maths_renamed(text, our_maths)))
    for total, place in build.access.read_of(Total).items():
        if total in build.access.writes and not build.access.in_turns:
            raise build.error(READS_OWN_TOTAL.format(name=total.name), place)
    for events, place in build.access.read_of(Events).items():
        if events in build.access.writes and build.access.in_turns:
            raise build.error(READS_OWN_EVENTS.format(name=events.name), place, in_debug_mode=True)
    if numba_internals.holds_address(module):
        cause = "It uses an address in this process, such as a ctypes function. Use a plain helper."
        raise build.error(cause, Place.of(system.function))
    return module, used


def _raster_columns(build: Build, bank: Bank) -> tuple[tuple[int, ...], ...]:
    """The raster columns that entities with a place use, as `prefetch_cells` takes them."""
    columns = []
    for binding, index in build.access.bound(Column).items() if "pos" in build.me.by_name else ():
        if binding.bank is bank and is_raster(raster := build.access.schemas[binding.archetype]):
            size = raster.columns[binding.column].dtype.itemsize
            columns.append((raster.dims, build.bind(TableOf(raster.name)), index, size))
    return tuple(columns)


def _own_columns(build: Build) -> tuple[tuple[int, Any, int], ...]:
    """The columns of its own archetype that a system in turns uses, but for those of long arrays."""
    me, bound = build.me, build.access.bound
    single = [(at, me.columns[each.column].scalar, 0) for each, at in bound(Column).items() if _is_own(each, me)]
    arrays = [(at, me.stored_by_name[each.field].type) for each, at in bound(ArrayColumns).items() if _is_own(each, me)]
    return *single, *((at, kind.scalar, kind.width) for at, kind in arrays if kind.width <= _MOST_PREFETCHED)


def _is_own(binding: Column | ArrayColumns, me: Schema) -> bool:
    return binding.bank is Bank.OWN and binding.archetype == me.name


def _spec(build: Build, lanes: LaneForm | None, guard: Guard | None, allocates: bool) -> KernelSpec:
    in_turns, cells = build.access.in_turns, _raster_columns(build, Bank.OTHER)
    prefetches = (*[(prefetch_cells, (cells,))] * bool(cells), *build.prefetches)
    turns = (build.bind(WindowOf()), build.bind(SeatOf(build.me.name))) if in_turns else ()
    writes, positions = written_columns(build), position_bindings(build)
    fields = () if in_turns else written_fields(build)
    bindings = build.access.bound(Binding)
    return KernelSpec(
        domain=build.target.domain,
        wrap=build.target.wrap if build.me.dims else (),
        words=len(bindings),
        sites=len(build.loops),
        salt=bindings.get(Salt()),
        writes=tuple(writes),
        positions=tuple((before, own) for before, own, _ in writes if own in positions),
        fields=fields,
        written=sum({column_bit(build.binding_at(own).column) for _, own, _ in writes}),
        guard=guard and with_costs(guard, build, lanes),
        counts=tuple(build.counted.items()),
        buffers=tuple((index, binding.buffering) for binding, index in bindings.items() if binding.buffering),
        prefetches=prefetches,
        reads_adjacent=build.reads_adjacent,
        group=lanes.group if lanes else None,
        lanes_copy=lanes is not None and not lanes.searches,
        is_light=lanes is not None and lanes.is_light,
        ids=bindings.get(Column(Bank.FENCE, build.me.name, 0)),
        gathered=lanes.gathered if lanes else (),
        searched=tuple(build.access.bound(Searched).values()),
        list_columns=build.list_columns,
        allocates=allocates,
        turns=turns,
        cells_under=_raster_columns(build, Bank.OWN) if in_turns else (),
        own_columns=_own_columns(build) if in_turns else (),
    )


def _hints(build: Build, allocators: set[str]) -> list[Hint]:
    """A field is the size of a disc only if the system reads the neighbours' too."""
    allocating = [place for callee, place in build.calls.items() if callee in allocators]
    hints = [
        each for each in build.hints if not each.field or EntityField(each.archetype, each.field) in build.access.reads
    ]
    return [*dict.fromkeys([*hints, *(Hint(place, BUILDS) for place in allocating[:1])])]


def _needs_numba(module: Any) -> bool:
    process = ctypes.CDLL(None)
    wanted = [value.name for value in (*module.functions, *module.global_variables) if value.is_declaration]
    return not all(name.startswith("llvm.") or hasattr(process, name) for name in wanted)


def _with_arithmetic(module: Any, build: Build, used: set[tuple[str, bool]]) -> None:
    """Define the random draws and the maths, which both forms inline."""
    unit = Unit()
    for marker, name in build.markers.items():
        if marker.is_arithmetic:
            unit.define(name, marker.signature, marker.kernel, marker.constants)
    for name, single in sorted(used):
        number, (routine, arguments) = F32 if single else F64, ROUTINES[name]
        unit.define(f"tf.{name}.{single}", ir.FunctionType(number, [number] * arguments), routine, ())
    module.link_in(machine.parse(str(unit.module)))


def _for_inner_cells(module: Any, build: Build) -> Any:
    """A second body, for a cell that has every neighbour, in which loops over them are unrolled."""
    inner = unrolled(module, build, accessors.in_inner_body)
    inner.get_function(BODY).name = INNER_BODY
    machine.hide(inner, (INNER_BODY,))
    return inner


def lowered(
    system: System, archetype: type[Archetype], target: CompileOptions, tables: Tables
) -> tuple[Any, Build, set[Any]]:
    """The system's body as an LLVM module, all that was learnt of it on the way, and the maths that it calls."""
    unfused, has_codes = frozenset[Place](), False
    while True:
        access = target.new_access(system, archetype._schema)
        state = Build(
            system.name, access, target, functions.Helper, {*archetype._with_ends()}, unfused=unfused, tables=tables
        )
        state.has_codes, token = has_codes, current.set(state)
        try:
            module, used = _body(state, system)
        except lowering.StaleWhere as stale:
            unfused |= stale.places
        except NeedsCodes:
            has_codes = True
        else:
            return module, state, used
        finally:
            current.reset(token)


def linked(system: System, archetype: type[Archetype], target: CompileOptions, tables: Tables) -> tuple[Any, Part]:
    """The whole kernel, not yet optimised, and its part, which has no code yet."""
    (module, state, used), unit = lowered(system, archetype, target, tables), Unit()
    _with_arithmetic(module, state, used)
    scalar, allocators = unrolled(module, state), numba_internals.allocators(module)
    guard, facts = guard_of(scalar.clone(), state) if target.domain.has_summaries else (None, _OF_CELLS)
    outcome: LaneForm | Obstacle | None = _IN_TURNS if system.in_turns else None
    if target.lanes and not system.in_turns:
        outcome = vectorise(unrolled(module, state, accessors.in_lanes), state, unit, bool(guard))
    lanes, obstacle = (outcome, None) if isinstance(outcome, LaneForm) else (None, outcome)
    others = [lanes.module] if lanes else []
    if system.in_turns and state.reads_adjacent:
        others.append(_for_inner_cells(module, state))
    module = scalar
    for marker, name in state.markers.items():
        if not marker.is_arithmetic:
            unit.define(name, marker.signature, marker.kernel, marker.constants)
    spec = _spec(state, lanes, guard, use_scratch(module, unit))
    unit.instance(target.domain.entry, (spec,), export=ENTRY)
    unit.instance(release, (spec,), export=RELEASE)  # type: ignore[arg-type]
    for part in (machine.parse(str(unit.module)), *others):
        module.link_in(part)
    machine.hide(module, (ENTRY, RELEASE))
    for function in module.functions:
        if function.name.startswith(("tf.", *numba_internals.SYMBOL_PREFIXES)) and not function.is_declaration:
            function.add_function_attribute("alwaysinline")
    if system.in_turns:  # which lets LLVM keep the bindings in registers across the calls that turns make
        module.get_function(ENTRY).add_function_attribute("norecurse")
    access = state.access
    part = Part(target.domain, access, access, None, state.failures, state.loops, obstacle, bool(lanes), facts)
    part.packs_in_lanes, part.widenings = spec.packs_in_lanes, state.widenings
    part.hints = _hints(state, allocators)
    return module, part


def build(system: System, archetype: type[Archetype], target: CompileOptions, tables: Tables) -> Part:
    module, part = linked(system, archetype, target, tables)
    part.code = Code(machine.emit(module), _needs_numba(module))
    return part
