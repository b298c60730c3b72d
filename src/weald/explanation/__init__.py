"""What a fitted model gets right and wrong on a table, which columns it leans on, and why for each row."""

from weald.explanation.analysis import explain
from weald.explanation.reasons import ShapValues, shap_values
from weald.explanation.result import Explanation

__all__ = ["Explanation", "ShapValues", "explain", "shap_values"]
