"""Hand out the runs that a table lacks, and write it as they come back."""

import itertools
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any

from .executors import run_job
from .study import Row, Study
from .table import ResultTable

_WAKE_S = 0.1
_WORK_PER_WRITE = 20  # writing takes no more than about a twentieth of the time, however long the table


def fill(
    table: ResultTable,
    study: Study,
    keys: list[tuple[Any, ...]],
    executor: Executor,
    width: int,
    done: Callable[[], object],
) -> None:
    """Only `width` runs are handed out at a time, so that an error or Ctrl-C leaves no queue to drain."""
    waiting, running = iter(keys), dict[Future[Row], tuple[Any, ...]]()
    written, write_at = len(table.rows), 0.0

    def hand_out() -> None:
        for key in itertools.islice(waiting, width - len(running)):
            running[executor.submit(run_job, study.job(key))] = key

    try:
        hand_out()
        while running:
            for future in wait(running, _WAKE_S, FIRST_COMPLETED).done:
                key = running.pop(future)
                table.rows[key] = study.row(key, future.result())
                done()
            hand_out()
            if len(table.rows) > written and (began := time.monotonic()) >= write_at:
                written = len(table.rows)
                table.write()
                write_at = began + _WORK_PER_WRITE * (time.monotonic() - began)
    finally:
        if len(table.rows) > written:
            table.write()
