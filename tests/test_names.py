"""The public names are listed three times: for loading, for editors and in the reference."""

import ast
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import weald

REFERENCE = Path(__file__).parents[1] / "docs" / "api.md"


def test_editors_see_every_public_name():
    block = next(node for node in ast.parse(inspect.getsource(weald)).body if isinstance(node, ast.If))
    imported = {alias.asname: import_module(line.module) for line in block.body for alias in line.names}
    assert sorted(imported) == sorted([*weald.__all__, "dask"])
    assert all(getattr(imported[name], name) is getattr(weald, name) for name in weald.__all__)


@pytest.mark.parametrize("name", weald.__all__)
def test_the_reference_has_every_name_and_parameter(name):
    words = set(re.findall(r"\w+", REFERENCE.read_text()))
    assert {name, *inspect.signature(getattr(weald, name)).parameters} <= words
