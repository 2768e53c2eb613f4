"""The control socket's commands. Each runs on its client's thread, and changes the world only through the queue."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from types import NoneType

from tickfence.errors import CapacityError, ConfigError, ModelError, suggest
from ..checkpoint.writing import save
from ..core.engine import Engine
from ..core.usage_checks import refuse_spent_parameters
from ..modules.launch import nan_warnings, split
from . import directory, submitting
from .changes import Removal, Setting
from .command_queue import CommandQueue
from .listener import Listener, Reply, Request
from .looking import Looking
from .settings import parsed, refuse_new_infinities

logger = logging.getLogger("tickfence")


def _path(request: Request) -> Path:
    text = request.get("path", str)
    if not os.path.isabs(text) or "\0" in text:
        raise ConfigError(f"The request's path must be absolute, and is {text!r}.")
    return Path(text)


class Commands:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._queue = engine, CommandQueue.of(engine)
        looking = Looking(engine, self._queue)
        self._handlers: dict[str, Callable[[Request], Reply]] = {
            "status": looking.status,
            "picture": looking.picture,
            "history": looking.history,
            "ending": looking.ending,
            "submit": self._submit,
            "remove": self._remove,
            "set": self._set,
            "pause": lambda request: self._hold(request, True),
            "resume": lambda request: self._hold(request, False),
            "step": self._step,
            "pace": self._pace,
            "restart": self._restart,
            "stop": self._stop,
            "save": self._save,
        }

    def answer(self, request: Request) -> Reply:
        command = request.get("command", str)
        if command not in self._handlers:
            raise ConfigError(f"There is no command '{command[:40]}'. {suggest(command[:40], self._handlers)}")
        return self._handlers[command](request)

    def _at_fence(self, request: Request, event: str, action: Callable[[], Reply | None]) -> Reply:
        def act() -> Reply:
            reply = action() or {}
            logger.info("Tick %d: %s.", self._engine.shared.tick, event)
            return {**reply, "tick": self._engine.shared.tick}

        return self._queue.change(act, request.is_abandoned)

    def _submit(self, request: Request) -> Reply:
        path, rollback = _path(request), self._queue.rollback
        try:
            reply = submitting.submit(self._engine, self._queue, path, request.is_abandoned)
        except (ModelError, ConfigError, CapacityError) as error:
            rollback.refused = rollback.refused | {path.stem: str(error)}
            raise
        logger.info("Tick %d: %s %s.", reply["tick"], "replaced" if reply["replaced"] else "added", reply["module"])
        return reply

    def _remove(self, request: Request) -> Reply:
        name = request.get("name", str)
        stem = Path(name).stem if name.endswith(".py") else name

        def remove() -> None:
            was_suspended = self._queue.rollback.forget_suspension(stem)
            if not was_suspended or any(module.name == stem for module in self._engine.model.modules):
                self._queue.rollback.apply_on_trial(Removal(self._engine, f"remove {stem}", name))

        return self._at_fence(request, f"removed {stem}", remove)

    def _set(self, request: Request) -> Reply:
        texts = request.get("settings", dict)
        if not all(isinstance(text, str) for text in texts.values()):
            raise ConfigError("The request's settings must all be text, as they are written after KEY=.")
        event = "set " + ", ".join(f"{key}={text}" for key, text in texts.items())
        refuses_nan, engine = request.get("refuse_nan", bool, NoneType), self._engine
        refuses_infinity = request.get("refuse_infinity", bool, NoneType)
        may_wait = request.get("may_wait", bool, NoneType)
        folder = None if refuses_nan else request.get("folder", str, NoneType)  # the page names no files

        def apply() -> Reply:
            values, tuning = split(parsed(texts, engine.model.params, folder))
            if (warnings := nan_warnings(values)) and refuses_nan:
                raise ConfigError("NaN is not a number, and whatever is computed from it would be NaN. Give a number.")
            if refuses_infinity:
                refuse_new_infinities(values, engine.model.params)
            if may_wait:
                values = self._queue.restarter.hold_back(values)
            refuse_spent_parameters(engine, values)
            self._queue.rollback.apply_on_trial(Setting(engine, event, values, tuning))
            for name in (name for name in values if not engine.reads(name)):
                warnings.append(f"No system or hook reads {name}, and `grid` and `setup` do not run again.")
            return {"warnings": warnings}

        return self._at_fence(request, event, apply)

    def _hold(self, request: Request, paused: bool) -> Reply:
        def hold() -> None:
            if self._queue.outcome:
                raise ConfigError("The run has ended. Restart it from its page.")
            self._queue.paused, self._queue.single_ticks = paused, 0

        return self._at_fence(request, "paused" if paused else "resumed", hold)

    def _step(self, request: Request) -> Reply:
        def allow_a_tick() -> None:
            if self._queue.outcome or not self._queue.paused:
                raise ConfigError("Only a paused world can go on by one tick. Pause it first.")
            self._queue.single_ticks += 1

        return self._at_fence(request, "let it go on by one tick", allow_a_tick)

    def _pace(self, request: Request) -> Reply:
        if (hz := request.get("hz", float, int, NoneType)) is not None and not 1e-6 <= hz <= 1e9:
            raise ConfigError("The request's 'hz' must be from 1e-6 to 1e9 ticks a second, or null for full speed.")
        self._queue.set_pace(hz)
        return {}

    def _restart(self, request: Request) -> Reply:
        has_new_seed = bool(request.get("new_seed", bool, NoneType))

        def restart() -> None:
            self._queue.restarter.restart(has_new_seed)
            self._queue.pace.restart()

        return self._at_fence(request, "restarted", restart)

    def _stop(self, request: Request) -> Reply:
        def stop() -> None:
            self._engine.stopped = self._queue.was_stopped = True

        return {**self._at_fence(request, "stopped", stop), "ends": self._queue.ends_on_stop}

    def _save(self, request: Request) -> Reply:
        path = _path(request)
        return self._at_fence(request, f"saved {path}", lambda: {"warnings": save(self._engine, path)})


@contextlib.contextmanager
def listening(name: str, engine: Engine) -> Iterator[None]:
    with directory.claimed(name) as server:
        listener = Listener(server, Commands(engine).answer)
        with contextlib.closing(listener), contextlib.closing(queue := CommandQueue.of(engine)):
            try:
                yield
            finally:
                queue.say_closed()
