"""Each member of the default, and each way that it combines them, on a table that needs it."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from weald import DeepForestClassifier, DeepForestRegressor
from weald._base.blending import fit_blend
from weald._base.dataset import Dataset
from weald._engine.targets import Targets
from weald.boosting import training
from weald.cascade.members import kernel_ridge

SEED = 0
NEW = 1000  # the last so many rows of a table are for testing


@pytest.fixture
def random():
    return np.random.RandomState(SEED)


def cascade(y, **options):
    kind = DeepForestRegressor if y.dtype.kind == "f" else DeepForestClassifier
    return kind(**{"n_trees": 40, "random_state": SEED} | options)


def fit(X, y, **options):
    return cascade(y, **options).fit(X[:-NEW], y[:-NEW])


def alone(name, X, y):
    return fit(X, y, members=[name], max_levels=1, blend=False)


def error(model, X, y):
    """The mean squared error on new rows, of numbers or of probabilities."""
    X, y = X[-NEW:], y[-NEW:]
    if hasattr(model, "classes_"):
        return np.mean((model.predict_proba(X) - (y[:, None] == model.classes_)) ** 2)
    return np.mean((model.predict(X) - y) ** 2)


def error_ratio(level, names, X, y, **options):
    """The default's error over that of the same cascade without these members at that level.

    A second level follows a linear model, which leaves it more to do than the default's first would.
    """
    options |= {"nested_scores": False, "max_levels": level}  # so that both keep every level
    board = fit(X, y, **options).leaderboard_
    members = list(board.member[board.level == level])
    assert set(names) <= set(members)
    before = [[LinearRegression() if y.dtype.kind == "f" else LogisticRegression()]] * (level - 1)
    with_them, without = (
        error(fit(X, y, members=[*before, each], **options), X, y)
        for each in (members, [name for name in members if name not in names])
    )
    return with_them / without


def test_wide_finds_sharp_thresholds_in_a_few_of_many_columns(random):
    X = random.standard_cauchy((400 + NEW, 30))  # long tails defeat random thresholds and linear models
    y = (X[:, :3] > 0) @ [1, 2, 4]  # too many classes to boost
    assert error_ratio(1, ["wide"], X, y) < 0.3
    assert error(alone("wide", X, y), X, y) < 0.3 * error(alone("random", X, y), X, y)


def test_wide_extra_smooths_the_steps_of_the_wide_forest(random):
    X = random.uniform(-1, 1, (200 + NEW, 4))
    y = np.outer(X.sum(axis=1), np.arange(1.0, 8))  # too many outputs to boost
    assert error_ratio(1, ["wide_extra"], sparse.csr_array(X), y) < 0.92  # sparse: no smoother member


def test_wide_extra_sees_past_useless_columns(random):
    X = random.uniform(-1, 1, (400 + NEW, 60))
    y = X[:, 0] > 0
    assert error(alone("wide_extra", X, y), X, y) < 0.5 * error(alone("extra", X, y), X, y)


@pytest.mark.parametrize("name", ["wide_extra", "rotated"])
def test_a_subsample_shows_a_tree_more_rows_than_a_bootstrap_and_still_holds_some_out(name, random):
    """A tree repeats the random label of a row that it saw, and guesses the others."""
    X, y = random.randn(500 + NEW, 6), random.rand(500 + NEW) < 0.5
    own = alone(name, X, y).predict_proba(X[:500])[np.arange(500), y[:500].astype(int)]
    assert 0.7 < 2 * own.mean() - 1 < 0.85  # a bootstrap holds 0.63 of the rows


def test_rotated_sees_small_differences_between_correlated_columns(random):
    apart = random.randn(600 + NEW, 3)
    X = random.randn(600 + NEW, 1) + 0.01 * apart
    y = np.abs(apart[:, 0] - apart[:, 1]) > 1  # symmetric, so no ridge regression points along it
    assert error(alone("rotated", X, y), X, y) < 0.6 * error(alone("random", X, y), X, y)


def test_discriminant_finds_a_step_across_many_columns(random):
    X = random.randn(600 + NEW, 20)
    y = np.sign(X.sum(axis=1))
    assert error(alone("discriminant", X, y), X, y) < 0.5 * error(alone("extra", X, y), X, y)


def test_discriminant_sees_small_differences_between_correlated_columns(random):
    apart = random.randn(600 + NEW, 40)
    X = random.randn(600 + NEW, 1) + 0.002 * apart
    assert error_ratio(1, ["discriminant"], X, apart @ np.tile([1, -1], 20) > 0) < 0.85


def test_neural_and_kernel_follow_a_smooth_surface(random):
    X = random.uniform(-1, 1, (400 + NEW, 6))
    y = (X * np.roll(X, 1, axis=1)).sum(axis=1)
    assert error_ratio(1, ["neural"], X, y) < 0.5
    assert error(alone("kernel", X, y), X, y) < 0.2 * error(alone("wide", X, y), X, y)


@pytest.mark.parametrize(("noise", "wrong"), [(0, max), (3, min)])
def test_kernel_fits_its_penalty_to_the_noise(noise, wrong, random, monkeypatch):
    X = random.uniform(-1, 1, (400 + NEW, 6))
    truth = (X * np.roll(X, 1, axis=1)).sum(axis=1)
    y = truth + noise * random.randn(len(X))
    chosen = alone("kernel", X, y)
    fixed = {}
    for penalty in kernel_ridge._PENALTIES:
        monkeypatch.setattr(kernel_ridge, "_PENALTIES", (penalty,))
        fixed[penalty] = alone("kernel", X, y)
    assert error(chosen, X, truth) < 0.6 * error(fixed[wrong(fixed)], X, truth)
    assert chosen.validation_score_ == pytest.approx(max(each.validation_score_ for each in fixed.values()))


def test_boosted_adds_up_many_small_steps(random):
    X = random.randn(600 + NEW, 10)
    y = (np.abs(X) > 0.7).sum(axis=1).astype(float)
    assert error_ratio(1, ["boosted", "boosted_features"], X, y) < 0.7


def test_boosted_features_find_a_ratio(random):
    X = random.lognormal(sigma=2, size=(800 + NEW, 6))
    assert error_ratio(1, ["boosted_features"], X, np.abs(X[:, 0] / X[:, 1] - 1) < 0.4) < 0.5


def test_boosted_has_the_larger_trees_for_an_interaction_of_many_columns(random):
    X = random.randint(2, size=(4000 + NEW, 8)).astype(float)
    y = random.randn(256)[X.astype(int) @ 2 ** np.arange(8)] + 0.1 * random.randn(len(X))
    assert error(alone("boosted", X, y), X, y) < 0.7 * error(alone("boosted_features", X, y), X, y)


def test_boosted_stops_before_it_learns_noise(random):
    X, y = random.randn(400 + NEW, 6), random.randn(400 + NEW)
    assert alone("boosted", X, y).predict(X[:400]).std() < 0.25


def test_boosters_share_the_rounds_that_are_best_over_all_folds(random, monkeypatch):
    """A length for each fold would flatter its held-out predictions."""
    calls, best_rounds = [], training.best_rounds

    def noting_losses(curves):
        calls.append(curves)
        return best_rounds(curves)

    monkeypatch.setattr(training, "best_rounds", noting_losses)
    X = random.randn(300 + NEW, 6)
    y = X[:, 0] + random.randn(len(X))
    model = alone("boosted", X, y)
    curves = calls[0]
    for own, others in zip(
        curves, calls[1 : len(curves) + 1], strict=True
    ):  # which choose the length that predicts a fold
        assert len(others) == 4 and not any(each is own for each in others)
    pooled = [sum(curve[min(i, len(curve) - 1)] for curve in curves) for i in range(max(map(len, curves)))]
    n_trees = sum(min(np.argmin(pooled), len(curve)) for curve in curves)  # one may have stalled sooner
    assert len(model.members_[0][0].ensemble_.trees) == n_trees


def test_boosted_learns_what_rare_categories_have_in_common(random):
    is_rare = random.rand(600 + NEW) < 0.2
    codes = np.where(is_rare, 10 + np.arange(len(is_rare)), random.randint(10, size=len(is_rare)))
    X, y = pd.DataFrame({"code": [f"c{code}" for code in codes]}), np.where(is_rare, 3.0, codes % 2)
    y += 0.01 * random.randn(len(y))  # or equal rows would be copies
    model = alone("boosted", X, y)
    assert error(model, X, y) < 0.05 * y.var()
    assert model.validation_score_ > 0.95


def with_exceptions(random, n_rows):
    """A sum whose sign a long-tailed column turns over. One level finds the sum, and the next the turn."""
    X = random.randn(n_rows + NEW, 12)
    X[:, 0] = np.sinh(8 * (X[:, 0] - 1))
    return X, X[:, 1:].sum(axis=1) * np.where(X[:, 0] > 0, -1, 1)


@pytest.mark.parametrize("classifies", [True, False])
def test_the_second_level_learns_where_the_first_is_wrong(classifies, random):
    X, y = with_exceptions(random, 2000)
    y = y > 0 if classifies else y
    assert error(fit(X, y), X, y) < 0.85 * error(fit(X, y, max_levels=1), X, y)


def test_second_level_forests_help_beside_the_booster(random):
    X = random.randn(800 + NEW, 12)
    y = X[:, 1:].sum(axis=1) * (1 + X[:, 0])
    for truth, name in (y, "wide_extra"), (y > 0, "extra"):
        board = fit(X, truth, nested_scores=False).leaderboard_.query("level == 2")
        assert board.weight[board.member == name].sum() > 0.2


def test_second_level_shallow_boosted_finds_the_exact_place_of_the_turn(random):
    X = random.randn(1000 + NEW, 12)
    X[:, 0] = np.sinh(2 * (X[:, 0] - 1))
    y = X[:, 1:].sum(axis=1) * np.where(X[:, 0] > 0, -1, 1)
    assert error_ratio(2, ["shallow_boosted"], X, y) < 0.97


@pytest.mark.parametrize("classifies", [True, False])
def test_the_blend_learns_to_ignore_a_useless_member(classifies, random):
    X = random.randn(600 + NEW, 6)
    y = X.sum(axis=1) > 0 if classifies else X.sum(axis=1)
    members = [LogisticRegression(), DummyClassifier()] if classifies else ["kernel", DummyRegressor()]
    blended, plain = (fit(X, y, members=members, max_levels=1, **each) for each in ({}, {"blend": False}))
    assert blended.leaderboard_.weight[0] > 0.85
    assert error(blended, X, y) < 0.4 * error(plain, X, y)


@pytest.mark.parametrize("classifies", [True, False])
def test_the_blend_makes_little_of_chance_differences_between_equal_members(classifies, random):
    y = np.arange(100) % 2
    shared = 0.3 + 0.4 * y + random.uniform(-0.2, 0.2, 100)
    by_member = (shared + random.uniform(-0.03, 0.03, (6, 100)))[..., None]
    if classifies:
        by_member = np.concatenate([1 - by_member, by_member], axis=2)
    data = Dataset(np.zeros((100, 1)), None, Targets.classes(y, 2) if classifies else Targets.numbers(y))
    assert np.abs(fit_blend(data, by_member).weights - 1 / 6).max() < 0.12  # unshrunk, some get nothing


def test_calibration_makes_timid_votes_mean_what_they_say(random):
    X = random.randn(600 + NEW, 15)
    y = X.sum(axis=1) > 0
    blended, plain = (
        fit(X, y, members=["extra"], max_levels=1, n_trees=200, **each) for each in ({}, {"blend": False})
    )

    def timidity(model):
        return model.score(X[-NEW:], y[-NEW:]) - model.predict_proba(X[-NEW:]).max(axis=1).mean()

    assert abs(timidity(blended)) < 0.6 * timidity(plain)
    assert error(blended, X, y) < 0.9 * error(plain, X, y)


def test_levels_are_averaged(random):
    X = random.randn(200 + NEW, 6)
    y = X.sum(axis=1)
    constants = [[DummyRegressor(strategy="constant", constant=each)] for each in (1.0, -4.0)]
    model = fit(X, y, members=[[LinearRegression()], *constants], nested_scores=False)
    expected = [y, (y + 1) / 2, (y + 1 - 4) / 3]
    np.testing.assert_allclose(list(model.staged_predict(X)), expected, atol=1e-4)
    scores = [1 - np.mean((each - y)[:200] ** 2) / y[:200].var() for each in expected]
    np.testing.assert_allclose(model.level_scores_, scores, atol=1e-4)


def test_adaptive_weights_turn_the_second_level_to_the_rows_that_the_first_got_wrong(random):
    """Leaves of many rows, as on a large table, would otherwise outvote them."""
    X = random.randn(1000 + NEW, 12)
    y, hard = (X[:, 1] > 0) ^ (X[:, 0] > 1), np.flatnonzero(X[-NEW:, 0] > 1) - NEW
    options = {
        "members": [[LogisticRegression()], ["random", "extra"]],
        "min_samples_leaf": 20,
        "blend": False,
        "nested_scores": False,
    }
    adaptive, plain = fit(X, y, **options), fit(X, y, **options, row_weights=None)
    assert error(adaptive, X[hard], y[hard]) < 0.75 * error(plain, X[hard], y[hard])


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e10), (1e-60, 0), (1e60, 0)])
def test_passed_on_predictions_survive_float32_in_any_units(scale, shift, random):
    X = random.randn(300 + NEW, 20)
    y = X.sum(axis=1) * scale + shift
    model = fit(X, y, members=[[LinearRegression()], ["wide_extra"]], blend=False)
    assert model.score(X[-NEW:], y[-NEW:]) > 0.9  # the columns alone give under a half
