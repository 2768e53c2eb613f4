"""The rules of turns and of the clock: one world, which each turn changes as it goes."""

import math

from .context import Context, Listed, assign
from .names import Link
from .view import ENDS, View, copy, wrapped


class TurnContext(Context):
    """Its commands are done at once."""

    def add(self, entity, field, amount, index=None):
        if index is None:
            setattr(entity, field, getattr(entity, field) + amount)
        else:
            getattr(entity, field)[index] += amount

    def set(self, entity, field, value, keep=None, index=None):
        assign(entity, field, index, value, keep)

    def adjacent(self, raster, diagonal=True):
        return Listed(super().adjacent(raster, diagonal), self._draws, self._view)

    def destroy(self, entity):
        self._view.destroy(entity.key)

    def spawn(self, kind, pos=None):
        return self._view.admit(super().spawn(kind, pos and wrapped(self._view.space, pos)))

    def link(self, kind, source, target):
        return self._view.admit(super().link(kind, source, target))


class Window(View):
    def __init__(self, next_id, *world):
        super().__init__(*world)
        self.next_id, self._clocks, self._fresh = next_id, [], []
        for entity in self.by_key.values():
            vars(entity)["window"] = self

    def rows(self):
        found = {key: copy(entity, window=None) for key, entity in self.by_key.items()}
        for row in found.values():
            vars(row).update({end: vars(row)[end].key for end in ENDS if end in vars(row)})
        return found

    def assigning(self, entity, name, value):
        """The value that a field gets. A time that was still to come, and now has, is noted as fresh."""
        for number, (subject, field) in enumerate(self._clocks):
            if name == field and isinstance(entity, subject) and value <= self.time < getattr(entity, name):
                self._fresh.append((number, entity.key, entity))
        return wrapped(self.space, value) if name == "pos" else value

    def admit(self, newborn):
        vars(newborn).update(id=self.next_id, key=self.next_id, window=self)
        self.by_key[newborn.key], self.next_id = newborn, self.next_id + 1
        self._by_kind.setdefault(type(newborn), []).append(newborn)
        if isinstance(newborn, Link) and {newborn.source.key, newborn.target.key} & self.destroyed:
            self.destroy(newborn.key)
        self._fresh += self._due([newborn])
        return newborn

    def destroy(self, key):
        self.budget.spend(len(self.by_key))
        links = [k for k, e in self.by_key.items() if isinstance(e, Link) and key in (e.source.key, e.target.key)]
        for each in {key, *links} - self.destroyed:
            self.destroyed.add(each)
            del self.by_key[each]

    def in_order(self, subject, order, draws):
        """Each entity whose turn it is."""
        name, sign = order.removeprefix("-"), -1 if order.startswith("-") else 1

        def place(entity):
            value = 0 if order == "random" else entity.key if order == "id" else getattr(entity, name)
            return (1, 0) if value != value else (0, sign * value)

        listed = [each for each in self.by_key.values() if isinstance(each, subject)]
        is_raster = listed and "index" in vars(listed[0])
        listed = draws.dealt(listed) if is_raster else sorted(listed, key=lambda each: draws.rank(each.key))
        return (each for each in sorted(listed, key=place) if each.key not in self.destroyed)

    def _times(self, entities):
        for number, (subject, field) in enumerate(self._clocks):
            yield from ((getattr(each, field), number, each) for each in entities if isinstance(each, subject))

    def _due(self, entities):
        return [(number, each.key, each) for time, number, each in self._times(entities) if time <= self.time]

    def on_clock(self, clocks, end, draws):
        """For each turn: which of the clocks, each a subject and a field, its entity, and the count of picks."""
        self._clocks, pools, picks = clocks, [[] for _ in clocks], 0
        self._fresh = self._due(self.by_key.values())
        while True:
            for (number, _), entity in sorted({(number, key): each for number, key, each in self._fresh}.items()):
                pools[number].append(entity)
            self._fresh = []
            if not any(pools):
                self.budget.spend(len(self.by_key))
                self.time = min((time for time, _, _ in self._times(self.by_key.values())), default=math.inf)
                if self.time >= end:
                    return
                self._fresh = self._due(self.by_key.values())
                continue
            number, picks = next(at for at, pool in enumerate(pools) if pool), picks + 1
            pool, field = pools[number], clocks[number][1]
            entity = pool[at := draws.pick(picks, len(pool))]
            pool[at] = pool[-1]
            pool.pop()
            if entity.key not in self.destroyed and getattr(entity, field) <= self.time:
                vars(entity)[field] = math.inf
                yield number, entity, picks
