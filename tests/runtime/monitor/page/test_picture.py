"""The page's picture: legends, layers, the inspector and the camera."""

from enum import IntEnum

import numpy as np
import pytest
import shapely
from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from benchmarks.support import chromium
from tests.runtime.conftest import eventually
from tests.support.example_worlds import example
from tickfence import Archetype, Array, Geometry, Grid, Link, Raster, Vec2, Vec3, World, f32

pytestmark = pytest.mark.long


class Role(IntEnum):
    SCOUT = 3
    GUARD = 5
    QUEEN = 9


class Bee(Archetype):
    pos: Vec2
    role: Role
    load: float
    code: int
    sting: bool
    bag: Array[f32] = Array.zeros(2)


class Patch(Raster):
    role: Role
    heat: float


class Feeds(Link[Bee, Bee]):
    pass


class Ledger(Archetype):
    role: Role


class Owes(Link[Ledger, Ledger]):
    pass


class Crate(Archetype):
    pos: Vec3
    half: Vec3


class Mote(Archetype):
    pos: Vec3


def three_bees(world, corner=(0, 0)):
    return world.spawn(Bee, pos=np.add(corner, [(30, 40), (70, 40), (50, 60)]), role=list(Role))


def places(page):
    """Where the three bees are on the canvas."""
    return np.array([page.middle(colour) for colour in page.swatches("Bee").values()])


def wait_for_places(page, wanted):
    eventually(lambda: np.allclose(places(page), wanted, atol=2))


def centre_of(page):
    return np.array([page.find("#scene").size[side] / 2 for side in ("width", "height")])


def test_the_ill_keep_their_colour_when_nobody_is_susceptible_and_when_zoomed(page):
    with example("epidemic", transmission=1.0, recovery=0.0, reach=3.0) as world:
        page.open(world.view())
        legend = page.swatches("Person")
        assert len(set(legend.values())) == 3
        eventually(lambda: len(page.spots(legend["SUSCEPTIBLE"])) > len(page.spots(legend["INFECTED"])) > 0)
        assert world.step(30).totals["Census.susceptible"] == 0
        eventually(lambda: page.rows(".members") == {"SUSCEPTIBLE": "0", "INFECTED": "3,000", "RECOVERED": "0"})
        eventually(lambda: not len(page.spots(legend["SUSCEPTIBLE"])))
        whole = len(page.spots(legend["INFECTED"]))
        page.scroll(centre_of(page), -900)
        eventually(lambda: 0 < len(page.spots(legend["INFECTED"])) < whole / 2)
        assert page.swatches("Person") == legend
        assert page.rows(".members")["INFECTED"] == "3,000"


def test_each_cell_has_its_legends_colour_and_a_click_gives_its_fields(page, new_world):
    world = new_world(Grid(lo=(0, 0), hi=(60, 40)))
    world.fill(Patch, role=world.rng.choice(list(Role), (6, 4)), heat=np.arange(24.0).reshape(6, 4) * 100 / 23)
    cells = world.read(Patch)
    page.open(world.view())
    legend = page.swatches("Patch")
    assert page.rows(".members") == {role.name: str((cells["role"] == role).sum()) for role in Role}
    page.middle(legend["SCOUT"])
    covered = np.concatenate([page.spots(colour) for colour in legend.values()])
    (left, top), (right, bottom) = covered.min(axis=0), covered.max(axis=0)
    xs, ys = left + (np.arange(6) + 0.5) * (right - left) / 6, bottom - (np.arange(4) + 0.5) * (bottom - top) / 4

    def drawn():
        return page.pixels()[ys.astype(int), xs.astype(int)[:, None]].tolist()

    def on_scale(low, high):
        ramp = np.array(page.ramp("Patch"))
        return ramp[np.clip((cells["heat"] - low) / (high - low) * len(ramp), 0, len(ramp) - 1).astype(int)].tolist()

    assert drawn() == [[list(legend[Role(role).name]) for role in column] for column in cells["role"]]
    page.click((xs[4], ys[1]))
    page.wait_for("#subject", "Patch [4, 1]")
    wanted = {"role": Role(cells["role"][4, 1]).name, "heat": str(cells["heat"][4, 1])}
    assert page.rows("#fields") == {"index": "4, 1", "pos": "45.0, 15.0", **wanted}
    page.find("#forget").click()

    page.colour_by("Patch", "heat")
    eventually(lambda: page.ends("Patch") == ["0", "100"] and drawn() == on_scale(0, 100))
    cells["heat"] = cells["heat"] / 3 + 20
    world.fill(Patch, heat=cells["heat"])
    eventually(lambda: drawn() == on_scale(0, 100))
    assert page.ends("Patch") == ["0", "100"]

    high = page.find(page.layer("Patch", ".ends input:last-child"))
    high.send_keys(Keys.CONTROL, "a", Keys.NULL, "-1", Keys.ENTER)
    page.wait_for(page.layer("Patch"), "the lower one first")
    high.send_keys(Keys.CONTROL, "a", Keys.NULL, "41", Keys.TAB)
    eventually(lambda: page.ends("Patch") == ["0", "≥41"] and drawn() == on_scale(0, 41))


def test_a_click_gives_an_entitys_fields_on_the_map_and_follows_it(page, new_world):
    corner = np.array([500_000, 4_300_000])
    world = new_world(Grid(lo=tuple(corner), hi=tuple(corner + 100), origin=tuple(corner + 50)))
    guard = three_bees(world, corner)[1]
    world.write(Bee, [guard], load=0.1 + 0.2, code=2**62 + 1, sting=True, bag=[0.1, 2])
    page.open(world.view())
    colour = page.swatches("Bee")["GUARD"]
    page.mouse("Moved", page.middle(colour))
    eventually(lambda: page.text("#where"))
    assert [float(part) for part in page.text("#where").split(",")] == pytest.approx([500_070, 4_300_040], abs=0.3)

    page.click(page.middle(colour))
    page.wait_for("#subject", f"Bee {guard}")
    read = {name: values[0] for name, values in world.read(Bee, [guard]).items()}
    texts = {name: ", ".join(map(str, np.ravel(value))) for name, value in read.items()}
    assert page.rows("#fields") == texts | {"role": "GUARD"}

    page.scroll((20, 20), -600)
    world.write(Bee, [guard], pos=corner + np.array([12, 88]))
    eventually(lambda: page.rows("#fields")["pos"] == "500012.0, 4300088.0")
    eventually(lambda: np.allclose(page.middle(colour), centre_of(page), atol=2))
    assert page.middle((255, 255, 255)) == pytest.approx(centre_of(page), abs=2)  # the ring
    world.destroy(guard)
    page.wait_for("#fields", "no longer")


def test_entities_lie_on_links_and_links_on_rasters_and_each_has_a_switch(page, new_world):
    world = new_world()
    bees = three_bees(world)
    world.spawn(Feeds, source=bees[0], target=bees[1])
    world.fill(Patch, shape=(2, 2), role=Role.QUEEN)
    world.spawn(Ledger, 4, role=Role.GUARD)
    page.open(world.view())
    legend, line = page.swatches("Bee"), page.swatches("Feeds")["Feeds"]
    scout, guard = page.middle(legend["SCOUT"]), page.middle(legend["GUARD"])
    assert "no place" in page.text(page.layer("Ledger"))
    assert page.rows(page.layer("Ledger", ".members")) == {"SCOUT": "0", "GUARD": "4", "QUEEN": "0"}

    def column_at(point):
        x, y = point.astype(int)
        return page.pixels()[y - 2 : y + 3, x]

    def has(point, colour):
        return (np.abs(column_at(point) - colour).max(axis=1) < 20).any()

    between, aside = (scout + guard) / 2, scout + np.array([0, 50])
    assert has(between, line)
    assert not has(scout, line)
    assert has(aside, legend["QUEEN"])
    page.find(page.layer("Bee", "input")).click()
    eventually(lambda: not has(scout, legend["SCOUT"]) and has(between, line))
    page.find(page.layer("Feeds", "input")).click()
    eventually(lambda: not has(between, line) and has(between, legend["QUEEN"]))
    page.find(page.layer("Patch", "input")).click()
    eventually(lambda: (column_at(aside) == -1).all())
    page.find(page.layer("Bee", "input")).click()
    eventually(lambda: has(scout, legend["SCOUT"]))
    before = page.pixels()
    page.find("#clusters").click()
    eventually(lambda: (page.pixels() != before).any())


def test_a_network_with_no_places_is_laid_out_with_its_communities_apart(page, new_world):
    world = new_world()
    three_bees(world)
    ids = world.spawn(Ledger, role=np.tile([Role.SCOUT, Role.GUARD], 12))
    pairs = np.array([(a, b) for a in ids for b in ids if a < b and (a - b) % 2 == 0] + [ids[:2]])
    world.spawn(Owes, source=pairs[:, 0], target=pairs[:, 1])
    page.open(world.view())
    legend = page.swatches("Ledger")
    Select(page.find("#space")).select_by_visible_text("Network")
    page.wait_for(page.layer("Bee"), "on the map")
    eventually(lambda: not len(page.spots(legend["QUEEN"])))
    scouts, guards = page.spots(legend["SCOUT"]), page.spots(legend["GUARD"])
    spreads = [np.linalg.norm(spots - spots.mean(axis=0), axis=1).max() for spots in (scouts, guards)]
    assert np.linalg.norm(scouts.mean(axis=0) - guards.mean(axis=0)) > sum(spreads) > 50
    page.click(guards[len(guards) // 2])
    eventually(lambda: page.rows("#fields").get("role") == "GUARD")


def test_in_3d_far_things_are_darker_and_a_box_is_solid(page, new_world):
    world = new_world(Grid(lo=(0, 0, 0), hi=(100, 100, 100)))
    world.spawn(Mote, pos=[(10, 10, 50), (50, 50, 50), (90, 90, 50)])
    page.open(world.view())

    def lit():
        """Each dot's and each face's colour, with its number of pixels."""
        pixels = page.pixels().reshape(-1, 3)
        colours, counts = np.unique(pixels[np.ptp(pixels, axis=1) > 36], axis=0, return_counts=True)
        return colours[counts > 50], counts[counts > 50]

    eventually(lambda: len(lit()[0]) == 3)
    far, middle, near = lit()[0]
    assert list(lit()[1]) == sorted(lit()[1])
    page.click(page.middle(near))
    eventually(lambda: page.rows("#fields").get("pos") == "10.0, 10.0, 50.0")

    spot = page.middle(middle)
    world.spawn(Crate, pos=[(50, 50, 50)], half=(15, 15, 15))
    eventually(lambda: not len(page.spots(middle)))
    assert len(page.spots(far))
    pixels = page.pixels()
    rows, columns = np.nonzero(pixels[..., 0] > pixels[..., 2] + 20)  # the crate is orange
    # A cube, seen from above a corner, is a hexagon: it leaves the corners of its bounding box empty.
    assert 0.7 < len(rows) / (np.ptp(rows) * np.ptp(columns)) < 0.9
    page.click(spot)
    eventually(lambda: page.rows("#fields").get("half") == "15.0, 15.0, 15.0")


def test_a_3d_raster_is_shown_a_slice_at_a_time(page, new_world):
    world = new_world(Grid(lo=(0, 0, 0), hi=(30, 30, 30)))
    world.fill(Patch, role=np.broadcast_to(list(Role), (3, 3, 3)))
    page.open(world.view())
    legend = page.swatches("Patch")
    lower = page.middle(legend["GUARD"])
    page.find(page.layer("Patch", "[type=range]")).send_keys(Keys.RIGHT)
    assert page.middle(legend["QUEEN"])[1] < lower[1] - 20
    page.click(page.middle(legend["QUEEN"]))
    page.wait_for("#subject", "Patch [1, 1, 2]")


def test_a_reload_keeps_the_view_and_the_colouring(page, new_world):
    world = new_world()
    world.write(Bee, three_bees(world)[:1], sting=True)
    page.open(world.view())
    first = places(page)
    page.scroll(first[0], -400 * np.log(1.5))
    page.drag((100, 100), (60, 130))
    wait_for_places(page, first[0] + 1.5 * (first - first[0]) + (-40, 30))
    page.colour_by("Bee", "sting")
    eventually(lambda: list(page.swatches("Bee")) == ["False", "True"])
    before = places(page)
    page.browser.refresh()
    eventually(lambda: list(page.swatches("Bee")) == ["False", "True"])
    wait_for_places(page, before)
    assert page.find(page.layer("Bee", "select")).get_property("value") == "sting"


def test_a_phone_can_pinch_pan_and_tap(page, new_world):
    chromium.resize(page.browser, 390, 800, is_phone=True)
    world = new_world()
    three_bees(world)
    page.open(world.view())
    assert page.all("html", "node.scrollWidth") == [390]
    first, centre, arm = places(page), centre_of(page), np.array([40, 0])
    page.touch("Start", centre - arm, centre + arm)
    page.touch("Move", centre - 2 * arm, centre + 2 * arm)
    page.touch("End")
    wait_for_places(page, zoomed := centre + 2 * (first - centre))
    page.touch("Start", centre)
    page.touch("Move", centre + np.array([0, 40]))
    page.touch("End")
    wait_for_places(page, zoomed + np.array([0, 40]))
    page.touch("Start", places(page)[2] + (12, 0))
    page.touch("End")
    eventually(lambda: page.rows("#fields").get("role") == "QUEEN")


def test_the_keyboard_shows_its_focus_and_pans_zooms_and_inspects(page, new_world):
    world = new_world()
    three_bees(world)
    page.open(world.view())
    first, centre, reached = places(page), centre_of(page), []

    def press(*keys):
        ActionChains(page.browser).send_keys(*keys).perform()

    while "scene" not in reached:
        press(Keys.TAB)
        reached += page.all(":focus", "node.id")
        assert page.all(":focus", "getComputedStyle(node).outline") == ["rgb(92, 200, 255) solid 2px"]
    press("+", Keys.RIGHT)
    wait_for_places(page, centre + 1.25 * (first - centre) - (40, 0))
    press("0")
    wait_for_places(page, first)
    press(*[Keys.UP] * round((centre - first[2])[1] / 40), Keys.ENTER)
    eventually(lambda: page.rows("#fields").get("role") == "QUEEN")
    press(Keys.ESCAPE)
    eventually(lambda: not page.text("#inspector"))


def test_the_keyboard_turns_a_3d_world(page):
    with World(Grid(lo=(0, 0, 0), hi=(100, 100, 100)), workers=0) as world:
        world.spawn(Mote, pos=[(90, 50, 50)])
        page.open(world.view())

        def side():
            """Of the middle, on which the dot is."""
            columns = np.nonzero(np.ptp(page.pixels(), axis=2) > 40)[1]
            return len(columns) and np.sign(columns.mean() - centre_of(page)[0])

        eventually(lambda: side() == 1)
        page.find("#scene").send_keys(*[Keys.LEFT] * 16)  # half a turn
        eventually(lambda: side() == -1)
        page.find("#scene").send_keys(Keys.SHIFT, *[Keys.LEFT] * 8)
        eventually(lambda: side() == 1)


class County(Archetype):
    geometry: Geometry
    name: str


class Comb(Raster, hex=True):
    role: Role


def test_shapes_are_coloured_by_a_field_and_a_click_inspects_one(page, new_world):
    world, names = new_world(), ["<b>Lake</b>", "Ring", "Road"]
    lake = shapely.Point(30, 50).buffer(10)
    ids = world.spawn(
        County,
        geometry=[lake, shapely.box(5, 5, 55, 95) - lake.buffer(5), shapely.LineString([(70, 10), (90, 90)])],
        name=names,
    )
    page.open(world.view())
    page.wait_for(page.layer("County"), "Road")
    colours = page.swatches("County")
    assert list(colours) == names
    page.middle(colours["Ring"])
    areas = [len(page.spots(colours[name])) for name in names[:2]]
    assert areas[0] / areas[1] == pytest.approx(lake.area / (4500 - lake.buffer(5).area), rel=0.05)
    for name, entity in zip(names, ids, strict=True):
        spots = page.spots(colours[name])
        page.click(spots[len(spots) // 2])
        page.wait_for("#subject", f"County {entity}")
        eventually(lambda name=name: page.rows("#fields")["name"] == name)
    assert page.rows("#fields")["geometry"] == "LineString, length 82.46211"


def test_a_hexagon_is_drawn_where_it_is_and_a_click_on_its_tip_finds_it(page, new_world):
    world = new_world(Grid((0, 0), (60, 52)))
    world.fill(Comb, shape=(6, 6))
    world.write(Comb, (2, 3), role=Role.QUEEN)
    page.open(world.view())
    page.middle(colour := page.swatches("Comb")["QUEEN"])
    spots = page.spots(colour)
    wide, high = np.ptp(spots, axis=0)
    assert high / wide == pytest.approx(2 / 3**0.5, rel=0.05)
    assert len(spots) / (wide * high) == pytest.approx(0.75, rel=0.05)
    page.click(spots[0] + (0, 6))
    page.wait_for("#subject", "Comb [2, 3]")
    assert page.rows("#fields")["role"] == "QUEEN"


def test_two_fingers_pan_a_3d_world_that_follows_and_each_axis_reads_along_its_edge(page):
    chromium.resize(page.browser, 390, 800, is_phone=True)
    with World(Grid(lo=(0, 0, 0), hi=(100, 200, 300)), workers=0) as world:
        world.spawn(Mote, pos=[(50, 100, 150)])
        page.open(world.view())

        def dot():
            return eventually(lambda: len(spots := np.argwhere(np.ptp(page.pixels(), axis=2) > 40)) and [spots])[
                0
            ].mean(axis=0)[::-1]

        spy = "pen.fillText = (text) => seen.add(text)"
        page.browser.execute_script(f"const pen = scene.getContext('2d'); window.seen = new Set(); {spy}")
        page.click(dot())
        page.wait_for("#subject", "Mote")
        page.find("#scene").send_keys("+", "+")
        # From where it is first seen, x runs to the right and y to the left.
        eventually(lambda: {"x from 0 to 100", "y from 200 to 0"} <= {*page.browser.execute_script("return [...seen]")})
        before, arm, way = dot(), np.array([40, 0]), np.array([0, 60])
        page.touch("Start", before - arm, before + arm)
        for share in np.linspace(0.1, 1, 10):
            page.touch("Move", before - arm + share * way, before + arm + share * way)
        page.touch("End")
        eventually(lambda: not page.find("#follow").is_selected() and 30 < (dot() - before)[1] < 65)


class Account(Archetype):
    pos: Vec2
    heading: Vec2
    wealth: float
    the_share_of_income_that_is_put_aside_for_a_rainy_day: float = 0.123456789


def test_scales_ignore_noise_and_show_whole_labels_and_the_inspector_can_be_read(page, new_world):
    chromium.resize(page.browser, 1300, 420)
    world, angles = new_world(), np.linspace(0, 6, 50)
    heading = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    world.spawn(Account, pos=50 + 40 * heading, heading=heading, wealth=np.linspace(0, 5e7, 50))
    page.open(world.view())
    page.colour_by("Account", "wealth")
    eventually(lambda: page.ends("Account") == ["0", "50,000,000"])
    assert page.all(page.layer("Account", ".ends input"), "node.scrollWidth <= node.clientWidth") == [True, True]

    page.colour_by("Account", "heading.length")
    eventually(lambda: page.ends("Account") == ["1", "2"])
    (colour,) = eventually(lambda: len(seen := [c for c in page.ramp("Account") if len(page.spots(c))]) == 1 and seen)

    page.click(page.spots(colour)[0])
    eventually(lambda: "0.123456789" in page.rows("#fields").values())
    boxes = page.all("#fields > *", "node.getBoundingClientRect().toJSON()")
    assert min(box["top"] for box in boxes) > 0
    assert max(box["bottom"] for box in boxes) <= 420
    assert page.all("#fields > *", "node.scrollWidth <= node.clientWidth") == [True] * len(boxes)
    assert page.all(
        "#fields > :last-child", "(r = new Range(), r.selectNodeContents(node), r.getClientRects().length)"
    ) == [1]


def test_a_followed_voter_stays_in_the_picture_when_it_loses_its_friends(page):
    with example("opinions", voters=4000) as world:
        page.open(world.view())
        spots = eventually(lambda: len(found := np.argwhere(np.ptp(page.pixels(), axis=2) > 100)) and [found])[0]
        eventually(lambda: page.click(spots[0, ::-1] + (0, 2)) or page.text("#subject").startswith("Voter"))
        voter, friends = int(page.rows("#fields")["id"]), world.read("Friend")
        world.destroy(friends["id"][(friends["source"] == voter) | (friends["target"] == voter)])
        world.write("Voter", [voter], opinion=77)
        eventually(lambda: page.rows("#fields")["opinion"] == "77")
        assert page.text("#following")
        page.middle((255, 255, 255))  # the ring
