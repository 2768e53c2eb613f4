"""Translate kernels from Python syntax to LLVM IR."""

import ast
import builtins
import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from .emitter import DESCRIPTION, Emitter, is_constant, is_float, type_of
from .kinds import ADDRESS, I1, I32, I64, Descriptor, Inline, Ref, kind_of, register_type
from .machine import has_assertions
from .ops import BUILTINS, Op
from .source import OPERATORS, parse


class Routine:
    """A kernel that becomes a function. An argument whose annotation is no kind specialises it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        annotations = inspect.get_annotations(function)
        self.returns = kind_of(annotations.pop("return"))
        self.kinds = [kind_of(annotation) for annotation in annotations.values()]

    def __repr__(self) -> str:
        return f"{self.function.__module__}.{self.function.__name__}"


@dataclass(frozen=True)
class _Variable:
    """A name that is assigned more than once, and so lives on the stack."""

    slot: Any
    type: Any
    kind: Any = None


@dataclass(frozen=True)
class _Generator:
    function: Callable[..., Any]
    args: list[Any]


def _alias_class(owner: Ref) -> str | None:
    is_descriptor = isinstance(owner.kind, type) and issubclass(owner.kind, Descriptor)
    return DESCRIPTION if is_descriptor or getattr(owner.address, "is_one_number", False) else None


def _wrap(value: Any, kind: Any) -> Any:
    return Ref(value, kind) if value.type == ADDRESS else value


class Unit:
    """One LLVM module under construction."""

    def __init__(self) -> None:
        self.module = ir.Module()
        self._instances: dict[tuple[Routine, tuple[Any, ...]], Any] = {}

    def instance(self, routine: Routine, constants: tuple[Any, ...], export: str | None = None) -> Any:
        """The LLVM function of `routine` for these constants, translated on first use."""
        if (routine, constants) in self._instances:
            return self._instances[routine, constants]
        returns = ir.VoidType() if routine.returns is None else register_type(routine.returns)
        signature = ir.FunctionType(returns, [register_type(kind) for kind in routine.kinds if kind is not None])
        name = export or f"{routine.function.__name__}.{len(self._instances)}"
        function = self._instances[routine, constants] = ir.Function(self.module, signature, name)
        function.linkage = "" if export else "internal"
        fixed, given = iter(constants), iter(function.args)
        args = [next(fixed) if kind is None else _wrap(next(given), kind) for kind in routine.kinds]
        self._fill(function, routine.function, args)
        return function

    def define(self, name: str, signature: Any, body: Any, constants: tuple[Any, ...]) -> Any:
        """Define a function of numbers as the inline kernel `body`, with `constants` as its first arguments."""
        function = ir.Function(self.module, signature, name)
        self._fill(function, body.function, [*constants, *function.args])
        return function

    def _fill(self, function: Any, source: Callable[..., Any], args: list[Any]) -> None:
        emitter, returns = Emitter(function), function.function_type.return_type
        function.attributes.add("nounwind")
        result = _Body(self, emitter, source, args).expand()
        if isinstance(returns, ir.VoidType):
            emitter.builder.ret_void()
        else:
            emitter.builder.ret(emitter.assignable(result, returns))


class _Body:
    """One expansion of one kernel's body."""

    def __init__(self, unit: Unit, emitter: Emitter, function: Callable[..., Any], args: list[Any]) -> None:
        self.unit, self.e, self.b, self.function = unit, emitter, emitter.builder, function
        self.node, self.reassigned = parse(function)
        self.names: dict[str, Any] = {}
        self.loops: list[tuple[Any, Any]] = []
        self.exits: list[tuple[Any, Any]] = []
        self.on_yield: Callable[[Any], None] | None = None
        self.reachable = True
        signature = inspect.signature(function).bind(*args)
        signature.apply_defaults()
        for name, value in signature.arguments.items():
            self.bind(name, value)

    def expand(self) -> Any:
        self.run(self.node.body)
        if self.reachable:
            self.exits.append((self.b.block, None))
        return self.merge(self.exits)

    def merge(self, arms: list[tuple[Any, Any]]) -> Any:
        """Join unfinished blocks, each with its value, and go on after them."""
        if len(arms) == 1:
            self.b.position_at_end(arms[0][0])
            return arms[0][1]
        joined, blocks = self.e.block(), [block for block, _ in arms]
        result = self.phi(joined, blocks, [value for _, value in arms])
        for block in blocks:
            self.b.position_at_end(block)
            self.b.branch(joined)
        self.b.position_at_end(joined)
        return result

    def phi(self, joined: Any, blocks: list[Any], values: list[Any]) -> Any:
        if not values or values[0] is None:
            return None
        if isinstance(values[0], tuple):
            return tuple(self.phi(joined, blocks, list(column)) for column in zip(*values, strict=True))
        to = ADDRESS if isinstance(values[0], Ref) else self.e.common_type(*values)
        self.b.position_at_end(joined)
        phi = self.b.phi(to)
        for block, value in zip(blocks, values, strict=True):
            self.b.position_at_end(block)
            phi.add_incoming(self.e.assignable(value, to), block)
        return Ref(phi, values[0].kind) if to == ADDRESS else phi

    # Names

    def variable(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return [self.variable(item) for item in value]
        to = ADDRESS if isinstance(value, Ref) else type_of(value)
        return _Variable(self.e.reserve(to), to, value.kind if isinstance(value, Ref) else None)

    def write(self, variable: Any, value: Any) -> None:
        if isinstance(variable, list):
            for part, item in zip(variable, value, strict=True):
                self.write(part, item)
        else:
            self.b.store(self.e.assignable(value, variable.type), variable.slot)

    def read(self, bound: Any) -> Any:
        if isinstance(bound, list):
            return tuple(map(self.read, bound))
        if isinstance(bound, _Variable):
            return _wrap(self.b.load(bound.slot, typ=bound.type), bound.kind)
        return bound

    def bind(self, name: str, value: Any) -> None:
        if name not in self.reassigned:
            self.names[name] = value
            return
        if not isinstance(self.names.get(name), _Variable | list):
            self.names[name] = self.variable(value)
        self.write(self.names[name], value)

    def place(self, node: ast.expr, owner: Any) -> tuple[Any, Any]:
        """The address and kind of `owner.field` or `owner[index]`."""
        if isinstance(node, ast.Attribute):
            return self.e.offset(owner.address, getattr(owner.kind, node.attr).offset), owner.kind._kinds_[node.attr]
        assert isinstance(node, ast.Subscript)
        return self.e.element_address(owner, self.value(node.slice)), owner.kind.target

    def assign(self, target: ast.expr, value: Any, in_loop: bool = False) -> None:
        """Assign a value to a target. A loop's target gets no variable, so that a constant stays one."""
        if isinstance(target, ast.Name) and in_loop:
            self.names[target.id] = value
        elif isinstance(target, ast.Name):
            self.bind(target.id, value)
        elif isinstance(target, ast.Tuple):
            for part, item in zip(target.elts, value, strict=True):
                self.assign(part, item, in_loop)
        else:
            assert isinstance(target, ast.Attribute | ast.Subscript)
            owner = self.value(target.value)
            self.e.store(*self.place(target, owner), value, _alias_class(owner))

    # Statements

    def run(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            if not self.reachable:
                return
            try:
                self.statement(statement)
            except Exception as error:
                error.add_note(f"in kernel {self.function.__name__}, line {statement.lineno}")
                raise

    def jump(self, block: Any) -> None:
        if self.reachable:
            self.b.branch(block)
        self.reachable = False

    def enter(self, block: Any) -> None:
        self.jump(block)
        self.b.position_at_end(block)
        self.reachable = True

    def branch(self, condition: Any) -> Any:
        """Go on where `condition` holds, and return the block where it does not."""
        yes, no = self.e.block(), self.e.block()
        self.b.cbranch(self.e.convert(condition, I1), yes, no)
        self.b.position_at_end(yes)
        return no

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets=[target]):
                self.assign(target, self.value(node.value))
            case ast.AugAssign():
                self.assign(node.target, self.operate(node.op, self.value(node.target), self.value(node.value)))
            case ast.Expr(value=ast.Yield(value=ast.expr() as item)) if self.on_yield:
                self.on_yield(self.value(item))
            case ast.Expr():
                self.value(node.value)
            case ast.Return():
                result = self.value(node.value) if node.value else None
                self.exits.append((self.b.block, result))
                self.reachable = False
            case ast.If():
                self.conditional(node)
            case ast.Assert(msg=None):
                if has_assertions():
                    self.assertion(node)
            case ast.While():
                self.while_loop(node)
            case ast.For():
                self.for_loop(node)
            case ast.Continue() | ast.Break():
                self.jump(self.loops[-1][isinstance(node, ast.Break)])
            case _:
                raise SyntaxError(f"kernels have no {type(node).__name__}")

    def assertion(self, node: ast.Assert) -> None:
        """As in C, a failure prints its file, line and condition, and aborts: shared memory may be half changed."""
        passed = self.branch(self.unary(ast.Not(), self.value(node.test)))
        texts = ast.unparse(node.test), self.function.__module__.replace(".", "/") + ".py", self.function.__name__
        condition, file, name = (self.e.constant(f"text.{text}", text.encode() + b"\0") for text in texts)
        self.e.call("__assert_fail", ir.VoidType(), condition, file, I32(node.lineno), name)
        self.b.unreachable()
        self.b.position_at_end(passed)

    def conditional(self, node: ast.If) -> None:
        condition = self.e.truth(self.value(node.test))
        if is_constant(condition):
            self.run(node.body if condition else node.orelse)
            return
        otherwise, arms = self.branch(condition), []
        for start, body in ((self.b.block, node.body), (otherwise, node.orelse)):
            self.b.position_at_end(start)
            self.reachable = True
            self.run(body)
            if self.reachable:
                arms.append((self.b.block, None))
        self.reachable = bool(arms)
        if arms:
            self.merge(arms)

    def iteration(self, body: list[ast.stmt], done: Any) -> None:
        following = self.e.block()
        self.loops.append((following, done))
        self.run(body)
        self.loops.pop()
        self.enter(following)

    def while_loop(self, node: ast.While) -> None:
        top = self.e.block()
        self.enter(top)
        done = self.branch(self.e.truth(self.value(node.test)))
        self.iteration(node.body, done)
        self.jump(top)
        self.enter(done)

    def for_loop(self, node: ast.For) -> None:
        """A generator is expanded around the body, and a loop over constants is unrolled."""
        source, done = self.value(node.iter), self.e.block()

        def once(item: Any) -> None:
            self.assign(node.target, item, in_loop=True)
            self.iteration(node.body, done)

        if isinstance(source, _Generator):
            generator = _Body(self.unit, self.e, source.function, source.args)
            generator.on_yield = once
            generator.expand()
        else:
            for item in source:
                once(item)
        self.enter(done)

    # Expressions

    def operate(self, op: ast.AST, left: Any, right: Any) -> Any:
        symbol, fold = OPERATORS[type(op)]
        if (is_constant(left) and is_constant(right)) or isinstance(op, ast.Is | ast.IsNot):
            return fold(left, right)
        return (self.e.compare if isinstance(op, ast.cmpop) else self.e.binary)(symbol, left, right)

    def values(self, nodes: list[ast.expr]) -> list[Any]:
        nested = [self.value(n.value) if isinstance(n, ast.Starred) else [self.value(n)] for n in nodes]
        return [item for items in nested for item in items]

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name(id=name):
                if name in self.names:
                    return self.read(self.names[name])
                return self.function.__globals__[name] if name in self.function.__globals__ else getattr(builtins, name)
            case ast.Tuple() | ast.List():
                return tuple(self.values(node.elts))
            case ast.ListComp(generators=[clause]):
                items = []
                for item in self.value(clause.iter):
                    self.assign(clause.target, item, in_loop=True)
                    items.append(self.value(node.elt))
                return tuple(items)
            case ast.Attribute() | ast.Subscript():
                return self.member(node, self.value(node.value))
            case ast.Slice(step=None):
                return slice(*(bound and self.value(bound) for bound in (node.lower, node.upper)))
            case ast.BinOp():
                return self.operate(node.op, self.value(node.left), self.value(node.right))
            case ast.Compare():
                sides = self.values([node.left, *node.comparators])
                tests = map(self.operate, node.ops, sides, sides[1:])
                return functools.reduce(functools.partial(self.operate, ast.BitAnd()), tests)
            case ast.UnaryOp():
                return self.unary(node.op, self.value(node.operand))
            case ast.BoolOp():
                return self.short_circuit(isinstance(node.op, ast.And), node.values)
            case ast.IfExp():
                return self.choose(self.value(node.test), node.body, node.orelse)
            case ast.Call(keywords=[]):
                return self.call(self.value(node.func), self.values(node.args))
        raise SyntaxError(f"kernels have no `{ast.unparse(node)}`")

    def member(self, node: ast.Attribute | ast.Subscript, owner: Any) -> Any:
        if isinstance(owner, Ref):
            return self.e.load(*self.place(node, owner), _alias_class(owner))
        if isinstance(node, ast.Attribute):
            return getattr(owner, node.attr)
        index = self.value(node.slice)
        if not isinstance(owner, ir.Value):
            return owner[index]
        lane = self.b.extract_element(owner, self.e.convert(index, I32))
        return lane if is_float(lane.type) or lane.type == I1 else self.e.convert(lane, I64)

    def unary(self, op: ast.unaryop, operand: Any) -> Any:
        if isinstance(op, ast.Not):
            truth = self.e.truth(operand)
            return not truth if is_constant(truth) else self.b.not_(truth)
        if isinstance(op, ast.Invert):
            return ~operand if is_constant(operand) else self.b.not_(operand)
        if is_constant(operand):
            return -operand
        return self.b.fneg(operand) if is_float(operand.type) else self.e.binary("-", 0, operand)

    def short_circuit(self, every: bool, operands: list[ast.expr]) -> Any:
        first = self.e.truth(self.value(operands[0]))
        if len(operands) == 1 or (is_constant(first) and first != every):
            return first
        if is_constant(first):
            return self.short_circuit(every, operands[1:])
        settled = self.branch(first if every else self.b.not_(first))
        rest = self.short_circuit(every, operands[1:])
        return self.merge([(self.b.block, rest), (settled, not every)])

    def choose(self, test: Any, yes: ast.expr, no: ast.expr) -> Any:
        condition = self.e.truth(test)
        if is_constant(condition):
            return self.value(yes if condition else no)
        otherwise, arms = self.branch(condition), []
        for start, node in ((self.b.block, yes), (otherwise, no)):
            self.b.position_at_end(start)
            result = self.value(node)
            arms.append((self.b.block, result))
        return self.merge(arms)

    def call(self, callee: Any, args: list[Any]) -> Any:
        if callee is range:
            return _Generator(_count, [0, *args] if len(args) == 1 else args)
        if isinstance(callee, Op):
            return callee.emit(self.e, *args)
        if isinstance(callee, Inline):
            if inspect.isgeneratorfunction(callee.function):
                return _Generator(callee.function, args)
            return _Body(self.unit, self.e, callee.function, args).expand()
        if isinstance(callee, Routine):
            pairs = list(zip(callee.kinds, args, strict=True))
            function = self.unit.instance(callee, tuple(arg for kind, arg in pairs if kind is None))
            passed = [self.e.assignable(arg, register_type(kind)) for kind, arg in pairs if kind is not None]
            result = self.b.call(function, passed)
            return None if callee.returns is None else _wrap(result, callee.returns)
        if callee in BUILTINS and (not is_constant(tuple(args)) or callee.__module__ == "numpy"):
            return BUILTINS[callee](self.e, *args)
        return callee(*args)


def _count(start: int, stop: int, step: int = 1) -> Any:
    """`range`, upwards only."""
    index = start
    while index < stop:
        yield index
        index += step
