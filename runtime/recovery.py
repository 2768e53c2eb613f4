"""What to do when a worker dies: undo the tick, replace the worker and run the tick again."""

import logging

from ..workers.pool import Interruption

logger = logging.getLogger("tickfence")

MOST_DEATHS = 3


class Recovery:
    def __init__(self) -> None:
        self.deaths = 0  # in this tick

    def begin_tick(self) -> None:
        self.deaths = 0

    def should_retry(self, interruption: Interruption, tick: int) -> bool:
        if not interruption.cause:
            return False
        self.deaths += 1
        if self.deaths < MOST_DEATHS:
            logger.warning(
                "Worker %s %s. Tick %d runs again, with a fresh worker.", interruption.pid, interruption.cause, tick
            )
        return self.deaths < MOST_DEATHS
