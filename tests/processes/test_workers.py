import signal
import subprocess
import sys

import pytest

IN_WORKERS = """
import multiprocessing, sys
import numpy as np, weald

def predict(seed):
    X = np.random.default_rng(0).random((3000, 100))
    forest = weald.RandomForestClassifier(12, random_state=seed, n_jobs=2)
    return forest.fit(X, X[:, 0] > X[:, 1]).predict_proba(X)

if __name__ == "__main__":
    here = [predict(seed) for seed in range(2)]
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        print(np.array_equal(here, pool.map(predict, range(2))))
"""
ENDLESS = """
import signal, threading
import numpy as np, weald

signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.arange(3e6)[:, None]
y = np.arange(len(X)) % 2  # each split peels off one row, so a single tree takes hours
forest = weald.RandomForestClassifier(2, bootstrap=False).fit(X[:99], y[:99])
threading.Timer(1.5, print, ["fitting"], {"flush": True}).start()
try:
    forest.fit(X, y)
except KeyboardInterrupt:
    print("stopped with", forest.estimators_[0].tree_.n_node_samples[0])
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_grow_the_same_forest(tmp_path, method):
    (tmp_path / "fit.py").write_text(IN_WORKERS)
    assert (
        subprocess.check_output([sys.executable, tmp_path / "fit.py", method], text=True, timeout=600)
        == "True\n"
    )


def test_ctrl_c_stops_a_tree_and_keeps_the_old_model():
    with subprocess.Popen([sys.executable, "-c", ENDLESS], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "fitting\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=300)[0] == "stopped with 99\n"
        finally:
            process.kill()
