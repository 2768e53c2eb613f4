"""The client's end of the control socket: find a running world by name, send it a request, and read the reply."""

import contextlib
import json
from typing import Any

from tickfence.errors import ConfigError, TickfenceError, suggest
from . import directory

_CONNECT_S = 5.0
_ERRORS = {kind.__name__: kind for kind in TickfenceError.__subclasses__()}


class NoWorld(ConfigError):
    """No world of that name is running."""


class NoAnswer(TickfenceError):
    """The world is running, and does not answer."""


def running() -> dict[str, int]:
    """The coordinator's pid for each world that is running."""
    return {name: pid for name, pid in directory.listed().items() if is_running(name)}


def is_running(name: str) -> bool:
    try:
        with directory.connect(name, _CONNECT_S) or contextlib.nullcontext() as connection:
            return connection is not None
    except OSError:
        return True  # it listens, and its queue is full


def _unknown(name: str) -> NoWorld:
    names = running()
    remedy = suggest(name, names) if names else "Start one with `tickfence run MODEL --name NAME`."
    return NoWorld(f"No world named '{name}' is running. {remedy}")


def exchange(name: str, request: dict[str, Any], timeout: float | None = None) -> bytes:
    """A world's reply as it was sent."""
    try:
        if (connection := directory.connect(name, _CONNECT_S)) is None:
            raise _unknown(name)
        with connection, connection.makefile("rb") as stream:
            connection.settimeout(timeout)
            connection.sendall(json.dumps(request).encode() + b"\n")
            if reply := stream.read():
                return reply
    except (TimeoutError, BlockingIOError):
        raise NoAnswer(f"The world '{name}' does not answer. Its process may be suspended.") from None
    except ConnectionError:
        pass
    if is_running(name):
        raise NoAnswer(f"The world '{name}' dropped the request: it has too many clients. Try again.")
    raise NoWorld(f"The world '{name}' ended before it answered.")


def ask(name: str, command: str, timeout: float | None = None, /, **fields: Any) -> dict[str, Any]:
    """Have a world carry out a command. If it refuses, its error is raised here."""
    try:
        reply: dict[str, Any] = json.loads(exchange(name, {"command": command, **fields}, timeout).partition(b"\n")[0])
    except ValueError:
        raise NoWorld(f"The world '{name}' ended while it answered.") from None
    if "error" in reply:
        raise _ERRORS.get(reply.get("kind", ""), TickfenceError)(reply["error"])
    return reply
