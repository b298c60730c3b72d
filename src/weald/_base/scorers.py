"""A metric by its name, or from a scikit-learn scorer."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from weald._base.metrics import METRICS, Metric, Scorer, Task, Weights, metrics_for

# A scorer says what it computes only in its repr: the function, its sign, the method and any other arguments.
_SCORER_REPR = r"make_scorer\((.+?)(, greater_is_better=False)?, response_method=(.+?)(, \w+=.*)?\)"


def find_metric(metric: str | Scorer | None, task: Task) -> Metric:
    """The task's default, a metric of the table, or a scikit-learn scorer or its name."""
    from sklearn.metrics import get_scorer, get_scorer_names

    ours = [each.name for each in metrics_for(task)]
    if metric is None or metric in ours:
        return METRICS[str(metric or ours[0])]
    if not callable(metric) and (metric not in get_scorer_names() or metric in METRICS):
        choices = f"{', '.join(ours)}, or scikit-learn's scorers"
        raise ValueError(f"Unknown metric {metric!r} for {task}. Choose from {choices}.")
    scorer = get_scorer(metric)
    name, needs_probabilities = getattr(scorer, "__name__", type(scorer).__name__), False
    if described := re.fullmatch(_SCORER_REPR, repr(scorer)):
        function, negated, method, arguments = described.groups()
        name, needs_probabilities = f"neg_{function}" if negated else function, method != "'predict'"
        if arguments:
            name += f"({arguments.removeprefix(', ')})"
    if needs_probabilities and task == "regression":
        raise ValueError(f"{metric} scores a classifier's probabilities, so it does not suit a regression.")
    if isinstance(metric, str):
        name = metric
    elif name in METRICS or name in get_scorer_names():
        name += "_scorer"
    formula, meaning = partial(_ask, scorer), "a scikit-learn scorer"
    return Metric(
        name,
        formula,
        name,
        meaning,
        task,
        needs_probabilities=needs_probabilities,
        scorer=scorer,
        of_class=True,
    )


def on_labels(metric: Metric, classes: np.ndarray) -> Metric:
    """A user's own scorer may name a class, so it gets the labels, and keeps its own positive one."""
    assert metric.scorer is not None
    scorer = metric.scorer

    def formula(truth: np.ndarray, predicted: np.ndarray, weights: Weights) -> float:
        return _ask(scorer, classes[truth], classes[predicted], weights, None, classes)

    return replace(metric, formula=formula, of_class=False)


def _ask(
    scorer: Scorer,
    truth: np.ndarray,
    predictions: np.ndarray,
    weights: Weights,
    positive: int | None,
    classes: np.ndarray | None = None,
) -> float:
    """A scorer wants a model, so it gets one that hands back the predictions given in place of X."""
    from sklearn.base import BaseEstimator, ClassifierMixin

    if positive == 0:  # a scorer's positive class is the second
        truth, predictions = 1 - truth, predictions[:, ::-1] if predictions.ndim == 2 else 1 - predictions

    if classes is None:
        classes = np.arange(predictions.shape[1] if predictions.ndim == 2 else max(truth.max() + 1, 2))

    class Echo(ClassifierMixin, BaseEstimator):
        classes_ = classes

        def predict(self, X: np.ndarray) -> np.ndarray:
            return X

        def predict_proba(self, X: np.ndarray) -> np.ndarray:
            return X

    return scorer(Echo(), predictions, truth, **({} if weights is None else {"sample_weight": weights}))
