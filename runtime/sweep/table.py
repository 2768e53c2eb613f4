"""A sweep's table. It is replaced whole each time, so it is never torn, and it alone says what is done."""

import contextlib
import csv
import fcntl
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from tickfence.errors import ConfigError, TickfenceError
from ..checkpoint.durable import check_writable, replacing
from .study import Key, Row, Study


def _pyarrow() -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise ConfigError("A Parquet table needs pyarrow. Run: pip install 'tickfence[data]', or use .csv.") from None
    return pyarrow


def _from_text(text: str, kind: type) -> Any:
    return {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)


def _read_csv(file: BinaryIO, columns: dict[str, type]) -> tuple[list[str], list[Row]]:
    csv.field_size_limit(2**30)
    reader = csv.DictReader(io.StringIO(file.read().decode(), newline=""))
    rows = [{name: _from_text(text, columns.get(name, str)) for name, text in row.items() if text} for row in reader]
    return list(reader.fieldnames or ()), rows


def _write_csv(file: BinaryIO, columns: dict[str, type], rows: list[Row]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    file.write(text.getvalue().encode(errors="replace"))


def _read_parquet(file: BinaryIO, _: dict[str, type]) -> tuple[list[str], list[Row]]:
    table = _pyarrow().parquet.ParquetFile(file).read(use_threads=False)
    return table.column_names, [{name: v for name, v in row.items() if v is not None} for row in table.to_pylist()]


def _write_parquet(file: BinaryIO, columns: dict[str, type], rows: list[Row]) -> None:
    arrow = _pyarrow()
    types = {int: arrow.int64(), float: arrow.float64(), bool: arrow.bool_(), str: arrow.string()}
    schema = arrow.schema([(name, types[kind]) for name, kind in columns.items()])
    arrow.parquet.write_table(arrow.Table.from_pylist(rows, schema), file)


_FORMATS = {".csv": (_read_csv, _write_csv), ".parquet": (_read_parquet, _write_parquet)}


@contextlib.contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Check that a table can be written here, and keep a second sweep away from it."""
    if path.suffix.lower() not in _FORMATS:
        raise ConfigError(f"--out {path} must end in .csv or .parquet, which chooses the table's format.")
    if path.suffix.lower() == ".parquet":
        _pyarrow()
    lock = path.with_name(f".{path.name}.lock")
    try:
        check_writable(path)
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise ConfigError(f"Cannot write the table {path}: {error.strerror}. Give another --out.") from None
    with open(descriptor, "rb"):
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"Another sweep is writing {path}. Wait for it, or give another --out.") from None
        except OSError:
            pass  # some cluster file systems have no locks
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)


class ResultTable:
    def __init__(self, path: Path, study: Study, columns: dict[str, type]) -> None:
        self.path, self._study, self._columns = path, study, columns
        self._read, self._write = _FORMATS[path.suffix.lower()]
        self.rows: dict[Key, Row] = {}
        self._ranks = [{cell: rank for rank, cell in enumerate(axis.values)} for axis in study.axes]
        if path.exists() and path.stat().st_size:
            self._load()

    def _refusal(self, reason: str) -> ConfigError:
        return ConfigError(f"{self.path} {reason}. Give another --out, or delete it to start again.")

    def _load(self) -> None:
        study = self._study
        try:
            with open(self.path, "rb") as file:
                names, rows = self._read(file, self._columns)
        except (OSError, ValueError, KeyError, TypeError, csv.Error):
            raise self._refusal("is not a table from a sweep of this model") from None
        if not {"model", "seed", "ticks", "digest"} <= set(names) or not all("seed" in row for row in rows):
            raise self._refusal("is not a table from a sweep")
        for row in rows:
            if str(row.get("model")).rpartition("@")[2] != study.label.rpartition("@")[2]:
                raise self._refusal(f"is from another model or version: {row.get('model')}, not {study.label}")
            if row.get("ticks") != study.ticks:
                raise self._refusal(f"is from other settings: --ticks {row.get('ticks')}, not {study.ticks}")
        if odd := set(names) ^ set(self._columns):
            raise self._refusal(f"is from other settings: only one of it and this sweep has {', '.join(sorted(odd))}")
        for row in rows:
            key = tuple(row.get(name, "") for name in study.key_columns)
            for axis, cell in zip(study.axes, key, strict=False):
                if cell not in axis.values:
                    raise self._refusal(f"is from other settings: it has {axis.column}={cell}, and this sweep does not")
            self.rows[key] = row

    def _place(self, key: Key) -> list[int]:
        return [*(ranks[cell] for ranks, cell in zip(self._ranks, key, strict=False)), key[-1]]

    def write(self) -> None:
        try:
            with replacing(self.path) as file:
                self._write(file, self._columns, [self.rows[key] for key in sorted(self.rows, key=self._place)])
        except OSError as error:
            raise TickfenceError(
                f"Cannot write the table {self.path}: {error.strerror or error}. It keeps the rows that it had: "
                "put that right, and run the sweep again for the rest."
            ) from None
