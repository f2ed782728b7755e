"""Sharing documents among all of JAX's devices, on one host or, under `jax.distributed`, many."""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

AXIS = "documents"


def _mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), (AXIS,))


def dealt(array: np.ndarray, n_devices: int, fill: int) -> np.ndarray:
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


def balanced(sizes: np.ndarray, n_groups: int) -> np.ndarray:
    """A group for each item, so that the groups' sizes add up about evenly: largest item first."""
    loads, group = [(0, g) for g in range(n_groups)], np.empty(len(sizes), int)
    for item in np.argsort(-sizes, kind="stable").tolist():
        load, group[item] = loads[0]
        heapq.heapreplace(loads, (load + int(sizes[item]), loads[0][1]))
    return group


def rows_by_group(group: np.ndarray, n_groups: int) -> np.ndarray:
    """The positions of each group's items, in order, as the rows of an array padded with -1."""
    order, sizes = np.argsort(group, kind="stable"), np.bincount(group, minlength=n_groups)
    rows = np.full((n_groups, max(int(sizes.max()), 1)), -1)
    rows[np.arange(rows.shape[1]) < sizes[:, None]] = order
    return rows
