"""Follow every path from a system's start until it has an effect or returns, and so find who may act."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

from tickfence.domains.guard import STEP, Draws, Far, Own, Reach, Term, Tick, Woken, Word
from tickfence.effects.bindings import Bank, Column, SharedWord
from tickfence.effects.compiled import Obstacle
from tickfence.effects.summaries import Arrivals
from tickfence.kernel.kinds import register_type
from tickfence.model.source.places import Place
from tickfence.operations.ends import EndNodes, EndRows
from tickfence.operations.interface.query_calls import find_one, has_hit, run_query
from tickfence.operations.links import is_lonely
from tickfence.shm_layout.structs import NONE
from tickfence.workers.systems import accessors
from tickfence.workers.systems.entry import BODY
from ..lanes.flow import Flow
from ..lanes.prepare import ASSIGNS, READ, Traced
from ..toolchain import llvm_text
from ..toolchain.llvm_text import BINARY, CASTS, DIVISIONS, ELEMENTWISE, IGNORED, Block, Instruction, Operand
from ..types.build import Build, Marker
from . import terms
from .terms import FALSE, TRUE, constant, number_of

_MOST_PATHS, _MOST_PARTS, _MOST_WRITTEN_OUT = 128, 48, 400
_COMPUTED = {*BINARY, *DIVISIONS, *CASTS, "icmp", "fcmp", "select", "fneg"} - {"frem", "fptosi", "fptoui", "inttoptr"}
WOKEN = terms.leaf("i1", Woken())


def _is_long(term: Term) -> bool:
    return term.size > _MOST_WRITTEN_OUT or len(term.parts) > _MOST_PARTS


@dataclass
class _Undecided(Exception):
    """The path depends on a test that has no answer yet."""

    test: Term


@dataclass
class _Effect(Exception):
    """The path has an effect, or may have."""

    why: Obstacle | None = None


class Paths:
    """`condition` holds for every entity that may act. With `compares`, assigning what a field holds is no effect."""

    def __init__(self, prepared: Traced, build: Build, compares: bool) -> None:
        self._prepared, self._build, self._compares = prepared, build, compares
        self._flow = Flow(llvm_text.parse(str(prepared.module.get_function(BODY))))
        self.arrivals: dict[Arrivals, None] = {}
        self.reaches: dict[Reach, None] = {}
        self.untestable: Obstacle | None = None  # the first condition that a guard cannot hold, and that would matter
        self._outcomes: dict[tuple[bool, ...], Term | bool] = {}  # by a path's answers: its next test, or if it acts
        self._acting: dict[Block, Obstacle] = {}  # the blocks in which a path has its first effect, faults aside
        self._explore()
        self.condition = self._condition(())

    def _explore(self) -> None:
        """Follow the path that some answers select. At a test that has none, start again with each, in level order."""
        waiting: list[dict[Term, bool]] = [{}]
        for answers in itertools.islice(waiting, _MOST_PATHS):  # the list grows
            self._answers, self._values, key = answers, dict[str, Term](), tuple(answers.values())
            try:
                self._follow()
                self._outcomes[key] = False
            except _Effect as effect:
                self._acting |= {self._block: effect.why} if effect.why else {}
            except _Undecided as undecided:
                self._outcomes[key] = test = undecided.test
                waiting += [answers | {test: answer} for answer in ((False,) if test == WOKEN else (False, True))]

    def _condition(self, answers: tuple[bool, ...]) -> Term:
        test = self._outcomes.get(answers, True)
        if isinstance(test, bool):
            return TRUE if test else FALSE
        yes, no = (self._condition((*answers, answer)) for answer in (True, False))
        hidden = [part.detail for part in test.parts if part.op == "unknown"]
        if not (hidden or _is_long(test)):
            return terms.by_cases(test, yes, no)
        if yes != no and not self.untestable:
            self.untestable = self._why_untestable([each[0] for each in hidden if isinstance(each, tuple)])
        return terms.either(yes, no)

    @property
    def last_effect(self) -> Obstacle | None:
        """If every entity acts, this is the effect of those that nothing else caught."""
        return next((self._acting[block] for block in reversed(self._flow.order) if block in self._acting), None)

    def least_work(self) -> float:
        """The instructions on the shortest way through the body that has an effect."""
        flow = self._flow
        before, after = {flow.order[0]: 0.0}, dict[Block, float]()
        for block in flow.order[1:]:
            before[block] = min(before[each] + len(each.body) for each in flow.predecessors[block] if each in before)
        for block in reversed(flow.order):
            rest = min((after.get(each, math.inf) for each in flow.successors(block)), default=math.inf)
            after[block] = len(block.body) + (0 if block.last.op == "ret" else rest)
        return min((before[each] + after[each] for each in flow.order if each in self._acting), default=math.inf)

    def _why_untestable(self, sources: list[str]) -> Obstacle:
        """From the names of the calls that a test has no terms for."""
        calls = [name for name in sources if name in self._prepared.markers]
        if not calls:
            return Obstacle("a condition reads a table, or is too long")
        is_query = self._prepared.markers[calls[0]].kernel in (run_query, find_one)
        cause = (
            "depends on a query that a guard cannot make" if is_query else "reads an array, a list or another entity"
        )
        return Obstacle(f"a condition {cause}", self._build.calls.get(calls[0]))

    def _follow(self) -> None:
        """Return if the path has no effect. A loop's second iteration counts as one."""
        block, seen = self._flow.order[0], [""]
        while block.label not in seen:
            self._values |= {phi.name: self._value(phi.operands[phi.labels.index(seen[-1])]) for phi in block.phis}
            self._block = block
            seen.append(block.label)
            for instruction in block.body:
                self._values[instruction.name] = self._result(instruction)
            last = block.last
            if last.op == "ret" and number_of(self._value(last.operands[0])) == 0:
                return
            if last.op != "br":
                raise _Effect
            block = self._flow.successors(block)[bool(last.operands) and not self._holds(self._value(last.operands[0]))]
        raise _Effect

    def _value(self, operand: Operand) -> Term:
        if operand.is_local:
            return self._values[operand.value]
        number = llvm_text.number_in(operand)
        return terms.unknown(operand.type, operand.value) if number is None else constant(operand.type, number)

    def _holds(self, flag: Term) -> bool:
        if flag.op == "constant":
            return bool(flag.detail)
        if flag.op in ("and", "or"):
            return (all if flag.op == "and" else any)(map(self._holds, flag.operands))
        if flag.op == "xor":
            return self._holds(flag.operands[0]) != self._holds(flag.operands[1])
        if flag.op == "select":
            return self._holds(flag.operands[1 if self._holds(flag.operands[0]) else 2])
        if flag not in self._answers:
            raise _Undecided(flag)
        return self._answers[flag]

    def _result(self, instruction: Instruction) -> Term:
        op, name, kind = instruction.op, instruction.detail, instruction.type
        operands = [*map(self._value, instruction.operands)]
        hidden = terms.unknown(kind, (name, instruction.name))
        if op == "freeze":
            return operands[0]
        if op in _COMPUTED and "ptr" not in (kind, *(each.type for each in operands)):
            return self._short(terms.harmless(op, kind, *operands, detail=name or None), hidden)
        if op == "call" and ELEMENTWISE.match(name):
            names = name, llvm_text.vector_intrinsic(name, STEP)
            flagless = [FALSE if each.type == "i1" else each for each in operands]  # a flag would allow poison
            return self._short(Term(op, kind, tuple(flagless), names), hidden)
        if op == "call" and name.startswith(READ):
            return self._first_value(*self._prepared.reads[name]) or hidden
        if op == "call" and name.startswith(ASSIGNS):
            self._assign(self._prepared.assignments[name], *operands)
        elif op == "call" and name in self._prepared.markers:
            return self._called(self._prepared.markers[name], name, kind, operands) or hidden
        elif op in ("call", "unknown") and not (name.startswith(IGNORED) or instruction.is_function_of_numbers):
            raise _Effect(Obstacle("every entity may run this line", self._build.calls.get(name)) if name else None)
        return hidden

    @staticmethod
    def _short(term: Term, hidden: Term) -> Term:
        return hidden if _is_long(term) else term

    def _first_value(self, key: Any, kind: Any) -> Term | None:
        """What a variable holds when the system starts."""
        build, llvm_type = self._build, str(register_type(kind))
        if key == "draws":
            return terms.leaf(llvm_type, Draws(build.own_column(Bank.FENCE, 0)))
        if isinstance(key, int):
            return terms.leaf(llvm_type, Own(key, kind))
        return constant(llvm_type, build.counted[key[1]].identity) if key[0] == "subtotal" else None

    def _assign(self, marker: Marker, new: Term, old: Term) -> None:
        """Return if an assignment leaves a field or a subtotal as it was."""
        key = marker.constants[0]
        if isinstance(key, int):
            name = self._build.me.field_at[self._build.binding_at(key).column]
            effect = _Effect(Obstacle(f"every entity may assign to {name}", marker.place))
        else:
            effect = _Effect(Obstacle("every entity may add to a total", marker.place))
        if (isinstance(key, int) and not self._compares) or self._changes(new, old):
            raise effect

    def _settled(self, value: Term) -> Term:
        """A value with its choices made, where each is between simple things: `x + (a < b)` is `x` or `x + 1`."""
        if value.op == "select":
            test = value.operands[0]
            if test.detail in ("uno", "ord"):  # as where a float is stored, since a NaN has one pattern
                test = terms.compare(test.detail, *map(self._settled, test.operands))
            return self._settled(value.operands[1 if self._holds(test) else 2])
        if value.type == "i1":
            return constant("i1", self._holds(value))
        if value.op in ("add", "sub", "fadd", "fsub", *CASTS):
            return terms.make(value.op, value.type, *map(self._settled, value.operands))
        return value

    def _changes(self, new: Term, old: Term) -> bool:
        """Only a constant or the old value is compared. For any other, the test would cost what the system does."""
        if new == old or (new := self._settled(new)) == old:
            return False
        adds_zero = new.op in ("fadd", "fsub") and old in new.operands and 0 in map(number_of, new.operands)
        if new.op != "constant" and not adds_zero:
            return True
        if "i1" in (new.type, old.type):
            return self._holds(old) != bool(new.detail)
        return old.op == new.op or self._holds(terms.compare("ne", terms.as_bits(new), terms.as_bits(old)))

    def _called(self, marker: Marker, name: str, kind: str, operands: list[Term]) -> Term | None:
        """What one of our kernels gives, or None if that is not known."""
        kernel, constants = marker.kernel, marker.constants
        if kernel is accessors.get_word:
            is_tick = self._build.binding_at(constants[0]) == SharedWord("tick")
            return terms.leaf(kind, (Tick if is_tick else Word)(*constants))
        if kernel in (accessors.should_stop, accessors.in_lanes, is_lonely):
            return FALSE
        if kernel is has_hit:
            return terms.compare("slt", *operands[1:])
        if kernel is accessors.get_other:
            return self._of_an_end(constants[0], constants[1], kind, operands[0])
        if kernel in (run_query, find_one) and self._finds_nothing(constants[0], operands):
            return constant(kind, NONE if kernel is find_one else 0)
        if kernel in (run_query, find_one, accessors.leave_lanes) or getattr(kernel, "is_pure", False):
            return None
        place: Place | None = self._build.calls.get(name)
        raise _Effect(None if kernel is accessors.blame else Obstacle("every entity may run this line", place))

    def _of_an_end(self, binding: int, kind: Any, llvm_type: str, row: Term) -> Term | None:
        """A column of another entity, if that is an end of the link that is `me`, and no turn can change it."""
        way = None if self._build.access.in_turns else row.detail
        if isinstance(way, Own) and isinstance(self._build.binding_at(way.binding), EndNodes):
            return terms.leaf(llvm_type, Far(binding, kind, way.binding, None))
        if isinstance(way, Far) and isinstance(self._build.binding_at(way.binding), EndRows):
            return terms.leaf(llvm_type, Far(binding, kind, way.nodes, way.binding))
        return None

    def _finds_nothing(self, query: Any, operands: list[Term]) -> bool:
        """Whether a query is one that finds nothing for a row that is not woken, and the row is not."""
        first = operands[0].detail if operands else None
        source = self._build.binding_at(first.binding) if isinstance(first, Word) else None
        if isinstance(source, Arrivals):
            self.arrivals[source] = None
        elif reach := self._reach_of(query, operands):
            self.reaches[reach] = None
        else:
            return False
        return not self._holds(WOKEN)

    def _reach_of(self, query: Any, operands: list[Term]) -> Reach | None:
        build, me = self._build, self._build.me
        is_own = build.binding_at(query.table).archetype == me.name
        if not (query.description.reach and me.dims) or is_own or build.access.in_turns:
            return None
        given = {item.name: values for item, values in query.description.by_input(operands)}
        (radius,), centre = given[query.description.reach], [each.detail for each in operands[: me.dims]]
        own = [Column(Bank.FENCE, me.name, column) for column in me.columns_of("pos")]
        if [build.binding_at(each.binding) if isinstance(each, Own) else None for each in centre] != own:
            return None
        if number_of(radius) == math.inf or any(part.op == "unknown" for part in radius.parts):
            return None
        return Reach(query.shape, query.table, query.site, radius, tuple(each.binding for each in centre))
