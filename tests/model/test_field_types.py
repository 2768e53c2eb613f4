"""A field type's columns, and a reduction that the engine has never heard of."""

import numpy as np
import pytest

from tickfence import Archetype, Totals, Vec3, World, system
from tickfence.kernel import inline
from tickfence.kernel.ops import greatest
from tickfence.model.field_types import FIELD_TYPES, TOTAL_TYPES
from tickfence.shm_layout.storage.reduction import Reduction
from tickfence.shm_layout.storage.schema import FieldType

FLOOR = -1000


class Largest:
    """The annotation of a total that keeps the greatest of the entities' subtotals."""


class Diver(Archetype):
    depth: int


@inline
def larger(left, right):
    return max(left, right)


@pytest.mark.parametrize("kind", [FIELD_TYPES[int], FIELD_TYPES[Vec3], FieldType("matrix", float, (2, 3))], ids=str)
@pytest.mark.parametrize("count", [0, 4])
def test_rows_become_a_column_for_each_number_and_come_back(kind, count):
    rows = np.random.default_rng(0).integers(0, 99, (count, *kind.shape))
    columns = kind.to_columns(rows)
    assert columns.tolist() == [[row[index] for row in rows] for index in np.ndindex(kind.shape)]
    assert np.array_equal(kind.from_columns(list(columns)), rows)


@pytest.mark.parametrize(("lanes", "options"), [("8", {"workers": 2}), ("0", {}), ("0", {"debug": True})])
def test_a_total_follows_its_types_reduction(new_world, monkeypatch, tmp_path, lanes, options):
    """Every subtotal is negative, so a zero left anywhere in place of the identity would win."""
    reduction = Reduction("LARGEST", lambda scalar: FLOOR, larger, greatest)
    monkeypatch.setitem(TOTAL_TYPES, Largest, FieldType("Largest", int, reduction=reduction))
    monkeypatch.setenv("TICKFENCE_LANES", lanes)

    class Record(Totals):
        deepest: Largest

    @system
    def dive(me: Diver, record: Record):
        record.deepest += me.depth

    world, depths = new_world(**options), np.random.default_rng(1).integers(0, 900, 150)
    world.step()
    world.submit(dive)
    world.spawn(Diver, depth=depths)
    assert world.step().totals == {"Record.deepest": FLOOR + depths.max()}
    world.save(tmp_path / "saved")
    with World.restore(tmp_path / "saved", workers=0) as restored:
        assert restored.history()["Record.deepest"].tolist() == [FLOOR, FLOOR + depths.max()]
