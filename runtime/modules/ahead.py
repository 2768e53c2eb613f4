"""What helper processes compile while the coordinator goes through a model's systems from the first."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from tickfence.kernel.calling import code_of, has_code
from tickfence.kernel.helpers import Job, helpers
from tickfence.model.signature import System
from tickfence.model.source.bytecode import codes_in, instructions_of
from tickfence.shm_layout import linux
from tickfence.shm_layout.storage.schema import PLACE_FIELDS
from tickfence.workers import dispatch
from tickfence.workers.movement import migrants, repacking
from ..fence import commit, edits

_MOST_HELPERS = 3
# The largest of the kernels that every world needs. They come before systems, for which a helper must import numba.
_KERNELS = (
    *(commit.fence, edits.settle, edits.admit_all, migrants.place, repacking.repack, repacking.find_runs),
    *(dispatch.try_stage, dispatch.run_alone, dispatch.serve, dispatch.run_stage, commit.begin_tick),
)


def _seems_to_move(functions: Iterable[Any]) -> bool:
    steps = (step for each in functions for code in codes_in(each.__code__) for step in instructions_of(code))
    return any(step.opname == "STORE_ATTR" and step.argval in PLACE_FIELDS for step in steps)


def compile_ahead(
    systems: list[System],
    functions_of: Callable[[System], Iterable[Any]],
    build: Callable[[System, set[str]], object],
    new: int,
) -> None:
    """`new` of the systems are yet to be built.

    `build` takes the archetypes that earlier systems move. A helper must guess them, and a wrong guess is wasted.
    """

    def jobs() -> list[Job]:
        own, moved = list[Job](), set[str]()
        for system in systems:
            own.append(functools.partial(build, system, set(moved)))
            if _seems_to_move(functions_of(system)):
                moved.update(archetype.__name__ for archetype in system.archetypes)
        return [*(functools.partial(code_of, kernel) for kernel in _KERNELS), *reversed(own)]

    wanted = new - 1 + (not has_code(commit.fence))
    helpers.expect(jobs, wanted and min(wanted, linux.usable_cores() - 1, _MOST_HELPERS))
