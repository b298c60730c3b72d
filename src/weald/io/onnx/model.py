"""A whole model's graph: its columns, its trees, their link and the decision."""

from collections import Counter
from dataclasses import replace

import numpy as np
from onnx import ModelProto
from sklearn.base import BaseEstimator, is_classifier

from weald._base.calibration import Calibration
from weald._base.ensemble import TreeEnsemble
from weald._columns.schema import Schema
from weald._kernels.probabilities import FLOOR
from weald.boosting.training import BoostedModel
from weald.forest.importance import column_names
from weald.io.onnx.columns import boosters_columns, table_columns
from weald.io.onnx.graph import Graph, Value
from weald.io.onnx.trees import sum_of_leaves

_LABEL_TYPES = {"b": np.bool_, "i": np.int64, "u": np.int64, "f": np.float64}


def model_graph(model: BaseEstimator) -> ModelProto:
    names = column_names(model, model.n_features_in_)
    outputs = ["label", "probabilities"] if is_classifier(model) else ["prediction"]
    if clashes := [name for name, count in Counter([*names, *outputs, ""]).items() if count > 1]:
        raise ValueError(
            f"A graph has another use for the name {clashes[0]!r}. Rename that column, and fit again."
        )
    columns = (model.inputs_.schema or Schema.of_numbers(names)).columns
    graph = Graph(names)
    table = table_columns(
        graph, [replace(each, name=name) for each, name in zip(columns, names, strict=True)], model.inputs_
    )
    if isinstance(model, BoostedModel):
        table = boosters_columns(graph, table, model)
    predictions = _predictions(graph, table, model.ensemble_)
    (_classify if is_classifier(model) else _regress)(graph, predictions, model)
    return graph.finished()


def _predictions(graph: Graph, table: list[Value], ensemble: TreeEnsemble) -> Value:
    """As `TreeEnsemble.predict`."""
    link, weights = ensemble.link, ensemble.weights
    votes_once = weights is not None and link == "softmax"
    sums = [sum_of_leaves(graph, table, trees, weights, votes_once) for trees in ensemble.outputs]
    raw = graph.apply("Div", graph.apply("Concat", *sums, axis=1), float(ensemble.n_averaged))
    if ensemble.scale is not None:
        raw = graph.apply("Mul", raw, ensemble.scale.astype(np.float64))
    if ensemble.base_score is not None:
        raw = graph.apply("Add", raw, ensemble.base_score.astype(np.float64))
    if isinstance(link, Calibration):
        raw = _calibrated_logits(graph, raw, link)
    elif link == "logit":
        raw = graph.apply("Mul", raw, np.array([0.0, 1.0]))
    if link in ("identity", "log"):
        return raw if link == "identity" else graph.apply("Exp", raw)
    return graph.apply("Softmax", raw, axis=1)


def _calibrated_logits(graph: Graph, votes: Value, calibration: Calibration) -> Value:
    apply, (a, b), (offsets, slopes) = (
        graph.apply,
        calibration.terms[:2].tolist(),
        calibration.terms[2:].reshape(2, -1),
    )
    fractions = apply("Div", votes, apply("Max", apply("ReduceSum", votes, np.array([1], np.int64)), 1e-300))
    of_own = apply("Mul", apply("Log", apply("Add", fractions, FLOOR)), a)
    of_others = apply("Mul", apply("Log", apply("Sub", 1 + FLOOR, fractions)), -b)
    return apply("Sum", of_own, of_others, offsets, apply("Mul", fractions, slopes))


def _classify(graph: Graph, proba: Value, model: BaseEstimator) -> None:
    merits, classes = proba, model.classes_
    if (decision := getattr(model, "decision_", None)) is not None:
        merits = graph.apply("MatMul", proba, decision.merits(np.eye(len(classes))))
    kind = np.uint64 if classes.dtype == np.uint64 else _LABEL_TYPES.get(classes.dtype.kind, str)
    labels = graph.apply("Gather", classes.astype(kind), graph.apply("ArgMax", merits, axis=1, keepdims=0))
    graph.output("label", labels, kind)
    graph.output("probabilities", graph.cast(proba, np.float32), np.float32, len(classes))


def _regress(graph: Graph, predictions: Value, model: BaseEstimator) -> None:
    if getattr(model, "never_negative_", False):
        predictions = graph.apply("Max", predictions, 0.0)
    predictions, width = (
        graph.cast(predictions, np.float32),
        sum(each.value_width for each in model.ensemble_.outputs),
    )
    if width == 1:
        graph.output("prediction", graph.apply("Reshape", predictions, np.array([-1], np.int64)), np.float32)
    else:
        graph.output("prediction", predictions, np.float32, width)
