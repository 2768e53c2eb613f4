"""The kernels through which a system's body reads and writes fields, and fails.

numba sees each as an opaque function of numbers. Its first arguments are constants, such as the index of a binding.
"""

from typing import Any

from tickfence.kernel import f32, inline
from tickfence.kernel.ops import atomic_load, call_address, field, load_defined, reinterpret, view
from tickfence.shm_layout.shared_world import SharedWorld
from .frame import accessor, local, word

_LOOPS_PER_POLL = 1 << 16

# The fields of `me`, and locals such as its row. The lane compiler turns these into variables.


@accessor()
def get_own(binding: int, kind: Any) -> Any:
    return get_other(binding, kind, local("row")[0]) if kind is bool else view(word(binding), kind)[local("row")[0]]


@accessor()
def set_own(binding: int, kind: Any, value: Any) -> None:
    view(word(binding), kind)[local("row")[0]] = value


@accessor()
def get_local(name: Any, kind: Any) -> Any:
    return local(name, kind)[0]


@accessor()
def set_local(name: Any, kind: Any, value: Any) -> None:
    local(name, kind)[0] = value


# Reading the world


@accessor(is_pure=True)
def get_other(binding: int, kind: Any, row: int) -> Any:
    return load_defined(view(word(binding), kind) + row)


@accessor(is_pure=True, is_harmless=True)
def get_word(binding: int, kind: Any) -> Any:
    return reinterpret(word(binding), float) if kind in (float, f32) else word(binding)


# The two forms


@inline
def in_lanes() -> bool:
    """Whether this is the lane form. The lane compiler replaces the call with True."""
    return False


@inline
def in_inner_body() -> bool:
    """Whether this is the form that turns have for a cell on no face of its raster. There it is replaced with True."""
    return False


@inline
def leave_lanes(cause: str) -> None:
    """Retire the entity to the scalar form."""


# Failing


@inline
def blame(line: int, number: int = 0) -> None:
    """Note which of the system's lines is about to fail, and a number for its message."""
    local("line")[0], local("blamed")[0] = line, number


@accessor()
def should_stop() -> bool:
    """Whether to end an endless loop, for a timeout or Ctrl-C. Every loop that is not over a query asks."""
    local("fuel")[0] -= 1
    if local("fuel")[0] > 0:
        return False
    local("fuel")[0] = _LOOPS_PER_POLL
    shared = view(local("shared")[0], SharedWorld)[0]
    return atomic_load(field(shared, "failed")) != 0 or (
        shared.should_stop != 0 and call_address(shared.should_stop) != 0
    )
