"""The parts that the topic models, `LDA`, `CTM` and `NCTM`, share."""

import dataclasses
import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from inference.contracts import Routines
from inference.derived import shares
from inference.programs import tag_likelihood
from inference.topics.em_hyperparameters import routine_for
from inference.topics.oracle import TopicOracle
from inference.topics.parallel_sampler import ParallelSampler
from inference.topics.problem import Topics
from inference.topics.repeated_search import searching
from inference.topics.sampler import TextbookSampler
from inference.topics.sparse_sampler import SparseSampler, sparse_is_faster
from inference.topics.tiny_sampler import sequential_sampler
from ppl_models import arguments, limits
from ppl_models.arguments import GammaPrior, Prior, spread
from ppl_models.data.corpus import Corpus
from ppl_models.data.design import Design, covariates, require_formula
from ppl_models.data.tokens import Tokens
from ppl_models.display.story import Story
from ppl_models.errors import Argument, InputError
from ppl_models.models import blanks, keywords, option_stories
from ppl_models.models.base import Model
from ppl_models.models.keywords import Keywords
from ppl_models.results.topics import TopicFit
from ppl_models.schema import DEFAULT_SCHEMA, Permutable, Schema, Variable


class _Default(float):
    """A default value, which `is` tells apart from the same number given by a user."""


DEFAULT_ALPHA = 0.1
DEFAULT_BETA = _Default(0.01)
# A beta that is too small shrinks effects, so with a formula it is inferred unless it is given.
DEFAULT_BETA_WITH_PREVALENCE = GammaPrior(1.0, 10.0)
DEFAULT_COEFFICIENT_SCALE = 1.0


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
    if reader := shares.listener.get():  # A sampler is being derived from the story.
        return reader(z, n_topics)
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
    """A model in which every word has a topic of its own. `LDA` describes the fields."""

    n_topics: int
    _: dataclasses.KW_ONLY
    alpha: Prior | GammaPrior = DEFAULT_ALPHA
    beta: Prior | GammaPrior = DEFAULT_BETA
    prevalence: str | None = None
    coefficient_scale: float | None = None
    keywords: Keywords | None = None

    def __post_init__(self) -> None:
        fields = vars(self)  # The dataclass is frozen, so its fields are set through this.
        n_topics = arguments.whole_number("n_topics", self.n_topics, most=limits.MAX_TOPICS)
        fields["n_topics"] = n_topics
        for name in ("alpha", "beta"):
            if isinstance(fields[name], dist.Distribution | GammaPrior):
                fields[name] = arguments.gamma_prior(name, fields[name])
        if self.keywords is not None:
            fields["keywords"] = keywords.checked(self.keywords, n_topics)
        if self.prevalence is not None:
            fields["prevalence"] = require_formula(self.prevalence)
            if self.beta is DEFAULT_BETA:
                fields["beta"] = DEFAULT_BETA_WITH_PREVALENCE
            scale = self.coefficient_scale
            scale = DEFAULT_COEFFICIENT_SCALE if scale is None else scale
            fields["coefficient_scale"] = arguments.number(
                "coefficient_scale", scale, least=1e-3, most=100
            )
        elif self.coefficient_scale != DEFAULT_COEFFICIENT_SCALE and self.coefficient_scale:
            raise InputError("coefficient_scale is the prior of a formula; give prevalence too")
        else:
            fields["coefficient_scale"] = None
        super().__post_init__()
        if isinstance(self.alpha, tuple):
            spread("alpha", self.alpha, n_topics, "topics")  # Refuses a vector of another length.

    @property
    def schema(self) -> Schema:
        variables = {
            "doc_topic": Variable(("doc", "topic"), prior="alpha"),
            "topic_word": Variable(("topic", "word"), prior="beta"),
            **{name: Variable(()) for name in self._gamma_priors},
        }
        names = {}
        if self.prevalence:
            variables["coefficient"] = Variable(("covariate", "topic"))
            names["covariate"] = functools.partial(_column_names, self.prevalence)
        topics = Permutable("topic_word", size="n_topics", fixed=tuple(self.keywords or ()))
        return Schema(
            variables,
            permutable={"topic": topics},
            products={"doc_word": DEFAULT_SCHEMA.products["doc_word"]},
            names=names,
            prevalence=self.prevalence,
        )

    @property
    def _gamma_priors(self) -> dict[str, GammaPrior]:
        """The Gamma priors of alpha and beta, as far as they have them."""
        priors = {"alpha": self.alpha, "beta": self.beta}
        return {name: prior for name, prior in priors.items() if isinstance(prior, GammaPrior)}

    @property
    def has_prior_options(self) -> bool:
        """Whether the model has prevalence, keywords or a Gamma prior."""
        return bool(self.prevalence or self.keywords or self._gamma_priors)

    def check_corpus(self, corpus: Corpus) -> list[str]:
        caveats = super().check_corpus(corpus)  # which also makes the formula's columns
        if self.keywords:
            keywords.as_arrays(self.keywords, corpus)
        return caveats

    def settled(self, corpus: Corpus) -> Self:
        if not self.keywords:
            return self
        return dataclasses.replace(self, keywords=keywords.with_weights(self.keywords, corpus))

    def story(self, corpus: Corpus | None = None) -> Story:
        if not self.has_prior_options:
            return super().story(corpus)
        model = self
        if corpus is None:  # The diagram is the same for any formula and any keywords.
            model = dataclasses.replace(
                self,
                prevalence=self.prevalence and "1",
                keywords=self.keywords and {name: {"word": 1} for name in self.keywords},
            )
        return option_stories.with_options(Model.story(model, corpus), self)

    def blank_corpus(self, n_docs: int, known: blanks.KnownAxes, **sizes: Any) -> Corpus:
        metadata = sizes.pop("metadata", None)
        blank = super().blank_corpus(n_docs, known, **sizes)
        if self.keywords:
            wanted = [word for words in self.keywords.values() for word in words]
            blank = blanks.with_words(
                blank, wanted, may_rename=not isinstance(known.get("word"), list)
            )
        if metadata is not None:
            return blanks.with_metadata(blank, metadata)
        if self.prevalence and self.prevalence != "1":
            raise InputError(
                f"to simulate with prevalence={self.prevalence!r}, the documents need metadata; "
                "give a corpus that has it as like=, or to `simulate` a table as metadata="
            )
        return blank

    def as_arrays(self, corpus: Corpus) -> Topics:
        """Convert the model and a corpus to the input of the Gibbs samplers and EM.

        Parameters
        ----------
        corpus : Corpus
            The documents.

        Returns
        -------
        inference.topics.problem.Topics
            The tokens, with the priors and sizes.
        """
        priors = {
            "alpha": _first_value(self.alpha, DEFAULT_ALPHA),
            "beta": _first_value(self.beta, DEFAULT_BETA),
            "gamma": 1.0,  # which has no effect, since there are no tags
        }
        no_tags = Tokens(np.zeros(0, np.int32), np.zeros(0, np.int32))
        return Topics(
            words=corpus.word_tokens,
            tags=no_tags,
            priors=priors,
            n_docs=len(corpus),
            n_topics=self.n_topics,
            n_words=len(corpus.vocabulary),
            n_tags=0,
            covariates=covariates(self.prevalence, corpus) if self.prevalence else None,
            coefficient_scale=self.coefficient_scale or DEFAULT_COEFFICIENT_SCALE,
            keywords=keywords.as_arrays(self.keywords, corpus) if self.keywords else None,
            gamma_priors={
                name: (p.concentration, p.rate) for name, p in self._gamma_priors.items()
            },
        )


@dataclasses.dataclass(frozen=True)
class TaggedTopicModel(TopicModel):
    """A topic model in which every tag has a topic too."""

    _: dataclasses.KW_ONLY
    gamma: Prior = 0.01

    @property
    def schema(self) -> Schema:
        schema = super().schema.with_variables(topic_tag=Variable(("topic", "tag"), prior="gamma"))
        return dataclasses.replace(schema, products=DEFAULT_SCHEMA.products, reads="tags")

    def check_corpus(self, corpus: Corpus) -> list[str]:
        super().check_corpus(corpus)
        if not corpus.orphan_tags:
            return []
        return [
            f"{corpus.orphan_tags:,} tags are on documents with no words. A tag takes its topic "
            "from the words, so these are left out of the fit."
        ]

    def as_arrays(self, corpus: Corpus) -> Topics:
        arrays = super().as_arrays(corpus)
        priors = {**arrays.priors, "gamma": self.gamma}
        n_tags = len(corpus.tag_vocabulary)
        return arrays._replace(tags=corpus.tag_tokens, priors=priors, n_tags=n_tags)


def _column_names(formula: str, corpus: Corpus) -> np.ndarray:
    """The names of the columns of a formula's design matrix."""
    return np.array(Design.learned(formula, corpus).columns, object)


def _first_value(prior: Prior | GammaPrior, usual: float) -> Prior:
    """A fixed concentration, or the value from which an inferred one starts.

    Topics do not form under a large one, so that is the usual value if the prior's mean is larger.
    """
    if isinstance(prior, GammaPrior):
        return max(min(prior.concentration / prior.rate, usual), arguments.SMALLEST_PRIOR)
    return prior


def _gradient_cost(model: TopicModel, corpus: Corpus) -> int:
    """Estimate how many numbers a gradient of the summed-out program holds."""
    words, tags = corpus.word_tokens, corpus.tag_tokens
    cost = len(words.id) * model.n_topics
    if model.schema.reads == "tags":
        cost += tag_likelihood.cost(words.doc, tags.doc, len(corpus), model.n_topics)
    return cost


def _fastest_sweep(model: TopicModel, corpus: Corpus) -> str:
    """Name the sweep that is expected to be the fastest on a CPU."""
    return "sparse" if sparse_is_faster(model.as_arrays(corpus)) else "sequential"


# Each topic model calls this with its own two programs to make its `Routines`.
topic_routines = functools.partial(
    Routines,
    sweeps={
        "sequential": lambda model, corpus: sequential_sampler(model.as_arrays(corpus)),
        "sparse": lambda model, corpus: SparseSampler(model.as_arrays(corpus)),
        "parallel": lambda model, corpus: ParallelSampler(model.as_arrays(corpus)),
        "textbook": lambda model, corpus: TextbookSampler(model.as_arrays(corpus)),
    },
    fastest=_fastest_sweep,
    oracle=lambda model, corpus: TopicOracle(model.as_arrays(corpus)),
    search=lambda model, corpus, seed, sweeps: searching(model.as_arrays(corpus), seed, sweeps),
    em=lambda model, corpus: routine_for(model.as_arrays(corpus)),
    learnable=("alpha", "beta", "gamma"),
    gradient_cost=_gradient_cost,
)
