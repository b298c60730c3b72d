"""A table in memory: the cluster must give the local model."""

import os
import pickle
import signal
import socket
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression

import weald
from weald._engine.grower import Grower
from weald._engine.samples import WeightRange
from weald._engine.searches import Settings
from weald._engine.table import Table
from weald._engine.targets import Targets
from weald.dask import cluster
from weald.dask.cluster import LargeArray, Payload


def answers(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def assert_same_trees(model, local):
    np.testing.assert_equal(model.ensemble_.trees.__getstate__(), local.ensemble_.trees.__getstate__())


@pytest.mark.parametrize(
    "model",
    [
        weald.RandomForestClassifier(20, oob_score=True),
        weald.RandomForestRegressor(6),
        weald.ExtraTreesClassifier(9),
        weald.BaggingClassifier(max_features=0.7),
        weald.DecisionTreeClassifier(),
        weald.WeightedForestClassifier(),
        weald.BoostedTreesClassifier(),
        weald.BoostedTreesRegressor("quantile", n_estimators=20),
        weald.DeepForestClassifier(),
        weald.DeepForestRegressor(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_model_is_the_local_one(client, table, model, tmp_path):
    model = clone(model).set_params(random_state=0)
    table = table[:400] if "Deep" in type(model).__name__ else table
    X, y = table.iloc[:, :-2], table["kind" if is_classifier(model) else "amount"]
    local = clone(model).fit(X, y)
    assert weald.dask.fit(model, X, y, client=client) is model
    weald.save(model, tmp_path / "m.weald")
    for each in (model, weald.load(tmp_path / "m.weald")):
        assert answers(each, X[::-1]).tobytes() == answers(local, X[::-1]).tobytes()
    if "_trees" in vars(local):
        assert_same_trees(model, local)
    assert getattr(model, "oob_score_", None) == getattr(local, "oob_score_", None)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_wide_ranks_and_sparse_tables_with_weights(client, form):
    random = np.random.default_rng(1)
    X = random.normal(size=(70_001, 3)).astype(np.float32) * [1, 1, 0]
    X, y, weights = form(X), X[:, 0] + X[:, 1] > 0, random.integers(1, 4, len(X))
    model = weald.RandomForestClassifier(3, random_state=0)
    weald.dask.fit(model, X, y, client=client, sample_weight=weights)
    assert_same_trees(model, clone(model).fit(X, y, sample_weight=weights))


def test_a_killed_worker_changes_nothing(client, table, monkeypatch, tmp_path):
    mark = tmp_path / "killed"

    def die_once(skeleton, batches, *arrays):
        if late_seed in np.concatenate(batches) and not mark.exists():
            mark.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return cluster._run_batches(skeleton, batches, *arrays)

    X, y = table.iloc[:, :-2], table["kind"]
    local = weald.RandomForestClassifier(60, random_state=0).fit(X, y)
    late_seed = local.seeds_[30]
    monkeypatch.setattr(cluster, "_run_batches", die_once)
    model = weald.dask.fit(clone(local), X, y, client=client)
    client.wait_for_workers(2, timeout=60)
    assert int(mark.read_text()) not in client.run(os.getpid).values()
    assert_same_trees(model, local)


def test_forests_that_share_a_table_send_it_once(client, table, monkeypatch):
    placed = []
    place = cluster.place
    monkeypatch.setattr(cluster, "place", lambda c, each: placed.append(each) or place(c, each))
    X, y, on_cluster = table.iloc[:, :-2], table["kind"], cluster.ClusterExecutor(client)
    with weald._engine.executors.growing_on(on_cluster):
        weald.RandomForestClassifier(8).fit(X, y)
        n_first = len(placed)
        weald.RandomForestClassifier(8, max_depth=3).fit(X, y)
    assert len(placed) == n_first > 0


def test_ranks_travel_without_their_spare_room():
    X = np.random.default_rng(0).integers(200, size=(20_000, 10)).astype(np.float32)
    grower = Grower(Table(X), Targets.classes(X[:, 0] > 9, 2), Settings("gini", 3), WeightRange(1.0, len(X)))
    grower.abandon()
    sent = pickle.dumps(Payload.of(grower))
    assert len(sent) < 1.2 * X.size
    (tree,) = pickle.loads(sent).content.grow(np.ones((1, len(X))), np.array([1]))  # with a flag of its own
    assert len(tree.nodes) > 1


def test_arrays_arrive_aligned_and_writable():
    numbers = np.arange(5000.0)
    buffers = []
    sent = pickle.dumps(LargeArray(numbers), 5, buffer_callback=buffers.append)
    array = pickle.loads(sent, buffers=[memoryview(b"x" + bytes(each))[1:] for each in buffers]).array
    assert array.flags.aligned and array.flags.writeable
    np.testing.assert_array_equal(array, numbers)


def test_an_estimator_without_our_trees_is_said_to_stay_here(client, table):
    with pytest.warns(UserWarning, match="fitted in this process"):
        weald.dask.fit(LogisticRegression(), table[["size"]], table["kind"], client=client)


def test_folds_run_on_the_workers_and_score_as_they_do_here(client, table):
    class Remote(weald.RandomForestClassifier):
        def fit(self, X, y):
            assert os.getpid() != here and weald._engine.executors.count_threads(self.n_jobs) == 1
            return super().fit(X, y)

    here, data = os.getpid(), (table.iloc[:600, :-2], table["kind"][:600])
    result = weald.dask.compare({"a": Remote(5, n_jobs=-1)}, data, client=client, cv=3)
    local = weald.compare({"a": weald.RandomForestClassifier(5)}, data, cv=3)
    assert result.failures.empty
    assert result.scores["log_loss"].tolist() == local.scores["log_loss"].tolist()


@contextmanager
def version_on(client, workers, version):
    def set_version(version):
        __import__("weald").__version__ = version
        __import__("weald").dask.cluster.__version__ = version

    client.run(set_version, version, workers=workers)
    try:
        yield
    finally:
        client.run(set_version, weald.__version__)


def test_a_worker_with_another_version_is_named(client, table):
    odd, model = min(client.nthreads()), weald.RandomForestClassifier(4)
    with version_on(client, [odd], "0.0.1"), pytest.raises(ValueError, match=f"{odd} has weald 0.0.1"):
        weald.dask.fit(model, table[["size"]], table["kind"], client=client)


def test_a_worker_that_joins_later_is_checked_too(client, table, monkeypatch):
    monkeypatch.setattr(cluster, "_check_versions", lambda client: None)
    model = weald.RandomForestClassifier(4)
    with version_on(client, None, "0.0.1"), pytest.raises(ValueError, match=r"a worker has weald 0\.0\.1"):
        weald.dask.fit(model, table[["size"]], table["kind"], client=client)
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize("listens", [False, True])
def test_an_unreachable_scheduler_is_named(monkeypatch, listens):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listens:
            held.listen()
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"No Dask scheduler answered at {address}"):
            weald.dask.fit(weald.RandomForestClassifier(), [[0], [1]], [0, 1], client=address)


def test_no_client_means_no_cluster():
    with pytest.raises(ValueError, match="no Dask client"):
        weald.dask.fit(weald.RandomForestClassifier(), [[0], [1]], [0, 1])


def test_our_cluster_listens_on_loopback_only(client):
    processes = map(psutil.Process, [os.getpid(), *client.run(os.getpid).values()])
    sockets = [each for process in processes for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
