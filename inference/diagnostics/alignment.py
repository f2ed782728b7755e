"""Matching topics between chains, whose numbering is arbitrary."""

import functools
import operator

import numpy as np
from scipy.optimize import linear_sum_assignment

BLOCK = 2048  # words at a time, so that no table of topics is copied whole


def hellinger(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The distance of each of a's topics from each of b's."""
    blocks = (slice(first, first + BLOCK) for first in range(0, a.shape[1], BLOCK))
    alike = functools.reduce(
        operator.iadd, (np.sqrt(a[:, at]) @ np.sqrt(b[:, at]).T for at in blocks)
    )
    return np.sqrt(np.maximum(1 - alike, 0))


def align(topics: np.ndarray, reference: int, groups: np.ndarray | None = None) -> np.ndarray:
    """Orders (chain, K) such that `topics[c][order[c]]` best matches `topics[reference]`.

    `topics` is (chain, K, V), with rows that sum to 1. The match has the least total Hellinger
    distance. Given `groups`, a topic is matched only within its group, such as a subtopic's label.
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
        orders[chain] = linear_sum_assignment(distance)[1]
    return orders
