"""The child process of `submitting`: it runs a module in a small world of its own, and reports the code it used."""

import contextlib
import dataclasses
import marshal
import os
import pickle
import sys
from typing import IO, Any

import numpy as np

from tickfence.effects.compiled import CompileOptions
from tickfence.errors import TickfenceError
from tickfence.kernel import cache
from tickfence.model.loading import loader
from tickfence.model.signature import System
from tickfence.shm_layout.spatial.settings import Grid
from tickfence.shm_layout.storage.events import EventSchema
from tickfence.shm_layout.storage.schema import Schema
from .events.kind import events_of
from .modules.admission import Compiler
from .rasters.kind import rasters_of
from .world import World, engine_of

_TICK_LIMIT_S = 1.0


class _Following(Compiler):
    """Compiles as if after the real world's earlier systems."""

    moved: frozenset[str] = frozenset()

    def _options(self, system: System, me: Schema, moved: frozenset[str]) -> CompileOptions:
        return super()._options(system, me, moved | self.moved)


def _systems_of(module: loader.Module) -> loader.Module:
    return dataclasses.replace(module, setup=None, hooks=[])


def _compile(world: World, brief: dict[str, Any]) -> dict[str, Any]:
    engine, known = engine_of(world), set(sys.modules)
    module = loader.load(brief["path"])
    libraries = [name for name in sys.modules if name not in known and not name.startswith("_")]
    for schema in brief["schemas"]:
        events_of(engine).declare(schema) if isinstance(schema, EventSchema) else engine.registry.admit(schema)
    engine.registry.lineages, usual, engine.compiler = brief["lineages"], engine.compiler, _Following(engine.registry)
    engine.compiler.moved, engine.compiler.view_of = frozenset(brief["moved"]), usual.view_of
    engine.submit([_systems_of(module)])
    codes = [part.code for built in engine.timetable.systems for part in built.parts]
    if engine.registry.reforms:  # the other modules' code depends on the fields too
        engine.compiler = usual
        with contextlib.suppress(TickfenceError):
            others = [module if path == module.path else loader.load(path) for path in brief["paths"] if path]
            engine.admit(list(map(_systems_of, others)), list(map(_systems_of, others)))
    return {"libraries": libraries, "needs_numba": any(code and code.needs_numba for code in codes)}


def _exercise(world: World, grid: Grid) -> None:
    """Use the kernels that a `setup` and a tick would. Made-up entities may well fail it, which means nothing."""
    for population in engine_of(world).registry:
        for count in () if population.store.schema.fixed or population.store.schema.has_geometry else (1, 256):
            pos = np.linspace(grid.lo, grid.hi, count, endpoint=False)
            world.spawn(population.name, count, **({"pos": pos} if population.store.schema.dims else {}))
    for store in rasters_of(engine_of(world)):
        world.fill(store.schema.name, (2,) * store.schema.dims)
    world.step()


def _deliver(verdict: IO[bytes], found: dict[str, Any]) -> None:
    marshal.dump({**found, "code": cache.used}, verdict)
    verdict.flush()


def main() -> None:
    with open(int(sys.argv[1]), "rb") as given:
        brief = pickle.load(given)
    sys.path[:] = brief["sys_path"]
    grid, cache.used = brief["grid"], {}
    with open(int(sys.argv[2]), "wb") as verdict, World(grid, workers=0, tick_timeout=_TICK_LIMIT_S) as world:
        try:
            _deliver(verdict, _compile(world, brief))
        except TickfenceError as error:
            _deliver(verdict, {"error": str(error)})
        else:
            with contextlib.suppress(TickfenceError):
                _exercise(world, grid)
            _deliver(verdict, {})
    os._exit(0)  # without waiting for any thread that the module started
