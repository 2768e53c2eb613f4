"""Checks of uses of a `World` that Python accepts, and that would otherwise do nothing without a word."""

import contextlib
import inspect
import sys
import traceback
from collections.abc import Iterator, Mapping
from typing import Any

from tickfence.errors import ConfigError
from tickfence.model.marks import mark_of
from tickfence.model.signature import annotations
from tickfence.model.source.bytecode import codes_in
from tickfence.model.source.places import is_library, is_ours, warn
from tickfence.shm_layout.spatial.settings import FIXED_SETTINGS, SETTINGS
from ..modules.launch import nan_warnings
from ..modules.parameters import is_same, resolve
from ..modules.reading import parameters_read
from .engine import Engine

_OPTIONS = ("workers", "seed", "name", "debug", "tick_timeout")


def _form_that_works(engine: Engine, name: str) -> str:
    if any(full.rpartition(".")[2] == name for full in engine.model.params.types):
        return f"To change the parameter, use `world.set({name}=...)`."
    if name in _OPTIONS:
        return f"It is fixed when a world is made: `World(grid, {name}=...)`."
    if name in ("grid", *FIXED_SETTINGS):
        return "A world keeps the extent that it was made with; `world.retune` changes the grid's other settings."
    return f"To change the grid setting, use `world.retune({name}=...)`." if name in (*SETTINGS, "margin") else ""


def check_attribute(engine: Engine, world_type: type, name: str, is_subclass: bool) -> None:
    """Check a new attribute of a world. One that names a setting or a method is refused; a subclass may have others."""
    cause = f"`world.{name} = ...` only sets a Python attribute, which the simulation never reads"
    own = "Begin an attribute of your own with an underscore."
    if remedy := _form_that_works(engine, name):
        raise ConfigError(f"{cause}. {remedy} {own}")
    if inspect.isfunction(getattr(world_type, name, None)):
        raise ConfigError(f"`world.{name}` is a method, and cannot be assigned. Call it: `world.{name}(...)`.")
    if not is_subclass:
        warn(f"{cause}. Parameters change with `world.set`. {own}")


def warn_of_nan(params: Mapping[str, Any]) -> None:
    """Warn of NaN among parameters that Python gave. What is no array of numbers is left for the check of its type."""
    with contextlib.suppress(ValueError, TypeError):
        for sentence in nan_warnings(params):
            warn(sentence)


def _idle_systems(engine: Engine, names: Mapping[str, Any]) -> Iterator[Any]:
    """Systems that are not running, among these globals or within reach of the caller: `run_once` may be given one."""
    running = [system.function for module in engine.model.modules for system in module.systems]
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    theirs = [f for f in frames if not (is_ours(f.f_code.co_filename) or is_library(f.f_code.co_filename))]
    for scope in (names, *(each for frame in theirs for each in (frame.f_locals, frame.f_globals))):
        for function in filter(inspect.isfunction, list(scope.values())):
            mark = mark_of(function)
            if function not in running and ((mark and mark.is_system) or function.__code__.co_varnames[:1] == ("me",)):
                yield function


def _starters(engine: Engine) -> list[Any]:
    """Each module's `grid` and `setup`."""
    return [each for module in engine.model.modules for each in (module.grid, module.setup) if inspect.isfunction(each)]


def _sole_reader(engine: Engine, parameter: str) -> str:
    """The name of the `grid` or `setup` that reads a parameter, if nothing else does or is about to."""
    owner, _, name = parameter.partition(".")
    for function in (each for each in _starters(engine) if name in each.__code__.co_names):
        if owner in (kind.__name__ for kind in annotations(function, "").values()) and not engine.reads(parameter):
            run_once = [s for aside in engine.timetable.asides.values() for m in aside.modules for s in m.systems]
            is_taken = any(kind.__name__ == owner for system in run_once for kind in system.arguments)
            is_named = any(name in each.__code__.co_names for each in _idle_systems(engine, function.__globals__))
            return "" if is_taken or is_named else function.__name__
    return ""


def starting_parameters(engine: Engine) -> list[str]:
    """Those that only `grid` and `setup` read, and so act only when the world starts.

    A hook may hand a function that it names to `run_once`, so whatever such a function names may be read later.
    """
    modules = engine.model.modules
    running = [system.function for module in modules for system in module.systems]
    hooks = [hook.function for module in modules for hook in module.hooks]
    others = (
        hook.__globals__.get(name) for hook in hooks for code in codes_in(hook.__code__) for name in code.co_names
    )
    named = {
        name for each in others if inspect.isfunction(each) and each not in running for name in each.__code__.co_names
    }
    read = set().union(*map(parameters_read, _starters(engine)))
    return [name for name in sorted(read) if not engine.reads(name) and name.partition(".")[2] not in named]


def refuse_spent_parameters(engine: Engine, changes: Mapping[str, Any]) -> None:
    """Before a `set`, refuse a new value that comes too late because only `grid` or `setup` reads it."""
    model = engine.model
    if (engine.is_busy and not engine.is_stepping) or model.pending.missing(model.modules):
        return  # a `setup` or a module that is still to come may read it
    for given, value in changes.items():
        full = resolve(str(given), model.params.types, "parameter")
        if reader := _sole_reader(engine, full):
            after = model.params.copy()
            after.set({full: value})
            if not is_same(after.values[full], model.params.values[full]):
                raise ConfigError(
                    f"Only `{reader}`, which has run, reads {full}, so setting it now would change nothing. Give it "
                    f"at the start, with --set or `World.load(path, params={{'{full.partition('.')[2]}': ...}})`, "
                    "or to `world.reset`; or first submit the system that is to read it."
                )
