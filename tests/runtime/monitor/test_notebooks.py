"""`show`, the tables of a world and a report, and the example notebook."""

import io
import os
import sys
from enum import IntEnum
from xml.etree import ElementTree

import matplotlib
import nbclient
import nbformat
import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from matplotlib.colors import to_rgb
from matplotlib.text import Text
from PIL import Image

from tests.runtime.monitor.test_pictures import EXAMPLES
from tests.support.example_worlds import ROOT, example
from tickfence import Archetype, Array, ConfigError, Grid, Params, Raster, Totals, Vec2, Vec3, World, system
from tickfence.runtime.pictures.figure import Sheet, frame_of, styled
from tickfence.runtime.pictures.figure_scene import limits_of
from tickfence.runtime.pictures.picture import still_of
from tickfence.runtime.world import engine_of

Kind = IntEnum("Kind", {"<b>x</b>": 0, "$\\bad{$": 1, "_quiet": 2})


class Settings(Params):
    motto: str = "<script>&"


class Newt(Archetype):
    pos: Vec2
    kind: Kind
    vel: Vec2


class Pond(Raster):
    wet: bool


class Air(Raster):
    warmth: float


class Brick(Archetype):
    pos: Vec3
    half: Vec3


class Count(Totals):
    newts: int
    by_kind: Array[int] = Array.zeros(5)


@system
def tally(me: Newt, count: Count, p: Settings) -> None:
    count.newts += 1
    count.by_kind[me.kind] += 1


def figure(world, color=None):
    engine = engine_of(world)
    frame = frame_of(engine, still_of(engine, color))
    with styled():
        sheet = Sheet(engine, frame, limits_of(frame.scene, engine.registry.grid.origin), frame.histograms, frame.scene)
        sheet.draw(frame)
    return sheet.figure


def texts(figure):
    return {text.get_text() for text in figure.findobj(Text)}


def pixels(picture):
    return np.asarray(Image.open(io.BytesIO(picture._repr_png_())).convert("RGB"), int)


def shown(value):
    """As a notebook is given it, by media type."""
    return DisplayFormatter().format(value)[0]


def rows(value):
    root = ElementTree.fromstring(shown(value)["text/html"])
    return {row[0].text.strip(): [cell.text for cell in row[1:]] for row in root.iter("tr")}


@pytest.mark.long
@pytest.mark.parametrize("name", EXAMPLES)
def test_show_draws_every_example_with_a_legend(name):
    busy = {"clerks": 100, "arrival_rate": 99.0} if name == "queueing" else {}  # or it has but a few to draw
    with example(name, **busy) as world:
        world.step(3)
        holds = [each.schema.name for each in engine_of(world).registry.all_rows()]
        assert texts(figure(world)) >= {*holds, "tick 3"}
        scene = pixels(world.show())[60:620, 60:620]
        assert (np.ptp(scene, axis=2) > 40).mean() > 0.005  # the ground, the frame and the text are grey


def test_a_picture_has_things_at_their_places_in_their_legends_colours(new_world, tmp_path):
    corner = np.array([500_000, 4_300_000])
    world = new_world(Grid(lo=tuple(corner), hi=tuple(corner + 100), origin=tuple(corner + 50)))
    places = corner + np.array([(10, 20), (80, 30), (40, 90)])
    world.spawn(Newt, pos=places, kind=list(Kind))
    world.fill(Pond, wet=[[False, True], [False, False]])
    picture, (scene, legend) = world.show(), figure(world).axes
    world.destroy([1, 2, 3])
    picture.save(tmp_path / "pond.png")
    assert (tmp_path / "pond.png").read_bytes() == picture._repr_png_()
    assert "image/png" in shown(picture)

    assert [text.get_text() for text in legend.texts[4:10]] == ["<b>x</b>", "1", "$\\bad{$", "1", "_quiet", "1"]
    assert (scene.get_xlim(), scene.get_ylim()) == ((500_000, 500_100), (4_300_000, 4_300_100))
    points = [*places, corner + np.array([70, 70]), corner + np.array([20, 70])]  # the newts, a dry cell, the wet one
    x, y = scene.transData.transform(points).astype(int).T
    wanted = [255 * np.array(to_rgb(patch.get_facecolor())) for patch in legend.patches]
    assert pixels(picture)[-y, x] == pytest.approx(np.array(wanted), abs=2)


def test_a_picture_has_the_history_and_a_long_array_as_a_histogram(new_world):
    world = new_world()
    world.submit(tally)
    for tick in range(4):
        world.spawn(Newt, tick + 1, pos=(5, 5), kind=tick % 3)
        world.step()
    *_, histogram, curves = figure(world).axes
    assert curves.lines[0].get_xydata().tolist() == [[1, 1], [2, 3], [3, 6], [4, 10]]
    assert histogram.patches[0].get_data().values.tolist() == [5, 2, 3, 0, 0]


def test_a_3d_box_shows_three_faces_and_the_style_of_the_program_is_left_alone(new_world):
    world = new_world(Grid(lo=(0, 0, 0), hi=(10, 10, 10)))
    world.spawn(Brick, pos=[(5, 5, 5)], half=(3, 2, 1))
    with matplotlib.rc_context({"text.usetex": True, "savefig.dpi": 10}):
        scene = pixels(world.show()).reshape(-1, 3)
        assert matplotlib.rcParams["text.usetex"]
    assert (np.unique(scene[np.ptp(scene, axis=1) > 40], axis=0, return_counts=True)[1] > 1000).sum() == 3


def test_color_chooses_a_field_of_any_layer_or_of_one(new_world):
    world = new_world()
    world.spawn(Newt, pos=[(1, 1), (2, 2)], vel=[(3, 4), (0, 0)])
    world.fill(Pond, shape=(2, 2))
    world.fill(Air, warmth=[[-5, 15]])
    assert texts(figure(world)) >= {"kind", "wet", "not drawn"}
    assert texts(figure(world, "vel")) >= {"vel.direction", "180°"}
    assert texts(figure(world, ["Newt.vel.length", "warmth"])) >= {"vel.length", "5", "warmth", "-5", "15"}
    assert "kind" not in texts(figure(world, "archetype"))
    for color, cause in (
        ("knid", "Did you mean 'kind'"),
        ("Pond.kind", "Nothing in this world"),
        (3, "a field's name"),
    ):
        with pytest.raises(ConfigError, match=cause):
            world.show(color)


def test_a_picture_that_cannot_be_drawn_or_saved_says_why(new_world, tmp_path, monkeypatch):
    world = new_world()
    picture = world.show()
    for path, cause in ((tmp_path / "a.svg", "must end in .png"), (tmp_path / "no" / "a.png", "No such file")):
        with pytest.raises(ConfigError, match=cause):
            picture.save(path)
    assert list(tmp_path.iterdir()) == []
    monkeypatch.delitem(sys.modules, "tickfence.runtime.pictures.figure")
    monkeypatch.setitem(sys.modules, "matplotlib.style", None)
    with pytest.raises(ConfigError, match="'plot' extra"):
        world.show()


def test_a_world_and_its_report_are_tables_in_which_names_stay_text():
    with World(Grid(lo=(0, 0), hi=(9, 9)), name="<b>x</b>", workers=0) as world:
        world.spawn(Newt, 1_200, pos=(5, 5))
        world.fill(Pond, shape=(3, 3))
        world.submit(tally)
        report = world.step(2)
        assert ElementTree.fromstring(shown(world)["text/html"]).find("p/b").text == "<b>x</b> at tick 2"
        table = rows(world)
    assert table["Newt"] == ["1,200", "pos: Vec2, kind: Kind, vel: Vec2"]
    assert (table["Pond"][0], table["Count.newts"], table["Settings.motto"]) == ("9", ["1,200"], ["<script>&"])
    assert list(shown(world)) == ["text/plain"]

    table = rows(report)
    assert table["Count.by_kind"] == ["[1,200 0 0 0 0]"]
    assert table["Newt.entities"] == ["1,200"]
    assert [table[name][-1] for name in report.systems] == ["1,200"]
    for name, ms in {"tick": report.tick_ms, "fence": report.fence_ms, **report.systems, **report.phases}.items():
        assert float(table[name][0].replace(",", "")) == pytest.approx(ms, rel=0.01, abs=0.001)


@pytest.mark.long
def test_the_example_notebook_runs(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(ROOT / "examples" / "outbreak.ipynb", as_version=4)
    nbformat.validate(notebook)
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    kinds = [kind for output in outputs for kind in output.get("data", ())]
    assert (kinds.count("image/png"), kinds.count("text/html")) == (3, 2)
    (printed,) = (output.text for output in outputs if output.get("name") == "stdout" and "peak" in output.text)
    free, careful = (int(line.split()[-1].replace(",", "")) for line in printed.splitlines())
    assert careful < free / 2
