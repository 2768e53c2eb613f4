"""All that is particular to Linux: fixed mappings, futexes, clocks and memory limits."""

import contextlib
import ctypes
import mmap
import os
import platform
import shutil
from pathlib import Path

import psutil

from tickfence.kernel import Ptr, i32, inline
from tickfence.kernel.ops import call_c, stack

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_int64
_libc.mmap.argtypes = [ctypes.c_int64, ctypes.c_int64, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_int64, ctypes.c_int64]

HUGE_PAGE = 1 << 21
_MAP_NORESERVE = 0x4000
_MADV_REMOVE, _MADV_COLLAPSE = 9, 25
_MFD_CLOEXEC = 1
_CLOCK_MONOTONIC = 1
_FUTEX = {"x86_64": 202, "ppc64le": 221}.get(platform.machine(), 98)
_FUTEX_WAIT, _FUTEX_WAKE = 0, 1


def map_at(address: int, size: int, descriptor: int) -> bool:
    """Map a segment at exactly `address`, if that range is free."""
    access = mmap.PROT_READ | mmap.PROT_WRITE
    placed = _libc.mmap(address, size, access, mmap.MAP_SHARED | _MAP_NORESERVE, descriptor, 0)
    if placed not in (address, -1):
        unmap(placed, size)
    return placed == address


def unmap(address: int, size: int) -> None:
    _libc.munmap(address, size)


def give_back(address: int, size: int) -> None:
    """Free the pages behind a range of a shared mapping."""
    _libc.madvise(ctypes.c_int64(address), ctypes.c_int64(size), _MADV_REMOVE)


def make_huge(address: int) -> bool:
    """Ask for one huge page behind an aligned range that holds at least one small page. It takes Linux 6.1."""
    return not _libc.madvise(ctypes.c_int64(address), ctypes.c_int64(HUGE_PAGE), _MADV_COLLAPSE)


def anonymous_segment() -> int:
    """Through libc, as some builds of Python, such as conda's, lack `os.memfd_create`."""
    descriptor = _libc.memfd_create(b"tickfence", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def posix_room_bytes() -> int:
    """The space left for POSIX segments."""
    try:
        return shutil.disk_usage("/dev/shm").free
    except OSError:
        return 0


def available_bytes() -> int:
    """The memory that this process could still take, within its control groups' limits."""
    room = psutil.virtual_memory().available
    with contextlib.suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
        for group in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError, KeyError):
                folder = "/sys/fs/cgroup" / group
                limit, used = (int((folder / name).read_text()) for name in ("memory.max", "memory.current"))
                stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                room = min(room, limit - used + int(stats["inactive_file"]))
    return room


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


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
