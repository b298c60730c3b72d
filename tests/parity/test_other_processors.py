"""Kernels compiled for a processor without wide vectors take other instructions, and give the same bits."""

import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
from sklearn.datasets import load_digits
from tests.parity.oracle import assert_same_trees, fit_both
assert_same_trees(*fit_both("RandomForestClassifier", *load_digits(return_X_y=True), random_state=0))
"""


def test_a_generic_processor_grows_the_same_trees(tmp_path):
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    root = Path(__file__).parents[2]
    run = subprocess.run([sys.executable, "-c", SCRIPT], cwd=root, env=environment, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
