"""Each shuffle against numpy, and the code for AVX-512 against the code for a processor without it."""

import json

import numpy as np
import pytest

from tests.conftest import ROOT
from tickfence import World
from tickfence.kernel import Const, Ptr, f32, i32, kernel, machine, ops, u8
from tickfence.kernel.shuffles import packing_width, pick
from tickfence.shm_layout.basics import append_chosen, append_rows, low_bits

FLOCK = ROOT / "examples" / "flock.py"


@kernel
def keep(width: Const[int], values: Ptr[f32], mask: int, kept: Ptr[f32], rows: Ptr[i32]) -> int:
    count = 0
    for at in range(0, 64, width):
        append_chosen(kept + count, ops.load(values + at, width), mask >> at & low_bits(width))
        count += append_rows(rows + count, at, mask >> at & low_bits(width), width)
    return count


@kernel
def pick_both(width: Const[int], slots: Ptr[u8], floats: Ptr[f32], wholes: Ptr[int]) -> None:
    ops.store(floats + 64, pick(floats, slots, width))
    ops.store(wholes + 64, pick(wholes, slots, width))


@pytest.mark.parametrize("width", sorted({8, packing_width()}))
@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.9, 1])
def test_chosen_lanes_are_packed_in_order(width, share):
    rng = np.random.default_rng(1)
    values, chosen = rng.random(64, np.float32), np.flatnonzero(rng.random(64) < share)
    kept, rows = np.zeros(80, np.float32), np.zeros(80, np.int32)
    count = keep(width, values, sum(1 << int(slot) for slot in chosen), kept, rows)
    assert (kept[:count].tolist(), rows[:count].tolist()) == (values[chosen].tolist(), chosen.tolist())


@pytest.mark.parametrize("width", [4, 8, 16])
def test_lanes_are_picked_from_any_slot(width):
    rng = np.random.default_rng(2)
    floats, wholes = rng.random(64 + width, np.float32), rng.integers(-(2**62), 2**62, 64 + width)
    for slots in rng.permutation(64).astype(np.uint8).reshape(-1, width):
        pick_both(width, slots, floats, wholes)
        assert (floats[64:].tolist(), wholes[64:].tolist()) == (floats[slots].tolist(), wholes[slots].tolist())


@pytest.mark.skipif(not machine.has_feature("avx512f"), reason="this processor has no AVX-512 to mask off")
def test_the_flock_is_the_same_with_avx512_masked_off(run_python):
    params = {"count": 5_000, "size": 50}
    features = machine.host()[1].replace("+avx512", "-avx512")
    options = ["--ticks=40", "--seed=1", "--workers=0", "--json", *(f"--set={k}={v}" for k, v in params.items())]
    masked = run_python("-m", "tickfence", "run", FLOCK, *options, NUMBA_CPU_FEATURES=features)
    assert masked.returncode == 0, masked.stderr
    with World.load(FLOCK, params=params, seed=1, workers=0) as world:
        world.step(40)
        assert world.digest() == json.loads(masked.stdout)["digest"]
