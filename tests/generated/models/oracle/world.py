"""The rules of docs/tick.md."""

import itertools
from collections import Counter
from dataclasses import dataclass, field, replace

from ..activity import at_places
from ..declarations import KINDS, LINKS
from .context import Context, assign
from .draws import SystemDraws, first_cell_key
from .names import Vector, run_source
from .turns import TurnContext, Window
from .view import ENDS, View, copy, wrapped


class TickFailed(Exception):
    pass


class OverBudget(Exception):
    """The model is too much work for plain Python."""


@dataclass
class Budget:
    """The work that the oracle may still do, in units of about one entity that a query looks at."""

    left: int

    def spend(self, work):
        self.left -= work
        if self.left < 0:
            raise OverBudget


@dataclass
class Commands:
    """What one pass of a system asked for, by the caller's id and then by call."""

    sets: dict = field(default_factory=dict)
    adds: list = field(default_factory=list)
    destroyed: set = field(default_factory=set)
    claims: dict = field(default_factory=dict)
    proposals: dict = field(default_factory=dict)
    births: list = field(default_factory=list)
    events: list = field(default_factory=list)


@dataclass(frozen=True)
class State:
    """A world between ticks. `rows` has each entity by its id, and each cell by a key; a link's ends are ids."""

    tick: int
    next_id: int
    rows: dict
    events: list
    totals: dict
    settings: dict  # the parameters that Python has set
    dt: float
    since: tuple[int, float] = (0, 0.0)  # the tick and the time of the last change of `dt`
    waiting: tuple = ()  # the events of later ticks

    def time_at(self, tick):
        return self.since[1] + (tick - self.since[0]) * self.dt


def _assigned(record, values):
    for name, value in values.items():
        vars(record).update({name: value}) if name in ENDS else setattr(record, name, value)
    return record


class Oracle:
    def __init__(self, model, budget):
        self._model, self._space, self._names = model, model.space, run_source(model.source)
        self._budget = Budget(budget)

    def _record(self, name, **given):
        kind = self._names[name]
        return kind.holding({**kind.defaults(self._space.dims), **given})

    def _spawn(self, rows, next_id, name, columns):
        """Returns the next id."""
        blank = self._record(name)
        self._budget.spend(10 * len(columns["due"]))
        for key, values in enumerate(zip(*columns.values(), strict=True), next_id):
            rows[key] = _assigned(copy(blank, id=key, key=key), dict(zip(columns, values, strict=True)))
        return key + 1

    def start(self):
        rows, next_id, shape, side = {}, 1, self._space.raster_shape, self._space.side
        for name, columns in self._model.entities.items():
            next_id = self._spawn(rows, next_id, name, columns)
        blank = self._record("Patch")
        for place, index in enumerate(itertools.product(*map(range, shape))):
            centre = Vector(*((at + 0.5) * side / count for at, count in zip(index, shape, strict=True)))
            centre += (side / shape[0] / 2, 0) if self._space.is_hex and index[1] % 2 else (0,) * len(shape)
            cell = copy(blank, key=first_cell_key("Patch") + place, index=index, pos=centre)
            rows[cell.key] = _assigned(cell, {name: values[place] for name, values in self._model.cells.items()})
        return State(0, next_id, rows, [], vars(self._record("Sums")), {}, 1.0)

    def edit(self, state, edits):
        """The state after what Python does between two ticks."""
        rows, next_id = dict(state.rows), state.next_id

        def keys(name, places):
            return at_places(sorted(key for key, row in rows.items() if type(row).__name__ == name), places)

        for name, places, values in edits.writes:
            rows |= {key: _assigned(copy(rows[key]), values) for key in keys(name, places)}
        for name, places in edits.destroys:
            self._apply(Commands(destroyed=set(keys(name, places))), rows)
        for name, columns in edits.spawns:
            next_id = self._spawn(rows, next_id, name, columns)
        if edits.dt:
            state = replace(state, dt=edits.dt, since=(state.tick, state.time_at(state.tick)))
        return replace(state, rows=rows, next_id=next_id, settings=state.settings | edits.settings)

    def step(self, state, trap=False):
        """The state after one more tick. Raises `TickFailed` if a system fails."""
        rows, events, rounds, births, next_id = dict(state.rows), [*state.waiting], {}, [], state.next_id
        clocks = [facts for facts in self._model.systems if facts.when]
        arguments = self._record("Settings", **state.settings, trap=trap), self._record("Sums")
        try:
            for facts in (facts for facts in self._model.systems if facts not in clocks[1:]):
                for number in range(0 if state.tick % facts.every else facts.repeat):
                    world = self._space, state, rows, [e for e in events if e.tick == state.tick], rounds, self._budget
                    if facts.in_turns:
                        window = Window(next_id, *world)
                        events = events + self._take_turns(clocks if facts.when else [facts], number, window, arguments)
                        rows, next_id = window.rows(), window.next_id
                        continue
                    view, draws = View(*world), SystemDraws(self._model.seed, state.tick, facts.name, number)
                    commands = self._run(self._names[facts.name], view, rows, draws, arguments)
                    self._set(commands.sets, rows, draws)
                    self._apply(commands, rows)
                    rounds |= dict.fromkeys(facts.claims, self._settle_claims(commands.claims, rows, draws))
                    rounds |= dict.fromkeys(facts.pairings, self._pair_off(commands.proposals, rows, draws))
                    events, births = events + commands.events, births + commands.births
        except (ArithmeticError, AssertionError, IndexError, ValueError) as error:
            raise TickFailed from error
        next_id = self._fence(rows, births, next_id)
        state = replace(state, events=[e for e in events if e.tick == state.tick], totals=vars(arguments[1]))
        waiting = tuple(event for event in events if event.tick > state.tick)
        return replace(state, tick=state.tick + 1, next_id=next_id, rows=rows, waiting=waiting)

    def _take_turns(self, systems, earlier_passes, window, arguments):
        """Give the events, by system and then by sender."""
        functions, sent = [self._names[facts.name] for facts in systems], []
        draws = [SystemDraws(self._model.seed, window.tick, facts.name, earlier_passes) for facts in systems]
        subjects = [function.__annotations__["me"] for function in functions]
        if systems[0].order:
            turns = ((0, me, 0) for me in window.in_order(subjects[0], systems[0].order, draws[0]))
        else:
            clocks = [(subject, facts.when) for subject, facts in zip(subjects, systems, strict=True)]
            turns = window.on_clock(clocks, window.time + window.dt, draws[0])
        for number, me, picks in turns:
            self._budget.spend(10)
            commands = Commands()
            functions[number](me, TurnContext(window, commands, me, draws[number].of(me.key, picks)), *arguments)
            sent += [((number, me.key), event) for event in commands.events]
        return [event for _, event in sorted(sent, key=lambda each: each[0])]

    def _run(self, function, view, rows, draws, arguments):
        subject, commands = function.__annotations__["me"], Commands()
        for key, seen in sorted(view.by_key.items()):
            if isinstance(seen, subject):
                ends = {end: vars(rows[key])[end] for end in ENDS if end in vars(seen)}
                me = copy(rows[key], **{end: view.by_key[entity_id] for end, entity_id in ends.items()})
                function(me, Context(view, commands, me, draws.of(key)), *arguments)
                rows[key] = copy(me, **ends)
        return commands

    def _set(self, sets, rows, draws):
        """The first caller in the order of claims wins, so it goes last."""
        for caller in reversed(draws.shuffled(sets, is_pairing=False)):
            for key, *arguments in sets[caller]:
                rows[key] = copy(rows[key])
                assign(rows[key], *arguments)

    def _apply(self, commands, rows):
        for key, name, index, amount in commands.adds:
            target = rows[key] = copy(rows[key])
            if index is None:
                setattr(target, name, getattr(target, name) + amount)
            else:
                getattr(target, name)[index] += amount
        for key, row in list(rows.items()) if commands.destroyed else ():
            if commands.destroyed & {key, *(vars(row).get(end) for end in ENDS)}:
                del rows[key]

    def _settle_claims(self, claims, rows, draws):
        """Pairs of a winner and its prize."""
        pairs, winners = [], Counter()
        for claimant in draws.shuffled(claims.keys() & rows.keys(), is_pairing=False):
            for prize, capacity in claims[claimant]:
                if prize in rows and winners[prize] < capacity:
                    pairs.append((claimant, prize))
                    winners[prize] += 1
                    break
        return pairs

    def _pair_off(self, proposals, rows, draws):
        """Each pair, both ways round."""
        partners = {}
        for proposer in draws.shuffled(proposals.keys() & rows.keys(), is_pairing=True):
            for other in proposals[proposer]:
                if other in rows and other != proposer and not partners.keys() & {proposer, other}:
                    partners |= {proposer: other, other: proposer}
        return list(partners.items())

    def _fence(self, rows, births, next_id):
        """Admit the newborn, and wrap the positions. Returns the next id."""
        for newborn in births:
            values = vars(newborn)
            ends = {end: values[end].key for end in ENDS if end in values}
            if rows.keys() >= set(ends.values()):
                values.update(id=next_id, key=next_id)
                rows[next_id] = copy(newborn, **ends)
                next_id += 1
        for key, row in rows.items():
            if "pos" in vars(row) and "id" in vars(row) and (place := wrapped(self._space, row.pos)) != row.pos:
                rows[key] = copy(row, pos=place)
        return next_id

    def columns(self, state):
        """A state as `World.read` and `World.events` would give it, in lists, and its totals."""
        found = {}
        self._budget.left -= 10 * len(state.rows)
        for name in (*KINDS, "Note", *["Zone"] * self._space.has_map):
            kind = self._names[name]
            records = state.events if name == "Note" else [r for _, r in sorted(state.rows.items()) if type(r) is kind]
            built_in = {"Patch": (), "Note": ("sender", "to")}.get(name, ("id", *(ENDS if name in LINKS else ())))
            fields = [each for each in (*built_in, *kind.__annotations__) if each not in ("noise", "geometry")]
            found[name] = {each: [vars(record)[each] for record in records] for each in fields}
        found["Sums"] = {name: value for name, value in state.totals.items() if state.tick and name != "noise"}
        return found
