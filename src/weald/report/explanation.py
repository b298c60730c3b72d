"""The page of a model's explanation: its sections, and their plots."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter

from weald.report import findings, insides, ranking, reasons
from weald.report.findings import ExplanationData
from weald.report.page import Page, Section
from weald.report.svg import BLUE, CURVE_COLOURS, GREY, INK, label, least_span, new_figure, plot, widen

_MOST_CLASSES_IN_MATRIX = 26
_LAST_YEAR_DRAWN = 2999  # 9999-12-31 means "no end", and a time axis cannot reach past it
_MOST_CURVES = len(CURVE_COLOURS)
_MOST_POINTS = 1500
_PANELS_A_ROW = 3
_Z = 1.96
_SLANT: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
_LEAST_IMPORTANCE = 0.05  # on its axis, of what knowing nothing loses


def explanation_page(result: ExplanationData) -> Page:
    importance = findings.importance_table(result)
    note = f"{importance.note} Lines reach two standard errors each way. Grey bars may be chance."
    scores, caught = [findings.scores_table(result), _errors(result)], ranking.ranking_sections(result)
    sections = [
        *(caught + scores if result.has_rare_class else scores + caught),
        *([] if result.intervals is None else [findings.coverage_table(result)]),
        _calibration(result),
        *reasons.reason_sections(result),
        Section(importance.title, note, plots=[_plot_importances(result)]),
        *_dependence(result),
        *(section for sections_of in MODEL_SECTIONS for section in sections_of(result)),
    ]
    size = "{:,} rows, {:,} columns".format(*result.shape)
    subtitle = f"{type(result.model).__name__} predicting {result.target}; {size}"
    return Page("Model report", subtitle, findings.findings(result), sections)


def _errors(result: ExplanationData) -> Section:
    if not result.classes:
        note = f"A residual is the actual value minus the predicted one, here on {result.basis} rows."
        return Section("Residuals", note, plots=[_plot_residuals(result)])
    if len(result.classes) > _MOST_CLASSES_IN_MATRIX:
        return findings.mistakes_table(result)
    note = f"Counts of {result.basis} rows, shaded by their share of the actual class. The diagonal is right."
    return Section("Confusion matrix", note, plots=[_plot_confusion(result)])


def _calibration(result: ExplanationData) -> Section:
    if not result.classes:
        groups = "Rows in ten groups by their prediction, against each group's actual mean."
    elif result.positive is not None:
        name = result.classes[result.positive]
        groups = f"Rows grouped by the probability given to '{name}', against how often it came true."
    else:
        groups = "Rows grouped by the probability of the predicted class, against how often it was right."
    note = f"{groups} On the diagonal, the figures can be taken at face value. Lines are 95% intervals."
    return Section("Calibration", note, plots=[_plot_calibration(result)])


def _dependence(result: ExplanationData) -> list[Section]:
    if not result.dependence:
        return []
    note = (
        "The mean prediction when a sample of rows is given each value in turn, with their other columns "
        "left alone. It shows what the model does, not what causes what. Of many categories, the commonest "
        "are shown."
    )
    if len(result.classes) > _MOST_CURVES:
        note += f" These are the {_MOST_CURVES} classes that move most."
    return [Section("Partial dependence", note, plots=[_plot_dependence(result)])]


@plot
def _plot_confusion(result: ExplanationData) -> Figure:
    counts, names = result.confusion.to_numpy(), [label(name) for name in result.classes]
    size, longest = len(names), max(map(len, names))
    slanted = longest * size > 70 or longest > 14
    figure = new_figure(1.3 + 0.28 * size + (0.045 * longest if slanted else 0))
    axes = figure.subplots()
    rates = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    places = np.arange(size)
    axes.pcolormesh(places, places, rates, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=1)
    for row, column in np.argwhere((counts > 0) | (size <= 8)):
        colour = "white" if rates[row, column] > 0.55 else INK
        cell = axes.text(column, row, f"{counts[row, column]:,}", ha="center", va="center", color=colour)
        cell.set(fontsize=9 if size <= 12 else 7, in_layout=False)
    axes.set_xticks(places, names, **(_SLANT if slanted else {}))
    axes.set_yticks(places, names)
    axes.set(xlabel="Predicted", ylabel="Actual", ylim=(size - 0.5, -0.5))
    axes.set_aspect(0.45 if size <= 8 else "auto")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


@plot
def _plot_residuals(result: ExplanationData) -> Figure:
    table = result.residuals
    shown = table.sample(min(len(table), _MOST_POINTS), random_state=0)
    figure = new_figure(3.0)
    against, by_prediction, spread = figure.subplots(1, 3)
    dots: dict[str, Any] = {"linestyle": "", "marker": "o", "ms": 3, "mew": 0, "alpha": 0.45, "color": BLUE}
    against.plot(shown["predicted"], shown["actual"], **dots)
    _diagonal(against, shown["predicted"].mean())
    against.set(xlabel="Predicted", ylabel="Actual")
    by_prediction.plot(shown["predicted"], shown["residual"], **dots)
    by_prediction.axhline(0, color=GREY, linewidth=0.8)
    by_prediction.set(xlabel="Predicted", ylabel="Residual")
    spread.hist(table["residual"], bins=40, color=BLUE, histtype="stepfilled")
    spread.set(xlabel="Residual", ylabel="Rows")
    for axes in (against, by_prediction):
        widen(axes.xaxis, least_span(result.truth))
    for axes in figure.axes:
        axes.locator_params(nbins=4)
    return figure


def _diagonal(axes: Axes, through: float) -> None:
    axes.axline((through, through), slope=1, color=GREY, linewidth=0.8, linestyle="--")


@plot
def _plot_calibration(result: ExplanationData) -> Figure:
    table = result.calibration
    predicted, observed, n_rows = (table[name].to_numpy() for name in ("predicted", "observed", "rows"))
    figure = new_figure(2.9)
    if result.classes:
        # Wilson's interval, which stays wide for a handful of rows that all agree.
        middle = (observed * n_rows + _Z**2 / 2) / (n_rows + _Z**2)
        reach = _Z * np.sqrt(n_rows * observed * (1 - observed) + _Z**2 / 4) / (n_rows + _Z**2)
        axes, counts = figure.subplots(1, 2)
        top = 1.0
        if result.has_rare_class and result.positive is not None:
            top = min(max(1.1 * predicted.max(), (middle + reach).max()), 1.0)
            counts.hist(result.predictions[:, result.positive], np.linspace(0, 1, 21), log=True, color=GREY)
            counts.yaxis.set(major_formatter="{x:,.0f}", minor_formatter=NullFormatter())
        else:
            counts.hist(predicted, np.linspace(0, 1, 11), weights=n_rows, rwidth=0.9, color=GREY)
            counts.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        counts.set(xlabel="Predicted probability", ylabel="Rows", xlim=(0, 1))
        limits = (-0.02 * top, 1.02 * top)
        axes.set(xlabel="Predicted probability", ylabel="Share that came true", xlim=limits, ylim=limits)
    else:
        axes, middle, reach = figure.subplots(), observed, _Z * table["standard_error"].to_numpy()
        axes.set(xlabel="Mean prediction", ylabel="Actual mean", box_aspect=0.6)
    _diagonal(axes, predicted[0])
    axes.vlines(predicted, middle - reach, middle + reach, color=BLUE, alpha=0.4)
    axes.plot(predicted, observed, "o-", color=BLUE, markersize=4)
    if not result.classes:
        widen(axes.xaxis, least_span(result.truth))
    return figure


@plot
def _plot_importances(result: ExplanationData) -> Figure:
    table = result.importances.to_frame()[: findings.MOST_COLUMNS_SHOWN]
    means, reach, places = table["importance"], 2 * table["standard_error"], np.arange(len(table))
    figure = new_figure(0.7 + 0.22 * len(table))
    axes = figure.subplots()
    axes.barh(
        places, means, height=0.7, color=np.where(findings.are_clear(result, table), BLUE, GREY).tolist()
    )
    axes.hlines(places, means - reach, means + reach, color=INK, linewidth=0.8)
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.set_yticks(places, [label(name) for name in table.index])
    axes.set(xlabel=result.importances.measure, ylim=(len(table) - 0.4, -0.6))
    widen(axes.xaxis, _LEAST_IMPORTANCE * findings.loss_of_knowing_nothing(result))
    axes.grid(axis="x")
    return figure


@plot
def _plot_dependence(result: ExplanationData) -> Figure:
    """All panels share one scale, so that a flat line means a small effect."""
    curves, outputs = result.dependence, _outputs_shown(result)
    n_rows = -(-len(curves) // _PANELS_A_ROW)
    figure = new_figure(0.3 + 2.2 * n_rows)
    gaps = {"hspace": 0.1, "wspace": 0.05}
    panels = figure.subplots(n_rows, _PANELS_A_ROW, sharey=True, squeeze=False, gridspec_kw=gaps).ravel()
    for axes, (name, curve) in zip(panels, curves.items(), strict=False):
        _draw_curves(axes, curve.iloc[:, outputs])
        axes.set_title(label(name), fontweight="bold", pad=4)
        axes.grid(axis="y")
    truth = result.truth == outputs[0] if result.classes else result.truth
    widen(panels[0].yaxis, least_span(truth), *((0, 1) if result.classes else ()))
    for axes in panels[len(curves) :]:
        axes.remove()
    if len(outputs) > 1:
        handles = [Line2D([], [], color=colour, marker="o") for colour in CURVE_COLOURS[: len(outputs)]]
        # matplotlib drops a legend entry that starts with an underscore.
        names = [f" {label(result.classes[output])}" for output in outputs]
        n_columns = 3 if len("".join(names)) > 90 else 5
        figure.legend(handles, names, loc="outside upper center", ncols=n_columns, frameon=False)
        side = "Probability"
    else:
        side = f"Probability of {label(result.classes[outputs[0]])}" if result.classes else "Mean prediction"
    figure.supylabel(side, fontsize="medium")
    return figure


def _outputs_shown(result: ExplanationData) -> list[int]:
    movement = np.sum([np.ptp(curve.to_numpy(), axis=0) for curve in result.dependence.values()], axis=0)
    if len(movement) == 2:
        return [1 if result.positive is None else result.positive]
    return sorted(np.argsort(-movement, kind="stable")[:_MOST_CURVES].tolist())


def _draw_curves(axes: Axes, curve: pd.DataFrame) -> None:
    index, places = curve.index, curve.index
    if isinstance(index, pd.DatetimeIndex) and index.max().year > _LAST_YEAR_DRAWN:
        index = pd.CategoricalIndex(index.strftime("%Y-%m-%d"))
    if are_levels := isinstance(index, pd.CategoricalIndex):
        places, names = np.arange(len(index)), [label(level, 18) for level in index]
        slanted = max(map(len, names)) * len(names) > 32
        axes.set_xticks(places, names, **(_SLANT if slanted else {}))
        axes.set_xlim(-0.5, len(index) - 0.5)
    elif isinstance(index, pd.DatetimeIndex):
        places, locator = index.tz_localize(None), AutoDateLocator(minticks=2, maxticks=6)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    elif isinstance(index, pd.TimedeltaIndex):
        longest = abs(index).max()
        unit = next((u for u in ("days", "hours", "minutes") if longest > pd.Timedelta(2, u)), "seconds")
        places = index / pd.Timedelta(1, unit)
        axes.set_xlabel(unit)
    else:
        are_whole = bool((index % 1 == 0).all())
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=are_whole))
    style, size = ("o", 6) if are_levels else ("o-", 2.5)
    for colour, values in zip(CURVE_COLOURS, curve.to_numpy().T, strict=False):
        axes.plot(places, values, style, color=colour, markersize=size)


# Sections on one kind of model's insides, at the end of the page. Each function gets every explanation, and
# returns nothing unless `result.model` is of its kind.
MODEL_SECTIONS: list[Callable[[ExplanationData], list[Section]]] = [
    insides.member_sections,
    insides.level_sections,
    insides.vote_sections,
]
