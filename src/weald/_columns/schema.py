"""The column types that a model learns in training, and holds every later table to.

Numeric input passes through here on every fit, so pandas loads only once a table needs it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from weald._caching import cached_property
from weald._columns.column import BOOLEAN, CATEGORY, DATE, DURATION, EMPTY, NUMBER, PERCENT, Column, Spelling
from weald._columns.errors import warn_of_new_labels
from weald._columns.records import RecordReader
from weald._columns.spellings import has_spellings, spellings_of
from weald._rules import instance, list_of
from weald._saving import Field, Saveable

_PROBE_ROWS = 16


@dataclass
class Schema(Saveable, saved_as="columns"):
    """The columns of a training table, in order."""

    columns: list[Column]
    saved_fields: ClassVar = {"columns": Field("columns", list_of(instance(Column)))}

    @classmethod
    def of_numbers(cls, names: Iterable[object]) -> "Schema":
        return cls([Column(str(name), NUMBER) for name in names])

    @cached_property
    def is_numeric(self) -> bool:
        """Whether a table of numbers needs no encoding."""
        return all(each.kind in (NUMBER, BOOLEAN, EMPTY) and not each.is_ignored for each in self.columns)

    @cached_property
    def _percentages(self) -> list[int]:
        return [index for index, column in enumerate(self.columns) if column.spelling.unit == PERCENT]

    @property
    def n_levels(self) -> NDArray[np.int64] | None:
        """Levels of each unordered categorical column; 0 for the columns that split as numbers."""
        if self.is_numeric:
            return None
        return np.array([len(c.levels) if c.kind == CATEGORY else 0 for c in self.columns], dtype=np.int64)

    @property
    def kinds(self) -> dict[str, str]:
        """The kind of each column by name, as `read_table` takes them."""
        return {column.name: column.kind for column in self.columns}

    @cached_property
    def records(self) -> RecordReader:
        return RecordReader(self.columns)

    @cached_property
    def text_columns(self) -> list[int]:
        """Those whose words are read."""
        return [position for position, column in enumerate(self.columns) if column.has_words]

    def encode(self, X: Any) -> NDArray[np.float64]:
        """X as a column-major float matrix, with NaN for missing values and unseen levels."""
        from weald._columns.encoding import encode_column, new_labels
        from weald._columns.inference import as_frame

        frame, mostly_new = as_frame(X), {}
        matrix = np.empty(frame.shape, order="F")
        for index, (column, (_, values)) in enumerate(zip(self.columns, frame.items(), strict=True)):
            codes = matrix[:, index] = encode_column(column, values)
            if column.levels and 2 * (n_known := np.count_nonzero(codes == codes)) < len(codes):
                counts = new_labels(values, codes)
                if sum(counts.values()) > n_known:
                    mostly_new[column.name] = counts
        warn_of_new_labels(mostly_new)
        return matrix

    def check_spellings(self, X: Any) -> None:
        """Refuse numbers that come parsed, if they show that they were not parsed as in training."""
        if not (self._percentages or has_spellings(X)):
            return
        from weald._columns.encoding import check_fractions, check_spelling
        from weald._columns.inference import as_frame

        spellings = spellings_of(X)
        for column, name in zip(self.columns, X.columns, strict=True) if spellings else ():
            if name in spellings and column.kind == NUMBER:
                check_spelling(column, spellings[name])
        frame = as_frame(X)
        for index in self._percentages:
            if spellings.get(frame.columns[index], Spelling()).unit != PERCENT:
                check_fractions(self.columns[index], frame.iloc[:, index])


def learn_schema(
    X: Any, categorical_features: Any = None, as_sklearn: bool = True, text_features: Any = ()
) -> Schema | None:
    """Learn X's column types. None for plain numbers, and for what is no table: scikit-learn validates those.

    `as_sklearn`, a table that scikit-learn reads as numbers is read so, whatever its types. Dates still get a
    schema: it takes some frames of them as raw ticks, which would change meaning with a later frame's unit.
    `text_features` lists the columns whose words are read. None guesses them.
    """
    is_plain = categorical_features is None and is_plainly_numeric(X) and not _names_any(text_features)
    schema = None if is_plain else _learn_columns(X, categorical_features, as_sklearn, text_features)
    if has_spellings(X):
        schema, spellings = schema or Schema.of_numbers(X.columns), spellings_of(X)
        for column in schema.columns:
            if column.kind in (NUMBER, DATE):
                column.spelling = spellings.get(column.name, column.spelling)
    return schema


def _names_any(features: Any) -> bool:
    return features is not None and np.size(features) > 0


def _learn_columns(X: Any, categorical_features: Any, as_sklearn: bool, text_features: Any) -> Schema | None:
    from weald._columns.features.text import learn_column_with_words
    from weald._columns.inference import (
        UnsupportedValueError,
        as_frame,
        declared_columns,
        is_frame,
        is_table,
        learn_column,
        tick_unit,
    )

    if not is_table(X, categorical_features):
        return None
    frame = as_frame(X)
    declared = declared_columns(frame, categorical_features, named=is_frame(X))
    as_text = declared_columns(frame, text_features, named=is_frame(X), parameter="text_features")
    accepted = not (declared | as_text).any() and (
        is_plainly_numeric(X) or (as_sklearn and _sklearn_accepts(X))
    )
    if accepted and not any(dtype.kind in "mM" for dtype in frame.dtypes):
        return None
    try:
        columns = [
            learn_column_with_words(str(name), values, declared=is_declared, is_asked=is_text)
            if is_text or (text_features is None and not accepted)
            else learn_column(str(name), values, declared=is_declared, as_sklearn=accepted)
            for (name, values), is_declared, is_text in zip(frame.items(), declared, as_text, strict=True)
        ]
    except UnsupportedValueError:
        if is_frame(X) or declared.any():
            raise
        return None
    if accepted:  # count in scikit-learn's ticks, to grow its trees
        columns = [
            replace(column, tick=tick_unit(dtype)) if column.kind in (DATE, DURATION) else column
            for column, dtype in zip(columns, X.dtypes, strict=True)
        ]
    return Schema(columns)


def with_empty_columns(schema: Schema | None, X: Any, names: Iterable[object], is_new: bool) -> Schema | None:
    """A schema of numbers that says which columns of the float array X have no value, nor had any before."""
    if not (schema is None or schema.is_numeric) or not isinstance(X, np.ndarray):
        return schema
    candidates = np.flatnonzero(np.isnan(X[:_PROBE_ROWS]).all(axis=0))
    empty = {index for index in candidates.tolist() if np.isnan(X[:, index]).all()}
    if schema is None and not (empty and is_new):
        return None
    columns = list((schema or Schema.of_numbers(names)).columns)
    for index, column in enumerate(columns):
        if column.kind == EMPTY or (is_new and index in empty):
            columns[index] = replace(column, kind=EMPTY if index in empty else NUMBER)
    return Schema(columns)


def is_plainly_numeric(X: Any) -> bool:
    """Whether X's dtypes alone show that it holds no text, categories or dates."""
    if hasattr(X, "columns") and hasattr(X, "dtypes"):
        return all(map(_is_numeric_dtype, X.dtypes))
    if isinstance(X, list | tuple):
        return _holds_numbers(X)
    return not (isinstance(X, np.ndarray) and X.dtype.kind in "OSUT")


def _holds_numbers(rows: Any) -> bool:
    try:
        return np.asarray(rows).dtype.kind in "biufc"
    except ValueError:  # of uneven lengths, which scikit-learn will refuse
        return True


def _is_numeric_dtype(dtype: Any) -> bool:
    if hasattr(dtype, "is_numeric"):  # polars
        return dtype.is_numeric() or str(dtype) == "Boolean"
    return getattr(dtype, "kind", "O") in "biufc"


def _sklearn_accepts(X: Any) -> bool:
    from sklearn.utils import check_array

    try:
        # Refusing a long table of text is slow, and its first rows nearly always settle the matter.
        for rows in (X[:_PROBE_ROWS] if not hasattr(X, "head") else X.head(_PROBE_ROWS), X):
            check_array(rows, dtype=np.float64, accept_sparse=True, ensure_all_finite=False)
    except (TypeError, ValueError):
        return False
    return True
