"""A Gymnasium `VectorEnv`: a thousand small pens in one world, each an environment whose agents are paid to gather.

The pens are flat, and stacked along z further apart than any query reaches. So no pen sees another, and each keeps its
own exact x and y. Run it with Python, after `pip install gymnasium`.
"""

from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from tickfence import Archetype, Array, Context, Grid, Vec2, Vec3, World, f32, system

AGENTS, NEAREST, STEPS = 20, 4, 50
SIDE, STOREY, STRIDE = 4.0, 4.0, 0.3
GATHERED = -0.2  # the reward that ends an episode


class Agent(Archetype):
    pos: Vec3
    action: Vec2
    seen: Array[f32] = Array.zeros(NEAREST, 2)
    gaps: f32


@system
def move(me: Agent) -> None:
    me.pos += Vec3(me.action.x, me.action.y, 0) * STRIDE


@system
def observe(me: Agent, ctx: Context) -> None:
    gaps = f32(0)
    for rank, other in enumerate(ctx.nearest_neighbors(Agent, NEAREST)):
        offset = ctx.offset(me.pos, other.pos)
        me.seen[rank, 0], me.seen[rank, 1] = offset.x, offset.y
        gaps += offset.length()
    me.gaps = gaps


class Pens(VectorEnv):
    def __init__(self, pens: int = 1_000, workers: int | None = 0) -> None:
        self.num_envs, self.metadata = pens, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_action_space = Box(-1, 1, (AGENTS, 2))
        self.single_observation_space = Box(-SIDE, SIDE, (AGENTS, NEAREST, 2))
        self.action_space = batch_space(self.single_action_space, pens)
        self.observation_space = batch_space(self.single_observation_space, pens)
        grid = Grid((0, 0, 0), (SIDE, SIDE, STOREY * pens), wrap=(True, True, False), cell_size=STOREY)
        self.world = World(grid, workers=workers)
        self.ages, self.ended = np.zeros(pens, int), np.zeros(pens, bool)
        self.ids = self.world.spawn(Agent, pos=self._scattered(np.arange(pens))).reshape(pens, AGENTS)

    def _scattered(self, pens: Any) -> Any:
        places = self.np_random.uniform(0, SIDE, (len(pens) * AGENTS, 2))
        return np.column_stack([places, np.repeat(STOREY * (pens + 0.5), AGENTS)])

    def _restart(self, chosen: Any) -> None:
        if len(pens := np.flatnonzero(chosen)):
            self.world.write(Agent, self.ids[pens].ravel(), pos=self._scattered(pens))
            self.ages[pens], self.ended[pens] = 0, False

    def _observe(self) -> tuple[Any, Any]:
        self.world.run_once(observe)
        found = self.world.read(Agent, fields=["seen", "gaps"])
        rewards = found["gaps"].reshape(-1, AGENTS).mean(axis=1) / -NEAREST
        return found["seen"].reshape(-1, AGENTS, NEAREST, 2), rewards

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """All pens, or those in `options["reset_mask"]`."""
        super().reset(seed=seed)
        self._restart((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        return self._observe()[0], {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """A pen whose episode ended in the last step starts again in this one."""
        self.world.write(Agent, self.ids.ravel(), action=actions.reshape(-1, 2))
        self.world.run_once(move)
        self.ages += 1
        self._restart(self.ended)
        (seen, rewards), is_playing = self._observe(), self.ages > 0
        gathered, is_late = is_playing & (rewards > GATHERED), self.ages >= STEPS
        self.ended = gathered | is_late
        return seen, rewards * is_playing, gathered, is_late, {}

    def close_extras(self, **_: Any) -> None:
        self.world.close()


if __name__ == "__main__":
    env, episodes = Pens(), 0
    seen, _ = env.reset(seed=0)
    for _ in range(200):
        seen, rewards, gathered, is_late, _ = env.step(np.clip(seen.mean(axis=2), -1, 1))
        episodes += gathered.sum()
    print(f"in 200 steps of {env.num_envs:,} pens, {episodes:,} herds gathered")
    env.close()
