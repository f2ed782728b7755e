"""Dirichlet draws on a device, as logs, since small priors underflow."""

from collections import OrderedDict
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from inference.backend import devices
from inference.backend.uniforms import folded, uniforms

# At most 1 try in 20 fails, so all do more rarely than a float32 uniform can tell.
TRIES = 6


def _open_uniforms(key: Array, stream: Array | int, size: int) -> Array:
    return uniforms(folded(key, stream), size) + 2.0**-24


def log_gammas(key: Array, shape: Array) -> Array:
    """Marsaglia and Tsang's (2000) method at shape + 1, lowered to shape, for a whole vector."""
    d = shape + 2 / 3

    def attempt(n: Array, log_v: Array) -> Array:
        normal = np.sqrt(2).item() * lax.erf_inv(2 * _open_uniforms(key, 2 * n, d.size) - 1)
        t = normal * lax.rsqrt(9 * d)
        log_root = jnp.log1p(t)  # not a number, and so refused, below -1
        # Their x^2 / 2 + d (1 - v + log v), in a form that does not cancel at large shapes.
        log_chance = 3 * d * (log_root - t + t**2 / 2 - t**3 / 3)
        accepted = jnp.log(_open_uniforms(key, 2 * n + 1, d.size)) < log_chance
        return jnp.where(accepted, 3 * log_root, log_v)

    log_v = lax.fori_loop(1, TRIES + 1, attempt, jnp.zeros_like(d), unroll=devices.accelerated())
    return log_v + jnp.log(d) + jnp.log(_open_uniforms(key, 0, d.size)) / shape


def log_dirichlets(key: Array, concentrations: Mapping[str, Array]) -> dict[str, Array]:
    """A draw along the last axis of each table. A concentration of 0 gives minus infinity."""
    tables = list(concentrations.values())
    gammas = log_gammas(key, jnp.concatenate([table.ravel() for table in tables]))
    parts = jnp.split(gammas, np.cumsum([table.size for table in tables])[:-1])
    return OrderedDict(
        (name, jax.nn.log_softmax(part.reshape(table.shape)) if table.size else table)
        for (name, table), part in zip(concentrations.items(), parts, strict=True)
    )


def dirichlets(key: Array, concentrations: Mapping[str, Array]) -> dict[str, Array]:
    """The same as probabilities, which are 0 only where the concentration is."""
    return OrderedDict(
        (name, jnp.maximum(jnp.exp(logs), jnp.finfo(logs.dtype).tiny) * (concentrations[name] > 0))
        for name, logs in log_dirichlets(key, concentrations).items()
    )


def means(concentrations: Mapping[str, Array]) -> dict[str, Array]:
    return OrderedDict((n, c / c.sum(-1, keepdims=True)) for n, c in concentrations.items())
