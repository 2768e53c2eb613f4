"""The commands that only look at a world. Each checks its request on the client's thread, and reads at a fence."""

import contextlib
import dataclasses
import time
from collections.abc import Callable
from types import NoneType
from typing import Any

from tickfence.errors import ConfigError
from ..core.engine import Engine
from ..pictures import replies
from ..state.viewport import Viewport
from .command_queue import CommandQueue, NotNow
from .listener import Reply, Request
from .status import Status

_STATUS_PATIENCE_S = 0.5


def _are_numbers(value: Any, count: int) -> bool:
    return type(value) is list and len(value) == count and all(type(n) in (int, float) and n == n for n in value)


def _is_range(value: Any) -> bool:
    return _are_numbers(value, 2) and -1e300 < value[0] < value[1] < 1e300


def _by_layer(request: Request, key: str, is_valid: Callable[[Any], bool], what: str) -> dict[str, Any]:
    entries = request.get(key, dict, NoneType) or {}
    if not all(map(is_valid, entries.values())):
        raise ConfigError(f"The request's '{key}' must give each layer {what}.")
    return entries


def _viewport(request: Request) -> Viewport:
    if (window := request.get("window", list, NoneType)) is not None and not _are_numbers(window, 4):
        raise ConfigError("The request's window must be four numbers.")
    edges = tuple(min(max(edge, -1e30), 1e30) for edge in window) if window else None
    return Viewport(edges, bool(request.fields.get("cells")), bool(request.fields.get("clusters")))


def _subject(request: Request) -> replies.Subject | None:
    match request.get("subject", dict, NoneType):
        case None:
            return None
        case {"layer": str(layer), "key": [*key]} if key and all(type(n) is int and 0 <= n < 2**63 for n in key):
            return layer, tuple(key)
    raise ConfigError("The request's subject must have a 'layer', and as its 'key' a list of an id or a cell's index.")


class Looking:
    def __init__(self, engine: Engine, queue: CommandQueue) -> None:
        self._engine, self._queue, self._status = engine, queue, Status(engine, queue)

    def status(self, request: Request) -> Reply:
        """The world's status. One in a long tick or a long call still answers, with what its last fence showed."""
        since, deadline = request.get("since", int, NoneType), time.monotonic() + _STATUS_PATIENCE_S
        with contextlib.suppress(NotNow):
            self._queue.peek(self._status.refresh, lambda: time.monotonic() > deadline)
        return self._status.read(since)

    def picture(self, request: Request) -> Reply:
        viewport = dataclasses.replace(
            _viewport(request),
            colours=_by_layer(request, "colours", lambda value: type(value) is str, "a field's name"),
            switches=_by_layer(request, "switches", lambda value: type(value) is bool, "true or false"),
            slices=_by_layer(request, "slices", lambda value: type(value) is int, "a whole number"),
        )
        pins = _by_layer(request, "pins", _is_range, "two finite numbers, the lower one first")
        pins = {layer: (float(low), float(high)) for layer, (low, high) in pins.items()}
        asked = viewport, request.get("space", str, NoneType), pins, _subject(request)
        return self._queue.read(lambda: replies.picture(self._engine, *asked), request.is_abandoned)

    def history(self, request: Request) -> Reply:
        asked = request.get("after", int, NoneType) or 0, request.get("edition", str, NoneType)
        restarter = self._queue.restarter
        return self._queue.peek(
            lambda: replies.history(self._engine, *asked) | {"run": restarter.count}, request.is_abandoned
        )

    def ending(self, request: Request) -> Reply:
        """Wait a while for the world to end. A viewer that has then fetched all that it wants asks with `leaving`."""
        viewer, audience = request.get("viewer", str), self._queue.audience
        if request.get("leaving", bool, NoneType):
            audience.leave(viewer)
            return {"ending": audience.ending}
        return {"ending": audience.await_ending(viewer)}
