"""Running both parts of the agreement check: identities, then posteriors."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from inference.contracts import Sampler
from inference.programs.collapsed_joint import is_conjugate
from ppl_models import arguments, limits
from ppl_models.checking import identities
from ppl_models.checking.identities import Identity
from ppl_models.checking.posteriors import compared
from ppl_models.checking.reduction import Reduced, reduced, with_labels_to_draw
from ppl_models.checking.verdict import Posteriors, Verdict
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.fitting import gibbs, nuts
from ppl_models.fitting.chains import chain_settings
from ppl_models.fitting.job import Job
from ppl_models.models.base import Model
from ppl_models.problem import NoRoutineError
from ppl_models.results.fit import Fit
from ppl_models.schema import describe

SamplerMaker = Callable[[Any, Corpus], Sampler]

CHAINS, FIRST_DRAWS, MOST_DRAWS = 4, 1000, 8000  # draws are doubled while a path has not converged
CAUTIOUS_ACCEPT = 0.99  # NUTS starts again with this target if it diverges
SUSPICIOUS, LONGER = 0.1, 4  # under this p-value, new chains so many times as long decide


def check(
    model: Model,
    corpus: Corpus,
    *,
    seed: int = 0,
    sampler: SamplerMaker | None = None,
    reduce: bool = True,
    progress: bool = False,
) -> Verdict:
    """Check that Gibbs, EM and the NumPyro program are the same model.

    First come identities, which hold to rounding on the whole corpus. Then the posteriors from
    Gibbs and NUTS are compared, on a small excerpt unless `reduce=False`. A gap near or past
    the limit is settled by new, longer chains.

    `sampler` is a Gibbs sampler of your own: a class, or any function of (model, corpus).
    """
    make_sampler = sampler_maker(model, sampler)
    seed = arguments.whole_number("seed", seed, least=0, most=2**32 - 1)
    notes = model.check_corpus(corpus)
    problem = reduced(model, corpus, seed) if reduce else Reduced(model, corpus, [])
    job = Job(problem.model, problem.corpus, seed, progress)
    job.shapes_within_limits("nuts")
    by_label = model.schema.reads == "labels"
    examined = with_labels_to_draw(corpus, seed) if reduce and by_label else corpus
    if hidden := int((examined.label_ids != corpus.label_ids).sum()):
        notes.append(f"{hidden:,} labels were hidden for the identities, to leave labels to draw.")
    with jax.enable_x64(True):
        found = _identities(model, examined, problem, make_sampler, seed, notes)
        persist = all(identity.holds for identity in found)
        posteriors, fits = _settled(job, make_sampler(*problem[:2]), persist, notes)
    settings = {
        "model": describe(model),
        "documents": len(corpus),
        "seed": seed,
        "reduce": reduce,
        "changes": problem.changes,
        "notes": notes,
        "skipped": posteriors.skipped,
    }
    for fit in fits:
        shown = ("chains", "warmup", "draws", "thin", "target_accept")
        settings[fit.method] = {name: fit.settings[name] for name in shown if name in fit.settings}
    return Verdict(f"{describe(model)} on {len(corpus):,} documents", settings, found, posteriors)


def sampler_maker(model: Model, sampler: SamplerMaker | None) -> SamplerMaker:
    """What builds the sampler to be checked, for any corpus."""
    if not isinstance(model, Model):
        raise InputError(f"model must be a Model, such as CTM(10), not {model!r}")
    if sampler is not None and not callable(sampler):
        raise InputError(
            "sampler must be your sampler's class, or a function of (model, corpus) that builds "
            "it, because it is also run on other corpora than yours"
        )
    return sampler or (lambda model, corpus: model.sampler(corpus))


def _identities(
    model: Model, corpus: Corpus, problem: Reduced, make: SamplerMaker, seed: int, notes: list[str]
) -> list[Identity]:
    sampler = make(model, corpus)
    found: list[Identity] = []
    if not is_conjugate(model.program(corpus)):
        notes.append("No identity was checked: not every parameter is a Dirichlet or a Beta.")
    else:
        found += identities.of_sampler(model, corpus, sampler, seed)
    try:
        exact = getattr(problem.model.em(problem.corpus), "exact", False)
    except NoRoutineError:
        notes.append("The model has no EM routine, so none was checked.")
        return found
    # A bound is compared with the exact density, which only a small corpus allows.
    return [*found, *identities.of_em(*(model, corpus) if exact else problem[:2], seed)]


def _settled(
    job: Job, sampler: Sampler, persist: bool, notes: list[str]
) -> tuple[Posteriors, list[Fit]]:
    """Compare the paths, and once more if a gap is large: a fault grows, and a fluke goes away."""
    posteriors, fits = _posteriors(job, sampler, persist, (FIRST_DRAWS, FIRST_DRAWS))
    first, longer = posteriors.comparison, [LONGER * fit.settings["draws"] for fit in fits]
    in_doubt = persist and first.verdict != "inconclusive" and first.p_value < SUSPICIOUS
    largest = max(side.nbytes for pair in posteriors.draws.values() for side in pair)
    if not in_doubt or max(longer) > MOST_DRAWS or LONGER * largest > limits.MAX_MEMORY:
        return posteriors, fits
    notes.append(
        f"A first comparison had a gap of {first.gap:.1f} against a limit of "
        f"{first.threshold:.1f}. To tell a fault from chance, the table is from new chains "
        f"{LONGER} times as long, in which a real gap would have grown."
    )
    # Carrying the first chains on would carry their fluke along.
    new_seed = int(np.random.SeedSequence(job.seed).generate_state(1)[0])
    return _posteriors(dataclasses.replace(job, seed=new_seed), sampler, persist, longer)


def _posteriors(
    job: Job, sampler: Sampler, persist: bool, draws: Sequence[int]
) -> tuple[Posteriors, list[Fit]]:
    """Compare Gibbs with NUTS. With `persist`, a path that has not converged draws more."""
    gibbs_draws, nuts_draws = draws
    settings = chain_settings(job, CHAINS, 200, gibbs_draws, 2, None, limits.MAX_MEMORY)
    by_gibbs = _finished(gibbs.fit_with(job, sampler, settings))
    by_nuts = _finished(nuts.fit(job, chains=CHAINS, draws=nuts_draws))
    if persist and by_nuts.posterior.stats["diverging"].any():
        again = nuts.fit(job, chains=CHAINS, draws=nuts_draws, target_accept=CAUTIOUS_ACCEPT)
        by_nuts = _finished(again)
    while True:
        posteriors, fits = compared(by_gibbs, by_nuts), [by_gibbs, by_nuts]
        gibbs_more, nuts_more = (
            0 if path.ok or path.divergences else min(n, MOST_DRAWS - n)
            for path, n in zip(
                posteriors.comparison.convergence, (f.settings["draws"] for f in fits), strict=True
            )
        )
        if not persist or not (gibbs_more or nuts_more):
            return posteriors, fits
        if gibbs_more:
            by_gibbs = _finished(gibbs.resume(job, by_gibbs.posterior, gibbs_more, sampler))
        if nuts_more:
            by_nuts = _finished(nuts.resume(job, by_nuts.posterior, nuts_more))


def _finished(fit: Fit) -> Fit:
    if fit.stop_reason == "interrupted":
        raise KeyboardInterrupt
    return fit
