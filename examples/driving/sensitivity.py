"""Which kind of contact decides an epidemic's size? A Latin hypercube over `contagion.py`. Run it with Python."""

from pathlib import Path

import pyarrow as pa
from scipy import stats

from tickfence import sweep

RANGES = {"home": (0.01, 0.2), "school": (0, 0.003), "friend": (0, 0.04), "stranger": (0, 0.04)}


def influence(points: int = 200, people: int = 5_000) -> dict[str, float]:
    """The rank correlation of each hazard with the final size."""
    sample = stats.qmc.scale(
        stats.qmc.LatinHypercube(len(RANGES), seed=0).random(points), *zip(*RANGES.values(), strict=True)
    )
    design = pa.table({**dict(zip(RANGES, sample.T, strict=True)), "people": [people] * points})
    runs = sweep(Path(__file__).parents[1] / "contagion.py", design, ticks=200)
    return {name: stats.spearmanr(runs[name], runs["Census.recovered"]).statistic for name in RANGES}


if __name__ == "__main__":
    for name, correlation in influence().items():
        print(f"{name:10}{correlation:6.2f}")
