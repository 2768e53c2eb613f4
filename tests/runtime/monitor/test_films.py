"""`World.film` and `run --film`."""

import signal

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageSequence

from tests.runtime.conftest import WALK
from tests.runtime.monitor.test_notebooks import pixels
from tickfence import Archetype, ConfigError, Context, TickError, Totals, Vec2, World, every, system
from tickfence.runtime.pictures.figure import Sheet


class Ember(Archetype):
    pos: Vec2
    heat: float


@system
def glow(me: Ember, ctx: Context) -> None:
    if me.pos.x > 50:
        me.heat = me.heat * 2 + 1 / (20 - ctx.tick)


def frames(path):
    if path.suffix == ".gif":
        with Image.open(path) as film:
            return np.array([frame.convert("RGB") for frame in ImageSequence.Iterator(film)], int)
    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    return np.array([np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader], int)


@pytest.fixture
def embers(new_world):
    world = new_world()
    world.submit(glow)
    world.spawn(Ember, pos=[(25, 50), (75, 50)], heat=[5, 1])
    return world


@pytest.mark.parametrize("name", ["walk.gif", "walk.mp4"])
def test_a_film_ends_with_what_show_draws_and_changes_no_digest(tmp_path, name):
    with World.load(WALK, workers=0) as world, World.load(WALK, workers=0) as twin:
        world.film(tmp_path / name, 10, every=4, color="archetype")
        twin.step(10)
        assert world.digest() == twin.digest()
        film, still = frames(tmp_path / name), pixels(world.show("archetype"))
    assert len(film) == 4  # ticks 0, 4, 8 and 10
    errors = np.abs(film - still[: film.shape[1], : film.shape[2]]).mean(axis=(1, 2, 3))
    assert errors[-1] < 3 < errors[:-1].min()


def test_one_scale_serves_the_whole_film(embers, tmp_path):
    embers.film(tmp_path / "a.gif", 8, color="heat")
    film = frames(tmp_path / "a.gif")
    is_changing = np.ptp(film, axis=0).any(axis=2)[50:]  # under the tick's number
    columns = np.flatnonzero(is_changing.any(axis=0))
    assert 450 < columns.min() < columns.max() < 550  # the ember on the right, and not the other, nor the legend


def test_a_film_is_whole_after_a_failed_tick_and_ends_when_its_model_does(embers, tmp_path):
    with pytest.raises(TickError, match="ZeroDivision"):
        embers.film(tmp_path / "a.mp4", 100)
    assert len(frames(tmp_path / "a.mp4")) == embers.tick + 1 > 19

    @every(3)
    def end(world: World) -> None:
        world.stop()

    with World.load(WALK, workers=0) as world:
        world.submit(end)
        world.film(tmp_path / "a.mp4", 100)
        assert len(frames(tmp_path / "a.mp4")) == world.tick + 1 == 4


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("notes.gif", {}, "is no such film"),
        ("a.png", {}, "must end in .gif or .mp4"),
        ("absent/a.gif", {}, "No such file"),
        ("a.gif", {"color": "hat"}, "heat"),
        ("a.gif", {"every": 0}, "every"),
    ],
)
def test_a_refused_film_changes_nothing(embers, tmp_path, name, options, cause):
    (tmp_path / "notes.gif").write_text("my notes")
    with pytest.raises(ConfigError, match=cause):
        embers.film(tmp_path / name, 5, **options)
    assert (embers.tick, (tmp_path / "notes.gif").read_text()) == (0, "my notes")
    assert [path.name for path in tmp_path.glob("*.*")] == ["notes.gif"]


def test_an_interrupted_run_leaves_a_whole_film(launch, tmp_path):
    run = launch("--film", "walk.gif", "--every", 2)
    tick = run.later()["tick"]
    run.process.send_signal(signal.SIGINT)
    assert "Traceback" not in run.process.communicate()[1]
    assert len(frames(tmp_path / "walk.gif")) >= tick // 2 + 1


def test_a_run_films_its_last_tick_and_a_field_that_never_varies(tickfence, tmp_path):
    for ticks, count in ((0, 1), (25, 4)):
        assert tickfence("run", WALK, "--ticks", ticks, "--every", 10, "--film", "a.gif").returncode == 0
        assert len(frames(tmp_path / "a.gif")) == count


class Town(Archetype):
    pos: Vec2
    name: str


class Farm(Archetype):
    pos: Vec2
    name: str


class Count(Totals):
    towns: int


def test_colours_and_legends_that_come_later_are_as_show_draws_them(new_world, tmp_path):
    @every(1)
    def found(world: World, count: Count) -> None:
        for kind in (Town, Farm):
            world.spawn(
                kind, pos=world.rng.uniform(0, 100, (4, 2)), name=[f"{world.tick}{letter}" for letter in "abcd"]
            )
        count.towns = world.count(Town)

    world = new_world()
    world.submit(found)
    world.spawn(Town, pos=[(1, 1)])
    world.film(tmp_path / "a.gif", 4, color="name")
    last, still = frames(tmp_path / "a.gif")[-1], pixels(world.show("name"))
    assert last.shape == still.shape
    assert (np.abs(last - still).max(axis=2) > 40).mean() < 1e-4


def test_ctrl_c_while_it_is_drawn_keeps_the_frames_so_far_and_says_so(embers, tmp_path, monkeypatch, caplog):
    def draw(sheet, frame, draw=Sheet.draw):
        if frame.tick == 3:
            raise KeyboardInterrupt
        return draw(sheet, frame)

    monkeypatch.setattr(Sheet, "draw", draw)
    with pytest.raises(KeyboardInterrupt):
        embers.film(tmp_path / "a.mp4", 8)
    assert len(frames(tmp_path / "a.mp4")) == 3
    assert "the first 3 of its 9 frames" in caplog.text
    assert not list(tmp_path.glob(".draft*"))
