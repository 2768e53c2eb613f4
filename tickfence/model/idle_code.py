"""Warn of code that Python accepts and that does nothing: a statement whose value is dropped, or a function never run.

It reads bytecode, so compiled and debug worlds say the same, with or without the source.
"""

import dis
import inspect
import linecache
import re
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from .bytecode import instructions_of
from .context import Context
from .declare import Archetype, Params
from .marks import mark_of
from .methods import function_of, methods_of
from .places import Place, is_library, is_ours, warn
from .signature import closure_of, is_kind

_NAMES = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "LOAD_DEREF")
_OPERATORS = ("BINARY_OP", "UNARY_NEGATIVE", "UNARY_NOT")
_PURE = {"unit", "length", "dot", "cross", "min", "max", "abs", "round", "Vec2", "Vec3", "offset", "distance"}
_PURE |= {name for name, method in vars(Context).items() if "Query" in str(getattr(method, "__annotations__", ""))}
_SETUPS = ("set_up", "setUp", "Setup", "SETUP", "setup_world", "init", "initialise", "initialize")


def _start(step: dis.Instruction) -> tuple[int | None, int | None]:
    return (step.positions.lineno, step.positions.col_offset) if step.positions else (None, None)


def _why_idle(steps: tuple[dis.Instruction, ...], in_system: bool) -> str:
    """What is wrong with dropping the value that the last of these instructions makes."""
    last = steps[-1]
    if last.opname in _NAMES:
        return f"It only names '{last.argval}'. Call it, as in `{last.argval}(...)`, or assign to it."
    if last.opname == "COMPARE_OP":
        return "It only compares. To assign, write `=`."
    if last.opname in _OPERATORS and in_system:
        return "Its result is dropped. Assign it, as with `+=` or `-=`."
    if last.opname.startswith("CALL") and in_system:
        called = [step.argval for step in steps if step.opname in _NAMES and _start(step) == _start(last)]
        if called and called[-1] in _PURE:
            return f"`{called[-1]}` changes nothing, and its result is dropped. Assign it, or loop over it."
    return ""


def _idle_statements(code: CodeType, in_system: bool) -> Iterator[tuple[Place, str]]:
    steps = instructions_of(code)
    for index, step in enumerate(steps):
        if step.opname == "POP_TOP" and not step.is_jump_target and (why := _why_idle(steps[:index], in_system)):
            yield Place(code.co_filename, _start(steps[index - 1])[0] or code.co_firstlineno), why


def _idle_reads(function: Callable[..., Any], in_system: bool) -> Iterator[tuple[Place, str]]:
    """Attributes whose value never changes: a parameter's default on its class, and a method tested without a call."""
    code, names = function.__code__, function.__globals__ | closure_of(function)
    steps = instructions_of(code)
    for owner, read, use in zip(steps, steps[1:], steps[2:], strict=False):
        if read.opname != "LOAD_ATTR":
            continue
        place, name = Place(code.co_filename, _start(read)[0] or code.co_firstlineno), read.argval
        kind: Any = names.get(owner.argval) if owner.opname in ("LOAD_GLOBAL", "LOAD_DEREF") else None
        if is_kind(kind, Params) and any(field.name == name for field in kind._fields):
            remedy = f"Take `p: {owner.argval}` as an argument, and read `p.{name}`."
            yield place, f"`{owner.argval}.{name}` is the default, which `set` and --set do not change. {remedy}"
        is_count = name == "count" and owner.opname.startswith("CALL")
        is_method = is_count or (owner.argval == "ctx" and inspect.isfunction(vars(Context).get(name)))
        if in_system and is_method and re.match(r"POP_JUMP\w*(TRUE|FALSE)|TO_BOOL|UNARY_NOT", use.opname):
            yield place, f"The method `{name}` is always true without its call. Write `{name}(...)`."


def warn_of_idle_statements(function: Callable[..., Any], in_system: bool, own: tuple[type, ...] = ()) -> None:
    """In a function, and in a system's helpers and the methods of its `own` and other archetypes.

    Other Python may have operators and methods with effects of its own.
    """
    functions, archetypes = [function], list(own)
    for each in functions:
        for place, why in _idle_statements(each.__code__, in_system):
            if not linecache.getline(place.file, place.line).lstrip().startswith(("match ", "case ")):
                warn(f"This line of '{each.__name__}' does nothing. {why}", place)
        for place, doubt in _idle_reads(each, in_system):
            warn(doubt, place)
        named: list[Any] = [*map(each.__globals__.get, each.__code__.co_names), *closure_of(each).values()]
        archetypes += [value for value in named if is_kind(value, Archetype)]
        methods = [methods_of(kind) for kind in dict.fromkeys(archetypes)]
        named += [function_of(own.get(name)) for own in methods for name in each.__code__.co_names]
        for helper in filter(inspect.isfunction, named if in_system else ()):
            file = helper.__code__.co_filename
            if helper not in functions and not (is_ours(file) or is_library(file)):
                functions.append(helper)


def warn_of_idle_functions(names: dict[str, Any], has_systems: bool) -> None:
    """Among a module's `names`: functions that look like a system or a `setup`, and those that a namesake hides."""
    functions = [value for value in names.values() if inspect.isfunction(value) and value.__globals__ is names]
    for function in dict.fromkeys(functions):
        name, place, mark = function.__name__, Place.of(function), mark_of(function)
        first = next(iter(inspect.signature(function).parameters), "")
        if mark:
            if mark.hides and mark.hides not in functions:
                earlier = Place.of(mark.hides).line
                warn(f"'{name}' is also defined in line {earlier}, and only this one runs. Rename one.", place)
        elif first == "me" and not has_systems:
            warn(f"This module has no system. If '{name}' is meant to be one, put @system above it.", place)
            return
        elif first == "me" and function.__annotations__.get("return") in (None, "None") and _is_unused(function):
            warn(f"Nothing here calls '{name}'. If it is meant to be a system, put @system above it.", place)
        elif name in _SETUPS and "setup" not in names and _is_unused(function):
            warn(f"Nothing here calls '{name}'. To have it fill the world, name it `setup`.", place)


def _is_unused(function: Callable[..., Any]) -> bool:
    source = "".join(linecache.getlines(function.__code__.co_filename))
    return len(re.findall(rf"(?<![\w.]){re.escape(function.__name__)}\b", source)) == 1
