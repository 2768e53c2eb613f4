"""The entry point: it registers the commands, and turns an error into a message and an exit status."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from tickfence.errors import ConfigError, ModelError, TickfenceError
from . import check, new, remote, run, sweep
from .console import say, show_events

FAILED, WRONG_CALL = 1, 2

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
_WATCHING = (remote.ps, remote.top, remote.view)
_CHANGING = (remote.submit, remote.remove, remote.set_, remote.pause, remote.resume, remote.stop, remote.save)
for command in (new.new, check.check, run.run, sweep.sweep, *_WATCHING, *_CHANGING):
    app.command(command.__name__.rstrip("_"))(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tickfence {version('tickfence')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run simulations on every core, and watch and change them as they go."""


def main() -> None:
    show_events()
    atexit.register(gc.freeze)  # or Python would end by collecting all that numba has made
    try:
        app(prog_name="tickfence")
    except TickfenceError as error:
        say(error, "error", "bold red")
        sys.exit(WRONG_CALL if isinstance(error, ConfigError) and not isinstance(error, ModelError) else FAILED)
