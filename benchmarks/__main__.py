"""The command line: `python -m benchmarks [name ...] [--quick]`."""

import argparse
import sys
from importlib import import_module

import numba

from benchmarks.harness import CORES, BenchmarkError
from benchmarks.tables import show_machine

OTHERS = (
    "flock",
    "circles",
    "melt",
    "evacuation",
    "planet",
    "scaling",
    "fence",
    "startup",
    "small",
    "cruise",
    "tuning",
    "queries",
    "bullets",
    "models_vs_mesa",
    "wealth",
    "churn",
    "schedules",
    "draws",
    "values",
    "rasters",
    "links",
    "driving",
    "loops",
    "cliffs",
    "data",
    "live",
    "watching",
    "survive",
    "release",
)
NAMES = ("headline", *OTHERS)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time Tickfence beside its rivals.")
    parser.add_argument("names", nargs="*", metavar="name", help=f"{', '.join(NAMES)} or all (default: headline)")
    parser.add_argument("--quick", action="store_true", help="small, short runs: a smoke test, not a measurement")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in (*NAMES, "all")]:
        parser.error(f"no benchmark is named {unknown[0]!r}; choose from {', '.join(NAMES)} or all")

    numba.set_num_threads(CORES)
    show_machine()
    for name in NAMES if "all" in args.names else args.names or ["headline"]:
        try:
            import_module(f"benchmarks.{name}").main(quick=args.quick)
        except BenchmarkError as error:
            sys.exit(f"{name}: {error}")


if __name__ == "__main__":
    main()
