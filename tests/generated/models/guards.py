"""Random guards, which are the conditions under which an entity does anything, and the statements that change them."""

from dataclasses import dataclass, replace

from .activity import GUARD_FIELDS
from .declarations import KINDS
from .turns import Turns

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}

# For each field `{}`, comparisons that hold for most active entities. Sums of ticks wrap for extreme values.
_COMPARISONS = {
    "due": (
        "ctx.tick >= {}",
        "ctx.tick >= {}",
        "ctx.tick > {}",
        "ctx.tick == {}",
        "ctx.tick == {}",
        "{} <= ctx.tick + 1",
        "{} - ctx.tick <= 0",
        "{} < p.wait",
        "{} < 2.5",
        "{} - ctx.tick == 1",
        "{} == ctx.tick // 2",
        "ctx.tick * ctx.dt >= {}",
    ),
    "since": ("ctx.tick - {} >= 2", "ctx.tick - {} >= p.wait", "ctx.tick - {} == 3", "{} + 2 <= ctx.tick"),
    "timer": ("{} > 0", "{} != 0", "ctx.tick < {}", "{} == ctx.tick", "{} >= p.wait"),
    "rank": ("{} != 0", "{} > 127", "{} >= p.wait", "{} > ctx.tick", "{} == 255", "{} < 256", "{} == -1"),
    "alert": ("{} == True", "{} != p.is_open"),
    "phase": ("{} == Mood.BUSY", "{} != Mood.CALM", "{} >= Mood.CROSS"),
    "alarm": (
        "ctx.tick * ctx.dt >= {}",
        "{} <= ctx.tick",
        "{} == ctx.tick",
        "{} < p.level",
        "{} <= 0.0",
        "{} - ctx.tick * p.level < 1",
    ),
    "heat": ("{} > 0.1", "{} > 0", "{} >= p.level", "{} != 0.0", "{} > ctx.tick"),
}

# For each field, values that make its entity idle, for good or for a while, and values that make it active.
_SLEEPS = {
    "due": ("ctx.tick + 2", "ctx.tick + 1 + {n} % 6", "1000"),
    "since": ("ctx.tick", "ctx.tick + {n} % 4"),
    "timer": ("max(me.timer, 1) - 1", "0"),
    "rank": ("me.rank // 4", "0"),
    "alert": ("False", "{n} % 3 == 0"),
    "phase": ("Mood.CALM", "Mood.CROSS if me.phase == Mood.BUSY else Mood.CALM"),
    "alarm": ("ctx.tick * ctx.dt + 1.5", "ctx.tick + 1 + {n} % 4", "math.inf", "math.nan"),
    "heat": ("me.heat * 0.25", "0.0", "math.nan"),
}
_WAKES = {
    "due": ("ctx.tick", "ctx.tick + 1", "ctx.tick + 3"),
    "since": ("ctx.tick - 2", "ctx.tick"),
    "timer": ("2", "ctx.tick + 1"),
    "rank": ("3", "255"),
    "alert": ("True",),
    "phase": ("Mood.BUSY", "Mood.CROSS"),
    "alarm": ("ctx.tick + 1", "-0.5"),
    "heat": ("0.5", "16.0"),
}
_WAKING_ADDS = {"due": -997, "since": -999, "timer": 1, "alarm": -999.5, "heat": 0.5}


@dataclass(frozen=True)
class Guard:
    """A condition, and one for leaving early. The second need not be the exact opposite where a float is NaN."""

    holds: str
    fails: str

    @classmethod
    def of(cls, holds):
        return cls(holds, f"not ({holds})")


class Guards(Turns):
    def __init__(self, rng, space, activity):
        super().__init__(rng, space)
        self.activity = activity
        self.helpers = []
        self.favourites = rng.sample(GUARD_FIELDS, 2)  # so that one system writes what another's guard tests
        self.tested = set()  # each archetype and field that a guard reads

    def _guard_field(self):
        return self.rng.choice(self.favourites if self.rng.random() < 0.85 else GUARD_FIELDS)

    # Conditions

    def guard(self, scope, size=1):
        def both(word, dual):
            one, other = self.guard(scope, size - 1), self.guard(scope, 0)
            return Guard(f"({one.holds}) {word} ({other.holds})", f"({one.fails}) {dual} ({other.fails})")

        def negated_twice():
            inner = self.guard(scope, size - 1)
            return Guard(f"not ({inner.fails})", f"not ({inner.holds})")

        has_arrivals = bool(self.arrivals(scope))
        return self.pick(
            (9, lambda: self._field_test(scope)),
            (1.5, lambda: self._schedule(scope)),
            (1, lambda: self._chance()),
            (0.5, lambda: self._comparison(self.rng.choice(("ctx.tick >= p.wait", "p.level > 0.2", "ctx.tick != 2")))),
            (0.3, Guard.of("p.is_open")),
            (0.7 * (scope.kind == "Ant"), lambda: self._comparison(f"me.pos.x < {self.rng.choice((1.0, 'ctx.tick'))}")),
            (0.7, lambda: self._comparison(f"me.{self.rng.choice(('wide[3]', 'wide[-1]', 'bag[0] - 1'))} > 0")),
            (bool(self._readable_totals()), lambda: self._comparison(f"me.timer > {self._total()} % 3")),
            (6 * has_arrivals, lambda: self._finds(self.asked(scope, self.rng.choice(self.arrivals(scope))).text)),
            (1.5 * scope.is_placed, lambda: self._finds(self.asked(scope, self.neighbours()).text)),
            (0.3, lambda: Guard.of(self.condition(replace(scope, is_ordered=False), 0))),  # without `t0` and `t1`
            (3 * (size > 0), lambda: both("and", "or")),
            (3 * (size > 0), lambda: both("or", "and")),
            (0.7 * (size > 0), negated_twice),
            (1.5 * (size > 0), lambda: self._predicate(scope, size - 1)),
        )

    def _comparison(self, text):
        sign = next(sign for sign in _MIRRORED if f" {sign} " in text)
        left, right = text.split(f" {sign} ")
        if self.rng.random() < 0.3:
            left, sign, right = right, _MIRRORED[sign], left
        holds = f"{left} {sign} {right}"
        return Guard(holds, f"{left} {_OPPOSITE[sign]} {right}") if self.rng.random() < 0.8 else Guard.of(holds)

    def _field_test(self, scope):
        """Of `me`, or of an end in a system over links."""
        (entity, kind), name = self.rng.choice(scope.of_kind(*KINDS)), self._guard_field()
        self.tested |= {(each, name) for each in (scope.me if entity == "me" else (kind,))}
        if entity == "me":
            self.facts.tests.append(name)
        value = f"{entity}.{name}"
        return self.pick(
            (8, lambda: self._comparison(self.rng.choice(_COMPARISONS[name]).format(value))),
            ({"alert": 24, "rank": 2, "timer": 2}.get(name, 0), Guard.of(value)),
            (name in ("due", "timer", "alarm"), Guard.of(f"0 < {value} <= ctx.tick")),
            (0.5 * (name in ("alarm", "heat")), Guard(f"{value} != {value}", f"{value} == {value}")),
            (2 * (name == "phase"), Guard.of(f"{value} in (Mood.BUSY, Mood.CROSS)")),
        )

    def _schedule(self, scope):
        rare, identity = max(round(1 / self.activity.share), 2), self.identity("me", scope.me[0])
        forms = (
            f"ctx.tick % {self.rng.choice((2, 3, 'p.period'))} == {self.rng.randrange(2)}",
            f"(ctx.tick + {identity}) % {self.rng.choice((rare, rare, 'p.period'))} == 0",
            f"ctx.tick % {rare} == {identity} % {rare}",
            f"(ctx.tick - me.{self.rng.choice(('since', 'k'))}) % {self.rng.choice((4, 7))} == 0",
        )
        return self._comparison(self.rng.choice(forms))

    def _chance(self):
        limit = self.rng.choice((self.activity.share, self.activity.share, "p.chance", "me.heat"))
        return self._comparison(f"ctx.random() < {limit}")

    def _finds(self, query):
        return self.pick(
            (2, Guard.of(query)),
            (2, lambda: self._comparison(f"{query}.count() > 0")),
            (1, lambda: self._comparison(f"len({query}) != 0")),
            (0.5, lambda: self._comparison(f"{query}.count() < 2")),  # those with none pass too
        )

    def _predicate(self, scope, size):
        name, inner = self.fresh("is_active"), self.guard(scope, size)
        lines = self.rng.choice(
            ([f"return bool({inner.holds})"], [f"if {inner.fails}:", "    return False", "return True"])
        )
        self.helpers.append("\n    ".join([f"def {name}(me, ctx, p, sums):", *lines]))
        return Guard.of(f"{name}(me, ctx, p, sums)")

    # Changes to what guards test

    def sleep(self, scope, name=None):
        name = name or self._guard_field()
        return f"me.{name} = {self.rng.choice(_SLEEPS[name]).format(n=self.identity('me', scope.me[0]))}"

    def wake(self, entity, name=None):
        """An assignment to `me` or to a newborn."""
        name = name or self._guard_field()
        return f"{entity}.{name} = {self.rng.choice(_WAKES[name])}"

    def waking_add(self, entity):
        name = self.rng.choice([name for name in self.favourites if name in _WAKING_ADDS] or [*_WAKING_ADDS])
        return f'ctx.add({entity}, "{name}", {_WAKING_ADDS[name]})'

    def rouse(self, kind):
        """Lines by which a few entities in each tick change every field of theirs, or of a friend's, that is tested."""
        names = sorted(name for each, name in self.tested if each == kind)
        lines = [f"if (7 * ctx.tick + {self.identity('me', kind)}) % {self.rng.choice((31, 401))} == 0:"]
        for name in names:
            add, can_add = f'"{name}", {_WAKING_ADDS.get(name)})', name in _WAKING_ADDS
            lines += self.pick(
                (1, [f"    {self.wake('me', name)}"]),
                (can_add, [f"    ctx.add(me, {add}"]),
                (can_add and kind == "Ant", ["    for to in ctx.get(Ant, me.friend):", f"        ctx.add(to, {add}"]),
            )
        return lines
