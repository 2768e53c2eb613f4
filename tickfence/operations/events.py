"""`ctx.emit` and `ctx.events`. The world's kind of state `events` keeps their memory, and delivers them."""

import ctypes
import functools
from dataclasses import dataclass, field
from typing import Any

from tickfence.domains.turns import Clock
from tickfence.effects.access import Access
from tickfence.effects.bindings import Binding, Scope, SharedWord, TableOf
from tickfence.effects.compiled import BLAMED
from tickfence.effects.resources import Fleeting, Resource
from tickfence.effects.summaries import Arrivals
from tickfence.kernel import Vec, inline
from tickfence.kernel.calling import direct
from tickfence.kernel.ops import select, view
from tickfence.model.rules import Given, Refusal, require_number
from tickfence.shm_layout.shared_world import SharedWorld, WorkerState
from tickfence.shm_layout.storage.events import FIRST_STEP, NEVER, Envelope, EventSchema
from tickfence.shm_layout.storage.schema import Schema
from tickfence.shm_layout.structs import NONE, Table
from tickfence.workers.commands.events import (
    EventStore,
    due_of,
    events_to,
    post_events,
    sample_events,
    sender_at,
    wake_receivers,
)
from tickfence.workers.commands.logs import new_entry
from tickfence.workers.systems.buffers import Buffering
from tickfence.workers.systems.frame import accessor, bound, buffer_of, word
from tickfence.workers.systems.lanes import LaneGroup
from tickfence.workers.systems.records import begin_in_lanes
from .interface.asking import Finds
from .interface.description import Description
from .interface.inputs import Input, Supplied
from .interface.operation import Call, Caller, Declared, OrNone, RecordOf, Scalar, Value, operation

_NEGATIVE_ID = "`to` of ctx.emit is a negative number, which is no id. For nobody, give 0 or leave it out."
_NEGATIVE_DELAY = f"`delay` of ctx.emit is {BLAMED}, and must not be negative. Clamp it, as in max(delay, 1)."
_UNHEARD = (
    "`delay` of ctx.emit is 0, so this {name} is for this tick, and a system that reads those has begun. "
    "Give it 1 or more, as in max(delay, 1), or read them only in later systems."
)


class Delayed(Resource):
    """The events of one kind that are for later ticks."""

    as_written = "delays"


class Events(Fleeting):
    """The running tick's events of one kind."""

    as_read, as_written, needs_planning = "receives", "emits", True
    too_early = (
        "before any is sent, and will find none: events last for one tick. Put it after the one that emits, or give "
        "those a `delay`."
    )

    def __str__(self) -> str:
        return f"the {self.name} events"

    @property
    def lasting(self) -> Resource:
        return Delayed(self.name)


@dataclass(frozen=True)
class EventBinding(Binding):
    """The `EventStore` of one kind of event. Declarations that differ only in their defaults are one kind."""

    event: EventSchema = field(compare=False)
    identity: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "identity", repr(self.event.identity))

    def value(self, scope: Scope) -> int:
        return ctypes.addressof(scope.state("events").declare(self.event).store)


class Inbox(EventBinding, Arrivals):
    """The binding through which a system reads one kind of event."""

    needs_ids = True

    def __str__(self) -> str:
        return f"its {self.event.name} events"

    def waker(self) -> Any:
        return direct(wake_receivers)


@inline
def _post(stride: int, outbox: int, shared: SharedWorld, worker: WorkerState, table: Table) -> int:
    post_events(stride, bound(outbox, EventStore), buffer_of(outbox).buffer.data, buffer_of(outbox).count)
    return 0


class Outbox(EventBinding):
    """The binding through which a system emits one kind of event."""

    @property
    def buffering(self) -> Buffering:  # type: ignore[override]
        return Buffering(post=_post, constants=(self.event.record.itemsize,), has_records=True)

    def reserve(self, scope: Scope, entries: int) -> None:
        mailbox = scope.state("events").declare(self.event)
        for log in (mailbox.filling, mailbox.delayed):
            log.reserve(log.log.count + entries)


@dataclass(frozen=True)
class IsUnheard(Binding):
    """Whether systems read a kind of event, and yet would miss some that this one sends for the running tick."""

    name: str

    def value(self, scope: Scope) -> int:
        readers = scope.readers(Events(self.name))
        return bool(readers) and (
            readers[-1] <= scope.number or (scope.step.stage.in_turns and scope.number in readers)
        )


class StepNumber(Binding):
    def value(self, scope: Scope) -> int:
        return FIRST_STEP + scope.number


@inline
def _begin_in_lanes(group: LaneGroup, outbox: int, step: int, own_table: int, sizes: object, *lanes: Vec) -> Vec:
    return begin_in_lanes(
        group, _begin_event, (outbox, step, own_table, sizes), lanes[0], (lanes[1], lanes[2], lanes[3])
    )


@accessor(_begin_in_lanes)
def _begin_event(
    outbox: int, step: int, own_table: int, sizes: tuple[int, int], own_row: int, to: int, due: int
) -> int:
    """Append a record and give its offset, or NONE if the tick is known to have reached the limit."""
    events, store, (stride, limit) = buffer_of(outbox), bound(outbox, EventStore), sizes
    if events.count + store.log[0].entries.count + store.delayed.count + store.waiting >= limit:
        return NONE
    head = new_entry(events, stride + 8, Envelope)
    head.step, head.sender, head.to = word(step), sender_at(bound(own_table, Table), own_row), to
    due_of(events.buffer.data, stride, events.count - 1)[0] = due
    return (events.count - 1) * (stride + 8)


@inline
def get_received(inbox: int, offset: int, kind: Any, record: int) -> Any:
    """One number of an event that has arrived."""
    return view(bound(inbox, EventStore).inbox + (record + offset), kind)[0]


@inline
def _is_negative(number: Vec) -> Vec:
    return number < 0


@inline
def _is_lost(delay: Vec, is_unheard: Vec) -> Vec:
    return (delay == 0) & (is_unheard != 0)


@inline
def _tick_due(tick: Vec, delay: Vec) -> Vec:
    return select(delay == 0, 0, tick + min(delay, NEVER - tick))


def _due(c: Caller, name: str, delay: Value) -> Scalar:
    ticks = c.number(delay, int)
    c.fail_if(c.compute(_is_negative, bool, ticks), _NEGATIVE_DELAY, ticks)
    c.fail_if(c.compute(_is_lost, bool, ticks, c.word(IsUnheard(name))), _UNHEARD.format(name=name))
    return c.compute(_tick_due, int, c.word(SharedWord("tick")), ticks)


def _event_of(method: str, given: Given) -> EventSchema:
    if not given.event:
        raise Refusal(f"The first argument of ctx.{method} is a subclass of Event, such as Hit, and not {given.text}.")
    return given.event


def _require_receiver(schema: Schema) -> None:
    if "id" not in schema.by_name:
        raise Refusal(f"Events are sent to ids, and a {schema.name} has none. Use ctx.add to change one.")


@functools.partial(operation, takes_none=True)
def emit(access: Access, event: Declared, to: OrNone = None, delay: Given | None = None) -> Call:
    schema = _event_of("emit", event)
    if to and to.is_newborn:
        raise Refusal("ctx.emit cannot send to a newborn, which has no id until the fence. Assign its fields instead.")
    if to and to.entity:
        _require_receiver(to.entity)
    elif to and not to.is_whole:
        raise Refusal(f"`to` of ctx.emit is an entity, an id or None, and not {to.text}.")
    if delay:
        require_number(delay, "`delay` of ctx.emit, which is in ticks,", whole=True)
    may_wait = delay and delay.literal != 0
    if may_wait:
        access.write(Delayed(schema.name))
    if not may_wait or not (
        (delay and delay.literal) or access.in_turns
    ):  # whoever follows turns waits for them anyway
        access.write(Events(schema.name))
    outbox = access.bind(Outbox(schema))
    access.note_defaults(schema)

    def run(c: Caller, _: Value, addressee: Value, ticks: Value) -> tuple[Scalar, dict[str, Value]]:
        def id_of(present: Value) -> Scalar:
            if to and to.entity:
                return c.id_of(present)
            c.fail_if(c.compute(_is_negative, bool, number := c.number(present, int)), _NEGATIVE_ID)
            return number

        constants = outbox, StepNumber(), TableOf(access.me.name), (schema.record.itemsize, schema.limit)
        due = _due(c, schema.name, ticks) if may_wait else c.constant(0)
        record = c.call(_begin_event, constants, int, c.row(), c.unless_none(addressee, id_of), due)
        c.fail_if(c.compute(_is_negative, bool, record), schema.too_many)
        return record, {}

    return Call(RecordOf(schema, outbox), run)


EVENTS = Description("events", events_to, (Supplied(EventStore), Input()), None, "count", sampler=sample_events)


@operation
def events(access: Access, event: Declared) -> Call:
    """The events that `me` received, as indices into the inbox. Its kernel is given the table of `me`."""
    schema = _event_of("events", event)
    _require_receiver(access.me)
    if isinstance(access.domain, Clock):
        remedy = "Let the sender set this entity's fields and its time, or read them in a system with no `when`."
        raise Refusal(f"A system on a clock cannot read events, as they have no time within the tick. {remedy}")
    access.read(Events(schema.name))
    inbox = access.bind(Inbox(schema))
    return Call(Finds(EVENTS, schema, access.me), lambda c, _: [c.word(inbox), c.row()])
