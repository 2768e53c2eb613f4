"""What only a model with a map says: texts, queries on shapes, and routes."""

import random

from .declarations import KINDS, TEXTS, outline
from .drafts import Drafts


def map_edits(rng: random.Random, space, ticks):
    """For each tick, the writes by which Python changes a text, a cost or a shape."""

    def write(tick):
        kind, values = rng.choice(
            (
                (rng.choice(KINDS), {"name": f"{rng.choice(TEXTS)} {tick}"}),
                (rng.choice(("Knows", "Patch")), {"small": rng.randrange(9)}),
                ("Zone", {"geometry": outline(rng, space)}),
            )
        )
        return kind, rng.sample(range(10**6), 3), values

    return [[write(tick) for _ in range(rng.choice((0, 2)) * space.has_map)] for tick in range(ticks)]


class Maps(Drafts):
    def text(self, scope):
        return self.pick(
            (3, lambda: f"{self.subject(scope)[0]}.name"),
            (2, lambda: repr(self.rng.choice(TEXTS))),
            (0.5, lambda: f"{TEXTS[:3]!r}[{self.number(scope, 0)} % 3]"),
        )

    def _texts(self, scope):
        name, _ = self.subject(scope)
        test = self.pick(
            (2, lambda: f"{name}.name {self.rng.choice(('==', '!='))} {self.text(scope)}"),
            (1, f"{name}.name in {TEXTS[1:3]!r}"),
            (1, f"not {name}.name"),
        )
        return self.pick(
            (2, [f"t1 += int({test})"]),
            (2 * scope.is_ordered, lambda: [f"me.name = {self.text(scope)} if {test} else {self.text(scope)}"]),
            (scope.is_ordered, lambda: [f'ctx.set({name}, "name", {self.text(scope)})']),
        )

    def _zones(self, scope):
        at, zone, radius = self.fresh("at"), self.fresh("zone"), self.rng.choice((0.0, 0.75, 2.5))
        query, is_ordered = self.rng.choice(
            (
                *[(f"containing(Zone, {at})", True)] * 2,
                (f"within(Zone, {at}, {radius})", False),
                (f"nearest(Zone, {at}, 2)", True),
                (f"nearest(Zone, {at}, 1, where=lambda each: each.k % 3 != 0)", True),
                (f"in_box(Zone, {at}, {at} + Vec2(2.5, 1.0))", False),
            )
        )
        is_ordered &= scope.is_ordered
        line = self.pick(
            (2, f"t0 += {zone}.id + {zone}.k % 50"),
            (2, f"t1 += int(4 * ctx.distance({at}, ctx.closest_point({zone}, {at})))"),
            (is_ordered or not self.facts.in_turns, f'ctx.add({zone}, "k", 1)'),
            (is_ordered, f"me.name = {zone}.name"),
            (is_ordered, f"me.noise += ctx.point_in({zone}).x"),
        )
        return [f"{at} = {self.point(scope)}", f"for {zone} in ctx.{query}:", f"    {line}"]

    def _routes(self, scope):
        """The oracle knows what a route costs, and not which of equal ones it is."""
        step, ends = self.fresh("step"), f"{self.number(scope, 0)} % {min(self.space.ants + 3, 150)}, me.friend"
        cells = f"ctx.route(Patch, {self.point(scope)}, {self.vector()}"
        return self.pick(
            (2, [f"t1 += sum({step}.small for {step} in ctx.route(Knows, {ends}, cost='small')) % 100"]),
            (1, [f"t1 += len(ctx.route(Knows, {ends}))"]),
            (not self.space.is_hex, [f"t1 += len({cells}, diagonal=False))"]),
            (
                scope.is_ordered,
                [
                    f"for {step} in ctx.route(Knows, {ends}):",
                    f"    me.noise += {step}.target.id",
                    "    t0 += 1",
                    "    break",
                ],
            ),
            (
                scope.is_ordered,
                [
                    f"for {step} in {cells}, cost='small'):",
                    f"    me.noise += {step}.index[1]",
                    "    t0 += 1",
                    "    break",
                ],
            ),
        )

    def on_map(self, scope, loops):
        return self.pick(
            (2, lambda: self._texts(scope)),
            (2 * loops, lambda: self._zones(scope)),
            (2 * (loops and not scope.loops), lambda: self._routes(scope)),
        )
