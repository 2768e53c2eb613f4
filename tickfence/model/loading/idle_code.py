"""Find code that Python accepts and that does nothing: a statement whose value is dropped, or a function never run.

What cannot be meant is refused, and what may be gets a warning.

It reads bytecode, so compiled and debug worlds say the same, with or without the source.
"""

import dis
import inspect
import itertools
import linecache
import re
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from tickfence.errors import ModelError
from ..context import Context
from ..declare import Archetype, Params
from ..marks import mark_of
from ..methods import function_of, methods_of
from ..signature import is_kind
from ..source.bytecode import codes_in, instructions_of
from ..source.late_annotations import closure_of, written_annotations
from ..source.places import Place, is_library, is_ours, located, warn

_NAMES = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "LOAD_DEREF")
_OPERATORS = ("BINARY_OP", "UNARY_NEGATIVE", "UNARY_NOT")
_QUERIES = {
    name
    for name, method in vars(Context).items()
    if inspect.isfunction(method) and "Query" in str(written_annotations(method).get("return"))
}
_PURE = {
    "unit",
    "length",
    "dot",
    "cross",
    "min",
    "max",
    "abs",
    "round",
    "Vec2",
    "Vec3",
    "offset",
    "distance",
} | _QUERIES
_MISSPELT_SETUPS = ("set_up", "setUp", "Setup", "SETUP")
_POSSIBLE_SETUPS = ("setup_world", "init", "initialise", "initialize")

_Steps = tuple[dis.Instruction, ...]
_Finding = tuple[dis.Instruction, str, bool]  # where, what is wrong, and whether it may be meant


def _start(step: dis.Instruction) -> tuple[int | None, int | None]:
    return (step.positions.lineno, step.positions.col_offset) if step.positions else (None, None)


def _chain(steps: _Steps) -> list[str]:
    """The globals and attributes that the last instruction's expression begins with: `a.b(c).d` gives a, b and d."""
    return [step.argval for step in steps if step.opname in _NAMES and _start(step) == _start(steps[-1])]


def loaded_variable(step: dis.Instruction) -> Any:
    """The local or closure variable that an instruction loads. From Python 3.13 one may load two: this is the last."""
    if "LOAD_FAST" not in step.opname and step.opname != "LOAD_DEREF":
        return None
    return step.argval[-1] if isinstance(step.argval, tuple) else step.argval


def _is_users(value: Any) -> bool:
    """Whether it is a function or a module of the user's own."""
    function = getattr(value, "py_func", None) if type(value).__module__.startswith("numba") else value
    if isinstance(value, ModuleType):
        file = vars(value).get("__file__")
    else:
        file = function.__code__.co_filename if inspect.isfunction(function) else None
    return bool(file) and not (is_ours(str(file)) or is_library(str(file)))


def _why_idle(function: Any, steps: _Steps, in_system: bool, methods: set[str]) -> tuple[str, bool]:
    """What is wrong with dropping the value that the last of these instructions makes, and whether it may be meant.

    Outside a system, operators and properties may have effects, and a bare name may be a test for a `NameError`.
    """
    last = steps[-1]
    if last.opname in _NAMES:
        arguments = function.__code__.co_varnames[: function.__code__.co_argcount]
        is_argument = (
            loaded_variable(steps[-2]) in arguments and last.argval != "worker_pids"
        )  # to read that starts them
        why = f"It only names '{last.argval}'. Call it, as in `{last.argval}(...)`, or assign to it."
        return why, not (in_system or is_argument)
    if last.opname == "COMPARE_OP":
        return "It only compares. To assign, write `=`.", False
    if last.opname in _OPERATORS and in_system and last.argrepr != "[]":
        return "Its result is dropped. Assign it, as with `+=` or `-=`.", False
    if last.opname.startswith("CALL") and in_system and (called := _chain(steps)) and called[-1] in _PURE - methods:
        names = function.__globals__ | closure_of(function)
        is_variable = any(step.opname in _NAMES[2:] for step in steps if _start(step) == _start(last))
        if not (is_variable and _is_users(names.get(called[0]))):  # the user's own `cross` may well have an effect
            return f"`{called[-1]}` changes nothing, and its result is dropped. Assign it, or loop over it.", False
    return "", True


def _dropped_values(function: Any, in_system: bool, methods: set[str]) -> Iterator[_Finding]:
    steps = instructions_of(function.__code__)
    for index, step in enumerate(steps):
        # The POP_TOP that ends an expression statement has that expression's position; one in a `match` has not.
        if step.opname == "POP_TOP" and not step.is_jump_target and step.positions == steps[index - 1].positions:
            why, may_be_meant = _why_idle(function, steps[:index], in_system, methods)
            if why:
                yield step, f"This line of '{function.__name__}' does nothing. {why}", may_be_meant


def _uncalled_methods(function: Any) -> Iterator[_Finding]:
    """Methods of `ctx` or of a query that a condition tests without calling them."""
    steps = instructions_of(function.__code__)
    for index, (owner, read, use) in enumerate(zip(steps, steps[1:], steps[2:], strict=False)):
        if read.opname == "LOAD_ATTR" and re.match(r"POP_JUMP\w*(TRUE|FALSE)|TO_BOOL|UNARY_NOT", use.opname):
            name = read.argval
            is_count = name == "count" and owner.opname.startswith("CALL") and _QUERIES & {*_chain(steps[: index + 1])}
            if is_count or (loaded_variable(owner) == "ctx" and inspect.isfunction(vars(Context).get(name))):
                yield read, f"The method `{name}` is always true without its call. Write `{name}(...)`.", False


def _default_reads(function: Any) -> Iterator[_Finding]:
    """Parameters that are read from their class. That may be meant beside the current value, or to `set` it back."""
    names = function.__globals__ | closure_of(function)
    for code in codes_in(function.__code__):
        from_class, from_elsewhere = [], set()
        for owner, read in itertools.pairwise(s for s in instructions_of(code) if s.opname != "EXTENDED_ARG"):
            kind: Any = names.get(owner.argval) if owner.opname in ("LOAD_GLOBAL", "LOAD_DEREF") else None
            if read.opname == "LOAD_ATTR" and is_kind(kind, Params):
                from_class += [(owner.argval, read) for field in kind._fields if field.name == read.argval]
            elif read.opname == "LOAD_ATTR" and loaded_variable(owner) not in ("me", "other"):
                from_elsewhere.add(read.argval)
        for cls, read in from_class:
            name = read.argval
            remedy = f"Take `p: {cls}` as an argument, and read `p.{name}`. For the default itself, write "
            remedy += f"`DEFAULT = {cls}.{name}` at the top of the file."
            cause = f"`{cls}.{name}` is the default, which `set` and --set do not change"
            yield read, f"{cause}. {remedy}", name in from_elsewhere or "set" in code.co_names


def _with_helpers(function: Any, own: tuple[type, ...]) -> tuple[list[Any], set[str]]:
    """A function, and the user's functions and methods that it may call; and the names of its archetypes' methods."""
    functions, archetypes = [function], list(own)
    for each in functions:
        named: list[Any] = [*map(each.__globals__.get, each.__code__.co_names), *closure_of(each).values()]
        archetypes += [end for value in named if is_kind(value, Archetype) for end in value._with_ends()]
        methods = [methods_of(kind) for kind in dict.fromkeys(archetypes)]
        named += [function_of(own.get(name)) for own in methods for name in each.__code__.co_names]
        functions += [
            f for f in dict.fromkeys(filter(inspect.isfunction, named)) if f not in functions and _is_users(f)
        ]
    return functions, {name for kind in archetypes for name in methods_of(kind)}


def check_statements(function: Callable[..., Any], in_system: bool, own: tuple[type, ...] = ()) -> None:
    """Check a system, a hook, `setup` or `grid`, with its helpers. `own` are the archetypes that a system runs over."""
    functions, methods = _with_helpers(function, own)
    for each in functions:
        findings = list(_default_reads(each))
        findings += _dropped_values(each, in_system, methods) if in_system or each is function else ()
        findings += _uncalled_methods(each) if in_system else ()
        for step, message, may_be_meant in findings:
            place = Place(each.__code__.co_filename, _start(step)[0] or each.__code__.co_firstlineno)
            if not may_be_meant:
                raise ModelError(located(place, message))
            warn(message, place)


def check_functions(names: dict[str, Any], has_systems: bool) -> None:
    """Among a module's `names`: functions that look like a system or a `setup`, and those that a namesake hides."""
    functions = [value for value in names.values() if inspect.isfunction(value) and value.__globals__ is names]
    has_warned = False
    for function in dict.fromkeys(functions):
        name, place, mark, code = function.__name__, Place.of(function), mark_of(function), function.__code__
        takes_me = code.co_argcount and code.co_varnames[0] == "me"
        if mark:
            if mark.hides and mark.hides not in functions:
                raise ModelError(located(place, _why_hidden(function, mark.hides)))
        elif takes_me and not has_systems:
            if not has_warned:
                warn(f"This module has no system. If '{name}' is meant to be one, put @system above it.", place)
            has_warned = True
        elif takes_me and written_annotations(function).get("return") in (None, "None") and _is_unused(function):
            warn(f"Nothing here calls '{name}'. If it is meant to be a system, put @system above it.", place)
        elif name in (*_MISSPELT_SETUPS, *_POSSIBLE_SETUPS) and "setup" not in names and _is_unused(function):
            message = f"Nothing here calls '{name}'. To have it fill the world, name it `setup`."
            if name in _MISSPELT_SETUPS:
                raise ModelError(located(place, message))
            warn(message, place)


def _why_hidden(function: Callable[..., Any], earlier: Callable[..., Any]) -> str:
    name = function.__code__.co_name
    if earlier.__code__ is not function.__code__:
        return f"'{name}' is also defined in line {Place.of(earlier).line}, so only one would run. Rename one."
    remedy = f"Write `me: A | B`, or give each its own name in the loop, as in `globals()[f'{name}_{{i}}'] = {name}`."
    return f"A loop defines '{name}' again and again, so only the last would run. {remedy}"


def _is_unused(function: Callable[..., Any]) -> bool:
    source = "".join(linecache.getlines(function.__code__.co_filename))
    return len(re.findall(rf"(?<![\w.]){re.escape(function.__name__)}\b", source)) == 1
