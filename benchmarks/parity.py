"""Check every bit against the installed scikit-learn, on every public classification set.

python -m benchmarks.parity DATA [TREES]
"""

import sys
from pathlib import Path

from benchmarks.tables import read_set
from tests.parity.oracle import assert_same_model, fit_both

if __name__ == "__main__":
    data, n_trees = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 100
    names = sorted(path.name.split(".")[0] for path in (data / "classification").glob("*.csv.gz"))
    for name in names:
        X, y = read_set(data, name)
        for kind in ("RandomForestClassifier", "ExtraTreesClassifier"):
            assert_same_model(*fit_both(kind, X, y, n_estimators=n_trees, random_state=0), X)
    print(f"Both forests equal scikit-learn's on all {len(names)} sets.")
