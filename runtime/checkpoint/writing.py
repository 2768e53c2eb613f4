"""Save a world. It only reads the world, so a failure leaves it running."""

import dataclasses
import errno
import itertools
import logging
import os
from pathlib import Path
from typing import Any

from tickfence.errors import CapacityError, CheckpointError, ConfigError
from ..core.engine import Engine
from ..state import manifest
from ..state.archive import Archive
from . import container
from .durable import replacing

logger = logging.getLogger("tickfence")

_written: dict[str, int] = {}  # the tick that this process last saved in each file


def unwritable(path: Path, error: OSError) -> CheckpointError:
    remedy = {
        errno.ENOSPC: "Free some disk space, or save elsewhere",
        errno.EDQUOT: "Free some of your disk quota, or save elsewhere",
        errno.ENOENT: f"Make the folder {path.parent} first",
    }.get(error.errno or 0, "Save somewhere else")
    kept = " The file that was there is unchanged." if os.path.isfile(path) else ""
    return CheckpointError(f"Cannot write the checkpoint {path}: {error.strerror}. {remedy}.{kept}")


def checkpoint_path(destination: Any) -> Path:
    path = container.as_path(destination)
    if path.suffix == ".py":
        raise ConfigError(f"The checkpoint {path} would take the place of a Python file. Try {path.stem}.ckpt.")
    return path


def replaced_tick(path: Path) -> int:
    """The tick of the checkpoint that a save would replace, or 0. Any other file with content is refused."""
    if (tick := container.tick_in(path) if path.is_file() else 0) is None:
        raise ConfigError(
            f"{path} exists and is not a checkpoint, so it is not replaced. Give another path, or delete that file."
        )
    return tick


def _free_name(path: str, tick: int) -> Path:
    names = (f"{path}.tick-{tick}{f'.{number}' if number > 1 else ''}" for number in itertools.count(1))
    return Path(next(name for name in names if not os.path.lexists(name)))


def _world_entry(engine: Engine) -> dict[str, Any]:
    shared, (seed, state, children) = engine.shared, engine.draws()
    return {
        "tick": shared.tick,
        "seed": seed,
        "dt": shared.dt,
        "dt_since": {"time": shared.time_base, "tick": shared.base_tick},
        "next_id": shared.next_id,
        "rng": {"state": state, "children": children},
        "settings": manifest.settings_entry(engine.registry.grid, engine.registry.margin),
        "modules": [dataclasses.asdict(listed) for listed in engine.model.pending.listing(engine.model.modules)],
        "set_up": sorted(engine.model.set_up),
        "assigned": sorted(engine.model.assigned),
        "preset": sorted(engine.model.preset),
        "due_hooks": list(engine.model.due_hooks),
        "calls": engine.calls,
        "has_grid": engine.registry.has_grid,
        "start": manifest.start_entry(engine.model.start),
    }


def _archive(engine: Engine) -> Archive:
    archive, history = Archive(), engine.model.history.read(engine.shared.tick, engine.model.totals)
    archive.manifest |= _world_entry(engine)
    manifest.save_values(archive, "parameters", engine.model.params)
    manifest.save_values(archive, "given parameters", engine.model.params.as_given())
    manifest.save_values(archive, "totals", engine.model.totals)
    archive.arrays |= {f"history/{name}": array for name, array in history.items() if name != "tick"}
    for kind in engine.kinds.values():
        kind.save(archive)
    return archive


def save(engine: Engine, destination: Any) -> list[str]:
    """Write a checkpoint, and return the warnings. A later one from another process is kept beside the new one."""
    path, tick = checkpoint_path(destination), engine.shared.tick
    engine.adopt_assignments()
    try:
        for listener in engine.listeners.save:
            listener()
    except CapacityError as error:
        raise CapacityError(f"{error} Tick {tick} is not saved in {path}, which would then be ahead of it.") from None
    try:
        real, old = os.path.realpath(path), replaced_tick(path)
        kept = _free_name(real, old) if tick < old != _written.get(real) else None
        with replacing(path, kept) as file:
            container.write(file, _archive(engine))
    except OSError as error:
        raise unwritable(path, error) from None
    _written[real] = tick
    if not kept:
        return []
    warning = f"{path} held tick {old}, and now holds tick {tick}. The older file is kept as {kept}, for --resume."
    logger.warning("%s", warning)
    return [warning]
