"""Honest comparison of scikit-learn estimators: shared folds, nested tuning and significance tests."""

from weald.evaluation.experiment import compare
from weald.evaluation.result import Comparison

__all__ = ["Comparison", "compare"]
