"""The generative experts: naive Bayes, and mixtures fitted by the kernels of `mixture/em.py`."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from inference.backend.compiling import bucket, compiled
from inference.backend.sparse_rows import CSR, SparseRows, sparse_rows
from inference.classifying.features import Features, Floats, Integers
from inference.dirichlet import modes
from inference.mixture import em, naive_bayes
from inference.mixture.leave_one_out import by_label, log_words
from inference.mixture.problem import UNLABELED, Mixture, Parameters, Priors

FREQUENCY_POWER = 0.85
SUPERVISED_SCALE = 5.0
MOST_CATCH_ALL_COMPONENTS = 40
SETTLED = 1e-3  # EM stops when no responsibility moves further


class Components(NamedTuple):
    """A mixture of multinomials. Each component belongs to one label."""

    label: Integers  # (J,)
    log_weight: Floats  # (J,)
    log_word: Floats  # (V, J)

    def log_joint(self, rows: Features) -> Floats:
        return self.log_weight + rows.damped @ self.log_word

    def scores(self, rows: Features) -> Floats:
        """log P(label | document)."""
        return by_label(self.log_joint(rows), self.label)


def supervised(labeled: Features, labels: Integers) -> Components:
    """Add-one naive Bayes on the features times `SUPERVISED_SCALE`."""
    classes = np.arange(labels.max() + 1)
    mixture = Mixture(SUPERVISED_SCALE * labeled.damped, labels, classes, Priors(1, 1, 1))
    weight, _, word = naive_bayes.estimate(mixture, np.equal.outer(labels, classes).astype(float))
    log_word = SUPERVISED_SCALE * np.ascontiguousarray(np.log(word).T)  # for unscaled features
    return Components(classes, np.log(weight), log_word)


class Manner(NamedTuple):
    """How a run of EM goes."""

    learn: bool  # the components' weights, which are otherwise equal
    balance: bool  # give every component as many documents
    sharpness: float  # an inverse temperature


class Run(NamedTuple):
    """Where EM ended."""

    manner: Manner
    owner: Integers  # each component's label
    prior: Floats  # (V,)
    shares: Floats  # (D, J)
    word_counts: Floats  # (J, V)
    iterations: int

    @property
    def sizes(self) -> Floats:
        return 1 + self.manner.learn * self.shares.sum(axis=0)

    @property
    def model(self) -> Components:
        smoothed = self.word_counts + self.prior
        log_word = np.ascontiguousarray(np.log(smoothed / smoothed.sum(axis=1, keepdims=True)).T)
        return Components(self.owner, np.log(self.sizes / self.sizes.sum()), log_word)

    def left_out(self, features: Features, rows: Integers) -> Floats:
        """log P(label) of these documents, which would otherwise vouch for their first guesses."""
        own = self.shares[rows]
        words = log_words(features.damped[rows], own, self.word_counts, self.prior)
        return by_label(np.log(self.sizes - self.manner.learn * own) + words, self.owner)


def start(labels: Integers, guesses: Floats, catch_all: int | None) -> tuple[Integers, Floats]:
    """Each component's label, and (D, J) shares: one component for a labeled document."""
    owner, component = np.arange(labels.max() + 1), labels.copy()
    if catch_all is not None:
        rows = np.flatnonzero(labels == catch_all)
        n_components = min(len(rows), MOST_CATCH_ALL_COMPONENTS)
        owner = np.append(owner, np.full(n_components - 1, catch_all))
        component[rows] = np.resize(np.flatnonzero(owner == catch_all), len(rows))
    given = np.equal.outer(component, np.arange(len(owner)))
    spread = guesses[:, owner] / np.bincount(owner)[owner]
    return owner, np.where(labels[:, None] == UNLABELED, spread, given)


class Learner:
    """Runs EM on one set of documents, under any labels.

    Similar sizes share compiled code. The padding is documents with no share, words with no
    pseudo-count and components with no weight, none of which changes the rest.
    """

    def __init__(self, damped: CSR, smoothing: float, max_iter: int) -> None:
        self.max_iter, self.shape = max_iter, damped.shape
        self.rows, self.columns = (bucket(max(size, 1024)) for size in damped.shape)
        # A share of an average component's words, spread almost as in the corpus.
        frequency = np.asarray(damped.sum(axis=0)).ravel()
        flattened = frequency**FREQUENCY_POWER
        self.pseudo_counts = smoothing * frequency.sum() * flattened / flattened.sum()
        with jax.enable_x64(True):
            self.by_document = _padded_rows(damped, self.rows)
            self.by_word = _padded_rows(damped.T.tocsr(), self.columns)

    def run(self, labels: Integers, owner: Integers, shares: Floats, manner: Manner) -> Run:
        (n_docs, n_words), size = self.shape, len(owner)
        prior, width = self.pseudo_counts / size, -(-size // 4) * 4
        with jax.enable_x64(True):
            known = _padded(labels.astype(np.int64), self.rows, fill=UNLABELED)
            step = partial(
                compiled(iterate),
                em.Documents(self.by_document, self.by_word, known),
                _padded(np.ones(n_docs), self.rows),
                _padded(owner, width),
                Priors(0, _padded(prior, self.columns), _padded(np.ones(size), width)),
                manner,
            )
            current = _padded(shares, self.rows, width)
            word_counts, improved, moved = step(current)
            iterations = 0
            while iterations < self.max_iter and (iterations == 0 or float(moved) > SETTLED):
                current, iterations = improved, iterations + 1
                word_counts, improved, moved = step(current)
        found = np.asarray(current)[:n_docs, :size], np.asarray(word_counts)[:size, :n_words]
        return Run(manner, owner, prior, *found, iterations)


def iterate(
    documents: em.Documents,
    real: Array,
    owner: Array,
    priors: Priors,
    manner: Manner,
    shares: Array,
) -> tuple[Array, Array, Array]:
    """An M-step and an E-step: the word counts, the next shares, and the largest change."""
    counts = em.tally(documents, owner, shares, len(owner))
    parameters = Parameters(
        label_weight=jnp.ones(len(owner)),  # components compete across labels too
        subtopic_weight=modes.mode(manner.learn * counts.subtopic_weight, priors.gamma),
        subtopic_word=modes.mode(counts.subtopic_word, priors.beta),
    )
    improved, _ = em.posterior(manner.sharpness * em.log_joint(documents, owner, parameters))
    for _ in range(2):  # of Sinkhorn's steps
        improved /= jnp.where(manner.balance, jnp.maximum(real @ improved, 1), 1)
        improved /= improved.sum(axis=1, keepdims=True)
    improved *= real[:, None]
    return counts.subtopic_word, improved, jnp.abs(improved - shares).max()


def _padded(values: np.ndarray, *shape: int, fill: int = 0) -> Array:
    extra = [(0, size - now) for size, now in zip(shape, values.shape, strict=True)]
    return jax.device_put(np.pad(values, extra, constant_values=fill))


def _padded_rows(matrix: CSR, n_rows: int) -> SparseRows:
    start, column, value = map(np.asarray, sparse_rows(matrix))
    size = bucket(max(len(value), 4096))
    return SparseRows(
        _padded(start, n_rows + 1, fill=start[-1]), _padded(column, size), _padded(value, size)
    )
