"""`Context`: the types of a system's queries, draws and commands. The compiler and debug mode implement it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, Protocol, TypeAlias, TypeVar, runtime_checkable

from .declare import Archetype
from .events import Event
from .links import Link
from .rasters import Raster
from .vectors import Vec2, Vec3

A = TypeVar("A", bound=Archetype)
E = TypeVar("E", bound=Event)
L = TypeVar("L", bound=Link[Any, Any])
R = TypeVar("R", bound=Raster)
T = TypeVar("T", covariant=True)
V = TypeVar("V", Vec2, Vec3)
Point: TypeAlias = Vec2 | Vec3 | tuple[float, ...]
Test: TypeAlias = Callable[[A], object]


class Query(ABC, Generic[T]):
    """The results of a query. Loop over them, count them, filter them or sample them."""

    @abstractmethod
    def __iter__(self) -> Iterator[T]: ...

    @abstractmethod
    def count(self) -> int:
        """How many results there are, usually much faster than a loop."""

    def __len__(self) -> int:
        """`count()`. So a query is true if it finds anything."""
        return self.count()

    def __next__(self) -> T:
        """The first result."""
        return next(iter(self))

    @abstractmethod
    def sample(self, k: int, weight: str | None = None) -> "Query[T]":
        """Up to `k` of the results, in a random order that does not depend on layout. `weight` names a field."""

    @abstractmethod
    def where(self, test: Callable[[T], object]) -> "Query[T]":
        """The results for which a lambda, a helper or a method is true. It may change nothing."""


class Contact(Generic[T]):
    """One touch during the last tick's move."""

    other: T
    time: float  # from 0 to 1 within the move
    point: Any  # a Vec2 or a Vec3, as the world is
    normal: Any  # towards `me`
    began: bool  # the pair did not touch in the tick before


@runtime_checkable
class Context(Protocol):
    """A system's view of the world: as it was when the system began, or in turns as it is now."""

    @property
    def tick(self) -> int:
        """The number of this tick, from 0."""

    @property
    def dt(self) -> float:
        """The length of a step."""

    @property
    def time(self) -> float:
        """On a clock, the time of this turn. In any other system, that at which this tick starts."""

    @property
    def origin(self) -> tuple[float, ...]:
        """The point on the map that positions are counted from: the grid's `origin`, or zeros."""

    def neighbors(self, archetype: type[A], radius: float) -> Query[A]:
        """The entities within `radius` of `me`, without `me`."""

    def within(self, archetype: type[A], center: Point, radius: float) -> Query[A]:
        """The entities within `radius` of any point, `me` included."""

    def in_box(self, archetype: type[A], lo: Point, hi: Point) -> Query[A]:
        """The entities whose extent touches the box."""

    def centers_in_box(self, archetype: type[A], lo: Point, hi: Point) -> Query[A]:
        """The entities whose centre is in the box, leaving out its maximum faces."""

    def nearest(
        self, archetype: type[A], center: Point, k: int, max_distance: float = math.inf, where: Test[A] | None = None
    ) -> Query[A]:
        """The `k` nearest, or the nearest that pass `where`, nearest first; ties go to the lower id."""

    def nearest_neighbors(
        self, archetype: type[A], k: int, max_distance: float = math.inf, where: Test[A] | None = None
    ) -> Query[A]:
        """The `k` nearest to `me`, without `me`."""

    def ray(self, archetype: type[A], origin: Point, direction: Point, max_distance: float) -> Query[tuple[A, float]]:
        """Each entity that the ray enters, with the distance, nearest first."""

    def in_frustum(self, archetype: type[A], planes: Sequence[Sequence[float]] | Any) -> Query[A]:
        """The entities not wholly outside any plane. A plane is `(normal..., offset)`."""

    def contacts(self, archetype: type[A]) -> Query[Contact[A]]:
        """What `me` touched during the last tick's move, earliest first."""

    def at(self, raster: type[R], point: Point) -> R:
        """The cell that holds a point. A lower face belongs to the cell. Outside an open world, the nearest."""

    def adjacent(self, raster: type[R], diagonal: bool = True) -> Query[R]:
        """The cells around the one that holds `me`: 8 in 2D, 26 in 3D, without diagonals 4 and 6. Hexagons have 6."""

    def containing(self, archetype: type[A], point: Point) -> Query[A]:
        """Those whose polygon holds a point, edge included, in id order."""

    def closest_point(self, entity: Archetype, point: V) -> V:
        """The nearest point of an entity's geometry, its box or its position. From inside, that is `point`."""

    def point_in(self, entity: Archetype) -> Any:
        """A random point, uniform over an entity's area, along its lines, in its box or in a cell: a Vec2 or a Vec3."""

    def route(
        self,
        over: type[A],
        start: Archetype | int | Point,
        goal: Archetype | int | Point,
        cost: str | None = None,
        diagonal: bool = True,
    ) -> Query[A]:
        """A cheapest path. `cost` names a field; a step between cells costs its length times that of the next cell.

        Over a link, it gives the links between two entities or ids, each turned so that its `source` comes first.
        Over a raster, it gives the cells between two points, after the first.
        """

    def links(self, link: type[L], entity: Archetype = ...) -> Query[L]:
        """The links from `me` or an entity, by id. An undirected one is turned so that this entity is its `source`."""

    def links_to(self, link: type[L], entity: Archetype = ...) -> Query[L]:
        """The links into `me` or an entity, by id. For an undirected kind it is `links`."""

    def link(self, link: type[L], source: Archetype, target: Archetype) -> L:
        """A new link whose fields may be assigned. It appears as a newborn does, unless an end has died by then."""

    def get(self, archetype: type[A], id: int) -> Query[A]:
        """The entity with this id, or nothing if it is gone."""

    def all(self, archetype: type[A]) -> Query[A]:
        """Every entity in id order, `me` included, or every cell."""

    def sample(self, archetype: type[A], k: int, weight: str | None = None) -> Query[A]:
        """Up to `k` distinct entities, drawn from the whole archetype: evenly, or in proportion to a field."""

    def offset(self, a: V, b: V) -> V:
        """From point `a` to point `b`, the short way on a torus."""

    def distance(self, a: V, b: V) -> float:
        """The length of `offset(a, b)`."""

    def random(self) -> float:
        """Uniform in [0, 1). A draw depends only on the seed, tick, system, entity id and draw number."""

    def randint(self, lo: int, hi: int) -> int:
        """A whole number from `lo` up to, but not including, `hi`."""

    def uniform(self, low: float, high: float) -> float:
        """Uniform from `low` up to, but not including, `high`."""

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        """Normal, with mean `loc` and standard deviation `scale`."""

    def lognormal(self, mean: float, sigma: float) -> float:
        """`exp(normal(mean, sigma))`: the arguments describe the logarithm."""

    def exponential(self, scale: float) -> float:
        """Exponential, with mean `scale`, which is one over the rate."""

    def gamma(self, shape: float, scale: float) -> float:
        """Gamma, with mean `shape * scale`."""

    def poisson(self, lam: float) -> int:
        """A Poisson count, with mean `lam`."""

    def binomial(self, n: int, p: float) -> int:
        """The successes among `n` trials, each with probability `p`."""

    def choice(self, weights: Iterable[float]) -> int:
        """An index into a tuple or an array, drawn in proportion to its weights. They need not sum to 1."""

    def spawn(self, archetype: type[A], pos: Point | None = None) -> A:
        """A new entity whose fields may be assigned. It appears, with its id, at the fence, or in turns at once."""

    def destroy(self, entity: Archetype) -> None:
        """Remove an entity when this system ends, or in turns at once. Twice is once."""

    def add(
        self, entity: Archetype, field: str, amount: float | Vec2 | Vec3, index: int | tuple[int, ...] | None = None
    ) -> None:
        """Add to an entity's field, or to the element of an array field at `index`, when this system ends."""

    def set(
        self,
        entity: Archetype,
        field: str,
        value: float | str | Vec2 | Vec3,
        keep: Callable[..., Any] | None = None,
        index: int | tuple[int, ...] | None = None,
    ) -> None:
        """Assign an entity's field when this system ends. Of several values, `keep=min` or `max` or a draw chooses."""

    def claim(self, entity: Archetype, capacity: int = 1) -> None:
        """Ask for an entity, while fewer than `capacity` have won it. Claim several, best first, to win at most one."""

    def won(self, archetype: type[A]) -> Query[A]:
        """What `me` won in this tick's latest round of claims on `archetype`: one entity or none."""

    def claimed_by(self, archetype: type[A]) -> Query[A]:
        """Who won `me` in this tick's latest round of claims on its kind, in the order of their ids."""

    def propose(self, other: Archetype) -> None:
        """Ask to pair off with an entity. Propose to several, best first; each entity gets at most one partner."""

    def partner(self, archetype: type[A]) -> Query[A]:
        """Whom `me` was paired with in this tick's latest round of proposals between the two kinds: one or none."""

    def emit(self, event: type[E], to: Archetype | int | None = None, delay: int = 0) -> E:
        """A new event, for an entity, an id or nobody, in this tick or `delay` later. Its fields may be assigned."""

    def events(self, event: type[E]) -> Query[E]:
        """The events for `me` that have come due, and then those from earlier systems of this tick."""
