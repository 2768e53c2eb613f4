"""Hot submit: all that is slow happens beside the ticks, and the swap happens at a fence."""

import contextlib
import importlib
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tickfence.kernel import cache
from tickfence.model import loader
from tickfence.workers.program import start_numba_runtime
from ..engine import Engine
from ..modules.admission import Compiler
from .command_queue import CommandQueue

_NUMBA_LIMIT_S = 30.0
_ONE_AT_A_TIME = threading.Lock()


@contextlib.contextmanager
def _giving_way() -> Iterator[None]:
    """A tick needs the interpreter a dozen times, and would wait 5 ms for it each time while this thread imports."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(min(interval, 1e-4))
    try:
        yield
    finally:
        sys.setswitchinterval(interval)


def _workers_have_numba(engine: Engine) -> bool:
    engine.shared.wants_numba = 1
    return all(worker.has_numba for worker in engine.pool.worker_states)


def _import_ahead(engine: Engine, queue: CommandQueue, found: dict[str, Any], give_up: Callable[[], bool]) -> None:
    with _giving_way():
        for name in found["libraries"]:
            if name not in sys.modules:
                with contextlib.suppress(Exception):  # the module's own import will say what is wrong
                    importlib.import_module(name)
        if found["needs_numba"] and not engine.pool.pids:
            start_numba_runtime()
    deadline = time.monotonic() + _NUMBA_LIMIT_S
    while found["needs_numba"] and engine.pool.pids and time.monotonic() < deadline:
        if queue.change(lambda: _workers_have_numba(engine), give_up):
            return
        time.sleep(0.1)


def _swap_in(engine: Engine, queue: CommandQueue, path: Path) -> dict[str, Any]:
    with warnings.catch_warnings(record=True) as caught:
        module = loader.load(path)
        replaced = queue.rollback.admit(module)
    return {
        "module": module.name,
        "replaced": replaced,
        "tick": engine.shared.tick,
        "systems": [system.name for system in module.systems],
        "hooks": [hook.name for hook in module.hooks],
        "warnings": [f"{warning.filename}:{warning.lineno}: {warning.message}" for warning in caught],
    }


def submit(engine: Engine, queue: CommandQueue, path: Path, is_abandoned: Callable[[], bool]) -> dict[str, Any]:
    def give_up() -> bool:
        return queue.closed or is_abandoned()

    with _ONE_AT_A_TIME:
        if type(engine.compiler) is Compiler:  # a world that is being debugged compiles nothing
            with _giving_way():
                from .precompile import brief_for, precompile
            brief = queue.change(lambda: brief_for(engine, path), give_up)
            found = precompile(brief, give_up)
            cache.lent = found["code"]
            _import_ahead(engine, queue, found, give_up)
        return queue.change(lambda: _swap_in(engine, queue, path), give_up)
