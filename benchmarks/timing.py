"""Timing, and printing ratios."""

import gc
import time

import numpy as np
import pandas as pd
from scipy.stats import gmean


def best_seconds(call, clock=time.process_time, budget=1.0):
    """The shortest of as many runs as start within `budget` seconds, and the last result."""
    seconds, deadline = [], time.perf_counter() + budget
    gc.collect()
    while not seconds or time.perf_counter() < deadline:
        result = None  # freeing the last one is not part of the next run
        start = clock()
        result = call()
        seconds.append(clock() - start)
    return min(seconds), result


def least_seconds(jobs, repeats):
    """Each job's shortest processor time. The jobs take turns, so that other load falls on all alike."""
    seconds = np.empty((repeats, len(jobs)))
    for turn, i in np.ndindex(seconds.shape):
        began = time.process_time()
        jobs[i]()
        seconds[turn, i] = time.process_time() - began
    return seconds.min(axis=0)


def print_ratios(title, rows):
    """`rows` maps a name to a dict of ratios. Adds their geometric means."""
    table = pd.DataFrame(rows).T
    table.loc["geometric mean"] = gmean(table, nan_policy="omit")
    print(f"\n{title}\n{table.to_string(float_format='{:.2f}'.format, na_rep='-')}", flush=True)
