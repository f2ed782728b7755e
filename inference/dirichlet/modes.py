"""The two places where a Dirichlet prior enters EM: the M-step and the objective."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def mode(counts: ArrayLike, prior: ArrayLike) -> Array:
    """The M-step's estimate, p = (count + prior) / sum(count + prior), along the last axis.

    This maximizes sum((count + prior) * log p). It is the posterior mode in log-odds
    coordinates, which exists for priors below 1 too.
    """
    smoothed = jnp.add(counts, prior)
    return smoothed / smoothed.sum(axis=-1, keepdims=True)


def log_prior(p: ArrayLike, prior: ArrayLike) -> Array:
    """The prior's term of the objective, sum(prior * log p).

    It is the Dirichlet's log density in log-odds coordinates, without its normalizing constant.
    """
    return jnp.sum(prior * jnp.log(p))
