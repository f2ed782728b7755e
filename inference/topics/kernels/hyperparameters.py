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

from inference.backend.loops import computed_once
from inference.backend.uniforms import uniforms
from inference.dirichlet.collapsed import total
from inference.dirichlet.draws import UNIFORMS_PER_GAMMA, as_normal, log_gammas_from
from inference.dirichlet.urns import earlier_alike
from inference.topics.priors import (
    LARGEST_LOG_FACTOR,
    Hyperparameters,
    Priors,
    alpha_of_tokens,
    cell_of_tokens,
    log_factors,
    priors_at,
)
from inference.topics.state import Documents, Sizes

# The kernel's own draws take the start of the key's sequence of uniform numbers, and these take its
# second half. Each further key or sequence would add a tenth of a second of compiling.
FIRST_UNIFORM = np.uint32(2**31)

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
    """The uniform numbers of one draw, by what they are for."""

    doc_tables: Array
    doc_exposures: Array
    alpha: Array
    coefficients: Array  # for each topic: its noise, its step size and its acceptance
    shift: Array
    word_tables: Array
    topic_exposures: Array
    beta: Array


def _uniforms(key: Array, values: Hyperparameters, docs: Documents, sizes: Sizes) -> Uniforms:
    """Draw the uniform numbers that these hyperparameters need."""
    has_doc_prior = "alpha" in values or "coefficient" in values
    n_columns = len(values.get("coefficient", ()))
    wanted = {
        "doc_exposures": 2 * UNIFORMS_PER_GAMMA * (docs.word_starts.size - 1) * has_doc_prior,
        "alpha": UNIFORMS_PER_GAMMA,
        "coefficients": (n_columns + 2) * sizes.topics,
        "shift": 2,
        "topic_exposures": 2 * UNIFORMS_PER_GAMMA * sizes.width,
        "beta": UNIFORMS_PER_GAMMA,
    }
    ends = np.cumsum(list(wanted.values()))
    # The addition rules out 0.
    # The generator's code would otherwise be copied into each use of the numbers.
    numbers = computed_once(uniforms(key, int(ends[-1]), FIRST_UNIFORM) + 2.0**-24)
    # Those of the tokens are many, and are used once, so they are better made where they are used.
    n_tokens = docs.words.size
    after_those = FIRST_UNIFORM + np.uint32(ends[-1])
    return Uniforms(
        **dict(zip(wanted, jnp.split(numbers, ends[:-1]), strict=True)),
        doc_tables=uniforms(key, n_tokens, after_those),
        word_tables=uniforms(key, n_tokens, after_those + np.uint32(n_tokens)),
    )


def redraw(
    key: Array, docs: Documents, priors: Priors, state: PyTree, *, sizes: Sizes
) -> Hyperparameters:
    """Draw new values of all the hyperparameters."""
    values = dict(state.hyperparameters)
    uniform = _uniforms(key, values, docs, sizes)
    if "alpha" in values or "coefficient" in values:
        values = _redraw_for_documents(uniform, docs, priors, values, state.z, sizes)
    if "beta" in values:
        values["beta"] = _redraw_beta(uniform, docs, priors, state, sizes)
    return values


def from_prior_part(uniform: Array, prior: Array, weight: Array) -> Array:
    """Draw, for each token, whether it came from the part `prior` of its whole `weight`."""
    return uniform * weight < prior


def exposures(uniform: Array, prior_totals: Array, lengths: Array) -> Array:
    """Draw -log q for q ~ Beta(prior total, length), from two Gammas. A length of 0 gives 0."""
    lengths = lengths.astype(prior_totals.dtype)
    shapes = jnp.append(jnp.broadcast_to(prior_totals, lengths.shape), jnp.maximum(lengths, 1))
    of_prior, of_length = log_gammas_from(uniform, shapes).reshape(2, -1)
    return jax.nn.softplus(of_length - of_prior) * (lengths > 0)


def draw_concentration(uniform: Array, prior: Array, tables: Array, exposure: Array) -> Array:
    """Draw from Gamma(shape + tables, rate + exposure), where `prior` is (shape, rate)."""
    shape, rate = prior
    log_draw = log_gammas_from(uniform, (shape + tables)[None])[0] - jnp.log(rate + exposure)
    return jnp.maximum(jnp.exp(log_draw), SMALLEST_CONCENTRATION)


def _redraw_beta(
    uniform: Uniforms, docs: Documents, priors: Priors, state: PyTree, sizes: Sizes
) -> Array:
    """Draw beta. A token that came from a keyword's own weight says nothing about it."""
    assert priors.hyperpriors and priors.hyperpriors.by_word
    tokens, starts = priors.hyperpriors.by_word
    beta = state.hyperparameters["beta"]
    z = state.z.at[tokens].get(mode="promise_in_bounds")
    weight = beta + earlier_alike(starts, z, sizes.width)
    prior_totals = beta * sizes.words
    if priors.keywords is not None:
        weight += priors.keywords.by_row[priors.keywords.row_of_word[docs.words[tokens]], z]
        prior_totals += priors.keywords.totals
    tables = from_prior_part(uniform.word_tables, beta, weight).sum(dtype=jnp.int32)
    exposure = sizes.words * exposures(uniform.topic_exposures, prior_totals, state.n_k).sum()
    return draw_concentration(uniform.beta, priors.hyperpriors.beta, tables, exposure)


def _redraw_for_documents(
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
    now = priors_at(priors, values)
    alpha = now.alpha
    if rows is None:
        alpha_of_token, prior_totals = alpha, total(alpha, sizes.topics)
    else:
        alpha_of_token, prior_totals = alpha_of_tokens(now, z), alpha.sum(1)[rows.of_doc]
    weight = alpha_of_token + earlier_alike(docs.word_starts, z, sizes.width)
    is_table = from_prior_part(uniform.doc_tables, alpha_of_token, weight)
    exposure = exposures(uniform.doc_exposures, prior_totals, jnp.diff(docs.word_starts))

    values = dict(values)
    if "alpha" in values:
        # Each document's alphas add up to alpha times this.
        multiples = prior_totals / values["alpha"]
        values["alpha"] = draw_concentration(
            uniform.alpha,
            hyperpriors.alpha,
            is_table.sum(dtype=jnp.int32),
            (multiples * exposure).sum(),
        )
    if rows is None:
        return values

    tables = (
        jnp.zeros(alpha.size, jnp.int32).at[cell_of_tokens(now, z)].add(is_table.astype(jnp.int32))
    )
    exposure_by_row = jax.ops.segment_sum(exposure, rows.of_doc, len(alpha))
    regression = Regression(
        covariates=hyperpriors.covariates,
        tables=tables.reshape(alpha.shape).astype(alpha.dtype),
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
    uniform = uniform.reshape(len(old) + 2, -1)
    whitening = _whitening(regression)
    first_momentum = as_normal(uniform[:-2])
    step = (SMALLEST_STEP + (LARGEST_STEP - SMALLEST_STEP) * uniform[-2]) / len(old) ** (1 / 6)

    def kick(slope: Array) -> Array:
        return step / 2 * (whitening * slope.T[:, None, :]).sum(2).T

    old_logs, old_rates, old_slope = _evaluate(regression, old)
    momentum = first_momentum + kick(old_slope)
    new = old + step * (whitening * momentum.T[:, :, None]).sum(1).T
    new_logs, new_rates, new_slope = _evaluate(regression, new)
    momentum += kick(new_slope)

    # The differences are taken before the sums, which are too large to subtract in float32.
    by_cell = regression.tables * (new_logs - old_logs) - (new_rates - old_rates)
    # The first covariate is all ones, and XLA sums far faster by a product.
    log_ratio = regression.covariates[:, 0] @ by_cell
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
    shift = intercepts.mean() + scale / intercepts.size**0.5 * as_normal(uniform[0])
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
