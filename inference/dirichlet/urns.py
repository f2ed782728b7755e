"""A Dirichlet-multinomial as an urn, from which the tokens are drawn one at a time.

A token that follows n others of its own kind had the weight `prior + n`. So once each token knows
its n, a sum over the tokens can replace one over a table, most of whose cells are empty.
"""

import jax.numpy as jnp
from jax import Array, lax

from inference.backend import devices
from inference.backend.loops import INDEX, get, one_kernel, put
from inference.backend.sparse_rows import row_of_each_entry


def earlier_alike(starts: Array, values: Array, n_values: int) -> Array:
    """For each token, count the earlier tokens of its group that have the same value.

    Group g has the tokens from `starts[g]` up to `starts[g + 1]`.
    """
    if devices.accelerated():
        return _earlier_alike_by_sorting(starts, values)

    def count_token(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        earlier, seen = carry
        value = get(values, i)
        n = get(seen, value)
        return put(earlier, i, n), put(seen, value, n + 1)

    def count_group(g: Array, earlier: Array) -> Array:
        none_seen = jnp.zeros(n_values, jnp.int32)
        first, end = get(starts, g), get(starts, g + 1)
        return lax.fori_loop(first, end, count_token, (earlier, none_seen))[0]

    def loop(earlier: Array) -> Array:
        return lax.fori_loop(INDEX(0), INDEX(starts.size - 1), count_group, earlier)

    return one_kernel(loop, jnp.zeros(values.size, jnp.int32))


def _earlier_alike_by_sorting(starts: Array, values: Array) -> Array:
    """Compute `earlier_alike` with no serial loop, as suits a GPU."""
    positions = lax.iota(jnp.int32, values.size)
    group = row_of_each_entry(starts, values.size)
    group, value, tokens = lax.sort((group, values, positions), num_keys=3)
    begins_run = (group != jnp.roll(group, 1)) | (value != jnp.roll(value, 1))
    start_of_run = lax.cummax(jnp.where(begins_run, positions, 0))
    return jnp.zeros_like(positions).at[tokens].set(positions - start_of_run)
