"""A batch of tasks spread over devices, each of which holds all of the weights."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from metalearn.base import PyTree
from metalearn.training import storage
from metalearn.training.arguments import count_tasks

Devices = Sequence[jax.Device]

_AXIS = "tasks"


def choose_devices(devices: Devices | None, batch_size: int) -> Devices:
    """`devices` or, by default, every host's, or as many of one host's as divide the batch."""
    if devices is None:
        devices = jax.devices()
        if jax.process_count() == 1:
            devices = devices[: max(n for n in range(1, len(devices) + 1) if batch_size % n == 0)]
    if len({device.process_index for device in devices}) < jax.process_count():
        raise ValueError("devices must include at least one device of each process")
    _check_divides(batch_size, devices)
    return devices


def replicate(tree: PyTree, devices: Devices) -> PyTree:
    """A copy of `tree` on each device. Every process must pass the same values."""
    if list(devices) == jax.devices()[:1]:
        return tree
    sharding = NamedSharding(_mesh(devices), PartitionSpec())
    own = [device for device in devices if device.process_index == jax.process_index()]

    def copy(leaf: Array) -> Array:
        parts = [jax.device_put(leaf, device) for device in own]
        return jax.make_array_from_single_device_arrays(np.shape(leaf), sharding, parts)

    return jax.tree.map(copy, tree)


def local_copy(tree: PyTree, devices: Devices) -> PyTree:
    """The inverse of `replicate`: arrays that this process can use alone, on any device."""
    if list(devices) == jax.devices()[:1]:
        return tree
    own = jax.tree.map(lambda leaf: leaf.addressable_data(0), tree)
    return storage.from_host(storage.to_host(own), own)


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
    function: Callable[[PyTree], PyTree], tasks: PyTree, devices: Devices
) -> PyTree:
    """The sum of `function(share)`, where each device has an equal share of `tasks` [tasks, ...].

    This is a sharded `vmap`. `shard_map` would add up the *inner* gradients of different tasks.
    """
    _check_divides(count_tasks(tasks), devices)
    mesh = _mesh(devices)
    apart = NamedSharding(mesh, PartitionSpec(_AXIS))
    shares = jax.tree.map(
        lambda x: x.reshape(len(devices), len(x) // len(devices), *x.shape[1:]), tasks
    )
    parts = jax.vmap(function)(lax.with_sharding_constraint(shares, apart))
    total = jax.tree.map(lambda x: x.sum(0), lax.with_sharding_constraint(parts, apart))
    return lax.with_sharding_constraint(total, NamedSharding(mesh, PartitionSpec()))


def _mesh(devices: Devices) -> Mesh:
    return Mesh(np.array(devices), (_AXIS,), axis_types=(jax.sharding.AxisType.Auto,))


def _check_divides(batch_size: int, devices: Devices) -> None:
    if batch_size % len(devices):
        raise ValueError(
            f"A batch of {batch_size} tasks does not divide among {len(devices)} devices. "
            f"Use a multiple of {len(devices)}, or another number of devices."
        )
