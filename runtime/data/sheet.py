"""The headings and unchecked Arrow columns that every source of `spawn_from` is read into."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


def _from_zero(index: int) -> str:
    return f"row {index} (counting from 0)"


@dataclass(frozen=True)
class Sheet:
    name: str  # as a message calls it
    headings: list[str]
    columns: dict[int, Any]  # Arrow arrays by position: at least those that fill a field
    rows: int
    row_name: Callable[[int], str] = _from_zero
    header_name: str = ""  # where the headings are, in a file that has them in a row
    delimiter: str = ""

    def cell(self, column: int, index: int) -> str:
        return f"{self.name}, {self.row_name(index)}, column '{self.headings[column].strip()}'"

    @property
    def header(self) -> str:
        return f"{self.name}, {self.header_name}" if self.header_name else self.name
