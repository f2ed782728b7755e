"""Matching topics between chains, each of which numbers its topics in an arbitrary order."""

import numpy as np
from scipy.optimize import linear_sum_assignment

# Distances are summed over blocks of words, so that no table of topics is copied whole.
WORDS_PER_BLOCK = 2048


def hellinger(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The Hellinger distance of each topic (row) of `a` from each topic of `b`, from 0 to 1."""
    overlap = _bhattacharyya(a, b, 0)
    for first_word in range(WORDS_PER_BLOCK, a.shape[1], WORDS_PER_BLOCK):
        overlap += _bhattacharyya(a, b, first_word)
    return np.sqrt(np.maximum(1 - overlap, 0))


def _bhattacharyya(a: np.ndarray, b: np.ndarray, first_word: int) -> np.ndarray:
    """The sum of sqrt(p * q) over one block of words, for each pair of topics p and q."""
    words = slice(first_word, first_word + WORDS_PER_BLOCK)
    return np.sqrt(a[:, words]) @ np.sqrt(b[:, words]).T


def align(topics: np.ndarray, reference: int, groups: np.ndarray | None = None) -> np.ndarray:
    """For each chain, the order of its topics that best matches the reference chain.

    `topics` is (chain, topic, word), with rows that sum to 1. The result is (chain, topic), and
    `topics[c][result[c]]` has the least total Hellinger distance from `topics[reference]`.
    If `groups` gives each topic a group, such as a subtopic's label, then a topic is matched only
    within its group.
    """
    if np.ndim(topics) != 3:
        raise ValueError(f"topics must be (chain, topic, word), not of shape {np.shape(topics)}.")
    n_chains, n_topics, _ = np.shape(topics)
    group = np.zeros(n_topics, int) if groups is None else np.asarray(groups)
    if group.shape != (n_topics,):
        raise ValueError(f"groups must have one entry for each of the {n_topics} topics.")
    orders = np.tile(np.arange(n_topics), (n_chains, 1))
    for chain in np.delete(np.arange(n_chains), reference):
        distance = hellinger(topics[reference], topics[chain])
        distance[group[:, None] != group] = np.inf
        _, orders[chain] = linear_sum_assignment(distance)
    return orders
