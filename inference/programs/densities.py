"""A program's log density: at given values, and as a function of one unconstrained vector."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro import handlers
from numpyro.distributions import biject_to, constraints
from numpyro.infer import util

from inference.programs.tracing import (
    Arrays,
    Program,
    Traced,
    jit_with_constants,
    trace_function,
)

SMALLEST_LOG = -690.0  # keeps p and 1 / p finite


def run_program(
    program: Program, latent_value: Callable[[Any], Any]
) -> tuple[Array, dict[str, Array]]:
    """The log density, and the latent and deterministic sites, given each latent site's value."""

    def substitute(site: Any) -> Any:
        return latent_value(site) if _is_latent(site) else None

    fixed = handlers.substitute(program, substitute_fn=substitute)
    density, trace = util.log_density(fixed, (), {}, {})
    kept = [s for s in trace.values() if _is_latent(s) or s["type"] == "deterministic"]
    return jnp.asarray(density, float), {s["name"]: jnp.asarray(s["value"]) for s in kept}


def _is_latent(site: Any) -> bool:
    return bool(site["type"] == "sample" and not site["is_observed"])


def has_support(site: Any, constraint: Any) -> bool:
    support = site["fn"].support
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return isinstance(support, type(constraint))


def _given(values: Mapping[str, Any], site: Any) -> Any:
    if site["name"] not in values:
        raise ValueError(f"No value was given for the site {site['name']!r}.")
    return values[site["name"]]


def _in_float64(values: Mapping[str, Any]) -> Arrays:
    arrays = {name: np.asarray(value) for name, value in values.items()}
    return {name: x.astype(float) if x.dtype.kind == "f" else x for name, x in arrays.items()}


def log_density(program: Program, values: Mapping[str, Any]) -> float:
    """The log joint density, at constrained values of all the latent sites."""
    arrays = _in_float64(values)
    density = jit_with_constants(
        lambda v: run_program(program, functools.partial(_given, v))[0], arrays
    )
    return float(density(arrays))


def unconstrained_log_density(program: Program, values: Mapping[str, Any]) -> tuple[float, Arrays]:
    """The log density in log-odds coordinates, and its gradient at each continuous site.

    A simplex adds sum(log p), and is differentiated in softmax logits. A unit interval adds
    log p + log(1 - p), and is differentiated in its logit. Other sites keep their own coordinates.
    """
    continuous: set[str] = set()

    def density(shifts: dict[str, Array], point: dict[str, Array]) -> Array:
        jacobians = []

        def shifted(site: Any) -> Array:
            p = _given(point, site)
            if site["fn"].support.is_discrete:
                return p
            continuous.add(site["name"])
            shift = shifts[site["name"]]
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
        value, gradient = jax.value_and_grad(density)(zeros, point)
        return value, {name: gradient[name] for name in continuous}

    arrays = _in_float64(values)
    value, gradient = jit_with_constants(evaluate, arrays)(arrays)
    return float(value), gradient


def _constrain(site: Any, x: Array) -> tuple[Array, Array]:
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


def _unconstrain(site: Any, value: np.ndarray) -> np.ndarray:
    if not has_support(site, constraints.simplex):
        return np.asarray(biject_to(site["fn"].support).inv(value))
    p = np.maximum(value, math.exp(SMALLEST_LOG))
    rest = np.cumsum(p[..., :0:-1], axis=-1)[..., ::-1]
    return np.log(p[..., :-1] / rest) + np.log(np.arange(rest.shape[-1], 0, -1))


class Latent(NamedTuple):
    site: Any
    where: slice  # of the flat vector of unconstrained coordinates
    shape: tuple[int, ...]


def place(layout: Mapping[str, Latent], values: Mapping[str, Any], position: np.ndarray) -> None:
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

    def discover(site: Any) -> Array:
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

        def constrained(site: Any) -> Array:
            latent = layout[site["name"]]
            value, jacobian = _constrain(site, position[latent.where].reshape(latent.shape))
            jacobians.append(jacobian)
            return value

        density, sites = run_program(program, constrained)
        return -density - sum(jacobians), sites

    jax.eval_shape(lambda: run_program(program, discover))
    with numpyro.validation_enabled(False):  # it would be repeated at every gradient
        return trace_function(evaluate, np.zeros(size)), layout, size
