"""An explanation in words and in tables of text, the same for the terminal and for the page."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from weald._base.metrics import METRICS, Ranking, what_is_caught
from weald._base.ties import Basis
from weald._base.validation import BASES
from weald.forest.importance import Importances
from weald.report.page import Section, number

COVERAGE = 0.9
MOST_COLUMNS_SHOWN = 20
_MOST_MISTAKES = 15
SCALES = {
    "probability": "probability",
    "target": "the target's unit",
    "log_odds": "log-odds",
    "log": "the logarithm of the prediction",
}
_BASES = {
    "out-of-bag": "These are the training rows, so each is scored out of bag: "
    "only by the trees that never saw it.",
    "cross-validated": "These are the training rows, so each is scored by a copy of the model "
    "that was fitted without it, on about three quarters of the table or 50,000 rows at most.",
    "held-out": "The model was not trained on these rows.",
    "training": "The model was trained on these rows, so the scores flatter it. "
    "For fair ones, give it rows that it has not seen.",
    "partly seen": "About {seen:.0%} of these rows equal a training row. "
    "If they are the same records, the scores flatter the model.",
    "possibly seen": "weald cannot tell whether the model was trained on these rows. "
    "If it was, the scores flatter it.",
}
_FROM_FIT = (
    "These are the training rows, so each is scored as it was during the fit: "
    "by the parts of the model that had not seen it."
)
_MOST_CLASSES_LISTED = 30
_LEAST_EXPECTED = 0.004


class ShapData(Protocol):
    """What a report reads of `ShapValues`."""

    @property
    def values(self) -> np.ndarray: ...
    @property
    def base_values(self) -> np.ndarray: ...
    @property
    def numbers(self) -> Any: ...
    @property
    def data(self) -> pd.DataFrame: ...
    @property
    def scale(self) -> str: ...
    @property
    def is_exact(self) -> bool: ...
    @property
    def leading_outputs(self) -> np.ndarray: ...
    def towards(self, outputs: np.ndarray | int) -> np.ndarray: ...


class Reasons(NamedTuple):
    summary: ShapData  # of a sample of the rows
    places: np.ndarray  # among the scored rows, of the examples
    examples: ShapData


class ExplanationData(Protocol):
    """What a report reads of an `Explanation`."""

    model: BaseEstimator
    target: str
    shape: tuple[int, int]
    basis: str
    validation_basis: Basis | None
    share_seen: float
    rows: np.ndarray
    classes: list[Any]
    truth: np.ndarray
    importances: Importances
    dependence: dict[str, pd.DataFrame]
    scores: pd.DataFrame
    outcomes: pd.DataFrame
    confusion: pd.DataFrame
    residuals: pd.DataFrame
    calibration: pd.DataFrame
    predictions: np.ndarray
    decided: np.ndarray | None
    positive: int | None
    thresholds: pd.DataFrame
    intervals: np.ndarray | None
    coverage: pd.DataFrame
    reasons: Reasons | None
    is_from_fit: bool

    @property
    def class_totals(self) -> np.ndarray: ...
    @property
    def has_rare_class(self) -> bool: ...
    def ranking(self, number: int) -> Ranking | None: ...


def has_thresholds(result: ExplanationData) -> bool:
    return result.positive is not None and bool(result.class_totals.all())


def findings(result: ExplanationData) -> list[str]:
    """The findings, a sentence an item."""
    rows = f"{len(result.rows):,} {result.basis} rows"
    if len(result.rows) < result.shape[0]:
        rows += f" (of {result.shape[0]:,})"
    lines = [*_main_scores(result, rows), _basis(result), _main_columns(result)]
    if result.intervals is not None:
        _, covered, width, _ = result.coverage.loc["all"]
        lines.insert(
            1,
            f"Its {COVERAGE:.0%} intervals hold {covered:.1%} of them, at a mean width of {figure(width)}.",
        )
    if result.classes and (n_unseen := np.count_nonzero(result.truth >= len(result.model.classes_))):
        lines.append(f"Rows with a label that the model has never seen count as wrong: {n_unseen:,}.")
    return lines


def _main_scores(result: ExplanationData, rows: str) -> list[str]:
    scores, baselines = result.scores["model"], result.scores["baseline"]
    if not result.classes:
        error = figure(scores["mae"])
        return [f"R² is {number(scores['r2'])} on {rows}, and a prediction is off by {error} on average."]
    accuracy = (
        f"Accuracy is {scores['accuracy']:.1%} on {rows}, "
        f"against {baselines['accuracy']:.1%} for always naming the commonest class."
    )
    if not result.has_rare_class:
        return [accuracy]
    if result.positive is None:
        ranking = (
            f"average precision is {scores['average_precision']:.3f} and ROC AUC {scores['roc_auc']:.3f}"
        )
        caught = f"the model catches {scores['recall']:.0%} of a class"
        return [
            f"One class has most of the rows. On average over the classes, {ranking}, and {caught}.",
            accuracy,
        ]
    share = result.class_totals[result.positive] / result.class_totals.sum()
    return [*what_is_caught(result.classes[result.positive], share, scores), accuracy]


def _basis(result: ExplanationData) -> str:
    if result.share_seen == 0:
        return "No training row was found among these."
    if result.basis == "held-out" and result.share_seen > 0:
        return f"These rows count as new, though about {result.share_seen:.1%} of them equal a training row."
    words = _FROM_FIT if result.is_from_fit else _BASES[result.basis].format(seen=result.share_seen)
    if result.validation_basis in ("new_groups", "later_rows"):
        return f"{words} The scores are true of the model {BASES[result.validation_basis]}."
    return words


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def loss_of_knowing_nothing(result: ExplanationData) -> float:
    """In the unit of importances."""
    return result.scores.loc["brier", "baseline"] if result.classes else 1.0


def are_clear(result: ExplanationData, importances: pd.DataFrame) -> pd.Series:
    """Those that are more than chance. An expected loss is never 0, so it must stand out from the least."""
    means, least = importances["importance"], 0.0
    if result.importances.is_expected:
        noise = np.clip(4 * means.min(), means.max() / 20, means.max() / 3)
        least = max(_LEAST_EXPECTED * loss_of_knowing_nothing(result), noise)
    return (means > 2 * importances["standard_error"]) & (means > least)


def _main_columns(result: ExplanationData) -> str:
    table = result.importances.to_frame()
    clear = table.index[are_clear(result, table)][:3]
    if not len(clear):
        return "No single column matters clearly on these rows."
    return f"It leans most on {', then '.join(f'{name!r}' for name in clear)}."


def scores_table(result: ExplanationData) -> Section:
    repeated = ["f1", "recall"] if len(result.classes) > 2 else []  # their means have names of their own
    cells = result.scores.drop(repeated).map(lambda score: number(round(score, 12) + 0))
    cells = cells.rename(columns=str.capitalize)
    cells.insert(0, "Meaning", [METRICS[name].meaning for name in cells.index])
    cells.insert(0, "Score", [METRICS[name].title for name in cells.index])
    known = "how common each class is" if result.classes else "the mean"
    note = f"The baseline knows only {known}."
    if result.positive is not None:
        note += f" Precision, recall, F1 and lift are of {result.classes[result.positive]!r}."
    return Section(f"Scores on {result.basis} rows", note, cells, labels=2)


def tables(result: ExplanationData) -> list[Section]:
    """Those that a terminal shows."""
    shows_thresholds = result.has_rare_class or getattr(result.model, "decision_", None) is not None
    thresholds = [thresholds_table(result)] if shows_thresholds and has_thresholds(result) else []
    return [*thresholds, scores_table(result), importance_table(result)]


def _percent(share: float) -> str:
    return "-" if pd.isna(share) else f"{share:.1%}"


def thresholds_table(result: ExplanationData) -> Section:
    table, count = result.thresholds, "{:,.0f}".format
    thresholds = table["threshold"].map(lambda threshold: f"{threshold:.3g}")
    thresholds["model"] = f"{thresholds['model']} (the model's)".replace("nan (the model's)", "the model's")
    cells = {
        "Threshold": thresholds,
        "Flagged": table["flagged"].map(_percent),
        "Caught": table["caught"].map(count),
        "Missed": table["missed"].map(count),
        "False alarms": table["false_alarms"].map(count),
        "Recall": table["recall"].map(_percent),
        "Precision": table["precision"].map(_percent),
    }
    if "cost" in table:
        cells["Cost a row"] = table["cost"].map(figure)
    assert result.positive is not None
    note = f"If rows are flagged as {result.classes[result.positive]!r} from this probability on."
    if result.is_from_fit and getattr(result.model, "decision_", None) is not None:
        note += " In the model's own line, each row's threshold was chosen on other rows."
    return Section("What each threshold catches", note, pd.DataFrame(cells))


def classes_table(result: ExplanationData) -> Section:
    counts = result.outcomes.astype({"actual": str, "predicted": str})
    actual, named = (counts.groupby(side, sort=False)["rows"].sum() for side in ("actual", "predicted"))
    right = (
        counts.query("actual == predicted")
        .groupby("actual")["rows"]
        .sum()
        .reindex(actual.index, fill_value=0)
    )
    table = pd.DataFrame(
        {"Rows": actual, "Recall": right / actual, "Precision": right / named.reindex(actual.index)}
    )
    table = table.sort_values("Recall", kind="stable")[:_MOST_CLASSES_LISTED]
    cells = table[["Recall", "Precision"]].map(_percent)
    cells.insert(0, "Rows", table["Rows"].map("{:,}".format))
    note = "The classes of which the least is caught come first."
    return Section("What is caught of each class", note, cells.rename_axis("Class").reset_index())


def coverage_table(result: ExplanationData) -> Section:
    table = result.coverage
    cells = {
        "Predictions": [name if name == "all" else f"{name} fifth" for name in table.index],
        "Mean prediction": table["prediction"].map(figure),
        "Covered": table["covered"].map(_percent),
        "Mean width": table["width"].map(figure),
    }
    note = f"How many actual values lie within the model's {COVERAGE:.0%} intervals."
    if result.is_from_fit:
        note += " The intervals were calibrated on these held-out predictions."
    return Section("Intervals", note, pd.DataFrame(cells))


def importance_table(result: ExplanationData) -> Section:
    found = result.importances
    table = found.to_frame()[:MOST_COLUMNS_SHOWN]
    cells = table.round(4).add(0.0).map(number).reset_index()
    cells.columns = ["Column", "Importance", "Standard error"]
    note = f"{found.caption}. Columns that carry the same information share the credit."
    if found.basis == "training" and not found.is_expected:
        note += " On training rows, a column that the model merely memorised looks important too."
    if len(found.names) < result.shape[1]:
        note += f" Shuffling groups of columns narrowed the {result.shape[1]:,} down to {len(found.names)}."
    if len(table) < len(found.names):
        note += f" These are the first {len(table)} of {len(found.names):,}."
    return Section("Importance of columns", note, cells)


def mistakes_table(result: ExplanationData) -> Section:
    outcomes = result.outcomes
    of_class = outcomes.groupby("actual", sort=False)["rows"].transform("sum")
    wrong = outcomes.assign(rate=outcomes["rows"] / of_class).query("actual != predicted")
    wrong = wrong.nlargest(_MOST_MISTAKES, "rows")
    cells = wrong.assign(rows=wrong["rows"].map("{:,}".format), rate=wrong["rate"].map("{:.0%}".format))
    note = f"There are {len(result.classes):,} classes, too many for a confusion matrix."
    headers = ["Actual", "Predicted", "Rows", "Share of the actual class"]
    return Section("Commonest mistakes", note, cells.set_axis(headers, axis=1), labels=2)
