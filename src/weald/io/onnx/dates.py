"""Dates in a graph: ISO text, since a float32 would blur the minutes, and their calendar features."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from weald._columns.column import Column
from weald._columns.encoding import encode_column
from weald._columns.features.calendar import PARTS, Calendar
from weald.io.onnx.graph import Graph, Value

_DAY = 86_400.0
_ISO = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])([T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?%s)?"
_FIRST_DAY, _LAST_DAY = np.datetime64("1950-01-01"), np.datetime64("2100-01-01")  # of the zones' rules


class Date(NamedTuple):
    """Doubles by the wall clock, NaN where the date is missing."""

    seconds: Value  # since 1970
    parts: dict[str, Value]  # by the calendar's names


def _pieces(graph: Graph, text: Value, mark: str, padding: str, count: int) -> Value:
    """[N, count]. The padding goes after the text, so that it has enough of them."""
    padded = graph.apply("StringConcat", graph.apply("Reshape", text, np.array([-1])), np.array(padding))
    return graph.columns(graph.apply("StringSplit", padded, delimiter=mark, n_outputs=2), 0, count)


def _floor_of(graph: Graph, value: Value, divisor: float) -> Value:
    return graph.apply("Floor", graph.apply("Div", value, divisor))


def _days(graph: Graph, year: Value, month: Value, day: Value) -> Value:
    """Since 1970. Years are counted from March, so that a leap day comes last."""
    apply = graph.apply
    is_early = graph.cast(apply("Less", month, 3.0), np.float64)
    year, month = apply("Sub", year, is_early), apply("Add", month, apply("Mul", is_early, 12.0))
    of_months = _floor_of(graph, apply("Sub", apply("Mul", month, 153.0), 457.0), 5.0)
    leap_days = apply(
        "Sub",
        apply("Add", _floor_of(graph, year, 4.0), _floor_of(graph, year, 400.0)),
        _floor_of(graph, year, 100.0),
    )
    return apply("Sum", apply("Mul", year, 365.0), leap_days, of_months, day, -719_469.0)


def read_date(graph: Graph, text: Value, column: Column) -> Date:
    """Empty text is missing. Any other that is no such date fails to be cast, and so stops the run."""
    apply = graph.apply
    is_date = apply("RegexFullMatch", text, pattern=_ISO % ("Z?" if column.zone in (None, "UTC") else ""))
    is_empty = apply("Equal", text, np.array(""))
    text = apply(
        "Where", is_date, text, apply("Where", is_empty, np.array("1970-01-01"), np.array("not-a-date"))
    )
    halves = _pieces(graph, _pieces(graph, text, "Z", "Z", 1), " ", " 0", 2)
    joined = apply(
        "StringConcat",
        apply("StringConcat", graph.columns(halves, 0, 1), np.array("T")),
        graph.columns(halves, 1, 2),
    )
    halves = _pieces(graph, joined, "T", "T0", 2)
    date = graph.cast(
        _pieces(graph, graph.columns(halves, 0, 1), "-", "-0", 3), np.float64, f"ISO date in {column.name!r}"
    )
    time = graph.cast(_pieces(graph, graph.columns(halves, 1, 2), ":", ":0:0", 3), np.float64)
    date, time = (apply("Where", is_empty, np.nan, each) for each in (date, time))
    year, month, day, hour, minute, second = (
        graph.columns(each, at, at + 1) for each in (date, time) for at in range(3)
    )
    days, minutes = _days(graph, year, month, day), apply("Add", apply("Mul", hour, 60.0), minute)
    since_thursday, one = apply("Add", days, 3.0), graph.constant(1.0)
    parts = {
        "hour": apply("Div", minutes, 60.0),
        "weekday": apply("Sub", since_thursday, apply("Mul", _floor_of(graph, since_thursday, 7.0), 7.0)),
        "day of the month": day,
        "day of the year": apply("Add", apply("Sub", days, _days(graph, year, one, one)), one),
    }
    return Date(apply("Sum", apply("Mul", days, _DAY), apply("Mul", minutes, 60.0), second), parts)


def seconds_in_utc(graph: Graph, date: Date, column: Column) -> Value:
    """The graph holds the times at which the column's zone changes its clocks."""
    if column.zone in (None, "UTC"):
        return date.seconds

    def offsets(clocks: np.ndarray) -> np.ndarray:
        moments = pd.Series(clocks.ravel().astype("M8[s]"))
        return clocks - encode_column(Column(column.name, column.kind, zone=column.zone), moments).reshape(
            clocks.shape
        )

    days = np.arange(_FIRST_DAY, _LAST_DAY, dtype="M8[D]").astype("M8[s]").astype(np.int64)
    clocks = np.unique(days[:-1][np.diff(offsets(days)) != 0, None] + np.arange(0, int(_DAY) + 1, 900))
    clocks = np.r_[days[0], clocks]
    steps = np.diff(offsets(clocks), prepend=0)
    steps, clocks = steps[steps != 0], np.r_[-np.inf, clocks[1:]][steps != 0]
    have_passed = graph.cast(graph.apply("GreaterOrEqual", date.seconds, clocks), np.float64)
    return (
        graph.apply("Sub", date.seconds, graph.apply("MatMul", have_passed, steps[:, None]))
        if len(steps)
        else date.seconds
    )


def calendar_features(graph: Graph, calendar: Calendar, dates: dict[int, Date]) -> list[Value]:
    features, names = [], list(PARTS)
    for part, (first, second) in zip(calendar.parts.tolist(), calendar.sources.tolist(), strict=True):
        if part < len(names):
            features.append(dates[first].parts[names[part]])
        else:
            days = (graph.apply("Div", dates[each].seconds, _DAY) for each in (first, second))
            features.append(graph.apply("Sub", *days))
    return [graph.cast(each, np.float32) for each in features]
