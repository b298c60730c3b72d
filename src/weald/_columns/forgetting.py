"""What our own models neither learn from nor keep: one-off text, and the identifier of a row's group."""

from collections.abc import Iterable
from dataclasses import replace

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
    if inputs.schema is None or inputs.is_numeric:
        return X, inputs
    columns, given = list(inputs.schema.columns), X
    for position, column in enumerate(columns):
        is_scale = column.kind == ORDERED and len(column.levels) <= _LONGEST_SCALE
        if is_scale or not (column.levels and isinstance(column.levels[0], str)):
            continue
        codes = read_codes(X[:, position], np.array(len(column.levels)))
        if not (recurs := _recurs(codes, len(column.levels), groups)).all():
            X = X.copy(order="K") if X is given else X
            X[:, position] = np.append(np.where(recurs, recurs.cumsum() - 1, np.nan), np.nan)[codes]
            levels = tuple(level for level, is_kept in zip(column.levels, recurs, strict=True) if is_kept)
            if levels:
                columns[position] = replace(column, levels=levels)
            else:  # its words may yet recur
                columns[position] = replace(_ignored(column), has_words=column.has_words)
    return X, replace(inputs, schema=Schema(columns))


def _recurs(codes: Array, n_levels: int, groups: Array | None) -> Array:
    counts = np.bincount(codes, minlength=n_levels + 1)
    if groups is None:
        return counts[:n_levels] > 1
    any_group = np.zeros(n_levels + 1, np.intp)
    any_group[codes] = groups
    in_several = np.bincount(codes, groups != any_group[codes], n_levels + 1) > 0
    return (in_several | (counts > _LARGE_PART * len(codes)))[:n_levels]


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
