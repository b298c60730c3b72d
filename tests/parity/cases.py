"""Seeded draws of awkward tables and of every option together."""

import numpy as np


def pick(random, *options):
    return options[random.integers(len(options))]


def draw_column(random, n):
    close_chains = random.integers(4, size=n) / 4 + random.integers(6, size=n) * 6e-8
    return pick(
        random,
        random.normal(size=n),
        random.normal(size=n).round(1),
        random.lognormal(0, 4, n),
        random.integers(2, size=n),
        random.integers(12, size=n),
        random.integers(-150, 150, size=n),
        (random.random(n) < 0.03) * random.normal(size=n),
        np.r_[close_chains[:-1], 9],
        np.full(n, 3.0),
    )


def draw_table(random, missing):
    n = pick(random, 5, 30, 90, 300, 300, 1500)
    X = np.column_stack([draw_column(random, n) for _ in range(random.integers(1, 9))]).astype(np.float32)
    if random.random() < 0.2:
        X = X[random.integers(n // 2, size=n)]
        X[0] = 9
    signal = X.argsort(axis=0, kind="stable").argsort(axis=0) / n @ random.normal(size=X.shape[1])
    if missing:
        X[1:-1][random.random((n - 2, X.shape[1])) < random.choice([0, 0.05, 0.5, 1], X.shape[1])] = np.nan
    return X, signal


def draw_target(random, signal, classifies, criterion):
    n_outputs = pick(random, 1, 1, 1, 1, 2, 3)
    y = signal[:, None] + pick(random, 0.05, 0.5) * random.normal(size=(len(signal), n_outputs))
    if classifies:
        y = y.argsort(axis=0).argsort(axis=0) * random.choice([2, 2, 2, 3, 9], n_outputs) // len(y)
    else:
        y = pick(random, y, y.round(1), (y * 10).round(), (y * 1e4).round() + 1e5)
        y = y - y.min() + (y == y.max()) if criterion == "poisson" else y
    return y[:, 0] if n_outputs == 1 else y


def draw_weights(random, n):
    counts, fractions = random.integers(4, size=n) + (np.arange(n) == 0), random.random(n) + 0.01
    return pick(
        random,
        None,
        None,
        None,
        counts,
        counts / 4,
        fractions,
        fractions.astype(np.float32),
        fractions.round(1),
    )


def draw_options(random, name, X, y):
    options = {"random_state": int(random.integers(2**31))}
    optional = {
        "max_depth": (1, 3, 8),
        "min_samples_split": (5, 0.1),
        "min_samples_leaf": (2, 7, 0.05),
        "min_weight_fraction_leaf": (0.01, 0.2),
        "max_leaf_nodes": (2, 9, 60),
        "min_impurity_decrease": (1e-4, 0.01),
        "ccp_alpha": (1e-4, 0.01),
    }
    if y.ndim == 1 and ("Regressor" in name or y.max() < 2):
        optional["monotonic_cst"] = (random.integers(-1, 2, X.shape[1]).tolist(),)
    is_forest = "Forest" in name or "Trees" in name
    if is_forest:
        options |= {"n_estimators": 3, "bootstrap": bool(random.random() < 0.7)}
        if options["bootstrap"]:
            optional["max_samples"] = (0.6, 1.5, 40)
    if "Classifier" in name:
        by_hand = {0: 2.5} if y.ndim == 1 else [{c: 1 + c / 3 for c in np.unique(column)} for column in y.T]
        optional["class_weight"] = ("balanced", by_hand, *["balanced_subsample"] * is_forest)
    options |= {key: pick(random, *values) for key, values in optional.items() if random.random() < 0.15}
    return options | {"max_features": pick(random, "sqrt", "log2", None, 1, 0.6)}


def draw_case(seed, name, criterion, missing_allowed=True):
    """X, y, sample weights and constructor options."""
    random = np.random.default_rng(seed)
    X, signal = draw_table(random, missing=missing_allowed and random.random() < 0.35)
    y = draw_target(random, signal, "Classifier" in name, criterion)
    weights, options = draw_weights(random, len(X)), draw_options(random, name, X, y)
    if weights is not None and options.get("class_weight") == "balanced" and len(X) <= 30:
        weights = weights + (weights == 0)  # scikit-learn's forests fail on a class that weighs nothing
    return X, y, weights, options | {"criterion": criterion}
