"""`weald warmup`: compile every kernel now, by using the estimators on tiny tables."""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import weald
from weald.cli.models import MODELS, make_model

_CRITERIA = {
    "Classifier": ("gini", "entropy"),
    "Regressor": ("squared_error", "poisson", "absolute_error"),
}


def warmup() -> None:
    """Compile all kernels, so that no later run waits for one."""
    from weald._engine.progress import progress_bar

    began, steps = time.perf_counter(), exercises()
    with warnings.catch_warnings(), progress_bar("Compiling", len(steps), sys.stderr.isatty()) as advance:
        warnings.filterwarnings("ignore", category=UserWarning)  # about the tiny tables
        for step in steps:
            step()
            advance(1)
    print(f"All kernels are ready ({time.perf_counter() - began:.1f} s).")


def exercises() -> list[Callable[[], None]]:
    steps: list[Callable[[], None]] = [
        partial(_use_forest, family + task, criterion)
        for family, task in product(("RandomForest", "ExtraTrees"), _CRITERIA)
        for criterion in _CRITERIA[task]
    ]
    steps += [partial(_use_family, name) for name in MODELS]
    return [*steps, _use_vote_weights, _use_huge_tree]


def _table(n_rows: int = 60) -> tuple[Any, Any]:
    import numpy as np

    X = np.random.default_rng(0).random((n_rows, 4))
    X[:, 3] = np.arange(n_rows) % 5
    return X, (3 * X[:, 0]).astype(int)


def _use_forest(name: str, criterion: str) -> None:
    """The search depends on whole or fractional weights, dense or sparse tables, and one output or more."""
    from scipy.sparse import csr_array

    X, y = _table()
    build = partial(getattr(weald, name), 2, criterion=criterion, random_state=0)
    for rows in (X, X.astype("float32"), csr_array(X)):
        forest = build(bootstrap=True, oob_score=True).fit(rows, y)
        _use_fitted(forest, rows)
        forest.permutation_importance(rows, y)
    _use_fitted(build(bootstrap=False, ccp_alpha=1e-3).fit(X, y, sample_weight=X[:, 1]), X)
    _use_fitted(build(categorical_features=[3]).fit(X, y), X)
    _use_fitted(build().fit(X, y[:, None].repeat(2, axis=1)), X)


def _predict(model: Any, X: Any) -> None:
    """A few rows have kernels of their own."""
    for rows in (X, X[:1], X[:1].astype("float32")):
        model.predict(rows)


def _use_fitted(forest: Any, X: Any) -> None:
    _predict(forest, X)
    forest.decision_path(X)
    _ = forest.feature_importances_


def _use_family(name: str) -> None:
    X, y = _table()
    for task, family in MODELS[name]._asdict().items():
        if family:
            _predict(make_model(name, task).fit(X, y if task == "classification" else X[:, 0]), X)


def _use_vote_weights() -> None:
    """A vote takes two bytes once there are more than 255 classes."""
    X, y = _table(600)
    for labels in (y, X[:, 0].argsort() // 2):
        _predict(weald.WeightedForestClassifier.as_published(n_estimators=2, max_epochs=1).fit(X, labels), X)


def _use_huge_tree() -> None:
    """Links grow to 64 bits when nodes times columns pass 2**30. Empty columns get there cheaply."""
    import numpy as np
    from scipy.sparse import csr_array

    X = csr_array(np.random.default_rng(0).random((600, 300)))
    X.resize(600, 2**20)
    forest = weald.ExtraTreesRegressor(1, max_features=1, random_state=0).fit(X, np.arange(600))
    for rows in (X[:1], X[:1].toarray()):
        _use_fitted(forest, rows)
