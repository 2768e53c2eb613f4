"""`ctx` for a system that runs as Python: geometry, random draws and commands. Its queries are in `queries`."""

import functools
from typing import Any

import numpy as np

from tickfence.errors import ModelError, suggest
from tickfence.model import rules
from tickfence.model.context import Context
from tickfence.shm_layout.structs import NONE
from tickfence.workers.commands import Command
from tickfence.workers.queries.catalog import QUERIES
from . import kernels
from .entities import Entity, Newborn, NoSuchName, scalars_for, wrapped
from .numbers import VECTORS, Double
from .queries import QueryMethods, given
from .reach import reach_of
from .scene import handle


@Context.register
class DebugContext(QueryMethods):
    def __getattr__(self, name: str) -> Any:
        if name not in QUERIES:
            raise NoSuchName(f"ctx has no '{name}'. {suggest(name, dir(self))}")
        return functools.partial(self._query, QUERIES[name])

    def __dir__(self) -> set[str]:
        return {*QUERIES, *(name for name in vars(Context) if not name.startswith("_"))}

    def __repr__(self) -> str:
        return f"<Context of {self._own.schema.name} {self._id} in tick {self.tick}>"

    def _turn_to(self, me: Entity, salt: int) -> None:
        """Make `me` the current entity. Queries return a read-only copy of it, unless the system uses `is`."""
        self._row = me._row
        self._met = {(me._schema.name, me._row): me} if reach_of(self._scene.step).uses_is else {}
        self._state = kernels.first_state(self._scene.engine.shared, salt, self._id)

    @property
    def _id(self) -> int:
        return self._scene.other(self._own, self._row).id

    @property
    def tick(self) -> int:
        return self._scene.engine.shared.tick

    @property
    def dt(self) -> float:
        return Double(self._scene.engine.shared.dt)

    def offset(self, a: Any, b: Any, *, method: str = "offset") -> Any:
        shared: Any = self._scene.engine.shared
        dims = len(self._scene.engine.registry.grid.lo)
        rules.require_ends(method, dims, given(a), given(b))
        straight = zip(VECTORS[dims](*b) - VECTORS[dims](*a), shared.period, shared.per_period, strict=False)
        return VECTORS[dims](*(kernels.short_way(*axis) if axis[1] else axis[0] for axis in straight))

    def distance(self, a: Any, b: Any) -> float:
        return self.offset(a, b, method="distance").length()

    def random(self) -> float:
        return Double(kernels.uniform(self._draw()))

    def normal(self) -> float:
        return Double(kernels.normal(self._draw(2)))

    def randint(self, lo: int, hi: int) -> int:
        for bound in (lo, hi):
            rules.require_number(given(bound), "A bound of ctx.randint", whole=True)
        lo, hi = wrapped(lo), wrapped(hi)
        if lo >= hi:
            raise ModelError(
                f"ctx.randint({lo}, {hi}) has nothing to choose from: hi is excluded, and must be above lo."
            )
        return kernels.randint(self._draw(), lo, hi)

    def spawn(self, archetype: Any, pos: Any = None) -> Any:
        store, schema = self._store(archetype, "spawn"), archetype._schema
        rules.require_birthplace(schema, None if pos is None else given(pos))
        record = np.zeros(1, schema.record)
        record["$cell"], record["$table"], record["id"] = NONE, store.table.number, self._id  # its parent's, for now
        newborn = Newborn(archetype, {f.name: list(record[f.name].reshape(-1, 1)) for f in schema.fields}, 0)
        for field in schema.fields:
            setattr(newborn, field.name, pos if field.name == "pos" else field.default)
        self._scene.log((store, record), "spawn")
        return newborn

    @staticmethod
    def _living(entity: Any, method: str) -> Entity:
        rules.require_living(method, given(entity), isinstance(entity, Entity), isinstance(entity, Newborn))
        return entity

    def _command(self, entity: Entity, amount: int, *key: Any) -> None:
        command = Command()
        command.caller_id, command.caller = self._id, handle(self._own, self._row)
        command.target, command.amount = handle(self._scene.store(entity._archetype), entity._row), amount
        self._scene.log(command, *key)

    def destroy(self, entity: Any) -> None:
        self._command(self._living(entity, "destroy"), 0, "destroy")

    def claim(self, entity: Any) -> None:
        self._command(self._living(entity, "claim"), 0, "claim")
        reach_of(self._scene.step).claimed.add(entity._schema.name)

    def add(self, entity: Any, field: str, amount: Any) -> None:
        schema, declared = self._living(entity, "add")._schema, entity._field(field)
        rules.require_addable(declared)
        parts = scalars_for(amount, declared.type, f"{schema.name}.{field}", checked=False)
        for column, part in zip(schema.columns_of(field), parts, strict=True):
            bits = int(np.float64(part).view(np.int64)) if isinstance(part, float) else part
            self._command(entity, bits, "add", schema.name, column)
