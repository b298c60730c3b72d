"""A comparison in words and in tables of text, the same for the terminal and for the page."""

import math
import textwrap
from collections.abc import Iterable
from typing import Any, Protocol

import pandas as pd

from weald._base.metrics import METRICS, Task
from weald._base.ties import Basis
from weald._base.validation import BASES
from weald._text import counted
from weald.report.page import Section, number

_MOST_SETS_NAMED = 8
# So that the table of models fits a terminal. `Comparison.summary` has everything.
_SHOWN = ("accuracy", "log_loss", "balanced_accuracy", "roc_auc", "r2", "rmse", "mae", "mape")
_SHOWN_FOR_RARE_CLASSES = ("average_precision", "roc_auc", "lift", "recall", "precision")
_SHORT_HEADERS = {"mean_rank": "rank", "fit_seconds": "fit (s)", "predict_seconds": "predict (s)"}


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
    has_rare_class: bool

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
    shown = {result.metric, *(_SHOWN_FOR_RARE_CLASSES if result.has_rare_class else _SHOWN)}
    cells = summary.drop(columns=list(METRICS.keys() - shown), errors="ignore").map(number)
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
