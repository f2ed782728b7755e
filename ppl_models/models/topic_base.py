"""What CTM and NCTM share."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from inference.programs import tag_likelihood
from inference.topics import em
from inference.topics.kernels.parallel import ParallelSampler
from inference.topics.sampler import TopicSampler
from ppl_models import arguments, limits
from ppl_models.arguments import Prior, spread
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.fitting.climbs import Estimate, Run
from ppl_models.models.base import Model
from ppl_models.results.topics import TopicFit

SWEEPS = {"sequential": TopicSampler, "parallel": ParallelSampler}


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
    _require_few_tags(corpus)
    word_topic = joint / word_probability[:, None]
    return result + tag_likelihood.tag_log_likelihood(
        word_topic, words.doc, tag_given_topic, tags.doc, len(corpus)
    )


def _require_few_tags(corpus: Corpus) -> None:
    per_doc = np.bincount(corpus.tag_tokens.doc, minlength=1)
    if per_doc.max() > tag_likelihood.MAX_TAGS:
        raise InputError(
            f"NUTS and SVI sum over tags exactly, which allows {tag_likelihood.MAX_TAGS} a "
            f"document, and document {corpus.ids[per_doc.argmax()]} has {per_doc.max()}; "
            'use method="gibbs" or "em", which take any number'
        )


@dataclasses.dataclass(frozen=True)
class TopicModel(Model):
    """A model in which every word and tag has a topic of its own."""

    n_topics: int
    _: dataclasses.KW_ONLY
    alpha: Prior = 0.1
    beta: Prior = 0.01
    gamma: Prior = 0.01

    _fit_type = TopicFit
    _priors = ("alpha", "beta", "gamma")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("n_topics", arguments.whole_number("n_topics", self.n_topics, most=limits.TOPICS))
        spread("alpha", self.alpha, self.n_topics, "topics")

    @property
    def _relevance(self) -> str:
        """The name of NCTM's relevance parameter."""
        return "topic_relevance" if getattr(self, "relevance_by_topic", False) else "relevance"

    def sampler(self, corpus: Corpus, *, sweep: str = "auto") -> TopicSampler:
        """The Gibbs sampler. `sweep` is "sequential" or "parallel", which "auto" picks on a GPU."""
        self._require_own("Gibbs sampler")
        self._validate(corpus)
        arguments.one_of("sweep", sweep, ("auto", *SWEEPS))
        if sweep == "auto":
            sweep = "sequential" if jax.default_backend() == "cpu" else "parallel"
        return self._sampler(corpus, sweep)

    def _concentrations(self) -> dict[str, Prior]:
        return {"alpha": self.alpha, "beta": self.beta, "gamma": self.gamma}

    def _validate(self, corpus: Corpus) -> None:
        super()._validate(corpus)
        spread("beta", self.beta, len(corpus.vocabulary), "words")
        spread("gamma", self.gamma, len(corpus.tag_vocabulary), "tags")

    def _validate_summing(self, corpus: Corpus) -> None:
        self._validate(corpus)
        _require_few_tags(corpus)

    def _caveats(self, corpus: Corpus) -> list[str]:
        message = (
            f"{corpus.orphan_tags:,} tags are on documents with no words. A tag takes its topic "
            "from the words, so these are left out of the fit."
        )
        return [message] if corpus.orphan_tags else []

    def _gradient_cost(self, corpus: Corpus) -> int:
        words, tags = corpus.word_tokens, corpus.tag_tokens
        summing = tag_likelihood.cost(words.doc, tags.doc, len(corpus), self.n_topics)
        return len(words.id) * self.n_topics + summing

    def _table_cells(self, corpus: Corpus) -> int:
        return self.n_topics * (len(corpus) + len(corpus.vocabulary) + len(corpus.tag_vocabulary))

    def _coords(self, corpus: Corpus) -> dict[str, Any]:
        return super()._coords(corpus) | {"topic": np.arange(self.n_topics)}

    def _sampler(self, corpus: Corpus, sweep: str = "sequential") -> TopicSampler:
        return SWEEPS[sweep](
            corpus.word_tokens,
            corpus.tag_tokens,
            self._concentrations(),
            n_docs=len(corpus),
            n_topics=self.n_topics,
            n_words=len(corpus.vocabulary),
            n_tags=len(corpus.tag_vocabulary),
            by_topic=self._relevance == "topic_relevance",
        )

    def _em(self, corpus: Corpus, run: Run) -> Estimate:
        priors: dict[str, Any] = self._concentrations()
        if self._relevance == "topic_relevance":
            priors["eta"] = np.full(self.n_topics, priors["eta"])
        result = em.fit(
            corpus.counts,
            *corpus.tag_tokens,
            len(corpus.tag_vocabulary),
            self.n_topics,
            em.Priors(**priors),
            **run._asdict(),
        )
        variables = result.parameters._asdict() | {"tag_noise": result.tag_noise}
        variables[self._relevance] = variables.pop("relevance")
        present = {name: value for name, value in variables.items() if value is not None}
        return Estimate(present, result.objective, result.stop_reason)
