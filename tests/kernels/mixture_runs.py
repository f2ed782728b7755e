"""The mixtures' EM on bare arrays, with its results as plain tables."""

from typing import NamedTuple

import jax
import numpy as np

from inference.drivers import em as driver
from inference.mixture import annealing
from inference.mixture.em import MixtureEM
from inference.mixture.problem import Mixture, Parameters, Priors

__all__ = ["Parameters", "Priors"]


class Result(NamedTuple):
    parameters: Parameters
    responsibilities: np.ndarray
    objective: np.ndarray


def result(run):
    em, _, expected = run.estimate
    parameters = em.mixture.to_tables(run.estimate.variables)
    return Result(parameters, np.asarray(expected.responsibilities), run.objective)


def _climb(run, data, seed, unlabeled_weight=1.0, **options):
    em = MixtureEM(Mixture(*data)).weighted(unlabeled_weight)
    return run(em, em.init(jax.random.key(seed)), **options)


def fit(*data, **options):
    return result(_climb(driver.run, data, **options))


def anneal(*data, **options):
    run = _climb(annealing.run, data, **options)
    return result(run), run.inverse_temperature


def objective(counts, labels, owner, priors, parameters):
    mixture = Mixture(counts, labels, owner, priors)
    return MixtureEM(mixture).objective(mixture.to_variables(parameters))


def expected_counts(counts, labels, owner, parameters):
    mixture = Mixture(counts, labels, owner, Priors(1.0, 1.0, 1.0))
    return [
        np.asarray(x) for x in MixtureEM(mixture).e_step(mixture.to_variables(parameters)).counts
    ]
