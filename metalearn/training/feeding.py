"""Where a run's tasks come from: a compiled sampler, or an iterable that a thread reads ahead."""

import collections
import concurrent.futures
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial

from metalearn.base import Episode
from metalearn.errors import InputError
from metalearn.training import storage
from metalearn.training.arguments import as_argument
from metalearn.training.sharding import Devices, replicate

_AHEAD = 2
"""The batches that wait while one is trained on."""


class Source(NamedTuple):
    """A run's tasks.

    Attributes:
        sampler: `key -> Episode`, for the shapes and the initial weights.
        example: Like what `next` returns.
        next: What one call of the compiled program draws from: the sampler, or a batch.
        steps_per_call: The most steps that this serves.
        close: Ends any reading ahead.
    """

    sampler: Partial
    example: Partial | Episode
    next: Callable[[], Partial | Episode]
    steps_per_call: int
    close: Callable[[], None]


def task_source(
    sampler: Callable[[Array], Episode] | Iterable[Episode],
    batch_size: int,
    steps_per_call: int,
    devices: Devices,
) -> Source:
    """Arguments are as in `train`."""
    if callable(sampler):
        own = as_argument(sampler)
        shared = replicate(own, devices)
        return Source(own, shared, lambda: shared, steps_per_call, lambda: None)
    feed = _Feed(sampler, batch_size)
    example = jax.tree.map(lambda leaf: np.stack([leaf] * batch_size), feed.first)
    return Source(
        as_argument(Partial(lambda episode, key: episode, feed.first)),
        replicate(jax.device_put(example), devices),
        lambda: replicate(next(feed), devices),
        1,
        feed.close,
    )


class _Feed:
    """An iterator of episodes with leaves [batch_size, ...]. `first` is one task, read at once."""

    def __init__(self, episodes: Iterable[Episode], batch_size: int) -> None:
        if isinstance(episodes, Episode) or not isinstance(episodes, Iterable):
            raise TypeError(
                "sampler must be a function `key -> Episode` or an iterable of episodes, not "
                f"{type(episodes).__name__}"
            )
        self._tasks, self._batch_size = _tasks(episodes), batch_size
        self.first = next(self._tasks)
        _warn_if_batched(self.first)
        self._unused = [self.first]
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "metalearn-feed")
        self._waiting: collections.deque[concurrent.futures.Future] = collections.deque()

    def __next__(self) -> Episode:
        while len(self._waiting) <= _AHEAD:
            self._waiting.append(self._thread.submit(self._batch))
        return self._waiting.popleft().result()

    def close(self) -> None:
        """Waits for the batch that is being read, so that the caller has its iterator back."""
        self._thread.shutdown(cancel_futures=True)

    def _batch(self) -> Episode:
        tasks, self._unused = self._unused, []
        tasks += (next(self._tasks) for _ in range(self._batch_size - len(tasks)))
        return jax.device_put(jax.tree.map(lambda *leaves: np.stack(leaves), *tasks))


def _warn_if_batched(task: Episode) -> None:
    """Most networks would take a loader's batch [tasks, n, ...] for one task, with no error."""
    support, query = np.shape(task.support.y), np.shape(task.query.y)
    if support[:1] == query[:1] and support[1:2] != query[1:2]:
        warnings.warn(
            f"The support's y is {support} and the query's is {query}, as in a batch of "
            f"{support[0]} tasks. Each item is trained on as one task, so switch the loader's own "
            "batching off.",
            stacklevel=5,
        )


def _tasks(episodes: Iterable[Episode]) -> Iterator[Episode]:
    """Checked copies in NumPy, for ever: what can be iterated again starts again when it ends."""
    count, first = 0, None
    while True:
        before = count
        for episode in episodes:
            count += 1
            if not isinstance(episode, Episode):
                raise InputError(f"Item {count} is a {type(episode).__name__}, not an Episode")
            # A copy, since a loader may fill the same buffer again.
            task = jax.tree.map(lambda leaf: np.asarray(leaf).copy(), episode)
            layout = storage.layout(task)
            first = first or layout
            if layout != first:
                lines = "; ".join(storage.differences(first, layout))
                raise InputError(
                    f"Episode {count} is not like the first: {lines}. Pad every set to one "
                    "length, with Examples(x, y, mask)."
                )
            yield task
        if count == before:
            raise InputError(f"The episodes ran out after {count:,}. A step takes batch_size.")
