"""What a fitted model gets right and wrong on a table, which columns it leans on, and why for each row."""

from weald.explanation.analysis import Explanation, explain
from weald.explanation.reasons import ShapValues, shap_values

__all__ = ["Explanation", "ShapValues", "explain", "shap_values"]
