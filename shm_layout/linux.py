"""What is particular to Linux, but for mappings: futexes, clocks, and the limits on memory and CPU."""

import contextlib
import math
import os
import platform
import resource
import shutil
from collections.abc import Iterator
from pathlib import Path

import psutil

from tickfence.kernel import Ptr, i32, inline
from tickfence.kernel.ops import call_c, stack

_CLOCK_MONOTONIC = 1
_FUTEX = {"x86_64": 202, "ppc64le": 221}.get(platform.machine(), 98)
_FUTEX_WAIT, _FUTEX_WAKE = 0, 1
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By version of control groups: the files of the limit and the use, and the prefix of the subtree's statistics.
_MEMORY_FILES = {
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    2: ("memory.max", "memory.current", ""),
}
_NO_LIMIT = 2**62  # version 1 writes "none" as a number above this
_CPU_FILES = {1: ("cpu.cfs_quota_us", "cpu.cfs_period_us"), 2: ("cpu.max",)}


def posix_room_bytes() -> int:
    """The space left for POSIX segments."""
    try:
        return shutil.disk_usage("/dev/shm").free
    except OSError:
        return 0


def _control_groups(controller: str) -> Iterator[tuple[int, Path]]:
    """The version and folder of this process's group and of each ancestor, as any of them may set a limit.

    A container may see only its own group, mounted as the root. The folders below that then do not exist.
    """
    with contextlib.suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                for group in (own, *own.parents):
                    yield (1, _GROUPS / controller / group) if controllers else (2, _GROUPS / group)


def available_bytes() -> int:
    """The memory that this process could still take, within its control groups' limits. Page cache counts as free."""
    room = psutil.virtual_memory().available
    for version, folder in _control_groups("memory"):
        limit_file, used_file, prefix = _MEMORY_FILES[version]
        with contextlib.suppress(OSError, ValueError):  # no such group, or "max"
            if (limit := int((folder / limit_file).read_text())) < _NO_LIMIT:
                stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                cache = sum(int(stats.get(prefix + name, 0)) for name in ("active_file", "inactive_file"))
                room = min(room, limit - int((folder / used_file).read_text()) + cache)
    return max(room, 0)


def address_room_bytes() -> float:
    """The addresses that `ulimit -v` still allows this process."""
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return math.inf if limit == resource.RLIM_INFINITY else limit - psutil.Process().memory_info().vms


def cpu_capacity() -> float:
    """How many cores this process and its children can keep busy, by its affinity and its control groups' quotas."""
    cores: float = len(os.sched_getaffinity(0))
    for version, folder in _control_groups("cpu"):
        with contextlib.suppress(OSError, ValueError):  # no such group, or "max"
            quota, period = map(int, " ".join((folder / name).read_text() for name in _CPU_FILES[version]).split())
            if quota > 0:
                cores = min(cores, quota / period)
    return cores


def usable_cores() -> int:
    return math.ceil(cpu_capacity())


@inline
def now_ns() -> int:
    time = stack(int, 2)
    call_c("clock_gettime", None, _CLOCK_MONOTONIC, time)
    return time[0] * 1_000_000_000 + time[1]


@inline
def sleep_while(word: Ptr[i32], value: int, limit_ns: int) -> None:
    """Sleep until woken, signalled or out of time, unless `word` has already changed."""
    limit = stack(int, 2)
    limit[0], limit[1] = limit_ns // 1_000_000_000, limit_ns % 1_000_000_000
    call_c("syscall", None, _FUTEX, word, _FUTEX_WAIT, value, limit)


@inline
def wake_all(word: Ptr[i32]) -> None:
    call_c("syscall", None, _FUTEX, word, _FUTEX_WAKE, 2**31 - 1, 0)


@inline
def yield_core() -> None:
    call_c("sched_yield", None)
