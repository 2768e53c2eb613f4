"""Compile a module in a child process, away from the tick loop.

The child runs the module in a small world of its own, and hands back its systems and every kernel that
they need. Submitting it to the real world then only loads them.
"""

import contextlib
import dataclasses
import json
import marshal
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
import psutil

from tickfence.compiler.schedule import CompiledSystem
from tickfence.errors import ModelError, TickfenceError
from tickfence.kernel import cache
from tickfence.model import loader
from tickfence.model.signature import System
from tickfence.shm_layout.spatial.settings import Grid
from tickfence.workers.process import exit_with
from ..engine import Engine
from ..modules.admission import Compiler
from ..processes.worker import ending, python_running
from ..world import World
from .command_queue import NotNow

_POLL_S = 0.05
_PATIENCE_S, _LEAST_SHARE = 3.0, 0.15  # of a core
_TICK_LIMIT_S = 1.0


def brief_for(engine: Engine, path: Path) -> dict[str, Any]:
    """What a module's code depends on in the world that it is to join."""
    names = [module.name for module in engine.modules]
    earlier = engine.modules[: names.index(path.stem)] if path.stem in names else engine.modules
    systems = {id(system) for module in earlier for system in module.systems}
    steps = [step for stage in engine.plan.stages for step in stage.steps if id(step.built.system) in systems]
    return {
        "parent": os.getpid(),
        "path": str(path),
        "sys_path": [str(entry) for entry in sys.path],
        "grid": dataclasses.asdict(engine.registry.grid),
        "moved": sorted({name for step in steps for name, field in step.built.writes if field == "pos"}),
        "gives_way": bool(engine.queue and engine.queue.pace.spare > 0.2),
    }


def _run_child(brief: dict[str, Any], verdict: IO[bytes], give_up: Callable[[], bool]) -> int | None:
    """Its exit status; or None if it gave way so much that it would hardly ever finish."""
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    command = [*python_running(__name__), json.dumps(brief), str(verdict.fileno())]
    environment, began = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}, time.monotonic()
    with subprocess.Popen(command, pass_fds=[verdict.fileno()], env=environment, process_group=0, **quiet) as child:
        with contextlib.suppress(OSError):
            if brief["gives_way"]:  # a nice process still keeps a core for whole slices while a worker waits
                os.sched_setscheduler(child.pid, os.SCHED_IDLE, os.sched_param(0))
        while child.poll() is None:
            if give_up():
                child.kill()
                raise NotNow("The world ended while the module compiled.")
            if brief["gives_way"] and _is_starved(child.pid, time.monotonic() - began):
                child.kill()
                return None
            time.sleep(_POLL_S)
        return child.returncode


def _is_starved(pid: int, seconds: float) -> bool:
    return seconds > _PATIENCE_S and sum(psutil.Process(pid).cpu_times()[:2]) < _LEAST_SHARE * seconds


def rehearse(brief: dict[str, Any], give_up: Callable[[], bool]) -> dict[str, Any]:
    """The libraries that the module imports, whether it needs numba, and its code; or why it does not compile."""
    found: dict[str, Any] = {}
    with tempfile.TemporaryFile() as verdict:
        if (status := _run_child(brief, verdict, give_up)) is None:
            return rehearse({**brief, "gives_way": False}, give_up)
        verdict.seek(0)
        with contextlib.suppress(EOFError, ValueError):
            while True:
                found |= marshal.load(verdict)
    if not found:
        raise ModelError(f"The process that loaded {brief['path']} {ending(status)}. Try `tickfence check`.")
    if "error" in found:
        raise ModelError(found["error"])
    return found


class _Following(Compiler):
    """Compiles as if after the real world's earlier systems."""

    moved: frozenset[str] = frozenset()

    def _compile(self, system: System, moved: frozenset[str]) -> CompiledSystem:
        return super()._compile(system, moved | self.moved)


def _compile(world: World, brief: dict[str, Any]) -> dict[str, Any]:
    engine, known = world._engine, set(sys.modules)
    module = loader.load(brief["path"])
    libraries = [name for name in sys.modules if name not in known and not name.startswith("_")]
    engine.compiler = compiler = _Following(engine.registry)
    compiler.moved = frozenset(brief["moved"])
    engine.submit([dataclasses.replace(module, setup=None, hooks=[])], world)
    return {"libraries": libraries, "needs_numba": any(code.needs_numba for code in engine.plan.codes)}


def _exercise(world: World, grid: Grid) -> None:
    """Use the kernels that a `setup` and a tick would. Made-up entities may well fail it, which means nothing."""
    for population in world._engine.registry:
        for count in (1, 256):
            pos = np.linspace(grid.lo, grid.hi, count, endpoint=False)
            world.spawn(population.name, count, **({"pos": pos} if population.store.schema.dims else {}))
    world.step()


def _deliver(verdict: IO[bytes], found: dict[str, Any]) -> None:
    marshal.dump({**found, "code": cache.used}, verdict)
    verdict.flush()


def main() -> None:
    brief = json.loads(sys.argv[1])
    exit_with(brief["parent"])
    sys.path[:] = brief["sys_path"]
    grid, cache.used = Grid(**brief["grid"]), {}
    with open(int(sys.argv[2]), "wb") as verdict, World(grid, workers=0, tick_timeout=_TICK_LIMIT_S) as world:
        try:
            _deliver(verdict, _compile(world, brief))
        except TickfenceError as error:
            _deliver(verdict, {"error": str(error)})
        else:
            with contextlib.suppress(TickfenceError):
                _exercise(world, grid)
            _deliver(verdict, {})
    os._exit(0)  # without waiting for any thread that the module started
