"""A fitted level, and the forward pass of new rows through the levels."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from weald._base.blending import Blend
from weald._base.dataset import append_columns, by_rows
from weald._columns.features.word_scores import Words
from weald._engine.buffers import LARGEST_FLOAT32, Array, Matrix
from weald._rules import FLOATS, NONE, array, instance, list_of, number
from weald._saving import Field, Saveable, require
from weald.cascade.members.base import Member
from weald.cascade.screening import EarlyExit


@dataclass(eq=False, kw_only=True)
class Level(Saveable, saved_as="level"):
    """`by_member` is always members x rows x classes (or outputs)."""

    members: list[Member]
    names: list[str]  # by member, like the next two
    scores: Array  # of its held-out predictions
    seconds: Array
    blend: Blend | None = None  # None for the plain mean
    weight: float = 1.0  # in the cascade's prediction so far; the rest stays with the levels before
    early_exit: EarlyExit | None = None
    centre: Array | None = None  # a regressor passes predictions on scaled, or float32 could merge them
    scale: Array | None = None

    saved_fields: ClassVar = {
        "members": Field("members", list_of(instance(Member))),
        "member_names": Field("names", list_of(instance(str))),
        "member_scores": Field("scores", array("f", finite=False)),
        "member_seconds": Field("seconds", array("f", finite=False)),
        "blend": Field("blend", instance(Blend) | NONE),
        "weight": Field("weight", number("[0.0, 1.0]")),
        "early_exit": Field("early_exit", instance(EarlyExit) | NONE),
        "centre": Field("centre", FLOATS | NONE),
        "scale": Field("scale", FLOATS | NONE),
    }

    def check_shape(self, n_columns: int, width: int) -> None:
        by_member = self.names, self.scores, self.seconds, self.member_weights
        require(all(len(each) == len(self.members) for each in by_member), "a level miscounts its members")
        fit = all((member.n_features_in_, member.width) == (n_columns, width) for member in self.members)
        require(fit, "a level does not fit its columns or outputs")
        if self.blend and self.blend.calibration:
            require(self.blend.calibration.n_classes == width, "a calibration does not fit its classes")
        if self.centre is not None:
            require(self.scale is not None and len(self.centre) == len(self.scale) == width, "a bad scale")

    @property
    def member_weights(self) -> Array:
        return np.full(len(self.members), 1 / len(self.members)) if self.blend is None else self.blend.weights

    def combine(self, by_member: Array) -> Array:
        """The level's own prediction."""
        if self.blend is not None:
            return self.blend.apply(by_member)
        return sum(by_member[1:], by_member[0]) / len(by_member)

    def revise(self, so_far: Array, own: Array) -> Array:
        """The cascade's predictions after this level."""
        return own if self.weight == 1 else so_far + self.weight * (own - so_far)

    def as_columns(self, by_member: Array) -> Array:
        """What the next level sees beside the user's columns."""
        if self.centre is not None:
            by_member = ((by_member - self.centre) / self.scale).clip(-LARGEST_FLOAT32, LARGEST_FLOAT32)
        return np.concatenate(by_member, axis=1, dtype=np.float32)


class ForwardPass:
    """Rows on their way down a cascade. `predictions` holds each one's so far."""

    predictions: Array

    def __init__(self, X: Matrix, words: Words = None, n_jobs: int | None = None) -> None:
        """Only the first level reads the words."""
        self._X, self._words, self._n_jobs = by_rows(X), words, n_jobs
        self.rows = np.arange(X.shape[0])  # that have not left
        self.last: tuple[Level, Array, Array] | None = None  # a level, and its predictions for them

    def through(self, level: Level, is_last: bool = False) -> Array:
        """Take the rows through the next level. The array returned is reused by the next call.

        Members without weight serve only the level after theirs, so the last level does not ask them.
        """
        X, words = (self._X, self._words) if self.last is None else (self._next_table(*self.last), None)
        if len(self.rows):
            asked = [
                member.predict_rows(X, words, self._n_jobs)
                if weight or not is_last
                else np.zeros((len(self.rows), member.width))
                for member, weight in zip(level.members, level.member_weights, strict=True)
            ]
            self.past(level, np.array(asked))
        return self.predictions

    def past(self, level: Level, by_member: Array) -> None:
        """Go on as if the level's members had predicted this."""
        own = level.combine(by_member)
        if self.last is None:
            self.predictions = own.copy()
        else:
            self.predictions[self.rows] = level.revise(self.predictions[self.rows], own)
        self.last = level, by_member, own

    def _next_table(self, level: Level, by_member: Array, own: Array) -> Matrix:
        if not len(self.rows):
            return self._X
        if level.early_exit is not None:
            stays = ~level.early_exit.exits(own)
            self._X, self.rows, by_member = self._X[stays], self.rows[stays], by_member[:, stays]
        return append_columns(self._X, level.as_columns(by_member))
