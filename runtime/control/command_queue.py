"""Where other threads' errands wait for a fence. Only the thread that steps a world ever touches it."""

import collections
import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from tickfence.errors import TickfenceError
from .pace import Pace
from .rollback import Rollback

if TYPE_CHECKING:
    from ..engine import Engine
    from ..world import World

T = TypeVar("T")

_LOOKING_SHARE = 0.01  # of a world that has no time to spare
_POLL_S = 0.05
_IDLE_LIMIT_S = 10.0


class NotNow(TickfenceError):
    """An errand was withdrawn before it ran."""


@dataclass(frozen=True)
class _Errand:
    action: Callable[["World"], Any]
    outcome: Future[Any] = field(default_factory=Future)

    def run(self, world: "World") -> None:
        if self.outcome.set_running_or_notify_cancel():
            try:
                self.outcome.set_result(self.action(world))
            except (Exception, SystemExit) as error:
                self.outcome.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))
            except BaseException:
                self.outcome.set_exception(NotNow("The world was interrupted before it could finish."))
                raise


class CommandQueue:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self.pace, self.rollback = Pace(), Rollback(engine)
        self.paused = self.closed = False
        self.ends_on_stop = False  # whether the world closes once `step` returns
        self._changes: collections.deque[_Errand] = collections.deque()
        self._looks: collections.deque[_Errand] = collections.deque()
        self._bell = threading.Event()
        self._next_look = self._look_s = 0.0
        self._turns = 0

    # Any thread

    def change(self, action: Callable[["World"], T], give_up: Callable[[], bool]) -> T:
        """Run `action` before the next tick."""
        return self._call(self._changes, _Errand(action), give_up)

    def look(self, action: Callable[["World"], T], give_up: Callable[[], bool]) -> T:
        """Run `action`, which changes nothing, at a fence where the world can afford it."""
        return self._call(self._looks, _Errand(action), give_up)

    def _call(self, queue: collections.deque[_Errand], errand: _Errand, give_up: Callable[[], bool]) -> Any:
        queue.append(errand)
        self._bell.set()
        active, turns = time.monotonic(), self._turns
        while not wait([errand.outcome], _POLL_S).done:
            if self._engine.is_busy or turns != self._turns:
                active, turns = time.monotonic(), self._turns
            if (self.closed or give_up() or time.monotonic() > active + _IDLE_LIMIT_S) and errand.outcome.cancel():
                with contextlib.suppress(ValueError, IndexError):
                    queue.remove(errand)
                break
        try:
            return errand.outcome.result()
        except CancelledError:
            cause = "has ended" if self.closed else "takes commands only while its program is in `step`, and it is not"
            raise NotNow(f"The world {cause}. Nothing was changed.") from None

    # The stepping thread

    def await_turn(self, world: "World") -> bool:
        """Run errands until the next tick is due. False if the run is to stop instead."""
        engine, pace = self._engine, self.pace
        self._turns += 1
        pace.finish(time.monotonic())
        while pace.hz or self.paused or self._changes or self._looks:
            self._bell.clear()
            for _ in range(len(self._changes)):
                self._run_next(self._changes, world)
            if engine.stopped:
                self.paused = False
                break
            if self.paused:
                pace.restart()
            self._let_look(world)
            now = time.monotonic()
            if not self.paused and now >= pace.due:
                pace.begin(now)
                break
            self._bell.wait(_POLL_S if self.paused else min(pace.due - now, _POLL_S))
        return not engine.stopped

    def run_tick(self, tick: Callable[[], int], world: "World") -> int:
        tick_ns = self.rollback.attempt(tick, world)
        if self._turns == 1:
            self.pace.restart()  # the first tick waits for the workers to start
        return tick_ns

    def _let_look(self, world: "World") -> None:
        """Idle time is free. Beyond it, the longer a look takes, the longer the next one waits."""
        while self._looks:
            began = time.monotonic()
            if not (self.paused or began + 2 * self._look_s < self.pace.due or began >= self._next_look):
                return
            cpu = time.thread_time()
            self._run_next(self._looks, world)
            cost = time.thread_time() - cpu
            self._look_s = max(cost, 0.9 * self._look_s)
            is_free = self.paused or time.monotonic() < self.pace.due
            self._next_look = self._next_look if is_free else began + cost / _LOOKING_SHARE
            if not self.paused or self._changes:
                return

    @staticmethod
    def _run_next(queue: collections.deque[_Errand], world: "World") -> None:
        try:
            errand = queue.popleft()
        except IndexError:  # it was withdrawn just now
            return
        errand.run(world)
