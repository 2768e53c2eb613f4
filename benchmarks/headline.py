"""The README's table and chart: the flock, circles and the planet, each beside its fastest rival."""

from matplotlib.figure import Figure

from benchmarks import circles, flock, planet
from benchmarks.harness import CORES, OURS, Result
from benchmarks.worlds import ROOT

CHART = ROOT / "build" / "speed.png"
OUR_COLOUR, RIVAL_COLOUR = "#0b7a75", "#b8bec4"


def main(*, quick: bool) -> None:
    results = [*flock.results(quick=quick), circles.result(quick=quick), planet.result(quick=quick)]
    results = [result for result in results if result.count > flock.MESA_COUNT]
    print("| workload | entities | Tickfence | fastest rival | | speed-up |\n|---|--:|--:|---|--:|--:|")
    for result in results:
        name, theirs, ours = *_best_rival(result), result.times[OURS]
        cells = (result.label, f"{result.count:,}", _ms(ours), name, _ms(theirs), f"{theirs / ours:.1f}×")  # noqa: RUF001
        print(f"| {' | '.join(cells)} |")
    _draw(results)
    print(f"\nThe chart is in {CHART.relative_to(ROOT)}.")


def _best_rival(result: Result) -> tuple[str, float]:
    return min(((name, time) for name, time in result.times.items() if name != OURS), key=lambda rival: rival[1])


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.1f} ms"


def _draw(results: list[Result]) -> None:
    """Each pair of bars is scaled to its rival, since the workloads' own times differ a hundredfold."""
    figure = Figure(figsize=(8.5, 0.55 * len(results) + 0.7), layout="constrained")
    axes = figure.subplots()
    for row, result in enumerate(results):
        (name, theirs), ours = _best_rival(result), result.times[OURS]
        for offset, time, label, colour in ((-0.2, ours, "Tickfence", OUR_COLOUR), (0.2, theirs, name, RIVAL_COLOUR)):
            bar = axes.barh(row + offset, time / theirs, height=0.38, color=colour)
            axes.bar_label(bar, [f"{_ms(time)}  {label}"], padding=4, fontsize=8.5)
    axes.set_yticks(range(len(results)), [f"{result.label}\n{result.count:,}" for result in results], fontsize=9)
    axes.set(xticks=[], xlim=(0, 1.6), ylim=(len(results) - 0.5, -0.5))
    axes.set_title(f"One whole tick on {CORES} cores (shorter is faster)", loc="left", fontsize=11)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    CHART.parent.mkdir(exist_ok=True)
    figure.savefig(CHART, dpi=110, metadata={"Software": None})
