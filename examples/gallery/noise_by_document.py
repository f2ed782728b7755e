"""NCTM with a relevance for each document, varying Iwata, Yamada and Ueda (2009)."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from ppl_models import CategoricalGiven, topic_shares


def story(corpus, n_topics=20):
    """A tag follows a word's topic or is noise, and some documents have more noise than others."""
    words, tags = corpus.word_tokens, corpus.tag_tokens
    beta, gamma = np.full(len(corpus.vocabulary), 0.01), np.full(len(corpus.tag_vocabulary), 0.01)
    with numpyro.plate("docs", len(corpus)):
        doc_topic = numpyro.sample("doc_topic", dist.Dirichlet(np.full(n_topics, 0.1)))
        doc_relevance = numpyro.sample("doc_relevance", dist.Beta(9.0, 1.0))
    with numpyro.plate("topics", n_topics):
        topic_word = numpyro.sample("topic_word", dist.Dirichlet(beta))
        topic_tag = numpyro.sample("topic_tag", dist.Dirichlet(gamma))
    sources = jnp.vstack([topic_tag, numpyro.sample("noise_tag", dist.Dirichlet(gamma))])
    with numpyro.plate("word_tokens", len(words.id)):
        z = numpyro.sample("z", CategoricalGiven(doc_topic, words.doc))
        numpyro.sample("word", CategoricalGiven(topic_word, z), obs=words.id)
    with numpyro.plate("tag_tokens", len(tags.id)):
        y = numpyro.sample("y", CategoricalGiven(topic_shares(corpus, z, n_topics), tags.doc))
        r = numpyro.sample("r", dist.Bernoulli(doc_relevance[tags.doc]))
        numpyro.sample("tag", CategoricalGiven(sources, jnp.where(r, y, n_topics)), obs=tags.id)
