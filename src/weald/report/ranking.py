"""Sections on how a classifier ranks rows, and what it catches."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from weald._base.metrics import Ranking
from weald.report import findings
from weald.report.findings import ExplanationData
from weald.report.page import Section
from weald.report.svg import CURVE_COLOURS, GREY, ORANGE, label, new_figure, plot

_MOST_POINTS = 400


def ranking_sections(result: ExplanationData) -> list[Section]:
    if np.count_nonzero(result.class_totals) < 2:
        return []
    note = "Rows are flagged from the highest probability down. Dashes are chance."
    if result.positive is None:
        rarest = np.argsort(np.where(result.class_totals > 0, result.class_totals, np.inf), kind="stable")
        numbers, table = rarest[: len(CURVE_COLOURS)].tolist(), findings.classes_table(result)
        note += " Each class stands against the rest."
        if len(result.classes) > len(numbers):
            note += f" These are the {len(numbers)} rarest."
    else:
        numbers, table = [result.positive], findings.thresholds_table(result)
        note += f" The curves are of {result.classes[result.positive]!r}; the dot is the model's decision."
    rankings = {number: ranking for number in numbers if (ranking := result.ranking(number))}
    return [Section("Ranking", note, plots=[_plot_curves(result, rankings)]), table]


def _spread_out(ranking: Ranking) -> np.ndarray:
    """Enough of the thresholds to draw the curves by."""
    way = (ranking.recall + ranking.flagged) / 2
    return np.unique(way.searchsorted(np.linspace(0, 1, _MOST_POINTS)).clip(max=len(way) - 1))


@plot
def _plot_curves(result: ExplanationData, rankings: dict[int, Ranking]) -> Figure:
    figure = new_figure(3.0 if len(rankings) == 1 else 3.3)
    gains, precision, roc = figure.subplots(1, 3)
    for colour, (number, ranking) in zip(CURVE_COLOURS, rankings.items(), strict=False):
        shown = _spread_out(ranking)
        recall, false_alarms = (
            np.r_[0, ranking.recall[shown]],
            ranking.false_alarms / ranking.false_alarms[-1],
        )
        # matplotlib drops a legend entry that starts with an underscore.
        gains.plot(
            np.r_[0, ranking.flagged[shown]],
            recall,
            color=colour,
            label=f" {label(result.classes[number], 20)}",
        )
        precision.step(recall, ranking.precision[np.r_[shown[0], shown]], color=colour)
        roc.plot(np.r_[0, false_alarms[shown]], recall, color=colour)
    if result.positive is None:
        figure.legend(loc="outside upper center", ncols=len(rankings), frameon=False)
    else:
        own, ranking = result.thresholds.loc["model"], rankings[result.positive]
        gains.plot(own["flagged"], own["recall"], "o", color=ORANGE)
        precision.plot(own["recall"], own["precision"], "o", color=ORANGE)
        roc.plot(own["false_alarms"] / ranking.false_alarms[-1], own["recall"], "o", color=ORANGE)
        precision.axhline(ranking.precision[-1], color=GREY, linewidth=0.8, linestyle="--")
    gains.set(title="Gains", xlabel="Rows flagged", ylabel="Caught")
    precision.set(
        title="Precision and recall", xlabel="Caught (recall)", ylabel="Flags that are right (precision)"
    )
    roc.set(title="ROC", xlabel="Other rows flagged", ylabel="Caught")
    for axes in (gains, roc):
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
    for axes in figure.axes:
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure
