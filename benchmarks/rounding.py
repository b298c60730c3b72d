"""Does match_sklearn=False change a forest more than a new seed does?

    python -m benchmarks.rounding DATA

Targets are divided by 7, so that they are fractions and must be rounded.
"""

import sys

import numpy as np

import weald
from benchmarks.speed import REGRESSION
from benchmarks.tables import read_set
from benchmarks.timing import print_ratios


def rms(differences):
    return np.sqrt(np.mean(differences**2))


def measure(X, y):
    held_out = np.random.default_rng(0).random(len(y)) < 0.25

    def predict(**options):
        return (
            weald.RandomForestRegressor(n_jobs=-1, **options)
            .fit(X[~held_out], y[~held_out])
            .predict(X[held_out])
        )

    exact, reseeded, rounded = (
        predict(random_state=0),
        predict(random_state=1),
        predict(random_state=0, match_sklearn=False),
    )
    error = rms(exact - y[held_out])
    return {
        "RMSE rounded, %": 100 * rms(rounded - y[held_out]) / error,
        "RMSE reseeded, %": 100 * rms(reseeded - y[held_out]) / error,
        "moved, over reseeded": rms(rounded - exact) / rms(reseeded - exact),
    }


if __name__ == "__main__":
    tables = {name: read_set(sys.argv[1], name) for name in REGRESSION}
    print_ratios("Against the exact forest", {name: measure(X, y / 7) for name, (X, y) in tables.items()})
