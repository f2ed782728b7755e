"""Running the four parts of the agreement check: identities, replay, twins and posteriors."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from inference.contracts import Sampler
from inference.derived.em import DerivedEM
from inference.derived.summing import Summing
from inference.diagnostics.convergence import Convergence
from ppl_models import arguments, limits
from ppl_models.checking import identities, replay, twins
from ppl_models.checking.hyperparameters import held_by
from ppl_models.checking.identities import Identity
from ppl_models.checking.posteriors import compared
from ppl_models.checking.reduction import Reduced, reduced, with_labels_to_draw, without_tags
from ppl_models.checking.trials import FALSE_ALARM, Part, extent, sample_within
from ppl_models.checking.verdict import Posteriors, Verdict
from ppl_models.data.corpus import Corpus
from ppl_models.derivation import reading_of, refusing
from ppl_models.errors import InputError, NoRoutineError
from ppl_models.fitting import gibbs, nuts
from ppl_models.fitting.job import Job
from ppl_models.fitting.options import NutsOptions
from ppl_models.fitting.settings import ChainSettings
from ppl_models.models.base import Model
from ppl_models.models.topic_base import TopicModel
from ppl_models.problem import Problem
from ppl_models.progress import status_line
from ppl_models.results.fit import Fit
from ppl_models.schema import describe, short_name

SamplerMaker = Callable[[Any, Corpus], Sampler]

# The comparison of Gibbs with NUTS.
CHAINS = 4
GIBBS_WARMUP = 200
GIBBS_THIN = 2
FIRST_DRAWS = 1000
MOST_DRAWS = 8000  # the draws of a path that has not converged are doubled, up to this many
CAUTIOUS_ACCEPT = 0.99  # NUTS starts again with this target if it diverges

# A first comparison with a p-value under this is decided by new chains so many times as long.
SUSPICIOUS_P_VALUE = 0.1
TIMES_LONGER = 4

# An exact EM routine is compared with the gradient of the summed-out program. A corpus on which
# that would hold more numbers than this is sampled.
MAX_GRADIENT_COST = 20_000_000

NOT_CONJUGATE = (
    "No identity was checked, and there are no replay and no twins: a parameter is neither a "
    "Dirichlet or a Beta, nor held in the sampler's state and returned by `draw_parameters`."
)


def check(
    model: Model,
    corpus: Corpus,
    *,
    seed: int = 0,
    sampler: SamplerMaker | None = None,
    sweep: str = "auto",
    reduce: bool = True,
    progress: bool | None = None,
) -> Verdict:
    """Check that Gibbs, EM and the NumPyro program are the same model.

    Identities hold the formulas to the story. The replay and the twins test the sweep that `fit`
    would run, at your own sizes and priors. Then the posteriors from Gibbs and NUTS are compared,
    on a small excerpt unless `reduce=False`. A right sampler disagrees once in 100 times at most.

    Parameters
    ----------
    model : Model
        The model whose routines are checked.
    corpus : Corpus
        The documents on which they are checked.
    seed : int, default=0
        The seed of every random choice.
    sampler : class or function, optional
        A Gibbs sampler of your own, to check in place of the model's. It is called with a model
        and a corpus, also with smaller ones than yours, and returns a `Sampler`.
    sweep : str, default="auto"
        Which of the model's own samplers to check, as in `Model.fit`.
    reduce : bool, default=True
        Whether Gibbs and NUTS are compared on a small excerpt with few topics, where both can
        converge. With False they run on the whole corpus, which must be small enough for NUTS.
    progress : bool, optional
        Whether to show the stage that is running. By default terminals and notebooks show it.

    Returns
    -------
    Verdict
        Its `verdict` is "agree", "disagree" or "inconclusive", and its `reasons` say why.

    Examples
    --------
    >>> from ppl_models import MultinomialMixture, check, datasets
    >>> check(MultinomialMixture(), datasets.bookmarks()).verdict
    'agree'
    """
    with status_line(progress) as show, refusing(model):

        def on_stage(stage: str) -> None:
            show(f"{short_name(model)}: {stage}")

        return _checked(model, corpus, seed, sampler, sweep, reduce, on_stage)


def _checked(
    model: Model,
    corpus: Corpus,
    seed: int,
    sampler: SamplerMaker | None,
    sweep: str,
    reduce: bool,
    on_stage: Callable[[str], object],
) -> Verdict:
    on_stage("identities (1 of 4)")
    make_sampler = sampler_maker(model, sampler, sweep)
    seed = arguments.whole_number("seed", seed, least=0, most=2**32 - 1)
    notes = model.check_corpus(corpus)
    model = model.settled(corpus)
    small = reduced(model, corpus, seed) if reduce else Reduced(model, corpus, [])
    job = Job(small.model, small.corpus, seed, progress=False, draws_only=reduce)
    job.shapes_within_limits("nuts")
    full = Problem(model, corpus)
    if reduce and model.schema.reads == "labels":
        full = Problem(model, with_labels_to_draw(corpus, seed))
    if hidden := int((full.corpus.label_ids != corpus.label_ids).sum()):
        notes.append(f"{hidden:,} labels were hidden, to leave labels to draw.")
    found: list[Identity] = []
    parts: list[Part] = []
    with jax.enable_x64(True):
        full_sampler = make_sampler(model, full.corpus)

        def sampler_for(part: Corpus) -> Sampler:
            return full_sampler if part is full.corpus else make_sampler(model, part)

        held = held_by(full, full_sampler)
        if held is not None:
            found += identities.of_sampler(model, full.corpus, full_sampler, seed, held)
        else:
            notes.append(NOT_CONJUGATE)
        found += _of_em(model, full.corpus, small, seed, notes)
        if held is not None:
            on_stage("replay (2 of 4)")
            parts.append(replay.of_sampler(full, sampler_for, seed, held))
            on_stage("twins (3 of 4)")
            parts.append(twins.of_sampler(full, sampler_for, seed, held))
        on_stage("posteriors (4 of 4)")
        faults = [trial.fault for part in parts for trial in part.trials]
        # Longer chains are only worth their time if nothing else has shown a fault.
        retry = all(identity.holds for identity in found) and not any(faults)
        posteriors, fits = _settled(job, make_sampler(small.model, small.corpus), retry, notes)
    settings = {
        "model": describe(model),
        "documents": len(corpus),
        "seed": seed,
        "sweep": sweep,
        "reduce": reduce,
        "size": extent(full, corpus),
        "changes": small.changes,
        "notes": notes,
        "skipped": posteriors.skipped,
        **{part.name: part.settings for part in parts},
    }
    for fit in fits:
        shown = ("chains", "warmup", "draws", "thin", "target_accept")
        settings[fit.method] = {name: fit.settings[name] for name in shown if name in fit.settings}
    title = f"{describe(model)} on {len(corpus):,} documents"
    return Verdict(title, settings, found, posteriors, parts)


def sampler_maker(model: Model, sampler: SamplerMaker | None, sweep: str = "auto") -> SamplerMaker:
    """What builds the sampler to be checked, for any corpus."""
    if not isinstance(model, Model):
        raise InputError(f"model must be a Model, such as CTM(10), not {model!r}")
    if sampler is not None and not callable(sampler):
        raise InputError(
            "sampler must be your sampler's class, or a function of (model, corpus) that builds "
            "it, because it is also run on other corpora than yours"
        )
    if sampler is not None and sweep != "auto":
        raise InputError("sweep picks one of the model's samplers; give it or sampler, not both")
    return sampler or (lambda model, corpus: Job(model, corpus, 0, False).sampler(sweep))


def _of_em(
    model: Model, corpus: Corpus, small: Reduced, seed: int, notes: list[str]
) -> list[Identity]:
    try:
        of_small = small.model.em(small.corpus)
    except NoRoutineError:
        notes.append("The model has no EM routine, so none was checked.")
        return []
    exact = getattr(of_small, "exact", False)
    if isinstance(of_small, DerivedEM):
        return _of_derived_em(model, corpus, small, seed, notes)
    if not isinstance(model, TopicModel):
        # A bound is compared with the exact density, which only a small corpus allows.
        problem = (model, corpus) if exact else (small.model, small.corpus)
        return list(identities.of_em(*problem, seed))

    # A topic model's EM is exact without tags. With them, a bound cannot show a prior that is too
    # strong, so a model with options for its priors is checked both ways.
    found = [] if exact else list(identities.of_em(small.model, small.corpus, seed))
    if exact or model.has_prior_options:
        everything = np.ones(len(corpus), bool)
        sample = sample_within(corpus, MAX_GRADIENT_COST // model.n_topics, seed, everything)
        if sample is not corpus:
            notes.append(f"EM was checked on {len(sample):,} of the documents.")
        found += identities.of_em(model, sample if exact else without_tags(sample), seed)
    return found


def _of_derived_em(
    model: Model, corpus: Corpus, small: Reduced, seed: int, notes: list[str]
) -> list[Identity]:
    """Check a derived EM at the story's own priors, or with shares on the reduced problem."""
    summing = Summing(reading_of(model, corpus))
    if summing.pointer:
        return list(identities.of_em(small.model, small.corpus, seed))
    max_tokens = int(corpus.lengths.sum() * MAX_GRADIENT_COST / summing.cost)
    sample = sample_within(corpus, max_tokens, seed, np.ones(len(corpus), bool))
    if sample is not corpus:
        notes.append(f"EM was checked on {len(sample):,} of the documents.")
    return list(identities.of_em(model, sample, seed))


def _settled(
    job: Job, sampler: Sampler, retry: bool, notes: list[str]
) -> tuple[Posteriors, list[Fit]]:
    """Compare the paths, and once more if a gap is large: a fault grows, and a fluke goes away."""
    posteriors, fits = _posteriors(job, sampler, retry, (FIRST_DRAWS, FIRST_DRAWS))
    first = posteriors.comparison
    longer = [TIMES_LONGER * fit.settings["draws"] for fit in fits]
    in_doubt = retry and first.verdict != "inconclusive" and first.p_value < SUSPICIOUS_P_VALUE
    largest = max(side.nbytes for pair in posteriors.draws.values() for side in pair)
    if not in_doubt or max(longer) > MOST_DRAWS or TIMES_LONGER * largest > limits.MAX_MEMORY:
        return posteriors, fits
    notes.append(
        f"A first comparison had a gap of {first.gap:.1f} against a limit of "
        f"{first.threshold:.1f}. To tell a fault from chance, the table is from new chains "
        f"{TIMES_LONGER} times as long, in which a real gap would have grown."
    )
    # Carrying the first chains on would carry their fluke along.
    new_seed = int(np.random.SeedSequence(job.seed).generate_state(1)[0])
    return _posteriors(dataclasses.replace(job, seed=new_seed), sampler, retry, longer)


def _posteriors(
    job: Job, sampler: Sampler, retry: bool, draws: Sequence[int]
) -> tuple[Posteriors, list[Fit]]:
    """Compare Gibbs with NUTS. With `retry`, a path that has not converged draws more."""
    gibbs_draws, nuts_draws = draws
    settings = ChainSettings(
        seed=job.seed,
        chains=CHAINS,
        warmup=GIBBS_WARMUP,
        draws=gibbs_draws,
        thin=GIBBS_THIN,
        keep=None,
        max_memory=limits.MAX_MEMORY,
    )
    by_gibbs = gibbs.begin_with(job, sampler, settings).finish()
    options = NutsOptions(chains=CHAINS, draws=nuts_draws)
    by_nuts = nuts.begin(job, options).finish()
    if retry and by_nuts.posterior.stats["diverging"].any():
        cautious = dataclasses.replace(options, target_accept=CAUTIOUS_ACCEPT)
        by_nuts = nuts.begin(job, cautious).finish()
    while True:
        posteriors = compared(by_gibbs, by_nuts, false_alarm=FALSE_ALARM["posterior"])
        of_gibbs, of_nuts = posteriors.comparison.convergence
        gibbs_more, nuts_more = _more_draws(by_gibbs, of_gibbs), _more_draws(by_nuts, of_nuts)
        if not retry or not (gibbs_more or nuts_more):
            return posteriors, [by_gibbs, by_nuts]
        if gibbs_more:
            by_gibbs = gibbs.resume(job, by_gibbs.posterior, gibbs_more, sampler).finish()
        if nuts_more:
            by_nuts = nuts.resume(job, by_nuts.posterior, nuts_more).finish()


def _more_draws(fit: Fit, convergence: Convergence) -> int:
    """How many draws to add to a path. More would not mend divergences."""
    if convergence.ok or convergence.divergences:
        return 0
    return min(fit.settings["draws"], MOST_DRAWS - fit.settings["draws"])
