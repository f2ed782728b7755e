"""The collapsed log joint of a NumPyro story, found without any formula of the samplers.

At any parameters,

    log P(data, assignments) = log P(data, assignments, parameters)
                               - log P(parameters | data, assignments).

The first term is the story's density. For conjugate Dirichlet and Beta sites, the second can be
read off that density too. As a function of one site p, the log density is sum((c - 1) log p) plus a
constant, where c is the concentration of p's conditional. So its gradient gives c.

Any other parameters must be given values, and then count among the assignments.
"""

from collections.abc import Collection, Mapping

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from inference.contracts import Arrays
from inference.programs import stories
from inference.programs.densities import unwrapped
from inference.programs.tracing import Program, jit_with_constants

ROUNDING = 1e-14  # of a float64 near 1


def is_conjugate(program: Program, given: Collection[str] = ()) -> bool:
    """Whether every parameter of the story, but for the `given` ones, is a Dirichlet or a Beta."""
    sites = stories.parameters(program)
    kinds = {site.distribution for name, site in sites.items() if name not in given}
    return kinds <= {"Dirichlet", "Beta"}


class CollapsedJoint:
    """log P(data, assignments) as a function of values for the story's discrete sites.

    `example` holds such values, and those of any parameters that are not to be summed out. The
    function is compiled for their shapes.
    """

    def __init__(self, program: Program, example: Mapping[str, np.ndarray], seed: int) -> None:
        self._program = program
        parameters = stories.parameters(program)
        self._sites = {name: site for name, site in parameters.items() if name not in example}
        self._given = parameters.keys() & example.keys()
        self._rng = np.random.default_rng(seed)
        self.redraw_parameters()
        self._evaluate = jit_with_constants(
            self._collapsed, self._parameters, self._typed(example), runs_often=False
        )

    def redraw_parameters(self) -> None:
        """Evaluate at other random parameters from now on, which must make no difference."""
        self._parameters = {}
        for name, site in self._sites.items():
            p = self._rng.uniform(0.2, 0.8, site.shape)  # Far from 0 and 1, where logs are steep.
            if site.distribution != "Beta":
                p = p / p.sum(-1, keepdims=True)
            self._parameters[name] = p

    def __call__(self, assignments: Mapping[str, np.ndarray]) -> float:
        value = float(self._evaluate(self._parameters, self._typed(assignments)))
        # An impossible state has no gradient, and so comes out as NaN.
        return -np.inf if np.isnan(value) else value

    def _typed(self, values: Mapping[str, np.ndarray]) -> Arrays:
        """Give the values one type for integers and one for reals, as compiled code needs."""
        return {
            name: np.asarray(value, float if name in self._given else np.int32)
            for name, value in values.items()
        }

    def _collapsed(self, parameters: dict[str, Array], assignments: dict[str, Array]) -> Array:
        """The story's log density, minus that of each parameter's conditional."""

        def density(changed: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
            values = parameters | changed | assignments
            with numpyro.validation_enabled(False):
                total, trace = numpyro.infer.util.log_density(self._program, (), {}, values)
            priors = {name: unwrapped(trace[name]["fn"]) for name in parameters}
            return total, {
                name: prior.concentration
                for name, prior in priors.items()
                if isinstance(prior, dist.Dirichlet)
            }

        (result, priors), slope = jax.value_and_grad(density, has_aux=True)(parameters)
        # A Beta has two unknowns, so it needs the slope at a second point.
        halves = {
            name: p / 2
            for name, p in parameters.items()
            if self._sites[name].distribution == "Beta"
        }
        slope_at_half = jax.grad(density, has_aux=True)(halves)[0] if halves else {}
        for name, p in parameters.items():
            if name in halves:
                conditional = _beta_with_slopes(p, slope[name], halves[name], slope_at_half[name])
            else:
                # Adding 1 loses the digits of a tiny prior, which a cell with no count must keep.
                found = 1 + p * slope[name]
                is_prior = jnp.abs(found - priors[name]) < ROUNDING
                concentration = jnp.where(is_prior, priors[name], found)
                conditional = dist.Dirichlet(concentration, validate_args=False)
            result -= jnp.sum(conditional.log_prob(p))
        return result


def _beta_with_slopes(p: Array, slope_p: Array, q: Array, slope_q: Array) -> dist.Distribution:
    """Find the Beta(a, b) whose log density has these slopes at p and at q.

    At any p, slope * p * (1 - p) = (a - 1) - (a + b - 2) * p. That is a straight line in p, so two
    points determine it.
    """
    line_at_p = slope_p * p * (1 - p)
    line_at_q = slope_q * q * (1 - q)
    a_plus_b_minus_2 = (line_at_q - line_at_p) / (p - q)
    a_minus_1 = line_at_p + a_plus_b_minus_2 * p
    return dist.Beta(a_minus_1 + 1, a_plus_b_minus_2 - a_minus_1 + 1, validate_args=False)
