"""`effort` and `time_limit`. The clock here is made up: it ticks whenever a kernel is called."""

import numpy as np
import pytest
from sklearn.datasets import make_friedman1

from weald import DeepForestClassifier, DeepForestRegressor
from weald._engine import boosting, budget
from weald.boosting import selection
from weald.cascade import cross_fitting, estimators, growing
from weald.cascade.members import forest, neural, oblique

X, Y = make_friedman1(1600, noise=1, random_state=0)


def fit(n_rows=600, **options):
    return DeepForestRegressor(random_state=0, **options).fit(X[:n_rows], Y[:n_rows])


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]

    def ticking(work, seconds):
        def timed(*arguments, **options):
            now[0] += seconds(*arguments)
            return work(*arguments, **options)

        return timed

    for module in boosting, budget, selection, estimators, growing, forest, neural:
        monkeypatch.setattr(module, "monotonic", lambda: now[0])
    monkeypatch.setattr(oblique, "time", lambda: now[0])
    monkeypatch.setattr(boosting, "boost", ticking(boosting.boost, lambda *all: len(all[-1].sizes) / 100))
    monkeypatch.setattr(neural, "take_steps", ticking(neural.take_steps, lambda *all: len(all[2]) / 100))
    monkeypatch.setattr(forest, "fit_forest", ticking(forest.fit_forest, lambda *all: len(all[3]) / 20))
    return now


def test_low_effort_is_one_member_and_high_adds_more():
    low, medium, high = (fit(effort=each) for each in ("low", "medium", "high"))
    assert low.leaderboard_.member.tolist() == ["boosted_features"]
    assert len(high.members_[0]) >= len(medium.members_[0]) + 3
    assert low.score(X[600:], Y[600:]) < high.score(X[600:], Y[600:])
    assert len(high.members_[0][1].parameters_) == 2 * len(medium.members_[0][1].parameters_)


def test_high_effort_stops_adding_members_that_do_not_help(monkeypatch):
    monkeypatch.setattr(cross_fitting, "blended_error", lambda *_: 1.0)
    assert len(fit(150, effort="high").members_[0]) == 5 + 3


@pytest.mark.parametrize("limit", [8, 25, 70])
@pytest.mark.parametrize("options", [{}, {"effort": "high"}, {"members": ["random", "rotated"], "cv": 3}])
def test_a_fit_ends_within_its_limit_with_a_useful_model(limit, options, clock):
    model = fit(time_limit=limit, **options)
    assert 0.1 * limit < clock[0] <= limit
    assert model.score(X[600:], Y[600:]) > 0.6


def test_a_limit_covers_the_score_on_later_rows(clock):
    model = DeepForestRegressor(time_limit=30).fit(X[:600], Y[:600], time=np.arange(600))
    assert clock[0] <= 30 and model.validation_basis_ == "later_rows"


def test_an_ample_limit_changes_no_bit():
    np.testing.assert_array_equal(fit(time_limit=1e4).predict(X), fit().predict(X))


def test_a_harsh_limit_samples_the_rows_and_keeps_every_class():
    y = np.r_[np.arange(1598) % 2, 2, 3]
    model = DeepForestClassifier(time_limit=1e-6).fit(X, y)
    assert model.level_rows_[0] < 600 and (model.predict_proba(X) > 0).all()


def test_progress_comes_in_many_small_steps():
    steps = []
    with budget.spending(budget.Budget(report=steps.append)):
        with budget.part(1, 0.5):
            fit(300).members_[0][1].fit(X[:300], Y[:300])
        assert sum(steps) == pytest.approx(0.5)
    assert len(steps) > 30 and sum(steps) == pytest.approx(1)


def test_many_classes_get_a_single_level():
    model = DeepForestClassifier(n_trees=5).fit(X[:400], np.arange(400) % 40)
    assert len(model.level_scores_) == 1 and "neural" in set(model.leaderboard_.member)
