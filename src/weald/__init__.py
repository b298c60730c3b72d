"""Forests for tables. Names load on first use, so that `import weald` costs nothing."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES: dict[str, str] = {
    "DecisionTreeClassifier": "weald.forest.trees",
    "DecisionTreeRegressor": "weald.forest.trees",
    "ExtraTreeClassifier": "weald.forest.trees",
    "ExtraTreeRegressor": "weald.forest.trees",
    "RandomForestClassifier": "weald.forest.forests",
    "RandomForestRegressor": "weald.forest.forests",
    "ExtraTreesClassifier": "weald.forest.forests",
    "ExtraTreesRegressor": "weald.forest.forests",
    "BaggingClassifier": "weald.forest.bagging",
    "BaggingRegressor": "weald.forest.bagging",
    "DeepForestClassifier": "weald.cascade.classifier",
    "DeepForestRegressor": "weald.cascade.regressor",
    "MultiGrainedScanner": "weald.cascade.scanning",
    "WeightedForestClassifier": "weald.weighting.estimator",
    "from_sklearn": "weald.forest.conversion",
    "compare": "weald.evaluation",
    "explain": "weald.evaluation.explaining",
    "read_table": "weald.io.tables",
    "save": "weald.io.models",
    "load": "weald.io.models",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'weald' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
