"""A Gymnasium environment whose reset is a rewind. Each agent steers, sees its nearest, and is paid to keep close.

Run it with Python, after `pip install gymnasium`.
"""

from typing import Any

import gymnasium
import numpy as np

from tickfence import Archetype, Array, Context, Grid, Totals, Vec2, World, f32, system

NEAREST, STEPS = 8, 50


class Agent(Archetype):
    pos: Vec2
    action: Vec2
    seen: Array[f32] = Array.zeros(NEAREST, 2)


class Score(Totals):
    gaps: float


@system
def scatter(me: Agent, ctx: Context) -> None:
    me.pos += Vec2(ctx.normal(), ctx.normal())


@system
def move(me: Agent, ctx: Context) -> None:
    me.pos += 0.3 * me.action + Vec2(ctx.uniform(-0.05, 0.05), ctx.uniform(-0.05, 0.05))


@system
def observe(me: Agent, ctx: Context, score: Score) -> None:
    for rank, other in enumerate(ctx.nearest_neighbors(Agent, NEAREST)):
        offset = ctx.offset(me.pos, other.pos)
        me.seen[rank, 0], me.seen[rank, 1] = offset.x, offset.y
        score.gaps += offset.length()


class Herding(gymnasium.Env):
    def __init__(self, agents: int = 10_000, workers: int | None = 0) -> None:
        side = agents**0.5
        self.action_space = gymnasium.spaces.Box(-1, 1, (agents, 2))
        self.observation_space = gymnasium.spaces.Box(-side, side, (agents, NEAREST, 2))
        self.world = World(Grid((0, 0), (side, side), wrap=True), workers=workers)
        self.ids = self.world.spawn(Agent, pos=self.world.rng.uniform(0, side, (agents, 2)))
        self.world.submit(move)
        self.start = self.world.snapshot()

    def _observe(self) -> tuple[Any, float]:
        """After the move: within a tick, queries see the positions that it began with."""
        gaps = self.world.run_once(observe).totals["Score.gaps"]
        return self.world.read(Agent, fields=["seen"])["seen"], -gaps / len(self.ids) / NEAREST

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.world.rewind(self.start, seed=int(self.np_random.integers(2**63)))
        self.world.run_once(scatter)
        return self._observe()[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.world.write(Agent, self.ids, action=action)
        self.world.step()
        return *self._observe(), False, self.world.tick >= STEPS, {}

    def close(self) -> None:
        self.world.close()


if __name__ == "__main__":
    with Herding() as env:
        for name, pull in (("fleeing", -1), ("gathering", 1)):
            seen, _ = env.reset(seed=0)
            for _ in range(STEPS):
                seen, reward, *_ = env.step(np.clip(pull * seen.mean(axis=1), -1, 1))
            print(f"{name}: the last reward is {reward:.3f}")
