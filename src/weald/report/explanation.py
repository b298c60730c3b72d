"""The page of a model's explanation: its sections, and their plots."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from weald._base.metrics import METRICS
from weald._base.validation import BASES
from weald.cascade.estimators import BaseDeepForest
from weald.report import wording
from weald.report.page import Page, Section
from weald.report.svg import BLUE, GREY, INK, ORANGE, label, new_figure, plot
from weald.report.wording import ExplanationData
from weald.weighting.estimator import WeightedForestClassifier

_MOST_CLASSES_IN_MATRIX = 26
_LAST_YEAR_DRAWN = 2999  # 9999-12-31 means "no end", and a time axis cannot reach past it
_CURVE_COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00")
_MOST_CURVES = len(_CURVE_COLOURS)
_MOST_POINTS = 1500
_PANELS_A_ROW = 3
_Z = 1.96
_SLANT: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
_MOST_NAMED_CLASSES = 40
_LEAST_RANGE = 0.1  # of the colours; a narrower one would make noise look like expertise
_PASSES = {1: "All weights", 2: "After Top-K"}


def explanation_page(result: ExplanationData) -> Page:
    importance = wording.importance_table(result)
    note = f"{importance.note} Lines reach two standard errors each way; grey bars may be chance."
    sections = [
        wording.scores_table(result),
        _errors(result),
        _calibration(result),
        Section(importance.title, note, plots=[_plot_importances(result)]),
        *_dependence(result),
        *(section for sections_of in MODEL_SECTIONS for section in sections_of(result)),
    ]
    size = "{:,} rows, {:,} columns".format(*result.shape)
    subtitle = f"{type(result.model).__name__} predicting {result.target}; {size}"
    return Page("Model report", subtitle, wording.findings(result), sections)


def _errors(result: ExplanationData) -> Section:
    if not result.classes:
        note = f"A residual is the actual value minus the predicted one, here on {result.basis} rows."
        return Section("Residuals", note, plots=[_plot_residuals(result)])
    if len(result.classes) > _MOST_CLASSES_IN_MATRIX:
        return wording.mistakes_table(result)
    note = f"Counts of {result.basis} rows, shaded by their share of the actual class. The diagonal is right."
    return Section("Confusion matrix", note, plots=[_plot_confusion(result)])


def _calibration(result: ExplanationData) -> Section:
    if not result.classes:
        groups = "Rows in ten groups by their prediction, against each group's actual mean."
    elif len(result.classes) == 2:
        second = result.classes[1]
        groups = f"Rows grouped by the probability given to '{second}', against how often it came true."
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
        axes, counts = figure.subplots(1, 2)
        # Wilson's interval, which stays wide for a handful of rows that all agree.
        middle = (observed * n_rows + _Z**2 / 2) / (n_rows + _Z**2)
        reach = _Z * np.sqrt(n_rows * observed * (1 - observed) + _Z**2 / 4) / (n_rows + _Z**2)
        counts.bar(np.minimum(np.floor(predicted * 10 + 1e-9), 9) / 10 + 0.05, n_rows, width=0.09, color=GREY)
        counts.set(xlabel="Predicted probability", ylabel="Rows", xlim=(0, 1))
        counts.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        limits = (-0.02, 1.02)
        axes.set(xlabel="Predicted probability", ylabel="Share that came true", xlim=limits, ylim=limits)
    else:
        axes, middle, reach = figure.subplots(), observed, _Z * table["standard_error"].to_numpy()
        axes.set(xlabel="Mean prediction", ylabel="Actual mean", box_aspect=0.6)
    _diagonal(axes, predicted[0])
    axes.vlines(predicted, middle - reach, middle + reach, color=BLUE, alpha=0.4)
    axes.plot(predicted, observed, "o-", color=BLUE, markersize=4)
    return figure


@plot
def _plot_importances(result: ExplanationData) -> Figure:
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
    for axes in panels[len(curves) :]:
        axes.remove()
    if len(outputs) > 1:
        handles = [Line2D([], [], color=colour, marker="o") for colour in _CURVE_COLOURS[: len(outputs)]]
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
    return [1] if len(movement) == 2 else sorted(np.argsort(-movement, kind="stable")[:_MOST_CURVES].tolist())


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
    for colour, values in zip(_CURVE_COLOURS, curve.to_numpy().T, strict=False):
        axes.plot(places, values, style, color=colour, markersize=size)


def _level_sections(result: ExplanationData) -> list[Section]:
    model = result.model
    if not isinstance(model, BaseDeepForest):
        return []
    metric, depths = METRICS[result.scores.index[0]].title, range(1, len(model.level_scores_) + 1)
    cells = {
        "Level": [f"{depth}" if depth <= model.n_levels_ else f"{depth} (dropped)" for depth in depths],
        "Rows learned from": [f"{n_rows:,}" for n_rows in model.level_rows_],
        metric: [f"{score:.4f}" for score in model.level_scores_],
    }
    note = (
        f"What the cascade scored at each depth while it was trained, {BASES[model.validation_basis_]}. "
        f"It predicts at depth {model.n_levels_}."
    )
    plots = [_plot_levels(model.level_scores_, model.n_levels_, metric)] if len(depths) > 1 else []
    return [Section("Levels", note, pd.DataFrame(cells), plots=plots)]


@plot
def _plot_levels(scores: np.ndarray, n_kept: int, metric: str) -> Figure:
    figure, depths = new_figure(2.2), np.arange(len(scores)) + 1
    axes = figure.subplots()
    axes.plot(depths[n_kept - 1 :], scores[n_kept - 1 :], "o:", color=GREY)
    axes.plot(depths[:n_kept], scores[:n_kept], "o-", color=BLUE)
    axes.set(xlabel="Level", ylabel=metric)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(axis="y")
    return figure


def _vote_sections(result: ExplanationData) -> list[Section]:
    model = result.model
    if not isinstance(model, WeightedForestClassifier):
        return []
    changes = _relative_weights(model)
    experts = (
        "Each tree's weight for each class, against that class's mean weight. Trees are ordered by the class "
        f"that they serve best. Half of the weights lie within {np.median(np.abs(changes.compressed())):.1%} "
        "of their class's mean."
    )
    if not model.links_.all():
        experts += f" Top-K dropped {1 - model.links_.mean():.0%} of them, shown in grey."
    if n_unserved := np.count_nonzero(~model.links_.any(axis=0)):
        experts += f" No tree serves {n_unserved} of the classes, so votes for those count for nothing."
    losses = (
        f"Cross-entropy of the {model.votes.replace('_', '-')} votes by epoch, at order {model.alpha_:g}. "
        "The training loss includes the penalty and dropout. "
        f"The weights of epoch {model.best_epoch_} were kept."
    )
    if model.calibration_ is not None:
        losses += " Calibration comes afterwards, and is not in these curves."
    return [
        Section("Which trees serve which class", experts, plots=[_plot_weights(model)]),
        Section("Learning the weights", losses, plots=[_plot_losses(model)]),
    ]


def _relative_weights(model: WeightedForestClassifier) -> np.ma.MaskedArray:
    weights = np.ma.masked_array(model.weights_, ~model.links_)
    return (weights - weights.mean(axis=0)) / np.maximum(np.abs(weights).mean(axis=0), 1e-300)


@plot
def _plot_weights(model: WeightedForestClassifier) -> Figure:
    changes, n_classes = _relative_weights(model), len(model.classes_)
    order = np.lexsort((-changes.max(axis=1), changes.argmax(axis=1)))
    reach = max(float(np.quantile(np.abs(changes.compressed()), 0.99)), _LEAST_RANGE)
    figure = new_figure(1.3 + 0.2 * min(n_classes, _MOST_NAMED_CLASSES))
    axes = figure.subplots()
    colours = colormaps["RdBu"].with_extremes(bad=GREY)
    image = axes.imshow(changes[order].T, colours, aspect="auto", interpolation="none", clim=(-reach, reach))
    named = np.arange(0, n_classes, -(-n_classes // _MOST_NAMED_CLASSES))
    axes.set_yticks(named, [label(name) for name in model.classes_[named]])
    axes.set(xlabel=f"{len(order):,} trees", xticks=[])
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10], symmetric=True)
    percent = PercentFormatter(1, decimals=0)
    figure.colorbar(image, ticks=ticks, format=percent, pad=0.02, aspect=4 + min(n_classes, 30))
    return figure


@plot
def _plot_losses(model: WeightedForestClassifier) -> Figure:
    history, figure = model.loss_history_, new_figure(2.8)
    n_passes = int(history["pass"].max())
    for number, axes in enumerate(figure.subplots(1, n_passes, sharey=True, squeeze=False)[0], 1):
        own = history["pass"] == number
        for name, colour in (("training", BLUE), ("validation", ORANGE)):
            if np.isfinite(losses := history[name][own]).any():
                axes.plot(history["epoch"][own], losses, ".-", color=colour, label=name, markersize=2)
        if number == n_passes:
            axes.axvline(model.best_epoch_, color=GREY, linestyle=":", label="kept")
            axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        title = _PASSES[number] if n_passes > 1 else ""
        axes.set(xlabel="Epoch", ylabel="Loss" if number == 1 else "", title=title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(axis="y")
    return figure


# Sections on one kind of model's insides, at the end of the page. Each function gets every explanation, and
# returns nothing unless `result.model` is of its kind.
MODEL_SECTIONS: list[Callable[[ExplanationData], list[Section]]] = [_level_sections, _vote_sections]
