"""The calendar parts of dates, and the days between two of them. No target enters these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar

import numpy as np

from weald._columns.column import DATE, Column
from weald._engine.buffers import Array
from weald._rules import INTEGERS, array, integer
from weald._saving import Field, Saveable, require

_DAY = 86_400.0  # seconds
_MOST_DATES_COMPARED = 5
_CONVERTIBLE = -719_161 * _DAY, 2_932_896 * _DAY  # a day short of the ends of Python's years


def _day_within(unit: str, days: Array) -> Array:
    dates = np.floor(days).astype("M8[D]")
    return (dates - dates.astype(f"M8[{unit}]")) / np.timedelta64(1, "D") + 1


# Each part from the days since 1970, and the days that a table must span for the part to recur. Files
# hold a part's place here.
PARTS: dict[str, tuple[Callable[[Array], Array], int]] = {
    "hour": (lambda days: np.round(days % 1 * 1440, 4) // 1 / 60, 2),
    "weekday": (lambda days: (np.floor(days) + 3) % 7, 14),
    "day of the month": (lambda days: _day_within("M", days), 90),
    "day of the year": (lambda days: _day_within("Y", days), 400),
}
_DAYS_SINCE = len(PARTS)


def _wall_clock_days(seconds: Array, zone: str | None) -> Array:
    if zone is not None:
        import pandas as pd

        moments = pd.DatetimeIndex(np.floor(seconds).clip(*_CONVERTIBLE).astype("M8[s]"), tz="UTC")
        seconds = (
            moments.tz_convert(zone).tz_localize(None).to_numpy() - np.datetime64(0, "s")
        ) / np.timedelta64(1, "s")
    return seconds / _DAY


@dataclass(frozen=True, eq=False)
class Calendar(Saveable, saved_as="calendar"):
    parts: Array  # by feature: its place in PARTS, or the next for the days since another date
    sources: Array  # features x 2: the date's column, and that other one or the same again
    position: int  # of the first feature in the model's table: after the user's columns

    saved_fields: ClassVar = {
        "parts": Field("parts", INTEGERS),
        "columns": Field("sources", array("i", 2)),
        "position": Field("position", integer(1)),
    }

    def check_columns(self, columns: Sequence[Column]) -> None:
        are_known = (
            self.sources.shape == (len(self), 2) and 0 <= self.parts.min() <= self.parts.max() <= _DAYS_SINCE
        )
        dates = [position for position, column in enumerate(columns) if column.kind == DATE]
        fit = np.isin(self.sources, dates).all() and self.position <= len(columns)
        require(are_known and fit, "a calendar does not fit its columns")

    def __len__(self) -> int:
        return len(self.parts)

    def apply(self, columns: Sequence[Column], seconds_of: Callable[[int], Array]) -> Array:
        """Rows x features. `seconds_of` gives a column in float64, since float32 would blur the minutes."""
        days = {at: _wall_clock_days(seconds_of(at), columns[at].zone) for at in set(self.sources.flat)}
        functions = [function for function, _ in PARTS.values()]
        features = [
            days[first] - days[second] if part == _DAYS_SINCE else functions[part](days[first])
            for part, (first, second) in zip(self.parts, self.sources, strict=True)
        ]
        return np.column_stack(features).astype(np.float32)


def _varies(values: Array) -> bool:
    return bool(np.fmin.reduce(values) < np.fmax.reduce(values))


def learn_calendar(columns: Sequence[Column], seconds: dict[int, Array]) -> Calendar | None:
    """The parts that vary and recur, of the date columns in `seconds`."""
    days = {at: _wall_clock_days(values, columns[at].zone) for at, values in seconds.items()}
    found = [
        (part, at, at)
        for at, own in days.items()
        for part, (function, least_span) in enumerate(PARTS.values())
        if np.fmax.reduce(own) - np.fmin.reduce(own) >= least_span and _varies(function(own))
    ]
    for first, second in combinations(list(days)[:_MOST_DATES_COMPARED], 2):
        if _varies(days[second] - days[first]):
            found.append((_DAYS_SINCE, second, first))
    return (
        Calendar(np.array(found)[:, 0].copy(), np.array(found)[:, 1:].copy(), len(columns)) if found else None
    )
