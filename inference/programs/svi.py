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

# The standard deviations of random starts, which take turns. Narrow ones tend to end alike.
NARROW_START = 0.1
WIDE_START = 1.0
FIRST_SCALE = 0.05  # of the guide's normal distributions


class SviRun(NamedTuple):
    """Endless draws from the guide, and a one-draw estimate of each step's ELBO."""

    draws: Iterator[Arrays]
    elbo: np.ndarray
    interrupted: bool


def _update(apply: Callable[..., PyTree], state: SVIState, steps: Array) -> tuple[SVIState, Array]:
    """One step of NumPyro's SVI. The guide is `AutoNormal`'s, on the flat unconstrained vector."""
    # The learning rate stays near 0.1 for long, and has fallen to 0.003 by the last step.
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
    # The stable update skips a step whose draw overflows, which would otherwise ruin the guide.
    state, loss = svi.stable_update(state)
    return state._replace(rng_key=key_words(state.rng_key)), loss


def _closing_elbo(run: Climb[SVIState]) -> tuple[float]:
    """The mean ELBO over the last tenth of the steps, since each is a noisy estimate."""
    closing = run.objective[-max(len(run.objective) // 10, 1) :]
    finite = closing[np.isfinite(closing)]
    return (finite.mean() if finite.size else -np.inf,)


class MeanField:
    """A guide for a program, compiled and ready to be fitted from each of these starts.

    A start gives constrained values of some sites. The other sites start at random, which breaks
    the symmetry between topics.
    """

    def __init__(self, program: Program, *, seed: int, starts: Sequence[Arrays] = ({},)) -> None:
        self._rng = np.random.default_rng(seed)
        self._storage = numpyro.optim.Adam(0.0)  # only packs and unpacks the guide's parameters
        # All starts share their random draws, so that less of a difference in ELBO is noise.
        key = np.random.SeedSequence(seed).generate_state(2)
        with jax.enable_x64(True):
            traced, layout, size = flatten(program)
            self._starts = []
            for number, values in enumerate(starts):
                loc = self._rng.normal(0, WIDE_START if number % 2 else NARROW_START, size)
                place(layout, values, loc)
                guide = {"loc": loc, "log_scale": np.full(size, np.log(FIRST_SCALE))}
                self._starts.append(SVIState(self._storage.init(guide), None, key))
            self._update = traced.compile("svi", _update, self._starts[0], 1)
            self._sites_at = traced.compile("sites", lambda apply, z: apply(z)[1], np.zeros(size))

    def fit(self, steps: int, on_progress: Progress | None = None) -> SviRun:
        """Take so many steps from each start, and keep the highest ELBO, or the best by Ctrl-C."""

        def step(state: SVIState) -> tuple[float, SVIState, SVIState]:
            improved, loss = self._update(state, max(steps, 1))
            return -loss, state, improved

        attempt = functools.partial(climb, step, max_iter=steps, tol=0, on_progress=on_progress)
        best = best_of(attempt, self._starts, _closing_elbo)
        if steps and not np.isfinite(best.objective).any():
            raise ValueError("The program's density was not finite at any step of SVI.")
        guide = self._storage.get_params(best.estimate.optim_state)
        return SviRun(self._draws(guide), best.objective[:-1], best.stop_reason == "interrupted")

    def _draws(self, guide: Arrays) -> Iterator[Arrays]:
        scale = np.exp(guide["log_scale"])
        while True:
            yield self._sites_at(self._rng.normal(guide["loc"], scale))
