"""The density, NUTS and SVI of a bare program, with draws as (chain, draw, ...) arrays."""

import contextlib
import itertools
from types import SimpleNamespace

import numpy as np

from inference.drivers import chains as driver
from inference.programs import svi
from inference.programs.densities import given_value, run_program
from inference.programs.nuts import Nuts
from inference.programs.tracing import jit_with_constants


def stacked(chains):
    names = chains[0][0] if chains[0] else ()
    return {name: np.array([[draw[name] for draw in chain] for chain in chains]) for name in names}


def run_nuts(program, *, seed, chains, warmup, draws, thin=1, resume=None, **options):
    """`on_progress` counts one chain's iterations. Only the new draws are returned."""
    kernel = Nuts(
        program, seed=seed, warmup=warmup, target_accept=options.get("target_accept", 0.9)
    )
    states = map(kernel.restore, resume) if resume else (kernel.start(c, {}) for c in range(chains))
    runs = [driver.Chain(state) for state in states]
    before = int(runs[0].state.chain.iteration)
    for run in runs:
        run.log_density, run.diverged = [np.nan] * before, [False] * before
    plan, report = driver.Plan(max(warmup, before), thin, 1, dict), options.get("on_progress", int)
    rounds = driver.Rounds(kernel, plan, runs, until=plan.warmup + draws * thin)
    with contextlib.suppress(KeyboardInterrupt):
        while not rounds.finished:
            report(rounds.advance().steps // chains)
    return SimpleNamespace(
        draws=stacked([run.tally.stored for run in runs]) or {"p": np.empty((chains, 0))},
        log_density=plan.by_draw(np.array([run.log_density for run in runs]))[..., -1],
        diverging=plan.by_draw(np.array([run.diverged for run in runs])).any(-1),
        states=[run.state.saved for run in runs],
        interrupted=not rounds.finished,
    )


def run_svi(program, *, seed, draws, init=None, **options):
    run = svi.MeanField(program, seed=seed, starts=[init or {}]).fit(**options)
    return run._replace(draws=stacked([list(itertools.islice(run.draws, draws))]))


def log_density(program, values):
    """A program's log joint density, at constrained values of all its latent sites."""

    def density(point):
        return run_program(program, lambda site: given_value(point, site))[0]

    return float(jit_with_constants(density, values)(values))
