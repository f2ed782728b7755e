"""The Gibbs samplers of LDA, CTM and NCTM, which can be run a sweep at a time.

`TopicSampler` does everything but the sweep itself. Each subclass names a kernel, which is the
module that has the sweep.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import PyTree

from inference.backend import batching, devices
from inference.backend.compiling import bucket, compiled
from inference.contracts import Arrays, Key
from inference.dirichlet.sampler import (
    CollapsedSampler,
    checked_index,
    checked_values,
    generator,
)
from inference.topics.kernels import hyperparameters, sequential, textbook, words
from inference.topics.priors import (
    Priors,
    first_hyperparameters,
    in_precision,
    priors_at,
    priors_of,
)
from inference.topics.problem import Topics
from inference.topics.state import (
    PRIOR_OF,
    Documents,
    Sizes,
    State,
    log_hyperprior,
    log_joint,
    noise_indicators,
    parameter_counts,
    prior_of,
    sizes_of,
    topic_of_tag,
    without_relevance_complement,
)

# From this many multiplications on, a table of alphas is computed faster by XLA than by NumPy.
MIN_PRODUCTS_TO_COMPILE = 100_000


def whole_sweep(
    key: Array, inputs: PyTree, state: PyTree, *, kernel: ModuleType, sizes: Sizes
) -> PyTree:
    """Draw the assignments by the kernel's sweep, and then any hyperparameters.

    `inputs` is a sampler's `sweep_inputs`.
    """
    docs, *extra_inputs, priors = inputs
    if priors.hyperpriors is None:
        return kernel.sweep(key, *inputs, state, sizes=sizes)
    # The kernel gets the hyperparameters through the priors alone. Its loops may not carry an array
    # that they never use: see `one_kernel`.
    old = state.hyperparameters
    state = state._replace(hyperparameters=None)
    state = kernel.sweep(key, docs, *extra_inputs, priors_at(priors, old), state, sizes=sizes)
    redraw = getattr(kernel, "redraw_hyperparameters", hyperparameters.redraw)
    new = redraw(key, docs, priors, state._replace(hyperparameters=old), sizes=sizes)
    kept = {name: jnp.where(priors.hyperpriors.are_drawn, new[name], old[name]) for name in old}
    return state._replace(hyperparameters=kept)


def whole_log_joint(
    docs: Documents, priors: Priors, state: PyTree, *, kernel: ModuleType, sizes: Sizes
) -> Array:
    """log P(words, tags, assignments, any hyperparameters)."""
    # A kernel with its own type of state brings its own log joint.
    of_assignments = getattr(kernel, "log_joint", log_joint)
    if priors.hyperpriors is None:
        return of_assignments(docs, priors, state, sizes=sizes)
    values = state.hyperparameters
    result = of_assignments(docs, priors_at(priors, values), state, sizes=sizes)
    return result + log_hyperprior(priors, values)


def scored_step(
    key: Array, inputs: PyTree, state: PyTree, *, kernel: ModuleType, sizes: Sizes
) -> tuple[PyTree, Array]:
    """Make one sweep, and return the new state and its log joint.

    `inputs` is a pair: a sampler's `sweep_inputs`, and its priors in float64.
    """
    sweep_inputs, priors_float64 = inputs
    docs = sweep_inputs[0]
    state = whole_sweep(key, sweep_inputs, state, kernel=kernel, sizes=sizes)
    return state, whole_log_joint(docs, priors_float64, state, kernel=kernel, sizes=sizes)


def _conditional(
    docs: Documents,
    priors: Priors,
    state: PyTree,
    i: Array,
    *,
    kernel: ModuleType,
    **static: object,
) -> Array:
    """The kernel's conditional, at the state's hyperparameters."""
    return kernel.conditional(docs, priors_at(priors, state.hyperparameters), state, i, **static)


def _alpha_and_beta(priors: Priors, values: Arrays) -> tuple[Array, Array]:
    given = priors_at(priors, values)
    return given.alpha, given.beta


def as_indices(array: np.ndarray) -> Array:
    """Put an array on the device as unsigned integers, which the kernels index with."""
    return jax.device_put(array.astype(np.uint32))


def _largest_count(doc_lengths: np.ndarray, word_ids: np.ndarray, tag_ids: np.ndarray) -> int:
    """A bound on any one count, rounded up so that similar corpora share compiled code."""
    largest = max(
        doc_lengths.max(),
        np.bincount(word_ids).max(),
        np.bincount(tag_ids, minlength=1).max(),
        # In a small corpus the bound then depends on the number of tokens alone.
        min(len(word_ids) + len(tag_ids), 1024),
    )
    return bucket(int(largest))


class TopicSampler(CollapsedSampler):
    """Gibbs sampling for CTM, which is LDA without tags, and for NCTM if the priors have `eta`.

    The sites are "z", the topic of each word token, and "y", the topic of each tag occurrence.
    In NCTM `y >= n_topics` means noise. `kernel` is a module with a `sweep` and the `conditional`
    that it draws from, so that neither is ever inherited without the other.
    """

    kernel: ModuleType
    order = ("z", "y")

    def __init__(self, problem: Topics) -> None:
        self.word_doc, word_ids = problem.words
        self.tag_doc, tag_ids = problem.tags
        self.word_starts = np.searchsorted(self.word_doc, np.arange(problem.n_docs + 1))
        tag_starts = np.searchsorted(self.tag_doc, np.arange(problem.n_docs + 1))
        doc_lengths = np.diff(self.word_starts)
        has_lone_word = (doc_lengths == 1) & (np.diff(tag_starts) > 0)
        self.docs = Documents(
            words=as_indices(word_ids),
            word_starts=as_indices(self.word_starts),
            tags=as_indices(tag_ids),
            tag_starts=as_indices(tag_starts),
            lone=as_indices(np.flatnonzero(has_lone_word)),
        )
        self.sizes = sizes_of(problem, _largest_count(doc_lengths, word_ids, tag_ids))
        # A subclass puts here any further arguments that its kernel's `sweep` takes after `docs`.
        self.extra_inputs: tuple[PyTree, ...] = ()
        self._ignores_tags = False
        self._first_hyperparameters = first_hyperparameters(problem)
        self.state_follows_from_assignments = not self._first_hyperparameters
        self._set_priors(priors_of(problem, self.sizes.width))

    def _set_priors(self, priors: Priors) -> None:
        """Keep the priors in float32 for sweeps, and in float64 for log joints and conditionals."""
        self.numpy_priors = priors
        concentrations = {name: getattr(priors, name) for name in PRIOR_OF.values()}
        self.priors = {name: value for name, value in concentrations.items() if value is not None}
        with jax.enable_x64(True):
            self.priors_float64 = jax.device_put(priors)
        self._priors_float32 = jax.device_put(in_precision(priors, np.float32))

    @property
    def sweep_inputs(self) -> tuple[PyTree, ...]:
        """The arguments of the kernel's `sweep` that come between the key and the state."""
        return self.docs, *self.extra_inputs, self._priors_float32

    def with_priors(self, **priors: ArrayLike) -> Self:
        """A copy of the sampler with other priors. It shares the documents and compiled code."""
        other = copy.copy(self)
        changed: dict[str, PyTree] = {name: np.asarray(x, float) for name, x in priors.items()}
        other._set_priors(self.numpy_priors._replace(**changed))
        return other

    def init(
        self,
        key: Key,
        assignments: Mapping[str, ArrayLike] | None = None,
        *,
        parameters: Mapping[str, ArrayLike] | None = None,
    ) -> PyTree:
        """A state with random assignments, or with the given "z", "y" and (in NCTM) "r".

        Any hyperparameters start at their values in `parameters`, if those are given.
        """
        rng = generator(key)
        given = assignments or {}
        if "z" in given:
            z = checked_values("z", given["z"], len(self.word_doc), self.sizes.topics)
        else:
            z = self.random_topics(rng)
        if "y" in given:
            y = checked_values("y", given["y"], len(self.tag_doc), self.sizes.outcomes)
        else:
            y = self._random_tag_sources(rng, z)
        if "r" in given and self.sizes.noisy:
            is_noise = checked_values("r", given["r"], len(y), 2) == 0
            y = self._mark_as_noise(y, is_noise)
        if "y" in given:
            self._check_tag_topics(z, y)
        state = self.counted(z, y)
        if not self._first_hyperparameters:
            return state
        values = {
            name: np.asarray((parameters or {}).get(name, first), np.float32).reshape(first.shape)
            for name, first in self._first_hyperparameters.items()
        }
        return state._replace(hyperparameters=jax.device_put(values))

    def random_topics(self, rng: np.random.Generator) -> np.ndarray:
        """Give each word a random topic. Keywords start in their own, and take others with them.

        A word is drawn to the topics of its document's keywords, in proportion to their uses there.
        """
        z = rng.integers(self.sizes.topics, size=len(self.word_doc))
        keywords = self.numpy_priors.keywords
        if keywords is None:
            return z
        rows = keywords.row_of_word[np.asarray(self.docs.words)]
        uses = np.flatnonzero(rows)
        running_weights = keywords.by_row[rows[uses]].cumsum(1)
        targets = rng.random(len(uses)) * running_weights[:, -1]
        z[uses] = (running_weights > targets[:, None]).argmax(1)

        first_use = np.searchsorted(uses, self.word_starts)
        n_uses = np.diff(first_use)[self.word_doc]
        followers = np.flatnonzero((rows == 0) & (n_uses > 0))
        followed = first_use[self.word_doc[followers]] + rng.integers(n_uses[followers])
        z[followers] = z[uses[followed]]
        return z

    def _random_tag_sources(self, rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
        """Give each tag the topic of a random word of its document. In NCTM, half become noise."""
        first_word = self.word_starts[self.tag_doc]
        end_word = self.word_starts[self.tag_doc + 1]
        y = z[rng.integers(first_word, end_word)]
        return self._mark_as_noise(y, self.sizes.noisy & (rng.random(y.size) < 0.5))

    def _mark_as_noise(self, y: np.ndarray, is_noise: np.ndarray) -> np.ndarray:
        """Turn some tags into noise. With relevance by topic, they keep their topic."""
        K = self.sizes.topics
        y_if_noise = K + y % K if self.sizes.by_topic else K
        return np.where(is_noise, y_if_noise, y)

    def _check_tag_topics(self, z: np.ndarray, y: np.ndarray) -> None:
        """Raise if a tag has a topic that no word of its document has, which is impossible."""
        topic, has_topic = topic_of_tag(y, self.sizes)
        # Each pair of a document and a topic is coded as one integer.
        K = np.int64(self.sizes.topics)
        impossible = has_topic & ~np.isin(self.tag_doc * K + topic, self.word_doc * K + z)
        if impossible.any():
            raise ValueError(
                f"assignments give tag occurrence {impossible.argmax()} a topic that none of its "
                "document's words has; choose y among the document's z"
            )

    def _count_pairs(self, rows: ArrayLike, columns: np.ndarray, n_rows: int) -> np.ndarray:
        """Count how often each (row, column) pair occurs, in a table of the kernels' width."""
        table = np.zeros((n_rows, self.sizes.width), np.int32)
        cells = np.asarray(rows, np.int64) * self.sizes.width + columns
        np.add.at(table.ravel(), cells, np.int32(1))
        return table

    def counted(self, z: np.ndarray, y: np.ndarray) -> PyTree:
        """Count the assignments, and return the state that has them.

        This is `state_from_assignments` in NumPy, which spares a fit half a second of compiling.
        """
        n_dk = self._count_pairs(self.word_doc, z, len(self.word_starts) - 1)
        n_vk = self._count_pairs(self.docs.words, z, self.sizes.words)
        return State(
            z=as_indices(z),
            n_dk=jax.device_put(n_dk),
            n_vk=jax.device_put(n_vk),
            n_k=jax.device_put(n_vk.sum(0, dtype=np.int32)),
            **self.tag_fields(y),
        )

    def tag_fields(self, y: np.ndarray) -> dict[str, PyTree]:
        """Count the tags' assignments, and return the fields of a state that depend on them."""
        K = self.sizes.topics
        source = np.minimum(y, K)
        m_uk = self._count_pairs(self.docs.tags, source, self.sizes.tags)
        m_k = self._count_pairs(0, source, 1)[0]
        noise_k = None
        if self.sizes.by_topic:
            is_noise, topic = np.divmod(y, K)
            noise_k = self._count_pairs(is_noise, topic, 2)[1]
        fields = {"y": y.astype(np.uint32), "m_uk": m_uk, "m_k": m_k, "noise_k": noise_k}
        return jax.device_put(fields)

    def step(self, key: Key, state: PyTree) -> PyTree:
        """Make one sweep, which draws every word's topic, every tag's, and any hyperparameters."""
        sweep = compiled(whole_sweep)
        return sweep(key, self.sweep_inputs, state, kernel=self.kernel, sizes=self.sizes)

    def sweeps(self, keys: Sequence[np.ndarray], state: PyTree) -> Iterator[tuple[PyTree, float]]:
        if self._ignores_tags:
            return self.sweeps_ignoring_tags(keys, state)
        return self.exact_sweeps(keys, state)

    def exact_sweeps(
        self, keys: Sequence[np.ndarray], state: PyTree
    ) -> Iterator[tuple[PyTree, float]]:
        """Sweep the words and the tags, as `step` does."""
        inputs = (self.sweep_inputs, self.priors_float64)
        return batching.sweeps(
            scored_step, keys, inputs, state, kernel=self.kernel, sizes=self.sizes
        )

    def sweeps_ignoring_tags(
        self, keys: Sequence[np.ndarray], state: PyTree
    ) -> Iterator[tuple[PyTree, float]]:
        """Sweep the words as if there were no tags, and then give the tags random sources."""
        inputs = (self.inputs_without_tags(), self.priors_float64)
        for key in keys:
            one_sweep = batching.sweeps(
                scored_step, [key], inputs, state, kernel=self.kernel, sizes=self.sizes
            )
            state, _ = next(one_sweep)
            state = self.with_random_tags(key, state)
            yield state, self.log_joint(state)

    def inputs_without_tags(self) -> tuple[PyTree, ...]:
        """`sweep_inputs` in which no document owns a tag. Their shapes need no new compiling."""
        untagged = self.docs._replace(tag_starts=as_indices(np.zeros(len(self.word_starts))))
        return untagged, *self.sweep_inputs[1:]

    def with_random_tags(self, key: Key, state: PyTree) -> PyTree:
        """The state with the same words, in which every tag has a random source."""
        y = self._random_tag_sources(generator(key), np.array(state.z))
        return state._replace(**self.tag_fields(y))

    @property
    def early_warmup_sampler(self) -> Self | None:
        """A copy whose `sweeps` ignore the tags and hold the hyperparameters, if there are either.

        Tags hold words in their topics, so the words settle faster without them. And in a random
        state the likelihood favors huge concentrations, under which topics would never form.
        """
        hyperpriors = self.numpy_priors.hyperpriors
        if not self.docs.tags.size and hyperpriors is None:
            return None
        other = copy.copy(self)
        if self.docs.tags.size:
            other.ignore_tags()
        if hyperpriors is not None:
            held = hyperpriors._replace(are_drawn=np.array(False))
            other._set_priors(self.numpy_priors._replace(hyperpriors=held))
        return other

    def ignore_tags(self) -> None:
        """From now on, let `sweeps` draw the words as if there were no tags."""
        self._ignores_tags = True

    def log_joint(self, state: PyTree) -> float:
        """log P(words, tags, assignments, any hyperparameters), with the parameters summed out."""
        with jax.enable_x64(True):
            result = compiled(whole_log_joint)(
                self.docs, self.priors_float64, state, kernel=self.kernel, sizes=self.sizes
            )
        return float(result)

    def conditional(self, state: PyTree, site: str, i: int) -> np.ndarray:
        """P(site[i] = k | all other assignments), for each k."""
        index = checked_index(state.assignments, site, i)
        with jax.enable_x64(True):
            probabilities = compiled(_conditional)(
                self.docs,
                self.priors_float64,
                state,
                index,
                kernel=self.kernel,
                site=site,
                sizes=self.sizes,
            )
        return np.asarray(probabilities)

    def tables(self, state: PyTree) -> Arrays:
        """The counts behind each parameter. Those of `relevance` are (relevant, noise)."""
        return dict(parameter_counts(devices.on_host(state), self.sizes))

    def parameters(self, state: PyTree, of_dirichlet: Callable[[np.ndarray], np.ndarray]) -> Arrays:
        held = self.hyperparameters(state)
        priors = self.priors_given(held)
        values = {
            name: of_dirichlet(counts + prior_of(name, priors, self.sizes))
            for name, counts in self.tables(state).items()
        }
        return without_relevance_complement(values, self.sizes) | held

    def priors_given(self, held: Arrays) -> Priors:
        """The concentrations at these hyperparameters, as NumPy arrays."""
        hyperpriors = self.numpy_priors.hyperpriors
        covariates = hyperpriors.covariates if hyperpriors else None
        if covariates is None or covariates.size * self.sizes.topics < MIN_PRODUCTS_TO_COMPILE:
            return priors_at(self.numpy_priors, held)
        with jax.enable_x64(True):
            alpha, beta = jax.device_get(compiled(_alpha_and_beta)(self.priors_float64, held))
        return self.numpy_priors._replace(alpha=alpha, beta=beta)

    def hyperparameters(self, state: PyTree) -> Arrays:
        """The state's hyperparameters in float64, or nothing if the model has none."""
        return {name: np.array(x, float) for name, x in (state.hyperparameters or {}).items()}

    def expectations(self, state: PyTree) -> Arrays:
        """The parameters' means given the assignments and, in NCTM, which tags are noise."""
        return super().expectations(state) | noise_indicators(devices.on_host(state), self.sizes)

    @property
    def hyperparameter_seconds(self) -> float:
        """The time that drawing the hyperparameters adds to a tuned sweep and its log joint."""
        hyperpriors = self.numpy_priors.hyperpriors
        if hyperpriors is None:
            return 0.0
        nanoseconds = 15 * len(self._first_hyperparameters) * len(self.word_doc)
        nanoseconds += 100 * len(self.word_starts)
        if hyperpriors.covariates is not None:
            n_rows, n_columns = hyperpriors.covariates.shape
            nanoseconds += n_rows * self.sizes.topics * (20 + n_columns**2 / 10)
        return 1e-9 * nanoseconds

    @property
    def slow_documents_seconds(self) -> float:
        """The time that two kinds of document add to a tuned sweep.

        They are those with so many tags that they need log space, and those with a lone word.
        """
        doc_lengths = np.diff(self.word_starts)
        tags_per_doc = np.diff(self.docs.tag_starts).astype(float)
        words_in_log_space = doc_lengths[tags_per_doc >= words.LOG_SPACE_MIN_TAGS].sum()
        lone_tag_pairs = np.square(tags_per_doc[doc_lengths == 1]).sum()
        nanoseconds_per_topic = float(10 * words_in_log_space + 3 * lone_tag_pairs)
        return 1e-9 * self.sizes.width * nanoseconds_per_topic


class TextbookSampler(TopicSampler):
    """Collapsed Gibbs by a sweep that is slow, but short enough to read."""

    kernel = textbook


class SequentialSampler(TopicSampler):
    """Collapsed Gibbs by the sweep that is fastest on a CPU, unless there are many topics."""

    kernel = sequential

    @property
    def expected_seconds(self) -> float:
        # The sweep's cost follows the tokens, of which a tag counts double. The log joint's follows
        # the rows of the tables, and is higher with a vector prior, whose terms are not looked up.
        tokens = len(self.word_doc) + 2 * len(self.tag_doc)
        table_rows = len(self.word_starts) + self.sizes.words + self.sizes.tags
        has_vector_prior = any(prior.ndim for prior in self.priors.values())
        nanoseconds_per_cell = 30 if has_vector_prior else 3
        nanoseconds_per_topic = 0.5 * tokens + nanoseconds_per_cell * table_rows
        nanoseconds = 40 * tokens + self.sizes.width * nanoseconds_per_topic
        return 1e-9 * nanoseconds + self.slow_documents_seconds + self.hyperparameter_seconds
