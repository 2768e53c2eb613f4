"""Tickfence: a multiprocess shared-memory simulation runtime. These are all of its public names."""

from .runtime.report import TickReport
from .runtime.world import World
from .shm_layout.errors import CapacityError, CheckpointError, ConfigError, ModelError, TickError, TickfenceError
from .shm_layout.native.kinds import f32, i32, u8
from .shm_layout.spatial.settings import Grid
from .workers.model.context import Context
from .workers.model.declare import Archetype, Params, Totals, every, system
from .workers.model.vectors import Vec2, Vec3

__all__ = [
    "Archetype",
    "CapacityError",
    "CheckpointError",
    "ConfigError",
    "Context",
    "Grid",
    "ModelError",
    "Params",
    "TickError",
    "TickReport",
    "TickfenceError",
    "Totals",
    "Vec2",
    "Vec3",
    "World",
    "every",
    "f32",
    "i32",
    "system",
    "u8",
]
