"""The three models of `examples/comparison` in Mesa, each on the space that is quickest for it."""

from typing import Any

import numpy as np
from mesa import Model
from mesa.discrete_space import Cell, CellAgent, OrthogonalMooreGrid
from mesa.experimental.continuous_space import ContinuousSpace, ContinuousSpaceAgent

GRASS_ENERGY, SHEEP_ENERGY = 5, 13


class Bird(ContinuousSpaceAgent):
    def __init__(self, model: "Flocking", pos: Any, vel: Any) -> None:
        super().__init__(model.sky, model)
        self.position, self.vel = pos, vel

    def step(self, vision: float) -> None:
        others, distances = self.get_neighbors_in_radius(vision)
        if others:
            offsets = self.space.calculate_difference_vector(self.position, agents=others)
            along = np.array([other.vel for other in others]).sum(axis=0)
            steer = 0.03 * offsets.sum(axis=0) - 0.015 * offsets[distances < 1].sum(axis=0) + 0.05 * along
            self.vel = self.vel + steer / len(others)
            self.vel /= np.hypot(*self.vel)
        self.position += self.vel


class Flocking(Model):
    def __init__(self, p: Any, seed: int) -> None:
        super().__init__(seed=seed)
        self.p, self.sky = p, ContinuousSpace([[0, p.size]] * 2, torus=True, random=self.random, n_agents=p.birds)
        for angle in self.rng.uniform(0, 2 * np.pi, p.birds):
            Bird(self, self.rng.uniform(0, p.size, 2), np.array([np.cos(angle), np.sin(angle)]))

    def step(self) -> None:
        self.agents.shuffle_do("step", self.p.vision)


class Resident(CellAgent):
    def __init__(self, model: "Schelling", cell: Cell, group: int) -> None:
        super().__init__(model)
        self.cell, self.group = cell, group

    def step(self, p: Any) -> None:
        group = self.group
        if sum(other.group == group for other in self.cell.get_neighborhood(radius=p.radius).agents) < p.needed:
            self.model.unhappy += 1
            self.cell = self.model.grid.select_random_empty_cell()


class Schelling(Model):
    def __init__(self, p: Any, seed: int) -> None:
        super().__init__(seed=seed)
        self.p, self.unhappy = p, 0
        self.grid = OrthogonalMooreGrid((p.size, p.size), capacity=1, random=self.random)
        for number, cell in enumerate(self.random.sample(self.grid.all_cells.cells, p.residents)):
            Resident(self, cell, number % 2)

    def step(self) -> None:
        self.agents.shuffle_do("step", self.p)


class Animal(CellAgent):
    def __init__(self, model: "WolfSheep", cell: Cell, energy: float) -> None:
        super().__init__(model)
        self.cell, self.energy = cell, energy

    def step(self, births: float) -> None:
        self.cell = self.cell.neighborhood.select_random_cell()
        self.energy -= 1
        self.feed()
        if self.energy < 0:
            self.remove()
        elif self.random.random() < births:
            self.energy /= 2
            type(self)(self.model, self.cell, self.energy)


class Sheep(Animal):
    def feed(self) -> None:
        if self.cell.ripe_at < self.model.steps:
            self.cell.ripe_at = self.model.steps - 1 + self.model.p.regrowth
            self.energy += GRASS_ENERGY


class Wolf(Animal):
    def feed(self) -> None:
        if flock := [other for other in self.cell.agents if isinstance(other, Sheep)]:
            self.random.choice(flock).remove()
            self.energy += SHEEP_ENERGY


class WolfSheep(Model):
    """Grass is a layer of the grid, which costs nothing while it grows."""

    def __init__(self, p: Any, seed: int) -> None:
        super().__init__(seed=seed)
        self.p, self.turns = p, 0
        self.grid = OrthogonalMooreGrid((p.size, p.size), random=self.random)
        grass = self.grid.create_property_layer("ripe_at", default_value=0, dtype=int)
        grass.data[:] = self.rng.integers(-p.regrowth, p.regrowth, grass.data.shape) + 1
        for kind, count, meal in ((Sheep, p.sheep, GRASS_ENERGY), (Wolf, p.wolves, SHEEP_ENERGY)):
            cells = self.random.choices(self.grid.all_cells.cells, k=count)
            kind.create_agents(self, count, cells, self.rng.uniform(0, 2 * meal, count).tolist())

    def step(self) -> None:
        self.turns += len(self.agents)
        self.agents_by_type[Sheep].shuffle_do("step", self.p.sheep_births)
        self.agents_by_type[Wolf].shuffle_do("step", self.p.wolf_births)
