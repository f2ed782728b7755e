"""Learning a Dirichlet's concentration from tables of counts (Minka 2000).

With a = the prior and A = its sum, the fixed point multiplies a by

    sum over cells of a * (digamma(n + a) - digamma(a))
    ---------------------------------------------------
    sum over rows of A * (digamma(N + A) - digamma(A))

A vector keeps its proportions: chains number their topics differently, and share only a scale.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree
from scipy import sparse, special

from inference.backend.compiling import bucket, compiled

ITERATIONS = 100
BOUNDS = 1e-6, 1e4  # the likelihood can rise without end, as when every row has one count


class Terms(NamedTuple):
    """Each count, its prior, and how often the two occur."""

    count: PyTree
    prior: PyTree
    repeats: PyTree

    def summed(self, scale: PyTree, digamma: Callable) -> PyTree:
        a = scale * self.prior
        return (self.repeats * a * (digamma(self.count + a) - digamma(a))).sum()


def fitted_concentration(tables: Iterable[PyTree], prior: np.ndarray) -> np.ndarray:
    """Scale `prior` towards the maximum of the rows' Dirichlet-multinomial likelihood.

    Tables may be sparse. Those that are on a device stay there.
    """
    tables = [table if hasattr(table, "ndim") else np.asarray(table) for table in tables]
    tables = [table.reshape(1, -1) if table.ndim == 1 else table for table in tables]
    if not any(table.size and table.sum() for table in tables):
        return prior
    if isinstance(tables[0], jax.Array):
        with jax.enable_x64(True):
            most = bucket(max(int(table.max()) for table in tables) + 1)
            scale = float(_on_device(tables, prior, most=most))
    else:
        scale = _on_host([sparse.coo_array(table) for table in tables], prior)
    return np.clip(scale * prior, *BOUNDS)


def _on_host(tables: list[sparse.coo_array], prior: np.ndarray) -> float:
    base = np.broadcast_to(prior, tables[0].shape[1])
    weights, kind = np.unique(base, return_inverse=True)
    codes = [table.data.astype(np.int64) * len(weights) + kind[table.col] for table in tables]
    code, repeats = np.unique(np.concatenate(codes), return_counts=True)  # empty cells add nothing
    cells = Terms(code // len(weights), weights[code % len(weights)], repeats)
    totals, repeats = np.unique(np.concatenate([t.sum(1) for t in tables]), return_counts=True)
    rows, scale = Terms(totals, base.sum(), repeats), 1.0
    for _ in range(ITERATIONS):
        scale *= cells.summed(scale, special.digamma) / rows.summed(scale, special.digamma)
    return scale


@compiled
def _on_device(tables: list[Array], prior: Array, *, most: int) -> Array:
    table = jnp.concatenate(tables)
    base = jnp.broadcast_to(prior, table.shape[1])
    cells, rows = Terms(table, base, 1), Terms(table.sum(1), base.sum(), 1)
    if not prior.ndim:  # only how often each count occurs matters; empty cells are dropped
        repeats = jnp.zeros(most, int).at[jnp.where(table > 0, table, most)].add(1, mode="drop")
        cells = Terms(jnp.arange(most), prior, repeats)

    def improved(_: Array, scale: Array) -> Array:
        digamma = jax.scipy.special.digamma
        return scale * cells.summed(scale, digamma) / rows.summed(scale, digamma)

    return lax.fori_loop(0, ITERATIONS, improved, jnp.ones(()))
