"""The files of a recorded data set. Each holds whole ticks, and appears only once it is complete."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..checkpoint.durable import sync
from .arrow import pa, pc, pq
from .names import TICK
from .tables import Columns, as_table, joined

# In a file's metadata, as a tick at which no entity lived has no row to show it.
_LAST_TICK = b"tickfence.last_tick"
_RUN = b"tickfence.run"
_NAME = re.compile(r"ticks-(\d{12,})-(\d{12,})\.parquet")
_UNFINISHED = ".unfinished"  # readers of data sets pass over hidden files


@dataclass(frozen=True, order=True)
class Part:
    first: int
    last: int
    path: Path


def parts_in(folder: Path) -> list[Part]:
    """The parts of a data set, oldest first."""
    named = [(_NAME.fullmatch(path.name), path) for path in folder.iterdir()]
    return sorted(Part(int(found[1]), int(found[2]), path) for found, path in named if found)


def last_tick(file: Any) -> int | None:
    """The last tick that a Parquet file covers, or None if no recording wrote it."""
    value = (file.metadata.metadata or {}).get(_LAST_TICK)
    return None if value is None else int(value)


def run_of(part: Part) -> str:
    """The model and seed of the run that wrote a part, as text."""
    return (pq.read_metadata(part.path).metadata or {}).get(_RUN, b"").decode()


def _write(folder: Path, table: Any, first: int, last: int, run: str, is_durable: bool = False) -> Path:
    """Write a part atomically and uncompressed: floats hardly compress, and trying would slow the run."""
    folder.mkdir(parents=True, exist_ok=True)
    unfinished = folder / _UNFINISHED
    rising = {name: "DELTA_BINARY_PACKED" for name in (TICK, "id") if name in table.column_names}
    named = [
        field.name for field in table.schema if pa.types.is_dictionary(field.type) or field.type == pa.large_string()
    ]
    options = {"compression": "none", "use_dictionary": named, "write_statistics": [TICK], "column_encoding": rising}
    try:
        with pq.ParquetWriter(
            unfinished, table.schema, write_batch_size=1 << 17, dictionary_pagesize_limit=1 << 30, **options
        ) as writer:
            writer.write_table(table)
            writer.add_key_value_metadata({_LAST_TICK: str(last), _RUN: run})
        sync([unfinished] * is_durable)  # it replaces what a checkpoint may rely on
        return unfinished.replace(folder / f"ticks-{first:012}-{last:012}.parquet")
    finally:
        unfinished.unlink(missing_ok=True)


def _common(schemas: list[Any]) -> Any:
    """A schema that holds each. A column that some lack may be null, and one of both names and numbers is text."""
    fields = []
    for name in dict.fromkeys(name for schema in reversed(schemas) for name in schema.names):
        own = [schema.field(name) for schema in schemas if name in schema.names]
        numbers = [
            field.with_type(pa.uint8()) if field.type == pa.bool_() and len({f.type for f in own}) > 1 else field
            for field in own
        ]
        try:
            field = pa.unify_schemas([pa.schema([each]) for each in numbers], promote_options="permissive")[0]
        except pa.ArrowException:
            field = own[0].with_type(pa.large_string())
        fields.append(field.with_nullable(len(own) < len(schemas) or any(each.nullable for each in own)))
    return pa.schema(fields)


def _conformed(table: Any, schema: Any) -> Any:
    columns = [
        table[f.name].cast(f.type, safe=False) if f.name in table.column_names else pa.nulls(len(table), f.type)
        for f in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


class DataSet:
    """Keeps all the parts of a folder in one schema, since readers take that of the first for the whole."""

    def __init__(self, folder: Path, run: str) -> None:
        self.folder, self._run, self._schema = folder, run, None

    def write(self, table: Any, first: int, last: int) -> Iterator[Path]:
        """Yield the files that it wrote, which after a change of the model are all."""
        if self._schema is None or not table.schema.equals(self._schema):
            if self._schema is None or not (common := _common([self._schema, table.schema])).equals(self._schema):
                parts = {
                    part: pq.read_schema(part.path) for part in (parts_in(self.folder) if self.folder.exists() else ())
                }
                common = _common([*dict.fromkeys(schema.remove_metadata() for schema in parts.values()), table.schema])
                for part in (part for part, schema in parts.items() if not schema.equals(common)):
                    with pq.ParquetFile(part.path) as file:
                        earlier = _conformed(file.read(), common)
                    yield _write(self.folder, earlier, part.first, part.last, self._run, is_durable=True)
            self._schema, table = common, _conformed(table, common)
        yield _write(self.folder, table, first, last, self._run)


def write_ticks(data_set: DataSet, frames: dict[int, dict[str, Any]]) -> Iterator[Path]:
    """Write each tick's columns, and yield the files. A field that is itself named `tick` becomes `Archetype.tick`."""

    def layout(tick: int) -> list[tuple[str, Any]]:
        return [(name, column.dtype) for name, column in frames[tick].items()]

    for names, group in itertools.groupby(frames, layout):  # a module submitted later brings totals of its own
        ticks = list(group)
        columns: Columns = {TICK: np.repeat(ticks, [len(next(iter(frames[tick].values()), [0])) for tick in ticks])}
        for name, _ in names:
            columns[f"{data_set.folder.name}.{name}" if name == TICK else name] = joined(
                [frames[tick][name] for tick in ticks]
            )
        yield from data_set.write(as_table(columns), ticks[0], ticks[-1])


def cut_after(part: Part, tick: int) -> None:
    """Keep what a part holds up to a tick."""
    if part.first <= tick:
        with pq.ParquetFile(part.path) as file:
            table = file.read().replace_schema_metadata()
        kept = table.filter(pc.less_equal(table[TICK], tick))
        sync([_write(part.path.parent, kept, part.first, pc.max(kept[TICK]).as_py() or part.first, run_of(part))])
    part.path.unlink()
