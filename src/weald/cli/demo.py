"""`weald demo`: the same forest from weald and from scikit-learn, and how long each takes."""

import time
from collections.abc import Callable
from typing import Any

import weald
from weald.cli import options
from weald.cli.console import show

_ROUNDS = 3
_TREE_ARRAYS = ("children_left", "children_right", "feature", "threshold", "impurity", "value")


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
