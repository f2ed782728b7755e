"""Collapsed Gibbs for both mixtures. The multinomial mixture has one subtopic for each label.

Letters name axes: c a label, j a subtopic, v a word. `d` counts documents and `n` words. Counts
may be fractional and their log factorials are large, so everything here is float64.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import sparse

from inference.backend import batching as blocks
from inference.backend import categorical
from inference.backend.compiling import bucket, compiled
from inference.backend.loops import INDEX, add, get, one_kernel, put, shift, when
from inference.contracts import checked_index, checked_values
from inference.dirichlet import collapsed as dirichlet
from inference.dirichlet.collapsed import entry, log_rising, total

SHORT_RUN = 4  # up to this many repeats of a word are multiplied out, which is cheaper than gammaln


class Documents(NamedTuple):
    """A sparse count matrix by rows, and the subtopics that each document's label allows."""

    starts: Array
    words: Array
    counts: Array
    lengths: Array
    allowed: Array


class Priors(NamedTuple):
    """`alpha` by label, `gamma` by subtopic, and the 0/1 matrix of which label has which."""

    alpha: Array
    beta: Array
    gamma: Array
    label_has: Array


class Tables(NamedTuple):
    """Documents in each subtopic, and words."""

    d_j: Array
    n_vj: Array
    n_j: Array


def log_repeats(start: Array, count: Array) -> Array:
    """log of start (start + 1) ... (start + count - 1): each use of a word favors the next."""

    def multiplied() -> Array:
        product = start
        for n in range(1, SHORT_RUN):
            product *= jnp.where(n < count, start + n, 1)
        return jnp.log(product)

    short = (count <= SHORT_RUN) & (count == jnp.floor(count))
    return lax.cond(short, multiplied, lambda: log_rising(start, count))


def subtopic_prior(priors: Priors, d_j: Array) -> Array:
    """(d_c + alpha) * (d_j + gamma) / (d_c + sum of c's gamma), where c is the label of j."""
    d_c = (priors.label_has * d_j).sum(1)
    per_label = (d_c + priors.alpha) / (d_c + (priors.label_has * priors.gamma).sum(1))
    return (priors.label_has * per_label[:, None]).sum(0) * (d_j + priors.gamma)


def document_conditional(
    docs: Documents, priors: Priors, tables: Tables, d: Array, old: Array
) -> Array:
    """P(subtopic of d = j | rest), with x the document's counts and N_d their sum.

    ∝ subtopic_prior * prod over v of rising(n_jv + beta, x_v) / rising(n_j + V beta, N_d)
    """
    own, length = lax.iota(INDEX, tables.d_j.size) == old, get(docs.lengths, d)

    def with_word(i: Array, log_weights: Array) -> Array:
        word, count = get(docs.words, i), get(docs.counts, i)
        n_jv = jnp.maximum(get(tables.n_vj, word) - own * count, 0)  # fractions leave rounding dust
        return log_weights + log_repeats(n_jv + entry(priors.beta, word), count)

    n_j = jnp.maximum(tables.n_j - own * length, 0)
    log_weights = jnp.log(subtopic_prior(priors, tables.d_j - own))
    log_weights -= log_rising(n_j + total(priors.beta, len(tables.n_vj)), length)
    log_weights = lax.fori_loop(
        get(docs.starts, d), get(docs.starts, d + 1), with_word, log_weights
    )
    return jax.nn.softmax(jnp.where(get(docs.allowed, d), log_weights, -jnp.inf))


def reassign(docs: Documents, tables: Tables, d: Array, old: Array, new: Array) -> Tables:
    """Move document d's counts from subtopic `old` to `new`."""

    def move_word(i: Array, n_vj: Array) -> Array:
        word, count = get(docs.words, i), get(docs.counts, i)
        return shift(shift(n_vj, word, old, -count), word, new, count)

    length = get(docs.lengths, d)
    return Tables(
        d_j=add(add(tables.d_j, old, -1), new, 1),
        n_vj=lax.fori_loop(get(docs.starts, d), get(docs.starts, d + 1), move_word, tables.n_vj),
        n_j=add(add(tables.n_j, old, -length), new, length),
    )


class State(NamedTuple):
    """Each document's subtopic, the tables that count them, and the odds it was drawn with."""

    subtopic: Array
    tables: Tables
    drawn_from: Array

    @property
    def assignments(self) -> dict[str, Array]:
        """The subtopic of each document."""
        return {"subtopic": self.subtopic}


class LabelState(State):
    """The state of a mixture whose subtopics are its labels."""

    @property
    def assignments(self) -> dict[str, Array]:
        """The label of each document."""
        return {"label": self.subtopic}


@compiled
def sweep(key: Array, docs: Documents, priors: Priors, state: State) -> State:
    """Draw the subtopic of every document that has a choice, in order."""
    uniforms = jax.random.uniform(key, state.subtopic.shape, jnp.float64)
    has_choice, size = docs.allowed.sum(1) > 1, docs.allowed.shape[1]

    def redraw(d: Array, state: State) -> State:
        old = get(state.subtopic, d)
        odds = document_conditional(docs, priors, state.tables, d, old)
        others = jnp.pad(
            odds * categorical.all_but(old, size), (0, categorical.padded(size) - size)
        )

        def move(state: State, new: Array) -> State:
            tables = reassign(docs, state.tables, d, old, new)
            return state._replace(subtopic=put(state.subtopic, d, new), tables=tables)

        state = state._replace(drawn_from=put(state.drawn_from, d, odds))
        uniform = get(uniforms, d)
        return categorical.draw(uniform, old, get(odds, old), others, move, state, size=size)

    def document(d: Array, state: State) -> State:
        return when(get(has_choice, d), lambda state: redraw(d, state), state)

    n_docs = INDEX(state.subtopic.size)
    return one_kernel(lambda state: lax.fori_loop(INDEX(0), n_docs, document, state), state)


@compiled
def log_joint(docs: Documents, doc_of: Array, priors: Priors, state: State) -> Array:
    """log P(words, labels, subtopics), with every parameter summed out."""
    d_j, n_vj, n_j = state.tables
    d_c = priors.label_has @ d_j
    labels = log_rising(priors.alpha, d_c).sum() - log_rising(priors.alpha.sum(), d_c.sum())
    subtopics = log_rising(priors.gamma, d_j).sum()
    subtopics -= log_rising(priors.label_has @ priors.gamma, d_c).sum()
    # A cell of n_vj is shared out among the counts in it, so that empty cells cost nothing.
    cell = n_vj[docs.words, state.subtopic[doc_of]]
    beta = priors.beta[docs.words] if priors.beta.ndim else priors.beta
    words = jnp.where(docs.counts > 0, docs.counts / cell * log_rising(beta, cell), 0).sum()
    return labels + subtopics + words - log_rising(total(priors.beta, len(n_vj)), n_j).sum()


def _scored_step(key: Array, inputs: Any, state: State) -> tuple[State, Array]:
    docs, doc_of, priors = inputs
    state = sweep(key, docs, priors, state)
    return state, log_joint(docs, doc_of, priors, state)


_conditional = compiled(document_conditional)


class MixtureSampler:
    """Collapsed Gibbs for the subtopic mixture. The one site is "subtopic", by document."""

    _state = State
    _site = "subtopic"

    def __init__(
        self,
        counts: sparse.csr_matrix,
        labels: np.ndarray,
        subtopic_label: np.ndarray,
        priors: Mapping[str, Any],
    ) -> None:
        self._counts = counts
        self._label_has = np.arange(subtopic_label.max() + 1)[:, None] == subtopic_label
        self._allowed = (labels[:, None] < 0) | (labels[:, None] == subtopic_label)
        self._alpha = np.broadcast_to(priors["alpha"], len(self._label_has)).astype(float)
        self._beta = np.asarray(priors["beta"], float)
        self._gamma = np.broadcast_to(priors["gamma"], len(subtopic_label)).astype(float)
        spare = (0, bucket(counts.nnz) - counts.nnz)
        doc_of = np.repeat(np.arange(len(labels)), np.diff(counts.indptr))
        docs = (
            counts.indptr.astype(np.uint32),
            np.pad(counts.indices.astype(np.uint32), spare),
            np.pad(counts.data.astype(float), spare),
            np.asarray(counts.sum(1), float).ravel(),
            self._allowed,
        )
        arrays = (self._alpha, self._beta, self._gamma, self._label_has.astype(float))
        with jax.enable_x64(True):
            self._docs = Documents(*jax.device_put(docs))
            self._priors = Priors(*jax.device_put(arrays))
            self._doc_of = jax.device_put(np.pad(doc_of.astype(np.uint32), spare))

    def init(self, key: Array, assignments: Mapping[str, Any] | None = None) -> State:
        """A state with the given assignments, or with a draw from naive Bayes on the labels."""
        if assignments is None:
            subtopic = self._from_labeled(dirichlet.generator(key))
        elif self._site not in assignments:
            raise ValueError(f"assignments needs an entry {self._site!r}")
        else:
            subtopic = checked_values(self._site, assignments[self._site], *self._allowed.shape)
        chosen = np.eye(self._allowed.shape[1])[subtopic]
        clashes = np.flatnonzero((chosen * ~self._allowed).any(1))
        if clashes.size:
            raise ValueError(f"assignments contradict the known label of document {clashes[0]}")
        n_vj = self._counts.T @ chosen
        tables = (chosen.sum(0), n_vj, n_vj.sum(0))
        with jax.enable_x64(True):
            arrays = jax.device_put((subtopic.astype(np.uint32), tables, chosen))
        return self._state(arrays[0], Tables(*arrays[1]), arrays[2])

    def _from_labeled(self, rng: np.random.Generator) -> np.ndarray:
        """From a random start, the unlabeled majority would settle without regard to the labels."""
        noise = np.where(self._allowed, rng.gumbel(size=self._allowed.shape), -np.inf)
        labeled = ~self._allowed.all(1)
        chosen = np.eye(noise.shape[1])[noise.argmax(1)] * labeled[:, None]
        subtopic_word = dirichlet.mean((self._counts.T @ chosen).T + self._beta)
        evidence = self._counts @ np.log(subtopic_word).T
        return np.where(labeled[:, None], noise, noise + evidence).argmax(1)

    def step(self, key: Array, state: State) -> State:
        """One sweep over the documents."""
        with jax.enable_x64(True):
            return sweep(key, self._docs, self._priors, state)

    def sweeps(self, keys: Sequence[np.ndarray], state: State) -> Iterator[tuple[State, float]]:
        """`step` and `log_joint` for each key in turn, but faster. It may use up `state`."""
        return blocks.sweeps(_scored_step, keys, (self._docs, self._doc_of, self._priors), state)

    @property
    def expected_seconds(self) -> float:
        """About how long a sweep and its log joint take on one core of a server."""
        counts, (n_docs, size) = self._counts.data, self._allowed.shape
        long_runs = np.count_nonzero((counts > SHORT_RUN) | (counts % 1 > 0))
        per_subtopic = 6 * counts.size + 20 * long_runs + n_docs * (50 + len(self._label_has))
        return 1e-9 * float(80 * counts.size + size * per_subtopic)

    def log_joint(self, state: State) -> float:
        """log P(words, assignments), with the parameters summed out."""
        with jax.enable_x64(True):
            return float(log_joint(self._docs, self._doc_of, self._priors, state))

    def conditional(self, state: State, site: str, i: int) -> np.ndarray:
        """The distribution of document i's assignment, given all the others."""
        d = checked_index(state.assignments, site, i)
        old = np.asarray(state.subtopic)[d]
        with jax.enable_x64(True):
            return np.asarray(_conditional(self._docs, self._priors, state.tables, d, old))

    def tables(self, state: State) -> dict[str, np.ndarray]:
        """The counts behind each parameter."""
        d_j, n_vj = np.asarray(state.tables.d_j), np.asarray(state.tables.n_vj)
        # Fractions leave rounding dust, which a resumed chain would lack. It must not sway a draw.
        n_jv = np.abs(n_vj.T.round(10))
        return self._named(self._label_has @ d_j, self._label_has * d_j, n_jv)

    def _named(self, labels: Any, subtopics: Any, words: Any) -> dict[str, np.ndarray]:
        return {"label_weight": labels, "label_subtopic": subtopics, "subtopic_word": words}

    def _concentrations(self, state: State) -> dict[str, np.ndarray]:
        priors = self._named(self._alpha, self._label_has * self._gamma, self._beta)
        return {name: table + priors[name] for name, table in self.tables(state).items()}

    def draw_parameters(self, key: Array, state: State) -> dict[str, np.ndarray]:
        """One draw of the parameters from their Dirichlet conditionals."""
        rng = dirichlet.generator(key)
        return {name: dirichlet.sample(rng, c) for name, c in self._concentrations(state).items()}

    def expectations(self, state: State) -> dict[str, np.ndarray]:
        """The means of those conditionals, and the odds of each document's label."""
        means = {name: dirichlet.mean(c) for name, c in self._concentrations(state).items()}
        if "subtopic_word" in means:  # here, since the mean of a product is not that of the means
            means["label_word"] = means["label_subtopic"] @ means["subtopic_word"]
        return means | {"doc_label": np.asarray(state.drawn_from) @ self._label_has.T}


class LabelSampler(MixtureSampler):
    """Collapsed Gibbs for the multinomial mixture. The one site is "label", by document."""

    _state = LabelState
    _site = "label"

    def _named(self, labels: Any, subtopics: Any, words: Any) -> dict[str, np.ndarray]:
        return {"label_weight": labels, "label_word": words}
