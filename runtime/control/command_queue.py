"""Commands from other threads wait here for the end of a tick.

Only the thread that steps a world ever changes it. Outside `step`, a thread may read it through the engine's gate.
"""

import collections
import contextlib
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tickfence.errors import TickfenceError
from tickfence.model.loading.loader import Module
from ..core.engine import Driver, Engine
from .audience import Audience
from .pace import Pace
from .restarting import Restarter
from .rollback import Rollback

T = TypeVar("T")

_READING_SHARE = 0.01  # of a world that has no time to spare
_POLL_S = 0.05
_IDLE_LIMIT_S = 10.0


class NotNow(TickfenceError):
    """A command was withdrawn before it ran."""


@dataclass(frozen=True, eq=False)
class _Command:
    action: Callable[[], Any]
    outcome: Future[Any] = field(default_factory=Future)

    def run(self) -> None:
        if self.outcome.set_running_or_notify_cancel():
            try:
                self.outcome.set_result(self.action())
            except (Exception, SystemExit) as error:
                self.outcome.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))
            except BaseException:
                self.outcome.set_exception(NotNow("The world was interrupted before it could finish."))
                raise


def _withdraw(queue: collections.deque[_Command], command: _Command) -> bool:
    with contextlib.suppress(ValueError, IndexError):  # the world took it, or another, just now
        queue.remove(command)
        return True
    return False


class CommandQueue(Driver):
    """Drives a named or paced world: between ticks it runs what other threads ask, and waits for the next slot."""

    @classmethod
    def of(cls, engine: Engine) -> "CommandQueue":
        """The world's queue, which takes over as its driver on first use."""
        if not isinstance(engine.driver, CommandQueue):
            engine.driver = cls(engine)
        return engine.driver

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.pace, self.rollback, self.audience = Pace(), Rollback(engine), Audience()
        self.restarter = Restarter(engine)
        self.paused = self.closed = False
        self.last_tick = math.inf  # at which a run ends, also after a restart
        self.outcome: dict[str, str] | None = None  # while it lingers, the run's last `state` and its `reason`
        self.single_ticks = 0  # that a paused world is to run
        self.was_stopped = False  # from outside, and not by its model
        self.is_built = False  # before that, the engine is changed from outside the gate
        self.ends_on_stop = False  # whether the world closes once `step` returns
        self._changes: collections.deque[_Command] = collections.deque()
        self._reads: collections.deque[_Command] = collections.deque()
        self._wake = threading.Event()
        self._next_read = self._read_s = 0.0
        self._read_costs = collections.deque([0.0], maxlen=3)
        self._ticks_begun = 0

    # Any thread

    def change(self, action: Callable[[], T], give_up: Callable[[], bool]) -> T:
        """Run `action` before the next tick."""
        return self._call(self._changes, _Command(action), give_up, only_reads=False)

    def peek(self, action: Callable[[], T], give_up: Callable[[], bool]) -> T:
        """Run `action`, which changes nothing and is quick, before the next tick."""
        return self._call(self._changes, _Command(action), give_up, only_reads=True)

    def read(self, action: Callable[[], T], give_up: Callable[[], bool]) -> T:
        """Run `action`, which changes nothing, at a fence where the world can afford it."""
        return self._call(self._reads, _Command(action), give_up, only_reads=True)

    def set_pace(self, hz: float | None) -> None:
        """Change the pace. No program can read that, so it need not wait for `step`."""

        def change() -> None:
            self.pace.hz = hz
            self.pace.restart()

        self.peek(change, lambda: False)

    def say_closed(self) -> None:
        self.audience.end("closed", "Its program closed the world.")

    def close(self) -> None:
        with self._engine.gate.lock:  # no reader is left in the world after this
            self.closed = True

    def _call(
        self, queue: collections.deque[_Command], command: _Command, give_up: Callable[[], bool], only_reads: bool
    ) -> Any:
        queue.append(command)
        self._wake.set()
        active, begun = time.monotonic(), self._ticks_begun
        while not wait([command.outcome], _POLL_S).done:
            if self._engine.is_busy or begun != self._ticks_begun:
                active, begun = time.monotonic(), self._ticks_begun
            elif only_reads and self._read_outside_step(queue, command):
                break
            is_over = self.closed or bool(self.audience.ending and not only_reads)
            if (is_over or give_up() or time.monotonic() > active + _IDLE_LIMIT_S) and command.outcome.cancel():
                _withdraw(queue, command)
                break
        try:
            return command.outcome.result()
        except CancelledError:
            cause = "has ended" if is_over else "takes commands only while its program is in `step`, and it is not"
            raise NotNow(f"The world {cause}. Nothing was changed.") from None

    def _read_outside_step(self, queue: collections.deque[_Command], command: _Command) -> bool:
        """Run a read on the caller's thread, if the program is out of the world or ended it. Say whether it ran."""
        with self._engine.gate.holding() as is_out:
            may_read = ((is_out and self.is_built) or self.audience.ending) and not self.closed
            if is_taken := bool(may_read) and _withdraw(queue, command):
                command.run()
            return is_taken

    # The stepping thread

    def await_tick(self) -> bool:
        """Run commands until the next tick is due. False if the run is to stop instead."""
        engine, pace = self._engine, self.pace
        self._ticks_begun, self.is_built = self._ticks_begun + 1, True
        pace.finish(time.monotonic())
        if engine.shared.tick >= self.last_tick:
            return False
        while pace.hz or self.paused or self._changes or self._reads:
            self._wake.clear()
            for _ in range(len(self._changes)):
                self._run_next(self._changes)
            if engine.stopped:
                self.paused = False
                break
            if self.paused:
                pace.restart()
                if self.single_ticks:
                    self.single_ticks -= 1
                    break
            self._run_reads()
            now = time.monotonic()
            if not self.paused and now >= pace.due:
                pace.begin(now)
                break
            self._wake.wait(_POLL_S if self.paused else min(pace.due - now, _POLL_S))
            self.paused_s += (time.monotonic() - now) * self.paused
        return not engine.stopped

    def linger(self, outcome: dict[str, str]) -> bool:
        """After a run, go on answering until a stop or a restart. Say whether it has restarted."""
        self.outcome, self.paused, self._engine.stopped, restarts = outcome, True, False, self.restarter.count
        try:
            while self.restarter.count == restarts and not self._engine.stopped:
                self._wake.clear()
                self._ticks_begun, self.is_built = self._ticks_begun + 1, True
                with self._engine.gate.lock:
                    self._run_next(self._changes)
                    self._run_next(self._reads)
                self._wake.wait(0 if self._changes or self._reads else _POLL_S)
        finally:
            self.outcome, self.paused, self.single_ticks = None, False, 0
        return not self._engine.stopped

    def run_tick(self, tick: Callable[[], int]) -> int:
        tick_ns = self.rollback.attempt(tick)
        if self._ticks_begun == 1:
            self.pace.restart()  # the first tick waits for the workers to start
        return tick_ns

    def survives(self, module: Module, failure: str) -> bool:
        return self.rollback.survives_hook(module, failure)

    def summary(self) -> dict[str, Any]:
        return self.pace.summary()

    def _run_reads(self) -> None:
        """Run the reads that the world can afford. Beyond idle time, the longer one takes, the longer the next waits.

        One that costs more than those before it, as the first layout of a network does, counts as one of them.
        """
        while self._reads:
            began = time.monotonic()
            if not (self.paused or began + 2 * self._read_s < self.pace.due or began >= self._next_read):
                return
            cpu = time.thread_time()
            self._run_next(self._reads)
            cost = time.thread_time() - cpu
            self._read_s = max(cost, 0.9 * self._read_s)
            is_free = self.paused or time.monotonic() < self.pace.due
            self._next_read = self._next_read if is_free else began + min(cost, max(self._read_costs)) / _READING_SHARE
            self._read_costs.append(cost)
            if not self.paused or self._changes:
                return

    @staticmethod
    def _run_next(queue: collections.deque[_Command]) -> None:
        try:
            command = queue.popleft()
        except IndexError:  # it was withdrawn just now
            return
        command.run()
