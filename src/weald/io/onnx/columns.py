"""From a graph's inputs to the float32 columns that a model's trees read."""

import re

import numpy as np

from weald._columns.column import DATE, DURATION, EMPTY, TEXT, Column
from weald._columns.features.means import TargetMeans
from weald._columns.features.ratios import Ratios
from weald._columns.inputs import Inputs
from weald._engine.buffers import LARGEST_FLOAT32
from weald._engine.table import key_floats
from weald._kernels.features import CODE_BITS, MOST_VALUES
from weald.boosting.training import BoostedModel
from weald.io.onnx.dates import Date, calendar_features, read_date, seconds_in_utc
from weald.io.onnx.graph import Graph, Value

_WHOLE_EDGE = re.compile(r"(?<=^[(\[])-?\d+(?=, )|(?<=, )-?\d+(?=[)\]]$)")  # of an interval
_NAN = np.float32(np.nan)
_RATIO_OPERATORS = ("Div", "Sub", "Mul")


def _is_text(column: Column) -> bool:
    """Numbers as labels are text too, if float32 would change one."""
    if column.levels:
        return (
            isinstance(column.levels[0], str)
            or any(isinstance(each, int) and float(np.float32(each)) != each for each in column.levels)
            or len(set(np.array(column.levels, np.float32))) < len(column.levels)
        )
    return column.kind in (DATE, TEXT) or column.is_ignored


def _codes(graph: Graph, cells: Value, keys: np.ndarray) -> Value:
    """Places among the keys as float32, and NaN for other cells."""
    codes = np.append(np.arange(len(keys)), np.nan).astype(np.float32)
    return graph.rows_of(codes[:, None], graph.look_up(cells, keys, len(keys)))


def _text_codes(graph: Graph, cells: Value, column: Column) -> Value:
    """A model keeps its labels tidied, so the graph also knows their usual other spellings."""
    codes = {str(level): float(code) for code, level in enumerate(column.levels)}
    for label in [each for each in column.levels if isinstance(each, str)]:
        cases = label, label.lower(), label.upper(), label.title(), _WHOLE_EDGE.sub(r"\g<0>.0", label)
        for text in (*cases, f" {label}", f"{label} ", f" {label} "):
            codes.setdefault(text, column.respelled_code(text, text))
    places = graph.look_up(cells, np.array(list(codes), object), len(codes))
    return graph.rows_of(np.array([*codes.values(), np.nan], np.float32)[:, None], places)


def _ticks_a_second(column: Column) -> float:
    return float(np.timedelta64(1, "s") / np.timedelta64(1, column.tick))  # type: ignore[call-overload]


def table_columns(graph: Graph, columns: list[Column], inputs: Inputs) -> list[Value]:
    """The user's, and then the calendar's."""
    table: list[Value] = []
    dates: dict[int, Date] = {}
    scaling = inputs.scaling
    scaled = {} if scaling is None else {at: place for place, at in enumerate(scaling.columns.tolist())}
    for at, column in enumerate(columns):
        value = graph.input(column.name, str if (is_text := _is_text(column)) else np.float32)
        if column.levels and is_text:
            value = _text_codes(graph, value, column)
        elif column.levels:
            value = _codes(graph, value, np.array(column.levels, np.float32))
        elif column.kind in (EMPTY, TEXT):
            value = graph.apply("Expand", _NAN, graph.apply("Shape", value))
        elif column.kind == DATE:
            dates[at] = read_date(graph, value, column)
            value = graph.apply("Mul", seconds_in_utc(graph, dates[at], column), _ticks_a_second(column))
        elif column.kind == DURATION:
            value = graph.apply("Mul", graph.cast(value, np.float64), _ticks_a_second(column))
        if scaling is not None and at in scaled:
            shifted = graph.apply("Sub", graph.cast(value, np.float64), scaling.shifts[scaled[at]])
            value = graph.apply("Mul", shifted, scaling.scales[scaled[at]])
            value = graph.apply(
                "Where", graph.apply("Greater", value, LARGEST_FLOAT32), LARGEST_FLOAT32, value
            )
        is_double = at in scaled or column.kind in (DATE, DURATION)
        table.append(graph.cast(value, np.float32) if is_double else value)
    return table + (calendar_features(graph, inputs.calendar, dates) if inputs.calendar else [])


def _target_means(graph: Graph, table: list[Value], means: TargetMeans) -> list[Value]:
    codes = {}
    for column in np.unique(means.combinations[means.combinations >= 0]).tolist():
        keys = means.values - (column << 32)
        values = key_floats(keys[np.abs(keys) < 2**31])
        # No table holds infinity, so it can stand for NaN, which equals no key.
        filled = graph.apply("Where", graph.apply("IsNaN", table[column]), np.float32(np.inf), table[column])
        codes[column] = graph.look_up(filled, np.where(np.isnan(values), np.inf, values), MOST_VALUES)
    features, width = [], means.statistics.shape[1]
    numbers, cells = np.divmod(means.cells, 1 << CODE_BITS * means.combinations.shape[1])
    for number, combination in enumerate(means.combinations.tolist()):
        key = codes[combination[0]]
        for column in combination[1:]:
            key = graph.apply("Mul", key, 1 << CODE_BITS)
            key = graph.apply("Add", key, codes[column]) if column >= 0 else key
        own = numbers == number
        statistics = np.pad(means.statistics[own].astype(np.float32), ((0, 1), (0, 0)))
        found = graph.rows_of(statistics, graph.look_up(key, cells[own], int(own.sum())))
        features += [graph.columns(found, at, at + 1) for at in range(width)]
    return features


def _ratios(graph: Graph, table: list[Value], ratios: Ratios) -> list[Value]:
    values = (graph.apply(_RATIO_OPERATORS[kind], table[a], table[b]) for kind, a, b in ratios.terms.tolist())
    return [graph.apply("Where", graph.apply("IsInf", value), _NAN, value) for value in values]


def boosters_columns(graph: Graph, table: list[Value], model: BoostedModel) -> list[Value]:
    """As its `trees_table`."""
    means, ratios = model.features_.means, model.features_.ratios
    columns = table + (_target_means(graph, table, means) if means else [])
    columns += _ratios(graph, table, ratios) if ratios else []
    for at, codes in model.frequent_categories_.codes.items():
        columns[at] = _codes(graph, table[at], codes.astype(np.float32))
    return columns
