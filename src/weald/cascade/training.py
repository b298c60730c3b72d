"""A cascade in training, which grows level by level."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import RandomState
from sklearn.base import BaseEstimator

from weald._base.blending import fit_blend
from weald._base.dataset import Dataset
from weald._engine.buffers import Array
from weald.cascade import screening
from weald.cascade.cross_fitting import cross_fit_members
from weald.cascade.defaults import Defaults, auto_members, further_members, make_member, member_name
from weald.cascade.levels import Level
from weald.cascade.members.base import require_suitable
from weald.cascade.screening import WeightFunction


@dataclass(frozen=True, kw_only=True)
class LevelParameters:
    """How levels are made. The estimators describe each parameter."""

    members: list[list[str | BaseEstimator]] | None  # the last list serves all deeper levels. None is "auto"
    defaults: Defaults
    cv: int | None
    n_jobs: int | None
    blend: bool
    size: float = 1.0  # of each member's work, for a smaller cascade that checks the real one
    most_members: int | None = None  # of the default's, for the same
    screening: float | str | None = None
    screening_error: float = 1 / 3
    keep_mistakes: bool = True
    max_growth: float = 1.0
    row_weights: str | WeightFunction | None = None
    weight_strategy: str = "split"
    exit_threshold: float | None = None


class TrainingState:
    """A cascade in training. `predictions` is to the training rows what a `ForwardPass`'s is to new ones.

    A row that has left keeps its prediction even if later levels go on learning from it. Otherwise keeping
    only the wrong ones would tell those levels their labels.
    """

    def __init__(self, data: Dataset, parameters: LevelParameters, random: RandomState) -> None:
        self.data, self.parameters, self._random = data, parameters, random
        self.levels: list[Level] = []
        self.members: list[list[str | BaseEstimator]] = []  # as each level's were asked for
        self.n_rows: list[int] = []
        self.by_member: Array  # the last level's held-out predictions for the rows that it learned from
        self.predictions = np.empty((len(data), data.targets.width))
        self._rows = np.arange(len(data))  # that the next level learns from
        self._undecided = np.ones(len(data), bool)  # of those
        self._last: tuple[Array, Array]  # the last level's predictions for them, by member and combined

    @property
    def has_rows(self) -> bool:
        return bool(self._undecided.any())

    def add_level(self) -> Level:
        data = self._next_data()
        level, by_member, given = self._fit_level(data)
        self.by_member, own = by_member, level.combine(by_member)
        open_rows = self._rows[self._undecided]
        self.predictions[open_rows] = level.revise(self.predictions[open_rows], own[self._undecided])
        level.early_exit = self._early_exit(data, own)
        if level.early_exit is not None:
            exits = level.early_exit.exits(own)
            kept = screening.rows_to_keep(
                own, data.labels, exits | ~self._undecided, self.parameters.keep_mistakes
            )
            self._rows, self._undecided = self._rows[kept], (self._undecided & ~exits)[kept]
            by_member, own = by_member[:, kept], own[kept]
        self._last = by_member, own
        self.levels.append(level)
        self.members.append(given)
        self.n_rows.append(len(data))
        return level

    def _next_data(self) -> Dataset:
        if not self.levels:
            return replace(self.data)  # a copy, so that what it caches is freed with the level
        (by_member, own), parameters = self._last, self.parameters
        data = self.data if len(self._rows) == len(self.data) else self.data.take(self._rows)
        data = replace(data, words=None).with_columns(self.levels[-1].as_columns(by_member))
        if parameters.row_weights is None:
            return data
        weights = screening.adaptive_weights(parameters.row_weights, own, data.labels)
        return screening.with_adaptive_weights(data, weights, parameters.weight_strategy)

    def _members_for(self, data: Dataset) -> list[str | BaseEstimator]:
        listed, depth = self.parameters.members, len(self.levels)
        if listed is None:
            return list(auto_members(self.parameters.defaults, depth, data))
        return listed[min(depth, len(listed) - 1)]

    def _fit_level(self, data: Dataset) -> tuple[Level, Array, list[str | BaseEstimator]]:
        """Also the members' held-out predictions, and the members as they were asked for."""
        parameters, defaults = self.parameters, self.parameters.defaults
        given = self._members_for(data)
        n_needed = len(given)
        if parameters.members is None and not self.levels:
            given = [*given, *further_members(defaults, data)][: parameters.most_members]
        growth = min(len(self.data) / len(data), parameters.max_growth)
        members = [make_member(each, defaults).miniature(parameters.size).resized(growth) for each in given]
        names = list(map(member_name, given))
        table = "this table with the predictions of the level before" if self.levels else "this table"
        for member, name in zip(members, names, strict=True):
            require_suitable(member, name, data, table)
            member.cv = parameters.cv or member.cv
        by_member, seconds = cross_fit_members(
            data, members, n_needed, self._random, parameters.n_jobs, may_skip=parameters.size == 1
        )
        scores, count = np.array([defaults.loss.score(data, each) for each in by_member]), len(by_member)
        level = Level(members=members[:count], names=names[:count], scores=scores, seconds=seconds)
        if not data.n_classes:
            level.centre, level.scale = data.prior, data.target_range
        if parameters.blend:
            level.blend, level.weight = fit_blend(data, by_member), 1 / (len(self.levels) + 1)
        return level, by_member, given[:count]

    def _early_exit(self, data: Dataset, own: Array) -> screening.EarlyExit | None:
        parameters, undecided = self.parameters, self._undecided
        if parameters.screening is None and parameters.exit_threshold is None:
            return None
        if parameters.screening == "auto":
            weights = None if data.weights is None else data.weights[undecided]
            labels, ratio = data.labels[undecided], parameters.screening_error
            confidence = screening.automatic_confidence(own[undecided], labels, weights, ratio)
        else:
            confidence = np.inf if parameters.screening is None else float(parameters.screening)
        if parameters.exit_threshold is None:
            return screening.EarlyExit(confidence)
        return screening.EarlyExit(confidence, parameters.row_weights, float(parameters.exit_threshold))
