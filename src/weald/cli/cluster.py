"""`--scheduler`: Dask is loaded, and a connection opened, only if it is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import weald
from weald.cli.options import Reading


@contextmanager
def connected(scheduler: str | None) -> Iterator[Any]:
    """A checked client, or None without an address. Entered before a table is read, to fail early."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import KilledWorker
    except ImportError:
        raise ValueError("--scheduler needs Dask: pip install 'dask[array,dataframe,distributed]'") from None
    try:
        with weald.dask.connect(scheduler) as client:
            yield client
    except KilledWorker as error:
        raise MemoryError(f"Workers keep dying, perhaps for lack of memory. {error}") from None


def open_folder(path: Path, reading: Reading, client: Any) -> Any:
    from weald.cli.folders import Folder

    return Folder.open(path, reading, client)
