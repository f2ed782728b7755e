"""The Gibbs samplers of the two mixtures.

`MixtureSampler` does everything but the sweep itself. Each of its subclasses names a kernel, which
is the module that holds a sweep.
"""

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
from inference.mixture import naive_bayes
from inference.mixture.kernels import parallel, sequential, textbook
from inference.mixture.problem import Mixture, Parameters
from inference.mixture.state import Documents, LabelState, Priors, State, Tables, count, log_joint


def _sweep_and_score(
    key: Array, inputs: tuple[Documents, Priors], state: State, *, kernel: ModuleType
) -> tuple[State, Array]:
    """Make one sweep, and return the new state with its log joint."""
    state = kernel.sweep(key, *inputs, state)
    return state, log_joint(*inputs, state)


def _values_on_device(
    of_dirichlets: Callable, inputs: tuple[Documents, Priors], state: State, **_: object
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Compute the parameters and the derived variables in JAX, for a fit that stays on a GPU.

    `of_dirichlets` maps the concentrations to draws or to means. The results match those of
    `MixtureSampler.parameters` and `expectations`. `OrderedDict` keeps the variables in order,
    where JAX would sort the keys of a plain dict.
    """
    priors = inputs[1]
    parameters = of_dirichlets(parallel.concentrations(priors, state))
    label_word = parameters["label_subtopic"] @ parameters["subtopic_word"]
    doc_label = state.drawn_from @ priors.label_has.T
    if isinstance(state, LabelState):
        parameters = OrderedDict(label_weight=parameters["label_weight"], label_word=label_word)
        return parameters, {"doc_label": doc_label}
    return parameters, OrderedDict(label_word=label_word, doc_label=doc_label)


def _documents(mixture: Mixture) -> Documents:
    """Put the documents on the device, padded to a size that similar corpora share."""
    counts = mixture.counts
    padding = (0, bucket(counts.nnz) - counts.nnz)
    return Documents(
        starts=jax.device_put(counts.indptr.astype(np.uint32)),
        doc=jax.device_put(np.pad(counts.tocoo().row.astype(np.uint32), padding)),
        words=jax.device_put(np.pad(counts.indices.astype(np.uint32), padding)),
        counts=jax.device_put(np.pad(counts.data.astype(float), padding)),
        lengths=jax.device_put(np.asarray(counts.sum(1), float).ravel()),
        allowed=jax.device_put(mixture.allowed),
    )


class MixtureSampler(CollapsedSampler):
    """A Gibbs sampler with one assignment for each document, at the site "label" or "subtopic".

    `kernel` is a module with a `sweep` and the `conditional` that it draws from.
    """

    kernel: ModuleType

    def __init__(self, mixture: Mixture) -> None:
        self.mixture = mixture
        self._label_has = mixture.label_has
        self._allowed = mixture.allowed
        n_labels, n_subtopics = self._label_has.shape
        alpha = np.full(n_labels, mixture.priors.alpha, float)
        beta = np.asarray(mixture.priors.beta, float)
        gamma = np.full(n_subtopics, mixture.priors.gamma, float)
        self._concentrations = mixture.to_variables(Parameters(alpha, gamma, beta))
        with jax.enable_x64(True):
            priors = Priors(*jax.device_put((alpha, beta, gamma, self._label_has.astype(float))))
            self.inputs = _documents(mixture), priors

    @property
    def order(self) -> tuple[str]:
        """The sites that a sweep draws, each from its first document to its last."""
        return (self.mixture.site,)

    def init(self, key: Key, assignments: Mapping[str, ArrayLike] | None = None) -> State:
        """Make a state with the given assignments, or with a draw from naive Bayes."""
        site = self.mixture.site
        if assignments is None:
            subtopic = naive_bayes.drawn_subtopics(self.mixture, generator(key))
        elif site not in assignments:
            raise ValueError(f"assignments needs an entry {site!r}")
        else:
            subtopic = checked_values(site, assignments[site], *self._allowed.shape)
        one_hot = np.eye(self._allowed.shape[1])[subtopic]
        clashes = np.flatnonzero((one_hot * ~self._allowed).any(1))
        if clashes.size:
            raise ValueError(f"assignments contradict the known label of document {clashes[0]}")
        n_vj = self.mixture.counts.T @ one_hot
        tables = Tables(one_hot.sum(0), n_vj, n_vj.sum(0))
        state_type = LabelState if site == "label" else State
        with jax.enable_x64(True):
            return state_type(*jax.device_put((subtopic.astype(np.uint32), tables, one_hot)))

    def _in_float64(self, state: State) -> State:
        """Count the tables again if a caller's 32-bit `jit` has rounded them."""
        if state.tables.n_vj.dtype == np.float64:
            return state
        n_words = len(state.tables.n_vj)
        with jax.enable_x64(True):
            tables = compiled(count)(self.inputs[0], state.subtopic, n_words=n_words)
            return state._replace(tables=tables, drawn_from=state.drawn_from.astype(float))

    def step(self, key: Key, state: State) -> State:
        """Make one sweep over the documents. The new state has the dtypes of the old one."""
        with jax.enable_x64(True):
            swept = compiled(self.kernel.sweep)(key, *self.inputs, self._in_float64(state))
            return jax.tree.map(lambda new, old: new.astype(old.dtype), swept, state)

    def sweeps(self, keys: Sequence[np.ndarray], state: State) -> Iterator[tuple[State, float]]:
        state = self._in_float64(state)
        return batching.sweeps(_sweep_and_score, keys, self.inputs, state, kernel=self.kernel)

    def log_joint(self, state: State) -> float:
        """Compute log P(words, assignments), with the parameters summed out."""
        with jax.enable_x64(True):
            return float(compiled(log_joint)(*self.inputs, self._in_float64(state)))

    def conditional(self, state: State, site: str, i: int) -> np.ndarray:
        """Compute the distribution of document i's assignment, given all the others."""
        d = checked_index(state.assignments, site, i)
        conditional = compiled(self.kernel.conditional)
        with jax.enable_x64(True):
            return np.asarray(conditional(*self.inputs, self._in_float64(state), d))

    def drawn_from(self, state: State) -> Arrays:
        return {self.mixture.site: np.asarray(state.drawn_from)}

    def tables(self, state: State) -> Arrays:
        """Return the counts behind each parameter."""
        d_j, n_vj, _ = map(np.asarray, self._in_float64(state).tables)
        # Moving fractional counts leaves rounding errors, which a resumed chain would not have.
        # They are removed so that they cannot change a draw.
        n_jv = np.abs(n_vj.T.round(10))
        return self.mixture.to_variables(Parameters(self._label_has @ d_j, d_j, n_jv))

    def parameters(self, state: State, of_dirichlet: Callable[[np.ndarray], np.ndarray]) -> Arrays:
        return {
            name: of_dirichlet(table + self._concentrations[name])
            for name, table in self.tables(state).items()
        }

    def expectations(self, state: State) -> Arrays:
        """Compute the parameters' conditional means, and each document's label probabilities."""
        means = super().expectations(state)
        if "subtopic_word" in means:
            # The product is taken in each state. Over a chain, the mean of a product is not the
            # product of the means.
            means["label_word"] = means["label_subtopic"] @ means["subtopic_word"]
        return means | {"doc_label": np.asarray(state.drawn_from) @ self._label_has.T}


class TextbookSampler(MixtureSampler):
    """The sampler whose sweep is written to be read. It is slow."""

    kernel = textbook


class SequentialSampler(MixtureSampler):
    """The collapsed sampler that is tuned for a CPU, where it is the fastest."""

    kernel = sequential

    @property
    def expected_seconds(self) -> float:
        counts = self.mixture.counts.data
        n_docs, n_subtopics = self._allowed.shape
        n_labels = len(self._label_has)
        needs_log_gamma = (counts > sequential.MAX_MULTIPLIED_REPEATS) | (counts % 1 > 0)
        nanoseconds_per_subtopic = (
            6 * counts.size + 20 * np.count_nonzero(needs_log_gamma) + n_docs * (50 + n_labels)
        )
        return 1e-9 * float(80 * counts.size + n_subtopics * nanoseconds_per_subtopic)


class ParallelSampler(MixtureSampler):
    """The sampler for a GPU, which draws all documents at once. It has the same posterior."""

    kernel = parallel
    warmup_factor = 3  # It is not collapsed, so it needs more sweeps to get as far.

    @property
    def program(self) -> Program:
        return Program(self.inputs, _sweep_and_score, _values_on_device, {"kernel": self.kernel})

    def drawn_first(self, key: Key, state: State) -> Arrays:
        with jax.enable_x64(True):
            drawn = compiled(parallel.drawn_first)(key, self.inputs[1], self._in_float64(state))
        return {name: np.asarray(logs) for name, logs in drawn.items()}
