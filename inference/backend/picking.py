"""Drawing an index for each of many items at once: a group by its sum, then an index in it."""

import math

import jax.numpy as jnp
from jax import Array, lax

from inference.backend.loops import INDEX


def grouped(weights: Array) -> Array:
    """(items, outcomes) as (items, groups, outcomes in a group), about square, padded with 0."""
    size = weights.shape[1]
    each = 1 << math.ceil(math.log2(size) / 2)
    return jnp.pad(weights, ((0, 0), (0, -size % each))).reshape(len(weights), -1, each)


def _search(weights: Array, target: Array) -> tuple[Array, Array]:
    """Where each running sum passes its target, and the rest of it. A weight of 0 never wins."""
    running = weights.cumsum(1)
    place, possible = lax.broadcasted_iota(jnp.int32, weights.shape, 1), weights > 0
    last = (place * possible).max(1, keepdims=True)  # where to stop if rounding overshoots
    index = jnp.where((running > target[:, None]) & possible, place, last).min(1)
    return index, target - jnp.take_along_axis(running - weights, index[:, None], 1)[:, 0]


def by_product(uniform: Array, left: Array, i: Array, right: Array, j: Array) -> Array:
    """k in proportion to left[i, k] * right[j, k], for tables that are `grouped`."""
    sums = (left[i] * right[j]).sum(2)  # XLA fuses the gathers into the sum
    group, rest = _search(sums, uniform * sums.sum(1))
    within, _ = _search(left[i, group] * right[j, group], rest)
    return (group * left.shape[2] + within).astype(INDEX)


def scaled(log_weights: Array) -> Array:
    """Weights whose largest in each row is 1."""
    return jnp.exp(log_weights - log_weights.max(1, keepdims=True))


def by_weights(uniform: Array, weights: Array) -> Array:
    """k in proportion to weights[item, k]."""
    grid = grouped(weights)
    group, rest = _search(grid.sum(2), uniform * weights.sum(1))
    within, _ = _search(jnp.take_along_axis(grid, group[:, None, None], 1)[:, 0], rest)
    return (group * grid.shape[2] + within).astype(INDEX)
