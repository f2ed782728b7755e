"""Fitting a model's summed-out NumPyro program by NUTS."""

import dataclasses

import numpy as np
import xarray as xr

from inference.drivers import chains as driver
from inference.drivers.chains import Chain, Tally
from inference.programs.nuts import Nuts
from ppl_models import arguments, limits
from ppl_models.fitting.assembly import assemble
from ppl_models.fitting.chains import chain_settings, extended, planned, tallies
from ppl_models.fitting.job import Job
from ppl_models.posterior.posterior import Posterior, Settings
from ppl_models.results.fit import Fit


def fit(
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
    settings = chain_settings(job, chains, warmup, draws, thin, keep, max_memory)
    settings["target_accept"] = arguments.number(
        "target_accept", target_accept, least=0.1, most=0.999
    )
    return _run(job, settings, None)


def resume(job: Job, earlier: Posterior, draws: int, *, warmup: int = 0) -> Fit:
    """Carry the chains on. More warmup adapts nothing further: its steps are only left out."""
    done = earlier.settings
    settings = extended(earlier, done["warmup"] + done["draws"] * done["thin"], draws, warmup)
    if warmup:
        settings.setdefault("adapted", done["warmup"])
    return _run(job, settings, earlier)


def _restored(kernel: Nuts, earlier: Posterior) -> list[Chain]:
    """A fit has statistics only for its draws, so they stand in for the steps that led to them."""
    chains = [Chain(kernel.restore(saved)) for saved in earlier.states or ()]
    warmup, steps = earlier.settings["warmup"], int(chains[0].state.chain.iteration)
    stats = {"energy": np.nan * earlier.stats["lp"]} | dict(earlier.stats)  # format 1 has none
    by_step = (
        stats[n].values.repeat(earlier.settings["thin"], 1) for n in ("lp", "diverging", "energy")
    )
    lp, diverged, energy = (
        np.pad(x, [(0, 0), (warmup, steps - warmup - x.shape[1])]).tolist() for x in by_step
    )
    for c, tally in enumerate(tallies(earlier, map(str, earlier.means))):
        chains[c] = Chain(chains[c].state, lp[c], diverged[c], tally, energy[c])
    return chains


def _run(job: Job, settings: Settings, earlier: Posterior | None) -> Fit:
    shapes = job.shapes_within_limits("nuts")
    chains: list[Chain] = []
    example = {name: np.ones(shape) for name, shape in shapes.items()}
    planned(job, settings, example, chains)  # which refuses a wrong `keep` before anything compiles
    options = {name: settings[name] for name in ("seed", "warmup", "target_accept")}
    options["warmup"] = settings.get("adapted", settings["warmup"])
    kernel = Nuts(job.summed_out(), derive=job.deriving(), **options)
    if earlier is None:
        chains = [Chain(kernel.start(c, job.start(shapes, c))) for c in range(settings["chains"])]
    else:
        chains = _restored(kernel, earlier)
        if settings["warmup"] > earlier.settings["warmup"]:
            chains = [dataclasses.replace(chain, tally=Tally()) for chain in chains]
    plan = planned(job, settings, example, chains)
    steps = plan.warmup + settings["draws"] * plan.thin
    with job.bar("NUTS", (steps - len(chains[0].log_density)) * len(chains), "iteration") as bar:
        stop_reason = driver.stop_reason(
            lambda: driver.run(kernel, plan, chains, steps, on_progress=bar.update), chains
        )
    lp = plan.by_draw(np.array([chain.log_density for chain in chains]))[..., -1]
    if not (done := lp.shape[1]):
        raise KeyboardInterrupt  # during warmup, so there is nothing to hand over
    diverged = plan.by_draw(np.array([chain.diverged for chain in chains]))
    # Thinning must not hide a divergence.
    stats = {"lp": lp, "diverging": np.asarray(diverged.any(-1))}
    energy = plan.by_draw(np.array([chain.energy for chain in chains]))[..., -1]
    return assemble(
        job,
        "nuts",
        settings | {"draws": done, "stride": plan.stride},
        history=xr.DataArray(lp, dims=("chain", "step"), name="log_density"),
        stop_reason=stop_reason,
        means=[chain.tally.means(done) for chain in chains],
        draws=[chain.tally.stored for chain in chains],
        stats=stats if np.isnan(energy).any() else stats | {"energy": energy},
        states=[chain.state.saved for chain in chains],
    )
