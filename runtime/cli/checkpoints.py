"""What `tickfence run` does for --checkpoint, --checkpoint-every and --resume."""

import logging
import os
from pathlib import Path
from typing import Any

from tickfence.errors import CheckpointError, ConfigError
from tickfence.model import loader
from ..checkpoint.durable import check_writable
from ..checkpoint.writing import checkpoint_path, unwritable
from ..control.settings import as_text, parsed
from ..modules.launch import split
from ..world import World, engine_of

logger = logging.getLogger("tickfence")


class Checkpoints:
    """Saves a run every so many ticks and at its end. With no path it does nothing."""

    def __init__(self, path: str | os.PathLike[str] | None, every: int | None) -> None:
        if every is not None and path is None:
            raise ConfigError("--checkpoint-every needs a file to write. Add --checkpoint FILE.")
        if every is not None and every < 1:
            raise ConfigError(f"--checkpoint-every {every} must be a whole number of ticks, at least 1.")
        self._path, self._every = None if path is None else checkpoint_path(path).absolute(), every
        if self._path:
            try:
                check_writable(self._path)
            except OSError as error:
                raise ConfigError(str(unwritable(self._path, error))) from None

    def after_tick(self, world: World) -> None:
        if self._path and self._every and world.tick % self._every == 0:
            try:
                world.save(self._path)
            except CheckpointError as error:
                logger.warning("%s The run goes on, and tries again at tick %d.", error, world.tick + self._every)

    def finish(self, world: World) -> None:
        if self._path:
            world.save(self._path)


def _modules(world: World, checkpoint: Any, model: Path) -> list[Path]:
    """The model, and any other module that the checkpoint lists. A checkpoint never chooses a folder."""
    names = list(engine_of(world).model.pending.waiting)
    if model.stem not in names:
        raise ConfigError(
            f"The checkpoint {checkpoint} is of {', '.join(map(repr, names)) or 'a world with no modules'}, "
            f"not of '{model.stem}'. Resume it with the model that it was saved from, under the same file name."
        )
    return [model if name == model.stem else _found(f"{Path(name).name}.py", checkpoint, model) for name in names]


def _found(file: str, checkpoint: Any, model: Path) -> Path:
    for path in (model.with_name(file), Path(file)):
        if path.is_file():
            return path
    remedy = f"Put it at {model.with_name(file)}, or in the current folder."
    raise ConfigError(f"The checkpoint {checkpoint} also ran the module '{Path(file).stem}'. {remedy}")


def resume(checkpoint: Any, model: Any, texts: dict[str, str], options: dict[str, Any]) -> World:
    """The world in a checkpoint with its modules submitted, and then the `--set` values in `texts` applied."""
    world = World.restore(checkpoint, **options)
    try:
        engine_of(world).submit([loader.load(path) for path in _modules(world, checkpoint, Path(model))])
        params, registry = engine_of(world).model.params, engine_of(world).registry
        saved, (values, tuning) = dict(params.values), split(parsed(texts, params))
        world.set(**values)
        for name in values:
            if params.values[name] != saved[name]:
                was = as_text(saved[name], params.types[name])
                logger.warning("--set changes %s, which was %s in the checkpoint.", name, was)
        now = {**vars(registry.grid), "margin": registry.margin}
        # Retuning resets the fence's feedback, so repeating the first run's --set must not do it.
        if tuning := {name: value for name, value in tuning.items() if name not in now or now[name] != value}:
            world.retune(**tuning)
    except BaseException:
        world.close()
        raise
    return world
