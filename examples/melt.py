"""A Lennard-Jones crystal melts: the standard benchmark of molecular dynamics, in reduced units."""

import numpy as np

from tickfence import Archetype, Context, Grid, Params, Totals, Vec3, World, f32, system

CELL = np.array([[0, 0, 0], [0.5, 0.5, 0], [0.5, 0, 0.5], [0, 0.5, 0.5]])  # face-centred cubic


class Settings(Params):
    cells: int = 20  # along each side, with four atoms in each
    density: float = 0.8442
    temperature: float = 1.44
    cutoff: f32 = 2.5
    step: f32 = 0.005


class Atom(Archetype):
    pos: Vec3
    vel: Vec3


class Energy(Totals):
    pair: float
    kinetic: float


def spacing(p: Settings) -> float:
    return float((len(CELL) / p.density) ** (1 / 3))


def grid(p: Settings) -> Grid:
    side = p.cells * spacing(p)
    return Grid(lo=(0, 0, 0), hi=(side, side, side), wrap=True)


def setup(world: World, p: Settings) -> None:
    corners = np.indices((p.cells,) * 3).reshape(3, -1, 1).transpose(1, 2, 0)
    pos = (corners + CELL).reshape(-1, 3) * spacing(p)
    vel = world.rng.normal(size=pos.shape)
    vel -= vel.mean(axis=0)
    world.spawn(Atom, pos=pos, vel=vel * np.sqrt(p.temperature / np.mean(vel**2)))


@system
def leapfrog(me: Atom, ctx: Context, p: Settings, energy: Energy) -> None:
    force, pair = Vec3(0, 0, 0), f32(0)  # float32 throughout, so that a vector holds twice as many
    for other in ctx.neighbors(Atom, p.cutoff):
        toward = ctx.offset(me.pos, other.pos)
        over_r2 = f32(1) / toward.dot(toward)
        over_r6 = over_r2 * over_r2 * over_r2
        force -= toward * (over_r6 * (over_r6 - f32(0.5)) * over_r2)
        pair += over_r6 * (over_r6 - f32(1))
    kick = force * (48 * p.step)
    energy.pair += 2 * pair  # half of each pair's
    energy.kinetic += (me.vel + kick / 2).dot(me.vel + kick / 2) / 2
    me.vel += kick
    me.pos += me.vel * p.step
