"""The arguments of `compare`, checked once: data sets, seeded models, and the folds that they share."""

import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import check_consistent_length, get_tags, indexable
from sklearn.utils.validation import has_fit_parameter

from weald._base.estimators import TableReader
from weald._base.holdout import HoldOut, Split, allowing_rare_classes
from weald._base.metrics import Task, positive_class
from weald._base.ties import Tie, Ties
from weald._base.validated import ValidatedEstimator
from weald._columns.column import DATE
from weald._columns.inputs import ByRow, TableLike, check_weights, without_nullable_dtypes
from weald._columns.schema import learn_schema
from weald._engine.targets import Targets
from weald._text import listed

_TASKS: dict[str | None, Task] = {"classifier": "classification", "regressor": "regression"}
_ALL_CORES_BY_DEFAULT = {"catboost", "lightgbm", "xgboost"}  # to other libraries, None is one thread


@dataclass(frozen=True)
class LabelledTable:
    """X stays as the user gave it. `classes` is sorted, and None for regression."""

    X: TableLike
    y: np.ndarray
    classes: np.ndarray | None
    weights: np.ndarray | None
    ties: Ties
    holdout: HoldOut
    is_settled: bool  # else our own models look for ties in each training fold

    @property
    def class_totals(self) -> np.ndarray:
        return np.empty(0) if self.classes is None else np.bincount(self.holdout.strata)

    @property
    def positive(self) -> int | None:
        return None if self.classes is None else positive_class(self.classes, self.class_totals)

    def fit_arguments(self, estimator: BaseEstimator, rows: np.ndarray) -> dict[str, Any]:
        """The weights and ties of some rows, as far as the estimator's `fit` takes them."""
        arguments: dict[str, Any] = {}
        if isinstance(estimator, ValidatedEstimator):
            arguments = self.ties.fit_arguments(rows) if self.is_settled else {}
        elif self.ties.groups is not None and has_fit_parameter(estimator, "groups"):
            arguments["groups"] = self.ties.groups[rows]
        return arguments if self.weights is None else arguments | {"sample_weight": self.weights[rows]}

    def encoded(self, values: Any) -> np.ndarray:
        """Targets or predictions as metrics take them: class numbers, or floats."""
        values = np.ravel(values)
        if self.classes is None:
            return values.astype(float)
        codes = pd.Index(self.classes).get_indexer(pd.Index(values))
        if (codes < 0).any():
            raise ValueError(f"The model gave the label {values[codes < 0][0]!r}, which is no class.")
        return codes


def named_datasets(datasets: Any) -> dict[str, Any]:
    if isinstance(datasets, tuple):
        return {"data": datasets}
    if not isinstance(datasets, Mapping) or not datasets:
        raise ValueError("datasets must be a pair (X, y), or a dict from names to such pairs.")
    return _with_text_names(datasets, "data sets")


def _with_text_names(named: Mapping[Any, Any], what: str) -> dict[str, Any]:
    renamed = {str(name): value for name, value in named.items()}
    if len(renamed) < len(named):
        raise ValueError(f"Two {what} have names that print alike: {list(named)}.")
    return renamed


def checked_dataset(parts: Any, task: Task, cv: "CrossValidation") -> LabelledTable:
    if not isinstance(parts, tuple | list) or len(parts) not in (2, 3, 4, 5):
        raise ValueError("expected (X, y), or (X, y, groups, time, sample_weight) as far as needed.")
    X, y, groups, time, weights = (*parts, None, None, None)[:5]
    groups, time = cv.groups if groups is None else groups, cv.time if time is None else time
    y = _column(y, "the target")
    if np.ndim(groups):
        groups = pd.factorize(_column(groups, "groups"))[0]
    check_consistent_length(X, y, groups if np.ndim(groups) else None)
    (X,) = indexable(X)
    y, classes = (_numbers(y), None) if task == "regression" else (y, _classes(y))
    ties, targets = cv.ties(X, y, classes is not None, groups, time)
    is_settled = groups is False or time is False or ties.basis != "random_rows"
    weights = check_weights(cv.sample_weight if weights is None else weights, len(y))
    return LabelledTable(X, y, classes, weights, ties, ties.holdout(targets), is_settled)


def _column(values: Any, what: str) -> np.ndarray:
    column = np.asarray(without_nullable_dtypes(values))
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise ValueError(f"{what} must be one column, but has shape {column.shape}.")
    # NumPy would turn the NaN in a list of text into the label "nan".
    missing = pd.isna(np.asarray(values, dtype=object) if column.dtype.kind == "U" else column)
    if missing.any():
        raise ValueError(f"{what} is missing in {missing.sum()} of {len(column)} rows.")
    return pd.Series(column).infer_objects().to_numpy() if column.dtype == object else column


def _numbers(y: np.ndarray) -> np.ndarray:
    try:
        numbers = y.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the models are regressors, but the target is not numeric ({error}).") from None
    if not np.isfinite(numbers).all():
        raise ValueError("the target holds infinite values.")
    return numbers


def _classes(y: np.ndarray) -> np.ndarray:
    try:
        classes = np.sort(pd.unique(y))
    except TypeError:
        raise ValueError("the target mixes text and numbers.") from None
    if classes.dtype.kind == "f" and (classes != np.round(classes)).any():
        raise ValueError("the models are classifiers, but the target holds fractions. Use regressors.")
    if len(classes) < 2:
        raise ValueError(f"the target needs at least two classes, but has {len(classes)}.")
    return classes


@dataclass(frozen=True)
class Model:
    """Unfitted estimators: one for each setting of a grid, or just one, with `settings` None."""

    candidates: list[BaseEstimator]
    settings: list[str] | None


def checked_models(models: Any, seed: int | None) -> tuple[dict[str, Model], Task]:
    if not isinstance(models, Mapping) or not models:
        raise ValueError("models must be a dict from names to estimators or (estimator, grid) pairs.")
    checked, tasks = {}, {}
    for name, given in _with_text_names(models, "models").items():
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


def _task(estimator: BaseEstimator) -> Task:
    kind = get_tags(estimator).estimator_type
    if kind not in _TASKS:
        raise ValueError(f"{type(estimator).__name__} is neither a classifier nor a regressor.")
    return _TASKS[kind]


def _parts(estimator: BaseEstimator) -> Iterator[BaseEstimator]:
    """The estimator and all those inside it, such as a pipeline's steps."""
    yield estimator
    for value in estimator.get_params(deep=True).values():
        if hasattr(value, "get_params") and not isinstance(value, type):
            yield value


def _seeded(estimator: BaseEstimator, seed: int | None) -> BaseEstimator:
    for part in _parts(estimator):
        if seed is not None and part.get_params(deep=False).get("random_state", 0) is None:
            part.set_params(random_state=seed)
    return estimator


def limit_threads(estimator: BaseEstimator, threads: int) -> None:
    """Lower the estimator's own parallelism. joblib does the same for OpenMP and BLAS in its workers."""
    for part in _parts(estimator):
        params = part.get_params(deep=False)
        name = "n_jobs" if "n_jobs" in params else "thread_count"
        # CatBoost's get_params lists only the parameters that were given.
        if name not in params and name not in inspect.signature(type(part)).parameters:
            continue
        asked = params.get(name)
        if asked is None:
            libraries = {kind.__module__.partition(".")[0] for kind in type(part).__mro__}
            too_many = bool(libraries & _ALL_CORES_BY_DEFAULT)
        else:
            too_many = asked < 1 or asked > threads
        if too_many:
            part.set_params(**{name: threads})


@dataclass(frozen=True)
class CrossValidation:
    """The arguments of `compare` that decide the folds."""

    cv: Any
    repeats: int
    ordered: bool
    inner_cv: int
    seed: int | None
    groups: Tie = None
    time: Tie = None
    sample_weight: ByRow = None

    def __post_init__(self) -> None:
        _check_count("repeats", self.repeats, 1)
        _check_count("inner_cv", self.inner_cv, 2)
        if self.seed is not None:
            _check_count("random_state", self.seed, 0)
        if not hasattr(self.cv, "split") or isinstance(self.cv, str):
            _check_count("cv, unless it is a splitter,", self.cv, 2)
        elif self.repeats > 1 or self.ordered:
            raise ValueError("repeats and ordered need a number as cv; a splitter makes its own folds.")
        if self.repeats > 1 and (self.ordered or not (self.time is None or self.time is False)):
            raise ValueError("Folds in time order cannot be repeated: each repeat would be the same.")

    def ties(
        self, X: TableLike, y: np.ndarray, classifies: bool, groups: Tie, time: Tie
    ) -> tuple[Ties, Targets]:
        """A splitter makes its own folds, so then only what is given counts."""
        read = partial(TableReader().ties, X, y, classifies)
        if not isinstance(self.cv, Integral):
            ties, targets = read(*(False if each is None else each for each in (groups, time)))
            return replace(ties, copies=None), targets
        ties, targets = read(groups, time)
        if not self.ordered or ties.time is not None:
            return ties, targets
        if time is None and (date := _only_date(X)) is not None:
            ties, targets = read(groups, date)
            return replace(ties, found=(*ties.found, "time")), targets
        return read(groups, np.arange(len(y)))

    def outer(self, data: LabelledTable) -> list[Split]:
        if not isinstance(self.cv, Integral):
            with allowing_rare_classes():
                return _checked(self.cv.split(data.X, data.y, data.ties.groups), data)
        holdout, random = data.holdout, np.random.RandomState(self.seed)
        if data.ties.time is not None:
            splits = holdout.ordered_splits(int(self.cv))
            if not splits:
                raise ValueError("no fold has rows that are later than those of the other groups.")
        else:
            # scikit-learn deals groups one at a time, which is slow where nearly every row is one.
            deal = (
                holdout.splits if data.ties.groups is None and data.ties.copies else holdout.shuffled_splits
            )
            n_folds = min(int(self.cv), holdout.n_units) if "groups" in data.ties.found else int(self.cv)
            splits = [split for _ in range(self.repeats) for split in deal(n_folds, random)]
        return [Split(train, data.ties.without_copies(test)) for train, test in splits]

    def inner(self, data: LabelledTable, outer: list[Split]) -> list[list[Split]]:
        """For each outer fold, folds of its training rows that respect the same groups and time order."""
        # Judged from the folds, so that a user's own time-series splitter is recognised too.
        ordered = data.ties.time is not None or all(split.train.max() < split.test.min() for split in outer)
        return [self._inside(data, np.sort(split.train), ordered) for split in outer]

    def _inside(self, data: LabelledTable, rows: np.ndarray, ordered: bool) -> list[Split]:
        holdout = data.holdout.take(rows)
        n_groups = len(rows) if holdout.groups is None else holdout.n_units
        count = max(2, min(self.inner_cv, n_groups - 1 if ordered else n_groups))
        random = np.random.RandomState(self.seed)
        splits = holdout.ordered_splits(count) if ordered else holdout.shuffled_splits(count, random)
        return [Split(rows[train], rows[test]) for train, test in splits]


def _only_date(X: TableLike) -> str | None:
    """The column that rows are to be put in order by, though they are not sorted by it."""
    schema = learn_schema(X, as_sklearn=False) if hasattr(X, "columns") else None
    dates = [each.name for each in schema.columns if each.kind == DATE] if schema else []
    dates = [name for name in dates if not re.search(r"birth|born|^dob$", name, re.IGNORECASE)]
    if len(dates) > 1:
        raise ValueError(
            f"the rows are sorted by none of the dates {listed(map(repr, dates))}. "
            "Name one as the time, or say that there is none to take the rows in their order."
        )
    return dates[0] if dates else None


def _check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def _checked(pairs: Iterable[tuple[Any, Any]], data: LabelledTable) -> list[Split]:
    rows = np.arange(len(data.y))
    splits = [Split(rows[train], rows[test]) for train, test in pairs]
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise ValueError("the splitter gave no folds, or an empty one.")
    units, unit = (rows, "row") if data.ties.groups is None else (data.ties.groups, "group")
    if any(np.isin(units[test], units[train]).any() for train, test in splits):
        raise ValueError(f"the splitter puts the same {unit} in a training fold and in its test fold.")
    return splits
