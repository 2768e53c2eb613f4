"""The world as a system finds it."""

from .names import Vector

ENDS = ("source", "target")


def copy(record, **changes):
    return type(record).holding({**vars(record), **changes})


def wrapped(space, pos):
    return Vector(*(part % space.side if wraps else part for part, wraps in zip(pos, space.wrap, strict=True)))


class View:
    """A copy of every row, with its position wrapped, and the entities themselves as a link's ends."""

    def __init__(self, space, state, rows, events, rounds, budget):
        self.space, self.tick, self.dt, self.events, self.rounds = space, state.tick, state.dt, events, rounds
        budget.spend(10 * len(rows))
        self.by_key, self.time = {key: copy(row) for key, row in rows.items()}, state.time_at(state.tick)
        self._by_kind, self.budget, self.destroyed = {}, budget, set()
        for _, entity in sorted(self.by_key.items()):
            values = vars(entity)
            values.update({end: self.by_key[values[end]] for end in ENDS if end in values})
            values.update({"pos": wrapped(space, entity.pos)} if "pos" in values and "id" in values else {})
            self._by_kind.setdefault(type(entity), []).append(entity)
        self.cells = {cell.index: cell for cell in self.by_key.values() if "index" in vars(cell)}

    def all(self, kind):
        found = self._by_kind.get(kind, [])
        self.budget.spend(len(found))
        return [each for each in found if each.key not in self.destroyed] if self.destroyed else found
