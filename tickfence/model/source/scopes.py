"""The scopes around a function or a class: which variables it sees, and whether they were assigned again since."""

import ast
import functools
import linecache
import traceback
from collections import ChainMap
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SCOPES = (*_FUNCTIONS, ast.ClassDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def frames_around(code: CodeType, names: dict[str, Any], start: FrameType) -> list[FrameType]:
    """The running frames whose source encloses `code`, innermost first. `names` are the globals of that code."""
    return [
        frame
        for frame, _ in traceback.walk_stack(start)
        if frame.f_globals is names
        and (frame.f_code.co_name == "<module>" or code.co_qualname.startswith(f"{frame.f_code.co_qualname}."))
    ]


def locals_of(frames: list[FrameType]) -> dict[str, Any]:
    """The local variables of these frames as they are now. The first frame that has a name wins."""
    return dict(ChainMap(*(dict(frame.f_locals) for frame in frames if frame.f_locals is not frame.f_globals)))


def classes_below(code: CodeType, frames: list[FrameType]) -> set[str]:
    """The names that only a `class` or `def` further down defines, so that `code` can only mean that one by them."""
    inner = [each for frame in frames[:1] for each in frame.f_code.co_consts if isinstance(each, CodeType)]
    above = {each.co_name for each in inner if each.co_firstlineno <= code.co_firstlineno}
    return {each.co_name for each in inner} - above


@functools.lru_cache(maxsize=16)
def _parsed(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _first_line(node: Any) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _path_to(code: CodeType) -> list[Any]:
    """The syntax nodes from the module down to this function's `def`. It is empty if the source cannot be read."""

    def search(node: ast.AST) -> list[Any]:
        if isinstance(node, _FUNCTIONS) and (node.name, _first_line(node)) == (code.co_name, code.co_firstlineno):
            return [node]
        paths = (search(child) for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
        return next(([node, *path] for path in paths if path), [])

    return search(_parsed("".join(linecache.getlines(code.co_filename))))


def _lines_binding(name: str, scope: ast.AST) -> Iterator[int]:
    """The lines that give a variable a value, leaving out inner scopes."""
    for node in ast.iter_child_nodes(scope):
        is_assigned = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == name
        is_argument = isinstance(node, ast.arg) and node.arg == name
        if is_assigned or is_argument or (isinstance(node, ast.ClassDef) and node.name == name):
            yield getattr(node, "lineno", 0)
        elif not isinstance(node, _SCOPES):
            yield from _lines_binding(name, node)


def definition_of(function: Callable[..., Any]) -> ast.AST | None:
    return next(reversed(_path_to(function.__code__)), None)


def is_loop_variable(function: Callable[..., Any], name: str) -> bool:
    """Whether the function is defined inside a `for` loop over this variable."""
    targets = [node.target for node in _path_to(function.__code__) if isinstance(node, ast.For)]
    return any(isinstance(node, ast.Name) and node.id == name for target in targets for node in ast.walk(target))


def is_lost(function: Callable[..., Any], name: str, frames: list[FrameType], is_in_closure: bool) -> bool:
    """Whether the value that a variable had at the function's `def` may be gone. `frames` are `frames_around` it."""
    if not (path := _path_to(function.__code__)):
        return False
    *outer, own = path
    now = frames[0].f_lineno if frames else 0
    if _first_line(own) <= now <= own.lineno:  # its decorators are running
        return False
    for depth, scope in reversed(list(enumerate(outer))):
        if not (isinstance(scope, (ast.Module, *_FUNCTIONS)) and (lines := list(_lines_binding(name, scope)))):
            continue
        has_returned = depth > 0 and all(frame.f_code.co_firstlineno != _first_line(scope) for frame in frames)
        loops: list[Any] = [node for node in outer[depth:] if isinstance(node, ast.For | ast.While)]
        loops = [loop for loop in loops if any(loop.lineno <= line <= loop.end_lineno for line in lines)]
        later = [line for line in lines if line > own.lineno] if min(lines) < own.lineno else []
        if has_returned or not (loops or later):
            return has_returned and bool(loops or later or not is_in_closure)
        is_newest = bool(frames) and frames[0].f_locals.get(own.name) is function and now > own.lineno
        return not is_newest or any(now > loop.end_lineno for loop in loops) or any(line <= now for line in later)
    return False
