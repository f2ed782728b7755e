"""The rules for what Gibbs chains do before their draws count: searching, and learning priors."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import PyTree

from inference.backend import devices
from inference.contracts import Arrays, Counting, Sampler
from inference.derived.sampler import DerivedSampler
from inference.dirichlet.minka import fitted_concentration
from inference.drivers.gibbs_kernel import Gibbs
from inference.topics.search import uses_momentum
from ppl_models import arguments
from ppl_models.errors import InputError
from ppl_models.fitting.job import Job
from ppl_models.problem import valid_routines
from ppl_models.results.fit import Fittable
from ppl_models.schema import Schema

MAX_TOPICS_TO_SEARCH = 300  # the cost of merging grows with the square of the number of topics
SEARCH_SWEEPS_PER_WARMUP_SWEEP = 7

# A search's sweeps are capped. The cap is highest up to 20 topics, and then falls, since each
# sweep costs more.
HIGHEST_SEARCH_CAP = 700
LOWEST_SEARCH_CAP = 300
TOPICS_AT_HIGHEST_CAP = 20

# With no more topics than that, and up to so many tokens, a chain has room for several searches.
MAX_TOKENS_FOR_SEVERAL_SEARCHES = 10_000
MAX_SEARCHES = 5

# Sweeps with momentum get further. A search makes as many as draw so many tokens in all, but no
# fewer than this, since its topics would then come back less often.
TOKENS_DRAWN_WITH_MOMENTUM = 120_000_000
FEWEST_SWEEPS_WITH_MOMENTUM = 190

# The topics of short documents settle more slowly, so their search has a higher floor.
SHORT_DOCUMENT_WORDS = 50  # on average
FEWEST_SWEEPS_IF_SHORT = 220

MAX_EARLY_SWEEPS = 50
SWEEPS_BETWEEN_LEARNING = 10


def chosen_start(asked: str, job: Job, sampler: Sampler, search_would_help: bool) -> str | None:
    """Settle the option `start` as "random" or "merged", or None for a model with no search."""
    routines = valid_routines(job.model)
    if not (routines and routines.search):
        if asked == "merged":
            raise InputError('start="merged" is an option of LDA, CTM and NCTM only')
        return None
    if asked != "auto":
        return asked
    # Topics with keywords are not merged, so if all have some, a search would only blur them.
    n_topics = len(job.coords["topic"])
    n_fixed = sum(len(axis.fixed) for axis in job.schema.permutable.values())
    suits_model = n_fixed < n_topics <= MAX_TOPICS_TO_SEARCH
    # A user's own sampler may not start from the assignments that a search gives it.
    is_ours = job.kernel(sampler).tuned is not None
    return "merged" if search_would_help and suits_model and is_ours else "random"


def search_sweeps(warmup: int, n_topics: int, lengths: np.ndarray, warmup_factor: int) -> int:
    """The number of sweeps in the search of documents with these lengths.

    It is proportional to the warmup, so that a trial run stays short, and smaller with many topics
    or many tokens.

    `warmup_factor` is how many of the sampler's sweeps get as far as one collapsed sweep. The
    search sweeps in that slower way only on an accelerator.
    """
    n_tokens = int(lengths.sum())
    cap = HIGHEST_SEARCH_CAP * 2 * TOPICS_AT_HIGHEST_CAP // (TOPICS_AT_HIGHEST_CAP + n_topics)
    cap = min(max(cap, LOWEST_SEARCH_CAP), HIGHEST_SEARCH_CAP)
    if cap == HIGHEST_SEARCH_CAP and n_tokens <= MAX_TOKENS_FOR_SEVERAL_SEARCHES:
        cap *= MAX_SEARCHES
    if uses_momentum(n_tokens):
        are_short = lengths.mean() < SHORT_DOCUMENT_WORDS
        fewest = FEWEST_SWEEPS_IF_SHORT if are_short else FEWEST_SWEEPS_WITH_MOMENTUM
        cap = min(cap, max(TOKENS_DRAWN_WITH_MOMENTUM // n_tokens, fewest))
    wanted = SEARCH_SWEEPS_PER_WARMUP_SWEEP * math.ceil(warmup / warmup_factor)
    sweeps = min(max(wanted, 1), cap)
    return sweeps * warmup_factor if devices.accelerated() else sweeps


def early_sweeps(warmup: int, warmup_factor: int) -> int:
    """How many sweeps the warmup begins with that need not be exact: a quarter of it at most."""
    return min(warmup // 4, MAX_EARLY_SWEEPS * warmup_factor)


def learning_sweeps(warmup: int) -> range:
    """The sweeps before which the priors are learned.

    The first quarter has none, because in a random state the likelihood favors huge priors.
    """
    return range(warmup // 4 + SWEEPS_BETWEEN_LEARNING, warmup, SWEEPS_BETWEEN_LEARNING)


def priors_to_learn(
    learn_priors: object, model: Fittable, sampler: Sampler, warmup: int
) -> tuple[str, ...]:
    """Check the option `learn_priors`, and return the names of the priors that it stands for."""
    if learn_priors is False:
        return ()
    learnable = model.routines.learnable if model.routines else ()
    if isinstance(sampler, DerivedSampler):
        raise InputError(
            "learn_priors is for hand-written samplers. In a story, draw the concentration "
            "instead: alpha = numpyro.sample('alpha', dist.Gamma(1, 1))"
        )
    if not learnable:
        raise InputError("learn_priors is an option of LDA, CTM and NCTM only")
    if not isinstance(sampler, Counting):
        raise InputError(
            "learn_priors needs a sampler with `tables(state)`, the counts to learn from"
        )
    if warmup < 2 * SWEEPS_BETWEEN_LEARNING:
        raise InputError(
            f"learn_priors works during warmup, so needs warmup >= {2 * SWEEPS_BETWEEN_LEARNING}"
        )
    obstacles = _why_not_learnable(model.schema)
    if learn_priors is True:
        learnable = tuple(name for name in learnable if name not in obstacles)
        if not learnable:
            raise InputError(f"learn_priors has nothing to learn: {'; '.join(obstacles.values())}")
        # This leaves out noise_gamma unless it was given: learned alone, it tends to shrink to 0.
        return tuple(name for name in learnable if getattr(model, name) is not None)
    names = learn_priors if isinstance(learn_priors, list | tuple) else [learn_priors]
    for name in names:
        arguments.one_of("a name in learn_priors", name, learnable)
        if name in obstacles:
            raise InputError(f"learn_priors cannot learn {name}: {obstacles[name]}")
    return tuple(map(str, names))


def _why_not_learnable(schema: Schema) -> dict[str, str]:
    """The priors that Minka's fixed point does not apply to, each with the reason."""
    reasons = {}
    if schema.prevalence:
        reasons["alpha"] = "with prevalence, the intercepts already fit alpha to the corpus"
    if any(axis.fixed for axis in schema.permutable.values()):
        reasons["beta"] = "with keywords, infer beta by giving it a prior, beta=dist.Gamma(1, 10)"
    for name in schema.priors.keys() & schema.variables.keys():
        reasons[name] = f"{name} has a Gamma prior, and is inferred already"
    return reasons


def learned_priors(
    job: Job, kernel: Gibbs, states: Sequence[PyTree], names: Sequence[str]
) -> Arrays:
    """Fit each of these priors to the counts of all the chains together, by Minka's fixed point."""
    model, schema = job.model, job.schema
    assert isinstance(kernel.sampler, Counting)
    counts = kernel.tuned.counts if kernel.tuned else kernel.sampler.tables
    tables = [named_table for state in states for named_table in counts(state).items()]

    def prior_of(variable_name: str) -> str | None:
        variable = schema.variables[variable_name]
        is_set = variable.prior in names or getattr(model, variable.prior or "", None) is not None
        return variable.prior if is_set else variable.else_prior

    learned = {}
    for prior in names:
        present = getattr(model, prior) or getattr(model, schema.priors[prior].else_prior or "")
        governed = (table for variable_name, table in tables if prior_of(variable_name) == prior)
        learned[prior] = fitted_concentration(governed, np.asarray(present))
    return learned
