"""What saving and loading raise."""


class ModelFileError(ValueError):
    """A file is no model file, is damaged, or comes from a later version."""


class UnsavableError(TypeError):
    """A model holds something that is not plain data."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ModelFileError(f"the model file is damaged ({otherwise}).")
