import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.kernel_ridge import KernelRidge

from weald import DeepForestRegressor
from weald.cascade.members import kernel_ridge

from .test_default import alone


def test_with_every_row_a_landmark_it_is_kernel_ridge_regression(monkeypatch):
    monkeypatch.setattr(kernel_ridge, "_PENALTIES", (0.5,))
    monkeypatch.setattr(kernel_ridge, "_landmarks", lambda design_matrix, *_: design_matrix.T.copy())
    X, y = make_friedman1(300, random_state=0)
    X[200:] = X[200:].clip(X[:200].min(axis=0), X[:200].max(axis=0))
    model = alone("kernel", DeepForestRegressor).fit(X[:200], y[:200])
    scaled, mean = (X - X[:200].mean(axis=0)) / X[:200].std(axis=0), y[:200].mean()
    oracle = KernelRidge(0.5, kernel="rbf", gamma=model.members_[0][0].gamma_)
    expected = oracle.fit(scaled[:200], y[:200] - mean).predict(scaled[200:]) + mean
    np.testing.assert_allclose(model.predict(X[200:]), expected, atol=1e-3)
