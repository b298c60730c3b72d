"""An explanation in words and in tables of text, the same for the terminal and for the page."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from weald.evaluation.explaining import provenance
from weald.evaluation.wording import Table, laid_out, number

if TYPE_CHECKING:
    from weald.evaluation.explaining.result import Explanation

MOST_COLUMNS_SHOWN = 20
_MOST_MISTAKES = 15
_METRICS = {
    "accuracy": ("Accuracy", "share of rows predicted rightly"),
    "balanced_accuracy": ("Balanced accuracy", "the same, with every class counting equally"),
    "f1_macro": ("Macro F1", "precision and recall, averaged over classes"),
    "log_loss": ("Log loss", "error of the probabilities; lower is better"),
    "brier": ("Brier score", "squared error of the probabilities; lower is better"),
    "roc_auc": ("ROC AUC", "how well rows are ranked; 0.5 is chance"),
    "r2": ("R²", "share of the variance explained"),
    "rmse": ("RMSE", "root of the mean squared error"),
    "mae": ("MAE", "mean size of an error"),
}
_BASES = {
    provenance.OUT_OF_BAG: "These are the training rows, so each is scored out of bag: "
    "only by the trees that never saw it.",
    provenance.CROSS_VALIDATED: "These are the training rows, so each is scored by a copy of the model "
    "that was fitted without it, on three quarters of the table or 50,000 rows at most.",
    provenance.HELD_OUT: "The model was not trained on these rows.",
    provenance.TRAINING: "The model was trained on these rows, so the scores flatter it. "
    "For fair ones, give it rows that it has not seen.",
    provenance.PARTLY_SEEN: "About {share:.0%} of these rows equal a training row. "
    "If they are the same records, the scores flatter the model.",
    provenance.UNKNOWN: "weald cannot tell whether the model was trained on these rows. "
    "If it was, the scores flatter it.",
}


def summary(result: Explanation) -> list[str]:
    """The findings, a sentence an item."""
    ours, baseline = result.scores.iloc[0]
    rows = f"{len(result.rows):,} {result.basis} rows"
    if len(result.rows) < result.shape[0]:
        rows += f" (of {result.shape[0]:,})"
    if result.classes:
        score = (
            f"Accuracy is {ours:.1%} on {rows}, against {baseline:.1%} for always naming the commonest class."
        )
    else:
        error = result.scores.loc["mae", "model"]
        score = f"R² is {number(ours)} on {rows}, and a prediction is off by {_figure(error)} on average."
    return [
        score,
        _basis(result),
        _leaning(result),
        *_strangers(result),
    ]


def _basis(result: Explanation) -> str:
    if result.share_seen == 0:
        return "No training row was found among these."
    if result.basis == provenance.HELD_OUT and result.share_seen > 0:
        return f"These rows count as new, though about {result.share_seen:.1%} of them equal a training row."
    return _BASES[result.basis].format(share=result.share_seen)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _leaning(result: Explanation) -> str:
    table = result.importances.to_frame()
    clear = table.index[table["importance"] > 2 * table["standard_error"]][:3]
    if not len(clear):
        return "No single column matters clearly on these rows."
    return f"It leans most on {', then '.join(f'{name!r}' for name in clear)}."


def _strangers(result: Explanation) -> list[str]:
    n_rows = np.count_nonzero(result.truth >= len(result.model.classes_)) if result.classes else 0
    return [f"Rows with a label that the model has never seen count as wrong: {n_rows:,}."] if n_rows else []


def scores_table(result: Explanation) -> Table:
    names, meanings = zip(*(_METRICS[metric] for metric in result.scores.index), strict=True)
    figures = {
        name.capitalize(): [number(round(v, 12) + 0) for v in values]
        for name, values in result.scores.items()
    }
    known = "how common each class is" if result.classes else "the mean"
    cells = pd.DataFrame({"Score": names, "Meaning": meanings} | figures)
    return Table(f"Scores on {result.basis} rows", f"The baseline knows only {known}.", cells, labels=2)


def importance_table(result: Explanation) -> Table:
    found = result.importances
    table = found.to_frame()[:MOST_COLUMNS_SHOWN]
    cells = (
        table.round(4)
        .add(0.0)
        .map(number)
        .reset_index()
        .set_axis(["Column", "Importance", "Standard error"], axis=1)
    )
    note = f"{found.caption}. Columns that carry the same information share the credit."
    if found.basis == provenance.TRAINING:
        note += " On training rows, a column that the model merely memorised looks important too."
    if len(found.names) < result.shape[1]:
        note += f" Shuffling groups of columns narrowed the {result.shape[1]:,} down to {len(found.names)}."
    if len(table) < len(found.names):
        note += f" These are the first {len(table)} of {len(found.names):,}."
    return Table("Importance of columns", note, cells)


def mistakes_table(result: Explanation) -> Table:
    outcomes = result.outcomes
    of_class = outcomes.groupby("actual", sort=False)["rows"].transform("sum")
    wrong = outcomes.assign(share=outcomes["rows"] / of_class).query("actual != predicted")
    wrong = wrong.nlargest(_MOST_MISTAKES, "rows")
    cells = wrong.assign(rows=wrong["rows"].map("{:,}".format), share=wrong["share"].map("{:.0%}".format))
    note = f"There are {len(result.classes):,} classes, too many for a confusion matrix."
    headers = ["Actual", "Predicted", "Rows", "Share of the actual class"]
    return Table("Commonest mistakes", note, cells.set_axis(headers, axis=1), labels=2)


def as_text(result: Explanation) -> str:
    return laid_out([scores_table(result), importance_table(result)], summary(result))
