"""Lets another thread read a world while its program is in none of the world's methods."""

import contextlib
import functools
import inspect
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

C = TypeVar("C", bound=type)


class Gate:
    """The program enters with `with`. It waits for a reader, and never for another of its own calls."""

    def __init__(self, host: Any) -> None:
        self._host, self._calls = weakref.ref(host), 0
        self.lock = threading.RLock()

    def __enter__(self) -> None:
        with self.lock:
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        self._calls -= 1

    @contextlib.contextmanager
    def holding(self) -> Iterator[bool]:
        """Keep the program out, and say whether it is. The world is held too, or a collection could close it."""
        host = self._host()
        with self.lock:
            yield host is not None and not self._calls


def _through_gate(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        with self._gate:
            return method(self, *args, **kwargs)

    return call


def gated(cls: C) -> C:
    """Have each public method of a class enter its object's `_gate`."""
    for name, member in list(vars(cls).items()):
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(cls, name, _through_gate(member))
    return cls
