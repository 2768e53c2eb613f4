"""Find a kernel's syntax, and say what its operators mean on constants."""

import ast
import functools
import linecache
import operator
from collections import Counter
from collections.abc import Callable
from typing import Any

OPERATORS: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", lambda bits, count: bits % 2**64 >> count),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.Is: ("is", operator.is_),
    ast.IsNot: ("is not", operator.is_not),
    ast.In: ("in", lambda item, items: item in items),
}


@functools.cache
def _definitions(path: str) -> dict[int, ast.FunctionDef]:
    statements: list[Any] = ast.parse("".join(linecache.getlines(path))).body
    for statement in statements:  # `ast.walk` would go through every expression too
        statements += (inner for part in ("body", "orelse") for inner in getattr(statement, part, ()))
    found = [node for node in statements if isinstance(node, ast.FunctionDef)]
    return {min([node.lineno, *(d.lineno for d in node.decorator_list)]): node for node in found}


@functools.cache
def parse(function: Callable[..., Any]) -> tuple[ast.FunctionDef, frozenset[str]]:
    """A kernel's syntax, and the names that it assigns more than once."""
    node = _definitions(function.__code__.co_filename)[function.__code__.co_firstlineno]
    stores = Counter(arg.arg for arg in node.args.args)
    for statement in ast.walk(node):
        if isinstance(statement, ast.Assign | ast.AugAssign):
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            stores.update(n.id for n in ast.walk(target) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    return node, frozenset(name for name, count in stores.items() if count > 1)
