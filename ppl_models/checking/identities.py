"""Equalities between the paths that hold exactly, on the user's own model and whole corpus."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from inference import programs
from inference.contracts import Sampler
from inference.drivers.chains import INIT, STEP, key_for
from inference.mixture import em as mixture_em
from inference.programs import stories
from inference.programs.collapsed_joint import CollapsedJoint
from inference.topics.sampler import PRIOR_OF
from ppl_models.data.corpus import Corpus
from ppl_models.fitting.climbs import Run
from ppl_models.models.base import Model
from ppl_models.models.mixture_base import MixtureModel
from ppl_models.models.topic_base import TopicModel
from ppl_models.schema import Arrays

SWEEPS = 3  # before the state is examined, so that the tables have been through the fast loop
BUDGET = 150_000_000  # tokens and parameters that may be read, over all evaluations of the story
LOG_FLOOR = -200.0  # below this, probabilities count as zero


class Identity(NamedTuple):
    """The largest gap found between two things that must be equal, and what rounding allows."""

    name: str
    claim: str
    gap: float
    limit: float

    @property
    def holds(self) -> bool:
        return bool(self.gap <= self.limit)


def rounding(magnitude: float) -> float:
    """What a float64 sum of many terms can be off by."""
    return 1e-6 + 1e-11 * abs(magnitude) if np.isfinite(magnitude) else 1e-6


def of_sampler(model: Model, corpus: Corpus, sampler: Sampler, seed: int) -> Iterator[Identity]:
    """The sampler's log joint, conditionals and tables, against the story."""
    state = sampler.init(key_for(seed, 0, 0, INIT))
    for sweep in range(SWEEPS):
        state = sampler.step(key_for(seed, 0, sweep, STEP), state)
    assignments = {site: np.array(values) for site, values in state.assignments.items()}
    program = model.program(corpus)
    collapsed = CollapsedJoint(program, model._story_values(assignments, corpus)[0], seed)

    def story_joint(changed: Arrays) -> float:
        values, added = model._story_values(assignments | changed, corpus)
        return collapsed(values) - added

    elsewhere = story_joint({})
    collapsed.redraw_parameters()
    here, claimed = story_joint({}), float(sampler.log_joint(state))
    limit = rounding(here)
    claim = "the sampler's log joint is the story's, with the parameters summed out"
    yield Identity(
        "log joint", claim, np.max([abs(here - claimed), abs(elsewhere - claimed)]), limit
    )

    size = corpus.lengths.sum() + model._table_cells(corpus)
    n_items = int(np.clip(BUDGET // (size * 3 * len(assignments)), 12, 40))
    rng = np.random.default_rng(seed)
    for site, values in assignments.items():
        gaps = []
        for i in _items(site, len(values), corpus, n_items, rng):
            odds = np.asarray(sampler.conditional(state, site, i), float)
            others = _rivals(odds, values[i], rng)
            joints = [story_joint({site: _replaced(values, i, k)}) for k in others]
            gaps.append(_log_odds_gap(odds, [values[i], *others], [here, *joints]))
        if gaps:
            claim = (
                f"the conditionals of {len(gaps)} draws of {site} are ratios of the story's joint"
            )
            yield Identity(f"conditional of {site}", claim, np.max(gaps), limit)

    if hasattr(sampler, "tables"):
        yield _tables(sampler, state, assignments, limit)


def _tables(sampler: Any, state: Any, assignments: Arrays, limit: float) -> Identity:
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


def of_mixture_em(model: MixtureModel, corpus: Corpus, seed: int) -> Iterator[Identity]:
    """EM's objective and E-step against the summed-out program, two iterations in."""
    arrays, priors = model._arrays(corpus), mixture_em.Priors(**model._concentrations())
    run = mixture_em.fit(*arrays, priors, seed=seed, max_iter=2, tol=0)
    counts = mixture_em.Parameters(*mixture_em.expected_counts(*arrays, run.parameters))
    spread = (
        np.broadcast_to(p, c.shape)
        for p, c in zip((priors.alpha, priors.gamma, priors.beta), counts, strict=True)
    )
    point, count, prior = (
        model._sites(model._em_parameters(mixture_em.Parameters(*tables), corpus), corpus)
        for tables in (run.parameters, counts, spread)
    )
    density, gradient = programs.unconstrained_log_density(model.marginal_program(corpus), point)
    normalizers = sum(
        special.gammaln(c.sum(-1)).sum() - special.gammaln(c).sum() for c in prior.values()
    )
    limit = rounding(abs(density) + abs(normalizers))
    claim = "EM's objective is the summed-out program's density in log odds"
    yield Identity("EM objective", claim, abs(density - normalizers - run.objective[-1]), limit)

    totals = {name: count[name] + prior[name] for name in point}
    slopes = {name: t - point[name] * t.sum(-1, keepdims=True) for name, t in totals.items()}
    gap = np.max([np.abs(slopes[name] - gradient[name]).max() for name in point])
    yield Identity("EM gradient", "the E-step's counts give that program's gradient", gap, limit)


def of_topic_em(model: TopicModel, corpus: Corpus, seed: int) -> Iterator[Identity]:
    """Variational EM's bound against the exact density, on a corpus small enough to sum out."""
    estimate = model._em(corpus, Run(seed, max_iter=10, tol=0))
    point = {
        n: np.asarray(p) for n, p in estimate.variables.items() if n in PRIOR_OF and np.size(p)
    }
    one_draw = {name: value[None, None] for name, value in point.items()}
    exact = stories.log_likelihood(model.marginal_program(corpus), one_draw).item()
    if (name := model._relevance) in point:
        point[name] = np.array([point[name], 1 - point[name]])
    priors = model._concentrations()
    exact += sum(np.sum(np.log(p) * priors[PRIOR_OF[name]]) for name, p in point.items())
    claim = "variational EM's bound is at most the exact density (on the reduced problem)"
    yield Identity(
        "EM bound", claim, np.maximum(estimate.objective[-1] - exact, 0), rounding(exact)
    )
