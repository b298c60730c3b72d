import numpy as np
import pytest
from numpy.testing import assert_array_equal

import weald


def prices(n_rows, seed):
    """The spread follows the price, and also a column that says nothing of the price."""
    random = np.random.default_rng(seed)
    X = random.random((n_rows, 3))
    return X, np.exp(3 * X[:, 0]) * (1 + random.normal(size=n_rows) * np.where(X[:, 1] > 0.5, 0.25, 0.05))


def covered(model, X, y, coverage=0.9):
    lower, upper = model.predict_interval(X, coverage).T
    return (lower <= y) & (y <= upper)


@pytest.fixture(scope="module", params=[weald.BoostedTreesRegressor, weald.DeepForestRegressor])
def model(request):
    return request.param(random_state=0).fit(*prices(2400, 0))


def test_any_coverage_is_met_after_one_fit(model):
    X, y = prices(4000, 1)
    for coverage in (0.5, 0.8, 0.9, 0.99):
        assert covered(model, X, y, coverage).mean() == pytest.approx(coverage + 0.01, abs=0.04)
    bounds = np.array([model.predict_interval(X, each) for each in (0.01, 0.5, 0.9, 0.999, 1 - 1e-9)])
    assert (np.diff(bounds[..., 0], axis=0) <= 0).all() and (np.diff(bounds[..., 1], axis=0) > 0).all()
    assert bounds.min() == 0 and np.isfinite(bounds).all()


def test_the_width_follows_the_row(model):
    X, y = prices(4000, 1)
    hits, widths = covered(model, X, y), np.diff(model.predict_interval(X))[:, 0]
    for rows in np.array_split(model.predict(X).argsort(), 5):
        assert 0.85 < hits[rows].mean() < 0.97
    assert hits[X[:, 1] > 0.5].mean() > 0.82
    assert widths[X[:, 1] > 0.5].mean() > 2.5 * widths[X[:, 1] <= 0.5].mean()


def test_they_are_saved(model, tmp_path):
    weald.save(model, tmp_path / "m.weald")
    X = prices(70, 2)[0]
    assert_array_equal(weald.load(tmp_path / "m.weald").predict_interval(X), model.predict_interval(X))


def test_skew_that_changes_with_the_prediction_is_followed():
    random = np.random.default_rng(0)
    X = random.random((12_000, 1))
    y = 20 * X[:, 0] - 10 + np.where(X[:, 0] > 0.8, -1, 1) * (random.exponential(size=len(X)) - 1)
    model = weald.BoostedTreesRegressor(random_state=0).fit(X[:8000], y[:8000])
    assert covered(model, X[8000:], y[8000:])[X[8000:, 0] > 0.85].mean() > 0.85
    assert model.intervals_.below != 0.5


def test_later_rows_set_the_width_where_there_is_a_time():
    random = np.random.default_rng(0)
    days = np.arange(3000)
    X, y = np.c_[days, random.random(3000)], np.sin(days / 40) + random.normal(0, 0.05, 3000)
    model = weald.BoostedTreesRegressor(random_state=0).fit(X[:2500], y[:2500], time=days[:2500])
    assert covered(model, X[2500:], y[2500:]).mean() > 0.6


def test_what_has_no_intervals_says_why(model):
    X, y = prices(300, 0)
    for coverage in (0, 1, 90, "0.9"):
        with pytest.raises(ValueError, match="between 0 and 1"):
            model.predict_interval(X, coverage)
    fixed = weald.BoostedTreesRegressor(n_estimators=20)
    with pytest.raises(ValueError, match="X_val"):
        fixed.fit(X, y).predict_interval(X)
    assert (
        covered(
            fixed.fit(X, y, **dict(zip(("X_val", "y_val"), prices(300, 1), strict=True))), *prices(900, 2)
        ).mean()
        > 0.8
    )
    with pytest.raises(ValueError, match="one output"):
        weald.DeepForestRegressor(effort="low").fit(X, X[:, :2]).predict_interval(X)


def test_rows_count_by_their_weights():
    random = np.random.default_rng(0)
    X, weights = random.random((6000, 1)), np.where(random.random(6000) < 0.2, 50, 1)
    y = random.normal(size=6000) * np.where(weights > 1, 5, 1)
    model = weald.BoostedTreesRegressor(random_state=0).fit(X[:3000], y[:3000], weights[:3000])
    assert np.average(covered(model, X[3000:], y[3000:]), weights=weights[3000:]) > 0.86


def test_the_report_scores_periods_apart_as_the_model_does():
    X = np.random.default_rng(0).random((600, 1))
    y = X[:, 0] + np.arange(600) // 120
    model = weald.BoostedTreesRegressor(random_state=0).fit(X, y, time=np.arange(600))
    assert weald.explain(model, X, y).scores.loc["r2", "model"] == pytest.approx(model.validation_score_)
