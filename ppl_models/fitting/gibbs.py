"""Fitting by collapsed Gibbs sampling."""

import dataclasses
from typing import Any, cast

import jax
import numpy as np
import xarray as xr

from inference.contracts import Sampler
from inference.drivers import chains as driver
from inference.topics.kernels.parallel import ParallelSampler
from inference.topics.sampler import TopicSampler
from ppl_models import arguments, limits
from ppl_models.errors import InputError
from ppl_models.fitting import common
from ppl_models.fitting.common import Job
from ppl_models.fitting.pace import Pace
from ppl_models.fitting.warmup import TopicWarmup, priors_to_learn
from ppl_models.results.fit import Fit
from ppl_models.results.mixtures import MixtureFit

SMALL_CORPUS = 20_000  # tokens; up to here long chains are cheap, so they are the default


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
) -> Fit:
    """Run `warmup` sweeps, and then `thin` sweeps for each draw."""
    small = job.corpus.lengths.sum() <= SMALL_CORPUS
    warmup = (500 if small else 200) if warmup is None else warmup
    draws = (1000 if small else 100) if draws is None else draws
    settings = common.chain_settings(job, chains, warmup, draws, thin, keep, max_memory)
    job.require_room(chains, by_token=not issubclass(job.model._fit_type, MixtureFit))
    sampler = _sampler(job, sweep)
    if isinstance(sampler, TopicSampler):  # so that a resumed fit sweeps alike on any machine
        settings["sweep"] = "parallel" if isinstance(sampler, ParallelSampler) else "sequential"
    if learned := priors_to_learn(learn_priors, job.model, sampler, settings["warmup"]):
        settings["learn_priors"] = learned
    return fit_with(job, sampler, settings)


def _sampler(job: Job, sweep: str) -> Sampler:
    make: Any = job.model.sampler
    if "sweep" in arguments.keywords(make):
        return make(job.corpus, sweep=sweep)
    if sweep != "auto" and sweep != "sequential":
        raise InputError(
            f"sweep={sweep!r}: only CTM and NCTM have other sweeps than the sequential"
        )
    return make(job.corpus)


def fit_with(job: Job, sampler: Sampler, settings: dict[str, Any]) -> Fit:
    """The same, for any sampler and with settings that have been checked."""
    return _run(job, sampler, settings, driver.start(sampler, job.seed, settings["chains"]))


def resume(job: Job, earlier: Fit, draws: int, sampler: Sampler | None = None) -> Fit:
    """Carry the chains on, as if `draws` more had been asked for in the first place."""
    assert earlier._states is not None
    sampler = sampler or _sampler(job, earlier.settings.get("sweep", "auto"))
    means = common.as_sampled(earlier._means, earlier)
    stored = common.as_sampled(earlier._draws, earlier)
    done, chains = earlier.settings["draws"], []
    for c, assignments in enumerate(earlier._states):
        state = sampler.init(driver.key_for(job.seed, c, 0, driver.INIT), assignments)
        summed = _now(sampler, driver.Chain(state))  # the other means are derived from these
        sums = {name: np.array(means[name][c] * done) for name in summed if name in means}
        old = range(earlier._draws.sizes.get("draw", 0))
        kept = [{name: values[c, d] for name, values in stored.items()} for d in old]
        chains.append(driver.Chain(state, earlier.history.values[c].tolist(), sums, kept))
    return _run(job, sampler, earlier.settings | {"draws": done + draws}, chains)


def _run(job: Job, sampler: Sampler, settings: dict[str, Any], chains: list[driver.Chain]) -> Fit:
    warmup, thin = settings["warmup"], settings["thin"]
    sizes = {name: value.size for name, value in job.variables(_now(sampler, chains[0])).items()}
    sizes.pop("tag_noise", None)
    stride = common.stride_within_budget(sizes, settings)
    for chain in chains:
        if chain.stored:  # from an earlier, shorter run
            chain.stored = chain.stored[:: stride // settings["stride"]]
    plan = driver.Plan(job.seed, warmup, thin, stride, lambda p: job.variables(p, settings["keep"]))
    sweeps, stop_reason = warmup + settings["draws"] * thin, "finished"
    with job.bar("Gibbs", (sweeps - len(chains[0].log_joint)) * len(chains), "sweep") as bar:
        # A user's sampler may trace NumPyro programs or depend on the caller's JAX settings.
        # And sweeps that span devices must not overlap, or their exchanges would cross.
        threads = driver.is_built_in(sampler) and not (
            isinstance(sampler, ParallelSampler) and jax.device_count() > 1
        )
        options: dict[str, Any] = {"on_progress": bar.update, "threads": threads}
        if driver.is_built_in(sampler):
            options["on_timing"] = Pace("sweep", cast(Any, sampler).expected_seconds).observe
        try:
            if isinstance(sampler, TopicSampler) and driver.is_built_in(sampler):
                stages = TopicWarmup(job.model, sampler, settings.get("learn_priors", []))
                try:
                    stages.run(plan, chains, **options)
                finally:
                    job, sampler = dataclasses.replace(job, model=stages.model), stages.sampler
            driver.run(sampler, plan, chains, sweeps, **options)
        except KeyboardInterrupt:
            stop_reason = "interrupted"
            if len({len(chain.log_joint) for chain in chains}) > 1:
                raise  # a second Ctrl-C cut a round short

    return _as_fit(job, sampler, settings | {"stride": stride}, plan, chains, stop_reason)


def _as_fit(
    job: Job,
    sampler: Sampler,
    settings: dict[str, Any],
    plan: driver.Plan,
    chains: list[driver.Chain],
    stop_reason: str,
) -> Fit:
    history = np.array([chain.log_joint for chain in chains])
    done = plan.draws_in(history.shape[1])
    means = [
        job.variables({name: total / done for name, total in chain.sums.items()})
        if done
        else job.variables(_now(sampler, chain))
        for chain in chains
    ]
    return common.assemble(
        job,
        "gibbs",
        settings | {"draws": done},
        history=xr.DataArray(history, dims=("chain", "step"), name="log_joint"),
        stop_reason=stop_reason,
        means={name: array[:, 0] for name, array in common.stacked([[m] for m in means]).items()},
        draws=common.stacked([chain.stored for chain in chains]),
        stats={"lp": history[:, plan.warmup + plan.thin - 1 :: plan.thin]},
        states=[jax.tree.map(np.asarray, dict(chain.state.assignments)) for chain in chains],
    )


def _now(sampler: Sampler, chain: driver.Chain) -> dict[str, Any]:
    """The parameters at a chain's present state."""
    if driver.is_built_in(sampler) and hasattr(sampler, "expectations"):
        return sampler.expectations(chain.state)
    return dict(sampler.draw_parameters(driver.key_for(0, 0, 0, driver.DRAW), chain.state))
