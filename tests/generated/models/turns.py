"""What only a model with turns says: orders, times, and statements that change others at once."""

import math
import random

from .declarations import MORTAL, TIMES
from .expressions import Expressions

_ORDERS = ("random",) * 6 + ("id", "id", "k", "-k", "-heat", "alarm", "rank", "-mid")
_MOST_TURNS = 200  # on the clock in one tick; later ones return at once


def time_edits(rng: random.Random, systems, ticks):
    """For each tick, the writes by which Python sets some times."""
    clocks = [(kind, facts.when) for facts in systems if facts.when for kind in facts.kinds]

    def write(tick):
        (kind, name), time = rng.choice(clocks), rng.choice((tick, tick + 0.5, tick + 1, tick + 1.25, -3.0, math.inf))
        return kind, rng.sample(range(10**6), rng.choice((1, 3, 40))), {name: float(time)}

    return [[write(tick) for _ in range(rng.choice((0, 1, 3)) * bool(clocks))] for tick in range(ticks)]


class Turns(Expressions):
    def schedule(self, facts):
        """Have a system take turns, or leave it as it is."""
        taken = {(kind, other.when) for other in self.systems for kind in other.kinds}
        free = [name for name in TIMES if all((kind, name) not in taken for kind in facts.kinds)]
        form = self.pick((2, ""), (3, "order"), (2.5 * bool(free), "when"))
        if form == "order":
            facts.order = self.rng.choice(_ORDERS + ("name",) * 4 * self.space.has_map)
        elif form == "when":
            facts.when, facts.every, facts.repeat = self.rng.choice(free), 1, 1

    def ending_cascades(self):
        return ["sums.turns += 1", f"if sums.turns > {_MOST_TURNS}:", "    return"] * bool(self.facts.when)

    def set_time(self, scope, entity):
        later = f"ctx.time + 0.25 * ({self.number(scope, 0)} % 7) * ctx.dt"
        return f"{entity}.{self.rng.choice(TIMES)} = {self.pick((4, later), (1, 'ctx.time - 1'), (0.5, 'math.inf'))}"

    def sweep(self, scope):
        """Do one thing to every result of a query. Each gets the same, so their order does not matter."""
        query, name = self.query(scope), self.fresh("other")
        line = self.pick(
            (1, f"{name}.a += 1"),
            (3, f"{name}.{self.rng.choice(TIMES)} = ctx.time + {self.rng.choice((0.0, 0.0, 0.25))}"),
            (2, lambda: self.wake(name)),
            (3 * (query.kind == "Ant"), lambda: f"{name}.pos += {self.vector()}"),
            (query.kind == "Ant", lambda: f"{name}.pos = {self.vector()}"),
            (query.kind in MORTAL, f"if {name}.id % 5 == ctx.tick % 5: ctx.destroy({name})"),
        )
        return [f"for {name} in {query.text}:", f"    {'t0 += 1' if query.kind == 'Note' else line}"]

    def seeking(self, scope):
        """A sample of all, or of all that pass a test. The oracle knows how many it finds, but not which."""
        kind, name = self.rng.choice(("Ant", "Bank", "Patch")), self.fresh("drawn")
        size = f"{self.rng.choice((1, 3, 40))}{self.weight()}"
        query = self.pick(
            (2, f"ctx.all({kind}).where({self.test_of(scope, kind)}).sample({size})"),
            (1, f"ctx.sample({kind}, {size})"),
        )
        return [f"for {name} in {query}:", f"    me.noise += 0.1 * {name}.k", "    t1 += 1"]
