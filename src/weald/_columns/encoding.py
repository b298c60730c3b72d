"""One column of any table as numbers, read as the kind that it had in training.

A column that is not already stored as its kind is converted one distinct value at a time.
"""

import datetime as dt
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from weald._columns.column import (
    BOOLEAN,
    DATE,
    DURATION,
    EMPTY,
    MISSING_LABELS,
    NUMBER,
    PERCENT,
    TEXT,
    Column,
    Spelling,
    tidy_label,
)
from weald._columns.dates import have_offsets
from weald._columns.errors import TableError
from weald._columns.features.text import hash_texts
from weald._columns.inference import (
    DATE_TYPES,
    DURATION_TYPES,
    as_number,
    as_text,
    distinct_values,
    is_number,
    notation_of,
)
from weald._columns.parser import ColumnParser, Distinct, expected

Floats = NDArray[np.float64]


def encode_column(column: Column, values: pd.Series) -> Floats:
    """The values as floats, with NaN for missing ones and unseen levels. Free text becomes its hash."""
    if column.kind == EMPTY:
        return np.full(len(values), np.nan)
    if column.kind == TEXT:
        return hash_texts(column.name, values).astype(np.float64)
    if column.kind == NUMBER and values.dtype == object:
        values = values.infer_objects()
    if (numbers := _as_stored(column, values)) is not None:
        return numbers
    positions, distinct = distinct_values(column.name, values)
    if column.levels:
        return np.array([*_level_codes(column, distinct), np.nan], dtype=np.float64)[positions]

    is_text = np.array([isinstance(value, str | bytes) for value in distinct] + [False])
    numbers, unread = np.full(len(is_text), np.nan), np.zeros(len(is_text), bool)
    if len(texts := np.flatnonzero(is_text)):
        numbers[texts], unread[texts] = _parsed(column, [as_text(distinct[each]) for each in texts])
    if len(objects := np.flatnonzero(~is_text[:-1])):
        numbers[objects] = _CONVERTERS[column.kind](column, [distinct[each] for each in objects])
        unread[objects] = np.isnan(numbers[objects])
    if unread.any():
        row = unread[positions].argmax()
        raise _contradiction(column, distinct[positions[row]], row)
    return numbers[positions]


def encode_cells(column: Column, cells: list[Any]) -> Floats:
    """Of records, which come with no types or spellings but their own."""
    values = pd.Series(cells, dtype=object)
    if column.spelling.unit == PERCENT:
        check_fractions(column, values)
    return encode_column(column, values)


def _contradiction(column: Column, value: Any, row: int | np.intp, advice: str = "") -> ValueError:
    return ValueError(
        f"Column {column.name!r} has {value!r} in row {row} (counting from 0), "
        f"where the model needs {expected(column.kind, column.spelling)}{advice}."
    )


def check_fractions(column: Column, values: pd.Series) -> None:
    """Numbers for a column of percentages are fractions: 0.125 for 12.5%. Refuse those that cannot be."""
    largest = column.spelling.largest
    if not largest or pd.api.types.is_string_dtype(values):
        return
    if values.dtype.kind not in "iuf":
        values = pd.Series([float(value) if is_number(value) else np.nan for value in values.tolist()])
    sizes = np.abs(values.to_numpy(np.float64, na_value=np.nan))
    limit = min(10 * largest, 1 + 2 * largest)
    if 2 * np.count_nonzero(sizes > limit) > np.count_nonzero(sizes > 0):
        row = (sizes > limit).argmax()
        raise _contradiction(column, float(sizes[row]), row, ", or a fraction such as 0.125")


def check_spelling(column: Column, read: Spelling) -> None:
    """Refuse numbers that `read_table` parsed in a way that contradicts training."""
    trained, needs = column.spelling, f"where the model needs {expected(NUMBER, column.spelling)}"
    if (
        read.unit
        and trained.unit is not None
        and read.unit != trained.unit
        and (trained.unit or read.unit == PERCENT)
    ):
        raise ValueError(f"Column {column.name!r} was written in {read.unit}, {needs}.")
    if read.is_decimal_assumed and trained.decimal not in (None, read.decimal):
        raise ValueError(
            f"Column {column.name!r} was read with the decimal mark {read.decimal!r}, though its cells "
            f"leave that open and training had {trained.decimal!r}. Pass decimal to read_table."
        )


def new_labels(values: pd.Series, codes: Floats) -> dict[Any, int]:
    """How often each label occurs that got no code, though it is not missing."""
    positions, labels = values.array[np.isnan(codes)].factorize()
    counts = zip(labels.tolist(), np.bincount(positions[positions >= 0]).tolist(), strict=True)
    return {label: count for label, count in counts if tidy_label(as_text(label)) not in MISSING_LABELS}


def _as_stored(column: Column, values: pd.Series) -> Floats | None:
    """None unless the values are stored as the column's kind."""
    stored = values.dtype.kind
    if column.kind in (NUMBER, BOOLEAN) and stored in "biuf":
        return values.to_numpy(dtype=np.float64, na_value=np.nan)
    if column.kind == DATE and stored == "M":
        return _count_dates(column, pd.DatetimeIndex(values))
    if column.kind == DURATION and stored == "m":
        return _count(pd.TimedeltaIndex(values).to_numpy(), column.tick)
    return None


def _parsed(column: Column, texts: list[str]) -> tuple[Floats | None, NDArray[np.bool_]]:
    """The texts' numbers, and which of them are neither missing nor of the column's kind."""
    if (
        column.kind == DATE
        and column.zone is not None
        and 0 < (are_zoned := have_offsets(texts)).sum() < len(texts)
    ):
        # Those without an offset go by the column's clock, whatever stands beside them.
        numbers, unread = np.empty(len(texts)), np.empty(len(texts), bool)
        for own in (are_zoned, ~are_zoned):
            numbers[own], unread[own] = _parsed(column, list(compress(texts, own)))
        return numbers, unread
    distinct = Distinct.of(texts)
    try:
        values = ColumnParser(column.name, column, notation=notation_of(texts)).values(distinct)
    except TableError as error:
        raise ValueError(
            f"Column {column.name!r}: {error.problem} Convert it to {column.kind}s first."
        ) from None
    typed = values.to_pandas().astype(float) if column.kind == BOOLEAN else values.to_pandas()
    return _as_stored(column, typed), distinct.unread(values)


def _numbers(column: Column, distinct: list[Any]) -> list[Any]:
    return [None if isinstance(value, DURATION_TYPES) else as_number(value) for value in distinct]


def _level_codes(column: Column, distinct: list[Any]) -> list[Any]:
    codes = column.codes
    if not isinstance(column.levels[0], str):
        return [codes.get(number, np.nan) for number in _numbers(column, distinct)]
    found = [codes.get(value if type(value) is str else as_text(value)) for value in distinct]
    return [
        column.respelled_code(value, as_text(value)) if code is None else code
        for value, code in zip(distinct, found, strict=True)
    ]


def _dates(column: Column, distinct: list[Any]) -> Floats:
    numbers = np.full(len(distinct), np.nan)
    # Moments of different zones, or of none, cannot share an index.
    by_zone: dict[str, list[int]] = {}
    for position, value in enumerate(distinct):
        if isinstance(value, DATE_TYPES):
            by_zone.setdefault(str(getattr(value, "tzinfo", None)), []).append(position)
    for positions in by_zone.values():
        moments = [distinct[position] for position in positions]
        starts = [moment.start_time if isinstance(moment, pd.Period) else moment for moment in moments]
        numbers[positions] = _count_dates(column, pd.DatetimeIndex(starts))
    return numbers


def _durations(column: Column, distinct: list[Any]) -> Floats:
    def readable(value: Any) -> Any:
        if isinstance(value, dt.time):
            return value.replace(tzinfo=None).isoformat()
        return value if isinstance(value, DURATION_TYPES) else None

    return _count(pd.to_timedelta([readable(value) for value in distinct]).to_numpy(), column.tick)


def _count_dates(column: Column, moments: pd.DatetimeIndex) -> NDArray[np.float64]:
    """Time since 1970. Where only one side has a time zone, both are read off the same wall clock."""
    if column.zone is None:
        moments = moments.tz_localize(None)
    else:
        if moments.tz is None:
            summer = np.ones(len(moments), dtype=bool)
            moments = moments.tz_localize(column.zone, ambiguous=summer, nonexistent="shift_forward")
        moments = moments.tz_convert(None)
    return _count(moments.to_numpy(), column.tick)


def as_dates(column: Column, counts: Floats) -> pd.DatetimeIndex:
    """The dates that a date column's numbers stand for."""
    unit = "ns" if column.tick == "ns" else "us"  # pandas 2 would take nanoseconds, which end in 2262
    steps = np.asarray(counts) * (pd.Timedelta(f"1{column.tick}") / pd.Timedelta(f"1{unit}"))
    dates = pd.DatetimeIndex(steps.round().astype(f"datetime64[{unit}]"))
    return dates if column.zone is None else dates.tz_localize("UTC").tz_convert(column.zone)


def _count(times: NDArray[Any], unit: str) -> NDArray[np.float64]:
    """Dates or durations in a unit, with the same bits whichever unit they are stored in."""
    stored, wanted = np.timedelta64(1, np.datetime_data(times.dtype)[0]), np.timedelta64(1, unit)  # type: ignore[call-overload]
    ticks = times.view(np.int64)
    if stored >= wanted:
        counts = ticks * float(stored // wanted)
    else:
        whole, rest = np.divmod(ticks, wanted // stored)
        counts = whole + rest / (wanted // stored)
    return np.where(np.isnat(times), np.nan, counts)


_CONVERTERS: dict[str, Any] = {NUMBER: _numbers, BOOLEAN: _numbers, DATE: _dates, DURATION: _durations}
