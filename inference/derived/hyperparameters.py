"""A story's hyperparameters as one unconstrained vector, and their density given the counts."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import gammaln
from jax.typing import ArrayLike
from numpyro.distributions import biject_to, constraints

from inference.contracts import Arrays
from inference.derived import running
from inference.derived.shares import SHARES
from inference.derived.survey import Survey
from inference.programs.densities import Site, has_support, unwrapped
from inference.programs.tracing import Traced, jit_with_constants, trace_function


class PriorsAtPosition(NamedTuple):
    """What follows from a position."""

    values: dict[str, Array]  # of the hyperparameters
    concentrations: dict[str, Array]  # of the tables that depend on them, in the tables' shapes
    log_prior: Array
    log_jacobian: Array
    log_prior_for_em: Array  # with any probabilities in log odds, where EM finds its modes


class Hyperparameters:
    """The hyperparameters of a story that has some."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self.tables = [name for name, table in survey.tables.items() if table.depends_on]
        self._shapes: dict[str, tuple[int, ...]] = {}  # unconstrained, found by the first trace
        self.start = jit_with_constants(functools.partial(self._position, None))()
        with jax.enable_x64(True):
            self.traced: Traced = trace_function(self._priors, self.start)
            self.at = self.traced.compile("priors", lambda priors, x: priors(x), self.start)

    def position_of(self, values: Mapping[str, ArrayLike]) -> np.ndarray:
        """The position at which the hyperparameters have these values."""
        own = {name: np.asarray(values[name], float) for name in self._survey.hyperparameters}
        return self._unconstrain(own)

    @functools.cached_property
    def _unconstrain(self) -> Callable[[Arrays], np.ndarray]:
        example = {name: np.ones(site.shape) for name, site in self._survey.hyperparameters.items()}
        return jit_with_constants(self._position, example)

    def _run(self, value_of: Callable[[Site], Array]) -> dict[str, Site]:
        """Run the story with values for the hyperparameters. No other value matters to a prior."""
        survey = self._survey

        def value_or_placeholder(site: Site) -> Array:
            is_own = site["name"] in survey.hyperparameters
            return value_of(site) if is_own else running.placeholder(site)

        n_topics = survey.choices[SHARES].outcomes if SHARES in survey.choices else 0
        any_shares = jnp.ones((survey.documents.n_docs, n_topics))
        return running.run(survey.program, value_or_placeholder, any_shares)

    def _position(self, values: Mapping[str, Array] | None) -> Array:
        """The position of some values, or else of the priors' means, where they have one."""
        parts = []

        def unconstrained(site: Site) -> Array:
            transform = biject_to(site["fn"].support)
            shape = self._survey.hyperparameters[site["name"]].shape
            value = _mean(site) if values is None else values[site["name"]]
            x = transform.inv(jnp.broadcast_to(value, shape))
            x = jnp.where(jnp.isfinite(x), x, 0.0)
            self._shapes[site["name"]] = x.shape
            parts.append(x.ravel())
            return transform(x)

        self._run(unconstrained)
        return jnp.concatenate(parts)

    def _priors(self, position: Array) -> PriorsAtPosition:
        ends = np.cumsum([math.prod(shape) for shape in self._shapes.values()])
        parts = dict(zip(self._shapes, jnp.split(position, ends[:-1]), strict=True))
        jacobians = []

        def constrained(site: Site) -> Array:
            transform = biject_to(site["fn"].support)
            x = parts[site["name"]].reshape(self._shapes[site["name"]])
            value = transform(x)
            jacobians.append(jnp.sum(transform.log_abs_det_jacobian(x, value)))
            return value

        sites = self._run(constrained)
        own = [sites[name] for name in self._shapes]
        concentrations = {}
        for name in self.tables:
            shape = self._survey.tables[name].table_shape
            concentrations[name] = jnp.broadcast_to(running.concentration(sites[name]), shape)
        return PriorsAtPosition(
            values={site["name"]: site["value"] for site in own},
            concentrations=concentrations,
            log_prior=jnp.array([site["fn"].log_prob(site["value"]).sum() for site in own]).sum(),
            log_jacobian=jnp.array(jacobians).sum(),
            log_prior_for_em=jnp.array([_log_prior_for_em(site) for site in own]).sum(),
        )


def _mean(site: Site) -> ArrayLike:
    try:
        return unwrapped(site["fn"]).mean
    except NotImplementedError:
        return jnp.nan


def _log_prior_for_em(site: Site) -> Array:
    """A hyperparameter's part of EM's objective, in which a Dirichlet is sum(prior * log p)."""
    p = site["value"]
    prior = unwrapped(site["fn"])
    if isinstance(prior, dist.Dirichlet):
        return jnp.sum(prior.concentration * jnp.log(p))
    if isinstance(prior, dist.Beta):
        return jnp.sum(prior.concentration1 * jnp.log(p) + prior.concentration0 * jnp.log1p(-p))
    log_prior = site["fn"].log_prob(p).sum()
    if has_support(site, constraints.unit_interval):
        return log_prior + jnp.sum(jnp.log(p) + jnp.log1p(-p))
    return log_prior


class UsedCells(NamedTuple):
    """The counts of one table. Cells with none add nothing to the density, and are left out."""

    places: np.ndarray  # in the flattened table
    counts: np.ndarray
    row_counts: np.ndarray


def used_cells(counts: np.ndarray, size: int) -> UsedCells:
    """List a table's counts in arrays of a fixed size, so that code is compiled only once."""
    used = np.flatnonzero(counts)
    places = np.zeros(size, np.int32)
    places[: len(used)] = used
    listed = np.zeros(size)
    listed[: len(used)] = counts.ravel()[used]
    return UsedCells(places, listed, counts.sum(-1, dtype=float))


def log_evidence(concentrations: Mapping[str, Array], used: Mapping[str, UsedCells]) -> Array:
    """log P(the tables' counts | their concentrations), with the tables summed out."""
    total = jnp.zeros(())
    for name, (places, counts, row_counts) in used.items():
        of_cells = concentrations[name].ravel()[places]
        of_rows = concentrations[name].sum(-1)
        total += jnp.sum(gammaln(of_cells + counts) - gammaln(of_cells))
        total -= jnp.sum(gammaln(of_rows + row_counts) - gammaln(of_rows))
    return total


def values_at(hyperparameters: Hyperparameters | None, position: np.ndarray) -> Arrays:
    """The hyperparameters' values at a position. A story without any has none."""
    return {} if hyperparameters is None else dict(hyperparameters.at(position).values)
