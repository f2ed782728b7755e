"""Least squares with standard errors that allow for clusters, even if there are few.

A contrast of a regression's coefficients is a weighted sum of the outcomes. Its variance is taken
in two ways, and the one that gives the wider interval is used:

- The robust variance assumes only that clusters are independent. It is Bell and McCaffrey's (2002)
  "CR2", with their degrees of freedom. Without clusters it is "HC2".
- The pooled variance assumes that all clusters scatter alike. Topic shares are skewed, so a small
  group often lacks a topic by chance. Its own scatter is then nil, and the robust variance alone
  would make that chance look certain.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppl_models.posterior.pooling import t_quantile

RANK_TOLERANCE = 1e-9  # Under this share of the largest, a singular value counts as zero.
EXACT_FIT = 1e-8  # A leverage this near 1 means that a cluster has a coefficient to itself.


class Estimate(NamedTuple):
    """A contrast's value, its variance and that variance's degrees of freedom, for each outcome."""

    value: np.ndarray
    variance: np.ndarray
    degrees_of_freedom: np.ndarray


class Regression:
    """A design matrix with a cluster for each row, ready for any outcomes and contrasts."""

    def __init__(self, matrix: np.ndarray, clusters: np.ndarray | None) -> None:
        n_rows = len(matrix)
        left, singular, right = np.linalg.svd(matrix, full_matrices=False)
        is_kept = singular > RANK_TOLERANCE * singular[0]
        self._basis = left[:, is_kept]  # Orthonormal columns with the span of the matrix's.
        self._singular = singular[is_kept]
        self._directions = right[is_kept]

        rows = np.arange(n_rows)
        numbers = rows if clusters is None else np.unique(clusters, return_inverse=True)[1]
        self._membership = sparse.csr_array((np.ones(n_rows), (numbers, rows)))
        self._sizes = np.bincount(numbers)
        self._corrected_basis = self._correct_for_leverage()
        # The clusters' means lose a degree of freedom for each coefficient that is fitted to them.
        n_fitted = (((self._membership @ self._basis) ** 2).sum(1) / self._sizes).sum()
        self.free_clusters = len(self._sizes) - n_fitted

    def _correct_for_leverage(self) -> np.ndarray:
        """The basis with each cluster's rows multiplied by (I - H)^(-1/2), for its hat matrix H.

        A fit is drawn toward each cluster, so residuals understate the scatter. This undoes that.
        """
        corrected = self._basis * _inflation((self._basis**2).sum(1))[:, None]
        starts = self._membership.indptr
        for cluster in np.flatnonzero(self._sizes > 1):
            rows = self._membership.indices[starts[cluster] : starts[cluster + 1]]
            left, singular, right = np.linalg.svd(self._basis[rows], full_matrices=False)
            corrected[rows] = left * (singular * _inflation(singular**2)) @ right
        return corrected

    def can_estimate(self, contrast: np.ndarray) -> bool:
        """Whether the data tell this contrast. They do not if it is confounded with the rest."""
        unexplained = contrast - (self._directions @ contrast) @ self._directions
        return bool(np.linalg.norm(unexplained) < 1e-6 * np.linalg.norm(contrast))

    def estimate(self, contrasts: np.ndarray, outcomes: np.ndarray, level: float) -> Estimate:
        """Estimate each contrast, which is a row, for each outcome, which is a column.

        `level` is that of the intervals, by which the two kinds of variance are compared.
        """
        residuals = outcomes - self._basis @ (self._basis.T @ outcomes)
        shared, own = self._variance_components(residuals)
        pooled_freedom = max(self.free_clusters, 1)
        estimates = []
        for contrast in contrasts:
            coordinates = self._directions @ contrast / self._singular
            weights = self._basis @ coordinates
            pooled = shared * ((self._membership @ weights) ** 2).sum() + own * (weights**2).sum()

            corrected = self._corrected_basis @ coordinates
            robust = ((self._membership @ (corrected[:, None] * residuals)) ** 2).sum(0)
            robust_freedom = self._robust_freedom(corrected)

            robust_is_wider = (
                robust * t_quantile(robust_freedom, level) ** 2
                > pooled * t_quantile(pooled_freedom, level) ** 2
            )
            variance = np.where(robust_is_wider, robust, pooled)
            freedom = np.where(robust_is_wider, robust_freedom, pooled_freedom)
            estimates.append((weights @ outcomes, variance, freedom))
        return Estimate(*map(np.array, zip(*estimates, strict=True)))

    def _variance_components(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The variance that the rows of a cluster share, and that which each has of its own."""
        n_rows, rank = self._basis.shape
        total = (residuals**2).sum(0) / max(n_rows - rank, 1)
        if len(self._sizes) == n_rows:
            return np.zeros_like(total), total
        cluster_means = self._membership @ residuals / self._sizes[:, None]
        within = ((residuals - self._membership.T @ cluster_means) ** 2).sum(0)
        own = within / (n_rows - len(self._sizes))
        # As in an analysis of variance, a cluster's mean has the variance shared + own / size.
        between = self._sizes @ cluster_means**2 / max(self.free_clusters, 1)
        return np.maximum(between - own, 0) / self._sizes.mean(), own

    def _robust_freedom(self, corrected_weights: np.ndarray) -> float:
        """Satterthwaite's degrees of freedom of the robust variance, were the rows independent.

        The clusters' sums of weighted residuals then have the covariance diag(own) - fitted @
        fitted.T. The answer is its squared trace over the trace of its square.
        """
        own = self._membership @ corrected_weights**2
        fitted = self._membership @ (corrected_weights[:, None] * self._basis)
        fitted_squares = (fitted**2).sum(1)
        trace = (own - fitted_squares).sum()
        trace_of_square = own @ own - 2 * own @ fitted_squares + ((fitted.T @ fitted) ** 2).sum()
        return max(trace**2 / trace_of_square, 1) if trace_of_square > 0 else 1


def _inflation(leverage: np.ndarray) -> np.ndarray:
    """1 / sqrt(1 - leverage), or 0 where the fit is exact and leaves no residual to inflate."""
    left_over = 1 - leverage
    return np.where(left_over > EXACT_FIT, 1 / np.sqrt(np.maximum(left_over, EXACT_FIT)), 0)
