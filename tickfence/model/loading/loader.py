"""From a path, a module object or bare functions to the parts of a model."""

import contextlib
import dataclasses
import functools
import importlib
import inspect
import linecache
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from tickfence.errors import CapacityError, ConfigError, ModelError, TickfenceError
from tickfence.kernel.float_mode import default_mode
from ..declare import Archetype, Params, Totals
from ..events import Event
from ..marks import mark_of
from ..signature import System, is_kind, read_system, refuse
from ..source.bytecode import compiled
from ..source.places import Place, describe, is_library, located
from .idle_code import check_functions, check_statements
from .variables import Variables

_PRIVATE = "_tickfence_model_"
_STANDARD_LIBRARY = [
    entry for entry in sys.path if entry == sysconfig.get_path("stdlib") or entry.endswith("lib-dynload")
]


@dataclass(frozen=True)
class Hook:
    name: str
    function: Callable[..., Any]
    every: int


@dataclass
class Origin:
    """One loading of a module, which its copies share. It is filled in when the module is first submitted."""

    sha256: str | None = None
    declared: list[str] = field(default_factory=list)  # its systems and hooks


@dataclass(frozen=True)
class Run:
    """One run of a module's file."""

    code: CodeType
    variables: Variables
    parts: list[System | Hook]  # that it made


@dataclass
class Module:
    name: str
    systems: list[System] = field(default_factory=list)
    hooks: list[Hook] = field(default_factory=list)
    classes: list[Any] = field(default_factory=list)  # its archetypes, Params and Totals
    grid: Any = None
    setup: Callable[..., Any] | None = None
    path: Path | None = None  # if it was loaded from one
    origin: Origin = field(default_factory=Origin)
    whole: bool = True  # bare functions join a module; a whole one replaces it
    run: Run | None = None  # if it was loaded from a path

    @property
    def parts(self) -> list[System | Hook]:
        return [*self.systems, *self.hooks]

    def with_parts(self, parts: list[System | Hook]) -> "Module":
        systems = [part for part in parts if isinstance(part, System)]
        return dataclasses.replace(self, systems=systems, hooks=[part for part in parts if isinstance(part, Hook)])

    def add(self, name: str, function: Callable[..., Any]) -> None:
        mark = mark_of(function)
        if mark and not mark.is_system:
            check_statements(function, in_system=False)
            self.hooks.append(Hook(name, function, mark.every))
        else:
            self.systems.append(read_system(self.name, name, function))
            check_statements(function, in_system=True, own=self.systems[-1].archetypes)


@contextlib.contextmanager
def beside(path: Path | None) -> Iterator[None]:
    """Run a model's own Python. A library that it imports cannot leave the floating-point mode changed."""
    with default_mode(), _importing_beside(path):
        yield


@functools.lru_cache(1)
def _names_while(count: int, latest: str) -> frozenset[str]:
    return frozenset(sys.modules)


def _module_names() -> frozenset[str]:
    """Listing thousands of modules takes longer than most hooks, so that is done only after one has come or gone."""
    return _names_while(len(sys.modules), next(reversed(sys.modules)))


@contextlib.contextmanager
def _importing_beside(path: Path | None) -> Iterator[None]:
    """Let code import the files next to `path`, freshly each time and without leaving them in `sys.modules`.

    The standard library comes first, as a model named `csv.py` would otherwise break every library that it calls.
    """
    if path is None:
        yield
        return
    folder, before, wrote_bytecode = path.parent.absolute(), _module_names(), sys.dont_write_bytecode
    entries = [*_STANDARD_LIBRARY, str(folder)]
    sys.path[:0] = entries
    sys.dont_write_bytecode = True  # bytecode is trusted by the second, and edits can be quicker
    try:
        yield
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        for entry in entries:
            with contextlib.suppress(ValueError):
                sys.path.remove(entry)
        new = frozenset() if (after := _module_names()) is before else after - before
        siblings = {name for name in new if _lies_in(sys.modules[name], folder / name)}
        for name in new:
            if name.partition(".")[0] in siblings:
                del sys.modules[name]


def _lies_in(module: Any, stem: Path) -> bool:
    return getattr(module, "__file__", None) == f"{stem}.py" or str(stem) in list(getattr(module, "__path__", ()))


@contextlib.contextmanager
def _without_namesakes(folder: Path) -> Iterator[None]:
    """Hide the user's modules from elsewhere that would be imported in place of a file in `folder`."""
    hidden = {}
    for sibling in folder.glob("*.py"):
        file = getattr(sys.modules.get(sibling.stem), "__file__", None)
        if file and sibling.stem != "__main__" and not is_library(file) and Path(file).resolve() != sibling.resolve():
            hidden[sibling.stem] = sys.modules.pop(sibling.stem)
    try:
        yield
    finally:
        sys.modules.update(hidden)


def failure(error: BaseException, doing: str) -> str:
    """The message for an exception that the user's Python raised."""
    if isinstance(error, ModelError):
        return str(error)
    cause = str(error) if isinstance(error, TickfenceError) else describe(error)
    return located(Place.of_error(error), f"{doing}: {cause}{_remedy(error)}")


def _remedy(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError):
        return ". Install it, or put its file beside the model."
    if isinstance(error, ValueError) and str(error).endswith("read-only"):
        return ". If a system reads this array, it is a constant: keep what changes in Params, a field or a raster."
    if isinstance(error, SystemExit):
        return '. Put what only a script should do under `if __name__ == "__main__":`.'
    return ""


class _ModelConfigError(ModelError, ConfigError):
    """A module failed to load because it gave a wrong setting or wrong data, so either class catches it."""


def load_failure(error: BaseException, doing: str) -> TickfenceError:
    if isinstance(error, CapacityError | MemoryError):
        return CapacityError(failure(error, doing))
    return (_ModelConfigError if isinstance(error, ConfigError) else ModelError)(failure(error, doing))


def _source_of(path: Path) -> bytes:
    try:
        source = path.read_bytes()
    except (OSError, ValueError) as error:
        hint = f"Did you mean {path}.py?" if Path(f"{path}.py").is_file() else "Give the path of a .py file."
        raise ModelError(f"Cannot read the module {path}: {getattr(error, 'strerror', error)}. {hint}") from None
    if path.suffix == ".ipynb":
        raise ModelError(f"{path} is a notebook. Open it in Jupyter, or give a .py file.")
    if b"\0" in source:
        remedy = "Give a .py file, saved as UTF-8. A checkpoint goes after --resume, or to `World.restore`."
        raise ModelError(f"{path} is not Python source. {remedy}")
    return source


def _execute(path: Path, code: CodeType | None = None) -> Module:
    """Run a file, or the code that it had."""
    source, module = b"" if code else _source_of(path), ModuleType(_PRIVATE + path.stem)
    module.__file__ = str(path.absolute())
    sys.modules[module.__name__] = module
    linecache.checkcache()
    importlib.invalidate_caches()
    try:
        with _without_namesakes(path.parent), beside(path):
            exec(code := code or compiled(source, module.__file__), vars(module))
    except (Exception, SystemExit) as error:
        raise load_failure(error, f"The module {path.name} does not import") from None
    read = _read(module, path.absolute())
    read.run = Run(code, Variables(vars(module), code), read.parts)
    return read


def afresh(module: Module) -> Module:
    """The module with its own variables as its file makes them. What was removed from it or joined to it stays so."""
    if not (module.run and module.path and module.run.variables.may_have_changed()):
        return module
    again = _execute(module.path, module.run.code)
    new = {part.name: part for part in again.parts}
    parts = [new.get(part.name) if any(part is own for own in module.run.parts) else part for part in module.parts]
    return dataclasses.replace(again.with_parts([part for part in parts if part]), origin=module.origin)


def _name_of(names: dict[str, Any]) -> str:
    stem = Path(names.get("__file__") or "__init__").stem
    return names.get("__name__", "main").rpartition(".")[2] if stem == "__init__" else stem


def name_of(item: Any) -> str:
    """The name under which a module object or a bare function is submitted. Anything else is a name already."""
    if inspect.isfunction(item):
        return f"{_name_of(item.__globals__)}.{item.__name__}"
    return _name_of(vars(item)) if isinstance(item, ModuleType) else str(item)


def _is_imported(function: Callable[..., Any], names: dict[str, Any]) -> bool:
    """A function that another module's factory made for this one is not."""
    return function.__globals__ is not names and any(value is function for value in function.__globals__.values())


def _read(module: ModuleType, path: Path | None) -> Module:
    names = vars(module)
    read = Module(_name_of(names), grid=names.get("grid"), path=path)
    seen = set()
    for name, value in names.items():
        if any(is_kind(value, base) for base in (Archetype, Event, Params, Totals)):
            read.classes.append(value)
        elif inspect.isfunction(value) and not _is_imported(value, names):
            if mark_of(value) and value not in seen:
                seen.add(value)
                read.add(name, value)
            elif name == "setup":
                read.setup = value
                check_statements(value, in_system=False)
    if inspect.isfunction(read.grid):
        check_statements(read.grid, in_system=False)
    check_functions(names, bool(read.systems))
    return read


def load(item: Any) -> Module:
    if isinstance(item, str | os.PathLike):
        return _execute(Path(item))
    if isinstance(item, ModuleType):
        return _read(item, None)
    if inspect.isfunction(item):
        module = Module(_name_of(item.__globals__), whole=False)
        module.add(item.__name__, item)
        return module
    several = " For several, put `*` before the list." if isinstance(item, list | tuple) else ""
    raise ModelError(f"{item!r} cannot be submitted. Give a system, a hook, a module or the path of one.{several}")


def load_all(items: Sequence[Any]) -> list[Module]:
    """What one `submit` gives, in which no function may take the place of another."""
    named: dict[str, Any] = {}
    for function in filter(inspect.isfunction, items):
        if named.setdefault(name_of(function), function) is not function:
            remedy = "Give each its own `__name__`."
            raise refuse(function, f"Two functions are named '{function.__name__}', so only one would run. {remedy}")
    modules = [load(item) for item in items]
    given: dict[str, Any] = {}
    for item, module in zip(items, modules, strict=True):
        name = module.name if module.whole else name_of(item)
        if name in given and not module.whole:
            raise refuse(item, f"'{item.__name__}' is given twice. To run it twice, write `@system(repeat=2)`.")
        if name in given:
            both = f"{given[name]} and {module.path or item} are both the module '{name}'"
            raise ModelError(f"{both}, so only one would run. A module is named by its file's stem: rename one.")
        if not (module.parts or module.classes or module.setup):
            cause = f"The module '{name}' adds nothing: it has no `setup`, and no @system or @every of its own"
            raise ModelError(f"{cause}. Mark its functions; or, to take a module out, use `remove`.")
        given[name] = module.path or item
    return modules
