"""EM for a story that has been read.

A cell's expected count is the derivative of the summed-out log likelihood by the log of its
probability, so the E-step is one gradient. The M-step adds the priors and normalizes.

A table with a row for each document has too few counts for a point estimate, and so does one whose
concentration is inferred. Those are averaged over, as in variational Bayes: the parameters hold the
concentration of a Dirichlet posterior q, and exp(E_q log p) stands in for each probability.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import optimize
from scipy.special import digamma, gammaln

from inference.contracts import Arrays, Key
from inference.derived.hyperparameters import PriorsAtPosition, UsedCells, log_evidence, values_at
from inference.derived.reading import Reading
from inference.derived.refusals import OutsideClassError, listed, refusal
from inference.derived.sampler import DerivedSampler
from inference.derived.summing import Batch, Summing
from inference.derived.survey import CONJUGATE
from inference.dirichlet.sampler import generator
from inference.programs.densities import SMALLEST_LOG
from inference.programs.tracing import jit_with_constants

START_SWEEPS = 50
EXACT_TAGS = 3  # A document's further tags enter through a bound, since each triples the cost.
HYPERPARAMETER_STEPS = 3  # of L-BFGS, in each M-step


class Expected(NamedTuple):
    counts: Arrays  # by table
    position: np.ndarray  # of the hyperparameters, from which the M-step climbs
    objective: float


class DerivedEM:
    """EM, in float64. Its parameters are the story's continuous sites, by name."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        story = reading.survey
        for name, site in (story.tables | story.hyperparameters).items():
            cannot_average = site.is_beta or name in story.hyperparameters
            if site.depends_on and site.distribution in CONJUGATE and cannot_average:
                reason = f"has a concentration that depends on {listed(site.depends_on)}"
                advice = 'Fit by method="gibbs".'
                raise refusal(name, f"{reason}, which EM cannot estimate along with it", advice)
        self._averaged = [
            name
            for name, table in story.tables.items()
            if not table.is_beta
            and (table.depends_on or story.documents.n_docs in table.shape[:-1])
        ]
        if self._averaged:
            self.posteriors = self._posteriors

        summing = Summing(reading)
        self.exact = summing.most_tags() <= EXACT_TAGS and not story.hyperparameters
        self._gradients = _gradients_of_batches(summing)
        self._hyperparameter_slope: Callable[..., tuple[np.ndarray, np.ndarray]] | None = None

    def _posteriors(self, params: Mapping[str, np.ndarray]) -> Arrays:
        return {name: params[name] for name in self._averaged}

    def _concentrations(self, position: np.ndarray) -> Arrays:
        priors = self.reading.priors_at(position)
        cells = self.reading.cells.of_table
        return {name: priors[cells[name]] for name in self.reading.survey.tables}

    def _from_counts(self, counts: Arrays, position: np.ndarray) -> Arrays:
        params = values_at(self.reading.hyperparameters, position)
        for name, prior in self._concentrations(position).items():
            smoothed = counts[name] + prior
            if name in self._averaged:
                params[name] = smoothed
            else:
                p = smoothed / smoothed.sum(-1, keepdims=True)
                params[name] = self.reading.survey.tables[name].as_value(p)
        return params

    def init(self, key: Key) -> Arrays:
        """The counts after a few Gibbs sweeps, which escape poor optima that EM cannot."""
        try:
            sampler = DerivedSampler(self.reading, draws_hyperparameters=False)
        except OutsideClassError:
            return self._random_start(generator(key))
        state = sampler.init(key)
        for of_sweep in generator(key).integers(2**32, size=(START_SWEEPS, 2), dtype=np.uint32):
            state = sampler.step(of_sweep, state)
        return self._from_counts(sampler.tables(state), state.position)

    def _random_start(self, rng: np.random.Generator) -> Arrays:
        """The counts that are expected under the priors' means, each scaled at random."""
        start = self.reading.start
        means = {
            name: prior / prior.sum(-1, keepdims=True)
            for name, prior in self._concentrations(start).items()
        }
        _, counts = self._likelihood_and_counts({name: np.log(p) for name, p in means.items()})
        scaled = {name: n * rng.gamma(2.0, 0.5, n.shape) for name, n in counts.items()}
        return self._from_counts(scaled, start)

    def _likelihood_and_counts(self, logs: Arrays) -> tuple[float, Arrays]:
        cells = self.reading.cells
        log_p = np.zeros(cells.n_table_cells)
        for name, of_table in logs.items():
            log_p[cells.of_table[name]] = np.maximum(of_table, SMALLEST_LOG)
        log_likelihood, counts = 0.0, np.zeros(len(log_p))
        for gradient in self._gradients:
            of_batch, counts_of_batch = gradient(log_p)
            log_likelihood += float(of_batch)
            counts += counts_of_batch
        if not np.isfinite(log_likelihood):
            story = self.reading.survey
            observed = next(name for name, c in story.choices.items() if not c.latent)
            advice = "Give each row of constant probabilities an outcome that the data allow."
            raise refusal(observed, "has data that the story makes impossible", advice)
        return log_likelihood, {name: counts[cells.of_table[name]] for name in logs}

    def e_step(self, params: Mapping[str, np.ndarray]) -> Expected:
        hyperparameters = self.reading.hyperparameters
        position, objective = self.reading.position_of(params), 0.0
        if hyperparameters:
            objective = float(hyperparameters.at(position).log_prior_for_em)
        logs = {}
        for name, prior in self._concentrations(position).items():
            value = np.asarray(params[name], float)
            if name in self._averaged:
                logs[name] = digamma(value) - digamma(value.sum(-1, keepdims=True))
                minus_divergence = _log_beta(value) - _log_beta(prior)
                objective += minus_divergence.sum() + np.sum((prior - value) * logs[name])
            else:
                logs[name] = np.log(self.reading.survey.tables[name].as_rows(value))
                objective += np.sum(prior * logs[name])
        log_likelihood, counts = self._likelihood_and_counts(logs)
        return Expected(counts, position, objective + log_likelihood)

    def m_step(self, expected: Expected) -> Arrays:
        return self._from_counts(expected.counts, self._better_position(expected))

    def objective(self, params: Mapping[str, np.ndarray]) -> float:
        return self.e_step(params).objective

    def estimates(self, params: Mapping[str, np.ndarray], expected: Expected) -> Arrays:
        """The parameters, with the mean of each posterior in place of its concentration."""
        means = {n: params[n] / params[n].sum(-1, keepdims=True) for n in self._averaged}
        return {**params, **means}

    def _better_position(self, expected: Expected) -> np.ndarray:
        """Climb the objective in the hyperparameters, with each q at its best for them."""
        hyperparameters, position = self.reading.hyperparameters, expected.position
        if hyperparameters is None:
            return position
        used = {}
        for name in hyperparameters.tables:
            counts = expected.counts[name]
            used[name] = UsedCells(np.arange(counts.size), counts.ravel(), counts.sum(-1))
        if self._hyperparameter_slope is None:
            with jax.enable_x64(True):
                traced = hyperparameters.traced
                self._hyperparameter_slope = traced.compile("descent", _descent, position, used)
        options = {"maxiter": HYPERPARAMETER_STEPS}
        slope = self._hyperparameter_slope
        found = optimize.minimize(
            slope, position, args=(used,), jac=True, method="L-BFGS-B", options=options
        )
        return found.x if found.fun <= slope(position, used)[0] else position


def _descent(
    priors_at: Callable[[Array], PriorsAtPosition], position: Array, used: dict[str, UsedCells]
) -> tuple[Array, Array]:
    """Minus the part of the objective that depends on the hyperparameters, and its gradient."""

    def loss(x: Array) -> Array:
        priors = priors_at(x)
        return -priors.log_prior_for_em - log_evidence(priors.concentrations, used)

    return jax.value_and_grad(loss)(position)


def _log_beta(concentration: np.ndarray) -> np.ndarray:
    """The log of a Dirichlet's normalizing constant, for each row."""
    return gammaln(concentration).sum(-1) - gammaln(concentration.sum(-1))


def _gradients_of_batches(summing: Summing) -> list[Callable[[np.ndarray], tuple]]:
    """Functions from the log of each table cell to a batch's log likelihood and its gradient."""
    cells = summing.reading.cells
    others = np.concatenate([np.zeros(cells.n_share_cells), cells.constants])

    def log_likelihood(log_p: Array, batch: Batch) -> Array:
        read = batch.read(jnp.concatenate([jnp.exp(log_p), others]))
        return summing.by_document(read, batch, EXACT_TAGS).sum()

    gradient = jax.value_and_grad(log_likelihood)
    example = np.zeros(cells.n_table_cells)
    if summing.pointer:  # The sum over tags is laid out for the documents' own sizes.
        whole = summing.whole()
        return [jit_with_constants(lambda log_p: gradient(log_p, whole), example)]
    batches = list(summing.batches())
    of_batch = jit_with_constants(gradient, example, batches[0])

    def of(batch: Batch) -> Callable[[np.ndarray], tuple]:
        return lambda log_p: of_batch(log_p, batch)

    return [of(batch) for batch in batches]
