"""Fitting a model's summed-out NumPyro program by SVI."""

import itertools

import numpy as np
import xarray as xr

from inference.drivers.chains import Tally
from inference.programs.svi import run_svi
from ppl_models import arguments, limits
from ppl_models.fitting.assembly import assemble
from ppl_models.fitting.job import Job
from ppl_models.results.fit import Fit


def fit(
    job: Job,
    *,
    steps: int = 2000,
    draws: int = 500,
    restarts: int = 6,
    max_memory: float = limits.MAX_MEMORY,
) -> Fit:
    """Take `draws` from the best of `restarts` mean-field fits: fewer if memory is short."""
    settings = {
        "seed": job.seed,
        "steps": arguments.whole_number("steps", steps),
        "draws": arguments.whole_number("draws", draws),
        "restarts": arguments.whole_number("restarts", restarts),
        "max_memory": limits.memory_budget(max_memory),
    }
    shapes = job.shapes_within_limits("svi")
    stored = job.variables({name: np.ones(shape) for name, shape in shapes.items()})
    room = settings["max_memory"] // (8 * sum(value.size for value in stored.values()))
    settings |= {"draws": max(1, min(draws, room)), "draws_asked": settings["draws"]}
    with job.bar("SVI", steps * restarts, "step") as bar:
        starts, program = [job.start(shapes, n) for n in range(restarts)], job.summed_out()
        run = run_svi(program, seed=job.seed, steps=steps, starts=starts, on_progress=bar.update)
    tally = Tally()
    for values in map(job.deriving(), itertools.islice(run.draws, settings["draws"])):
        tally.add(values, {name: x for name, x in values.items() if name != "tag_noise"})
    return assemble(
        job,
        "svi",
        settings,
        history=xr.DataArray(run.elbo, dims="step", name="elbo"),
        stop_reason="interrupted" if run.interrupted else "finished",
        means=[tally.means(settings["draws"])],
        draws=[tally.stored],
    )
