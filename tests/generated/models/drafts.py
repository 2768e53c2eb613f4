"""What a modeller writes first: setting another's field, and lists, slices and tuples of archetypes."""

from .declarations import WIDE
from .guards import Guards

# A system may not mix ways to keep on one field, so each has its own. `{}` is a whole number.
_KEPT = (
    '"mid", {} % 90 - 30, keep=min',
    '"due", ctx.tick + {} % 3, keep=min',
    '"x", 0.5 * ({} % 9), keep=max',
    '"small", {} % 100, keep=max',
    '"timer", {} % 4, keep=max',
    '"bag", {} % 9, keep=min, index=1',
)
_CONTESTED = (
    '"a", {} % 200',
    '"flag", {} % 2 == 1',
    '"alert", True',
    '"phase", Mood.BUSY if {} % 2 else Mood.CALM',
    '"y", 0.25 * ({} % 9)',
    f'"wide", me.friend, index={{}} % {WIDE}',
)


class Drafts(Guards):
    def set_field(self, scope):
        """A caller's last value wins, so a contested one needs its calls in a fixed order."""
        arguments = self.pick(
            (1, lambda: self.rng.choice(_KEPT).format(self.number(scope))),
            (2 * scope.is_ordered, lambda: self.rng.choice(_CONTESTED).format(self.number(scope))),
            (0.3 * scope.is_ordered, lambda: f'"vel", {self.step(scope)}'),
        )
        return [f"ctx.set({self.subject(scope)[0]}, {arguments})"]

    def delay(self, scope):
        """The last argument of `ctx.emit`, or none."""
        varying = (2, lambda: f", delay={self.number(scope, 0)} % 4")
        return self.pick((2, ""), (1, ", delay=1"), (1, ", delay=3"), varying) if self.has_turns else ""

    def shift(self, scope, entity):
        return self.pick(
            (1, f"{entity}.wide[:-1] = {entity}.wide[1:]"),
            (1, f"{entity}.wide[3:9] = me.wide[1:7]"),
            (1, lambda: f"{entity}.wide[{self.number(scope, 0)} % 30 - 5 :] = 2"),
        )

    def listing(self, scope):
        query, name, items = self.query(scope), self.fresh("each"), self.fresh("items")
        lines = [f"{items} = [({name}.a, {self.field(scope, name, query.kind)}) for {name} in {query.text}]"]
        lines += [f"t1 += sum(first - second for first, second in {items}) % 100"] * self.rng.randrange(2)
        chosen = f"{items}[{self.number(scope, 0)} % len({items})][1] % 100" if query.is_ordered else f"len({items})"
        return [*lines, f"if {items}:", f"    t0 += {chosen}"]

    def keeping(self, scope, change):
        """Use the results of a `where` after a statement that may change what its test reads."""
        query, kept, name = self.query(scope), self.fresh("kept"), self.fresh("each")
        line = f"{kept} = {query.text}.where({self.test_of(scope, query.kind)})"
        return [line, *change(), f"t1 += (len({kept}) + sum({name}.a for {name} in {kept})) % 100"]

    def over_kinds(self, scope):
        kind, times = self.fresh("kind"), self.fresh("times")
        line = f"    t1 += {times} * ctx.get({kind}, {self.number(scope, 0)} % 200).count()"
        return [f"for {kind}, {times} in ((Ant, 1), (Bank, 2)):", line]
