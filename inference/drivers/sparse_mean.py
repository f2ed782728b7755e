"""A sum of Dirichlet means that stays as sparse as the counts behind it."""

import dataclasses
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse


@dataclasses.dataclass(frozen=True)
class SparseMean:
    """The table counts + outer(scale, prior) + dense. `np.asarray` spells it out."""

    counts: sparse.sparray
    scale: np.ndarray  # by row
    prior: np.ndarray  # by column
    dense: np.ndarray | None = None  # what a resumed chain had before

    @classmethod
    def of(cls, counts: sparse.sparray, prior: np.ndarray) -> Self:
        """(count + prior) / sum(count + prior), in each row."""
        prior = np.broadcast_to(prior, counts.shape[1])
        scale, scaled = 1 / (counts.sum(1) + prior.sum()), counts.astype(float, copy=False)
        by_rows = scaled.format == "csr"
        scaled.data *= scale.repeat(np.diff(scaled.indptr)) if by_rows else scale[scaled.indices]
        return cls(scaled, scale, prior)

    @property
    def shape(self) -> tuple[int, int]:
        return self.scale.size, self.prior.size

    @property
    def size(self) -> int:
        return self.scale.size * self.prior.size

    def __add__(self, other: "SparseMean | np.ndarray") -> "SparseMean":
        if isinstance(other, np.ndarray):
            return dataclasses.replace(self, dense=other)
        counts, scale = self.counts + other.counts, self.scale + other.scale
        return SparseMean(counts, scale, self.prior, other.dense)

    def __truediv__(self, draws: int) -> "SparseMean":
        dense = None if self.dense is None else self.dense / draws
        return SparseMean(self.counts / draws, self.scale / draws, self.prior, dense)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return self.write_into(np.empty(self.shape, dtype or float))

    def write_into(self, table: np.ndarray) -> np.ndarray:
        np.multiply(self.scale[:, None], self.prior, out=table, casting="same_kind")
        cells = self.counts.tocoo()
        table[cells.row, cells.col] += cells.data
        if self.dense is not None:
            table += self.dense
        return table
