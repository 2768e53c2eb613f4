"""`fill`, `read`, checkpoints and recordings of rasters."""

import json
from enum import IntEnum

import numpy as np
import pytest

from tickfence import CapacityError, ConfigError, ModelError, Raster, Vec2, World, system, u8
from tickfence.runtime.data.recording import Recorder
from tickfence.runtime.world import engine_of


class Use(IntEnum):
    FARM = 3
    TOWN = 4


class Land(Raster):
    height: u8 = 7
    use: Use
    wind: Vec2
    tick: int


@system
def age(me: Land) -> None:
    me.tick += me.height


def test_the_first_fill_fixes_the_shape_and_later_ones_change_only_what_they_name(new_world):
    world, wind = new_world(), np.arange(12).reshape(2, 3, 2)
    world.fill(Land, wind=wind)
    world.fill("Land", use="TOWN", tick=np.arange(6).reshape(3, 2).T)
    land = world.read(Land)
    assert list(land) == ["height", "use", "wind", "tick"] and world.count(Land) == 6
    assert (land["height"] == 7).all() and (land["use"] == 4).all() and (land["wind"] == wind).all()
    assert land["tick"].tolist() == [[0, 2, 4], [1, 3, 5]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"height": np.zeros((3, 2))}, r"given shape \(3, 2\), but the raster takes \(2, 3\). Its transpose would fit"),
        ({"height": np.zeros(3)}, r"given shape \(3,\), but the raster takes \(2, 3\). Give that"),
        ({"height": [[1, 2, 3], [4, 5, 256]]}, r"Land.height at \[1, 2\] is 256"),
        ({"use": 5}, "only FARM"),
        ({"height": np.ma.masked_equal(np.eye(2, 3), 1)}, "masked values"),
        ({"shape": (3, 3)}, r"has shape \(2, 3\), and cannot take a second one, \(3, 3\)"),
        ({"shape": (2, 3, 1)}, "must be 2 whole numbers"),
        ({"shape": 6}, "must be 2 whole numbers"),
        ({"heigth": 1}, "Did you mean 'height'"),
        ({"pos": (1, 2)}, "cannot be set"),
    ],
)
def test_a_wrong_fill_changes_nothing(new_world, arguments, message):
    world = new_world()
    world.fill(Land, (2, 3))
    before = world.digest()
    with pytest.raises(ConfigError, match=message):
        world.fill(Land, **{"tick": 1, **arguments})
    assert world.digest() == before


def test_a_raster_must_be_filled_and_is_no_archetype(new_world):
    world = new_world()
    world.submit(age)
    before = engine_of(world).arena.committed_bytes
    for shape in ((10**6, 10**6), (46_000, 46_000)):
        with pytest.raises(CapacityError, match="cells of Land"):
            world.fill(Land, shape)
    assert engine_of(world).arena.committed_bytes == before
    for call in (world.step, lambda: world.read(Land), lambda: world.write("Land", (0, 0), height=1)):
        with pytest.raises(ConfigError, match="The raster Land was never filled"):
            call()
    with pytest.raises(ConfigError, match="needs its shape"):
        world.fill(Land, height=1)
    for call in (lambda: world.spawn(Land), lambda: world.table(Land)):
        with pytest.raises(ConfigError, match="Land is a raster"):
            call()
    world.fill(Land, (1, 1))
    world.step()
    assert world.tick == 1 and world.read(Land)["tick"] == 7


def test_a_setup_that_fails_takes_its_fill_and_its_ticks_back(new_world, write_file):
    world = new_world()
    world.fill(Land, (2, 2))
    world.submit(age)
    before = world.digest()
    model = """
    from tickfence import Raster, World

    class Sea(Raster):
        depth: float

    def setup(world: World):
        world.fill(Sea, (9, 9))
        world.step()
        world.fill("Land", height=1)
        raise ValueError
    """
    with pytest.raises(ModelError):
        world.submit(write_file("flood.py", model))
    assert world.digest() == before


def test_a_field_that_no_system_writes_has_one_bank(new_world):
    world = new_world()
    world.submit(age)
    before = engine_of(world).arena.committed_bytes
    world.fill(Land, (1000, 1000))
    assert engine_of(world).arena.committed_bytes - before == pytest.approx(10**6 * (1 + 1 + 8 + 2 * 8), rel=0.01)


def test_a_recording_opens_in_numpy_and_a_resumed_run_replaces_its_end(new_world, tmp_path):
    def record(world, ticks):
        with Recorder(engine_of(world), tmp_path / "out", every=2) as recorder:
            for _ in range(ticks):
                world.step()
                recorder.after_tick()
                if world.tick == 4:
                    world.save(tmp_path / "saved")

    world, folder = new_world(), tmp_path / "out" / "Land"
    world.fill(Land, height=[[1, 2, 3]])
    world.submit(age)
    record(world, 10)
    assert np.load(folder / "tick.npy").tolist() == [2, 4, 6, 8, 10]
    assert np.load(folder / "wind.npy", mmap_mode="r").shape == (5, 1, 3, 2)
    with World.restore(tmp_path / "saved", workers=0) as restored:
        restored.submit(age)
        restored.fill(Land, height=0)
        record(restored, 2)
    assert np.load(folder / "Land.tick.npy").tolist() == [[[2, 4, 6]], [[4, 8, 12]], [[4, 8, 12]]]
    assert json.loads((folder / "raster.json").read_text())["members"] == {"use": {"3": "FARM", "4": "TOWN"}}


class Plot(Raster):
    crop: u8
    wind: Vec2
    is_wet: bool


def test_some_cells_are_read_and_written_by_their_indices(new_world):
    world = new_world()
    world.fill(Plot, crop=np.arange(12).reshape(3, 4))
    world.write(Plot, (2, 1), crop=99, wind=(1, 2))
    world.write(Plot, [(0, 3), (1, 0)], crop=[7, 8])
    assert world.read(Plot)["crop"].tolist() == [[0, 1, 2, 7], [8, 5, 6, 7], [8, 99, 10, 11]]
    assert world.read(Plot, np.argwhere(world.read(Plot)["crop"] > 10))["wind"].tolist() == [[1, 2], [0, 0]]
    before = world.digest()
    for indices, fields, message in [
        ((3, 0), {"crop": 1}, "no cell of Plot"),
        ((-1, 0), {"crop": 1}, "no cell of Plot"),
        ((0.5, 0), {"crop": 1}, "index in row 0"),
        ([(0, 0), (0, 0)], {"crop": [1, 2]}, "given twice"),
        ([(0, 0), (0, 1)], {"wind": (5, 5), "crop": [1, 256]}, "crop in row 1"),
        (5, {"crop": 1}, "no ids"),
    ]:
        with pytest.raises(ConfigError, match=message):
            world.write(Plot, indices, **fields)
    assert world.digest() == before


def test_every_true_byte_is_the_same_true(new_world):
    odd, plain = new_world(), new_world()
    odd.fill(Plot, is_wet=np.array([[255, 2, 0]], np.uint8).view(bool))
    plain.fill(Plot, is_wet=[[True, True, False]])
    assert odd.digest() == plain.digest()
