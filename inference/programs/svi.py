"""Stochastic variational inference with a mean-field guide."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array, lax

from inference.programs.densities import flatten, place
from inference.programs.tracing import Arrays, Program, Progress, next_count, require


@dataclass(frozen=True)
class SviRun:
    """Draws from the guide, as (1, draw, ...), and a one-draw estimate of each step's ELBO."""

    draws: Arrays
    elbo: np.ndarray
    interrupted: bool


def run_svi(
    program: Program,
    *,
    seed: int,
    steps: int,
    draws: int,
    init: Mapping[str, Any] | None = None,
    on_progress: Progress = None,
) -> SviRun:
    """Fit independent normals to the unconstrained coordinates, the family of `AutoNormal`.

    `init` gives constrained starting values. Other sites start at random, which breaks the
    symmetry between topics. Ctrl-C returns draws from the guide as it stands.
    """
    require(seed=(seed, 0), steps=(steps, 0), draws=(draws, 1))
    rng, rows = np.random.default_rng(seed), 128
    key = np.random.SeedSequence(seed).generate_state(2)

    def descend(apply: Any, state: Any, key: Array, count: Array, total: Array) -> Any:
        adam = numpyro.optim.Adam(lambda i: 0.1 * 0.03 ** ((i / total) ** 2), b2=0.99)

        def loss(guide: Any, noise: Array) -> Array:
            loc, log_scale = guide
            entropy = jnp.sum(log_scale + 0.5 * math.log(2 * math.pi * math.e))
            return apply(loc + jnp.exp(log_scale) * noise)[0] - entropy

        def step(i: Array, carry: Any) -> Any:
            state, elbo = carry
            step_key = jax.random.wrap_key_data(key, impl="threefry2x32")
            noise = jax.random.normal(jax.random.fold_in(step_key, state[0]), (size,))
            value, gradient = jax.value_and_grad(loss)(adam.get_params(state), noise)
            # One draw in an overflowing tail must not ruin the guide.
            gradient = jax.tree.map(lambda g: jnp.where(jnp.isfinite(g), g, 0), gradient)
            return adam.update(gradient, state), elbo.at[i].set(-value)

        return lax.fori_loop(0, count, step, (state, jnp.zeros(rows)))

    with jax.enable_x64(True):
        traced, layout, size = flatten(program)
        loc = rng.normal(0, 0.1, size)
        place(layout, init or {}, loc)
        storage = numpyro.optim.Adam(0.0)
        state = storage.init((loc, np.full(size, math.log(0.05))))
        advance = traced.compile("svi", descend, state, key, 1, 1)
        sites_at = traced.compile("sites", lambda apply, z: apply(z)[1], loc)

    elbo, done, count, interrupted = np.empty(steps), 0, 1, False
    try:
        while done < steps:
            count, started = min(count, steps - done), time.perf_counter()
            moved, values = advance(state, key, count, steps)
            elbo[done : done + count] = values[:count]
            state, done = moved, done + count
            if on_progress:
                on_progress(count)
            count = next_count(count, started, rows)
    except KeyboardInterrupt:
        interrupted = True
    if done and not np.isfinite(elbo[:done]).any():
        raise ValueError("The program's density was not finite at any step of SVI.")

    loc, log_scale = storage.get_params(state)
    kept = {name: np.empty((1, draws, *x.shape), x.dtype) for name, x in traced.result[1].items()}
    for i in range(draws):
        for name, value in sites_at(rng.normal(loc, np.exp(log_scale))).items():
            kept[name][0, i] = value
    return SviRun(kept, elbo[:done], interrupted)
