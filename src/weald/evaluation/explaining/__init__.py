"""What a fitted model gets right and wrong on a table, and which columns it leans on."""

from weald.evaluation.explaining.explain import explain
from weald.evaluation.explaining.result import Explanation

__all__ = ["Explanation", "explain"]
