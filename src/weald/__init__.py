"""Forests for tables. Names load on first use, so that `import weald` costs nothing."""

from typing import TYPE_CHECKING, Any

from weald._importing import imported
from weald._version import __version__ as __version__

if TYPE_CHECKING:  # for editors and type checkers, which do not run `__getattr__`
    from weald import dask as dask
    from weald.boosting.estimators import BoostedTreesClassifier as BoostedTreesClassifier
    from weald.boosting.estimators import BoostedTreesRegressor as BoostedTreesRegressor
    from weald.cascade.estimators import DeepForestClassifier as DeepForestClassifier
    from weald.cascade.estimators import DeepForestRegressor as DeepForestRegressor
    from weald.comparison import compare as compare
    from weald.explanation import explain as explain
    from weald.explanation import shap_values as shap_values
    from weald.forest.bagging import BaggingClassifier as BaggingClassifier
    from weald.forest.bagging import BaggingRegressor as BaggingRegressor
    from weald.forest.conversion import from_sklearn as from_sklearn
    from weald.forest.forests import ExtraTreesClassifier as ExtraTreesClassifier
    from weald.forest.forests import ExtraTreesRegressor as ExtraTreesRegressor
    from weald.forest.forests import RandomForestClassifier as RandomForestClassifier
    from weald.forest.forests import RandomForestRegressor as RandomForestRegressor
    from weald.forest.trees import DecisionTreeClassifier as DecisionTreeClassifier
    from weald.forest.trees import DecisionTreeRegressor as DecisionTreeRegressor
    from weald.forest.trees import ExtraTreeClassifier as ExtraTreeClassifier
    from weald.forest.trees import ExtraTreeRegressor as ExtraTreeRegressor
    from weald.io.models import load as load
    from weald.io.models import save as save
    from weald.io.onnx import to_onnx as to_onnx
    from weald.io.tables import read_table as read_table
    from weald.scanning.scanner import MultiGrainedScanner as MultiGrainedScanner
    from weald.weighting.estimator import WeightedForestClassifier as WeightedForestClassifier

_NAMES = {
    "forest.trees": "DecisionTreeClassifier DecisionTreeRegressor ExtraTreeClassifier ExtraTreeRegressor",
    "forest.forests": "RandomForestClassifier RandomForestRegressor ExtraTreesClassifier ExtraTreesRegressor",
    "forest.bagging": "BaggingClassifier BaggingRegressor",
    "forest.conversion": "from_sklearn",
    "boosting.estimators": "BoostedTreesClassifier BoostedTreesRegressor",
    "cascade.estimators": "DeepForestClassifier DeepForestRegressor",
    "scanning.scanner": "MultiGrainedScanner",
    "weighting.estimator": "WeightedForestClassifier",
    "comparison": "compare",
    "explanation": "explain shap_values",
    "io.onnx": "to_onnx",
    "io.tables": "read_table",
    "io.models": "save load",
}
_HOMES = {name: f"weald.{module}" for module, names in _NAMES.items() for name in names.split()}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "dask":  # an extra, so not among the names that `import *` loads
        return imported("weald.dask")
    if name not in _HOMES:
        raise AttributeError(f"module 'weald' has no attribute {name!r}")
    value = globals()[name] = getattr(imported(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
