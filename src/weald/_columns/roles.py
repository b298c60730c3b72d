"""A column's role in training: a target of classes or of amounts, an input, or nothing to learn from."""

import re
from typing import Any

import numpy as np
import pandas as pd

from weald._columns.features.text import is_free_text
from weald._columns.names import is_named_as_identifier
from weald._engine.buffers import Array

WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # spelled as Python would print it
_FEW_CLASSES = 10
MOST_CODES = 100
_RAREST_CODE = 0.25  # of the mean count
_FEWEST_ROWS = 10  # among fewer, distinct values prove nothing
_NEARLY_ALL = 0.9


def are_amounts(values: pd.Series) -> bool:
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
        len(counts) <= MOST_CODES
        and distinct.min() in (0, 1)
        and np.ptp(distinct) + 1 == len(counts)
        and counts.min() >= _RAREST_CODE * counts.mean()
    )
    return not (len(counts) <= _FEW_CLASSES or are_codes)


def class_labels(cells: pd.Series, typed: pd.Series) -> Array:
    """Each class of `typed` in its first spelling among `cells`; as integers if those print just so."""
    if typed.dtype.kind == "f" and (typed % 1).any():
        typed = cells  # codes and versions: 1.10 is not 1.1
    positions, _ = pd.factorize(typed)
    firsts: list[Any] = cells[~typed.duplicated().to_numpy()].tolist()
    # Where a format stores types, a gap makes floats of whole numbers.
    texts = [str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell) for cell in firsts]
    if all(map(WHOLE_NUMBER.fullmatch, texts)):
        return np.array(list(map(int, texts)))[positions]
    return np.array(texts, object)[positions]


def holds_labels(values: pd.Series) -> bool:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return not values.cat.ordered
    return values.dtype.kind == "O" and pd.api.types.infer_dtype(values) == "string"


def why_useless(name: str, values: pd.Series, reads_text: bool = False) -> str | None:
    """Trees can learn rows by heart from an identifier, and its order may give the target away."""
    values = values.dropna()
    if values.empty:
        return "empty"
    if len(values) < _FEWEST_ROWS:
        return None
    if values.dtype.kind in "iuf":
        counts_rows = values.iloc[-1] in (len(values) - 1, len(values)) and (np.diff(values) == 1).all()
        first = values.iloc[0] - values.index[0]  # a sample has gaps, but its index has them too
        counts_rows = counts_rows or (first in (0, 1) and (values - values.index == first).all())
        is_named_so = is_named_as_identifier(name) and (values % 1 == 0).all()
        is_identifier = counts_rows or (is_named_so and values.nunique() >= _NEARLY_ALL * len(values))
        return "identifier" if is_identifier else None
    if not pd.api.types.is_string_dtype(values):
        return None
    if is_free_text(values):
        return None if reads_text else "free text"
    return "identifier" if values.nunique() >= _NEARLY_ALL * len(values) else None
