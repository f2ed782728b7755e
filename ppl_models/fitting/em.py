"""Fitting by EM."""

import functools
import math

import jax
import numpy as np
import xarray as xr
from tqdm import tqdm

from inference.backend.stopwatch import Stopwatch
from inference.contracts import EM
from inference.drivers import em as driver
from inference.drivers.em import Climb, Iterate
from inference.mixture import annealing, leave_one_out
from inference.mixture.em import MixtureEM
from ppl_models import arguments
from ppl_models.errors import InputError
from ppl_models.fitting.assembly import assemble
from ppl_models.fitting.job import Job
from ppl_models.fitting.options import EMOptions
from ppl_models.fitting.pace import Pace
from ppl_models.posterior.posterior import Settings
from ppl_models.results.fit import Fit

AUTO_WEIGHTS = (1.0, 0.3, 0.1, 0.03, 0.01, 0.0)  # what unlabeled_weight="auto" chooses from


class EMRun:
    """EM from each of several starts, and for a mixture under each weight that is to be tried."""

    def __init__(self, job: Job, options: EMOptions) -> None:
        job.require_room(chains=1)
        self.job = job
        self.options = options
        with jax.enable_x64(True):
            self._routines = _routine_for_each_weight(job, job.model.em(job.corpus), options)
        self._seeds = np.random.SeedSequence(job.seed).generate_state(options.restarts).tolist()
        self._pace = Pace("iteration", getattr(self._routines[0], "expected_seconds", math.inf))
        self._watch = Stopwatch()

    def finish(self) -> Fit:
        """Take the best restart under each weight, and then the weight that predicts best."""
        iterations = self.options.max_iter
        if self.options.anneal:
            iterations += len(annealing.SCHEDULE) - 1
        total = iterations * len(self._seeds) * len(self._routines)
        with jax.enable_x64(True), self.job.bar("EM", total, "iteration") as bar:
            best_restart = functools.partial(self._best_restart, bar)
            best = driver.best_of(best_restart, self._routines, self._score_of_weight)
            variables = best.estimate.variables
        history = xr.DataArray(best.objective, dims="step", name="objective")
        if best.inverse_temperature is not None:
            history = history.assign_coords(inverse_temperature=("step", best.inverse_temperature))
        return assemble(
            self.job,
            "em",
            self._settings(best.estimate.em),
            history=history,
            stop_reason=best.stop_reason,
            means=[variables],
        )

    def _best_restart(self, bar: tqdm, em: EM) -> Climb[Iterate]:
        return driver.best_of(functools.partial(self._climb, bar, em), self._seeds)

    def _climb(self, bar: tqdm, em: EM, seed: int) -> Climb[Iterate]:
        def on_progress(iterations: int) -> None:
            self._pace.observe(self._watch.lap(), iterations)
            bar.update(iterations)

        start = em.init(jax.random.key(seed, impl="threefry2x32"))
        max_iter, tol = self.options.max_iter, self.options.tol
        if self.options.anneal and isinstance(em, MixtureEM):
            return annealing.run(em, start, max_iter=max_iter, tol=tol, on_progress=on_progress)
        return driver.run(em, start, max_iter=max_iter, tol=tol, on_progress=on_progress)

    def _score_of_weight(self, found: Climb[Iterate]) -> tuple[float, ...]:
        """Objectives under different weights cannot be compared, so left-out labels decide."""
        em, expected = found.estimate.em, found.estimate.expected
        if len(self._routines) == 1 or not isinstance(em, MixtureEM):
            return ()
        return leave_one_out.score(em.mixture, expected.responsibilities, em.unlabeled_weight)

    def _settings(self, chosen: EM) -> Settings:
        settings: Settings = {
            "seed": self.job.seed,
            "max_iter": self.options.max_iter,
            "tol": self.options.tol,
            "restarts": self.options.restarts,
            "max_memory": self.options.max_memory,
            # A routine that averages over some parameters is variational, however exact its bound.
            "exact": getattr(chosen, "exact", False) and not hasattr(chosen, "posteriors"),
        }
        if isinstance(chosen, MixtureEM):
            settings["unlabeled_weight"] = chosen.unlabeled_weight
            settings["anneal"] = bool(self.options.anneal)
        return settings


def _routine_for_each_weight(job: Job, em: EM, options: EMOptions) -> list[EM]:
    """The model's routine, once for each `unlabeled_weight` to try. Only mixtures have weights."""
    if not isinstance(em, MixtureEM):
        for name in ("unlabeled_weight", "anneal"):
            if getattr(options, name) is not None:
                raise InputError(
                    f"{type(job.model).__name__} has no option {name!r}, which is for "
                    "MultinomialMixture and SubtopicMixture; leave it out"
                )
        return [em]
    weight = 1.0 if options.unlabeled_weight is None else options.unlabeled_weight
    if not isinstance(weight, str):
        return [em.weighted(arguments.number("unlabeled_weight", weight, most=1))]
    if weight != "auto":
        raise InputError(
            f'unlabeled_weight must be a number from 0 to 1, or "auto", not {weight!r}'
        )
    if (em.mixture.labels < 0).all():
        raise InputError('unlabeled_weight="auto" is chosen by labels, and clusters have none')
    return [em.weighted(candidate) for candidate in AUTO_WEIGHTS]
