"""Made-up rows like the training table's, against which sampled SHAP values are measured."""

import numpy as np

from weald._columns.scaling import Scaling
from weald._engine.buffers import Array, Matrix
from weald._engine.samples import spread_rows

_SAMPLED_ROWS = 1024
_ROWS_A_MADE_UP_ROW = 4
_PREDICTIONS_A_ROW = 2048


def count_background_rows(n_columns: int) -> int:
    """Each costs a prediction for every column."""
    return int(np.clip(2 ** np.floor(np.log2(_PREDICTIONS_A_ROW / n_columns)), 16, 128))


def make_background(X: Matrix, scaling: Scaling | None, count: int = 0) -> Array | None:
    """Each column has its evenly spaced quantiles, in an order that keeps the columns' rank correlations.

    That order is of random mixtures of all rows' ranks, so that no row is copied. A sparse table has none.
    """
    if not isinstance(X, np.ndarray):
        return None
    sample, random = X[spread_rows(len(X), _SAMPLED_ROWS)].T, np.random.default_rng(0)
    n_rows = sample.shape[1]
    count = count or max(min(count_background_rows(len(sample)), n_rows // _ROWS_A_MADE_UP_ROW), 1)
    mixtures = random.standard_normal((count, n_rows))
    places, background = (
        ((np.arange(count) + 0.5) * n_rows / count).astype(int),
        np.empty((count, len(sample))),
    )
    for column, values in enumerate(sample):
        ordered = np.sort(values)  # NaN last
        ranks = (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) - n_rows
        background[np.einsum("mr,r->m", mixtures, ranks).argsort(), column] = ordered[places]
    return background if scaling is None else scaling.in_users_units(np.arange(len(sample)), background)
