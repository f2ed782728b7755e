"""What the two mixtures share. The multinomial mixture has one subtopic for each label."""

import contextlib
import functools
from collections.abc import Iterable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from scipy import special

from inference.contracts import Arrays, Routines
from inference.mixture import naive_bayes, textbook
from inference.mixture.em import MixtureEM
from inference.mixture.oracle import MixtureOracle
from inference.mixture.problem import UNLABELED, Mixture, Priors
from inference.mixture.sampler import ParallelSampler, SequentialSampler, TextbookSampler
from ppl_models import arguments
from ppl_models.arguments import Prior
from ppl_models.data.corpus import Corpus
from ppl_models.errors import Argument, InputError, Message
from ppl_models.models.base import Model
from ppl_models.posterior import mixtures
from ppl_models.problem import predictions_follow_story
from ppl_models.results.mixtures import MixtureFit
from ppl_models.schema import Variable


def observe_known_labels(label: Array, corpus: Corpus) -> None:
    """Pin `label` to the given one, in the documents that have one."""
    with numpyro.handlers.mask(mask=corpus.label_ids >= 0):
        numpyro.sample("known_label", dist.Delta(label), obs=corpus.label_ids)


def observe_documents(
    model: "MixtureModel", corpus: Corpus, log_weight: Array, component_word: Array
) -> None:
    """Observe each document's words and label, summed over the components that its label allows."""
    pairs = mixtures.weighted_counts(corpus, model.normalize_length).tocoo()
    labels = model.known_labels(corpus)[:, None]
    log_pairs = pairs.data[:, None] * jnp.log(component_word).T[pairs.col]
    log_words = jax.ops.segment_sum(log_pairs, pairs.row, len(corpus), indices_are_sorted=True)
    allowed = (labels < 0) | (labels == model.subtopic_label(corpus))
    numpyro.factor("documents", jax.nn.logsumexp(log_weight + log_words, axis=1, where=allowed))


def tempering(model: "MixtureModel", corpus: Corpus) -> contextlib.AbstractContextManager[None]:
    """Under `normalize_length`, the weight of each of the story's words."""
    if model.normalize_length is None:
        return contextlib.nullcontext()
    weights = mixtures.word_weights(corpus.lengths, model.normalize_length)
    return numpyro.handlers.scale(scale=weights[corpus.word_tokens.doc])


class MixtureModel(Model[MixtureFit]):
    """A model in which one component writes all of a document's words."""

    alpha: Prior
    beta: Prior
    normalize_length: float | None

    component: ClassVar[str]  # "label" or "subtopic"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.normalize_length is not None:
            arguments.number("normalize_length", self.normalize_length, least=1e-6)

    @property
    def clusters(self) -> int | None:
        """The number of labels, if they are nameless and the corpus's own are not read."""
        return getattr(self, "n_clusters", None)

    def n_labels(self, corpus: Corpus) -> int:
        return self.clusters or len(corpus.classes)

    def known_labels(self, corpus: Corpus) -> np.ndarray:
        return np.full(len(corpus), UNLABELED) if self.clusters else corpus.label_ids

    def subtopic_label(self, corpus: Corpus) -> np.ndarray:
        """The label of each component."""
        return np.arange(self.n_labels(corpus))

    def label_has(self, corpus: Corpus) -> np.ndarray:
        """Which label has which component."""
        return np.arange(self.n_labels(corpus))[:, None] == self.subtopic_label(corpus)

    def as_arrays(self, corpus: Corpus) -> Mixture:
        """What the hand-written routines are given."""
        counts = mixtures.weighted_counts(corpus, self.normalize_length)
        priors = Priors(self.alpha, self.beta, getattr(self, "gamma", 1.0))
        return Mixture(
            counts, self.known_labels(corpus), self.subtopic_label(corpus), priors, self.component
        )

    def check_sizes(self, corpus: Corpus) -> None:
        """All that the programs need, which can simulate a corpus with no labeled document."""
        if isinstance(corpus, Corpus) and corpus.counts.nnz and not self.n_labels(corpus):
            raise InputError(_NO_LABELS)
        super().check_corpus(corpus)

    def check_corpus(self, corpus: Corpus) -> list[str]:
        self.check_sizes(corpus)
        if self.clusters:
            return []
        if (corpus.label_ids < 0).all():
            raise InputError(_NO_LABELS)
        seen = set(corpus.label_ids.tolist())
        missing = [label for c, label in enumerate(corpus.classes) if c not in seen]
        message = f"No document is labeled {missing}, so nothing ties those classes to their names."
        return [message] if missing else []

    def label_probabilities(self, parameters: Iterable[str]) -> dict[str, Variable]:
        """The schema's entry for `doc_label`, unless a subclass has made its formula wrong."""
        if not predictions_follow_story(self):
            return {}
        axes, sources = ("doc", "label"), tuple(parameters)
        return {"doc_label": Variable(axes, derived_from=sources, derive=self.doc_label)}

    def doc_label(self, variables: Arrays, corpus: Corpus) -> np.ndarray:
        """P(label | words, parameters), and certain for a labeled document."""
        counts = mixtures.weighted_counts(corpus, self.normalize_length)
        labels = self.known_labels(corpus)[:, None]
        odds = special.softmax(mixtures.log_joint(variables, counts), axis=-1)
        known = labels == np.arange(self.n_labels(corpus))
        return np.where(labels >= 0, known, odds @ self.label_has(corpus).T)


def _log_likelihood(model: MixtureModel, corpus: Corpus, variables: Arrays) -> np.ndarray:
    """log P(words, and the label if it is known) of each document."""
    arrays = model.as_arrays(corpus)
    log_joint = mixtures.log_joint(variables, arrays.counts)
    return np.logaddexp.reduce(np.where(arrays.allowed, log_joint, -np.inf), axis=-1)


mixture_routines = functools.partial(
    Routines,
    sweeps={
        "sequential": lambda model, corpus: SequentialSampler(model.as_arrays(corpus)),
        "parallel": lambda model, corpus: ParallelSampler(model.as_arrays(corpus)),
        "textbook": lambda model, corpus: TextbookSampler(model.as_arrays(corpus)),
    },
    textbook=(textbook.log_rising, textbook.subtopic_given_rest, textbook.sweep),
    oracle=lambda model, corpus: MixtureOracle(model.as_arrays(corpus)),
    em=lambda model, corpus: MixtureEM(model.as_arrays(corpus)),
    start=lambda model, corpus, rng: naive_bayes.jittered(model.as_arrays(corpus), rng),
    log_likelihood=_log_likelihood,
    gradient_cost=lambda model, corpus: corpus.counts.nnz * len(model.subtopic_label(corpus)),
)

_NO_LABELS = Message(
    "a mixture needs at least one labeled document of each class, and this corpus has no labels; "
    "pass ",
    Argument("labels="),
    ", or find clusters with MultinomialMixture's ",
    Argument("n_clusters"),
)
