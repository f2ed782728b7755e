"""Fitting by EM."""

import math

import jax
import numpy as np
import xarray as xr

from inference.backend.stopwatch import Stopwatch
from inference.contracts import EM
from inference.drivers import em as driver
from inference.drivers.em import Climb, Iterate
from inference.mixture import annealing, leave_one_out
from inference.mixture.em import MixtureEM
from ppl_models import arguments, limits
from ppl_models.errors import InputError
from ppl_models.fitting.assembly import assemble
from ppl_models.fitting.job import Job
from ppl_models.fitting.pace import Pace
from ppl_models.posterior.posterior import Settings
from ppl_models.results.fit import Fit

AUTO_WEIGHTS = (1.0, 0.3, 0.1, 0.03, 0.01, 0.0)


def fit(
    job: Job,
    *,
    max_iter: int = 200,
    tol: float = 1e-6,
    restarts: int = 1,
    unlabeled_weight: float | str | None = None,
    anneal: bool | None = None,
    max_memory: float = limits.MAX_MEMORY,
) -> Fit:
    """Climb from `restarts` starts, and keep the one with the highest objective.

    `unlabeled_weight` (by default 1) and `anneal` (by default False) are for mixtures only.
    """
    settings: Settings = {
        "seed": job.seed,
        "max_iter": arguments.whole_number("max_iter", max_iter, least=0),
        "tol": arguments.number("tol", tol),
        "restarts": arguments.whole_number("restarts", restarts),
        "max_memory": limits.memory_budget(max_memory),
    }
    job.require_room(chains=1)
    with jax.enable_x64(True):
        routines = _variants(job, job.model.em(job.corpus), unlabeled_weight, anneal)
        best = _best(job, routines, settings, bool(anneal))
        em, variables = best.estimate.em, best.estimate.variables
    settings["exact"] = getattr(em, "exact", False)
    if isinstance(em, MixtureEM):
        settings |= {"unlabeled_weight": em.unlabeled_weight, "anneal": bool(anneal)}
    history = xr.DataArray(best.objective, dims="step", name="objective")
    if best.inverse_temperature is not None:
        history = history.assign_coords(inverse_temperature=("step", best.inverse_temperature))
    return assemble(
        job, "em", settings, history=history, stop_reason=best.stop_reason, means=[variables]
    )


def _variants(job: Job, em: EM, unlabeled_weight: object, anneal: object) -> list[EM]:
    """The routine, once for each weight that is to be tried. This checks the mixtures' options."""
    if not isinstance(em, MixtureEM):
        for name, value in {"unlabeled_weight": unlabeled_weight, "anneal": anneal}.items():
            if value is not None:
                raise InputError(
                    f"{type(job.model).__name__} has no option {name!r}, which is for "
                    "MultinomialMixture and SubtopicMixture; leave it out"
                )
        return [em]
    if not isinstance(anneal, bool | np.bool_ | None):
        raise InputError(f"anneal must be True or False, not {anneal!r}")
    if not isinstance(unlabeled_weight, str):
        weight = 1.0 if unlabeled_weight is None else unlabeled_weight
        return [em.weighted(arguments.number("unlabeled_weight", weight, most=1))]
    if unlabeled_weight != "auto":
        raise InputError(
            f'unlabeled_weight must be a number from 0 to 1, or "auto", not {unlabeled_weight!r}'
        )
    if (em.mixture.labels < 0).all():
        raise InputError('unlabeled_weight="auto" is chosen by labels, and clusters have none')
    return [em.weighted(weight) for weight in AUTO_WEIGHTS]


def _best(job: Job, routines: list[EM], settings: Settings, anneal: bool) -> Climb[Iterate]:
    """The best restart of each routine, and of those the one that best predicts the labels.

    Objectives under different weights cannot be compared.
    """
    seeds = np.random.SeedSequence(job.seed).generate_state(settings["restarts"]).tolist()
    steps = settings["max_iter"] + (len(annealing.SCHEDULE) - 1 if anneal else 0)
    pace, watch = Pace("iteration", getattr(routines[0], "expected_seconds", math.inf)), Stopwatch()

    def on_progress(iterations: int) -> None:
        pace.observe(watch.lap(), iterations)
        bar.update(iterations)

    def climb(em: EM, seed: int) -> Climb[Iterate]:
        start = em.init(jax.random.key(seed, impl="threefry2x32"))
        options = {
            "max_iter": settings["max_iter"],
            "tol": settings["tol"],
            "on_progress": on_progress,
        }
        if anneal and isinstance(em, MixtureEM):
            return annealing.run(em, start, **options)
        return driver.run(em, start, **options)

    def restarted(em: EM) -> Climb[Iterate]:
        return driver.best_of(lambda seed: climb(em, seed), seeds)

    def score(found: Climb[Iterate]) -> tuple[float, ...]:
        em, _, expected = found.estimate
        if len(routines) == 1 or not isinstance(em, MixtureEM):
            return ()
        return leave_one_out.score(em.mixture, expected.responsibilities, em.unlabeled_weight)

    with job.bar("EM", steps * len(seeds) * len(routines), "iteration") as bar:
        return driver.best_of(restarted, routines, score)
