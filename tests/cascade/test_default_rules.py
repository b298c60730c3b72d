"""How the default adapts to a table's size, its duplicate rows and its sample weights."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from weald import DeepForestClassifier, DeepForestRegressor
from weald._base.dataset import Dataset
from weald._base.losses import LOG_LOSS, SQUARED_ERROR
from weald._engine.targets import Targets
from weald.cascade.defaults import Defaults, auto_members, count_leaf_rows, count_trees, make_member

SEED = 0
each_loss = pytest.mark.parametrize("loss", [LOG_LOSS, SQUARED_ERROR], ids=lambda loss: loss.name)


@pytest.fixture
def random():
    return np.random.RandomState(SEED)


def classifier(**options):
    return DeepForestClassifier(**{"n_trees": 30, "random_state": SEED} | options)


def regressor(**options):
    return DeepForestRegressor(**{"n_trees": 30, "random_state": SEED} | options)


def defaults(n_rows=1000, n_columns=10, n_outputs=1, loss=LOG_LOSS):
    shape = {"n_rows": n_rows, "n_columns": n_columns, "n_outputs": n_outputs}
    criterion = "gini" if loss is LOG_LOSS else "squared_error"
    return Defaults(loss=loss, n_trees=10, criterion=criterion, min_samples_leaf=1, **shape)


def sized(name, *shape, **options):
    return make_member(name, defaults(*shape, **options))


def rises(*values):
    return bool((np.diff(values) > 0).all())


def first_trees(model):
    return model.members_[0][0].ensemble_.trees


def smallest_leaf(model):
    return first_trees(model).n_rows.min()


def test_trees_fall_as_rows_grow_but_not_to_nothing(random):
    assert count_trees(10) == count_trees(10_000) > count_trees(50_000) > count_trees(10**6)
    assert count_trees(10**6) == count_trees(10**9) >= 10
    X = random.rand(25_000, 1)
    model = classifier(members=["random"], n_trees="auto").fit(X, X[:, 0] > 0.5)
    assert len(first_trees(model)) == count_trees(25_000) < count_trees(10)


def test_leaves_grow_with_the_rows_and_sooner_in_regression():
    def leaf_rows(targets):
        return count_leaf_rows(Dataset(targets.values, None, targets))

    sizes = 1000, 3000, 20_000, 200_000
    classes = [leaf_rows(Targets.classes(np.arange(size) % 2, 2)) for size in sizes]
    numbers = [leaf_rows(Targets.numbers(np.zeros(size))) for size in sizes]
    assert 1 == classes[0] == classes[2] < classes[3]
    assert numbers[0] == 1 and rises(*numbers) and numbers[3] == classes[3]


@pytest.mark.parametrize("name", ["wide", "wide_extra"])
def test_larger_leaves_average_a_regressors_noise_away(name, random):
    X, y = random.rand(6000, 2), random.randn(6000)
    auto, single = (
        regressor(members=[name], **each).fit(X[:5000], y[:5000]).predict(X[5000:])
        for each in ({}, {"min_samples_leaf": 1})
    )
    assert auto.var() < 0.8 * single.var()


@pytest.mark.parametrize("paper", ["gcforest", "screening", "awdf"])
def test_published_models_keep_leaves_of_one_row_on_a_large_table(paper, random):
    X = random.rand(66_000, 1)
    y = X[:, 0] > 0.5
    y[::1000] ^= True
    small = {"members": ["random"], "n_trees": 1, "max_levels": 1, "random_state": SEED}
    assert smallest_leaf(DeepForestClassifier.as_published(paper, **small).fit(X, y)) == 1
    assert smallest_leaf(DeepForestClassifier(**small).fit(X, y)) > 1


@pytest.mark.parametrize("name", ["wide", "wide_extra", "discriminant"])
def test_wide_splits_try_a_falling_share_of_the_columns_but_always_more_than_the_root(name):
    columns = np.array([30, 100, 1000, 10_000])
    shares = np.array([sized(name, n_columns=each).forest.max_features for each in columns])
    assert rises(*shares[::-1], 1)
    assert (shares * columns > 1.5 * columns**0.5).all()


def test_discriminant_tries_fewer_columns_than_wide_so_that_its_trees_differ():
    assert sized("discriminant").forest.max_features < sized("wide").forest.max_features


@each_loss
@pytest.mark.parametrize("setting", ["max_leaf_nodes", "max_bins"])
def test_boosted_trees_get_finer_with_more_rows_within_bounds(setting, loss):
    sizes = 10, 100, 1000, 3000, 10**6, 10**7
    values = [getattr(sized("boosted", size, loss=loss), setting) for size in sizes]
    assert 2 < values[0] == values[1] and rises(*values[1:5]) and values[4] == values[5] <= 255


@each_loss
def test_boosting_rounds_rise_with_the_rows_until_they_cost_too_much(loss):
    def rounds(*shape):
        return sized("boosted", *shape, loss=loss).max_iter

    assert rounds(1000) < rounds(10_000) == rounds(20_000)
    for costly in (10**6, 10, 1), (10**5, 100, 1), (10**5, 10, 10):
        assert rounds(10**8) < rounds(*costly) < rounds(10**5, 10, 1)
    assert rounds(10**8) == rounds(10**9) >= 50


@each_loss
def test_the_learning_rate_makes_up_for_fewer_rounds(loss):
    ample, short = sized("boosted", 10_000, loss=loss), sized("boosted", 10**8, loss=loss)
    assert 0.05 < ample.learning_rate < short.learning_rate < 0.5


@each_loss
@pytest.mark.parametrize("setting", ["min_child_weight", "max_features"])
def test_boosted_splits_on_a_large_table_need_more_weight_and_try_more_columns(setting, loss):
    assert rises(0, *(getattr(sized("boosted", size, loss=loss), setting) for size in (1000, 10_000)))


def test_min_child_weight_allows_for_a_classifiers_small_hessians():
    """A row's is 1 in regression, and at most a quarter in classification."""
    assert sized("boosted", loss=SQUARED_ERROR).min_child_weight >= 4 * sized("boosted").min_child_weight


def test_shallow_boosted_trees_stop_growing_where_the_others_go_on():
    def leaves(name):
        return [sized(name, size).max_leaf_nodes for size in (500, 10_000, 10**6)]

    shallow, deep = leaves("shallow_boosted"), leaves("boosted")
    assert deep[0] == shallow[0] < shallow[1] == shallow[2] < deep[1]


def test_landmarks_rise_with_the_rows_within_bounds(random):
    counts = [sized("kernel", size).n_landmarks for size in (100, 1000, 4000, 10**5, 10**7)]
    assert counts[0] == counts[1] and rises(*counts[1:4]) and counts[3] == counts[4]
    X = random.rand(4000, 2)
    assert len(regressor(members=["kernel"]).fit(X, X[:, 0]).members_[0][0].landmarks_) == counts[2]


@pytest.mark.parametrize(
    ("shape", "boosts"),
    [
        ((500, 10, 4), [True, True]),
        ((500, 10, 10), [False, False]),
        ((5000, 10, 1), [True, True]),
        ((6000, 10, 10), [False, False]),
        ((20_000, 10, 10), [True, True]),
        ((20_000, 300, 10), [False, False]),
        ((20_000, 3000, 1), [False, False]),
    ],
)
def test_boosting_is_left_out_where_it_does_not_pay(shape, boosts, random):
    data = Dataset(random.rand(20, 6).astype(np.float32), None, Targets.classes(np.arange(20) % 2, 2))
    levels = [auto_members(defaults(*shape), depth, data) for depth in (0, 1)]
    assert ["boosted" in levels[0], "shallow_boosted" in levels[1]] == boosts


@pytest.mark.parametrize(
    ("n_columns", "n_classes", "boosts"), [(6, 3, True), (6, 10, False), (1200, 2, True), (1200, 3, False)]
)
def test_boosting_is_priced_by_the_tables_own_columns_and_classes(n_columns, n_classes, boosts, random):
    model = classifier(n_trees=2, max_levels=1).fit(random.rand(30, n_columns), np.arange(30) % n_classes)
    assert ("boosted" in set(model.leaderboard_.member)) == boosts


@pytest.mark.parametrize("form", [sparse.csr_array, np.asarray])
def test_plain_forests_keep_a_classifier_varied_on_a_sparse_or_very_wide_table(form, random):
    X, y = random.rand(40, 2100) * (random.rand(40, 2100) < 0.2), np.arange(40) % 2

    def forests(model):
        return [(type(each.forest), each.forest.max_features) for each in model.fit(form(X), y).members_[0]]

    assert len(set(forests(classifier(n_trees=2, max_levels=1)))) == 4
    assert [share < 1 for _, share in forests(regressor(n_trees=2, max_levels=1))] == [False, True]


def two_stories(random):
    """Heavy rows follow the first column. Light ones, of which there are more, say the opposite."""
    X, heavy = random.randn(600, 3), random.rand(600) < 0.4
    return X, np.where(heavy, X[:, 0], -X[:, 0]), np.where(heavy, 100.0, 1.0)


@pytest.mark.parametrize("classifies", [True, False])
@pytest.mark.parametrize(
    ("name", "cv"),
    [
        *((name, None) for name in ("wide", "wide_extra", "rotated", "discriminant", "kernel", "boosted")),
        ("neural", None),
        ("boosted_features", None),
        ("random", 3),
        ("extra", 3),
    ],
)
def test_every_member_follows_the_heavy_rows(name, cv, classifies, random):
    (X, y, weights), new = two_stories(random), random.randn(300, 3)
    make, y, truth = (classifier, y > 0, new[:, 0] > 0) if classifies else (regressor, y, new[:, 0])
    model = make(members=[name], cv=cv, blend=False).fit(X, y, weights)
    assert model.score(new, truth) > 0.7  # without weights, under a half
    assert model.validation_score_ > 0.65


@pytest.mark.parametrize("estimator", [GaussianNB(), KNeighborsClassifier()], ids=["weighs", "resampled"])
def test_a_cross_fitted_estimator_follows_the_heavy_rows(estimator, random):
    (X, y, weights), new = two_stories(random), random.randn(300, 3)
    model = classifier(members=[estimator], blend=False).fit(X, y > 0, weights)
    assert model.score(new, new[:, 0] > 0) > 0.75


@pytest.mark.parametrize("strategy", ["split", "draw"])
def test_the_second_level_follows_the_heavy_rows_beside_its_adaptive_weights(strategy, random):
    (X, y, weights), new = two_stories(random), random.randn(300, 3)
    options = {"max_levels": 2, "blend": False, "nested_scores": False, "weight_strategy": strategy}
    model = classifier(members=[[DummyClassifier()], ["random"]], **options).fit(X, y > 0, weights)
    assert model.score(new, new[:, 0] > 0) > 0.8


def test_discriminants_point_where_the_heavy_rows_do(random):
    X, new, light = random.randn(600, 20), random.randn(300, 20), random.rand(600) < 0.5
    y = np.where(light, X @ np.tile([3, -3], 10), X.sum(axis=1))
    model = regressor(members=["discriminant"], max_levels=1).fit(X, y, np.where(light, 1e-6, 1))
    assert model.score(new, new.sum(axis=1)) > 0.85


def test_the_kernels_penalty_is_chosen_for_the_heavy_rows(random):
    """The light rows would choose the largest, which shrinks the most."""
    (X, y, weights), new = two_stories(random), random.uniform(-2, 2, (300, 3))
    model = regressor(members=["kernel"]).fit(X, y, weights**4)
    assert 1 - model.score(new, new[:, 0]) < 2e-3


def test_the_blend_prefers_the_member_that_suits_the_heavy_rows(random):
    y = (random.rand(400) < 0.3).astype(float)
    weights = np.where(y, 20.0, 1.0)
    members = [DummyRegressor(strategy="constant", constant=each) for each in (0.0, 1.0)]
    model = regressor(members=members).fit(random.rand(400, 1), y, weights)
    assert model.leaderboard_.weight[1] == pytest.approx(np.average(y, weights=weights), abs=0.03)


def test_calibration_gives_the_weighted_class_shares(random):
    y = random.rand(1000) < 0.3
    X, weights = random.rand(1000, 1), np.where(y, 10.0, 1.0)
    model = classifier(members=[DummyClassifier(strategy="uniform")]).fit(X, y, weights)
    assert model.predict_proba(X)[:, 1] == pytest.approx(np.average(y, weights=weights), abs=0.03)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("classifies", [True, False])
def test_scores_are_weighted(classifies, nested, random):
    X, y, weights = two_stories(random)
    make, member, y = (
        (classifier, LogisticRegression(), y > 0) if classifies else (regressor, LinearRegression(), y)
    )
    model = make(members=[member], nested_scores=nested).fit(X, y, weights)
    expected = pytest.approx(model.score(X, y, weights), abs=0.05)
    assert model.validation_score_ == expected
    assert model.leaderboard_.score[0] == expected
    assert model.score(X, y) < 0.6 < model.validation_score_
