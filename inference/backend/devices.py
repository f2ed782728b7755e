"""The devices in use, and sharing documents among them.

Those may be on one host or, under `jax.distributed`, on many. A shard is the part of the data that
one device works on.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from inference.backend.compiling import ceil_div, default_device

MESH_AXIS = "documents"

# The most entries of temporary arrays that one batch may need.
CELLS_ON_CPU = 2**20
CELLS_ON_ACCELERATOR = 2**30
# On a smaller accelerator a batch may take this share of the memory. A cell is a float64 at most.
BATCH_SHARE_OF_MEMORY = 1 / 8
BYTES_PER_CELL = 8


def in_use() -> Sequence[jax.Device]:
    """The devices that share the work: all of JAX's, unless `jax.default_device` names one."""
    chosen = default_device()
    if chosen is None:
        return jax.devices()
    return jax.devices(chosen) if isinstance(chosen, str) else [chosen]


def count() -> int:
    """The number of devices in use."""
    return len(in_use())


def accelerated() -> bool:
    """Whether JAX runs on a GPU or TPU, where a serial loop is extremely slow."""
    return in_use()[0].platform != "cpu"


def accelerator_memory() -> int | None:
    """The bytes that JAX may take on each accelerator. It is None on a CPU, or if unknown."""
    if not accelerated():
        return None
    own = [device for device in in_use() if device.process_index == jax.process_index()]
    return (own[0].memory_stats() or {}).get("bytes_limit")


def on_host(state: PyTree) -> PyTree:
    """A sampler's state as NumPy arrays.

    A small state already is, since it came from the device in a block of sweeps. For every draw,
    `jax.device_get` would take as long to find that out as the sweep took.
    """
    if all(isinstance(leaf, np.ndarray | np.generic) for leaf in jax.tree.leaves(state)):
        return state
    return jax.device_get(state)


def _max_cells() -> int:
    """The most entries that the temporary arrays of one batch may have."""
    if not accelerated():
        return CELLS_ON_CPU
    memory = accelerator_memory()
    if memory is None:
        return CELLS_ON_ACCELERATOR
    return min(CELLS_ON_ACCELERATOR, int(BATCH_SHARE_OF_MEMORY * memory) // BYTES_PER_CELL)


def batch_shape(n_items: int, cells_per_item: int) -> tuple[int, int]:
    """The number of batches, and of items in each, that keeps temporary arrays within the limit."""
    max_cells = _max_cells()
    max_items = max(max_cells // cells_per_item, 1)
    n_batches = max(ceil_div(n_items, max_items), 1)
    return n_batches, ceil_div(n_items, n_batches)


def _mesh() -> Mesh:
    """The devices in use, along one axis."""
    return Mesh(np.array(in_use()), (MESH_AXIS,))


def split_among_devices(array: np.ndarray, n_devices: int, fill: int) -> np.ndarray:
    """Reshape an array to (device, row, ...), adding rows of `fill` so that all have as many."""
    extra_rows = -len(array) % n_devices
    padding = [(0, extra_rows)] + [(0, 0)] * (array.ndim - 1)
    padded = np.pad(array, padding, constant_values=fill)
    return padded.reshape(n_devices, len(padded) // n_devices, *array.shape[1:])


def scatter(tree: PyTree) -> PyTree:
    """Take arrays whose first axis has an entry for each device, and put each on its device."""
    if count() == 1:
        return jax.device_put(tree)
    sharding = NamedSharding(_mesh(), PartitionSpec(MESH_AXIS))

    def scatter_array(array: np.ndarray) -> Array:
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    return jax.tree.map(scatter_array, tree)


def on_all(tree: PyTree) -> PyTree:
    """Copy the results of a compiled function to every device, so that each host can read them."""
    if count() == 1:
        return tree
    return lax.with_sharding_constraint(tree, NamedSharding(_mesh(), PartitionSpec()))


class Parts(NamedTuple):
    """The results that a device computes from its shard, sorted by how they are then combined."""

    summed: PyTree = None  # added up over the devices
    gathered: PyTree = None  # stacked along a new first axis, and given to every device
    kept: PyTree = None  # stacked likewise, but each left on its own device


def _with_device_axis(tree: PyTree) -> PyTree:
    """Give each array a new first axis of length 1."""
    return jax.tree.map(lambda array: array[None], tree)


def on_each(function: Callable[[PyTree, PyTree], Parts], shards: PyTree, shared: PyTree) -> Parts:
    """Run `function(shard, shared)` on each device, and combine the results as `Parts` describes.

    The first axis of `shards` is the device. Call this inside a compiled function.
    """

    def on_one_device(shard: PyTree, shared: PyTree) -> Parts:
        shard = jax.tree.map(lambda array: array[0], shard)
        summed, gathered, kept = function(shard, shared)
        if count() == 1:
            return Parts(summed, _with_device_axis(gathered), _with_device_axis(kept))
        return Parts(
            lax.psum(summed, MESH_AXIS),
            lax.all_gather(gathered, MESH_AXIS),
            _with_device_axis(kept),
        )

    if count() == 1:
        return on_one_device(shards, shared)
    split = PartitionSpec(MESH_AXIS)
    whole = PartitionSpec()
    specs: dict[str, PyTree] = {"in_specs": (split, whole), "out_specs": Parts(whole, whole, split)}
    return jax.shard_map(on_one_device, mesh=_mesh(), check_vma=False, **specs)(shards, shared)


def for_each(
    function: Callable[..., Array], columns: Sequence[Array], shared: PyTree, cells_per_item: int
) -> Array:
    """Compute `function(*columns, shared)`, where each column and the result have an entry an item.

    The items are shared among the devices. A device takes its items in batches if their temporary
    arrays would be too large.
    """
    n_items = len(columns[0])
    n_devices = count()
    n_batches, batch_size = batch_shape(ceil_div(n_items, n_devices), cells_per_item)
    shape = (n_devices, n_batches, batch_size)

    def on_shard(shard: list[Array], shared: PyTree) -> Parts:
        if n_batches == 1:
            only_batch = [column[0] for column in shard]
            return Parts(gathered=function(*only_batch, shared))
        return Parts(gathered=lax.map(lambda batch: function(*batch, shared), shard))

    padding = (0, math.prod(shape) - n_items)
    shards = [jnp.pad(column, padding).reshape(shape) for column in columns]
    return on_each(on_shard, shards, shared).gathered.ravel()[:n_items]
