"""Latent Dirichlet allocation: each document mixes topics, and each word comes from one of them."""

import dataclasses
import functools

import numpyro
import numpyro.distributions as dist
from jax import Array

from inference.programs.tracing import Program
from inference.textbook import lda as listing
from ppl_models.data.corpus import Corpus
from ppl_models.distributions import CategoricalGiven
from ppl_models.models.concentrations import concentrations
from ppl_models.models.topic_base import TopicModel, log_likelihood, topic_routines
from ppl_models.results.topics import TopicFit


def priors(model: "LDA", corpus: Corpus) -> tuple[Array, Array]:
    alpha, beta = concentrations(model, corpus)
    with numpyro.plate("docs", len(corpus)):
        doc_topic = numpyro.sample("doc_topic", dist.Dirichlet(alpha))
    with numpyro.plate("topics", model.n_topics):
        topic_word = numpyro.sample("topic_word", dist.Dirichlet(beta))
    return doc_topic, topic_word


def story(model: "LDA", corpus: Corpus) -> None:
    words = corpus.word_tokens
    doc_topic, topic_word = priors(model, corpus)
    with numpyro.plate("word_tokens", len(words.id)):
        z = numpyro.sample("z", CategoricalGiven(doc_topic, words.doc))
        numpyro.sample("word", CategoricalGiven(topic_word, z), obs=words.id)


def summed_out(model: "LDA", corpus: Corpus) -> None:
    doc_topic, topic_word = priors(model, corpus)
    numpyro.factor("documents", log_likelihood(corpus, doc_topic, topic_word))


@dataclasses.dataclass(frozen=True)
class LDA(TopicModel):
    """Latent Dirichlet allocation, the standard topic model.

    Every topic has its own odds for words. A document mixes the topics in proportions of its own,
    and each of its words comes from one of them.

        topic_word[k] ~ Dirichlet(beta)
        doc_topic[d] ~ Dirichlet(alpha)
        z[d, n] ~ Categorical(doc_topic[d])
        word[d, n] ~ Categorical(topic_word[z[d, n]])

    After Blei, Ng and Jordan (2003).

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
        A formula over the corpus's metadata, such as "treatment + party * bs(year, df=5)". Each
        document's alpha is then multiplied by exp(x @ coefficient), where x is its row of the
        design matrix. By default all documents have the same alpha.
    coefficient_scale : float, optional
        The standard deviation of each coefficient's Normal prior. By default it is 1.
    keywords : mapping of str to list of str, optional
        Names for some topics, each with words that belong in it, such as
        `{"baking": ["flour", "oven"]}`. Those topics come first and keep their places. A keyword's
        count in the corpus is added to its beta in its own topic. To add something else, give
        weights: `{"baking": {"flour": 50}}`. By default no topic has keywords.

    References
    ----------
    Blei, Ng and Jordan (2003). Latent Dirichlet allocation. *JMLR*.

    Mimno and McCallum (2008). Topic models conditioned on arbitrary features with
    Dirichlet-multinomial regression. *UAI*.

    Examples
    --------
    >>> from ppl_models import LDA, datasets
    >>> model = LDA(4, keywords={"baking": ["flour", "oven"]})
    >>> fit = model.fit(datasets.bookmarks(), method="em", progress=False)
    >>> fit.top_words(3).index.tolist()
    ['baking', 1, 2, 3]
    """

    def program(self, corpus: Corpus) -> Program:
        self.check_corpus(corpus)
        return functools.partial(story, self, corpus)

    def marginal_program(self, corpus: Corpus) -> Program:
        self.check_corpus(corpus)
        return functools.partial(summed_out, self, corpus)

    routines = topic_routines(
        program,
        marginal_program,
        textbook=(listing,),
        learnable=("alpha", "beta"),
    )
    fit_type = TopicFit
