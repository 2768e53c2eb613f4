"""A system's guard: a cheap test of a row, which it passes whenever running it could have any effect.

The compiler derives it (`compiler/guards/`). It is a tree of `Term`s, which kernels compute for sixteen rows at a time.
"""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar

from llvmlite import ir

from tickfence.kernel import Vec, i32, inline, u8
from tickfence.kernel.emitter import Emitter, shaped_like
from tickfence.kernel.kinds import F32, F64, I1, size_of
from tickfence.kernel.ops import bits, convert, divide_lanes, gather, lanes_of, load, op, view
from tickfence.shm_layout.spatial.cells import Shape
from tickfence.shm_layout.structs import SLOTS
from tickfence.workers.random.draws import first_state
from tickfence.workers.systems.accessors import get_word
from tickfence.workers.systems.frame import local, word
from tickfence.workers.systems.lanes import widened

STEP = 16  # rows
_SYMBOLS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


@dataclass(frozen=True)
class Term:
    """An instruction of LLVM's and all that it is computed from, or a `constant`, or a `leaf`."""

    op: str
    type: str
    operands: tuple["Term", ...] = ()
    detail: Any = None  # a predicate, an intrinsic's scalar and vector names, an integer, a float's hex, or a `Leaf`

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out the hash, which differs between processes."""
        return Term, (self.op, self.type, self.operands, self.detail)

    def __hash__(self) -> int:
        return self._hash

    @property
    def is_long_division(self) -> bool:
        """Whether it divides an int64 by anything but a constant power of two."""
        if self.op[1:] not in ("div", "rem") or self.type != "i64":
            return False
        return self.operands[1].op != "constant" or self.operands[1].detail.bit_count() != 1

    @functools.cached_property
    def _hash(self) -> int:
        return hash((self.op, self.type, self.operands, self.detail))

    @functools.cached_property
    def parts(self) -> tuple["Term", ...]:
        """Itself and all below it, each once."""
        found = {self: None}
        for operand in self.operands:
            found |= dict.fromkeys(operand.parts)
        return tuple(found)

    @functools.cached_property
    def size(self) -> int:
        """Its parts, each as often as it is used. Comparing two terms takes as long."""
        return 1 + sum(operand.size for operand in self.operands)

    @property
    def leaves(self) -> tuple[Any, ...]:
        return tuple(part.detail for part in self.parts if part.op == "leaf")


@dataclass(frozen=True)
class Leaf:
    """Something that a guard reads. `read` is an inline kernel, whose arguments are as for `value_at`."""

    read: ClassVar[Any]
    is_uniform: ClassVar[bool] = False  # it is the same for every row
    is_volatile: ClassVar[bool] = False  # it may change with no write to the row


@inline
def _read_own(leaf: Any, row: int, living: int, woken: int) -> Vec:
    return widened(load(view(word(leaf.binding), leaf.kind) + row, STEP), leaf.kind)


@dataclass(frozen=True)
class Own(Leaf):
    """A column of `me`."""

    binding: int
    kind: Any
    read = _read_own


@inline
def _read_word(leaf: Any, row: int, living: int, woken: int) -> Any:
    return get_word(leaf.binding, leaf.kind)


@dataclass(frozen=True)
class Word(Leaf):
    """A parameter, a total, or a word of the world's."""

    binding: int
    kind: Any
    read, is_uniform = _read_word, True


class Tick(Word):
    pass


@inline
def _read_draws(leaf: Any, row: int, living: int, woken: int) -> Vec:
    return first_state(local("stream")[0], load(view(word(leaf.ids), int) + row, STEP))


@dataclass(frozen=True)
class Draws(Leaf):
    """The state of the row's draws, before the first."""

    ids: int
    read, is_volatile = _read_draws, True


@inline
def _gathered(binding: int, kind: Any, rows: Vec, living: Vec) -> Vec:
    """Processors gather no bytes, so a byte is cut from its word."""
    if size_of(kind) > 1:
        return gather(view(word(binding), kind), rows, living)
    return convert(gather(view(word(binding), i32), rows >> 2, living) >> 8 * (rows & 3), u8)


@inline
def _read_far(leaf: Any, row: int, living: int, woken: int) -> Vec:
    nodes, lanes = load(view(word(leaf.nodes), i32) + row, STEP), lanes_of(living, STEP)
    rows = nodes if leaf.rows is None else _gathered(leaf.rows, i32, nodes, lanes)
    return widened(_gathered(leaf.binding, leaf.kind, rows, lanes), leaf.kind)


@dataclass(frozen=True)
class Far(Leaf):
    """A column of one end of the link that is `me`."""

    binding: int
    kind: Any
    nodes: int  # the binding of each link's node at that end,
    rows: int | None  # and of each node's row, if the end has a place
    read, is_volatile = _read_far, True


@inline
def _read_woken(leaf: Any, row: int, living: int, woken: int) -> Vec:
    return lanes_of(woken, STEP)


class Woken(Leaf):
    """Whether something may have arrived for the row, or be in its reach."""

    read = _read_woken


@dataclass(frozen=True)
class Reach:
    """A query around `me` for another archetype, which wakes the rows that it may find something for."""

    shape: Shape
    table: int  # a binding
    site: int
    radius: Term
    positions: tuple[int, ...]  # the bindings of the centre


@dataclass(frozen=True)
class Costs:
    """When each way of running a cluster pays, by the number of its rows that pass."""

    whole_from: int  # with fewer, they are packed with those of other clusters
    losses: bytes  # for each number, the nanoseconds that testing the cluster cost over running it, plus 128
    most_untested: int  # clusters that run without the guard while it loses, before it is tried again


@dataclass(frozen=True)
class Guard:
    passes: Term
    wait: Term  # a lower bound on the ticks until a row may pass, while nothing writes to it
    wait_after: Term  # the same, of the columns as the system leaves them
    is_timeless: bool  # a row that fails does so for ever
    inputs: tuple[Term, ...]  # uniform numbers that `wait` takes to be constant
    reaches: tuple[Reach, ...]
    has_arrivals: bool
    is_driven: bool  # only a row that was woken can pass, and it needs no test
    alarm: int  # a binding
    least_work: float  # the instructions that the body takes at least, for one that acts
    costs: Costs = Costs(0, b"", 0)  # known only once the body has been vectorised

    @property
    def can_sleep(self) -> bool:
        return self.wait.op != "constant" or self.wait.detail != 0


def _scalar_type(text: str) -> Any:
    return {"float": F32, "double": F64}.get(text) or ir.IntType(int(text[1:]))


def _instruction(e: Emitter, term: Term, operands: list[Any]) -> Any:
    b, vectors = e.builder, [value.type for value in operands if isinstance(value.type, ir.VectorType)]
    to = shaped_like(vectors[0], _scalar_type(term.type)) if vectors else _scalar_type(term.type)
    if term.op == "call":  # its flags, such as that of `abs`, stay scalar
        given = [e.convert(each, shaped_like(to, each.type)) if _is_number(each) else each for each in operands]
        return e.call(term.detail[bool(vectors)], to, *given)
    given = [each if each.type in vectors else e.convert(each, shaped_like(to, each.type)) for each in operands]
    if term.op == "icmp":
        return (b.icmp_unsigned if term.detail[0] == "u" else b.icmp_signed)(_SYMBOLS[term.detail[-2:]], *given)
    if term.op == "fcmp":
        compare = b.fcmp_unordered if term.detail[0] == "u" else b.fcmp_ordered
        return compare(_SYMBOLS.get(term.detail[1:], term.detail), *given)
    if term.is_long_division and vectors:
        return divide_lanes(e, term.op, *given)
    emit = getattr(b, f"{term.op}_" if term.op in ("and", "or") else term.op)
    return emit(*given, to) if len(given) == 1 and term.op != "fneg" else emit(*given)


def _is_number(value: Any) -> bool:
    return not isinstance(value.type, ir.VectorType) and value.type != I1


@op
def _computed(e: Emitter, whole: Term, values: Any) -> Any:
    known: dict[Term, Any] = {}
    read = dict(zip(whole.leaves, values, strict=True))

    def value_of(term: Term) -> Any:
        if term not in known:
            to = _scalar_type(term.type)
            if term.op == "constant":
                known[term] = to(float.fromhex(term.detail) if isinstance(term.detail, str) else term.detail)
            elif term.op == "leaf":
                known[term] = e.convert(read[term.detail], shaped_like(read[term.detail].type, to))
            else:
                known[term] = _instruction(e, term, [*map(value_of, term.operands)])
        return known[term]

    return value_of(whole)


@inline
def value_at(term: Term, row: int, living: int, woken: int) -> Any:
    """A term for the `STEP` rows from `row`, of which the bits of `living` are alive. A uniform one gives a number."""
    return _computed(term, [leaf.read(leaf, row, living, woken) for leaf in term.leaves])


@inline
def rows_passing(test: Term, cluster: int, live: int, woken: int) -> int:
    rows = 0
    for slot in range(0, SLOTS, STEP):
        rows |= bits(value_at(test, SLOTS * cluster + slot, live >> slot, woken >> slot) & lanes_of(-1, STEP)) << slot
    return rows & live


@op
def loss_at(e: Emitter, costs: Costs, rows: Any) -> Any:
    return e.binary("-", e.load(e.offset(e.constant("losses", costs.losses), rows), u8), 128)
