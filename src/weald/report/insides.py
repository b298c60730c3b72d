"""Sections on the insides of one kind of model."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from weald._base.validation import BASES
from weald.cascade.estimators import BaseDeepForest
from weald.report.findings import ExplanationData
from weald.report.page import Section
from weald.report.svg import BLUE, GREY, ORANGE, label, new_figure, plot, widen
from weald.weighting.estimator import WeightedForestClassifier

_MOST_NAMED_CLASSES = 40
_LEAST_RANGE = 0.1  # of colours, scores and losses; a narrower one would make noise look like a finding
_PASSES = {1: "All weights", 2: "After Top-K"}


def member_sections(result: ExplanationData) -> list[Section]:
    if not isinstance(result.model, BaseDeepForest):
        return []
    board = result.model.leaderboard_
    cells = {
        "Level": board["level"],
        "Member": board["member"],
        "Weight": board["weight"].map("{:.0%}".format),
    }
    if not result.has_rare_class:
        cells["Accuracy" if result.classes else "R²"] = (
            board["score"].map("{:.4f}".format).replace("nan", "-")
        )
    note = "A level blends its members with these weights, which were learned from held-out predictions."
    return [Section("Members", note, pd.DataFrame(cells), labels=2)]


def level_sections(result: ExplanationData) -> list[Section]:
    model = result.model
    if not isinstance(model, BaseDeepForest):
        return []
    metric, depths = "Accuracy" if result.classes else "R²", range(1, len(model.level_scores_) + 1)
    cells = {
        "Level": [f"{depth}" if depth <= model.n_levels_ else f"{depth} (dropped)" for depth in depths],
        "Rows learned from": [f"{n_rows:,}" for n_rows in model.level_rows_],
        metric: [f"{score:.4f}" for score in model.level_scores_],
    }
    note = (
        f"What the cascade scored at each depth while it was trained, {BASES[model.validation_basis_]}. "
        f"It predicts at depth {model.n_levels_}."
    )
    if getattr(model, "decision_", None) is not None:
        note += " These scores are of the likeliest class, without the model's thresholds."
    plots = [_plot_levels(model.level_scores_, model.n_levels_, metric)] if len(depths) > 2 else []
    return [Section("Levels", note, pd.DataFrame(cells), plots=plots)]


@plot
def _plot_levels(scores: np.ndarray, n_kept: int, metric: str) -> Figure:
    figure, depths = new_figure(2.2), np.arange(len(scores)) + 1
    axes = figure.subplots()
    axes.plot(depths[n_kept - 1 :], scores[n_kept - 1 :], "o:", color=GREY)
    axes.plot(depths[:n_kept], scores[:n_kept], "o-", color=BLUE)
    widen(axes.yaxis, _LEAST_RANGE, highest=1.005)
    axes.set(xlabel="Level", ylabel=metric)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(axis="y")
    return figure


def vote_sections(result: ExplanationData) -> list[Section]:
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
    widen(axes.yaxis, _LEAST_RANGE * axes.get_ylim()[1], lowest=0)
    return figure
