"""A program's log density: at given values, and as a function of one unconstrained vector."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import betaln, gammaln
from jax.typing import ArrayLike
from numpyro import handlers
from numpyro.distributions import biject_to, constraints
from numpyro.infer import util

from inference.backend.compiling import lock
from inference.contracts import Arrays
from inference.programs.tracing import Program, Traced, jit_with_constants, trace_function

Site = dict[str, Any]  # one of NumPyro's messages

SMALLEST_LOG = -690.0  # keeps p and 1 / p finite


def run_program(
    program: Program, latent_value: Callable[[Site], ArrayLike]
) -> tuple[Array, dict[str, Array]]:
    """The log density, and the latent and deterministic sites, given each latent site's value."""

    def substitute(site: Site) -> ArrayLike | None:
        return latent_value(site) if _is_latent(site) else None

    fixed = handlers.substitute(program, substitute_fn=substitute)
    density, trace = util.log_density(fixed, (), {}, {})
    kept = [s for s in trace.values() if _is_latent(s) or s["type"] == "deterministic"]
    return jnp.asarray(density, float), {s["name"]: jnp.asarray(s["value"]) for s in kept}


def _is_latent(site: Site) -> bool:
    return bool(site["type"] == "sample" and not site["is_observed"])


def has_support(site: Site, constraint: object) -> bool:
    support = site["fn"].support
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return isinstance(support, type(constraint))


def given_value(values: Mapping[str, ArrayLike], site: Site) -> Array:
    if site["name"] not in values:
        raise ValueError(f"No value was given for the site {site['name']!r}.")
    return jnp.asarray(values[site["name"]])


def unwrapped(distribution: dist.Distribution) -> dist.Distribution:
    """The distribution inside NumPyro's plates and masks."""
    wrappers = dist.ExpandedDistribution, dist.MaskedDistribution, dist.Independent
    return unwrapped(distribution.base_dist) if isinstance(distribution, wrappers) else distribution


def _log_normalizer(prior: dist.Distribution, shape: tuple[int, ...]) -> Array:
    """Of a Dirichlet or a Beta: the part of its log density that no parameter changes."""
    if isinstance(prior, dist.Beta):
        return -jnp.broadcast_to(betaln(prior.concentration1, prior.concentration0), shape).sum()
    if not isinstance(prior, dist.Dirichlet):
        return jnp.zeros(())
    c = prior.concentration
    return jnp.broadcast_to(gammaln(c.sum(-1)) - gammaln(c).sum(-1), shape[:-1]).sum()


def unconstrained_log_density(
    program: Program, values: Mapping[str, ArrayLike], *, normalized: bool = True
) -> tuple[float, Arrays]:
    """The log density in log-odds coordinates, and its gradient at each site.

    A simplex adds sum(log p), and is differentiated in softmax logits. A unit interval adds
    log p + log(1 - p), and is differentiated in its logit. Other sites keep their own coordinates.
    Without the priors' normalizers, this is EM's objective.
    """

    def density(shifts: dict[str, Array], point: dict[str, Array]) -> Array:
        jacobians = []

        def shifted(site: Site) -> Array:
            p = given_value(point, site)
            shift = shifts[site["name"]]
            if not normalized:
                jacobians.append(-_log_normalizer(unwrapped(site["fn"]), p.shape))
            if has_support(site, constraints.simplex):
                p = p * jnp.exp(shift) / (p * jnp.exp(shift)).sum(-1, keepdims=True)
                jacobians.append(jnp.log(p).sum())
            elif has_support(site, constraints.unit_interval):
                p = p * jnp.exp(shift) / (1 + p * jnp.expm1(shift))
                jacobians.append((jnp.log(p) + jnp.log1p(-p)).sum())
            else:
                p = p + shift
            return p

        return run_program(program, shifted)[0] + sum(jacobians)

    def evaluate(point: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
        zeros = {name: jnp.zeros(x.shape) for name, x in point.items()}
        return jax.value_and_grad(density)(zeros, point)

    arrays = {name: np.asarray(value, float) for name, value in values.items()}
    value, gradient = jit_with_constants(evaluate, arrays)(arrays)
    return float(value), gradient


def _constrain(site: Site, x: Array) -> tuple[Array, Array]:
    """A site's value from its unconstrained coordinates, and the log Jacobian of that map."""
    if not has_support(site, constraints.simplex):
        transform = biject_to(site["fn"].support)
        value = transform(x)
        return value, jnp.sum(transform.log_abs_det_jacobian(x, value))
    # NumPyro's stick breaking, but in log space: its cumulative product is slow to differentiate.
    breaks = x.shape[-1]
    x = x - np.log(breaks - np.arange(breaks))
    log_left, lead = -jax.nn.softplus(x), [(0, 0)] * (x.ndim - 1)
    if breaks <= 64:
        log_p = log_left @ np.triu(np.ones((breaks, breaks + 1)))
    else:
        log_p = jnp.cumsum(jnp.pad(log_left, [*lead, (0, 1)]), axis=-1)
    log_p = log_p + jnp.pad(x, [*lead, (0, 1)])
    return jnp.exp(jnp.maximum(log_p, SMALLEST_LOG)), log_p.sum()


def _unconstrain(site: Site, value: np.ndarray) -> np.ndarray:
    if not has_support(site, constraints.simplex):
        return np.asarray(biject_to(site["fn"].support).inv(value))
    p = np.maximum(value, math.exp(SMALLEST_LOG))
    rest = np.cumsum(p[..., :0:-1], axis=-1)[..., ::-1]
    return np.log(p[..., :-1] / rest) + np.log(np.arange(rest.shape[-1], 0, -1))


class Latent(NamedTuple):
    site: Site
    where: slice  # of the flat vector of unconstrained coordinates
    shape: tuple[int, ...]


def place(
    layout: Mapping[str, Latent], values: Mapping[str, ArrayLike], position: np.ndarray
) -> None:
    """Write constrained values of some sites into their part of a flat position."""
    for name, value in values.items():
        if name not in layout:
            raise ValueError(f"init names {name!r}, but the latent sites are {list(layout)}.")
        start = _unconstrain(layout[name].site, np.asarray(value, float))
        if start.shape != layout[name].shape or not np.isfinite(start).all():
            raise ValueError(f"init[{name!r}] does not fit the site's shape or support.")
        position[layout[name].where] = start.ravel()


def flatten(program: Program) -> tuple[Traced, dict[str, Latent], int]:
    """The map from a flat position to (potential, sites), its layout, and its size."""
    layout: dict[str, Latent] = {}
    size = 0

    def discover(site: Site) -> Array:
        nonlocal size
        if site["fn"].support.is_discrete:
            raise ValueError(
                f"The site {site['name']!r} is discrete. NUTS and SVI need it summed out."
            )
        shape = site["fn"].shape(site["kwargs"].get("sample_shape", ()))
        free = biject_to(site["fn"].support).inverse_shape(shape)
        layout[site["name"]] = Latent(site, slice(size, size + math.prod(free)), free)
        size += math.prod(free)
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
        jax.eval_shape(lambda: run_program(program, discover))
        with numpyro.validation_enabled(False):  # it would be repeated at every gradient
            return trace_function(evaluate, np.zeros(size)), layout, size
