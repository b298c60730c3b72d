"""The stages of a boosted fit, planned on one worker from the targets, weights, groups and times."""

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState

from weald._base.dataset import Dataset
from weald._base.ensemble import TreeEnsemble
from weald._base.ties import find_ties
from weald._columns.encoding import encode_column
from weald._columns.inputs import check_weights
from weald._engine.binning import SAMPLED_ROWS
from weald._engine.boosting import BoostedRows, padded_to_lanes
from weald._engine.buffers import Array
from weald._engine.samples import spread_rows
from weald._engine.targets import Targets
from weald._kernels.boosting.losses import LossState
from weald.boosting.estimators import BaseBoostedTrees
from weald.boosting.stages import Outline, Stage, plan_stages
from weald.boosting.training import Folds
from weald.dask.cluster import Payload
from weald.dask.partitions import Part, joined_parts
from weald.dask.reading import TiedBy, group_hashes, targets_of

_FEWEST_GROUPS = 5


def without_columns(model: BaseBoostedTrees, tied_by: TiedBy, part: Part, first_row: int) -> Part:
    """Classes, groups and any column of times become numbers."""
    groups, time = tied_by.cells(part)
    if isinstance(tied_by.time, int) and model.inputs_.columns:
        time = encode_column(model.inputs_.columns[tied_by.time], time)
    return Part(
        np.empty((len(part.y), 0), np.float32),
        np.array(targets_of(model, part.y).values[:, 0]),
        None if part.weights is None else np.array(part.weights),
        None if groups is None else group_hashes(groups, first_row),
        None if time is None else np.array(time),
    )


class StageRows(NamedTuple):
    """By row of a stage. They stay on the cluster."""

    positions: Array | None  # in the table; None if the stage has all rows
    targets: Array
    weights: Array | None
    held_out_weights: Array | None
    folds: Array | None

    def of_partition(self, first: int, last: int) -> Array | None:
        """Which of the table's rows between two places it has, counted from the first."""
        if self.positions is None:
            return None
        return self.positions[slice(*self.positions.searchsorted([first, last]))] - first

    def of_block(self, first: int, last: int) -> tuple[Array, BoostedRows]:
        """The targets as the kernels take them, and the rows."""
        folds = np.empty(0, np.int8) if self.folds is None else self.folds[first:last]
        held_out = np.flatnonzero(folds < 2)
        weights = np.ones(last - first, np.uint8) if self.weights is None else self.weights[first:last].copy()
        own = (
            np.ones(len(held_out))
            if self.held_out_weights is None
            else self.held_out_weights[first + held_out]
        )
        return padded_to_lanes(self.targets[first:last]), BoostedRows(weights, held_out, own, folds[held_out])


@dataclass(frozen=True)
class StagePlan:
    """What the client gets of a stage. Its datasets have no columns yet."""

    outline: Outline
    is_seen: Array  # by row of the outline's sample: not held out
    scored: Dataset | None
    starts: Array  # of the partitions, among the stage's rows
    loss: LossState  # without rows
    starting_values: Array
    ensemble: TreeEnsemble  # without trees


class Plan(NamedTuple):
    stages: list[StagePlan]
    rows: list[StageRows]
    random: RandomState  # as the planning has left it


def make_plan(job: Payload, *parts: Part) -> Plan:
    model, starts, random = job.content
    random, data = copy.deepcopy(random), _dataset(model, joined_parts(parts))
    is_automatic = model.n_estimators == "auto"
    if is_automatic and data.holdout.n_units < _FEWEST_GROUPS:
        raise ValueError(
            f"A fit from partitions holds out two groups or more, so it needs {_FEWEST_GROUPS}, but has "
            f"{data.holdout.n_units}. Pass groups=False, or a number as n_estimators."
        )
    stages = plan_stages(data, random) if is_automatic else [Stage(data, Folds.none(len(data)), None)]
    planned = [_planned(model, stage, starts) for stage in stages]
    return Plan([each for each, _ in planned], [rows for _, rows in planned], random)


def _dataset(model: Any, part: Part) -> Dataset:
    if hasattr(model, "classes_"):
        targets = Targets.classes(part.y, len(model.classes_))
    else:
        model.loss_function.check_targets(part.y)
        targets = Targets.numbers(part.y)
    groups, time = (False if each is None else each for each in (part.groups, part.time))
    ties = find_ties(part.X, part.X, [], targets, groups, time, looks_for_copies=False)
    labels = model.classes_[part.y] if getattr(model, "class_weight", None) is not None else part.y
    weights = check_weights(part.weights, len(part.y))
    return model.weighted_dataset(part.X, labels, targets, weights, ties).without_weightless_rows()


def _planned(model: BaseBoostedTrees, stage: Stage, starts: Array) -> tuple[StagePlan, StageRows]:
    data, loss, holds_out = stage.data, model.loss_function, any(stage.folds.held_out)
    assert data.positions is not None
    state, sampled = loss.kernel_state(data), stage.folds.by_row[spread_rows(len(data), SAMPLED_ROWS)]
    plan = StagePlan(
        outline=Outline.of(data),
        is_seen=sampled >= 2,
        scored=stage.scored,
        starts=data.positions.searchsorted(starts),
        loss=state._replace(targets=np.empty(0)),
        starting_values=loss.starting_values(data),
        ensemble=loss.ensemble([], 1, data),
    )
    are_even = data.weights is None and (not holds_out or data.holdout.is_predictable.all())
    rows = StageRows(
        positions=None if len(data) == starts[-1] else data.positions,
        targets=data.labels.astype(np.min_scalar_type(data.n_classes)) if data.n_classes else state.targets,
        weights=None if data.weights is None else data.mean_one_weights,
        held_out_weights=data.held_out_weights if holds_out and not are_even else None,
        folds=stage.folds.by_row if holds_out else None,
    )
    return plan, rows
