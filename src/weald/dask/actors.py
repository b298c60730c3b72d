"""Blocks of rows that stay on the workers, as Dask actors, and are made again when a worker is lost."""

import copy
import pickle
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from distributed import Actor, Client, Future, get_worker
from distributed.comm import get_address_host

from weald._engine.block_trees import LostBlocksError
from weald._engine.blocks import Block, Blocks
from weald.dask.cluster import LOOPBACK, new_key, workers_of

MakeBlocks = Callable[[dict[int, str]], dict[int, Future]]  # from blocks' numbers and workers to the blocks

_MOST_LOSSES = 10  # in one fit
_PATIENCE = 1.0  # seconds, after which a silent worker's state is looked up


class _Holder(NamedTuple):
    blocks: Sequence[int]
    future: Future
    actor: Actor

    def start(self, question: bytes) -> Any:
        """None if the worker is lost."""
        try:
            return self.actor.answer(question)
        except RuntimeError:
            return None

    def answer(self, call: Any) -> Any:
        """None if the worker is lost. Dask would wait for another one to have made the blocks again."""
        while call is not None and self.future.status == "finished":
            try:
                return pickle.loads(call.result(_PATIENCE))
            except TimeoutError:
                continue
            except OSError:
                break
        return None


class _BlocksActor:
    def __init__(self, *blocks: Block) -> None:
        self._blocks = Blocks(blocks, get_worker().state.nthreads)

    def answer(self, question: bytes) -> bytes:
        """Dask would take longer to look through the small arrays than to send them."""
        method, arguments = pickle.loads(question)
        return pickle.dumps(getattr(self._blocks, method)(*arguments), pickle.HIGHEST_PROTOCOL)


class HeldBlocks:
    """A context in which `ask` reaches them. Leaving it frees the workers."""

    def __init__(self, client: Client, n_blocks: int, make: MakeBlocks) -> None:
        self._client, self._n_blocks, self._make = client, n_blocks, make
        self._holders: list[_Holder] = []
        self._n_losses, self._was_direct = 0, client.direct_to_workers

    def __enter__(self) -> Self:
        self._place(range(self._n_blocks))
        if self._was_direct is None and get_address_host(self._client.scheduler.address) == LOOPBACK:
            hosts = map(get_address_host, workers_of(self._client))
            self._client.direct_to_workers = set(hosts) == {
                LOOPBACK
            }  # or the scheduler relays every histogram
        return self

    def __exit__(self, *error: object) -> None:
        holders, self._holders, self._client.direct_to_workers = self._holders, [], self._was_direct
        self._client.cancel([each.future for each in holders])

    def _place(self, numbers: Sequence[int]) -> None:
        """Neighbours go to one worker, by its threads, and to workers that hold none if there are such."""
        workers, homes = (
            workers_of(self._client),
            self._client.who_has([each.future for each in self._holders]),
        )
        busy = {address for each in self._holders for address in homes.get(each.future.key, ())}
        workers = {address: each for address, each in workers.items() if address not in busy} or workers
        ends = np.cumsum([each["nthreads"] for each in workers.values()])
        shares = np.split(numbers, np.rint(ends[:-1] / ends[-1] * len(numbers)).astype(int))
        by_worker = {address: own.tolist() for address, own in zip(workers, shares, strict=True) if len(own)}
        blocks = self._make({number: address for address, own in by_worker.items() for number in own})
        options = {"actor": True, "allow_other_workers": True}
        futures = [
            self._client.submit(
                _BlocksActor, *map(blocks.pop, own), key=new_key("blocks"), workers=[address], **options
            )
            for address, own in by_worker.items()
        ]
        try:
            actors: list[Any] = [each.result() for each in futures]
            with (
                self._client.as_current()
            ):  # an actor speaks through the client that is current when it is made
                self._holders += map(_Holder, by_worker.values(), futures, map(copy.copy, actors))
        except BaseException:
            self._client.cancel(futures)
            raise

    def ask(self, method: str, *arguments: Any) -> list[Any]:
        question = pickle.dumps((method, arguments))
        calls = [each.start(question) for each in self._holders]
        answers = [each.answer(call) for each, call in zip(self._holders, calls, strict=True)]
        lost = [place for place, answer in enumerate(answers) if answer is None]
        if not lost:
            return answers
        self._n_losses += 1
        if self._n_losses > _MOST_LOSSES:
            raise MemoryError(f"Workers were lost {self._n_losses} times, perhaps for lack of memory.")
        gone = [self._holders.pop(place) for place in reversed(lost)]
        self._client.cancel([each.future for each in gone])
        self._place(sorted(number for each in gone for number in each.blocks))
        raise LostBlocksError
