"""The terminal: results go to standard output, and all else to standard error, never as markup."""

import contextlib
import functools
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TextIO

from tickfence.model.source.places import is_library, is_ours
from ..control.command_queue import CommandQueue
from ..core.engine import Engine
from ..support.text import printable

if TYPE_CHECKING:
    from rich.console import Console

_REFRESHES_PER_SECOND = 4


@functools.cache
def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(message: object, label: str = "", style: str = "") -> None:
    """Print a line on standard error. It is not wrapped, so that paths and addresses stay whole."""
    from rich.text import Text

    text = Text.assemble((f"{label}: " if label else "", style), printable(message))
    console(stderr=True).print(text, soft_wrap=True)


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "warning" if record.levelno >= logging.WARNING else "", "bold yellow")


def _show_warning(message: Any, category: Any, filename: str, lineno: int, *_: Any, **__: Any) -> None:
    place = "" if is_ours(filename) or is_library(filename) or filename == sys.argv[0] else f"{filename}:{lineno}: "
    say(f"{place}{message}", "warning", "yellow")


def show_events() -> None:
    """From now on, print warnings and the run's log as plain sentences."""
    logger = logging.getLogger("tickfence")
    logger.handlers, logger.propagate = [_Lines()], False
    logger.setLevel(logging.INFO)
    warnings.showwarning = _show_warning


@contextlib.contextmanager
def reserved_stdout() -> Iterator[TextIO]:
    """Standard output for the caller alone. What a model prints, in any process, goes to standard error."""
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w") as own:
        os.dup2(2, 1)
        try:
            yield own
        finally:
            sys.stdout.flush()
            os.dup2(own.fileno(), 1)


def _live(draw: Any) -> contextlib.AbstractContextManager[Any]:
    from rich.live import Live

    return Live(
        console=console(stderr=True),
        get_renderable=draw,
        refresh_per_second=_REFRESHES_PER_SECOND,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )


def waiting(doing: str, shown: bool = True) -> contextlib.AbstractContextManager[None]:
    """A spinner, on a terminal only: a pipe or a file gets none of it."""
    if not (shown and sys.stderr.isatty()):
        return contextlib.nullcontext()
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots", Text(printable(doing)), speed=0.3)
    return _live(lambda: spinner)


def progress(engine: Engine, last_tick: int | None, shown: bool) -> contextlib.AbstractContextManager[None]:
    """A run's bar, on a terminal only. Its own thread reads the tick number, so a tick does nothing for it."""
    if not (shown and sys.stderr.isatty()):
        return contextlib.nullcontext()
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

    bar = Progress(
        TextColumn("{task.description}"),
        BarColumn(bar_width=24),
        TimeElapsedColumn() if last_tick is None else TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", style="dim"),
        speed_estimate_period=3,
    )
    task = bar.add_task("", total=last_tick, completed=engine.shared.tick, note="")

    def draw() -> Any:
        tick, rate = engine.shared.tick, bar.tasks[0].speed
        note = f"{rate:,.1f} ticks/s" if rate else ""
        if engine.stopped:
            note = "finishing; Ctrl-C abandons the tick"
        elif isinstance(engine.driver, CommandQueue) and engine.driver.paused:
            note = "paused"
        elif last_tick is None:
            note += "  Ctrl-C stops"
        goal = "" if last_tick is None else f" of {last_tick:,}"
        bar.update(task, completed=tick, description=f"tick {tick:,}{goal}", note=note)
        return bar.get_renderable()

    return _live(draw)
