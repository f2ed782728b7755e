"""Fitting by EM."""

import functools
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import xarray as xr

from inference.mixture import annealing
from ppl_models import arguments, limits
from ppl_models.errors import InputError
from ppl_models.fitting import mixture_em
from ppl_models.fitting.climbs import Run, best_of
from ppl_models.fitting.common import Job, assemble
from ppl_models.results.fit import Fit
from ppl_models.results.mixtures import MixtureFit

if TYPE_CHECKING:
    from ppl_models.models.mixture_base import MixtureModel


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
    job.model._require_own("EM routine")
    settings: dict[str, Any] = {
        "seed": job.seed,
        "max_iter": arguments.whole_number("max_iter", max_iter, least=0),
        "tol": arguments.number("tol", tol),
        "restarts": arguments.whole_number("restarts", restarts),
        "max_memory": limits.memory_budget(max_memory),
    }
    is_mixture = issubclass(job.model._fit_type, MixtureFit)
    for name, value in {"unlabeled_weight": unlabeled_weight, "anneal": anneal}.items():
        if value is not None and not is_mixture:
            raise InputError(
                f"{type(job.model).__name__} has no option {name!r}, which is for "
                "MultinomialMixture and SubtopicMixture; leave it out"
            )
    if not isinstance(anneal, bool | np.bool_ | None):
        raise InputError(f"anneal must be True or False, not {anneal!r}")
    weights = mixture_em.weights_to_try(1.0 if unlabeled_weight is None else unlabeled_weight)
    job.require_room(chains=1)

    steps = settings["max_iter"] + (len(annealing.SCHEDULE) - 1 if anneal else 0)
    with job.bar("EM", steps * settings["restarts"] * len(weights), "iteration") as bar:
        seeds = np.random.SeedSequence(job.seed).generate_state(restarts).tolist()
        runs = [Run(seed, max_iter, tol, bar.update) for seed in seeds]
        if is_mixture:
            model = cast("MixtureModel", job.model)
            best = mixture_em.search(model, job.corpus, runs, weights, bool(anneal))
            settings |= {"unlabeled_weight": best.unlabeled_weight, "anneal": bool(anneal)}
        else:
            best = best_of(functools.partial(job.model._em, job.corpus), runs)
    history = xr.DataArray(best.objective, dims="step", name="objective")
    if best.inverse_temperature is not None:
        history = history.assign_coords(inverse_temperature=("step", best.inverse_temperature))
    return assemble(
        job,
        "em",
        settings,
        history=history,
        stop_reason=best.stop_reason,
        means={name: value[None].copy() for name, value in job.variables(best.variables).items()},
        draws={},
    )
