"""One model on one fold: the unit that runs in a worker and is kept in the results folder."""

import time
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import has_fit_parameter

from weald.evaluation import metrics
from weald.evaluation.datasets import Dataset
from weald.evaluation.folds import Split
from weald.evaluation.models import Model, limit_threads

# Plain values only, so that it can be stored as JSON. Either "error", or "scores" and, for a grid,
# "chosen" (the setting's number), "grid" (each setting's score on the test fold) and "skipped" (errors).
Outcome = dict[str, Any]


def run_trial(
    model: Model, data: Dataset, split: Split, inner: list[Split], metric: str, threads: int | None
) -> Outcome:
    try:
        if model.settings is None:
            return {"scores": _fit_and_score(model.candidates[0], data, split, threads)}
        return _tune_and_score(model, data, split, inner, metric, threads)
    except Exception as error:  # whatever a model raises must not end the other models' runs
        return {"error": _described(error)}


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def _tune_and_score(
    model: Model, data: Dataset, split: Split, inner: list[Split], metric: str, threads: int | None
) -> Outcome:
    """Choose on the inner folds alone. The others meet the test fold only to measure the bias."""
    merit, on_test, searches, errors = {}, {}, [], []
    for number, candidate in enumerate(model.candidates):
        try:
            search = [_fit_and_score(candidate, data, part, threads) for part in inner]
            on_test[number] = _fit_and_score(candidate, data, split, threads)
        except Exception as error:
            errors.append(error)
            continue
        searches += search
        defined = [scores[metric] for scores in search if not np.isnan(scores[metric])]
        merit[number] = metrics.direction(metric) * np.mean(defined) if defined else -np.inf
    if not merit:
        raise errors[0]
    chosen = max(merit, key=merit.__getitem__)
    scores = dict(on_test[chosen])
    # The search is part of what it costs to fit a tuned model.
    scores["fit_seconds"] += sum(each["fit_seconds"] + each["predict_seconds"] for each in searches)
    scores["cpu_seconds"] += sum(each["cpu_seconds"] for each in searches)
    grid = [on_test[n][metric] if n in on_test else np.nan for n in range(len(model.candidates))]
    return {"scores": scores, "chosen": chosen, "grid": grid, "skipped": [_described(e) for e in errors]}


def _fit_and_score(estimator: Any, data: Dataset, split: Split, threads: int | None) -> dict[str, float]:
    estimator = clone(estimator)
    if threads is not None:
        limit_threads(estimator, threads)
    pairwise = get_tags(estimator).input_tags.pairwise

    def features(rows: np.ndarray) -> Any:
        X = data.features(rows)
        return _safe_indexing(X, split.train, axis=1) if pairwise else X

    X_train, X_test, y_train = features(split.train), features(split.test), data.y[split.train]
    takes_groups = data.groups is not None and has_fit_parameter(estimator, "groups")
    groups = {"groups": np.asarray(data.groups)[split.train]} if takes_groups else {}
    cpu_start, start = time.process_time(), time.perf_counter()
    estimator.fit(X_train, y_train, **groups)
    fitted = time.perf_counter()
    predicted = estimator.predict(X_test)
    seconds = {
        "fit_seconds": fitted - start,
        "predict_seconds": time.perf_counter() - fitted,
        "cpu_seconds": time.process_time() - cpu_start,
    }
    if data.classes is None:
        return metrics.regression_scores(data.y[split.test], np.ravel(predicted).astype(float)) | seconds
    truth = metrics.class_codes(data.y[split.test], data.classes)
    scores = metrics.label_scores(truth, metrics.class_codes(predicted, data.classes), len(data.classes))
    if not hasattr(estimator, "predict_proba"):
        return scores | dict.fromkeys(metrics.NEED_PROBABILITIES, np.nan) | seconds
    proba = np.zeros((len(truth), len(data.classes)))
    seen = estimator.classes_ if hasattr(estimator, "classes_") else np.unique(y_train)
    # Fresh rows, because a step with copy=False has changed X_test.
    proba[:, metrics.class_codes(seen, data.classes)] = estimator.predict_proba(features(split.test))
    return scores | metrics.probability_scores(truth, proba) | seconds
