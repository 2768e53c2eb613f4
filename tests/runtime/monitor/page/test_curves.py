"""The page's totals: curves, values under the pointer, histograms and the download."""

from enum import IntEnum

import numpy as np
import pytest
from selenium.webdriver.common.keys import Keys

from tests.runtime.conftest import eventually
from tests.support.example_worlds import example
from tickfence import Archetype, Array, Context, Min, Totals, Vec2, World, system

pytestmark = pytest.mark.long

PLOT = "#curves .u-over"


def table_of(history):
    return [list(history), *([str(value) for value in row] for row in zip(*history.values(), strict=True))]


def wait_for_tick(page, tick):
    eventually(lambda: page.last_tick() == tick)


def stroke_of(page, label):
    strokes = dict(page.all("#values label", "[node.textContent, node.querySelector('path').getAttribute('stroke')]"))
    return tuple(bytes.fromhex(strokes[label][1:]))


def misfit(page, label, ticks, values):
    """In pixels, the farthest that the curve on the canvas is from these values, once both fill the same box."""
    drawn = page.spots(stroke_of(page, label), "#curves canvas")
    fine = np.linspace(ticks[0], ticks[-1], 2000)
    wanted = np.stack([fine, -np.interp(fine, ticks, values)], axis=1)
    wanted = drawn.min(axis=0) + (wanted - wanted.min(axis=0)) / np.ptp(wanted, axis=0) * np.ptp(drawn, axis=0)
    assert len(drawn) > 100
    assert np.ptp(drawn, axis=0).min() > 30
    return np.linalg.norm(drawn[:, None] - wanted, axis=2).min(axis=1).max()


def test_a_late_visitor_sees_an_epidemics_whole_history(page):
    with example("epidemic", workers=2) as world:
        world.step(80)
        page.open(world.view())
        wait_for_tick(page, 80)
        world.step(20)
        wait_for_tick(page, 100)
        history = world.history()
        ticks, infected = history["tick"], history["Census.infected"]
        assert page.download() == table_of(history)
        assert stroke_of(page, "infected") == page.swatches("Person")["INFECTED"]

        for index in (0, 2):
            page.browser.find_elements("css selector", "#values input")[index].click()
        eventually(lambda: not len(page.spots(stroke_of(page, "recovered"), "#curves canvas")))
        assert misfit(page, "infected", ticks, infected) < 3 < misfit(page, "infected", ticks, np.roll(infected, 4))
        assert page.download() == table_of({"tick": ticks, "Census.infected": infected})

        width = page.find(PLOT).size["width"]
        page.mouse("Moved", (0.37 * width, 50), PLOT)
        wait_for_tick(page, 37)
        assert page.rows("#values")["infected"] == f"{infected[36]:,}"
        page.find("#curves").send_keys(Keys.LEFT)
        wait_for_tick(page, 36)

        page.drag((0.205 * width, 50), (0.595 * width, 50), PLOT)
        page.mouse("Moved", (0.25 * width, 60), PLOT)
        wait_for_tick(page, 30)
        page.find("#unzoom").click()
        page.find("#log").click()
        eventually(lambda: misfit(page, "infected", ticks, np.log(infected)) < 3)


def test_the_curves_follow_a_world_that_is_rewound(page):
    with example("epidemic") as world:
        world.step(10)
        snapshot = world.snapshot()
        world.step(20)
        page.open(world.view())
        wait_for_tick(page, 30)
        first = page.download()
        world.rewind(snapshot, seed=5)
        world.step(25)
        wait_for_tick(page, 35)
        assert page.download() == table_of(world.history())
        assert page.download()[:31] != first


class Bead(Archetype):
    size: int


class Tally(Totals):
    by_size: Array[int] = Array.zeros(6)
    flow: Vec2
    least: Min[int]
    huge: int
    wild: float


@system
def tally(me: Bead, ctx: Context, total: Tally) -> None:
    total.by_size[me.size] += 1
    total.flow += Vec2(0.5, -1)
    if me.id == 1:
        total.huge += 2**62 + ctx.tick
        total.wild += -np.inf if ctx.tick == 1 else 0.1
    if ctx.tick > 0:
        total.least = min(total.least, me.size)


def test_an_array_is_a_histogram_and_other_totals_keep_every_digit(page, new_world):
    world, counts = new_world(), np.array([0, 10, 40, 25, 5, 20])
    world.spawn(Bead, size=np.repeat(range(6), counts))
    world.submit(tally)
    world.step(2)
    page.open(world.view())
    wait_for_tick(page, 2)
    assert page.download() == [
        ["tick", "Tally.flow_x", "Tally.flow_y", "Tally.least", "Tally.huge", "Tally.wild"],
        ["1", "50", "-100", "", str(2**62), "0.1"],
        ["2", "50", "-100", "1", str(2**62 + 1), ""],
    ]
    bars, plot = page.pixels(".histogram canvas"), page.find(".histogram .u-over")
    left, width = plot.rect["x"] - page.find(".histogram canvas").rect["x"], plot.size["width"]
    is_bar = np.ptp(bars, axis=2) > 100  # and not a grey line
    heights = is_bar[:, (left + (np.arange(6) + 0.5) * width / 6).astype(int)].sum(axis=0)
    assert heights.max() > 40
    assert heights == pytest.approx(counts / counts.max() * heights.max(), abs=1.5)
    page.mouse("Moved", (3.5 * width / 6, 20), ".histogram .u-over")
    page.wait_for(".histogram", "[3] 25")


class Clock(Totals):
    now: int


@system
def tell(me: Bead, ctx: Context, clock: Clock) -> None:
    clock.now += ctx.tick * ctx.tick % 1009


def test_the_page_keeps_the_same_100_000_ticks_as_the_world(page, new_world):
    world = new_world()
    world.spawn(Bead, 1)
    world.submit(tell)
    world.step(99_900)
    page.open(world.view())
    wait_for_tick(page, 99_900)
    world.step(300)
    wait_for_tick(page, 100_200)
    assert page.download() == table_of(world.history())


def test_names_stay_text_on_the_page_and_hold_no_formula_in_the_download(page):
    markup, formula = "<b>x</b>", '=1+1,"x";@A1'
    Mood = IntEnum("Mood", {markup: 0, "<img src=x>": 1})
    Odd = type("<i>Odd", (Archetype,), {"__annotations__": {"mood": Mood}})
    Sums = type(formula, (Totals,), {"__annotations__": {"count": int}})

    @system
    def count(me: Odd, sums: Sums) -> None:
        sums.count += 1

    with World(name=markup, workers=0) as world:
        world.spawn(Odd, 1)
        world.submit(count)
        world.step()
        page.open(world.view())
        wait_for_tick(page, 1)
        page.click(page.middle(page.swatches("<i>Odd")[markup]))
        page.wait_for("#subject", "<i>Odd 1")
        assert page.rows("#fields") == {"id": "1", "mood": markup}
        assert page.rows(".members") == {markup: "1", "<img src=x>": "0"}
        assert (page.text("#name"), page.browser.title) == (markup, f"{markup} · Tickfence")
        assert page.all("i, h1 *, #legend b, #inspector b, #panels img", "node.tagName") == []
        assert page.download() == [["tick", "'=1+1,\"x\";'@A1.count"], ["1", "1"]]


class Level(Totals):
    height: float
    by_size: Array[int] = Array.zeros(6)


@system
def measure(me: Bead, ctx: Context, level: Level) -> None:
    level.height += 12_345.7
    level.by_size[me.size] += ctx.tick


def test_the_keyboard_goes_one_tick_a_step_and_zooms_and_a_histogram_downloads(page, new_world):
    world = new_world()
    world.submit(measure)
    world.spawn(Bead, size=[4])
    world.step(5000)
    page.open(world.view())
    wait_for_tick(page, 5000)
    assert page.rows("#values")["height"] == "12,345.7"
    page.find("#curves").send_keys(Keys.LEFT, Keys.LEFT, Keys.LEFT, Keys.RIGHT)
    wait_for_tick(page, 4998)
    page.find("#curves").send_keys("+" * 6)
    page.mouse("Moved", (1, 50), PLOT)
    eventually(lambda: page.last_tick() == pytest.approx(5000 - 5000 / 2**6, abs=3))
    page.find("#curves").send_keys("0", Keys.HOME)
    wait_for_tick(page, 1)
    assert not page.text("#unzoom")
    bars = world.history()["Level.by_size"][-1]
    assert page.download(".histogram button") == table_of({"index": range(6), "Level.by_size": bars})
