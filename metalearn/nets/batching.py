"""Running a frozen network on many batches, without leaving an accelerator idle."""

import collections
from collections.abc import Iterable, Iterator
from typing import TypeVar

import jax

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
