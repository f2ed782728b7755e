"""The scikit-learn classifier: two EM runs and naive Bayes, blended by leave-one-out.

There are D documents, V words, C labels and J components. EM runs on the kernels of
`em.py`. What comes out is NumPy arrays, and predicting needs no JAX.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy import optimize, sparse
from scipy.special import log_softmax

from inference.backend.compiling import bucket, compiled
from inference.backend.sparse_rows import CSR, SparseRows, sparse_rows
from inference.dirichlet import modes
from inference.mixture import em, naive_bayes
from inference.mixture.leave_one_out import by_label, log_words
from inference.mixture.problem import UNLABELED, Mixture, Parameters, Priors

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer]
# From a mask of training documents to their log P(label), each with its own counts left out.
HeldOut: TypeAlias = Callable[[NDArray[np.bool_]], Floats]

LONGEST_MEAN_LENGTH = 20.0
FREQUENCY_POWER = 0.85
SUPERVISED_SCALE = 5.0
MOST_CATCH_ALL_COMPONENTS = 40
USUAL_BLEND = np.array([0.5, 0.5, 0.3])  # of equal-weight EM, learned-weight EM and naive Bayes
SHARED_PENALTY = 0.05
SETTLED = 1e-6  # EM stops when no responsibility moves further


class Components(NamedTuple):
    """A mixture of multinomials. Each component belongs to one label."""

    label: Integers  # (J,)
    log_weight: Floats  # (J,)
    log_word: Floats  # (V, J)


class Member(NamedTuple):
    """A model of the blend, with what it says of training documents when each is left out."""

    model: Components
    held_out: HeldOut
    iterations: int = 0


class Classifier(NamedTuple):
    """All that predicting needs."""

    words: Integers  # the columns that training documents use; the others are skipped
    scale: float
    models: tuple[Components, ...]
    blend: Floats  # the weight of each model's log probabilities
    iterations: int


def fit(
    counts: CSR, labels: Integers, *, catch_all: int | None, smoothing: float, max_iter: int
) -> tuple[Classifier, HeldOut]:
    """`labels` holds -1 or 0 to C - 1, each of the latter at least once. Some count is positive."""
    words = np.flatnonzero(np.asarray(counts.sum(axis=0)).ravel())
    counts = counts[:, words]
    features = unit_rows(counts)
    # An entry below 1, as in TF-IDF, still stands for a word that occurred.
    n_tokens, n_docs = np.maximum(counts.data, 1).sum(), np.count_nonzero(np.diff(counts.indptr))
    scale = min(n_tokens, LONGEST_MEAN_LENGTH * n_docs) / features.sum()
    features = scale * features

    known = labels != UNLABELED
    supervised = _supervised(features, labels)
    owner, from_labels = _start(labels, catch_all)
    guesses = np.exp(_predict(supervised.model, features))[:, owner] / np.bincount(owner)[owner]
    from_guesses = np.where(known[:, None], from_labels, guesses)
    prior = pseudo_counts(features, len(owner), smoothing)
    # Equal weights suit classes of similar size, but let small classes eat into a large one.
    members = [
        _semi_supervised(features, labels, owner, prior, from_labels, max_iter, learn=False),
        _semi_supervised(features, labels, owner, prior, from_guesses, max_iter, learn=True),
        supervised,
    ]
    models, scorers, iterations = zip(*members, strict=True)

    def scores(rows: NDArray[np.bool_]) -> Floats:
        return np.stack([held_out(rows) for held_out in scorers], axis=-1)

    blend = blend_weights(scores(known), labels[known])
    classifier = Classifier(words, scale, models, blend, max(iterations))
    return classifier, lambda rows: log_softmax(scores(rows) @ blend, axis=1)


def log_probability(classifier: Classifier, counts: CSR) -> Floats:
    """log P(label | document), as (D, C): sum_m blend_m log P_m(label | document), normalized."""
    features = classifier.scale * unit_rows(counts[:, classifier.words])
    scores = np.stack([_predict(model, features) for model in classifier.models], axis=-1)
    return log_softmax(scores @ classifier.blend, axis=1)


def unit_rows(counts: CSR) -> sparse.csr_array:
    """log(1 + count), with each row that is not empty scaled to Euclidean length 1."""
    features = sparse.csr_array(counts).log1p()
    length = np.sqrt(features.power(2).sum(axis=1))
    features.data /= np.repeat(np.where(length > 0, length, 1), np.diff(features.indptr))
    return features


def pseudo_counts(features: CSR, n_components: int, smoothing: float) -> Floats:
    """The share `smoothing` of an average component's words, spread almost as in the corpus."""
    frequency = np.asarray(features.sum(axis=0)).ravel()
    flattened = frequency**FREQUENCY_POWER
    return smoothing * frequency.sum() / n_components * flattened / flattened.sum()


def blend_weights(held_out: Floats, labels: Integers) -> Floats:
    """The weights usual_m exp(u_m + g) that best predict the labels from (D, C, models) scores.

    Minimizes their cross-entropy + sum_m u_m^2 + 0.05 g^2: a few labels may change how sure the
    blend is, but it takes many to change which model it believes.
    """
    penalty, rows = np.append(np.ones_like(USUAL_BLEND), SHARED_PENALTY), np.arange(len(labels))

    def weights(point: Floats) -> Floats:
        return USUAL_BLEND * np.exp(point[:-1] + point[-1])

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        log_p = log_softmax(held_out @ weights(point), axis=1)
        excess = np.einsum("dc,dcm->m", np.exp(log_p), held_out) - held_out[rows, labels].sum(0)
        slope = excess * weights(point)
        loss = -log_p[rows, labels].sum() + penalty @ point**2
        return loss, np.append(slope, slope.sum()) + 2 * penalty * point

    start = np.zeros_like(penalty)
    best = optimize.minimize(loss_and_gradient, start, jac=True, bounds=[(-20, 20)] * len(start))
    return weights(best.x)


def _supervised(features: CSR, labels: Integers) -> Member:
    """Add-one naive Bayes on the labeled documents' features times `SUPERVISED_SCALE`."""
    features = features * SUPERVISED_SCALE
    classes, prior = np.arange(labels.max() + 1), np.ones(features.shape[1])
    shares = np.equal.outer(labels, classes).astype(float)
    word_counts, sizes = (features.T @ shares).T, shares.sum(axis=0) + 1

    def held_out(rows: NDArray[np.bool_]) -> Floats:
        words = log_words(features[rows], shares[rows], word_counts, prior)
        return log_softmax(np.log(sizes - shares[rows]) + words, axis=1)

    weight, _, word = naive_bayes.estimate(
        Mixture(features, labels, classes, Priors(1, 1, 1)), shares
    )
    log_word = SUPERVISED_SCALE * np.ascontiguousarray(np.log(word).T)  # for unscaled features
    return Member(Components(classes, np.log(weight), log_word), held_out)


def _semi_supervised(
    features: CSR,
    labels: Integers,
    owner: Integers,
    prior: Floats,
    start: Floats,
    max_iter: int,
    *,
    learn: bool,
) -> Member:
    """EM from the shares `start`, with component weights that are learned (add-one) or equal."""
    shares, word_counts, iterations = _em(features, labels, owner, prior, start, max_iter, learn)
    sizes = 1 + learn * shares.sum(axis=0)

    def held_out(rows: NDArray[np.bool_]) -> Floats:
        words = log_words(features[rows], shares[rows], word_counts, prior)
        return by_label(np.log(sizes - learn * shares[rows]) + words, owner)

    smoothed = word_counts + prior
    log_word = np.ascontiguousarray(np.log(smoothed / smoothed.sum(axis=1, keepdims=True)).T)
    model = Components(owner, np.log(sizes / sizes.sum()), log_word)
    return Member(model, held_out, iterations)


def _start(labels: Integers, catch_all: int | None) -> tuple[Integers, Floats]:
    """Each component's label, and (D, J) shares that put each labeled document in a component."""
    owner, component = np.arange(labels.max() + 1), labels.copy()
    if catch_all is not None:
        rows = np.flatnonzero(labels == catch_all)
        n_components = min(len(rows), MOST_CATCH_ALL_COMPONENTS)
        owner = np.append(owner, np.full(n_components - 1, catch_all))
        component[rows] = np.resize(np.flatnonzero(owner == catch_all), len(rows))
    return owner, np.equal.outer(component, np.arange(len(owner))).astype(float)


def _em(
    features: CSR,
    labels: Integers,
    owner: Integers,
    prior: Floats,
    shares: Floats,
    max_iter: int,
    learn: bool,
) -> tuple[Floats, Floats, int]:
    """The last responsibilities, their word counts, and the number of iterations.

    Similar sizes share compiled code. The padding is documents with no share, words with no
    pseudo-count and components with no weight, none of which changes the rest.
    """
    n_docs, n_words = features.shape
    rows, columns = bucket(max(n_docs, 1024)), bucket(max(n_words, 1024))
    width = -(-len(owner) // 4) * 4
    with jax.enable_x64(True):
        documents = em.Documents(
            _padded_rows(features, rows),
            _padded_rows(features.T.tocsr(), columns),
            _padded(labels.astype(np.int64), rows, fill=UNLABELED),
        )
        real = _padded(np.ones(n_docs), rows)
        priors = Priors(0, _padded(prior, columns), _padded(np.ones(len(owner)), width))
        step = partial(compiled(_iterate), documents, real, _padded(owner, width), priors, learn)
        current = _padded(shares, rows, width)
        word_counts, improved, moved = step(current)
        iterations = 0
        while iterations < max_iter and (iterations == 0 or float(moved) > SETTLED):
            current, iterations = improved, iterations + 1
            word_counts, improved, moved = step(current)
        return (
            np.asarray(current)[:n_docs, : len(owner)],
            np.asarray(word_counts)[: len(owner), :n_words],
            iterations,
        )


def _iterate(
    documents: em.Documents,
    real: Array,
    owner: Array,
    priors: Priors,
    learn: Array,
    shares: Array,
) -> tuple[Array, Array, Array]:
    """An M-step and an E-step: the word counts, the next shares, and the largest change."""
    counts = em.tally(documents, owner, shares, len(owner))
    parameters = Parameters(
        label_weight=jnp.ones(len(owner)),  # components compete across labels too
        subtopic_weight=modes.mode(learn * counts.subtopic_weight, priors.gamma),
        subtopic_word=modes.mode(counts.subtopic_word, priors.beta),
    )
    improved, _ = em.posterior(em.log_joint(documents, owner, parameters))
    improved *= real[:, None]
    return counts.subtopic_word, improved, jnp.abs(improved - shares).max()


def _padded(values: np.ndarray, *shape: int, fill: int = 0) -> Array:
    extra = [(0, size - now) for size, now in zip(shape, values.shape, strict=True)]
    return jnp.asarray(np.pad(values, extra, constant_values=fill))


def _padded_rows(matrix: CSR, n_rows: int) -> SparseRows:
    start, column, value = map(np.asarray, sparse_rows(matrix))
    size = bucket(max(len(value), 4096))
    return SparseRows(
        _padded(start, n_rows + 1, fill=start[-1]), _padded(column, size), _padded(value, size)
    )


def _predict(model: Components, features: CSR) -> Floats:
    return by_label(model.log_weight + features @ model.log_word, model.label)
