"""Add a module to a running world: compile and import beside the ticks, then swap it in between two of them.

A child process runs the module in a small world of its own, and hands back its systems and every kernel that
they need. Submitting it to the real world then only loads them.
"""

import contextlib
import importlib
import marshal
import os
import pickle
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from tickfence.effects.schedule import moved_by
from tickfence.errors import ModelError
from tickfence.kernel import cache
from tickfence.model.loading import loader
from tickfence.workers.program import start_numba_runtime
from ..core.engine import Engine
from ..modules.admission import Compiler, warn_of_strangers
from ..processes.child import Child
from .command_queue import CommandQueue, NotNow

_POLL_S = 0.05
_PATIENCE_S, _LEAST_SHARE = 3.0, 0.15  # of a core
_NUMBA_LIMIT_S = 30.0
_ONE_AT_A_TIME = threading.Lock()


def _brief_for(engine: Engine, path: Path) -> dict[str, Any]:
    """What a module's code depends on in the world that it is to join."""
    names = [module.name for module in engine.model.modules]
    earlier = engine.model.modules[: names.index(path.stem)] if path.stem in names else engine.model.modules
    systems = {id(system) for module in earlier for system in module.systems}
    before = [built for built in engine.timetable.systems if id(built.system) in systems]
    return {
        "path": str(path),
        "sys_path": [str(entry) for entry in sys.path],
        "grid": engine.registry.grid,
        "schemas": engine.reformer.schemas(),
        "lineages": {name: lineage._replace(serial=-1) for name, lineage in engine.registry.lineages.items()},
        "paths": [path if module.name == path.stem else module.path for module in engine.model.modules],
        "moved": moved_by(before),
        "gives_way": CommandQueue.of(engine).pace.spare > 0.2,
    }


def _run_child(brief: dict[str, Any], verdict: IO[bytes], give_up: Callable[[], bool]) -> str | None:
    """Run the compiling child, and say how it ended; or None if, at idle priority, it got too little of a core."""
    began = time.monotonic()
    with tempfile.TemporaryFile() as given:
        pickle.dump(brief, given)
        given.seek(0)
        files = [given.fileno(), verdict.fileno()]
        child = Child("tickfence.runtime.precompile", files, files, quiet=True)
    try:
        with contextlib.suppress(OSError):
            if brief["gives_way"]:  # a nice process still keeps a core for whole slices while a worker waits
                os.sched_setscheduler(child.process.pid, os.SCHED_IDLE, os.sched_param(0))
        while not child.is_dead():
            if give_up():
                raise NotNow("The world ended while the module compiled.")
            may_starve = brief["gives_way"] and (seconds := time.monotonic() - began) > _PATIENCE_S
            if may_starve and sum(child.process.cpu_times()[:2]) < _LEAST_SHARE * seconds:
                return None
            time.sleep(_POLL_S)
        return child.wait()
    finally:
        child.end()


def _precompile(brief: dict[str, Any], give_up: Callable[[], bool]) -> dict[str, Any]:
    """The libraries that the module imports, whether it needs numba, and its code; or why it does not compile."""
    found: dict[str, Any] = {}
    with tempfile.TemporaryFile() as verdict:
        if (ending := _run_child(brief, verdict, give_up)) is None:
            return _precompile({**brief, "gives_way": False}, give_up)
        verdict.seek(0)
        with contextlib.suppress(EOFError, ValueError):
            while True:
                found |= marshal.load(verdict)
    if not found:
        raise ModelError(f"The process that loaded {brief['path']} {ending}. Try `tickfence check`.")
    if "error" in found:
        raise ModelError(found["error"])
    return found


@contextlib.contextmanager
def _giving_way() -> Iterator[None]:
    """Hand the interpreter over quickly. A tick needs it a dozen times, and would wait 5 ms for each."""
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
        warn_of_strangers(engine.model.modules, [module])
        replaced, changes = queue.rollback.admit(module)
    return {
        "module": module.name,
        "replaced": replaced,
        "changes": str(changes),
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
            brief = queue.change(lambda: _brief_for(engine, path), give_up)
            found = _precompile(brief, give_up)
            cache.lent = found["code"]
            _import_ahead(engine, queue, found, give_up)
        return queue.change(lambda: _swap_in(engine, queue, path), give_up)
