"""Any table as a pandas frame, and the kind and categories of each of its training columns."""

import datetime as dt
import re
import warnings
from collections.abc import Hashable
from dataclasses import replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse

from weald._columns.column import (
    BOOLEAN,
    CATEGORY,
    DATE,
    DURATION,
    EMPTY,
    MISSING_LABELS,
    NUMBER,
    ORDERED,
    Column,
    Notation,
    tidy_label,
)
from weald._columns.dates import MONTH_PATTERN
from weald._columns.errors import TableError, TableWarning
from weald._columns.parser import ColumnParser, Distinct, likely_kinds
from weald._columns.spellings import largest_magnitude

BOOLEAN_TYPES = (bool, np.bool_)
NUMBER_TYPES = (Real, Decimal)
DATE_TYPES = (dt.date, np.datetime64, pd.Period)
DURATION_TYPES = (dt.timedelta, np.timedelta64, dt.time)
_KIND_OF_DTYPE = {"b": BOOLEAN, "i": NUMBER, "u": NUMBER, "f": NUMBER, "M": DATE, "m": DURATION}
# Booleans and NumPy's durations are numbers too, so they are tried first.
_KIND_OF_OBJECTS: tuple[tuple[Any, str], ...] = (
    (BOOLEAN_TYPES, BOOLEAN),
    (DURATION_TYPES, DURATION),
    (DATE_TYPES, DATE),
    ((*NUMBER_TYPES, *BOOLEAN_TYPES), NUMBER),
)


def is_frame(X: Any) -> bool:
    """Whether X is a pandas, polars or Arrow table."""
    return isinstance(X, pd.DataFrame) or (hasattr(X, "columns") and hasattr(X, "to_pandas"))


def is_table(X: Any, categorical_features: Any) -> bool:
    """Whether X is dense, with rows and columns. Anything else gets scikit-learn's treatment."""
    if issparse(X):
        blank = pd.DataFrame(np.empty((0, X.shape[-1])))
        if declared_columns(blank, categorical_features, named=False).any():
            raise ValueError("categorical_features needs dense input, but X is a sparse matrix.")
        return False
    shape = X.shape if is_frame(X) else _as_array(X).shape
    return len(shape) == 2 and 0 not in shape


def as_frame(X: Any) -> pd.DataFrame:
    """X as a pandas frame, with every value's type kept."""
    if isinstance(X, pd.DataFrame):
        return X
    if is_frame(X):
        return X.to_pandas(date_as_object=False)
    array = X.toarray() if issparse(X) else _as_array(X)
    if array.ndim != 2:
        raise ValueError(
            f"Expected 2D array, got {array.ndim}D array instead. Reshape your data to one row a sample."
        )
    if array.dtype.kind in "ST":
        array = array.astype(str if array.dtype.kind == "S" else object)
    return pd.DataFrame(array, copy=False)


def _as_array(X: Any) -> NDArray[Any]:
    # Left to itself, NumPy would turn the numbers in a list of mixed rows into strings.
    return np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)


def declared_columns(
    frame: pd.DataFrame, features: Any, *, named: bool, parameter: str = "categorical_features"
) -> NDArray[np.bool_]:
    """A parameter's indices, names, mask or "from_dtype" as a mask over the columns."""
    n_columns = frame.shape[1]
    mask = np.zeros(n_columns, dtype=bool)
    if isinstance(features, str) and features == "from_dtype":
        return np.array([isinstance(dtype, pd.CategoricalDtype) for dtype in frame.dtypes], dtype=bool)
    if features is None or np.size(features) == 0:
        return mask

    chosen = np.asarray(features)
    is_names = chosen.ndim == 1 and all(isinstance(name, str) for name in features)
    if chosen.ndim != 1 or not (is_names or chosen.dtype.kind in "biu"):
        raise ValueError(f"{parameter} must be indices, names, a mask or 'from_dtype', got: {features!r}.")
    if is_names:
        return _mask_of_names(frame, chosen.tolist(), named, parameter)
    if chosen.dtype.kind == "b":
        if len(chosen) != n_columns:
            raise ValueError(
                f"{parameter} as a boolean mask must have shape ({n_columns},), got: {chosen.shape}."
            )
        return chosen
    if chosen.min() < 0 or chosen.max() >= n_columns:
        raise ValueError(f"{parameter} set as integer indices must be in [0, {n_columns - 1}].")
    mask[chosen] = True
    return mask


def _mask_of_names(frame: pd.DataFrame, names: list[str], named: bool, parameter: str) -> NDArray[np.bool_]:
    if not named:
        raise ValueError(f"{parameter} holds names, but X has no column names: pass indices or a mask.")
    for name in names:
        if name not in frame.columns:
            raise ValueError(f"{parameter} names {name!r}, which is not a column of X.")
    return frame.columns.isin(names)


class UnsupportedValueError(TypeError):
    """A column holds something that is neither a number, a date nor a label."""


def learn_column(name: str, values: pd.Series, *, declared: bool = False, as_sklearn: bool = False) -> Column:
    """Describe a column by its own values alone. `as_sklearn`, whatever spells a number is one."""
    dtype = values.dtype
    is_categorical = isinstance(dtype, pd.CategoricalDtype)
    if values.isna().all():
        return Column(name, EMPTY)
    if is_categorical and dtype.ordered and not (declared or as_sklearn):
        levels = tuple(dict.fromkeys(_as_levels(dtype.categories.tolist())))
        return Column(name, ORDERED, levels) if levels else Column(name, EMPTY)
    if dtype.kind in _KIND_OF_DTYPE and not declared:
        zone = _zone_name(values.loc[values.notna()].iloc[0]) if dtype.kind == "M" else None
        return Column(name, _KIND_OF_DTYPE[dtype.kind], zone=zone)

    positions, distinct = distinct_values(name, values)
    if as_sklearn and all(as_number(value) is not None for value in distinct):
        return Column(name, NUMBER)
    if not (declared or is_categorical):
        for types, kind in _KIND_OF_OBJECTS:
            if all(isinstance(value, types) for value in distinct):
                return Column(name, kind, zone=_zone_name(distinct[0]) if kind == DATE else None)
        if column := column_of_text(name, list(map(as_text, distinct)), positions):
            return column
    levels = tuple(sorted(set(_as_levels(distinct))))
    return Column(name, CATEGORY, levels) if levels else Column(name, EMPTY)


def column_of_text(name: str, texts: list[str], positions: NDArray[np.intp], **options: Any) -> Column | None:
    """What a file's reader would make of the texts, unless that is labels. `options` are the parser's."""
    if not likely_kinds(texts):
        return None
    are_months = all(re.fullmatch(MONTH_PATTERN, text) for text in texts)
    if are_months and not all(int(text[2:4]) + 1 == int(text[5:]) for text in texts):  # as in seasons
        return Column(name, DATE)
    parser = ColumnParser(name, None, notation=notation_of(texts), **options)
    try:
        values = parser.infer(Distinct.of(texts, positions))
    except TableError as error:
        problem, advice = (
            error.problem.partition(" Correct or")[0],
            "Mend it, or name it in categorical_features.",
        )
        message = f"Column {name!r} is taken for categories: {problem} {advice}"
        warnings.warn(message, TableWarning, stacklevel=2)
        return None
    if values is None or parser.kind is None or (parser.kind == NUMBER and _are_codes(texts, values)):
        return None
    spelling = parser.spelling
    if spelling.unit:
        spelling = replace(spelling, largest=largest_magnitude(values.to_pandas()))
    return Column(name, parser.kind, zone=getattr(values.type, "tz", None), spelling=spelling)


def _are_codes(texts: list[str], values: Any) -> bool:
    """Whether numbers would lose what the text says: the digits of long keys, or of versions 1.1 and 1.10."""
    numbers = values.to_numpy(zero_copy_only=False).astype(np.float64)
    if np.abs(numbers[np.isfinite(numbers)]).max(initial=0) > 2**53:
        return True
    written = {text.strip() for text in texts}
    return any(re.fullmatch(r"\d+\.[1-9]0", text) and text[:-1] in written for text in written)


def notation_of(texts: list[str]) -> Notation:
    """In Python, "1.234" is a fraction, unless commas cast doubt on that."""
    return Notation(usual_decimal=None if any("," in text for text in texts) else ".")


def distinct_values(name: str, values: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the column's distinct values (-1 if missing), and those values."""
    try:
        positions, distinct = values.array.factorize()
    except (TypeError, NotImplementedError):
        row = next((row for row, value in enumerate(values) if not isinstance(value, Hashable)), 0)
        raise UnsupportedValueError(
            f"Column {name!r} holds a {type(values.iloc[row]).__name__} in row {row}; "
            "a cell must be a number, text, a boolean or a date."
        ) from None
    return positions, distinct.tolist()


def tick_unit(dtype: Any) -> str:
    """The unit in which a pandas or polars dtype counts time."""
    if hasattr(dtype, "is_temporal"):
        return getattr(dtype, "time_unit", "D" if str(dtype) == "Date" else "ns")
    if isinstance(dtype, np.dtype) and dtype.kind in "mM":
        return np.datetime_data(dtype)[0]
    return getattr(dtype, "unit", "s")


def is_number(value: Any) -> bool:
    """Whether a value is a number proper, which a boolean is not."""
    return isinstance(value, NUMBER_TYPES) and not isinstance(value, bool | np.timedelta64)


def as_number(value: Any) -> int | float | None:
    """The number that a value is or spells, if any. Whole numbers stay exact, however long."""
    if isinstance(value, Integral) or (isinstance(value, str) and value.isdecimal() and len(value) < 100):
        return int(value)
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


def as_text(value: Any) -> str:
    """The same text for values that pandas calls equal, such as 1 and 1.0."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, pd.Interval):
        left, right = "[" if value.closed_left else "(", "]" if value.closed_right else ")"
        return f"{left}{as_text(value.left)}, {as_text(value.right)}{right}"
    if isinstance(value, tuple):
        return str(tuple(as_number(each) if is_number(each) else each for each in value))
    if isinstance(value, dt.date | np.datetime64):
        moment = pd.Timestamp(value)
        return str(moment.tz_convert("UTC") if moment.tz else moment).removesuffix(" 00:00:00")
    if isinstance(value, dt.timedelta | np.timedelta64):
        return str(pd.Timedelta(value))
    return str(as_number(value) if is_number(value) else value)


def _as_levels(values: list[Any]) -> list[Any]:
    if all(map(is_number, values)):
        return [as_number(value) for value in values]
    labels = (tidy_label(str(as_text(value))) for value in values)
    return [label for label in labels if label not in MISSING_LABELS]


def _zone_name(moment: Any) -> str | None:
    """A name that pandas can turn back into the moment's time zone."""
    zone = getattr(moment, "tzinfo", None)
    if zone is None:
        return None
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC" + _offset(moment)


def _offset(moment: dt.datetime) -> str:
    offset = moment.strftime("%z")
    return "" if offset == "+0000" else f"{offset[:3]}:{offset[3:5]}"
