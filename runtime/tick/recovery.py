"""What to do when a worker dies. The tick is undone by then, so a replacement can simply run it again."""

import logging

from tickfence.errors import TickError
from tickfence.model.places import Place, located
from tickfence.shm_layout.structs import NONE
from ..processes.pool import Interruption, WorkerPool
from .faults import UNDONE
from .plan import TickPlan

logger = logging.getLogger("tickfence")

MOST_DEATHS = 3


def _where(plan: TickPlan, death: Interruption) -> str:
    if death.task == NONE:
        return ""
    work = plan.work[death.task]
    if work.step:
        return f" in system '{work.step.built.system.name}'"
    return f" in the {work.phase.name} of {work.store.schema.name}"


def _verdict(plan: TickPlan, tick: int, deaths: list[Interruption]) -> TickError:
    """It blames the last death that was inside a system, if any was."""
    steps = [None if death.task == NONE else plan.work[death.task].step for death in deaths]
    death, step = next(((d, s) for d, s in zip(deaths[::-1], steps[::-1], strict=True) if s), (deaths[-1], None))
    if "SIGKILL" in death.cause:
        remedy = "The kernel does that when memory runs out: look in `dmesg`, and for a system that allocates much"
    elif step:
        remedy = "Look for endless recursion or a call into native code, or run with --debug or debug=True"
    else:
        remedy = "Look at what it printed, and at the limits on this machine's processes and memory"
    message = (
        f"Tick {tick} lost a worker {len(deaths)} times, and failed: worker {death.pid} {death.cause}"
        f"{_where(plan, death)}. {remedy}. {UNDONE}"
    )
    return TickError(located(Place.of(step.built.system.function) if step else None, message))


class Recovery:
    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool
        self._deaths: list[Interruption] = []  # in this tick; workers that die together are one
        self.restarts = 0  # workers replaced since the world began

    def begin_tick(self) -> None:
        self._deaths = []

    def recover(self, plan: TickPlan, tick: int, interruption: Interruption) -> bool:
        """Replace lost workers, and say whether to run the tick again: not after a timeout. The third death raises."""
        left = len(self._pool.pids)
        self._pool.start()
        self.restarts += len(self._pool.pids) - left
        if not interruption.cause:
            return False
        self._deaths.append(interruption)
        if len(self._deaths) == MOST_DEATHS:
            raise _verdict(plan, tick, self._deaths) from None
        what = f"{interruption.cause}{_where(plan, interruption)}"
        logger.warning(
            "Worker %s %s. Tick %d is undone, and runs again with a new worker.", interruption.pid, what, tick
        )
        return True
