"""`@system` and `@every`. Each leaves a mark on a function, and returns the function itself."""

import dataclasses
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from types import FrameType
from typing import Any, TypeVar, overload

from tickfence.errors import ModelError
from .source.late_annotations import pin_annotations
from .source.places import Place, located

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Mark:
    """What the decorators of one function have said. With `@every` alone, it is a hook."""

    is_system: bool = False
    by_system: int | None = None  # the period in `@system(every=...)`
    by_every: int | None = None  # the one in `@every(...)`
    repeat: int = 1
    order: str = ""
    when: str = ""
    scope: dict[str, Any] = field(default_factory=dict)  # for annotations that are still text; see `pin_annotations`
    hides: Any = None  # the system or hook that had its name, earlier in the same file

    @property
    def every(self) -> int:
        return self.by_system or self.by_every or 1


def mark_of(value: Any) -> Mark | None:
    return vars(value).get("_tickfence") if inspect.isfunction(value) else None


def _refuse(frame: FrameType, message: str) -> ModelError:
    return ModelError(located(Place(frame.f_code.co_filename, frame.f_lineno), message))


def _count(value: Any, frame: FrameType, message: str) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise _refuse(frame, message)
    return int(value)


def _name(value: Any, frame: FrameType, message: str) -> str:
    if value is not None and not (isinstance(value, str) and value):
        raise _refuse(frame, message)
    return value or ""


def _marked(function: F, frame: FrameType, **said: Any) -> F:
    if not inspect.isfunction(function):
        remedy = f" For a period, write `@system(every={function})`." if isinstance(function, Integral) else ""
        raise _refuse(frame, f"Only a plain function can be a system or a hook, not {function!r}.{remedy}")
    earlier = frame.f_locals.get(function.__name__)
    hides = mark_of(earlier) and earlier is not function and earlier.__code__ in frame.f_code.co_consts  # type: ignore[union-attr]
    mark = mark_of(function) or Mark()
    scope = pin_annotations(function, mark.scope)
    mark = dataclasses.replace(mark, scope=scope, hides=earlier if hides else None, **said)
    if mark.by_system and mark.by_every and mark.by_system != mark.by_every:
        periods = f"@system(every={mark.by_system}) and @every({mark.by_every})"
        raise _refuse(frame, f"'{function.__name__}' has two periods: {periods}. Keep one.")
    if mark.when and (mark.order or mark.by_system or mark.by_every or mark.repeat > 1):
        other = "order" if mark.order else "repeat" if mark.repeat > 1 else "every"
        cause = f"'{function.__name__}' has both `when` and `{other}`, but a clock alone says when each turn comes"
        again = f"To act again, set the next time: `me.{mark.when} = ctx.time + delay`."
        raise _refuse(frame, f"{cause}. Leave `{other}` out. {again}")
    vars(function)["_tickfence"] = mark
    return function


@overload
def system(function: F) -> F: ...
@overload
def system(
    *, every: int | None = None, repeat: int = 1, order: str | None = None, when: str | None = None
) -> Callable[[F], F]: ...
def system(
    function: Any = ..., *, every: int | None = None, repeat: int = 1, order: str | None = None, when: str | None = None
) -> Any:
    """Run this function, compiled, once per tick for each entity of the archetype of its first argument.

    With `every=5` it runs only when `ctx.tick % 5 == 0`. With `repeat=20` it runs as if written twenty times in a row.
    With an `order`, such as "random", "id" or "-price", entities take turns, and each may change any other. With
    `when="due"`, each takes a turn when the time in that field comes.
    """
    caller = sys._getframe(1)
    wrong = "{0}={1!r} must be a whole number, at least 1, as in `@system({0}=10)`."
    said = {
        "is_system": True,
        "by_system": None if every is None else _count(every, caller, wrong.format("every", every)),
        "repeat": _count(repeat, caller, wrong.format("repeat", repeat)),
        "order": _name(order, caller, f'order={order!r} must be "random", "id" or the name of a field, in quotes.'),
        "when": _name(when, caller, f'when={when!r} must be the name of a field, in quotes, as in when="due".'),
    }
    if function is ...:
        return lambda function: _marked(function, sys._getframe(1), **said)
    return _marked(function, caller, **said)


def every(ticks: int) -> Callable[[F], F]:
    """Run this function, as ordinary Python in the coordinator, after every so many fences.

    Above or below `@system`, it means `@system(every=ticks)`.
    """
    period = _count(ticks, sys._getframe(1), "`every` takes a whole number of ticks, at least 1: write `@every(10)`.")
    return lambda function: _marked(function, sys._getframe(1), by_every=period)
