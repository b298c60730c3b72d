"""What the readers of all formats share: the request, a block of rows, and errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

TEXT = "text"  # beside a schema's kinds: cells exactly as written, for identifiers


class TableError(ValueError):
    """A file cannot be read as a table. `option` names the argument that would settle it, if one does."""

    def __init__(self, problem: str, option: str | None = None, usage: str | None = None) -> None:
        super().__init__(problem, option, usage)
        self.problem, self.option, self.usage = problem, option, usage

    def __str__(self) -> str:
        return f"{self.problem} Pass {self.usage}." if self.usage else self.problem

    def within(self, place: object) -> "TableError":
        """The same error, with the file or column that it is about."""
        return TableError(f"{place}: {self.problem}", self.option, self.usage)


class TableWarning(UserWarning):
    """A table was read, but holds something that its owner should look at."""


@dataclass(frozen=True)
class Stretch:
    """Consecutive row groups of one Parquet file, which can be read apart from the rest of their table."""

    part: str | None  # the file within a folder
    partition: Mapping[str, pa.Scalar]  # the columns that its folders' names give it
    row_groups: Sequence[int] | None = None  # None for all
    rows_before_in_file: int = 0
    rows_before: int = 0
    n_rows: int = 0


@dataclass(frozen=True)
class Request:
    """The arguments of `read_table`."""

    columns: Sequence[str] | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)
    header: bool | None = None
    skip_rows: int = 0
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    whole: bool = False  # the caller keeps every block, so there is no need to stream
    stretch: Stretch | None = None  # read only this

    @property
    def wanted(self) -> list[str]:
        """The names that the file must have."""
        return list(dict.fromkeys([*(self.columns or ()), *self.kinds]))


@dataclass
class Block:
    """Consecutive rows of a file."""

    cells: pa.Table
    rows: NDArray[np.int64]  # each row's number as a spreadsheet shows it, for messages
    typed: bool = False  # the format stores types, so its text is text
    decimal: str | None = None  # the decimal mark that the file as a whole suggests
    spare: frozenset[str] = frozenset()  # unnamed columns, to be left out if empty
    part: str | None = None  # the file within a folder

    @classmethod
    def of_typed(cls, cells: pa.Table, start: int = 0, part: str | None = None) -> "Block":
        """Rows of a format that stores types, after `start` earlier ones."""
        return cls(cells, np.arange(len(cells)) + start + 1, typed=True, part=part)
