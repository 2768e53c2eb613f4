"""`World.reset`: start again as a fresh load would, with the workers, the code and the memory that there are."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tickfence.errors import ConfigError
from tickfence.model.loading.loader import Module, afresh
from tickfence.shm_layout.spatial.settings import FIXED_SETTINGS, Grid, changed, checked_setting
from .core.engine import Engine
from .modules.admission import declare_values
from .modules.launch import grid_of, split
from .modules.parameters import Values
from .support.signals import interruptible


def _grid(engine: Engine, modules: list[Module]) -> Grid:
    start = engine.model.start
    sizing = (module for module in modules if module.grid is not None and start.sized_by in (module.name, None))
    grid = next((grid_of(module, engine.model.params) for module in sizing), start.grid)
    settings = {name: value for name, value in start.tuning.items() if name != "margin"}
    return changed(grid, settings) if settings else grid


def _declared(modules: list[Module], world_type: type) -> set[str]:
    values = Values()
    for module in modules:
        declare_values(module, world_type, values, values)
    return set(values.types)


def _has_room(engine: Engine, grid: Grid) -> bool:
    """Whether the next run can use the tables of the last."""
    old, lineages = engine.registry.grid, engine.registry.lineages.values()
    has_more = engine.model.start.is_extended or any(lineage.left for lineage in lineages)
    return not has_more and all(getattr(grid, n) == getattr(old, n) for n in FIXED_SETTINGS)


def _retune(engine: Engine) -> None:
    """Give what a load cannot give before `setup`."""
    start, registry = engine.model.start, engine.registry
    if "margin" in start.tuning:
        engine.retune(None, {"margin": start.tuning["margin"]})
    for population in registry if start.own_tuning else ():
        engine.retune([population], dict(start.own_tuning.get(population.name, {})))
    engine.model.start = start


@contextlib.contextmanager
def attributes_as_given(attributes: dict[str, Any], given: dict[str, tuple[Any, ...]]) -> Iterator[None]:
    """Undo what the model has assigned to its world's own attributes, unless the block fails.

    For each of those, `given` has the value that it had, or nothing.
    """
    before, was_given = dict(attributes), dict(given)
    try:
        for name, value in was_given.items():
            attributes.update({name: value[0]}) if value else attributes.pop(name, None)
        given.clear()
        yield
    except BaseException:
        for now, then in ((attributes, before), (given, was_given)):
            now.update(then)
            for name in now.keys() - then.keys():
                del now[name]
        raise


def reset(engine: Engine, seed: int | None, settings: dict[str, Any], world_type: type) -> None:
    """`settings` are parameters, or such as `grid.budget_ms`. If it fails, nothing changes."""
    if engine.is_busy:
        raise ConfigError("A hook or `setup` cannot reset its world. Call `world.stop()`, and reset after `step`.")
    engine.model.pending.require(engine.model.modules)
    values, tuning = split(settings)
    checked_setting("margin", tuning.get("margin"))
    with engine.transaction(), contextlib.ExitStack() as renewal:
        model, registry, start = engine.model, engine.registry, engine.model.start
        model.start_afresh()
        given = model.modules if start.modules is None else start.modules
        if given is not model.modules:
            strangers = _declared(model.modules, world_type) - _declared(given, world_type)
            model.params.forget(strangers)
            model.totals.forget(strangers)
        model.params.set(values)
        model.start = start.retuned(None, tuning) if tuning else start
        with interruptible():
            modules = [afresh(module) for module in given]
            grid = _grid(engine, modules)
        grid = registry.grid if grid == registry.grid else grid  # so that nothing need compare them again
        new = [module for module in modules if not any(module is old for old in model.modules)]
        if is_renewed := not _has_room(engine, grid):
            new = modules
            renewal.enter_context(registry.renewed(grid))
        seed = start.seed if seed is None else seed
        model.start = model.start._replace(seed=seed, modules=None, is_extended=False)
        registry.grid, registry.margin = grid, None
        engine.shared.tick, engine.clock, engine.calls = 0, (start.dt, 0.0, 0), 0
        engine.seed_draws(seed)
        for kind in engine.kinds.values():
            kind.start_afresh()
        if new or is_renewed or start.modules is not None:
            engine.admit(modules, new)
        engine.timetable.parameters.publish(model.params)
        engine.set_up(modules)
        for listener in engine.listeners.reset:
            listener()
        _retune(engine)
