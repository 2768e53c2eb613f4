"""A schedule made concrete: the tasks, jobs and bindings in shared memory that workers follow."""

import ctypes
import functools
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tickfence.effects.bindings import Binding
from tickfence.effects.compiled import Part
from tickfence.effects.schedule import Stage, Step
from tickfence.errors import CapacityError, ModelError
from tickfence.kernel.calling import code_of
from tickfence.merges.merge import Merge, MergeKernel
from tickfence.model.source.places import Place, located
from tickfence.operations.spawn import BirthsMerge
from tickfence.shm_layout.shared_world import MAX_TASKS, BirthLog, Job, SharedWorld, Task
from tickfence.shm_layout.storage.growable import SharedLog
from tickfence.shm_layout.storage.rows import Rows
from tickfence.shm_layout.storage.store import Store
from tickfence.workers.commands.logs import PARTITIONS
from tickfence.workers.dispatch import idle
from tickfence.workers.movement.survey import survey
from tickfence.workers.program import Code
from ..archetypes.registry import Registry
from ..modules.parameters import Values
from .parameter_words import ParameterWords
from .scope import PlanMemory, StepScope
from .slabs import Slabs
from .totals import PlanTotals


@dataclass(frozen=True)
class Phase:
    """Work of the workers that is not a system's, and how a timeout in it is explained."""

    name: str
    doing: str
    remedy: str


SURVEY = Phase("survey", "in the survey", "Make its loops end")


@dataclass(frozen=True)
class TaskInfo:
    """What a task is, in Python's terms: a system's part for one archetype, or else part of a phase."""

    store: Rows
    step: Step | None = None
    part: Part | None = None
    phase: Phase = SURVEY


@dataclass(frozen=True)
class StageJobs:
    """A stage, as a range of jobs."""

    first_job: int
    last_job: int
    merges: list[Merge]
    surveyed: list[Store]
    preparations: list[Callable[[], object]]  # the coordinator's calls just before it
    is_fused: bool = False

    @functools.cached_property
    def logs(self) -> list[SharedLog]:
        """All the logs that its workers append to."""
        return [store.movers for store in self.surveyed] + [merge.log for merge in self.merges if merge.log]


class TickPlan:
    """Owns the memory of one schedule's tasks. Building one changes nothing that a tick can see; `activate` does."""

    def __init__(
        self,
        shared: SharedWorld,
        registry: Registry,
        stages: list[Stage],
        totals: Values,
        parameters: ParameterWords,
        kinds: Mapping[str, Any],
        labels: dict[str, str],
        kernels: dict[Code, int],
    ) -> None:
        """Lay out some stages. `labels` name the systems in reports, and `kernels` is the workers' program."""
        self.labels, self.kernels, self.stages = labels, kernels, stages
        self._shared, self._registry = shared, registry
        self._slabs, self._added_slabs = Slabs(registry.arena), Slabs(registry.arena)
        self._new = self._slabs.new
        self.is_tick = True  # else it is of `run_once`
        self.totals = PlanTotals(totals.types, self._new)
        self.scripts: dict[Any, Any] = {}  # what the ticker has made of it
        memory = PlanMemory(shared, registry, kinds, parameters, self._slabs, self.totals.columns)
        steps, self.scopes = [step for stage in stages for step in stage.steps], memory.scopes
        self.scopes += [StepScope(memory, step) for step in steps]
        self.systems = [built for stage in stages for built in stage.systems]
        self.is_interpreted = any(part.code is None for built in self.systems for part in built.parts)  # in debug mode
        self._banks = list(dict.fromkeys(written for step in steps for written in step.after.items()))
        self.final_banks = steps[-1].after if steps else {}
        self.work: list[TaskInfo] = []
        self.codes: list[Code] = []  # of each task
        self.runs: list[StageJobs] = []
        self.windows: dict[int, Any] = {}  # by its first job, what runs each stage in turns. `Turns.attach` adds them
        self.route = self.runs  # what a tick runs: those, or fewer that fuse some of them
        self._tasks, self._jobs, self._job_count = self._new(Task * MAX_TASKS), self._new(Job * MAX_TASKS), 0
        with memory.releases:  # unless it fails, until `release`
            self._lay_out(stages)
            self._releases = memory.releases.pop_all()
        # The name that a report gives each of the stages' tasks: its system's, or None for the survey.
        self.task_labels = [self.labels[work.step.built.system.full_name] if work.step else None for work in self.work]
        self.in_turns = [self.labels[built.system.full_name] for built in self.systems if built.system.in_turns]
        self.merges = [merge for run in self.runs for merge in run.merges]
        self.spawning = [merge for merge in self.merges if isinstance(merge, BirthsMerge)]
        self._births = self._new(BirthLog * len(self.spawning))
        for merge, births in zip(self.spawning, self._births, strict=True):
            merge.births, births.log = births, ctypes.addressof(merge.log.log)

    def number_of(self, code: Code) -> int:
        """A kernel's place in the workers' program. Only a kind's `attach` may bring one that is not in it yet."""
        return self.kernels.setdefault(code, len(self.kernels))

    def _add_job(self, tasks: list[tuple[TaskInfo, Code, list[int]]], slabs: Slabs) -> None:
        """Add a job of some tasks, each with its kernel and the words that this reads when it starts."""
        if max(len(self.work), self._job_count) + len(tasks) > MAX_TASKS:
            raise CapacityError(f"A world can run {MAX_TASKS} systems, each archetype of one counted apart. Join some.")
        self._jobs[self._job_count] = Job(len(self.work), len(self.work) + len(tasks))
        self._job_count += 1
        for info, code, bindings in tasks:
            words = slabs.new(ctypes.c_int64 * len(bindings))
            words[:] = bindings
            self._tasks[len(self.work)] = Task(self.number_of(code), *map(ctypes.addressof, (info.store.table, words)))
            self.work.append(info)
            self.codes.append(code)

    def _lay_out(self, stages: list[Stage]) -> None:
        for stage in stages:
            first_job, jobs = self._job_count, defaultdict(list)
            for step, part in [(each, part) for each in stage.steps for part in each.built.parts]:
                store = self._registry.rows(part.archetype)
                words = [self._address_of(binding, place, step) for binding, place in part.planned.bindings.items()]
                code = part.code if part.code and not stage.in_turns else Code(code_of(idle))
                jobs[store].append((TaskInfo(store, step, part), code, words))
            surveyed = [self._registry[name].store for name in stage.surveys]
            for moved in surveyed:
                jobs[moved].append((TaskInfo(moved), Code(code_of(survey, moved.shape)), []))
            for tasks in jobs.values():
                self._add_job(tasks, self._slabs)
                self._jobs[self._job_count - 1].counts_rows = True
            merges = [merge for step in stage.steps for merge in self.scopes[step.number].merges]
            preparations = [call for step in stage.steps for call in self.scopes[step.number].preparations]
            if stage.overlaid and not stage.in_turns:
                preparations += self.scopes[stage.steps[0].number].overlay_refreshers()
            self.runs.append(StageJobs(first_job, self._job_count, merges, surveyed, preparations))

    def _address_of(self, binding: Binding, place: Place, step: Step) -> int:
        try:
            return binding.address(self.scopes[step.number])
        except ModelError as refusal:
            raise ModelError(located(place, f"System '{step.built.system.name}' does not compile. {refusal}")) from None

    def add_stage(self, phase: Phase, code: Code, bindings: Mapping[Any, list[int]]) -> range:
        """Add a stage that runs a kernel over the clusters of some archetypes, and return its jobs."""
        for store, words in bindings.items():
            self._add_job([(TaskInfo(store, phase=phase), code, words)], self._added_slabs)
        return range(self._job_count - len(bindings), self._job_count)

    def add_fused(self, runs: list[StageJobs], reach: int, bands: int) -> StageJobs | None:
        """Add one stage that runs some of one job each over bands of a raster, if there is room for it."""
        if self._job_count == MAX_TASKS:
            return None
        jobs = [self._jobs[run.first_job] for run in runs]
        for lag, job in enumerate(jobs):
            for number in range(job.first_task, job.last_task):
                self._tasks[number].lag = lag
        borders = ctypes.addressof(self._added_slabs.new(ctypes.c_int64 * bands))
        fused = Job(jobs[0].first_task, jobs[-1].last_task, bands, counts_rows=True, reach=reach, borders=borders)
        self._jobs[self._job_count], self._job_count = fused, self._job_count + 1
        merges = [merge for run in runs for merge in run.merges]
        return StageJobs(self._job_count - 1, self._job_count, merges, [], [], is_fused=True)

    def add_merge(self, step: MergeKernel) -> range:
        """Give a step of a merge a job over partitions."""
        phase = Phase(step.name, f"in the {step.name}", "Make fewer commands")
        step.jobs = self.add_stage(phase, step.code, {step.store: []})
        self._jobs[step.jobs.start].parts = PARTITIONS
        return step.jobs

    def add_merges(self) -> None:
        """Give the steps of the systems' merges their jobs. Steps of one kernel and one archetype share their job."""
        added: dict[tuple[Code, Rows], range] = {}
        for step in (step for merge in self.merges for step in merge.kernels):
            key = step.code, step.store
            step.jobs = added[key] = added.get(key) or self.add_merge(step)

    def drop_added_stages(self) -> None:
        del self.work[len(self.task_labels) :], self.codes[len(self.task_labels) :]
        self._job_count = self.runs[-1].last_job if self.runs else 0
        self._added_slabs.rewind()
        self.route = self.runs

    def activate(self) -> None:
        """Make this the plan that the workers follow. It takes its memory first, so a failure changes nothing."""
        for written, bank in self._banks:
            for column in self._registry.rows(written.name).schema.columns_of(written.field):
                self._registry.require_bank(written.name, column, bank)
        for store in self._registry.all_rows():
            store.final_bank.fill(0)
        for written, bank in self.final_banks.items():
            store = self._registry.rows(written.name)
            store.final_bank[store.schema.columns_of(written.field)] = bank
        shared = self._shared
        shared.tasks, shared.jobs, shared.births = map(ctypes.addressof, (self._tasks, self._jobs, self._births))  # type: ignore[assignment]
        shared.birth_logs = len(self.spawning)

    def undo_merges(self) -> None:
        for merge in reversed(self.merges):
            merge.undo()

    def reserve_for_births(self) -> None:
        born: dict[str, int] = {}
        for merge in self.spawning:
            for name in merge.archetypes:
                born[name] = born.get(name, 0) + merge.log.log.count
        for name, count in born.items():
            self._registry[name].store.reserve(entities=self._registry[name].table.population + count)

    def release(self) -> None:
        for merge in self.merges:
            merge.release()
        self._releases.close()
        self._slabs.release()
        self._added_slabs.release()
