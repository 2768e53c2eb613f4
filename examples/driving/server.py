"""A game server's loop: inputs in, one tick, and out to each player what it can see. Run it with Python."""

import time
from typing import Any

import numpy as np

from tickfence import Archetype, Context, Event, Grid, Vec2, World, system

SIGHT = 12.0


class Character(Archetype):
    pos: Vec2
    heading: Vec2


class Player(Archetype):
    pos: Vec2
    stick: Vec2


class Bump(Event):
    other: int


@system
def bump(me: Player, ctx: Context) -> None:
    for other in ctx.neighbors(Character, 0.5):
        ctx.emit(Bump).other = other.id


@system
def steer(me: Player, ctx: Context) -> None:
    me.pos += me.stick * ctx.dt


@system
def roam(me: Character, ctx: Context) -> None:
    me.heading = (me.heading + Vec2(ctx.uniform(-0.1, 0.1), ctx.uniform(-0.1, 0.1))).unit()
    me.pos += me.heading * (3 * ctx.dt)


class Server:
    def __init__(self, characters: int = 200_000, players: int = 2_000, workers: int | None = None) -> None:
        side = (5 * characters) ** 0.5  # about 90 in sight
        self.world = world = World(Grid((0, 0), (side, side), wrap=True), dt=1 / 60, workers=workers)
        places, headings = world.rng.uniform(0, side, (characters, 2)), world.rng.normal(size=(characters, 2))
        world.spawn(Character, pos=places, heading=headings)
        self.players = world.spawn(Player, pos=world.rng.uniform(0, side, (players, 2)))
        world.submit(bump, steer, roam)
        self.sight = world.watch(Player, Character, SIGHT)

    def frame(self, sticks: Any) -> dict[str, Any]:
        """What goes out. `entered`, `left` and `pairs` are rows of a player and a character; `pos` follows `pairs`."""
        self.world.write(Player, self.players, stick=sticks)
        self.world.step()
        sight = self.sight.update()
        pos = self.world.read(Character, sight.pairs[:, 1], ["pos"])["pos"]
        bumps = self.world.events(Bump)
        return {"entered": sight.entered, "left": sight.left, "pairs": sight.pairs, "pos": pos, "bumps": bumps}


if __name__ == "__main__":
    server, times = Server(), []
    with server.world:
        for _ in range(300):
            began = time.perf_counter()
            out = server.frame(np.random.default_rng().normal(0, 3, (len(server.players), 2)))
            times.append(1e3 * (time.perf_counter() - began))
    print(
        f"{len(out['pairs']):,} in sight, {len(out['entered']):,} new; the median frame took {np.median(times):.1f} ms"
    )
