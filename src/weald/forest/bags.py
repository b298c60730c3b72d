"""The columns and rows that each member of a bagging ensemble draws from its seed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.utils.random import sample_without_replacement

from .._engine.buffers import Array
from .._engine.samples import Bootstrap, WeightRange


def _choose(random: np.random.RandomState, population: int, size: int, replace: bool) -> Array:
    if replace:
        return random.randint(0, population, size)
    return sample_without_replacement(population, size, random_state=random)


@dataclass
class Bags:
    """A sampler, in the engine's sense, that draws columns first and then rows from the same stream."""

    n_rows: int
    n_draws: int
    row_weights: Array | None
    replaces_rows: bool
    n_features: int
    n_chosen: int
    replaces_features: bool

    @property
    def takes_all_features(self) -> bool:
        return self.n_chosen == self.n_features and not self.replaces_features

    @property
    def range(self) -> WeightRange:
        return WeightRange(1.0, self.n_draws)

    def draws(self, seeds: Array) -> Iterator[tuple[Array, Array]]:
        """Each seed's features and rows."""
        random, weights = np.random.RandomState(0), self.row_weights
        shares = None if weights is None else weights / np.sum(weights)
        for seed in seeds.tolist():
            random.seed(seed)
            features = _choose(random, self.n_features, self.n_chosen, self.replaces_features)
            if shares is None:
                yield features, _choose(random, self.n_rows, self.n_draws, self.replaces_rows)
            else:
                yield features, random.choice(self.n_rows, self.n_draws, self.replaces_rows, shares)

    def features_and_counts(self, seeds: Array) -> tuple[list[Array], Array]:
        """Each seed's features, and seeds x rows: how often each row was drawn."""
        if self.takes_all_features and self.replaces_rows:  # taking every column costs no draw
            counts = Bootstrap(self.n_rows, self.n_draws, self.row_weights).weights(seeds)
            return [np.arange(self.n_features) for _ in seeds], counts
        features, counts = [], np.empty((len(seeds), self.n_rows))
        for i, (chosen, rows) in enumerate(self.draws(seeds)):
            features.append(chosen)
            counts[i] = np.bincount(rows, minlength=self.n_rows)
        return features, counts

    def weights(self, seeds: Array) -> Array:
        return self.features_and_counts(seeds)[1]

    def rows(self, seeds: Array) -> list[Array]:
        return [rows for _, rows in self.draws(seeds)]
