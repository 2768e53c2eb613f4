"""The wall time of a command that runs a model: with an empty cache, with a full one, and after an edit."""

import os
import subprocess
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.support.duels import run_from_command_line
from benchmarks.support.harness import BenchmarkError, seconds
from benchmarks.support.tables import show
from benchmarks.support.worlds import ROOT

TICKS = {"flock": 200, "wolf_sheep": 1, "contagion": 1}  # the first is `make demo`


def _edited(source: str) -> str:
    """With one more line in its first system."""
    head, mark, rest = source.partition("@system")
    return head + mark + rest.replace(") -> None:\n", ") -> None:\n    _ = 1\n", 1)


def _run(model: Path, ticks: int) -> None:
    command = sys.executable, "-m", "tickfence", "run", str(model), "--ticks", str(ticks), "--json"
    env = {**os.environ, "TICKFENCE_CACHE": str(model.with_name("cache"))}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchmarkError(f"`{' '.join(command)}` exited with status {done.returncode}:\n{done.stderr}")


def _times(name: str) -> list[float]:
    source, times = (ROOT / "examples" / f"{name}.py").read_text(), []
    with TemporaryDirectory() as folder:
        for text in (source, source, f"# A comment.\n{source}", _edited(source)):
            (model := Path(folder, f"{name}.py")).write_text(text)
            times.append(seconds(partial(_run, model, TICKS[name])))
    return times


def main(*, quick: bool, names: Iterable[str] = TICKS) -> None:
    rows = []
    for name in list(names)[: 1 if quick else None]:
        runs = [_times(name) for _ in range(1 if quick else 3)]
        rows.append((name, *(f"{median(times):.2f}" for times in zip(*runs, strict=True))))
    show("seconds from launch to exit", ("", "empty cache", "full cache", "a comment added", "a line changed"), rows)


if __name__ == "__main__":
    run_from_command_line(main, TICKS)
