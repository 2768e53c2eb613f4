"""Restore a world. The whole file is checked before the world is made, and each value before it is used."""

import contextlib
import errno
import math
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tickfence.errors import CapacityError, CheckpointError, ConfigError, suggest
from ..engine import Engine
from ..modules.history import KEPT_TICKS
from ..modules.pending import Listed
from . import archetypes, values
from .container import Malformed, Reader, as_path, damaged, require

_OPTIONS = ("workers", "name", "debug", "tick_timeout")
# What Python, numpy and our own checks raise when a manifest has a wrong or a missing entry.
_NONSENSE = (
    Malformed,
    ConfigError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)


@contextlib.contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except _NONSENSE as error:
        how = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise damaged(path, how) from None
    except OSError as error:
        raise CheckpointError(f"Cannot read the checkpoint {path}: {error.strerror}. Check the path.") from None
    except MemoryError:
        raise CapacityError(
            f"There is not enough memory to restore {path}. Free some, or use a larger machine."
        ) from None


def _open(path: Path) -> Any:
    if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for ever
        raise OSError(errno.EINVAL, "It is a folder" if path.is_dir() else "It is not a regular file")
    return open(path, "rb")


def _listed(entry: dict[str, Any]) -> Listed:
    functions = {name: values.text(sha256) for name, sha256 in entry["functions"].items()}
    removed = [values.text(name) for name in entry["removed"]]
    return Listed(values.text(entry["name"]), bool(entry["whole"]), values.text(entry["sha256"]), functions, removed)


def _restore_history(reader: Reader, engine: Engine) -> None:
    tick = engine.shared.tick
    for name, kind in engine.totals.types.items():
        require(kind.scalar in (int, float), f"the total {name} is a {kind}")
        kept = reader.array(f"history/{name}")
        require(kept.ndim == 1 and len(kept) <= min(tick, KEPT_TICKS), f"the history of {name} is too long")
        ring = engine.history.rings[name] = np.zeros(KEPT_TICKS, kind.dtype)
        ring[np.arange(tick - len(kept) + 1, tick + 1) % KEPT_TICKS] = kept


def _fill(engine: Engine, reader: Reader) -> None:
    manifest, shared = reader.manifest, engine.shared
    shared.tick, shared.next_id = (
        values.whole(manifest["tick"], "tick"),
        values.whole(manifest["next_id"], "next_id", 1),
    )
    children = values.whole(manifest["rng"]["children"], "the rng's children")
    engine.rng = np.random.Generator(
        np.random.PCG64(np.random.SeedSequence(manifest["seed"], n_children_spawned=children))
    )
    engine.rng.bit_generator.state = manifest["rng"]["state"]
    engine.params, engine.totals = values.values_from(manifest["parameters"]), values.values_from(manifest["totals"])
    _restore_history(reader, engine)
    listed = [_listed(entry) for entry in manifest["modules"]]
    engine.set_up = {values.text(name) for name in manifest["set_up"]} | {module.name for module in listed}
    engine.pending.wait_for(listed, lambda: engine.modules)
    for entry in manifest["archetypes"]:
        archetypes.restore(reader, engine.registry, entry, shared.next_id)
    engine.ticker.contacts.restore({name: reader.array(f"contacts/{name}") for name in reader.names("contacts/")})


def _check_options(options: dict[str, Any], fixed: dict[str, Any]) -> None:
    for name, value in options.items():
        if name in fixed and value != fixed[name]:
            raise ConfigError(f"The checkpoint has {name}={fixed[name]}, which cannot become {value!r}. Leave it out.")
        if name not in (*fixed, *_OPTIONS):
            raise ConfigError(f"`restore` takes no '{name}'. {suggest(name, _OPTIONS)}")


def restore(world_type: Any, source: Any, options: dict[str, Any]) -> Any:
    path = as_path(source)
    with contextlib.ExitStack() as opened, contextlib.ExitStack() as on_failure:
        with _blaming(path):
            reader = Reader(opened.enter_context(_open(path)), path)
            grid, margin = values.settings_from(reader.manifest["settings"])
            fixed = {"seed": values.whole(reader.manifest["seed"], "the seed", 0, 2**64), "dt": reader.manifest["dt"]}
            require(isinstance(fixed["dt"], float) and 0 < fixed["dt"] < math.inf, "dt is not a step length")
        _check_options(options, fixed)
        world = on_failure.enter_context(world_type(grid, **{**options, **fixed}))
        engine = world._engine
        engine.registry.margin = margin
        with _blaming(path):
            _fill(engine, reader)
        engine.run_modules([], world)
        on_failure.pop_all()
    return world
