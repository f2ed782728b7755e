"""The author-topic model, after Rosen-Zvi, Griffiths, Steyvers and Smyth (2004)."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from ppl_models import CategoricalGiven


def story(corpus, n_topics=20):
    """Each word is by one of its document's authors, which are its tags, from their own topics."""
    doc, word = corpus.word_tokens
    alpha, beta = np.full(n_topics, 0.1), np.full(len(corpus.vocabulary), 0.01)
    tag_doc, tag = corpus.tag_tokens
    n_authors = np.bincount(tag_doc, minlength=len(corpus))[:, None]
    doc_place = (np.arange(n_authors.max()) < n_authors) / np.maximum(n_authors, 1)
    authors = np.zeros(doc_place.shape, int)  # Row d lists the authors of document d.
    authors[doc_place > 0] = tag
    with numpyro.plate("tags", len(corpus.tag_vocabulary)):
        author_topic = numpyro.sample("author_topic", dist.Dirichlet(alpha))
    with numpyro.plate("topics", n_topics):
        topic_word = numpyro.sample("topic_word", dist.Dirichlet(beta))
    with numpyro.plate("word_tokens", len(word)):
        place = numpyro.sample("place", CategoricalGiven(doc_place, doc))
        z = numpyro.sample("z", CategoricalGiven(author_topic, jnp.asarray(authors)[doc, place]))
        numpyro.sample("word", CategoricalGiven(topic_word, z), obs=word)
