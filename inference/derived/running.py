"""Running a story at chosen values, and taking from each site the numbers that it was given."""

import copy
from collections.abc import Callable, Iterator, Mapping

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers

from inference.derived import shares
from inference.derived.shares import SHARES
from inference.programs.densities import Site, unwrapped
from inference.programs.tracing import Program

CATEGORICAL = (dist.CategoricalProbs, dist.CategoricalLogits)
BERNOULLI = (dist.BernoulliProbs, dist.BernoulliLogits)


def run(
    program: Program, value_of: Callable[[Site], object], shares_table: object
) -> dict[str, Site]:
    """Run a story at given values, and return its sample sites.

    With a `shares_table`, that is what `topic_shares` returns, and the topics that it was asked to
    count are the value of the entry `SHARES`.
    """
    counted = {}

    def answer(z: Array, n_topics: int) -> Array:
        counted[SHARES] = {"value": jnp.asarray(z, int)}
        return jnp.asarray(shares_table)

    def substitute(site: Site) -> object:
        return value_of(site) if site["type"] == "sample" and not site["is_observed"] else None

    with numpyro.validation_enabled(False), shares.answered_by(answer):
        trace = handlers.trace(handlers.substitute(program, substitute_fn=substitute)).get_trace()
    return {name: site for name, site in trace.items() if site["type"] == "sample"} | counted


def run_at(program: Program, values: Mapping[str, Array]) -> dict[str, Site]:
    """Run a story with a value for each latent site, and for `SHARES` if it has them."""
    return run(program, lambda site: values[site["name"]], values.get(SHARES))


def placeholder(site: Site) -> Array:
    """An array with the shape and type of a site's value, for when the value does not matter."""
    shape = site["fn"].shape(site["kwargs"].get("sample_shape", ()))
    return jnp.zeros(shape, int) if site["fn"].support.is_discrete else jnp.ones(shape)


def is_given(distribution: dist.Distribution) -> bool:
    """Whether it is a `CategoricalGiven`, whose class belongs to the package above this one."""
    return hasattr(distribution, "table") and hasattr(distribution, "given")


def _masked_layers(site: Site) -> Iterator[dist.MaskedDistribution]:
    distribution = site["fn"]
    while hasattr(distribution, "base_dist"):
        if isinstance(distribution, dist.MaskedDistribution):
            yield distribution
        distribution = distribution.base_dist


def is_masked(site: Site) -> bool:
    return any(True for _ in _masked_layers(site))


def unmasked(site: Site) -> Array:
    """For each item of a site, whether it counts: whether no mask leaves it out."""
    counts = jnp.ones(jnp.shape(site["value"]), bool)
    for layer in _masked_layers(site):
        # NumPyro keeps a mask private, but it shows as the zeros among a stand-in's log densities.
        stand_in, zeros = copy.copy(layer), jnp.zeros(layer.batch_shape)
        stand_in.base_dist = dist.Normal(zeros)
        counts &= stand_in.log_prob(zeros) != 0
    return counts


def probability(site: Site) -> Array:
    """The probability of each item's value, as the very number that the story picked for it."""
    distribution = unwrapped(site["fn"])
    value = jnp.asarray(site["value"])
    if isinstance(distribution, dist.Delta):
        picked = (value == distribution.v).astype(float)
    elif isinstance(distribution, BERNOULLI):
        picked = jnp.where(value == 1, distribution.probs, (value == 0) * (1 - distribution.probs))
    else:
        table, row = _table_and_rows(distribution)
        is_outcome = (value >= 0) & (value < table.shape[1]) & (value == value.astype(int))
        picked = jnp.where(is_outcome, table[row, value.astype(int)], 0)
    return jnp.where(unmasked(site), picked, 1.0)


def total_probability(site: Site) -> Array:
    """The sum of each item's probabilities over all outcomes, which ought to be 1.

    It is NaN for a row that the table lacks, in whose place JAX would read the nearest one.
    """
    distribution = unwrapped(site["fn"])
    if isinstance(distribution, (dist.Delta, *BERNOULLI)):
        return jnp.ones(jnp.shape(site["value"]))
    table, row = _table_and_rows(distribution)
    totals = table.sum(1).at[row].get(mode="fill", fill_value=jnp.nan)
    return jnp.where(unmasked(site), totals, 1.0)


def _table_and_rows(distribution: dist.Distribution) -> tuple[Array, Array]:
    """A categorical's probabilities as a matrix, and the row of each item."""
    if is_given(distribution):
        return distribution.table, distribution.given
    table = jnp.atleast_2d(distribution.probs)
    return table, jnp.arange(len(table))


def concentration(site: Site) -> Array:
    """A table's concentration, which broadcasts to its `table_shape`."""
    prior = unwrapped(site["fn"])
    if isinstance(prior, dist.Beta):
        pair = jnp.broadcast_arrays(prior.concentration0, prior.concentration1)
        return jnp.stack(pair, -1).astype(float)
    return jnp.asarray(prior.concentration, float)


def outcomes_of(distribution: dist.Distribution) -> int:
    """The number of values that a discrete site can take."""
    if isinstance(distribution, dist.Delta):
        return 0  # It is observed, and reads no table.
    if isinstance(distribution, BERNOULLI):
        return 2
    return _table_and_rows(distribution)[0].shape[1]
