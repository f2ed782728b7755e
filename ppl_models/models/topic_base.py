"""What CTM and NCTM share."""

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
from ppl_models.schema import USUAL, Permutable, Schema, Variable


def topic_shares(corpus: Corpus, z: Array, n_topics: int) -> Array:
    """n_dk / N_d: the share of each document's words that `z` puts in each topic."""
    n_dk = jnp.zeros((len(corpus), n_topics)).at[corpus.word_tokens.doc, z].add(1)
    return n_dk / np.maximum(corpus.lengths, 1)[:, None]


def log_likelihood(
    corpus: Corpus, doc_topic: Array, topic_word: Array, tag_given_topic: Array | None = None
) -> Array:
    """log P(words, tags) of each document, with the topics of both summed out exactly.

    `tag_given_topic[m, k]` is the probability of tag occurrence m of `corpus.tag_tokens` if it
    points at a word of topic k. The cost triples with each tag that a document has.
    """
    words, tags = corpus.word_tokens, corpus.tag_tokens
    joint = doc_topic[words.doc] * topic_word.T[words.id]
    word_probability = joint.sum(1)
    result = jax.ops.segment_sum(jnp.log(word_probability), words.doc, len(corpus))
    if tag_given_topic is None or len(tags.id) == 0:
        return result
    require_few_tags(corpus)
    word_topic = joint / word_probability[:, None]
    return result + tag_likelihood.tag_log_likelihood(
        word_topic, words.doc, tag_given_topic, tags.doc, len(corpus)
    )


def require_few_tags(corpus: Corpus) -> None:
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
        vars(self)["n_topics"] = arguments.whole_number(
            "n_topics", self.n_topics, most=limits.MAX_TOPICS
        )
        spread("alpha", self.alpha, self.n_topics, "topics")

    @property
    def schema(self) -> Schema:
        return Schema(
            {
                "doc_topic": Variable(("doc", "topic"), prior="alpha"),
                "topic_word": Variable(("topic", "word"), prior="beta"),
                "topic_tag": Variable(("topic", "tag"), prior="gamma"),
            },
            permutable={"topic": Permutable(match_by="topic_word", size="n_topics")},
            products=USUAL.products,
            reads="tags",
        )

    def check_corpus(self, corpus: Corpus) -> list[str]:
        super().check_corpus(corpus)
        message = (
            f"{corpus.orphan_tags:,} tags are on documents with no words. A tag takes its topic "
            "from the words, so these are left out of the fit."
        )
        return [message] if corpus.orphan_tags else []

    def as_arrays(self, corpus: Corpus) -> Topics:
        """What the hand-written routines are given."""
        priors = {"alpha": self.alpha, "beta": self.beta, "gamma": self.gamma}
        sizes = len(corpus), self.n_topics, len(corpus.vocabulary), len(corpus.tag_vocabulary)
        return Topics(corpus.word_tokens, corpus.tag_tokens, priors, *sizes)


def _gradient_cost(model: TopicModel, corpus: Corpus) -> int:
    words, tags = corpus.word_tokens, corpus.tag_tokens
    summing = tag_likelihood.cost(words.doc, tags.doc, len(corpus), model.n_topics)
    return len(words.id) * model.n_topics + summing


topic_routines = functools.partial(
    Routines,
    sweeps={
        "sequential": lambda model, corpus: SequentialSampler(model.as_arrays(corpus)),
        "sparse": lambda model, corpus: SparseSampler(model.as_arrays(corpus)),
        "parallel": lambda model, corpus: ParallelSampler(model.as_arrays(corpus)),
        "textbook": lambda model, corpus: TextbookSampler(model.as_arrays(corpus)),
    },
    fastest=lambda model, corpus: (
        "sparse" if sparse_is_faster(model.as_arrays(corpus)) else "sequential"
    ),
    textbook=(textbook.word_given_topic, textbook.word_topic, textbook.tag_source, textbook.sweep),
    oracle=lambda model, corpus: TopicOracle(model.as_arrays(corpus)),
    search=lambda model, corpus, seed, sweeps: Search(model.as_arrays(corpus), seed, sweeps),
    em=lambda model, corpus: TopicEM(model.as_arrays(corpus)),
    learnable=("alpha", "beta", "gamma"),
    gradient_cost=_gradient_cost,
)
