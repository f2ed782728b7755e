"""The collapsed log joint of a NumPyro story, found without any formula of the samplers.

At any parameters,

    log P(data, assignments) = log P(data, assignments, parameters)
                               - log P(parameters | data, assignments).

The first term is the story's density. For conjugate Dirichlet and Beta sites, the second can be
read off that density too: it is sum((c - 1) log p) in a site p, so its gradient gives c.
"""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from inference.contracts import Arrays
from inference.programs import stories
from inference.programs.tracing import Program, jit_with_constants


def is_conjugate(program: Program) -> bool:
    """Whether every parameter of the story is a Dirichlet or a Beta."""
    kinds = {site.distribution for site in stories.parameters(program).values()}
    return kinds <= {"Dirichlet", "Beta"}


class CollapsedJoint:
    """Call it with values for the story's discrete sites."""

    def __init__(self, program: Program, example: Mapping[str, np.ndarray], seed: int) -> None:
        self._program, self._sites = program, stories.parameters(program)
        self._rng = np.random.default_rng(seed)
        self.redraw_parameters()
        self._evaluate = jit_with_constants(self._collapsed, self._point, _integers(example))

    def redraw_parameters(self) -> None:
        """Evaluate at other parameters from now on, which must make no difference."""
        self._point = {}
        for name, site in self._sites.items():
            p = self._rng.uniform(0.2, 0.8, site.shape)
            self._point[name] = p if site.distribution == "Beta" else p / p.sum(-1, keepdims=True)

    def __call__(self, assignments: Mapping[str, np.ndarray]) -> float:
        value = float(self._evaluate(self._point, _integers(assignments)))
        return -np.inf if np.isnan(value) else value  # an impossible state has no gradient

    def _collapsed(self, point: dict[str, Array], assignments: dict[str, Array]) -> Array:
        def density(changed: dict[str, Array]) -> Array:
            values = point | changed | assignments
            with numpyro.validation_enabled(False):
                return numpyro.infer.util.log_density(self._program, (), {}, values)[0]

        result, slope = jax.value_and_grad(density)(point)
        # A Beta has two unknowns, so it needs the slope at a second point.
        halves = {n: p / 2 for n, p in point.items() if self._sites[n].distribution == "Beta"}
        slope_at_half = jax.grad(density)(halves) if halves else {}
        for name, p in point.items():
            if name in halves:
                conditional = _beta(p, slope[name], halves[name], slope_at_half[name])
            else:
                conditional = dist.Dirichlet(1 + p * slope[name], validate_args=False)
            result -= jnp.sum(conditional.log_prob(p))
        return result


def _beta(p: Array, slope_p: Array, q: Array, slope_q: Array) -> dist.Distribution:
    """The Beta(a, b) with these slopes: slope * p * (1 - p) = (a - 1) - (a + b - 2) * p."""
    line_p, line_q = slope_p * p * (1 - p), slope_q * q * (1 - q)
    both = (line_q - line_p) / (p - q)
    first = line_p + both * p
    return dist.Beta(first + 1, both - first + 1, validate_args=False)


def _integers(assignments: Mapping[str, np.ndarray]) -> Arrays:
    return {name: np.asarray(values, np.int32) for name, values in assignments.items()}
