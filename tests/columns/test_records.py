import datetime as dt
import pickle
import subprocess
import sys
from decimal import Decimal
from functools import partial
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.feature_extraction.text import HashingVectorizer

import weald
from weald._columns.features.word_scores import count_words
from weald._kernels.words import HASHES
from weald.io.tables import TableWarning


def table(n_rows=400):
    random = np.random.default_rng(0)
    words = random.choice([f"wörd{i}" for i in range(40)], (n_rows, 4))
    X = pd.DataFrame(
        {
            "age": np.where(random.random(n_rows) < 0.1, np.nan, random.integers(18, 80, n_rows)),
            "fee": random.lognormal(size=n_rows),
            "plan": pd.Series(random.choice(["basic", "plus", "max"], n_rows)).mask(
                random.random(n_rows) < 0.1
            ),
            "job": [f"senior {each}" for each in words[:, 0]],
            "zip": pd.Categorical(random.choice([10115, 20095, 80331], n_rows)),
            "paid": random.random(n_rows) < 0.5,
            "seen": pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(10**14, size=n_rows), "us"),
            "note": [" ".join(each) for each in words],
        }
    )
    y = (
        X["age"].fillna(30) / X["fee"] / 40
        + 2 * (X["plan"] == "max")
        + (X["seen"].dt.day_of_week > 4)
        + (words == "wörd1").any(axis=1)
    )
    return X, y.to_numpy()


MODELS = [
    weald.BoostedTreesRegressor,
    partial(weald.BoostedTreesClassifier, n_estimators=300, made_features=False),
    partial(weald.WeightedForestClassifier, 20),
    partial(weald.DeepForestClassifier, max_levels=2, blend=False),
    partial(
        weald.DeepForestRegressor,
        members=["rotated", "discriminant", "neural", "kernel"],
        max_levels=1,
        blend=False,
    ),
]


@pytest.mark.filterwarnings("ignore:The model never saw")
@pytest.mark.parametrize("build", MODELS)
def test_records_and_single_rows_have_the_bits_of_a_batch(build):
    (X, y), model = table(), build(random_state=0)
    classifies = hasattr(model, "predict_proba")
    model.fit(X, np.digitize(y, [1.5, 3]) if classifies else y)
    X.loc[:3, ["plan", "job"]] = "gold", "junior wörd1"
    predict = model.predict_proba if classifies else model.predict
    batch, records = predict(X[:80]), X[:80].to_dict("records")
    assert_array_equal(predict(records), batch)
    assert_array_equal(np.concatenate([predict(each) for each in records[:20]]), batch[:20])
    assert_array_equal(np.concatenate([predict(X[at : at + 1]) for at in range(10)]), batch[:10])
    assert_array_equal(predict(X.assign(other=1).iloc[:5, ::-1]), batch[:5])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(records[9]), model.predict(X[:80])[9:10])


@pytest.fixture(scope="module")
def model():
    return weald.BoostedTreesRegressor(random_state=0).fit(*table())


@pytest.mark.filterwarnings("ignore:The model never saw")
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("age", [41, np.int8(41), "41", Decimal(41), None, pd.NA, "NA", True]),
        ("plan", ["Plus ", None, np.nan, "", 7, np.str_("max")]),
        ("zip", [20095, 20095.0, "20095", 5, None]),
        ("paid", [True, 0, "yes", None]),
        ("note", ["WÖRD1, wörd2", None, "?", 5]),
        (
            "seen",
            [
                *("2024-03-09", "2024-03-09T23:59", "2024-03-09 23:59:59.25", "2024-03-09T23:30:00-02:00"),
                *("9 March 2024", None, pd.NaT, dt.date(1960, 3, 9), dt.datetime(2024, 3, 9, 1, 2, 3, 4)),
                *(pd.Timestamp("2024-03-09 23:30", tz="Asia/Tokyo"), np.datetime64("2024-03-09")),
            ],
        ),
    ],
)
def test_a_cell_is_read_as_in_a_frame(model, name, cells):
    X = table()[0][:40]
    for cell in cells:
        found = model.inputs_.prepare_rows(model, X.iloc[0].to_dict() | {name: cell})
        wanted = model.inputs_.prepare_rows(model, X.assign(**{name: pd.Series([cell] * 40, dtype=object)}))
        assert_array_equal(found[0], wanted[0][:1], err_msg=repr(cell))
        assert (found[1] != wanted[1][:1]).nnz == 0


def test_records_go_by_name_and_say_what_is_wrong(model):
    X, y = table()
    record = X.iloc[0].to_dict()
    assert model.predict(
        MappingProxyType({key.upper(): cell for key, cell in record.items()} | {"id": 3})
    ) == model.predict(record)
    assert weald.shap_values(model, record).data["plan"].tolist() == [record["plan"]]
    assert_array_equal(model.predict_interval(record), model.predict_interval(X)[:1])
    with pytest.warns(TableWarning, match="'plan' \\('gold'\\)"):
        model.predict(record | {"plan": "gold"})
    for bad, words in [
        ({key: cell for key, cell in record.items() if key != "fee"}, "no column 'fee'.*None"),
        (record | {"age": "old"}, "'age' has 'old'"),
        (record | {"age": [1, 2]}, "holds a list"),
        (record | {"age": float("inf")}, "infinity"),
        (record | {"age": 10**400}, "too large"),
        (record | {"seen": "2024-13-01"}, "'seen'"),
        ([record, [1, 2]], "only records"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            model.predict(bad)
    numbers = X[["age", "fee"]]
    plain = weald.BoostedTreesRegressor(n_estimators=3).fit(numbers, y)
    assert plain.predict(record) == plain.predict(numbers)[0]
    with pytest.raises(ValueError, match="without names"):
        plain.fit(numbers.to_numpy(), y).predict(record)


def test_words_are_hashed_as_scikit_learn_does():
    texts = ["", "a", "One two, THREE one two", "größer als 十二 x_1\nabcd abcde abcdef", "?!"]
    options = {"token_pattern": r"\w+", "ngram_range": (1, 2), "alternate_sign": False, "norm": None}
    wanted, found = (
        HashingVectorizer(n_features=HASHES, **options).transform(texts),
        count_words([texts[::-1], texts]),
    )
    assert (found[:, HASHES:] != wanted).nnz == (found[:, :HASHES] != wanted[::-1]).nnz == 0


def test_a_first_answer_needs_neither_pandas_nor_arrow_nor_matplotlib(model, tmp_path):
    weald.save(model, tmp_path / "m.weald")
    record = table()[0].assign(seen="2024-03-09", plan="new").fillna({"age": 1}).to_dict("records")[0]
    code = (
        "import sys; sys.modules.update(pandas=None, pyarrow=None, matplotlib=None); import weald\n"
        f"print(weald.load(sys.argv[1]).predict({record!a})[0])"
    )
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "m.weald"], capture_output=True, text=True)
    with pytest.warns(TableWarning):
        assert done.stdout.strip() == str(model.predict(record)[0]), done.stderr


def test_no_record_changes_how_another_is_read():
    hours = pd.date_range("2023-07-01", periods=300, freq="h", tz="Europe/Berlin")
    X = pd.DataFrame({"at": hours, "v": np.arange(300) * 5.1})
    model = weald.BoostedTreesRegressor(n_estimators=30).fit(X, hours.hour + X["v"] / 50)
    one, other = {"at": "2023-07-04T10:30:00", "v": "1.234"}, {"at": "2023-07-04T10:30:00+02:00", "v": "1,5"}
    assert model.predict([one, other])[0] == model.predict(one)
    assert len(set(model.predict(pd.DataFrame(20 * [one, other]).assign(v=1)))) == 1
    with pytest.raises(ValueError, match="'x' in record 1"):
        model.predict([one, one | {"v": "x"}])


def test_a_forest_takes_records_too():
    X, y = table()
    forest = weald.RandomForestRegressor(3).fit(X, y)
    assert_array_equal(forest.predict(X[:9].to_dict("records")), forest.predict(X)[:9])
