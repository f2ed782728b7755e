"""Which term of the formula a wrong conditional has wrong."""

import numpy as np
from jaxtyping import PyTree

from inference.contracts import Sampler
from ppl_models.checking.replay import own_oracle
from ppl_models.problem import Problem

LEAST_EXPLAINED = 0.5  # of the errors' variance
LOWEST_LOG = -200.0


def likeliest_mistake(
    problem: Problem, sampler: Sampler, state: PyTree, site: str, items: list[int]
) -> str:
    """The term that the errors in log odds follow most closely, or nothing if none does."""
    if not (oracle := own_oracle(problem, state.assignments)):
        return ""
    now = {name: np.array(values, np.int64) for name, values in state.assignments.items()}
    sums: dict[str, np.ndarray] = {}
    for right in oracle.conditionals(now, now, [(site, np.array(items))], {}):
        claimed = np.array([sampler.conditional(state, site, i) for i in right.items.tolist()])
        with np.errstate(divide="ignore", invalid="ignore"):
            errors = np.log(claimed) - right.log_weights
            usable = np.isfinite(errors) & (np.log(claimed) > LOWEST_LOG)
        errors = _centered(errors, usable)
        for name, term in {**right.log_factors, **right.shares}.items():
            both = np.stack([errors, _centered(term, usable)]).reshape(2, -1)
            sums[name] = sums.get(name, 0) + both @ both.T
    explained = {name: s[0, 1] ** 2 / (s[0, 0] * s[1, 1] + 1e-300) for name, s in sums.items()}
    best = max(explained, key=explained.__getitem__, default="")
    if not best or not explained[best] >= LEAST_EXPLAINED:
        return ""
    return f" Look first at {best}: it follows {explained[best]:.0%} of the error."


def _centered(values: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """A term that is the same for all of an item's outcomes changes no odds."""
    values = np.where(usable, values, 0).astype(float)
    mean = values.sum(1, keepdims=True) / np.maximum(usable.sum(1, keepdims=True), 1)
    return usable * (values - mean)
