"""Arrays from Python, in tables and files, and as text."""

import csv

import numpy as np
import pyarrow as pa
import pytest

from tickfence import Archetype, Array, ConfigError, Params, Vec2, u8
from tickfence.runtime.control.settings import as_text, parsed
from tickfence.runtime.modules.parameters import Values
from .test_arrays import Mood


class Crate(Archetype):
    bag: Array[u8] = Array([1, 2, 3])
    path: Array[Vec2] = Array.zeros(2)
    moods: Array[Mood] = Array.zeros(1)


class Knobs(Params):
    row: Array[float] = Array([1.0])
    matrix: Array[int] = Array([[1]])
    moods: Array[Mood] = Array.zeros(1)
    winds: Array[Vec2] = Array.zeros(1)
    flags: Array[bool] = Array.zeros(1)


def test_a_table_has_a_column_for_each_number_and_loads_again(new_world):
    world, path = new_world(), np.arange(8).reshape(2, 2, 2)
    world.spawn(Crate, path=path, moods=[["ANGRY"], ["CALM"]])
    table = world.table(Crate).drop_columns("id")
    assert table.column_names == ["bag_0", "bag_1", "bag_2", "path_0_x", "path_0_y", "path_1_x", "path_1_y", "moods_0"]
    assert table["moods_0"].to_pylist() == ["ANGRY", "CALM"] and table["path_1_x"].to_pylist() == [2, 6]
    world.spawn_from(Crate, table)
    world.spawn_from(Crate, {"path": path, "moods": [["ANGRY"], ["CALM"]]})
    world.spawn_from(Crate, pa.table({"path": path.tolist(), "moods": [[5], [2]], "bag": [[1, 2, 3], None]}))
    for name in ("bag", "path", "moods"):
        values = world.read(Crate)[name]
        np.testing.assert_array_equal(values, np.concatenate([values[:2]] * 4))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("bag_0,bag_1\n1,2\n", r"shape \(2,\), but Crate.bag has shape \(3,\). There is no column 'bag_2'"),
        ("bag_0,bag_1,bag_2,bag_3\n1,2,3,4\n", r"shape \(4,\), but Crate.bag has shape \(3,\)"),
        ("bag_1,bag_2,bag_3\n1,2,3\n", "There is no column 'bag_0'"),
        ("bag_0,bag_1,bag_2\n1,2,300\n", "column 'bag_2' is 300"),
        ({"bag": np.zeros((5, 2))}, r"has shape \(2,\), but 'bag' takes shape \(3,\)"),
        ({"path": np.zeros((5, 4))}, r"has shape \(4,\), but 'path' takes shape \(2, 2\)"),
    ],
)
def test_a_source_of_another_shape_is_refused(new_world, write_file, source, message):
    world = new_world()
    with pytest.raises(ConfigError, match=message):
        world.spawn_from(Crate, write_file("crates.csv", source) if isinstance(source, str) else source)
    assert world.count(Crate) == 0


def test_spawn_and_write_refuse_another_shape(new_world):
    world = new_world()
    with pytest.raises(ConfigError, match=r"given shape \(4, 2\). Give \(3,\) for all rows or \(n, 3\)"):
        world.spawn(Crate, bag=np.zeros((4, 2)))
    with pytest.raises(ConfigError, match=r"Crate.bag\[2\] in row 1 is 256"):
        world.write(Crate, world.spawn(Crate, 2), bag=[[0, 0, 0], [0, 0, 256]])
    assert world.read(Crate)["bag"].tolist() == [[1, 2, 3]] * 2


@pytest.fixture
def knobs():
    values = Values()
    values.declare(Knobs)
    return values


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("row", "1,2.5, 3e2", [1, 2.5, 300]),
        ("row", "4", [4]),
        ("row", " [4, 5,] ", [4, 5]),
        ("row", "[]", []),
        ("matrix", "[[1,2],[3,4]]", [[1, 2], [3, 4]]),
        ("matrix", "1,2;3,4", [[1, 2], [3, 4]]),
        ("matrix", "(1,2),(3,4)", [[1, 2], [3, 4]]),
        ("moods", "calm,5", [2, 5]),
        ("winds", "Vec2(0.5,1),(2,3)", [[0.5, 1], [2, 3]]),
        ("flags", "true,no", [True, False]),
    ],
)
def test_an_array_is_read_from_text_and_from_what_is_shown(knobs, key, text, value):
    ((name, array),) = parsed({key: text}, knobs).items()
    assert array.tolist() == value == parsed({key: as_text(array, knobs.types[name])}, knobs)[name].tolist()


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("row", "1 2", "'1 2' is no number"),
        ("row", "1,,2", "'' is no number"),
        ("row", "[1,2", "is no number"),
        ("matrix", "1,2", r"has shape \(2,\), but Array\[int\] takes shape \(n, m\)"),
        ("matrix", "1,2;3", "rows of different lengths"),
        ("matrix", "1,2.5;3,4", r"at \[0, 1\] is 2.5"),
        ("row", "absent.npy", "Cannot read absent.npy"),
    ],
)
def test_wrong_text_is_refused(knobs, key, text, message):
    with pytest.raises(ConfigError, match=message):
        parsed({key: text}, knobs)


def test_a_sweep_takes_arrays_and_files_and_gives_a_column_for_each_bin(run_python, write_file, tmp_path):
    model = """
    from tickfence import Archetype, Array, Params, Totals, World, system

    class Knobs(Params):
        row: Array[float] = Array([1.0])

    class Census(Totals):
        ends: Array[float] = Array.zeros(2)

    class Dot(Archetype):
        pass

    def setup(world: World):
        world.spawn(Dot, 2)

    @system
    def count(me: Dot, p: Knobs, census: Census):
        census.ends[0] += p.row[0]
        census.ends[1] += p.row[-1]
    """
    np.save(tmp_path / "long.npy", np.arange(5_000))
    arguments = "--set", "row=[1,2,3],long.npy", "--ticks", 1, "--workers", 1, "--out", "out.csv"
    done = run_python("-m", "tickfence", "sweep", write_file("dots.py", model), *arguments)
    assert done.returncode == 0, done.stderr
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    found = [(row["row"].partition("@")[0], row["Census.ends_0"], row["Census.ends_1"]) for row in rows]
    assert found == [("[1.0,2.0,3.0]", "2.0", "6.0"), ("long.npy", "0.0", "9998.0")]
