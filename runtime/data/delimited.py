"""CSV files: find the header, the delimiter and the first row of data, and cut the rows into cells.

pyarrow reads a regular file. Python's `csv` reads one with uneven rows or with text that must stay as it is, and finds
the line of a row for a message.
"""

import contextlib
import csv
import functools
import io
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tickfence.errors import ConfigError
from .arrow import owned, pa, pa_csv, pc
from .names import BRACKETED, Headings, Sheet
from .text import FALSE, TRUE, tidy

_HEAD_LINES = 128
_END = "\ue000"  # a last line of our own, which a quote that is never closed swallows
_SUMS = re.compile(rb'[\s",;|]*((?:grand |sub)?totals?|sum|summe|gesamt|average|mean):?"? *[,;|\t]', re.IGNORECASE)
_MISSING = re.compile(r"\s*(#?n/?a|null|none|nil|missing)\s*", re.IGNORECASE)
_MATRIX_MARKET = re.compile(rb"\s*%%?MatrixMarket.*\s+(%.*\s+)*.*", re.IGNORECASE)  # up to its line of sizes
_DIGITS = re.compile(r"\s*[+-]?\d[\d.,]*\s*$")
_NUMBER = re.compile(r"\W*(\d(?!/)|nan|inf)", re.IGNORECASE)  # the start of one, however written; 1/s is a unit
_SYMBOLS = r"[kcmu\xb5\u03bc]?[mgsjw]|(kilo)?met(er|re)s?|ft|feet|deg\w*|rad|px|pixels?|h|min|sec\w*|days?|years?|yr"
_UNIT = re.compile(rf"{BRACKETED}|[%°].?|({_SYMBOLS})([/*^ ].*|[23²³])?", re.IGNORECASE)


def _narrowed(data: bytes, name: str) -> bytes:
    """UTF-16 and UTF-32 as UTF-8. They show by a byte-order mark, or else at their first zero byte."""
    is_unmarked = data[:1] < b"\xfe" and data.count(0, 0, 1024) >= 4
    encoding = json.detect_encoding(data[data.find(0) & ~1 :] if is_unmarked else data)
    with contextlib.suppress(UnicodeError):
        data = data if encoding.startswith("utf-8") else data.decode(encoding).encode()
        if data.count(0, 0, 1024) < 4:
            return data.removeprefix("\ufeff".encode()).removesuffix(b"\x1a")
    raise ConfigError(f"{name} is neither text nor Parquet, or it is damaged. Save it again, as CSV or Parquet.")


def _decoded(data: bytes) -> str:
    with contextlib.suppress(UnicodeError):
        return data.decode()
    return data.decode("cp1252", "replace")


def _refuse_matrix_market(data: bytes, name: str, skip_rows: int) -> None:
    """Refuse a Matrix Market file, whose line of sizes looks like an entry, unless `skip_rows` passes over it."""
    if (head := _MATRIX_MARKET.match(data)) and skip_rows < len(head[0].splitlines()):
        raise ConfigError(
            f"{name} is a Matrix Market file, and not a table. Read it with `scipy.io.mmread`, which numbers rows and "
            "columns from 0, and spawn a link for each entry, as docs/links.md shows for a sparse matrix."
        )


class _Row(NamedTuple):
    first: int  # its first line, counting from 0 after `skip_rows`
    end: int  # the line after its last
    delimiter: str
    cells: list[str]


class CsvFile:
    """Finds a file's layout from its first lines, as far as the options leave it open."""

    def __init__(self, data: bytes, name: str, known: Headings) -> None:
        self._data, self._name, self._known, self._options = _narrowed(data, name), name, known, known.options
        self._skip = skip = self._options.skip_rows or 0
        _refuse_matrix_market(self._data, name, skip)
        csv.field_size_limit(max(csv.field_size_limit(), len(self._data)))  # a geometry is one long cell
        lines = list(itertools.islice(re.finditer(rb"[^\r\n]*(\r\n?|\n|$)", self._data), skip, skip + _HEAD_LINES))
        self._lines = [_decoded(line[0]) for line in lines]
        if not "".join(self._lines).strip():
            raise ConfigError(f"{name} is empty{f' after skip_rows={skip}' * bool(skip)}. Give a header and rows.")
        self._header = _Row(0, 0, "", self._options.names) if self._options.names else self._find_header()
        self._headings, self._wanted = self._header.cells, known.wanted(self._header.cells)
        self._width = len(self._headings) - ("" in self._headings[-1:])
        self._name_count = len(self._options.names) or self._width  # a header may end in a delimiter
        kinds = {index: target.field.type for index, target in self._wanted.items()}
        self._verbatim = [index for index, kind in kinds.items() if kind.is_text or kind.is_interned]
        numeric = (index for index, kind in kinds.items() if kind.dtype.kind in "iuf" and not kind.members)
        self._numeric = [index for index in numeric if index not in self._verbatim]
        self._begins_with_a_name = 0 in kinds and kinds[0].is_text and kinds[0].is_interned
        self._first, self._delimiter = self._find_data()
        self._start = lines[self._first - 1].end() if self._first else lines[0].start()

    def _cut(self, first: int, delimiter: str) -> _Row:
        reader = csv.reader(self._lines[first:], delimiter=delimiter, skipinitialspace=True)
        with contextlib.suppress(csv.Error):
            cells = next(reader)
            return _Row(first, first + reader.line_num, delimiter, cells)
        return _Row(first, first + 1, delimiter, [self._lines[first]])

    def _candidates(self) -> Iterator[_Row]:
        """Each line as each delimiter cuts it. Spaces part a header with no other, such as `# x (m) y (m)`."""
        marks = (self._options.delimiter or ",;\t|").strip(" ")
        filled = [line for line, text in enumerate(self._lines) if text.strip()]
        for line in filled if self._options.skip_rows is None else filled[:1]:
            yield from (self._cut(line, mark) for mark in marks)
            if not any(mark in self._lines[line] for mark in marks):
                row = self._cut(line, " ")
                cells = row.cells[1:] if row.cells[0] == "#" else row.cells
                yield row._replace(cells=[cell for cell in cells if not re.fullmatch(BRACKETED, cell)])

    def _find_header(self) -> _Row:
        """The first line that names the most fields; above it may be a title."""
        ranked: list[tuple[tuple[int, ...], _Row]] = []
        header_end = _HEAD_LINES
        for row in self._candidates():
            if row.first >= header_end and sum(bool(_DIGITS.match(cell)) for cell in row.cells) > 1:
                break  # the entities have begun
            words = [cell for cell in row.cells if cell.strip()]
            meanings = [target for cell in words if (target := self._known.meaning(cell, with_unit=True))]
            named, is_prose = len(set(meanings)), row.delimiter == " " and 2 * len(meanings) < len(words)
            exact = sum(bool(self._known.meaning(cell)) for cell in words)
            merit = (0, named > 1, 0, 0) if is_prose or not named else (named, 1, exact, row.delimiter != " ")
            ranked.append(((*merit, -row.first, len(row.cells)), row))
            header_end = min(header_end, row.end) if merit[0] > 1 else header_end
        return max(ranked, key=lambda pair: pair[0])[1]

    def _is_uneven(self, cells: list[str]) -> bool:
        return len(cells) <= max(self._wanted, default=0) or bool("".join(cells[len(self._headings) :]).strip())

    def _data_cells(self, cells: list[str], delimiter: str) -> list[str]:
        """A line's cells; none if it is a comment, which begins with `#` and could not be an entity."""
        line = delimiter.join(cells)
        is_marked = line.startswith("# ") or (line.startswith("#") and len(cells) == 1 < self._width)
        if (
            is_marked
            and "\n" not in line
            and ((0 in self._wanted and not self._begins_with_a_name) or self._is_uneven(cells))
        ):
            return []
        words = line.split() if delimiter == " " and "\t" in line else cells
        return words if len(cells) < len(words) and len(words) in (self._width, self._name_count) else cells

    def _fits(self, cells: list[str]) -> bool:
        """Whether a cut gives a cell for each name, and leaves no two numbers in one."""
        is_whole = len(cells) >= max(self._width, 2) and not any(cells[self._name_count :])
        return is_whole and not any(" " in cells[at].strip() for at in self._numeric if at < self._width)

    def _find_data(self) -> tuple[int, str]:
        """The first line after any comments and units, and its delimiter, which a header parted by spaces may lack."""
        mark = self._options.delimiter or self._header.delimiter
        marks = "" if self._options.delimiter or mark.strip(" ") else "\t ;|," if mark else ";\t|, "
        for line in range(self._header.end, len(self._lines)):
            delimiter = next((each for each in marks if self._fits(self._cut(line, each).cells)), mark or ",")
            cells = self._data_cells(self._cut(line, delimiter).cells, delimiter)
            if re.fullmatch(r"\s*(-\s*-[-\s]*)?", "".join(cells)):  # empty, or a line of dashes
                continue
            texts = [at for at, cell in enumerate(cells) if at in self._numeric and re.search(r"[\w%°]", cell)]
            if not (texts := [at for at in texts if not _NUMBER.match(cells[at])]):
                return line, delimiter
            is_units = any(_UNIT.fullmatch(cells[at].strip()) for at in texts) and not any(map(_NUMBER.match, cells))
            if not (self._header.end and is_units):
                raise self._not_a_number(line, cells, texts)
        return len(self._lines), mark or ","

    def _not_a_number(self, line: int, cells: list[str], texts: list[int]) -> ConfigError:
        """The refusal of a first row with text in the numeric columns `texts`.

        Skipping is advised only for what looks like units or a header, as it would otherwise lose an entity.
        """
        row, cell = self._skip + line + 1, cells[texts[0]]
        is_all_words = not any(_NUMBER.match(each) or _MISSING.fullmatch(each) for each in cells)
        is_header = is_all_words and (len(texts) > 1 or not self._header.end)
        remedy = "Correct or remove the row."
        if self._known.takes_options and (is_header or _UNIT.fullmatch(cell.strip())):
            remedy = f"Correct it or, if the row is not data, give skip_rows={row} and the names as columns=[...]."
        heading = self._headings[texts[0]].strip()
        return ConfigError(f"{self._name}, row {row}, column '{heading}' is {cell!r}, which is not a number. {remedy}")

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty or a comment, with its line."""
        lines = io.StringIO(_decoded(self._data[self._start :]), newline="")
        reader = csv.reader(itertools.chain(lines, [_END]), delimiter=self._delimiter, skipinitialspace=True)
        first = line = self._skip + self._first + 1
        with contextlib.suppress(csv.Error):
            for cells in reader:
                if cells == [_END]:
                    return
                if cells and cells[-1].endswith(_END):
                    break
                if "".join(cells := self._data_cells(cells, self._delimiter)).strip():
                    yield line, cells
                line = first + reader.line_num
        raise ConfigError(f'{self._name}, row {line} opens a quote (") that is not closed. Close or remove it.')

    def _row_name(self, index: int) -> str:
        return f"row {next(itertools.islice(self._records(), index, None))[0]}"

    def _by_arrow(self, types: dict[str, Any], has_quotes: bool) -> list[Any]:
        return pa_csv.read_csv(
            owned(memoryview(self._data)[self._start :]),
            pa_csv.ReadOptions(column_names=[str(index) for index in range(len(self._headings))]),
            pa_csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=has_quotes),
            pa_csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                true_values=[spell(word) for word in TRUE for spell in (str.lower, str.upper, str.title)],
                false_values=[spell(word) for word in FALSE for spell in (str.lower, str.upper, str.title)],
                decimal_point=self._options.decimal or ("," if self._delimiter == ";" else "."),
            ),
        ).columns

    def _by_python(self) -> list[Any]:
        rows = list(self._records())
        for line, cells in rows:
            if self._is_uneven(cells):
                lacking = [self._headings[index].strip() for index in self._wanted if index >= len(cells)]
                options = "; or give `delimiter`, `skip_rows` or `columns`" * self._known.takes_options
                raise ConfigError(
                    f"{self._name}, row {line} {f'ends before column {lacking[0]!r}: it ' if lacking else ''}has "
                    f"{len(cells)} cell{'s' * (len(cells) > 1)} for {self._name_count} names. Correct it, and quote "
                    f"any cell that holds a {self._delimiter!r}{options}."
                )
        quoted = set(re.findall(r'"([^"]*)"', _decoded(self._data[self._start :]))) if self._verbatim else ()
        for (_, cells), index in itertools.product(rows, self._verbatim):  # spaces belong to text only within quotes
            cells[index] = cells[index] if cells[index] in quoted else cells[index].strip()
        return [pa.array([cells[index] for _, cells in rows], pa.large_string()) for index in self._wanted]

    def _columns(self) -> list[Any]:
        if self._verbatim:
            return self._by_python()
        kinds = {str(index): target.field.type.dtype.kind for index, target in self._wanted.items()}
        numbers = {index: {"f": pa.float64(), "b": pa.bool_()}.get(kind, pa.int64()) for index, kind in kinds.items()}
        quotes = self._data.count(b'"', self._start) if self._data.find(b'"', self._start) >= 0 else 0
        # pyarrow takes a quote that is never closed to hold the rest of the file, and keeps a row of bare delimiters.
        for types in () if quotes % 2 else (numbers, dict.fromkeys(numbers, pa.string())):
            with contextlib.suppress(pa.ArrowInvalid):
                columns = self._by_arrow(types, quotes > 0)
                gaps = (pc.is_null(column if types is numbers else tidy(column)) for column in columns)
                may_skip = types is not numbers and self._data.find(b"# ", self._start) >= 0
                return self._by_python() if may_skip or pc.any(functools.reduce(pc.and_, gaps)).as_py() else columns
        return self._by_python()

    def sheet(self) -> Sheet:
        columns = dict(zip(self._wanted, self._columns() if self._wanted else [], strict=True))
        rows = len(next(iter(columns.values()), ()))
        begins_with_a_word = 0 in self._verbatim or (0 in self._wanted and self._wanted[0].field.type.members)
        may_be_summed = rows > 1 and (self._begins_with_a_name or not begins_with_a_word)
        if may_be_summed and (label := _SUMS.match(self._data[-(1 << 18) :].rstrip(b"\r\n\t ,;").splitlines()[-1])):
            raise ConfigError(
                f"{self._name}, {self._row_name(rows - 1)} is labelled '{label[1].decode()}', so it seems to sum up "
                "the others. Remove the row, or label it otherwise if it is an entity."
            )
        header = f", row {self._skip + self._header.first + 1}" if self._header.end else ""
        return Sheet(self._name, self._headings, columns, rows, self._row_name, header, self._delimiter)
