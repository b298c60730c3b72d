"""The commands that bring their own tables: `weald demo` and `weald warmup`."""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import weald
from weald._engine.progress import progress_bar
from weald.cli import options
from weald.cli.console import show
from weald.evaluation.models import make_model, our_models

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_ROUNDS = 3
_TREE_ARRAYS = ("children_left", "children_right", "feature", "threshold", "impurity", "value")
_CRITERIA = {"Classifier": ("gini", "entropy"), "Regressor": ("squared_error", "poisson", "absolute_error")}


def demo(as_json: options.AsJson = False) -> None:
    """Grow one forest with weald and scikit-learn, and compare."""
    import numpy as np
    from sklearn.datasets import load_digits
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import train_test_split

    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    ours, theirs = weald.RandomForestClassifier(random_state=0), RandomForestClassifier(random_state=0)
    first_use = _seconds(lambda: weald.RandomForestClassifier(1).fit(X, y).predict(X_test))
    seconds = {
        "fit": _side_by_side(lambda forest: forest.fit(X, y), ours, theirs),
        "predict": _side_by_side(lambda forest: forest.predict(X_test), ours, theirs),
        "predict one row": _side_by_side(lambda forest: forest.predict(X_test[:1]), ours, theirs),
    }
    n_equal = sum(
        all(np.array_equal(getattr(one.tree_, name), getattr(other.tree_, name)) for name in _TREE_ARRAYS)
        for one, other in zip(ours.estimators_, theirs.estimators_, strict=True)
    )
    same = np.array_equal(ours.predict_proba(X_test), theirs.predict_proba(X_test))
    accuracies = ours.score(X_test, y_test), theirs.score(X_test, y_test)
    lines = [
        f"{len(ours)} trees on {len(X):,} handwritten digits, tested on {len(X_test):,} more; one thread.",
        "",
        f"{'':<16}{'weald':>12}{'scikit-learn':>15}",
        *(f"{job:<16}{a * 1e3:>9.2f} ms{b * 1e3:>12.2f} ms{b / a:>8.1f}x" for job, (a, b) in seconds.items()),
        f"{'accuracy':<16}{accuracies[0]:>12.4f}{accuracies[1]:>15.4f}",
        "",
        f"{n_equal} of {len(ours)} trees are identical, node for node.",
        f"The probabilities are {'' if same else 'not '}equal to the last bit.",
        f"Not counted above: {first_use:.2f} s to compile weald's kernels, or to load them once compiled.",
    ]
    facts = {"trees": len(ours), "identical_trees": n_equal, "equal_probabilities": same}
    show(lines, facts | {"seconds": seconds, "first_use_seconds": first_use}, as_json)


def _seconds(work: Callable[..., Any], *arguments: Any) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def _side_by_side(work: Callable[[Any], Any], *forests: Any) -> list[float]:
    """Each forest's best time. They take turns, so that a busy machine slows both."""
    rounds = [[_seconds(work, forest) for forest in forests] for _ in range(_ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def warmup() -> None:
    """Compile all kernels, so that no later run waits for one."""
    began, steps = time.perf_counter(), exercises()
    with warnings.catch_warnings(), progress_bar("Compiling", len(steps), sys.stderr.isatty()) as advance:
        warnings.filterwarnings("ignore", category=UserWarning)  # about the tiny tables
        for step in steps:
            step()
            advance(1)
    print(f"All kernels are ready ({time.perf_counter() - began:.1f} s).")


def exercises() -> list[Callable[[], None]]:
    """Between them they compile every kernel, by using the estimators on tiny tables."""
    steps: list[Callable[[], None]] = [
        partial(_use_forest, family + task, criterion)
        for family, task in product(("RandomForest", "ExtraTrees"), _CRITERIA)
        for criterion in _CRITERIA[task]
    ]
    steps += [partial(_use_model, name, task) for task in get_args(options.Task) for name in our_models(task)]
    return [*steps, _use_vote_weights, _use_huge_tree, _use_made_features, _use_blocks, _use_reader]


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


def _predict(model: "BaseEstimator", X: Any) -> None:
    """A few rows have kernels of their own."""
    for rows in (X, X[:1], X[:1].astype("float32")):
        model.predict(rows)


def _use_fitted(forest: "BaseEstimator", X: Any) -> None:
    _predict(forest, X)
    for rows in (X, X[:1], X[:1].astype("float32")):
        forest.decision_path(rows)
    _ = forest.feature_importances_
    if forest.n_outputs_ == 1:
        weald.shap_values(forest, X[:1])


def _use_model(name: str, task: options.Task) -> None:
    X, y = _table(300)  # enough for features to be made
    _predict(make_model(name, task).fit(X, y if task == "classification" else X[:, 0]), X)


def _use_vote_weights() -> None:
    """A vote takes two bytes once there are more than 255 classes."""
    X, y = _table(600)
    for labels in (y, X[:, 0].argsort() // 2):
        _predict(weald.WeightedForestClassifier.as_published(n_estimators=2, max_epochs=1).fit(X, labels), X)


def _use_made_features() -> None:
    """Categories with a rare one, words, and a ratio."""
    import pandas as pd

    numbers = _table(600)[0][:, :2] + 0.1
    labels = [f"kind {row % 20 if row > 3 else 'x'}" for row in range(len(numbers))]
    X = pd.DataFrame({"a": numbers[:, 0], "b": numbers[:, 1], "label": labels})
    y = numbers[:, 0] > numbers[:, 1]
    weighted = weald.WeightedForestClassifier(2, max_epochs=1)
    for model in (weald.BoostedTreesClassifier(text_features=["label"], random_state=0), weighted):
        model.fit(X, y).predict(X[:1])
    weald.DeepForestClassifier(members=["discriminant"], n_trees=5, max_levels=1).fit(X, y).predict(X[:1])


def _use_blocks() -> None:
    """A tree as a cluster grows it."""
    import numpy as np

    from weald._base.dataset import Dataset
    from weald._base.losses import Quantile
    from weald._engine.binning import bin_table
    from weald._engine.block_trees import BlockTrees
    from weald._engine.blocks import Block, Blocks
    from weald._engine.boosting import BoostedRows, Schedule, run_rounds
    from weald._engine.targets import Targets
    from weald.boosting.training import Settings

    X, y = _table()
    data = Dataset(X.astype(np.float32), None, Targets.numbers(y))
    bins, loss = bin_table(data.X, np.zeros(X.shape[1], int), 8), Quantile().kernel_state(data)
    blocks = Blocks([Block(0, bins, loss, BoostedRows(np.ones(len(y)), *np.empty((3, 0), int)))])
    parameters = Settings().for_kernel(data, bins)
    trees = BlockTrees(
        lambda name, *given: [getattr(blocks, name)(*given)], bins, parameters, loss, np.zeros(1), 0
    )
    run_rounds(trees.grow, bins, parameters, 1, Schedule(2, stops_early=False))


def _use_reader() -> None:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "table.csv").write_text("soil,depth,bed\nclay,1.5,1\n")
        weald.read_table(path)


def _use_huge_tree() -> None:
    """Links grow to 64 bits when nodes times columns pass 2**30. Empty columns get there cheaply."""
    import numpy as np
    from scipy.sparse import csr_array

    X = csr_array(np.random.default_rng(0).random((600, 300)))
    X.resize(600, 2**20)
    forest = weald.ExtraTreesRegressor(1, max_features=1, random_state=0).fit(X, np.arange(600))
    for rows in (X[:1], X[:1].toarray()):
        _use_fitted(forest, rows)
