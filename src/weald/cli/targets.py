"""A table's target column: whether it holds classes or amounts, and its values."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from weald._engine.buffers import Array
from weald.cli.options import Reading
from weald.io.tables import TableError, TableWarning, read_table

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # spelled as Python would print it
_FEW_CLASSES = 10
_MOST_CODES = 100
_RAREST_CODE = 0.25  # of an even share


@dataclass
class TargetColumn:
    task: str
    values: Array  # of the rows that have one
    present: Array  # for each row of the table


def kind_of_target(task: str | None) -> str:
    """What to ask `read_table` for. Labels keep their spelling, so that "007" is predicted as "007"."""
    return "number" if task == "regression" else "category"


def understand_target(
    cells: pd.Series, task: str | None, path: Path, reading: Reading | None
) -> TargetColumn:
    """`cells` were read as `kind_of_target(task)`. Without `reading`, their types are the file's own."""
    meanings = _meanings(cells, task, path, reading)
    present = meanings.notna().to_numpy()
    if not present.any():
        raise ValueError(f"{path}: the target column {cells.name!r} is empty.")
    cells, meanings = cells[present], meanings[present]
    if task is None and meanings.dtype.kind == "O" and meanings.nunique() > max(_MOST_CODES, len(cells) / 2):
        raise ValueError(
            f"{path}: the target {cells.name!r} has {meanings.nunique():,} different labels in "
            f"{len(cells):,} rows. If they really are classes, pass --task classification."
        )
    if meanings.dtype.kind in "mM" and task is None:
        raise ValueError(
            f"{path}: the target {cells.name!r} holds dates. For classes, pass --task classification."
        )
    task = task or ("regression" if _are_amounts(meanings) else "classification")
    if task == "classification":
        return TargetColumn(task, _labels(cells, meanings), present)
    amounts = meanings.to_numpy(np.float64)
    if not np.isfinite(amounts).all():
        row = meanings.index[np.isfinite(amounts).argmin()] + 1
        raise ValueError(f"{path}: the target {cells.name!r} is infinite in data row {row}.")
    return TargetColumn(task, amounts, present)


def _meanings(cells: pd.Series, task: str | None, path: Path, reading: Reading | None) -> pd.Series:
    """The cells as the reader would type them unasked: among numbers, "NA" is missing and "1.0" is 1."""
    if not pd.api.types.is_string_dtype(cells.dtype):
        return cells
    positions, labels = pd.factorize(cells)
    if all(map(_WHOLE_NUMBER.fullmatch, labels)):  # spares the commonest case a second reading
        return pd.Series(pd.array([*map(int, labels), None], "Int64")[positions], cells.index)
    if reading is None:
        return cells
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Row ", TableWarning)  # the first reading said it
            return read_table(path, columns=[str(cells.name)], **vars(reading)).iloc[:, 0]
    except TableError as error:
        if task == "classification":
            return cells
        if error.option == "kinds":
            raise ValueError(f"{error.problem} If it does, pass --task classification.") from None
        raise


def _are_amounts(values: pd.Series) -> bool:
    """Whole numbers are classes if they are few, or run from 0 or 1 without a gap and are all common."""
    if values.dtype.kind not in "iuf":
        return False
    counts = values.value_counts(sort=False)
    distinct = counts.index.to_numpy(np.float64)
    if len(counts) <= 2:
        return False
    if (distinct != np.floor(distinct)).any() or 2 * len(counts) > len(values):
        return True
    are_codes = (
        len(counts) <= _MOST_CODES
        and distinct.min() in (0, 1)
        and np.ptp(distinct) + 1 == len(counts)
        and counts.min() >= _RAREST_CODE * counts.mean()
    )
    return not (len(counts) <= _FEW_CLASSES or are_codes)


def _labels(cells: pd.Series, meanings: pd.Series) -> Array:
    """Each class in its first spelling; as integers if those print just so."""
    if meanings.dtype.kind == "f" and (meanings % 1).any():
        meanings = cells  # codes and versions: 1.10 is not 1.1
    positions, _ = pd.factorize(meanings)
    firsts: list[Any] = cells[~meanings.duplicated().to_numpy()].tolist()
    # Where a format stores types, a gap makes floats of whole numbers.
    texts = [str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell) for cell in firsts]
    if all(map(_WHOLE_NUMBER.fullmatch, texts)):
        return np.array(list(map(int, texts)))[positions]
    return np.array(texts, object)[positions]
