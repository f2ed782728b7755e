"""Fitting a model's summed-out NumPyro program by NUTS."""

import dataclasses

import numpy as np
import xarray as xr

from inference.drivers.chains import Chain, Rounds
from inference.programs.nuts import Nuts
from ppl_models.fitting.assembly import assemble
from ppl_models.fitting.job import Job
from ppl_models.fitting.options import NutsOptions
from ppl_models.fitting.run import Outcome, Phase, Run, extended, plan_for, tallies_of
from ppl_models.fitting.settings import ChainSettings
from ppl_models.posterior.posterior import Posterior
from ppl_models.results.fit import Fit


class NutsRun(Run):
    """NUTS chains, which are new or come from an `earlier` fit."""

    method_name = "NUTS"
    step_name = "iteration"

    def __init__(self, job: Job, settings: ChainSettings, earlier: Posterior | None = None) -> None:
        shapes = job.shapes_within_limits("nuts")
        example = {name: np.ones(shape) for name, shape in shapes.items()}
        plan_for(job, settings, example)  # which refuses a wrong `keep` before anything compiles
        assert settings.target_accept is not None
        self.kernel = Nuts(
            job.summed_out(),
            seed=settings.seed,
            warmup=settings.warmup if settings.adapted is None else settings.adapted,
            target_accept=settings.target_accept,
            derive=job.variables_of_draw(),
        )
        if earlier is None:
            chains = [
                Chain(self.kernel.start(index, job.starting_values(shapes, index)))
                for index in range(settings.chains)
            ]
        else:
            keeps_draws = settings.warmup == earlier.settings["warmup"]
            chains = _restored_chains(self.kernel, earlier, keeps_draws)
        super().__init__(job, settings, chains, example, earlier)

    def next_rounds(self) -> Rounds:
        until = self.settings.warmup if self.phase is Phase.WARMUP else self.settings.steps
        return Rounds(self.kernel, self.plan, self.chains, until)

    def assemble(self, outcome: Outcome, last: bool) -> Fit:
        if not outcome.settings.draws:
            raise KeyboardInterrupt  # Ctrl-C came during warmup, so there is nothing to hand over
        by_draw = self.plan.by_draw
        log_density = by_draw(np.array([chain.log_density for chain in self.chains]))[..., -1]
        energy = by_draw(np.array([chain.energy for chain in self.chains]))[..., -1]
        # Any step that led to a draw counts, since thinning must not hide a divergence.
        diverging = by_draw(np.array([chain.diverged for chain in self.chains])).any(-1)
        stats = {"lp": log_density, "diverging": np.asarray(diverging)}
        if not np.isnan(energy).any():
            stats["energy"] = energy
        return assemble(
            self.job,
            "nuts",
            outcome.settings.as_dict(),
            history=xr.DataArray(log_density, dims=("chain", "step"), name="log_density"),
            stop_reason=outcome.stop_reason,
            means=[chain.tally.means(outcome.settings.draws) for chain in self.chains],
            draws=outcome.stored,
            stats=stats,
            states=[chain.state.saved for chain in self.chains],
        )


def begin(job: Job, options: NutsOptions) -> NutsRun:
    """A new run."""
    return NutsRun(job, ChainSettings(seed=job.seed, **vars(options)))


def resume(job: Job, earlier: Posterior, draws: int, *, warmup: int = 0) -> NutsRun:
    """A run that carries the chains on. More warmup adapts no further: it is only left out."""
    before = ChainSettings.of(earlier)
    settings = extended(earlier, before.steps, draws, warmup)
    if warmup and settings.adapted is None:
        settings = dataclasses.replace(settings, adapted=before.warmup)
    return NutsRun(job, settings, earlier)


def _restored_chains(kernel: Nuts, earlier: Posterior, keeps_draws: bool) -> list[Chain]:
    states = [kernel.restore(saved) for saved in earlier.states or ()]
    warmup, thin = earlier.settings["warmup"], earlier.settings["thin"]
    steps_made = int(states[0].chain.iteration)

    def by_step(by_draw: np.ndarray) -> list[list]:
        """A fit has statistics only of its draws, so each stands for the steps that led to it."""
        repeated = by_draw.repeat(thin, axis=1)
        after_last_draw = steps_made - warmup - repeated.shape[1]
        return np.pad(repeated, [(0, 0), (warmup, after_last_draw)]).tolist()

    stats = earlier.stats
    energies = stats["energy"] if "energy" in stats else np.nan * stats["lp"]  # format 1 has none
    log_density = by_step(stats["lp"].values)
    diverged = by_step(stats["diverging"].values)
    energy = by_step(energies.values)
    chains = [
        Chain(state, log_density[index], diverged[index], energy[index])
        for index, state in enumerate(states)
    ]
    if keeps_draws:
        for chain, tally in zip(chains, tallies_of(earlier, map(str, earlier.means)), strict=True):
            chain.tally = tally
    return chains
