"""`ctx` for one entity in one pass of a system: queries by brute force, and commands that are only noted down."""

import heapq
import itertools
import math

import shapely

from .names import Turned, Vector, single


class Results:
    def __init__(self, found, draws, view):
        self._found, self._draws, self._view = [*found], draws, view

    def __iter__(self):
        return (each for each in self._found if each.key not in self._view.destroyed)

    def __len__(self):
        return sum(1 for _ in self)

    count = __len__

    def where(self, test):
        return Results(filter(test, self), self._draws, self._view)

    def sample(self, k, weight=None):
        rank = self._draws.ranking_by(weight) if weight else self._draws.ranking()
        found = [each for each in self if not weight or getattr(each, weight)]
        return Results(sorted(found, key=rank)[:k], self._draws, self._view)


class Listed(Results):
    """Adjacent cells in turns, from which a sample is drawn by their places."""

    def sample(self, k, weight=None):
        if weight:
            return super().sample(k, weight)
        return Listed(self._draws.first_of_shuffle([*self], k), self._draws, self._view)


def assign(entity, field, index, value, keep):
    """What one `ctx.set` does."""
    if index is None:
        setattr(entity, field, keep(getattr(entity, field), value) if keep else value)
    else:
        getattr(entity, field)[index] = keep(getattr(entity, field)[index], value) if keep else value


def _half(entity):
    return getattr(entity, "half", None) or (0,) * len(entity.pos)


class Context:
    origin = (0.0, 0.0, 0.0)

    def __init__(self, view, commands, me, draws):
        """`view` is the world as the system found it, and `me` the entity that it is given."""
        self._view, self._commands, self._me, self._draws, self.tick = view, commands, me, draws, view.tick
        self._wrap, self._side, self.dt, self.time = view.space.wrap, view.space.side, view.dt, view.time

    def _results(self, found):
        results = Results(found, self._draws, self._view)
        self._view.budget.spend(5 * len(results))
        return results

    # Space

    def offset(self, a, b):
        ways = zip(a, b, self._wrap, strict=True)
        return Vector(*(math.remainder(to - start, self._side) if wraps else to - start for start, to, wraps in ways))

    def distance(self, a, b):
        return single(math.sqrt(sum(part * part for part in self.offset(a, b))))

    def _squared_gap(self, centre, entity):
        if hasattr(entity, "geometry"):
            return single(sum(part * part for part in self.offset(centre, self.closest_point(entity, centre))))
        total = 0
        for start, to, half, wraps in zip(centre, entity.pos, _half(entity), self._wrap, strict=True):
            total += max(abs(math.remainder(to - start, self._side) if wraps else to - start) - half, 0) ** 2
        return total

    def _by_distance(self, kind, centre, radius, without=None):
        others = (each for each in self._view.all(kind) if each.key != without)
        found = [(self._squared_gap(centre, each), each.key, each) for each in others]
        return [each for *_, each in sorted(hit for hit in found if hit[0] <= radius**2)]

    def within(self, kind, centre, radius):
        return self._results(self._by_distance(kind, centre, radius))

    def neighbors(self, kind, radius):
        return self._results(self._by_distance(kind, self._me.pos, radius, self._me.key))

    def nearest(self, kind, centre, k, max_distance=math.inf, where=None):
        return self._results([*filter(where, self._by_distance(kind, centre, max_distance))][:k])

    def nearest_neighbors(self, kind, k, max_distance=math.inf, where=None):
        return self._results([*filter(where, self._by_distance(kind, self._me.pos, max_distance, self._me.key))][:k])

    def _on_every_axis(self, kind, lo, hi, holds):
        """Those of which some image on the torus passes `holds(lo, hi, centre, half)` on each axis."""

        def passes(low, high, centre, half, wraps):
            first = centre + self._side * math.floor((low - centre) / self._side)
            images = (first, first + self._side) if wraps else (centre,)
            return low <= high and any(holds(low, high, image, half) for image in images)

        return self._results(
            each for each in self._view.all(kind) if all(map(passes, lo, hi, each.pos, _half(each), self._wrap))
        )

    def in_box(self, kind, lo, hi):
        if "geometry" in kind.__annotations__:
            boxes = [shapely.box(*(lo + shift), *(hi + shift)) for shift in self._laps(lo)]
            return self._results(each for each in self._view.all(kind) if each.geometry.intersects(boxes).any())
        return self._on_every_axis(kind, lo, hi, lambda low, high, centre, half: low - half <= centre <= high + half)

    def centers_in_box(self, kind, lo, hi):
        return self._on_every_axis(kind, lo, hi, lambda low, high, centre, _: low <= centre < high)

    def in_frustum(self, kind, planes):
        def reaches(entity, normal, offset):
            return sum(n * p + abs(n) * h for n, p, h in zip(normal, entity.pos, _half(entity), strict=True)) >= -offset

        return self._results(each for each in self._view.all(kind) if all(reaches(each, p[:-1], p[-1]) for p in planes))

    def ray(self, kind, origin, direction, max_distance):
        """For a direction along one axis."""
        hits = []
        for entity in self._view.all(kind):
            enters, leaves = 0.0, max_distance
            for start, way, centre, half in zip(origin, direction, entity.pos, _half(entity), strict=True):
                if way:
                    enters, leaves = (
                        max(enters, (centre - start) * way - half),
                        min(leaves, (centre - start) * way + half),
                    )
                elif abs(centre - start) > half:
                    enters = math.inf
            if enters <= leaves:
                hits.append((enters, entity.key, entity))
        return [(entity, distance) for distance, _, entity in sorted(hits)]

    # Shapes

    def _laps(self, point):
        """The shifts to the images of a point that a shape may be nearest to."""
        self._view.budget.spend(100)
        laps = (
            [self._side * (lap - math.floor(part / self._side)) for lap in (-1, 0, 1, 2)] if wraps else [0]
            for part, wraps in zip(point, self._wrap, strict=True)
        )
        return [*itertools.product(*laps)]

    def closest_point(self, entity, point):
        ways = shapely.shortest_line(entity.geometry, shapely.points([point + shift for shift in self._laps(point)]))
        return Vector(*ways[shapely.length(ways).argmin()].coords[0])

    def containing(self, kind, point):
        return self._results(
            each for each in self._view.all(kind) if each.geometry.area and not self._squared_gap(point, each)
        )

    def point_in(self, entity):
        return Vector(self.random(), 0)

    # Routes

    def route(self, kind, start, goal, cost=None, diagonal=True):
        """One of the cheapest. Between cells it leaves out diagonals and costs, as only its length is compared."""
        if kind.__name__ == "Patch":
            return self._results(self._way_between(self.at(kind, start), self.at(kind, goal)))
        steps, waiting, done = {}, [(0, start, start, [])], set()
        for link in self._view.all(kind):
            for step in (link, Turned(link)):
                steps.setdefault(step.source.key, []).append(step)
        order = itertools.count()
        while waiting:
            spent, _, node, path = heapq.heappop(waiting)
            if node == goal:
                return self._results(path)
            for step in () if node in done else steps.get(node, ()):
                heapq.heappush(
                    waiting, (spent + (getattr(step, cost) if cost else 1), next(order), step.target.key, [*path, step])
                )
            done.add(node)
        return self._results([])

    def _way_between(self, first, last):
        axes = zip(first.index, last.index, self._view.space.raster_shape, self._wrap, strict=True)
        return [last] * sum(int(abs(math.remainder(a - b, count) if wraps else a - b)) for a, b, count, wraps in axes)

    # Rasters

    def _hexagon_at(self, point):
        """Of centres that are equally near, it takes the higher, and then the one to the right."""

        def rank(cell):
            ways = zip(point, cell.pos, self._wrap, strict=True)
            x, y = (
                self._side / 2 - (at - to + self._side / 2) % self._side if wraps else to - at for at, to, wraps in ways
            )
            return x * x + y * y, -y, -x

        return min(self._view.all(type(self._view.cells[0, 0])), key=rank)

    def at(self, raster, point):
        if self._view.space.is_hex:
            return self._hexagon_at(point)
        index = []
        for part, count, wraps in zip(point, self._view.space.raster_shape, self._wrap, strict=True):
            place = math.floor(part / self._side * count)
            index.append(place % count if wraps else min(max(place, 0), count - 1))
        return self._view.cells[tuple(index)]

    def adjacent(self, raster, diagonal=True):
        middle, shape, found = self.at(raster, self._me.pos).index, self._view.space.raster_shape, {}
        for step in itertools.product((-1, 0, 1), repeat=len(shape)):
            axes = zip(middle, step, shape, self._wrap, strict=True)
            index = tuple((place + way) % count if wraps else place + way for place, way, count, wraps in axes)
            slants = (step[0] > 0) == middle[1] % 2 if self._view.space.is_hex else diagonal
            if index != middle and index in self._view.cells and (slants or sum(map(abs, step)) == 1):
                found[index] = self._view.cells[index]
        return self._results(found.values())

    # Other queries

    def all(self, kind):
        return Results(self._view.all(kind), self._draws, self._view)

    def get(self, kind, entity_id):
        return self._results(each for each in [self._view.by_key.get(entity_id)] if isinstance(each, kind))

    def links(self, kind, entity=None):
        key, found = (entity or self._me).key, []
        for link in self._view.all(kind):
            if link.source.key == key:
                found.append(link)
            elif link.target.key == key and not kind.options.get("directed", True):
                found.append(Turned(link))
        return self._results(found)

    def links_to(self, kind, entity=None):
        return self._results(link for link in self._view.all(kind) if link.target.key == (entity or self._me).key)

    def events(self, kind):
        return self._results(event for event in self._view.events if event.to == self._me.key)

    def _matched(self, kind, round_name, side):
        """The entities of this kind that a round has matched with `me`, which is on this side of its pairs."""
        keys = sorted(pair[1 - side] for pair in self._view.rounds.get(round_name, ()) if pair[side] == self._me.key)
        return self._results(found for key in keys if isinstance(found := self._view.by_key.get(key), kind))

    def won(self, kind):
        return self._matched(kind, kind.__name__, 0)

    def claimed_by(self, kind):
        return self._matched(kind, type(self._me).__name__, 1)

    def partner(self, kind):
        return self._matched(kind, frozenset((type(self._me).__name__, kind.__name__)), 0)

    # Draws

    def random(self):
        return self._draws.fraction()

    def uniform(self, low, high):
        return low + (high - low) * self.random()

    def randint(self, lo, hi):
        return lo + (self._draws.bits() * (hi - lo) >> 64)

    def choice(self, weights):
        target = self.random() * sum(weights)
        return next(index for index, reached in enumerate(itertools.accumulate(weights)) if reached > target)

    # What only the field `noise` depends on. The oracle knows how many draws each takes, and how many a sample finds.

    def exponential(self, *_):
        return self.random()

    def normal(self, *_):
        return self.random() + self.random()

    gamma = poisson = binomial = exponential
    lognormal = normal

    def sample(self, kind, k, weight=None):
        return self._results(self._view.all(kind)).sample(k, weight)

    def contacts(self, kind):
        return []

    # Commands

    def add(self, entity, field, amount, index=None):
        self._commands.adds.append((entity.key, field, index, amount))

    def set(self, entity, field, value, keep=None, index=None):
        self._commands.sets.setdefault(self._me.key, []).append((entity.key, field, index, value, keep))

    def destroy(self, entity):
        self._commands.destroyed.add(entity.key)

    def claim(self, entity, capacity=1):
        self._commands.claims.setdefault(self._me.key, []).append((entity.key, capacity))

    def propose(self, other):
        self._commands.proposals.setdefault(self._me.key, []).append(other.key)

    def _new(self, kind, records, **given):
        records.append(kind.holding({**kind.defaults(len(self._wrap)), **given}))
        return records[-1]

    def spawn(self, kind, pos=None):
        return self._new(kind, self._commands.births, **({} if pos is None else {"pos": pos}))

    def link(self, kind, source, target):
        return self._new(kind, self._commands.births, source=source, target=target)

    def emit(self, kind, to=None, delay=0):
        addressee = getattr(to, "id", to) or 0
        return self._new(
            kind, self._commands.events, sender=getattr(self._me, "id", 0), to=addressee, key=0, tick=self.tick + delay
        )
