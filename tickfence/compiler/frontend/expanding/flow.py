"""Write new control flow into numba's untyped IR, and inline closures there.

numba's own inliner runs its passes on a closure first, and so refuses one that holds a generator expression.
"""

import contextlib
from collections.abc import Callable, Iterator
from types import CellType, FunctionType
from typing import Any

from numba.core import analysis, ir, ir_utils

from ...toolchain.numba_internals import refresh_definitions, untyped_ir
from ..passes import Statements, assignments, definition


class Code(Statements):
    """New IR that may branch. Statements gather until `end` makes them the body of the block `label`."""

    def __init__(self, function: Any, label: int, loc: Any) -> None:
        super().__init__(function.blocks[min(function.blocks)].scope, loc)
        self.function, self.label = function, label

    def variable(self) -> Any:
        return self.scope.redefine("$tickfence", self.loc)

    def constant(self, value: Any, target: Any = None) -> Any:
        return self.assign(ir.Const(value, self.loc), target)

    def operate(self, function: Any, left: Any, right: Any, target: Any = None) -> Any:
        return self.assign(ir.Expr.binop(function, left, right, self.loc), target)

    def apply(self, callee: Any, *args: Any) -> Any:
        """Call what a variable holds."""
        return self.assign(ir.Expr.call(callee, list(args), (), self.loc))

    def new_label(self) -> int:
        label = max(self.function.blocks) + 1
        self.function.blocks[label] = ir.Block(self.scope, self.loc)
        return label

    def end(self, *last: Any, then: int = -1) -> None:
        """Finish the block with these statements, and go on in the block `then`."""
        self.function.blocks[self.label].body, self.label = [*self, *last], then
        self.clear()

    def jump(self, label: int, then: int | None = None) -> None:
        self.end(ir.Jump(label, self.loc), then=label if then is None else then)

    def leave_if(self, condition: Any, truth: bool, label: int) -> None:
        onward = self.new_label()
        targets = (label, onward) if truth else (onward, label)
        self.end(ir.Branch(self.call(bool, condition), *targets, self.loc), then=onward)

    def loop(self, items: Any, body: Callable[[Any, Any], None], done: int) -> None:
        """`body` is given each item, and the iterator."""
        iterator, header = self.assign(ir.Expr.getiter(items, self.loc)), self.new_label()
        self.jump(header)
        pair = self.assign(ir.Expr.iternext(iterator, self.loc))
        item = self.assign(ir.Expr.pair_first(pair, self.loc))
        self.leave_if(self.assign(ir.Expr.pair_second(pair, self.loc)), False, done)
        body(item, iterator)
        self.jump(header, then=done)

    def inline(self, call: Any, done: int, on_yield: Callable[[Any], None] | None = None) -> Any:
        """Put a closure's body here, go on in the block `done`, and return the variable that holds its result."""
        maker = definition(self.function, call.func)
        return self.inline_body(maker, call.args, cells_of(self.function, maker), done, on_yield)

    def inline_body(
        self, maker: Any, args: list[Any], cells: list[Any], done: int, on_yield: Callable[[Any], None] | None = None
    ) -> Any:
        """The same, with these variables for its free ones."""
        blocks, result, loc = self._body_of(maker, args, cells), self.variable(), self.loc
        labels = {old: self.new_label() for old in sorted(blocks)}
        self.jump(labels[min(blocks)])
        for old, block in blocks.items():
            self.label = labels[old]
            for statement in block.body[:-1]:
                if on_yield and isinstance(getattr(statement, "value", None), ir.Yield):
                    on_yield(statement.value.value)
                    statement.value = ir.Const(None, loc)
                self.append(statement)
            match last := block.terminator:
                case ir.Return():
                    self.assign(next(block.find_exprs("cast")).value, result)
                    self[:] = [kept for kept in self if getattr(kept, "target", None) != last.value]
                    self.jump(done)
                case ir.Jump():
                    self.end(ir.Jump(labels[last.target], last.loc))
                case ir.Branch():
                    self.end(ir.Branch(last.cond, labels[last.truebr], labels[last.falsebr], last.loc))
                case _:
                    self.end(last)
        self.label = done
        return result

    def _body_of(self, maker: Any, args: list[Any], captured: list[Any]) -> dict[int, Any]:
        """A closure's blocks, with new variables of its own, and ours for its arguments and its free variables."""
        code, names = maker.code, self.function.func_id.func.__globals__
        callee = untyped_ir(FunctionType(code, names, closure=tuple(CellType(None) for _ in code.co_freevars)))
        outer = dict(zip(code.co_freevars, captured, strict=True))
        passed_on = [
            (cells, index, outer[source.name])
            for statement in assignments(callee)
            if getattr(statement.value, "op", "") == "make_function" and statement.value.closure
            for cells in [definition(callee, statement.value.closure)]
            for index, cell in enumerate(cells.items)
            if isinstance(source := definition(callee, cell), ir.FreeVar) and cell.is_temp
        ]
        own = {name: self.variable() for name in sorted({each.target.name for each in assignments(callee)})}
        ir_utils.replace_vars(callee.blocks, own)
        assigned = {new.name: outer[base] for name, new in own.items() if (base := name.partition(".")[0]) in outer}
        ir_utils.replace_vars(callee.blocks, assigned)
        for cells, index, variable in passed_on:
            cells.items[index] = variable
        for statement in assignments(callee):
            if isinstance(statement.value, ir.Arg):
                statement.value = args[statement.value.index]
            elif isinstance(statement.value, ir.FreeVar):
                statement.value = outer[statement.value.name]
        return callee.blocks


def cells_of(function: Any, maker: Any) -> list[Any]:
    """The variables that a closure reads."""
    return definition(function, maker.closure).items if maker.closure else []


@contextlib.contextmanager
def rewriting(function: Any, statement: Any) -> Iterator[Code]:
    """Give the code that takes a statement's place."""
    label, body = next((at, b.body) for at, b in function.blocks.items() if any(s is statement for s in b.body))
    at, code = [each is statement for each in body].index(True), Code(function, label, statement.loc)
    code.extend(body[:at])
    yield code
    code.end(*body[at + 1 :])
    refresh_definitions(function)


def drop_unused(function: Any, expressions: list[Any]) -> None:
    """Remove the assignments of these expressions, and their copies, where nothing reads them any more."""
    makers = [each for each in expressions if getattr(each, "op", "") == "make_function" and each.closure]
    expressions = [*filter(None, expressions), *(definition(function, maker.closure) for maker in makers)]
    holders = [s for s in assignments(function) if any(definition(function, s.target) is e for e in expressions)]
    while True:
        statements = [statement for block in function.blocks.values() for statement in block.body]
        read = {v.name for s in statements for v in s.list_vars() if v is not getattr(s, "target", 0) or not _sets(s)}
        unused = {id(holder) for holder in holders if holder.target.name not in read}
        if not unused:
            return refresh_definitions(function)
        holders = [holder for holder in holders if id(holder) not in unused]
        for block in function.blocks.values():
            block.body = [statement for statement in block.body if id(statement) not in unused]


def _sets(statement: Any) -> bool:
    return isinstance(statement, ir.Assign)


def renumber(function: Any) -> None:
    """Drop the blocks that nothing reaches, and label the rest in order, as numba's later passes expect."""
    for dead in analysis.compute_cfg_from_blocks(function.blocks).dead_nodes():
        del function.blocks[dead]
    function.blocks = ir_utils.rename_labels(function.blocks)
