"""Fits DF21 for `benchmarks.deep_speed`, in an interpreter that has deep-forest and need not have weald."""

import json
import sys
import time

import numpy as np
from deepforest import CascadeForestClassifier

if __name__ == "__main__":
    arrays = np.load(sys.argv[1])
    model = CascadeForestClassifier(max_layers=int(sys.argv[2]), n_jobs=1, random_state=0, verbose=0)
    started = time.process_time()
    model.fit(arrays["X"], arrays["y"])
    if "X_test" in arrays:
        model.predict_proba(arrays["X_test"])
    print(json.dumps(time.process_time() - started))
