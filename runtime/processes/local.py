"""Stages that the coordinator runs itself."""

import ctypes
from collections.abc import Callable, Iterator
from typing import TypeVar

from tickfence.kernel.calling import direct
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.workers.dispatch import run_alone
from tickfence.workers.program import Code, Program

T = TypeVar("T")


class _StopCallback:
    """A C callback by which a long kernel in this process asks whether to stop. Signal handlers run during it."""

    def __init__(self) -> None:
        self.should_stop: Callable[[], bool] | None = None  # set for each stage
        self._caught: list[BaseException] = []
        answers = self._answers()
        next(answers)
        self._callback = ctypes.CFUNCTYPE(ctypes.c_int64)(answers.__next__)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    def _answers(self) -> Iterator[bool]:
        """Whether to stop, for ever. A generator resumes inside its `try`, which a function might not reach."""
        while True:
            try:
                while True:
                    yield bool(self._caught) or (self.should_stop is not None and self.should_stop())
            except GeneratorExit:
                return
            except BaseException as error:
                self._caught.append(error)

    def raise_caught(self) -> None:
        if self._caught:
            error, self._caught = self._caught[0], []
            raise error


class LocalRunner:
    """The workers' program, loaded into this process. It works in the first worker's state, while that one rests."""

    def __init__(self, shared: SharedWorld) -> None:
        self._address, self._program, self.stop_callback = ctypes.addressof(shared), Program(), _StopCallback()

    def load(self, codes: list[Code]) -> None:
        self._program.load(codes)
        self._run_alone = direct(run_alone)

    @property
    def entries(self) -> int:
        return self._program.table

    def close(self) -> None:
        self._program.close()

    def call(self, function: Callable[[int], T], should_stop: Callable[[], bool]) -> T:
        """Give a function the address through which its kernels ask whether to stop, and raise what interrupted it."""
        callback = self.stop_callback
        callback.should_stop = should_stop
        result = function(callback.address)
        callback.raise_caught()
        return result

    def run(self, jobs: tuple[int, int], should_stop: Callable[[], bool], sharers: int = 1, limit_ns: int = 0) -> int:
        """Call `run_alone`, and raise what interrupted it."""
        callback = self.stop_callback
        callback.should_stop = should_stop
        worked_ns = self._run_alone(self._address, *jobs, sharers, limit_ns, self._program.table, callback.address)
        callback.raise_caught()
        return worked_ns
