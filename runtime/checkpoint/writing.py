"""Save a world. It only reads the world, so a failure leaves it running."""

import dataclasses
import errno
from pathlib import Path
from typing import Any

from tickfence.errors import CheckpointError, ConfigError
from ..engine import Engine
from . import archetypes, container, values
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
        "settings": values.settings_entry(engine.registry.grid, engine.registry.margin),
        "parameters": values.values_entry(engine.params),
        "totals": values.values_entry(engine.totals),
        "modules": [dataclasses.asdict(listed) for listed in engine.pending.listing(engine.modules)],
        "set_up": sorted(engine.set_up),
    }


def save(engine: Engine, destination: Any) -> None:
    path, entries = checkpoint_path(destination), []
    history = engine.history.read(engine.shared.tick, engine.totals.values)
    arrays: dict[str, Any] = {f"history/{name}": array for name, array in history.items() if name != "tick"}
    arrays |= {f"contacts/{name}": array for name, array in engine.ticker.contacts.state().items()}
    for population in engine.registry:
        entry, own = archetypes.describe(population)
        entries.append(entry)
        arrays |= own
    try:
        with replacing(path) as file:
            container.write(file, {**_world_entry(engine), "archetypes": entries}, arrays)
    except OSError as error:
        raise unwritable(path, error) from None
