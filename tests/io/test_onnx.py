from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import weald

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore:The model never saw")


def table(n_rows, seed, is_new=False):
    random = np.random.default_rng(seed)

    def with_gaps(values):
        return pd.Series(values).mask(random.random(n_rows) < 0.08)

    start = pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(800 * 86_400, size=n_rows), "s")
    shop = np.minimum(random.geometric(0.03, n_rows), 400)
    X = pd.DataFrame(
        {
            "debt": with_gaps(random.lognormal(size=n_rows)).astype("float32"),
            "income €": random.integers(0, 9, n_rows)
            * random.lognormal(size=n_rows).astype("float32").round(2),
            "tiny": (1e-9 * random.random(n_rows)).astype("float32"),
            "soil": with_gaps(random.choice(["clay", "loam", "Sänd", "peat", *["chalk"] * is_new], n_rows)),
            "shop": [f"s{each}" for each in shop],
            "kind": [f"k{each}" for each in random.integers(12, size=n_rows)],
            "zip": pd.Categorical(random.choice([10115, 20095, 80331, *[5] * is_new], n_rows)),
            "grade": pd.Categorical(random.choice(["low", "high"], n_rows), ["low", "high"], ordered=True),
            "flag": random.random(n_rows) < 0.5,
            "start": with_gaps(start),
            "end": (start + pd.to_timedelta(random.integers(50, size=n_rows), "D"))
            .tz_localize("UTC")
            .tz_convert("Europe/Berlin"),
            "wait": pd.to_timedelta(random.integers(5000, size=n_rows), "s"),
            "_1": np.nan,
        }
    ).astype({"income €": "float32"})
    y = (
        3 * np.tanh(X["debt"].fillna(1) / (X["income €"] + 0.1))
        + (X["soil"] == "clay")
        + 2 * np.sin(shop)
        + 1e9 * X["tiny"]
    )
    y += (
        2 * (start.day_of_week > 4)
        + start.hour / 12
        + (X["end"].dt.day > 20)
        + np.sin(start.day_of_year / 58)
    )
    y += X["flag"] * (X["zip"] == 20095) + 2 * (shop % 2) * (X["kind"] < "k4") + (X["wait"].dt.seconds > 2500)
    return X, (y + random.normal(0, 0.3, n_rows)).to_numpy()


def run(model, X):
    exported = weald.to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    session, feed = onnxruntime.InferenceSession(exported.SerializeToString()), {}
    for given, (_, cells) in zip(session.get_inputs(), pd.DataFrame(X).items(), strict=True):
        if cells.dtype.kind == "M":
            cells = cells.dt.strftime("%Y-%m-%dT%H:%M:%S")
        elif cells.dtype.kind == "m":
            cells = cells.dt.total_seconds()
        is_text = given.type == "tensor(string)"
        feed[given.name] = (cells.astype(str).where(cells.notna(), "") if is_text else cells).to_numpy(
            object if is_text else "f4"
        )[:, None]
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, feed), strict=True))


def assert_agrees(model, X):
    found = run(model, X)
    if not hasattr(model, "classes_"):
        wanted = model.predict(X)
        return assert_allclose(found["prediction"], wanted, atol=1e-5 * np.abs(wanted).max())
    proba = model.predict_proba(X)
    assert_allclose(found["probabilities"], proba, atol=1e-5)
    is_clear = np.diff(np.sort(np.pad(proba, ((0, 0), (1, 0))))[:, -2:])[:, 0] > 1e-5
    assert_array_equal(found["label"][is_clear], model.predict(X)[is_clear])


MODELS = [
    weald.DecisionTreeClassifier,
    weald.ExtraTreeRegressor,
    partial(weald.RandomForestClassifier, 20, min_samples_leaf=2),
    partial(weald.ExtraTreesRegressor, 150, max_depth=4),
    partial(weald.BaggingClassifier, max_features=0.6),
    weald.BaggingRegressor,
    partial(weald.WeightedForestClassifier, 20, decision="balanced_accuracy"),
    partial(weald.WeightedForestClassifier.as_published, n_estimators=20),
    partial(weald.BoostedTreesClassifier, decision="f1_macro"),
    partial(weald.BoostedTreesRegressor, "poisson", n_estimators=30),
]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("build", MODELS)
def test_onnx_runtime_gives_wealds_answers(build, seed):
    (X, y), model = table(700, seed), build(random_state=seed)
    if hasattr(model, "predict_proba"):
        y = np.array(["low", "mid", "é"])[np.digitize(y, [5, 8])] if seed else y > 7
    else:
        y = np.abs(y)
    assert_agrees(model.fit(X, y), table(300, 9, is_new=True)[0])


def test_every_kind_of_made_feature_is_exported():
    model = weald.BoostedTreesRegressor(random_state=0).fit(*table(3000, 0))
    means, calendar = model.features_.means, model.inputs_.calendar
    assert (
        model.features_.ratios
        and (means.combinations[:, 1] >= 0).any()
        and set(calendar.parts) == set(range(5))
    )
    assert_agrees(model, table(1000, 9, is_new=True)[0])


@pytest.mark.parametrize("y", [np.zeros(40), np.arange(40.0) * 1e30, np.arange(80.0).reshape(40, 2)])
def test_arrays_stumps_and_several_outputs(y):
    X = np.random.default_rng(0).random((40, 3), np.float32)
    assert_agrees(weald.RandomForestRegressor(3).fit(X, y), X)
    assert_agrees(weald.RandomForestClassifier(3).fit(X, np.arange(40) % (3 if y.any() else 1)), X)


def test_dates_are_iso_text_and_other_text_stops_the_run():
    X = pd.DataFrame(
        {
            "day": pd.to_datetime(
                ["1969-12-31", "2024-02-29 10:30", "2024-02-29 10:35", None], format="ISO8601"
            )
        }
    )
    exported = weald.to_onnx(weald.DecisionTreeRegressor().fit(X.assign(kind="a"), [0, 1, 2, 3]))
    session = onnxruntime.InferenceSession(exported.SerializeToString())

    def predict(*days):
        return session.run(
            None, {"day": np.array(days, object)[:, None], "kind": np.full((len(days), 1), "a", object)}
        )[0]

    assert predict("1969-12-31", "2024-02-29 10:30", "2024-02-29T10:35:00.0Z", "").tolist() == [0, 1, 2, 3]
    for bad in ("29/02/2024", "2024-02-29T10:30:00+02:00", "2023-13-45"):
        with pytest.raises(Exception, match="date in 'day'"):
            predict(bad)


def test_what_cannot_be_exported_names_what_can():
    X, y = table(200, 0)
    notes = X[["debt"]].assign(note=[f"lent to the firm {each % 9} on day {each}" for each in range(200)])
    for model, words in [
        (weald.DeepForestRegressor(effort="low").fit(X, y), "BoostedTreesRegressor"),
        (weald.BaggingRegressor(Ridge(), 2).fit(X[["tiny"]], y), "BoostedTreesRegressor"),
        (weald.BoostedTreesRegressor(n_estimators=2).fit(notes, y), "'note', and free text.*text_features"),
        (weald.DecisionTreeClassifier().fit(X, np.c_[y > 3, y > 5]), "several outputs"),
        (weald.DecisionTreeRegressor().fit(1e9 + np.arange(200.0)[:, None], y), "float32"),
        (weald.DecisionTreeRegressor().fit(X.rename(columns={"debt": "prediction"}), y), "'prediction'"),
    ]:
        with pytest.raises(ValueError, match=words):
            weald.to_onnx(model)


def test_labels_may_be_spelt_as_in_training():
    x = np.random.default_rng(0).random(200)
    X = pd.DataFrame(
        {"work": np.where(x * 10 % 1 > 0.5, " Private", "State "), "band": pd.cut(x, [0, 0.3, 0.6, 1])}
    )
    assert_agrees(weald.DecisionTreeRegressor().fit(X, X["band"].cat.codes + 5 * (X["work"] == "State ")), X)
