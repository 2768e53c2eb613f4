"""The swept archetypes and systems that the contact tests share."""

from tickfence import Archetype, Context, Params, Vec2, Vec3, system


class Dot(Archetype, swept=True):
    pos: Vec2
    vel: Vec2


class Crate(Archetype, swept=True):
    pos: Vec2
    half: Vec2
    vel: Vec2


class Wall(Archetype, swept=True, static=True):
    pos: Vec2
    half: Vec2


class Dot3(Archetype, swept=True):
    pos: Vec3
    vel: Vec3


class Crate3(Archetype, swept=True):
    pos: Vec3
    half: Vec3
    vel: Vec3


class Wall3(Archetype, swept=True, static=True):
    pos: Vec3
    half: Vec3


@system
def move(me: Dot | Crate) -> None:
    me.pos += me.vel


@system
def move3(me: Dot3 | Crate3) -> None:
    me.pos += me.vel


KINDS = {2: (Dot, Crate, Wall), 3: (Dot3, Crate3, Wall3)}
MOVES = {2: move, 3: move3}


class Fate(Params):
    fails_at: int = -1


@system
def churn(me: Crate, ctx: Context) -> None:
    """Births, deaths and growth, by id and tick."""
    lot = (me.id + ctx.tick) % 11
    if lot == 0:
        ctx.destroy(me)
    elif lot == 1:
        child = ctx.spawn(Crate, pos=me.pos + Vec2(1, 2))
        child.half, child.vel = me.half, -me.vel
    elif lot == 2:
        me.half *= 2


@system
def fail(me: Dot, ctx: Context, fate: Fate) -> None:
    if ctx.tick == fate.fails_at:
        raise ValueError("planted")


class Probe(Archetype, swept=True):
    """It writes down what `ctx.contacts(Crate)` tells it."""

    pos: Vec2
    half: Vec2
    vel: Vec2
    touches: int
    story: int  # a hash of the others' ids, in order
    other: int  # the rest describe the first
    time: float
    point: Vec2
    normal: Vec2
    began: bool
    sampled: int
    sampled_time: float
    nested: int


@system
def feel(me: Probe, ctx: Context) -> None:
    me.touches, me.story, me.nested = ctx.contacts(Crate).count(), 0, 0
    for contact in ctx.contacts(Crate):
        if me.story == 0:
            me.other, me.time, me.began = contact.other.id, contact.time, contact.began
            me.point, me.normal = contact.point, contact.normal
        me.story = me.story * 31 % 1_000_003 + contact.other.id
        for again in ctx.contacts(Crate):
            me.nested += again.time <= contact.time
    for contact in ctx.contacts(Crate).sample(1):
        me.sampled, me.sampled_time = contact.other.id, contact.time
    me.pos += me.vel


class Probe3(Archetype, swept=True):
    pos: Vec3
    vel: Vec3
    point: Vec3
    normal: Vec3


@system
def feel3(me: Probe3, ctx: Context) -> None:
    for contact in ctx.contacts(Wall3):
        me.point, me.normal = contact.point, contact.normal
    me.pos += me.vel
