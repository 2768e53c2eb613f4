"""A schedule made concrete: the tasks, jobs and bindings in shared memory that workers follow."""

import ctypes
import functools
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from tickfence.compiler.access import Binding, Compiled
from tickfence.compiler.schedule import Stage, Step
from tickfence.errors import CapacityError, ModelError
from tickfence.kernel.calling import code_of
from tickfence.model.places import Place, located
from tickfence.shm_layout.shared_world import MAX_TASKS, Births, Job, SharedWorld, Task
from tickfence.shm_layout.storage.arena import Arena, Block
from tickfence.shm_layout.storage.store import SharedLog, Store
from tickfence.workers.program import Code
from tickfence.workers.queries.claimed import ClaimResult
from tickfence.workers.survey import survey
from ..contacts.listing import why_not_swept
from ..entities.registry import Registry
from ..modules.parameters import Values, short_names
from .effects import Effects, bank_word, salt_for

SURVEY = "survey"
_SLAB_BYTES = 1 << 14


@dataclass(frozen=True)
class TaskInfo:
    """What a task is, in Python's terms. The survey and the tasks of the `contacts` phase have no step."""

    store: Store
    step: Step | None = None
    part: Compiled | None = None
    is_contacts: bool = False


@dataclass(frozen=True)
class StageJobs:
    """A stage, as a range of jobs."""

    first_job: int
    last_job: int
    effects: list[Effects]  # of the systems that have any
    surveyed: list[Store]

    @functools.cached_property
    def logs(self) -> list[SharedLog]:
        """All that its workers append to."""
        return [store.movers for store in self.surveyed] + [log for own in self.effects for log in own.logs.values()]


def _word(value: Any) -> int:
    return int(np.float64(value).view(np.int64)) if isinstance(value, float | np.floating) else int(value)


def _require_few(tasks: int) -> None:
    if tasks > MAX_TASKS:
        raise CapacityError(f"A world can run {MAX_TASKS} systems, each archetype of one counted apart. Join some.")


def _require_swept(step: Step, own: Store, other: Store) -> None:
    if reason := why_not_swept(own.schema, other.schema):
        system, question = step.built.system, f"contacts({other.schema.name})"
        places = [loop.place for part in step.built.parts for loop in part.access.loops if question in loop.question]
        place = places[0] if places else Place.of(system.function)
        raise ModelError(located(place, f"System '{system.name}' does not compile. {reason}"))


class TickPlan:
    """Building one changes nothing that a tick can see; `activate` does."""

    def __init__(
        self, arena: Arena, shared: SharedWorld, registry: Registry, stages: list[Stage], totals: Values
    ) -> None:
        self._arena, self._shared, self._registry, self.stages = arena, shared, registry, stages
        self._slabs: list[Block] = []
        self._free = self._end = 0
        self._params: dict[tuple[str, int], Any] = {}
        self._sums = self._new(ctypes.c_int64 * len(totals.types))
        self._totals = {
            name: (ctypes.c_double if kind.scalar is float else ctypes.c_int64).from_buffer(self._sums, 8 * index)
            for index, (name, kind) in enumerate(totals.types.items())
        }
        steps = [step for stage in stages for step in stage.steps]
        names = [step.built.system.name for step in steps]
        self._effects = {
            id(step): Effects(arena, shared, registry, step, salt_for(name, names[:index].count(name)), self._new)
            for index, (step, name) in enumerate(zip(steps, names, strict=True))
        }
        self.labels = short_names([step.built.system.full_name for step in steps])
        self.final_banks = steps[-1].after if steps else {}
        self.work: list[TaskInfo] = []
        self.codes: list[Code] = []
        self.runs: list[StageJobs] = []
        self.swept: list[Store] = []
        self._scene = self._new(ctypes.c_int64)
        self._lay_out(stages)
        self._own_tasks, self._own_jobs = len(self._tasks), len(self._jobs)
        self.effects = [effects for effects in self._effects.values() if not effects.is_idle]
        self._spawning = [effects for effects in self.effects if ("spawn",) in effects.logs]
        self._births = self._new(Births * len(self._spawning))
        for effects, births in zip(self._spawning, self._births, strict=True):
            effects.births, births.log = births, ctypes.addressof(effects.log("spawn"))

    @functools.cached_property
    def task_labels(self) -> list[str | None]:
        """The name that a report gives each of the stages' tasks: its system's, or None for the survey."""
        staged = [work for work in self.work if not work.is_contacts]
        return [self.labels[work.step.built.system.full_name] if work.step else None for work in staged]

    def _new(self, kind: Any) -> Any:
        size = -(-ctypes.sizeof(kind) // 8) * 8
        if self._free + size >= self._end:
            self._slabs.append(self._arena.block(max(size, _SLAB_BYTES)))
            self._free = self._slabs[-1].address
            self._end = self._free + max(size, _SLAB_BYTES)
        self._free += size
        return kind.from_address(self._free - size)

    def _lay_out(self, stages: list[Stage]) -> None:
        jobs: list[tuple[int, int]] = []
        ranges = []
        for stage in stages:
            work = [
                TaskInfo(self._registry[p.archetype].store, step, p) for step in stage.steps for p in step.built.parts
            ]
            work += [TaskInfo(self._registry[name].store) for name in stage.surveys]
            first_job = len(jobs)
            for store in dict.fromkeys(item.store for item in work):
                first = len(self.work)
                self.work += [item for item in work if item.store is store]
                jobs.append((first, len(self.work)))
            ranges.append((first_job, len(jobs)))
        _require_few(len(self.work))
        self._jobs = self._new(Job * len(jobs))
        for job, (first, last) in zip(self._jobs, jobs, strict=True):
            job.first_task, job.last_task = first, last
        self._tasks = self._new(Task * len(self.work))
        for task, item in zip(self._tasks, self.work, strict=True):
            task.entry, task.table = len(self.codes), ctypes.addressof(item.store.table)
            self.codes.append(item.part.code if item.part else Code(code_of(survey, item.store.shape)))
            if item.step and item.part:
                words = self._new(ctypes.c_int64 * len(item.part.access.bindings))
                words[:] = [self._address_for(item.store, item.step, b) for b in item.part.access.bindings]
                task.bindings = ctypes.addressof(words)
        for stage, (first_job, last_job) in zip(stages, ranges, strict=True):
            effects = [self._effects[id(step)] for step in stage.steps if not self._effects[id(step)].is_idle]
            self.runs.append(
                StageJobs(first_job, last_job, effects, [self._registry[name].store for name in stage.surveys])
            )

    def _holding(self, value: Any) -> int:
        word = self._new(ctypes.c_int64)
        word.value = value if isinstance(value, int) else ctypes.addressof(value)
        return ctypes.addressof(word)

    def _address_for(self, own: Store, step: Step, binding: Binding) -> int:
        """The address of the word that a binding names."""
        effects = self._effects[id(step)]
        match binding:
            case ("own", column):
                return bank_word(own, step.after, column)
            case ("before", column):
                return bank_word(own, step.before, column)
            case ("other", name, column):
                return bank_word(self._registry[name].store, step.before, column)
            case ("fence", name, column):
                return bank_word(self._registry[name].store, {}, column)
            case ("table", name):
                return self._holding(self._registry[name].table)
            case ("param", name, part):
                return ctypes.addressof(self._params.setdefault((name, part), self._new(ctypes.c_int64)))
            case ("total", name):
                return ctypes.addressof(self._totals[name])
            case ("partials", name):
                total = self._totals[name]
                return effects.partials(own, type(total.value), ctypes.addressof(total))
            case ("log", *key):
                return self._holding(effects.log(*key))
            case ("round", name):
                return self._holding(
                    self._effects[id(step.rounds[name])].outcome if name in step.rounds else self._new(ClaimResult)
                )
            case ("contacts", name):
                _require_swept(step, own, self._registry[name].store)
                return ctypes.addressof(self._scene)
            case ("shared", name, index):
                return ctypes.addressof(self._shared) + getattr(SharedWorld, name).offset + 8 * index
        assert binding == ("salt",)
        return self._holding(effects.salt)

    def activate(self, params: Values) -> None:
        """Make this the plan that the board follows. It takes its memory first, so a failure changes nothing."""
        steps = [step for stage in self.stages for step in stage.steps]
        for step in steps:
            for (name, field), bank in step.after.items():
                for column in self._registry[name].store.schema.columns_of(field):
                    self._registry[name].store.require_bank(column, bank)
        sampled = {name for step in steps for name in step.built.union("sampled")}
        indexed = {name for step in steps for name in step.built.union("indexed")}
        for name in indexed:
            self._registry[name].store.keep_index()
        for name in sampled:
            self._registry[name].store.keep_roster()
        for population in self._registry:
            store = population.store
            population.index_is_needed = population.name in indexed
            for field in store.schema.by_name:
                store.final_bank[store.schema.columns_of(field)] = self.final_banks.get((population.name, field), 0)
        shared = self._shared
        shared.tasks, shared.jobs, shared.births = map(ctypes.addressof, (self._tasks, self._jobs, self._births))  # type: ignore[assignment]
        shared.birth_logs = len(self._spawning)
        self.publish(params)

    def add_contacts(self, swept: list[Store], kernels: list[Code], tilings: list[int], scene: int) -> list[range]:
        """Give the active plan one more stage for each kernel, over every swept archetype, and return their jobs.

        An archetype may be declared long after the plan is made, so these replace any that were added before.
        """
        own_tasks, own_jobs, count = self._own_tasks, self._own_jobs, len(kernels) * len(swept)
        _require_few(own_tasks + count)
        tasks, jobs = self._new(Task * (own_tasks + count)), self._new(Job * (own_jobs + count))
        tasks[:own_tasks], jobs[:own_jobs] = self._tasks[:own_tasks], self._jobs[:own_jobs]
        work, codes = self.work[:own_tasks], self.codes[:own_tasks]
        for task, job, (code, (store, tiling)) in zip(
            tasks[own_tasks:],
            jobs[own_jobs:],
            itertools.product(kernels, zip(swept, tilings, strict=True)),
            strict=True,
        ):
            words = self._new(ctypes.c_int64 * 2)
            words[:] = tiling, scene
            task.entry, task.table, task.bindings = len(codes), ctypes.addressof(store.table), ctypes.addressof(words)
            job.first_task, job.last_task = len(work), len(work) + 1
            work.append(TaskInfo(store, is_contacts=True))
            codes.append(code)
        self.swept, self.work, self.codes, self._tasks, self._jobs = swept, work, codes, tasks, jobs
        self._shared.tasks, self._shared.jobs = map(ctypes.addressof, (tasks, jobs))  # type: ignore[assignment]
        self._scene.value = scene
        return [range(own_jobs + len(swept) * at, own_jobs + len(swept) * (at + 1)) for at in range(len(kernels))]

    def publish(self, params: Values) -> None:
        for (name, part), word in self._params.items():
            value = params.values[name]
            word.value = _word(list(value)[part] if params.types[name].dims else value)

    def begin(self) -> None:
        ctypes.memset(self._sums, 0, ctypes.sizeof(self._sums))
        for effects in self.effects:
            effects.begin()

    def reserve_for_births(self) -> None:
        born: dict[str, int] = {}
        for effects in self._spawning:
            for name in effects.step.built.union("spawns"):
                born[name] = born.get(name, 0) + effects.log("spawn").count
        for name, count in born.items():
            self._registry[name].store.reserve(entities=self._registry[name].table.population + count)

    def totals(self) -> dict[str, Any]:
        return {name: total.value for name, total in self._totals.items()}

    def release(self) -> None:
        for effects in self._effects.values():
            effects.release()
        for slab in self._slabs:
            slab.clear()
