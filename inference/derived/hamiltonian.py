"""One update of any hyperparameters given the counts: a short run of Hamiltonian Monte Carlo.

With the tables summed out, the hyperparameters' density is differentiable whatever the story does
with them. Nothing is tuned, so the chain is exact from its first sweep. Instead each coordinate is
scaled by an estimate of its curvature that is made once, and the step size is random over a range
that is wider than that estimate's error.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from inference.contracts import Arrays
from inference.derived.hyperparameters import (
    Hyperparameters,
    PriorsAtPosition,
    UsedCells,
    log_evidence,
    used_cells,
)
from inference.derived.reading import Reading

LEAPFROG_STEPS = 3
SMALLEST_STEP, LARGEST_STEP = 0.05, 2.0  # for one coordinate, in its standard deviations
CURVATURE_PROBES = 16
MIN_CURVATURE = 0.25

Used = dict[str, UsedCells]


class HyperparameterUpdate:
    """The update for one reading. `typical` has the counts of any assignments."""

    def __init__(
        self, reading: Reading, hyperparameters: Hyperparameters, typical: np.ndarray
    ) -> None:
        story = reading.survey
        self._cells = {name: reading.cells.of_table[name] for name in hyperparameters.tables}
        self._most_used = {}
        for name, cells in self._cells.items():
            n_reads = sum(story.n_items(s) for s, c in story.choices.items() if name in c.tables)
            self._most_used[name] = min(cells.size, n_reads)

        start, used = hyperparameters.start, self._used(typical)
        shapes = {name: x.places.shape for name, x in used.items()}
        with jax.enable_x64(True):
            traced = hyperparameters.traced
            probe = traced.compile(f"curvature {shapes}", _curvature, start, used, start, used)
            self._move = traced.compile(f"move {shapes}", _move, start, used, start, start)

        rng = np.random.default_rng(0)
        estimates = []
        for _ in range(CURVATURE_PROBES):
            signs = {
                name: x._replace(counts=rng.choice([-1.0, 1.0], len(x.counts)))
                for name, x in used.items()
            }
            estimates.append(probe(start, used, rng.choice([-1.0, 1.0], len(start)), signs))
        self._scale = np.fmax(np.mean(estimates, 0), MIN_CURVATURE) ** -0.5

    def _used(self, counts: np.ndarray) -> Used:
        return {
            name: used_cells(counts[cells], self._most_used[name])
            for name, cells in self._cells.items()
        }

    def __call__(
        self, position: np.ndarray, counts: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The next position, given the count of each cell."""
        step = np.exp(rng.uniform(np.log(SMALLEST_STEP), np.log(LARGEST_STEP)))
        steps = step * len(position) ** -0.25 * self._scale
        momentum = rng.standard_normal(len(position))
        proposal, log_ratio = self._move(position, self._used(counts), momentum, steps)
        return proposal if -rng.exponential() < log_ratio else position  # which rejects NaN


def _curvature(
    priors_at: Callable[[Array], PriorsAtPosition],
    position: Array,
    used: Used,
    signs: Array,
    of_cells: Used,
) -> Array:
    """A random estimate of the diagonal of the curvature, whose mean is about right.

    Each cell that is used tells about as much of its log concentration as one Poisson count does
    of its log rate. The prior's own curvature is added, by Hutchinson's estimator.
    """

    def signed_logs(x: Array) -> Array:
        concentrations = priors_at(x).concentrations
        total = jnp.zeros(())
        for name, (places, counts, _) in used.items():
            logs = jnp.log(concentrations[name].ravel()[places])
            total += jnp.sum(jnp.where(counts > 0, of_cells[name].counts * logs, 0))
        return total

    def log_prior(x: Array) -> Array:
        priors = priors_at(x)
        return priors.log_prior + priors.log_jacobian

    _, bent = jax.jvp(jax.grad(log_prior), (position,), (signs,))
    return jax.grad(signed_logs)(position) ** 2 - signs * bent


def _move(
    priors_at: Callable[[Array], PriorsAtPosition],
    position: Array,
    used: Used,
    momentum: Array,
    steps: Array,
) -> tuple[Array, Array]:
    """Follow a trajectory, and return its end and the log of the Metropolis ratio."""

    def log_density(x: Array) -> Array:
        priors = priors_at(x)
        return priors.log_prior + priors.log_jacobian + log_evidence(priors.concentrations, used)

    def leapfrog(now: tuple[Array, Array], kick: Array) -> tuple[tuple[Array, Array], Arrays]:
        x, p = now
        density, slope = jax.value_and_grad(log_density)(x)
        p += kick * steps * slope
        return (x + steps * p, p), {"position": x, "density": density}

    kicks = jnp.array([0.5, *[1.0] * (LEAPFROG_STEPS - 1), 0.5])
    (_, last_momentum), path = lax.scan(leapfrog, (position, momentum), kicks)
    kinetic_gain = (last_momentum @ last_momentum - momentum @ momentum) / 2
    positions, densities = path["position"], path["density"]
    return jnp.asarray(positions[-1]), densities[-1] - densities[0] - kinetic_gain
