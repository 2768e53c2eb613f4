"""Find where a system tests another entity's field and then subtracts from it, which many may do at the same time."""

import ast
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from tickfence.model.signature import System
from tickfence.model.source.places import Place, is_library, is_ours
from tickfence.model.source.scopes import definition_of

_SETTLED = ("won", "claimed_by", "partner")  # queries whose results nobody else has


def _definitions(system: System) -> Iterator[tuple[str, ast.AST]]:
    """The file and the syntax of a system, and of each helper or method that it may call."""
    functions: list[Any] = [system.function]
    for function in functions:  # the list grows
        if not (definition := definition_of(function)):
            continue
        yield function.__code__.co_filename, definition
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        known = function.__globals__ | {name: cell.cell_contents for name, cell in cells}
        owners = [*system.archetypes, *(known.get(name) for name in _names(definition))]
        named = [getattr(owner, "__dict__", {}).get(name) for owner in owners for name in _attributes(definition)]
        for each in (*owners, *named):
            is_users = isinstance(each, FunctionType) and not any(
                is_theirs(each.__code__.co_filename) for is_theirs in (is_ours, is_library)
            )
            if is_users and each not in functions:
                functions.append(each)


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _attributes(node: ast.AST) -> set[str]:
    return {each.attr for each in ast.walk(node) if isinstance(each, ast.Attribute)}


def _holds(expression: ast.AST, definition: ast.AST, test: Callable[[ast.AST], bool]) -> bool:
    """Whether an expression passes a test, or any that is assigned to a variable in it."""
    assignments = [each for each in ast.walk(definition) if isinstance(each, ast.Assign | ast.NamedExpr)]
    sources = [expression]
    for source in sources:
        for each in assignments:
            targets = each.targets if isinstance(each, ast.Assign) else [each.target]
            variables = {target.id for target in targets if isinstance(target, ast.Name)}
            if each.value not in sources and variables & _names(source):
                sources.append(each.value)
    return any(map(test, sources))


def _is_negative(amount: ast.AST) -> bool:
    match amount:
        case ast.UnaryOp(op=ast.USub()) | ast.BinOp(left=ast.Constant(0), op=ast.Sub()):
            return True
        case ast.BinOp(left, ast.Mult() | ast.Div() | ast.FloorDiv(), right):
            return _is_negative(left) != _is_negative(right)
    return False


def _conditions(definition: ast.AST) -> Iterator[ast.AST]:
    for node in ast.walk(definition):
        match node:
            case ast.If(test) | ast.While(test) | ast.IfExp(test) | ast.Lambda(body=test):
                yield test
            case ast.comprehension(ifs=tests):
                yield from tests
            case ast.Compare() | ast.Call(func=ast.Name("min")):
                yield node


def _tests(definition: ast.AST, field: str, me: str) -> bool:
    def reads(source: ast.AST) -> bool:
        fields = (each for each in ast.walk(source) if isinstance(each, ast.Attribute) and each.attr == field)
        return any(ast.unparse(each.value) != me for each in fields)

    return any(_holds(condition, definition, reads) for condition in _conditions(definition))


def _takings(definition: ast.AST, me: str) -> Iterator[tuple[int, str]]:
    """The line and the field of each `ctx.add` of a negative amount to an entity that others may reach too."""
    loops = (each for each in ast.walk(definition) if isinstance(each, ast.For))
    own = {me, *(ast.unparse(loop.target) for loop in loops if not _attributes(loop.iter).isdisjoint(_SETTLED))}
    for node in ast.walk(definition):
        match node:
            case ast.Call(ast.Attribute(attr="add"), [entity, ast.Constant(str(field)), *rest], keywords):
                amounts = [*rest[:1], *(each.value for each in keywords if each.arg == "amount")]
                if ast.unparse(entity) not in own and any(_holds(each, definition, _is_negative) for each in amounts):
                    yield node.lineno, field


def overdrafts(system: System) -> list[tuple[Place, str]]:
    """Each such subtraction, with its field. In turns there is none, as each test sees the takings before it."""
    found, me = [] if system.in_turns else [*_definitions(system)], system.function.__code__.co_varnames[0]
    takings = [(Place(file, line), field) for file, each in found for line, field in _takings(each, me)]
    return sorted((place, field) for place, field in takings if any(_tests(each, field, me) for _, each in found))
