"""The commands that list, watch and change running worlds."""

import contextlib
import os
import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..control import client
from ..control.settings import pairs
from ..support.text import as_json, counted, duration, one_line
from .console import console, say, waiting
from .options import Port, Url, existing

Name = Annotated[str, Argument(metavar="NAME", help="The world's name.", show_default=False)]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead.")]

_STATUS_LIMIT_S = 3.0
_ENDING_LIMIT_S = 30.0


def _done(name: str, reply: dict[str, Any], event: str) -> None:
    for warning in reply.get("warnings", ()):
        say(warning, "warning", "yellow")
    print(one_line(f"{name}: {event} at tick {reply['tick']:,}"))


def _statuses() -> list[dict[str, Any]]:
    found = []
    for name, pid in client.running().items():
        try:
            found.append(client.ask(name, "status", _STATUS_LIMIT_S))
        except client.NoAnswer:
            found.append({"name": name, "pid": pid, "state": "silent"})
        except client.NoWorld:
            continue
    return found


def ps(json: AsJson = False) -> None:
    """List your running worlds."""
    statuses = _statuses()
    if json or not statuses:
        print(as_json(statuses) if json else "No world is running. Start one with `tickfence run MODEL --name NAME`.")
        return
    rows = [["NAME", "STATE", "PID", "TICK", "TICKS/S", "ENTITIES", "WORKERS", "UP", "MODULES"]]
    for status in statuses:
        rows.append([one_line(status["name"]), status["state"], str(status["pid"])])
        if "tick" in status:
            modules = [*status["modules"], *(f"(last {name} suspended)" for name in status["suspended"])]
            rows[-1] += [f"{status['tick']:,}", f"{status['rate']:,.1f}", f"{sum(status['archetypes'].values()):,}"]
            rows[-1] += [str(len(status["worker_pids"])), duration(status["uptime_s"]), one_line(" ".join(modules))]
    widths = [max(len(row[column]) for row in rows if column < len(row)) for column in range(len(rows[0]))]
    for row in rows:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False)).rstrip()
        console().print(line, style="dim" if row is rows[0] else "", soft_wrap=True)


def top(name: Name, once: Annotated[bool, Option("--once", help="Print one screen and exit.")] = False) -> None:
    """Watch a world's timings in the terminal."""
    from .top import watch

    with contextlib.suppress(KeyboardInterrupt):
        watch(name, console(), once or not console().is_terminal)


def view(
    name: Name,
    port: Port = 0,
    url: Url = None,
) -> None:
    """Serve a page that shows a world, until Ctrl-C."""
    from ..page.server import serving

    client.ask(name, "status", _STATUS_LIMIT_S)
    with contextlib.suppress(KeyboardInterrupt), serving(name, port, url) as address:
        print(f"Watch it at {address}", flush=True)
        while client.is_running(name):
            time.sleep(1)
        say(f"The world '{name}' has ended.")


def submit(name: Name, module: Annotated[Path, Argument(metavar="MODULE", help="A Python file.")]) -> None:
    """Add a module to a world, or replace its namesake."""
    path = os.path.abspath(existing(module))
    with waiting(f"Compiling {module}"):
        reply = client.ask(name, "submit", path=path)
    parts = ", ".join([*reply["systems"], *reply["hooks"]]) or counted(0, "system")
    _done(name, reply, f"{'replaced' if reply['replaced'] else 'added'} {reply['module']} ({parts})")
    if reply["changes"]:
        print(one_line(reply["changes"]))


def remove(name: Name, module: Annotated[str, Argument(metavar="MODULE", help="A module or a system.")]) -> None:
    """Remove a module or a system from a world."""
    _done(name, client.ask(name, "remove", name=module), f"removed {module}")


def set_(
    name: Name, settings: Annotated[list[str], Argument(metavar="KEY=VALUE...", help="Such as grid.budget_ms=2.")]
) -> None:
    """Change a world's parameters or grid settings."""
    _done(name, client.ask(name, "set", settings=pairs(settings), folder=os.getcwd()), f"set {', '.join(settings)}")


def pause(name: Name) -> None:
    """Hold a world between two ticks."""
    _done(name, client.ask(name, "pause"), "paused")


def resume(name: Name) -> None:
    """Let a paused world go on."""
    _done(name, client.ask(name, "resume"), "resumed")


def stop(name: Name) -> None:
    """End a world's run after its current tick."""
    reply, deadline = client.ask(name, "stop"), time.monotonic() + _ENDING_LIMIT_S
    while reply["ends"] and client.is_running(name) and time.monotonic() < deadline:
        time.sleep(0.02)
    _done(name, reply, "stopped")


def save(name: Name, file: Annotated[Path, Argument(metavar="FILE", help="The checkpoint to write.")]) -> None:
    """Write a checkpoint of a running world."""
    _done(name, client.ask(name, "save", path=os.path.abspath(file)), f"saved {file}")
