"""A deep forest's levels, on its explanation's page."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from weald.cascade.base import BaseDeepForest
from weald.evaluation.explaining import Explanation
from weald.report.page import Section
from weald.report.svg import BLUE, GREY, new_figure, plot


def level_sections(result: Explanation) -> list[Section]:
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
        "What the cascade scored at each depth while it was trained, on training rows that were held out. "
        f"It predicts at depth {model.n_levels_}."
    )
    plots = [_scores(model.level_scores_, model.n_levels_, metric)] if len(depths) > 1 else []
    return [Section("Levels", note, pd.DataFrame(cells), plots=plots)]


@plot
def _scores(scores: np.ndarray, n_kept: int, metric: str) -> Figure:
    figure, depths = new_figure(2.2), np.arange(len(scores)) + 1
    axes = figure.subplots()
    axes.plot(depths[n_kept - 1 :], scores[n_kept - 1 :], "o:", color=GREY)
    axes.plot(depths[:n_kept], scores[:n_kept], "o-", color=BLUE)
    axes.set(xlabel="Level", ylabel=metric)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(axis="y")
    return figure
