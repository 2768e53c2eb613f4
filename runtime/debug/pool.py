"""A pool with no workers, which runs a stage's systems in Python and then its other tasks natively."""

import time
from collections.abc import Callable
from typing import Any

from tickfence.kernel.calling import code_of
from tickfence.shm_layout.shared_world import Job, Task
from tickfence.workers.program import Code
from ..engine import Engine
from ..processes.pool import WorkerPool
from . import kernels
from .task import SystemTask


class DebugPool(WorkerPool):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine.arena, engine.shared, 0)
        self._engine = engine

    def set_program(self, codes: list[Code]) -> None:
        super().set_program([code if code.object_code else Code(code_of(kernels.idle)) for code in codes])

    def run(self, first_job: int, last_job: int, should_stop: Callable[[], bool]) -> None:
        plan = self._engine.plan
        shared: Any = self._engine.shared
        jobs: Any = (Job * last_job).from_address(shared.jobs)
        tasks: Any = (Task * len(plan.work)).from_address(shared.tasks)
        numbers = [number for job in jobs[first_job:] for number in range(job.first_task, job.last_task)]
        for step in (step for stage in plan.stages for step in stage.steps):
            for number in (number for number in numbers if plan.work[number].step is step):
                began = time.perf_counter_ns()
                SystemTask(self._engine, plan.work[number], tasks[number].bindings).run(should_stop)
                self.worker_states[0].busy_ns[number] += time.perf_counter_ns() - began
        for store in (plan.work[number].store for number in numbers if plan.work[number].step is None):
            store.movers.reserve(store.table.population)  # or the tick might run again, and print again
        super().run(first_job, last_job, should_stop)
