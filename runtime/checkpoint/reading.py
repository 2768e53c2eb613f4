"""Restore a world. The whole file is checked before the world is made, and each value before it is used."""

import contextlib
import errno
import math
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tickfence.errors import CapacityError, CheckpointError, ConfigError, suggest
from tickfence.model.field_types import PARAMETER_TYPES, TOTAL_TYPES
from ..core.engine import Engine
from ..modules.model import KEPT_TICKS
from ..modules.pending import Listed
from ..state import manifest
from ..state.archive import Malformed, require
from ..support.signals import uninterrupted
from .container import Reader, as_path, damaged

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
    functions = {name: manifest.text(sha256) for name, sha256 in entry["functions"].items()}
    removed = [manifest.text(name) for name in entry["removed"]]
    return Listed(
        manifest.text(entry["name"]), bool(entry["whole"]), manifest.text(entry["sha256"]), functions, removed
    )


def _restore_history(reader: Reader, engine: Engine) -> None:
    tick = engine.shared.tick
    for name, kind in engine.model.totals.types.items():
        kept = reader.array(f"history/{name}")
        fits = kept.ndim > 0 and kept.shape[1:] == kind.shape and len(kept) <= min(tick, KEPT_TICKS)
        require(fits, f"the history of {name} is too long")
        engine.model.history.load(name, kind, tick, kept)


def _restore_start(reader: Reader, engine: Engine) -> None:
    """A file that does not say what the caller gave starts again from the values that it holds."""
    model = engine.model
    if "start" not in reader.manifest:
        engine.give(sized_by=None, is_extended=True)
        return
    model.start = manifest.start_from(reader.manifest["start"])
    given = manifest.values_from(reader, "given parameters", PARAMETER_TYPES)
    require(all(model.params.types[name] == kind for name, kind in given.types.items()), "a parameter has two types")
    model.params.given = given.values


def _fill(engine: Engine, reader: Reader) -> None:
    entries, shared, model = reader.manifest, engine.shared, engine.model
    shared.tick = manifest.whole(entries["tick"], "tick")
    shared.next_id = manifest.whole(entries["next_id"], "next_id", 1)
    since = entries.get("dt_since", {"time": 0.0, "tick": 0})
    require(isinstance(since["time"], float) and 0 <= since["time"] < math.inf, "the time is no time")
    engine.clock = shared.dt, since["time"], manifest.whole(since["tick"], "the tick of dt", 0, shared.tick + 1)
    engine.calls = manifest.whole(entries.get("calls", 0), "calls")
    engine.registry.has_grid = bool(entries.get("has_grid", True))
    children = manifest.whole(entries["rng"]["children"], "the rng's children")
    seeds = np.random.SeedSequence(entries["seed"], n_children_spawned=children)
    engine.rng = np.random.Generator(np.random.PCG64(seeds))
    engine.rng.bit_generator.state = entries["rng"]["state"]
    model.params = manifest.values_from(reader, "parameters", PARAMETER_TYPES)
    _restore_start(reader, engine)
    model.totals = manifest.values_from(reader, "totals", TOTAL_TYPES)
    model.assigned = frozenset(map(manifest.text, entries.get("assigned", ())))
    model.preset = frozenset(map(manifest.text, entries.get("preset", ())))
    require(model.assigned | model.preset <= model.totals.types.keys(), "an assigned total is not among the totals")
    model.due_hooks = tuple(map(manifest.text, entries.get("due_hooks", ())))
    _restore_history(reader, engine)
    model.pending.waiting = {listed.name: listed for listed in map(_listed, entries["modules"])}
    model.set_up = frozenset(map(manifest.text, entries["set_up"]))
    for kind in engine.kinds.values():
        kind.restore(reader)


def _check_options(options: dict[str, Any], fixed: dict[str, Any]) -> None:
    for name, value in options.items():
        if name in fixed and value != fixed[name]:
            raise ConfigError(f"The checkpoint has {name}={fixed[name]}, which cannot become {value!r}. Leave it out.")
        if name not in (*fixed, *_OPTIONS):
            raise ConfigError(f"`restore` takes no '{name}'. {suggest(name, _OPTIONS)}")


def restore(source: Any, options: dict[str, Any], new_engine: Callable[..., Engine]) -> None:
    """Fill the empty world that `new_engine(grid, **options)` makes, which the caller closes if this fails."""
    path = as_path(source)
    with contextlib.ExitStack() as opened:
        with _blaming(path):
            reader = Reader(opened.enter_context(_open(path)), path)
            grid, margin = manifest.settings_from(reader.manifest["settings"])
            fixed = {"seed": manifest.whole(reader.manifest["seed"], "the seed", 0, 2**64), "dt": reader.manifest["dt"]}
            require(isinstance(fixed["dt"], float) and 0 < fixed["dt"] < math.inf, "dt is not a step length")
        _check_options(options, fixed)
        engine = new_engine(grid, **{**options, **fixed})
        engine.registry.margin = margin
        with _blaming(path):
            _fill(engine, reader)
        with uninterrupted():
            engine.run_modules([])
