"""Fitting a model's summed-out NumPyro program, by NUTS and by SVI."""

import math
from typing import Any

import numpy as np
import xarray as xr

from inference import programs
from inference.programs import stories
from ppl_models import arguments, limits
from ppl_models.fitting import common
from ppl_models.fitting.common import Job
from ppl_models.results.fit import Fit
from ppl_models.schema import Arrays


def program_within_limits(job: Job, method: str) -> tuple[programs.Program, dict[str, Any]]:
    """The summed-out program, and the shapes of its parameters."""
    program = job.model._summed_out(job.corpus)
    cost = job.model._gradient_cost(job.corpus)
    limits.require_gradient(method, job.model._table_cells(job.corpus), cost)
    shapes = {name: site.shape for name, site in stories.parameters(program).items()}
    limits.require_gradient(method, sum(map(math.prod, shapes.values())), cost)
    return program, shapes


def _sizes(job: Job, shapes: dict[str, Any]) -> dict[str, int]:
    example = job.variables({name: np.ones(shape) for name, shape in shapes.items()})
    return {name: value.size for name, value in example.items()}


def _start(job: Job, shapes: dict[str, Any], chain: int) -> Arrays:
    """The model's starting values, less any that a subclass's program has no place for."""
    values = job.model._start(job.corpus, np.random.default_rng([job.seed, chain]))
    return {
        name: np.broadcast_to(value, shapes[name])
        for name, value in values.items()
        if name in shapes and value.shape in ((), shapes[name])
    }


def fit_nuts(
    job: Job,
    *,
    chains: int = 4,
    warmup: int = 500,
    draws: int = 1000,
    thin: int = 1,
    keep: list[str] | None = None,
    max_memory: float = limits.MAX_MEMORY,
    target_accept: float = 0.9,
) -> Fit:
    """Run NUTS. A `target_accept` nearer 1 takes smaller steps, against divergences."""
    settings = common.chain_settings(job, chains, warmup, draws, thin, keep, max_memory)
    settings["target_accept"] = arguments.number(
        "target_accept", target_accept, least=0.1, most=0.999
    )
    return _run_nuts(job, settings, None)


def resume_nuts(job: Job, earlier: Fit, draws: int) -> Fit:
    """Carry the chains on, as if `draws` more had been asked for in the first place."""
    return _run_nuts(job, earlier.settings | {"draws": earlier.settings["draws"] + draws}, earlier)


def _run_nuts(job: Job, settings: dict[str, Any], earlier: Fit | None) -> Fit:
    program, shapes = program_within_limits(job, "nuts")
    sizes, chains, thin = _sizes(job, shapes), settings["chains"], settings["thin"]
    stride = common.stride_within_budget(sizes, settings)
    batch = max(100, settings["max_memory"] // (16 * chains * sum(sizes.values())))
    tally = _Tally(job, settings["keep"], stride, earlier)
    states, interrupted = None if earlier is None else earlier._states, False
    iterations = (settings["draws"] - tally.done) * thin + (0 if earlier else settings["warmup"])
    with job.bar("NUTS", iterations, "iteration") as bar:
        while tally.done < settings["draws"] and not interrupted:
            run = programs.run_nuts(
                program,
                **{name: settings[name] for name in ("seed", "chains", "warmup", "target_accept")},
                draws=min(batch, settings["draws"] - tally.done),
                thin=thin,
                init=None if states else [_start(job, shapes, c) for c in range(chains)],
                on_progress=bar.update,
                resume=states,
            )
            states, interrupted = run.states, run.interrupted
            tally.add(run.draws, {"lp": run.log_density, "diverging": run.diverging})
    if not tally.done:
        raise KeyboardInterrupt  # during warmup
    return common.assemble(
        job,
        "nuts",
        settings | {"draws": tally.done, "stride": stride},
        history=xr.DataArray(tally.stats["lp"], dims=("chain", "step"), name="log_density"),
        stop_reason="interrupted" if interrupted else "finished",
        means=tally.means(),
        draws=tally.stored,
        stats=tally.stats,
        states=states,
    )


class _Tally:
    """Sums over every draw, and the draws that the budget has room for, batch by batch."""

    def __init__(self, job: Job, keep: Any, stride: int, earlier: Fit | None = None) -> None:
        self.job, self.keep, self.stride, self.done = job, keep, stride, 0
        self.sums: Arrays = {}
        self.stored: Arrays = {}
        self.stats: Arrays = {}
        if earlier is not None:
            self.done = earlier.settings["draws"]
            means, draws = (common.as_sampled(x, earlier) for x in (earlier._means, earlier._draws))
            self.sums = {name: mean * self.done for name, mean in means.items()}
            self.stored = {
                n: x[:, :: stride // earlier.settings["stride"]] for n, x in draws.items()
            }
            self.stats = {str(name): stat.values for name, stat in earlier._stats.items()}

    def add(self, sites: Arrays, stats: Arrays) -> None:
        count = next(iter(sites.values())).shape[1]
        if not count:
            return
        values = self.job.variables(sites)
        for name, value in (values | self.job.model._latent_odds(sites, self.job.corpus)).items():
            self.sums[name] = self.sums.get(name, 0) + value.sum(1)
        if self.stride:
            wanted = slice(-self.done % self.stride, None, self.stride)
            kept = [name for name in values if self.keep is None or name in self.keep]
            _extend(self.stored, {name: values[name][:, wanted] for name in kept})
        _extend(self.stats, stats)
        self.done += count

    def means(self) -> Arrays:
        return {name: total / self.done for name, total in self.sums.items()}


def _extend(draws: Arrays, more: Arrays) -> None:
    for name, new in more.items():
        draws[name] = np.concatenate([draws[name], new], 1) if name in draws else new.copy()


def fit_svi(
    job: Job, *, steps: int = 2000, draws: int = 500, max_memory: float = limits.MAX_MEMORY
) -> Fit:
    """Fit a mean-field approximation, and take `draws` from it: fewer if memory is short."""
    settings = {
        "seed": job.seed,
        "steps": arguments.whole_number("steps", steps),
        "draws": arguments.whole_number("draws", draws),
        "max_memory": limits.memory_budget(max_memory),
    }
    program, shapes = program_within_limits(job, "svi")
    room = settings["max_memory"] // (8 * sum(_sizes(job, shapes).values()))
    settings |= {"draws": max(1, min(draws, room)), "draws_asked": settings["draws"]}
    with job.bar("SVI", steps, "step") as bar:
        run = programs.run_svi(
            program,
            seed=job.seed,
            steps=steps,
            draws=settings["draws"],
            init=_start(job, shapes, 0),
            on_progress=bar.update,
        )
    tally = _Tally(job, None, 1)
    tally.add(run.draws, {})
    return common.assemble(
        job,
        "svi",
        settings,
        history=xr.DataArray(run.elbo, dims="step", name="elbo"),
        stop_reason="interrupted" if run.interrupted else "finished",
        means=tally.means(),
        draws=tally.stored,
    )
