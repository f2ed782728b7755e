"""Fitting by EM."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ppl_models import arguments, limits
from ppl_models.fitting.common import Job, assemble
from ppl_models.results.fit import Fit
from ppl_models.variables import Arrays


class Run(NamedTuple):
    """The settings of one climb."""

    seed: int
    max_iter: int
    tol: float
    on_progress: Callable[[int], Any] | None = None


class Estimate(NamedTuple):
    """Where a climb ended, and the objective on the way."""

    variables: Arrays
    objective: np.ndarray
    stop_reason: str


def fit(
    job: Job,
    *,
    max_iter: int = 200,
    tol: float = 1e-6,
    restarts: int = 1,
    max_memory: float = limits.MAX_MEMORY,
) -> Fit:
    """Climb from `restarts` starts, and keep the one with the highest objective."""
    job.model._require_own("EM routine")
    settings: dict[str, Any] = {
        "seed": job.seed,
        "max_iter": arguments.whole_number("max_iter", max_iter, least=0),
        "tol": arguments.number("tol", tol),
        "restarts": arguments.whole_number("restarts", restarts),
        "max_memory": limits.memory_budget(max_memory),
    }
    job.require_room(chains=1)
    best, interrupted = None, False
    with job.bar("EM", max_iter * restarts, "iteration") as bar:
        for seed in np.random.SeedSequence(job.seed).generate_state(restarts).tolist():
            try:
                estimate = job.model._em(job.corpus, Run(seed, max_iter, tol, bar.update))
            except KeyboardInterrupt:
                if best is None:
                    raise
                estimate = best._replace(stop_reason="interrupted")
            if best is None or estimate.objective[-1] > best.objective[-1]:
                best = estimate
            if interrupted := estimate.stop_reason == "interrupted":
                break
    assert best is not None
    values = job.variables(best.variables)
    return assemble(
        job,
        "em",
        settings,
        history=xr.DataArray(best.objective, dims="step", name="objective"),
        stop_reason="interrupted" if interrupted else best.stop_reason,
        means={name: value[None].copy() for name, value in values.items()},
        draws={},
    )
