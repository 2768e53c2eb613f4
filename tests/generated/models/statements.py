"""Random statements and systems: every operation, among loops, `break`, `return`, helpers and faults.

A new command joins the generator as one more entry of `_commands`, and as a method of the oracle's context.
"""

import functools
import math
import random
from dataclasses import dataclass, replace

from .activity import Activity, Edits
from .declarations import KINDS, LINKS, MORTAL, WIDE, Space, first_entities
from .maps import Maps, map_edits
from .scope import Scope, SystemFacts
from .turns import time_edits

_SUBJECTS = [("Ant",)] * 8 + [("Patch",)] * 2 + [("Bank",), ("Rock",), ("Knows",), ("Owes",), ("Ant", "Bank")]
_DEEPEST = 3


def _indented(lines):
    return [f"    {line}" for line in lines]


def _with_ends(name, kind):
    """An entity and its archetype, and those of its ends if it is a link."""
    return [(name, kind), *zip((f"{name}.source", f"{name}.target"), LINKS.get(kind, ()), strict=False)]


class Statements(Maps):
    """Each method gives the lines of one statement."""

    def block(self, scope, count):
        return [line for _ in range(count) for line in self.statement(scope)]

    def body(self, scope):
        return _indented(self.block(scope, self.rng.choice((1, 1, 2))))

    def statement(self, scope):
        nests, loops = scope.depth < _DEEPEST, scope.depth < _DEEPEST and scope.loops < self.most_loops
        in_turns = self.facts.in_turns  # then a command in a loop of no fixed order would not commute with reads
        return self.pick(
            (4, lambda: [self._accumulation(scope)]),
            ((3 + 3 * in_turns) * scope.is_ordered, lambda: [self._assignment(scope)]),
            (6 * (scope.is_ordered or not in_turns), lambda: self.pick(*self._commands(scope))),
            (1.5 * nests, lambda: self._branch(scope)),
            ((2 if scope.depth else 5) * loops, lambda: self._counted_loop(scope)),
            (4 * loops, lambda: self._query_loop(scope)),
            (0.7 * loops, lambda: self._search(scope)),
            (0.3 * loops, lambda: self._ray(scope)),
            (0.7 * nests, lambda: self._cell(scope)),
            (0.8 * scope.is_ordered, lambda: self._noise(scope)),
            (1.2 * (scope.is_ordered or scope.can_continue), lambda: self._exit(scope)),
            (0.7 * (nests and scope.is_ordered and not scope.in_helper), lambda: self._helper_call(scope)),
            (0.6, lambda: self._fault(scope)),
            (0.4, lambda: self._allocation(scope)),
            (6 * (nests and not scope.kind), lambda: self._narrowing(scope)),
            (3 * (in_turns and loops and scope.is_ordered), lambda: self.sweep(scope)),
            (0.5 * (self.has_turns and loops and scope.is_ordered), lambda: self.seeking(scope)),
            (1.5 * (self.has_turns and loops), lambda: self.listing(scope)),
            (14 * self.space.has_map, lambda: self.on_map(scope, loops)),
            (0.4 * (self.has_turns and loops), lambda: self.over_kinds(scope)),
            (
                self.has_turns and loops and scope.is_ordered,
                lambda: self.keeping(scope, lambda: self.block(scope.block(), 1)),
            ),
        )

    # Changes to `me`

    def _accumulation(self, scope):
        return f"{self.rng.choice(('t0', 't1', 'me.k', 'me.k'))} += {self.number(scope, 2)} % 100"

    def _assignment(self, scope):
        """To `me`, or in turns to any entity in scope."""
        me, kind = self.subject(scope) if self.facts.in_turns else ("me", scope.kind)
        kind = scope.kind if me == "me" else kind

        def value(most):
            return f"{self.number(scope, 2)} % {most}"

        def move(text):
            """In a loop, it would come before the next iteration's look."""
            is_refused = scope.loops and self.facts.has_looked
            self.facts.has_moved |= not is_refused
            return f"{me}.{'vel' if is_refused else 'pos'} {text}"

        return self.pick(
            (4, lambda: f"{self.rng.choice((f'{me}.a', f'{me}.k', f'{me}.friend', 't0'))} = {value(200)}"),
            (2, f"{me}.a += 1"),
            (1, lambda: f"{me}.small = {value(100)}"),
            (1, lambda: f"{me}.mid -= {value(70000)}"),
            (1, lambda: f"{me}.flag = {self.condition(scope)}"),
            (1, lambda: f"{me}.mood = Mood.CROSS if {self.condition(scope)} else Mood.BUSY"),
            (1, lambda: f"{me}.x = me.x * 0.5 + 0.1 * ({value(9)})"),
            (0.5, lambda: f"{me}.y = {value(64)} * 0.25"),
            (0.5, lambda: f"{me}.vel += {self.step(scope)}"),
            (1, lambda: f"{me}.bag[{self.rng.randrange(3)}] += {value(9)}"),
            (1, lambda: f"{me}.bag[{value(3)}] = {value(50)}"),
            (0.3, lambda: f"{me}.bag[:] = {value(9)}"),
            (1, lambda: f"{me}.wide[{self.rng.randrange(WIDE)}] += {value(9)}"),
            (2, lambda: f"{me}.wide[{value(WIDE)}] {self.rng.choice(('=', '+='))} {value(50)}"),
            (0.3, lambda: f"{me}.wide[:] = {value(9)}"),
            (2, lambda: self.wake(me)),
            (1, lambda: self.sleep(scope)),
            (5 * (kind == "Ant"), lambda: move(f"+= {self.step(scope)}")),
            (kind == "Ant", lambda: move(f"= {self.point(scope)}")),
            (4 * self.has_turns, lambda: self.set_time(scope, me)),
            (self.has_turns, lambda: self.shift(scope, me)),
        )

    # Changes to the world

    def _commands(self, scope):
        in_order = scope.is_ordered
        # Debug mode cannot tell which archetype a helper will claim.
        can_ask = in_order and not (scope.in_helper or self.facts.in_turns)
        others = [entity for entity in scope.entities if entity[1] in KINDS]
        proposes = can_ask and "Patch" not in scope.me and any(kind in ("Ant", "Bank") for _, kind in others)
        return (
            (3 + 2 * bool(others), lambda: self._add(scope)),
            (1 + 2 * bool(others), lambda: [self.waking_add(self.subject(scope)[0])]),
            (self.has_turns * (4 + 6 * bool(others)), lambda: self.set_field(scope)),
            (3, lambda: self._add_to_total(scope)),
            (bool(scope.of_kind(*MORTAL)), lambda: self._rarely(scope, self._destroy(scope))),
            (5 * (can_ask and bool(others)), lambda: self._claim(scope, others)),
            (4 * proposes, lambda: self._propose(scope, others)),
            (2 * (in_order and self._may_emit), lambda: self._emit(scope)),
            (1.5 * (in_order and scope.loops < self.most_loops), lambda: self._rarely(scope, self._spawn(scope))),
            (
                in_order and scope.loops < self.most_loops and bool(scope.of_kind("Ant")),
                lambda: self._rarely(scope, self._link(scope)),
            ),
        )

    @property
    def _may_emit(self):
        return not (self.facts.in_turns and self.facts.reads_mail)

    def _rarely(self, scope, lines):
        identity = self.identity(*self.subject(scope))
        return [f"if ({identity} + ctx.tick) % {self.rng.choice((5, 11))} == 2:", *_indented(lines)]

    def _add(self, scope):
        (name, kind), amount = self.subject(scope), f"{self.number(scope)} % 9"
        arguments = self.pick(
            (4, lambda: f'"{self.rng.choice(("a", "k", "mid"))}", {amount} - 3'),
            (kind not in MORTAL, '"small", 1'),  # whether a sum must fit in the destroyed is left open
            (2 * scope.is_ordered, f'"x", 0.1 * ({amount})'),
            (0.5, f'"y", 0.25 * ({amount})'),
            (0.5, lambda: f'"vel", {self.step(scope)}'),
            (1, lambda: f'"bag", {amount}, index={self.number(scope, 0)} % 3'),
            (1.5, lambda: f'"wide", {amount}, index={self.number(scope, 0)} % {WIDE}'),
        )
        return [f"ctx.add({name}, {arguments})"]

    def _add_to_total(self, scope):
        amount = f"({self.number(scope)} % 50)"
        lines = {
            "visits": f"sums.visits += {amount}",
            "mass": f"sums.mass -= 0.25 * {amount}",
            "noise": f"sums.noise += 0.1 * {amount} + me.x",
            "most": f"sums.most = max(sums.most, {amount})",
            "bins": f"sums.bins[{self.number(scope, 0)} % 4] += {amount}",
        }
        if not (free := sorted(lines.keys() - (set() if self.facts.in_turns else self.facts.reads))):
            return [self._accumulation(scope)]
        self.facts.adds_to.add(name := self.rng.choice(free))
        return [lines[name]]

    def _destroy(self, scope):
        return [f"ctx.destroy({self.subject(scope, MORTAL)[0]})"]

    def _claim(self, scope, others):
        name, kind = others[-1] if self.rng.random() < 0.8 else self.rng.choice(others)
        self.facts.claims.add(kind)
        return [f"ctx.claim({name}{self.rng.choice(('', '', ', capacity=2'))})"]

    def _propose(self, scope, others):
        name, kind = [entity for entity in others if entity[1] in ("Ant", "Bank")][-1]
        self.facts.pairings |= {frozenset((own, kind)) for own in scope.me}
        return [f"ctx.propose({name})"]

    def _emit(self, scope):
        self.facts.emits, note, receivers = True, self.fresh("note"), (*MORTAL, "Rock")
        to = self.pick(
            (3 * bool(scope.of_kind(*receivers)), lambda: self.subject(scope, receivers)[0]),
            (2, lambda: f"{self.number(scope)} % 100"),
            (0.3, "None"),
        )
        field = self.rng.choice(("a", "a", "bag[1]"))
        return [f"{note} = ctx.emit(Note, to={to}{self.delay(scope)})", f"{note}.{field} += {self.number(scope)} % 100"]

    def _spawn(self, scope):
        child, kind = self.fresh("child"), self.rng.choice(("Ant", "Ant", "Bank"))
        lines = [f"{child} = ctx.spawn({kind}{f', {self.point(scope)}' if kind == 'Ant' else ''})"]
        lines.append(f"{child}.{self.rng.choice(('a', 'k', 'bag[2]'))} += {self.number(scope)} % 100")
        if self.rng.random() < 0.6:
            lines.append(self.wake(child))
        if scope.of_kind("Ant") and self.rng.random() < 0.5:
            parent, _ = self.subject(scope, ("Ant",))
            lines.append(f"ctx.link({'Knows' if kind == 'Ant' else 'Owes'}, {parent}, {child})")
        return lines

    def _link(self, scope):
        (source, _), (target, kind) = self.subject(scope, ("Ant",)), self.subject(scope, ("Ant", "Bank"))
        link = "Knows" if kind == "Ant" else "Owes"
        return [f"ctx.link({link}, {source}, {target}).k = {self.number(scope)} % 100"]

    def _noise(self, scope):
        """What the docs do not fix to the bit. Only the field `noise` depends on it."""
        draws = ("normal()", "lognormal(0.0, 0.5)", "exponential(2.0)", "gamma(1.5, 2.0)", "poisson(3.0)")
        kind, k, name = self.rng.choice(("Ant", "Bank", "Patch")), self.rng.choice((1, 1, 3)), self.fresh("drawn")
        touched = f"ctx.contacts({self.rng.choice(('Ant', 'Rock'))})"
        return self.pick(
            (2, [f"me.noise += ctx.{self.rng.choice((*draws, 'binomial(9, 0.3)'))}"]),
            (
                3,
                [f"for {name} in ctx.sample({kind}, {k}):", f'    ctx.add({name}, "noise", 0.1 * me.k)', "    t1 += 1"],
            ),
            (scope.kind == "Ant", [f"for {name} in ctx.links(Knows).sample({k}):", f"    me.noise += {name}.target.k"]),
            (
                9 * (self.space.swept and scope.kind == "Ant"),
                [f"for {name} in {touched}:", f"    me.noise += {name}.time + {name}.other.id"],
            ),
        )

    # Control flow

    def _branch(self, scope):
        lines = [f"if {self.condition(scope)}:", *self.body(scope.block())]
        return [*lines, "else:", *self.body(scope.block())] if self.rng.random() < 0.4 else lines

    def _narrowing(self, scope):
        kind = self.rng.choice(scope.me)
        return [f"if isinstance(me, {kind}):", *self.body(scope.block(me=(kind,)))]

    def _counted_loop(self, scope):
        counter = self.fresh("i")
        times = self.pick(
            (1, "3"), (2, f"{self.number(scope, 0)} % 5"), (2, f"{self.identity(*self.subject(scope))} % 4")
        )
        body = self.body(scope.loop(True, numbers=[counter]))
        if self.rng.random() < 0.75:
            return [f"for {counter} in range({times}):", *body]
        return [f"{counter} = {times}", f"while {counter} > 0:", f"    {counter} -= 1", *body]

    def _query_loop(self, scope):
        query, name = self.query(scope), self.fresh("other")
        inside = scope.loop(query.is_ordered, _with_ends(name, query.kind))
        # One draw in each iteration has the same sum in any order.
        draws = ["    t1 += ctx.randint(0, 3)"] if scope.is_ordered and self.rng.random() < 0.15 else []
        return [f"for {name} in {query.text}:", *draws, *self.body(inside)]

    def _search(self, scope):
        """Leave a loop at the first result that passes a test. What follows does not depend on which one that is."""
        query, name = self.query(scope), self.fresh("other")
        inside = scope.loop(False, _with_ends(name, query.kind))
        leave = self._return(scope) if scope.is_ordered and self.rng.random() < 0.3 else "break"
        found = [f"if {self.condition(inside, 0)}:", f"    {self._accumulation(scope)}", f"    {leave}"]
        return [f"for {name} in {query.text}:", *_indented(found)]

    def _ray(self, scope):
        name, distance = self.fresh("other"), self.fresh("distance")
        direction = [0] * self.space.dims
        direction[self.rng.randrange(self.space.dims)] = self.rng.choice((-1, 1))
        ray = f"ctx.ray(Rock, {self.point(scope)}, {self.vector(*map(str, direction))}, 9.0)"
        inside = scope.loop(True, [(name, "Rock")], [f"int({distance} * 4)"])
        return [f"for {name}, {distance} in {ray}:", *self.body(inside)]

    def _cell(self, scope):
        name = self.fresh("cell")
        inside = scope.block(entities=(*scope.entities, (name, "Patch")))
        return [f"{name} = ctx.at(Patch, {self.point(scope)})", *self.block(inside, 2)]

    def _return(self, scope):
        return "return t0" if scope.in_helper else "return"

    def _exit(self, scope):
        word = self.pick(
            (2 * scope.can_break, "break"), (scope.can_continue, "continue"), (scope.is_ordered, self._return(scope))
        )
        return [f"if {self.condition(scope)}:", f"    {word}"]

    def _helper_call(self, scope):
        name, (entity, kind) = self.fresh("helper"), self.subject(scope)
        given = tuple(_with_ends("given", kind)) if entity != "me" else ()
        inside = Scope(scope.me, given, ("n",), in_helper=True, depth=scope.depth + 1, loops=scope.loops)
        lines = ["t0 = t1 = n", *self.block(inside, 2), "return t0 + t1"]
        self.helpers.append("\n".join([f"def {name}(me, ctx, p, sums, given, n):", *_indented(lines)]))
        return [f"t0 += {name}(me, ctx, p, sums, {entity}, {self.number(scope, 0)} % 10) % 100"]

    def _fault(self, scope):
        """It fails the tick only while the parameter `trap` is set."""
        fault = self.pick(
            (1, 'raise ValueError("trapped")'),
            (1, "t0 += 12 // (p.gain - 3)"),
            (1, "t0 += me.bag[p.gain]"),
            (scope.is_ordered, "me.small = 100 * p.gain"),
            (self.has_turns, 'ctx.set(me, "small", 100 * p.gain, keep=max)'),
            (1, f'ctx.add(ctx.at(Patch, {self.vector()}), "small", 100 * p.gain)'),
        )
        return [f"if p.trap and ({self.condition(scope, 0)}):", f"    {fault}"]

    def _allocation(self, scope):
        """Lanes cannot sort a list, so whoever gets here retires."""
        line = f"t1 += sorted([{self.number(scope, 0)} % 9, 4, p.gain])[1]"
        return [line] if self.rng.random() < 0.3 else [f"if {self.condition(scope)}:", f"    {line}"]

    # Systems

    def _approach(self, scope):
        """Reach one other entity, so that a later system's guard has something to wait for."""
        name, kind = self.fresh("other"), self.rng.choice(("Ant", "Ant", "Ant", "Bank"))
        inside, target = scope.loop(True, [(name, kind)]), "me.friend" if kind == "Ant" else f"{self.space.ants} + me.k"
        lines = self.pick(
            (not self.facts.in_turns, lambda: self._claim(inside, [(name, kind)])),
            (not (self.facts.in_turns or "Patch" in scope.me), lambda: self._propose(inside, [(name, kind)])),
            (self._may_emit, lambda: self._emit(inside)),
            (1, lambda: [self.waking_add(name)]),
            (2 * self.has_turns, lambda: self.set_field(inside)),
            (2 * self.facts.in_turns, lambda: [self.wake(name), self.set_time(inside, name)]),
        )
        return [f"for {name} in ctx.get({kind}, {target}):", *_indented(lines)]

    def _work(self, scope, count, is_last):
        """What an active entity does. Often it ends by making itself idle."""
        lines = ["t0 = t1 = 0"]
        if is_last:
            lines.append(f"assert not (p.trap and {self.identity('me', scope.me[0])} % {self.rng.choice((2, 7))} == 1)")
        elif scope.is_ordered and not scope.in_helper and self.rng.random() < 0.5:
            lines += self._approach(scope)
        lines += self.block(scope, count)
        if not scope.is_ordered:
            return [*lines, "me.k += (t0 + 3 * t1 + 1) % 100"]
        lines += [self.sleep(scope, name) for name in dict.fromkeys(self.facts.tests) if self.rng.random() < 0.7]
        return [*lines, "me.a += (t0 + 3 * t1 + 1) % 100"]

    def _guarded(self, scope, is_last):
        """The body of a system in which only some entities do anything, or one that only looks so."""
        rng, count = self.rng, self.rng.choice((1, 2, 3, 4))

        def leaving(*before, leave="return"):
            return [f"if {self.guard(scope, rng.choice((0, 1, 1, 2))).fails}:", *_indented([*before, leave])]

        def entering(word="if", count=count):
            return [f"{word} {self.guard(scope).holds}:", *_indented(self._work(scope, count, is_last))]

        def looping(query):
            query, name = self.asked(scope, query), self.fresh("other")
            inside = scope.loop(query.is_ordered, _with_ends(name, query.kind))
            return [f"for {name} in {query.text}:", *_indented(self._work(inside, min(count, 2), is_last))]

        def in_helper():
            name, inside = self.fresh("act"), replace(scope, in_helper=True)
            lines = [*leaving(leave="return 0"), *self._work(inside, count, is_last), "return 1"]
            self.helpers.append("\n".join([f"def {name}(me, ctx, p, sums):", *_indented(lines)]))
            return [f"{name}(me, ctx, p, sums)"]

        def by_variable():
            return [f"is_due = bool({self.guard(scope).holds})", "if not is_due:", "    return"]

        def effect():
            return rng.choice((["me.k += 1"], [f"me.wide[ctx.tick % {WIDE}] = 3"], [self.waking_add("me")]))

        def rest():
            return self._work(scope, count, is_last)

        arrivals = self.arrivals(scope)
        return self.pick(
            (6, lambda: leaving() + rest()),
            (1.5, lambda: leaving() + leaving() + rest()),
            (1, lambda: by_variable() + rest()),
            (4, entering),
            (1.5, lambda: entering(count=1) + entering(rng.choice(("if", "elif")), 1)),
            (1, in_helper),
            (6 * bool(arrivals), lambda: looping(rng.choice(arrivals))),
            (bool(arrivals), lambda: looping(rng.choice(arrivals)) + entering(count=1)),
            (scope.is_placed, lambda: looping(self.neighbours())),
            # In these, an entity that fails the condition has an effect all the same.
            (0.5, lambda: effect() + leaving() + rest()),
            (0.5, lambda: leaving(*effect()) + rest()),
            (0.5, lambda: entering() + effect()),
            (0.5, lambda: ["t0 = 12 // (1 - p.trap)", *leaving(), *rest()]),
        )

    def system(self, is_last, is_guarded):
        rng, kinds = self.rng, self.rng.choice(_SUBJECTS)
        facts = SystemFacts(self.fresh("system"), every=rng.choice((1,) * 7 + (2,)), repeat=rng.choice((1,) * 7 + (2,)))
        facts.kinds = kinds
        if self.has_turns:
            self.schedule(facts)
        self.systems.append(facts)
        scope = Scope(kinds)
        scope = replace(scope, entities=tuple(_with_ends("me", scope.kind)[1:]))
        lines = self._guarded(scope, is_last) if is_guarded else self._work(scope, rng.choice((2, 3, 4, 5)), is_last)
        return self._definition(kinds, self.ending_cascades() + lines)

    def rouser(self):
        """A short system that wakes entities for which the guards so far wait. It may run before or after any other."""
        rng, kind = self.rng, self.rng.choice(sorted(self.tested))[0]
        self.systems.append(SystemFacts(self.fresh("rouse"), every=rng.choice((1, 1, 3)), repeat=rng.choice((1, 1, 2))))
        return self._definition((kind,), self.rouse(kind))

    def _definition(self, kinds, lines):
        facts = self.facts
        signature = f"def {facts.name}(me: {' | '.join(kinds)}, ctx: Context, p: Settings, sums: Sums) -> None:"
        options = f"every={facts.every}, repeat={facts.repeat}{f', order={facts.order!r}' * bool(facts.order)}"
        return "\n".join(
            [f"@system({f'when={facts.when!r}' if facts.when else options})", signature, *_indented(lines)]
        )


@dataclass(frozen=True)
class Model:
    seed: int
    space: Space
    activity: Activity
    source: str
    systems: list[SystemFacts]
    tested: set[tuple[str, str]]  # each archetype and field that a guard reads

    @functools.cached_property
    def entities(self) -> dict:
        return first_entities(self.space, self.activity, random.Random(f"entities {self.seed}"))

    @functools.cached_property
    def cells(self) -> dict:
        """The first values of the raster's guard fields, in C order."""
        return self.activity.columns(random.Random(f"cells {self.seed}"), math.prod(self.space.raster_shape))

    @functools.cached_property
    def edits(self) -> list[Edits]:
        """What Python does before each tick."""
        edits = self.activity.edits(random.Random(f"edits {self.seed}"), self.space, self.tested)
        times = time_edits(random.Random(f"times {self.seed}"), self.systems, len(edits))
        maps = map_edits(random.Random(f"maps {self.seed}"), self.space, len(edits))
        return [replace(each, writes=each.writes + a + b) for each, a, b in zip(edits, times, maps, strict=True)]


def generate(seed):
    rng = random.Random(seed)
    space = Space.drawn(rng)
    if seed % 7 == 3 and space.dims == 2:
        space = replace(space, has_map=True, is_hex=seed % 2 == 1)
    writer = Statements(rng, space, Activity.drawn(rng, space.is_large))
    writer.stride /= 128 if seed % 5 in (2, 3) else 1  # so slow that the layout is held, and neighbours are kept
    writer.has_turns = seed % 3 == 2
    count, guarded = rng.choice((2, 2, 3)), 0.85 if space.is_large else rng.choice((0, 0.6, 0.9))
    systems = [writer.system(number == count - 1, rng.random() < guarded) for number in range(count)]
    if writer.tested and rng.random() < 0.7:
        systems.insert(place := rng.randrange(count + 1), writer.rouser())
        writer.systems.insert(place, writer.systems.pop())
    source = "\n\n\n".join([space.declarations().rstrip(), *writer.helpers, *systems]) + "\n"
    return Model(seed, space, writer.activity, source, writer.systems, writer.tested)
