"""Results in words and in tables of text, the same for the terminal and for the page."""

import math
import textwrap
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from weald._base.metrics import METRICS, Task
from weald._base.ties import Basis
from weald._base.validation import BASES
from weald._text import counted
from weald.forest.importance import Importances
from weald.report.page import Section, number

_MOST_SETS_NAMED = 8
# So that the table of models fits a terminal. `Comparison.summary` has everything.
_NOT_SHOWN = {"brier", "f1_macro"}
_SHORT_HEADERS = {"mean_rank": "rank", "fit_seconds": "fit (s)", "predict_seconds": "predict (s)"}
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


class ComparisonData(Protocol):
    """What a report reads of a `Comparison`."""

    scores: pd.DataFrame
    failures: pd.DataFrame
    tuning: pd.DataFrame
    means: pd.DataFrame
    ranks: pd.DataFrame
    summary: pd.DataFrame
    pairs: pd.DataFrame
    pairs_by_dataset: pd.DataFrame
    datasets: tuple[str, ...]
    task: Task
    metric: str
    level: float
    validation_bases: dict[str, Basis]

    @property
    def direction(self) -> int: ...
    @property
    def leaders(self) -> list[str]: ...
    @property
    def critical_difference(self) -> float: ...


def _p_value(p: float) -> str:
    return "-" if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _quoted(names: Iterable[str], last: str = "and") -> str:
    *first, final = (f"'{name}'" for name in names)
    return f"{', '.join(first)} {last} {final}" if first else final


def _interval(pair: Any) -> str:
    return "-" if pd.isna(pair.low) else f"{number(pair.low, '+')} to {number(pair.high, '+')}"


def verdict(result: ComparisonData) -> list[str]:
    """The finding, a sentence an item, then the failures."""
    sentences = _finding(result)
    for model, rows in result.failures.groupby("model", sort=False):
        where = _quoted(rows["dataset"]) if len(rows) < 4 else counted(len(rows), "data set")
        sentences.append(f"'{model}' failed on {where}.")
    return sentences


def _finding(result: ComparisonData) -> list[str]:
    pairs, metric = result.pairs, result.metric
    if pairs.empty:
        return [f"There is nothing to compare: no two models have a score for {metric} on the same data."]
    if pairs["p"].isna().all():
        return ["The data cannot tell the models apart: a test needs at least two folds."]
    if pairs["better"].notna().any():
        return [f"On {metric}, {_claims(result, pairs)}.", *_undecided(result), *_size(result)]
    if len(result.datasets) == 1:
        return [f"The data cannot tell the models apart on {metric}.", *_size(result)]
    n_sets, needed = len(result.datasets), fewest_datasets(len(pairs), result.level)
    if n_sets < needed:
        opening = f"{n_sets} data sets cannot tell the models apart in general: that takes at least {needed}."
    else:
        opening = f"Across the data sets, the data cannot tell the models apart on {metric}."
    return [opening, *_size(result), *_findings_by_dataset(result)]


def fewest_datasets(n_pairs: int, level: float) -> int:
    """With fewer, not even a win on every set passes Wilcoxon's test after Holm's correction."""
    return math.floor(math.log2(2 * n_pairs / level)) + 1


def _claims(result: ComparisonData, pairs: pd.DataFrame) -> str:
    winners: dict[str, list[str]] = {}
    for model in result.leaders:
        won = pairs[pairs["better"] == model]
        if beaten := [other for other in result.leaders if other in {*won["model"], *won["other"]} - {model}]:
            winners.setdefault(_quoted(beaten), []).append(model)
    return "; ".join(
        f"{_quoted(models)} {'is' if len(models) == 1 else 'are'} better than {beaten}"
        for beaten, models in winners.items()
    )


def _undecided(result: ComparisonData) -> list[str]:
    leader, open_pairs = result.leaders[0], result.pairs[result.pairs["better"].isna()]
    names = open_pairs[["model", "other"]].to_numpy()
    if rivals := [b if a == leader else a for a, b in names if leader in (a, b)]:
        return [f"The data cannot tell '{leader}' from {_quoted(rivals, 'or')}."]
    return ["The data cannot tell the other pairs apart."] if len(open_pairs) else []


def _size(result: ComparisonData) -> list[str]:
    """How large the difference between the two best may be: "cannot tell" does not mean "equal"."""
    best = result.leaders[:2]
    top = result.pairs[result.pairs["model"].isin(best) & result.pairs["other"].isin(best)]
    return [
        f"'{pair.model}' minus '{pair.other}' is {number(pair.difference, '+')} on average "
        f"({_confidence(result)} interval {_interval(pair)})."
        for pair in top.dropna(subset="low").itertuples()
    ]


def _confidence(result: ComparisonData) -> str:
    return f"{100 * (1 - result.level):g}%"


def _findings_by_dataset(result: ComparisonData) -> list[str]:
    decided = list(result.pairs_by_dataset.dropna(subset="better").groupby("dataset", sort=False))
    if len(decided) > _MOST_SETS_NAMED:
        return [f"They do differ on {len(decided)} data sets taken singly."]
    return [f"On '{dataset}' alone, {_claims(result, pairs)}." for dataset, pairs in decided]


def comparison_tables(result: ComparisonData) -> list[Section]:
    made = [_summary_table(result), _pairs_table(result), _tuning_table(result), _failures_table(result)]
    if len(result.datasets) > 1:
        made.append(_means_table(result))
    return [section for section in made if section.table is not None and len(section.table)]


def _summary_table(result: ComparisonData) -> Section:
    summary = result.summary.dropna(axis=1, how="all").dropna(how="all")
    cells = summary.drop(columns=list(_NOT_SHOWN - {result.metric}), errors="ignore").map(number)
    if len(result.datasets) == 1:
        n_folds = result.scores["fold"].nunique()
        note = f"Means over {counted(n_folds, 'fold')}; seconds are the median fold's."
        cells = cells.drop(columns="mean_rank", errors="ignore")
    else:
        note = f"Means over the {counted(len(result.ranks), 'data set')} that all these models finished."
        cells["mean_rank"] = result.summary["mean_rank"].dropna().map("{:.2f}".format)
    for basis in ("new_groups", "later_rows"):
        if names := [name for name, own in result.validation_bases.items() if own == basis]:
            where = "" if len(names) == len(result.datasets) else f" On {_quoted(names)}:"
            note += f"{where} Each model is scored {BASES[basis]}."
    return Section("Models", note, cells.rename(columns=_SHORT_HEADERS).rename_axis("model").reset_index())


def _pairs_table(result: ComparisonData) -> Section:
    if len(result.datasets) == 1:
        units, test = "folds", "p: corrected resampled t-test"
    else:
        units, test = "data sets", "Interval: paired t-test. p: Wilcoxon's signed-rank test"
    method = f"Wins, ties and losses count {units}. {test}"
    rows = [
        {
            "model": pair.model,
            "other": pair.other,
            "W/T/L": f"{pair.wins}/{pair.ties}/{pair.losses}",
            "difference": number(pair.difference, "+"),
            f"{_confidence(result)} interval": _interval(pair),
            "p": _p_value(pair.p_holm),
            "better": "cannot tell" if pd.isna(pair.better) else pair.better,
        }
        for pair in result.pairs.itertuples()
    ]
    note = f"{method}, with Holm's correction for the number of pairs. Intervals are for one pair alone."
    title = f"Pairs: {result.metric} of the model minus the other's"
    return Section(title, note, pd.DataFrame(rows), labels=2)


def _tuning_table(result: ComparisonData) -> Section:
    tuning = result.tuning
    cells = tuning[["dataset", "model", "metric", "chosen"]].rename(columns={"chosen": "chosen most often"})
    cells["nested"] = tuning["nested"].map(number)
    cells["best on test folds (biased)"] = tuning["best_on_test_biased"].map(number)
    cells["gap"] = tuning["gap"].map(lambda gap: number(round(gap, 12) + 0.0, "+"))
    note = "Quote the nested score. The biased one picks its setting on the folds that score it."
    for row in tuning[tuning["skipped"] != ""].drop_duplicates("model").itertuples():
        note += f" Settings of '{row.model}' that failed were skipped ({_shortened(row.skipped)})."
    return Section("Tuning", note, cells, labels=4)


def _shortened(error: str) -> str:
    return textwrap.shorten(error, 200, placeholder=" ...")


def _failures_table(result: ComparisonData) -> Section:
    cells = result.failures[["dataset", "model"]].assign(error=result.failures["error"].map(_shortened))
    return Section("Failures", "A model has no score on a data set where any fold failed.", cells, labels=3)


def _means_table(result: ComparisonData) -> Section:
    cells = result.means.map(number)
    for dataset, model in result.failures[["dataset", "model"]].to_numpy():
        cells.loc[dataset, model] = "failed"
    note = f"{'Higher' if result.direction > 0 else 'Lower'} is better."
    return Section(f"Data sets: mean {result.metric}", note, cells.reset_index(allow_duplicates=True))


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


def findings(result: ExplanationData) -> list[str]:
    """The findings, a sentence an item."""
    ours, baseline = result.scores.iloc[0]
    rows = f"{len(result.rows):,} {result.basis} rows"
    if len(result.rows) < result.shape[0]:
        rows += f" (of {result.shape[0]:,})"
    if result.classes:
        score = f"{ours:.1%} on {rows}, against {baseline:.1%} for always naming the commonest class"
    else:
        error = result.scores.loc["mae", "model"]
        score = f"{number(ours)} on {rows}, and a prediction is off by {_figure(error)} on average"
    lines = [f"{METRICS[result.scores.index[0]].title} is {score}.", _basis(result), _main_columns(result)]
    if result.classes and (n_unseen := np.count_nonzero(result.truth >= len(result.model.classes_))):
        lines.append(f"Rows with a label that the model has never seen count as wrong: {n_unseen:,}.")
    return lines


def _basis(result: ExplanationData) -> str:
    if result.share_seen == 0:
        return "No training row was found among these."
    if result.basis == "held-out" and result.share_seen > 0:
        return f"These rows count as new, though about {result.share_seen:.1%} of them equal a training row."
    words = _BASES[result.basis].format(seen=result.share_seen)
    if result.validation_basis in ("new_groups", "later_rows"):
        return f"{words} The scores are true of the model {BASES[result.validation_basis]}."
    return words


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _main_columns(result: ExplanationData) -> str:
    table = result.importances.to_frame()
    clear = table.index[table["importance"] > 2 * table["standard_error"]][:3]
    if not len(clear):
        return "No single column matters clearly on these rows."
    return f"It leans most on {', then '.join(f'{name!r}' for name in clear)}."


def scores_table(result: ExplanationData) -> Section:
    cells = result.scores.map(lambda score: number(round(score, 12) + 0)).rename(columns=str.capitalize)
    cells.insert(0, "Meaning", [METRICS[name].meaning for name in cells.index])
    cells.insert(0, "Score", [METRICS[name].title for name in cells.index])
    known = "how common each class is" if result.classes else "the mean"
    return Section(f"Scores on {result.basis} rows", f"The baseline knows only {known}.", cells, labels=2)


def importance_table(result: ExplanationData) -> Section:
    found = result.importances
    table = found.to_frame()[:MOST_COLUMNS_SHOWN]
    cells = table.round(4).add(0.0).map(number).reset_index()
    cells.columns = ["Column", "Importance", "Standard error"]
    note = f"{found.caption}. Columns that carry the same information share the credit."
    if found.basis == "training":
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
