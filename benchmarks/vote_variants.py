"""Every model of the vote-weight study, on one fold. The published variants share a forest and its votes."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import clone

from weald import RandomForestClassifier, WeightedForestClassifier
from weald._base.ensemble import TreeEnsemble
from weald._base.holdout import HoldOut
from weald._base.metrics import METRICS
from weald.evaluation.peers import make_peer
from weald.weighting.optimiser import ORDERS, FractionalStep, Schedule, descend

RATES = np.geomspace(0.01, 10, len(ORDERS))  # about the span that the orders give the first step
ADAM_RATES = RATES / 100
DROPOUTS = (0.0, 0.3, 0.5)
TOP_K = (1, 2, 3, 5)
FOREST_GRID = [
    {"max_features": features, "min_samples_leaf": leaf}
    for features, leaves in {"sqrt": (1, 2, 5), 1: (1, 2), 0.25: (1, 2, 5), 0.5: (1, 2, 5)}.items()
    for leaf in leaves
]
BOOSTER_GRID = {6: (25, 50, 75, 100, 150, 200), 31: (15, 30, 50, 75, 100)}  # rounds, by leaves


@dataclass
class Adam:
    learning_rate: float
    mean: float = 0.0
    square: float = 0.0
    n_steps: int = 0

    def __call__(self, weights, gradient):
        self.n_steps += 1
        self.mean = 0.9 * self.mean + 0.1 * gradient
        self.square = 0.999 * self.square + 0.001 * gradient**2
        size = np.sqrt(self.square / (1 - 0.999**self.n_steps)) + 1e-8
        return self.learning_rate * self.mean / (1 - 0.9**self.n_steps) / size


def published_variants(X, y, X_test):
    """Pairs of a name and test probabilities. Each choice is made by the loss on the validation fifth."""
    model, random = WeightedForestClassifier.as_published(), np.random.RandomState(0)
    forest = model._unweighted_forest()
    voting = model._grow(forest, model._read_table(forest, X, y, None, None, None)[0], random)
    rows = voting.forest.inputs_.prepare(model, X_test)
    state = random.get_state()
    objective, seed = model._objective(voting, voting.weights, random), random.randint(2**31 - 1)
    start = objective.links / len(objective.links)

    def run(steps, **changes):
        return [descend(objective, start, step, replace(Schedule(), **changes), seed) for step in steps]

    def predictions(descent):
        return TreeEnsemble([voting.trees], weights=descent.weights, link="softmax").predict(rows, 1)

    def chosen(descents):
        return predictions(min(descents, key=lambda descent: descent.loss))

    yield "forest", voting.forest.predict_proba(X_test)
    by_order = run(map(FractionalStep, ORDERS))
    for alpha, descent in zip(ORDERS, by_order, strict=True):
        yield f"order {alpha}", predictions(descent)
    yield "nested", chosen(by_order)
    yield "descent", chosen(run(FractionalStep(1.0, rate) for rate in RATES))
    yield "adam", chosen(run(map(Adam, ADAM_RATES)))
    for memory in ("left", "right"):
        yield memory, chosen(run(FractionalStep(alpha, memory=memory) for alpha in ORDERS))
    best = ORDERS[np.argmin([descent.loss for descent in by_order])]
    for dropout in DROPOUTS:
        yield f"dropout {dropout}", chosen(run([FractionalStep(best)], dropout=dropout))
    for k in TOP_K:
        random.set_state(state)
        result = model.set_params(alpha=best, top_k=k)._learn(voting, voting.weights, random)
        yield f"top {k}", result.ensemble.predict(rows, 1)


def calibrated_variants(X, y, X_test):
    for name, options in {
        "default": {},
        "calibration only": {"max_epochs": 0},
        "plain trees": {"extra_trees": 0},
    }.items():
        model = WeightedForestClassifier(random_state=0, **options).fit(X, y)
        yield name, model.predict_proba(X_test)
        if name == "default":
            yield "equal votes", model.forest_.predict_proba(X_test)


def tuned_forest(X, y, X_test):
    """Chosen by out-of-bag Brier score."""
    forests = (
        RandomForestClassifier(oob_score=True, random_state=0, **each).fit(X, y) for each in FOREST_GRID
    )
    best = min(forests, key=lambda forest: METRICS["brier"].score(y, forest.oob_decision_function_))
    yield "tuned forest", best.predict_proba(X_test)


def tuned_booster(X, y, X_test):
    """Chosen by log loss on a stratified fifth, and fitted again on all rows."""
    checked = HoldOut(y).sample(0.2, np.random.RandomState(0))
    booster, losses = make_peer("lightgbm", "classification"), {}

    def build(leaves, rounds):
        return clone(booster).set_params(estimator__num_leaves=leaves, estimator__n_estimators=rounds)

    for leaves, stops in BOOSTER_GRID.items():
        peer = build(leaves, max(stops)).fit(X[~checked], y[~checked])
        rows = peer._encoded(X[checked])
        for rounds in stops:
            found = peer.estimator_.predict_proba(rows, num_iteration=rounds)
            losses[leaves, rounds] = METRICS["log_loss"].score(y[checked], found)
    yield "tuned lightgbm", build(*min(losses, key=losses.get)).fit(X, y).predict_proba(X_test)


def all_variants(X, y, X_test, studies):
    """Test probabilities by name. `y` numbers its classes without gaps."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about classes with few rows
        return {name: found for study in studies for name, found in STUDIES[study](X, y, X_test)}


STUDIES = {
    "published": published_variants,
    "calibrated": calibrated_variants,
    "forest": tuned_forest,
    "lightgbm": tuned_booster,
}
