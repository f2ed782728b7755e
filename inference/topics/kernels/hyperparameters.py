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
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import PyTree

from inference.backend.uniforms import folded, uniforms
from inference.dirichlet.collapsed import total
from inference.dirichlet.draws import log_gammas, normals
from inference.dirichlet.urns import earlier_alike
from inference.topics.priors import (
    LARGEST_LOG_FACTOR,
    Hyperparameters,
    Priors,
    log_factors,
    priors_at,
)
from inference.topics.state import Documents, Sizes

# Each part of the draw has its own stream of random numbers, derived from the key and one of these.
DOC_TABLES, WORD_TABLES, EXPOSURES, CONCENTRATIONS, COEFFICIENTS, SHIFT = range(6)

# The coefficients move by Hamiltonian Monte Carlo. Its mass matrix makes their posterior nearly a
# standard normal, so no tuning is needed. The step size is random, since far from the mode only
# small steps are accepted, and it shrinks as the number of columns grows past the last of these.
LEAPFROG_STEPS = 2
SMALLEST_STEP, LARGEST_STEP = 0.05, 1.1
COLUMNS_FOR_FULL_STEP = 6
# The mass matrix's diagonal is raised by this share, or collinear columns could make it singular.
JITTER = 1e-4

SMALLEST_CONCENTRATION = 1e-20  # A draw is kept from underflowing to 0, where it would stay.


class Regression(NamedTuple):
    """tables[r, k] ~ Poisson(baseline[r, k] * exp(covariates[r] @ coefficient[:, k]))."""

    covariates: Array  # (rows, columns)
    tables: Array  # (rows, topics)
    baseline: Array  # (rows, topics), or (rows, 1) if it is the same for every topic
    scale: Array  # the standard deviation of each coefficient's prior


def redraw(
    key: Array, docs: Documents, priors: Priors, state: PyTree, *, sizes: Sizes
) -> Hyperparameters:
    """Draw new values of all the hyperparameters."""
    values = dict(state.hyperparameters)
    if "alpha" in values or "coefficient" in values:
        values = _redraw_for_documents(key, docs, priors, values, state.z, sizes)
    if "beta" in values:
        values["beta"] = _redraw_beta(folded(key, WORD_TABLES), docs, priors, state, sizes)
    return values


def from_prior_part(key: Array, prior: Array, weight: Array) -> Array:
    """Draw, for each token, whether it came from the part `prior` of its whole `weight`."""
    return uniforms(key, weight.size) * weight < prior


def exposures(key: Array, prior_totals: Array, lengths: Array) -> Array:
    """Draw -log q for q ~ Beta(prior total, length). It is 0 where the length is."""
    lengths = lengths.astype(prior_totals.dtype)
    shapes = jnp.append(jnp.broadcast_to(prior_totals, lengths.shape), jnp.maximum(lengths, 1))
    of_prior, of_length = log_gammas(key, shapes).reshape(2, -1)
    return jax.nn.softplus(of_length - of_prior) * (lengths > 0)


def draw_concentration(key: Array, prior: Array, tables: Array, exposure: Array) -> Array:
    """Draw from Gamma(shape + tables, rate + exposure), where `prior` is (shape, rate)."""
    shape, rate = prior
    log_draw = log_gammas(key, (shape + tables)[None])[0] - jnp.log(rate + exposure)
    return jnp.maximum(jnp.exp(log_draw), SMALLEST_CONCENTRATION)


def _redraw_beta(key: Array, docs: Documents, priors: Priors, state: PyTree, sizes: Sizes) -> Array:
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
    tables = from_prior_part(folded(key, WORD_TABLES), beta, weight).sum(dtype=jnp.int32)
    exposure = sizes.words * exposures(folded(key, EXPOSURES), prior_totals, state.n_k).sum()
    return draw_concentration(
        folded(key, CONCENTRATIONS), priors.hyperpriors.beta, tables, exposure
    )


def _redraw_for_documents(
    key: Array, docs: Documents, priors: Priors, values: dict[str, Array], z: Array, sizes: Sizes
) -> dict[str, Array]:
    """Draw alpha, the coefficients or both, and return `values` with those replaced."""
    hyperpriors, rows = priors.hyperpriors, priors.alpha_rows
    assert hyperpriors
    alpha = priors_at(priors, values).alpha
    if rows is None:
        alpha_of_token, prior_totals = alpha, total(alpha, sizes.topics)
    else:
        alpha_of_token, prior_totals = alpha[rows.of_token, z], alpha.sum(1)[rows.of_doc]
    weight = alpha_of_token + earlier_alike(docs.word_starts, z, sizes.width)
    is_table = from_prior_part(folded(key, DOC_TABLES), alpha_of_token, weight)
    exposure = exposures(folded(key, EXPOSURES), prior_totals, jnp.diff(docs.word_starts))

    values = dict(values)
    if "alpha" in values:
        # Each document's alphas add up to alpha times this.
        multiples = prior_totals / values["alpha"]
        values["alpha"] = draw_concentration(
            folded(key, CONCENTRATIONS),
            hyperpriors.alpha,
            is_table.sum(dtype=jnp.int32),
            (multiples * exposure).sum(),
        )
    if rows is None:
        return values

    tables = jnp.zeros(alpha.shape, jnp.int32).at[rows.of_token, z].add(is_table.astype(jnp.int32))
    exposure_by_row = jax.ops.segment_sum(exposure, rows.of_doc, len(alpha))
    regression = Regression(
        covariates=hyperpriors.covariates,
        tables=tables.astype(alpha.dtype),
        baseline=exposure_by_row[:, None] * values.get("alpha", priors.alpha),
        scale=hyperpriors.coefficient_scale,
    )
    coefficient = values["coefficient"]
    values["coefficient"] = draw_coefficients(folded(key, COEFFICIENTS), regression, coefficient)
    if "alpha" in values:
        return _shift_intercepts(folded(key, SHIFT), priors, values)
    return values


def slope(regression: Regression, coefficient: Array) -> Array:
    """The gradient of the regression's log posterior, as (columns, topics)."""
    logs = log_factors(regression.covariates, coefficient)
    residuals = regression.tables - regression.baseline * jnp.exp(logs)
    is_within_bound = jnp.abs(logs) < LARGEST_LOG_FACTOR
    of_likelihood = regression.covariates.T @ jnp.where(is_within_bound, residuals, 0)
    return of_likelihood - coefficient / regression.scale**2


def log_ratio(regression: Regression, old: Array, new: Array) -> Array:
    """For each topic, the log posterior of its new coefficients minus that of its old ones.

    The differences are taken before the sums, which are too large to subtract in float32.
    """
    old_logs = log_factors(regression.covariates, old)
    change = log_factors(regression.covariates, new) - old_logs
    old_rate = regression.baseline * jnp.exp(old_logs)
    of_likelihood = (regression.tables * change - old_rate * jnp.expm1(change)).sum(0)
    return of_likelihood - (new**2 - old**2).sum(0) / (2 * regression.scale**2)


def _whitening(regression: Regression) -> Array:
    """For each topic, a matrix W such that W.T @ W is about its coefficients' posterior covariance.

    The log posterior's curvature is X.T @ diag(rates) @ X, plus the prior's. The tables stand in
    for the rates, since a mass matrix may not depend on the coefficients that are being drawn.
    """
    x = regression.covariates
    identity = jnp.eye(x.shape[1], dtype=x.dtype)
    by_column = lax.map(lambda column: (x.T * column) @ regression.tables, x.T)
    curvature = jnp.moveaxis(by_column, 2, 0) * (1 + JITTER * identity)
    root = jnp.linalg.cholesky(curvature + identity / regression.scale**2)
    return solve_triangular(root, jnp.broadcast_to(identity, root.shape), lower=True)


def draw_coefficients(key: Array, regression: Regression, old: Array) -> Array:
    """Make one step of Hamiltonian Monte Carlo for each topic, and accept or reject each apart."""
    n_columns, n_topics = old.shape
    whitening = _whitening(regression)
    for_step, for_acceptance = uniforms(folded(key, 0), 2 * n_topics).reshape(2, n_topics)
    step = SMALLEST_STEP + (LARGEST_STEP - SMALLEST_STEP) * for_step
    step *= min(1, COLUMNS_FOR_FULL_STEP / n_columns) ** 0.25
    first_momentum = normals(folded(key, 1), old.size).reshape(old.shape)

    def force(coefficient: Array) -> Array:
        return (whitening * slope(regression, coefficient).T[:, None, :]).sum(2).T

    def leap(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        coefficient, momentum, push = carry
        momentum += step / 2 * push
        coefficient += step * (whitening * momentum.T[:, :, None]).sum(1).T
        push = force(coefficient)
        return coefficient, momentum + step / 2 * push, push

    new, momentum, _ = lax.fori_loop(0, LEAPFROG_STEPS, leap, (old, first_momentum, force(old)))
    kinetic_change = (momentum**2 - first_momentum**2).sum(0) / 2
    is_accepted = jnp.log(for_acceptance) < log_ratio(regression, old, new) - kinetic_change
    return jnp.where(is_accepted, new, old)


def _shift_intercepts(key: Array, priors: Priors, values: dict[str, Array]) -> dict[str, Array]:
    """Propose to multiply alpha by exp(shift), and to take `shift` from every topic's intercept.

    The words cannot tell the two apart, so the other moves would creep along that line. The shift
    comes from the intercepts' prior, which leaves alpha's prior to accept or reject it.
    """
    assert priors.hyperpriors
    covariates, scale = priors.hyperpriors.covariates, priors.hyperpriors.coefficient_scale
    shape, rate = priors.hyperpriors.alpha
    alpha, coefficient = values["alpha"], values["coefficient"]
    intercepts = coefficient[0]
    shift = intercepts.mean() + scale / intercepts.size**0.5 * normals(folded(key, 0), 1)[0]
    shifted = coefficient.at[0].add(-shift)

    # Where the bound on the factors applies, the shift would change the documents' priors.
    logs = jnp.append(covariates @ coefficient, covariates @ shifted)
    changes_nothing_else = jnp.abs(logs).max() < LARGEST_LOG_FACTOR
    log_acceptance = shape * shift - rate * alpha * jnp.expm1(shift)
    is_accepted = changes_nothing_else & (jnp.log(uniforms(folded(key, 1), 1)[0]) < log_acceptance)
    return values | {
        "alpha": jnp.where(is_accepted, alpha * jnp.exp(shift), alpha),
        "coefficient": jnp.where(is_accepted, shifted, coefficient),
    }
