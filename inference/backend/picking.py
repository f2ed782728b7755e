"""Drawing an index from unnormalized weights for each of many items at once, as suits a GPU.

The outcomes are split into groups. A draw finds a group by the groups' sums, and then an outcome in
that group. `categorical.py` draws for one item at a time.
"""

import math

import jax.numpy as jnp
from jax import Array, lax

from inference.backend.loops import INDEX


def grouped(weights: Array) -> Array:
    """Reshape (items, outcomes) to (items, groups, outcomes in a group), padding with zeros.

    There are about as many groups as there are outcomes in each.
    """
    n_outcomes = weights.shape[1]
    group_size = 1 << math.ceil(math.log2(n_outcomes) / 2)
    padded = jnp.pad(weights, ((0, 0), (0, -n_outcomes % group_size)))
    return padded.reshape(len(weights), -1, group_size)


def _search(weights: Array, target: Array) -> tuple[Array, Array]:
    """Find in each row the index at which the running sum of the weights passes its target.

    The second result is what remains of each target. An index whose weight is 0 is never chosen.
    """
    running_sum = weights.cumsum(1)
    position = lax.broadcasted_iota(jnp.int32, weights.shape, 1)
    possible = weights > 0
    # If rounding keeps the sum from passing the target, the last possible index is chosen.
    last_possible = (position * possible).max(1, keepdims=True)
    index = jnp.where((running_sum > target[:, None]) & possible, position, last_possible).min(1)
    sum_before = jnp.take_along_axis(running_sum - weights, index[:, None], 1)[:, 0]
    return index, target - sum_before


def by_product(uniform: Array, left: Array, i: Array, right: Array, j: Array) -> Array:
    """Draw k for each item in proportion to left[i, k] * right[j, k]. Both tables are `grouped`."""
    # XLA fuses the look-ups into the sum, so no array of items by outcomes is made.
    group_sums = (left[i] * right[j]).sum(2)
    group, remainder = _search(group_sums, uniform * group_sums.sum(1))
    within_group, _ = _search(left[i, group] * right[j, group], remainder)
    return (group * left.shape[2] + within_group).astype(INDEX)


def weights_from_logs(log_weights: Array) -> Array:
    """Exponentiate log weights, scaled so that the largest weight of each row is 1."""
    return jnp.exp(log_weights - log_weights.max(1, keepdims=True))


def by_weights(uniform: Array, weights: Array) -> Array:
    """Draw k for each item in proportion to weights[item, k]."""
    groups = grouped(weights)
    group, remainder = _search(groups.sum(2), uniform * weights.sum(1))
    group_weights = jnp.take_along_axis(groups, group[:, None, None], 1)[:, 0]
    within_group, _ = _search(group_weights, remainder)
    return (group * groups.shape[2] + within_group).astype(INDEX)
