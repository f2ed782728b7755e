"""A program's log density: at given values, and as a function of one unconstrained vector."""

import contextlib
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import betaln, digamma, gammaln
from jax.typing import ArrayLike
from numpyro import handlers
from numpyro.distributions import biject_to, constraints
from numpyro.infer import util

from inference.backend.compiling import lock
from inference.contracts import Arrays
from inference.programs.tracing import Program, Traced, jit_with_constants, trace_function

Site = dict[str, Any]  # The dict, or "message", in which NumPyro describes a site.

SMALLEST_LOG = -690.0  # The floor on log p. It keeps both p and 1 / p finite in float64.

# A cumulative sum of up to this many terms is taken as a product with a triangular matrix.
_LONGEST_SUM_BY_MATRIX = 64


def run_program(
    program: Program, latent_value: Callable[[Site], ArrayLike]
) -> tuple[Array, dict[str, Array]]:
    """Run a program in which each latent site has the value `latent_value(site)`.

    The results are the log density, and the values of the latent and deterministic sites.
    """

    def substitute(site: Site) -> ArrayLike | None:
        return latent_value(site) if _is_latent(site) else None

    fixed = handlers.substitute(program, substitute_fn=substitute)
    density, trace = util.log_density(fixed, (), {}, {})
    kept = [site for site in trace.values() if _is_latent(site) or site["type"] == "deterministic"]
    return jnp.asarray(density, float), {site["name"]: jnp.asarray(site["value"]) for site in kept}


def _is_latent(site: Site) -> bool:
    return bool(site["type"] == "sample" and not site["is_observed"])


def has_support(site: Site, constraint: object) -> bool:
    """Whether the site's values have this kind of constraint, such as `constraints.simplex`."""
    support = site["fn"].support
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return isinstance(support, type(constraint))


def given_value(values: Mapping[str, ArrayLike], site: Site) -> Array:
    """Look up a site's value, and name the site in the error if it has none."""
    if site["name"] not in values:
        raise ValueError(f"No value was given for the site {site['name']!r}.")
    return jnp.asarray(values[site["name"]])


def unwrapped(distribution: dist.Distribution) -> dist.Distribution:
    """Return the distribution inside the wrappers that NumPyro's plates and masks add."""
    wrappers = (dist.ExpandedDistribution, dist.MaskedDistribution, dist.Independent)
    while isinstance(distribution, wrappers):
        distribution = distribution.base_dist
    return distribution


def _log_normalizer(prior: dist.Distribution, shape: tuple[int, ...]) -> Array:
    """The constant term in the log density of a Dirichlet or a Beta site, or 0 for any other."""
    if isinstance(prior, dist.Beta):
        return -jnp.broadcast_to(betaln(prior.concentration1, prior.concentration0), shape).sum()
    if not isinstance(prior, dist.Dirichlet):
        return jnp.zeros(())
    c = prior.concentration
    return jnp.broadcast_to(gammaln(c.sum(-1)) - gammaln(c).sum(-1), shape[:-1]).sum()


def _geometric_mean(concentration: Array) -> tuple[Array, Array]:
    """exp(E log p) under a Dirichlet, kept from underflowing, and E log p itself."""
    logs = digamma(concentration) - digamma(concentration.sum(-1, keepdims=True))
    return jnp.exp(jnp.maximum(logs, SMALLEST_LOG)), logs


def _averaged(site: Site, concentration: Array) -> tuple[Array, Array]:
    """The value at which a Dirichlet site stands for its average under q, and a term to add.

    With the site at exp(E log p), the program's density is its mean-field bound, but for q's
    entropy. The term is that entropy, plus what the floor under the value took away.
    """
    value, logs = _geometric_mean(concentration)
    # This is q's entropy, and what the floor took from the prior's density. Under a tiny prior both
    # are huge, so they are cancelled cell by cell.
    prior = unwrapped(site["fn"]).concentration
    by_cell = gammaln(concentration) + (prior - concentration) * logs - (prior - 1) * jnp.log(value)
    return value, by_cell.sum() - gammaln(concentration.sum(-1)).sum()


def unconstrained_log_density(
    program: Program,
    values: Mapping[str, ArrayLike],
    *,
    normalized: bool = True,
    posteriors: Mapping[str, ArrayLike] | None = None,
) -> tuple[float, Arrays]:
    """Compute the log density in log-odds coordinates, and its gradient at each site.

    A simplex is differentiated in its softmax logits, and the change of variables adds sum(log p).
    A unit interval is differentiated in its logit, which adds log p + log(1 - p). Other sites keep
    their own coordinates. With `normalized=False` the priors' normalizing constants are left out,
    and the result is EM's objective. `posteriors` gives some Dirichlet sites the concentration of
    a distribution q, over which they are averaged as in variational EM.
    """
    averaged = {name: np.asarray(q, float) for name, q in (posteriors or {}).items()}

    # Each site is moved by a shift in those coordinates, and the gradient is taken at no shift.
    def density(shifts: dict[str, Array], point: dict[str, Array]) -> Array:
        corrections = []

        def shifted(site: Site) -> Array:
            if site["name"] in averaged:
                p, term = _averaged(site, jnp.asarray(averaged[site["name"]]))
                corrections.append(term)
                return p
            p = given_value(point, site)
            shift = shifts[site["name"]]
            if not normalized:
                corrections.append(-_log_normalizer(unwrapped(site["fn"]), p.shape))
            if has_support(site, constraints.simplex):
                p = p * jnp.exp(shift) / (p * jnp.exp(shift)).sum(-1, keepdims=True)
                corrections.append(jnp.log(p).sum())
            elif has_support(site, constraints.unit_interval):
                p = p * jnp.exp(shift) / (1 + p * jnp.expm1(shift))
                corrections.append((jnp.log(p) + jnp.log1p(-p)).sum())
            else:
                p = p + shift
            return p

        # An averaged site's value does not sum to 1, which NumPyro's checks would refuse.
        with numpyro.validation_enabled(False) if averaged else contextlib.nullcontext():
            return run_program(program, shifted)[0] + sum(corrections)

    def evaluate(point: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
        zeros = {name: jnp.zeros(x.shape) for name, x in point.items()}
        return jax.value_and_grad(density)(zeros, point)

    arrays = {name: np.asarray(value, float) for name, value in values.items()}
    value, gradient = jit_with_constants(evaluate, arrays, runs_often=False)(arrays)
    return float(value), gradient


def _constrain(site: Site, x: Array) -> tuple[Array, Array]:
    """Map unconstrained coordinates to a site's value, and return the map's log Jacobian too."""
    if not has_support(site, constraints.simplex):
        transform = biject_to(site["fn"].support)
        value = transform(x)
        return value, jnp.sum(transform.log_abs_det_jacobian(x, value))
    # This is NumPyro's stick breaking, but in log space, since NumPyro's cumulative product is slow
    # to differentiate. Break k takes the share sigmoid(x[k]) of what is left of the stick.
    n_breaks = x.shape[-1]
    x = x - np.log(n_breaks - np.arange(n_breaks))  # So that x = 0 gives the uniform distribution.
    log_share_left = -jax.nn.softplus(x)
    no_padding = [(0, 0)] * (x.ndim - 1)
    if n_breaks <= _LONGEST_SUM_BY_MATRIX:
        log_p = log_share_left @ np.triu(np.ones((n_breaks, n_breaks + 1)))
    else:
        log_p = jnp.cumsum(jnp.pad(log_share_left, [*no_padding, (0, 1)]), axis=-1)
    log_p = log_p + jnp.pad(x, [*no_padding, (0, 1)])
    return jnp.exp(jnp.maximum(log_p, SMALLEST_LOG)), log_p.sum()


def _unconstrain(site: Site, value: np.ndarray) -> np.ndarray:
    """Map a site's value to its unconstrained coordinates. This is the inverse of `_constrain`."""
    if not has_support(site, constraints.simplex):
        return np.asarray(biject_to(site["fn"].support).inv(value))
    p = np.maximum(value, math.exp(SMALLEST_LOG))
    sum_of_later = np.cumsum(p[..., :0:-1], axis=-1)[..., ::-1]
    return np.log(p[..., :-1] / sum_of_later) + np.log(np.arange(sum_of_later.shape[-1], 0, -1))


class Latent(NamedTuple):
    """A latent site's place in a position: the flat vector of all unconstrained coordinates."""

    site: Site
    where: slice
    shape: tuple[int, ...]  # Of the coordinates. A simplex has one fewer than it has entries.


def place(
    layout: Mapping[str, Latent], values: Mapping[str, ArrayLike], position: np.ndarray
) -> None:
    """Write the unconstrained coordinates of some sites' values into a position, in place."""
    for name, value in values.items():
        if name not in layout:
            raise ValueError(f"init names {name!r}, but the latent sites are {list(layout)}.")
        start = _unconstrain(layout[name].site, np.asarray(value, float))
        if start.shape != layout[name].shape or not np.isfinite(start).all():
            raise ValueError(f"init[{name!r}] does not fit the site's shape or support.")
        position[layout[name].where] = start.ravel()


def flatten(program: Program) -> tuple[Traced, dict[str, Latent], int]:
    """Turn a program into a function of one flat vector, as NUTS and SVI need.

    The results are that function, each latent site's place in the vector, and the vector's length.
    The function returns the potential, which is minus the log density, and the sites' values.
    """
    layout: dict[str, Latent] = {}
    size = 0

    def add_to_layout(site: Site) -> Array:
        nonlocal size
        if site["fn"].support.is_discrete:
            raise ValueError(
                f"The site {site['name']!r} is discrete. NUTS and SVI need it summed out."
            )
        shape = site["fn"].shape(site["kwargs"].get("sample_shape", ()))
        free_shape = biject_to(site["fn"].support).inverse_shape(shape)
        end = size + math.prod(free_shape)
        layout[site["name"]] = Latent(site, slice(size, end), free_shape)
        size = end
        return jnp.zeros(shape)

    def evaluate(position: Array) -> tuple[Array, dict[str, Array]]:
        jacobians = []

        def constrained(site: Site) -> Array:
            latent = layout[site["name"]]
            value, jacobian = _constrain(site, position[latent.where].reshape(latent.shape))
            jacobians.append(jacobian)
            return value

        density, sites = run_program(program, constrained)
        return -density - sum(jacobians), sites

    with lock:
        jax.eval_shape(lambda: run_program(program, add_to_layout))
        with numpyro.validation_enabled(False):  # Its checks would run at every gradient.
            return trace_function(evaluate, np.zeros(size)), layout, size
