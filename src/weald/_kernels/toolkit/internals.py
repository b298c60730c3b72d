"""All that relies on Numba's private classes: the disk cache, the quick compiling of parts, and its lock.

None changes a result. So if a release of Numba is not as expected here, weald says so and does without.
"""

import contextlib
import copy
import functools
import hashlib
import inspect
import logging
import os
import pickle
import sysconfig
import uuid
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
from numba import core  # its modules are looked up at each use, where their absence is caught

_SEAL_BYTES = 32
_failures: list[str] = []


@contextlib.contextmanager
def _or_fall_back() -> Iterator[None]:
    """Turn any error into one warning. A function decorated with this then returns None."""
    try:
        yield
    except Exception as error:
        _failures.append(repr(error))
        if len(_failures) == 1:
            warnings.warn(
                f"Numba {numba.__version__} is not as weald expects, so weald uses Numba's stock compiler. "
                "Results are the same, but kernels compile more slowly, and perhaps in every process. "
                f"Upgrade weald, or install Numba 0.68. The cause: {_failures[0]}",
                RuntimeWarning,
                stacklevel=1,
            )


def _require(owner: Any, *names: str) -> None:
    """To override or set a name that Numba has dropped would fail silently."""
    for name in names:
        getattr(owner, name)


@functools.cache
@_or_fall_back()
def private_options() -> dict[str, Any] | None:
    """Without Numba's runtime there are no reference counts, and no allocation either."""
    options = {"_nrt": False, "no_cfunc_wrapper": True}
    _require(core.cpu.CPUTargetOptions, *options)
    _require(core.compiler, "Compiler")
    return options


@functools.cache
@_or_fall_back()
def _part_compiler() -> Any:
    """Made and tried when the first part is compiled, as a warm start never sets the compiler up."""
    _require(core.codegen.JITCodeLibrary, "_optimize_final_module", "_finalize_final_module", "codegen")

    class UnoptimisedLibrary(core.codegen.JITCodeLibrary):
        """Numba optimises and assembles a function again in every caller; a part waits for its kernel."""

        def _optimize_final_module(self) -> None:
            pass

        def _finalize_final_module(self) -> None:
            self._finalized = True

        @property
        def codegen(self) -> Any:
            """Numba would store the part's Python environment in its machine code, of which there is none."""
            stand_in = copy.copy(self._codegen)
            stand_in.set_env = lambda name, environment: None
            return stand_in

    class PartCompiler(core.compiler.Compiler):
        def define_pipelines(self) -> Any:
            self.state.library = UnoptimisedLibrary(self.state.targetctx.codegen(), "part")
            return super().define_pipelines()

    options = private_options() or {}
    double = numba.njit(pipeline_class=PartCompiler, no_cpython_wrapper=True, **options)(lambda x: 2 * x)
    if numba.njit(**options)(lambda x: double(x) + 1)(3) != 7:
        raise ArithmeticError("a trial kernel gave a wrong answer")
    return PartCompiler


def part_pipeline(*args: Any, **keywords: Any) -> Any:
    """For Numba's `pipeline_class` option."""
    compiler = None if _failures else _part_compiler()
    return (compiler or core.compiler.Compiler)(*args, **keywords)


@functools.cache
def _stamp() -> bytes:
    sources = [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
    if not sources:  # as in a zip archive
        raise FileNotFoundError("weald cannot read its source files, to tell whether a cache is stale")
    return hashlib.sha256(b"".join([numba.__version__.encode(), *sources])).digest()


def _can_write(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.path.isdir(folder) and os.access(folder, os.W_OK)


class _KernelCache:
    """In place of Numba's cache, from which it inherits nothing that could load a stale kernel.

    - Numba watches only a function's own file, and runs whatever it finds. Here every entry starts with a
      hash of all kernel files and of its own bytes.
    - Numba numbers a function's variants in an index that it updates without a lock, so two processes can
      give one number to two variants. Here each variant is one file, replaced whole.
    - Numba passes over a folder that it cannot write to. Here entries are read from it.
    - A cached kernel loads without setting up the compiler, which is most of a warm start.
    """

    def __init__(self, dispatcher: Any) -> None:
        _require(dispatcher._cache, "load_overload", "save_overload")
        _require(core.compiler.CompileResult, "_rebuild", "_reduce")
        self._no_cache, self._function, self._stamp = dispatcher._cache, dispatcher.py_func, _stamp()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._no_cache, name)

    def _paths(self, signature: Any, codegen: Any) -> Iterator[Path]:
        """In Numba's folders, in its order."""
        function, config, caching = self._function, numba.config, core.caching
        key = repr(
            (
                signature,
                codegen.magic_tuple(),
                config.BOUNDSCHECK,
                config.OPT,
                sysconfig.get_config_var("SOABI"),
            )
        )
        name = (
            f"{function.__module__}.{function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.nbc"
        )
        locators = caching.UserProvidedCacheLocator, caching.InTreeCacheLocator, caching.UserWideCacheLocator
        for locator in locators if config.CACHE_DIR else locators[1:]:
            yield Path(locator(function, inspect.getfile(function)).get_cache_path()) / name

    def _seal(self, content: bytes) -> bytes:
        return hashlib.sha256(self._stamp + content).digest()

    @_or_fall_back()
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        for path in self._paths(sig, target_context.codegen()):
            with contextlib.suppress(OSError):
                seal, content = (entry := path.read_bytes())[:_SEAL_BYTES], entry[_SEAL_BYTES:]
                if seal == self._seal(content):
                    return core.compiler.CompileResult._rebuild(target_context, *pickle.loads(content))
            if _can_write(path.parent):  # so that warming a folder up fills it
                break
        logging.getLogger("weald.compiler").info("Compiling %s", self._function.__name__)
        return None

    @_or_fall_back()
    def save_overload(self, sig: Any, data: Any) -> None:
        path = next((each for each in self._paths(sig, data.codegen) if _can_write(each.parent)), None)
        if path is None:
            return _warn_of_no_folder()
        content, draft = core.serialize.dumps(data._reduce()), path.with_name(uuid.uuid4().hex)
        with contextlib.suppress(OSError):  # a full disk costs the next run time, and nothing else
            try:
                draft.write_bytes(self._seal(content) + content)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)


@_or_fall_back()
def _guard_forks() -> None:
    """A fork waits for a kernel that another thread is compiling or loading, or the child would for ever."""
    if hasattr(os, "register_at_fork"):
        lock = core.compiler_lock.global_compiler_lock
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


_guard_forks()


@functools.cache
def _warn_of_no_folder() -> None:
    warnings.warn(
        "weald has nowhere to cache its compiled kernels, so every process compiles them again. "
        "Set NUMBA_CACHE_DIR to a writable folder.",
        RuntimeWarning,
        stacklevel=2,
    )


@_or_fall_back()
def enable_cache(dispatcher: Any) -> None:
    dispatcher._cache = _KernelCache(dispatcher)
