"""The kernel language and each of its operations, against numpy and plain Python."""

import numpy as np
import pytest

from tickfence.kernel import F32x4, Ptr, Struct, f32, i32, inline, kernel, ops, struct, u8
from tickfence.shm_layout.basics import low_bits, set_bits
from tickfence.shm_layout.hashmap import erase, lookup_all, put
from tickfence.shm_layout.sorting import sort_pairs, split_into_groups
from tickfence.shm_layout.structs import Map


@struct
class Sample(Struct):
    small: u8
    medium: i32
    corner: F32x4
    counter: int


@kernel
def vector_facts(values: Ptr[f32], limit: f32, floats: Ptr[f32]) -> int:
    lanes = ops.load(values, 64)
    mask = ops.bits(lanes < limit)
    floats[0], floats[1], floats[2] = ops.least(lanes), ops.greatest(lanes), ops.total(lanes)
    floats[3] = ops.greatest(ops.select(ops.lanes_of(mask, 64), lanes, -9.0))
    floats[4] = ops.greatest(ops.select(ops.lanes_of(mask, 8), ops.load(values, 8), -9.0))
    floats[5] = ops.total(ops.floor(lanes) + ops.ceil(lanes) + ops.rint(lanes))
    floats[6] = ops.sqrt(abs(ops.pack((values[0], values[1]), f32)))[1]
    return mask


@kernel
def bit_facts(mask: int, out: Ptr[int]) -> None:
    out[0], out[1], out[2], out[3] = ops.popcount(mask), ops.lowest_bit(mask), ops.bit_length(mask), mask >> 60
    out[4], out[5], out[6] = 0, low_bits(8), ops.reinterpret(1.5, int)
    for slot in set_bits(mask):
        if slot == 3:
            continue
        if slot > 50:
            break
        out[4] += slot


@inline
def sign_and_size(value):
    if value < 0:
        return -1, -value
    return 1, value


@kernel
def touch(sample: Sample, amount: int) -> int:
    sign, size = sign_and_size(sample.medium)
    sample.small, sample.medium = sample.small + 1, sign * (size + 1)
    sample.corner = min(sample.corner, 2.0)
    before = ops.atomic_add(ops.field(sample, "counter"), amount)
    return before * 1000 + ops.atomic_load(ops.field(sample, "counter")) + ops.call_c("labs", int, -sample.small)


@kernel
def split(items: Ptr[F32x4], count: int, groups: int) -> None:
    split_into_groups(items, count, groups)


@kernel
def truncates(value: float, out: Ptr[int]) -> None:
    out[0] = value


@pytest.mark.parametrize("seed", range(5))
def test_vector_operations_equal_numpy(seed):
    values = (np.random.default_rng(seed).integers(-64, 64, 64) / 8).astype(np.float32)
    floats, below = np.zeros(7, np.float32), values < 0.5
    mask = vector_facts(values, 0.5, floats)
    assert [bool(mask >> slot & 1) for slot in range(64)] == below.tolist()
    rounded = (np.floor(values) + np.ceil(values) + np.rint(values)).sum()
    first = values[:8][below[:8]].max(initial=-9)
    expected = [values.min(), values.max(), values.sum(), values[below].max(), first, rounded, np.sqrt(abs(values[1]))]
    assert floats.tolist() == expected


@pytest.mark.parametrize("mask", [0, 1, 0b101100, 2**63 + 2**40 + 8, 2**64 - 1])
def test_bit_operations_equal_python_and_shifts_are_logical(mask):
    out, slots = np.zeros(7, np.int64), [slot for slot in range(64) if mask >> slot & 1]
    bit_facts(mask, out)
    visited = sum(slot for slot in slots if slot != 3 and slot <= 50)
    pattern = np.float64(1.5).view(np.int64)
    assert out.tolist() == [len(slots), min(slots, default=64), mask.bit_length(), mask >> 60, visited, 255, pattern]


def test_python_and_kernels_share_a_struct():
    sample = Sample(small=200, medium=-7, corner=(1, 2, 3, 4), counter=5)
    assert touch(sample, 2) == 5 * 1000 + 7 + 201
    assert (sample.small, sample.medium, sample.corner[:], sample.counter) == (201, -8, [1, 2, 2, 2], 7)


def test_a_float_does_not_become_an_integer_silently():
    with pytest.raises(TypeError, match=r"needs int\(\)"):
        truncates(1.5, np.zeros(1, np.int64))


@pytest.mark.parametrize(("count", "span"), [(0, 1), (20, 5), (5_000, 7), (5_000, 2**62), (70_000, 1_000)])
def test_sorting_pairs_is_stable(count, span):
    keys = np.random.default_rng(count).integers(0, span, count)
    pairs = np.column_stack([keys, np.arange(count)])
    sort_pairs(pairs, np.empty_like(pairs), count)
    assert pairs[:, 1].tolist() == np.argsort(keys, kind="stable").tolist()


def test_the_map_equals_a_dict_under_churn():
    rng, entries, known = np.random.default_rng(0), np.zeros((256, 2), np.int64), {}
    table, keys, found = Map(entries.ctypes.data, 256, 56, 0), np.arange(400), np.zeros(400, np.int64)
    for step, key in enumerate(rng.integers(0, 400, 3_000).tolist()):
        if key in known:
            erase(table, key)
            del known[key]
        elif len(known) < 200:
            put(table, key, step)
            known[key] = step
        lookup_all(table, keys, found, 400)
        assert found.tolist() == [known.get(key, -1) for key in range(400)]


def test_splitting_separates_groups_and_survives_coincident_points():
    items = np.zeros((256, 4), np.float32)
    items[:, 0], items[:, 3] = np.random.default_rng(1).permutation(256) // 64, np.arange(256)
    split(items, 256, 8)
    assert items[:, 0].tolist() == (np.arange(256) // 64).tolist()
    assert sorted(items[:, 3]) == list(range(256))
