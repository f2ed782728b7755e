"""The correspondence topic model: tags take their topics from the words of their document."""

import dataclasses
import functools

import numpyro
import numpyro.distributions as dist
from jax import Array

from inference.programs.tracing import Program
from inference.textbook import ctm as listing
from ppl_models.arguments import spread
from ppl_models.data.corpus import Corpus
from ppl_models.distributions import CategoricalGiven
from ppl_models.models.concentrations import concentrations
from ppl_models.models.topic_base import (
    TaggedTopicModel,
    log_likelihood,
    require_few_tags,
    topic_routines,
    topic_shares,
)
from ppl_models.results.topics import TopicFit


def priors(model: TaggedTopicModel, corpus: Corpus) -> tuple[Array, Array, Array | None]:
    alpha, beta = concentrations(model, corpus)
    gamma = spread("gamma", model.gamma, len(corpus.tag_vocabulary), "tags")
    with numpyro.plate("docs", len(corpus)):
        doc_topic = numpyro.sample("doc_topic", dist.Dirichlet(alpha))
    with numpyro.plate("topics", model.n_topics):
        topic_word = numpyro.sample("topic_word", dist.Dirichlet(beta))
        topic_tag = numpyro.sample("topic_tag", dist.Dirichlet(gamma)) if gamma.size else None
    return doc_topic, topic_word, topic_tag


def story(model: "CTM", corpus: Corpus) -> None:
    words, tags = corpus.word_tokens, corpus.tag_tokens
    doc_topic, topic_word, topic_tag = priors(model, corpus)
    with numpyro.plate("word_tokens", len(words.id)):
        z = numpyro.sample("z", CategoricalGiven(doc_topic, words.doc))
        numpyro.sample("word", CategoricalGiven(topic_word, z), obs=words.id)
    if topic_tag is not None and len(tags.id):
        shares = topic_shares(corpus, z, model.n_topics)  # n_dk / N_d, and not doc_topic
        with numpyro.plate("tag_tokens", len(tags.id)):
            y = numpyro.sample("y", CategoricalGiven(shares, tags.doc))
            numpyro.sample("tag", CategoricalGiven(topic_tag, y), obs=tags.id)


def summed_out(model: "CTM", corpus: Corpus) -> None:
    doc_topic, topic_word, topic_tag = priors(model, corpus)
    tag_given_topic = None if topic_tag is None else topic_tag.T[corpus.tag_tokens.id]
    numpyro.factor("documents", log_likelihood(corpus, doc_topic, topic_word, tag_given_topic))


@dataclasses.dataclass(frozen=True)
class CTM(TaggedTopicModel):
    """The correspondence topic model (Corr-LDA), not the correlated one. With no tags it is LDA.

    Every topic has its own odds for words and for tags. A document mixes the topics, and each word
    comes from one of them. Each tag then points at a random word, and comes from that word's topic.

        topic_word[k] ~ Dirichlet(beta)
        topic_tag[k] ~ Dirichlet(gamma)
        doc_topic[d] ~ Dirichlet(alpha)
        z[d, n] ~ Categorical(doc_topic[d])
        word[d, n] ~ Categorical(topic_word[z[d, n]])
        y[d, m] ~ Categorical(the share of d's words in each topic)
        tag[d, m] ~ Categorical(topic_tag[y[d, m]])

    After Blei and Jordan (2003).

    Parameters
    ----------
    n_topics : int
        The number of topics.
    alpha : float, sequence of float or numpyro.distributions.Gamma, default=0.1
        The Dirichlet concentration of each document's topic proportions: one number, or one for
        each topic. Smaller values favor documents with few topics. Every concentration must be
        from 1e-8 to 1e8. With a Gamma it is one number that is inferred, as the variable "alpha".
    beta : float, sequence of float or numpyro.distributions.Gamma, default=0.01
        The concentration of each topic's word probabilities: one number, one for each word of
        `corpus.vocabulary`, or a Gamma to infer it as the variable "beta". With `prevalence`, the
        default is `Gamma(1, 10)`, because a beta that is too small shrinks effects.
    prevalence : str, optional
        A formula over the corpus's metadata on which each document's alpha depends, as in `LDA`.
        By default all documents have the same alpha.
    coefficient_scale : float, optional
        The standard deviation of the Normal prior on its coefficients. By default it is 1.
    keywords : mapping of str to list of str, optional
        Names for the first topics, each with words that belong in it, as in `LDA`. By default no
        topic has keywords.
    gamma : float or sequence of float, default=0.01
        The concentration of each topic's tag probabilities: one number, or one for each tag of
        `corpus.tag_vocabulary`.

    References
    ----------
    Blei and Jordan (2003). Modeling annotated data. *SIGIR*.

    Examples
    --------
    >>> from ppl_models import CTM, datasets
    >>> fit = CTM(4).fit(datasets.bookmarks(), method="em", progress=False)
    >>> fit.mean("topic_tag").dims
    ('topic', 'tag')
    >>> fit.transform(["A recipe for bread with flour and yeast"]).shape
    (1, 4)
    """

    def program(self, corpus: Corpus) -> Program:
        self.check_corpus(corpus)
        return functools.partial(story, self, corpus)

    def marginal_program(self, corpus: Corpus) -> Program:
        self.check_corpus(corpus)
        require_few_tags(corpus)
        return functools.partial(summed_out, self, corpus)

    routines = topic_routines(program, marginal_program, textbook=(listing,))
    fit_type = TopicFit
