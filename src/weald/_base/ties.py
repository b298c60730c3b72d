"""What ties a table's rows together: copies, groups and time, as the user names them or weald finds them."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from weald._base.copies import Copies, find_copies
from weald._base.fingerprints import hash_rows
from weald._base.holdout import HoldOut, number_groups, renumbered
from weald._base.search import (
    Sample,
    find_group_column,
    find_sole_difference,
    find_time_column,
    has_telling_name,
)
from weald._columns.column import CATEGORY, DATE, DURATION, NUMBER, ORDERED, Column
from weald._columns.errors import TableError, TableWarning
from weald._columns.inputs import TableLike
from weald._columns.names import is_named_as_identifier, match_columns
from weald._engine.buffers import Array, Matrix
from weald._engine.targets import Targets

Basis = Literal["random_rows", "new_groups", "later_rows"]
Tie: TypeAlias = Any  # a column's name or a value for each row; None looks for one, and False says none


@dataclass(frozen=True)
class Ties:
    groups: Array | None = None  # by row, numbered from 0
    time: Array | None = None  # by row, its rank
    copies: Copies | None = None
    group_column: str | None = None
    time_column: str | None = None
    sole_difference: str | None = (
        None  # the one column in which a group's rows differ, if that is what ties them
    )
    found: tuple[str, ...] = ()  # of "groups" and "time", those that were not given
    identifier: int | None = None  # the position of a column that says only which group a row is in

    @property
    def basis(self) -> Basis:
        if self.time is not None:
            return "later_rows"
        return "random_rows" if self.groups is None else "new_groups"

    @property
    def units(self) -> Array | None:
        """The groups for a `HoldOut`. Copies already share their group and their time."""
        return self.sources if self.time is None else self.groups

    @property
    def sources(self) -> Array | None:
        """By row, the one thing that it and perhaps other rows are about."""
        return self.copies.groups if self.groups is None and self.copies is not None else self.groups

    @property
    def are_none(self) -> bool:
        return self.groups is None and self.time is None and self.copies is None

    def holdout(self, targets: Targets) -> HoldOut:
        strata = targets.values[:, 0] if targets.n_classes else np.zeros(len(targets.values), np.uint8)
        return HoldOut(strata, self.units, self.time)

    def without_copies(self, rows: Array) -> Array:
        """Those of some held-out rows that are to be scored."""
        return rows if self.copies is None else rows[self.copies.counts[rows] > 0]

    def fit_arguments(self, rows: Array) -> dict[str, Tie]:
        """What tells one of our own models of the ties among some rows."""
        groups, time = (
            each[rows] if each is not None and np.ptp(each[rows]) else False
            for each in (self.groups, self.time)
        )
        is_named = groups is not False and self.identifier is not None
        return {"groups": self.group_column if is_named else groups, "time": time}

    def findings(self) -> list[str]:
        """What was found, in words, and how to overrule it."""
        lines = []
        if self.sole_difference is not None:
            lines.append(
                f"Many rows differ from another only in {self.sole_difference!r}, so they are held out "
                "together. If the rows to come will be as like them, pass groups=False."
            )
        elif "groups" in self.found:
            unused = "" if self.identifier is None else ", and the column is not learned from"
            lines.append(
                f"Rows with the same {self.group_column!r} go together, so they are held out together"
                f"{unused}. If the rows to come will have the same values, pass groups=False."
            )
        if "time" in self.found:
            lines.append(
                f"The rows run along {self.time_column!r}, so later rows are held out. "
                f"If the rows to come will be from the same period, pass time=False."
            )
        return lines

    def warn(self, prefix: str = "") -> None:
        """From the function that a public one calls, or from a decorated `fit`."""
        for line in self.findings():
            warnings.warn(prefix + line, TableWarning, stacklevel=4)


def find_ties(
    X: TableLike,
    table: Matrix,
    columns: Sequence[Column],
    targets: Targets,
    groups: Tie,
    time: Tie,
    looks_for_copies: bool = True,
) -> Ties:
    """`table` is X as numbers. `columns` describes it, or is empty if none is to be searched."""
    found, differing = [], None
    group_at, time_at = _position(X, columns, groups, "groups"), _position(X, columns, time, "time")
    if columns and looks_for_copies:
        table = _without_row_names(table, columns)
    if columns and (groups is None or time is None):
        distinct = np.unique(hash_rows(table, targets.values), return_index=True)[1]
        sample = Sample(table, columns, targets, np.sort(distinct))
        if time is None and (time_at := find_time_column(table, columns, sample)) is not None:
            found.append("time")
        # Rows that run along time, such as each shop's weeks, will go on to later ones of the same groups.
        has_time = time_at is not None or not (time is None or time is False)
        if groups is None and (group_at := find_group_column(sample, columns, has_time)) is not None:
            found.append("groups")
        elif (
            groups is None
            and not has_time
            and (differing := find_sole_difference(sample, columns)) is not None
        ):
            found.append("groups")
            groups = renumbered(hash_rows(np.delete(table, differing, axis=1), targets.values))

    n_rows = table.shape[0]
    if group_at is not None:
        groups = _filled(_cells(X, group_at))
    numbers = None if groups is False else number_groups(groups, n_rows)
    ranks = None
    if time_at is not None:
        ranks = _rank_times(_cells(X, time_at), n_rows, columns[time_at])
    elif not (time is None or time is False):
        ranks = _rank_times(time, n_rows)
    group = None if group_at is None else columns[group_at]
    is_input = group and "groups" in found and group.kind != CATEGORY and not has_telling_name(group)
    labels_of_rows = [each for each in (numbers, ranks) if each is not None]
    return Ties(
        groups=numbers,
        time=ranks,
        copies=find_copies(table, targets, labels_of_rows) if looks_for_copies else None,
        group_column=None if group is None else group.name,
        time_column=None if time_at is None else columns[time_at].name,
        sole_difference=None if differing is None else columns[differing].name,
        found=tuple(found),
        identifier=None if is_input else group_at,
    )


def _without_row_names(table: Array, columns: Sequence[Column]) -> Array:
    """Copies may have been given a name or number each, and are copies still."""
    positions = [
        position
        for position, column in enumerate(columns)
        if (len(column.levels) == len(table) and not column.has_words)
        or (is_named_as_identifier(column.name) and len(np.unique(table[:, position])) == len(table))
    ]
    if not positions or len(positions) == len(columns):
        return table
    table = table.copy(order="K")
    table[:, positions] = np.nan
    return table


def _position(X: TableLike, columns: Sequence[Column], tie: Tie, argument: str) -> int | None:
    """Of the column that an argument names. None if it is no name."""
    if tie is None or tie is False or np.ndim(tie) or not isinstance(tie, Hashable):
        return None
    if tie is True or not hasattr(X, "columns"):
        wanted = "the name of a column of X, " if hasattr(X, "columns") else ""
        raise ValueError(f"{argument} must be {wanted}a value for each row, None or False, not {tie!r}.")
    names = [column.name for column in columns]
    try:
        return names.index(match_columns([str(tie)], names)[str(tie)])
    except TableError as error:
        raise error.within(argument) from None


def _cells(X: TableLike, position: int) -> Any:
    """As the user gave them: float32 would merge long identifiers, and moments seconds apart."""
    from weald._columns.inference import as_frame

    return as_frame(X).iloc[:, position]


def _filled(cells: Any) -> Array:
    """A row without an identifier is a group of its own."""
    numbers = cells.factorize()[0]
    return np.where(numbers < 0, -1 - np.arange(len(numbers)), numbers)


def _rank_times(times: Any, n_rows: int, column: Column | None = None) -> Array:
    """Each row's place among the distinct times. A row without one counts as the earliest."""
    import pandas as pd

    from weald._columns.encoding import encode_column
    from weald._columns.inference import learn_column

    if np.shape(times) != (n_rows,):
        raise ValueError(f"time must give a time for each of {n_rows} rows, but has shape {np.shape(times)}.")
    cells = pd.Series(times.to_pandas() if hasattr(times, "to_pandas") else times)
    column = column or learn_column("time", cells)
    if column.kind == CATEGORY:
        column = learn_column(column.name, cells.astype(object))
    if column.kind not in (NUMBER, DATE, DURATION, ORDERED):
        held = f"labels such as {column.levels[0]!r}" if column.levels else "no such values"
        raise ValueError(f"time must hold dates, numbers or ordered categories, but it has {held}.")
    ranks = renumbered(np.nan_to_num(encode_column(column, cells), nan=-np.inf))
    if not ranks.any():
        raise ValueError("time has the same value in every row, so no row is later than another.")
    return ranks
