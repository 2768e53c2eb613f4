"""The examples in which most entities are idle, against shortest paths, queues and the theory of epidemics."""

import math

import numpy as np
import pytest
from scipy import optimize, sparse, stats
from scipy.sparse import csgraph

from tests.support.example_worlds import example

NO_SPREAD = {"home": 0, "school": 0, "work": 0, "stranger": 0}


def test_cars_in_an_empty_town_take_the_time_of_dijkstras_shortest_path():
    side = 8
    with example("traffic", cars=40, side=side) as world:
        roads, cars = world.read("Road"), world.read("Car")
        world.write("Car", cars["id"], due=200 * np.arange(40), start=200 * np.arange(40))
        world.step(10_000)
        trip_times = world.read("Car")["trip_time"]
    between = csgraph.dijkstra(sparse.csr_matrix((roads["least_time"], (roads["source"], roads["target"]))))
    first = np.searchsorted(roads["id"], cars["next_road"])
    assert trip_times.tolist() == (roads["least_time"][first] + between[roads["target"][first], cars["goal"]]).tolist()


def test_in_a_jam_no_car_overtakes_or_speeds_and_only_the_late_enter_a_full_road():
    with example("traffic", patience=40) as world:
        roads, cars = world.read("Road"), world.read("Car")
        queues = {road: [] for road in roads["id"].tolist()}
        capacity, least_time = (dict(zip(queues, roads[name], strict=True)) for name in ("capacity", "least_time"))
        before, free_at, squeezes = cars["road"], cars["start"], 0
        for tick in range(1_500):
            world.step()
            after = world.read("Car", fields=["road"])["road"]
            assert (free_at[before != after] <= tick).all()
            for car in np.flatnonzero((before != after) & (after > 0)):
                if len(queues[after[car]]) >= capacity[after[car]]:
                    assert tick - free_at[car] >= 40
                    squeezes += 1
                queues[after[car]].append(car)
                free_at[car] = tick + least_time[after[car]]
            for car in np.flatnonzero((before != after) & (before > 0)):
                assert queues[before[car]].pop(0) == car
            before = after
        assert (world.read("Car")["trip_time"] > 0).all()
    assert squeezes > 10 and not any(queues.values())


def test_with_only_homes_to_spread_in_an_outbreak_takes_just_the_first_cases_households():
    with example("outbreak", **NO_SPREAD | {"home": 1}) as world:
        world.step(200)
        homes, people = world.read("Attends")["target"][:3_000], world.read("Person")
    assert np.array_equal(people["recovers_on"] <= 200, np.isin(homes, homes[:30]))


def test_an_outbreak_among_strangers_reaches_the_final_size_of_kermack_and_mckendrick():
    count, first_cases, chance = 30_000, 300, 0.0125
    days = np.maximum(np.arange(200), 1) @ np.diff(stats.gamma(4, scale=2).cdf(np.arange(201) - 0.5))
    expected = optimize.brentq(lambda z: 1 - z - (1 - first_cases / count) * math.exp(-20 * chance * days * z), 0.1, 1)
    settings = NO_SPREAD | {"stranger": chance, "people": count, "first_cases": first_cases, "testing": 0}
    with example("outbreak", **settings) as world:
        totals = world.step(1_000).totals
    assert totals["Census.infected"] == 0
    assert totals["Census.recovered"] / count == pytest.approx(expected, abs=0.02)


def test_perfect_tracing_sends_home_exactly_those_who_share_a_venue_with_a_case():
    with example("outbreak", **NO_SPREAD, testing=1, tracing=1, infectious_days=40) as world:
        world.step(30)
        visits, people = world.read("Attends"), world.read("Person")
    expected = dict.fromkeys(people["id"].tolist(), 0)
    for case, tested_on, recovers_on in zip(*(people[x][:30] for x in ("id", "tested_on", "recovers_on")), strict=True):
        for mate in visits["source"][np.isin(visits["target"], visits["target"][visits["source"] == case])]:
            expected[mate] = max(expected[mate], recovers_on if mate == case else tested_on + 15)
    assert people["released_on"].tolist() == list(expected.values())
    assert 100 < np.count_nonzero(people["released_on"]) < 1_000


def test_isolation_shrinks_an_outbreak_and_tracing_shrinks_it_further():
    sizes = []
    for testing, tracing in ((0, 0), (0.6, 0), (0.6, 1)):
        with example("outbreak", people=20_000, first_cases=100, testing=testing, tracing=tracing) as world:
            sizes.append(world.step(1_000).totals["Census.recovered"])
    assert sizes[0] > 1.1 * sizes[1] > 1.1**2 * sizes[2]
