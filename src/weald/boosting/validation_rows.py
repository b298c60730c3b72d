"""A user's validation rows, as two folds below the training rows."""

from dataclasses import replace

import numpy as np
from numpy.random import RandomState
from scipy import sparse

from weald._base.dataset import Dataset
from weald._engine.buffers import Matrix
from weald.boosting.training import Folds


def _stacked(X: Matrix, more: Matrix) -> Matrix:
    if isinstance(X, np.ndarray):
        return np.concatenate([X, more if isinstance(more, np.ndarray) else more.toarray()])
    if np.isnan((more := sparse.csr_array(more)).data).any():
        raise ValueError("X_val has NaN, which a sparse X cannot have. Make both dense.")
    return sparse.vstack([X, more], format="csr")


def with_validation_rows(data: Dataset, given: Dataset, random: RandomState) -> tuple[Dataset, Folds]:
    """The given rows weigh nothing in the dataset, so that not even its mean target owes anything to them."""
    if len(given) < 2:
        raise ValueError("X_val needs at least two rows.")
    units, own_weights = data.holdout.tied_units, np.r_[np.zeros(len(data)), given.mean_one_weights]
    both = Dataset(
        _stacked(data.X, given.X),
        data.n_levels,
        replace(data.targets, values=np.concatenate([data.targets.values, given.targets.values])),
        weights=np.r_[data.mean_one_weights, np.zeros(len(given))],
        groups=None if units is None else np.r_[units, units.max() + 1 + np.arange(len(given))],
        score_weights=None if given.weights is None else own_weights,
        words=None if data.words is None else sparse.vstack([data.words, given.words], format="csr"),
        constraints=data.constraints,
    )
    return both, Folds(np.r_[np.full(len(data), 2), given.holdout.folds(2, random)], [[0, 1]], own_weights)
