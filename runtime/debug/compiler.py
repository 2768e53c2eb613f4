"""Give each system an `Access` without compiling. It overstates, so that a line typed at a breakpoint is safe too."""

from typing import Any

from tickfence.compiler.access import Access, Compiled
from tickfence.compiler.schedule import CompiledSystem
from tickfence.model.declare import Totals
from tickfence.model.places import Place
from tickfence.model.rules import is_addable
from tickfence.model.signature import System, is_kind
from tickfence.shm_layout.storage.schema import PLACE_FIELDS, Schema
from tickfence.workers.program import Code
from tickfence.workers.queries.catalog import QUERIES
from ..modules.admission import Compiler
from .reach import Reach, WideAccess


def _writes(system: System, me: Schema, reach: Reach) -> dict[str, Place]:
    """Every field, but `pos` and `half` only if the code assigns them: a move may reorder entities at the fence."""
    fixed = [name for name in PLACE_FIELDS if me.static or name not in reach.stores]
    return {f.name: reach.stores.get(f.name, Place.of(system.function)) for f in me.fields if f.name not in fixed}


def _commands(access: Access, reach: Reach) -> None:
    for command, archetypes in (("spawn", access.spawns), ("destroy", access.destroys), ("claim", access.claims)):
        if command in reach.words:
            archetypes.update(access.schemas)
            access.bindings.append(("log", command))
    for schema in access.schemas.values() if "add" in reach.words else ():
        for field in schema.fields:
            if field.name in reach.words and is_addable(field):
                access.adds.add((schema.name, field.name))
                access.bindings += [("log", "add", schema.name, column) for column in schema.columns_of(field.name)]


def _totals(access: Access, system: System) -> None:
    for kind in system.arguments:
        for field in kind._fields if is_kind(kind, Totals) else ():
            name = f"{kind.__name__}.{field.name}"
            access.counts[name] = access.sums[name] = Place.of(system.function)
            access.bindings += [("partials", name, column) for column in range(field.type.width)]


class DebugCompiler(Compiler):
    def _access(self, system: System, me: Schema, reach: Reach) -> Access:
        schemas = {p.name: p.store.schema for p in self._registry} | reach.schemas | {me.name: me}
        access = WideAccess([("salt",)], schemas, reach=reach)
        access.writes, access.queried = _writes(system, me, reach), reach.queried
        access.others = {(name, field) for name, schema in access.schemas.items() for field in schema.by_name}
        access.indexed = set(access.schemas)
        samples = any(QUERIES[word].index == "roster" for word in reach.words & QUERIES.keys())
        access.sampled = set(access.schemas) if samples else set()
        access.obstacle = "debug mode runs it as plain Python"
        _commands(access, reach)
        _totals(access, system)
        return access

    def _compile(self, system: System, *_: Any) -> CompiledSystem:
        reach, code = Reach(system.function), Code(b"")
        parts = [Compiled(a.__name__, self._access(system, a._schema, reach), code) for a in system.archetypes]
        return CompiledSystem(system, tuple(parts))
