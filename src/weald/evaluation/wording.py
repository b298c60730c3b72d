"""A comparison in words and in tables of text, the same for the terminal and for the page."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from weald.evaluation import metrics, significance

if TYPE_CHECKING:
    from weald.evaluation.result import Comparison

_TEXT_WIDTH = 100
_MOST_SETS_NAMED = 8
# So that the table of models fits a terminal. `Comparison.summary` has everything.
_LEFT_OUT = {"brier", "f1_macro"}
_SHORT_HEADERS = {"mean_rank": "rank", "fit_seconds": "fit (s)", "predict_seconds": "predict (s)"}


class Table(NamedTuple):
    """`cells` holds text. Its first `labels` columns are names, the others figures."""

    title: str
    note: str
    cells: pd.DataFrame
    labels: int = 1


def number(value: float, sign: str = "") -> str:
    if pd.isna(value):
        return "-"
    return f"{value:{sign}.4f}" if value == 0 or 1e-4 <= abs(value) < 1e6 else f"{value:{sign}.2e}"


def _p_value(p: float) -> str:
    return "-" if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _listed(names: Any, last: str = "and") -> str:
    *first, final = (f"'{name}'" for name in names)
    return f"{', '.join(first)} {last} {final}" if first else final


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _interval(pair: Any) -> str:
    return "-" if pd.isna(pair.low) else f"{number(pair.low, '+')} to {number(pair.high, '+')}"


def verdict(result: Comparison) -> list[str]:
    """The finding, a sentence an item, then the failures."""
    failed = [
        f"'{model}' failed on {_listed(rows['dataset']) if len(rows) < 4 else _count(len(rows), 'data set')}."
        for model, rows in result.failures.groupby("model", sort=False)
    ]
    return _finding(result) + failed


def _finding(result: Comparison) -> list[str]:
    pairs, metric = result.pairs, result.metric
    if pairs.empty:
        return [f"There is nothing to compare: no two models have a score for {metric} on the same data."]
    if pairs["p"].isna().all():
        return ["The data cannot tell the models apart: a test needs at least two folds."]
    if pairs["better"].notna().any():
        return [f"On {metric}, {_claims(result, pairs)}.", *_undecided(result), *_size(result)]
    if len(result.datasets) == 1:
        return [f"The data cannot tell the models apart on {metric}.", *_size(result)]
    needed = significance.fewest_datasets(len(pairs), result.level)
    if len(result.datasets) < needed:
        opening = (
            f"{len(result.datasets)} data sets cannot tell the models apart in general: "
            f"that takes at least {needed}."
        )
    else:
        opening = f"Across the data sets, the data cannot tell the models apart on {metric}."
    return [opening, *_size(result), *_findings_by_dataset(result)]


def _claims(result: Comparison, pairs: pd.DataFrame) -> str:
    winners: dict[str, list[str]] = {}
    for model in result.leaders:
        won = pairs[pairs["better"] == model]
        if beaten := [other for other in result.leaders if other in {*won["model"], *won["other"]} - {model}]:
            winners.setdefault(_listed(beaten), []).append(model)
    return "; ".join(
        f"{_listed(models)} {'is' if len(models) == 1 else 'are'} better than {beaten}"
        for beaten, models in winners.items()
    )


def _undecided(result: Comparison) -> list[str]:
    leader, open_pairs = result.leaders[0], result.pairs[result.pairs["better"].isna()]
    rivals = [
        b if a == leader else a for a, b in open_pairs[["model", "other"]].to_numpy() if leader in (a, b)
    ]
    if rivals:
        return [f"The data cannot tell '{leader}' from {_listed(rivals, 'or')}."]
    return ["The data cannot tell the other pairs apart."] if len(open_pairs) else []


def _size(result: Comparison) -> list[str]:
    """How large the difference between the two best may be: "cannot tell" does not mean "equal"."""
    best = result.leaders[:2]
    top = result.pairs[result.pairs["model"].isin(best) & result.pairs["other"].isin(best)]
    return [
        f"'{pair.model}' minus '{pair.other}' is {number(pair.difference, '+')} on average "
        f"({_confidence(result)} interval {_interval(pair)})."
        for pair in top.dropna(subset="low").itertuples()
    ]


def _confidence(result: Comparison) -> str:
    return f"{100 * (1 - result.level):g}%"


def _findings_by_dataset(result: Comparison) -> list[str]:
    decided = list(result.pairs_by_dataset.dropna(subset="better").groupby("dataset", sort=False))
    if len(decided) > _MOST_SETS_NAMED:
        return [f"They do differ on {len(decided)} data sets taken singly."]
    return [f"On '{dataset}' alone, {_claims(result, pairs)}." for dataset, pairs in decided]


def tables(result: Comparison) -> list[Table]:
    several = len(result.datasets) > 1
    made = [_summary_table(result), _pairs_table(result), _tuning_table(result), _failures_table(result)]
    return [table for table in made + ([_means_table(result)] if several else []) if len(table.cells)]


def _summary_table(result: Comparison) -> Table:
    summary = result.summary.dropna(axis=1, how="all").dropna(how="all")
    cells = summary.drop(columns=list(_LEFT_OUT - {result.metric}), errors="ignore").map(number)
    if len(result.datasets) == 1:
        note = f"Means over {_count(result.scores['fold'].nunique(), 'fold')}; seconds are the median fold's."
        cells = cells.drop(columns="mean_rank", errors="ignore")
    else:
        note = f"Means over the {_count(len(result.ranks), 'data set')} that all these models finished."
        cells["mean_rank"] = result.summary["mean_rank"].dropna().map("{:.2f}".format)
    return Table("Models", note, cells.rename(columns=_SHORT_HEADERS).rename_axis("model").reset_index())


def _pairs_table(result: Comparison) -> Table:
    if len(result.datasets) == 1:
        method = "Wins, ties and losses count folds. p: corrected resampled t-test"
    else:
        method = (
            "Wins, ties and losses count data sets. Interval: paired t-test. p: Wilcoxon's signed-rank test"
        )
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
    return Table(f"Pairs: {result.metric} of the model minus the other's", note, pd.DataFrame(rows), 2)


def _tuning_table(result: Comparison) -> Table:
    tuning = result.tuning
    cells = tuning[["dataset", "model", "metric"]].assign(
        **{
            "chosen most often": tuning["chosen"],
            "nested": tuning["nested"].map(number),
            "best on test folds (biased)": tuning["best_on_test_biased"].map(number),
            "gap": tuning["gap"].map(lambda gap: number(round(gap, 12) + 0.0, "+")),
        }
    )
    note = "Quote the nested score. The biased one picks its setting on the folds that score it."
    for row in tuning[tuning["skipped"] != ""].drop_duplicates("model").itertuples():
        note += f" Settings of '{row.model}' that failed were skipped ({_shortened(row.skipped)})."
    return Table("Tuning", note, cells, 4)


def _shortened(error: str) -> str:
    return textwrap.shorten(error, 200, placeholder=" ...")


def _failures_table(result: Comparison) -> Table:
    cells = result.failures[["dataset", "model"]].assign(error=result.failures["error"].map(_shortened))
    return Table("Failures", "A model has no score on a data set where any fold failed.", cells, 3)


def _means_table(result: Comparison) -> Table:
    cells = result.means.map(number)
    for dataset, model in result.failures[["dataset", "model"]].to_numpy():
        cells.loc[dataset, model] = "failed"
    note = f"{'Higher' if metrics.direction(result.metric) > 0 else 'Lower'} is better."
    return Table(f"Data sets: mean {result.metric}", note, cells.reset_index(allow_duplicates=True))


def as_text(result: Comparison) -> str:
    return laid_out(tables(result), verdict(result))


def laid_out(shown: list[Table], sentences: list[str]) -> str:
    """For a terminal."""
    blocks = [f"{table.title}\n{_aligned(table)}\n{_wrapped(table.note)}" for table in shown]
    return "\n\n".join([*blocks, "\n".join(map(_wrapped, sentences))])


def _printable(text: str) -> str:
    """Names come from users' files, and a control character in one would drive the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _wrapped(text: str) -> str:
    return textwrap.fill(_printable(text), _TEXT_WIDTH, break_on_hyphens=False)


def _aligned(table: Table) -> str:
    columns = []
    for position, (header, cells) in enumerate(table.cells.items()):
        texts = [_printable(str(cell)) for cell in (header, *cells)]
        pad, width = str.ljust if position < table.labels else str.rjust, max(map(len, texts))
        columns.append([pad(text, width) for text in texts])
    return "\n".join("  " + "  ".join(row).rstrip() for row in zip(*columns, strict=True))
