"""CSV files: find the encoding, the delimiter and the header, and cut the rest into cells.

pyarrow reads a regular file, straight into numbers if it can. Python's `csv` reads one with uneven
rows, and finds the line of a row for a message.
"""

import codecs
import contextlib
import csv
import functools
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tickfence.errors import ConfigError
from .arrow import pa, pa_csv, pc
from .names import Destination, Headings, Sheet
from .text import FALSE, TRUE, tidy

_DELIMITERS = ",;\t| "
_HEAD_BYTES, _HEAD_LINES = 1 << 18, 100
_END = "\ue000"  # a last line of our own, which a quote that is never closed swallows
_SUMS = re.compile(rb'[\s",;|]*((?:grand |sub)?totals?|sum|summe|gesamt|average|mean):?"? *[,;|\t]', re.IGNORECASE)
_DIGITS = re.compile(r"\s*[+-]?\d[\d.,]*\s*")
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def _narrowed(data: bytes, name: str) -> bytes:
    """UTF-16 and UTF-32 as UTF-8. Without a byte-order mark, UTF-16 shows by the zero in every other byte."""
    encoding = next((encoding for mark, encoding in _MARKS.items() if data.startswith(mark)), None)
    even, odd = data[0:1024:2], data[1:1024:2]
    if not encoding and (2 * even.count(0) > len(even)) != (2 * odd.count(0) > len(odd)):
        encoding = "utf-16-le" if odd.count(0) > even.count(0) else "utf-16-be"
    with contextlib.suppress(UnicodeError):
        data = data.decode(encoding).encode() if encoding else data
        if data.count(0, 0, 1024) < 4:
            return data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")
    raise ConfigError(f"{name} is neither text nor Parquet, or it is damaged. Save it again, as CSV or Parquet.")


def _decoded(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeError:
        return data.decode("cp1252", "replace")


@dataclass(frozen=True)
class _Header:
    line: int
    end: int  # the offset of the line after it
    delimiter: str
    headings: list[str]


def _candidates(data: bytes) -> Iterator[_Header]:
    """Each of the first lines, as each delimiter cuts it."""
    lines = data[:_HEAD_BYTES].splitlines(keepends=True)[:_HEAD_LINES]
    texts, ends = list(map(_decoded, lines)), list(itertools.accumulate(map(len, lines)))
    for first, text in enumerate(texts):
        for delimiter in _DELIMITERS if text.strip() else "":
            if delimiter == " " and any(other in text for other in _DELIMITERS[:-1]):
                continue
            reader = csv.reader(texts[first:], delimiter=delimiter, skipinitialspace=True)
            with contextlib.suppress(csv.Error):
                cells = next(reader)
                cells = cells[1:] if delimiter == " " and cells[0] == "#" else cells  # as numpy.savetxt writes it
                yield _Header(first + 1, ends[first + reader.line_num - 1], delimiter, cells)


def _find_header(data: bytes, name: str, known: Headings) -> _Header:
    """The first line that names the most fields; above it may be a title."""

    def merit(header: _Header) -> tuple[int, float]:
        named = [target for cell in header.headings if not cell[:1].isdigit() and (target := known.meaning(cell))]
        filled = sum(bool(cell.strip()) for cell in header.headings)
        is_prose = header.delimiter == " " and 2 * len(named) < filled
        return (0, 0) if is_prose or not named else (len(set(named)), header.delimiter != " ")

    candidates = list(_candidates(data))
    if not candidates:
        raise ConfigError(f"{name} is empty. It needs a row of column names, and then a row for each entity.")
    first = next((header for header in candidates if merit(header)[0] > 1), None)
    for row in candidates:
        if first and row.line > first.line and sum(bool(_DIGITS.fullmatch(cell)) for cell in row.headings) > 1:
            candidates = [header for header in candidates if header.line < row.line]  # the entities have begun
            break
    best = max(candidates, key=merit)
    if merit(best)[0]:
        return best
    return max((header for header in candidates if header.line == best.line), key=lambda header: len(header.headings))


class _Body:
    """The rows below the header."""

    def __init__(self, data: bytes, name: str, header: _Header, wanted: dict[int, Destination]) -> None:
        self._data, self._name, self._header, self._wanted = data, name, header, wanted
        self._has_quotes = data.find(b'"', header.end) >= 0

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty, with its line."""
        text, header = _decoded(self._data[self._header.end :]), self._header
        lines = itertools.chain(io.StringIO(text, newline=""), [_END])
        reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True)
        first = line = len(self._data[: header.end].splitlines()) + 1
        with contextlib.suppress(csv.Error):
            for cells in reader:
                if cells == [_END]:
                    return
                if cells and cells[-1].endswith(_END):
                    break
                if "".join(cells).strip():
                    yield line, cells
                line = first + reader.line_num
        raise ConfigError(f'{self._name}, row {line} opens a quote (") that is not closed. Close or remove it.')

    def row_name(self, index: int) -> str:
        return f"row {next(itertools.islice(self._records(), index, None))[0]}"

    def _by_arrow(self, types: dict[int, Any]) -> dict[int, Any]:
        header, positions = self._header, [str(index) for index in range(len(self._header.headings))]
        table = pa_csv.read_csv(
            pa.py_buffer(self._data)[header.end :],
            pa_csv.ReadOptions(column_names=positions),
            pa_csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=self._has_quotes),
            pa_csv.ConvertOptions(
                column_types={str(index): kind for index, kind in types.items()},
                include_columns=[str(index) for index in types],
                null_values=[""],
                true_values=_in_any_case(TRUE),
                false_values=_in_any_case(FALSE),
                decimal_point="," if header.delimiter == ";" else ".",
            ),
        )
        return dict(zip(types, table.columns, strict=True))

    def _by_python(self) -> dict[int, Any]:
        headings = self._header.headings
        columns: dict[int, list[str]] = {index: [] for index in self._wanted}
        for line, cells in self._records():
            if len(cells) > len(headings) and "".join(cells[len(headings) :]).strip():
                raise ConfigError(
                    f"{self._name}, row {line} has {len(cells)} cells, and the header has {len(headings)}: column "
                    f"{len(headings) + 1} has no name. Quote any cell that holds a {self._header.delimiter!r}."
                )
            for index, column in columns.items():
                if index >= len(cells):
                    raise ConfigError(
                        f"{self._name}, row {line} ends before column '{headings[index].strip()}': it has {len(cells)} "
                        f"of the header's {len(headings)} cells. Complete the row, or remove it."
                    )
                column.append(cells[index])
        return {index: pa.chunked_array([pa.array(column, pa.large_string())]) for index, column in columns.items()}

    def columns(self) -> dict[int, Any]:
        numbers = {index: _arrow_type(target) for index, target in self._wanted.items()}
        # pyarrow takes a quote that is never closed to hold the rest of the file, and says nothing.
        if not (self._has_quotes and self._data.count(b'"', self._header.end) % 2):
            for types in (numbers, dict.fromkeys(numbers, pa.string())):
                with contextlib.suppress(pa.ArrowInvalid):
                    columns = self._by_arrow(types)
                    if not _may_have_empty_row([tidy(c) if c.type == pa.string() else c for c in columns.values()]):
                        return columns
                    break
        return self._by_python()


def _may_have_empty_row(columns: list[Any]) -> bool:
    if not all(column.null_count for column in columns):
        return False
    return pc.any(functools.reduce(pc.and_, map(pc.is_null, columns))).as_py()


def _in_any_case(words: tuple[str, ...]) -> list[str]:
    return [spelling for word in words for spelling in {word, word.upper(), word.title()}]


def _arrow_type(target: Destination) -> Any:
    return {"f": pa.float64(), "b": pa.bool_()}.get(target.field.type.dtype.kind, pa.int64())


def read_delimited(data: bytes, name: str, known: Headings) -> Sheet:
    data = _narrowed(data, name)
    header = _find_header(data, name, known)
    wanted = known.wanted(header.headings)
    body = _Body(data, name, header, wanted)
    columns = body.columns() if wanted else {}
    rows = len(next(iter(columns.values()), ()))
    if rows > 1 and (label := _SUMS.match(data[-_HEAD_BYTES:].rstrip(b"\r\n\t ,;").splitlines()[-1])):
        raise ConfigError(
            f"{name}, {body.row_name(rows - 1)} is labelled '{label[1].decode()}', so it seems to sum up the others. "
            "Remove the row, or label it otherwise if it is an entity."
        )
    return Sheet(name, header.headings, columns, rows, body.row_name, f"row {header.line}", header.delimiter)
