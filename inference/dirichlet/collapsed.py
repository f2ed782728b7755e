"""Dirichlet-multinomial arithmetic that every collapsed sampler needs."""

import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from inference.backend import devices
from inference.backend.loops import INDEX, get, one_kernel

_SHIFT = 8  # from here on, the first term that is left out is about 1e-14
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)


def entry(prior: Array, i: Array) -> Array:
    """Entry i of a concentration that is a vector, or one number for all entries."""
    return get(prior, i) if prior.ndim else prior


def total(prior: Array, size: int) -> Array:
    """The sum of such a concentration."""
    return prior.sum() if prior.ndim else prior * size


def log_rising(start: Array, count: Array) -> Array:
    """log of start (start + 1) ... (start + count - 1), for fractional counts too."""
    return log_gamma(start + count) - log_gamma(start)


@functools.partial(jax.jit, inline=True)  # only to be traced once for each shape
def log_gamma(x: Array) -> Array:
    """`gammaln` of a positive float64, by Stirling's series at x + 8.

    JAX's own calls out to a library from 0.12.2 on, which a loop that is one kernel cannot do.
    """
    y, series = x + _SHIFT, jnp.zeros_like(x)
    for term in reversed(_STIRLING):
        series = series * (1 / y) ** 2 + term
    skipped = functools.reduce(operator.mul, [x + i for i in range(_SHIFT)])
    return (y - 0.5) * jnp.log(y) - y + np.log(2 * np.pi) / 2 + series / y - jnp.log(skipped)


def log_evidence(counts: Array, prior: Array, *, axis: int, most: int) -> Array:
    """log P(sequences with these counts), with their Dirichlet(prior) probabilities summed out.

    Each slice along `axis` is one sequence. No count is above `most`.
    """
    if counts.size == 0:
        return jnp.zeros(())
    cells = log_cells(counts, prior if axis or not prior.ndim else prior[:, None], most)
    sums = counts.sum(axis, dtype=jnp.int32)
    return cells - log_rising(total(prior, counts.shape[axis]), sums).sum()


def log_cells(counts: Array, prior: Array, most: int) -> Array:
    """The sum of `log_rising(prior, counts)`. A flat `counts` has a multiple of 64 entries."""
    if prior.ndim or most >= counts.size:
        return log_rising(prior, counts).sum()
    table = log_rising(prior, jnp.arange(most + 1))
    if devices.accelerated():
        return table[counts].sum()
    return _sum_of_lookups(table, counts if counts.ndim == 2 else counts.reshape(-1, 64))


def _sum_of_lookups(table: Array, counts: Array) -> Array:
    """`table[counts].sum()` by rows: far cheaper than gammaln, with no large temporary."""

    def with_row(i: Array, sums: Array) -> Array:
        return sums + table.at[get(counts, i).astype(INDEX)].get(mode="promise_in_bounds")

    def loop(sums: Array) -> Array:
        return lax.fori_loop(INDEX(0), INDEX(len(counts)), with_row, sums)

    return one_kernel(loop, jnp.zeros(counts.shape[1])).sum()
