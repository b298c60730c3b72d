"""What our own models neither learn from nor keep: one-off text, and the identifier of a row's group."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from weald._columns.column import EMPTY, ORDERED, Column
from weald._columns.inputs import Inputs
from weald._columns.schema import Schema
from weald._engine.buffers import Array, Matrix
from weald._engine.categories import read_codes

_LONGEST_SCALE = 50  # ordered categories such as sizes or grades, which are no row's own text
_LARGE_PART = 0.05  # of the rows. A label as common as that is no one-off, though a single group has it.


def without_one_off_labels(X: Matrix, inputs: Inputs, groups: Array | None = None) -> tuple[Matrix, Inputs]:
    """Text that only one row has, or one group, becomes missing, as it will be in every row to come."""
    given, kept = X, {}
    for position, n_levels in with_forgettable_labels(inputs).items():
        codes = read_codes(X[:, position], np.array(n_levels))
        if not (recurs := LabelCounts.of(codes, n_levels, groups).recur()).all():
            X = X.copy(order="K") if X is given else X
            X[:, position] = np.append(np.where(recurs, recurs.cumsum() - 1, np.nan), np.nan)[codes]
            kept[position] = recurs
    return X, with_labels(inputs, kept)


def with_forgettable_labels(inputs: Inputs) -> dict[int, int]:
    """Those columns, and their numbers of labels."""
    return {
        position: len(column.levels)
        for position, column in enumerate(inputs.columns)
        if column.levels
        and isinstance(column.levels[0], str)
        and not (column.kind == ORDERED and len(column.levels) <= _LONGEST_SCALE)
    }


def with_labels(inputs: Inputs, kept: dict[int, Array]) -> Inputs:
    """Only those of a mask, in each of some columns."""
    columns = list(inputs.columns)
    for position, mask in kept.items():
        column = columns[position]
        if levels := tuple(compress(column.levels, mask)):
            columns[position] = replace(column, levels=levels)
        else:  # its words may yet recur
            columns[position] = replace(_ignored(column), has_words=column.has_words)
    return replace(inputs, schema=Schema(columns)) if kept else inputs


class LabelCounts(NamedTuple):
    """By label of a column, and last for the missing ones. Those of a table's parts can be joined."""

    n_rows: Array
    group_range: Array | None  # 2 x labels: the least and the greatest number of a group that has it

    @classmethod
    def of(cls, codes: Array, n_levels: int, groups: Array | None) -> "LabelCounts":
        ends = None
        if groups is not None:
            ends = np.array([[np.iinfo(np.int64).max], [np.iinfo(np.int64).min]]).repeat(n_levels + 1, axis=1)
            np.minimum.at(ends[0], codes, groups)
            np.maximum.at(ends[1], codes, groups)
        return cls(np.bincount(codes, minlength=n_levels + 1), ends)

    def joined(self, other: "LabelCounts") -> "LabelCounts":
        ends = None
        if self.group_range is not None and other.group_range is not None:
            both = np.stack([self.group_range, other.group_range])
            ends = np.stack([both[:, 0].min(axis=0), both[:, 1].max(axis=0)])
        return LabelCounts(self.n_rows + other.n_rows, ends)

    def recur(self) -> Array:
        if self.group_range is None:
            return self.n_rows[:-1] > 1
        return (
            (self.group_range[0] < self.group_range[1]) | (self.n_rows > _LARGE_PART * self.n_rows.sum())
        )[:-1]


def without_column(X: Array, inputs: Inputs, names: Iterable[object], position: int) -> tuple[Array, Inputs]:
    """The column stays in its place, and holds nothing."""
    columns, X = list((inputs.schema or Schema.of_numbers(names)).columns), X.copy(order="K")
    columns[position], X[:, position] = _ignored(columns[position]), np.nan
    ranges = (
        None
        if inputs.ranges is None
        else np.where(np.arange(len(columns)) == position, np.nan, inputs.ranges)
    )
    return X, replace(inputs, schema=Schema(columns), ranges=ranges)


def _ignored(column: Column) -> Column:
    return Column(column.name, EMPTY, is_ignored=True)
