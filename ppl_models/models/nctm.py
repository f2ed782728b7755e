"""The noisy correspondence topic model: some tags have nothing to do with the words."""

import dataclasses
import functools
from collections.abc import Callable
from contextlib import nullcontext

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from inference.contracts import Arrays
from inference.programs import stories
from inference.programs.tracing import Program, jit_with_constants
from inference.textbook import nctm as listing
from inference.textbook import nctm_by_topic as listing_by_topic
from inference.topics.problem import Topics
from ppl_models import arguments
from ppl_models.arguments import Prior, spread
from ppl_models.data.corpus import Corpus
from ppl_models.display.story import Story, source_of
from ppl_models.distributions import CategoricalGiven
from ppl_models.models import ctm
from ppl_models.models.topic_base import (
    TaggedTopicModel,
    log_likelihood,
    require_few_tags,
    topic_routines,
    topic_shares,
)
from ppl_models.results.topics import TopicFit
from ppl_models.schema import Schema, Variable


def noise_priors(model: "NCTM", corpus: Corpus) -> tuple[Array, Array | None]:
    gamma = spread("noise_gamma", model._noise_gamma, len(corpus.tag_vocabulary), "tags")
    with numpyro.plate("topics", model.n_topics) if model.relevance_by_topic else nullcontext():
        relevance = numpyro.sample(model._relevance, dist.Beta(model.eta, model.eta))
    noise_tag = numpyro.sample("noise_tag", dist.Dirichlet(gamma)) if gamma.size else None
    return jnp.asarray(relevance), noise_tag


def story(model: "NCTM", corpus: Corpus) -> None:
    words, tags = corpus.word_tokens, corpus.tag_tokens
    doc_topic, topic_word, topic_tag = ctm.priors(model, corpus)
    relevance, noise_tag = noise_priors(model, corpus)
    with numpyro.plate("word_tokens", len(words.id)):
        z = numpyro.sample("z", CategoricalGiven(doc_topic, words.doc))
        numpyro.sample("word", CategoricalGiven(topic_word, z), obs=words.id)
    if topic_tag is not None and noise_tag is not None and len(tags.id):
        shares = topic_shares(corpus, z, model.n_topics)
        source_tag = jnp.vstack([topic_tag, noise_tag])  # noise is one source more
        with numpyro.plate("tag_tokens", len(tags.id)):
            y = numpyro.sample("y", CategoricalGiven(shares, tags.doc))
            r = numpyro.sample("r", dist.Bernoulli(relevance[y] if relevance.ndim else relevance))
            source = jnp.where(r, y, model.n_topics)
            numpyro.sample("tag", CategoricalGiven(source_tag, source), obs=tags.id)


def summed_out(model: "NCTM", corpus: Corpus) -> None:
    doc_topic, topic_word, topic_tag = ctm.priors(model, corpus)
    relevance, noise_tag = noise_priors(model, corpus)
    tag_given_topic = None
    if topic_tag is not None and noise_tag is not None:
        either = relevance * topic_tag.T + (1 - relevance) * noise_tag[:, None]
        tag_given_topic = either[corpus.tag_tokens.id]
    numpyro.factor("documents", log_likelihood(corpus, doc_topic, topic_word, tag_given_topic))


def overall_relevance(values: Arrays, corpus: Corpus) -> np.ndarray:
    """Average the topics' relevances, each weighted by its expected share of the corpus's tags."""
    # The small addition avoids 0 / 0 in a corpus without tags.
    tags_per_doc = np.bincount(corpus.tag_tokens.doc, minlength=len(corpus)) + 1e-9
    topic_weight = tags_per_doc / tags_per_doc.sum() @ values["doc_topic"]
    return (topic_weight * values["topic_relevance"]).sum(-1)


def noise_probabilities(model: "NCTM", corpus: Corpus) -> Callable[[Arrays], Arrays]:
    """Compile a function from one draw of the parameters to P(r = 0) for each tag occurrence.

    The likelihood is linear in a tag's probabilities under the topics, and each of those is a
    relevant part plus a noise part. So the noise's share of the likelihood is the noise part times
    the gradient of the log likelihood.
    """
    tag = corpus.tag_tokens.id
    program = model.marginal_program(corpus)

    def noise_share(draw: dict[str, Array]) -> dict[str, Array]:
        def total_log_likelihood(tag_given_topic: Array) -> Array:
            doc_topic, topic_word = draw["doc_topic"], draw["topic_word"]
            return log_likelihood(corpus, doc_topic, topic_word, tag_given_topic).sum()

        relevant = draw[model._relevance] * draw["topic_tag"].T[tag]
        noise = (1 - draw[model._relevance]) * draw["noise_tag"][tag, None]
        gradient = jax.grad(total_log_likelihood)(relevant + noise)
        return {"tag_noise": (noise * gradient).sum(1)}

    example = {name: np.ones(site.shape) for name, site in stories.parameters(program).items()}
    if not tag.size:
        return lambda draw: {}
    return jit_with_constants(noise_share, example)


def story_values(model: "NCTM", corpus: Corpus, assignments: Arrays) -> tuple[Arrays, float]:
    """Convert a sampler's assignments to the story's z, y and r, with the log density that adds.

    The samplers have no r: they mark a noise tag by `y >= n_topics`. With `relevance_by_topic`,
    such a y is `n_topics` plus the tag's topic. Otherwise that topic is summed out, but the story
    needs one, so the tag is given the topic of its document's first word.
    """
    if "r" in assignments:
        return assignments, 0.0
    z, y = assignments["z"], assignments["y"]
    is_relevant = y < model.n_topics
    r = is_relevant.astype(int)
    if model.relevance_by_topic:
        return {"z": z, "y": y % model.n_topics, "r": r}, 0.0

    word_doc, tag_doc = corpus.word_tokens.doc, corpus.tag_tokens.doc
    first_word = np.searchsorted(word_doc, np.arange(len(corpus))).clip(max=len(z) - 1)
    first_topic = z[first_word]
    y = np.where(is_relevant, y, first_topic[tag_doc])

    # The story gives each of those choices the share of the document's words in that topic.
    words_in_first_topic = np.bincount(word_doc, z == first_topic[word_doc], len(corpus))
    noise_doc = tag_doc[~is_relevant]
    shares = words_in_first_topic[noise_doc] / corpus.lengths[noise_doc]
    return {"z": z, "y": y, "r": r}, float(np.log(shares).sum())


def mostly_relevant(model: "NCTM", corpus: Corpus, rng: np.random.Generator) -> Arrays:
    """Start NUTS and SVI at a high relevance.

    From a low one, the topics may take the noise tags and leave the real tags to the noise.
    """
    return {model._relevance: np.array(0.9)}


@dataclasses.dataclass(frozen=True)
class NCTM(TaggedTopicModel):
    """CTM in which a tag may be noise, such as "toread", drawn without regard to the words.

    A document mixes topics, and each word comes from one of them. For each tag, toss a coin. On
    heads it comes from the topic of a random word; on tails, from noise that all documents share.

        topic_word[k] ~ Dirichlet(beta)
        topic_tag[k] ~ Dirichlet(gamma)
        noise_tag ~ Dirichlet(gamma)
        relevance ~ Beta(eta, eta)
        doc_topic[d] ~ Dirichlet(alpha)
        z[d, n] ~ Categorical(doc_topic[d])
        word[d, n] ~ Categorical(topic_word[z[d, n]])
        y[d, m] ~ Categorical(the share of d's words in each topic)
        r[d, m] ~ Bernoulli(relevance)
        tag[d, m] ~ Categorical(topic_tag[y[d, m]] if r[d, m] else noise_tag)

    `noise_gamma` gives `noise_tag` a prior of its own. `relevance_by_topic=True` gives each topic
    a `topic_relevance`, so that a topic of generic words need not pass noise tags off as its own;
    `relevance` is then their average over the corpus's tags.

    After Iwata, Yamada and Ueda (2009).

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
    eta : float, default=1.0
        Both parameters of the Beta prior on `relevance`, the probability that a tag comes from a
        topic and is not noise. At 1 the prior is uniform.
    noise_gamma : float or sequence of float, optional
        The concentration of the noise's tag probabilities: one number, or one for each tag. By
        default it is `gamma`.
    relevance_by_topic : bool, default=False
        Whether each topic has a relevance of its own, in place of one for the whole corpus.

    References
    ----------
    Iwata, Yamada and Ueda (2009). Modeling social annotation data with content relevance using a
    topic model. *NIPS*.

    Examples
    --------
    >>> from ppl_models import NCTM, datasets
    >>> fit = NCTM(4).fit(datasets.bookmarks(), method="em", progress=False)
    >>> fit.mean("noise_tag").dims
    ('tag',)
    >>> 0 < fit.mean("relevance").item() < 1
    True
    """

    _: dataclasses.KW_ONLY
    eta: float = 1.0
    noise_gamma: Prior | None = None
    relevance_by_topic: bool = False

    def __post_init__(self) -> None:
        arguments.one_of("relevance_by_topic", self.relevance_by_topic, (False, True))
        arguments.number(
            "eta", self.eta, least=arguments.SMALLEST_PRIOR, most=arguments.LARGEST_PRIOR
        )
        super().__post_init__()

    def program(self, corpus: Corpus) -> Program:
        self.check_corpus(corpus)
        return functools.partial(story, self, corpus)

    def marginal_program(self, corpus: Corpus) -> Program:
        self.check_corpus(corpus)
        require_few_tags(corpus)
        return functools.partial(summed_out, self, corpus)

    routines = topic_routines(
        program,
        marginal_program,
        textbook=(listing,),
        learnable=("alpha", "beta", "gamma", "noise_gamma"),
        start=mostly_relevant,
        story_values=story_values,
        latent_odds=noise_probabilities,
    )
    fit_type = TopicFit

    @property
    def schema(self) -> Schema:
        noise_tag = Variable(("tag",), prior="noise_gamma", else_prior="gamma")
        if not self.relevance_by_topic:
            relevance = Variable((), prior="eta")
            return super().schema.with_variables(noise_tag=noise_tag, relevance=relevance)
        sources = ("doc_topic", "topic_relevance")
        return super().schema.with_variables(
            noise_tag=noise_tag,
            topic_relevance=Variable(("topic",), prior="eta"),
            relevance=Variable((), derived_from=sources, derive=overall_relevance),
        )

    def story(self, corpus: Corpus | None = None) -> Story:
        told = super().story(corpus)
        if not self.relevance_by_topic:
            return told
        equations = [
            line.replace("relevance ~", "topic_relevance[k] ~").replace(
                "Bernoulli(relevance)", "Bernoulli(topic_relevance[y[d, m]])"
            )
            for line in told.equations
        ]
        textbook = told.textbook.replace(source_of([listing]), source_of([listing_by_topic]))
        return dataclasses.replace(told, equations=equations, textbook=textbook)

    def as_arrays(self, corpus: Corpus) -> Topics:
        arrays = super().as_arrays(corpus)
        priors = {**arrays.priors, "eta": self.eta, "noise_gamma": self._noise_gamma}
        return arrays._replace(priors=priors, by_topic=self.relevance_by_topic)

    @property
    def _relevance(self) -> str:
        """The name of the sample site that holds the relevance."""
        return "topic_relevance" if self.relevance_by_topic else "relevance"

    @property
    def _noise_gamma(self) -> Prior:
        """The concentration of `noise_tag`, whether it was given or not."""
        return self.gamma if self.noise_gamma is None else self.noise_gamma
