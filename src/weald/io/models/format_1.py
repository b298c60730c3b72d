"""Opening files of format 1, which held each object's attributes under their names in release 0.1.

Every object becomes the part of today's format that answers with the same bits, and is checked as that.
"""

import inspect
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from weald._columns.inputs import Inputs
from weald._engine.buffers import Array
from weald._engine.trees import Trees
from weald.io.models.parts import Decoder, build_part, part_type

State = dict[str, Any]

# The parts that only changed names: today's name, and each renamed attribute's field.
_PLAIN: dict[str, tuple[str, dict[str, str]]] = {
    "Trees": ("trees", {"n_features": "n_columns"}),
    "AllRows": ("all_rows", {}),
    "Bootstrap": ("bootstrap", {}),
    "GroupBootstrap": ("group_bootstrap", {"share": "fraction"}),
    "Bags": (
        "bags",
        {"n_features": "n_columns", "n_chosen": "n_columns_drawn", "replaces_features": "replaces_columns"},
    ),
    "Inputs": ("inputs", {"schema": "columns"}),
    "Schema": ("columns", {}),
    "Column": ("column", {"levels": "categories", "zone": "time_zone", "unit": "time_unit"}),
    "Scaling": ("scaling", {}),
    "Calibration": ("calibration", {}),
    "Design": ("preprocessor", {"sources": "columns", "levels": "categories"}),
    "Gate": ("early_exit", {}),
    "Grain": ("window", {"counts": "positions"}),
    "Reader": ("example_layout", {}),
}
_ESTIMATOR_FIELDS = {
    "n_features_in_": "n_columns",
    "feature_names_in_": "column_names",
    "_inputs": "inputs",
    "_bag": "sampler",
    "_seeds": "seeds",
    "estimators_": "members",
    "estimators_features_": "member_columns",
    "oob_decision_function_": "oob_probabilities",
    "oob_prediction_": "oob_predictions",
    "_tally": "ensemble",
    "alpha_": "order",
    "_reader": "layout",
    "_grains": "windows",
    "_scans": "forests",
    "_known": "example_hashes",
    "_pool": "pool",
    "_n_kept": "n_columns_kept",
}
_WITHOUT_UNDERSCORE = (
    *("classes", "n_classes", "n_outputs", "max_features", "rows_per_tree", "oob_score"),
    *("forest", "links", "best_epoch", "loss_history", "level_scores", "level_rows"),
)
_DERIVED = ("n_levels_", "validation_score_", "windows_", "_n_features_out")


def read_format_1(header: dict[str, Any], arrays: list[Array]) -> Decoder:
    decoder = Decoder(arrays, tag="object")
    for entry in header["objects"]:
        name, state = entry["class"], decoder.decode_each(entry["state"])
        if name in _PLAIN:
            part, renamed = _PLAIN[name]
            fields = {renamed.get(key, key): value for key, value in state.items()}
            decoder.parts.append(build_part(part, fields))
        else:
            decoder.parts.append(_CONVERTERS.get(name, partial(_estimator, name))(state))
    return decoder


def _part(name: str, /, **fields: Any) -> Any:
    return build_part(name, fields)


def _ensemble(outputs: list[Trees], n_averaged: int, **others: Any) -> Any:
    plain = {"weights": None, "scale": None, "base_score": None, "link": "identity"}
    return _part("tree_ensemble", outputs=outputs, n_averaged=n_averaged, **plain | others)


def _mean_of(trees: Trees) -> Any:
    return _ensemble([trees], len(trees))


def _estimator(class_name: str, state: State) -> Any:
    name = "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in class_name)[1:]
    if name == "weighted_forest_classifier":
        state.pop("n_classes_", None)
    renamed = _ESTIMATOR_FIELDS | {f"{each}_": each for each in _WITHOUT_UNDERSCORE}
    fields = {field: state.pop(old) for old, field in renamed.items() if old in state}
    if (template := state.pop("estimator_", None)) is not None and name.startswith("bagging"):
        fields["template"] = template
    if (marks := state.pop("_row_marks", None)) is not None:  # a digest, or 0 for none, and then the hashes
        digest = int(marks[0]) or None
        fields["training_rows"] = _part("row_fingerprints", digest=digest, lowest_hashes=marks[1:])
    if "_trees" in state:
        fields["ensemble"] = _mean_of(state.pop("_trees"))
    if "_stages" in state:
        tree = class_name.replace("RandomForest", "DecisionTree").replace("ExtraTrees", "ExtraTree")
        fields["stages"] = [(n_trees, _estimator(tree, dict(each))) for n_trees, each in state.pop("_stages")]
    if name.startswith("deep_forest"):
        state["min_samples_leaf"] = "auto" if state["members"] == "auto" else 1
    if "_levels" in state:
        fields["levels"] = _levels(state.pop("_levels"), fields)
        fields["validation"] = _validation(fields, fields["level_scores"][len(fields["levels"]) - 1])
        if "classes" not in fields:
            fields["never_negative"] = np.zeros(fields["n_outputs"], bool)
    elif name == "weighted_forest_classifier" and "ensemble" in fields:
        fields["validation"] = _validation(fields, fields.get("oob_score", np.nan))
    known = state.keys() & inspect.signature(part_type(name)).parameters
    parameters = {key: state.pop(key) for key in known}
    return build_part(name, fields, parameters, {key: state[key] for key in state.keys() - _DERIVED})


def _validation(model: State, score: float) -> Any:
    """Format 1 kept one score at most, and did not say whether `fit` had been given groups."""
    scores = {"accuracy" if "classes" in model else "r2": float(score)}
    return _part("validation", basis="random_rows", scores=scores, groups=None, time=None, group_column=None)


def _levels(old_levels: list[SimpleNamespace], cascade: State) -> list[Any]:
    """Format 1 kept no member's parameters, score or seconds, and of its name only the kind."""
    loss, target = ("log_loss", "classes") if "classes" in cascade else ("squared_error", "n_outputs")
    inputs: Inputs = cascade["inputs"]
    shared = {key: cascade[key] for key in ("n_columns", "column_names", "inputs", target) if key in cascade}
    levels = []
    for old in old_levels:
        unknown = np.full(len(old.voters), np.nan)
        level = _part(
            "level",
            members=[build_part(each.part, each.fields | shared, {"loss": loss}) for each in old.voters],
            member_names=[each.name for each in old.voters],
            member_scores=unknown,
            member_seconds=unknown,
            blend=old.blend,
            weight=old.say,
            early_exit=old.gate,
            centre=old.centre,
            scale=old.spread,
        )
        levels.append(level)
        n_passed_on = len(old.voters) * (len(cascade[target]) if target == "classes" else cascade[target])
        wider = inputs.with_numbers(n_passed_on)
        shared = {"n_columns": cascade["n_columns"] + n_passed_on, "inputs": wider, target: cascade[target]}
    return levels


def _member(name: str, part: str, **fields: Any) -> SimpleNamespace:
    """It becomes a part once its cascade has given it the columns and classes."""
    return SimpleNamespace(name=name, part=part, fields=fields)


def _oblique(state: State) -> SimpleNamespace:
    rotated = state["views"][0].terms is not None
    name, part = ("rotated", "rotation_forest") if rotated else ("discriminant", "discriminant_forest")
    return _member(name, part, preprocessor=state["design"], projections=state["views"])


def _boosted(state: State) -> SimpleNamespace:
    outputs, scale = state["outputs"], state["scales"]
    link = "identity" if scale is not None else "logit" if len(outputs) == 1 else "softmax"
    ensemble = _ensemble(outputs, state["n_chains"], scale=scale, base_score=state["offsets"], link=link)
    frequent = _part("frequent_categories", codes=state["crowded"])
    return _member("boosted", "booster", ensemble=ensemble, frequent_categories=frequent)


def _kernel(state: State) -> SimpleNamespace:
    return _member(
        "kernel",
        "kernel_ridge",
        preprocessor=state["design"],
        landmarks=state["landmarks"],
        gamma=state["sharpness"],
        coefficients=state["weights"],
        scale=np.ones(len(state["offsets"])) if state["scales"] is None else state["scales"],
        intercept=state["offsets"],
    )


_CONVERTERS: dict[str, Callable[[State], Any]] = {
    "Tally": lambda old: _ensemble(
        [old["trees"]], 1, weights=old["weights"], link=old["calibration"] or "softmax"
    ),
    "Blend": lambda old: _part("blend", weights=old["shares"], calibration=old["calibration"]),
    "Shares": lambda old: _part("blend", weights=old["shares"], calibration=None),
    "Level": lambda old: SimpleNamespace(**old),
    "ForestVoter": lambda old: _member("forest", "forest_member", ensemble=_mean_of(old["trees"])),
    "ObliqueVoter": _oblique,
    "View": lambda old: _part(
        "projection", weights=old["weights"], terms=old["picks"], ensemble=_mean_of(old["trees"])
    ),
    "BoostedVoter": _boosted,
    "KernelVoter": _kernel,
    "Scan": lambda old: _part(
        "window_forest", ensemble=_mean_of(old["trees"]), in_bag=old["in_bag"], prior=old["prior"]
    ),
}
