"""How results are printed."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.support.harness import CORES, OURS

PACKAGES = ("tickfence", "numpy", "numba", "scipy", "warp-lang", "mesa", "shapely", "rtree", "simpy", "EoN")

console = Console(highlight=False, markup=False)


def show(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A table whose first column is a label and whose others are figures."""
    table = Table(box=box.SIMPLE_HEAD)
    for column, header in enumerate(headers):
        table.add_column(header, justify="right" if column else "left")
    for row in rows:
        table.add_row(*row)
    console.print(title, style="bold")
    console.print(table)


def show_race(title: str, times: Mapping[str, float], count: int, baseline: str = OURS) -> None:
    """The result of a race over `count` entities. A ratio above 1 is slower than `baseline`."""
    rows = [(name, ns_each(time, count), ms(time), ratio(time, times[baseline])) for name, time in times.items()]
    show(title, ("", "ns per entity", "ms per tick", f"time / {baseline}"), rows)


def machine() -> str:
    models = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    cpu = models[0].partition(":")[2].strip() if models else platform.machine()
    versions = [f"{name} {found.version}" for name in PACKAGES if (found := _distribution(name))]
    return f"{cpu}, {CORES} cores; Python {platform.python_version()}, {', '.join(versions)}"


def show_machine() -> None:
    console.print(f"{machine()}\n")


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.3f}"


def ns_each(seconds: float, count: int) -> str:
    return f"{seconds * 1e9 / count:,.1f}"


def ratio(value: float, baseline: float) -> str:
    return f"{value / baseline:,.2f}x"


def _distribution(name: str) -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=name)), None)
