"""The parts that the topic models, `CTM` and `NCTM`, share."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from inference.contracts import Routines
from inference.programs import tag_likelihood
from inference.topics import textbook
from inference.topics.em import TopicEM
from inference.topics.oracle import TopicOracle
from inference.topics.parallel_sampler import ParallelSampler
from inference.topics.problem import Topics
from inference.topics.sampler import SequentialSampler, TextbookSampler
from inference.topics.search import Search
from inference.topics.sparse_sampler import SparseSampler, sparse_is_faster
from ppl_models import arguments, limits
from ppl_models.arguments import Prior, spread
from ppl_models.data.corpus import Corpus
from ppl_models.errors import Argument, InputError
from ppl_models.models.base import Model
from ppl_models.results.topics import TopicFit
from ppl_models.schema import DEFAULT_SCHEMA, Permutable, Schema, Variable


def topic_shares(corpus: Corpus, z: Array, n_topics: int) -> Array:
    """Compute n_dk / N_d, the share of each document's words that is in each topic.

    In CTM and NCTM, a tag's topic is drawn from these shares.

    Parameters
    ----------
    corpus : Corpus
        The documents.
    z : array of int, of shape (word tokens,)
        The topic of each token of `corpus.word_tokens`.
    n_topics : int
        The number of topics.

    Returns
    -------
    jax.Array of shape (documents, n_topics)
        Each row sums to 1, except that an empty document's row is zero.

    Examples
    --------
    >>> import numpy as np
    >>> from ppl_models import Corpus, topic_shares
    >>> corpus = Corpus.from_tokens([["flour", "oven", "phone", "yeast"]])
    >>> topic_shares(corpus, np.array([0, 0, 1, 0]), 2).tolist()
    [[0.75, 0.25]]
    """
    n_dk = jnp.zeros((len(corpus), n_topics)).at[corpus.word_tokens.doc, z].add(1)
    return n_dk / np.maximum(corpus.lengths, 1)[:, None]


def log_likelihood(
    corpus: Corpus, doc_topic: Array, topic_word: Array, tag_given_topic: Array | None = None
) -> Array:
    """Compute log P(words, tags) of each document, with the topics of both summed out exactly.

    It is written in JAX, for use in a topic model's `marginal_program`. The cost triples with each
    tag that a document has.

    Parameters
    ----------
    corpus : Corpus
        The documents.
    doc_topic : array of shape (documents, topics)
        Each document's topic proportions.
    topic_word : array of shape (topics, words)
        Each topic's word probabilities.
    tag_given_topic : array of shape (tag tokens, topics), optional
        Entry `[m, k]` is the probability of tag occurrence m of `corpus.tag_tokens` if it points
        at a word of topic k. By default the tags are ignored, which gives LDA's likelihood.

    Returns
    -------
    jax.Array of shape (documents,)
        The log likelihood of each document.

    Raises
    ------
    InputError
        If `tag_given_topic` is given and a document has more than 8 tags.

    Examples
    --------
    >>> import numpy as np
    >>> from ppl_models import Corpus, log_likelihood
    >>> corpus = Corpus.from_tokens([["flour", "oven"], ["oven"]])
    >>> halves = np.full((2, 2), 0.5)
    >>> logs = log_likelihood(corpus, doc_topic=halves, topic_word=halves)
    >>> [round(p, 2) for p in np.exp(logs).tolist()]
    [0.25, 0.5]
    """
    words, tags = corpus.word_tokens, corpus.tag_tokens
    word_and_topic = doc_topic[words.doc] * topic_word.T[words.id]
    word_probability = word_and_topic.sum(1)
    log_words = jax.ops.segment_sum(jnp.log(word_probability), words.doc, len(corpus))
    if tag_given_topic is None or len(tags.id) == 0:
        return log_words
    require_few_tags(corpus)
    word_topic = word_and_topic / word_probability[:, None]
    return log_words + tag_likelihood.tag_log_likelihood(
        word_topic, words.doc, tag_given_topic, tags.doc, len(corpus)
    )


def require_few_tags(corpus: Corpus) -> None:
    """Refuse a corpus in which a document has too many tags to sum over exactly."""
    per_doc = np.bincount(corpus.tag_tokens.doc, minlength=1)
    if per_doc.max() > tag_likelihood.MAX_TAGS:
        raise InputError(
            f"NUTS and SVI sum over tags exactly, which allows {tag_likelihood.MAX_TAGS} a "
            f"document, and document {corpus.ids[per_doc.argmax()]} has {per_doc.max()}; use ",
            Argument('method="gibbs"'),
            ' or "em", which take any number',
        )


@dataclasses.dataclass(frozen=True)
class TopicModel(Model[TopicFit]):
    """A model in which every word and tag has a topic of its own."""

    n_topics: int
    _: dataclasses.KW_ONLY
    alpha: Prior = 0.1
    beta: Prior = 0.01
    gamma: Prior = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        n_topics = arguments.whole_number("n_topics", self.n_topics, most=limits.MAX_TOPICS)
        object.__setattr__(self, "n_topics", n_topics)  # The dataclass is frozen.
        spread("alpha", self.alpha, self.n_topics, "topics")  # Refuses a vector of another length.

    @property
    def schema(self) -> Schema:
        return Schema(
            {
                "doc_topic": Variable(("doc", "topic"), prior="alpha"),
                "topic_word": Variable(("topic", "word"), prior="beta"),
                "topic_tag": Variable(("topic", "tag"), prior="gamma"),
            },
            permutable={"topic": Permutable(match_by="topic_word", size="n_topics")},
            products=DEFAULT_SCHEMA.products,
            reads="tags",
        )

    def check_corpus(self, corpus: Corpus) -> list[str]:
        super().check_corpus(corpus)
        if not corpus.orphan_tags:
            return []
        return [
            f"{corpus.orphan_tags:,} tags are on documents with no words. A tag takes its topic "
            "from the words, so these are left out of the fit."
        ]

    def as_arrays(self, corpus: Corpus) -> Topics:
        """Convert the model and a corpus to the input of the Gibbs samplers and EM.

        Parameters
        ----------
        corpus : Corpus
            The documents.

        Returns
        -------
        inference.topics.problem.Topics
            The word and tag tokens, with the priors and sizes.
        """
        priors = {"alpha": self.alpha, "beta": self.beta, "gamma": self.gamma}
        sizes = len(corpus), self.n_topics, len(corpus.vocabulary), len(corpus.tag_vocabulary)
        return Topics(corpus.word_tokens, corpus.tag_tokens, priors, *sizes)


def _gradient_cost(model: TopicModel, corpus: Corpus) -> int:
    """Estimate how many numbers a gradient of the summed-out program holds."""
    words, tags = corpus.word_tokens, corpus.tag_tokens
    cost_of_tags = tag_likelihood.cost(words.doc, tags.doc, len(corpus), model.n_topics)
    return len(words.id) * model.n_topics + cost_of_tags


def _fastest_sweep(model: TopicModel, corpus: Corpus) -> str:
    """Name the sweep that is expected to be the fastest on a CPU."""
    return "sparse" if sparse_is_faster(model.as_arrays(corpus)) else "sequential"


# Each topic model calls this with its own two programs to make its `Routines`.
topic_routines = functools.partial(
    Routines,
    sweeps={
        "sequential": lambda model, corpus: SequentialSampler(model.as_arrays(corpus)),
        "sparse": lambda model, corpus: SparseSampler(model.as_arrays(corpus)),
        "parallel": lambda model, corpus: ParallelSampler(model.as_arrays(corpus)),
        "textbook": lambda model, corpus: TextbookSampler(model.as_arrays(corpus)),
    },
    fastest=_fastest_sweep,
    textbook=(textbook.word_given_topic, textbook.word_topic, textbook.tag_source, textbook.sweep),
    oracle=lambda model, corpus: TopicOracle(model.as_arrays(corpus)),
    search=lambda model, corpus, seed, sweeps: Search(model.as_arrays(corpus), seed, sweeps),
    em=lambda model, corpus: TopicEM(model.as_arrays(corpus)),
    learnable=("alpha", "beta", "gamma"),
    gradient_cost=_gradient_cost,
)
