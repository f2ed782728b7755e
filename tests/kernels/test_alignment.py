import itertools

import numpy as np
import pytest

from inference.diagnostics.alignment import align


def test_undoes_a_shuffle():
    rng = np.random.default_rng(0)
    base = rng.dirichlet(np.ones(30), 6)
    topics = np.stack([base[rng.permutation(6)] for _ in range(4)])
    for chain, order in zip(topics, align(topics, 2), strict=True):
        np.testing.assert_array_equal(chain[order], topics[2])


@pytest.mark.parametrize("groups", [np.zeros(5, int), np.array([0, 1, 0, 1, 1])])
def test_finds_the_least_hellinger_distance_within_groups(groups):
    topics = np.random.default_rng(1).dirichlet(np.ones(8), (2, 5))
    allowed = [list(p) for p in itertools.permutations(range(5)) if all(groups[list(p)] == groups)]
    a, b = np.sqrt(topics)
    best = min(allowed, key=lambda p: np.linalg.norm(a - b[p], axis=1).sum())
    assert align(topics, 0, groups).tolist() == [list(range(5)), best]
