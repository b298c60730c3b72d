"""A user's estimator or (estimator, grid), checked once, seeded and kept to its share of the cores."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import get_tags

from weald.evaluation.datasets import Task, with_text_names

_TASKS: dict[str | None, Task] = {"classifier": "classification", "regressor": "regression"}


@dataclass(frozen=True)
class Model:
    """Unfitted estimators: one for each setting of a grid, or just one, with `settings` None."""

    candidates: list[Any]
    settings: list[str] | None


def checked_models(models: Any, seed: int | None) -> tuple[dict[str, Model], Task]:
    if not isinstance(models, Mapping) or not models:
        raise ValueError("models must be a dict from names to estimators or (estimator, grid) pairs.")
    checked, tasks = {}, {}
    for name, given in with_text_names(models, "models").items():
        try:
            checked[name] = _model(given, seed)
            tasks[_task(checked[name].candidates[0])] = name
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(f"Model {name!r}: {error}") from error
    if len(tasks) > 1:
        raise ValueError(
            f"{tasks['classification']!r} is a classifier and {tasks['regression']!r} is a regressor. "
            "Compare one kind at a time."
        )
    return checked, next(iter(tasks))


def _model(given: Any, seed: int | None) -> Model:
    if not isinstance(given, tuple | list):
        return Model([_seeded(clone(given), seed)], None)
    if len(given) != 2:
        raise ValueError("expected an estimator or a pair (estimator, grid).")
    estimator, grid = given[0], list(ParameterGrid(given[1]))
    if not grid:
        raise ValueError("the grid is empty.")
    candidates = [_seeded(clone(estimator).set_params(**clone(each, safe=False)), seed) for each in grid]
    return Model(candidates, [", ".join(f"{key}={each[key]}" for key in sorted(each)) for each in grid])


def _task(estimator: Any) -> Task:
    kind = get_tags(estimator).estimator_type
    if kind not in _TASKS:
        raise ValueError(f"{type(estimator).__name__} is neither a classifier nor a regressor.")
    return _TASKS[kind]


def _parts(estimator: Any) -> Iterator[Any]:
    """The estimator and all those inside it, such as a pipeline's steps."""
    yield estimator
    for value in estimator.get_params(deep=True).values():
        if hasattr(value, "get_params") and not isinstance(value, type):
            yield value


def _seeded(estimator: Any, seed: int | None) -> Any:
    for part in _parts(estimator):
        if seed is not None and part.get_params(deep=False).get("random_state", 0) is None:
            part.set_params(random_state=seed)
    return estimator


def limit_threads(estimator: Any, threads: int) -> None:
    """Lower the estimator's own parallelism. joblib does the same for OpenMP and BLAS in its workers."""
    for part in _parts(estimator):
        params = part.get_params(deep=False)
        name = "n_jobs" if "n_jobs" in params else "thread_count"
        # CatBoost's get_params lists only the parameters that were given.
        if name not in params and name not in inspect.signature(type(part)).parameters:
            continue
        asked = params.get(name)
        if asked is None:
            # To scikit-learn None means one thread; to the boosting libraries it means all cores.
            too_many = not type(part).__module__.startswith("sklearn.")
        else:
            too_many = asked < 1 or asked > threads
        if too_many:
            part.set_params(**{name: threads})
