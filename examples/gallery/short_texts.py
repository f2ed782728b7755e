"""One topic for each short text, with background words, after Zhao and others (2011)."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from ppl_models import CategoricalGiven


def story(corpus, n_topics=20):
    """A text has one topic, and each of its words comes from that or from a shared background."""
    doc, word = corpus.word_tokens
    beta = np.full(len(corpus.vocabulary), 0.1)
    topic_weight = numpyro.sample("topic_weight", dist.Dirichlet(np.ones(n_topics)))
    with numpyro.plate("topics", n_topics):
        topic_word = numpyro.sample("topic_word", dist.Dirichlet(beta))
    background_word = numpyro.sample("background_word", dist.Dirichlet(beta))
    background_share = numpyro.sample("background_share", dist.Beta(1.0, 1.0))
    with numpyro.plate("docs", len(corpus)):
        z = numpyro.sample("z", dist.Categorical(topic_weight))
    with numpyro.plate("word_tokens", len(word)):
        b = numpyro.sample("b", dist.Bernoulli(background_share))
        sources = jnp.vstack([topic_word, background_word])
        numpyro.sample("word", CategoricalGiven(sources, jnp.where(b, n_topics, z[doc])), obs=word)
