"""The plots of a model's explanation."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from weald.evaluation.explaining import Explanation, wording
from weald.report.svg import BLUE, GREY, INK, ORANGE, label, new_figure, plot

_LAST_YEAR_DRAWN = 2999  # 9999-12-31 means "no end", and a time axis cannot reach past it
_CURVE_COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00")
MOST_CURVES = len(_CURVE_COLOURS)
_MOST_POINTS = 1500
_PANELS_A_ROW = 3
_Z = 1.96
_SLANT: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}


@plot
def confusion(result: Explanation) -> Figure:
    counts, names = result.confusion.to_numpy(), [label(name) for name in result.classes]
    size, longest = len(names), max(map(len, names))
    slanted = longest * size > 70 or longest > 14
    figure = new_figure(1.3 + 0.28 * size + 0.045 * longest * slanted)
    axes = figure.subplots()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    places = np.arange(size)
    axes.pcolormesh(places, places, shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=1)
    for row, column in np.argwhere((counts > 0) | (size <= 8)):
        colour = "white" if shares[row, column] > 0.55 else INK
        text = axes.text(column, row, f"{counts[row, column]:,}", ha="center", va="center", color=colour)
        text.set(fontsize=9 if size <= 12 else 7, in_layout=False)
    axes.set_xticks(places, names, **(_SLANT if slanted else {}))
    axes.set_yticks(places, names)
    axes.set(
        xlabel="Predicted", ylabel="Actual", ylim=(size - 0.5, -0.5), aspect=0.45 if size <= 8 else "auto"
    )
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


@plot
def residuals(result: Explanation) -> Figure:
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
    for axes in figure.axes:
        axes.locator_params(nbins=4)
    return figure


def _diagonal(axes: Axes, through: float) -> None:
    axes.axline((through, through), slope=1, color=GREY, linewidth=0.8, linestyle="--")


@plot
def calibration(result: Explanation) -> Figure:
    table = result.calibration
    predicted, observed, n_rows = (table[name].to_numpy() for name in ("predicted", "observed", "rows"))
    figure = new_figure(2.9)
    if result.classes:
        axes, counts = figure.subplots(1, 2)
        # Wilson's interval, which stays wide for a handful of rows that all agree.
        middle = (observed * n_rows + _Z**2 / 2) / (n_rows + _Z**2)
        reach = _Z * np.sqrt(n_rows * observed * (1 - observed) + _Z**2 / 4) / (n_rows + _Z**2)
        counts.bar(np.minimum(np.floor(predicted * 10 + 1e-9), 9) / 10 + 0.05, n_rows, width=0.09, color=GREY)
        counts.set(xlabel="Predicted probability", ylabel="Rows", xlim=(0, 1))
        counts.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set(
            xlabel="Predicted probability",
            ylabel="Share that came true",
            xlim=(-0.02, 1.02),
            ylim=(-0.02, 1.02),
        )
    else:
        axes, middle, reach = figure.subplots(), observed, _Z * table["standard_error"].to_numpy()
        axes.set(xlabel="Mean prediction", ylabel="Actual mean", box_aspect=0.6)
    _diagonal(axes, predicted[0])
    axes.vlines(predicted, middle - reach, middle + reach, color=BLUE, alpha=0.4)
    axes.plot(predicted, observed, "o-", color=BLUE, markersize=4)
    return figure


@plot
def importances(result: Explanation) -> Figure:
    table = result.importances.to_frame()[: wording.MOST_COLUMNS_SHOWN]
    means, reach, places = table["importance"], 2 * table["standard_error"], np.arange(len(table))
    figure = new_figure(0.7 + 0.22 * len(table))
    axes = figure.subplots()
    axes.barh(places, means, height=0.7, color=np.where(means > reach, BLUE, GREY).tolist())
    axes.hlines(places, means - reach, means + reach, color=INK, linewidth=0.8)
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.set_yticks(places, [label(name) for name in table.index])
    axes.set(xlabel=result.importances.measure, ylim=(len(table) - 0.4, -0.6))
    axes.grid(axis="x")
    return figure


@plot
def dependence(result: Explanation) -> Figure:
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
    for axes in panels[len(curves) :]:
        axes.remove()
    if len(outputs) > 1:
        handles = [Line2D([], [], color=colour, marker="o") for colour in _CURVE_COLOURS[: len(outputs)]]
        # matplotlib drops a legend entry that starts with an underscore.
        names = [f" {label(result.classes[output])}" for output in outputs]
        figure.legend(
            handles,
            names,
            loc="outside upper center",
            ncols=3 if len("".join(names)) > 90 else 5,
            frameon=False,
        )
        side = "Probability"
    else:
        side = f"Probability of {label(result.classes[outputs[0]])}" if result.classes else "Mean prediction"
    figure.supylabel(side, fontsize="medium")
    return figure


def _outputs_shown(result: Explanation) -> list[int]:
    movement = np.sum([np.ptp(curve.to_numpy(), axis=0) for curve in result.dependence.values()], axis=0)
    return [1] if len(movement) == 2 else sorted(np.argsort(-movement, kind="stable")[:MOST_CURVES].tolist())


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
        axes.xaxis.set_major_locator(
            MaxNLocator(5, steps=[1, 2, 5, 10], integer=bool((index % 1 == 0).all()))
        )
    for colour, values in zip(_CURVE_COLOURS, curve.to_numpy().T, strict=False):
        axes.plot(
            places, values, "o" if are_levels else "o-", color=colour, markersize=6 if are_levels else 2.5
        )
