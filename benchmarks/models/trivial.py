"""The least that a system can do, so that its tick is all dispatch and fence."""

from tickfence import Archetype, system


class Clock(Archetype):
    age: int


@system
def grow_older(me: Clock) -> None:
    me.age += 1
