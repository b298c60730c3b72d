"""Features that are fitted to the target or chosen by it, for models that each leave some rows out.

Nothing in a model's table owes anything to the targets of the rows that it leaves out, and no row's features
owe anything to its own target. New rows get their features from all rows that any model saw.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.random import RandomState

from weald._base.dataset import Dataset
from weald._caching import cached_property
from weald._columns.features.means import CategoryCombinations, Combination, TargetMeans
from weald._columns.features.ratios import Ratio, Ratios
from weald._columns.features.word_scores import Words, WordScores, fit_word_scores
from weald._columns.inputs import Inputs
from weald._engine.buffers import Array, Matrix, as_float32
from weald._rules import NONE, instance
from weald._saving import Field, Saveable, require

_INNER_FOLDS = 5
_MOST_MEANS, MOST_WORD_SCORES = 4, 32  # outputs


@dataclass(frozen=True, eq=False)
class MadeFeatures(Saveable, saved_as="made_features"):
    word_scores: WordScores | None = None
    means: TargetMeans | None = None
    ratios: Ratios | None = None

    saved_fields: ClassVar = {
        "word_scores": Field("word_scores", instance(WordScores) | NONE),
        "target_means": Field("means", instance(TargetMeans) | NONE),
        "ratios": Field("ratios", instance(Ratios) | NONE),
    }

    def check_columns(self, n_columns: int, inputs: Inputs) -> None:
        require(inputs.text_columns or not self.word_scores, "word scores without a column of text")
        for part in self._of_columns:
            part.check_columns(n_columns)

    def __len__(self) -> int:
        return len(self.word_scores or ()) + sum(map(len, self._of_columns))

    @property
    def _of_columns(self) -> list[TargetMeans | Ratios]:
        parts: list[TargetMeans | Ratios | None] = [self.means, self.ratios]
        return [part for part in parts if part is not None]

    def sources(self, text_columns: Sequence[int]) -> list[Sequence[int]]:
        """For each feature, the columns that it is made of."""
        found = [own[own >= 0] for part in self._of_columns for own in part.sources]
        return [text_columns] * len(self.word_scores or ()) + found

    @cached_property
    def _layout(self) -> tuple[list[tuple[TargetMeans | Ratios, int]], int]:
        """Those parts with the place of their first feature, and the number of all features."""
        firsts = np.cumsum([len(self.word_scores or ()), *map(len, self._of_columns)]).tolist()
        return list(zip(self._of_columns, firsts, strict=False)), firsts[-1]

    def append(self, X: Matrix, words: Words) -> Matrix:
        """A new table, in float32 and by rows; but X itself if there are no features."""
        (parts, count), (n_rows, n_columns) = self._layout, X.shape
        if not count:
            return X
        table = np.empty((n_rows, n_columns + count), np.float32)
        table[:, :n_columns] = as_float32(X)
        if self.word_scores is not None:
            table[:, n_columns : n_columns + len(self.word_scores)] = self.word_scores.apply(words)
        for part, first in parts:
            part.fill(table, n_columns + first)
        return table


def summarised_targets(data: Dataset, most: int) -> Array:
    """Rows x at most so many outputs: centred, of variance 1 together. Many classes are mixed at random."""
    targets = data.scaled_targets[:, 1:] if data.n_classes == 2 else data.scaled_targets
    if targets.shape[1] > most:
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (targets.shape[1], most))
        targets = np.einsum("rc,co->ro", targets, signs)
    return targets / (np.sqrt(np.mean(targets**2)) or 1.0)


@dataclass
class FeatureSelection:
    """What one model gets, beside the word scores."""

    combinations: list[Combination] = field(default_factory=list)
    ratios: list[Ratio] = field(default_factory=list)


@dataclass(frozen=True)
class FoldFeatures:
    features: MadeFeatures  # those that any model has
    places: list[Array]  # for each model, of its own among them
    columns: Callable[[int], Array]  # gives a model's own for the training rows
    replaced: list[int]  # the table's columns that they stand in for


class FeatureMaker:
    """For models that each learn from the rows of one of the `seen` masks."""

    def __init__(
        self, data: Dataset, seen: Sequence[Array], encoded_columns: Sequence[int], random: RandomState
    ) -> None:
        """`encoded_columns` are the columns whose values may get target means."""
        self.data, self.seen, self._any_seen = data, seen, np.any(seen, axis=0)
        self.targets = summarised_targets(data, _MOST_MEANS)
        self.cells = CategoryCombinations(data.X, encoded_columns, self.targets, data.mean_one_weights)
        needs_folds = len(encoded_columns) or data.words is not None
        self.inner = [data.holdout.folds(_INNER_FOLDS, random) for _ in seen] if needs_folds else []
        self._word_scores, self._scores = self._fit_words()

    def _fit_words(self) -> tuple[WordScores | None, list[Array]]:
        """Where the models' folds serve as inner ones too, half of the ridge regressions coincide."""
        data, none = self.data, (None, [np.empty((len(self.data), 0), np.float32)] * len(self.seen))
        if data.words is None:
            return none
        inner = np.argmin(self.seen, axis=0) if len(self.seen) > 2 else self.inner[0]
        masks = [[seen & (inner != fold) for fold in range(inner.max() + 1)] + [seen] for seen in self.seen]
        distinct = {mask.tobytes(): mask for own in [[self._any_seen], *masks] for mask in own}
        weights = np.column_stack(list(distinct.values())) * data.mean_one_weights[:, None]
        if (
            fitted := fit_word_scores(data.words, summarised_targets(data, MOST_WORD_SCORES), weights)
        ) is None:
            return none
        numbers, by_model = {key: number for number, key in enumerate(distinct)}, []
        for own, seen in zip(masks, self.seen, strict=True):
            of_fold = np.array([numbers[mask.tobytes()] for mask in own])
            by_model.append(fitted[1][of_fold[np.where(seen, inner, -1)], np.arange(len(data))])
        return fitted[0], by_model

    def columns(self, model: int, choice: FeatureSelection) -> Array:
        """Rows x the features of that model, in the order of `MadeFeatures`."""
        means = [
            self.cells.cross_fitted(each, self.seen[model], self.inner[model]) for each in choice.combinations
        ]
        ratios = [Ratios(np.array(choice.ratios)).apply(self.data.X).T] if choice.ratios else []
        return np.concatenate([self._scores[model].T, *means, *ratios], dtype=np.float32).T

    def fit(self, choices: Sequence[FeatureSelection], replaced: Sequence[int] = ()) -> FoldFeatures:
        every = FeatureSelection(
            list(dict.fromkeys(each for choice in choices for each in choice.combinations)),
            list(dict.fromkeys(each for choice in choices for each in choice.ratios)),
        )
        means = self.cells.fit(every.combinations, self._any_seen) if every.combinations else None
        features = MadeFeatures(
            self._word_scores, means, Ratios(np.array(every.ratios)) if every.ratios else None
        )
        n_scores, width = len(self._word_scores or ()), self.targets.shape[1] + 1
        first_ratio, places = n_scores + width * len(every.combinations), []
        for choice in choices:
            firsts = [n_scores + width * every.combinations.index(each) for each in choice.combinations]
            of_means = [first + statistic for first in firsts for statistic in range(width)]
            of_ratios = [first_ratio + every.ratios.index(each) for each in choice.ratios]
            places.append(np.array([*range(n_scores), *of_means, *of_ratios], np.intp))
        return FoldFeatures(
            features, places, lambda model: self.columns(model, choices[model]), list(replaced)
        )
