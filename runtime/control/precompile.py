"""Compile a module in a child process, away from the tick loop.

The child runs the module in a small world of its own, and hands back its systems and every kernel that
they need. Submitting it to the real world then only loads them.
"""

import contextlib
import dataclasses
import json
import marshal
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from tickfence.errors import ModelError
from ..engine import Engine
from ..processes.child import Child
from .command_queue import CommandQueue, NotNow

_POLL_S = 0.05
_PATIENCE_S, _LEAST_SHARE = 3.0, 0.15  # of a core


def brief_for(engine: Engine, path: Path) -> dict[str, Any]:
    """What a module's code depends on in the world that it is to join."""
    names = [module.name for module in engine.model.modules]
    earlier = engine.model.modules[: names.index(path.stem)] if path.stem in names else engine.model.modules
    systems = {id(system) for module in earlier for system in module.systems}
    steps = [step for stage in engine.plan.stages for step in stage.steps if id(step.built.system) in systems]
    return {
        "path": str(path),
        "sys_path": [str(entry) for entry in sys.path],
        "grid": dataclasses.asdict(engine.registry.grid),
        "moved": sorted({name for step in steps for name, field in step.built.writes if field == "pos"}),
        "gives_way": CommandQueue.of(engine).pace.spare > 0.2,
    }


def _run_child(brief: dict[str, Any], verdict: IO[bytes], give_up: Callable[[], bool]) -> str | None:
    """How it ended; or None if, at idle priority, it got too little of a core to finish."""
    began = time.monotonic()
    child = Child(f"{__name__}_child", [json.dumps(brief), verdict.fileno()], [verdict.fileno()], quiet=True)
    try:
        with contextlib.suppress(OSError):
            if brief["gives_way"]:  # a nice process still keeps a core for whole slices while a worker waits
                os.sched_setscheduler(child.process.pid, os.SCHED_IDLE, os.sched_param(0))
        while not child.is_dead():
            if give_up():
                raise NotNow("The world ended while the module compiled.")
            if brief["gives_way"] and _is_starved(child, time.monotonic() - began):
                return None
            time.sleep(_POLL_S)
        return child.wait()
    finally:
        child.end()


def _is_starved(child: Child, seconds: float) -> bool:
    return seconds > _PATIENCE_S and sum(child.process.cpu_times()[:2]) < _LEAST_SHARE * seconds


def precompile(brief: dict[str, Any], give_up: Callable[[], bool]) -> dict[str, Any]:
    """The libraries that the module imports, whether it needs numba, and its code; or why it does not compile."""
    found: dict[str, Any] = {}
    with tempfile.TemporaryFile() as verdict:
        if (ending := _run_child(brief, verdict, give_up)) is None:
            return precompile({**brief, "gives_way": False}, give_up)
        verdict.seek(0)
        with contextlib.suppress(EOFError, ValueError):
            while True:
                found |= marshal.load(verdict)
    if not found:
        raise ModelError(f"The process that loaded {brief['path']} {ending}. Try `tickfence check`.")
    if "error" in found:
        raise ModelError(found["error"])
    return found
