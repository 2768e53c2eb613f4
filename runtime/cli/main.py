"""The `tickfence` command."""

import sys
from typing import Annotated

import typer

from ...shm_layout.errors import ConfigError, ModelError, TickfenceError
from . import check, run
from .console import say, show_events

FAILED, WRONG_CALL = 1, 2

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (run.run, check.check):
    app.command()(command)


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
    try:
        app(prog_name="tickfence")
    except TickfenceError as error:
        say(error, "error", "bold red")
        sys.exit(WRONG_CALL if isinstance(error, ConfigError) and not isinstance(error, ModelError) else FAILED)
