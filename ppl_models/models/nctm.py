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
from inference.topics.problem import Topics
from ppl_models import arguments
from ppl_models.arguments import Prior, spread
from ppl_models.data.corpus import Corpus
from ppl_models.distributions import CategoricalGiven
from ppl_models.models import ctm
from ppl_models.models.topic_base import (
    TopicModel,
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
    """The topics' relevances, averaged over the corpus's tags."""
    tags = np.bincount(corpus.tag_tokens.doc, minlength=len(corpus)) + 1e-9
    return ((tags / tags.sum() @ values["doc_topic"]) * values["topic_relevance"]).sum(-1)


def noise_odds(model: "NCTM", corpus: Corpus) -> Callable[[Arrays], Arrays]:
    """P(r = 0): the likelihood is linear in a tag's probabilities, so a gradient gives it."""
    tag, program = corpus.tag_tokens.id, model.marginal_program(corpus)

    def noise_share(p: dict[str, Array]) -> dict[str, Array]:
        relevant = p[model._relevance] * p["topic_tag"].T[tag]
        noise = (1 - p[model._relevance]) * p["noise_tag"][tag, None]
        given = functools.partial(log_likelihood, corpus, p["doc_topic"], p["topic_word"])
        return {"tag_noise": (noise * jax.grad(lambda g: given(g).sum())(relevant + noise)).sum(1)}

    example = {name: np.ones(site.shape) for name, site in stories.parameters(program).items()}
    return jit_with_constants(noise_share, example) if tag.size else lambda sites: {}


def story_values(model: "NCTM", corpus: Corpus, assignments: Arrays) -> tuple[Arrays, float]:
    """The sampler sums out a noise tag's y. Give it the topic of the document's first word."""
    if "r" in assignments:
        return assignments, 0.0
    z, y, word_doc = assignments["z"], assignments["y"], corpus.word_tokens.doc
    relevant, doc = y < model.n_topics, corpus.tag_tokens.doc
    if model.relevance_by_topic:  # where it keeps them
        return {"z": z, "y": y % model.n_topics, "r": relevant.astype(int)}, 0.0
    first = np.searchsorted(word_doc, np.arange(len(corpus))).clip(max=len(z) - 1)
    like_first = np.bincount(word_doc, z == z[first][word_doc], len(corpus))
    shares = like_first[doc[~relevant]] / corpus.lengths[doc[~relevant]]
    values = {"z": z, "y": np.where(relevant, y, z[first][doc]), "r": relevant.astype(int)}
    return values, float(np.log(shares).sum())


@dataclasses.dataclass(frozen=True)
class NCTM(TopicModel):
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
    """

    _: dataclasses.KW_ONLY
    eta: float = 1.0
    noise_gamma: Prior | None = None
    relevance_by_topic: bool = False

    def __post_init__(self) -> None:
        arguments.one_of("relevance_by_topic", self.relevance_by_topic, (False, True))
        bounds = {"least": arguments.SMALLEST_PRIOR, "most": arguments.LARGEST_PRIOR}
        arguments.number("eta", self.eta, **bounds)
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
        learnable=("alpha", "beta", "gamma", "noise_gamma"),
        # Mostly relevant, or topics may take the noise tags and leave the real ones to noise.
        start=lambda model, corpus, rng: {model._relevance: np.array(0.9)},
        story_values=story_values,
        latent_odds=noise_odds,
    )
    fit_type = TopicFit

    @property
    def schema(self) -> Schema:
        noise_tag = Variable(("tag",), prior="noise_gamma", else_prior="gamma")
        if not self.relevance_by_topic:
            return super().schema.with_variables(noise_tag=noise_tag, relevance=Variable((), "eta"))
        sources = "doc_topic", "topic_relevance"
        return super().schema.with_variables(
            noise_tag=noise_tag,
            topic_relevance=Variable(("topic",), prior="eta"),
            relevance=Variable((), derived_from=sources, derive=overall_relevance),
        )

    def as_arrays(self, corpus: Corpus) -> Topics:
        arrays = super().as_arrays(corpus)
        priors = {**arrays.priors, "eta": self.eta, "noise_gamma": self._noise_gamma}
        return arrays._replace(priors=priors, by_topic=self.relevance_by_topic)

    @property
    def _relevance(self) -> str:
        return "topic_relevance" if self.relevance_by_topic else "relevance"

    @property
    def _noise_gamma(self) -> Prior:
        return self.gamma if self.noise_gamma is None else self.noise_gamma
