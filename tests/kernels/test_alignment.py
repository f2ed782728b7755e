"""`align` finds the best matching of each chain's topics to those of a reference chain."""

import itertools

import numpy as np
import pytest

from inference.diagnostics.alignment import align


def test_undoes_a_shuffle():
    rng = np.random.default_rng(0)
    base = rng.dirichlet(np.ones(30), 6)
    topics = np.stack([base[rng.permutation(6)] for _ in range(4)])
    for chain, order in zip(topics, align(topics, reference=2), strict=True):
        np.testing.assert_array_equal(chain[order], topics[2])


@pytest.mark.parametrize("groups", [np.zeros(5, int), np.array([0, 1, 0, 1, 1])])
def test_finds_the_least_hellinger_distance_within_groups(groups):
    topics = np.random.default_rng(1).dirichlet(np.ones(8), (2, 5))
    every_order = [list(order) for order in itertools.permutations(range(5))]
    within_groups = [order for order in every_order if all(groups[order] == groups)]

    def total_distance(order):
        # The Hellinger distance is proportional to the Euclidean distance between square roots.
        return np.linalg.norm(np.sqrt(topics[0]) - np.sqrt(topics[1][order]), axis=1).sum()

    best = min(within_groups, key=total_distance)
    assert align(topics, reference=0, groups=groups).tolist() == [list(range(5)), best]
