"""The long run of both generators: `make generated ARGS="--bodies 2000 --edits 200 --seed 0"`."""

import argparse
import sys
import tempfile
from pathlib import Path

from . import arithmetic, edits

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--bodies", type=int, default=2000)
parser.add_argument("--edits", type=int, default=200)
parser.add_argument("--seed", type=int, default=0, help="of the first system; each later one takes the next")
options, faults = parser.parse_args(), 0
with tempfile.TemporaryDirectory() as folder:
    for done in range(0, options.bodies, arithmetic.PER_SYSTEM):
        seed, count = options.seed + done // arithmetic.PER_SYSTEM, min(arithmetic.PER_SYSTEM, options.bodies - done)
        found = arithmetic.differences(Path(folder), seed, count)
        faults += len(found)
        print(*found, f"{done + count} bodies, {faults} differ", sep="\n", flush=True)
    for seed in range(options.seed, options.seed + options.edits):
        if stale := edits.stale(Path(folder), seed):
            faults += 1
            print(stale, flush=True)
print(f"{options.bodies} bodies and {options.edits} edits: {faults} faults")
sys.exit(faults > 0)
