"""The deep forest classifier, with the papers' settings of it, and the regressor."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from time import monotonic
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.random import RandomState
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.utils import check_random_state

from weald._base.constraints import CONSTRAINTS, Constraints
from weald._base.dataset import Dataset
from weald._base.decisions import DECISION
from weald._base.losses import LOG_LOSS, SQUARED_ERROR, Loss
from weald._base.parameters import CLASS_WEIGHT, ClassWeight, Seed, all_or_nothing, check_parameters
from weald._base.ties import Tie
from weald._base.validated import ValidatedClassifier, ValidatedEstimator
from weald._columns.features.word_scores import Words
from weald._columns.inputs import ByRow, TableLike
from weald._engine import budget
from weald._engine.buffers import Array, Matrix
from weald._engine.progress import progress_bar
from weald._engine.samples import draw_seeds
from weald._rules import (
    ARRAY_LIKE,
    BOOLEAN,
    CALLABLE,
    INTEGERS,
    NONE,
    Rule,
    array,
    instance,
    integer,
    list_of,
    number,
    one_of,
)
from weald._saving import Field, require
from weald.boosting.intervals import IntervalRegressor
from weald.boosting.outliers import with_tame_targets
from weald.cascade.defaults import Defaults, count_leaf_rows, count_levels, count_trees, make_member
from weald.cascade.growing import Stopping, affordable_rows, grow_levels
from weald.cascade.levels import ForwardPass, Level
from weald.cascade.members.base import Member
from weald.cascade.screening import WEIGHT_FUNCTIONS, WeightFunction
from weald.cascade.training import LevelParameters, TrainingState
from weald.forest.base import CLASSIFIER_CRITERIA, REGRESSOR_CRITERIA

if TYPE_CHECKING:
    import pandas as pd

Members = Sequence[str | BaseEstimator]
MEMBER_LIST = Rule("a non-empty list", lambda value: isinstance(value, list | tuple) and len(value) > 0)
CASCADE_RULES = {
    "members": MEMBER_LIST | one_of("auto"),
    "min_samples_leaf": integer(1) | one_of("auto"),
    "blend": BOOLEAN,
    "n_trees": integer(1) | one_of("auto"),
    "cv": integer(2) | NONE,
    "max_levels": integer(1) | one_of("auto"),
    "patience": integer(1) | NONE,
    "nested_scores": BOOLEAN | one_of("auto"),
    "time_limit": number("(0.0, inf]") | NONE,
    "monotonic_cst": CONSTRAINTS,
    "made_features": BOOLEAN,
    "text_features": ARRAY_LIKE | NONE,
    "effort": one_of("low", "medium", "high"),
}
_CELLS_A_BLOCK = 2**23  # bounds what prediction holds beside X and the result
_ROW_RULES = {
    "screening": number("(0.0, 1.0]") | one_of("auto") | NONE,
    "screening_error": number("(0.0, 1.0)"),
    "keep_mistakes": BOOLEAN,
    "max_growth": number("[1.0, inf)"),
    "row_weights": one_of(*WEIGHT_FUNCTIONS) | CALLABLE | NONE,
    "weight_strategy": one_of("split", "draw"),
    "exit_threshold": number("(0.0, 1.0]") | NONE,
}
# Spelt out in full, so that a change of the defaults leaves the papers' models as they are.
_GCFOREST = {
    "members": ("random", "random", "completely_random", "completely_random"),
    "blend": False,
    "n_trees": 100,
    "criterion": "gini",
    "min_samples_leaf": 1,
    "cv": 3,
    "max_levels": 20,
    "patience": 2,
    "screening": None,
    "row_weights": None,
    "made_features": False,
}
PRESETS: dict[str, dict[str, Any]] = {
    "gcforest": _GCFOREST,
    "screening": _GCFOREST | {"screening": "auto"},
    "awdf": _GCFOREST | {"row_weights": "1-sqrt(p)", "weight_strategy": "split"},
}


def _up_to_last_weighted(levels: list[Level]) -> list[Level]:
    return levels[: max(depth for depth, level in enumerate(levels, 1) if level.weight)]


@dataclass(eq=False, repr=False, kw_only=True)
class BaseDeepForest(ValidatedEstimator):
    effort: str = "medium"
    members: str | Members | Sequence[Members] = "auto"
    blend: bool = True
    n_trees: int | str = "auto"
    criterion: str
    min_samples_leaf: int | str = "auto"
    cv: int | None = None
    max_levels: int | str = "auto"
    patience: int | None = None
    nested_scores: bool | str = "auto"
    time_limit: float | None = None
    monotonic_cst: Constraints = None
    made_features: bool = True
    categorical_features: ArrayLike | None = None
    text_features: ArrayLike | None = None
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    _rules: ClassVar[dict[str, Rule]]
    _loss: ClassVar[Loss]
    saved_fields: ClassVar = {
        "levels": Field("_levels", list_of(instance(Level))),
        "level_scores": Field("level_scores_", array("f", finite=False)),
        "level_rows": Field("level_rows_", INTEGERS),
    }

    def check_fields(self) -> None:
        super().check_fields()
        n_grown = len(self.level_scores_)
        require(len(self._levels) <= n_grown == len(self.level_rows_), "levels and scores disagree")
        for level, n_passed_on in zip(self._levels, self._n_passed_on(), strict=True):
            level.check_shape(self.n_features_in_ + n_passed_on, self.width)
        require(self._levels[0].weight == 1, "the first level has a bad weight")

    @all_or_nothing
    def fit(
        self, X: TableLike, y: ArrayLike, sample_weight: ByRow = None, groups: Tie = None, time: Tie = None
    ) -> Self:
        """`groups` and `time` say which rows are held out together, for predictions and scores alike.

        Each is a column's name or a value for each row. None looks for such a column, and False does not.
        """
        check_parameters(self, self._rules)
        deadline = monotonic() + (math.inf if self.time_limit is None else self.time_limit)
        given, ties = self._learn_dataset(X, y, sample_weight, groups, time)
        ties.warn()
        self.goal(given)
        random = check_random_state(self.random_state)
        apart = RandomState(draw_seeds(random, 1)[0])  # how levels are checked changes no tree
        with (
            progress_bar("Fitting", 1, bool(self.verbose), in_percent=True) as advance,
            budget.spending(budget.Budget(deadline, advance)),
        ):
            data = with_tame_targets(affordable_rows(given), apart, self.n_jobs)
            state = TrainingState(data, self._level_parameters(data), random)
            stopping = self._stopping(state.parameters)
            scores, held_out = grow_levels(state, stopping, bool(self.nested_scores), apart)
            if not given.n_classes:
                self.never_negative_ = given.targets.values.min(axis=0) >= 0
            self.validate(given, ties, held_out)
        if stopping.is_automatic and state.parameters.members is None:
            state.levels = _up_to_last_weighted(state.levels)
        self._levels, self.level_rows_ = state.levels, np.array(state.n_rows)
        self.level_scores_ = np.array(scores)
        self._describe_members()
        return self

    @property
    def n_levels_(self) -> int:
        return len(self.members_)

    @property
    def members_(self) -> list[list[Member]]:
        self._check_fitted()
        return [list(level.members) for level in self._levels]

    @property
    def leaderboard_(self) -> "pd.DataFrame":
        import pandas as pd

        self._check_fitted()
        rows = [
            (depth, *facts)
            for depth, level in enumerate(self._levels, 1)
            for facts in zip(level.names, level.scores, level.member_weights, level.seconds, strict=True)
        ]
        return pd.DataFrame(rows, columns=["level", "member", "score", "weight", "seconds"])

    @property
    def feature_importances_(self) -> Array:
        """The mean of those of the first level's members that have any, by their weights."""
        self._check_fitted()
        first = self._levels[0]
        weighted = [
            (weight + 1e-6) * importances
            for member, weight in zip(first.members, first.member_weights, strict=True)
            if (importances := getattr(member, "feature_importances_", None)) is not None
        ]
        if not weighted:
            raise AttributeError("No member of the first level has feature_importances_, as trees do.")
        return np.sum(weighted, axis=0) / (np.sum(weighted) or 1.0)

    def _n_passed_on(self) -> list[int]:
        """For each level, the number of columns that it gets from the level before."""
        return [0, *(len(level.members) * self.width for level in self._levels[:-1])]

    def _describe_members(self) -> None:
        """Members learn from numbers. This tells them the user's columns and classes, to predict alone."""
        target = "classes_" if hasattr(self, "classes_") else "n_outputs_"
        for level, n_passed_on in zip(self._levels, self._n_passed_on(), strict=True):
            inputs = self.inputs_.with_numbers(n_passed_on) if n_passed_on else self.inputs_
            for member in level.members:
                member.inputs_, member.n_features_in_ = inputs, self.n_features_in_ + n_passed_on
                setattr(member, target, getattr(self, target))
                if not n_passed_on:
                    member.copy_columns_from(self)
                    member.row_fingerprints_ = self.row_fingerprints_

    def _stopping(self, parameters: LevelParameters) -> Stopping:
        if isinstance(self.max_levels, str):
            n_levels = max(len(parameters.members or ()), count_levels(parameters.defaults))
            return Stopping(n_levels, self.patience, is_automatic=True)
        return Stopping(self.max_levels, self.patience)

    def _level_parameters(self, data: Dataset) -> LevelParameters:
        defaults = Defaults(
            loss=self._loss,
            n_trees=count_trees(len(data)) if isinstance(self.n_trees, str) else self.n_trees,
            criterion=self.criterion,
            min_samples_leaf=count_leaf_rows(data)
            if isinstance(self.min_samples_leaf, str)
            else self.min_samples_leaf,
            n_rows=len(data),
            n_columns=data.X.shape[1],
            n_outputs=len(self._loss.starting_values(data)),
            made_features=bool(self.made_features),
            effort=self.effort,
        )
        members = None
        if not isinstance(self.members, str):
            by_level = all(map(MEMBER_LIST.allows, self.members))
            members = [list(level) for level in self.members] if by_level else [list(self.members)]
            for member in (each for level in members for each in level):
                make_member(member, defaults)  # so that a wrong one is refused before any level is grown
        return LevelParameters(
            members=members, defaults=defaults, cv=self.cv, n_jobs=self.n_jobs, blend=bool(self.blend)
        )

    def _stages(self, X: Matrix, words: Words, levels: list[Level], n_jobs: int | None) -> Iterator[Array]:
        forward = ForwardPass(X, words, n_jobs)
        return (forward.through(level, level is levels[-1]) for level in levels)

    def _staged_predictions(self, X: TableLike) -> Iterator[Array]:
        return (
            predictions.copy()
            for predictions in self._stages(*self._prepare_rows(X), self._levels, self.n_jobs)
        )

    def predict_rows(self, X: Matrix, words: Words, n_jobs: int | None) -> Array:
        levels, n_rows = _up_to_last_weighted(self._levels), X.shape[0]
        n_stored = X.shape[1] if isinstance(X, np.ndarray) else X.nnz // n_rows
        step = max(_CELLS_A_BLOCK // (n_stored + self.width * len(self._levels[0].members)), 1)
        if n_rows <= step:
            return deque(self._stages(X, words, levels, n_jobs), 1)[0]
        blocks = (slice(start, start + step) for start in range(0, n_rows, step))
        stages = (
            self._stages(X[rows], None if words is None else words[rows], levels, n_jobs) for rows in blocks
        )
        return np.concatenate([deque(each, 1)[0] for each in stages])


@dataclass(eq=False, repr=False, kw_only=True)
class DeepForestClassifier(BaseDeepForest, ValidatedClassifier, saved_as="deep_forest_classifier"):
    """Levels of members. Each sees the columns and the class probabilities of the level before.

    Parameters
    ----------
    effort : "low", "medium" or "high"
        "low" fits one member. "high" gives boosters and networks ten folds, and adds members while they help.
    members : "auto", list, or a list for each level
        "auto" chooses by the table's shape. A member is a name ("random", "extra", "completely_random",
        "wide", "wide_extra", "rotated", "discriminant", "kernel", "neural", "large_neural", "boosted",
        "shallow_boosted", "boosted_features", "large_boosted_features") or any classifier with
        `predict_proba`. One that is asked for and cannot take the table is an error.
    blend : bool
        Weigh and calibrate each level's members, and average the levels that help. Else the last level's
        mean predicts.
    n_trees : int or "auto"
        Of each forest given by name; with `cv`, for each fold. "auto" is 100, and down to 30 on large tables.
    criterion, min_samples_leaf
        Of each forest given by name. "auto" is one row, and more on large tables and in regression.
    cv : int or None
        Forests predict their training rows from this many folds, or with None out of bag.
    max_levels, patience
        Growth stops after `patience` levels without a better score, and the best depth is kept.
        With `patience=None` every level is kept. "auto" is up to two levels, or as many as `members`
        lists, of which those that do not help get no weight.
    nested_scores : bool or "auto"
        Check later levels with smaller cascades, on folds that those never see. False trusts the levels' own
        held-out predictions, as the papers do, which is quicker and can flatter them.
    time_limit : float or None
        Seconds within which the fit ends. Members shrink or are left out, and rows sampled, as it needs.
    monotonic_cst : array or dict of 1, -1 and 0, or None
        The prediction, or the second of two classes' probability, only rises or falls with these columns.
    made_features : bool
        Learn from the calendar parts of dates, from words, from target means and from ratios of numbers.
    text_features : names, indices, a mask or None
        The columns whose words are read. None guesses them.
    screening : float, "auto" or None
        Rows whose highest probability reaches this leave the cascade. "auto" lets the most confident rows
        go, as long as they err under `screening_error` times as often as the level does.
    keep_mistakes : bool
        Later levels go on learning from training rows that left with the wrong class.
    max_growth : float
        As rows leave, forests grow in proportion, up to this many times their size.
    row_weights : "1-p", "1-sqrt(p)", "1-p^2", "distance", callable or None
        A row's weight at the next level; p is its own class's probability. A callable gets the rows x
        classes probabilities and each row's place in `classes_`.
    weight_strategy : "split" or "draw"
        The weights enter the split criterion (the paper's strategy 2) or the bootstrap (strategy 1).
    exit_threshold : float or None
        Rows leave where 1 - weight reaches this, taking their predicted class for the true one.
    decision : a metric's name, a scorer, costs or None
        What `predict` aims at, with thresholds chosen on held-out predictions. Costs are a matrix of actual x
        predicted classes, or for two classes such as {"fn": 20, "fp": 1}. None names the likeliest class.
    class_weight, categorical_features, n_jobs, random_state, verbose
        As in `RandomForestClassifier`.

    Attributes
    ----------
    n_levels_ : the number of levels kept.
    members_ : for each of them, its fitted members.
    leaderboard_ : a frame of each member's level, name, held-out score, weight in its level, and seconds.
    feature_importances_ : the mean of the first level's trees and boosters, by their weights.
    positive_class_, threshold_ : of two classes, the one to be caught, and the probability that it needs.
    level_scores_, level_rows_ : the held-out accuracy and number of training rows of every level grown.
    validation_scores_, validation_score_ : every metric, and the accuracy, at the depth kept.
    validation_basis_ : what those are true of: "random_rows", "new_groups" or "later_rows".
    """

    criterion: str = "gini"
    screening: float | str | None = None
    screening_error: float = 1 / 3
    keep_mistakes: bool = True
    max_growth: float = 1.0
    row_weights: str | WeightFunction | None = "1-sqrt(p)"
    weight_strategy: str = "split"
    exit_threshold: float | None = None
    class_weight: ClassWeight = None
    decision: Any = None

    _rules: ClassVar = (
        CASCADE_RULES
        | CLASSIFIER_CRITERIA
        | _ROW_RULES
        | {"class_weight": CLASS_WEIGHT, "decision": DECISION}
    )
    _loss = LOG_LOSS

    @classmethod
    def as_published(cls, name: str, **parameters: Any) -> Self:
        """The model of a paper: "gcforest", "screening" or "awdf". Keywords go on to the constructor."""
        if name not in PRESETS:
            raise ValueError(
                f"There is no published model named {name!r}. The names are {', '.join(PRESETS)}."
            )
        return cls(**PRESETS[name] | parameters)

    def _level_parameters(self, data: Dataset) -> LevelParameters:
        if self.exit_threshold is not None and self.row_weights is None:
            raise ValueError("exit_threshold is a threshold on adaptive weights, so it needs row_weights.")
        if data.constraints is not None and (self.screening is not None or self.exit_threshold is not None):
            raise ValueError(
                "Rows that leave early would break monotonic_cst. Do without screening and exit_threshold."
            )
        return replace(super()._level_parameters(data), **{name: getattr(self, name) for name in _ROW_RULES})

    def staged_predict_proba(self, X: TableLike) -> Iterator[Array]:
        """What `predict_proba` would give with one level, two levels, and so on to `n_levels_`."""
        return self._staged_predictions(X)

    def staged_predict(self, X: TableLike) -> Iterator[Array]:
        return map(self.decide, self._staged_predictions(X))


@dataclass(eq=False, repr=False, kw_only=True)
class DeepForestRegressor(
    MultiOutputMixin, BaseDeepForest, IntervalRegressor, saved_as="deep_forest_regressor"
):
    """Levels of members. Each sees the columns and the predictions of the level before.

    Parameters and attributes are those of `DeepForestClassifier`, without screening and adaptive weights,
    which need class probabilities. Scores are R².
    """

    criterion: str = "squared_error"

    _rules: ClassVar = CASCADE_RULES | REGRESSOR_CRITERIA
    _loss = SQUARED_ERROR
    saved_fields: ClassVar = {
        "never_negative": Field("never_negative_", array("b")),
    }

    def check_fields(self) -> None:
        super().check_fields()
        require(len(self.never_negative_) == self.n_outputs_, "a regressor miscounts its outputs")

    def predict_rows(self, X: Matrix, words: Words, n_jobs: int | None) -> Array:
        return self._clipped(super().predict_rows(X, words, n_jobs))

    def staged_predict(self, X: TableLike) -> Iterator[Array]:
        """What `predict` would give with one level, two levels, and so on to `n_levels_`."""
        staged = map(self._clipped, self._staged_predictions(X))
        return (each[:, 0] if self.n_outputs_ == 1 else each for each in staged)
