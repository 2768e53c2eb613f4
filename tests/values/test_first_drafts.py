"""What a modeller writes first: reductions of queries, methods on archetypes, and more of `math`."""

import math

import numpy as np
import pytest

from tests.values.conftest import survives_a_kill_and_a_checkpoint
from tickfence import Archetype, Context, ModelError, TickError, Vec2, Vec3, system
from tickfence.runtime.world import engine_of

REACH = 2.0


class Animal(Archetype):
    pos: Vec2
    energy: float

    @property
    def is_strong(self) -> bool:
        return self.energy > 50

    def gap_to(self, other: "Animal") -> float:
        return math.dist(self.pos, other.pos)

    @staticmethod
    def reach() -> float:
        return REACH


class Fox(Animal):
    crowd: int
    strongest: int
    weakest: float
    centre: Vec2
    gaps: float
    twins: int
    digits: float
    spin: Vec3
    ranks: int
    first: int

    def note(self, crowd: int, times: int = 1) -> None:
        self.crowd = crowd * times

    @classmethod
    def around(cls, ctx: Context):
        return ctx.neighbors(cls, cls.reach())


@system
def survey(me: Fox, ctx: Context) -> None:
    near = Fox.around(ctx)
    me.note(len(near) if near else -1)
    best = max(near, key=lambda other: other.energy - me.energy, default=None)
    me.strongest = best.id if best else 0
    me.weakest = min((other.energy for other in near if other.is_strong), default=-1.0)
    me.centre = sum(other.pos - me.pos for other in near) * 0.5
    me.gaps = sum(me.gap_to(other) for other in near)
    me.twins = sum(math.isclose(other.energy, me.energy, abs_tol=9) for other in near)
    me.digits = math.log(me.energy + 1, 3)
    me.spin = Vec3(me.pos.x, me.pos.y, 1).cross(Vec3(2, -3, me.energy))


@system
def rank(me: Fox, ctx: Context) -> None:
    ordered = sorted(ctx.neighbors(Fox, REACH), key=lambda other: (other.is_strong, -other.id), reverse=True)
    me.ranks = sum(place * other.id for place, other in enumerate(ordered))
    first = next((other for other in ctx.nearest_neighbors(Fox, 3) if other.is_strong), me)
    me.first = min(first, me, key=lambda fox: fox.energy % 2).id


def expected(pos, energy):
    """From numpy, row by row. An id is its row plus one."""
    gap, strong = np.linalg.norm(pos[:, None] - pos, axis=2) + np.diag([np.inf] * len(pos)), energy > 50
    for row, own in enumerate(energy):
        near = np.flatnonzero(gap[row] <= REACH)
        nearest = np.argsort(gap[row], kind="stable")[:3]
        first = [*nearest[strong[nearest]], row][0]
        yield {
            "crowd": len(near) or -1,
            "strongest": near[energy[near].argmax()] + 1 if len(near) else 0,
            "weakest": energy[near[strong[near]]].min() if strong[near].any() else -1,
            "centre": (pos[near] - pos[row]).sum(axis=0) / 2,
            "gaps": gap[row, near].sum(),
            "twins": (abs(energy[near] - own) <= 9).sum(),
            "digits": math.log(own + 1, 3),
            "spin": np.cross([*pos[row], 1], [2, -3, own]),
            "ranks": np.arange(len(near)) @ (np.r_[near[strong[near]], near[~strong[near]]] + 1),
            "first": (row if own % 2 < energy[first] % 2 else first) + 1,
        }


def test_a_first_draft_agrees_with_numpy_every_way(each_way, tmp_path):
    rng, digests = np.random.default_rng(0), set()
    pos, energy = rng.integers(0, 160, (100, 2)) / 8, rng.permutation(100) * 1.0
    rows = list(expected(pos, energy))
    assert {-1, 5} <= {row["crowd"] for row in rows}
    for world in each_way():
        world.spawn(Fox, pos=pos, energy=energy)
        world.submit(survey, rank)
        survives_a_kill_and_a_checkpoint(world, [survey, rank], tmp_path)
        foxes = world.read(Fox)
        for name in rows[0]:
            np.testing.assert_allclose(foxes[name], [row[name] for row in rows], rtol=1e-14, err_msg=name)
        digests.add(world.digest())
    assert len(digests) == 1


def test_reductions_and_methods_keep_a_system_in_lanes(new_world):
    world = new_world()
    world.spawn(Fox, 500, pos=np.random.default_rng(0).uniform(0, 20, (500, 2)))
    world.submit(survey)
    world.step()
    assert engine_of(world).pool.worker_states[0].lane_runs == 500


MODEL = """
from tickfence import *

GAIN = {gain}

class Hen(Archetype):
    eggs: int

    def lay(self):
        self.eggs += GAIN * {eggs}

@system
def act(me: Hen, ctx: Context):
    {line}
"""


def test_an_edit_to_a_method_or_its_constant_takes_effect(each_way, write_file):
    for world in each_way("lanes", "debug"):
        for gain, eggs in ((1, 1), (1, 20), (300, 1)):
            world.submit(write_file("hens.py", MODEL.format(gain=gain, eggs=eggs, line="me.lay()")))
            world.spawn("Hen")
            world.step()
        assert world.read("Hen")["eggs"].tolist() == [321, 320, 300]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("for hen in ctx.sample(Hen, 1): hen.lay()", "assigns only to `me`"),
        ("me.eggs = 1 if me.lay else 0", r"call it: `lay\(\)`"),
        ("me.eggs = max(ctx.sample(Hen, 2)).eggs", "Entities have no order"),
        ("me.eggs = ctx.choice(ctx.sample(Hen, 2))", r"ctx.choice takes a tuple or an array of weights"),
        ("me.eggs = ctx.binomial(2.5, 0.5)", "`n` of ctx.binomial"),
    ],
)
def test_a_slip_is_explained_alike_in_debug_mode(each_way, write_file, line, message):
    for world in each_way("lanes", "debug"):
        with pytest.raises((ModelError, TickError), match=message):
            world.submit(write_file("hens.py", MODEL.format(gain=1, eggs=1, line=line)))
            world.spawn("Hen", 2)
            world.step()
