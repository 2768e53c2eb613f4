"""Events as a kind of state: the running tick's, which later systems read, the last tick's, and those that wait."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tickfence.effects.schedule import Step
from tickfence.errors import ConfigError, ModelError, TickError, suggest
from tickfence.model.events import Event
from tickfence.model.signature import is_kind
from tickfence.model.source.places import Place, located
from tickfence.operations.events import EventBinding, Outbox
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.converting import carried
from tickfence.shm_layout.storage.events import NEVER, EventSchema
from tickfence.shm_layout.storage.schema import Schema
from ..archetypes.registry import Registry
from ..archetypes.versions import Lineage, clash, seen_by
from ..core.engine import Engine
from ..plan.tick_plan import StageJobs, TickPlan
from ..state import manifest
from ..state.archive import Archive, require
from ..state.kind import StateKind
from ..support.signals import uninterrupted
from ..tick.faults import UNDONE
from .mailbox import Fields, Mailbox, no_events
from .waiting import DUE, WaitingEvents

_WAITING = "waiting events"  # begins the names of their arrays in a checkpoint


def _columns(schema: EventSchema, waiting: Any) -> Fields:
    fields = {name: waiting["event"][name].copy() for name in schema.by_name}
    return fields | {"sender": np.maximum(fields["sender"], 0), DUE: waiting[DUE].copy()}


def _reformed(old: EventSchema, new: EventSchema, events: Any) -> Fields:
    senders = events["sender"]
    changed = carried(
        events.__getitem__, old.by_name, new.fields, lambda row: f"a {old.name} from entity {senders[row]}"
    )
    blank = {
        f.name: np.full((len(senders), *f.type.shape), np.reshape(f.default, f.type.shape), f.type.dtype)
        for f in new.fields
    }
    return blank | {name: events[name] for name in new.by_name if name in old.by_name} | changed


class EventState(StateKind):
    """A mailbox for each kind of event. It takes no memory and compiles nothing until a system names one."""

    name = "events"

    def __init__(self, shared: SharedWorld, registry: Registry) -> None:
        super().__init__(shared, registry)
        self.mailboxes: dict[str, Mailbox] = {}
        # By the first job of a stage: what it sends, each with its last sender, and what it reads.
        self._sent: dict[int, dict[Mailbox, Step]] = {}
        self._read: dict[int, dict[Mailbox, None]] = {}
        self._delivery_ns, self._is_tick = 0, True
        self._savepoints: list[dict[str, Any]] = []  # for each open one, what waited before a tick ran in it

    def declare(self, schema: EventSchema) -> Mailbox:
        if any(rows.schema.name == schema.name for rows in self.registry.all_rows()):
            raise ModelError(f"{schema.name} is the name of an event and of an archetype. Rename one.")
        if schema.name not in self.mailboxes:
            self.mailboxes[schema.name] = Mailbox(self.shared, self.registry.arena, schema)
        if (known := self.mailboxes[schema.name].schema).identity != schema.identity:
            raise ModelError(str(clash(known, schema)))
        return self.mailboxes[schema.name]

    def view_of(self, declared: Schema) -> Schema:
        """As `Registry.view_of`."""
        known = self.mailboxes[declared.name].schema if declared.name in self.mailboxes else declared
        if known.identity == declared.identity:
            return declared
        return seen_by(known, declared, self.registry.lineages.get(declared.name, Lineage()))

    def schemas(self) -> list[Schema]:
        return [mailbox.schema for mailbox in self.mailboxes.values()]

    def reform(self, schema: Schema) -> None:
        mailbox, schema = self.mailboxes[schema.name], cast(EventSchema, schema)
        if mailbox.schema.has_columns_of(schema):
            mailbox.schema = schema
            return
        waiting, last = mailbox.waiting.read(), mailbox.read()
        records = np.zeros(len(waiting), WaitingEvents(schema).dtype)
        for name, values in _reformed(mailbox.schema, schema, waiting["event"]).items():
            records["event"][name] = values
        for name in ("$step", "$sequence"):
            records["event"][name] = waiting["event"][name]
        records[DUE], last = waiting[DUE], _reformed(mailbox.schema, schema, last)
        self._note_edit(mailbox)
        self._put(schema, last, records)

    def _put(self, schema: EventSchema, last: Fields, waiting: Any) -> None:
        """Replace one kind's events, and its mailbox if they have other fields. None leaves those that wait."""
        if not self.mailboxes[schema.name].schema.has_columns_of(schema):
            old, self.mailboxes[schema.name] = (
                self.mailboxes[schema.name],
                Mailbox(self.shared, self.registry.arena, schema),
            )
            old.release()
        self.mailboxes[schema.name].write(last)
        if waiting is not None:
            self.mailboxes[schema.name].waiting.write(waiting)

    @property
    def is_unused(self) -> bool:
        return not self.mailboxes

    def attach(self, plan: TickPlan) -> None:
        self._sent, self._read = {}, {}
        for mailbox in self.mailboxes.values():
            mailbox.callers.clear()
        added = set()
        for stage, run in zip(plan.stages if self.mailboxes else (), plan.runs, strict=False):
            for step, part in ((each, part) for each in stage.steps for part in each.built.parts):
                for binding in part.planned.bound(EventBinding):
                    mailbox, store = self.mailboxes[binding.event.name], self.registry.rows(part.archetype)
                    if isinstance(binding, Outbox):
                        mailbox.callers.append(store)
                        self._sent.setdefault(run.first_job, {})[mailbox] = step
                    else:
                        self._read.setdefault(run.first_job, {})[mailbox] = None
                        if mailbox not in added:
                            added.add(mailbox)
                            plan.add_merge(mailbox.delivery_to(store))
        self._is_tick = plan.is_tick

    def begin(self) -> None:
        self._delivery_ns = 0
        for mailbox in self.mailboxes.values():
            self._note_edit(mailbox)
            mailbox.begin(self._is_tick)
        for mailbox in self._read.get(0, ()):
            mailbox.deliver(None)

    def merge(self, stage: StageJobs, run_jobs: Callable[[range], None]) -> bool:
        """Check the stage's new events, and deliver those that the next stage reads."""
        sent = self._sent.get(stage.first_job, {})
        for mailbox, step in sent.items():
            if mailbox.count_so_far > mailbox.schema.limit:
                system = step.built.system
                message = f"System '{system.name}' failed in tick {self.shared.tick}: {mailbox.schema.too_many}"
                raise TickError(located(Place.of(system.function), f"{message} {UNDONE}"))
        if overfull := [log for mailbox in sent for log in (mailbox.filling, mailbox.delayed) if log.is_overfull]:
            with uninterrupted():
                for log in overfull:
                    log.make_room()
            return False
        began = time.perf_counter_ns()
        for mailbox in self._read.get(stage.last_job, ()):
            mailbox.deliver(run_jobs)
        self._delivery_ns += time.perf_counter_ns() - began
        return True

    def prepare(self, run_jobs: Callable[[range], None]) -> None:
        for mailbox in self.mailboxes.values():
            mailbox.prepare()

    def commit(self) -> None:
        """Make the tick's events the last ones. `run_once` replaces only the kinds that its systems send."""
        for mailbox in self.mailboxes.values():
            if self._is_tick or mailbox.callers:
                mailbox.commit()

    def phase_ns(self) -> dict[str, int]:
        return {"delivery": self._delivery_ns} if self.mailboxes else {}

    def counters(self) -> dict[str, int]:
        return {"events": sum(map(len, self.mailboxes.values()))} if self.mailboxes else {}

    def of_last_tick(self) -> list[tuple[EventSchema, Fields]]:
        """The last tick's events of each kind that a system has named, in the order of the kinds' names."""
        return [(mailbox.schema, mailbox.read()) for _, mailbox in sorted(self.mailboxes.items())]

    def of_last_run(self) -> list[tuple[EventSchema, Fields]]:
        """The events of each kind that the systems of the `run_once` just ended can send."""
        return [(mailbox.schema, mailbox.read()) for mailbox in self.mailboxes.values() if mailbox.callers]

    # The whole state

    def save(self, archive: Archive) -> None:
        for schema, fields in self.of_last_tick():
            archive.manifest.setdefault(self.name, []).append(manifest.schema_entry(schema))
            archive.arrays |= {f"{self.name}/{schema.name}/{name}": values for name, values in fields.items()}
            if len(waiting := self.mailboxes[schema.name].waiting):
                columns = _columns(schema, waiting.read())
                archive.arrays |= {f"{_WAITING}/{schema.name}/{name}": values for name, values in columns.items()}

    def restore(self, archive: Archive) -> None:
        entries = archive.manifest.get(self.name, ())
        schemas = [EventSchema(manifest.text(entry["name"]), manifest.fields_from(entry)) for entry in entries]
        for name in self.mailboxes.keys() - {schema.name for schema in schemas}:
            self.mailboxes.pop(name).release()
        require(len({schema.name for schema in schemas}) == len(schemas), "an event is listed twice")
        for schema in schemas:
            require(len(schema.by_name) == len(schema.stored), f"{schema.name} has a field twice")
            fields = {name: archive.array(f"{self.name}/{schema.name}/{name}") for name in schema.by_name}
            self._check(schema, fields)
            self.declare(schema).write(fields)
            self._restore_waiting(self.mailboxes[schema.name], archive)

    def _restore_waiting(self, mailbox: Mailbox, archive: Archive) -> None:
        schema, prefix = mailbox.schema, f"{_WAITING}/{mailbox.schema.name}/"
        names = (DUE, *schema.by_name) if archive.names(prefix) else ()
        columns = {name: archive.array(prefix + name) for name in names}
        records = np.zeros(columns[DUE].size if columns else 0, mailbox.waiting.dtype)
        if columns:
            self._check_waiting(schema, columns)
        for name, values in columns.items():
            (records if name == DUE else records["event"])[name] = values
        mailbox.waiting.write(records)

    def start_afresh(self) -> None:
        for name, mailbox in list(self.mailboxes.items()):
            self._note_edit(mailbox)
            schema, left = mailbox.schema, self.registry.lineages.get(name, Lineage()).left
            if left:
                schema = dataclasses.replace(schema, fields=tuple(f for f in schema.fields if f.name not in left))
            self._put(schema, {}, ())

    def _note_edit(self, mailbox: Mailbox) -> None:
        for kept in (kept for kept in self._savepoints if mailbox.schema.name not in kept):
            kept[mailbox.schema.name] = mailbox.waiting.read()

    def snapshot(self) -> Callable[[], None]:
        """Give a function that puts the events back. A kind that a system has named since stays, with none."""
        kept = {name: (box.schema, box.read(), box.waiting.read()) for name, box in self.mailboxes.items()}

        def put_back() -> None:
            for name, mailbox in list(self.mailboxes.items()):
                self._put(*kept.get(name, (mailbox.schema, {}, ())))

        return put_back

    @contextlib.contextmanager
    def savepoint(self) -> Iterator[Callable[[], None]]:
        """Those that wait are copied only if the block changes them."""
        last, waiting = {name: (box.schema, box.read()) for name, box in self.mailboxes.items()}, dict[str, Any]()

        def roll_back() -> None:
            for name in list(self.mailboxes):
                self._put(*last[name], waiting.get(name)) if name in last else self.mailboxes.pop(name).release()

        self._savepoints.append(waiting)
        try:
            yield roll_back
        finally:
            self._savepoints.pop()

    def _check_waiting(self, schema: EventSchema, columns: Fields) -> None:
        self._check(schema, columns)
        due = columns[DUE]
        is_right = due.dtype == np.int64 and due.shape == columns["sender"].shape and due.size <= schema.limit
        require(is_right, f"the ticks of the waiting {schema.name} events have the wrong type or length")
        is_coming = (due >= max(self.shared.tick, 1)) & (due <= NEVER)
        require(is_coming, f"a waiting {schema.name} event is due in a tick that will not come")

    def _check(self, schema: EventSchema, fields: Fields) -> None:
        senders = fields["sender"]
        for name, field in schema.by_name.items():
            kind, values, what = field.type, fields[name], f"{schema.name}.{name}"
            is_right = (values.dtype, values.shape) == (kind.dtype, (senders.size, *kind.shape))
            require(is_right, f"{what} has the wrong type or length")
            require(not kind.members or np.isin(values, list(kind.names)), f"{what} has a number that is no {kind}")
        is_id = (senders >= 0) & (senders < self.shared.next_id) & (fields["to"] >= 0)
        require(is_id, f"the sender or the receiver of a {schema.name} event is no id")

    def digest(self, hasher: Any) -> None:
        for schema, fields in self.of_last_tick():
            if count := len(fields["sender"]):
                hasher.update(f"event {schema.digested}{count}".encode())
                for field in schema.stored:
                    hasher.update(np.ascontiguousarray(fields[field.name]).data)
            if len(waiting := self.mailboxes[schema.name].waiting):
                hasher.update(f"waiting {schema.digested}{len(waiting)}".encode())
                columns = _columns(schema, waiting.read())
                for name in (DUE, *(field.name for field in schema.stored)):
                    hasher.update(columns[name].data)

    def codes(self) -> list[NDArray[Any]]:
        mailboxes = [mailbox for mailbox in self.mailboxes.values() if mailbox.schema.interned]
        held = [(box.schema, events) for box in mailboxes for events in (box.read(), box.waiting.read()["event"])]
        return [events[field.name] for schema, events in held for field in schema.interned]

    def readable(self, schema: EventSchema, fields: Fields) -> Fields:
        """Events with their texts in place of the codes."""
        return fields | {field.name: self.registry.interned.decode(fields[field.name]) for field in schema.interned}

    def validate(self) -> None:
        for mailbox in self.mailboxes.values():
            self._check(mailbox.schema, mailbox.read())
            self._check_waiting(mailbox.schema, _columns(mailbox.schema, mailbox.waiting.read()))

    def last(self, event: Any, classes: list[Any]) -> Fields:
        """What `World.events` gives. A name may also be that of one of the modules' `classes`, which nothing sends."""
        if isinstance(event, str):
            if event in self.mailboxes:
                return self.readable(self.mailboxes[event].schema, self.mailboxes[event].read())
            named = {kind.__name__: kind for kind in classes if is_kind(kind, Event)}
            if event not in named:
                raise ConfigError(f"This world has no event '{event}'. {suggest(event, self.mailboxes | named)}")
            event = named[event]
        if not is_kind(event, Event):
            raise ConfigError(f"{event!r} is not an event. Give a subclass of Event, or its name.")
        if event._schema.name not in self.mailboxes:
            return self.readable(event._schema, no_events(event._schema))
        return self.readable(cast(EventSchema, self.view_of(event._schema)), self.mailboxes[event._schema.name].read())


def events_of(engine: Engine) -> EventState:
    return cast(EventState, engine.kinds[EventState.name])
