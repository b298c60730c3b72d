"""Reaching a cluster, and making sure that it can run our tasks."""

import asyncio
import logging
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client, Future, LocalCluster, Security, comm, get_client

import weald

LOCAL = "local"
_CONNECT_SECONDS = 5
_FIRST_WORKER_SECONDS = 30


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
        found = (
            stack.enter_context(_opened(client)) if isinstance(client, str) else client or current_client()
        )
        if found is None:
            raise ValueError("There is no Dask client. Pass client=, a Client or a scheduler's address.")
        _wait_for_a_worker(found)
        _check_versions(found)
        yield found


def current_client() -> Client | None:
    try:
        return get_client()
    except ValueError:
        return None


def local_cluster(**options: Any) -> LocalCluster:
    """Worker processes that only this machine can reach. The options are those of `LocalCluster`."""
    loopback = "127.0.0.1"
    # Even without a dashboard the scheduler serves HTTP, by default on a fixed port.
    quiet = {"dashboard": False, "dashboard_address": f"{loopback}:0"}
    return LocalCluster(
        host=loopback, dashboard_address=None, scheduler_kwargs=quiet, silence_logs=logging.ERROR, **options
    )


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
        raise ConnectionError(
            f"No Dask scheduler answered at {address} within {_CONNECT_SECONDS} seconds."
        ) from error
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

    check_version("the scheduler", client.run_on_scheduler(version), weald.__version__)
    for address, found in client.run(version, on_error="ignore").items():
        check_version(f"the worker at {address}", found, weald.__version__)


def check_version(who: str, theirs: str | None, ours: str) -> None:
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
    """Put a value on the cluster. Unlike scattered data, a task outlives the workers that hold its result."""
    return client.submit(_same, value, key=new_key("data"))
