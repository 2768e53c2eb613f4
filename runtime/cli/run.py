"""`tickfence run`: its flags. `running.py` does the work."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .options import Model, Settings
from .running import Launch, RunOptions, Watching, run_model


def run(
    model: Model,
    ticks: Annotated[
        int | None, Option(min=0, metavar="N", help="Stop at this tick. Without it, run until stopped.")
    ] = None,
    workers: Annotated[
        int | None, Option(min=0, metavar="N", help="Worker processes; 0 for none. [default: one per core]")
    ] = None,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="The seed of every random draw. [default: 0]")] = None,
    settings: Settings = None,
    tick_timeout: Annotated[float | None, Option(metavar="S", help="Fail a tick that takes more seconds.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="Let other terminals reach the world.")] = None,
    hz: Annotated[float | None, Option(metavar="N", help="Run this many ticks a second.")] = None,
    view: Annotated[bool, Option("--view", help="Serve a page that shows the world.")] = False,
    trace: Annotated[Path | None, Option(metavar="FILE", help="Write a trace for Perfetto.")] = None,
    metrics: Annotated[
        int | None, Option(min=0, max=65535, metavar="PORT", help="Serve Prometheus metrics; 0 picks a port.")
    ] = None,
    debug: Annotated[bool, Option("--debug", help="Run systems as plain Python, for print and pdb.")] = False,
    load: Annotated[
        list[str] | None, Option(metavar="ARCHETYPE=FILE", help="Spawn the rows of a CSV or Parquet file.")
    ] = None,
    record: Annotated[Path | None, Option(metavar="DIR", help="Record the run as Parquet files.")] = None,
    every: Annotated[int | None, Option(min=1, metavar="N", help="Record every Nth tick. [default: 1]")] = None,
    checkpoint: Annotated[Path | None, Option(metavar="FILE", help="Save the world when the run ends.")] = None,
    checkpoint_every: Annotated[int | None, Option(min=1, metavar="N", help="Also save every N ticks.")] = None,
    resume: Annotated[Path | None, Option(metavar="FILE", help="Go on from a checkpoint.")] = None,
) -> None:
    """Run a model, and print the time of each system and phase."""
    given = {"workers": workers, "seed": seed, "tick_timeout": tick_timeout, "name": name, "debug": debug}
    options = {key: value for key, value in given.items() if value is not None}
    run_model(
        Launch(model, settings or [], options, load or [], resume),
        RunOptions(ticks, hz, as_json, record, every, checkpoint, checkpoint_every),
        Watching(view, trace, metrics),
    )
