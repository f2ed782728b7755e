"""The generative experts: naive Bayes, and mixtures fitted by the kernels of `mixture/em.py`."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from inference.backend.compiling import bucket, compiled
from inference.backend.sparse_rows import CSR, SparseRows, sparse_rows
from inference.classifying.features import Features, Floats, Integers, one_hot
from inference.classifying.progress import Stage
from inference.dirichlet import modes
from inference.mixture import em, naive_bayes
from inference.mixture.leave_one_out import by_label, log_words
from inference.mixture.problem import UNLABELED, Mixture, Parameters, Priors

# A word's pseudo-count is proportional to its frequency to this power. A component with little
# data then resembles the corpus, where uniform smoothing would let the largest absorb everything.
FREQUENCY_POWER = 0.85
NAIVE_BAYES_SCALE = 5.0  # naive Bayes sees the damped counts times this
MAX_CATCH_ALL_COMPONENTS = 40
TOLERANCE = 1e-3  # EM stops when no responsibility changes by more than this
SINKHORN_STEPS = 2  # in each E-step that balances the components

# Arrays are padded to at least these sizes, so that all small corpora share compiled code.
MIN_PADDED_LENGTH = 1024  # documents, or words
MIN_PADDED_ENTRIES = 4096  # of a sparse matrix
COMPONENT_MULTIPLE = 4  # the number of components is padded to a multiple of this


class Components(NamedTuple):
    """A mixture of multinomials, in which each component belongs to one class."""

    label: Integers  # (J,): each component's class
    log_weight: Floats  # (J,)
    log_word: Floats  # (V, J)

    def log_joint(self, features: Features) -> Floats:
        """log P(component, document), as (D, J)."""
        return self.log_weight + features.damped @ self.log_word

    def scores(self, features: Features) -> Floats:
        """log P(class | document), as (D, C)."""
        return by_label(self.log_joint(features), self.label)


def fit_naive_bayes(labeled: Features, labels: Integers) -> Components:
    """Fit add-one naive Bayes to the damped counts times `NAIVE_BAYES_SCALE`."""
    classes = np.arange(labels.max() + 1)
    mixture = Mixture(NAIVE_BAYES_SCALE * labeled.damped, labels, classes, Priors(1, 1, 1))
    class_weight, _, class_word = naive_bayes.estimate(mixture, one_hot(labels, len(classes)))
    # The scale goes into the result, so that it takes the same features as the other mixtures.
    log_word = NAIVE_BAYES_SCALE * np.ascontiguousarray(np.log(class_word).T)
    return Components(classes, np.log(class_weight), log_word)


class EMSettings(NamedTuple):
    """The ways in which the classifier's two runs of EM differ."""

    learn_weights: bool  # whether the components' weights are learned, or stay equal
    balance: bool  # whether each E-step moves toward as many documents in every component
    inverse_temperature: float  # of the E-step; below 1 it softens the responsibilities


class EMResult(NamedTuple):
    """The state in which a run of EM ended."""

    settings: EMSettings
    component_class: Integers  # (J,)
    pseudo_counts: Floats  # (V,), the same in each component
    responsibilities: Floats  # (D, J)
    word_counts: Floats  # (J, V), expected under those responsibilities
    iterations: int

    @property
    def sizes(self) -> Floats:
        """The components' weights before they are normalized: one more than their documents."""
        if self.settings.learn_weights:
            return 1 + self.responsibilities.sum(axis=0)
        return np.ones(len(self.component_class))

    def mixture(self) -> Components:
        """The fitted mixture, which scores new documents."""
        smoothed = self.word_counts + self.pseudo_counts
        log_word = np.log(smoothed / smoothed.sum(axis=1, keepdims=True))
        log_weight = np.log(self.sizes / self.sizes.sum())
        return Components(self.component_class, log_weight, np.ascontiguousarray(log_word.T))

    def leave_one_out_scores(self, features: Features, rows: Integers) -> Floats:
        """log P(class | document) of these training documents, each without its own counts.

        With its counts left in, a document would support whichever class it was first given.
        """
        own = self.responsibilities[rows]
        sizes = self.sizes - own if self.settings.learn_weights else self.sizes
        of_words = log_words(features.damped[rows], own, self.word_counts, self.pseudo_counts)
        return by_label(np.log(sizes) + of_words, self.component_class)


def starting_point(
    labels: Integers, guesses: Floats, catch_all: int | None
) -> tuple[Integers, Floats]:
    """Each component's class, and the (D, J) responsibilities from which EM starts.

    A class has one component, but the class `catch_all` has one for each of its labeled documents,
    up to a limit. A labeled document starts wholly in one component. An unlabeled one starts from
    its (D, C) `guesses`, with each class's probability divided evenly among its components.
    """
    component_class = np.arange(labels.max() + 1)
    doc_component = labels.copy()
    if catch_all is not None:
        rows = np.flatnonzero(labels == catch_all)
        n_components = min(len(rows), MAX_CATCH_ALL_COMPONENTS)
        component_class = np.append(component_class, np.full(n_components - 1, catch_all))
        # Past the limit, the documents take the components in turn.
        doc_component[rows] = np.resize(np.flatnonzero(component_class == catch_all), len(rows))
    given = np.equal.outer(doc_component, np.arange(len(component_class)))
    guessed = guesses[:, component_class] / np.bincount(component_class)[component_class]
    return component_class, np.where(labels[:, None] == UNLABELED, guessed, given)


class EMRunner:
    """Runs EM on one set of documents, as often as needed and under any labels.

    The arrays are padded, so that similar sizes share compiled code. The padding is documents with
    no responsibility, words with no pseudo-count and components with no weight, none of which
    changes the rest.
    """

    def __init__(self, damped: CSR, smoothing: float, max_iter: int) -> None:
        self.max_iter = max_iter
        self.n_docs, self.n_words = damped.shape
        self.padded_docs = bucket(max(self.n_docs, MIN_PADDED_LENGTH))
        self.padded_words = bucket(max(self.n_words, MIN_PADDED_LENGTH))
        # The components share these equally, so each gets `smoothing` times an average one's words.
        frequency = np.asarray(damped.sum(axis=0)).ravel()
        flattened = frequency**FREQUENCY_POWER
        self.total_pseudo_counts = smoothing * frequency.sum() * flattened / flattened.sum()
        with jax.enable_x64(True):
            self.by_document = _padded_rows(damped, self.padded_docs)
            self.by_word = _padded_rows(damped.T.tocsr(), self.padded_words)

    def run(
        self,
        labels: Integers,
        component_class: Integers,
        responsibilities: Floats,
        settings: EMSettings,
        stage: Stage,
    ) -> EMResult:
        """Run EM from these responsibilities. It advances the stage by `max_iter` steps in all."""
        stage.raise_if_stopped()
        n_components = len(component_class)
        padded_components = n_components + -n_components % COMPONENT_MULTIPLE
        pseudo_counts = self.total_pseudo_counts / n_components
        with jax.enable_x64(True):
            padded_labels = _padded(labels.astype(np.int64), self.padded_docs, fill=UNLABELED)
            priors = Priors(
                alpha=0,
                beta=_padded(pseudo_counts, self.padded_words),
                gamma=_padded(np.ones(n_components), padded_components),
            )
            step = partial(
                compiled(iterate),
                em.Documents(self.by_document, self.by_word, padded_labels),
                _padded(np.ones(self.n_docs), self.padded_docs),
                _padded(component_class, padded_components),
                priors,
                settings,
            )
            current = _padded(responsibilities, self.padded_docs, padded_components)
            word_counts, improved, change = step(current)
            iterations = 0
            while iterations < self.max_iter:
                # Reading the change waits for the step, which JAX runs in the background.
                has_settled = not float(change) > TOLERANCE
                if has_settled and iterations > 0:
                    break
                stage.advance()
                current = improved
                word_counts, improved, change = step(current)
                iterations += 1
        stage.advance(self.max_iter - iterations)
        return EMResult(
            settings=settings,
            component_class=component_class,
            pseudo_counts=pseudo_counts,
            responsibilities=np.asarray(current)[: self.n_docs, :n_components],
            word_counts=np.asarray(word_counts)[:n_components, : self.n_words],
            iterations=iterations,
        )


def iterate(
    documents: em.Documents,
    is_real: Array,
    component_class: Array,
    priors: Priors,
    settings: EMSettings,
    responsibilities: Array,
) -> tuple[Array, Array, Array]:
    """Take an M-step and an E-step. `is_real` is 1 for a document and 0 for padding.

    It returns the expected word counts, the next responsibilities, and their largest change.
    The settings are traced, so that both runs of EM share one compiled function.
    """
    n_components = len(component_class)
    counts = em.tally(documents, component_class, responsibilities, n_components)
    parameters = Parameters(
        label_weight=jnp.ones(n_components),  # so that components compete across classes too
        subtopic_weight=modes.mode(settings.learn_weights * counts.subtopic_weight, priors.gamma),
        subtopic_word=modes.mode(counts.subtopic_word, priors.beta),
    )
    log_joint = em.log_joint(documents, component_class, parameters)
    improved, _ = em.posterior(settings.inverse_temperature * log_joint)
    # Sinkhorn's algorithm normalizes the columns and the rows in turn.
    for _ in range(SINKHORN_STEPS):
        improved /= jnp.where(settings.balance, jnp.maximum(is_real @ improved, 1), 1)
        improved /= improved.sum(axis=1, keepdims=True)
    improved *= is_real[:, None]
    return counts.subtopic_word, improved, jnp.abs(improved - responsibilities).max()


def _padded(values: np.ndarray, *shape: int, fill: int = 0) -> Array:
    """The values on JAX's device, with each axis filled up at its end to the given shape."""
    extra = [(0, wanted - size) for wanted, size in zip(shape, values.shape, strict=True)]
    return jax.device_put(np.pad(values, extra, constant_values=fill))


def _padded_rows(matrix: CSR, n_rows: int) -> SparseRows:
    """A sparse matrix on JAX's device, with empty rows and unused entries added."""
    start, column, value = map(np.asarray, sparse_rows(matrix))
    n_entries = bucket(max(len(value), MIN_PADDED_ENTRIES))
    return SparseRows(
        _padded(start, n_rows + 1, fill=start[-1]),
        _padded(column, n_entries),
        _padded(value, n_entries),
    )
