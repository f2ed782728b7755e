"""Drawing a program's Dirichlet and Beta priors with NumPy: JAX takes seconds to compile each."""

from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers

from inference.programs.tracing import Arrays, Program


def draw_priors(program: Program, rng: np.random.Generator) -> Arrays:
    """A draw of each latent Dirichlet or Beta site whose concentration is a plain constant."""
    drawn = {}

    def inspect() -> None:
        for name, site in handlers.trace(handlers.seed(program, 0)).get_trace().items():
            if site["type"] == "sample" and not site["is_observed"]:
                value = _draw(site["fn"], np.shape(site["value"]), rng)
                if value is not None:
                    drawn[name] = value

    with jax.enable_x64(True):
        jax.eval_shape(inspect)
    return drawn


def _draw(prior: Any, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray | None:
    while isinstance(prior, dist.ExpandedDistribution):
        prior = prior.base_dist
    if type(prior) is dist.Dirichlet and _is_constant(prior.concentration, ndim=1):
        return rng.dirichlet(np.asarray(prior.concentration), shape[:-1])
    if type(prior) is dist.Beta:
        a, b = prior.concentration1, prior.concentration0
        if _is_constant(a, ndim=0) and _is_constant(b, ndim=0):
            return rng.beta(float(a), float(b), shape)
    return None


def _is_constant(value: Any, ndim: int) -> bool:
    return not isinstance(value, jax.core.Tracer) and np.ndim(value) == ndim
