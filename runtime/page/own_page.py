"""`World.view`: a world serves its own page until it closes."""

import dataclasses
import os
import secrets

from tickfence.errors import ConfigError
from ..control.command_queue import CommandQueue
from ..control.commands import listening
from ..core.engine import Engine
from .server import serving


def serve(engine: Engine, port: int, url: str | None) -> str:
    """The page reaches a world by its name, so one that has none is given one."""
    closing = engine.listeners.close
    if (name := engine.options.name) is None:
        if engine.is_stepping:
            raise ConfigError("A hook cannot start the page of a world with no name. Call `view` before `step`.")
        name = f"world-{os.getpid()}-{secrets.token_hex(2)}"
        closing.enter_context(listening(name, engine))
        engine.options = dataclasses.replace(engine.options, name=name)
    address, queue = closing.enter_context(serving(name, port, url)), CommandQueue.of(engine)
    closing.callback(queue.say_closed)  # while the page is still served
    queue.is_built |= not engine.is_busy  # a `setup` that calls this is followed by more changes
    return address
