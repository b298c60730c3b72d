"""Reaching a cluster, making sure that it can run our tasks, and sending it what they need."""

import asyncio
import hashlib
import io
import logging
import pickle
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import cloudpickle
import dask
import numpy as np
from distributed import Client, Future, LocalCluster, Security, comm, get_client

from weald._caching import cached_property
from weald._engine.buffers import Array
from weald._version import __version__

LOCAL = "local"
LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 5
_FIRST_WORKER_SECONDS = 30
_ASSUMED_LIMIT = 2**32  # bytes, of a worker that has none
_LARGE_BYTES = 2**14
_TASKS_A_THREAD = 16  # enough to even out the workers; each task pays for its own scratch arrays
_JOBS_KEPT = 4  # the forests of a cascade's level take turns between a few forms of one table


@contextmanager
def connect(client: Client | str | None = None) -> Iterator[Client]:
    """A client whose scheduler and workers all have this version of weald.

    `client` is a `Client`, a scheduler's address, "local" for worker processes on this machine, or None
    for the current client. Whatever is opened here is closed again.
    """
    with ExitStack() as stack:
        # Tables are put into the graph on purpose: see `place`.
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}))
        if client == LOCAL:
            client = stack.enter_context(local_cluster()).scheduler_address
        given = stack.enter_context(_opened(client)) if isinstance(client, str) else client
        if (found := given or current_client()) is None:
            raise ValueError("There is no Dask client. Pass client=, a Client or a scheduler's address.")
        _wait_for_a_worker(found)
        _check_versions(found)
        yield found


def current_client() -> Client | None:
    try:
        return get_client()
    except ValueError:
        return None


def local_cluster(*, dashboard_address: str | None = None, **options: Any) -> LocalCluster:
    """Workers that only this machine can reach. The options are those of `LocalCluster`.

    There is no dashboard without a `dashboard_address`. One that names only a port is on loopback too.
    """
    # Even without a dashboard the scheduler serves HTTP, by default on a fixed port.
    host, _, port = str(dashboard_address or 0).rpartition(":")
    http = {"dashboard": dashboard_address is not None, "dashboard_address": f"{host or LOOPBACK}:{port}"}
    options["scheduler_kwargs"] = http | (options.get("scheduler_kwargs") or {})
    defaults = {"host": LOOPBACK, "dashboard_address": None, "silence_logs": logging.ERROR}
    if not (options.get("processes", True) or options.get("security")):
        defaults["protocol"] = "tcp://"  # Dask's choice for threads takes no host
    return LocalCluster(**defaults | options)


async def _greet(address: str) -> None:
    """A `Client` would wait for ever at a port that accepts it and says nothing, like a stale tunnel."""
    greeting = comm.connect(address, _CONNECT_SECONDS, **Security().get_connection_args("client"))
    await (await asyncio.wait_for(greeting, _CONNECT_SECONDS)).close()


def _opened(address: str) -> Client:
    try:
        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread has an event loop already
            thread.submit(asyncio.run, _greet(address)).result()
        return Client(address, set_as_default=False)
    except OSError as error:
        problem = f"No Dask scheduler answered at {address} within {_CONNECT_SECONDS} seconds."
        raise ConnectionError(problem) from error
    except (ValueError, RuntimeError) as error:
        raise ValueError(f"{address!r} is not a scheduler's address, like tcp://host:8786: {error}") from None


def _wait_for_a_worker(client: Client) -> None:
    if client.nthreads():
        return
    try:  # a waiting task is what makes an adaptive cluster start workers
        client.submit(int, pure=False).result(_FIRST_WORKER_SECONDS)
    except TimeoutError:
        raise TimeoutError(f"The scheduler has had no worker for {_FIRST_WORKER_SECONDS} seconds.") from None


def _check_versions(client: Client) -> None:
    def version() -> str | None:  # a local function travels as code, so it runs where weald is missing
        try:
            return __import__("weald").__version__
        except ImportError:
            return None

    _check_version("the scheduler", client.run_on_scheduler(version), __version__)
    for address, found in client.run(version, on_error="ignore").items():
        _check_version(f"the worker at {address}", found, __version__)


def _check_version(who: str, theirs: str | None, ours: str) -> None:
    if theirs != ours:
        has = f"weald {theirs}" if theirs else "no weald"
        raise ValueError(f"The client has weald {ours}, but {who} has {has}. Install the same on all.")


def workers_of(client: Client) -> dict[str, Any]:
    """What the scheduler knows of each worker, by address."""
    _wait_for_a_worker(client)
    return client.scheduler_info(n_workers=-1)["workers"]


def new_key(name: str) -> str:
    """Left to itself, Dask would name a task by hashing all its arguments."""
    return f"weald-{name}-{uuid.uuid4().hex}"


def _same(value: Any) -> Any:
    return value


def place(client: Client, value: Any) -> Future:
    """Put a value on the cluster. Unlike scattered data, a task outlives the workers that hold its result.

    Hold the future until the work that needs it is done: a lazy graph may keep only its key.
    """
    return client.submit(_same, value, key=new_key("data"))


def in_order(futures: Iterable[Future], n_ahead: int | None = None) -> Iterator[Any]:
    """Each result, released once it is fetched. Only `n_ahead` futures are taken before they are needed."""
    futures = iter(futures)
    waiting = deque(islice(futures, n_ahead))
    try:
        while waiting:
            result = waiting.popleft().result()
            waiting.extend(islice(futures, 1))
            yield result
    finally:
        for future in waiting:
            future.cancel()


@dataclass(eq=False)
class LargeArray:
    """An array that arrives as kernels need it. Dask's own buffers may be read-only or unaligned."""

    array: Array

    def digest(self) -> tuple[Any, ...]:
        array = self.array
        content = hashlib.sha256(array.ravel("A").view(np.uint8).data).digest()
        return content, array.dtype, array.shape, array.flags.f_contiguous

    def __sizeof__(self) -> int:
        return self.array.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        sent = self.array
        if sent.dtype.kind == "i" and sent.min() >= 0:  # class numbers and codes mostly fit a byte
            sent = sent.astype(np.min_scalar_type(sent.max()), copy=False)
        return _arrived, (sent, self.array.dtype)


def _arrived(array: Array, dtype: Any) -> LargeArray:
    return LargeArray(np.require(array, dtype, ["ALIGNED", "WRITEABLE"]))


@dataclass(eq=False)
class Payload:
    """An object on its way to a worker. Large arrays travel apart, so that objects can share them."""

    version: str
    pickled: bytes
    arrays: list[LargeArray]

    @classmethod
    def of(cls, value: Any) -> "Payload":
        numbers: dict[int, int] = {}
        arrays: list[LargeArray] = []

        class Packer(cloudpickle.Pickler):
            def persistent_id(self, part: Any) -> int | None:
                if type(part) is not np.ndarray or part.nbytes < _LARGE_BYTES or part.dtype.hasobject:
                    return None
                if id(part) not in numbers:
                    numbers[id(part)] = len(arrays)
                    arrays.append(LargeArray(part))
                return numbers[id(part)]

        Packer(stream := io.BytesIO()).dump(value)
        return cls(__version__, stream.getvalue(), arrays)

    @cached_property
    def content(self) -> Any:
        """The version is checked again here, for workers that have joined since the work began."""
        _check_version("a worker", __version__, self.version)
        arrays = self.arrays

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, number: int) -> Array:
                return arrays[number].array

        return Unpacker(io.BytesIO(self.pickled)).load()

    def __sizeof__(self) -> int:
        return len(self.pickled) + sum(each.array.nbytes for each in self.arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return Payload, (self.version, self.pickled, self.arrays)


def submit_trees(client: Client, address: str, grow: Callable[..., Payload], *arguments: Any) -> Future:
    """Without an address Dask would start every task where the table first lands. It may still move them."""
    return client.submit(grow, *arguments, key=new_key("trees"), workers=[address], allow_other_workers=True)


def _run_batches(skeleton: Payload, batches: Sequence[Array], *arrays: LargeArray) -> Payload:
    job = Payload(skeleton.version, skeleton.pickled, list(arrays)).content
    return Payload.of([job(np.array(batch)) for batch in batches])


class ClusterExecutor:
    """Arrays are known by their content, so jobs that share a table send it once."""

    def __init__(self, client: Client) -> None:
        self.client, self.n_jobs_run = client, 0
        self._placed: dict[Any, tuple[Future, int]] = {}  # with sizes; the longest unused comes first
        self._most_bytes = 0

    @property
    def n_workers(self) -> int:
        return len(self._threads())

    def _threads(self) -> list[str]:
        """Each worker's address, once for each of its threads."""
        workers = workers_of(self.client)
        most = max(each["nthreads"] for each in workers.values())
        return [address for i in range(most) for address, each in workers.items() if i < each["nthreads"]]

    def map(self, job: Callable[[Array], Any], batches: Sequence[Array]) -> Iterator[Any]:
        self.n_jobs_run += 1
        payload, threads = Payload.of(job), self._threads()
        arrays, skeleton = self._place(payload.arrays), Payload(payload.version, payload.pickled, [])
        del payload
        groups = np.array_split(np.arange(len(batches)), min(len(batches), _TASKS_A_THREAD * len(threads)))
        futures = (
            submit_trees(self.client, address, _run_batches, skeleton, [batches[i] for i in group], *arrays)
            for group, address in zip(groups, cycle(threads))
        )
        for results in in_order(futures):
            yield from results.content

    def _place(self, arrays: list[LargeArray]) -> list[Future]:
        futures = []
        for each in arrays:
            digest = each.digest()
            entry = self._placed.pop(digest, None) or (place(self.client, each), each.array.nbytes)
            self._placed[digest] = entry
            futures.append(entry[0])
        self._most_bytes = max(self._most_bytes, _JOBS_KEPT * sum(each.array.nbytes for each in arrays))
        while sum(size for _, size in self._placed.values()) > self._most_bytes:
            del self._placed[next(iter(self._placed))]
        return futures


def memory_limit(worker: dict[str, Any]) -> int:
    return int(worker["memory_limit"] or _ASSUMED_LIMIT)


def memory_limits(client: Client) -> list[int]:
    return [memory_limit(each) for each in workers_of(client).values()]
