"""Merging topics a pair at a time, always the two whose union raises the log joint most.

The gain of a pair is that rise. The log joint is a sum of log rising factorials, one for each cell
of n_dk and n_vk, less one for each topic's total n_k. So a gain depends on its two topics alone.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import special

from inference.dirichlet.collapsed import log_rising


def _log_rising_by_count(table: np.ndarray, prior: float) -> np.ndarray:
    """The log rising factorial of every count that the sum of two cells of a row can reach."""
    counts = np.arange(2 * table.sum(1).max() + 1)
    return special.gammaln(prior + counts) - special.gammaln(prior)


def _gain_of_cells(table: np.ndarray, k: int, first: int, term: np.ndarray) -> np.ndarray:
    """For each column from `first` on, what merging it with column k adds to the terms' sum."""
    # Nothing changes in a row where column k is 0.
    used = np.flatnonzero(table[:, k])
    rows, column_k = table[used, first:], table[used, k, None]
    return (term.take(rows + column_k) - term.take(rows)).sum(0) - term[column_k].sum()


def merged(
    n_dk: np.ndarray, n_vk: np.ndarray, n_topics: int, alpha: float, beta: float
) -> np.ndarray:
    """Merge topics until `n_topics` are left, and return the new number of each old topic.

    The new topics are numbered by size, with the largest first.
    """
    # The tables are copied, since merging changes them.
    n_dk = np.array(n_dk)
    n_vk = np.array(n_vk)
    n_k = n_vk.sum(0, dtype=float)
    n_before = len(n_k)
    document_term = _log_rising_by_count(n_dk, alpha)
    word_term = _log_rising_by_count(n_vk, beta)
    beta_sum = beta * len(n_vk)
    merged_into = np.arange(n_before)
    remaining = np.ones(n_before, bool)

    def total_term(n: np.ndarray) -> np.ndarray:
        return special.gammaln(n + beta_sum) - special.gammaln(beta_sum)

    def gains_with(k: int, first: int = 0) -> np.ndarray:
        """The gain of topic k with each other topic from `first` on."""
        gain = total_term(n_k) + total_term(n_k[k]) - total_term(n_k + n_k[k])
        gain[first:] += _gain_of_cells(n_dk, k, first, document_term)
        gain[first:] += _gain_of_cells(n_vk, k, first, word_term)
        topics = np.arange(n_before)
        return np.where(remaining & (topics >= first) & (topics != k), gain, -np.inf)

    # A pair's gain is the same either way round, so each is computed once.
    gain = np.stack([gains_with(k, first=k + 1) for k in range(n_before)])
    for _ in range(n_before - n_topics):
        kept, absorbed = divmod(int(gain.argmax()), n_before)
        for table in (n_dk, n_vk, n_k):
            table[..., kept] += table[..., absorbed]
        merged_into[merged_into == absorbed] = kept
        remaining[absorbed] = False
        # Only the gains of pairs that hold one of these two topics have changed.
        gain[absorbed] = gain[:, absorbed] = -np.inf
        gain[kept] = gain[:, kept] = gains_with(kept)

    by_size = np.argsort(np.where(remaining, -n_k, np.inf), kind="stable")
    return np.argsort(by_size)[merged_into]


def merged_on_device(
    n_dk: Array, n_vk: Array, now: Array, n_topics: Array, alpha: Array, beta: Array, *, most: int
) -> Array:
    """Compute the result of `merged` in JAX, reading whole tables as suits a GPU.

    The first `now` columns of the tables are the topics, and the rest is padding. No row of either
    table may add up to more than `most`.
    """
    document_term = log_rising(alpha, jnp.arange(2 * most + 1))
    word_term = log_rising(beta, jnp.arange(2 * most + 1))
    topics = jnp.arange(n_dk.shape[1])
    beta_sum = beta * len(n_vk)

    def gains_with(n_dk: Array, n_vk: Array, remaining: Array, k: Array) -> Array:
        n_k = n_vk.sum(0)
        gain = jnp.zeros(topics.size)
        for table, term in ((n_dk, document_term), (n_vk, word_term)):
            gain += (term[table + table[:, k, None]] - term[table] - term[table[:, k, None]]).sum(0)
        totals_apart = log_rising(beta_sum, n_k) + log_rising(beta_sum, n_k[k])
        gain += totals_apart - log_rising(beta_sum, n_k + n_k[k])
        return jnp.where(remaining & remaining[k] & (topics != k), gain, -jnp.inf)

    def merge_best_pair(_: Array, carry: tuple) -> tuple:
        n_dk, n_vk, remaining, merged_into, gain = carry
        kept, absorbed = jnp.divmod(gain.argmax(), topics.size)
        n_dk = n_dk.at[:, kept].add(n_dk[:, absorbed])
        n_vk = n_vk.at[:, kept].add(n_vk[:, absorbed])
        remaining = remaining.at[absorbed].set(False)
        new_gains = gains_with(n_dk, n_vk, remaining, kept)
        gain = gain.at[absorbed].set(-jnp.inf).at[:, absorbed].set(-jnp.inf)
        gain = gain.at[kept].set(new_gains).at[:, kept].set(new_gains)
        merged_into = jnp.where(merged_into == absorbed, kept, merged_into)
        return n_dk, n_vk, remaining, merged_into, gain

    in_use = topics < now
    gain = lax.map(lambda k: gains_with(n_dk, n_vk, in_use, k), topics)
    start = (n_dk, n_vk, in_use, topics, gain)
    _, merged_n_vk, remaining, merged_into, _ = lax.fori_loop(n_topics, now, merge_best_pair, start)
    by_size = jnp.argsort(jnp.where(remaining, -merged_n_vk.sum(0), 1))
    return jnp.argsort(by_size)[merged_into]
