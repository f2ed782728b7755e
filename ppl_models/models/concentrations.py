"""The first part of every topic model's story: where alpha and beta come from."""

from typing import Protocol

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jaxtyping import PyTree

from ppl_models.arguments import GammaPrior, Prior, spread
from ppl_models.data.corpus import Corpus
from ppl_models.data.design import covariates
from ppl_models.models.keywords import Keywords, keyword_table


class TopicPriors(Protocol):
    """The fields of a topic model that its concentrations come from. `LDA` describes them."""

    @property
    def n_topics(self) -> int: ...
    @property
    def alpha(self) -> Prior | GammaPrior: ...
    @property
    def beta(self) -> Prior | GammaPrior: ...
    @property
    def prevalence(self) -> str | None: ...
    @property
    def coefficient_scale(self) -> float | None: ...
    @property
    def keywords(self) -> Keywords | None: ...


def concentrations(model: TopicPriors, corpus: Corpus) -> tuple[Array, Array]:
    alpha = fixed_or_drawn("alpha", model.alpha, model.n_topics, "topics")
    beta = fixed_or_drawn("beta", model.beta, len(corpus.vocabulary), "words")
    if model.prevalence:
        x = covariates(model.prevalence, corpus)  # documents by columns; the first is all ones
        with numpyro.plate("topics", model.n_topics), numpyro.plate("covariates", x.shape[1]):
            coefficient = numpyro.sample("coefficient", dist.Normal(0, model.coefficient_scale))
        alpha = alpha * jnp.exp(jnp.clip(x @ coefficient, -10, 10))  # bounded, for outliers' sake
    if model.keywords:
        beta = beta + keyword_table(model.keywords, corpus, model.n_topics)
    return alpha, beta


def fixed_or_drawn(name: str, prior: Prior | GammaPrior, size: int, what: str) -> PyTree:
    if isinstance(prior, GammaPrior):
        return numpyro.sample(name, dist.Gamma(prior.concentration, prior.rate)) * np.ones(size)
    return spread(name, prior, size, what)
