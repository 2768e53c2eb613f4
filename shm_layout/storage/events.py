"""One kind of event in shared memory: the layout of its records."""

import functools
from typing import Any

import numpy as np

from tickfence.kernel import Struct, i32, struct
from .schema import ID, Field, Schema

SENDER, TO = Field("sender", ID.type), Field("to", ID.type)
MOST_EVENTS, MOST_EVENT_BYTES = 10_000_000, 2**30  # of one kind: those of a tick, and those that wait
NEVER = 2**62  # the tick of an event whose delay would pass it
FIRST_STEP = 2**30  # in an envelope. Events that have waited are numbered below it, and so come first


@struct
class Envelope(Struct):
    """The head of an event's record; its fields follow. Events are ordered by `step`, `sender` and `sequence`."""

    step: i32  # from `FIRST_STEP`, the sending system's place in the tick
    sequence: i32  # its place in the log, had that not been partitioned
    sender: int  # negative for what has no id
    to: int


class EventSchema(Schema):
    """What identifies a kind of event. It has no id and no place, whatever its fields are called."""

    dims, boxes = 0, False

    @functools.cached_property
    def by_name(self) -> dict[str, Field]:
        return {field.name: field for field in (SENDER, TO, *self.fields)}

    @functools.cached_property
    def stored(self) -> tuple[Field, ...]:
        return (SENDER, TO, *Schema(self.name, self.fields).stored[1:])

    @functools.cached_property
    def record(self) -> np.dtype[Any]:
        """An `Envelope`, then the fields."""
        values = [(field.name, field.type.dtype, field.type.shape) for field in self.stored]
        return np.dtype([("$step", np.int32), ("$sequence", np.int32), *values], align=True)

    @property
    def limit(self) -> int:
        """The most at one time."""
        return min(MOST_EVENTS, MOST_EVENT_BYTES // self.record.itemsize)

    @property
    def too_many(self) -> str:
        limit = f"a tick can have {self.limit:,} {self.name} events, with those that wait"
        return f"{limit}, and this one has more. Emit fewer, or use ctx.add."
