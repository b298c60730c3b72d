"""Boosted trees on a local cluster: beside XGBoost and LightGBM, what travels, and a table beyond memory.

python -m benchmarks.cluster_boosting [speed] [memory]
"""

import pickle
import resource
import sys
import time
import warnings
from contextlib import contextmanager
from unittest.mock import patch

import dask.array as da
import numpy as np
from distributed import Client

import weald
from weald.dask.actors import HeldBlocks

N_ROWS, N_COLUMNS, ROUNDS, LEAVES = 5_000_000, 28, 100, 31


@contextmanager
def cluster(n_workers, memory_limit="8GB"):
    with (
        weald.dask.local_cluster(n_workers=n_workers, threads_per_worker=1, memory_limit=memory_limit) as own,
        Client(own) as client,
    ):
        yield client


def table(n_rows, n_columns, rows_a_partition, dtype):
    X = (
        da.random.default_rng(0)
        .standard_normal((n_rows, n_columns), chunks=(rows_a_partition, -1))
        .astype(dtype)
    )
    weights = np.random.default_rng(0).normal(size=(2, n_columns))
    return X, X.map_blocks(
        lambda x: 1 * (np.sin(x) @ weights[0] + x[:, 0] * (x @ weights[1]) / 2 > 0), drop_axis=1, dtype=int
    )


def fit_weald(client, X, y, rounds):
    model = weald.BoostedTreesClassifier(n_estimators=rounds, max_leaf_nodes=LEAVES, min_samples_leaf=20)
    weald.dask.fit(model, X, y, client=client)


def fit_lightgbm(client, X, y, rounds):
    from lightgbm import DaskLGBMClassifier

    DaskLGBMClassifier(n_estimators=rounds, num_leaves=LEAVES, verbose=-1, client=client).fit(X, y)


def fit_xgboost(client, X, y, rounds):
    from xgboost.dask import DaskXGBClassifier

    options = {"max_depth": 0, "grow_policy": "lossguide", "learning_rate": 0.1}
    DaskXGBClassifier(n_estimators=rounds, max_leaves=LEAVES, **options).fit(X, y)


def seconds(fit, *arguments):
    began = time.perf_counter()
    fit(*arguments)
    return time.perf_counter() - began


def traffic(client, X, y):
    """Questions, and bytes from one worker, for each tree."""
    sizes, ask, rounds = [], HeldBlocks.ask, 20

    def counting(self, *given):
        answers = ask(self, *given)
        sizes.append(len(pickle.dumps(answers[0])))
        return answers

    with patch.object(HeldBlocks, "ask", counting):
        fit_weald(client, X, y, rounds)
    return f"{len(sizes) / rounds:.1f} round trips and {sum(sizes) / rounds / 1e6:.2f} MB a worker and tree"


def speed():
    for n_workers in (1, 2):
        with cluster(n_workers) as client:
            small = client.persist(list(table(200_000, N_COLUMNS, 50_000, "float32")))
            X, y = client.persist(list(table(N_ROWS, N_COLUMNS, 250_000, "float32")))
            client.compute(y.sum()).result()
            print(f"{n_workers} workers: {traffic(client, *small)}")
            print(f"  100 rounds on 200,000 rows: {seconds(fit_weald, client, *small, 100):.2f} s")
            for fit in (fit_weald, fit_lightgbm, fit_xgboost) if n_workers == 2 else (fit_weald,):
                fit(client, *small, 2)
                print(f"  {fit.__name__}: {seconds(fit, client, X, y, ROUNDS):.1f} s", flush=True)


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def memory():
    with cluster(2, "1GB") as client:
        fit_weald(client, *table(40_000, 50, 10_000, "float64"), 1)
        (X, y), before, workers = (
            table(10_000_000, 50, 100_000, "float64"),
            peak_gigabytes(),
            set(client.nthreads()),
        )
        print(f"{X.nbytes / 1e9:.1f} GB on two workers of 1 GB: {seconds(fit_weald, client, X, y, 10):.0f} s")
        print(f"workers lost: {len(workers - set(client.nthreads()))}; peaks {client.run(peak_gigabytes)}")
        print(f"the client grew by {peak_gigabytes() - before:.2f} GB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for chosen in sys.argv[1:] or ("memory", "speed"):
        {"speed": speed, "memory": memory}[chosen]()
