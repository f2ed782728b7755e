"""Drawing the hyperparameters given the words' topics: alpha, beta and the coefficients.

Their density is a product of Dirichlet-multinomials, which is awkward. Two sets of auxiliary
variables make it simple (Escobar and West 1995; Teh and others 2006). For the documents they are:

    tables[d, k]   how many of the n_dk words came from the prior's part of the urn, when word
                   number n + 1 does so with probability alpha[d, k] / (alpha[d, k] + n)
    exposure[d]    -log q, where q ~ Beta(sum_k alpha[d, k], N_d)

Given these, the likelihood is that of tables[d, k] ~ Poisson(alpha[d, k] * exposure[d]). So a Gamma
prior on alpha is conjugate, and each topic's coefficients are a Poisson regression of their own.
Beta is drawn in the same way, with topics for documents and words for topics.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import PyTree

from inference.backend.uniforms import folded, uniforms
from inference.dirichlet.collapsed import total
from inference.dirichlet.draws import log_gammas
from inference.dirichlet.urns import earlier_alike
from inference.topics.priors import (
    LARGEST_LOG_FACTOR,
    Hyperparameters,
    Priors,
    log_factors,
    priors_at,
)
from inference.topics.state import Documents, Sizes

# The kernel's own draws take the start of the key's sequence of uniform numbers, and these take its
# second half. Each further key or sequence would add a tenth of a second of compiling.
FIRST_UNIFORM = np.uint32(2**31)
# Gamma variates take keys of their own, derived from the sweep's and one of these.
ALPHA_STREAM, BETA_STREAM, TOPIC_EXPOSURE_STREAM = range(1000, 1003)

# The coefficients move by the Metropolis-adjusted Langevin algorithm. They are first rescaled to
# make their posterior nearly a standard normal, so no tuning is needed. The step size is random,
# since far from the mode only small steps are accepted. It is smaller with many columns.
SMALLEST_STEP, LARGEST_STEP = 0.1, 1.9
# The curvature's diagonal is raised by this share, or collinear columns could make it singular.
JITTER = 1e-4

SMALLEST_CONCENTRATION = 1e-20  # A draw is kept from underflowing to 0, where it would stay.


class Regression(NamedTuple):
    """tables[r, k] ~ Poisson(baseline[r, k] * exp(covariates[r] @ coefficient[:, k]))."""

    covariates: Array  # (rows, columns)
    tables: Array  # (rows, topics)
    baseline: Array  # (rows, topics), or (rows, 1) if it is the same for every topic
    scale: Array  # the standard deviation of each coefficient's prior


class Uniforms(NamedTuple):
    """The uniform numbers of one draw, by what they are for. None is 0 or 1."""

    doc_tables: Array  # one for each token
    doc_exposures: Array  # one for each token
    word_tables: Array  # one for each token
    coefficients: Array  # (columns + 2, topics): the noise, the step size and the acceptance
    shift: Array  # the proposal and the acceptance


def _uniforms(key: Array, values: Hyperparameters, n_tokens: int) -> Uniforms:
    """Draw the uniform numbers that these hyperparameters need. The other fields are empty."""
    for_documents = n_tokens if {"alpha", "coefficient"} & set(values) else 0
    for_words = n_tokens if "beta" in values else 0
    n_columns, n_topics = values["coefficient"].shape if "coefficient" in values else (0, 0)
    sizes = [for_documents, for_documents, for_words, (n_columns + 2) * n_topics, 2]
    # The barrier keeps XLA from copying the generator's code into each use of the numbers.
    numbers = lax.optimization_barrier(uniforms(key, sum(sizes), FIRST_UNIFORM) + 2.0**-24)
    drawn = Uniforms(*jnp.split(numbers, np.cumsum(sizes[:-1])))
    return drawn._replace(coefficients=drawn.coefficients.reshape(n_columns + 2, n_topics))


def _as_normal(uniform: Array) -> Array:
    """Turn uniform numbers into standard normal ones."""
    return 2**0.5 * lax.erf_inv(2 * uniform - 1)


def redraw(
    key: Array, docs: Documents, priors: Priors, state: PyTree, *, sizes: Sizes
) -> Hyperparameters:
    """Draw new values of all the hyperparameters."""
    values = dict(state.hyperparameters)
    uniform = _uniforms(key, values, state.z.size)
    if "alpha" in values or "coefficient" in values:
        values = _redraw_for_documents(key, uniform, docs, priors, values, state.z, sizes)
    if "beta" in values:
        values["beta"] = _redraw_beta(key, uniform.word_tables, docs, priors, state, sizes)
    return values


def from_prior_part(uniform: Array, prior: Array, weight: Array) -> Array:
    """Draw, for each token, whether it came from the part `prior` of its whole `weight`."""
    return uniform * weight < prior


def exposures_of_tokens(uniform: Array, prior_total: Array, position: Array) -> Array:
    """Draw each token's part of its document's exposure.

    Beta(A, N) is the product of Beta(A + j, 1) for j from 0 to N - 1, and minus the log of each of
    those is exponential with the rate A + j.
    """
    return -jnp.log(uniform) / (prior_total + position)


def exposures_of_topics(key: Array, prior_totals: Array, n_k: Array) -> Array:
    """Draw -log q for q ~ Beta(prior total, n_k), from two Gammas. An empty topic has 0."""
    n_k = n_k.astype(prior_totals.dtype)
    shapes = jnp.append(jnp.broadcast_to(prior_totals, n_k.shape), jnp.maximum(n_k, 1))
    of_prior, of_count = log_gammas(key, shapes).reshape(2, -1)
    return jax.nn.softplus(of_count - of_prior) * (n_k > 0)


def draw_concentration(key: Array, prior: Array, tables: Array, exposure: Array) -> Array:
    """Draw from Gamma(shape + tables, rate + exposure), where `prior` is (shape, rate)."""
    shape, rate = prior
    log_draw = log_gammas(key, (shape + tables)[None])[0] - jnp.log(rate + exposure)
    return jnp.maximum(jnp.exp(log_draw), SMALLEST_CONCENTRATION)


def _redraw_beta(
    key: Array, uniform: Array, docs: Documents, priors: Priors, state: PyTree, sizes: Sizes
) -> Array:
    """Draw beta. A token that came from a keyword's own weight says nothing about it."""
    assert priors.hyperpriors and priors.hyperpriors.by_word
    tokens, starts = priors.hyperpriors.by_word
    beta = state.hyperparameters["beta"]
    z = state.z[tokens]
    weight = beta + earlier_alike(starts, z, sizes.width)
    prior_totals = beta * sizes.words
    if priors.keywords is not None:
        weight += priors.keywords.by_row[priors.keywords.row_of_word[docs.words[tokens]], z]
        prior_totals += priors.keywords.totals
    tables = from_prior_part(uniform, beta, weight).sum(dtype=jnp.int32)
    exposures = exposures_of_topics(folded(key, TOPIC_EXPOSURE_STREAM), prior_totals, state.n_k)
    exposure = sizes.words * exposures.sum()
    return draw_concentration(folded(key, BETA_STREAM), priors.hyperpriors.beta, tables, exposure)


def _redraw_for_documents(
    key: Array,
    uniform: Uniforms,
    docs: Documents,
    priors: Priors,
    values: dict[str, Array],
    z: Array,
    sizes: Sizes,
) -> dict[str, Array]:
    """Draw alpha, the coefficients or both, and return `values` with those replaced."""
    hyperpriors, rows = priors.hyperpriors, priors.alpha_rows
    assert hyperpriors
    alpha = priors_at(priors, values).alpha
    if rows is None:
        alpha_of_token, prior_totals = alpha, total(alpha, sizes.topics)
    else:
        alpha_of_token, prior_totals = alpha[rows.of_token, z], alpha.sum(1)[rows.of_token]
    weight = alpha_of_token + earlier_alike(docs.word_starts, z, sizes.width)
    is_table = from_prior_part(uniform.doc_tables, alpha_of_token, weight)
    exposure = exposures_of_tokens(uniform.doc_exposures, prior_totals, hyperpriors.position)

    values = dict(values)
    if "alpha" in values:
        # The alphas of a token's document add up to alpha times this.
        multiples = prior_totals / values["alpha"]
        values["alpha"] = draw_concentration(
            folded(key, ALPHA_STREAM),
            hyperpriors.alpha,
            is_table.sum(dtype=jnp.int32),
            (multiples * exposure).sum(),
        )
    if rows is None:
        return values

    tables = jnp.zeros(alpha.shape, jnp.int32).at[rows.of_token, z].add(is_table.astype(jnp.int32))
    # Adding by document first keeps the sums short, and so their rounding small.
    by_doc = jax.ops.segment_sum(exposure, hyperpriors.word_doc, rows.of_doc.size)
    exposure_by_row = jax.ops.segment_sum(by_doc, rows.of_doc, len(alpha))
    regression = Regression(
        covariates=hyperpriors.covariates,
        tables=tables.astype(alpha.dtype),
        baseline=exposure_by_row[:, None] * values.get("alpha", priors.alpha),
        scale=hyperpriors.coefficient_scale,
    )
    values["coefficient"] = draw_coefficients(
        uniform.coefficients, regression, values["coefficient"]
    )
    if "alpha" in values:
        return _shift_intercepts(uniform.shift, priors, values)
    return values


def _evaluate(regression: Regression, coefficient: Array) -> tuple[Array, Array, Array]:
    """Each cell's log factor and Poisson rate, and the gradient of the log posterior."""
    logs = log_factors(regression.covariates, coefficient)
    rates = regression.baseline * jnp.exp(logs)
    is_within_bound = jnp.abs(logs) < LARGEST_LOG_FACTOR
    residuals = jnp.where(is_within_bound, regression.tables - rates, 0)
    slope = regression.covariates.T @ residuals - coefficient / regression.scale**2
    return logs, rates, slope


def _whitening(regression: Regression) -> Array:
    """For each topic, a matrix W such that W.T @ W is about its coefficients' posterior covariance.

    The log posterior's curvature is X.T @ diag(rates) @ X, plus the prior's. The tables stand in
    for the rates, since the rescaling may not depend on the coefficients that are being drawn.
    """
    x = regression.covariates
    identity = jnp.eye(x.shape[1], dtype=x.dtype)
    by_column = lax.map(lambda column: (x.T * column) @ regression.tables, x.T)
    curvature = jnp.moveaxis(by_column, 2, 0) * (1 + JITTER * identity)
    root = jnp.linalg.cholesky(curvature + identity / regression.scale**2)
    return solve_triangular(root, jnp.broadcast_to(identity, root.shape), lower=True)


def draw_coefficients(uniform: Array, regression: Regression, old: Array) -> Array:
    """Propose a Langevin step for each topic's coefficients, and accept or reject each apart.

    It is written as one leapfrog step of Hamiltonian Monte Carlo, which is the same thing.
    """
    whitening = _whitening(regression)
    first_momentum = _as_normal(uniform[:-2])
    step = (SMALLEST_STEP + (LARGEST_STEP - SMALLEST_STEP) * uniform[-2]) / len(old) ** (1 / 6)

    def kick(slope: Array) -> Array:
        return step / 2 * (whitening * slope.T[:, None, :]).sum(2).T

    old_logs, old_rates, old_slope = _evaluate(regression, old)
    momentum = first_momentum + kick(old_slope)
    new = old + step * (whitening * momentum.T[:, :, None]).sum(1).T
    new_logs, new_rates, new_slope = _evaluate(regression, new)
    momentum += kick(new_slope)

    # The differences are taken before the sums, which are too large to subtract in float32.
    log_ratio = (regression.tables * (new_logs - old_logs) - (new_rates - old_rates)).sum(0)
    log_ratio -= (new**2 - old**2).sum(0) / (2 * regression.scale**2)
    log_ratio -= (momentum**2 - first_momentum**2).sum(0) / 2
    return jnp.where(jnp.log(uniform[-1]) < log_ratio, new, old)


def _shift_intercepts(uniform: Array, priors: Priors, values: dict[str, Array]) -> dict[str, Array]:
    """Propose to multiply alpha by exp(shift), and to take `shift` from every topic's intercept.

    The words cannot tell the two apart, so the other moves would creep along that line. The shift
    comes from the intercepts' prior, which leaves alpha's prior to accept or reject it.
    """
    assert priors.hyperpriors
    covariates, scale = priors.hyperpriors.covariates, priors.hyperpriors.coefficient_scale
    shape, rate = priors.hyperpriors.alpha
    alpha, coefficient = values["alpha"], values["coefficient"]
    intercepts = coefficient[0]
    shift = intercepts.mean() + scale / intercepts.size**0.5 * _as_normal(uniform[0])
    shifted = coefficient.at[0].add(-shift)

    # Where the bound on the factors applies, the shift would change the documents' priors.
    logs = jnp.append(covariates @ coefficient, covariates @ shifted)
    changes_nothing_else = jnp.abs(logs).max() < LARGEST_LOG_FACTOR
    log_acceptance = shape * shift - rate * alpha * jnp.expm1(shift)
    is_accepted = changes_nothing_else & (jnp.log(uniform[1]) < log_acceptance)
    return values | {
        "alpha": jnp.where(is_accepted, alpha * jnp.exp(shift), alpha),
        "coefficient": jnp.where(is_accepted, shifted, coefficient),
    }
