"""Which features a booster gets: those that explain what a quick one leaves over, on its own rows."""

from dataclasses import dataclass, replace
from itertools import combinations
from math import prod
from time import monotonic
from typing import TypeVar

import numpy as np
from numpy.random import RandomState

from weald._base.dataset import Dataset, append_columns
from weald._base.losses import SQUARED_ERROR
from weald._columns.features.means import Combination, residual_z_score
from weald._columns.features.ratios import Ratio, score_ratios
from weald._engine import budget
from weald._engine.binning import SAMPLED_ROWS
from weald._engine.buffers import Array
from weald._engine.executors import Threads, count_threads, growing_on, run_tasks
from weald._engine.samples import draw_seeds, spread_rows
from weald._engine.targets import Targets
from weald._kernels.features import LONGEST, MOST_VALUES
from weald.boosting.features import FeatureMaker, FeatureSelection, FoldFeatures, MadeFeatures
from weald.boosting.training import Folds, Settings, Trainer

Key = TypeVar("Key")
# Categories. A column of more than the first gets target means. With more than the second, splits on the
# categories themselves would mostly learn noise, and the means take their place.
_NARROW, _WIDE = 8, 32
_ROWS_A_VALUE = 10  # with as many, a column's numbers recur as categories do
_FEWEST_ROWS, _MOST_COLUMNS = 200, 1000
_MOST_ROWS, _MOST_RATIO_ROWS = 2**15, 2**13  # to choose by
_LEADING_NUMBERS, _LEADING_CATEGORIES, _LEADING_PAIRS = 24, 12, 4
_MOST_RATIOS, _MOST_COMBINATIONS = 16, 20
_LEAST_CHI_SQUARED = 12.0  # about the most that chance gives among hundreds of ratios
_FEW_CELLS = 64  # trees find such a combination by themselves
_EVIDENCE, _EVIDENCE_FOR_WIDE = 2.5, 0.5  # standard errors. Trees have no other way to combine a wide column.
_QUICK = Settings(
    max_iter=30,
    learning_rate=0.25,
    max_leaf_nodes=8,
    min_samples_leaf=10,
    subsample=1.0,
    max_features=0.5,
    max_bins=63,
)


def _with_more_categories(data: Dataset, count: int) -> list[int]:
    if data.n_levels is None:
        return []
    return np.flatnonzero((data.n_levels > count) & (data.n_levels < MOST_VALUES)).tolist()


def features_without_selection(
    data: Dataset, seen: list[Array], wide: int | None, random: RandomState
) -> FoldFeatures:
    """The word scores, and target means in place of any columns with more than `wide` categories."""
    columns = [] if wide is None else _with_more_categories(data, wide)
    if not columns and data.words is None:
        return FoldFeatures(MadeFeatures(), [], lambda _: np.empty((len(data), 0), np.float32), [])
    choice = FeatureSelection([(column,) for column in columns])
    return FeatureMaker(data, seen, columns, random).fit([choice] * len(seen), columns)


def choose_ratios(sample: Dataset, seen: Array, random: RandomState) -> MadeFeatures:
    """What a large table's booster can have from a sample of its rows."""
    return choose_features(replace(sample, words=None), [seen], random, 1, with_means=False).features


def choose_large_tables_features(
    data: Dataset, seen: Array, random: RandomState, n_jobs: int | None
) -> FoldFeatures:
    """Without words or many categories, they are those that a cluster finds."""
    if data.words is not None or _with_more_categories(data, _NARROW) or not isinstance(data.X, np.ndarray):
        return choose_features(data, [seen], random, n_jobs)
    rows = spread_rows(len(data), SAMPLED_ROWS)
    made = choose_ratios(data.take(rows), seen[rows], random)
    return FoldFeatures(
        made, [np.arange(len(made))], lambda _: made.append(data.X, None)[:, data.X.shape[1] :], []
    )


def choose_features(
    data: Dataset, seen: list[Array], random: RandomState, n_jobs: int | None, with_means: bool = True
) -> FoldFeatures:
    """For boosters that each learn from the rows of a mask. A constrained column enters no feature."""
    if not isinstance(data.X, np.ndarray) or len(data) < _FEWEST_ROWS or data.X.shape[1] > _MOST_COLUMNS:
        return features_without_selection(data, seen, _WIDE if with_means else None, random)
    n_levels = np.zeros(data.X.shape[1], int) if data.n_levels is None else data.n_levels
    sample = np.sort(data.X[spread_rows(len(data), _MOST_RATIO_ROWS)], axis=0)
    n_values = 1 + (sample[1:] > sample[:-1]).sum(axis=0)
    is_free = (n_levels == 0) & (True if data.constraints is None else data.constraints == 0)
    recurring = np.flatnonzero(is_free & (n_values > 1) & (n_values * _ROWS_A_VALUE <= len(sample))).tolist()
    many = _with_more_categories(data, _NARROW) if with_means else []
    maker = FeatureMaker(
        data, seen, sorted(recurring + _with_more_categories(data, 1)) if many else [], random
    )
    chooser = _Chooser(
        maker,
        numbers=np.flatnonzero(is_free & (n_values > 2)),
        given=FeatureSelection([(column,) for column in many]),
        wide=_with_more_categories(data, _WIDE) if with_means else [],
        seeds=draw_seeds(random, len(seen)),
        deadline=monotonic() + budget.seconds_left() / 3,
    )
    return maker.fit(run_tasks(chooser.choose, range(len(seen)), count_threads(n_jobs)), chooser.wide)


@dataclass
class _Chooser:
    maker: FeatureMaker
    numbers: Array  # the columns that ratios may have
    given: FeatureSelection  # what every booster gets
    wide: list[int]
    seeds: Array  # by booster
    deadline: float

    def choose(self, booster: int) -> FeatureSelection:
        if monotonic() > self.deadline:
            return self.given
        random = RandomState(self.seeds[booster])
        rows = random.permutation(np.flatnonzero(self.maker.seen[booster]))[:_MOST_ROWS]
        residuals, gains = self._quick_fit(booster, rows, random)
        leading = np.argsort(-gains, kind="stable")
        return FeatureSelection(
            self.given.combinations + self._combinations(booster, leading, rows, residuals),
            self._ratios(leading, rows[:_MOST_RATIO_ROWS], residuals[:, :_MOST_RATIO_ROWS]),
        )

    def _quick_fit(self, booster: int, rows: Array, random: RandomState) -> tuple[Array, Array]:
        """Its weighted residuals, as outputs x rows, and each column's part in its gains.

        It sees a column of many categories only through the target means.
        """
        data, targets = self.maker.data, self.maker.targets[rows]
        weights, n_columns = data.mean_one_weights[rows], data.X.shape[1]
        X = append_columns(data.X[rows], self.maker.columns(booster, self.given)[rows])
        n_levels = np.zeros(X.shape[1], int)
        if data.n_levels is not None:
            n_levels[:n_columns] = data.n_levels
        many = [column for (column,) in self.given.combinations]
        X[:, many], n_levels[many] = np.nan, 0
        sample = Dataset(X, n_levels, Targets.numbers(targets), weights)
        with budget.spending(budget.Budget()), growing_on(Threads(1, interruptible=False)):
            trainer = Trainer(sample, SQUARED_ERROR, Folds.none(len(rows)), None, _QUICK.max_bins, 1)
            ensemble = trainer.fit_all_rounds(_QUICK, random)
        gains, width = ensemble.gains(), targets.shape[1] + 1
        gains[many] += gains[len(gains) - len(many) * width :].reshape(-1, width).sum(axis=1)
        return ((targets - ensemble.predict(X, 1)) * weights[:, None]).T.copy(), gains[:n_columns]

    def _ratios(self, leading: Array, rows: Array, residuals: Array) -> list[Ratio]:
        columns = np.sort(leading[np.isin(leading, self.numbers)][:_LEADING_NUMBERS])
        scores = score_ratios(self.maker.data.X[rows], columns, residuals) if len(columns) > 1 else {}
        least = _LEAST_CHI_SQUARED + 2 * (len(residuals) - 1)
        return [each for each in _best_first(scores) if scores[each] > least][:_MOST_RATIOS]

    def _combinations(self, booster: int, leading: Array, rows: Array, residuals: Array) -> list[Combination]:
        """Pairs of leading columns, and the best of those with a third.

        Trees find the others by themselves, unless one of the columns has many categories.
        """
        cells, many = self.maker.cells, {column for (column,) in self.given.combinations}
        columns = [column for column in leading.tolist() if column in cells.columns][:_LEADING_CATEGORIES]
        if not columns:
            return []
        codes, halves = (
            {column: cells.codes(column)[rows] for column in columns},
            self.maker.inner[booster][rows] % 2,
        )

        def margins(candidates: list[Combination]) -> dict[Combination, float]:
            """By how much their z-score exceeds what is asked, of those where it does."""
            found = {}
            for each in dict.fromkeys(candidates):
                sizes = [cells.count_values(column) for column in each]
                if prod(sizes) > _FEW_CELLS and not many.isdisjoint(each):
                    asked = _EVIDENCE if set(each).isdisjoint(self.wide) else _EVIDENCE_FOR_WIDE
                    found[each] = (
                        residual_z_score([codes[column] for column in each], sizes, halves, residuals) - asked
                    )
            return {each: margin for each, margin in found.items() if margin > 0}

        pairs = margins(list(combinations(sorted(columns), LONGEST - 1)))
        triples = [
            tuple(sorted((*pair, column)))
            for pair in _best_first(pairs)[:_LEADING_PAIRS]
            for column in columns
            if column not in pair
        ]
        return _best_first(pairs | margins(triples))[:_MOST_COMBINATIONS]


def _best_first(scores: dict[Key, float]) -> list[Key]:
    return sorted(scores, key=scores.__getitem__, reverse=True)
