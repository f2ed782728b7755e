"""Reading and running NumPyro programs: their sites, their simulations, their likelihood."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers

from inference.programs import Arrays, Program, jit_with_constants

_WRAPPERS = (dist.ExpandedDistribution, dist.MaskedDistribution, dist.Independent)


class Site(NamedTuple):
    """A sample site, without its value."""

    shape: tuple[int, ...]
    plates: tuple[str, ...]  # outermost first
    distribution: str
    observed: bool
    discrete: bool


def sites(program: Program) -> dict[str, Site]:
    """The program's sample sites. Nothing is computed, so a corpus of any size will do."""
    found = {}

    def inspect() -> None:
        for name, site in handlers.trace(handlers.seed(program, 0)).get_trace().items():
            if site["type"] == "sample":
                distribution = site["fn"]
                while isinstance(distribution, _WRAPPERS):
                    distribution = distribution.base_dist
                plates = sorted(site["cond_indep_stack"], key=lambda plate: plate.dim)
                found[name] = Site(
                    np.shape(site["value"]),
                    tuple(plate.name for plate in plates),
                    type(distribution).__name__,
                    site["is_observed"],
                    not site["is_observed"] and distribution.support.is_discrete,
                )

    with jax.enable_x64(True):
        jax.eval_shape(inspect)
    return found


def parameters(program: Program) -> dict[str, Site]:
    """The sites that are continuous and latent."""
    return {name: s for name, s in sites(program).items() if not s.observed and not s.discrete}


class _Unobserve(numpyro.primitives.Messenger):
    """Draw the observed sites too."""

    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] == "sample" and message["is_observed"]:
            message.update(value=None, is_observed=False)


def simulator(program: Program, fixed: Mapping[str, Any]) -> Callable[..., Arrays]:
    """A function of (key, values like `fixed`) that draws all other sites, observed ones too."""

    def run(key: Array, values: dict[str, Array]) -> dict[str, Array]:
        forward = handlers.substitute(handlers.seed(_Unobserve(program), key), values)
        trace = handlers.trace(forward).get_trace()
        return {n: s["value"] for n, s in trace.items() if s["type"] in ("sample", "deterministic")}

    return jit_with_constants(run, np.zeros(2, np.uint32), dict(fixed))


def over_draws(function: Callable[[Any], Any], draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """`function` of each draw in (chain, draw, ...) arrays, compiled once for any number."""
    leading = next(iter(draws.values())).shape[:2]
    each = [{name: array[at] for name, array in draws.items()} for at in np.ndindex(leading)]
    values = np.array(list(map(jit_with_constants(function, each[0]), each)))
    return values.reshape(leading + values.shape[1:])


def log_likelihood(program: Program, draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """The log density of the observed sites, at each of the (chain, draw, ...) parameters."""

    def at(values: dict[str, Array]) -> Array:
        log_probs, trace = numpyro.infer.util.compute_log_probs(program, (), {}, values)
        return jnp.sum(
            jnp.array([p for name, p in log_probs.items() if trace[name]["is_observed"]])
        )

    return over_draws(at, draws)
