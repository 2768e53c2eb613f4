"""Widen single instructions. One whose operands are the same in every lane stays scalar."""

from typing import Any

from tickfence.effects.bindings import Bank
from tickfence.kernel import f32, machine
from tickfence.kernel.kinds import register_type
from tickfence.operations.cells import by_parity
from tickfence.operations.interface.query_calls import hit_row, nth_of_series
from tickfence.operations.space import short_way
from tickfence.workers.systems import accessors, elements, lane_elements
from tickfence.workers.systems import lanes as lane_kernels
from tickfence.workers.systems.lanes import LaneGroup
from ..toolchain.llvm_text import (
    BINARY,
    CASTS,
    DIVISIONS,
    ELEMENTWISE,
    IGNORED,
    SUFFIXES,
    Instruction,
    Operand,
    vector_intrinsic,
)
from ..types.build import Build
from . import search_kernels
from .analysis import Analysis, Search
from .prepare import READ, WRITE
from .ranges import MODULAR, narrowest
from .sums import Sum, Term, find_sums
from .writer import Writer

_SWAPPED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def _is_power_of_two(operand: Operand) -> bool:
    return operand.value.isdigit() and int(operand.value).bit_count() == 1


class Widener:
    def __init__(self, analysis: Analysis, build: Build, writer: Writer, group: LaneGroup) -> None:
        self.a, self.build, self.w, self.group = analysis, build, writer, group
        self.search: Search | None = None  # the loop over a radius query that is being written
        self.is_at_seam = False  # if not, a hit is less than half a period away, and wrapping would change no bit
        self.outputs: list[Instruction] = []
        # AVX-512 masks an add for nothing.
        self.sums = find_sums(analysis) if machine.has_fused_multiply_add() and group.width < 16 else []
        self.sum_of = {name: found for found in self.sums for name in found.names}

    # Values

    def slot_type(self, instruction: Instruction) -> str:
        if instruction.name in self.a.counters:
            return self.w.wide("i32")
        if narrow := self.a.narrow.get(instruction.name):
            return self.w.wide(narrow)
        return self.w.wide(instruction.type) if instruction.name in self.a.varying else instruction.type

    def raw(self, operand: Operand) -> Operand:
        if found := self.sum_of.get(operand.value):
            return self.w.take(("sum", found.phi.name), self.w.wide(operand.type))
        source = self.a.defined[operand.value] if operand.is_local else None
        return self.w.take(operand.value, self.slot_type(source)) if source else operand

    def get(self, operand: Operand) -> Operand:
        value = self.raw(operand)
        if operand.value in self.a.narrow:
            return self.w.cast("sext", value, self.w.wide("i64"))
        if operand.value not in self.a.counters:
            return value
        base = self.w.take(("base", self.a.counters[operand.value]), self.w.wide("i64"))
        return self.w.binary("add", base, self.w.cast("sext", value, base.type))

    def wide(self, operand: Operand) -> Operand:
        return self.get(operand) if operand.value in self.a.varying else self.w.splat(self.get(operand))

    def cut(self, operand: Operand, narrow: str) -> Operand:
        """The low bits of an int64 in every lane. LLVM drops a widening that is cut off again."""
        if operand.value in self.a.varying:
            return self.w.cast("trunc", self.get(operand), self.w.wide(narrow))
        return self.w.splat(self.w.cast("trunc", self.get(operand), narrow))

    def _first_of(self, row: Operand) -> Operand:
        """The first lane of consecutive rows, or a value that all lanes share."""
        if row.value not in self.a.consecutive:
            return self.get(row)
        source = self.a.defined[row.value]
        if source.op == "add":
            return self.w.binary("add", *map(self._first_of, source.operands))
        return self.w.kernel(lane_kernels.first_row, (self.group,), "i64")

    def _choice_of_runs(self, row: Operand) -> list[Operand]:
        """If each lane's row is in one of two runs of cells, the condition and the two."""
        source = self.a.source(row)
        operands = source.operands if source and self.a.kernel(source) is by_parity else []
        return operands if all(each.value in self.a.consecutive for each in operands[1:]) else []

    # Instructions

    def needs_a_lane(self, instruction: Instruction) -> bool:
        """Whether it would be wrong, or slow, to run it with no lane active."""
        kernel = self.a.kernel(instruction)
        if kernel is accessors.get_other:
            row = instruction.operands[0]
            return not (self._is_candidate(row) or row.value in self.a.consecutive or self._choice_of_runs(row))
        if kernel:
            return not getattr(kernel, "is_harmless", False)
        return self.calls_library(instruction) or instruction.op in ("load", "frem", *DIVISIONS)

    def calls_library(self, instruction: Instruction) -> bool:
        """Whether it calls a function that has no vector form."""
        is_free = ELEMENTWISE.match(instruction.detail) or instruction.detail.startswith((READ, WRITE, *IGNORED))
        return instruction.op == "call" and not (is_free or self.a.kernel(instruction))

    def _is_candidate(self, row: Operand) -> bool:
        """Whether a row is valid in every lane, active or not."""
        return self.a.kernel(self.a.source(row)) is hit_row and bool(self.a.searches[row.value].loop)

    def _is_of_series(self, row: Operand) -> bool:
        source = self.a.source(row)
        choices = source.operands[1:] if source and source.op == "select" else []
        return self.a.kernel(source) is nth_of_series or any(map(self._is_of_series, choices))

    def emit(self, instruction: Instruction, mask: Operand) -> None:
        if instruction.detail.startswith(IGNORED):
            return
        if instruction.detail.startswith(WRITE):
            self.w.put(instruction.detail, self.wide(instruction.operands[0]))
            self.outputs.append(instruction)
        elif instruction.type == "void" and getattr(self.a.kernel(instruction), "in_lanes", None):
            self._in_lanes(instruction, "void", mask)
        elif self.a.kernel(instruction) in (elements.set_own_element, elements.tally):
            self._write_element(instruction, mask)
        elif found := self.sum_of.get(instruction.name):
            self._add(found, found.terms[instruction.name], mask)
        elif instruction.name in self.a.counters:
            self.w.put(instruction.name, self._count(instruction))
        elif narrow := self.a.narrow.get(instruction.name):
            self.w.put(instruction.name, self._narrowed(instruction, narrow, mask))
        elif instruction.name in self.a.varying:
            self.w.put(instruction.name, self._varying(instruction, mask))
        else:
            operands = [*map(self.get, instruction.operands)]
            self.w.put(instruction.name, self._plain(instruction, instruction.type, operands))

    def _plain(self, instruction: Instruction, result: str, operands: list[Operand]) -> Operand:
        op, listed = instruction.op, ", ".join(map(str, operands))
        if op in (*BINARY, *DIVISIONS, "icmp", "fcmp"):
            return self.w.binary(f"{op} {instruction.detail}", *operands)
        if op in CASTS:
            return self.w.cast(op, operands[0], result)
        if op == "call":
            return self.w.call(instruction.detail, result, *operands)
        return self.w.value(result, f"{op} {instruction.detail + ', ' if instruction.detail else ''}{listed}")

    def _add(self, found: Sum, term: Term, mask: Operand) -> None:
        w, kind = self.w, found.phi.type
        if term.condition:
            condition = w.value(w.mask_type, f"freeze {self.wide(term.condition)}")
            mask = w.binary("and", mask, condition) if term.when else w.without(mask, condition)
        value = w.value(w.wide(kind), f"freeze {self.wide(term.value)}")  # a masked-off lane may hold poison
        value = w.value(value.type, f"fneg {value}") if term.is_subtracted else value
        weight = w.select(mask, w.splat(Operand(kind, "1.0")), w.splat(Operand(kind, "0.0")))
        total = self.raw(Operand(kind, found.phi.name))
        fused = w.call(f"llvm.fma.v{w.width}{SUFFIXES[kind]}", total.type, value, weight, total)
        w.put(("sum", found.phi.name), fused)

    def _count(self, instruction: Instruction) -> Operand:
        w, operands = self.w, instruction.operands
        if instruction.op == "select":
            return w.select(self.wide(operands[0]), self.raw(operands[1]), self.raw(operands[2]))
        counter, added = sorted(operands, key=lambda operand: bool(self.a.step_of(operand)))
        if source := self.a.source(added):
            step = w.cast(source.op, self.wide(source.operands[0]), w.wide("i32"))
        else:
            step = w.splat(Operand("i32", added.value))
        if not source and w.width == 16 and machine.has_feature("avx512f"):
            # LLVM would make a masked `+ 1` two instructions. A step that it cannot see stays one.
            step = w.value(step.type, f'call {step.type} asm "", "=v,0"({step}) nounwind willreturn memory(none)')
        return w.binary("add", self.raw(counter), step)

    def _narrowed(self, instruction: Instruction, narrow: str, mask: Operand) -> Operand:
        """An integer that fits the type `narrow`, computed in as few bits as give the same."""
        w, op, operands = self.w, instruction.op, instruction.operands
        if op in MODULAR:
            parts = [self.wide(part) if part.type == "i1" else self.cut(part, narrow) for part in operands]
            return self._plain(instruction, w.wide(narrow), parts)
        is_by_constant = op in DIVISIONS and not operands[1].is_local and narrowest(self.a.ranges.of(operands[1]))
        if is_by_constant and (dividend := self.a.ranges.of(operands[0])) and (op[0] == "s" or dividend[0] >= 0):
            result = w.binary(op, *(self.cut(part, "i32") for part in operands))
            return result if narrow == "i32" else w.cast("trunc", result, w.wide(narrow))
        return w.cast("trunc", self._varying(instruction, mask), w.wide(narrow))

    def _varying(self, instruction: Instruction, mask: Operand) -> Operand:
        w, op, result = self.w, instruction.op, self.w.wide(instruction.type)
        if op == "call":
            return self._call(instruction, mask)
        if op == "fcmp" and (narrow := self._narrow_comparison(instruction)):
            return narrow
        if op in ("icmp", "sitofp") and (fits := narrowest(*map(self.a.ranges.of, instruction.operands))):
            return self._plain(instruction, result, [self.cut(operand, fits) for operand in instruction.operands])
        if op == "getelementptr":
            return self._plain(instruction, result, [*map(self.get, instruction.operands)])
        operands = [*map(self.wide, instruction.operands)]
        if op in DIVISIONS and instruction.operands[1].is_local:
            operands[1] = w.select(mask, operands[1], w.splat(Operand(instruction.type, "1")))
        if op in DIVISIONS and instruction.type == "i64" and not _is_power_of_two(instruction.operands[1]):
            dividend = w.select(mask, operands[0], Operand(result, "zeroinitializer"))
            return w.kernel(
                lane_kernels.divide,
                (op,),
                result,
                *(w.value(result, f"freeze {each}") for each in (dividend, operands[1])),
            )
        if op == "sitofp" and instruction.operands[0].type == "i64" and self.build.target.lanes == 8:
            whole = w.select(mask, operands[0], Operand(operands[0].type, "zeroinitializer"))
            kind = f32 if instruction.type == "float" else float
            return w.kernel(lane_kernels.as_real, (kind,), result, w.value(whole.type, f"freeze {whole}"))
        if op == "load":
            name = f"llvm.masked.gather.v{w.width}{SUFFIXES.get(instruction.type, instruction.type)}.v{w.width}p0"
            return w.call(name, result, operands[0], mask, Operand(result, "zeroinitializer"))
        return self._plain(instruction, result, operands)

    def _narrow_comparison(self, instruction: Instruction) -> Operand | None:
        """Compare a float32 with a shared float64 in float32, rounding that the way that keeps the answer."""
        order, relation = instruction.detail[0], instruction.detail[1:]
        for own, shared in (instruction.operands, instruction.operands[::-1]):
            source = self.a.source(own)
            if relation in _SWAPPED and source and source.op == "fpext" and shared.value not in self.a.varying:
                bound = self.w.kernel(lane_kernels.as_single, (relation in ("lt", "ge"),), "float", self.get(shared))
                return self.w.binary(f"fcmp {order}{relation}", self.wide(source.operands[0]), self.w.splat(bound))
            relation = _SWAPPED.get(relation, relation)
        return None

    def _call(self, instruction: Instruction, mask: Operand) -> Operand:
        w, name, result = self.w, instruction.detail, self.w.wide(instruction.type)
        if name.startswith(READ):
            return self._read(*self.a.prepared.reads[name], result)
        if self.a.kernel(instruction) is short_way and self._is_offset_to_candidate(instruction):
            difference, constants = self.wide(instruction.operands[0]), self.a.marker(instruction).constants
            is_short = not self.is_at_seam
            return difference if is_short else w.kernel(search_kernels.short_way_to_hit, constants, result, difference)
        if self.a.kernel(instruction) is accessors.get_other and self._is_candidate(instruction.operands[0]):
            search = self.a.searches[instruction.operands[0].value]
            return self.read_listed(search, self.a.marker(instruction).constants, result)
        if self.a.kernel(instruction) is accessors.get_other:
            constants = (self.group, *self.a.marker(instruction).constants)
            if instruction.operands[0].value in self.a.consecutive:
                return w.kernel(lane_kernels.read_run, constants, result, self._first_of(instruction.operands[0]))
            if choice := self._choice_of_runs(instruction.operands[0]):
                even, odd = (w.kernel(lane_kernels.read_run, constants, result, self._first_of(r)) for r in choice[1:])
                return w.select(self.wide(choice[0]), odd, even)
            read = lane_kernels.read_few_rows if self._is_of_series(instruction.operands[0]) else lane_kernels.read_rows
            return w.kernel(read, constants, result, mask, self.cut(instruction.operands[0], "i32"))
        if self.a.kernel(instruction) in (elements.get_element, elements.get_own_element):
            return self._read_element(instruction, mask)
        if self.a.counts_in_lanes(instruction):
            query, inputs = self.a.marker(instruction).constants[0], map(self.wide, instruction.operands)
            return w.kernel(search_kernels.count_within, (query, self.group), result, mask, *inputs)
        if getattr(self.a.kernel(instruction), "in_lanes", None):
            return self._in_lanes(instruction, result, mask)
        if ELEMENTWISE.match(name):
            operands = [operand if operand.type == "i1" else self.wide(operand) for operand in instruction.operands]
            return w.call(vector_intrinsic(name, w.width), result, *operands)
        return self._lane_by_lane(instruction, mask)

    def _in_lanes(self, call: Instruction, result: str, mask: Operand) -> Operand:
        """Call the vector form that an accessor brings."""
        marker, inputs = self.a.marker(call), map(self.wide, call.operands)
        return self.w.kernel(marker.kernel.in_lanes, (self.group, *marker.constants), result, mask, *inputs)

    def hand(self, search: Search) -> Operand:
        """The address of a listed query's present iteration."""
        if search.is_radius:
            return self.w.cast("ptrtoint", Operand("ptr", self.w.room((search, "hands"), "")), "i64")
        iteration = self.w.take((search, "iteration"))
        return self.w.kernel(search_kernels.dealt_iteration, (self.group, search.query.site), "i64", iteration)

    def read_listed(self, search: Search, column: tuple[Any, ...], result: str) -> Operand:
        """A column, as its binding and kind, of each lane's hit on this iteration."""
        positions, binding, hand = (
            self.a.positions_searched(search),
            self.build.binding_at(column[0]),
            self.hand(search),
        )
        if binding in positions:
            return self.w.kernel(search_kernels.listed_position, (self.group, positions.index(binding)), result, hand)
        return self.w.kernel(search_kernels.read_listed, (self.group, *column), result, hand)

    def _is_one_own_column(self, instruction: Instruction) -> bool:
        is_own = self.a.kernel(instruction) in (elements.get_own_element, elements.set_own_element)
        return is_own and instruction.operands[0].value not in self.a.varying

    def _read_element(self, instruction: Instruction, mask: Operand) -> Operand:
        constants, result = (self.group, *self.a.marker(instruction).constants), self.w.wide(instruction.type)
        if self._is_one_own_column(instruction):
            return self.w.kernel(lane_elements.read_own, constants, result, self.get(instruction.operands[0]))
        return self.w.kernel(lane_elements.read_each, constants, result, mask, *map(self.wide, instruction.operands))

    def _write_element(self, instruction: Instruction, mask: Operand) -> None:
        constants, operands = (self.group, *self.a.marker(instruction).constants), instruction.operands
        if self._is_one_own_column(instruction):
            self.w.kernel(
                lane_elements.write_own, constants, "void", mask, self.get(operands[0]), self.wide(operands[2])
            )
        else:
            is_total = self.a.kernel(instruction) is elements.tally
            kernel = lane_elements.defer_tally if is_total else lane_elements.write_each
            self.w.kernel(kernel, constants, "void", mask, *map(self.wide, operands))

    def _read(self, key: object, kind: object, result: str) -> Operand:
        """The value that a variable of `Prepared` has when the system starts."""
        w, group, build = self.w, self.group, self.build
        match key:
            case int():
                return w.kernel(lane_kernels.read_column, (group, key, kind), result)
            case "draws":
                ids = None if group.is_dense else build.own_column(Bank.FENCE, 0)
                return w.kernel(lane_kernels.first_states, (group, ids), result)
            case "row":
                return w.kernel(lane_kernels.own_rows, (group,), result)
            case ("subtotal", int(partials)):
                identity = register_type(kind)(build.counted[partials].identity)
                return w.splat(Operand(str(identity.type), identity.get_reference()))
        return Operand(result, "zeroinitializer")

    def _is_offset_to_candidate(self, wrap: Instruction) -> bool:
        """Whether it wraps the difference of the current hit's position and the query's centre."""
        difference, search, binding_at = self.a.source(wrap.operands[0]), self.search, self.build.binding_at
        if not (search and difference and difference.op == "fsub"):
            return False
        axis = binding_at(self.a.marker(wrap).constants[0]).index
        column = self.a.positions_searched(search)[axis]
        for theirs, centre in (difference.operands, difference.operands[::-1]):
            read = self.a.source(theirs)
            if read and self.a.kernel(read) is accessors.get_other and centre == search.call.operands[axis]:
                same_loop = self.a.searches.get(read.operands[0].value) is search
                if same_loop and binding_at(self.a.marker(read).constants[0]) == column:
                    return True
        return False

    def _lane_by_lane(self, instruction: Instruction, mask: Operand) -> Operand:
        """Call a scalar function for each active lane."""
        w, operands = self.w, [*map(self.get, instruction.operands)]
        results, left = ("results", instruction.name), ("left", instruction.name)
        w.put(results, Operand(w.wide(instruction.type), "zeroinitializer"))
        w.put(left, w.bits(mask))
        with w.loop() as done:
            bits = w.take(left)
            w.leave_unless(w.binary("icmp ne", bits, "0"), done)
            lane = w.call("llvm.cttz.i64", "i64", bits, Operand("i1", "true"))
            scalars = [
                w.value(given.type, f"extractelement {operand}, {lane}") if operand.type != given.type else operand
                for given, operand in zip(instruction.operands, operands, strict=True)
            ]
            before, answer = w.take(results), w.call(instruction.detail, instruction.type, *scalars)
            here = w.binary("icmp eq", w.kernel(lane_kernels.lane_numbers, (self.group,), w.wide("i64")), w.splat(lane))
            w.put(results, w.select(here, w.splat(answer), before))
            w.put(left, w.binary("and", bits, w.binary("sub", bits, "1")))
        return w.take(results)
