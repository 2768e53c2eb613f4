"""The terminal: results go to standard output, and all else to standard error, never as markup."""

import contextlib
import functools
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TextIO

from ..monitor.text import printable

if TYPE_CHECKING:
    from rich.console import Console


@functools.cache
def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(message: object, label: str = "", style: str = "") -> None:
    """A line on standard error. It is not wrapped, so that paths and addresses stay whole."""
    from rich.text import Text

    text = Text.assemble((f"{label}: " if label else "", style), printable(message))
    console(stderr=True).print(text, soft_wrap=True)


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "warning" if record.levelno >= logging.WARNING else "", "bold yellow")


def _show_warning(message: Any, category: Any, filename: str, lineno: int, *_: Any, **__: Any) -> None:
    from tickfence.model.places import is_library, is_ours

    say(
        message if is_ours(filename) or is_library(filename) else f"{filename}:{lineno}: {message}", "warning", "yellow"
    )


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
