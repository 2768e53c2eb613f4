"""Helper processes, which fill the cache on other cores with what this process is about to compile.

They are forks, as only those have the user's functions without running the user's file again. Nothing depends on one:
whatever it leaves undone, this process compiles itself.
"""

import contextlib
import fcntl
import gc
import os
import signal
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

Job = Callable[[], object]
_LIMIT_S = 60  # for a job, as a fork may find a lock held by a thread that it lacks


class _Taken(BaseException):
    """Another process is making the entry that a helper's job needs."""


class Helpers(threading.local):
    """Each thread has its own."""

    def __init__(self) -> None:
        self._plan: tuple[Callable[[], Sequence[Job]], int] | None = None
        self._pids: list[int] = []
        self._locks: int | None = None  # a file of which each byte stands for an entry
        self._is_helper = False

    def expect(self, jobs: Callable[[], Sequence[Job]], count: int) -> None:
        """At the next miss of the cache, start so many helpers on some jobs."""
        self.dismiss()
        self._plan = (jobs, count) if count > 0 else None

    def dismiss(self) -> None:
        self._plan = None
        while self._pids:
            with contextlib.suppress(OSError):  # the program may reap its children itself
                if not os.waitpid(pid := self._pids.pop(), os.WNOHANG)[0]:
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)
        if self._locks is not None:
            locks, self._locks = self._locks, None
            os.close(locks)

    def start(self) -> None:
        if self._plan is None:
            return
        (jobs, count), self._plan, parent = self._plan, None, os.getpid()
        with contextlib.suppress(OSError), warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # of threads
            with tempfile.TemporaryFile() as file:
                self._locks = os.dup(file.fileno())
            for _ in range(count):
                self._pids.append(os.fork() or self._help(jobs, self._locks, parent))

    def _help(self, jobs: Callable[[], Sequence[Job]], locks: int, parent: int) -> NoReturn:
        try:
            gc.disable()  # so that none of the program's finalisers runs here
            self._is_helper = True
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
                signal.signal(number, signal.SIG_DFL)
            nothing = os.open(os.devnull, os.O_RDWR)
            for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {locks, nothing}:
                os.dup2(nothing, descriptor)
            for job in jobs():
                signal.alarm(_LIMIT_S)
                with contextlib.suppress(Exception, _Taken):
                    if os.getppid() == parent:
                        job()
        finally:
            os._exit(0)

    @contextlib.contextmanager
    def making(self, number: int) -> Iterator[None]:
        """Keep the others from an entry. If one of them has it, this process waits, and a helper gives up its job."""
        if (locks := self._locks) is None:
            yield
            return
        try:
            fcntl.lockf(locks, fcntl.LOCK_EX | fcntl.LOCK_NB * self._is_helper, 1, number)
        except OSError:
            if self._is_helper:
                raise _Taken from None
        try:
            yield
        finally:
            fcntl.lockf(locks, fcntl.LOCK_UN, 1, number)


helpers = Helpers()
