"""The identities: exact equalities between the hand-written routines and the NumPyro program.

They are the first part of `check`. They involve no statistics, so a gap that is larger than
rounding is always a fault.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree
from scipy import special

from inference.contracts import Arrays, Counting, Sampler
from inference.drivers import em as em_driver
from inference.drivers.gibbs_kernel import INIT, Gibbs, key_for
from inference.programs import densities, stories
from inference.programs.collapsed_joint import CollapsedJoint
from ppl_models.checking.hyperparameters import NOTHING_HELD, Held
from ppl_models.checking.replay import at_hyperparameters, model_oracle
from ppl_models.checking.trials import copy_assignments, state_after
from ppl_models.data.corpus import Corpus
from ppl_models.models.base import Model
from ppl_models.problem import Problem

SWEEPS = 3  # These run before the state is examined, so that the fast loop has updated its tables.
MIN_ITEMS_PER_SITE = 12  # The conditionals of at least this many items are sampled for testing.
MAX_ITEMS_PER_SITE = 40
ALTERNATIVES_PER_ITEM = 3  # An item's current value is compared with up to this many others.

# The number of tokens and parameters that may be read, over all evaluations of the story.
MAX_NUMBERS_READ = 150_000_000

LEVEL_SLOPE = 1.0  # An optimizer may stop where no entry of the gradient is larger than this.
MIN_LOG_PROBABILITY = -200.0  # A smaller probability counts as zero.
MIN_EXPLAINED_SHARE = 0.5  # A hint names a term only if it explains this share of the variance.


class Identity(NamedTuple):
    """The result of comparing two calculations that must be equal."""

    name: str  # Its row in the verdict's table.
    claim: str  # What must be true, as a clause that can follow "It is not true that".
    gap: float  # The largest difference that was found.
    limit: float  # The largest difference that rounding could explain.
    hint: str = ""  # A sentence on where to look for the mistake, if there is one.

    @property
    def holds(self) -> bool:
        """Whether the gap is within the limit. A gap of NaN is not."""
        return bool(self.gap <= self.limit)


def _rounding_limit(magnitude: float) -> float:
    """The largest rounding error of a float64 sum of many terms, given the size of the sum."""
    return 1e-6 + 1e-11 * abs(magnitude) if np.isfinite(magnitude) else 1e-6


class _StoryJoint:
    """The story's log joint at a sampler's assignments, with the parameters summed out.

    Any hyperparameters stay at the values in `held`.
    """

    def __init__(self, problem: Problem, example: Arrays, held: Arrays, seed: int) -> None:
        self._held = held
        self._problem = problem
        program = problem.model.program(problem.corpus)
        example_values, _ = problem.story_values(example)
        self.collapsed = CollapsedJoint(program, example_values | held, seed)

    def __call__(self, assignments: Arrays) -> float:
        values, added_log_density = self._problem.story_values(assignments)
        return self.collapsed(values | self._held) - added_log_density


def of_sampler(
    model: Model, corpus: Corpus, sampler: Sampler, seed: int, held: Held = NOTHING_HELD
) -> Iterator[Identity]:
    """Compare a sampler's log joint and conditionals with the story, and recount its tables."""
    gibbs = Gibbs(sampler, seed)
    state = state_after(gibbs, 0, range(SWEEPS), gibbs.start(0))
    assignments = copy_assignments(state)
    problem = Problem(model, corpus)
    held_values = held.values(sampler, state)
    story_joint = _StoryJoint(problem, assignments, held_values, seed)

    # The story's joint is computed at some value of the parameters, which must make no difference.
    joint_at_other_parameters = story_joint(assignments)
    story_joint.collapsed.redraw_parameters()
    joint = story_joint(assignments)
    sampler_joint = float(sampler.log_joint(state))
    limit = _rounding_limit(joint)
    gap = np.max([abs(joint - sampler_joint), abs(joint_at_other_parameters - sampler_joint)])
    claim = "the sampler's log joint is the story's, with the parameters summed out"
    yield Identity("log joint", claim, gap, limit)

    n_items = _affordable_items_per_site(problem, len(assignments))
    rng = np.random.default_rng(seed)
    for site, values in assignments.items():
        items = _sample_items(site, len(values), corpus, n_items, rng)
        if not items:
            continue
        gaps = []
        for i in items:
            probabilities = np.asarray(sampler.conditional(state, site, i), float)
            alternatives = _alternative_values(probabilities, values[i], rng)
            joints = [story_joint(_with_value(assignments, site, i, k)) for k in alternatives]
            gaps.append(_log_odds_gap(probabilities, [values[i], *alternatives], [joint, *joints]))
        gap = np.max(gaps)
        hint = ""
        if gap > limit:
            hint = _hint_at_wrong_term(problem, sampler, state, held_values, site, items)
        claim = f"the conditionals of {len(items)} draws of {site} are ratios of the story's joint"
        yield Identity(f"conditional of {site}", claim, gap, limit, hint)

    if isinstance(sampler, Counting):
        claim = "the sampler's tables count its assignments"
        yield Identity("count tables", claim, _recount_gap(sampler, state, assignments), limit)


def _affordable_items_per_site(problem: Problem, n_sites: int) -> int:
    """How many items of each site to test. Each alternative value evaluates the whole story."""
    numbers_per_evaluation = problem.corpus.lengths.sum() + problem.n_parameters
    affordable = MAX_NUMBERS_READ // (numbers_per_evaluation * ALTERNATIVES_PER_ITEM * n_sites)
    return int(np.clip(affordable, MIN_ITEMS_PER_SITE, MAX_ITEMS_PER_SITE))


def _sample_items(
    site: str, site_size: int, corpus: Corpus, n_items: int, rng: np.random.Generator
) -> list[int]:
    """A sample of a site's items. Half are drawn from those whose conditional has every term."""
    informative = np.arange(site_size)
    if site == "z" and site_size == len(corpus.word_tokens.doc):
        # Only the words of tagged documents are pulled by tags.
        informative = np.flatnonzero(np.isin(corpus.word_tokens.doc, corpus.tag_tokens.doc))
    elif site in ("label", "subtopic") and site_size == len(corpus):
        # A known label is never drawn, and only a repeated word has a rising factorial.
        is_drawn = (corpus.label_ids < 0) | (site == "subtopic")
        repeats_a_word = corpus.counts.max(1).toarray().ravel() > 1
        informative = np.flatnonzero(is_drawn & repeats_a_word)
    chosen = rng.choice(informative, min(n_items // 2, len(informative)), replace=False)
    others = rng.choice(site_size, min(n_items - len(chosen), site_size), replace=False)
    return np.union1d(chosen, others).astype(int).tolist()


def _alternative_values(
    probabilities: np.ndarray, current: int, rng: np.random.Generator
) -> list[int]:
    """The values to compare with an item's current one.

    If there are too many to try them all, they are the likeliest, the last (which is noise in
    NCTM) and a random one.
    """
    others = np.delete(np.arange(len(probabilities)), current)
    if len(others) <= ALTERNATIVES_PER_ITEM:
        return others.tolist()
    likeliest = others[probabilities[others].argmax()]
    return sorted({int(likeliest), int(others[-1]), int(rng.choice(others))})


def _with_value(assignments: Arrays, site: str, item: int, value: int) -> Arrays:
    """The assignments with one item set to another value. The originals are not changed."""
    changed = assignments[site].copy()
    changed[item] = value
    return assignments | {site: changed}


def _log_odds_gap(probabilities: np.ndarray, values: list[int], joints: list[float]) -> float:
    """How far the sampler's log odds among these values are from those of the story's log joints.

    If the probabilities miss a sum of 1 by more than that, the result is that difference.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        claimed = np.log(probabilities[values])
        # Only ratios are compared, so the story's values are scaled to the same total.
        expected = np.array(joints) - special.logsumexp(joints) + special.logsumexp(claimed)
        claimed = np.maximum(claimed, MIN_LOG_PROBABILITY)
        expected = np.maximum(expected, MIN_LOG_PROBABILITY)
        gap = np.abs(claimed - expected).max()
    return float(np.maximum(gap, abs(probabilities.sum() - 1)))


def _recount_gap(sampler: Sampler, state: PyTree, assignments: Arrays) -> float:
    """The largest difference between a state's count tables and a recount of its assignments."""
    assert isinstance(sampler, Counting)
    try:
        recounted = sampler.tables(sampler.init(key_for(0, 0, 0, INIT), assignments))
        tables = sampler.tables(state)
        return float(max(np.abs(tables[name] - recounted[name]).max(initial=0) for name in tables))
    except ValueError:  # The sweeps reached assignments that the model cannot produce.
        return np.inf


def _hint_at_wrong_term(
    problem: Problem, sampler: Sampler, state: PyTree, held: Arrays, site: str, items: list[int]
) -> str:
    """Sentences that name the terms of the formula that a wrong conditional may have wrong.

    They are the terms that correlate with the errors in the log odds. The result is empty if
    the model does not name its terms, or if no term explains enough of the errors.
    """
    oracle = model_oracle(problem, state.assignments, bool(held))
    if oracle is None:
        return ""
    oracle = at_hyperparameters(oracle, held)
    current = copy_assignments(state, np.int64)
    # For each term, this sums the 2 x 2 matrix of products of the errors and the term.
    products: dict[str, np.ndarray] = {}
    # A sweep that ends where it began gives each item's conditional in the current state.
    for exact in oracle.conditionals(current, current, [(site, np.array(items))], {}):
        claimed = np.array([sampler.conditional(state, site, i) for i in exact.items.tolist()])
        with np.errstate(divide="ignore", invalid="ignore"):
            errors = np.log(claimed) - exact.log_weights
            usable = np.isfinite(errors) & (np.log(claimed) > MIN_LOG_PROBABILITY)
        errors = _center_rows(errors, usable)
        for name, term in {**exact.log_factors, **exact.shares}.items():
            pair = np.stack([errors, _center_rows(term, usable)]).reshape(2, -1)
            products[name] = products.get(name, 0) + pair @ pair.T
    if not products:
        return ""
    r_squared = {name: p[0, 1] ** 2 / (p[0, 0] * p[1, 1] + 1e-300) for name, p in products.items()}
    suspects = [name for name, share in r_squared.items() if share >= MIN_EXPLAINED_SHARE]
    if not suspects:
        return ""
    first, *others = sorted(suspects, key=lambda name: -r_squared[name])
    hint = f"Look first at {first}, since the errors rise and fall most closely with it."
    if others:  # Terms are correlated, and on a small corpus the first may be innocent.
        hint += f" They also go with {'; '.join(others)}. A larger corpus tells these apart better."
    return hint


def _center_rows(values: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Subtract from each item's usable entries their mean, and set the other entries to 0.

    Whatever is the same for all of an item's outcomes changes no odds, and so cannot be a mistake.
    """
    values = np.where(usable, values, 0).astype(float)
    mean = values.sum(1, keepdims=True) / np.maximum(usable.sum(1, keepdims=True), 1)
    return usable * (values - mean)


def of_em(model: Model, corpus: Corpus, seed: int) -> Iterator[Identity]:
    """Compare a model's EM routine with its summed-out program, after a few iterations.

    An exact routine must have the program's density as its objective, and must step along its
    gradient. Any other routine is only required to give a lower bound that never falls.
    """
    problem = Problem(model, corpus)
    program = problem.summed_out()
    with jax.enable_x64(True):
        em = model.em(corpus)
        is_exact = getattr(em, "exact", False)
        run = em_driver.run(
            em, em.init(jax.random.key(seed)), max_iter=2 if is_exact else 10, tol=0
        )
        # A run of no iterations only evaluates the parameters that it is given.
        after_step = em_driver.run(em, em.m_step(run.estimate.expected), max_iter=0, tol=0)
        # The objective that the run recorded may be the E-step's, so `objective` is asked too.
        objectives = np.array([run.objective[-1], float(em.objective(run.estimate.params))])
        sites = stories.parameters(program)
        estimates = problem.sites(run.estimate.variables)
        next_point = problem.sites(after_step.estimate.variables)
        posteriors = em.posteriors(run.estimate.params) if hasattr(em, "posteriors") else {}
    point = {name: estimates[name] for name in sites}
    density, gradient = densities.unconstrained_log_density(
        program, point, normalized=False, posteriors=posteriors
    )
    limit = _rounding_limit(density)
    decreases = -np.diff(np.append(run.objective, after_step.objective))

    if not is_exact:
        claim = "EM's bound never falls, and is at most the exact density (on the reduced problem)"
        yield Identity("EM bound", claim, np.max([0, *decreases, *(objectives - density)]), limit)
        return

    claim = "EM's objective never falls, and is the summed-out program's density in log odds"
    yield Identity("EM objective", claim, np.max([*decreases, *abs(objectives - density)]), limit)

    gaps = []
    for name, site in sites.items():
        if name in posteriors:  # It is averaged over, and so has no gradient.
            continue
        if site.distribution == "Dirichlet":
            gaps.append(_direction_gap(next_point[name] - point[name], gradient[name]))
        elif site.distribution == "Beta":  # Each entry is a row of its own.
            step = next_point[name] - point[name]
            gaps.append(_direction_gap(step[..., None], gradient[name][..., None]))
        elif posteriors and np.array_equal(next_point[name], point[name]):
            # A hyperparameter may take any way uphill, but may not stay on a slope.
            gaps.append(max(np.abs(gradient[name]).max() - LEVEL_SLOPE, 0))
    if hasattr(em, "smoothed_counts"):
        # With the counts, the gradient's length can be tested as well as its direction.
        for name, counts in problem.sites(em.smoothed_counts(run.estimate.expected)).items():
            gradient_from_counts = counts - point[name] * counts.sum(-1, keepdims=True)
            gaps.append(np.abs(gradient_from_counts - gradient[name]).max())
    claim = "an E-step and an M-step move the parameters along that program's gradient"
    yield Identity("EM gradient", claim, np.max([0, *gaps]), limit)


def _direction_gap(step: np.ndarray, gradient: np.ndarray) -> float:
    """The largest part of a gradient that is not a positive multiple of EM's step in that row.

    In log odds, the gradient of a row p is (count + prior) - p * total, where total is the row's
    sum of count + prior. That is `total` times EM's step, and `total` is fitted by least squares.
    """
    dot_product = (step * gradient).sum(-1, keepdims=True)
    squared_length = (step * step).sum(-1, keepdims=True)
    total = np.maximum(dot_product, 0) / np.maximum(squared_length, np.finfo(float).tiny)
    return float(np.abs(gradient - total * step).max())
