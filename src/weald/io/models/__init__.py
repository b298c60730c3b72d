"""Model files: JSON and plain arrays, never code (docs/model-format.md).

`parts` turns a model into JSON and a list of arrays, and `container` turns those into bytes.
"""

import os
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator

from weald._saving import ModelFileError, require
from weald._version import __version__
from weald.io.atomic import atomic_write
from weald.io.models.container import read_container, write_container
from weald.io.models.format_1 import read_format_1
from weald.io.models.parts import Encoder, UnsavableError, read_parts

__all__ = ["ModelFileError", "UnsavableError", "load", "load_with_notes", "save"]

# What a well-formed file with senseless content makes the decoder and the checks raise.
_SYMPTOMS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class ModelFile(NamedTuple):
    model: BaseEstimator
    notes: dict[str, Any]
    format: int
    version: str  # of the weald that wrote it


def save(model: BaseEstimator, path: str | os.PathLike[str], *, notes: dict[str, Any] | None = None) -> None:
    """Write a weald estimator to a file. An older file stays whole unless the new one is complete.

    `notes` are plain values to keep beside the model, such as the name of its target column.
    A model that holds a foreign estimator or a function raises an `UnsavableError` that names that part.
    """
    if not isinstance(model, BaseEstimator):
        raise UnsavableError(f"save(model, path) needs a weald estimator, not a {type(model).__name__}.")
    encoder = Encoder()
    content = {"model": encoder.encode(model, "model"), "notes": encoder.encode(dict(notes or {}), "notes")}
    with atomic_write(path) as stream:
        write_container(stream, {"weald": __version__, **content, "parts": encoder.parts}, encoder.arrays)


def load(path: str | os.PathLike[str]) -> BaseEstimator:
    """Read a model that `save` wrote. A file that is cut or damaged raises a `ModelFileError`."""
    return load_with_notes(path)[0]


def load_with_notes(path: str | os.PathLike[str]) -> tuple[BaseEstimator, dict[str, Any]]:
    """The model, and the notes that were saved with it."""
    return read_model_file(path)[:2]


def read_model_file(path: str | os.PathLike[str]) -> ModelFile:
    with Path(path).expanduser().open("rb") as stream:
        try:
            version, header, arrays = read_container(stream)
            decoder = (read_format_1 if version == 1 else read_parts)(header, arrays)
            model, notes = decoder.decode(header["model"]), decoder.decode(header["notes"])
            require(isinstance(model, BaseEstimator) and isinstance(notes, dict), "it holds no estimator")
        except ModelFileError as error:
            raise ModelFileError(f"{os.fspath(path)}: {error}") from None
        except _SYMPTOMS as error:
            problem = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
            raise ModelFileError(f"{os.fspath(path)}: the model file is damaged ({problem}).") from error
    return ModelFile(model, notes, version, str(header.get("weald")))
