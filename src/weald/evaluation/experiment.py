"""`compare`: plan every model's trial on every fold, run those not yet stored, and collect the outcomes."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.utils.parallel import Parallel, delayed

from weald.evaluation import metrics
from weald.evaluation.datasets import Dataset, Task, checked_dataset, named_datasets
from weald.evaluation.folds import FoldPlan, Split
from weald.evaluation.models import Model, checked_models
from weald.evaluation.progress import with_progress
from weald.evaluation.result import Comparison
from weald.evaluation.store import Store, read_outcome, write_outcome
from weald.evaluation.trial import Outcome, run_trial

_TUNING_COLUMNS = ["dataset", "model", "metric", "nested", "best_on_test_biased", "gap", "chosen", "skipped"]
_COST_COLUMNS = ["fit_seconds", "predict_seconds", "cpu_seconds", "train_rows", "test_rows"]


@dataclass
class _Trial:
    dataset: str
    model: str
    fold: int
    split: Split
    inner: list[Split]
    path: Path | None = None


def compare(
    models: Mapping[Any, Any],
    datasets: Mapping[Any, Any] | tuple,
    *,
    cv: Any = 5,
    repeats: int = 1,
    ordered: bool = False,
    inner_cv: int = 3,
    metric: str | None = None,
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
        Names to ``(X, y)`` or ``(X, y, groups)``, or one such tuple. No group is ever on both sides
        of a fold. The models get the rows of X as they are.
    cv : int or splitter
        A number of shuffled folds, stratified for classifiers, or any scikit-learn splitter.
    repeats : int
        How often the folds are drawn.
    ordered : bool
        The rows are in time order: always train on earlier rows than those tested.
    inner_cv : int
        Folds inside a training fold, on which a grid's setting is chosen.
    metric : str, optional
        The score that tuning and the verdict go by: ``accuracy`` or ``r2`` unless given.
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
    plan = FoldPlan(cv, repeats, ordered, inner_cv, random_state)
    entrants, task = checked_models(models, random_state)
    metric = metrics.checked_metric(metric, task)
    _check_probabilities(entrants, metric)
    data, trials = _planned(entrants, named_datasets(datasets), task, plan)
    if results_dir is not None:
        store = Store(results_dir, entrants, data, metric)
        for trial in trials:
            trial.path = store.path(trial.model, trial.dataset, [trial.split, *trial.inner])
    outcomes = _run(trials, entrants, data, metric, n_jobs, progress)
    scores, failures, tuning = _collected(trials, outcomes, entrants, task, metric)
    return Comparison(scores, failures, tuning, tuple(entrants), tuple(data), task, metric, level)


def _check_probabilities(models: dict[str, Model], metric: str) -> None:
    if metric not in metrics.NEED_PROBABILITIES:
        return
    for name, model in models.items():
        if not any(hasattr(candidate, "predict_proba") for candidate in model.candidates):
            raise ValueError(f"{metric} needs probabilities, but model {name!r} has no predict_proba.")


def _planned(
    models: dict[str, Model], datasets: dict[str, Any], task: Task, plan: FoldPlan
) -> tuple[dict[str, Dataset], list[_Trial]]:
    """Check and split every data set now, so that a bad one is not found hours into the run."""
    data, trials = {}, []
    tuned = any(model.settings for model in models.values())
    for dataset, parts in datasets.items():
        try:
            data[dataset] = checked_dataset(parts, task)
            outer = plan.outer(data[dataset])
            inner = plan.inner(data[dataset], outer) if tuned else []
        except (TypeError, ValueError) as error:
            raise ValueError(f"Data set {dataset!r}: {error}") from error
        for name, model in models.items():
            for fold, split in enumerate(outer):
                trials.append(_Trial(dataset, name, fold, split, inner[fold] if model.settings else []))
    return data, trials


def _run(
    trials: list[_Trial],
    models: dict[str, Model],
    data: dict[str, Dataset],
    metric: str,
    n_jobs: int | None,
    progress: bool,
) -> list[Outcome]:
    outcomes = {n: stored for n, trial in enumerate(trials) if (stored := read_outcome(trial.path))}
    waiting = [(n, trial) for n, trial in enumerate(trials) if n not in outcomes]
    if waiting:
        workers = min(joblib.effective_n_jobs(n_jobs), len(waiting))
        threads = max(1, joblib.cpu_count() // workers) if workers > 1 else None
        if _on_dask():
            threads = 1  # each thread of a cluster takes a fold, and this machine's cores say nothing of it
        finished = Parallel(n_jobs=n_jobs, return_as="generator_unordered")(
            delayed(_numbered)(n, models[t.model], data[t.dataset], t.split, t.inner, metric, threads)
            for n, t in waiting
        )
        for n, outcome in with_progress(finished, len(trials), len(outcomes)) if progress else finished:
            # Written here and not by the workers, which may be on other machines.
            write_outcome(trials[n].path, outcome)
            outcomes[n] = outcome
    return [outcomes[n] for n in range(len(trials))]


def _numbered(number: int, *arguments: Any) -> tuple[int, Outcome]:
    # Under Dask's backend any n_jobs, even 1, would mean as many threads as the whole cluster has.
    with joblib.parallel_config(backend="threading") if _on_dask() else nullcontext():
        return number, run_trial(*arguments)


def _on_dask() -> bool:
    return type(joblib.parallel.get_active_backend()[0]).__name__.startswith("Dask")


def _collected(
    trials: list[_Trial], outcomes: list[Outcome], models: dict[str, Model], task: Task, metric: str
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    runs: dict[tuple[str, str], list[Outcome]] = {}
    for trial, outcome in zip(trials, outcomes, strict=True):
        place = {"fold": trial.fold, "train_rows": len(trial.split.train), "test_rows": len(trial.split.test)}
        runs.setdefault((trial.dataset, trial.model), []).append(outcome | {"place": place})
    scores, failures, tuning = [], [], []
    for (dataset, model), folds in runs.items():
        # The folds that did finish are dropped too: a mean over the easier ones would flatter the model.
        if failed := [fold for fold in folds if "error" in fold]:
            failures.append((dataset, model, failed[0]["place"]["fold"], failed[0]["error"]))
            continue
        scores += [{"dataset": dataset, "model": model} | fold["place"] | fold["scores"] for fold in folds]
        if settings := models[model].settings:
            tuning.append((dataset, model, metric, *_selection_bias(folds, settings, metric)))
    return (
        pd.DataFrame(scores, columns=["dataset", "model", "fold", *metrics.METRICS[task], *_COST_COLUMNS]),
        pd.DataFrame(failures, columns=["dataset", "model", "fold", "error"]),
        pd.DataFrame(tuning, columns=_TUNING_COLUMNS),
    )


def _selection_bias(folds: list[Outcome], settings: list[str], metric: str) -> tuple:
    """The nested score, the best setting's score, by how much that flatters, and what was chosen."""
    nested = pd.Series([fold["scores"][metric] for fold in folds])
    grid = pd.DataFrame([fold["grid"] for fold in folds])[nested.notna()]
    sign = metrics.direction(metric)
    biased = sign * (sign * grid.mean(skipna=False)).max()
    commonest = np.bincount([fold["chosen"] for fold in folds]).argmax()
    skipped = "; ".join(dict.fromkeys(error for fold in folds for error in fold["skipped"]))
    return nested.mean(), biased, sign * (biased - nested.mean()), settings[commonest], skipped
