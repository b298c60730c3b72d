import numpy as np
from scipy import sparse

import weald


def test_unsorted_and_repeated_sparse_entries_mean_what_scipy_says():
    random = np.random.default_rng(0)
    X = sparse.csr_array(
        (random.integers(-3, 4, 900).astype(float), random.integers(8, size=900), np.arange(0, 901, 6))
    )
    dense, stored = X.toarray(), X.indices.copy()
    forest = weald.RandomForestRegressor(5, random_state=0).fit(X, dense.sum(axis=1))
    np.testing.assert_array_equal(forest.predict(X), forest.predict(dense))
    np.testing.assert_array_equal(X.indices, stored)
