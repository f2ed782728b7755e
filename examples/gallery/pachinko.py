"""Pachinko allocation with four levels, after Li and McCallum (2006)."""

import numpy as np
import numpyro
import numpyro.distributions as dist

from ppl_models import CategoricalGiven


def story(corpus, n_themes=4, n_topics=20):
    """A word picks a theme and then a topic. Each theme's prior says which topics go together."""
    doc, word = corpus.word_tokens
    beta = np.full(len(corpus.vocabulary), 0.01)
    with numpyro.plate("topics", n_topics):
        topic_word = numpyro.sample("topic_word", dist.Dirichlet(beta))
        with numpyro.plate("themes", n_themes):
            theme_topic = numpyro.sample("theme_topic", dist.Gamma(2.0, 20.0))
    with numpyro.plate("docs", len(corpus)):
        doc_theme = numpyro.sample("doc_theme", dist.Dirichlet(np.full(n_themes, 0.1)))
    with numpyro.plate("themes", n_themes), numpyro.plate("docs", len(corpus)):
        doc_theme_topic = numpyro.sample("doc_theme_topic", dist.Dirichlet(theme_topic))
    with numpyro.plate("word_tokens", len(word)):
        t = numpyro.sample("t", CategoricalGiven(doc_theme, doc))
        rows = doc_theme_topic.reshape(-1, n_topics)
        z = numpyro.sample("z", CategoricalGiven(rows, doc * n_themes + t))
        numpyro.sample("word", CategoricalGiven(topic_word, z), obs=word)
