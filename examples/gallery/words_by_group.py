"""Topics whose words vary by group, after Paul and Girju's cross-collection LDA (2009)."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from ppl_models import CategoricalGiven


def story(corpus, n_topics=10, column="group"):
    """Each topic has words that all groups share, and words of each group's own."""
    doc, word = corpus.word_tokens
    groups, group = np.unique(corpus.metadata[column], return_inverse=True)
    beta = np.full(len(corpus.vocabulary), 0.01)
    with numpyro.plate("docs", len(corpus)):
        doc_topic = numpyro.sample("doc_topic", dist.Dirichlet(np.full(n_topics, 0.1)))
    with numpyro.plate("topics", n_topics):
        topic_word = numpyro.sample("topic_word", dist.Dirichlet(beta))
        own_share = numpyro.sample("own_share", dist.Beta(1.0, 1.0))
        with numpyro.plate("groups", len(groups)):
            group_topic_word = numpyro.sample("group_topic_word", dist.Dirichlet(beta))
    with numpyro.plate("word_tokens", len(word)):
        z = numpyro.sample("z", CategoricalGiven(doc_topic, doc))
        own = numpyro.sample("own", dist.Bernoulli(own_share[z]))
        sources = jnp.vstack([topic_word, *group_topic_word])
        source = z + own * n_topics * (1 + group[doc])
        numpyro.sample("word", CategoricalGiven(sources, source), obs=word)
