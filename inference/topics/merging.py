"""Joining topics, a pair at a time: always the two whose union raises the log joint most."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import special

from inference.dirichlet.collapsed import log_rising


def _gain_of_cells(table: np.ndarray, k: int, rising: np.ndarray) -> np.ndarray:
    """For each column, what joining it with column k adds to the sum of `rising[count]`."""
    rows = table[np.flatnonzero(table[:, k])]  # where k has nothing, nothing changes
    own = rows[:, k, None]
    return (rising[rows + own] - rising[rows] - rising[own]).sum(0)


def merged(
    n_dk: np.ndarray, n_vk: np.ndarray, n_topics: int, alpha: float, beta: float
) -> np.ndarray:
    """The new number of each topic, once so many are left. The largest comes first."""
    tables, n_k = [np.array(n_dk), np.array(n_vk)], n_vk.sum(0, dtype=float)
    rising = [
        special.gammaln(prior + np.arange(2 * table.sum(1).max() + 1)) - special.gammaln(prior)
        for table, prior in zip(tables, (alpha, beta), strict=True)
    ]
    home, alive, mass = np.arange(len(n_k)), np.ones(len(n_k), bool), beta * len(n_vk)

    def cost(n: np.ndarray) -> np.ndarray:
        return special.gammaln(n + mass) - special.gammaln(mass)

    def gains(k: int) -> np.ndarray:
        cells = sum(_gain_of_cells(t, k, r) for t, r in zip(tables, rising, strict=True))
        gain = cells - cost(n_k + n_k[k]) + cost(n_k) + cost(n_k[k])
        return np.where(alive & (np.arange(len(n_k)) != k), gain, -np.inf)

    gain = np.stack([gains(k) for k in range(len(n_k))])
    for _ in range(len(n_k) - n_topics):
        kept, gone = divmod(int(gain.argmax()), len(n_k))
        for table in *tables, n_k:
            table[..., kept] += table[..., gone]
        home[home == gone], alive[gone] = kept, False
        gain[gone] = gain[:, gone] = -np.inf
        gain[kept] = gain[:, kept] = gains(kept)  # no other pair's has changed
    by_size = np.argsort(np.where(alive, -n_k, np.inf), kind="stable")
    return np.argsort(by_size)[home]


def merged_on_device(
    n_dk: Array, n_vk: Array, now: Array, n_topics: Array, alpha: Array, beta: Array, *, most: int
) -> Array:
    """`merged`, of the first `now` columns, reading whole tables. No row adds up to over `most`."""
    rising = [log_rising(prior, jnp.arange(2 * most + 1)) for prior in (alpha, beta)]
    topics, mass = jnp.arange(n_dk.shape[1]), beta * len(n_vk)

    def gains(tables: list[Array], alive: Array, k: Array) -> Array:
        n_k, gain = tables[1].sum(0), jnp.zeros(topics.size)
        for table, up in zip(tables, rising, strict=True):
            gain += (up[table + table[:, k, None]] - up[table] - up[table[:, k, None]]).sum(0)
        gain += log_rising(mass, n_k) + log_rising(mass, n_k[k]) - log_rising(mass, n_k + n_k[k])
        return jnp.where(alive & alive[k] & (topics != k), gain, -jnp.inf)

    def merge(_: Array, carry: tuple) -> tuple:
        tables, alive, home, gain = carry
        kept, gone = jnp.divmod(gain.argmax(), topics.size)
        tables = [table.at[:, kept].add(table[:, gone]) for table in tables]
        alive = alive.at[gone].set(False)
        anew, gain = (
            gains(tables, alive, kept),
            gain.at[gone].set(-jnp.inf).at[:, gone].set(-jnp.inf),
        )
        gain = gain.at[kept].set(anew).at[:, kept].set(anew)
        return tables, alive, jnp.where(home == gone, kept, home), gain

    tables, alive = [n_dk, n_vk], topics < now
    gain = lax.map(lambda k: gains(tables, alive, k), topics)
    tables, alive, home, _ = lax.fori_loop(n_topics, now, merge, (tables, alive, topics, gain))
    return jnp.argsort(jnp.argsort(jnp.where(alive, -tables[1].sum(0), 1)))[home]
