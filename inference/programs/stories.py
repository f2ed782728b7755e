"""Reading and running NumPyro programs: their sites, their simulations, their likelihood."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers
from numpyro.ops.provenance import eval_provenance

from inference.backend.compiling import lock
from inference.backend.uniforms import threefry
from inference.contracts import Arrays
from inference.programs import densities
from inference.programs.tracing import Program, jit_with_constants

BATCH, BATCH_CELLS = 250, 2**20  # draws whose likelihood is found in one call


class Site(NamedTuple):
    """A sample site, without its value."""

    shape: tuple[int, ...]
    plates: tuple[str, ...]  # outermost first
    distribution: str
    observed: bool
    discrete: bool
    concentration: np.ndarray | None  # of a Dirichlet or a Beta, if it is one constant vector


def sites(program: Program) -> dict[str, Site]:
    """The program's sample sites. Nothing is computed, so a corpus of any size will do."""
    found = {}

    def inspect() -> None:
        for name, site in handlers.trace(handlers.seed(program, 0)).get_trace().items():
            if site["type"] == "sample":
                distribution = densities.unwrapped(site["fn"])
                plates = sorted(site["cond_indep_stack"], key=lambda plate: plate.dim)
                found[name] = Site(
                    np.shape(site["value"]),
                    tuple(plate.name for plate in plates),
                    type(distribution).__name__,
                    site["is_observed"],
                    not site["is_observed"] and distribution.support.is_discrete,
                    _concentration(distribution),
                )

    with lock, jax.enable_x64(True):
        jax.eval_shape(inspect)
    return found


def parents(program: Program) -> dict[str, list[str]]:
    """The sample sites that each one's distribution depends on. Nothing is computed.

    NumPyro's `get_model_relations` puts arrays in a key of JAX's cache, and fails a second time.
    """

    def trace(values: Mapping[str, Array]) -> dict[str, densities.Site]:
        found = handlers.trace(handlers.substitute(handlers.seed(program, 0), values)).get_trace()
        return {name: site for name, site in found.items() if site["type"] == "sample"}

    def log_probs(**values: Array) -> dict[str, Array]:
        return {name: site["fn"].log_prob(site["value"]) for name, site in trace(values).items()}

    with lock, jax.enable_x64(True):
        shapes = jax.eval_shape(lambda: {name: site["value"] for name, site in trace({}).items()})
        sources = eval_provenance(log_probs, **shapes)
    return {name: sorted(sources[name] - {name}) for name in shapes}


def _concentration(prior: dist.Distribution) -> np.ndarray | None:
    parts = [prior.concentration] if type(prior) is dist.Dirichlet else []
    parts = [prior.concentration1, prior.concentration0] if type(prior) is dist.Beta else parts
    constant = [np.ndim(x) == 2 - len(parts) and not isinstance(x, jax.core.Tracer) for x in parts]
    return np.hstack(parts) if parts and all(constant) else None


def draw_priors(sites: Mapping[str, Site], rng: np.random.Generator) -> Arrays:
    """A draw of each parameter with such a concentration. JAX takes seconds to compile each."""
    drawn = {}
    for name, site in sites.items():
        if (c := site.concentration) is not None and not site.observed:
            is_beta = site.distribution == "Beta"
            drawn[name] = (
                rng.beta(c[0], c[1], site.shape) if is_beta else rng.dirichlet(c, site.shape[:-1])
            )
    return drawn


def parameters(program: Program) -> dict[str, Site]:
    """The sites that are continuous and latent."""
    return {name: s for name, s in sites(program).items() if not s.observed and not s.discrete}


class Unobserved(numpyro.primitives.Messenger):
    """Draw the observed sites too."""

    def process_message(self, message: densities.Site) -> None:
        if message["type"] == "sample" and message["is_observed"]:
            message.update(value=None, is_observed=False)


def simulator(program: Program, fixed: Mapping[str, np.ndarray]) -> Callable[..., Arrays]:
    """A function of (key, values like `fixed`) that draws all other sites, observed ones too."""

    def run(key: Array, values: dict[str, Array]) -> dict[str, Array]:
        forward = handlers.substitute(handlers.seed(Unobserved(program), threefry(key)), values)
        trace = handlers.trace(forward).get_trace()
        return {n: s["value"] for n, s in trace.items() if s["type"] in ("sample", "deterministic")}

    return jit_with_constants(run, np.zeros(2, np.uint32), dict(fixed))


def log_likelihood_at(program: Program, values: Mapping[str, Array]) -> Array:
    """The log density of the observed sites, at these parameters."""
    log_probs, trace = numpyro.infer.util.compute_log_probs(program, (), {}, values)
    return jnp.sum(jnp.array([p for name, p in log_probs.items() if trace[name]["is_observed"]]))


def log_likelihood(program: Program, draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """The same at each of the (chain, draw, ...) parameters, compiled once for any number."""
    shape = next(iter(draws.values())).shape[:2]
    rows = {name: x.reshape(-1, *x.shape[2:]).astype(float) for name, x in draws.items()}
    count, cells = shape[0] * shape[1], sum(x[0].size for x in rows.values())
    size = max(1, min(BATCH, count, BATCH_CELLS // cells))
    places = np.resize(np.arange(count), (-(-count // size), size))
    batches = [{name: x[at] for name, x in rows.items()} for at in places]

    def of_batch(batch: Mapping[str, Array]) -> Array:
        return jax.lax.map(lambda values: log_likelihood_at(program, values), batch)

    return np.resize(list(map(jit_with_constants(of_batch, batches[0]), batches)), shape)
