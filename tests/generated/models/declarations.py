"""What every generated model declares, and the entities that it starts with.

Positions are multiples of a quarter, so float32 holds every position, offset and squared distance exactly, and an
entity that lies on the boundary of a query is on it for the oracle too.
"""

import random
from dataclasses import dataclass

WIDE = 20  # the length of the array that is too long to unroll
TIMES = ("at", "soon")  # the fields that a clock may wait for
LINKS = {"Knows": ("Ant", "Ant"), "Owes": ("Ant", "Bank")}
PLACED = ("Ant", "Rock", "Patch")
MORTAL = ("Ant", "Bank", *LINKS)
KINDS = ("Ant", "Bank", "Rock", "Patch", *LINKS)

TEXTS = ("east", "", "Zürich", 'a, "b"')

_FIELDS = """
    a: int = 100
    k: int
    small: u8 = 7
    mid: i32 = -3
    flag: bool
    mood: Mood
    x: float = 0.3
    y: f32
    vel: {vector}
    bag: Array[int] = Array([1, 2, 3])
    wide: Array[int] = Array.zeros({wide})
    friend: int = 1
    due: int = 1000
    since: int = 1000
    timer: i32
    rank: u8
    alert: bool
    phase: Mood
    alarm: float = 1000.5
    heat: f32
    at: float = math.inf
    soon: float = 1.5
    noise: float  # the oracle ignores it, as it takes what the docs leave open; the engine's runs must still agree
"""

_DECLARATIONS = """\
import math
from enum import IntEnum

from tickfence import Archetype, Array, Context, Event, Geometry, Link, Max, Params, Raster, Totals
from tickfence import {vector}, f32, i32, system, u8


class Mood(IntEnum):
    CALM = 0
    BUSY = 1
    CROSS = 5


class Settings(Params):
    trap: bool = False
    gain: int = 3
    wait: int = 2
    period: int = 3
    level: float = 0.25
    chance: float = 0.1
    is_open: bool = True
    table: Array[int] = Array([4, -1, 0, 9, 2])


class Sums(Totals):
    visits: int
    turns: int  # on the clock, which ends its cascades by this count
    mass: float
    noise: float  # its amounts are rounded, so its bits follow the order of the sum; the oracle ignores it
    most: Max[int] = 0
    bins: Array[int] = Array.zeros(4)


class Ant(Archetype, swept={swept}):
    pos: {vector}{fields}

class Bank(Archetype):{fields}

class Rock(Archetype, static=True, swept={swept}):
    pos: {vector}
    half: {vector}{fields}

class Patch(Raster, hex={is_hex}):{fields}

class Knows(Link[Ant, Ant], directed=False):{fields}

class Owes(Link[Ant, Bank]):{fields}

class Note(Event):
    a: int = 4
    flag: bool
    bag: Array[int] = Array([0, 5, 0])
"""


_ZONE = """

class Zone(Archetype):
    geometry: Geometry
    name: str
    k: int
    due: int
"""


@dataclass(frozen=True)
class Space:
    """The world that a model runs in."""

    wrap: tuple[bool, ...]
    swept: bool
    is_coarse: bool  # the engine is to treat float32 as coarse here, though no position needs a remainder
    ants: int
    has_map: bool = False  # then it has zones, and everything has a name
    is_hex: bool = False

    @classmethod
    def drawn(cls, rng: random.Random) -> "Space":
        dims, wraps = rng.choice((2, 2, 2, 3)), rng.choice((0.0, 0.5, 1.0, 1.0))
        wrap, chance = tuple(rng.random() < wraps for _ in range(dims)), rng.random()
        return cls(wrap, chance < 0.15, chance > 0.85, rng.choice((2, 17, 64, 100, 150) * 2 + (1500, 1500, 10_000)))

    @property
    def is_large(self):
        """Whether its archetypes span many clusters."""
        return self.ants > 1000

    @property
    def side(self):
        return {1500: 64, 10_000: 256}.get(self.ants, 16) // (2 if self.is_large and self.dims == 3 else 1)

    @property
    def dims(self):
        return len(self.wrap)

    @property
    def vector(self):
        return f"Vec{self.dims}"

    @property
    def raster_shape(self):
        """The last side is long enough for lanes, and in 3D the first has two cells, whose neighbours coincide."""
        return (2, 64 if self.ants > 5000 else 4, 64)[-self.dims :]

    def points(self, rng, count, reach=None):
        return [[rng.randrange(4 * (reach or self.side)) / 4 for _ in range(self.dims)] for _ in range(count)]

    def declarations(self):
        fields = _FIELDS.format(vector=self.vector, wide=WIDE) + '    name: str = "east"\n' * self.has_map
        return (
            _DECLARATIONS.format(vector=self.vector, swept=self.swept, is_hex=self.is_hex, fields=fields)
            + _ZONE * self.has_map
        )


def outline(rng, space):
    """A shape as WKT. Its edges are upright and its corners on the quarters, so that float32 holds each distance."""
    (x, y), wide, high = space.points(rng, 1)[0], rng.choice((1, 3, 6)), rng.choice((2, 5))
    form, *rings = rng.choice(
        (
            ("POLYGON", [(0, 0), (4, 0), (4, 1), (1, 1), (1, 4), (0, 4), (0, 0)]),
            ("POLYGON", [(0, 0), (4, 0), (4, 4), (0, 4), (0, 0)], [(1, 1), (1, 3), (3, 3), (3, 1), (1, 1)]),
            ("MULTILINESTRING", [(0, 0), (4, 0), (4, 2)], [(0, 3), (2, 3)]),
        )
    )
    parts = (", ".join(f"{x + wide * u / 4} {y + high * v / 4}" for u, v in ring) for ring in rings)
    return f"{form} (({'), ('.join(parts)}))"


def first_entities(space, activity, rng):
    """For each archetype, in the order of their ids, a list of values for each field that is given."""

    def numbers(count, positions=None):
        limits = {"k": 50, "friend": max(ants, 120)}
        plain = {name: [rng.randrange(most) for _ in range(count)] for name, most in limits.items()}
        return plain | activity.columns(rng, count, positions) | ({"pos": positions} if positions else {})

    ants, side, rocks = space.ants, space.side, rng.choice((3, 12))
    banks = rng.choice((70, ants // 2) if space.is_large else (1, 9, 70))
    ant_ids, bank_ids = range(1, ants + 1), range(ants + 1, ants + banks + 1)
    spread = rng.choice((side, side // 2)) if space.dims == 2 else side // 2
    made = {
        "Ant": numbers(ants, space.points(rng, ants, spread)),
        "Bank": numbers(banks),
        "Rock": {"half": space.points(rng, rocks, 2), **numbers(rocks, space.points(rng, rocks))},
    }
    for name, targets in (("Knows", ant_ids), ("Owes", bank_ids)):
        count = rng.choice((ants // 4, ants // 2) if space.is_large else (ants // 2, ants))
        made[name] = {
            "source": rng.choices(ant_ids, k=count),
            "target": rng.choices(targets, k=count),
            **numbers(count),
        }
    if space.has_map:
        made["Ant"]["name"] = rng.choices(TEXTS, k=ants)
        made["Knows"]["small"] = [rng.randrange(9) for _ in made["Knows"]["k"]]
        made["Zone"] = {
            "geometry": [outline(rng, space) for _ in range(20)],
            "name": rng.choices(TEXTS, k=20),
            "due": [0] * 20,
        }
    return made
