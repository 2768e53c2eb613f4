"""Open whatever `spawn_from` is given. A file is known by its first bytes, and not by its name."""

import bz2
import dataclasses
import gzip
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tickfence.errors import ConfigError, suggest
from . import parts
from .arrow import pa, pc, pq
from .delimited import read_delimited
from .names import TICK, Headings, Sheet

_PACKED: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh9": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def _of_table(table: Any, name: str) -> Sheet:
    return Sheet(name, table.column_names, dict(enumerate(table.columns)), table.num_rows)


def _as_column(values: Any, real: bool) -> Any:
    """pandas marks a gap with NaN, which stays one only in a `real` field. A column of mixed types is read as text."""
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    try:
        is_float = isinstance(getattr(values, "dtype", None), np.dtype) and values.dtype.kind == "f"
        return pa.array(np.asarray(values), from_pandas=not real) if is_float else pa.array(values)
    except (pa.ArrowException, OverflowError):
        missing = getattr(sys.modules.get("pandas"), "NA", None)
        return pa.array([None if value is None or value is missing else str(value) for value in values], pa.string())


def _length(values: Any) -> int | None:
    try:
        return None if isinstance(values, str) else len(values)
    except TypeError:
        return None


def _of_items(items: list[tuple[Any, Any]], name: str, known: Headings) -> Sheet:
    """Only the columns that fill a field are converted, so the others may hold anything."""
    headings = [str(heading) for heading, _ in items]
    lengths = {_length(values) for _, values in items}
    if None in lengths or len(lengths) > 1:
        raise ConfigError(f"The columns of {name} must be lists or arrays of one length. `spawn` takes single values.")
    wanted = known.wanted(headings).items()
    columns = {index: _as_column(items[index][1], target.field.type.dtype.kind == "f") for index, target in wanted}
    return Sheet(name, headings, columns, next(iter(lengths), 0) or 0)


def _of_object(source: Any, known: Headings) -> Sheet:
    if type(source).__module__.startswith(("pandas", "geopandas")) and hasattr(source, "columns"):
        levels = [name for name in source.index.names if name is not None and name not in source.columns]
        items = [*((name, source.index.get_level_values(name)) for name in levels), *source.items()]
        return _of_items(items, "the data frame", known)
    if isinstance(source, Mapping):
        return _of_items(list(source.items()), "the dict", known)
    if hasattr(source, "__arrow_c_stream__"):
        try:
            return _of_table(source if isinstance(source, pa.Table) else pa.table(source), "the table")
        except pa.ArrowException as error:
            raise ConfigError(f"This {type(source).__name__} is not a table: {error}. Give a data frame.") from None
    remedy = "Call `.collect()` on it first." if hasattr(source, "collect") else "For arrays, use `spawn`."
    raise ConfigError(
        "`spawn_from` takes the path of a CSV or Parquet file or of a recording, or a pandas, polars or Arrow table, "
        f"and was given a {type(source).__name__}. {remedy}"
    )


def _of_parquet(source: Any, name: str) -> Sheet:
    """Of a file that a recording wrote, the last tick."""
    with pq.ParquetFile(source) as file:
        table, last = file.read(), parts.last_tick(file)
    if last is None:
        return _of_table(table, name)
    return _of_table(table.filter(pc.equal(table[TICK], last)).drop_columns(TICK), f"{name}, tick {last}")


def _of_folder(folder: Path, archetype: str) -> Sheet:
    """A recording, one of its data sets, or any other folder of Parquet files."""
    folder = folder / archetype if (folder / archetype).is_dir() else folder
    if recorded := parts.parts_in(folder):
        return _of_parquet(recorded[-1].path, str(folder))
    if others := [inner.name for inner in sorted(folder.iterdir()) if inner.is_dir() and parts.parts_in(inner)]:
        raise ConfigError(f"The recording {folder} has no {archetype}. Give one of its folders: {', '.join(others)}.")
    if not (files := sorted(folder.rglob("[!._]*.parquet"))):
        raise ConfigError(f"{folder} is a folder with no Parquet file in it. Give a file, or a recording.")
    return _of_table(pq.read_table(files, partitioning="hive"), str(folder))


def _of_file(path: Path, known: Headings) -> Sheet:
    if path.is_file():  # a pipe can be read only once
        with path.open("rb") as file:
            if file.read(4) == b"PAR1":
                return _of_parquet(path, str(path))
    data = path.read_bytes()
    for magic, unpack in _PACKED.items():
        data = unpack(data) if data.startswith(magic) else data
    if data.startswith(b"PAR1"):
        return _of_parquet(pa.BufferReader(data), str(path))
    if data.startswith(b"ARROW1"):
        return _of_table(pa.ipc.open_file(data).read_all(), str(path))
    if data.startswith(_WORKBOOKS):
        raise ConfigError(f"{path} is a spreadsheet's workbook or a zip archive. Save the sheet as CSV.")
    return read_delimited(data, str(path), known)


def open_source(source: Any, archetype: str, known: Headings) -> Sheet:
    if not isinstance(source, str | os.PathLike):
        sheet = _of_object(source, known)
        return dataclasses.replace(sheet, name=sheet.name.capitalize())
    path = Path(os.path.expanduser(os.fsdecode(source)))
    try:
        return _of_folder(path, archetype) if path.is_dir() else _of_file(path, known)
    except FileNotFoundError:
        hint = suggest(path.name, [other.name for other in path.parent.glob("*")])
        remedy = hint if hint.startswith("Did") else "Check the path."
        raise ConfigError(f"There is no file {path}. {remedy}") from None
    except (OSError, ValueError, EOFError, pa.ArrowException, lzma.LZMAError, zlib.error) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(". \n")
        raise ConfigError(f"Cannot read {path}: {cause}. Check that it is whole, and that you may read it.") from None
