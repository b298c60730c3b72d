"""A model as an ONNX graph, from the user's columns to the prediction (docs/serving.md)."""

from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from weald._base.ensemble import TreeEnsemble
from weald._base.estimators import Estimator
from weald._columns.column import DATE, TEXT
from weald._text import listed
from weald.boosting.training import BoostedModel
from weald.forest.importance import column_names

if TYPE_CHECKING:
    from onnx import ModelProto

_MOST_NODES = 20_000_000  # a graph cannot pass 2 GB


def to_onnx(model: BaseEstimator) -> "ModelProto":
    """A tree, forest, bagged trees, weighted forest or boosted trees, to run without Python.

    Each column is an input of its name, [N, 1], float32 or string. The outputs are "label" and
    "probabilities", or "prediction". A model that ONNX cannot express raises a `ValueError` that says why.
    """
    _check_exportable(model)
    try:
        from weald.io.onnx.model import model_graph
    except ImportError:
        raise ImportError("Export needs the package onnx: pip install 'weald[onnx]'") from None
    return model_graph(model)


def _check_exportable(model: BaseEstimator) -> None:
    if not isinstance(model, Estimator):
        raise TypeError(
            f"to_onnx needs a weald estimator, not {model!r}. weald.from_sklearn converts forests."
        )
    check_is_fitted(model)
    kind = "Classifier" if is_classifier(model) else "Regressor"
    if not isinstance(ensemble := getattr(model, "ensemble_", None), TreeEnsemble):
        raise ValueError(
            f"This {type(model).__name__} has other members than trees, so it cannot be exported. "
            f"The nearest model that can is BoostedTrees{kind} (--model boosted)."
        )
    if kind == "Classifier" and getattr(model, "n_outputs_", 1) > 1:
        raise ValueError("A classifier of several outputs cannot be exported. Fit one for each output.")
    if sum(len(trees.nodes) for trees in ensemble.outputs) > _MOST_NODES:
        raise ValueError(
            f"ONNX holds at most {_MOST_NODES:,} nodes. Fit fewer or smaller trees, or boosted ones."
        )
    columns, scaling = model.inputs_.columns, model.inputs_.scaling
    if isinstance(model, BoostedModel) and model.features_.word_scores is not None:
        worded = [each for each in columns if each.has_words]
        free = [each.name for each in worded if each.kind == TEXT]
        names = listed(repr(each.name) for each in worded)
        raise ValueError(
            f"The model reads the words of {names}, and free text cannot be exported. "
            "The same boosted trees can, with text_features=[] (--set 'text_features=[]')"
            + (f" and without {listed(map(repr, free))} (--ignore)." if free else ".")
        )
    for at in scaling.columns[scaling.shifts != 0].tolist() if scaling else ():
        if not (columns and columns[at].kind == DATE):
            name = column_names(model, model.n_features_in_)[at]
            raise ValueError(
                f"The values of column {name!r} differ in digits that a float32 input lacks. "
                "Subtract a constant from it or make it a date, and fit again."
            )
