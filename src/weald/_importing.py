"""Importing what a name needs, when it is first used."""

import gc
from importlib import import_module
from types import ModuleType


def imported(name: str) -> ModuleType:
    """scikit-learn and Numba bring a million lasting objects, which are not searched for cycles meanwhile."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return import_module(name)
    finally:
        if was_enabled:
            gc.enable()
