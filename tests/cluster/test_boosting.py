import os
import signal
import time
from contextlib import nullcontext

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_array_equal

import weald
from weald._engine.block_trees import BlockTrees
from weald.boosting import stages
from weald.dask.actors import HeldBlocks
from weald.io.tables import TableWarning

N_ROWS = 40_000  # several shards
FIXED = {"n_estimators": 4, "max_leaf_nodes": 12, "subsample": 0.7, "max_features": 0.6, "random_state": 0}


@pytest.fixture(scope="module")
def rows():
    random, n = np.random.default_rng(0), N_ROWS
    X = pd.DataFrame(
        {
            "size": random.lognormal(size=n),
            "depth": random.lognormal(size=n),
            "gaps": np.where(random.random(n) < 0.2, np.nan, random.random(n).round(2)),
            "soil": random.choice(["clay", "loam", "sand", "silt"], n),
            "plot": [f"p{each}" for each in random.geometric(0.06, n)],
            "sown": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(99, size=n), "D"),
        }
    )
    amount = (
        4 * (X["size"] > X["depth"])
        + (X["soil"] == "clay")
        + (X["sown"].dt.day_of_week > 4)
        + random.gamma(2, size=n)
    )
    return X.assign(amount=amount, weight=random.integers(4, size=n) / 2, farm=random.integers(3000, size=n))


def on_partitions(model, table, client, n_partitions=5, **options):
    return weald.dask.fit(
        model, dd.from_pandas(table, n_partitions, sort=False), "y", client=client, **options
    )


def assert_same(one, other, X):
    for ours, theirs in zip(one.ensemble_.outputs, other.ensemble_.outputs, strict=True):
        for name in ("nodes", "values", "n_rows", "weights", "category_places"):
            assert_array_equal(getattr(ours, name), getattr(theirs, name), name)
    assert_array_equal(*(getattr(each, "predict_proba", each.predict)(X[:500]) for each in (one, other)))


def local_twin(model, table, **options):
    X = table.drop(columns=["y", *(each for each in [options.get("sample_weight")] if each)])
    options |= {"sample_weight": table["weight"]} if "sample_weight" in options else {}
    return type(model)(**model.get_params()).fit(X, table["y"], **options), X


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        ("squared_error", {"monotonic_cst": {"size": 1}, "max_depth": 3}),
        ("quantile", {"quantile": 0.8, "monotonic_cst": {"depth": -1}}),
        ("huber", {"subsample": 1.0}),
        ("tweedie", {"max_leaf_nodes": 40}),
        (2, {"class_weight": "balanced"}),
        (3, {}),
    ],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_number_of_rounds_gives_the_local_bits(client, rows, loss, options, is_weighted):
    table = rows.drop(columns="farm").rename(columns={"amount": "y"})
    if isinstance(loss, int):
        table["y"] = pd.qcut(table["y"], loss, labels=list("abc"[:loss])).astype(str)
        model = weald.BoostedTreesClassifier(**FIXED | options)
    else:
        model = weald.BoostedTreesRegressor(loss, **FIXED | options)
    table, weights = (table.sort_values("y"), {"sample_weight": "weight"}) if is_weighted else (table, {})
    local, X = local_twin(model, table, **weights)
    assert_same(on_partitions(model, table, client, 7 if is_weighted else 2, **weights), local, X)
    assert_array_equal(model.inputs_.ranges, local.inputs_.ranges)
    assert_array_equal(model.row_fingerprints_.lowest, local.row_fingerprints_.lowest)


@pytest.mark.parametrize("n_workers", [1, 3])
def test_the_number_of_workers_changes_no_bit(rows, n_workers):
    table, model = rows.rename(columns={"amount": "y"}), weald.BoostedTreesRegressor(**FIXED)
    options = {"n_workers": n_workers, "threads_per_worker": 1, "processes": False}
    with weald.dask.local_cluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        for each, n_partitions in ((table, 2), (table.sort_values("y"), 7)):
            assert_same(on_partitions(model, each, client, n_partitions), *local_twin(model, each))


@pytest.mark.parametrize("ties", [{}, {"groups": "farm"}, {"time": "sown", "sample_weight": "weight"}])
def test_an_automatic_fit_gives_the_local_bits_and_scores(client, rows, monkeypatch, tmp_path, ties):
    monkeypatch.setattr(stages, "LARGE_ROWS", N_ROWS // 2)
    table, ties = (
        rows.drop(columns="plot").rename(columns={"amount": "y"}),
        {"groups": False, "time": False} | ties,
    )
    model = weald.BoostedTreesRegressor("poisson", learning_rate=0.6, random_state=0)
    local, X = local_twin(model, table, **ties)
    assert_same(on_partitions(model, table, client, **ties), local, X)
    assert model.features_.ratios and model.validation_basis_ == local.validation_basis_
    assert model.validation_scores_ == local.validation_scores_ and model.validation_score_ > 0.15
    weald.save(model, tmp_path / "m.weald")
    assert_array_equal(
        weald.load(tmp_path / "m.weald").predict_interval(X[:99]), local.predict_interval(X[:99])
    )


def test_a_small_table_gets_the_whole_local_fit(client, rows):
    customers = np.arange(1500) % 300
    table = rows[:1500].assign(customer_id=customers, y=rows["amount"].to_numpy()[customers])
    with pytest.warns(TableWarning, match="customer_id"):
        model = on_partitions(weald.BoostedTreesRegressor(random_state=0), table, client)
    with pytest.warns(TableWarning):
        assert_same(model, *local_twin(model, table))


def test_rows_without_weight_do_not_make_a_table_large(client, rows, monkeypatch):
    monkeypatch.setattr(stages, "LARGE_ROWS", 900)
    table = rows[:1000].drop(columns="farm").rename(columns={"amount": "y"})
    model = weald.BoostedTreesRegressor(learning_rate=0.6, random_state=0)
    local, X = local_twin(model, table, sample_weight="weight")
    assert_same(on_partitions(model, table, client, sample_weight="weight"), local, X)


def test_what_cannot_be_learned_from_partitions_is_named(client, monkeypatch):
    monkeypatch.setattr(stages, "LARGE_ROWS", 100)
    row = np.arange(400)
    table = pd.DataFrame(
        {"note": [f"parcel {each % 300} came late and was wet" for each in row], "y": row % 2}
    )
    with pytest.raises(ValueError, match=r"only that: 'note'"):
        on_partitions(weald.BoostedTreesClassifier(**FIXED), table, client)
    model = weald.BoostedTreesClassifier(categorical_features=["note"], **FIXED)
    assert on_partitions(model, table, client).score(table[["note"]], table["y"]) > 0.5
    with pytest.raises(ValueError, match="needs 5, but has 3"):
        on_partitions(weald.BoostedTreesClassifier(), table.assign(note=row, g=row % 3), client, groups="g")
    with pytest.raises(ValueError, match="missing label"):
        on_partitions(model, table.assign(y=np.where(row, "a", None)), client)


@pytest.mark.parametrize("are_tied", [True, False])
def test_groups_that_seldom_meet_in_a_sample_are_followed_up_by_their_name(client, monkeypatch, are_tied):
    monkeypatch.setattr(stages, "LARGE_ROWS", 1000)
    monkeypatch.setattr("weald.dask.reading.SAMPLED_ROWS", 400)
    random = np.random.default_rng(0)
    customers = random.permutation(np.arange(N_ROWS) // 2)
    y = (random.random(N_ROWS) < 0.5)[customers if are_tied else slice(None)]
    table = pd.DataFrame({"customer_id": customers, "x": random.random(N_ROWS), "y": y})
    with pytest.warns(TableWarning, match="customer_id") if are_tied else nullcontext():
        model = on_partitions(weald.BoostedTreesClassifier(max_leaf_nodes=4, random_state=0), table, client)
    assert model.validation_basis_ == ("new_groups" if are_tied else "random_rows")


def test_arrays_and_values_beside_them(client):
    X = np.random.default_rng(0).random((500, 3))
    model = weald.BoostedTreesRegressor(**FIXED)
    X_parts, y, groups = (da.from_array(each, 150) for each in (X, X[:, 0], np.arange(500) // 5))
    weald.dask.fit(model, X_parts, y, client=client, groups=groups)
    assert_same(model, weald.BoostedTreesRegressor(**FIXED).fit(X, X[:, 0]), X)
    for options, error, words in [
        ({"X_val": X}, TypeError, "X_val"),
        ({"rows_per_tree": 9}, ValueError, "every row"),
    ]:
        with pytest.raises(error, match=words):
            weald.dask.fit(model, X_parts, y, client=client, **options)
    with pytest.raises(ValueError, match="above 0"):
        weald.dask.fit(weald.BoostedTreesRegressor("gamma", **FIXED), X_parts, y - 0.5, client=client)


def test_a_tree_takes_few_questions(client, rows, monkeypatch):
    asked, ask = [], HeldBlocks.ask
    monkeypatch.setattr(HeldBlocks, "ask", lambda self, *given: asked.append(given[0]) or ask(self, *given))
    model = weald.BoostedTreesRegressor(n_estimators=1, max_leaf_nodes=100)
    on_partitions(model, rows.rename(columns={"amount": "y"}), client)
    assert len(model.ensemble_.trees.nodes) == 199 and len(asked) < 25


def test_a_lost_worker_changes_no_bit(client, rows, monkeypatch):
    table = rows.assign(y=rows["amount"].clip(1, 3).round()).drop(columns="amount")
    model, ask, asked = weald.BoostedTreesClassifier(**FIXED), HeldBlocks.ask, []

    def killing(self, *given):
        asked.append(given[0])
        if asked.count("begin") == 5 and asked[-2:] == ["open", "split"]:  # within a round, and within a tree
            os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)
        return ask(self, *given)

    monkeypatch.setattr(HeldBlocks, "ask", killing)
    assert_same(on_partitions(model, table, client), *local_twin(model, table))
    assert asked.count("begin") == 3 * 4 + 1
    client.wait_for_workers(2)


def test_an_interruption_frees_the_workers_and_leaves_the_model(client, rows, monkeypatch):
    def interrupted(*given):
        raise KeyboardInterrupt

    monkeypatch.setattr(BlockTrees, "grow", interrupted)
    model = weald.BoostedTreesRegressor(**FIXED)
    with pytest.raises(KeyboardInterrupt):
        on_partitions(model, rows.rename(columns={"amount": "y"}), client)
    deadline = time.monotonic() + 20
    while any(client.run(lambda dask_worker: len(dask_worker.state.actors)).values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert not hasattr(model, "n_features_in_")


def test_a_rare_class_reaches_every_shard_of_a_forest(client):
    X = np.random.default_rng(0).random((6000, 2))
    X[:6] += 3
    table = pd.DataFrame(X, columns=["a", "b"]).assign(
        y=np.where(X[:, 0] > 2, "rare", np.where(X[:, 0] > 0.5, "a", "b"))
    )
    forest = on_partitions(weald.RandomForestClassifier(20, random_state=0), table, client, rows_per_tree=300)
    assert forest.predict_proba(table[:6].drop(columns="y"))[:, 2].min() > 0.9
