"""What a terminal shows while a run is under way. A pipe or a file gets none of it."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from ..control.command_queue import CommandQueue
from ..engine import Engine
from ..monitor.text import printable
from .console import console

_REFRESHES_PER_SECOND = 4


@contextlib.contextmanager
def _live(draw: Any) -> Iterator[None]:
    from rich.live import Live

    with Live(
        console=console(stderr=True),
        get_renderable=draw,
        refresh_per_second=_REFRESHES_PER_SECOND,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ):
        yield


def waiting(doing: str, shown: bool = True) -> contextlib.AbstractContextManager[None]:
    if not (shown and sys.stderr.isatty()):
        return contextlib.nullcontext()
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots", Text(printable(doing)), speed=0.3)
    return _live(lambda: spinner)


def progress(engine: Engine, last_tick: int | None, shown: bool) -> contextlib.AbstractContextManager[None]:
    """The bar's own thread reads the tick number, so a tick does nothing for it."""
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
