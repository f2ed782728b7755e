"""Dirichlet draws inside compiled code. They are made as logs, since small priors underflow.

Tables are returned in an `OrderedDict`, because JAX would sort the keys of a plain dictionary.
"""

from collections import OrderedDict
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from inference.backend import devices
from inference.backend.loops import computed_once
from inference.backend.uniforms import folded, uniforms

# The rejection sampler makes a fixed number of proposals. At most 1 in 20 is rejected, so the
# chance that all of them are is too small for a float32 uniform to tell.
N_PROPOSALS = 6
UNIFORMS_PER_GAMMA = 2 * N_PROPOSALS + 1


def _open_uniforms(key: Array, stream: Array | int, size: int) -> Array:
    """Uniform numbers that are never 0 or 1. Each `stream` is independent of the others."""
    return uniforms(folded(key, stream), size) + 2.0**-24


def as_normal(uniform: Array) -> Array:
    """Turn uniform numbers into standard normal ones."""
    return 2**0.5 * lax.erf_inv(2 * uniform - 1)


def _proposal(for_normal: Array, for_acceptance: Array, d: Array) -> tuple[Array, Array]:
    """One proposal of log v for `log_gammas`, from two uniform numbers, and if it is accepted."""
    t = as_normal(for_normal) * lax.rsqrt(9 * d)
    # The proposal is v = (1 + t) ** 3. If t is below -1 its log is NaN, and it is rejected.
    log_cube_root = jnp.log1p(t)
    # This is their x^2 / 2 + d (1 - v + log v), in a form that does not cancel at large shapes.
    log_acceptance = 3 * d * (log_cube_root - t + t**2 / 2 - t**3 / 3)
    return 3 * log_cube_root, jnp.log(for_acceptance) < log_acceptance


def log_gammas(key: Array, shape: Array) -> Array:
    """Draw the log of a Gamma(shape) variate for each entry of the vector `shape`.

    Marsaglia and Tsang's (2000) rejection method draws d * v from Gamma(shape + 1), and a factor of
    uniform ** (1 / shape) turns that into a draw from Gamma(shape).
    """
    d = shape + 2 / 3

    def propose(n: Array, log_v: Array) -> Array:
        for_normal, for_acceptance = (_open_uniforms(key, 2 * n + i, d.size) for i in (0, 1))
        proposed, accepted = _proposal(for_normal, for_acceptance, d)
        return jnp.where(accepted, proposed, log_v)

    unroll = devices.accelerated()
    log_v = lax.fori_loop(1, N_PROPOSALS + 1, propose, jnp.zeros_like(d), unroll=unroll)
    return log_v + jnp.log(d) + jnp.log(_open_uniforms(key, 0, d.size)) / shape


def log_gammas_from(uniform: Array, shape: Array) -> Array:
    """The same as `log_gammas`, from `UNIFORMS_PER_GAMMA` uniform numbers for each entry.

    It compiles much faster, but holds all the proposals at once, so it suits short vectors.
    """
    uniform = uniform.reshape(UNIFORMS_PER_GAMMA, shape.size)
    d = shape + 2 / 3
    proposed, accepted = _proposal(uniform[:N_PROPOSALS], uniform[N_PROPOSALS:-1], d)
    candidates = computed_once(jnp.where(accepted, proposed, jnp.nan))
    log_v = jnp.zeros_like(d)
    for candidate in candidates:
        log_v = jnp.where(jnp.isnan(candidate), log_v, candidate)
    return log_v + jnp.log(d) + jnp.log(uniform[-1]) / shape


def log_dirichlets(key: Array, concentrations: Mapping[str, Array]) -> dict[str, Array]:
    """Draw the logs of a Dirichlet along the last axis of each table of concentrations.

    A concentration of 0 gives minus infinity.
    """
    tables = list(concentrations.values())
    all_gammas = log_gammas(key, jnp.concatenate([table.ravel() for table in tables]))
    gammas_by_table = jnp.split(all_gammas, np.cumsum([table.size for table in tables])[:-1])
    drawn = OrderedDict()
    for (name, table), gammas in zip(concentrations.items(), gammas_by_table, strict=True):
        drawn[name] = jax.nn.log_softmax(gammas.reshape(table.shape)) if table.size else table
    return drawn


def dirichlets(key: Array, concentrations: Mapping[str, Array]) -> dict[str, Array]:
    """Draw a Dirichlet along the last axis of each table of concentrations.

    A probability is 0 only where its concentration is. One that underflows is the smallest float.
    """
    drawn = OrderedDict()
    for name, logs in log_dirichlets(key, concentrations).items():
        positive = jnp.maximum(jnp.exp(logs), jnp.finfo(logs.dtype).tiny)
        drawn[name] = positive * (concentrations[name] > 0)
    return drawn


def means(concentrations: Mapping[str, Array]) -> dict[str, Array]:
    """The mean of the Dirichlet along the last axis of each table of concentrations."""
    return OrderedDict(
        (name, table / table.sum(-1, keepdims=True)) for name, table in concentrations.items()
    )
