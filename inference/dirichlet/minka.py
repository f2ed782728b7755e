"""Learning a Dirichlet's concentration from tables of counts (Minka 2000).

Let a be the prior and A its sum, and let n be the count of a cell and N that of a row. Each
iteration of the fixed point multiplies a by

    sum over cells of a * (digamma(n + a) - digamma(a))
    ---------------------------------------------------
    sum over rows of A * (digamma(N + A) - digamma(A))

A prior that is a vector keeps its proportions, and only its scale is learned. That is because
chains number their topics differently, so the scale is all that they can share.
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

# The result is clipped, because the likelihood can rise without end, as when every row has a
# single count.
MIN_CONCENTRATION = 1e-6
MAX_CONCENTRATION = 1e4


class Terms(NamedTuple):
    """The terms of the numerator or of the denominator. Equal terms may be listed just once."""

    count: PyTree
    prior: PyTree
    repeats: PyTree  # how often this count occurs with this prior

    def summed(self, scale: PyTree, digamma: Callable) -> PyTree:
        """Their sum when the prior is multiplied by `scale`, with SciPy's or JAX's `digamma`."""
        a = scale * self.prior
        return (self.repeats * a * (digamma(self.count + a) - digamma(a))).sum()


def fitted_concentration(tables: Iterable[PyTree], prior: np.ndarray) -> np.ndarray:
    """Scale `prior` towards the maximum of the Dirichlet-multinomial likelihood of all the rows.

    Tables may be sparse. Those that are on a device stay there.
    """
    tables = [_as_rows(table) for table in tables]
    if not any(table.size and table.sum() for table in tables):
        return prior
    if isinstance(tables[0], jax.Array):
        with jax.enable_x64(True):
            count_limit = bucket(max(int(table.max()) for table in tables) + 1)
            scale = float(_on_device(tables, prior, count_limit=count_limit))
    else:
        scale = _on_host([sparse.coo_array(table) for table in tables], prior)
    return np.clip(scale * prior, MIN_CONCENTRATION, MAX_CONCENTRATION)


def _as_rows(table: PyTree) -> PyTree:
    """A table as a two-dimensional array. A vector becomes a single row."""
    if not hasattr(table, "ndim"):
        table = np.asarray(table)
    return table.reshape(1, -1) if table.ndim == 1 else table


def _on_host(tables: list[sparse.coo_array], prior: np.ndarray) -> float:
    """Find the prior's scale in NumPy. Empty cells add nothing to the sums, and are not read."""
    prior_by_column = np.broadcast_to(prior, tables[0].shape[1])
    distinct_priors, which_prior = np.unique(prior_by_column, return_inverse=True)

    # Each pair of a count and a prior is coded as one integer, so that equal pairs can be counted.
    n_priors = len(distinct_priors)
    pairs = [table.data.astype(np.int64) * n_priors + which_prior[table.col] for table in tables]
    distinct_pairs, repeats = np.unique(np.concatenate(pairs), return_counts=True)
    cells = Terms(distinct_pairs // n_priors, distinct_priors[distinct_pairs % n_priors], repeats)

    row_totals = np.concatenate([table.sum(1) for table in tables])
    distinct_totals, repeats = np.unique(row_totals, return_counts=True)
    rows = Terms(distinct_totals, prior_by_column.sum(), repeats)

    scale = 1.0
    for _ in range(ITERATIONS):
        scale *= cells.summed(scale, special.digamma) / rows.summed(scale, special.digamma)
    return scale


@compiled
def _on_device(tables: list[Array], prior: Array, *, count_limit: int) -> Array:
    """Find the prior's scale in JAX. Every count is below `count_limit`."""
    table = jnp.concatenate(tables)
    prior_by_column = jnp.broadcast_to(prior, table.shape[1])
    rows = Terms(table.sum(1), prior_by_column.sum(), 1)
    if prior.ndim:
        cells = Terms(table, prior_by_column, 1)
    else:
        # With one prior for all cells, only how often each count occurs matters. Empty cells are
        # given an index that is out of range, and so are dropped.
        histogram = jnp.zeros(count_limit, int)
        histogram = histogram.at[jnp.where(table > 0, table, count_limit)].add(1, mode="drop")
        cells = Terms(jnp.arange(count_limit), prior, histogram)

    def iterate(_: Array, scale: Array) -> Array:
        digamma = jax.scipy.special.digamma
        return scale * cells.summed(scale, digamma) / rows.summed(scale, digamma)

    return lax.fori_loop(0, ITERATIONS, iterate, jnp.ones(()))
