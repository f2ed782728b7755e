"""Labeled LDA, after Ramage, Hall, Nallapati and Manning (2009)."""

import numpy as np
import numpyro
import numpyro.distributions as dist

from ppl_models import CategoricalGiven


def story(corpus):
    """Each tag has a topic, and a document mixes only those of its own tags.

    A document with no tags may use any topic.
    """
    doc, word = corpus.word_tokens
    has_tag = np.zeros((len(corpus), len(corpus.tag_vocabulary)), bool)
    has_tag[tuple(corpus.tag_tokens)] = True
    has_tag[~has_tag.any(1)] = True
    alpha = np.where(has_tag, 0.5, 1e-8)  # A concentration of nearly 0 rules a topic out.
    beta = np.full(len(corpus.vocabulary), 0.01)
    with numpyro.plate("docs", len(corpus)):
        doc_tag = numpyro.sample("doc_tag", dist.Dirichlet(alpha))
    with numpyro.plate("tags", len(corpus.tag_vocabulary)):
        tag_word = numpyro.sample("tag_word", dist.Dirichlet(beta))
    with numpyro.plate("word_tokens", len(word)):
        z = numpyro.sample("z", CategoricalGiven(doc_tag, doc))
        numpyro.sample("word", CategoricalGiven(tag_word, z), obs=word)
