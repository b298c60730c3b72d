"""What `compare` returns: the scores, and the tables and tests derived from them."""

from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from weald._base.metrics import METRICS, Scorer, Task
from weald._base.scorers import find_metric
from weald._base.ties import Basis
from weald._caching import cached_property
from weald.comparison import significance
from weald.report import wording
from weald.report.page import Page, Report, as_text

COST_COLUMNS = ["fit_seconds", "predict_seconds", "cpu_seconds", "train_rows", "test_rows"]
_PAIR_COLUMNS = ["model", "other", "wins", "ties", "losses", "median", "difference", "low", "high"]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Report, wording.ComparisonData):
    """Print it for a table and a verdict.

    Attributes
    ----------
    scores : DataFrame
        A row for each data set, model and fold: the metrics, the seconds and the fold's size.
    failures : DataFrame
        A row for each data set on which a model raised an error. It has no scores there.
    tuning : DataFrame
        For models with a grid: the nested score, the biased best score on the test folds, and the gap.
    validation_bases : dict
        By data set, what its scores are true of, as a model's `validation_basis_`. Empty for a splitter.
    """

    scores: pd.DataFrame
    failures: pd.DataFrame
    tuning: pd.DataFrame
    models: tuple[str, ...]
    datasets: tuple[str, ...]
    task: Task
    metric: str
    level: float
    validation_bases: dict[str, Basis] = field(default_factory=dict)
    has_rare_class: bool = False  # in every data set

    def by(self, metric: str | Scorer) -> "Comparison":
        """The same scores, judged by another metric. A scorer must be the one that `compare` was given."""
        name = find_metric(metric, self.task).name
        if name not in self.scores:
            raise ValueError(f"The folds were not scored by {name}. Pass it to compare as metric.")
        return replace(self, metric=name)

    @cached_property
    def direction(self) -> int:
        """1 if a higher score is better, as it is for every scorer; otherwise -1."""
        return METRICS[self.metric].direction if self.metric in METRICS else 1

    @cached_property
    def means(self) -> pd.DataFrame:
        """The metric's mean over the folds, a row a data set and a column a model."""
        table = self.scores.groupby(["dataset", "model"])[self.metric].mean().unstack()
        return table.reindex(index=list(self.datasets), columns=list(self.models)).astype(float)

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """Places on the data sets that all models finished, leaving out models that finished none."""
        table = self.direction * self.means.dropna(axis=1, how="all").dropna(how="all").dropna()
        places = [significance.ranks(row) for row in table.to_numpy()]
        return pd.DataFrame(places, index=table.index, columns=table.columns, dtype=float)

    @cached_property
    def critical_difference(self) -> float:
        """The gap in mean rank that Nemenyi's test needs."""
        n_datasets, n_models = self.ranks.shape
        if n_models < 2 or not n_datasets:
            return np.nan
        return significance.critical_difference(n_models, n_datasets, self.level)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row a model, best first: means over the data sets of `ranks`.

        A set's seconds are the median over its folds, since a process's first fold also loads code.
        """
        shared = self.scores[self.scores["dataset"].isin(self.ranks.index)].groupby(["model", "dataset"])
        metrics = self.scores.columns.drop(["dataset", "model", "fold", *COST_COLUMNS], errors="ignore")
        names = [self.metric, *metrics.drop(self.metric)]
        per_set = shared[names].mean().join(shared[["fit_seconds", "predict_seconds"]].median())
        table = per_set.groupby("model").mean().reindex(list(self.models)).astype(float)
        table.insert(0, "mean_rank", self.ranks.mean())
        return table.sort_values(["mean_rank", self.metric], ascending=[True, self.direction < 0])

    @cached_property
    def leaders(self) -> list[str]:
        """The models as in `summary`, but with those that failed more often further down."""
        finished = self.means.count()
        return sorted(self.summary.index, key=lambda model: -finished[model])

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """A row for each pair of models. Differences are model minus other, and wins are the model's.

        On one data set the units are folds and `p` is the corrected t-test's. Across several they are data
        sets and `p` is Wilcoxon's, with the paired t-test beside it. `better` is empty unless `p_holm` is
        under the level.
        """
        if len(self.datasets) == 1:
            return self.pairs_by_dataset.drop(columns="dataset")
        rows = []
        for model, other in combinations(self.models, 2):
            gaps = significance.differences(self.means[model], self.means[other])
            if len(gaps):
                row = self._pair(model, other, gaps)
                tests = {"p": significance.wilcoxon(gaps), "lean": significance.signed_rank_sum(gaps)}
                rows.append(row | {"p_t_test": row["p"]} | tests)
        return self._decided(rows, [*_PAIR_COLUMNS, "p_t_test"])

    @cached_property
    def pairs_by_dataset(self) -> pd.DataFrame:
        """The corrected t-test for each pair on each data set, with Holm's correction over all rows."""
        rows = []
        for dataset, scores in self.scores.groupby("dataset", sort=False):
            folds = {model: part[self.metric] for model, part in scores.groupby("model", sort=False)}
            test_to_train = scores["test_rows"].sum() / scores["train_rows"].sum()
            step = 1 / scores["test_rows"].mean() if self.task == "classification" else 0.0
            for model, other in combinations(folds, 2):
                gaps = significance.differences(folds[model], folds[other])
                if len(gaps):
                    rows.append({"dataset": dataset} | self._pair(model, other, gaps, test_to_train, step))
        return self._decided(rows, ["dataset", *_PAIR_COLUMNS])

    def _pair(
        self, model: str, other: str, gaps: np.ndarray, test_to_train: float = 0.0, step: float = 0.0
    ) -> dict[str, Any]:
        counts = significance.wins_ties_losses(self.direction * gaps)
        test = significance.t_test(gaps, self.level, test_to_train, step)
        values = (model, other, *counts, np.median(gaps), test.difference, test.low, test.high)
        return dict(zip(_PAIR_COLUMNS, values, strict=True)) | {"p": test.p, "lean": test.difference}

    def _decided(self, rows: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
        table = pd.DataFrame(rows, columns=[*columns, "p", "lean"])
        table["p_holm"] = significance.holm(table["p"])
        ahead = table["model"].where(self.direction * table.pop("lean") > 0, table["other"])
        table["better"] = ahead.where(table["p_holm"] < self.level)
        return table

    @property
    def verdict(self) -> str:
        """What the tests allow one to say, in plain words."""
        return " ".join(wording.verdict(self))

    def _page(self) -> Page:
        from weald.report.comparison import comparison_page  # loads matplotlib

        return comparison_page(self)

    def __repr__(self) -> str:
        return as_text(wording.comparison_tables(self), wording.verdict(self))
