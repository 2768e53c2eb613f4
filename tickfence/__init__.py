"""Tickfence: a multiprocess shared-memory simulation runtime. These are all of its public names."""

import sys

if sys.platform != "linux":
    raise ImportError("Tickfence needs Linux. Use WSL or a container, as its docs/install.md shows.")

from tickfence.errors import CapacityError, CheckpointError, ConfigError, ModelError, TickError, TickfenceError
from tickfence.kernel.kinds import f32, i32, u8
from tickfence.model.arrays import Array
from tickfence.model.context import Context
from tickfence.model.declare import Archetype, Params, Totals
from tickfence.model.events import Event
from tickfence.model.field_types import Max, Min
from tickfence.model.links import Link
from tickfence.model.maps.geometry import Geometry
from tickfence.model.marks import every, system
from tickfence.model.rasters import Raster
from tickfence.model.vectors import Vec2, Vec3
from tickfence.runtime.reports.report import TickReport
from tickfence.runtime.sweep.api import sweep
from tickfence.runtime.world import World
from tickfence.shm_layout.spatial.settings import Grid

__all__ = [
    "Archetype",
    "Array",
    "CapacityError",
    "CheckpointError",
    "ConfigError",
    "Context",
    "Event",
    "Geometry",
    "Grid",
    "Link",
    "Max",
    "Min",
    "ModelError",
    "Params",
    "Raster",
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
    "sweep",
    "system",
    "u8",
]
