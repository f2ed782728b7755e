"""Reading and running NumPyro programs: their sites, their simulations, their likelihood."""

import math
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

# `log_likelihood` takes draws in batches, within both of these limits.
MAX_BATCH_DRAWS = 250
MAX_BATCH_NUMBERS = 2**20  # In all the parameters of a batch's draws.


class Site(NamedTuple):
    """A description of a sample site, without its value."""

    shape: tuple[int, ...]
    plates: tuple[str, ...]  # The outermost comes first.
    distribution: str  # The name of its class, such as "Dirichlet".
    observed: bool
    discrete: bool  # False for every observed site.
    concentration: np.ndarray | None  # Of a Dirichlet or a Beta, if it is one constant vector.
    arguments: tuple[float, ...] | None  # Of its distribution, if each is one constant number.


def sites(program: Program) -> dict[str, Site]:
    """Describe the program's sample sites. Nothing is computed, so a corpus of any size will do."""
    found = {}

    def describe_sites() -> None:
        for name, site in handlers.trace(handlers.seed(program, 0)).get_trace().items():
            if site["type"] == "sample":
                found[name] = _describe(site)

    with lock, jax.enable_x64(True):
        jax.eval_shape(describe_sites)
    return found


def _describe(site: densities.Site) -> Site:
    distribution = densities.unwrapped(site["fn"])
    plates = sorted(site["cond_indep_stack"], key=lambda plate: plate.dim)
    return Site(
        shape=np.shape(site["value"]),
        plates=tuple(plate.name for plate in plates),
        distribution=type(distribution).__name__,
        observed=site["is_observed"],
        discrete=not site["is_observed"] and distribution.support.is_discrete,
        concentration=_constant_concentration(distribution),
        arguments=_constant_arguments(distribution),
    )


def _constant_arguments(distribution: dist.Distribution) -> tuple[float, ...] | None:
    """Return a distribution's arguments, if all the entries of each are one and the same number."""
    numbers = []
    for name in distribution.arg_constraints:
        argument = getattr(distribution, name, None)
        if not isinstance(argument, int | float | np.number | np.ndarray | Array):
            return None
        if isinstance(argument, jax.core.Tracer) or np.size(argument) == 0:
            return None
        entries = np.asarray(argument)
        if entries.min() != entries.max():
            return None
        numbers.append(float(entries.min()))
    return tuple(numbers)


def _constant_concentration(prior: dist.Distribution) -> np.ndarray | None:
    """Return a Dirichlet's concentration, or a Beta's two, if they make one constant vector.

    They do not if they differ from row to row, or depend on another site.
    """
    if type(prior) is dist.Dirichlet:
        parts = [prior.concentration]
        expected_ndim = 1
    elif type(prior) is dist.Beta:
        parts = [prior.concentration1, prior.concentration0]
        expected_ndim = 0
    else:
        return None
    for part in parts:
        if np.ndim(part) != expected_ndim or isinstance(part, jax.core.Tracer):
            return None
    return np.hstack(parts)


def parameters(program: Program) -> dict[str, Site]:
    """Describe the program's parameters: the sample sites that are continuous and latent."""
    return {
        name: site
        for name, site in sites(program).items()
        if not site.observed and not site.discrete
    }


def parents(program: Program) -> dict[str, list[str]]:
    """List the sample sites that each site's distribution depends on. Nothing is computed.

    NumPyro's `get_model_relations` does this too, but it puts arrays in a key of JAX's cache, and
    so fails when it is called a second time.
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


def draw_priors(sites: Mapping[str, Site], rng: np.random.Generator) -> Arrays:
    """Draw from the prior of each Dirichlet or Beta parameter whose concentration is constant.

    This uses NumPy, because JAX takes seconds to compile each such draw.
    """
    drawn = {}
    for name, site in sites.items():
        if site.concentration is None or site.observed:
            continue
        if site.distribution == "Beta":
            a, b = site.concentration
            drawn[name] = rng.beta(a, b, site.shape)
        else:
            drawn[name] = rng.dirichlet(site.concentration, site.shape[:-1])
    return drawn


class Unobserved(numpyro.primitives.Messenger):
    """A NumPyro handler that ignores a program's data, so that its observed sites are drawn too."""

    def process_message(self, message: densities.Site) -> None:
        if message["type"] == "sample" and message["is_observed"]:
            message.update(value=None, is_observed=False)


def simulator(program: Program, fixed: Mapping[str, np.ndarray]) -> Callable[..., Arrays]:
    """Compile a function that runs the program forward and returns the values of its sites.

    It takes a key, and values with the names and shapes of `fixed`. It draws all the other sites,
    including the observed ones.
    """

    def run(key: Array, values: dict[str, Array]) -> dict[str, Array]:
        forward = handlers.substitute(handlers.seed(Unobserved(program), threefry(key)), values)
        trace = handlers.trace(forward).get_trace()
        return {
            name: site["value"]
            for name, site in trace.items()
            if site["type"] in ("sample", "deterministic")
        }

    return jit_with_constants(run, np.zeros(2, np.uint32), dict(fixed), runs_often=False)


def log_probs(program: Program, values: Arrays) -> Arrays:
    """Compute the log density of each site, given values for all the latent ones."""

    def by_site(values: Mapping[str, Array]) -> dict[str, Array]:
        with numpyro.validation_enabled(False):
            return dict(numpyro.infer.util.compute_log_probs(program, (), {}, values)[0])

    return jit_with_constants(by_site, values, runs_often=False)(values)


def log_likelihood_at(program: Program, values: Mapping[str, Array]) -> Array:
    """Compute the log density of the observed sites at these parameters."""
    log_probs, trace = numpyro.infer.util.compute_log_probs(program, (), {}, values)
    observed = [log_prob for name, log_prob in log_probs.items() if trace[name]["is_observed"]]
    return jnp.sum(jnp.array(observed))


def log_likelihood(program: Program, draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """Compute the log likelihood at each draw of parameters that have the axes (chain, draw, ...).

    All batches have one size, so that the code is compiled once for any number of draws.
    """
    n_chains, n_draws = next(iter(draws.values())).shape[:2]
    total_draws = n_chains * n_draws
    flat = {name: x.reshape(-1, *x.shape[2:]).astype(float) for name, x in draws.items()}
    numbers_per_draw = sum(x[0].size for x in flat.values())
    batch_size = max(1, min(MAX_BATCH_DRAWS, total_draws, MAX_BATCH_NUMBERS // numbers_per_draw))
    n_batches = math.ceil(total_draws / batch_size)

    # `np.resize` fills up the last batch by repeating the first draws, and later drops those.
    batches = []
    for rows in np.resize(np.arange(total_draws), (n_batches, batch_size)):
        batches.append({name: x[rows] for name, x in flat.items()})

    def of_batch(batch: Mapping[str, Array]) -> Array:
        return jax.lax.map(lambda values: log_likelihood_at(program, values), batch)

    evaluate = jit_with_constants(of_batch, batches[0])
    return np.resize([evaluate(batch) for batch in batches], (n_chains, n_draws))
