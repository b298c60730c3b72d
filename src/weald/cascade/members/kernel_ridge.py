"""Ridge regression on a row's RBF kernel with a few hundred landmarks. It is smooth where trees step."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.random import RandomState

from weald._base.dataset import Dataset
from weald._columns.features.word_scores import Words
from weald._columns.preprocessor import Preprocessor
from weald._engine.algebra import combine, products, solve_ridge
from weald._engine.buffers import Array, Matrix
from weald._engine.executors import count_threads, run_tasks
from weald._rules import FLOATS, array, instance, number
from weald._saving import Field, require
from weald.cascade.members.base import Member, in_blocks, require_two_rows

_FOLDS = 5
_PENALTIES = (0.003, 0.05, 1.0)
_GAMMA = 0.7  # over the landmarks' median squared distance
_JITTER = 1e-7  # for each row a landmark; keeps the system solvable when landmarks coincide
_ROWS_A_LANDMARK = 8
_MOST_ROWS = 2**15  # to learn from: so few weights gain little from more
_ROWS_A_BLOCK = 256


def _squared_distances(landmarks: Array, design_matrix: Array) -> Array:
    """Landmarks x rows. `landmarks` has one in each row, and the design matrix one in each column."""
    points, design_matrix = landmarks.astype(np.float64), design_matrix.astype(np.float64)
    distances = combine(-2 * points, design_matrix)
    distances += (points**2).sum(axis=1, keepdims=True)
    distances += combine(np.ones((1, len(design_matrix))), design_matrix**2)
    return distances


@dataclass(eq=False, repr=False, kw_only=True)
class NystroemRidge(Member, saved_as="kernel_ridge"):
    """Nyström's form of kernel ridge regression, with the best of three penalties over five folds."""

    n_landmarks: int = 384

    saved_fields: ClassVar = {
        "preprocessor": Field("preprocessor_", instance(Preprocessor)),
        "landmarks": Field("landmarks_", array("f", 2)),  # landmarks x the design matrix's columns
        "gamma": Field("gamma_", number("(0.0, inf)")),
        "coefficients": Field("coef_", array("f", 2)),  # classes or outputs x landmarks
        "scale": Field("target_range_", FLOATS),
        "intercept": Field("intercept_", FLOATS),
    }

    def check_fields(self) -> None:
        super().check_fields()
        self.preprocessor_.check_columns(self.n_table_columns)
        n_landmarks, n_design_columns = self.landmarks_.shape
        require(n_landmarks and n_design_columns == len(self.preprocessor_), "bad landmarks")
        sized = len(self.target_range_) == len(self.intercept_) == self.width
        require(sized and self.coef_.shape == (self.width, n_landmarks), "bad coefficients of landmarks")

    def check_table(self, data: Dataset) -> None:
        require_two_rows(data)
        _ = data.preprocessor

    def miniature(self, fraction: float) -> Self:
        return replace(self, n_landmarks=max(round(self.n_landmarks * fraction), 1))

    def cross_fit(self, data: Dataset, random: RandomState) -> Array:
        """A fold's model comes from the sums over all rows less the fold's own, so rows are summed once."""
        folds, n_threads = data.holdout.folds(_FOLDS, random), count_threads(self.n_jobs)
        order = random.permutation(len(data))
        self.preprocessor_ = data.preprocessor
        self.target_range_, self.intercept_ = data.target_range, data.prior
        self.landmarks_ = _landmarks(data.design_matrix, min(self.n_landmarks, len(data)), random)
        self.gamma_ = _gamma(self.landmarks_)
        held_out = [order[folds[order] == fold] for fold in range(folds.max() + 1)]
        sums = run_tasks(lambda rows: self._sums(data, rows[: _MOST_ROWS // _FOLDS]), held_out, n_threads)
        whole, among, size = sum(sums[1:], sums[0]), self._kernel(self.landmarks_.T), len(self.landmarks_)
        jitter = _JITTER * min(len(data), _MOST_ROWS) / size

        def solve(seen: Array, penalty: float) -> Array:
            return solve_ridge(seen[:size, :size] + penalty * among, seen[:size, size:], jitter).T

        def predict_fold(fold: int) -> Array:
            coefficients = np.concatenate([solve(whole - sums[fold], penalty) for penalty in _PENALTIES])
            blocks = self._blocks(data, held_out[fold])
            return np.hstack([combine(coefficients, kernel) for _, kernel in blocks])

        scaled = np.empty((len(_PENALTIES), *data.scaled_targets.shape))
        for rows, found in zip(held_out, run_tasks(predict_fold, range(len(sums)), n_threads), strict=True):
            scaled[:, rows] = found.reshape(len(_PENALTIES), -1, len(rows)).transpose(0, 2, 1)
        errors = ((scaled - data.scaled_targets) ** 2).sum(axis=2) * data.held_out_weights
        by_fold = np.array([np.bincount(folds, each) for each in errors])
        totals = by_fold.sum(axis=1, keepdims=True)
        self.coef_ = np.ascontiguousarray(solve(whole, _PENALTIES[totals.argmin()]))
        chosen_by_others = (totals - by_fold).argmin(axis=0)
        return self._unscaled(scaled[chosen_by_others[folds], np.arange(len(data))])

    def predict_rows(self, X: Matrix, words: Words, n_jobs: int | None) -> Array:
        return self._unscaled(in_blocks(self._predict_block, X, _ROWS_A_BLOCK, n_jobs))

    def _predict_block(self, X: Array) -> Array:
        return combine(self.coef_, self._kernel(self.preprocessor_.apply(X))).T

    def _unscaled(self, scaled: Array) -> Array:
        return self._loss.valid_predictions(scaled * self.target_range_ + self.intercept_)

    def _kernel(self, design_matrix: Array) -> Array:
        distances = _squared_distances(self.landmarks_, design_matrix)
        distances *= -self.gamma_
        return np.exp(distances, out=distances)

    def _blocks(self, data: Dataset, rows: Array) -> Iterator[tuple[Array, Array]]:
        for first in range(0, len(rows), _ROWS_A_BLOCK):
            block = rows[first : first + _ROWS_A_BLOCK]
            yield block, self._kernel(data.design_matrix[:, block])

    def _sums(self, data: Dataset, rows: Array) -> Array:
        """The weighted products of these rows' kernel values and targets, each with each."""
        parts = (
            products(
                np.concatenate([kernel, data.scaled_targets[block].T]) * np.sqrt(data.mean_one_weights[block])
            )
            for block, kernel in self._blocks(data, rows)
        )
        return sum(parts, np.zeros(1))


def _landmarks(design_matrix: Array, count: int, random: RandomState) -> Array:
    """Made-up points with the rows' mean and covariance, so that the model holds no row of the table."""
    rows = random.randint(design_matrix.shape[1], size=(count, _ROWS_A_LANDMARK))
    weights = random.standard_normal(rows.shape) / _ROWS_A_LANDMARK**0.5
    return np.einsum("lk,clk->lc", weights, design_matrix[:, rows]).astype(np.float32, order="C")


def _gamma(landmarks: Array) -> float:
    distances = _squared_distances(landmarks, landmarks.T)
    apart = distances[distances > 1e-9]
    return _GAMMA / float(np.median(apart)) if len(apart) else 1.0
