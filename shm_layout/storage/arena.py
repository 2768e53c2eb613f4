"""One shared segment per world, mapped at the same address in every process, so that it can hold pointers.

The segment has no name once it is open, so nothing outlives the processes. Its address range is
reserved, and pages are committed before they are touched: a full machine is an error, not SIGBUS.
"""

import contextlib
import ctypes
import mmap
import os
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
import posix_ipc
import psutil
from numpy.typing import DTypeLike, NDArray

from tickfence.errors import CapacityError
from .. import linux, linux_memory

_MEMORY: Any = memoryview((ctypes.c_char * 2**62).from_address(1))  # all of it: numpy refuses a buffer at 0
S = TypeVar("S", bound=ctypes.Structure | ctypes.Array[Any])

_MB, _HUGE = 2**20, linux_memory.HUGE_PAGE
_HEADROOM_BYTES = 256 * _MB
_LEAST_BYTES = 16 * _MB  # of addresses for a world
_CALLS_TO_COMMIT = 48  # in which `commit_ahead` gets through what is expected, if a huge page each would not
# Ranges that a fresh process leaves empty, with 47-bit and with 39-bit addresses.
_ADDRESS_RANGES = ((0x1000_0000_0000, 0x5000_0000_0000), (0x10_0000_0000, 0x50_0000_0000))


def require_memory(size: int, purpose: str) -> None:
    if size >= _MB and size > (room := max(linux.available_bytes() - _HEADROOM_BYTES, 0)):
        raise CapacityError(
            f"There is not enough memory for {purpose}: it needs {size // _MB:,} MB more and {room // _MB:,} MB "
            "is available. Use fewer entities or smaller field types, or free some memory."
        )


def _open_segment() -> int:
    """A POSIX segment, unless its file system is small beside the machine's memory, as in a container."""
    if linux.posix_room_bytes() >= linux.available_bytes() // 3:
        with contextlib.suppress(posix_ipc.Error, OSError):
            segment = posix_ipc.SharedMemory(None, posix_ipc.O_CREX, mode=0o600)
            segment.unlink()
            return segment.fd
    return linux_memory.anonymous_segment()


def _places(wanted: int) -> Iterator[tuple[int, int]]:
    """The addresses and sizes at which a world may lie, best first.

    Half of a range is for the first worlds, which are large. Each further tier has half the room of the one before
    and four times the places, so hundreds of worlds fit however much the first ones took.
    """
    for start, end in _ADDRESS_RANGES:
        span, count = (end - start) // 2, 2
        while (size := min(wanted, span // count)) >= _LEAST_BYTES:
            for base in range(start, start + span - size + 1, size)[:512]:
                yield base, size
            start, span, count = start + span, span // 2, count * 4


def _reserve_addresses(descriptor: int) -> tuple[int, int]:
    """Reserve addresses for many times the machine's memory. Under `ulimit -v`, half is left for the heap."""
    wanted = min(1 << (16 * psutil.virtual_memory().total).bit_length(), linux.address_room_bytes() / 2)
    for base, size in _places(int(wanted) // _HUGE * _HUGE):
        if linux_memory.map_at(base, size, descriptor):
            return base, size
    os.close(descriptor)
    raise CapacityError("There is no address space left for a world. Close other worlds, or raise `ulimit -v`.")


class Arena:
    def __init__(self) -> None:
        self.descriptor = _open_segment()
        self.base, self.size = _reserve_addresses(self.descriptor)
        self.committed_bytes = 0
        self._top = self.base
        self._blocks = 0
        self._vacant: dict[int, list[tuple[int, int]]] = {}  # ranges to use again, by the bit length of their size
        self.orphans: list[tuple[int, int, int]] = []  # of blocks that are gone: start, size and committed bytes
        self.expected: dict[Block, int] = {}  # the sizes that blocks will soon have

    def close(self) -> None:
        linux_memory.unmap(self.base, self.size)
        os.close(self.descriptor)

    @property
    def unclaimed_bytes(self) -> int:
        return self.base + self.size - self._top

    def vacate(self, start: int, size: int) -> None:
        self._vacant.setdefault(size.bit_length(), []).append((start, size))

    def claim(self, size: int, alignment: int) -> tuple[int, int]:
        """The start and the size of a range of at least so many addresses, with no pages behind it."""
        while self.orphans:
            start, reserved, committed = self.orphans.pop()
            if committed:
                self.release(start, committed)
            self.vacate(start, reserved)
        vacant = self._vacant.get(size.bit_length(), [])
        for at in reversed(range(len(vacant))):
            if vacant[at][1] >= size and vacant[at][0] % alignment == 0:
                return vacant.pop(at)
        start = -(-self._top // alignment) * alignment
        if start + size > self.base + self.size:
            raise CapacityError("The world has outgrown its address space. Use fewer entities, or raise `ulimit -v`.")
        self._top = start + size
        return start, size

    def _prefer_huge_pages(self, address: int, size: int) -> None:
        """Ask for huge pages, which spare a fault per small page in every process, and most misses of the TLB."""
        for end in range(address - address % _HUGE + _HUGE, address + size + 1, _HUGE):
            os.posix_fallocate(self.descriptor, end - mmap.PAGESIZE - self.base, mmap.PAGESIZE)
            if not linux_memory.make_huge(end - _HUGE):
                return

    def commit(self, address: int, size: int, block_start: int) -> None:
        require_memory(size, "the world to grow")
        try:
            if block_start % _HUGE == 0:
                self._prefer_huge_pages(address, size)
            os.posix_fallocate(self.descriptor, address - self.base, size)
        except OSError as error:
            linux_memory.give_back(address, size)
            raise CapacityError(
                f"Shared memory cannot grow past {self.committed_bytes // _MB:,} MB: {error.strerror}. "
                "Use fewer entities or smaller field types, or make room in /dev/shm."
            ) from None
        self.committed_bytes += size

    def commit_ahead(self) -> None:
        """Commit a few of the pages that blocks expect. Nothing moves, so the workers may be running.

        Fresh pages are slow to get, and taking them all in the tick that needs them would stall it.
        """
        left = max(sum(self.expected.values()) // _CALLS_TO_COMMIT, _HUGE // 2)
        try:
            while left > 0 and self.expected:
                block, size = next(iter(self.expected.items()))
                before = block.size
                block.grow(min(size, before + _HUGE - (block.address + before) % _HUGE))
                left -= block.size - before
                if block.size >= size:
                    del self.expected[block]
        except CapacityError:  # the tick that needs the memory reports it
            self.expected.clear()

    def release(self, address: int, size: int) -> None:
        linux_memory.give_back(address, size)
        self.committed_bytes -= size

    def block(self, size: int = 0) -> "Block":
        # Columns are walked side by side, and would share cache sets if each began a page.
        self._blocks += 1
        block = Block(self, self._blocks * 320 % mmap.PAGESIZE)
        block.grow(size)
        return block

    def new(self, kind: type[S]) -> S:
        """A zeroed struct or array that never moves. Its memory lasts as long as it does."""
        made: Any = kind.from_address((block := self.block(ctypes.sizeof(kind))).address)
        vars(made)["_block"] = block
        return made


class Block:
    """Bytes in an arena that start as zero. Growing may move them, so only the coordinator does it, between stages.

    Whoever hands out its address must keep the block: once it is collected, its addresses serve another.
    """

    def __init__(self, arena: Arena, skew: int) -> None:
        self._arena, self._skew = arena, skew
        self._start = self._reserved = self._committed = 0

    def __del__(self) -> None:
        if self._reserved:
            self._arena.orphans.append((self._start, self._reserved, self._committed))

    @property
    def address(self) -> Any:
        return self._start + self._skew

    @property
    def size(self) -> int:
        """The bytes that have pages behind them."""
        return max(self._committed - self._skew, 0)

    def _pages_for(self, size: int) -> int:
        return -(-(size + self._skew) // mmap.PAGESIZE) * mmap.PAGESIZE

    def _move(self, wanted: int, committed: int) -> None:
        """Go to addresses with room for `wanted` bytes, and have pages behind `committed` of them."""
        require_memory(wanted, "the world to grow")
        # Moving a large block stalls a tick, so it gets room to grow for as long as addresses are plentiful.
        room = max(4 * wanted, min(256 * wanted, self._arena.unclaimed_bytes // 256) if wanted > _HUGE // 8 else 0)
        start, room = self._arena.claim(room, _HUGE if room > _HUGE else mmap.PAGESIZE)
        self._arena.commit(start, committed, start)
        ctypes.memmove(start, self._start, self._committed)
        self._give_back(0)
        left = self._start, self._reserved
        self._start, self._reserved, self._committed = start, room, committed
        if left[1]:
            self._arena.vacate(*left)

    def grow(self, size: int) -> None:
        wanted = self._pages_for(size)
        if size == 0 or wanted <= self._committed:
            return
        if wanted <= self._reserved:
            self._arena.commit(self._start + self._committed, wanted - self._committed, self._start)
            self._committed = wanted
        else:
            self._move(wanted, wanted)

    def expect(self, size: int) -> None:
        """Take the addresses for `size` bytes now, which may move it, and leave the pages to `commit_ahead`."""
        if size > max(self.size, self._arena.expected.get(self, 0)):
            if self._pages_for(size) > self._reserved:
                self._move(self._pages_for(size), max(self._committed, mmap.PAGESIZE))
            self._arena.expected[self] = size

    def _give_back(self, kept: int) -> None:
        if kept < self._committed:
            self._arena.release(self._start + kept, self._committed - kept)
            self._committed = kept

    def shrink(self, size: int) -> None:
        """Give back the pages past `size` bytes; the addresses stay for the next `grow`."""
        self._arena.expected.pop(self, None)
        self._give_back(self._pages_for(size) if size else 0)

    def clear(self) -> None:
        self.shrink(0)

    def fit(self, size: int) -> None:
        """Grow to `size` bytes, or shrink to them if that is under a quarter of the block."""
        self.shrink(size) if 4 * (size + mmap.PAGESIZE) < self._committed else self.grow(size)

    def array(self, dtype: DTypeLike, count: int) -> NDArray[Any]:
        return array_at(self.address, dtype, count)


def array_at(address: Any, dtype: DTypeLike, count: int) -> NDArray[Any]:
    """A view that is valid until its block grows or its arena closes. Users only ever get copies."""
    return np.ndarray(count, dtype, _MEMORY, address - 1 if count else 0)
