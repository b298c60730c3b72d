"""The kernel cache and compiler, seen from fresh processes that use a private copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import weald

USE_A_KERNEL = """
import numpy as np
from weald._engine.table import float_keys, transpose_to_keys
print(float_keys(np.array([np.nan]))[0], sum(transpose_to_keys.stats.cache_misses.values()))
"""
FIT = """
import numpy as np, weald
X = np.random.default_rng(0).random((200, 4))
forest = weald.ExtraTreesClassifier(5, random_state=0).fit(X, X[:, 0] > 0.5)
print(forest.predict_proba(X.astype("{}")[::-1] ** 2).var())
"""


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(
        Path(weald.__file__).parent, tmp_path / "weald", ignore=shutil.ignore_patterns("__pycache__")
    )


def start(package, code, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(package.parent), **variables}
    return subprocess.Popen(
        [sys.executable, "-c", code],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out.split(), err


def use_a_kernel(package, **variables):
    return finish(start(package, USE_A_KERNEL, **variables))


def edit_a_callee(package):
    callee = package / "_kernels" / "keys.py"
    callee.write_text(callee.read_text().replace("HIGHEST_KEY = 2**31 - 1", "HIGHEST_KEY = 77"))


def test_the_cache_is_used_until_any_kernel_file_changes(package):
    assert use_a_kernel(package)[0] == ["2147483647", "1"]
    assert use_a_kernel(package)[0] == ["2147483647", "0"]
    edit_a_callee(package)
    assert use_a_kernel(package)[0] == ["77", "1"]


@pytest.mark.parametrize(
    "damage", [lambda entry: entry[:100], lambda entry: entry[:1024] + bytes(512) + entry[1536:]]
)
def test_a_damaged_entry_is_compiled_again(package, damage):
    use_a_kernel(package)
    (entry,) = package.rglob("*.nbc")
    entry.write_bytes(damage(entry.read_bytes()))
    assert use_a_kernel(package)[0] == ["2147483647", "1"]
    assert use_a_kernel(package)[0] == ["2147483647", "0"]


def test_it_runs_where_nothing_is_writable(package):
    """Files stand where the folders would go, since permissions do not stop the superuser."""
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()
    home = str(package / "__pycache__")
    out, err = use_a_kernel(package, HOME=home, XDG_CACHE_HOME=home)
    assert out == ["2147483647", "1"]
    assert err.count("NUMBA_CACHE_DIR") == 1


@pytest.mark.parametrize("is_named", [False, True])
def test_a_warm_folder_serves_when_it_is_read_only(package, tmp_path, is_named):
    """The superuser could write to it whatever its permissions."""
    folder = {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")} if is_named else {}
    assert use_a_kernel(package, **folder)[0] == ["2147483647", "1"]
    read_only = "import os, tempfile\nos.access = lambda *args: False\ndel tempfile.TemporaryFile\n"
    assert finish(start(package, read_only + USE_A_KERNEL, **folder)) == (["2147483647", "0"], "")


def test_processes_may_share_a_cold_cache(package):
    codes = [FIT.format(dtype) for dtype in ("f4", "f8")]
    cold = [finish(process)[0] for process in [start(package, code) for code in codes]]
    assert cold == [finish(start(package, code))[0] for code in codes]


# Changes that a release of Numba might make. Each leaves Numba itself in working order.
NO_SUCH_OPTION = "del numba.core.cpu.CPUTargetOptions.__base__._nrt"
NO_SUCH_CACHE_CLASS = "del numba.core.compiler.CompileResult._reduce"
REBUILD_TAKES_MORE = "numba.core.compiler.CompileResult._rebuild = lambda only_one: None"
LIBRARIES_NEED_MORE = """
Library = numba.core.codegen.JITCodeLibrary
finalize, link = Library._finalize_final_module, Library._get_module_for_linking
def new_finalize(self):
    finalize(self)
    self._linkable = True
Library._finalize_final_module = new_finalize
Library._get_module_for_linking = lambda self: (link(self), self._linkable)[0]
"""
WARNING = "stock compiler"


def altered(change, code):
    """Every warning is shown, so that a repeated one is seen."""
    return f"import numba, warnings\nwarnings.simplefilter('always')\n{change}\n{code}"


@pytest.mark.parametrize("change", [NO_SUCH_OPTION, LIBRARIES_NEED_MORE], ids=["at import", "at compiling"])
def test_an_altered_numba_gives_the_same_forest_and_one_warning(package, change, capsys):
    out, err = finish(start(package, altered(change, FIT.format("f4"))))
    exec(FIT.format("f4"), {})
    assert out == capsys.readouterr().out.split()
    assert err.count(WARNING) == 1


@pytest.mark.parametrize("change", [NO_SUCH_CACHE_CLASS, REBUILD_TAKES_MORE], ids=["at import", "at loading"])
def test_an_altered_cache_is_done_without_and_never_stale(package, change):
    assert WARNING not in use_a_kernel(package)[1]
    out, err = finish(start(package, altered(change, USE_A_KERNEL)))
    assert (out, err.count(WARNING)) == (["2147483647", "1"], 1)
    edit_a_callee(package)
    assert finish(start(package, altered(change, USE_A_KERNEL)))[0] == ["77", "1"]
