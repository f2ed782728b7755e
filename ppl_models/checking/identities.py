"""Equalities between the paths that hold exactly, on the user's own model and whole corpus."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree
from scipy import special

from inference.contracts import Arrays, Counting, Sampler
from inference.drivers import em as driver
from inference.drivers.gibbs_kernel import INIT, Gibbs, key_for
from inference.programs import densities, stories
from inference.programs.collapsed_joint import CollapsedJoint
from ppl_models.checking.hints import likeliest_mistake
from ppl_models.data.corpus import Corpus
from ppl_models.models.base import Model
from ppl_models.problem import Problem

SWEEPS = 3  # before the state is examined, so that the tables have been through the fast loop
BUDGET = 150_000_000  # tokens and parameters that may be read, over all evaluations of the story
LOG_FLOOR = -200.0  # below this, probabilities count as zero


class Identity(NamedTuple):
    """The largest gap found between two things that must be equal, and what rounding allows."""

    name: str
    claim: str
    gap: float
    limit: float
    hint: str = ""

    @property
    def holds(self) -> bool:
        return bool(self.gap <= self.limit)


def rounding(magnitude: float) -> float:
    """What a float64 sum of many terms can be off by."""
    return 1e-6 + 1e-11 * abs(magnitude) if np.isfinite(magnitude) else 1e-6


def of_sampler(model: Model, corpus: Corpus, sampler: Sampler, seed: int) -> Iterator[Identity]:
    """The sampler's log joint, conditionals and tables, against the story."""
    kernel = Gibbs(sampler, seed)
    state = kernel.start(0)
    for step in kernel.steps(0, range(SWEEPS), state):
        state = step.state
    assignments = {site: np.array(values) for site, values in state.assignments.items()}
    problem, program = Problem(model, corpus), model.program(corpus)
    collapsed = CollapsedJoint(program, problem.story_values(assignments)[0], seed)

    def story_joint(changed: Arrays) -> float:
        values, added = problem.story_values(assignments | changed)
        return collapsed(values) - added

    elsewhere = story_joint({})
    collapsed.redraw_parameters()
    here, claimed = story_joint({}), float(sampler.log_joint(state))
    limit = rounding(here)
    claim = "the sampler's log joint is the story's, with the parameters summed out"
    yield Identity(
        "log joint", claim, np.max([abs(here - claimed), abs(elsewhere - claimed)]), limit
    )

    size = corpus.lengths.sum() + problem.cells
    n_items = int(np.clip(BUDGET // (size * 3 * len(assignments)), 12, 40))
    rng = np.random.default_rng(seed)
    for site, values in assignments.items():
        gaps, items = [], _items(site, len(values), corpus, n_items, rng)
        for i in items:
            odds = np.asarray(sampler.conditional(state, site, i), float)
            others = _rivals(odds, values[i], rng)
            joints = [story_joint({site: _replaced(values, i, k)}) for k in others]
            gaps.append(_log_odds_gap(odds, [values[i], *others], [here, *joints]))
        if gaps:
            claim = (
                f"the conditionals of {len(gaps)} draws of {site} are ratios of the story's joint"
            )
            wrong = np.max(gaps) > limit
            hint = likeliest_mistake(problem, sampler, state, site, items) if wrong else ""
            yield Identity(f"conditional of {site}", claim, np.max(gaps), limit, hint)

    if isinstance(sampler, Counting):
        yield _tables(sampler, state, assignments, limit)


def _tables(sampler: Sampler, state: PyTree, assignments: Arrays, limit: float) -> Identity:
    assert isinstance(sampler, Counting)
    try:
        recounted = sampler.tables(sampler.init(key_for(0, 0, 0, INIT), assignments))
        gap = max(np.abs(t - recounted[n]).max(initial=0) for n, t in sampler.tables(state).items())
    except ValueError:  # the sweeps reached assignments that the model cannot produce
        gap = np.inf
    return Identity("count tables", "the sampler's tables count its assignments", float(gap), limit)


def _items(site: str, size: int, corpus: Corpus, n: int, rng: np.random.Generator) -> list[int]:
    """A seeded sample, of which at least half are items whose conditional has every term."""
    telling = np.arange(size)
    if site == "z" and size == len(corpus.word_tokens.doc):
        telling = np.flatnonzero(np.isin(corpus.word_tokens.doc, corpus.tag_tokens.doc))
    elif size == len(corpus) and site in ("label", "subtopic"):
        has_choice = (corpus.label_ids < 0) | (site == "subtopic")
        telling = np.flatnonzero(has_choice & (corpus.counts.max(1).toarray().ravel() > 1))
    chosen = rng.choice(telling, min(n // 2, len(telling)), replace=False)
    rest = rng.choice(size, min(n - len(chosen), size), replace=False)
    return np.union1d(chosen, rest).astype(int).tolist()


def _rivals(odds: np.ndarray, current: int, rng: np.random.Generator) -> list[int]:
    """The values to try: the likeliest other one, the last (noise, in NCTM) and a random one."""
    others = np.delete(np.arange(len(odds)), current)
    if len(others) <= 3:
        return others.tolist()
    return sorted({others[odds[others].argmax()], others[-1], int(rng.choice(others))})


def _replaced(values: np.ndarray, i: int, k: int) -> np.ndarray:
    changed = values.copy()
    changed[i] = k
    return changed


def _log_odds_gap(odds: np.ndarray, values: list[int], joints: list[float]) -> float:
    """How far the sampler's log odds among these values are from the story's."""
    with np.errstate(divide="ignore", invalid="ignore"):
        claimed = np.log(odds[values])
        expected = np.array(joints) - special.logsumexp(joints) + special.logsumexp(claimed)
        gap = np.abs(np.maximum(claimed, LOG_FLOOR) - np.maximum(expected, LOG_FLOOR)).max()
    return float(np.maximum(gap, abs(odds.sum() - 1)))


def of_em(model: Model, corpus: Corpus, seed: int) -> Iterator[Identity]:
    """Any EM routine against the summed-out program, a few iterations in."""
    problem, program = Problem(model, corpus), model.marginal_program(corpus)
    with jax.enable_x64(True):
        em = model.em(corpus)
        exact = getattr(em, "exact", False)
        run = driver.run(em, em.init(jax.random.key(seed)), max_iter=2 if exact else 10, tol=0)
        improved = em.m_step(run.estimate.expected)
        after = driver.run(em, improved, max_iter=0, tol=0)
        claimed = np.array([run.objective[-1], float(em.objective(run.estimate.params))])
        sites = stories.parameters(program)
        point, moved = (problem.sites(x.estimate.variables) for x in (run, after))
    point = {name: point[name] for name in sites}
    density, slope = densities.unconstrained_log_density(program, point, normalized=False)
    limit = rounding(density)
    falls = -np.diff(np.append(run.objective, after.objective))
    if not exact:
        claim = "EM's bound never falls, and is at most the exact density (on the reduced problem)"
        yield Identity("EM bound", claim, np.max([0, *falls, *(claimed - density)]), limit)
        return
    claim = "EM's objective never falls, and is the summed-out program's density in log odds"
    yield Identity("EM objective", claim, np.max([*falls, *abs(claimed - density)]), limit)
    gaps = [
        _off_the_gradient(moved[name] - point[name], slope[name], site.distribution == "Beta")
        for name, site in sites.items()
        if site.distribution in ("Dirichlet", "Beta")
    ]
    if hasattr(em, "smoothed_counts"):  # which settles the step's length too
        for name, c in problem.sites(em.smoothed_counts(run.estimate.expected)).items():
            gaps.append(np.abs(c - point[name] * c.sum(-1, keepdims=True) - slope[name]).max())
    claim = "an E-step and an M-step move the parameters along that program's gradient"
    yield Identity("EM gradient", claim, np.max([0, *gaps]), limit)


def _off_the_gradient(step: np.ndarray, slope: np.ndarray, each_alone: bool) -> float:
    """In log odds, the gradient of a row p is (count + prior) - p * total.

    That is `total` times EM's step, so this gives what no positive multiple of the step explains.
    """
    step, slope = (x[..., None] if each_alone else x for x in (step, slope))
    along, length = ((step * x).sum(-1, keepdims=True) for x in (slope, step))
    total = np.maximum(along, 0) / np.maximum(length, np.finfo(float).tiny)
    return float(np.abs(slope - total * step).max())
