"""A weighted forest's sections of an explanation: which trees serve which class, and the loss curves."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from weald.evaluation.explaining import Explanation
from weald.report.page import Section
from weald.report.svg import BLUE, GREY, ORANGE, label, new_figure, plot
from weald.weighting.estimator import WeightedForestClassifier

_MOST_NAMED_CLASSES = 40
_LEAST_RANGE = 0.1  # of the colours; a narrower one would make noise look like expertise
_PASSES = {1: "All weights", 2: "After Top-K"}


def vote_sections(result: Explanation) -> list[Section]:
    model = result.model
    if not isinstance(model, WeightedForestClassifier):
        return []
    changes = _changes(model)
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
        Section("Which trees serve which class", experts, plots=[expert_map(model)]),
        Section("Learning the weights", losses, plots=[loss_curves(model)]),
    ]


def _changes(model: WeightedForestClassifier) -> np.ma.MaskedArray:
    weights = np.ma.masked_array(model.weights_, ~model.links_)
    return (weights - weights.mean(axis=0)) / np.maximum(np.abs(weights).mean(axis=0), 1e-300)


@plot
def expert_map(model: WeightedForestClassifier) -> Figure:
    changes, n_classes = _changes(model), len(model.classes_)
    order = np.lexsort((-changes.max(axis=1), changes.argmax(axis=1)))
    reach = max(float(np.quantile(np.abs(changes.compressed()), 0.99)), _LEAST_RANGE)
    figure = new_figure(1.3 + 0.2 * min(n_classes, _MOST_NAMED_CLASSES))
    axes = figure.subplots()
    colours = colormaps["RdBu"].with_extremes(bad=GREY)
    image = axes.imshow(
        changes[order].T, colours, aspect="auto", interpolation="none", vmin=-reach, vmax=reach
    )
    named = np.arange(0, n_classes, -(-n_classes // _MOST_NAMED_CLASSES))
    axes.set_yticks(named, [label(name) for name in model.classes_[named]])
    axes.set(xlabel=f"{len(order):,} trees", xticks=[])
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10], symmetric=True)
    figure.colorbar(
        image, ticks=ticks, format=PercentFormatter(1, decimals=0), pad=0.02, aspect=4 + min(n_classes, 30)
    )
    return figure


@plot
def loss_curves(model: WeightedForestClassifier) -> Figure:
    history, figure = model.loss_history_, new_figure(2.8)
    n_passes = int(history["pass"].max())
    for number, axes in enumerate(figure.subplots(1, n_passes, sharey=True, squeeze=False)[0], 1):
        own = history["pass"] == number
        for name, colour in (("training", BLUE), ("validation", ORANGE)):
            if np.isfinite(history[name][own]).any():
                axes.plot(
                    history["epoch"][own], history[name][own], ".-", color=colour, label=name, markersize=2
                )
        if number == n_passes:
            axes.axvline(model.best_epoch_, color=GREY, linestyle=":", label="kept")
            axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        axes.set(
            xlabel="Epoch",
            ylabel="Loss" if number == 1 else "",
            title=_PASSES[number] if n_passes > 1 else "",
        )
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(axis="y")
    return figure
