"""The least that a system can do, so that its tick is all dispatch and fence."""

from tickfence import Archetype, Vec2, system


class Clock(Archetype):
    age: int


@system
def grow_older(me: Clock) -> None:
    me.age += 1


class Mote(Archetype):
    pos: Vec2


@system
def waft(me: Mote) -> None:
    me.pos += Vec2(0.1, 0.05)
