"""One cluster of two worker processes for all tests here."""

import numpy as np
import pandas as pd
import pytest
from distributed import Client

from tests.cli.conftest import weald_run  # noqa: F401
from weald.dask.cluster import local_cluster


@pytest.fixture(scope="package")
def client(tmp_path_factory):
    options = {"memory_limit": "2GB", "local_directory": str(tmp_path_factory.mktemp("workers"))}
    with local_cluster(n_workers=2, threads_per_worker=1, **options) as cluster:  # noqa: SIM117
        with Client(cluster, set_as_default=False) as client:
            yield client


@pytest.fixture
def table():
    """Ranks of one and two bytes, gaps, categories and dates. The last columns are a class and an amount."""
    random, n = np.random.default_rng(0), 5000
    X = pd.DataFrame(
        {
            "size": random.normal(size=n),
            "count": random.integers(9, size=n),
            "gaps": np.where(random.random(n) < 0.2, np.nan, random.random(n).round(2)),
            "soil": random.choice(["clay", "loam", "sand", "silt"], n),
            "plot": random.integers(300, size=n).astype(str).astype(object) + "p",
            "sown": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(99, size=n), "D"),
        }
    )
    amount = X["size"] + (X["soil"] == "clay") + 0.2 * random.normal(size=n)
    return X.assign(kind=np.array(["low", "mid", "tall"])[np.digitize(amount, [-0.3, 0.8])], amount=amount)
