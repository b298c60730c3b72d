"""The disk cache of compiled kernels: Numba's own, with three changes.

- Numba watches only a function's own file, so every entry is stamped with a hash of all kernel files.
- Numba numbers a function's variants in an index that it updates without a lock, so two processes can
  give one number to two variants. Here each variant has its own index.
- A cached kernel loads without setting up the compiler, which is most of a warm start.
"""

import contextlib
import functools
import hashlib
import logging
import warnings
from pathlib import Path
from typing import Any

from numba.core import caching, config


@functools.cache
def source_stamp() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class KernelCache(caching.FunctionCache):
    def _entry(self, signature: Any, codegen: Any) -> tuple[Any, str]:
        key = repr((signature, codegen.magic_tuple(), config.BOUNDSCHECK, config.OPT))
        name = f"{self._impl.filename_base}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
        return caching.IndexDataCacheFile(self.cache_path, name, source_stamp()), key

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        entry, key = self._entry(sig, target_context.codegen())
        try:
            stored = entry.load(key)
        except Exception:  # a damaged entry fails in any of pickle's many ways; it is compiled afresh
            stored = None
        if stored is None:
            logging.getLogger("weald.compiler").info("Compiling %s", self._py_func.__name__)
            return None
        return self._impl.rebuild(target_context, stored)

    def save_overload(self, sig: Any, data: Any) -> None:
        entry, key = self._entry(sig, data.codegen)
        with contextlib.suppress(OSError):  # a full disk costs the next run time, and nothing else
            # Data first: a reader that finds the new index must not find an older kernel under it.
            entry._save_data(entry._data_name(1), self._impl.reduce(data))
            entry._save_index({key: entry._data_name(1)})


@functools.cache
def _warn_once() -> None:
    warnings.warn(
        "weald has nowhere to cache its compiled kernels, so every process compiles them again. "
        "Set NUMBA_CACHE_DIR to a writable folder.",
        RuntimeWarning,
        stacklevel=2,
    )


def enable_cache(dispatcher: Any) -> None:
    try:
        dispatcher._cache = KernelCache(dispatcher.py_func)
    except RuntimeError:  # Numba found no writable folder
        _warn_once()
