"""The shape that every sampler has, and the checks on what callers hand to one."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np


class Sampler(Protocol):
    """A Markov chain over a model's discrete assignments. States have an `assignments` mapping."""

    def init(self, key: Any, assignments: Mapping[str, Any] | None = None) -> Any:
        """A state with random assignments, or with the given ones."""

    def step(self, key: Any, state: Any) -> Any:
        """The state after one sweep."""

    def log_joint(self, state: Any) -> Any:
        """log P(data, assignments), with the parameters summed out."""

    def conditional(self, state: Any, site: str, i: int) -> Any:
        """The distribution of assignment i of a site, given all the others."""

    def draw_parameters(self, key: Any, state: Any) -> Mapping[str, Any]:
        """One draw of the parameters given the assignments."""


def checked_values(site: str, values: Any, length: int, outcomes: int) -> np.ndarray:
    """`values` as integers, once they are known to be in range: JAX would clamp them silently."""
    array = np.asarray(values)
    if array.shape != (length,):
        raise ValueError(
            f"assignments[{site!r}] needs {length} values, but has shape {array.shape}"
        )
    if not ((array >= 0) & (array < outcomes) & (array % 1 == 0)).all():
        raise ValueError(f"assignments[{site!r}] must be whole numbers from 0 to {outcomes - 1}")
    return array.astype(np.int64)


def checked_index(assignments: Mapping[str, Any], site: str, i: int) -> np.uint32:
    """`i`, once it is known to be an item of the site."""
    if site not in assignments:
        raise ValueError(f"site must be one of {list(assignments)}, not {site!r}")
    if not 0 <= i < len(assignments[site]):
        raise ValueError(f"site {site!r} has {len(assignments[site])} items, so no item {i}")
    return np.uint32(i)
