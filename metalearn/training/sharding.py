"""A batch of tasks spread over devices, each of which holds all of the weights."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from metalearn.base import PyTree
from metalearn.errors import InputError
from metalearn.training.layouts import from_host, to_host
from metalearn.training.task_axes import count_tasks

Devices = Sequence[jax.Device]

_AXIS = "tasks"
_SHARED_SIZE = 2**20


def choose_devices(devices: Devices | None, batch_size: int) -> Devices:
    """`devices` or, by default, every host's, or as many of one host's as divide the batch."""
    if devices is None:
        devices = jax.devices()
        if jax.process_count() == 1:
            devices = devices[: _largest_divisor(batch_size, len(devices))]
    if len({device.process_index for device in devices}) < jax.process_count():
        raise InputError("devices must include at least one device of each process")
    _check_divides(batch_size, devices)
    return devices


def replicate(tree: PyTree, devices: Devices) -> PyTree:
    """A copy of `tree` on each device. Every process must pass the same values."""
    if list(devices) == jax.devices()[:1]:
        return tree
    sharding = NamedSharding(_mesh(devices), PartitionSpec())
    own = [device for device in devices if device.process_index == jax.process_index()]

    def copy(leaf: Array | np.ndarray) -> Array:
        if own[0].platform == "cpu" and np.size(leaf) >= _SHARED_SIZE:
            leaf = np.asarray(leaf)  # From NumPy, the CPU's devices all point to the same memory.
        parts = [jax.device_put(leaf, device) for device in own]
        return jax.make_array_from_single_device_arrays(np.shape(leaf), sharding, parts)

    return jax.tree.map(copy, tree)


def local_copy(tree: PyTree, devices: Devices) -> PyTree:
    """The inverse of `replicate`: arrays that this process can use alone, on any device."""
    if list(devices) == jax.devices()[:1]:
        return tree
    own = jax.tree.map(lambda leaf: leaf.addressable_data(0), tree)
    return from_host(to_host(own), own)


def sample_batch(sampler: Callable[[Array], PyTree], keys: Array, devices: Devices) -> PyTree:
    """`vmap(sampler)(keys)` for a tree `sampler`, with each device drawing its own tasks."""
    if len(devices) == 1:
        return jax.vmap(sampler)(keys)
    # Without shard_map, a sampler that reads from the host would run on one device for all.
    return jax.shard_map(
        lambda sampler, keys: jax.vmap(sampler)(keys),
        mesh=_mesh(devices),
        in_specs=(PartitionSpec(), PartitionSpec(_AXIS)),
        out_specs=PartitionSpec(_AXIS),
        check_vma=False,
    )(sampler, keys)


def sum_over_devices(
    function: Callable[[PyTree, PyTree], PyTree], params: PyTree, tasks: PyTree, devices: Devices
) -> PyTree:
    """The sum of `function(params, share)` over the devices' equal shares of `tasks` [tasks, ...].

    `function` must not close over arrays that are on these devices: put them in `params`.
    """
    _check_divides(count_tasks(tasks), devices)
    return jax.shard_map(
        lambda params, share: lax.psum(function(params, share), _AXIS),
        mesh=_mesh(devices),
        in_specs=(PartitionSpec(), PartitionSpec(_AXIS)),
        out_specs=PartitionSpec(),
        check_vma=False,  # The check would add up the *inner* gradients of different tasks.
    )(params, tasks)


def _largest_divisor(number: int, most: int) -> int:
    return max(n for n in range(1, most + 1) if number % n == 0)


def _mesh(devices: Devices) -> Mesh:
    return Mesh(np.array(devices), (_AXIS,), axis_types=(jax.sharding.AxisType.Auto,))


def _check_divides(batch_size: int, devices: Devices) -> None:
    if batch_size % len(devices):
        raise InputError(
            f"A batch of {batch_size} tasks does not divide among {len(devices)} devices. "
            f"Use a multiple of {len(devices)}, or another number of devices."
        )
