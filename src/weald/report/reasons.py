"""Sections on SHAP values: a summary of many rows, and a few rows explained."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from weald._columns.column import CATEGORY, TEXT
from weald.report import findings
from weald.report.findings import SCALES, ExplanationData, Reasons
from weald.report.page import Section
from weald.report.svg import BLUE, GREY, INK, ORANGE, label, least_span, new_figure, plot, widen

_MOST_COLUMNS, _MOST_REASONS = 15, 6
_SHADES = 5
_LOW_TO_HIGH = LinearSegmentedColormap.from_list("", [BLUE, "#b9a6b4", ORANGE], _SHADES)


def reason_sections(result: ExplanationData) -> list[Section]:
    if (reasons := result.reasons) is None or (result.classes and len(result.model.classes_) < 2):
        return []
    if not result.classes:
        moved = "the prediction"
    elif result.positive is None:
        moved = "the row's likeliest class"
    else:
        moved = repr(result.classes[result.positive])
    kind = "Exact" if reasons.summary.is_exact else "Sampled"
    summary = (
        f"{kind} SHAP values of {len(reasons.summary.values):,} rows: how much each column moves {moved}, in "
        f"{SCALES[reasons.summary.scale]}. A dot is a row; blue is a low value of the column, orange a high "
        "one, and grey a label or a missing one."
    )
    examples = "A high, a middling and a low prediction. The bars add up from the base value to it."
    if result.classes and result.positive is None:
        examples = "A sure, a middling and a less sure prediction, from the base value of its class."
    return [
        Section("What moves the predictions", summary, plots=[_plot_summary(result, reasons)]),
        Section("Three rows explained", examples, plots=[_plot_examples(result, reasons)]),
    ]


def _outputs(result: ExplanationData, found: findings.ShapData) -> np.ndarray:
    """For each row, the class whose values are shown."""
    if result.classes and result.positive is None:
        return found.leading_outputs
    return np.full(len(found.values), result.positive or 0)


def _show_no_noise(axes: Axes, result: ExplanationData, scale: str) -> None:
    truth = result.truth == (result.positive or 0) if result.classes else result.truth
    widen(axes.xaxis, least_span(truth) if scale in ("probability", "target") else 0.5)


@plot
def _plot_summary(result: ExplanationData, reasons: Reasons) -> Figure:
    found, inputs = reasons.summary, result.model.inputs_
    values = found.towards(_outputs(result, found))
    columns = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:_MOST_COLUMNS]
    cells = found.numbers[:, columns]
    ranks = pd.DataFrame(cells if isinstance(cells, np.ndarray) else cells.toarray()).rank(pct=True)
    shades = np.floor((ranks.to_numpy() - 1e-9) * _SHADES)
    if inputs is not None and inputs.columns:
        shades[:, [inputs.columns[column].kind in (CATEGORY, TEXT) for column in columns]] = np.nan
    heights = np.arange(len(columns)) + np.random.default_rng(0).uniform(-0.3, 0.3, shades.shape)
    figure = new_figure(0.7 + 0.27 * len(columns))
    axes = figure.subplots()
    for shade in (np.nan, *range(_SHADES)):
        own = np.isnan(shades) if np.isnan(shade) else shades == shade
        colour = GREY if np.isnan(shade) else _LOW_TO_HIGH(int(shade))
        axes.plot(values[:, columns][own], heights[own], "o", color=colour, ms=3, mew=0, alpha=0.8)
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.set_yticks(range(len(columns)), [label(name, 40) for name in found.data.columns[columns]])
    axes.set(xlabel=f"SHAP value ({SCALES[found.scale]})", ylim=(len(columns) - 0.4, -0.6))
    _show_no_noise(axes, result, found.scale)
    return figure


def _written(cell: object) -> str:
    if isinstance(cell, float):
        return "missing" if np.isnan(cell) else findings.figure(cell)
    return "missing" if pd.isna(cell) is True else str(cell).removesuffix(" 00:00:00")


@plot
def _plot_examples(result: ExplanationData, reasons: Reasons) -> Figure:
    found, outputs = reasons.examples, _outputs(result, reasons.examples)
    values, n_shown = found.towards(outputs), min(found.values.shape[1], _MOST_REASONS)
    figure = new_figure(0.4 + len(values) * (0.65 + 0.19 * n_shown))
    for row, axes in enumerate(figure.subplots(len(values), sharex=True)):
        columns = np.argsort(-np.abs(values[row]), kind="stable")[:n_shown]
        cells = found.data.iloc[[row], columns].astype(object).iloc[0]
        names = [f"{label(name, 40)} = {label(_written(cell), 20)}" for name, cell in cells.items()]
        amounts = values[row, columns]
        if n_shown < values.shape[1]:
            names, amounts = [*names, "all others"], np.append(amounts, values[row].sum() - amounts.sum())
        axes.barh(range(len(names)), amounts, height=0.7, color=np.where(amounts > 0, ORANGE, BLUE).tolist())
        axes.axvline(0, color=INK, linewidth=0.8)
        axes.set_yticks(range(len(names)), names)
        axes.invert_yaxis()
        base, truth = np.ravel(found.base_values[row])[outputs[row]], result.truth[reasons.places[row]]
        title = f"from {findings.figure(base)} to {findings.figure(base + values[row].sum())}"
        if result.classes:
            title = f"class '{label(result.classes[outputs[row]])}' goes {title}"
        actual = label(result.classes[truth]) if result.classes else findings.figure(truth)
        axes.set_title(f"Row {result.rows[reasons.places[row]] + 1:,}: {title}. Actual: {actual}", loc="left")
    axes.set_xlabel(f"SHAP value ({SCALES[found.scale]})")
    _show_no_noise(axes, result, found.scale)
    return figure
