"""Each example against something known about its model."""

import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage, optimize, stats

from tests.support.example_worlds import ROOT, SMALL, example, outcome
from tickfence import Archetype, Context, TickError, Vec2, system

BURNT = 2


class Wolf(Archetype):
    pos: Vec2
    energy: float


@system
def fail_in_tick_5(me: Wolf, ctx: Context) -> None:
    if ctx.tick == 5:
        raise ValueError("planted")


@pytest.mark.parametrize("name", SMALL)
def test_an_example_ends_alike_on_any_number_of_workers(name):
    outcomes = []
    for workers in (0, 1, 2, 5):
        with example(name, workers=workers) as world:
            start = world.digest()
            world.step(25)
            world.validate()
            assert world.tick == 25 and world.digest() != start
            outcomes.append(outcome(world))
    assert outcomes == outcomes[:1] * 4


@pytest.mark.parametrize("workers", [0, 2])
def test_a_tick_that_fails_after_births_deaths_and_claims_leaves_no_trace(workers):
    with example("wolf_sheep") as undisturbed, example("wolf_sheep", workers=workers) as world:
        world.submit(fail_in_tick_5)
        world.step(5)
        before = outcome(world)
        with pytest.raises(TickError, match="planted"):
            world.step()
        assert outcome(world) == before
        world.validate()
        world.remove("fail_in_tick_5")
        world.step(5)
        undisturbed.step(10)
        assert outcome(world) == outcome(undisturbed)


@pytest.mark.parametrize("r0", [1.5, 2.5])
def test_a_well_mixed_epidemic_reaches_the_final_size_of_kermack_and_mckendrick(r0):
    count, size, first_cases, recovery = 20_000, 100.0, 200, 0.25
    transmission = r0 * recovery / (math.pi * count / size**2)
    settings = {"first_cases": first_cases, "transmission": transmission, "recovery": recovery}
    with example("epidemic", count=count, size=size, stride=size / 2, **settings) as world:
        totals = world.step(2_000).totals
        history = world.history()
    expected = optimize.brentq(lambda z: 1 - z - (1 - first_cases / count) * math.exp(-r0 * z), 0.1, 1)
    assert totals["Census.infected"] == 0
    assert totals["Census.recovered"] / count == pytest.approx(expected, abs=0.03)
    assert (history["Census.susceptible"] + history["Census.infected"] + history["Census.recovered"] == count).all()


@pytest.mark.parametrize("closing_day", [1, 10**6])
def test_the_final_size_by_age_solves_the_next_generation_equations(closing_day):
    """Each group's share z that is ever infected has 1 - z = s * exp(-K z), for the next-generation matrix K."""
    contacts = np.array([[9, 4.5, 0.5], [1.5, 8, 1], [0.5, 3, 2.5]])
    closed, count, first_cases, beta = contacts * [[0.2, 1, 1], [1, 0.75, 1], [1, 1, 1]], 100_000, 1_000, 0.04
    whole_days = np.arange(200)
    days = np.maximum(whole_days, 1) @ np.diff(stats.gamma(4, scale=5 / 4).cdf(np.arange(201) - 0.5))
    generation = beta * days * (closed if closing_day == 1 else contacts)
    expected = optimize.fixed_point(lambda z: 1 - (1 - first_cases / count) * np.exp(-generation @ z), np.ones(3))
    settings = {"contacts": contacts, "contacts_when_closed": closed, "closing_day": closing_day, "beta": beta}
    sizes = []
    for seed in range(8):
        with example("seir", seed=seed, count=count, first_cases=first_cases, **settings) as world:
            totals = world.step(1_000).totals
        sizes.append(totals["Census.recovered"] / totals["Census.people"])
    errors = stats.sem(sizes)
    assert (errors < 0.003).all() and (abs(np.mean(sizes, axis=0) - expected) < 4 * errors).all()


def test_barter_loses_no_goods_harms_nobody_and_ends_at_one_price():
    def utility(traders):
        return traders["goods"][:, 0] ** traders["taste"] * traders["goods"][:, 1] ** (1 - traders["taste"])

    with example("market") as world:
        first = world.read("Trader")
        totals, last = world.step(1_000).totals, world.read("Trader")
    assert last["goods"].sum(axis=0) == pytest.approx(first["goods"].sum(axis=0))
    assert (utility(last) > utility(first)).all()
    valuations = last["taste"] * last["goods"][:, 1] / ((1 - last["taste"]) * last["goods"][:, 0])
    assert valuations == pytest.approx(totals["Market.price"], rel=0.002)
    wealth = last["goods"] @ (totals["Market.price"], 1)
    assert totals["Market.gini"] == pytest.approx(abs(wealth[:, None] - wealth).mean() / (2 * wealth.mean()))


def test_the_fire_burns_exactly_the_trees_connected_to_the_west_edge():
    with example("forest_fire", density=0.6) as world:
        world.step(10_000)
        trees = world.read("Tree")
    sites = tuple(trees["pos"].astype(int).T)
    forest = np.zeros((70, 70), bool)
    forest[sites] = True
    stands, _ = ndimage.label(forest)
    reached = np.isin(stands[sites], stands[0])
    assert 0 < reached.sum() < len(reached)
    assert np.array_equal(trees["state"], BURNT * reached)


def test_the_fire_begins_to_cross_at_the_percolation_threshold():
    def crossings(density):
        crossed = 0
        for seed in range(6):
            with example("forest_fire", seed=seed, size=128, density=density) as world:
                crossed += world.step(10_000).totals["Census.burnt_on_east_edge"] > 0
        return crossed

    assert crossings(0.593 - 0.035) == 0
    assert 0 < crossings(0.593) < 6
    assert crossings(0.593 + 0.035) == 6


def test_a_glider_returns_to_its_place_on_a_torus_and_a_soup_follows_the_rule():
    glider = np.zeros((70, 70), bool)
    glider[[0, 1, 2, 2, 2], [1, 2, 0, 1, 2]] = True
    with example("life") as world:
        soup = world.read("Cell")["alive"]
        world.step()
        around = ndimage.convolve(soup.astype(int), [[1, 1, 1], [1, 0, 1], [1, 1, 1]], mode="wrap")
        assert np.array_equal(world.read("Cell")["alive"], (around == 3) | (soup & (around == 2)))
        world.fill("Cell", alive=glider)
        for shift in (35, 0):
            world.step(4 * 35)
            assert np.array_equal(world.read("Cell")["alive"], np.roll(glider, shift, (0, 1)))


def test_the_ants_scent_balances_its_evaporation_and_gathers_in_trails():
    with example("ants") as world:
        world.step(300)
        scent, places = world.read("Patch")["scent"], tuple(world.read("Ant")["pos"].astype(int).T)
    assert scent.sum() == pytest.approx(500 / 0.1, rel=1e-4)
    assert scent[places].mean() > 4 * scent.mean()


def test_no_site_of_the_sugarscape_is_shared_and_the_frugal_survive():
    with example("sugarscape") as world:
        first = world.read("Citizen")
        world.step(60)
        last, sites = world.read("Citizen"), world.read("Site")
    assert np.array_equal(np.argwhere(sites["taken"]), np.unique(last["pos"].astype(int), axis=0))
    assert sites["taken"].sum() == len(last["id"]) > 100 and not sites["sugar"][sites["taken"] > 0].any()
    assert last["metabolism"].mean() < first["metabolism"].mean() - 0.3


def _like_and_all_neighbours(world):
    residents = world.read("Resident")
    homes = tuple(residents["pos"].astype(int).T)
    groups = np.zeros((2, 60, 60), int)
    groups[(residents["group"], *homes)] = 1
    around = ndimage.convolve(groups, [[[1, 1, 1], [1, 0, 1], [1, 1, 1]]], mode="wrap")
    return around[(residents["group"], *homes)], around.sum(axis=0)[homes]


def test_mild_preferences_segregate_the_town_and_no_home_is_shared():
    with example("schelling") as world:
        alike, around = _like_and_all_neighbours(world)
        assert alike.sum() / around.sum() == pytest.approx(0.5, abs=0.03)
        for _ in range(40):
            assert world.step().totals["Census.unhappy"] == (5 * alike < 2 * around).sum()
            alike, around = _like_and_all_neighbours(world)
            homes = np.concatenate([world.read(kind)["pos"] for kind in ("Resident", "Vacancy")])
            assert len(np.unique(homes, axis=0)) == len(homes) == 60 * 60
        assert (5 * alike >= 2 * around).all()
        assert alike.sum() / around.sum() > 0.75


def test_thousands_of_wolves_round_a_few_sheep_have_one_meal_per_sheep():
    with example("wolf_sheep", sheep=0, wolves=0, wolf_births=0.0) as world:
        world.spawn("Wolf", 3_000, pos=(7, 7), energy=100)
        world.spawn("Sheep", 12, pos=(7, 7), energy=100)
        world.step()
        energies, counts = np.unique(world.read("Wolf")["energy"], return_counts=True)
        assert world.count("Sheep") == 0
    assert dict(zip(energies, counts, strict=True)) == {99: 3_000 - 12, 99 + 13: 12}


def test_sheep_gain_exactly_the_grass_that_was_cropped_and_births_share_it_out():
    with example("wolf_sheep", sheep=0, wolves=0) as world:
        world.spawn("Sheep", pos=world.rng.integers(0, 20, (2_000, 2)), energy=64)
        ripe_at = world.read("Grass")["ripe_at"]
        world.step()
        cropped = world.read("Grass")["ripe_at"] != ripe_at
        assert cropped.any() and (ripe_at[cropped] <= 0).all()
        assert world.count("Sheep") == pytest.approx(2_000 * 1.2, abs=80)
        assert world.read("Sheep")["energy"].sum() == 2_000 * (64 - 1) + 5 * cropped.sum()


def test_wolves_and_sheep_coexist_and_drive_each_other_as_lotka_and_volterra_say():
    with example("wolf_sheep") as world:
        world.step(400)
        history = world.history()
    sheep, wolves = history["Census.sheep"], history["Census.wolves"]
    assert min(sheep.min(), wolves.min()) > 0
    assert np.corrcoef(sheep[:-1], np.diff(np.log(wolves)))[0, 1] > 0.5
    assert np.corrcoef(wolves[:-1], np.diff(np.log(sheep)))[0, 1] < -0.5


SLIPS = [
    ("epidemic", "other.state", "other.sate", '"Person" has no attribute "sate"'),
    ("market", "sale.apples,", "sale.aples,", '"Sale" has no attribute "aples"'),
    ("seir", "state=State.EXPOSED", "state=State.EXPOSD", '"type[State]" has no attribute "EXPOSD"'),
]


def test_mypy_accepts_the_examples_and_rejects_a_misspelt_name(tmp_path):
    for name, right, wrong, _ in SLIPS:
        source = (ROOT / "examples" / f"{name}.py").read_text()
        (tmp_path / f"misspelt_{name}.py").write_text(source.replace(right, wrong))
    models = [*(ROOT / "examples").glob("*.py"), *tmp_path.glob("*.py")]
    command = ["mypy", "--strict", "--follow-imports=silent", "--config-file=", f"--cache-dir={tmp_path}", *models]
    report = subprocess.run([sys.executable, "-m", *command], cwd=ROOT, capture_output=True, text=True).stdout
    errors = [line for line in report.splitlines() if ": error:" in line]
    assert len(errors) == len(SLIPS), report
    assert all(any(f"misspelt_{name}.py" in line and said in line for line in errors) for name, *_, said in SLIPS)


def test_with_only_homes_to_spread_in_a_contagion_takes_just_the_first_ill_s_households():
    with example("contagion", school=0, friend=0, stranger=0, home=50) as world:
        world.step(10)
        visits = world.read("Attends")
        homes, state = visits["target"][:600], world.read("Person")["state"]
    assert np.array_equal(state > 0, np.isin(homes, homes[:20]))


def test_voters_who_always_rewire_keep_their_opinions_and_their_links_until_none_disagree():
    with example("opinions", rewiring=1, activity=1) as world:
        opinions = world.read("Voter")["opinion"]
        assert world.step().totals["Poll.disagreements"] > 300
        assert world.step(200).totals["Poll.disagreements"] == 0
        assert np.array_equal(world.read("Voter")["opinion"], opinions) and world.count("Friend") == 600
