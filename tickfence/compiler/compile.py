"""Compile a system, or find it in the cache. numba is imported only on a miss."""

import functools
import importlib.metadata
import io
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from tickfence.effects.access import Access
from tickfence.effects.compiled import CompileOptions, Part
from tickfence.effects.tables import Tables
from tickfence.errors import ConfigError
from tickfence.kernel import machine
from tickfence.kernel.cache import cached
from tickfence.kernel.dependencies import source_hash
from tickfence.model.declare import Archetype
from tickfence.model.signature import System
from tickfence.model.source.places import Place
from .source.fingerprint import Fingerprint, Uncacheable

T = TypeVar("T")


@functools.cache
def _numba_version() -> str:
    return importlib.metadata.version("numba")


def _uses_extension(fingerprint: Fingerprint) -> bool:
    """Whether the system may run code that the program has registered with numba, which no key covers."""
    if "numba" not in sys.modules:
        return False
    from .toolchain.numba_internals import extended_names

    return any(name is None or fingerprint.may_use(name) for name in extended_names())


class _Relocating(pickle.Unpickler):
    """Loads a cached part, and moves each of its places to where that line of the model is now."""

    def __init__(self, file: io.BytesIO, now: dict[Place, Place]) -> None:
        super().__init__(file)
        self._now = now

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return (lambda *old: self._now.get(Place(*old), Place(*old))) if found is Place else found


def _cached(
    what: str, make: Callable[[], T], system: System, archetype: type[Archetype], target: CompileOptions, tables: Tables
) -> T:
    fingerprint, source = Fingerprint(tables), source_hash(__name__, type(target.domain).__module__)
    try:
        fingerprint.note(what, source, _numba_version(), target, system.name)
        fingerprint.note(sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_")))
        fingerprint.add((system.function, archetype, system.arguments))
    except Uncacheable:
        return make()
    if _uses_extension(fingerprint):
        return make()
    stored = io.BytesIO(cached(str(fingerprint), lambda: pickle.dumps(fingerprint.places) + pickle.dumps(make())))
    return _Relocating(stored, dict(zip(pickle.load(stored), fingerprint.places, strict=True))).load()


def compile_system(system: System, archetype: type[Archetype], target: CompileOptions, tables: Tables) -> Part:
    def make() -> Part:
        from .assemble import build

        return build(system, archetype, target, tables)

    part = _cached("code", make, system, archetype, target, tables)
    part.tables = tuple(tables.values())
    return part


def access_of(system: System, archetype: type[Archetype], target: CompileOptions, tables: Tables) -> Access:
    """What a system reads and writes. This types and lowers it, but makes no machine code."""

    def make() -> Access:
        from .assemble import lowered

        return lowered(system, archetype, target, tables)[1].access

    return _cached("access", make, system, archetype, target, tables)


def lane_width() -> int:
    """The number of lanes: as many float32 as a vector holds. `TICKFENCE_LANES` overrides it, and 0 means none."""
    chosen = os.environ.get("TICKFENCE_LANES")
    if chosen is None:
        is_unknown = not machine.host()[1].strip(",")
        return 16 if machine.has_feature("avx512vl") else 8 if machine.has_feature("avx") or is_unknown else 4
    if chosen not in ("0", "4", "8", "16"):
        raise ConfigError(f"TICKFENCE_LANES={chosen} must be 4, 8 or 16, or 0 to turn lanes off.")
    return int(chosen)
