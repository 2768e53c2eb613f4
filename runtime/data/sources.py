"""Open whatever `spawn_from` is given. A file is known by its first bytes, and not by its name."""

import bz2
import functools
import gzip
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tickfence.errors import ConfigError
from tickfence.model.maps.geometry import GEOMETRY_FIELD
from tickfence.model.values import has_masked
from tickfence.shm_layout.storage.schema import GEOMETRY, Field
from ..support.paths import existing
from . import parts, vectors
from .arrow import owned, pa, pc, pq
from .delimited import CsvFile
from .names import TICK, Headings, Sheet

_PACKED = {rb"\x1f\x8b": gzip, rb"BZh[1-9]": bz2, rb"\xfd7zXZ": lzma}
_NO_COLUMN = (str, bytes, set, frozenset)


def _of_table(table: Any, name: str) -> Sheet:
    sheet = Sheet(name, table.column_names, dict(enumerate(table.columns)), table.num_rows)
    return vectors.with_geoparquet(sheet, table.schema.metadata)


def _is_from_pandas(value: Any) -> bool:
    return type(value).__module__.startswith(("pandas", "geopandas"))


def _keeps_nan(field: Field, column: Any) -> bool:
    """Whether NaN is a value of a column. pandas marks a gap with it, also in the dicts that `to_dict()` makes."""
    marks_gaps = _is_from_pandas(column) or isinstance(column, Mapping)
    has_default = field.declares_default or np.any(np.asarray(field.default))  # a checkpoint keeps only the value
    return field.type.dtype.kind == "f" and not (marks_gaps and has_default)


def _as_text(cell: Any, keeps_nan: bool, decimal: str) -> str | None:
    if isinstance(cell, float | np.floating):
        return str(cell).replace(".", decimal) if keeps_nan or not np.isnan(cell) else None
    return None if cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None) else str(cell)


def _as_column(values: Any, keeps_nan: bool, decimal: str) -> Any:
    """An Arrow column. A masked value is a gap, and so is NaN unless it is kept. Mixed types are read as text."""
    if isinstance(values, np.ndarray) and values.ndim >= 2 and values.size:
        rows = np.ravel(values).reshape(-1, *values.shape[2:]) if values.ndim > 2 else np.ravel(values)
        return pa.FixedSizeListArray.from_arrays(_as_column(rows, keeps_nan, decimal), values.shape[1])
    if has_masked(values):
        values = values.tolist() if np.ma.isMaskedArray(values) else [np.ma.asarray(row).tolist() for row in values]
    is_float = isinstance(getattr(values, "dtype", None), np.dtype) and values.dtype.kind == "f"
    try:
        return pa.array(np.asarray(values) if is_float else values, from_pandas=None if keeps_nan else True)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array([_as_text(cell, keeps_nan, decimal) for cell in values], pa.string())


def _of_items(items: list[tuple[Any, Any]], name: str, known: Headings) -> Sheet:
    """A sheet from headings and their values. Columns that fill no field are not converted, and may hold anything."""
    headings, given = [str(heading) for heading, _ in items], [values for _, values in items]
    if keyed := [values for values in given if isinstance(values, Mapping)]:  # as `frame.to_dict()` makes them
        if any(values.keys() != keyed[0].keys() for values in keyed):
            raise ConfigError(f"{name} has columns that are dicts with different keys. Give each the same rows.")
        given = [[values[key] for key in keyed[0]] if isinstance(values, Mapping) else values for values in given]
    sized = [each for each in given if hasattr(each, "__len__") and getattr(each, "ndim", 1) != 0]
    if len(sized) < len(given) or len(set(map(len, given))) > 1 or any(isinstance(each, _NO_COLUMN) for each in given):
        raise ConfigError(f"{name} needs columns that are lists or arrays of one length. `spawn` takes single values.")
    columns = {
        at: given[at]
        if target.field.type is GEOMETRY_FIELD
        else _as_column(given[at], _keeps_nan(target.field, items[at][1]), known.options.decimal or ".")
        for at, target in known.wanted(known.options.named(headings)).items()
    }
    return Sheet(name, headings, columns, len(given[0]) if given else 0)


def _of_object(source: Any, known: Headings) -> Sheet:
    source = source.to_frame() if type(source).__name__ == "GeoSeries" else source
    if _is_from_pandas(source) and hasattr(source, "columns"):
        levels = [name for name in source.index.names if name is not None and name not in source.columns]
        items = [*((name, source.index.get_level_values(name)) for name in levels), *source.items()]
        if (active := getattr(type(source), "active_geometry_name", None) and source.active_geometry_name) in source:
            items = [(GEOMETRY if name == active and GEOMETRY not in source else name, each) for name, each in items]
            sheet, at = _of_items(items, "The data frame", known), len(levels) + list(source).index(active)
            columns, crs = sheet.columns | {at: source[active]}, source.crs.to_wkt() if source.crs else ""
            return sheet._replace(columns=columns, shapes=at, crs=crs)
        return _of_items(items, "The data frame", known)
    if isinstance(source, Mapping):
        return _of_items(list(source.items()), "The dict", known)
    if hasattr(source, "__arrow_c_stream__"):
        return _of_table(source if isinstance(source, pa.Table) else pa.table(source), "The table")
    remedy = "Call `.collect()` on it first." if hasattr(source, "collect") else "For arrays, use `spawn`."
    raise ConfigError(
        "`spawn_from` takes the path of a file or of a recording, or a pandas, polars or Arrow table, "
        f"and was given a {type(source).__name__}. {remedy}"
    )


def _of_parquet(source: Any, name: str) -> Sheet:
    """A sheet from a Parquet file. Of one that a recording wrote, it has the last tick."""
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
    import pyarrow.dataset as ds  # it imports pandas, which a run that only records does not need

    listed = ds.dataset(os.path.abspath(folder), pa.schema([])).files
    if not (files := [file for file in listed if file.endswith(".parquet") or pa.OSFile(file).read(4) == b"PAR1"]):
        raise ConfigError(f"{folder} is a folder with no Parquet file in it. Give a file, or a recording.")
    found = functools.partial(ds.dataset, files, partitioning="hive", partition_base_dir=os.path.abspath(folder))
    fields = {field.name: field for schema in (*map(pq.read_schema, files), found().schema) for field in schema}
    return _of_table(found(pa.schema(fields.values())).to_table(), str(folder))  # with columns that only some have


def _of_file(path: Path, archetype: str, known: Headings) -> Sheet:
    data = path.read_bytes()
    for magic, codec in _PACKED.items():
        data = codec.decompress(data) if re.match(magic, data) else data
    if data.startswith(b"PAR1"):
        return _of_parquet(pa.BufferReader(owned(data)), str(path))
    if data.startswith(b"ARROW1"):
        return _of_table(pa.ipc.open_file(owned(data)).read_all(), str(path))
    if vectors.is_vector_file(data):
        return vectors.read_vector_file(path, data, archetype)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ConfigError(f"{path} is a spreadsheet's workbook or a zip archive. Save the sheet as CSV.")
    return CsvFile(data, str(path), known).sheet()


def open_source(source: Any, archetype: str, known: Headings) -> Sheet:
    path = existing(source) if isinstance(source, str | os.PathLike) else None
    try:
        if path is None:
            return _of_object(source, known)
        return _of_folder(path, archetype) if path.is_dir() else _of_file(path, archetype, known)
    except (OSError, ValueError, EOFError, pa.ArrowException, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(". \n")
        remedy = "Check that it is whole, and that you may read it." if path else "Give a table of numbers."
        raise ConfigError(f"Cannot read {path or f'this {type(source).__name__}'}: {cause}. {remedy}") from None
