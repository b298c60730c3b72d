"""Prediction intervals from held-out errors, with a width that follows the row.

A small booster learns each row's spread: how large its error tends to be. Errors are measured in spreads,
and their quantiles are taken for low, middling and high predictions apart, as their skew differs.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.random import RandomState
from scipy.special import logit
from sklearn.base import RegressorMixin

from weald._base.dataset import Dataset, append_columns
from weald._base.estimators import N_OUTPUTS_FIELD
from weald._base.losses import SQUARED_ERROR
from weald._base.validated import ValidatedEstimator
from weald._base.validation import HeldOutRows
from weald._columns.inputs import Inputs, TableLike
from weald._engine.buffers import Array, Matrix
from weald._engine.targets import Targets
from weald._rules import FLOATS, NONE, array, instance, number
from weald._saving import Field, require
from weald.boosting.training import BoostedModel, Folds, Settings, Trainer

_FEWEST_ROWS, _FOLDS = 10, 3
_LOGITS = np.linspace(-8, 8, 65)  # of the quantiles that are kept
_TAIL = logit(0.9)  # from here on, errors are taken to thin out at one rate
_FLOOR = 0.1  # of the mean error. Smaller ones would decide the logarithms, and matter least.
_ROWS_A_BAND, _MOST_BANDS = 60, 10
_POOLED_ROWS = 100  # the weight of all rows' quantiles in a band's
_SHARES_BELOW = (0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8)  # skewed errors get a shorter interval from uneven tails
_COVERAGE = number("(0.0, 1.0)")
_SPREAD = Settings(
    max_iter=100, learning_rate=0.2, max_leaf_nodes=8, l2_regularization=10.0, max_features=0.5, max_bins=63
)


def _extended(wanted: Array, logits: Array, quantiles: Array) -> Array:
    """Quantiles at other logits. Past either end they go on in a straight line: an exponential tail."""
    first, last = logits[[0, -1]]
    margin = max(0.5, 1 - 2 * _TAIL / (last - first)) * (last - first) / 2
    inner = np.interp([first + margin, last - margin], logits, quantiles)
    low, high = np.abs(quantiles[[0, -1]] - inner) / margin
    beyond = low * np.minimum(wanted - first, 0) + high * np.maximum(wanted - last, 0)
    return np.interp(wanted, logits, quantiles) + beyond


def _quantiles(errors: Array, weights: Array) -> Array:
    """With equal weights, a new row falls below the i-th of n errors with the chance i / (n + 1)."""
    order = errors.argsort()
    weights = weights[order] / weights.mean()
    return _extended(
        _LOGITS, logit((weights.cumsum() - weights / 2 + 0.5) / (len(errors) + 1)), errors[order]
    )


@dataclass(eq=False)
class Intervals(BoostedModel, saved_as="intervals"):
    """Its booster gives the logarithm of a row's spread, from its columns and its prediction."""

    centre: float  # of the predictions, which the booster sees in `unit`s from it
    unit: float
    bands: Array  # their median predictions, rising
    quantiles: Array  # bands x `_LOGITS`
    below: float = 0.5  # of the rows that an interval misses

    saved_fields: ClassVar = {
        "centre": Field("centre", number("(-inf, inf)")),
        "unit": Field("unit", number("(0.0, inf)")),
        "bands": Field("bands", FLOATS),
        "quantiles": Field("quantiles", array("f", 2)),
        "share_below": Field("below", number("(0.0, 1.0)")),
    }

    def check_columns(self, n_columns: int, inputs: Inputs) -> None:
        self.check_trees(n_columns + 1, 1, inputs)
        require(len(self.bands) and self.quantiles.shape == (len(self.bands), len(_LOGITS)), "bad intervals")

    def table(self, X: Matrix, predictions: Array) -> Matrix:
        return append_columns(X, ((predictions[:, None] - self.centre) / self.unit).clip(-1e30, 1e30))

    def spreads(self, X: Matrix, predictions: Array, n_jobs: int | None) -> Array:
        return np.exp(self.predict_rows(self.table(X, predictions), None, n_jobs)[:, 0])

    def bounds(self, predictions: Array, spreads: Array, coverage: float) -> Array:
        """Rows x 2."""
        wanted = logit((1 - coverage) * np.array([self.below, 1 - self.below])) * [1, -1]
        by_band = np.array([_extended(wanted, _LOGITS, own) for own in self.quantiles])
        errors = np.column_stack([np.interp(predictions, self.bands, own) for own in by_band.T])
        return predictions[:, None] + errors * spreads[:, None] * self.unit


def fit_intervals(held_out: HeldOutRows, n_jobs: int | None) -> tuple[Intervals, Array]:
    """Also each row's spread, by a booster that did not see it."""
    data, predictions, random = held_out.data, held_out.predictions[:, 0], RandomState(0)
    errors = data.truth[:, 0] - predictions
    sizes = np.abs(errors)
    unit = float(sizes.clip(max=np.quantile(sizes, 0.99)).mean()) or 1.0
    intervals = Intervals(float(np.median(predictions)), unit, np.empty(0), np.empty((0, 0)))

    weights = data.scoring_weights(held_out.predictions)
    weights = weights if weights is not None and weights.all() else np.ones(len(data))
    n_levels = None if data.n_levels is None else np.append(data.n_levels, 0)
    targets = Targets.numbers(np.log(sizes / unit + _FLOOR))
    of_sizes = Dataset(
        intervals.table(data.X, predictions), n_levels, targets, weights, groups=data.groups, time=data.time
    )
    folds = Folds.in_turn(of_sizes.holdout.folds(_FOLDS, random))
    trainer = Trainer(of_sizes, SQUARED_ERROR, folds, None, _SPREAD.max_bins, n_jobs)
    boosted = trainer.fit(replace(_SPREAD, min_child_weight=np.clip(len(data) / 40, 10, 50)), random)
    intervals.keep(trainer, boosted.ensemble)

    spreads = np.exp(boosted.predictions[:, 0])
    errors = errors / unit / spreads
    pooled = _quantiles(errors, weights)
    count = int(np.clip(len(data) // _ROWS_A_BAND, 1, _MOST_BANDS))
    ordered = np.sort(predictions)
    numbers = ordered.searchsorted(predictions) * count // len(data)  # equal predictions share a band
    bands = [numbers == each for each in np.unique(numbers)]
    bands = [band for band in bands if band.sum() >= _FEWEST_ROWS]
    shares = [band.sum() / (band.sum() + _POOLED_ROWS) for band in bands]
    intervals.bands = np.array([np.median(predictions[band]) for band in bands])
    intervals.quantiles = np.array(
        [
            share * _quantiles(errors[band], weights[band]) + (1 - share) * pooled
            for band, share in zip(bands, shares, strict=True)
        ]
    )

    def mean_width(below: float) -> float:
        return float(np.diff(replace(intervals, below=below).bounds(predictions, spreads, 0.9)).mean())

    intervals.below = min(_SHARES_BELOW, key=mean_width)
    return intervals, spreads


class IntervalRegressor(RegressorMixin, ValidatedEstimator):
    """One of our own regressors. A target that was never negative is never predicted so."""

    intervals_: Intervals | None = None
    never_negative_: Array | bool  # by output

    saved_fields: ClassVar = {
        "n_outputs": N_OUTPUTS_FIELD,
        "intervals": Field("intervals_", instance(Intervals) | NONE, optional=True),
    }

    def check_fields(self) -> None:
        super().check_fields()
        if self.intervals_ is not None:
            self.intervals_.check_columns(self.n_table_columns, self.inputs_)

    def _clipped(self, amounts: Array) -> Array:
        return np.maximum(amounts, 0.0, out=amounts, where=self.never_negative_)

    def _learn_from_held_out(
        self, data: Dataset, held_out: HeldOutRows | None
    ) -> tuple[HeldOutRows | None, HeldOutRows | None]:
        self.intervals_ = None
        if held_out is None:
            return None, None
        self._clipped(held_out.predictions)
        kept = held_out.sample()
        if self.n_outputs_ == 1 and len(kept.data) >= _FEWEST_ROWS:
            self.intervals_, spreads = fit_intervals(kept, self.n_jobs)
            kept = replace(kept, spreads=spreads.astype(np.float32))
        return held_out, kept

    def predict(self, X: TableLike) -> Array:
        predictions = self.predict_rows(*self._prepare_rows(X), self.n_jobs)
        return predictions[:, 0] if self.n_outputs_ == 1 else predictions

    def predict_interval(self, X: TableLike, coverage: float = 0.9) -> Array:
        """Rows x 2: a lower and an upper bound, between which about this fraction of the targets fall."""
        intervals, (X, words) = self.checked_intervals(coverage), self._prepare_rows(X)
        predictions = self.predict_rows(X, words, self.n_jobs)[:, 0]
        return self.bounds(predictions, intervals.spreads(X, predictions, self.n_jobs), coverage)

    def bounds(self, predictions: Array, spreads: Array, coverage: float) -> Array:
        return self._clipped(self.checked_intervals(coverage).bounds(predictions, spreads, coverage))

    def checked_intervals(self, coverage: float) -> Intervals:
        self._check_fitted()
        if not _COVERAGE.allows(coverage):
            raise ValueError(f"The coverage must lie between 0 and 1, such as 0.9, not {coverage!r}.")
        if self.intervals_ is not None:
            return self.intervals_
        if self.n_outputs_ > 1:
            raise ValueError("Intervals need a model with one output.")
        raise ValueError(
            f"Intervals are learned from at least {_FEWEST_ROWS} held-out rows, and this model kept none. "
            "Fit it again; boosted trees need n_estimators='auto', or X_val and y_val."
        )
