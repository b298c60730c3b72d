from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn import metrics as reference

import weald
from weald._base.decisions import fit_decision, read_decision
from weald._base.metrics import metrics_for, positive_class, score_each

CLASSIFIERS = [
    partial(weald.DeepForestClassifier, effort="low"),
    partial(weald.WeightedForestClassifier, 40),
    weald.BoostedTreesClassifier,
    partial(weald.BoostedTreesClassifier, n_estimators=20, max_leaf_nodes=4),
]


def loans(n_rows, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    chances = expit(1.5 * X[:, 0] - 4.4)
    return X, np.where(random.random(n_rows) < chances, "bad", "good"), chances


@pytest.mark.parametrize("build", CLASSIFIERS)
def test_costs_change_the_class_and_not_the_probabilities(build, tmp_path):
    (X, y, _), (X_new, y_new, chances) = loans(4000, 0), loans(20_000, 1)
    plain, model = (build(random_state=0, decision=each).fit(X, y) for each in (None, {"fn": 20, "fp": 1}))
    proba, flagged = model.predict_proba(X_new), model.predict(X_new) == "bad"
    assert_array_equal(proba, plain.predict_proba(X_new))
    assert (model.positive_class_, plain.threshold_) == ("bad", 0.5)
    assert_array_equal(flagged, proba[:, 0] > model.threshold_)

    def cost(flags):
        return np.where(flags, 1 - chances, 20 * chances).mean()

    assert cost(flagged) < 1.3 * cost(chances > 1 / 21) < cost(plain.predict(X_new) == "bad")
    assert model.validation_scores_["recall"] == pytest.approx(flagged[y_new == "bad"].mean(), abs=0.15)
    weald.save(model, tmp_path / "m.weald")
    assert_array_equal(weald.load(tmp_path / "m.weald").predict(X_new) == "bad", flagged)


@pytest.mark.parametrize("shift", [0, 3.5])
@pytest.mark.parametrize("name", ["f1", "balanced_accuracy", "matthews_corrcoef"])
def test_a_threshold_from_few_positives_is_near_the_best(name, shift):
    """The shift is that of class weights."""
    goal, found = read_decision(name, np.arange(2), np.ones(2)), []

    def drawn(n_rows, seed):
        X, y, _ = loans(n_rows, seed)
        scores = expit(1.5 * X[:, 0] - 4.4 + shift)
        return (y == "bad").astype(int), np.c_[1 - scores, scores]

    truth, proba = drawn(50_000, 99)
    best = max(
        goal.score(truth, 1 * (proba[:, 1] > each))
        for each in np.quantile(proba[:, 1], [0.7, 0.8, 0.9, 0.95, 0.97])
    )
    for seed in range(4):
        found.append(goal.score(truth, fit_decision(goal, *drawn(1000, seed), np.ones(1000)).choose(proba)))
    assert np.mean(found) > best - 0.015


def test_a_threshold_is_not_scored_on_the_rows_that_chose_it(monkeypatch):
    from weald._base import decisions

    seen = []
    monkeypatch.setattr(
        decisions, "fit_decision", lambda *given: seen.append(given[3] > 0) or fit_decision(*given)
    )
    weald.BoostedTreesClassifier(decision="f1", random_state=0).fit(*loans(600, 0)[:2])
    assert (np.sum(seen[:-1], axis=0) == len(seen) - 2).all() and seen[-1].all()


def test_many_classes_follow_a_metric_or_a_matrix():
    random = np.random.default_rng(0)
    y = random.choice(3, 6000, p=[0.85, 0.1, 0.05])
    X = np.eye(3)[y] + random.normal(size=(6000, 3))
    costs = np.array([[0, 1, 1], [1, 0, 1], [30, 30, 0]])
    plain, level, careful = (
        weald.BoostedTreesClassifier(decision=each, random_state=0).fit(X[:2000], y[:2000]).predict(X[2000:])
        for each in (None, "balanced_accuracy", costs)
    )
    score = partial(reference.balanced_accuracy_score, y[2000:])
    assert score(level) > score(plain) + 0.1
    assert costs[y[2000:], careful].mean() < 0.6 * costs[y[2000:], plain].mean()


@pytest.mark.parametrize(
    ("decision", "n_classes", "words"),
    [
        ("roc_auc", 2, "No threshold changes"),
        ("f2", 2, "Unknown metric"),
        ("fn=20", 2, "fn and fp"),
        ("fn=x,fp=1", 2, "must be numbers"),
        ("fn=20,fp=1", 3, "two classes"),
        ("jaccard", 3, "these 3 classes"),
        ([[0, 1]], 2, "2 x 2"),
        ([[1, 0], [0, 1]], 2, "mistakes must cost more"),
    ],
)
def test_a_bad_decision_is_refused(decision, n_classes, words):
    with pytest.raises(ValueError, match=words):
        weald.DeepForestClassifier(decision=decision).fit(np.arange(30)[:, None], np.arange(30) % n_classes)


def test_the_positive_class_is_the_second_unless_the_first_is_rare():
    for classes, first, positive in [
        ([0, 1], 30, 1),
        ([0, 1], 5, 0),
        (["no", "yes"], 30, 1),
        (["bad", "good"], 30, 0),
        (["a", "b"], 48, 1),
    ]:
        assert positive_class(classes, np.array([first, 100 - first])) == positive
    assert_array_equal(read_decision("FN=20, fp=1", np.arange(2), np.array([1, 99])), [[0, 20], [1, 0]])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n_classes", "positive"), [(2, 1), (2, 0), (4, None)])
def test_metrics_of_a_class_are_scikit_learns(n_classes, positive, weighted):
    random = np.random.default_rng(0)
    truth, weights = random.integers(n_classes, size=200), random.integers(1, 4, 200) if weighted else None
    proba = random.dirichlet(np.ones(n_classes), 200).round(1) + 0.1 * np.eye(n_classes)[truth]
    found = score_each(metrics_for("classification", positive), truth, proba, weights)
    which = {"average": "macro"} if positive is None else {"pos_label": positive}
    for name in ("precision", "recall", "f1"):
        wanted = getattr(reference, f"{name}_score")(
            truth, proba.argmax(axis=1), sample_weight=weights, **which
        )
        assert found[name] == pytest.approx(wanted)
    classes, lifts = range(n_classes) if positive is None else [positive], []
    each = [
        reference.average_precision_score(truth == c, proba[:, c], sample_weight=weights) for c in classes
    ]
    assert found["average_precision"] == pytest.approx(np.mean(each))
    rows = np.arange(200).repeat(1 if weights is None else weights)
    for c in classes:  # rows that tie share their mean
        scores, hits = proba[rows, c], truth[rows] == c
        shared = np.array([hits[scores == each].mean() for each in np.sort(scores)[::-1]])
        lifts.append(np.interp(len(rows) / 10, np.arange(len(rows)) + 1, shared.cumsum()) / hits.sum() * 10)
    assert found["lift"] == pytest.approx(np.mean(lifts))


def test_mape_is_scikit_learns_where_no_target_is_0():
    truth, predicted = np.array([2.0, -4, 5]), np.array([1.0, -5, 5])
    score = partial(score_each, metrics_for("regression"))
    assert score(truth, predicted)["mape"] == pytest.approx(
        reference.mean_absolute_percentage_error(truth, predicted)
    )
    assert np.isnan(score(truth - 2, predicted)["mape"])


def test_the_positive_class_can_be_named_and_must_be_where_it_is_open():
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = np.where(X.sum(axis=1) > 0, "bad", "good")
    with pytest.raises(ValueError, match="fn=5,fp=1,positive=bad"):
        weald.BoostedTreesClassifier(decision="fn=5,fp=1").fit(X[:, :1], y)
    model = weald.BoostedTreesClassifier(decision="fn=5,fp=1,positive=bad", random_state=0).fit(X[:, :1], y)
    assert (
        model.positive_class_ == "bad" and model.threshold_ < 0.3 < 0.9 < model.validation_scores_["recall"]
    )


def test_a_users_scorer_gets_the_labels():
    X, y, _ = loans(2000, 0)
    named, scored = (
        weald.BoostedTreesClassifier(decision=each, random_state=0).fit(X, y).threshold_
        for each in ("f1", reference.make_scorer(reference.f1_score, pos_label="bad"))
    )
    assert scored == pytest.approx(named)
