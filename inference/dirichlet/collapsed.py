"""Dirichlet-multinomial arithmetic that every collapsed sampler needs.

A `prior` is a Dirichlet's concentration. It is a vector, or one number that stands for all entries.
"""

import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from inference.backend import devices
from inference.backend.loops import INDEX, get, one_kernel

# The coefficients of 1 / x, 1 / x ** 3, ... in Stirling's series for log Gamma(x).
_STIRLING_COEFFICIENTS = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
# For arguments of at least this, the first term that the series leaves out is about 1e-14.
_STIRLING_SHIFT = 8


def entry(prior: Array, i: Array) -> Array:
    """Entry i of a prior."""
    return get(prior, i) if prior.ndim else prior


def total(prior: Array, size: int) -> Array:
    """The sum of a prior over its `size` entries."""
    return prior.sum() if prior.ndim else prior * size


def log_rising(start: Array, count: Array) -> Array:
    """The log of the rising factorial, start (start + 1) ... (start + count - 1).

    The count may be fractional.
    """
    return log_gamma(start + count) - log_gamma(start)


# The `jit` is here only so that the function is traced once for each shape.
@functools.partial(jax.jit, inline=True)
def log_gamma(x: Array) -> Array:
    """The log of the gamma function of a positive float64.

    It takes Stirling's series at x + 8, and divides by x (x + 1) ... (x + 7). JAX's own `gammaln`
    calls a library from 0.12.2 on, which a loop that is one kernel cannot do.
    """
    y = x + _STIRLING_SHIFT
    series = jnp.zeros_like(x)
    for coefficient in reversed(_STIRLING_COEFFICIENTS):
        series = series * (1 / y) ** 2 + coefficient
    rising = functools.reduce(operator.mul, [x + i for i in range(_STIRLING_SHIFT)])
    return (y - 0.5) * jnp.log(y) - y + np.log(2 * np.pi) / 2 + series / y - jnp.log(rising)


def log_evidence(counts: Array, prior: Array, *, axis: int, max_count: int) -> Array:
    """log P(sequences with these counts), with their Dirichlet(prior) probabilities summed out.

    `counts` is a table, and each of its slices along `axis` counts one sequence. No count may be
    above `max_count`.
    """
    if counts.size == 0:
        return jnp.zeros(())
    prior_by_cell = prior[:, None] if prior.ndim and axis == 0 else prior
    numerators = sum_log_rising(counts, prior_by_cell, max_count)
    lengths = counts.sum(axis, dtype=jnp.int32)
    return numerators - log_rising(total(prior, counts.shape[axis]), lengths).sum()


def sum_log_rising(counts: Array, prior: Array, max_count: int) -> Array:
    """The sum of `log_rising(prior, counts)` over all the cells.

    If the prior is one number and there are more cells than possible counts, the terms are looked
    up in a table, which is far cheaper than `log_gamma`. No count may be above `max_count`, and a
    one-dimensional `counts` must have a multiple of 64 entries.
    """
    if prior.ndim or max_count >= counts.size:
        return log_rising(prior, counts).sum()
    table = log_rising(prior, jnp.arange(max_count + 1))
    if devices.accelerated():
        return table[counts].sum()
    rows = counts if counts.ndim == 2 else counts.reshape(-1, 64)
    return _sum_of_lookups(table, rows)


def _sum_of_lookups(table: Array, counts: Array) -> Array:
    """Compute `table[counts].sum()` a row at a time, so that no large temporary array is made."""

    def add_row(i: Array, sums: Array) -> Array:
        return sums + table.at[get(counts, i).astype(INDEX)].get(mode="promise_in_bounds")

    def loop(sums: Array) -> Array:
        return lax.fori_loop(INDEX(0), INDEX(len(counts)), add_row, sums)

    return one_kernel(loop, jnp.zeros(counts.shape[1])).sum()
