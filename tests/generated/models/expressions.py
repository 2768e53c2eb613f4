"""Random expressions of a system: whole numbers, conditions, points and queries.

A new query joins the generator as one more entry of `_query_forms`, and as a method of the oracle's context.
"""

import itertools
from dataclasses import dataclass, replace

from .declarations import KINDS, LINKS, WIDE


@dataclass(frozen=True)
class Query:
    text: str
    kind: str  # the archetype of its results
    is_ordered: bool  # whether the docs fix their order
    can_sample: bool = True  # whether the oracle knows which of them `.sample(k)` gives


class Expressions:
    def __init__(self, rng, space):
        self.rng, self.space = rng, space
        self.systems = []  # the `SystemFacts` of each so far; the last is being written
        self.most_loops = 1 if space.is_large else 2  # one inside another
        self.stride = 0.25  # of a move
        self.has_turns = False  # such a model also has times, and all that `drafts.py` writes
        self._numbers = itertools.count()

    @property
    def facts(self):
        return self.systems[-1]

    @property
    def earlier(self):
        """The systems that have always run before the one that is being written."""
        before = itertools.takewhile(lambda facts: not (facts.when and self.facts.when), self.systems[:-1])
        return [facts for facts in before if facts.every == 1]

    def fresh(self, stem):
        return f"{stem}{next(self._numbers)}"

    def pick(self, *forms):
        """The result of one form. Each is a weight, which may be 0 or False, and a function or its result."""
        form = self.rng.choices([form for _, form in forms], [float(weight) for weight, _ in forms])[0]
        return form() if callable(form) else form

    def subject(self, scope, kinds=KINDS):
        """An entity in scope and its archetype. The innermost is the likeliest."""
        found = scope.of_kind(*kinds)
        return self.rng.choices(found, [2**at for at in range(len(found))])[0]

    # Numbers

    def identity(self, name, kind):
        return f"({name}.index[0] + 3 * {name}.index[-1])" if kind == "Patch" else f"{name}.id"

    def field(self, scope, name, kind):
        """A whole number that is read from an entity."""
        if kind == "Note":
            return self.rng.choice((f"{name}.a", f"{name}.sender", f"{name}.to", f"{name}.bag[1]"))
        is_steady = scope.is_ordered or not (name == "me" or self.facts.in_turns)
        return self.pick(
            (4, self.identity(name, kind)),
            (3 * is_steady, f"{name}.k"),
            (4, lambda: f"{name}.{self.rng.choice(('a', 'small', 'mid', 'friend'))}"),
            (1, lambda: f"{name}.bag[{self.rng.randrange(-3, 3)}]"),
            (1, f"{name}.bag[{self.identity(name, kind)} % 3]"),
            (0.3, f"sum({name}.bag)"),
            (0.5, lambda: f"{name}.wide[{self.rng.randrange(-WIDE, WIDE)}]"),
            (0.7, f"{name}.wide[({self.identity(name, kind)} + ctx.tick) % {WIDE}]"),
            (0.2, f"sum({name}.wide)"),
            (1.5, lambda: f"({name}.{self.rng.choice(('due', 'since', 'timer', 'rank'))} % 1009)"),
            (1, lambda: f"int({name}.{self.rng.choice(('x * 16', 'y * 4', 'vel.y * 4'))})"),
            (kind in ("Ant", "Rock", "Patch") and (name != "me" or scope.is_placed), f"int({name}.pos.x * 4)"),
        )

    def _total(self):
        name = self.rng.choice(sorted(self._readable_totals()))
        self.facts.reads.add(name)
        return {"mass": "int(sums.mass * 4)", "bins": "sums.bins[1]"}.get(name, f"sums.{name}")

    def _readable_totals(self):
        names, own = {name for facts in self.earlier for name in facts.adds_to}, self.facts.adds_to
        return (names | own if self.facts.in_turns else names - own) - {"noise"}

    def _leaf(self, scope):
        readable = (*KINDS, "Note")
        return self.pick(
            (8, lambda: self.field(scope, *self.subject(scope, readable))),
            (3 * scope.is_ordered, lambda: self.rng.choice(("t0", "t1"))),
            (3 * bool(scope.numbers), lambda: self.rng.choice(scope.numbers)),
            (1, lambda: self.rng.choice(("ctx.tick", "p.gain", "int(ctx.dt * 2)", "int(ctx.origin[0])"))),
            (2 * scope.is_ordered, lambda: f"ctx.randint(0, {self.rng.randrange(2, 9)})"),
            (0.3 * scope.is_ordered, "ctx.choice((1, 0, 2.5))"),
            (0.2 * scope.is_ordered, "int(ctx.uniform(-2.0, 6.0))"),
            (bool(self._readable_totals()), self._total),
            (0.5 * self.has_turns, "int(ctx.time * 4)"),
        )

    def number(self, scope, size=1):
        if size <= 0:
            return self._leaf(scope)

        def smaller():
            return self.number(scope, size - self.rng.choice((1, 2)))

        has_two_places = len(scope.of_kind("Ant", "Rock")) > 1
        return self.pick(
            (5, lambda: self._leaf(scope)),
            (3, lambda: f"({smaller()} {self.rng.choice('+-^&')} {smaller()})"),
            (2, lambda: f"({smaller()} {self.rng.choice(('%', '//', '*'))} {self.rng.randrange(2, 8)})"),
            (0.5, lambda: f"{self.rng.choice(('min', 'max'))}({smaller()}, {smaller()})"),
            (0.5, lambda: f"({smaller()} if {self.condition(scope, 0)} else {smaller()})"),
            (0.4, lambda: f"p.table[{smaller()} % 5]"),
            (0.4 * self.has_turns, lambda: f"((1, 2), (3, -4), (0, 7))[{smaller()} % 6 - 3][1]"),
            (has_two_places, lambda: self._separation(scope)),
            (0.5 * (scope.loops < self.most_loops), lambda: self._reduction(scope)),
        )

    def _separation(self, scope):
        (one, _), (other, _) = self.rng.sample(scope.of_kind("Ant", "Rock"), 2)
        form = self.rng.choice(("ctx.distance({}.pos, {}.pos)", "abs(ctx.offset({}.pos, {}.pos).y)"))
        return f"int(4 * {form.format(one, other)})"

    def _reduction(self, scope):
        query, name = self.query(scope), self.fresh("each")
        value = self.field(scope, name, query.kind)
        return self.pick(
            (4, f"{query.text}.count()"),
            (1, f"len({query.text})"),
            (2, f"sum({value} for {name} in {query.text})"),
            (1, f"max(({value} for {name} in {query.text}), default=-1)"),
            (1, f"int(any({value} % 3 == 0 for {name} in {query.text}))"),
            (query.is_ordered, f"next(({value} for {name} in {query.text}), -1)"),
            (0.5, f"len([{value} for {name} in {query.text}])"),
            (0.5 * scope.is_ordered, f"{query.text}.sample(2).count()"),
        )

    def condition(self, scope, size=1):
        name, kind = self.subject(scope)
        twins = [other for other, _ in scope.of_kind(kind) if other != name]
        return self.pick(
            (5, lambda: f"{self.number(scope, size)} % {self.rng.randrange(2, 6)} == 1"),
            (2, lambda: f"{self.identity(name, kind)} % 7 < {self.number(scope, size)} % 7"),
            (1, f"{name}.flag"),
            (1, f"{name}.mood != Mood.CALM"),
            (scope.is_ordered, lambda: f"ctx.random() < {self.rng.choice((0.05, 0.5, 0.9))}"),
            (bool(twins), lambda: f"{name} != {self.rng.choice(twins)}"),
            (size > 0, lambda: f" {self.rng.choice(('and', 'or'))} ".join(self.condition(scope, 0) for _ in "ab")),
        )

    # Points

    def vector(self, *first):
        """A vector of these parts, and then of small constants."""
        rest = [str(self.rng.randrange(-6, 7) / 4) for _ in range(self.space.dims - len(first))]
        return f"{self.space.vector}({', '.join([*first, *rest])})"

    def step(self, scope):
        return self.vector(f"({self.number(scope, 0)} % 13 - 6) * {self.stride}")

    def point(self, scope):
        placed = scope.of_kind("Ant", "Rock")
        return self.pick(
            (3 * bool(placed), lambda: f"{self.subject(scope, ('Ant', 'Rock'))[0]}.pos"),
            (bool(placed), lambda: f"{self.subject(scope, ('Ant', 'Rock'))[0]}.pos + {self.vector()}"),
            (1, lambda: self.vector(*(f"{self.number(scope, 0)} % {2 * self.space.side} * 0.5" for _ in "xy"))),
        )

    # Queries

    def query(self, scope):
        query = self.asked(scope, self.pick(*self._query_forms(scope)))
        while self.has_turns and self.rng.random() < 0.25:
            query = replace(query, text=f"{query.text}.where({self.test_of(scope, query.kind)})")
        if query.can_sample and scope.is_ordered and self.rng.random() < 0.25:
            return Query(f"{query.text}.sample({self.rng.choice((1, 1, 3))}{self.weight()})", query.kind, True)
        return query

    def weight(self):
        """The last argument of a sample, or none. Most ranks are 0."""
        return self.rng.choice(("", "", ", weight='small'", ", weight='rank'")) if self.has_turns else ""

    def asked(self, scope, query):
        """Note that a query is used. An ordinary system that has moved `me` must name the centre of one for ants."""
        self.facts.reads_mail |= query.kind == "Note"
        method, _, rest = query.text.partition("neighbors(Ant,")
        if not rest or scope.kind != "Ant" or self.facts.in_turns:
            return query
        self.facts.has_looked |= not self.facts.has_moved
        centred = f"ctx.{'within' if method == 'ctx.' else 'nearest'}(Ant, me.pos,{rest}"
        return replace(query, text=centred) if self.facts.has_moved else query

    def test_of(self, scope, kind):
        """A lambda for `where`."""
        name = self.fresh("each")
        return (
            f"lambda {name}: {self.field(scope, name, kind)} % 3 != {self._leaf(replace(scope, is_ordered=False))} % 3"
        )

    def _query_forms(self, scope):
        rng = self.rng
        kind, radius = rng.choice(("Ant", "Ant", "Ant", "Rock")), rng.choice((0.75, 1.25, 1.5, 2.5))
        also_cells, k = rng.choice((kind, kind, kind, "Patch")), rng.choice((1, 1, 4))
        limit, looked_up = rng.choice(("", f", {radius}")), rng.choice(("Ant", "Ant", "Bank"))

        def box(method, of):
            corner = self.point(scope)  # if it draws, the corners may cross, and the box is then empty
            size = self.vector(*["2.5"] * self.space.dims)
            return Query(f"ctx.{method}({of}, {corner}, {corner} + {size})", of, False)

        def frustum():
            planes = [(*(1, 1, 0)[: self.space.dims], -6), (*(-1, 0, 1)[: self.space.dims], 3)]
            return Query(f"ctx.in_frustum({kind}, {tuple(planes)})", kind, False)

        def nearest_passing():
            start = self.pick(
                (1, lambda: f"nearest({kind}, {self.point(scope)}"), (scope.is_placed, f"nearest_neighbors({kind}")
            )
            return Query(f"ctx.{start}, {k}{limit}, where={self.test_of(scope, kind)})", kind, True)

        few = "Rock" if self.space.is_large or scope.loops or kind == "Rock" else looked_up
        diagonal = rng.choice(("", ", diagonal=False"))
        return (
            (4 * scope.is_placed, Query(f"ctx.neighbors({also_cells}, {radius})", also_cells, False)),
            (1.5, lambda: Query(f"ctx.within({also_cells}, {self.point(scope)}, {radius})", also_cells, False)),
            (0.7, lambda: box("in_box", kind)),
            (0.5, lambda: box("centers_in_box", also_cells)),
            (0.3 * (not self.space.is_large), frustum),
            (1, lambda: Query(f"ctx.nearest({kind}, {self.point(scope)}, {k}{limit})", kind, True)),
            (scope.is_placed, Query(f"ctx.nearest_neighbors({kind}, {k}{limit})", kind, True)),
            (scope.is_placed + 5 * (scope.kind == "Patch"), Query(f"ctx.adjacent(Patch{diagonal})", "Patch", False)),
            (2, lambda: Query(f"ctx.get({looked_up}, {self.number(scope)} % 200)", looked_up, True)),
            (3 * bool(scope.of_kind("Ant")), lambda: self._links(scope, "links", rng.choice([*LINKS]), 0)),
            (bool(scope.of_kind("Bank")), lambda: self._links(scope, "links_to", "Owes", 1)),
            (1.5 * self.has_turns, Query(f"ctx.all({few})", few, True, can_sample=False)),
            (1.5 * self.has_turns, nearest_passing),
            *((6, query) for query in self.arrivals(scope)),
        )

    def arrivals(self, scope):
        """A query of each sort for what earlier systems may have brought to `me`: prizes, winners, partners, events."""
        rng = self.rng
        claimed = sorted({name for facts in self.earlier for name in facts.claims})
        paired = [pair for facts in self.earlier for pair in sorted(map(sorted, facts.pairings)) if scope.kind in pair]
        kinds = {
            "won": claimed,
            "claimed_by": ("Ant", "Ant", "Bank") * (scope.kind in claimed),
            "partner": [pair[-1] if pair[0] == scope.kind else pair[0] for pair in paired],
        }
        found = [Query(f"ctx.{method}({(of := rng.choice(some))})", of, True) for method, some in kinds.items() if some]
        has_mail = any(facts.emits for facts in self.earlier) and "Patch" not in scope.me
        has_mail &= not (self.facts.when or (self.facts.order and self.facts.emits))
        return found + [Query("ctx.events(Note)", "Note", True, can_sample=False)] * has_mail

    def neighbours(self):
        """A radius query that finds nothing for some entities, or for most."""
        kind, radius = self.rng.choice((("Rock", 0.75), ("Rock", 2.5), ("Rock", 6.0), ("Ant", 0.25), ("Ant", 0.75)))
        return Query(f"ctx.neighbors({kind}, {radius})", kind, False)

    def _links(self, scope, method, link, side):
        name, _ = self.subject(scope, (LINKS[link][side],))
        return Query(f"ctx.{method}({link}{'' if name == 'me' else f', {name}'})", link, True, can_sample=False)
