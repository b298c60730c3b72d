"""Whether the parts of a loaded deep forest or scanner agree. Their trees have been checked already."""

from math import prod
from typing import Any

import numpy as np

from weald._columns.inputs import Inputs
from weald._engine.table import MAX_COLUMNS
from weald.cascade.adaptive import WEIGHT_FUNCTIONS
from weald.cascade.base import BaseDeepForest
from weald.cascade.level import Level
from weald.cascade.mixing import Shares
from weald.cascade.scanning import MultiGrainedScanner
from weald.cascade.screening import Gate
from weald.cascade.windows import Grain
from weald.io.models.checks import check_features, check_part, is_count, is_vector
from weald.io.models.errors import require
from weald.io.models.voters import check_trees, check_voter
from weald.weighting.blend import Blend


def _count_classes(model: Any) -> int:
    require(isinstance(model.classes_, np.ndarray) and model.classes_.ndim == 1, "a bad list of classes")
    return len(model.classes_)


@check_part.register
def _check_gate(gate: Gate) -> None:
    require(
        isinstance(gate.confidence, float) and gate.row_weights in (None, *WEIGHT_FUNCTIONS), "a bad gate"
    )
    require(isinstance(gate.exit_threshold, float | None), "a bad gate")


@check_part.register
def _check_level(level: Level) -> None:
    require(isinstance(level.voters, list) and level.voters, "a level has no members")
    require(is_count(level.width, MAX_COLUMNS) and isinstance(level.gate, Gate | None), "a bad level")
    blend = level.blend
    require(isinstance(level.say, float) and 0 < level.say <= 1, "a level has a bad share of the answer")
    if blend is not None:
        shared = isinstance(blend, Blend | Shares) and is_vector(blend.shares, "f", len(level.voters))
        require(shared, "a level's shares do not fit its members")
    if isinstance(blend, Blend):
        require(blend.calibration.n_classes == level.width, "a level's calibration does not fit its classes")
    if level.centre is not None:
        sized = all(is_vector(each, "f", level.width) for each in (level.centre, level.spread))
        require(sized, "a level's scale does not fit its outputs")


@check_part.register
def _check_deep_forest(model: BaseDeepForest) -> None:
    if not {"_levels", "_inputs"} & vars(model).keys():
        return  # not fitted
    state, n_columns = vars(model), model.n_features_in_
    check_features(model, n_columns, model._inputs)
    width = _count_classes(model) if hasattr(model, "predict_proba") else state["n_outputs_"]
    n_grown = len(model.level_scores_)
    counted = 0 < len(model._levels) == model.n_levels_ <= n_grown
    scored = is_vector(model.level_scores_, "f", n_grown) and is_vector(model.level_rows_, "i", n_grown)
    require(counted and scored, "the levels and their scores disagree")
    for level in model._levels:
        require(isinstance(level, Level) and level.width == width, "a level does not fit the outputs")
        for voter in level.voters:
            check_voter(voter, n_columns, width)
        n_columns = model.n_features_in_ + len(level.voters) * width


def _check_grain(grain: Grain, shape: tuple[int, ...]) -> None:
    for length, side, count, stride in zip(shape, grain.size, grain.counts, grain.strides, strict=True):
        counted = is_count(length, MAX_COLUMNS) and is_count(side, length) and is_count(count, length)
        require(counted and 0 <= round((count - 1) * stride) <= length - side, "a window is out of bounds")


@check_part.register
def _check_scanner(scanner: MultiGrainedScanner) -> None:
    if not {"_scans", "_reader"} & vars(scanner).keys():
        return  # not fitted
    reader, known, width = scanner._reader, scanner._known, _count_classes(scanner)
    check_features(reader, reader.n_channels, reader.inputs)
    check_features(scanner, scanner.n_features_in_, Inputs())
    require(prod(reader.shape) * reader.n_channels == scanner.n_features_in_, "a bad shape of examples")
    require(len(known) and is_vector(known, "u", len(known)), "a bad list of training examples")
    require(is_count(scanner._pool, 2**62) and scanner._grains, "bad windows")
    require(scanner._n_kept in (0, scanner.n_features_in_), "a bad number of columns kept")
    n_features = scanner._n_kept
    for grain, scans in zip(scanner._grains, scanner._scans, strict=True):
        _check_grain(grain, reader.shape)
        n_features += len(scans) * grain.n_cells(scanner._pool) * width
        for scan in scans:
            check_trees(scan.trees, prod(grain.size) * reader.n_channels, width)
            bags = scan.in_bag.dtype, scan.in_bag.shape
            agree = bags == (np.uint8, (len(scan.trees), len(known) // 8 + 1))
            require(agree and is_vector(scan.prior, "f", width), "a forest does not fit its examples")
    require(scanner._n_features_out == n_features, "the windows do not fit the output")
