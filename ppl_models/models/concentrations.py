"""The first part of every topic model's story: where alpha and beta come from."""

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from ppl_models.arguments import GammaPrior, Prior, spread
from ppl_models.data.corpus import Corpus
from ppl_models.data.design import covariates
from ppl_models.models.keywords import keyword_table

if TYPE_CHECKING:
    from ppl_models.models.topic_base import TopicModel


def concentrations(model: "TopicModel", corpus: Corpus) -> tuple[Array, Array]:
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


def fixed_or_drawn(name: str, prior: Prior | GammaPrior, size: int, what: str) -> Array:
    if isinstance(prior, GammaPrior):
        return numpyro.sample(name, dist.Gamma(prior.concentration, prior.rate)) * np.ones(size)
    return spread(name, prior, size, what)
