"""`examples/queueing.py` in SimPy."""

import random
from collections.abc import Iterator
from typing import Any

import simpy


class Shop:
    def __init__(self, p: Any, seed: int) -> None:
        self.p, self.random, self.served, self.waiting = p, random.Random(seed), 0, 0.0
        self.env = simpy.Environment()
        self.clerks = simpy.Resource(self.env, p.clerks)
        self.env.process(self._arrivals())

    def _arrivals(self) -> Iterator[Any]:
        while True:
            self.env.process(self._visit())
            yield self.env.timeout(self.random.expovariate(self.p.arrival_rate))

    def _visit(self) -> Iterator[Any]:
        came_at = self.env.now
        with self.clerks.request() as request:
            yield request
            self.served, self.waiting = self.served + 1, self.waiting + self.env.now - came_at
            yield self.env.timeout(self.random.expovariate(1 / self.p.service_time))

    def run_tick(self, tick: int) -> None:
        self.env.run((tick + 1) * self.p.minutes_a_tick)
