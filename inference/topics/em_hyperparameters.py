"""Variational EM for a topic model that has hyperparameters: coefficients, alpha or beta.

Plain EM estimates `doc_topic` as a point. That cannot be done together with alpha: an ever larger
alpha, with every document at its mean, would raise the density without end. So a parameter whose
prior is being estimated is averaged over, as by Blei, Ng and Jordan (2003). Its posterior is
approximated by a Dirichlet q for each row, and three things change:

    E-step      reads exp(E log p) under q, in place of the parameter p
    M-step      sets q's concentration to count + prior, and moves the hyperparameters uphill
    objective   has -KL(q, prior) in place of sum(prior * log p), and the hyperparameters' density
"""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.special import digamma
from jaxtyping import PyTree
from scipy import optimize

from inference.backend.compiling import compiled
from inference.contracts import Arrays, Key
from inference.dirichlet.collapsed import log_gamma
from inference.topics.em import Expected, TopicEM
from inference.topics.priors import (
    Hyperparameters,
    Priors,
    alpha_of,
    beta_table,
    first_hyperparameters,
    priors_at,
)
from inference.topics.problem import Topics
from inference.topics.state import log_hyperprior

# The parameter whose prior each hyperparameter is part of.
GOVERNED = {"alpha": "doc_topic", "coefficient": "doc_topic", "beta": "topic_word"}

# An M-step makes up to this many iterations of L-BFGS. It need only go uphill, not reach the top.
CLIMBING_ITERATIONS = 5

SMALLEST_LOG = -600.0  # The E-step's weights are kept from underflowing to 0.

Tables = dict[str, PyTree]  # by the name of each parameter that is averaged over


def expected_log(concentration: Array) -> Array:
    """E log p under a Dirichlet along the last axis."""
    return digamma(concentration) - digamma(concentration.sum(-1, keepdims=True))


def log_normalizer(concentration: Array) -> Array:
    """The log of the constant by which a Dirichlet's density is divided, for each row."""
    return log_gamma(concentration).sum(-1) - log_gamma(concentration.sum(-1))


def prior_tables(priors: Priors, values: Hyperparameters, like: Tables) -> Tables:
    """The prior of each averaged parameter at these hyperparameters, in that parameter's shape."""
    priors = priors_at(priors, values)
    return {
        name: jnp.broadcast_to(
            alpha_of(priors) if name == "doc_topic" else beta_table(priors, len(table)), table.shape
        )
        for name, table in like.items()
    }


def weights_and_prior_terms(
    priors: Priors, values: Hyperparameters, posteriors: Tables
) -> tuple[Tables, Array]:
    """The E-step's weights exp(E log p), and the objective's terms for all that is averaged."""
    weights = {}
    terms = log_hyperprior(priors, values)
    for name, prior in prior_tables(priors, values, posteriors).items():
        q = posteriors[name]
        logs = expected_log(q)
        weights[name] = jnp.exp(jnp.maximum(logs, SMALLEST_LOG))
        terms += ((prior - q) * logs).sum() + (log_normalizer(q) - log_normalizer(prior)).sum()
    return weights, terms


def mean_logs_by_row(
    priors: Priors, values: Hyperparameters, counts: Tables
) -> tuple[Tables, Array]:
    """Sum up all that the hyperparameters' M-step needs to know of q.

    The results are the mean of E log p over the rows that have the same prior, and the number of
    documents in each such group.
    """
    tables = prior_tables(priors, values, counts)
    logs = {name: expected_log(counts[name] + tables[name]) for name in counts}
    if "doc_topic" not in logs:
        return logs, jnp.zeros(0)
    n_docs = len(logs["doc_topic"])
    if priors.alpha_rows is None or priors.hyperpriors is None:
        row, n_rows = jnp.zeros(n_docs, int), 1
    else:
        row, n_rows = priors.alpha_rows.of_doc, len(priors.hyperpriors.covariates)
    n_in_row = jax.ops.segment_sum(jnp.ones(n_docs), row, n_rows)
    logs["doc_topic"] = jax.ops.segment_sum(logs["doc_topic"], row, n_rows) / n_in_row[:, None]
    return logs, n_in_row


def from_free(free: Hyperparameters) -> dict[str, Array]:
    """The hyperparameters from values that may be any real numbers: alpha and beta are logs."""
    return {name: x if name == "coefficient" else jnp.exp(x) for name, x in free.items()}


def height_and_slope(
    free: Hyperparameters, priors: Priors, mean_logs: Tables, n_in_row: Array
) -> tuple[Array, Array]:
    """The part of the objective that depends on the hyperparameters, and its flat gradient."""

    def height(free: Hyperparameters) -> Array:
        values = from_free(free)
        now = priors_at(priors, values)
        result = log_hyperprior(priors, values)
        for name, logs in mean_logs.items():
            is_of_docs = name == "doc_topic"
            prior = now.alpha if is_of_docs else beta_table(now, len(logs))
            prior = jnp.broadcast_to(prior, logs.shape)
            by_row = (prior * logs).sum(1) - log_normalizer(prior)
            result += (by_row * n_in_row if is_of_docs else by_row).sum()
        return result

    value, gradient = jax.value_and_grad(height)(free)
    return value, ravel_pytree(gradient)[0]


def _as_parameters(priors: Priors, values: Hyperparameters, counts: Tables) -> Tables:
    """Each averaged parameter's mean under q, and under another name its rows' totals."""
    result: Tables = {}
    for name, prior in prior_tables(priors, values, counts).items():
        totals = (counts[name] + prior).sum(1, keepdims=True)
        result |= {name: (counts[name] + prior) / totals, f"{name}_total": totals}
    return result


class HyperparameterEM(TopicEM):
    """The `EM` routine of a topic model with prevalence, or with a Gamma prior on alpha or beta.

    `params` holds the hyperparameters too. For a parameter that is averaged over, it holds q's
    mean, and q's total concentration by row under a name such as "doc_topic_total".
    """

    def __init__(self, problem: Topics) -> None:
        super().__init__(problem)
        self._first_values = first_hyperparameters(problem)
        self._lengths = np.bincount(problem.words[0], minlength=problem.n_docs)
        self._averaged = sorted({GOVERNED[name] for name in self._first_values})
        self._all_priors = self._priors
        # Plain EM's terms sum(prior * log p) are switched off for what is averaged over.
        zero = np.zeros(())
        if "doc_topic" in self._averaged:
            self._priors = self._priors._replace(alpha=zero, alpha_rows=None)
        if "topic_word" in self._averaged:
            self._priors = self._priors._replace(beta=zero, keywords=None)

    def init(self, key: Key) -> dict[str, PyTree]:
        """Start as plain EM does, with each row as certain as its number of words makes it."""
        params = super().init(key)
        doc_counts = np.asarray(params["doc_topic"]) * self._lengths[:, None]
        word_counts = np.asarray(params["topic_word"]) * doc_counts.sum(0)[:, None]
        counts = {"doc_topic": doc_counts, "topic_word": word_counts}
        return params | self._averages(self._first_values, counts)

    def posteriors(self, params: Mapping[str, PyTree]) -> Arrays:
        """The concentration of q, for each parameter that is averaged over."""
        return {
            name: np.asarray(params[name]) * np.asarray(params[f"{name}_total"])
            for name in self._averaged
        }

    def e_step(self, params: Mapping[str, PyTree]) -> Expected:
        """Compute the expected counts under q."""
        values = {name: params[name] for name in self._first_values}
        with jax.enable_x64(True):
            weights, prior_terms = compiled(weights_and_prior_terms)(
                self._all_priors, values, self.posteriors(params)
            )
        expected = super().e_step({**params, **weights})
        objective = expected.objective + np.asarray(prior_terms)
        return expected._replace(objective=objective, hyperparameters=values)

    def m_step(self, expected: Expected) -> dict[str, PyTree]:
        """Update q, move the hyperparameters uphill given q, and update q again to suit them."""
        assert expected.hyperparameters is not None
        word_counts = np.asarray(expected.totals.word_topic).T
        counts = {"doc_topic": expected.topic_count, "topic_word": word_counts}
        values = self._climbed(expected.hyperparameters, counts)
        return super().m_step(expected) | self._averages(values, counts)

    def estimates(self, params: Mapping[str, PyTree], expected: Expected) -> dict[str, PyTree]:
        """The parameters and the hyperparameters."""
        values = {name: params[name] for name in self._first_values}
        return super().estimates(params, expected) | values

    def _averages(self, values: Hyperparameters, counts: Tables) -> dict[str, PyTree]:
        """The entries of `params` for these hyperparameters, and for the q that suits them."""
        own_counts = {name: counts[name] for name in self._averaged}
        with jax.enable_x64(True):
            return compiled(_as_parameters)(self._all_priors, values, own_counts) | dict(values)

    def _climbed(self, values: Hyperparameters, counts: Tables) -> Arrays:
        """Hyperparameters at which the objective is at least as high, with q held as it is."""
        priors = self._all_priors
        names = sorted(values)  # the order in which JAX flattens a dictionary
        free = [values[name] if name == "coefficient" else np.log(values[name]) for name in names]
        ends = np.cumsum([np.size(x) for x in free])

        def named(flat: np.ndarray) -> Arrays:
            parts = zip(names, np.split(flat, ends[:-1]), free, strict=True)
            return {name: part.reshape(np.shape(like)) for name, part, like in parts}

        with jax.enable_x64(True):
            own_counts = {name: counts[name] for name in self._averaged}
            summary = compiled(mean_logs_by_row)(priors, values, own_counts)

            def depth_and_slope(flat: np.ndarray) -> tuple[float, np.ndarray]:
                height, slope = compiled(height_and_slope)(named(flat), priors, *summary)
                return -float(height), -np.asarray(slope)

            start = np.concatenate([np.ravel(x) for x in free])
            options = {"maxiter": CLIMBING_ITERATIONS}
            found = optimize.minimize(
                depth_and_slope, start, jac=True, method="L-BFGS-B", options=options
            )
            end = found.x if np.isfinite(found.fun) else start
            return {name: np.asarray(x) for name, x in from_free(named(end)).items()}


def routine_for(problem: Topics) -> TopicEM:
    """The EM routine of a topic model, with or without hyperparameters."""
    return HyperparameterEM(problem) if problem.hyperparameter_names else TopicEM(problem)
