"""The classes that a model file may hold, by the names that files use.

A name never changes; when a class moves, its address here does. An estimator is saved as its
`__getstate__()`, and a dataclass or NamedTuple by its fields. If a class has a method `_check_loaded()`, it
is called once the object is rebuilt, after those of its parts, and should raise a ValueError if the state
does not hang together.
"""

from pkgutil import resolve_name

from weald.io.models.errors import ModelFileError

ADDRESSES = {
    "DecisionTreeClassifier": "weald:DecisionTreeClassifier",
    "DecisionTreeRegressor": "weald:DecisionTreeRegressor",
    "ExtraTreeClassifier": "weald:ExtraTreeClassifier",
    "ExtraTreeRegressor": "weald:ExtraTreeRegressor",
    "RandomForestClassifier": "weald:RandomForestClassifier",
    "RandomForestRegressor": "weald:RandomForestRegressor",
    "ExtraTreesClassifier": "weald:ExtraTreesClassifier",
    "ExtraTreesRegressor": "weald:ExtraTreesRegressor",
    "BaggingClassifier": "weald:BaggingClassifier",
    "BaggingRegressor": "weald:BaggingRegressor",
    "WeightedForestClassifier": "weald:WeightedForestClassifier",
    "DeepForestClassifier": "weald:DeepForestClassifier",
    "DeepForestRegressor": "weald:DeepForestRegressor",
    "MultiGrainedScanner": "weald:MultiGrainedScanner",
    "Trees": "weald._engine.trees:Trees",
    "AllRows": "weald._engine.samples:AllRows",
    "Bootstrap": "weald._engine.samples:Bootstrap",
    "Bags": "weald.forest.bags:Bags",
    "GroupBootstrap": "weald._engine.groups:GroupBootstrap",
    "Calibration": "weald.weighting.calibration:Calibration",
    "Blend": "weald.weighting.blend:Blend",
    "Tally": "weald.weighting.tally:Tally",
    "Level": "weald.cascade.level:Level",
    "ForestVoter": "weald.cascade.members:ForestVoter",
    "ObliqueVoter": "weald.cascade.oblique:ObliqueVoter",
    "View": "weald.cascade.oblique:View",
    "Design": "weald.cascade.design:Design",
    "BoostedVoter": "weald.cascade.boosted:BoostedVoter",
    "KernelVoter": "weald.cascade.kernel:KernelVoter",
    "Shares": "weald.cascade.mixing:Shares",
    "Gate": "weald.cascade.screening:Gate",
    "Scan": "weald.cascade.scanning:Scan",
    "Grain": "weald.cascade.windows:Grain",
    "Reader": "weald.cascade.examples:Reader",
    "Inputs": "weald._columns.inputs:Inputs",
    "Scaling": "weald._columns.scaling:Scaling",
    "Schema": "weald._columns.schema:Schema",
    "Column": "weald._columns.schema:Column",
}


def class_named(name: str) -> type:
    if name not in ADDRESSES:
        raise ModelFileError(f"the model holds a {name!r}, which this weald does not know. Upgrade weald.")
    return resolve_name(ADDRESSES[name])


def name_of(cls: type) -> str | None:
    """None for any other class, be it a subclass or a namesake."""
    if cls.__module__.startswith("weald."):
        for name, address in ADDRESSES.items():
            if address.endswith(f":{cls.__name__}") and resolve_name(address) is cls:
                return name
    return None
