"""`compare`: list every model's trial on every fold, run those not yet stored, and collect the outcomes."""

import logging
import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from numbers import Integral
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import get_scorer_names
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.parallel import Parallel, delayed

from weald._base.holdout import Split
from weald._base.metrics import Metric, Scorer, has_rare_class, metrics_for, score_each
from weald._base.scorers import find_metric
from weald._base.ties import Tie
from weald._columns.errors import expecting_new_labels
from weald._columns.inputs import ByRow
from weald._engine.progress import progress_bar
from weald.comparison import inputs
from weald.comparison.inputs import CrossValidation, LabelledTable, Model
from weald.comparison.result import COST_COLUMNS, Comparison
from weald.comparison.store import Outcome, model_key, read_outcome, write_outcome

_QUIET_SECONDS = 3.0
_TUNING_COLUMNS = ["dataset", "model", "metric", "nested", "best_on_test_biased", "gap", "chosen", "skipped"]

_Key = tuple[str, str, int]  # a data set, a model and a fold
_Trials = dict[_Key, "Trial"]


def compare(
    models: Mapping[Any, Any],
    datasets: Mapping[Any, Any] | tuple,
    *,
    cv: Any = 5,
    repeats: int = 1,
    groups: Tie = None,
    time: Tie = None,
    sample_weight: ByRow = None,
    ordered: bool = False,
    inner_cv: int = 3,
    metric: str | Scorer | None = None,
    level: float = 0.05,
    n_jobs: int | None = None,
    results_dir: str | os.PathLike | None = None,
    progress: bool = True,
    random_state: int | None = 0,
) -> Comparison:
    """Score every model on the same folds of every data set, and test the differences.

    Parameters
    ----------
    models : dict
        Names to scikit-learn estimators, all classifiers or all regressors. A pair ``(estimator, grid)``
        is tuned inside each training fold. The estimators themselves are not changed.
    datasets : dict or tuple
        Names to ``(X, y)``, or one such tuple. The models get the rows of X as they are. A tuple may go on
        with the data set's own ``groups``, ``time`` and ``sample_weight``.
    cv : int or splitter
        A number of shuffled folds, stratified for classifiers, or any scikit-learn splitter.
    repeats : int
        How often the folds are drawn.
    groups, time : a column's name, a value for each row, None or False
        No group is on both sides of a fold, and with a time, models train on earlier rows than those tested.
        None looks for such a column, unless `cv` is a splitter. False does not.
    sample_weight : a value for each row, optional
        For fitting and for the scores.
    ordered : bool
        There is a time: the table's date, or else the order of its rows.
    inner_cv : int
        Folds inside a training fold, on which a grid's setting is chosen.
    metric : str or scorer, optional
        The score that tuning and the verdict go by: by default ``r2``, ``accuracy``, or with a rare class
        ``average_precision``. A scikit-learn scorer, or its name, is scored beside the usual metrics.
    level : float
        The accepted chance of calling equal models different.
    n_jobs : int, optional
        Folds that run at once, as in joblib. The models' own threads are lowered to fit.
    results_dir : path, optional
        Keep each finished fold here, and reuse it while its model, data and rows are unchanged.
    progress : bool
        Report on standard error once a run has taken a few seconds.
    random_state : int or None
        Seeds the folds, and every estimator whose own ``random_state`` is None.
    """
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level!r}.")
    splitter = CrossValidation(cv, repeats, ordered, inner_cv, random_state, groups, time, sample_weight)
    checked, task = inputs.checked_models(models, random_state)
    judged_by, named = find_metric(metric, task), inputs.named_datasets(datasets)
    for name, model in checked.items():
        if judged_by.needs_probabilities and not (_has_probabilities(model) or judged_by.scorer):
            raise ValueError(f"{metric} needs probabilities, but model {name!r} has no predict_proba.")
    trials = _trials(checked, named, splitter, judged_by)
    is_rare = all(has_rare_class(trial.data.class_totals) for trial in trials.values())
    if metric is None and is_rare and all(map(_has_probabilities, checked.values())):
        judged_by = metrics_for(task, is_rare=True)[0]
        trials = {key: replace(trial, metric=judged_by) for key, trial in trials.items()}
    paths = {} if results_dir is None else _paths(Path(results_dir).expanduser(), trials, checked, judged_by)
    scores, failures, tuning = _collected(trials, _run(trials, paths, n_jobs, progress), judged_by)
    bases = {key[0]: trial.data.ties.basis for key, trial in trials.items() if isinstance(cv, Integral)}
    return Comparison(
        scores, failures, tuning, tuple(checked), tuple(named), task, judged_by.name, level, bases, is_rare
    )


def _has_probabilities(model: Model) -> bool:
    return any(hasattr(candidate, "predict_proba") for candidate in model.candidates)


@dataclass
class Trial:
    """One model on one fold: the unit that runs in a worker and is kept in the results folder."""

    model: Model
    data: LabelledTable
    split: Split
    inner: list[Split]
    metric: Metric


def _trials(models: dict[str, Model], datasets: dict, cv: CrossValidation, metric: Metric) -> _Trials:
    """Check and split every data set now, so that a bad one is not found hours into the run."""
    trials, tuned = {}, any(model.settings for model in models.values())
    for dataset, parts in datasets.items():
        try:
            data = inputs.checked_dataset(parts, metric.task, cv)
            data.ties.warn(f"Data set {dataset!r}: ")
            outer = cv.outer(data)
            inner = cv.inner(data, outer) if tuned else []
        except (TypeError, ValueError) as error:
            raise ValueError(f"Data set {dataset!r}: {error}") from error
        for name, model in models.items():
            for fold, split in enumerate(outer):
                inside = inner[fold] if model.settings else []
                trials[dataset, name, fold] = Trial(model, data, split, inside, metric)
    return trials


def _paths(folder: Path, trials: _Trials, models: dict[str, Model], metric: Metric) -> dict[_Key, Path]:
    """Where each trial is kept, if its model can be recognised again."""
    folder.mkdir(parents=True, exist_ok=True)
    digest, paths = partial(joblib.hash, hash_name="sha1"), {}
    model_keys = {name: model_key(name, model, metric) for name, model in models.items()}
    datasets = {dataset: trial.data for (dataset, _, _), trial in trials.items()}
    data_keys = {name: digest(data) for name, data in datasets.items()}
    for (dataset, model, fold), trial in trials.items():
        if model_keys[model]:
            name = digest((model_keys[model], data_keys[dataset], [trial.split, *trial.inner]))
            paths[dataset, model, fold] = folder / f"{name}.json"
    return paths


def _run(trials: _Trials, paths: dict[_Key, Path], n_jobs: int | None, show: bool) -> dict[_Key, Outcome]:
    outcomes = {key: stored for key, path in paths.items() if (stored := read_outcome(path))}
    if not (waiting := [key for key in trials if key not in outcomes]):
        return outcomes
    workers = min(joblib.effective_n_jobs(n_jobs), len(waiting))
    threads = max(1, joblib.cpu_count() // workers) if workers > 1 else None
    if _on_dask():
        threads = 1  # each thread of a cluster takes a fold, and this machine's cores say nothing of it
    jobs = (delayed(_run_on_worker)(key, trials[key], threads) for key in waiting)
    with progress_bar("Scoring folds", len(waiting), show, quiet_seconds=_QUIET_SECONDS) as advance:
        for key, outcome in Parallel(n_jobs=n_jobs, return_as="generator_unordered")(jobs):
            if key in paths:  # written here and not by the workers, which may be on other machines
                write_outcome(paths[key], outcome)
            outcomes[key] = outcome
            advance(1)
    return outcomes


def _run_on_worker(key: _Key, trial: Trial, threads: int | None) -> tuple[_Key, Outcome]:
    # Under Dask's backend any n_jobs, even 1, would mean as many threads as the whole cluster has.
    with joblib.parallel_config(backend="threading") if _on_dask() else nullcontext():
        return key, run_trial(trial, threads)


def _on_dask() -> bool:
    return type(joblib.parallel.get_active_backend()[0]).__name__.startswith("Dask")


@expecting_new_labels()
def run_trial(trial: Trial, threads: int | None) -> Outcome:
    try:
        if trial.model.settings is None:
            return Outcome(_fit_and_score(trial.model.candidates[0], trial, trial.split, threads))
        return _tune_and_score(trial, threads)
    except Exception as error:  # whatever a model raises must not end the other models' runs
        logging.getLogger("weald.failures").debug("A model failed on a fold.", exc_info=True)
        return Outcome({}, _described(error))


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def _tune_and_score(trial: Trial, threads: int | None) -> Outcome:
    """Choose on the inner folds alone. The others meet the test fold only to measure the bias."""
    merit, on_test, searches, errors, name = {}, {}, [], [], trial.metric.name
    for number, candidate in enumerate(trial.model.candidates):
        try:
            search = [_fit_and_score(candidate, trial, split, threads) for split in trial.inner]
            on_test[number] = _fit_and_score(candidate, trial, trial.split, threads)
        except Exception as error:
            errors.append(error)
            continue
        searches += search
        defined = [scores[name] for scores in search if not np.isnan(scores[name])]
        merit[number] = trial.metric.direction * np.mean(defined) if defined else -np.inf
    if not merit:
        raise errors[0]
    chosen = max(merit, key=merit.__getitem__)
    scores = dict(on_test[chosen])
    # The search is part of what it costs to fit a tuned model.
    scores["fit_seconds"] += sum(each["fit_seconds"] + each["predict_seconds"] for each in searches)
    scores["cpu_seconds"] += sum(each["cpu_seconds"] for each in searches)
    grid = [on_test[n][name] if n in on_test else np.nan for n in range(len(trial.model.candidates))]
    return Outcome(scores, chosen=chosen, grid=grid, skipped=[_described(error) for error in errors])


def _fit_and_score(
    estimator: BaseEstimator, trial: Trial, split: Split, threads: int | None
) -> dict[str, float]:
    estimator, data, metric = clone(estimator), trial.data, trial.metric
    if threads is not None:
        inputs.limit_threads(estimator, threads)
    pairwise = get_tags(estimator).input_tags.pairwise

    def features(rows: np.ndarray) -> Any:
        """A copy each time, because a step with copy=False changes what it is given."""
        X = _safe_indexing(data.X, rows)
        return _safe_indexing(X, split.train, axis=1) if pairwise else X

    X_train, X_test = features(split.train), features(split.test)
    y_train, y_test = data.y[split.train], data.y[split.test]
    arguments = data.fit_arguments(estimator, split.train)
    weights = None if data.weights is None else data.weights[split.test]
    cpu_start, start = process_time(), perf_counter()
    estimator.fit(X_train, y_train, **arguments)
    fitted = perf_counter()
    predicted = estimator.predict(X_test)
    scores = {"fit_seconds": fitted - start, "predict_seconds": perf_counter() - fitted}
    scores["cpu_seconds"] = process_time() - cpu_start

    metrics, truth = metrics_for(metric.task, data.positive), data.encoded(y_test)
    if (
        metric.scorer
        and (data.y.dtype.kind in "OUS" or data.positive == 0)
        and metric.name in get_scorer_names()
    ):
        # "jaccard" and its like know no positive class but 1, so they get numbers.
        metrics.append(replace(metric, positive=data.positive))
    elif metric.scorer:
        weighted = {} if weights is None else {"sample_weight": weights}
        scores[metric.name] = float(metric.scorer(estimator, features(split.test), y_test, **weighted))
    of_proba = [each for each in metrics if each.needs_probabilities]
    scores |= score_each(
        [each for each in metrics if each not in of_proba], truth, data.encoded(predicted), weights
    )
    if data.classes is None or not hasattr(estimator, "predict_proba"):
        return scores | {each.name: np.nan for each in of_proba}
    proba = np.zeros((len(truth), len(data.classes)))
    seen = estimator.classes_ if hasattr(estimator, "classes_") else np.unique(y_train)
    proba[:, data.encoded(seen)] = estimator.predict_proba(features(split.test))
    return scores | score_each(of_proba, truth, proba, weights)


def _collected(trials: _Trials, outcomes: dict[_Key, Outcome], metric: Metric) -> tuple[pd.DataFrame, ...]:
    """The scores, the failures and the tuning."""
    scores, failures, tuning = [], [], []
    for (dataset, model), run in groupby(trials, lambda key: key[:2]):
        keys = list(run)
        # The folds that did finish are dropped too: a mean over the easier ones would flatter the model.
        if failed := [key for key in keys if outcomes[key].error]:
            failures.append((*failed[0], outcomes[failed[0]].error))
            continue
        for key in keys:
            sizes = {"train_rows": len(trials[key].split.train), "test_rows": len(trials[key].split.test)}
            scores.append({"dataset": dataset, "model": model, "fold": key[2]} | outcomes[key].scores | sizes)
        if settings := trials[keys[0]].model.settings:
            folds = [outcomes[key] for key in keys]
            tuning.append((dataset, model, metric.name, *_selection_bias(folds, settings, metric)))
    names = dict.fromkeys(each.name for each in (*metrics_for(metric.task), metric))
    return (
        pd.DataFrame(scores, columns=["dataset", "model", "fold", *names, *COST_COLUMNS]),
        pd.DataFrame(failures, columns=["dataset", "model", "fold", "error"]),
        pd.DataFrame(tuning, columns=_TUNING_COLUMNS),
    )


def _selection_bias(folds: list[Outcome], settings: list[str], metric: Metric) -> tuple:
    """The nested score, the best setting's score, by how much that flatters, and what was chosen."""
    nested, sign = pd.Series([fold.scores[metric.name] for fold in folds]), metric.direction
    grid = pd.DataFrame([fold.grid for fold in folds])[nested.notna()]
    biased = sign * (sign * grid.mean(skipna=False)).max()
    commonest = np.bincount([fold.chosen for fold in folds]).argmax()
    skipped = "; ".join(dict.fromkeys(error for fold in folds for error in fold.skipped))
    return nested.mean(), biased, sign * (biased - nested.mean()), settings[commonest], skipped
