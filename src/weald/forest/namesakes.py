"""The ten estimators that scikit-learn has under the same names."""

from importlib import import_module
from inspect import signature
from typing import Any

_TASKS = ("Classifier", "Regressor")
_FAMILIES = {  # our module, and scikit-learn's
    "DecisionTree": ("trees", "tree"),
    "ExtraTree": ("trees", "tree"),
    "RandomForest": ("forests", "ensemble"),
    "ExtraTrees": ("forests", "ensemble"),
    "Bagging": ("bagging", "ensemble"),
}
_HOMES = {family + task: homes for family, homes in _FAMILIES.items() for task in _TASKS}
NAMES = tuple(_HOMES)


def own_type(name: str) -> Any:
    return getattr(import_module(f"{__package__}.{_HOMES[name][0]}"), name)


def sklearn_type(name: str) -> Any:
    return getattr(import_module(f"sklearn.{_HOMES[name][1]}"), name)


def is_own_namesake(estimator: Any) -> bool:
    """Subclasses do not count, here or below: they may predict in a way of their own."""
    kind = type(estimator)
    return kind.__name__ in _HOMES and kind is own_type(kind.__name__)


def is_sklearn_namesake(estimator: Any) -> bool:
    kind = type(estimator)
    return kind.__name__ in _HOMES and kind is sklearn_type(kind.__name__)


def unfitted_twin(estimator: Any, kind: Any) -> Any:
    """A `kind` with the parameters that it shares with the estimator."""
    shared = set(signature(kind).parameters) - {"categorical_features"}
    return kind(**{name: value for name, value in vars(estimator).items() if name in shared})
