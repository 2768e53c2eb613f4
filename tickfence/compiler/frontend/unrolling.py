"""Find the short loops that are worth unrolling, and tell LLVM which they are.

In lanes each iteration of a loop costs masks and a branch. Unrolled, a loop over a small array is as fast as its
elements written out one by one: each index is a constant, and its check is gone. A loop over adjacent cells has a known
number of iterations only in lanes, and is unrolled only there.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir as llvm_ir
from numba.core import ir

from ..types.arrays import Elements
from ..types.queries.base import Query
from ..types.queries.cells import Adjacent
from ..types.queries.links import LinkQuery
from .updates import sources_of

_MOST_ITERATIONS = 16
_MOST_COPIES = 64  # of a body, in loops that are nested


class ShortLoops:
    """The loops of one function that are to be unrolled. `unrolled` has the labels of their headers."""

    def __init__(self, function: Any, loops: dict[int, Any], typeof: Callable[[str], Any]) -> None:
        self._function, self._typeof, self._loops = function, typeof, loops
        self._hints: dict[int, Any] = {}
        self._singles: set[int] = set()  # they run at most once, and LLVM takes another hint for such a bound
        copies: dict[int, float] = {}
        for header, loop in sorted(loops.items(), key=lambda item: len(item[1].body)):
            inner = max((copies[other] for other in copies if other in loop.body), default=1)
            copies[header] = inner * self._iterations(loop)
        self.unrolled = {header for header, count in copies.items() if count <= _MOST_COPIES}

    def _source(self, variable: Any) -> Any:
        sources = sources_of(self._function, variable)
        return sources[0] if len(sources) == 1 and isinstance(sources[0], ir.Expr) else None

    def _callee(self, expr: Any) -> Any:
        return getattr(self._typeof(expr.func.name), "typing_key", None) if expr and expr.op == "call" else None

    def _size(self, variable: Any, axis: Any = 0) -> int | None:
        """The length of an axis of a variable, if it is an array of fixed size. A slice may be shorter."""
        kind = self._typeof(variable.name)
        return (kind.extent[axis] or None) if isinstance(kind, Elements) and axis in range(kind.ndim) else None

    def _number(self, variable: Any) -> int | None:
        """The value of a constant, of `len(a)` or of `a.shape[0]`."""
        expr, literal = self._source(variable), getattr(self._typeof(variable.name), "literal_value", None)
        if self._callee(expr) is len:
            return self._size(expr.args[0])
        shape = self._source(expr.value) if expr and expr.op == "static_getitem" else None
        if shape and shape.op == "getattr" and shape.attr == "shape":
            return self._size(shape.value, expr.index)
        return literal if type(literal) is int else None

    def _length(self, iterable: Any, indexes: bool) -> int | None:
        expr = self._source(iterable)
        if self._callee(expr) is range and indexes:
            numbers: list[Any] = [self._number(argument) for argument in expr.args]
            return None if None in numbers or numbers[2:] == [0] else len(range(*numbers)[: _MOST_ITERATIONS + 1])
        is_reversed = expr and expr.op == "call" and self._typeof(expr.func.name).name == "reversed"
        if (self._callee(expr) in (enumerate, zip) or is_reversed) and expr.args:
            return self._size(expr.args[0])
        return self._size(iterable)

    def _finds_one(self, query: Query, call: Any) -> bool:
        """Whether a query is known to find at most one entity, as `ctx.get` and a sample of 1 do."""
        is_sized_one = call and call.op == "call" and call.args and self._number(call.args[-1]) == 1
        if isinstance(query, LinkQuery):
            return query.is_sample and bool(is_sized_one)
        single = getattr(query.iterator_type, "single", None)
        return bool(single and not single.applies and (is_sized_one or not single.is_sized))

    def _iterations(self, loop: Any) -> float:
        blocks = self._function.blocks
        header = blocks[loop.header]
        header = blocks[header.terminator.target] if isinstance(header.terminator, ir.Jump) else header
        begun = next((self._source(step.value) for step in header.find_exprs("iternext")), None)
        used = (variable for label in loop.body for line in blocks[label].body for variable in line.list_vars())
        indexes = any(isinstance(self._typeof(variable.name), Elements) for variable in used)
        if not begun or begun.op != "getiter":
            return math.inf
        if isinstance(kind := self._typeof(begun.value.name), Adjacent):
            return kind.most_iterations
        if isinstance(kind, Query) and self._finds_one(kind, self._source(begun.value)):
            self._singles.add(loop.header)
            return 1
        iterations = self._length(begun.value, indexes)
        return iterations if iterations and iterations <= _MOST_ITERATIONS else math.inf

    def hint(self, label: int, branch: Any) -> None:
        """Mark a block's branch, if it goes back to a loop's header. Only the loops in `unrolled` may be unrolled."""
        targets = self._function.blocks[label].terminator.get_targets()
        for header in (at for at in targets if self.unrolled and at in self._loops and label in self._loops[at].body):
            if header not in self._hints:
                how = "unroll.enable" if header in self._singles else "unroll.full"
                module, wish = branch.module, how if header in self.unrolled else "disable_nonforced"
                option = module.add_metadata([llvm_ir.MetaDataString(module, f"llvm.loop.{wish}")])
                node = self._hints[header] = llvm_ir.MDValue(module, [], str(len(module.metadata)))
                node.operands = (node, option)
            branch.set_metadata("llvm.loop", self._hints[header])
