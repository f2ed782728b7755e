"""Drawing a topic model's alpha, beta or coefficients by Metropolis's rule, after each sweep.

Given the words' topics, the density of such a hyperparameter is its prior times the probability of
a table of counts: n_dk for alpha and the coefficients, and n_kv for beta.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax, random
from jax.scipy.special import gammaln

Function = Callable[[Array], Array]


def dirichlet_multinomial(counts: Array, concentration: Array) -> Array:
    """The log probability of each row's sequence, with the row's Dirichlet summed out."""
    concentration = jnp.broadcast_to(concentration, counts.shape)
    total = concentration.sum(1)
    of_cells = gammaln(concentration + counts) - gammaln(concentration)
    return of_cells.sum(1) - (gammaln(total + counts.sum(1)) - gammaln(total))


def metropolis(key: Array, log_ratio: Callable[[Array, Array], Array], start: Array) -> Array:
    """Propose a jump for each entry in turn, and accept it with probability min(1, the ratio).

    `log_ratio(new, old)` is the log of the target density at `new`, less that at `old`.
    """

    def try_jump(attempt: Array, old: Array) -> Array:
        for_size, for_jump, for_acceptance = random.split(random.fold_in(key, attempt), 3)
        # The best size depends on the amount of text, so sizes from 0.01 to 3 are all tried.
        size = 0.01 * 300 ** random.uniform(for_size, dtype=old.dtype)
        jump = size * random.normal(for_jump, dtype=old.dtype)
        new = old.ravel().at[attempt % old.size].add(jump).reshape(old.shape)
        threshold = jnp.log(random.uniform(for_acceptance, dtype=old.dtype))
        return jnp.where(threshold < log_ratio(new, old), new, old)

    attempts_per_entry = 3
    return lax.fori_loop(0, attempts_per_entry * start.size, try_jump, start)


def redraw_concentration(
    key: Array, value: Array, shape: Array, rate: Array, counts: Array, table_at: Function
) -> Array:
    """Draw an alpha or a beta whose prior is Gamma(shape, rate).

    `table_at(value)` gives the concentrations of the rows of `counts`. The value must stay
    positive, so the jumps are made in its log, whose density is value ** shape / exp(rate * value).
    """

    def log_ratio(new_log: Array, old_log: Array) -> Array:
        new, old = jnp.exp(new_log), jnp.exp(old_log)
        gains = dirichlet_multinomial(counts, table_at(new))
        gains -= dirichlet_multinomial(counts, table_at(old))
        return shape * (new_log - old_log) - rate * (new - old) + gains.sum()

    return jnp.exp(metropolis(key, log_ratio, jnp.log(value)))


def redraw_coefficients(
    key: Array, coefficient: Array, scale: Array, n_dk: Array, alpha_at: Function
) -> Array:
    """Draw the coefficients, whose priors are Normal(0, scale).

    `alpha_at(coefficient)` gives alpha * exp(x[d] @ coefficient), for every document d.
    """

    def log_ratio(new: Array, old: Array) -> Array:
        gains = dirichlet_multinomial(n_dk, alpha_at(new))
        gains -= dirichlet_multinomial(n_dk, alpha_at(old))
        return (old**2 - new**2).sum() / (2 * scale**2) + gains.sum()

    return metropolis(key, log_ratio, coefficient)
