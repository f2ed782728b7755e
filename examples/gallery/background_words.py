"""LDA with background words, after Chemudugunta, Smyth and Steyvers (2006)."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from ppl_models import CategoricalGiven


def story(corpus, n_topics=20):
    """A word comes from one of its document's topics, or from a background that all share."""
    doc, word = corpus.word_tokens
    alpha, beta = np.full(n_topics, 0.1), np.full(len(corpus.vocabulary), 0.01)
    with numpyro.plate("docs", len(corpus)):
        doc_topic = numpyro.sample("doc_topic", dist.Dirichlet(alpha))
    with numpyro.plate("topics", n_topics):
        topic_word = numpyro.sample("topic_word", dist.Dirichlet(beta))
    background_word = numpyro.sample("background_word", dist.Dirichlet(beta))
    background_share = numpyro.sample("background_share", dist.Beta(1.0, 1.0))
    with numpyro.plate("word_tokens", len(word)):
        z = numpyro.sample("z", CategoricalGiven(doc_topic, doc))
        b = numpyro.sample("b", dist.Bernoulli(background_share))
        sources = jnp.vstack([topic_word, background_word])
        numpyro.sample("word", CategoricalGiven(sources, jnp.where(b, n_topics, z)), obs=word)
