"""Fitted trees, and how their leaves combine into a prediction."""

from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np

from weald._base.calibration import Calibration
from weald._caching import cached_property
from weald._engine.buffers import Array, Matrix, flat
from weald._engine.predict import (
    EVERY_ROW,
    count_masked,
    mean_values,
    predict_few,
    sum_values,
    used_columns_only,
    walk,
)
from weald._engine.statistics import tree_importances
from weald._engine.tree_arrays import split_gains
from weald._engine.trees import Trees
from weald._kernels.probabilities import to_probabilities
from weald._kernels.sinks import WeightedSums, weigh_few
from weald._rules import FLOATS, NONE, array, instance, integer, list_of, one_of
from weald._saving import Field, Saveable, require

_SOFT_VOTES = np.empty(0, np.int32)


def softmax(scores: Array) -> Array:
    """Of each row, in place. SciPy's checks take longer than a booster does on one row."""
    scores -= np.maximum.reduce(scores, axis=1, keepdims=True)
    np.exp(scores, out=scores)
    scores /= np.add.reduce(scores, axis=1, keepdims=True)
    return scores


def leading_classes(trees: Trees) -> Array:
    """The vote of each leaf that holds several classes."""
    return trees.values.argmax(axis=1).astype(np.int32)


def weighted_sums(
    trees: Trees, X: Matrix, weights: Array, n_jobs: int | None, row_mask: Array, choices: Array = _SOFT_VOTES
) -> Array:
    """Rows x classes. Given `leading_classes`, a mixed leaf casts one vote; otherwise it splits its vote."""
    totals = np.zeros((X.shape[0], trees.value_width))
    sink = WeightedSums(totals.reshape(-1), flat(weights, np.float64), choices)
    walk(*used_columns_only(trees, X), sink, n_jobs, row_mask)
    return totals


@dataclass(frozen=True, eq=False)
class TreeEnsemble(Saveable, saved_as="tree_ensemble"):
    """Predicts `link(base_score + scale * sum of the leaves' values / n_averaged)`.

    The link is "identity", "log", "softmax", "logit" (of the second of two classes) or a calibration.
    With `weights` the trees vote for classes instead: softly under a calibration, and with one vote a leaf
    under "softmax".
    """

    outputs: list[Trees]  # side by side: a forest has one entry, a booster one for each score
    n_averaged: int = 1
    weights: Array | None = None  # trees x classes
    scale: Array | None = None
    base_score: Array | None = None
    link: str | Calibration = "identity"

    saved_fields: ClassVar = {
        "outputs": Field("outputs", list_of(instance(Trees))),
        "n_averaged": Field("n_averaged", integer(1, 2**31)),
        "weights": Field("weights", array("f", 2) | NONE),
        "scale": Field("scale", FLOATS | NONE),
        "base_score": Field("base_score", FLOATS | NONE),
        "link": Field("link", one_of("identity", "log", "softmax", "logit") | instance(Calibration)),
    }

    @classmethod
    def mean_of(cls, trees: Trees) -> "TreeEnsemble":
        return cls([trees], len(trees))

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def check_fields(self) -> None:
        trees, n_scores = self.outputs[0], sum(each.value_width for each in self.outputs)
        require(all(each.n_features == trees.n_features for each in self.outputs), "trees of other columns")
        require(self.n_averaged <= max(map(len, self.outputs)), "an ensemble averages more trees than it has")
        sized = all(each is None or len(each) == n_scores for each in (self.scale, self.base_score))
        require(sized and (self.link != "logit" or n_scores == 1), "trees do not fit their outputs")
        if self.weights is not None:
            fit = self.weights.dtype == np.float64 and self.weights.shape == (len(self.trees), n_scores)
            require(
                fit and self.link not in ("identity", "log", "logit"), "the vote weights do not fit the trees"
            )
        if isinstance(self.link, Calibration):
            fit = self.weights is not None and self.weights.min() >= 0 and self.link.n_classes == n_scores
            require(fit, "the calibration does not fit the vote weights")

    def check_shape(self, n_columns: int, width: int) -> None:
        """For the part that holds a loaded ensemble."""
        own_width = 2 if self.link == "logit" else sum(each.value_width for each in self.outputs)
        fit = (self.outputs[0].n_features, own_width) == (n_columns, width)
        require(fit, "an ensemble does not fit its columns or outputs")

    @property
    def trees(self) -> Trees:
        """Those of a forest."""
        (trees,) = self.outputs
        return trees

    def predict(self, X: Matrix, n_jobs: int | None = None, row_mask: Array = EVERY_ROW) -> Array:
        """Rows x classes, or rows x outputs.

        With a `row_mask` from `out_of_bag_mask`, a forest predicts each row by the trees that left it out.
        Their mean is NaN where there is none.
        """
        if self.weights is not None:
            return self._vote(X, n_jobs, row_mask)
        if row_mask is not EVERY_ROW:
            with np.errstate(invalid="ignore"):
                counts = count_masked(row_mask, X.shape[0])
                return sum_values(self.trees, X, n_jobs, row_mask) / counts[:, None]
        if self._is_plain_mean:
            return mean_values(self.outputs[0], X, n_jobs)
        sums = [sum_values(trees, X, n_jobs) for trees in self.outputs]
        if self.link == "logit":
            raw = np.zeros((X.shape[0], 2))
            raw[:, 1:] = self._raw_scores(sums[0])
        else:
            raw = self._raw_scores(sums[0] if len(sums) == 1 else np.concatenate(sums, axis=1))
        if self.link == "log":
            return np.exp(raw)
        return raw if self.link == "identity" else softmax(raw)

    def _raw_scores(self, sums: Array) -> Array:
        raw = sums / self.n_averaged
        if self.scale is not None:
            raw *= self.scale
        if self.base_score is not None:
            raw += self.base_score
        return raw

    def feature_importances(self) -> Array:
        """The mean over a forest's trees of each column's part in their decrease of impurity."""
        trees = self.trees
        each = tree_importances(trees)[np.diff(trees.node_starts) > 1]
        if not len(each):
            return np.zeros(trees.n_features)
        importances = np.mean(each, axis=0)
        return importances / importances.sum()

    def without_stumps(self) -> "TreeEnsemble":
        """A booster's trees of a single leaf go into its base score. A class that is solved gets many."""
        outputs, constants = [], np.zeros(len(self.outputs))
        for output, trees in enumerate(self.outputs):
            is_stump = np.diff(trees.node_starts) == 1
            is_stump[: self.n_averaged] = False
            constants[output] = trees.values[trees.value_starts[:-1][is_stump]].sum()
            outputs.append(trees.chosen(~is_stump) if is_stump.any() else trees)
        return replace(self, outputs=outputs, base_score=self._raw_scores(constants))

    def gains(self) -> Array:
        """Each column's part in how much a booster's splits lowered its loss."""
        gains = np.sum([split_gains(trees) for trees in self.outputs], axis=0).clip(0)
        return gains / (gains.sum() or 1.0)

    @cached_property
    def _is_plain_mean(self) -> bool:
        untouched = self.scale is None and self.base_score is None and self.link == "identity"
        return untouched and [len(trees) for trees in self.outputs] == [self.n_averaged]

    @cached_property
    def _voting(self) -> tuple[Array, Array, Array, Array]:
        """What the kernels take: the weights, the leaves' votes and the calibration's two arrays."""
        assert self.weights is not None
        if isinstance(self.link, Calibration):
            return flat(self.weights), _SOFT_VOTES, *self.link.for_kernel
        return flat(self.weights), leading_classes(self.trees), np.empty(0), np.empty(0)

    def _vote(self, X: Matrix, n_jobs: int | None, row_mask: Array) -> Array:
        trees = self.outputs[0]
        if row_mask is EVERY_ROW and (found := predict_few(weigh_few, trees, X, self._voting)) is not None:
            return found
        weights, choices, *calibration = self._voting
        totals = weighted_sums(trees, X, weights, n_jobs, row_mask, choices)
        to_probabilities(totals.reshape(-1), trees.value_width, *calibration)
        return totals
