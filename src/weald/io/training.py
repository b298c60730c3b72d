"""From a file to rows that a model can learn from: the target, its task and the columns to use."""

import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from weald._base.metrics import Task
from weald._columns import roles
from weald._columns.column import PERCENT, UNKNOWN_SPELLING, Column, Spelling
from weald._columns.features.text import is_free_text
from weald._columns.inference import column_of_text
from weald._columns.names import match_columns
from weald._columns.parser import likely_kinds
from weald._columns.spellings import note_spellings, spellings_of
from weald._engine.buffers import LARGEST_FLOAT32, Array
from weald._text import counted, listed
from weald.io.row_columns import NO_ROW_COLUMNS, RowColumns, RowValues
from weald.io.tables import TableError, TableWarning, read_table
from weald.io.tables.base import ReadOptions, position_name

Kinds = dict[str, str | Column]
_PROBE_ROWS = 1000


class OptionError(ValueError):
    """A message around the name of an argument, which a caller with other names for them can replace."""

    def __init__(self, before: str, option: str, after: str = ".") -> None:
        super().__init__(before, option, after)

    def __str__(self) -> str:
        return "".join(self.args)


@dataclass
class TargetColumn:
    task: Task
    values: Array  # of the rows that have one
    present: Array  # for each row of the table
    spelling: Spelling = UNKNOWN_SPELLING


def in_own_unit(amounts: Array, spelling: Spelling) -> Array:
    """A target written 8.9% is learned and predicted as 8.9. Multiplying would give 8.899999999999999."""
    if spelling.unit != PERCENT:
        return amounts
    distinct, positions = np.unique(amounts, return_inverse=True)
    return np.array([float(Decimal(repr(each)).scaleb(2)) for each in distinct.tolist()])[positions]


def kind_of_target(task: Task | None) -> str:
    """What to ask `read_table` for. Labels keep their spelling, so that "007" is predicted as "007"."""
    return "number" if task == "regression" else "category"


def read_target(
    cells: pd.Series, task: Task | None, path: Path, reading: ReadOptions | None, others: Kinds | None = None
) -> TargetColumn:
    """`cells` were read as `kind_of_target(task)`. Without `reading`, their types are the file's own."""
    typed = _typed(cells, task, path, reading, others or {})
    present, spellings = typed.notna().to_numpy(), spellings_of(typed.to_frame())
    if not present.any():
        raise ValueError(f"{path}: the target column {cells.name!r} is empty.")
    cells, typed, about = cells[present], typed[present], f"{path}: the target {cells.name!r}"
    if task is None and typed.dtype.kind == "O" and typed.nunique() > max(roles.MOST_CODES, len(cells) / 2):
        problem = f"{about} has {typed.nunique():,} different labels in {len(cells):,} rows."
        raise OptionError(f"{problem} If they really are classes, pass ", "task", " classification.")
    if typed.dtype.kind in "mM" and task is None:
        raise OptionError(f"{about} holds dates. For classes, pass ", "task", " classification.")
    task = task or ("regression" if roles.are_amounts(typed) else "classification")
    if task == "classification":
        return TargetColumn(task, roles.class_labels(cells, typed), present)
    amounts = typed.to_numpy(np.float64)
    if not np.isfinite(amounts).all():
        row = typed.index[np.isfinite(amounts).argmin()] + 1
        raise ValueError(f"{about} is infinite in data row {row}.")
    return TargetColumn(
        task, amounts, present, _as_seen(spellings.get(str(cells.name), UNKNOWN_SPELLING), typed)
    )


def _as_seen(spelling: Spelling, values: pd.Series) -> Spelling:
    """A file may store 0.125 for the 12.5% that its owner sees. Numbers mostly above 1 are no such."""
    if spelling.unit is not None or values.dtype.kind not in "iuf":
        return spelling
    sizes = values.abs()
    return replace(spelling, unit="") if 2 * (sizes > 1).sum() > (sizes > 0).sum() else spelling


def _typed(
    cells: pd.Series, task: Task | None, path: Path, reading: ReadOptions | None, others: Kinds
) -> pd.Series:
    """The cells as the reader would type them unasked: among numbers, "NA" is missing and "1.0" is 1."""
    if not pd.api.types.is_string_dtype(cells.dtype):
        return cells
    positions, labels = pd.factorize(cells)
    if all(map(roles.WHOLE_NUMBER.fullmatch, labels)):  # spares the commonest case a second reading
        return pd.Series(pd.array([*map(int, labels), None], "Int64")[positions], cells.index)
    if reading is None:
        return cells
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Row ", TableWarning)  # the first reading said it
            # The other columns that were asked for lead to the same sheet.
            kinds = {name: kind for name, kind in others.items() if name != cells.name}
            read = partial(read_table, path, columns=[str(cells.name)], **vars(reading))
            table = read(kinds=kinds)
            if parsed := _values_stored_as_text(table, {}, reading):
                table = read(kinds=kinds | parsed)
            return table.iloc[:, 0]
    except TableError as error:
        if task == "classification":
            return cells
        if error.option == "kinds":
            raise OptionError(f"{error.problem} If it does, pass ", "task", " classification.") from None
        raise


@dataclass
class TrainingTable:
    X: pd.DataFrame
    y: Array
    task: Task
    left_out: dict[str, str]  # the reason, by column
    n_without_target: int
    by_row: RowValues = field(default_factory=RowValues)
    target_spelling: Spelling = UNKNOWN_SPELLING
    texts: tuple[str, ...] = ()  # the columns of free text

    def __post_init__(self) -> None:
        # Of the whole table, as is the above. If X and y are a sample, whoever reads all rows sets them.
        self.n_rows, self.target_counts = len(self.y), pd.Series(self.y).value_counts(sort=False)

    def label_columns(self) -> list[str]:
        """Estimators must be told, or they take a table whose labels are all digits for numbers."""
        return [
            name for name, values in self.X.items() if roles.holds_labels(values) and name not in self.texts
        ]

    def with_labels_by_dtype(self) -> pd.DataFrame:
        """X for `categorical_features="from_dtype"`, which would ignore a categorical's order."""
        X = self.X.astype(dict.fromkeys(self.label_columns(), "category"))
        for name, values in X.select_dtypes("category").items():
            if values.cat.ordered:
                X[name] = values.cat.codes.where(values.notna())
        return X

    def leave_out(self, position: int, reason: str) -> None:
        name, spellings = self.X.columns[position], spellings_of(self.X)
        self.X, self.left_out = self.X.drop(columns=name), self.left_out | {name: reason}
        note_spellings(self.X, {each: spellings[each] for each in self.X if each in spellings})

    def omissions(self) -> list[str]:
        lines = []
        if self.left_out:
            columns = listed(f"{name} ({reason})" for name, reason in self.left_out.items())
            lines.append(f"Left out {counted(len(self.left_out), 'column')}: {columns}.")
        if self.texts:
            lines.append(f"Read as free text: {listed(self.texts)}.")
        if self.n_without_target:
            lines.append(f"Left out {counted(self.n_without_target, 'row')} with no target.")
        return lines


def read_training_table(
    path: Path,
    target: str,
    task: Task | None,
    reading: ReadOptions,
    *,
    ignore: Iterable[str] | None = None,
    keep: Iterable[str] | None = None,
    categories: Iterable[str] | None = None,
    texts: Iterable[str] | None = None,
    reads_text: bool = False,
    row_columns: RowColumns = NO_ROW_COLUMNS,
    sample: Callable[[Kinds], pd.DataFrame] | None = None,
) -> TrainingTable:
    """`sample` stands in for the reader: given the kinds, it returns some rows of a Parquet table.

    Free text is left out unless the model `reads_text`. `texts` names columns of it, in place of a guess.
    """
    ignore, texts, categories = list(ignore or ()), list(texts or ()), list(categories or ())
    keep = [*(keep or ()), *texts]
    unused = dict.fromkeys(ignore, "ignored") | row_columns.unused
    if target in (*unused, *keep, *categories, *row_columns.kinds):
        raise ValueError(f"{target!r} is the target, so no other option can name it.")
    # Any column can be read as labels, even one of lists.
    kinds: Kinds = dict.fromkeys([*categories, *ignore, *texts], "category")
    kinds = {name: kind for name, kind in (kinds | row_columns.kinds).items() if kind}
    kinds[target] = kind_of_target(task)
    reader = sample or (lambda kinds: read_table(path, kinds=kinds, **vars(reading)))

    def read(kinds: Kinds) -> pd.DataFrame:
        named: dict[str, Any] = dict.fromkeys(
            [*keep, *row_columns.kinds]
        )  # a stored index is read only if it is named
        return reader(named | kinds)

    X = read(kinds)
    if parsed := _values_stored_as_text(X, kinds, reading):
        X = read(kinds | parsed)
    spellings = spellings_of(X)
    column = read_target(X.pop(target), task, path, None if sample else reading, kinds)
    if column.task == "classification" and (column.values == column.values[0]).all():
        raise ValueError(f"{path}: the target {target!r} has only one value, so there is nothing to learn.")

    try:
        kept = {*match_columns(keep, X.columns).values(), *categories}
    except TableError as error:
        raise error.within(path) from None
    # pandas and R write their row numbers first, under no name, and keep them when rows are sampled.
    has_header = not all(re.fullmatch(r"column_\d+", name) for name in (*X.columns, target))
    aliases = {position_name(0): "index"} if has_header else {}
    guesses_text = reads_text and not texts
    reasons = {
        name: roles.why_useless(aliases.get(name, name), X[name], guesses_text)
        for name in X
        if name not in kept
    }
    left_out = {name: reason for name, reason in reasons.items() if reason} | unused
    X = X if column.present.all() else X[column.present]
    by_row, X = row_columns.values(X, path), X.drop(columns=list(left_out))
    y, n_without_target = in_own_unit(column.values, column.spelling), int((~column.present).sum())
    table = TrainingTable(X, y, column.task, left_out, n_without_target, by_row, column.spelling)
    if not X.shape[1]:
        problem = f"{path}: there is no column to learn from. {' '.join(table.omissions())}"
        raise OptionError(f"{problem} ", "keep", " keeps one.") if left_out != unused else ValueError(problem)
    table.X = X.astype({name: "category" for name in categories if name in X})
    if guesses_text:
        table.texts = tuple(name for name, cells in table.X.items() if is_free_text(cells))
    else:
        table.texts = tuple(match_columns(texts, X.columns).values())
    note_spellings(table.X, {name: _as_seen(spellings.get(name, UNKNOWN_SPELLING), X[name]) for name in X})
    refuse_infinities(table.X, path)
    return table


def _values_stored_as_text(X: pd.DataFrame, settled: Kinds, reading: ReadOptions) -> Kinds:
    """A format with types, such as Parquet, may yet hold dates or numbers as text."""
    found: Kinds = {}
    for name, cells in X.items():
        is_text = not isinstance(cells.dtype, pd.CategoricalDtype) and roles.holds_labels(cells)
        if (
            is_text
            and name not in settled
            and likely_kinds(cells.iloc[:_PROBE_ROWS].dropna().unique().tolist())
        ):
            positions, texts = pd.factorize(cells)
            options = {"decimal": reading.decimal, "day_first": reading.day_first}
            if column := column_of_text(name, texts.tolist(), positions, **options):
                found[name] = column
    return found


def refuse_infinities(X: pd.DataFrame, path: Path) -> None:
    """The estimators refuse them too, but cannot say where they are."""
    floats = X.select_dtypes("floating")
    too_large = np.abs(floats.to_numpy(np.float64, na_value=np.nan)) > LARGEST_FLOAT32
    if too_large.any():
        row, column = np.argwhere(too_large)[0]
        raise ValueError(
            f"{path}: column {floats.columns[column]!r} has {floats.iat[row, column]} in data row "
            f"{floats.index[row] + 1}, which is too large for a model. Correct or empty that cell."
        )


def shared_task(tables: dict[str, TrainingTable]) -> Task:
    examples = {table.task: name for name, table in tables.items()}
    if not examples:
        raise ValueError("Name at least one table.")
    if len(examples) > 1:
        found = " and ".join(f"{name} for {task}" for task, name in examples.items())
        problem = f"The tables are for different tasks: {found}."
        raise OptionError(f"{problem} Compare them apart, or pass ", "task")
    return next(iter(examples))
