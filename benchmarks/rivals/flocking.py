"""The flock's rules and state, which every flock rival shares."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

f32 = np.float32
Floats = NDArray[np.float32]

COHESION, ALIGNMENT, SEPARATION = f32(0.03), f32(0.05), f32(0.05)


class Rules(NamedTuple):
    """The parameters of examples/flock.py, in float32."""

    size: np.float32
    vision: np.float32
    space: np.float32 = f32(0.7)
    speed: np.float32 = f32(0.1)

    @classmethod
    def at_unit_density(cls, count: int, neighbors: int) -> Self:
        return cls(size=f32(count**0.5), vision=f32((neighbors / np.pi) ** 0.5))


class Flock(ABC):
    """A rival. It is built from `(n, 2)` arrays, which it leaves untouched."""

    @abstractmethod
    def __init__(self, pos: Floats, vel: Floats, rules: Rules) -> None: ...

    @abstractmethod
    def tick(self) -> None:
        """Index the boids, steer them, move them and wrap them."""

    @abstractmethod
    def state(self) -> tuple[Floats, Floats]:
        """Positions and velocities, in the order in which they were given."""


@njit(inline="always")
def wrapped(x: np.float32, size: np.float32) -> np.float32:
    """`x` brought into [0, size). The second test also catches a tiny negative that rounded up to `size`."""
    x = x + size if x < 0 else x
    return x - size if x >= size else x


@njit(inline="always")
def unit(x: np.float32, y: np.float32) -> tuple[np.float32, np.float32]:
    length = np.sqrt(x * x + y * y)
    scale = f32(1) / length if length > 0 else f32(0)
    return x * scale, y * scale
