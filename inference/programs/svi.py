"""Stochastic variational inference with a mean-field guide."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jaxtyping import PyTree
from numpyro.infer import SVI, Trace_ELBO
from numpyro.infer.svi import SVIState

from inference.backend.uniforms import key_words, threefry
from inference.contracts import Arrays
from inference.drivers.em import Climb, Progress, best_of, climb
from inference.programs.densities import flatten, place
from inference.programs.tracing import Program

NARROW, WIDE = 0.1, 1.0  # random starts, by turns; the narrow ones tend to end alike


class SviRun(NamedTuple):
    """Endless draws from the guide, and a one-draw estimate of each step's ELBO."""

    draws: Iterator[Arrays]
    elbo: np.ndarray
    interrupted: bool


def _update(apply: Callable[..., PyTree], state: SVIState, steps: Array) -> tuple[SVIState, Array]:
    """One step of NumPyro's SVI. The guide is `AutoNormal`'s, on the flat unconstrained vector."""
    adam = numpyro.optim.Adam(lambda i: 0.1 * 0.03 ** ((i / steps) ** 2), b2=0.99)
    now = adam.get_params(state.optim_state)

    def model() -> None:
        anywhere = dist.ImproperUniform(dist.constraints.real_vector, (), now["loc"].shape)
        numpyro.factor("density", -apply(numpyro.sample("position", anywhere))[0])

    def guide() -> None:
        loc, log_scale = (numpyro.param(name, now[name]) for name in ("loc", "log_scale"))
        numpyro.sample("position", dist.Normal(loc, jnp.exp(log_scale)).to_event(1))

    svi = SVI(model, guide, adam, Trace_ELBO())
    state = state._replace(rng_key=threefry(state.rng_key))
    svi.init(state.rng_key)
    state, loss = svi.stable_update(
        state
    )  # one draw in an overflowing tail must not ruin the guide
    return state._replace(rng_key=key_words(state.rng_key)), loss


def run_svi(
    program: Program,
    *,
    seed: int,
    steps: int,
    starts: Sequence[Arrays] = ({},),
    on_progress: Progress | None = None,
) -> SviRun:
    """Fit the guide from each start, and keep the highest ELBO. Ctrl-C returns the best so far.

    A start gives constrained values. Other sites start at random, which breaks the symmetry
    between topics.
    """
    rng, storage = np.random.default_rng(seed), numpyro.optim.Adam(0.0)
    # All starts share their random draws, so that less of a difference in ELBO is noise.
    key = np.random.SeedSequence(seed).generate_state(2)

    def first_state(values: Arrays, spread: float) -> SVIState:
        start = {"loc": rng.normal(0, spread, size), "log_scale": np.full(size, np.log(0.05))}
        place(layout, values, start["loc"])
        with jax.enable_x64(True):
            return SVIState(storage.init(start), None, key)

    def step(state: SVIState) -> tuple[float, SVIState, SVIState]:
        improved, loss = update(state, max(steps, 1))
        return -loss, state, improved

    def last_elbo(run: Climb[SVIState]) -> tuple[float]:
        last = run.objective[-max(len(run.objective) // 10, 1) :]
        return (last[np.isfinite(last)].mean() if np.isfinite(last).any() else -np.inf,)

    with jax.enable_x64(True):
        traced, layout, size = flatten(program)
        states = [first_state(x, WIDE if i % 2 else NARROW) for i, x in enumerate(starts)]
        update = traced.compile("svi", _update, states[0], 1)
        sites_at = traced.compile("sites", lambda apply, z: apply(z)[1], np.zeros(size))
    attempt = functools.partial(climb, step, max_iter=steps, tol=0, on_progress=on_progress)
    run = best_of(attempt, states, last_elbo)
    if steps and not np.isfinite(run.objective).any():
        raise ValueError("The program's density was not finite at any step of SVI.")
    guide = storage.get_params(run.estimate.optim_state)
    draws = iter(lambda: sites_at(rng.normal(guide["loc"], np.exp(guide["log_scale"]))), None)
    return SviRun(draws, run.objective[:-1], run.stop_reason == "interrupted")
