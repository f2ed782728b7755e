"""Fitting by collapsed Gibbs sampling."""

import math

import jax
import numpy as np
import xarray as xr

from inference.backend import devices
from inference.contracts import Arrays, Sampler
from inference.drivers import chains as driver
from inference.drivers.chains import Chain, Tally
from inference.drivers.gibbs_kernel import Gibbs
from ppl_models import arguments, limits
from ppl_models.fitting.assembly import assemble
from ppl_models.fitting.chains import chain_settings, extended, planned, tallies
from ppl_models.fitting.job import Job
from ppl_models.fitting.pace import Pace
from ppl_models.fitting.warmup import Warmup, priors_to_learn, search_sweeps, start_chosen
from ppl_models.posterior.posterior import Posterior, Settings
from ppl_models.problem import valid_routines
from ppl_models.results.fit import Fit

SMALL_CORPUS = 20_000  # tokens; up to here long chains are cheap, so they are the default
WARMUP_AFTER_SEARCH = 100


def fit(
    job: Job,
    *,
    chains: int = 4,
    warmup: int | None = None,
    draws: int | None = None,
    thin: int = 1,
    keep: list[str] | None = None,
    max_memory: float = limits.MAX_MEMORY,
    sweep: str = "auto",
    learn_priors: bool | list[str] = False,
    start: str = "auto",
) -> Fit:
    """Run `warmup` sweeps, and then `thin` sweeps for each draw."""
    small = job.corpus.lengths.sum() <= SMALL_CORPUS
    usual_warmup = 500 if small else 200
    asked = usual_warmup if warmup is None else warmup, draws_asked(job, draws)
    settings = chain_settings(job, chains, *asked, thin, keep, max_memory)
    if (routines := valid_routines(job.model)) and sweep == "auto":
        named = routines.default_sweep(job.model, job.corpus)
    else:
        named = sweep
    job.require_room(chains, by_token=job.schema.reads != "labels", sparse=named == "sparse")
    sampler = job.sampler(sweep)
    settings |= start_chosen(start, job, sampler, worthwhile=not small and settings["warmup"] > 0)
    factor = getattr(sampler, "warmup_factor", 1)
    if warmup is None and not small:
        merged = settings.get("start") == "merged"
        settings["warmup"] = factor * (WARMUP_AFTER_SEARCH if merged else usual_warmup)
    if settings.get("start") == "merged":
        sweeps = search_sweeps(math.ceil(settings["warmup"] / factor), len(job.coords["topic"]))
        settings["search"] = sweeps * (factor if devices.accelerated() else 1)
    if "sweep" in arguments.keywords(job.model.sampler):  # so that it resumes alike on any machine
        settings["sweep"] = named
    if learned := priors_to_learn(learn_priors, job.model, sampler, settings["warmup"]):
        settings["learn_priors"] = learned
    return fit_with(job, sampler, settings)


def draws_asked(job: Job, draws: int | None) -> int:
    usual = 1000 if job.corpus.lengths.sum() <= SMALL_CORPUS else 100
    return usual if draws is None else draws


def fit_with(job: Job, sampler: Sampler, settings: Settings) -> Fit:
    """The same, for any sampler and with settings that have been checked."""
    kernel = job.kernel(sampler)
    return _run(job, kernel, settings, [Chain(kernel.start(c)) for c in range(settings["chains"])])


def resume(
    job: Job, earlier: Posterior, draws: int, sampler: Sampler | None = None, *, warmup: int = 0
) -> Fit:
    """Carry the chains on, as if `draws` more had been asked for in the first place."""
    kernel = job.kernel(sampler or job.sampler(earlier.settings.get("sweep", "auto")))
    chains = [Chain(kernel.start(c, saved)) for c, saved in enumerate(earlier.states or ())]
    summed = _now(kernel, chains[0])  # the other means are derived from these
    for chain, history, tally in zip(
        chains, earlier.history, tallies(earlier, summed), strict=True
    ):
        chain.log_density, chain.tally = history.values.tolist(), Tally() if warmup else tally
    return _run(
        job, kernel, extended(earlier, earlier.history.sizes["step"], draws, warmup), chains
    )


def _now(kernel: Gibbs, chain: Chain) -> Arrays:
    """The parameters at a chain's present state."""
    return kernel.draw(0, 0, chain.state, stored=False)[0]


def _run(job: Job, kernel: Gibbs, settings: Settings, chains: list[Chain]) -> Fit:
    plan = planned(job, settings, _now(kernel, chains[0]), chains)
    stages = Warmup(job, kernel, settings.get("sweep", "auto"), settings.get("learn_priors", []))
    pace = Pace("sweep", kernel.tuned.expected_seconds if kernel.tuned else math.inf)
    sweeps = plan.warmup + settings["draws"] * plan.thin
    search = 0 if chains[0].log_density else settings.get("search", 0)
    left = search + sweeps - len(chains[0].log_density)
    with job.bar("Gibbs", left * len(chains), "sweep") as bar:

        def made(steps: int) -> None:
            bar.update(steps)
            job.between_rounds()

        def advance(kernel: Gibbs, until: int) -> None:
            driver.run(kernel, plan, chains, until, on_progress=made, on_timing=pace.observe)

        def work() -> None:
            if search:
                stages.search(search, chains, bar.update)
            stages.run(plan.warmup, chains, advance)
            advance(stages.kernel, sweeps)

        stop_reason = driver.stop_reason(work, chains)
    history = np.array([chain.log_density for chain in chains])
    done = plan.draws_in(history.shape[1])
    means = [c.tally.means(done) if done else _now(stages.kernel, c) for c in chains]
    states = [jax.tree.map(np.asarray, dict(chain.state.assignments)) for chain in chains]
    for chain in chains:  # to make room for the means
        chain.state, chain.tally.sums = None, {}
    return assemble(
        stages.job,
        "gibbs",
        settings | {"draws": done, "stride": plan.stride},
        history=xr.DataArray(history, dims=("chain", "step"), name="log_joint"),
        stop_reason=stop_reason,
        means=means,
        draws=[chain.tally.stored for chain in chains],
        stats={"lp": plan.by_draw(history)[..., -1]},
        states=states,
    )
