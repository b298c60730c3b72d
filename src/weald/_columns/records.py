"""Reading records, and a frame's few rows, cell by cell: setting up whole columns would take far longer.

Only plain cells are read here, with the result that a frame gives. A column with others goes the usual way.
"""

import datetime as dt
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from math import nan
from typing import Any

import numpy as np
from scipy.sparse import issparse

from weald._columns.column import (
    BOOLEAN,
    DATE,
    EMPTY,
    MISSING_LABELS,
    NUMBER,
    PERCENT,
    TEXT,
    Column,
    tidy_label,
)
from weald._columns.errors import TableError, warn_of_new_labels
from weald._columns.features.word_scores import Words, count_words
from weald._columns.names import match_columns
from weald._engine.buffers import Array
from weald._text import listed

Record = Mapping[Any, Any]
Reader = Callable[[Any], float | None]  # None for a cell that is not plain

_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})
_ISO_DATE = re.compile(r"[12]\d{3}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?)?", re.ASCII)
_EPOCH = dt.datetime(1970, 1, 1)


_words_of_labels = lru_cache(maxsize=4096)(count_words)  # they recur, and a sparse row is slow to build


def as_records(X: Any) -> Sequence[Record] | None:
    if type(X) is dict:
        return [X]
    if isinstance(X, list | tuple):
        return X if len(X) and isinstance(X[0], Mapping) else None
    return [X] if isinstance(X, Mapping) and not issparse(X) else None  # one of SciPy's formats is a dict


def _is_missing(cell: Any) -> bool:
    return cell is None or (type(cell) in _NUMBERS and cell != cell)


def _if_missing(cell: Any) -> float | None:
    return nan if _is_missing(cell) else None


def _number(cell: Any) -> float | None:
    return cell if type(cell) in _NUMBERS else _if_missing(cell)


def _fraction(column: Column) -> Reader:
    """A larger number may be a percentage without its sign."""
    largest = column.spelling.largest or 1.0
    return lambda cell: None if type(cell) in _NUMBERS and abs(cell) > largest else _number(cell)


def _label(column: Column) -> Reader:
    codes, kinds = column.codes, (str,) if isinstance(column.levels[0], str) else (int, float)
    return lambda cell: codes.get(cell) if type(cell) in kinds and cell == cell else _if_missing(cell)


def _date(column: Column) -> Reader:
    def read(cell: Any) -> float | None:
        if is_text := type(cell) is str and bool(_ISO_DATE.fullmatch(cell)):
            try:
                cell = dt.datetime.fromisoformat(cell)
            except ValueError:
                return None
        elif type(cell) is dt.date:
            cell = dt.datetime.combine(cell, dt.time())
        if not isinstance(cell, dt.datetime) or getattr(cell, "nanosecond", 0) != 0:
            return _if_missing(cell)
        offset = cell.utcoffset()
        if offset is None and column.zone not in (None, "UTC"):
            return None
        since = dt.datetime.combine(cell.date(), cell.time()) - _EPOCH
        if offset is not None and (is_text or column.zone is not None):
            since -= offset
        return since.days * 86_400 + since.seconds + since.microseconds / 1e6

    return read


def _reader(column: Column) -> Reader:
    if column.kind in (EMPTY, TEXT):
        return lambda cell: nan
    if column.levels:
        return _label(column)
    if column.kind in (NUMBER, BOOLEAN):
        return _fraction(column) if column.spelling.unit == PERCENT else _number
    return _date(column) if column.kind == DATE and column.tick == "s" else _if_missing


def _text(cell: Any) -> str:
    if type(cell) is str:
        return tidy_label(cell)
    if _is_missing(cell):
        return ""
    from weald._columns.features.text import text_of_cell

    return text_of_cell(cell)


def _read_column(column: Column, cells: list[Any]) -> Any:
    """New labels are everyday input, so they do without pandas."""
    if column.levels and isinstance(column.levels[0], str) and all(type(cell) is str for cell in cells):
        return [column.respelled_code(cell, cell) for cell in cells]
    from weald._columns.encoding import encode_cells

    return encode_cells(column, cells)


def _read_alone(column: Column, cell: Any, row: int) -> float:
    try:
        return float(_read_column(column, [cell])[0])
    except (TypeError, ValueError) as error:
        error.args = (str(error).replace("in row 0", f"in record {row}"),)
        raise


class RecordReader:
    """For a model's columns. Free text becomes NaN, beside its words."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns, self._readers = columns, list(map(_reader, columns))
        self.names = [column.name for column in columns]
        self._with_words = [at for at, column in enumerate(columns) if column.has_words]

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordReader, (self._columns,)

    def cells_of(self, record: Record) -> list[Any]:
        """In the model's order. Other keys are ignored."""
        try:
            return [record[name] for name in self.names] if type(record) is dict else self._matched(record)
        except KeyError:
            return self._matched(record)

    def _matched(self, record: Record) -> list[Any]:
        if not isinstance(record, Mapping):
            raise ValueError(f"A list of records must hold only records, but has a {type(record).__name__}.")
        if not record:
            raise ValueError(f"A record is empty, but the model needs {listed(map(repr, self.names))}.")
        cells = {str(key): cell for key, cell in record.items()}
        needed = [each.name for each in self._columns if each.kind != EMPTY or each.has_words]
        try:
            keys = match_columns(needed, cells)
        except TableError as error:
            raise ValueError(f"In a record, {error.problem} A missing value is None.") from None
        return [cells[keys[name]] if name in keys else None for name in self.names]

    def read(self, rows: Sequence[Sequence[Any]], are_apart: bool) -> tuple[Array, Words]:
        """Records `are_apart`: they may be different people's, so none has a say in how another is read."""
        numbers = [[read(cell) for read, cell in zip(self._readers, row, strict=True)] for row in rows]
        try:
            table = np.array(numbers, np.float64)
        except OverflowError:
            raise ValueError("A record has a whole number that is too large for a model.") from None
        if any(None in own for own in numbers):  # which has become NaN
            self._read_the_others(rows, numbers, table, are_apart)
        if not self._with_words:
            return table, None
        texts = tuple(tuple(_text(row[at]) for row in rows) for at in self._with_words)
        are_labels = len(rows) == 1 and all(table[0, at] >= 0 for at in self._with_words)
        return table, (_words_of_labels if are_labels else count_words)(texts)

    def _read_the_others(
        self, rows: Sequence[Sequence[Any]], numbers: list[list[Any]], table: Array, are_apart: bool
    ) -> None:
        mostly_new = {}
        for at in sorted({at for own in numbers for at, number in enumerate(own) if number is None}):
            column, cells = self._columns[at], [row[at] for row in rows]
            if are_apart and not column.levels:
                for row in (row for row, own in enumerate(numbers) if own[at] is None):
                    table[row, at] = _read_alone(column, cells[row], row)
            else:
                table[:, at] = _read_column(column, cells)
            if column.levels:
                unknown = [cell for cell, code in zip(cells, table[:, at], strict=True) if code != code]
                new = [cell for cell in unknown if _text(cell) not in MISSING_LABELS]
                if len(new) > len(cells) - len(unknown):
                    mostly_new[column.name] = Counter(new)
        warn_of_new_labels(mostly_new)
