"""Start-up time and peak memory beside scikit-learn, and how both grow with the job. Linux only.

    python -m benchmarks.footprint [--parts startup memory growth]

Every measurement is a fresh process.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.tables import synthetic
from benchmarks.timing import best_seconds, print_ratios

LIBRARIES = ("weald", "sklearn.ensemble")
IRIS = """
from sklearn.datasets import load_iris
from {} import RandomForestClassifier
X, y = load_iris(return_X_y=True)
RandomForestClassifier().fit(X, y).predict(X)
"""
FIT = """
import importlib, json, re, sys, time, numpy as np
def kilobytes(name):
    return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
kind, (X, y) = importlib.import_module(sys.argv[1]).RandomForestClassifier, np.load(sys.argv[2]).values()
kind(1).fit(X[:50], y[:50] % 2)
before, start = kilobytes("VmRSS"), time.process_time()
kind(int(sys.argv[3]), random_state=0).fit(X, y)
print(json.dumps([time.process_time() - start, kilobytes("VmHWM") - before, kilobytes("VmHWM")]))
"""


def startup():
    def seconds(library, cache, budget):
        command, environment = (
            [sys.executable, "-c", IRIS.format(library)],
            os.environ | {"NUMBA_CACHE_DIR": cache},
        )
        return best_seconds(
            lambda: subprocess.check_call(command, env=environment), time.perf_counter, budget
        )[0]

    with tempfile.TemporaryDirectory() as cache:
        theirs, first, later = (
            seconds(LIBRARIES[1], cache, 4),
            seconds("weald", cache, 0),
            seconds("weald", cache, 4),
        )
    print(f"\nA process that fits iris, against scikit-learn's {theirs:.2f} s:")
    print(f"the first {first / theirs:.1f} times as long, later ones {later / theirs:.2f} times")


def fit_in_process(library, n_rows=20_000, n_columns=28, n_classes=2, n_trees=10):
    """Seconds, the memory that the fit added, and the process's peak."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "table.npz", *synthetic(n_rows, n_columns, n_classes))
        return np.array(
            json.loads(subprocess.check_output([sys.executable, "-c", FIT, library, path, str(n_trees)]))
        )


def memory():
    rows = {}
    for job in (
        {"n_rows": 50_000, "n_trees": 100},
        {"n_classes": 26, "n_trees": 100},
        {"n_rows": 500_000, "n_trees": 10},
    ):
        ours, theirs = (fit_in_process(library, **job) for library in LIBRARIES)
        rows[str(job)] = dict(zip(("added by the fit", "whole process"), (ours / theirs)[1:], strict=True))
    print_ratios("Peak memory as a share of scikit-learn's", rows)


def growth():
    base = {"n_rows": 50_000, "n_columns": 28, "n_classes": 10, "n_trees": 20}
    small = fit_in_process("weald", **base)
    rows = {}
    for name, size in base.items():
        large = fit_in_process("weald", **base | {name: 10 * size})
        rows[f"{name} = {10 * size}"] = dict(zip(("time", "memory"), (large / small)[:2], strict=True))
    print_ratios("Growth of a fit at ten times the size", rows)


def main():
    parts = {part.__name__: part for part in (startup, memory, growth)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
