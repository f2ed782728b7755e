"""Each topic's share as a smooth curve over a number or a date.

At each point of a grid, a straight line is fitted to the documents near it, which are weighted by
a normal curve. This is local linear regression. Unlike a spline, it does not ripple beside a burst.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppl_models.data import columns
from ppl_models.posterior import shares
from ppl_models.posterior.by_group import Comparison

GRID_POINTS = 100

# The weights' standard deviation is this share of the range, over the fifth root of the number of
# clusters. Where documents are sparse it is wider, so that twice it spans `MIN_NEIGHBORS`.
BANDWIDTH_SHARE = 0.12
MIN_NEIGHBORS = 12
REACH = 5  # Documents that are more bandwidths away than this have no weight worth computing.


class Trend(NamedTuple):
    """Each topic's share and its bounds as (point, topic). A date is a year with a fraction."""

    points: np.ndarray
    share: np.ndarray
    low: np.ndarray
    high: np.ndarray


def trend(comparison: Comparison) -> Trend:
    """Smooth the shares of the compared documents over their values."""
    docs = comparison.values.index.to_numpy()
    x = columns.as_numbers(comparison.values)
    clusters = docs if comparison.clusters is None else comparison.clusters[docs]
    clusters = np.unique(clusters, return_inverse=True)[1]
    doc_topic = shares.of_documents(comparison.posterior, "plot_topics_by()")
    n_chains, _, n_topics = doc_topic.shape

    points = np.linspace(x.min(), x.max(), GRID_POINTS)
    usual_bandwidth = BANDWIDTH_SHARE * np.ptp(x) / (clusters.max() + 1) ** 0.2
    share, scatter, own = np.empty((3, n_chains, GRID_POINTS, n_topics))
    freedom = np.empty(GRID_POINTS)
    for i, point in enumerate(points):
        bandwidth = max(usual_bandwidth, _distance_to_neighbors(x - point, clusters) / 2)
        near = np.flatnonzero(np.abs(x - point) <= REACH * bandwidth)
        line = _LocalLine((x[near] - point) / bandwidth, clusters[near])
        freedom[i] = line.degrees_of_freedom
        for chain in range(n_chains):
            near_shares = doc_topic[chain, docs[near]]
            share[chain, i], scatter[chain, i] = line.fit(near_shares)
            own_variance = shares.own_variance(comparison.posterior, near_shares, docs[near])
            own[chain, i] = line.weights**2 @ own_variance
    return Trend(points, *comparison.interval(shares.Means(share, scatter + own, scatter, freedom)))


def _distance_to_neighbors(offsets: np.ndarray, clusters: np.ndarray) -> float:
    """How far it is to the farthest of the `MIN_NEIGHBORS` nearest clusters."""
    distances = np.full(clusters.max() + 1, np.inf)
    np.minimum.at(distances, clusters, np.abs(offsets))
    return float(np.sort(distances)[:MIN_NEIGHBORS][-1])


class _LocalLine:
    """A weighted regression on the offsets from one point, which are measured in bandwidths."""

    def __init__(self, offsets: np.ndarray, clusters: np.ndarray) -> None:
        self._matrix = np.column_stack([np.ones(len(offsets)), offsets])
        weighted = self._matrix.T * np.exp(-(offsets**2) / 2)
        # A slight penalty keeps the line level where the documents near the point have one value.
        penalty = np.diag([0, 0.01 * weighted[0].sum()])
        self._solver = np.linalg.solve(weighted @ self._matrix + penalty, weighted)
        self.weights = self._solver[0]  # The line's height at the point is this mean of the shares.

        numbers = np.unique(clusters, return_inverse=True)[1]
        self._sum_by_cluster = sparse.csr_array((self.weights, (numbers, np.arange(len(offsets)))))
        # As in `shares.of_groups`, a cluster's residuals are too small by its pull on the fit.
        leverage = np.bincount(numbers, (self._matrix * self._solver.T).sum(1))
        self._inflation = 1 / np.maximum(1 - leverage, 0.1)
        influence = np.bincount(numbers, np.abs(self.weights)) ** 2
        self.degrees_of_freedom = max(influence.sum() ** 2 / (influence**2).sum() - 1, 1)

    def fit(self, near_shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each topic's height at the point, and its variance from the scatter of the clusters."""
        coefficients = self._solver @ near_shares
        residuals = near_shares - self._matrix @ coefficients
        return coefficients[0], self._inflation @ (self._sum_by_cluster @ residuals) ** 2
