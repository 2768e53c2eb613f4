"""Make a system's lane form, and say for each of its queries which form it got and why."""

from dataclasses import dataclass
from typing import Any

from tickfence.domains.domain import LaneTraits
from tickfence.effects.bindings import Bank, Salt
from tickfence.effects.compiled import LoopForm, Obstacle
from tickfence.kernel import machine
from tickfence.kernel.translate import Unit
from tickfence.model.source.places import Place
from tickfence.operations.interface.query_calls import QueryCall
from tickfence.workers.systems import accessors, elements
from tickfence.workers.systems.entry import BODY, LANES_BODY
from tickfence.workers.systems.lanes import LaneGroup, active_lanes
from tickfence.workers.systems.lists import clear_logs
from ..toolchain.llvm_text import Instruction, Operand, parse
from ..types.build import Build
from .analysis import Analysis
from .control import Linearizer
from .flow import Flow
from .prepare import READ, Widenable, written_arrays, written_columns
from .sinking import sink_list_reads
from .widen import Widener
from .writer import Writer

_LIGHT, _CALL = 300, 20  # vector instructions


@dataclass(frozen=True)
class LaneForm:
    module: Any  # defines LANES_BODY, and `unit` has gained the kernels that it calls
    group: LaneGroup
    searches: bool
    is_light: bool
    weight: int  # roughly, its vector instructions
    gathered: tuple[tuple[int, Any], ...]  # the binding and the kind of each column of `me` that it reads


def _reason(analysis: Analysis, build: Build, obstacle: Instruction) -> Obstacle:
    kernel = analysis.kernel(obstacle)
    constants = analysis.marker(obstacle).constants if kernel else ()
    place: Place | None = build.calls.get(obstacle.detail)
    if constants and isinstance(constants[0], QueryCall):
        place, query = build.loops[constants[0].site].place, build.loops[constants[0].site].query
        nested = obstacle.name in analysis.searches
        cause = f"{query} is inside another query's loop" if nested else f"this loop over {query} has no form in lanes"
    elif kernel is accessors.blame:
        place, cause = build.failures[constants[0] - 1][0], "it raises"
    elif getattr(kernel, "walks_list", False):
        cause = "this loop mostly loads, which lanes do no faster"
    elif kernel is accessors.leave_lanes:
        cause = constants[0]
    else:
        cause = "it prints" if obstacle.detail == "dprintf" else "it builds an array, a list or text"
    return Obstacle(cause, place)


def _describe(analysis: Analysis, build: Build) -> None:
    """Record each query's form in `build.loops`, with the first obstacle that dominates it if it is not lanes."""
    blocks = {
        analysis.marker(i).constants[0].site: analysis.block_of[id(i)]
        for i in analysis.instructions
        if analysis.kernel(i) and isinstance(next(iter(analysis.marker(i).constants), None), QueryCall)
    }
    for site, loop in enumerate(build.loops):
        if loop.form is LoopForm.MASK_COUNT:
            continue
        if blocks.get(site) in analysis.reached or (site in build.unrolled_sites and analysis.reached):
            loop.form = LoopForm.LANES
            continue
        ways = analysis.flow.dominators[blocks[site]] if site in blocks else analysis.flow.order
        blocked = [analysis.obstacles[block] for block in ways if block in analysis.obstacles]
        first = min(blocked, key=analysis.rank_as_cause, default=None)
        loop.obstacle = _reason(analysis, build, first) if first else None


def _is_all_bytes(analysis: Analysis) -> bool:
    """Whether its vectors are all flags and small integers, but for the cells' rows."""
    names = analysis.varying - analysis.consecutive
    kinds = (
        analysis.narrow.get(name) or analysis.defined[name].type
        for name in names
        if analysis.block_of[id(analysis.defined[name])] in analysis.reached
    )
    return all(kind in ("i1", "i8", "i16") for kind in kinds)


def _traits(analysis: Analysis, build: Build, is_guarded: bool) -> LaneTraits:
    """A draw, or an iteration of a heavy loop, is one long chain. Any other loop's values would not fit registers."""
    calls = [
        *(search.call for search in analysis.searches.values()),
        *filter(analysis.counts_in_lanes, analysis.instructions),
    ]
    searches = any(analysis.block_of[id(call)] in analysis.reached for call in calls)
    has_loop = any(analysis.flow.is_header(block) for block in analysis.reached)
    is_heavy = all(search.listed and search.is_radius for search in analysis.searches.values())
    is_chain = is_heavy if searches else Salt() in build.access.bindings and not has_loop
    has_arrays = written_arrays(build) or any(
        analysis.kernel(i) is elements.get_own_element for i in analysis.instructions
    )
    takes_packs = is_guarded and not (searches or has_arrays)
    return LaneTraits(build.target.lanes, build.me.dims, searches, _is_all_bytes(analysis), is_chain, takes_packs)


def _columns_read(analysis: Analysis, build: Build) -> tuple[tuple[int, Any], ...]:
    variables = [analysis.prepared.reads[i.detail] for i in analysis.instructions if i.detail.startswith(READ)]
    read = [(build.own_column(Bank.FENCE, 0) if key == "draws" else key, kind) for key, kind in variables]
    read += [(before, kind) for before, _, kind in written_columns(build)]
    return tuple(dict.fromkeys(each for each in read if isinstance(each[0], int)))


def vectorise(module: Any, build: Build, unit: Unit, is_guarded: bool) -> LaneForm | Obstacle:
    """The lane form, or why there is none. `module` is a copy of the system, linked to the arithmetic that it calls."""
    if written_arrays(build) and not build.target.domain.has_arrays_in_lanes:
        return Obstacle("it assigns to an array of a cell")
    prepared = Widenable(module, build)
    flow = Flow(parse(str(prepared.module.get_function(BODY))))
    if not flow.is_reducible:
        return Obstacle("its loops are entered in more than one place")
    sink_list_reads(flow, prepared)
    analysis = Analysis(prepared, flow, build)
    _describe(analysis, build)
    if not analysis.reached:
        return _reason(analysis, build, analysis.obstacles[flow.order[0]])
    traits = _traits(analysis, build, is_guarded)
    group = build.target.domain.lane_group(traits)
    writer = Writer(group.width, unit)
    active = writer.kernel(active_lanes, (group,), writer.mask_type, Operand("i64", "%active"))
    writer.kernel(clear_logs, (tuple(range(build.list_columns)),), "void")
    Linearizer(Widener(analysis, build, writer, group)).write(active, traits.searches)
    text, known = str(prepared.module), {function.name for function in prepared.module.functions}
    missing = [declaration for name, declaration in writer.declarations.items() if name not in known]
    widened = machine.parse("\n".join([text, *missing, writer.function(LANES_BODY, "i64 %active")]))
    machine.hide(widened, (LANES_BODY,))
    is_light = not traits.searches and len(analysis.varying) < _LIGHT
    calls = sum(
        bool(analysis.kernel(i)) and analysis.block_of[id(i)] in analysis.reached for i in analysis.instructions
    )
    weight, gathered = (
        analysis.weight(flow.root) + _CALL * calls,
        _columns_read(analysis, build) if group.takes_packs else (),
    )
    return LaneForm(widened, group, traits.searches, is_light, weight, gathered)
