"""Which metadata a bagging ensemble's members take, and by which of their methods."""

from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import MethodMapping, get_routing_for_object, process_routing
from sklearn.utils.validation import has_fit_parameter


def takes_weights(estimator: Any) -> bool:
    """If so, a member gets all rows, weighted by how often each was drawn; if not, the drawn rows."""
    if get_config()["enable_metadata_routing"]:
        return bool(get_routing_for_object(estimator).consumes("fit", ("sample_weight",)))
    return bool(has_fit_parameter(estimator, "sample_weight"))


def routed(ensemble: Any, method: str, metadata: dict[str, Any]) -> Any:
    """The metadata for each method of the members."""
    if get_config()["enable_metadata_routing"]:
        return process_routing(ensemble, method, **metadata).estimator if metadata else {}
    if metadata:
        raise ValueError(
            f"Passing extra keyword arguments to {type(ensemble).__name__}.{method} is only supported if "
            f"enable_metadata_routing=True. Extra parameters passed are: {set(metadata)}"
        )
    return {}


def member_methods(member: Any, averaged: str) -> MethodMapping:
    """The member's method that each of the ensemble's calls."""
    shares = "predict_proba" if hasattr(member, "predict_proba") else "predict"
    callees = {
        "fit": "fit",
        "decision_function": "decision_function",
        "predict": shares if averaged == "predict_proba" else "predict",
        "predict_proba": shares,
        "predict_log_proba": "predict_log_proba" if hasattr(member, "predict_log_proba") else shares,
    }
    mapping = MethodMapping()
    for caller, callee in callees.items():
        mapping.add(caller=caller, callee=callee)
    return mapping
