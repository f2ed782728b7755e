"""The collapsed Gibbs sampler of the two mixtures, a step at a time."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from inference.backend import batching
from inference.backend.compiling import bucket, compiled
from inference.contracts import Arrays, Key
from inference.dirichlet.sampler import (
    CollapsedSampler,
    Program,
    checked_index,
    checked_values,
    generator,
)
from inference.mixture import naive_bayes, textbook
from inference.mixture.kernels import parallel, sequential
from inference.mixture.problem import Mixture, Parameters
from inference.mixture.state import Documents, LabelState, Priors, State, Tables, count, log_joint


def _scored_step(
    key: Array, inputs: tuple[Documents, Priors], state: State, *, kernel: ModuleType
) -> tuple[State, Array]:
    state = kernel.sweep(key, *inputs, state)
    return state, log_joint(*inputs, state)


def _values(
    of_dirichlets: Callable, inputs: tuple[Documents, Priors], state: State, **_: object
) -> tuple[dict[str, Array], dict[str, Array]]:
    """What `parameters` and `expectations` give, on the device."""
    values = of_dirichlets(parallel.concentrations(inputs[1], state))
    label_word = values["label_subtopic"] @ values["subtopic_word"]
    doc_label = {"doc_label": state.drawn_from @ inputs[1].label_has.T}
    if isinstance(state, LabelState):
        return OrderedDict(label_weight=values["label_weight"], label_word=label_word), doc_label
    return values, OrderedDict(label_word=label_word, **doc_label)


class MixtureSampler(CollapsedSampler):
    """The one site is "label" or "subtopic", by document.

    `kernel` is a module with a `sweep` and the `conditional` that it draws from.
    """

    kernel: ModuleType

    def __init__(self, mixture: Mixture) -> None:
        self.mixture, counts = mixture, mixture.counts
        self._label_has, self._allowed = mixture.label_has, mixture.allowed
        alpha, beta, gamma = (np.asarray(prior, float) for prior in mixture.priors)
        alpha, gamma = map(np.full, self._label_has.shape, (alpha, gamma))
        self._concentrations = mixture.named(Parameters(alpha, gamma, beta))
        spare = (0, bucket(counts.nnz) - counts.nnz)
        docs = (
            counts.indptr.astype(np.uint32),
            *(np.pad(x.astype(np.uint32), spare) for x in (counts.tocoo().row, counts.indices)),
            np.pad(counts.data.astype(float), spare),
            np.asarray(counts.sum(1), float).ravel(),
            self._allowed,
        )
        with jax.enable_x64(True):
            priors = Priors(*jax.device_put((alpha, beta, gamma, self._label_has.astype(float))))
            self.inputs = Documents(*jax.device_put(docs)), priors

    @property
    def order(self) -> tuple[str]:
        return (self.mixture.site,)

    def init(self, key: Key, assignments: Mapping[str, ArrayLike] | None = None) -> State:
        """A state with the given assignments, or with a draw from naive Bayes on the labels."""
        site = self.mixture.site
        if assignments is None:
            subtopic = naive_bayes.drawn_subtopics(self.mixture, generator(key))
        elif site not in assignments:
            raise ValueError(f"assignments needs an entry {site!r}")
        else:
            subtopic = checked_values(site, assignments[site], *self._allowed.shape)
        chosen = np.eye(self._allowed.shape[1])[subtopic]
        clashes = np.flatnonzero((chosen * ~self._allowed).any(1))
        if clashes.size:
            raise ValueError(f"assignments contradict the known label of document {clashes[0]}")
        n_vj = self.mixture.counts.T @ chosen
        arrays = subtopic.astype(np.uint32), Tables(chosen.sum(0), n_vj, n_vj.sum(0)), chosen
        with jax.enable_x64(True):
            return (LabelState if site == "label" else State)(*jax.device_put(arrays))

    def _exact(self, state: State) -> State:
        """A state that has passed through a caller's 32-bit `jit` is rounded, so count again."""
        if state.tables.n_vj.dtype == np.float64:
            return state
        with jax.enable_x64(True):
            tables = compiled(count)(self.inputs[0], state.subtopic, n_words=len(state.tables[1]))
            return state._replace(tables=tables, drawn_from=state.drawn_from.astype(float))

    def step(self, key: Key, state: State) -> State:
        """One sweep over the documents."""
        with jax.enable_x64(True):
            swept = compiled(self.kernel.sweep)(key, *self.inputs, self._exact(state))
            return jax.tree.map(lambda new, old: new.astype(old.dtype), swept, state)

    def sweeps(self, keys: Sequence[np.ndarray], state: State) -> Iterator[tuple[State, float]]:
        state = self._exact(state)
        return batching.sweeps(_scored_step, keys, self.inputs, state, kernel=self.kernel)

    def log_joint(self, state: State) -> float:
        """log P(words, assignments), with the parameters summed out."""
        with jax.enable_x64(True):
            return float(compiled(log_joint)(*self.inputs, self._exact(state)))

    def conditional(self, state: State, site: str, i: int) -> np.ndarray:
        """The distribution of document i's assignment, given all the others."""
        d, function = checked_index(state.assignments, site, i), compiled(self.kernel.conditional)
        with jax.enable_x64(True):
            return np.asarray(function(*self.inputs, self._exact(state), d))

    def drawn_from(self, state: State) -> Arrays:
        return {self.mixture.site: np.asarray(state.drawn_from)}

    def tables(self, state: State) -> Arrays:
        """The counts behind each parameter."""
        d_j, n_vj, _ = map(np.asarray, self._exact(state).tables)
        # Fractions leave rounding dust, which a resumed chain would lack. It must not sway a draw.
        return self.mixture.named(Parameters(self._label_has @ d_j, d_j, np.abs(n_vj.T.round(10))))

    def parameters(self, state: State, of_dirichlet: Callable[[np.ndarray], np.ndarray]) -> Arrays:
        tables = self.tables(state).items()
        return {name: of_dirichlet(table + self._concentrations[name]) for name, table in tables}

    def expectations(self, state: State) -> Arrays:
        """Adds the odds of each document's label."""
        means = super().expectations(state)
        if "subtopic_word" in means:  # here, since the mean of a product is not that of the means
            means["label_word"] = means["label_subtopic"] @ means["subtopic_word"]
        return means | {"doc_label": np.asarray(state.drawn_from) @ self._label_has.T}


class TextbookSampler(MixtureSampler):
    """Slow, and short enough to read."""

    kernel = textbook


class SequentialSampler(MixtureSampler):
    """The fastest on a CPU."""

    kernel = sequential

    @property
    def expected_seconds(self) -> float:
        counts, (n_docs, size) = self.mixture.counts.data, self._allowed.shape
        long_runs = np.count_nonzero((counts > sequential.SHORT_RUN) | (counts % 1 > 0))
        per_subtopic = 6 * counts.size + 20 * long_runs + n_docs * (50 + len(self._label_has))
        return 1e-9 * float(80 * counts.size + size * per_subtopic)


class ParallelSampler(MixtureSampler):
    """Draws every document at once, for a GPU. The posterior is the same."""

    kernel = parallel
    warmup_factor = 3

    @property
    def program(self) -> Program:
        return Program(self.inputs, _scored_step, _values, {"kernel": self.kernel})

    def drawn_first(self, key: Key, state: State) -> Arrays:
        with jax.enable_x64(True):
            drawn = compiled(parallel.drawn_first)(key, self.inputs[1], self._exact(state))
        return {name: np.asarray(logs) for name, logs in drawn.items()}
