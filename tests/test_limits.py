"""Input past a limit of docs/api.md is refused before any work is done on it."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import weald

TOO_MANY = 2**28 + 1
CLASSIFIERS = [name for name in weald.__all__ if name.endswith("Classifier")]
REGRESSORS = [name for name in weald.__all__ if name.endswith("Regressor")]


@pytest.mark.parametrize("name", CLASSIFIERS + REGRESSORS)
def test_too_many_rows_or_columns(name):
    model = getattr(weald, name)()
    for X in (np.broadcast_to(1.0, (TOO_MANY, 1)), sparse.csr_array((2, TOO_MANY))):
        tracemalloc.start()
        try:
            with pytest.raises(ValueError, match="the limit is 268,435,456 rows and as many columns"):
                model.fit(X, np.broadcast_to(1, X.shape[0]))
            assert tracemalloc.get_traced_memory()[1] < TOO_MANY / 4
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize("name", [*CLASSIFIERS, "MultiGrainedScanner"])
def test_too_many_classes(name):
    y = np.arange(2**15 + 1).repeat(2)
    with pytest.raises(ValueError, match="32,769 classes, but the limit is 32,768"):
        getattr(weald, name)().fit(np.zeros((len(y), 16)), y)
