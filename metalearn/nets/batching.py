"""Running a frozen network on many batches, without leaving the device idle."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import jax

_Batch = TypeVar("_Batch")
_Result = TypeVar("_Result")

_ACCELERATOR_FACTOR = 8
_AHEAD = 2


def batch_size(on_cpu: int) -> int:
    """The device's size for a batch, of which `on_cpu` is the size that fits a CPU's cache."""
    return on_cpu * (1 if jax.default_backend() == "cpu" else _ACCELERATOR_FACTOR)


def fetched(results: Iterable[_Result]) -> Iterator[_Result]:
    """Each of `results`, which are trees, on the host.

    An accelerator is given the next ones before the host waits for this one, so the host reads
    and writes while the device computes. `results` must be lazy for the memory to be bounded.
    """
    waiting: collections.deque[_Result] = collections.deque()
    for result in results:
        waiting.append(jax.copy_to_host_async(result))
        if len(waiting) > _AHEAD or jax.default_backend() == "cpu":
            yield jax.device_get(waiting.popleft())
    yield from map(jax.device_get, waiting)


def overlapped(
    function: Callable[[_Batch], _Result], batches: Iterable[_Batch]
) -> Iterator[_Result]:
    """`fetched(map(function, batches))`, but a CPU works on two batches at once.

    Its cores otherwise wait for one another after each small operation. `function` then runs in
    other threads, where JAX's context managers do not hold.
    """
    if jax.default_backend() != "cpu":
        yield from fetched(map(function, batches))
        return
    batches, waiting = iter(batches), collections.deque[Future[_Result]]()
    yield from fetched(map(function, itertools.islice(batches, 1)))  # So one thread alone compiles.
    with ThreadPoolExecutor(2) as pool:
        for batch in batches:
            waiting.append(pool.submit(lambda batch: jax.device_get(function(batch)), batch))
            if len(waiting) > _AHEAD:
                yield waiting.popleft().result()
        yield from map(Future.result, waiting)
