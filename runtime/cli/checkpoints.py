"""What `tickfence run` does for --checkpoint, --checkpoint-every and --resume."""

import logging
from pathlib import Path
from typing import Any

from tickfence.errors import CheckpointError, ConfigError
from tickfence.model.loading import loader
from ..control.settings import as_text, parsed
from ..modules.launch import grid_of, nan_warnings, split
from ..modules.parameters import is_same
from ..world import World, engine_of

logger = logging.getLogger("tickfence")


def writable(destination: Path) -> Path:
    """The checkpoint's absolute path. One that cannot be written is refused now, and not after a long run."""
    from ..checkpoint.durable import check_writable
    from ..checkpoint.writing import checkpoint_path, replaced_tick, unwritable

    path = checkpoint_path(destination).absolute()
    try:
        check_writable(path)
        replaced_tick(path)
    except OSError as error:
        raise ConfigError(str(unwritable(path, error))) from None
    return path


def save_if_due(world: World, path: Path, every: int) -> None:
    if world.tick % every == 0:
        try:
            world.save(path)
        except CheckpointError as error:
            logger.warning("%s The run goes on, and tries again at tick %d.", error, world.tick + every)


def _modules(world: World, checkpoint: Path, model: Path) -> list[Path]:
    """The model, and any other module that the checkpoint lists. A checkpoint never chooses a folder."""
    names = list(engine_of(world).model.pending.waiting)
    if model.stem not in names:
        raise ConfigError(
            f"The checkpoint {checkpoint} is of {', '.join(map(repr, names)) or 'a world with no modules'}, "
            f"not of '{model.stem}'. Resume it with the model that it was saved from, under the same file name."
        )
    return [model if name == model.stem else _found(f"{Path(name).name}.py", checkpoint, model) for name in names]


def _found(file: str, checkpoint: Path, model: Path) -> Path:
    for path in (model.with_name(file), Path(file)):
        if path.is_file():
            return path
    remedy = f"Put it at {model.with_name(file)}, or in the current folder."
    raise ConfigError(f"The checkpoint {checkpoint} also ran the module '{Path(file).stem}'. {remedy}")


def _changes(world: World, module: loader.Module, values: dict[str, Any]) -> dict[str, Any]:
    """The `--set` values that differ from the checkpoint's. One that a resumed run could not follow is refused."""
    engine = engine_of(world)
    saved, params = engine.model.params, engine.model.params.copy()
    params.set(values)
    changes = {name: value for name, value in values.items() if not is_same(params.values[name], saved.values[name])}
    remedy = "Leave it out, or run without --resume."
    for name in (name for name in changes if not engine.reads(name)):
        was = as_text(saved.values[name], saved.types[name])
        cause = "no system or hook reads it, and a resumed run calls neither `grid` nor `setup`"
        raise ConfigError(f"--set cannot change {name}, which is {was} in the checkpoint: {cause}. {remedy}")
    if changes and callable(module.grid) and grid_of(module, params) != grid_of(module, saved):
        raise ConfigError(f"--set of {', '.join(changes)} would change the grid, which a resumed run keeps. {remedy}")
    return changes


def resume(checkpoint: Path, model: Path, texts: dict[str, str], options: dict[str, Any]) -> World:
    """The world in a checkpoint with its modules submitted, and then the `--set` values in `texts` applied."""
    world = World.restore(checkpoint, **options)
    try:
        modules = {path: loader.load(path) for path in _modules(world, checkpoint, model)}
        if fields := engine_of(world).submit(list(modules.values())):
            logger.info("%s", fields)
        params, registry = engine_of(world).model.params, engine_of(world).registry
        values, tuning = split(parsed(texts, params))
        changes = _changes(world, modules[model], values)
        for name in changes:
            was = as_text(params.values[name], params.types[name])
            logger.warning("--set changes %s, which was %s in the checkpoint.", name, was)
        engine_of(world).set(changes)
        for warning in nan_warnings(params.values):
            logger.warning("%s", warning)
        now = {**vars(registry.grid), "margin": registry.margin}
        # Retuning resets the fence's feedback, so repeating the first run's --set must not do it.
        if tuning := {name: value for name, value in tuning.items() if name not in now or now[name] != value}:
            world.retune(**tuning)
    except BaseException:
        world.close()
        raise
    return world
