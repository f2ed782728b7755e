"""What a Dirichlet prior adds to the M-step and to the objective."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def mode(counts: ArrayLike, prior: ArrayLike) -> Array:
    """p = (count + prior) / sum(count + prior), along the last axis.

    This maximizes sum((count + prior) * log p). It is the posterior mode in log-odds
    coordinates, which exists for priors below 1 too.
    """
    smoothed = jnp.add(counts, prior)
    return smoothed / smoothed.sum(axis=-1, keepdims=True)


def log_prior(p: ArrayLike, prior: ArrayLike) -> Array:
    """sum(prior * log p): the log density in log-odds coordinates, less its normalizer."""
    return jnp.sum(prior * jnp.log(p))
