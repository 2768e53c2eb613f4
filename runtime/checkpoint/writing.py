"""Save a world. It only reads the world, so a failure leaves it running."""

import dataclasses
import errno
from pathlib import Path
from typing import Any

from tickfence.errors import CheckpointError, ConfigError
from ..engine import Engine
from ..state import manifest
from ..state.archive import Archive
from . import container
from .durable import replacing


def unwritable(path: Path, error: OSError) -> CheckpointError:
    remedy = {
        errno.ENOSPC: "Free some disk space, or save elsewhere",
        errno.EDQUOT: "Free some of your disk quota, or save elsewhere",
        errno.ENOENT: f"Make the folder {path.parent} first",
    }.get(error.errno or 0, "Save somewhere else")
    kept = " The file that was there is unchanged." if path.is_file() else ""
    return CheckpointError(f"Cannot write the checkpoint {path}: {error.strerror}. {remedy}.{kept}")


def checkpoint_path(destination: Any) -> Path:
    path = container.as_path(destination)
    if path.suffix == ".py":
        raise ConfigError(f"The checkpoint {path} would take the place of a Python file. Try {path.stem}.ckpt.")
    return path


def _world_entry(engine: Engine) -> dict[str, Any]:
    shared, generator = engine.shared, engine.rng.bit_generator
    return {
        "tick": shared.tick,
        "seed": shared.seed % 2**64,
        "dt": shared.dt,
        "next_id": shared.next_id,
        "rng": {"state": generator.state, "children": generator.seed_seq.n_children_spawned},  # type: ignore[attr-defined]
        "settings": manifest.settings_entry(engine.registry.grid, engine.registry.margin),
        "parameters": manifest.values_entry(engine.model.params),
        "totals": manifest.values_entry(engine.model.totals),
        "modules": [dataclasses.asdict(listed) for listed in engine.model.pending.listing(engine.model.modules)],
        "set_up": sorted(engine.model.set_up),
        "assigned": sorted(engine.model.assigned),
    }


def save(engine: Engine, destination: Any) -> None:
    path, archive = checkpoint_path(destination), Archive()
    history = engine.model.history.read(engine.shared.tick, engine.model.totals)
    archive.manifest |= _world_entry(engine)
    archive.arrays |= {f"history/{name}": array for name, array in history.items() if name != "tick"}
    for kind in engine.kinds.values():
        kind.save(archive)
    try:
        with replacing(path) as file:
            container.write(file, archive)
    except OSError as error:
        raise unwritable(path, error) from None
