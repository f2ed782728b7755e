"""A sum of Dirichlet means that takes no more memory than the sparse counts behind it.

The mean of a row is (counts + prior) / total, which has no zeros. But it is the sum of two parts
that are both small: counts / total, which is sparse, and prior / total, which over all the rows is
an outer product. Sums of such means have the same two parts.
"""

import dataclasses
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse


@dataclasses.dataclass(frozen=True)
class SparseMean:
    """The table `scaled_counts + outer(scale, prior) + dense`. `np.asarray` computes it in full."""

    scaled_counts: sparse.sparray  # each row of counts, times its scale
    scale: np.ndarray  # for each row, 1 / its total of counts and prior
    prior: np.ndarray  # for each column
    dense: np.ndarray | None = None  # the sums that a resumed chain had before its pause

    @classmethod
    def of(cls, counts: sparse.sparray, prior: np.ndarray) -> Self:
        """The mean of each row's Dirichlet. It may overwrite `counts`, which is CSR or CSC."""
        prior = np.broadcast_to(prior, counts.shape[1])
        scale = 1 / (counts.sum(1) + prior.sum())
        scaled = counts.astype(float, copy=False)
        if scaled.format == "csr":
            scaled.data *= scale.repeat(np.diff(scaled.indptr))
        else:
            scaled.data *= scale[scaled.indices]
        return cls(scaled, scale, prior)

    @property
    def shape(self) -> tuple[int, int]:
        return self.scale.size, self.prior.size

    @property
    def size(self) -> int:
        return self.scale.size * self.prior.size

    def __add__(self, earlier: "SparseMean | np.ndarray") -> "SparseMean":
        """Add this new mean to the sum of the earlier ones. Only that sum may have a dense part."""
        if isinstance(earlier, np.ndarray):
            return dataclasses.replace(self, dense=earlier)
        scaled_counts = self.scaled_counts + earlier.scaled_counts
        return SparseMean(scaled_counts, self.scale + earlier.scale, self.prior, earlier.dense)

    def __truediv__(self, draws: int) -> "SparseMean":
        dense = None if self.dense is None else self.dense / draws
        return SparseMean(self.scaled_counts / draws, self.scale / draws, self.prior, dense)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return self.write_into(np.empty(self.shape, dtype or float))

    def write_into(self, table: np.ndarray) -> np.ndarray:
        """Compute the table in an array that exists already, and return that array."""
        np.multiply(self.scale[:, None], self.prior, out=table, casting="same_kind")
        entries = self.scaled_counts.tocoo()
        table[entries.row, entries.col] += entries.data
        if self.dense is not None:
            table += self.dense
        return table
