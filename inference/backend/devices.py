"""Sharing documents among all of JAX's devices, on one host or, under `jax.distributed`, many."""

import math
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

AXIS = "documents"
CELLS_ON_CPU, CELLS_ON_ACCELERATOR = 2**20, 2**30  # of temporary values, at a time


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def accelerated() -> bool:
    """Whether JAX runs on a GPU or TPU, where a serial loop is ruinous."""
    return jax.default_backend() != "cpu"


def in_batches(size: int, width: int) -> tuple[int, int]:
    """How many batches, of how many items, for items that each need `width` temporary values."""
    most = max((CELLS_ON_ACCELERATOR if accelerated() else CELLS_ON_CPU) // width, 1)
    batches = max(-(-size // most), 1)
    return batches, -(-size // batches)


def _mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), (AXIS,))


def split_among_devices(array: np.ndarray, n_devices: int, fill: int) -> np.ndarray:
    """The array as (device, row, ...), filled up so that all devices have as many rows."""
    spare = [(0, -len(array) % n_devices), *[(0, 0)] * (array.ndim - 1)]
    padded = np.pad(array, spare, constant_values=fill)
    return padded.reshape(n_devices, len(padded) // n_devices, *array.shape[1:])


def scatter(tree: PyTree) -> PyTree:
    """Arrays whose first axis has an entry for each device, with each entry on its device."""
    sharding = NamedSharding(_mesh(), PartitionSpec(AXIS))
    if jax.device_count() == 1:
        return jax.device_put(tree)
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(x.shape, sharding, x.__getitem__), tree
    )


def on_all(tree: PyTree) -> PyTree:
    """Results of a compiled function, whole on every device, so that each host can read them."""
    if jax.device_count() == 1:
        return tree
    return lax.with_sharding_constraint(tree, NamedSharding(_mesh(), PartitionSpec()))


class Parts(NamedTuple):
    """What a device makes of its shard, by what then happens to it."""

    summed: PyTree = None  # added up over the devices
    gathered: PyTree = None  # stacked, and given to every device
    kept: PyTree = None  # stacked, but left where it is


def on_each(function: Callable[[PyTree, PyTree], Parts], shards: PyTree, shared: PyTree) -> Parts:
    """Run `function(shard, shared)` on each device's shard. For use inside a compiled function."""

    def stacked(tree: PyTree) -> PyTree:
        return jax.tree.map(lambda x: x[None], tree)

    def local(shard: PyTree, shared: PyTree) -> Parts:
        summed, gathered, kept = function(jax.tree.map(lambda x: x[0], shard), shared)
        if jax.device_count() == 1:
            return Parts(summed, stacked(gathered), stacked(kept))
        return Parts(jax.lax.psum(summed, AXIS), jax.lax.all_gather(gathered, AXIS), stacked(kept))

    if jax.device_count() == 1:
        return local(shards, shared)
    split, whole = PartitionSpec(AXIS), PartitionSpec()
    specs: dict[str, PyTree] = {"in_specs": (split, whole), "out_specs": Parts(whole, whole, split)}
    return jax.shard_map(local, mesh=_mesh(), check_vma=False, **specs)(shards, shared)


def for_each(
    function: Callable[..., Array], columns: Sequence[Array], shared: PyTree, width: int
) -> Array:
    """`function(*columns, shared)`, with the items shared among devices, and batched if many."""
    size, n_devices = len(columns[0]), jax.device_count()
    shape = n_devices, *in_batches(-(-size // n_devices), width)

    def on_shard(shard: list[Array], shared: PyTree) -> Parts:
        if shape[1] == 1:
            return Parts(gathered=function(*(column[0] for column in shard), shared))
        return Parts(gathered=lax.map(lambda batch: function(*batch, shared), shard))

    shards = [jnp.pad(column, (0, math.prod(shape) - size)).reshape(shape) for column in columns]
    return on_each(on_shard, shards, shared).gathered.ravel()[:size]
