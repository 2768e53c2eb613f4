"""`ctx.contacts`, and what is said to a model that asks wrongly."""

import functools

import numpy as np
import pytest

from tests.runtime.contacts.models import Crate, Dot, Probe, Probe3, Wall3, feel, feel3, move
from tests.runtime.contacts.scenes import LO, SIDE, bodies, grid_for
from tickfence import Archetype, ConfigError, Context, ModelError, Vec2, system

TORUS = grid_for((True, True))


@pytest.mark.parametrize("debug", [False, True])
def test_a_system_sees_the_listed_contacts_earliest_first_and_ties_by_id(new_world, debug):
    world, rng = new_world(TORUS, debug=debug), np.random.default_rng(1)
    for kind in (Crate, Probe, Dot, Crate):
        world.spawn(kind, **bodies(rng, kind, 80, 2, lattice=True))
    world.submit(feel, move)
    world.step(2)
    doomed, touched = world.read(Crate)["id"][::5], world.contacts(Probe, Crate)
    world.destroy(doomed)
    listed = world.contacts(Probe, Crate)
    assert listed.tolist() == touched[~np.isin(touched["b"], doomed)].tolist() != touched.tolist()
    world.step()
    probes = world.read(Probe)
    for row, probe in enumerate(probes["id"]):
        own = listed[listed["a"] == probe]
        assert probes["touches"][row] == len(own)
        assert probes["story"][row] == functools.reduce(lambda story, b: story * 31 % 1_000_003 + b, own["b"], 0)
        assert probes["nested"][row] == (own["time"][:, None] <= own["time"]).sum()
        if len(own):
            assert (probe, *(probes[name][row] for name in ("other", "time", "began"))) == own[0].tolist()
            assert (probes["sampled"][row], probes["sampled_time"][row]) in own[["b", "time"]].tolist()
    assert probes["touches"].max() > 5 and (probes["sampled"] != probes["other"]).any()


@pytest.mark.parametrize("probe_first", [True, False])
@pytest.mark.parametrize(
    ("start", "vel", "crate_vel", "time", "point", "normal"),
    [
        ((-11, 1), (16, 0), (0, 0), 0.375, (-4, 1), (-1, 0)),
        ((4, 11), (0, -8), (0, 8), 0.5, (3.5, 6), (0, 1)),
        ((-9, -7), (8, 8), (0, 0), 0.5, (-4, -2), (-1, 0)),  # corner to corner: the first axis
        ((1, -2.5), (9, 0), (0, 0), 0, (1, -1.75), (0, -1)),  # overlapping: the shallowest axis
        ((4.5, 0), (0, 9), (0, 0), 0, (3.75, 0), (1, 0)),
        ((LO + SIDE - 2, 0), (4, 0), (-22, 0), 0.5, (LO + 1, 0), (-1, 0)),  # across the seam
    ],
)
def test_a_contact_has_the_point_and_the_normal_towards_me(
    new_world, probe_first, start, vel, crate_vel, time, point, normal
):
    world = new_world(TORUS)
    spawns = [(Probe, start, (1, 1), vel), (Crate, (0, 0), (4, 2), crate_vel)]
    for kind, pos, half, velocity in spawns if probe_first else spawns[::-1]:
        world.spawn(kind, pos=pos, half=half, vel=velocity)
    world.submit(feel, move)
    world.step(2)
    probe = world.read(Probe)
    assert (probe["time"][0], tuple(probe["point"][0]), tuple(probe["normal"][0])) == (time, point, normal)


def test_a_contact_in_three_dimensions_has_three_components(new_world):
    world = new_world(grid_for((False,) * 3))
    world.spawn(Probe3, pos=(0, 0, 30), vel=(2, 4, -40))
    world.spawn(Wall3, pos=(0, 0, 10), half=(9, 9, 0))
    world.submit(feel3)
    world.step(2)
    probe = world.read(Probe3)
    assert (probe["point"].tolist(), probe["normal"].tolist()) == ([[1, 2, 10]], [[0, 0, 1]])


class Rock(Archetype):
    pos: Vec2


@system
def query_rocks(me: Dot, ctx: Context) -> None:
    me.vel *= ctx.contacts(Rock).count()


@system
def query_as_a_rock(me: Rock, ctx: Context) -> None:
    me.pos *= ctx.contacts(Dot).count()


@system
def skip_other(me: Dot, ctx: Context) -> None:
    for contact in ctx.contacts(Dot):
        me.vel = contact.vel


@pytest.mark.parametrize(
    ("wrong", "line", "words"),
    [
        (query_rocks, 2, "class Rock(Archetype, swept=True)"),
        (query_as_a_rock, 2, "class Rock(Archetype, swept=True)"),
        (skip_other, 3, "Use `.other.vel`"),
    ],
)
def test_a_wrong_query_names_the_line_and_the_remedy(new_world, wrong, line, words):
    world = new_world()
    with pytest.raises(ModelError) as caught:
        world.submit(wrong)
    assert words in str(caught.value) and str(wrong.__code__.co_firstlineno + line) in str(caught.value)
    assert world.step().systems == {}


def test_listing_the_contacts_of_an_archetype_that_is_not_swept_is_refused(new_world):
    with pytest.raises(ConfigError, match="Rock is not"):
        new_world().contacts(Dot, Rock)


def test_there_are_no_contacts_before_the_first_tick(new_world):
    world = new_world()
    world.spawn(Dot, 2, pos=(1, 1))
    found = world.contacts("Dot", Dot)
    assert len(found) == 0 and found.dtype.names == ("a", "b", "time", "began")
