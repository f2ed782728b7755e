"""The sweeps with which a CPU searches a large corpus. They are fast, and not exact.

They draw each word as collapsed Gibbs does, but for two changes.

Momentum. With many words, topics drift the same way for hundreds of sweeps. So during a sweep,
each count is taken to have gone on in the way that it went in the last, which speeds that drift up.

Blocks. Documents and words are each dealt into groups, and a block is the tokens that have one
group of each. Blocks that share neither group touch different rows of the tables, so several cores
can sweep them at once (Yan, Xu and Qi 2009). Each sees the others' changes to n_k only afterwards.
The groups depend on the corpus alone, so the number of cores changes no draw.
"""

import copy
import functools
import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from inference.backend.compiling import bucket, ceil_div, compiled
from inference.backend.threads import map_on_spare_cores
from inference.backend.uniforms import uniforms
from inference.contracts import Arrays, Key
from inference.topics.kernels import words
from inference.topics.priors import Priors
from inference.topics.problem import Topics
from inference.topics.sampler import TopicSampler, as_indices
from inference.topics.state import Documents, Sizes, State

MOMENTUM = 0.8  # the share of a count's last change that is expected again

# Each block costs a call, and each document in it a fresh set of factors. So there are only as many
# groups as leave a block this many tokens, and a document this many words in a block.
MIN_TOKENS_PER_BLOCK = 40_000
MIN_WORDS_PER_VISIT = 15
MAX_GROUPS = 4

NO_TAGS = np.zeros(0, np.uint32)


class Tables(NamedTuple):
    """The counts, with a table for each group."""

    n_dk: list[Array]
    n_vk: list[Array]


class Counted(NamedTuple):
    """The topics of the tokens of each block, and their counts."""

    z: dict[tuple[int, int], Array]  # by the group of documents and the group of words
    tables: Tables


class MovingState(NamedTuple):
    """A search's state, which remembers the sweep before for its momentum."""

    now: Counted
    before: Counted


class Groups:
    """Documents, or words, dealt out like cards from the largest down, so that groups are even."""

    def __init__(self, tokens_of_each: np.ndarray, n_groups: int) -> None:
        self._n_groups = n_groups
        self._rank = np.argsort(np.argsort(-tokens_of_each, kind="stable"))
        self.row, self.group = np.divmod(self._rank, n_groups)
        self.n_rows = ceil_div(len(tokens_of_each), n_groups)

    def split(self, table: np.ndarray) -> list[Array]:
        """The rows of a table that belong to each group, padded with zeros to one length."""
        by_rank = np.zeros((self.n_rows * self._n_groups, *table.shape[1:]), table.dtype)
        by_rank[self._rank] = table
        return [jnp.array(by_rank[group :: self._n_groups]) for group in range(self._n_groups)]


def n_groups_for(n_tokens: int, n_docs: int) -> int:
    """The number of groups, which is how many cores one search can use."""
    by_size = math.isqrt(n_tokens // MIN_TOKENS_PER_BLOCK)
    by_length = n_tokens // (n_docs * MIN_WORDS_PER_VISIT)
    return max(min(by_size, by_length, MAX_GROUPS), 1)


def _momentum(now: Array, before: Array) -> Array:
    """What is added to each count for one sweep. Rounding ignores a change of one, as mere noise.

    At most half of a count is taken away. If most of its words then leave, it is negative until the
    sweep ends. That skews a few draws, but never picks a topic that is out of use.
    """
    return jnp.maximum(MOMENTUM * (now - before), -0.5 * now).astype(jnp.int32)


def _with_momentum(now: Tables, before: Tables) -> tuple[Tables, Array]:
    """The tables that a sweep draws from, and their n_k."""
    pushed = jax.tree.map(lambda new, old: new + _momentum(new, old), now, before)
    n_k_by_group = jnp.stack([n_vk.sum(0, dtype=jnp.int32) for n_vk in pushed.n_vk])
    return pushed, n_k_by_group.sum(0, dtype=jnp.int32)


def _without_momentum(swept: Tables, now: Tables, before: Tables) -> Tables:
    """The true counts after a sweep that began from `_with_momentum(now, before)`."""
    return jax.tree.map(lambda table, new, old: table - _momentum(new, old), swept, now, before)


def sweep_block(
    n_dk: Array,
    n_vk: Array,
    n_k: Array,
    z: Array,
    key: Array,
    first_uniform: np.uint32,
    docs: Documents,
    priors: Priors,
    *,
    sizes: Sizes,
) -> State:
    """Draw the topic of each of a block's tokens, by the exact sampler's own loop."""
    unused = jnp.zeros(0, jnp.int32)
    state = State(z, docs.tags, n_dk, n_vk, n_k, m_uk=unused, m_k=unused, noise_k=None)
    return words.sweep(docs, priors, state, uniforms(key, z.size, first_uniform), sizes)


class SweepsWithMomentum:
    """Sweeps of a problem with no tags and no hyperparameters, at an exact sampler's priors."""

    first_stage_length = 3  # in units of a later stage

    def __init__(self, problem: Topics, exact: TopicSampler) -> None:
        self._exact = exact
        doc, word = problem.words
        self._n_groups = n = n_groups_for(len(doc), problem.n_docs)
        self._docs = Groups(np.bincount(doc, minlength=problem.n_docs), n)
        self._words = Groups(np.bincount(word, minlength=problem.n_words), n)

        block_of_token = self._docs.group[doc] * n + self._words.group[word]
        doc_row = self._docs.row[doc]
        in_order = np.argsort(block_of_token * self._docs.n_rows + doc_row, kind="stable")
        block_lengths = np.bincount(block_of_token, minlength=n * n)
        # All blocks are padded to one length, so that their sweep is compiled once.
        self._padded_length = bucket(int(block_lengths.max()))
        self._tokens = {
            divmod(block, n): tokens.astype(np.uint32)
            for block, tokens in enumerate(np.split(in_order, block_lengths.cumsum()[:-1]))
        }
        self._blocks = {
            block: self._documents(doc_row[tokens], self._words.row[word[tokens]])
            for block, tokens in self._tokens.items()
        }

    def _padded(self, by_token: np.ndarray) -> Array:
        return as_indices(np.pad(by_token, (0, self._padded_length - len(by_token))))

    def _documents(self, doc_rows: np.ndarray, word_rows: np.ndarray) -> Documents:
        starts = np.searchsorted(doc_rows, np.arange(self._docs.n_rows + 1))
        none = as_indices(NO_TAGS)
        return Documents(self._padded(word_rows), as_indices(starts), none, none, none)

    def for_sampler(self, exact: TopicSampler) -> Self:
        """A copy with the same blocks, which has the priors and the topics of this sampler."""
        other = copy.copy(self)
        other._exact = exact
        return other

    def _priors_by_group(self) -> list[Priors]:
        """The priors for each group of words, in which keywords have rows of their own."""
        priors = self._exact.sweep_inputs[-1]
        if priors.keywords is None:
            return [priors] * self._n_groups
        return [
            priors._replace(keywords=priors.keywords._replace(row_of_word=rows))
            for rows in self._words.split(np.asarray(priors.keywords.row_of_word))
        ]

    def start(self, z: np.ndarray, z_before: np.ndarray | None = None) -> MovingState:
        """The state with these topics. Without those of the sweep before, it is at rest."""
        now = self._counted(z)
        return MovingState(now, now if z_before is None else self._counted(z_before))

    def _counted(self, z: np.ndarray) -> Counted:
        whole = self._exact.counted(z, NO_TAGS)
        n_dk = self._docs.split(np.asarray(whole.n_dk))
        n_vk = self._words.split(np.asarray(whole.n_vk))
        by_block = {block: self._padded(z[tokens]) for block, tokens in self._tokens.items()}
        return Counted(by_block, Tables(n_dk, n_vk))

    def step(self, key: Key, state: MovingState) -> MovingState:
        """Draw every word's topic once."""
        n = self._n_groups
        (n_dk, n_vk), first_n_k = compiled(_with_momentum)(state.now.tables, state.before.tables)
        n_k = np.asarray(first_n_k)
        z = dict(state.now.z)
        priors = self._priors_by_group()

        def sweep(n_k: np.ndarray, block: tuple[int, int]) -> np.ndarray:
            """Sweep one block, and return the change in n_k."""
            d, v = block
            first_uniform = np.uint32((d * n + v) * self._padded_length)
            given = key, first_uniform, self._blocks[block], priors[v]
            after = compiled(sweep_block, donate=(0, 1))(
                n_dk[d], n_vk[v], n_k, z[block], *given, sizes=self._exact.sizes
            )
            n_dk[d], n_vk[v], z[block] = after.n_dk, after.n_vk, after.z
            return np.asarray(after.n_k) - n_k

        for offset in range(n):
            diagonal = [(d, (d + offset) % n) for d in range(n)]
            changes = map_on_spare_cores(functools.partial(sweep, n_k), diagonal)
            n_k = n_k + sum(changes)
        tables = compiled(_without_momentum, donate=(0,))(
            Tables(n_dk, n_vk), state.now.tables, state.before.tables
        )
        return MovingState(Counted(z, tables), state.now)

    def assignments(self, state: MovingState) -> Arrays:
        """The arguments with which `start` gives this state again."""
        return {"z": self._in_order(state.now), "z_before": self._in_order(state.before)}

    def _in_order(self, counted: Counted) -> np.ndarray:
        z = np.empty(len(self._exact.word_doc), np.uint32)
        for block, tokens in self._tokens.items():
            z[tokens] = np.asarray(counted.z[block])[: len(tokens)]
        return z

    def exact_state(self, state: MovingState) -> State:
        """The exact sampler's state with the same topics."""
        return self._exact.counted(self._in_order(state.now), NO_TAGS)
