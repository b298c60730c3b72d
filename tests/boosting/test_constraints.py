"""Monotonic constraints hold for every row, in every model that takes them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier

import weald

RULES = {"up": 1, "down": -1}


def table(seed, n_rows=1200):
    """The truth breaks both constraints in places."""
    random = np.random.RandomState(seed)
    X = pd.DataFrame(random.uniform(-1, 1, (n_rows, 3)), columns=["up", "down", "free"])
    X["plan"] = random.choice(list("abcdefghijkl"), n_rows)
    X["day"] = pd.Timestamp("2020") + pd.to_timedelta(random.randint(900, size=n_rows), "D")
    y = X.up + np.sin(6 * X.up) - X.down + X.free * X.down + (X.plan < "d") + 0.3 * random.randn(n_rows)
    X.loc[random.rand(n_rows) < 0.05, "up"] = np.nan
    return X, y


def worst_step(model, X, name):
    """The largest move against the column's constraint, along a grid through each row."""
    grid = np.linspace(-1.2, 1.2, 50)
    rows = X.loc[X.index[:60].repeat(len(grid))].assign(**{name: np.tile(grid, 60)})
    answers = model.predict_proba(rows)[:, 1] if is_classifier(model) else model.predict(rows)
    return (-RULES[name] * np.diff(answers.reshape(60, -1))).max()


MODELS = [
    weald.BoostedTreesClassifier(),
    weald.BoostedTreesClassifier(n_estimators=50),
    *(weald.BoostedTreesRegressor(loss) for loss in ("squared_error", "huber", "quantile", "tweedie")),
    weald.DeepForestClassifier(n_trees=20),
    weald.DeepForestRegressor(n_trees=20),
    weald.DeepForestClassifier(n_trees=20, max_levels=3, nested_scores=False),
    weald.DeepForestRegressor(n_trees=20, max_levels=3, nested_scores=False),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_whole_answer_obeys(model):
    X, y = table(0)
    y = y > 0 if is_classifier(model) else y + 6
    free = model.set_params(random_state=0, monotonic_cst=None).fit(X, y)
    assert worst_step(free, X, "up") > 0.01
    bound = model.set_params(monotonic_cst=RULES).fit(X, y)
    assert max(worst_step(bound, X, name) for name in RULES) < 1e-12
    assert bound.score(X, y) > (0.75 if is_classifier(model) else 0.55)


@pytest.mark.parametrize(
    "kind", [weald.BoostedTreesRegressor, weald.RandomForestRegressor, weald.DecisionTreeRegressor]
)
def test_a_dict_is_the_array_by_name(kind):
    X, y = table(0, 300)
    X = X.drop(columns=["plan", "day"]).fillna(0)
    by_name, by_place = (kind(monotonic_cst=each, random_state=0).fit(X, y) for each in (RULES, [1, -1, 0]))
    np.testing.assert_array_equal(by_name.predict(X), by_place.predict(X))


@pytest.mark.parametrize("kind", [weald.BoostedTreesClassifier, weald.DeepForestClassifier])
@pytest.mark.parametrize(
    ("given", "n_classes", "message"),
    [
        ({"upp": 1}, 2, "monotonic_cst.*'upp'"),
        ({"plan": 1}, 2, "has no order"),
        ({"up": 2}, 2, "-1, 0 or 1"),
        ([1, 0], 2, "has shape 2"),
        (RULES, 3, "multiclass"),
    ],
)
def test_a_bad_constraint_is_refused(kind, given, n_classes, message):
    with pytest.raises(ValueError, match=message):
        kind(monotonic_cst=given).fit(table(0, 90)[0], np.arange(90) % n_classes)


def test_a_member_that_cannot_obey_is_refused_by_name():
    with pytest.raises(ValueError, match=r"'kernel' cannot take this table: it has monotonic constraints"):
        weald.DeepForestRegressor(members=["kernel"], monotonic_cst=RULES).fit(*table(0, 90))
