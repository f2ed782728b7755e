"""Fitting a model's summed-out NumPyro program by stochastic variational inference."""

import math
import time
from collections.abc import Iterator

import numpy as np
import xarray as xr

from inference.contracts import Arrays
from inference.drivers import interrupts
from inference.drivers.chains import Tally
from inference.programs.svi import MeanField
from ppl_models.fitting.assembly import assemble
from ppl_models.fitting.job import Job
from ppl_models.fitting.options import SVIOptions
from ppl_models.results.fit import Fit

# A fit needs some draws from the guide, so these go on for a moment after a stop is requested.
SECONDS_OF_DRAWS_AFTER_STOP = 0.5


class SVIRun:
    """A mean-field guide fitted from several starts, and then draws from the best of them."""

    def __init__(self, job: Job, options: SVIOptions) -> None:
        self.job = job
        self.options = options
        shapes = job.shapes_within_limits("svi")
        example = job.variables({name: np.ones(shape) for name, shape in shapes.items()})
        bytes_a_draw = 8 * sum(value.size for value in example.values())
        self._draws_with_room = max(1, min(options.draws, options.max_memory // bytes_a_draw))
        starts = [job.starting_values(shapes, restart) for restart in range(options.restarts)]
        # Everything is compiled here, so that nothing slow is left to do after Ctrl-C.
        self._guide = MeanField(job.summed_out(), seed=job.seed, starts=starts)
        self._variables_of_draw = job.variables_of_draw()

    def finish(self) -> Fit:
        options = self.options
        with self.job.bar("SVI", options.steps * options.restarts, "step") as bar:
            fitted = self._guide.fit(options.steps, on_progress=bar.update)
        tally = self._tally(fitted.draws)
        draws = len(tally.stored)
        cut_short = draws < self._draws_with_room
        settings = {
            "seed": self.job.seed,
            "steps": options.steps,
            "draws": draws,
            "restarts": options.restarts,
            "max_memory": options.max_memory,
            # A fit that has fewer draws than this tells the user that memory was short.
            "draws_asked": draws if cut_short else options.draws,
        }
        return assemble(
            self.job,
            "svi",
            settings,
            history=xr.DataArray(fitted.elbo, dims="step", name="elbo"),
            stop_reason="interrupted" if fitted.interrupted or cut_short else "finished",
            means=[tally.means(draws)],
            draws=[tally.stored],
        )

    def _tally(self, draws: Iterator[Arrays]) -> Tally:
        stop, deadline, tally = interrupts.current(), math.inf, Tally()
        with self.job.bar("SVI", self._draws_with_room, "draw") as bar:
            while len(tally.stored) < self._draws_with_room and time.monotonic() < deadline:
                values = self._variables_of_draw(next(draws))
                tally.add(values, {name: x for name, x in values.items() if name != "tag_noise"})
                bar.update()
                if stop.made:
                    deadline = min(deadline, time.monotonic() + SECONDS_OF_DRAWS_AFTER_STOP)
        return tally
