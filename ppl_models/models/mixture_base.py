"""The parts that `MultinomialMixture` and `SubtopicMixture` share.

A component is what generates all of a document's words: a subtopic, or in the multinomial mixture
a label. The shared code treats that model as the case of one subtopic for each label.
"""

import contextlib
import functools
import zlib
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
from inference.mixture import naive_bayes, predictive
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

# Where no document changes its component, a predictive density is the same at every draw, and ArviZ
# cannot fit a Pareto tail to equal values. Noise of up to this many nats tells them apart.
TIE_BREAKER = 1e-6

_NO_LABELS = Message(
    "a mixture needs at least one labeled document of each class, and this corpus has no labels; "
    "pass ",
    Argument("labels="),
    ", or find clusters with MultinomialMixture's ",
    Argument("n_clusters"),
)


def observe_known_labels(label: Array, corpus: Corpus) -> None:
    """Observe `label` in the documents that are labeled, and leave it free in the others."""
    with numpyro.handlers.mask(mask=corpus.label_ids >= 0):
        numpyro.sample("known_label", dist.Delta(label), obs=corpus.label_ids)


def observe_documents(
    model: "MixtureModel", corpus: Corpus, log_weight: Array, component_word: Array
) -> None:
    """Observe each document's words and label, summed over the components that its label allows."""
    counts = mixtures.weighted_counts(corpus, model.normalize_length).tocoo()
    labels = model.known_labels(corpus)[:, None]
    # There is a row for each nonzero count, and the rows of a document are then added up.
    log_terms = counts.data[:, None] * jnp.log(component_word).T[counts.col]
    log_words = jax.ops.segment_sum(log_terms, counts.row, len(corpus), indices_are_sorted=True)
    allowed = (labels < 0) | (labels == model.subtopic_label(corpus))
    numpyro.factor("documents", jax.nn.logsumexp(log_weight + log_words, axis=1, where=allowed))


def tempering(model: "MixtureModel", corpus: Corpus) -> contextlib.AbstractContextManager[None]:
    """A context that scales each word's log probability, if the model has a `normalize_length`."""
    if model.normalize_length is None:
        return contextlib.nullcontext()
    weights = mixtures.word_weights(corpus.lengths, model.normalize_length)
    return numpyro.handlers.scale(scale=weights[corpus.word_tokens.doc])


class MixtureModel(Model[MixtureFit]):
    """A model in which one component generates all of a document's words."""

    alpha: Prior
    beta: Prior
    normalize_length: float | None

    component: ClassVar[str]  # The name of the components' site: "label" or "subtopic".

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.normalize_length is not None:
            arguments.number("normalize_length", self.normalize_length, least=1e-6)

    @property
    def clusters(self) -> int | None:
        """The model's `n_clusters`, or None if it reads the corpus's labels."""
        return getattr(self, "n_clusters", None)

    def n_labels(self, corpus: Corpus) -> int:
        """Count the labels.

        Parameters
        ----------
        corpus : Corpus
            The documents.

        Returns
        -------
        int
            The number of clusters, if the model finds clusters, or else of the corpus's classes.
        """
        return self.clusters or len(corpus.classes)

    def known_labels(self, corpus: Corpus) -> np.ndarray:
        """Give the labels that the model observes.

        Parameters
        ----------
        corpus : Corpus
            The documents.

        Returns
        -------
        numpy.ndarray of shape (documents,)
            Each document's label number, or -1 if it has none. When finding clusters, all are -1.
        """
        if self.clusters:
            return np.full(len(corpus), UNLABELED)
        return corpus.label_ids

    def subtopic_label(self, corpus: Corpus) -> np.ndarray:
        """Give the label that each component belongs to.

        Parameters
        ----------
        corpus : Corpus
            The documents.

        Returns
        -------
        numpy.ndarray of shape (components,)
            Label numbers, in ascending order.
        """
        return np.arange(self.n_labels(corpus))

    def label_has(self, corpus: Corpus) -> np.ndarray:
        """Tabulate which label has which component.

        Parameters
        ----------
        corpus : Corpus
            The documents.

        Returns
        -------
        numpy.ndarray of bool, of shape (labels, components)
            True where the component belongs to the label.
        """
        return np.arange(self.n_labels(corpus))[:, None] == self.subtopic_label(corpus)

    def as_arrays(self, corpus: Corpus) -> Mixture:
        """Convert the model and a corpus to the input of the Gibbs samplers and EM.

        Parameters
        ----------
        corpus : Corpus
            The documents.

        Returns
        -------
        inference.mixture.problem.Mixture
            The word counts, weighted by any `normalize_length`, with the labels and priors.
        """
        counts = mixtures.weighted_counts(corpus, self.normalize_length)
        priors = Priors(self.alpha, self.beta, getattr(self, "gamma", 1.0))
        return Mixture(
            counts, self.known_labels(corpus), self.subtopic_label(corpus), priors, self.component
        )

    def check_sizes(self, corpus: Corpus) -> None:
        """Refuse a corpus that the NumPyro programs cannot run on.

        This asks less than `check_corpus`, since a program can simulate a corpus in which no
        document is labeled.

        Parameters
        ----------
        corpus : Corpus
            The documents.

        Raises
        ------
        InputError
            If the corpus has no words, has no classes although the model needs them, or does not
            match the length of a vector of priors.
        """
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
        if not missing:
            return []
        return [f"No document is labeled {missing}, so nothing ties those classes to their names."]

    def label_probabilities(self, parameters: Iterable[str]) -> dict[str, Variable]:
        """Make the schema's entry for `doc_label`, each document's label probabilities.

        Parameters
        ----------
        parameters : iterable of str
            The names of the variables that it is derived from.

        Returns
        -------
        dict of str to Variable
            The one entry. It is left out if a subclass has replaced a program, since the formula
            may then be wrong.
        """
        if not predictions_follow_story(self):
            return {}
        variable = Variable(("doc", "label"), derived_from=tuple(parameters), derive=self.doc_label)
        return {"doc_label": variable}

    def doc_label(self, variables: Arrays, corpus: Corpus) -> np.ndarray:
        """Compute P(label | words, parameters) for each document.

        Parameters
        ----------
        variables : dict of str to numpy.ndarray
            The model's parameters by name. They may have leading axes, such as chain and draw.
        corpus : Corpus
            The documents.

        Returns
        -------
        numpy.ndarray of shape (..., documents, labels)
            The probabilities. A labeled document has its own label with probability 1.
        """
        counts = mixtures.weighted_counts(corpus, self.normalize_length)
        labels = self.known_labels(corpus)[:, None]
        doc_component = special.softmax(mixtures.log_joint(variables, counts), axis=-1)
        is_own_label = labels == np.arange(self.n_labels(corpus))
        return np.where(labels >= 0, is_own_label, doc_component @ self.label_has(corpus).T)


def _log_likelihood(model: MixtureModel, corpus: Corpus, variables: Arrays) -> np.ndarray:
    """Compute each document's collapsed predictive density at one draw of the parameters.

    A fit does not store the documents' components, so they are drawn given the parameters, which
    makes them a draw from the posterior too. The parameters seed this, so it is always the same.
    """
    rng = np.random.default_rng(zlib.crc32(variables["label_weight"].tobytes()))
    arrays = model.as_arrays(corpus)
    log_joint = np.where(arrays.allowed, mixtures.log_joint(variables, arrays.counts), -np.inf)
    # The argmax of log weights plus Gumbel noise is a draw in proportion to those weights.
    component = (log_joint + rng.gumbel(size=log_joint.shape)).argmax(1)
    return predictive.log_densities(arrays, component) + rng.uniform(0, TIE_BREAKER, len(corpus))


def _gradient_cost(model: MixtureModel, corpus: Corpus) -> int:
    """Estimate how many numbers a gradient of the summed-out program holds."""
    return corpus.counts.nnz * len(model.subtopic_label(corpus))


# Each mixture calls this with its own two programs to make its `Routines`.
mixture_routines = functools.partial(
    Routines,
    sweeps={
        "sequential": lambda model, corpus: SequentialSampler(model.as_arrays(corpus)),
        "parallel": lambda model, corpus: ParallelSampler(model.as_arrays(corpus)),
        "textbook": lambda model, corpus: TextbookSampler(model.as_arrays(corpus)),
    },
    oracle=lambda model, corpus: MixtureOracle(model.as_arrays(corpus)),
    em=lambda model, corpus: MixtureEM(model.as_arrays(corpus)),
    start=lambda model, corpus, rng: naive_bayes.jittered(model.as_arrays(corpus), rng),
    log_likelihood=_log_likelihood,
    gradient_cost=_gradient_cost,
)
