"""Two tests of a Gibbs sampler that need no second sampler: only data drawn from the model."""

import functools
from typing import TYPE_CHECKING

import jax
import numpy as np
import pandas as pd
from jaxtyping import PyTree
from tqdm import tqdm

from inference.contracts import Arrays, Sampler
from inference.diagnostics import calibration
from inference.drivers.gibbs_kernel import DRAW, INIT, STEP, Gibbs, key_for
from ppl_models import arguments
from ppl_models.checking.check import SamplerMaker, sampler_maker
from ppl_models.checking.joint_draws import JointDraw, JointDraws
from ppl_models.data.corpus import Corpus
from ppl_models.display.pages import Report, printed
from ppl_models.models.base import Model
from ppl_models.posterior.posterior import Settings
from ppl_models.schema import describe

if TYPE_CHECKING:  # slow to import
    from matplotlib.figure import Figure

STORY = 3  # a purpose of keys, beside the sampler's own
STICKY = 0.3  # autocorrelation past which ranks are not uniform even for a right sampler
WARMUP_DRAWS = 5


class Calibration(Report):
    """What `sbc` and `geweke` return. `table` has z-scores of each quantity's location and spread.

    `values` are ranks (simulation,), or quantities (before and after, simulation).
    """

    legend = "Each number is in standard errors, and is near 0 for a sampler that is right."

    def __init__(
        self,
        test: str,
        settings: Settings,
        scores: dict[str, tuple[float, float]],
        values: Arrays,
        faults: list[str],
    ) -> None:
        limit = calibration.threshold(len(scores))
        table = pd.DataFrame.from_dict(scores, "index", columns=["location", "spread"])
        reasons = faults + [
            f'The {aspect} of "{name}" is {abs(z):.1f} standard errors off (limit {limit:.1f}).'
            for name, row in table.iterrows()
            for aspect, z in row.items()
            if abs(z) > limit
        ]
        table["result"] = np.where(table.abs().max(axis=1) <= limit, "ok", "differs")
        table.insert(2, "limit", limit)
        passed = [
            f"All {len(scores)} quantities are within {limit:.1f} standard errors of the story."
        ]
        self.title, self.settings, self._values = f"{test} of {settings['model']}", settings, values
        self.verdict, self.reasons = "disagree" if reasons else "agree", reasons or passed
        self.table, changes = table.rename_axis("quantity"), settings["changes"]
        self.remarks = [f"Changed so that chains mix: {'; '.join(changes)}."] if changes else []

    def plot(self) -> "Figure":
        """The truth's ranks (SBC), or each quantity before and after (Geweke)."""
        from ppl_models.display import verdict_plots

        return verdict_plots.calibration(self._values, self.table.query("result != 'ok'").index)

    def __repr__(self) -> str:
        return printed(self, self.table.round(2))


def sbc(
    model: Model,
    *,
    sampler: SamplerMaker | None = None,
    simulations: int = 200,
    draws: int = 10,
    thin: int = 15,
    seed: int = 0,
    like: Corpus | None = None,
    reduce: bool = True,
    progress: bool = False,
) -> Calibration:
    """Simulation-based calibration (Talts et al. 2018).

    Each simulation draws parameters and a small corpus from the story, and runs the sampler from a
    random start. If its draws are from the posterior, the truth's rank among them is uniform.
    `like` sets the corpus's sizes. `reduce` allows two topics at most and priors of at least 1.
    """
    counts = {"simulations": simulations, "draws": draws, "thin": thin}
    make, joint, settings = _prepared(model, sampler, like, reduce, seed, counts)
    truths, drawn = [], []
    with jax.enable_x64(True):
        for n in tqdm(range(simulations), "SBC", disable=not progress, leave=False):
            key = functools.partial(key_for, seed, n)
            truth = joint.draw(key(0, STORY))
            chain = make(joint.model, truth.corpus)
            truths.append(_at(truth, joint, chain)[0])
            kernel, sweeps = Gibbs(chain, seed), range((WARMUP_DRAWS + draws) * thin)
            for sweep, (state, *_) in enumerate(kernel.steps(n, sweeps, kernel.start(n)), 1):
                if sweep > WARMUP_DRAWS * thin and sweep % thin == 0:
                    parameters = chain.draw_parameters(key(sweep, DRAW), state)
                    drawn.append(joint.quantities(truth.corpus, parameters, chain, state))
    true, rng = pd.DataFrame(truths), np.random.default_rng(seed)
    by_name = {
        str(n): x.to_numpy().reshape(simulations, draws) for n, x in pd.DataFrame(drawn).items()
    }
    ranks = {n: calibration.ranks(true[n].to_numpy(), x, rng) for n, x in by_name.items()}
    scores = {name: calibration.uniformity(values) for name, values in ranks.items()}
    faults = _not_finite(by_name)
    result = Calibration("Simulation-based calibration", settings, scores, ranks, faults)
    stickiness = max(map(calibration.autocorrelation, by_name.values()))
    if result.verdict == "disagree" and not faults and stickiness > STICKY:
        result.verdict = "inconclusive"
        result.reasons.append(
            f"But successive draws correlate by {stickiness:.2f}, which may be why. Raise thin."
        )
    return result


def geweke(
    model: Model,
    *,
    sampler: SamplerMaker | None = None,
    simulations: int = 200,
    steps: int = 5,
    seed: int = 0,
    like: Corpus | None = None,
    reduce: bool = True,
    progress: bool = False,
) -> Calibration:
    """Geweke's (2004) joint test, as many short, independent chains.

    Each starts at a draw from the story. A step sweeps, draws the parameters and writes the
    documents anew, so a right sampler ends at a draw from the story too. One that never moved
    would pass that, so every assignment must also be seen to change.
    """
    counts = {"simulations": simulations, "steps": steps}
    make, joint, settings = _prepared(model, sampler, like, reduce, seed, counts)
    ends: tuple[list[dict[str, float]], ...] = [], []
    moved: Arrays = {}
    with jax.enable_x64(True):
        for n in tqdm(range(simulations), "Geweke", disable=not progress, leave=False):
            key = functools.partial(key_for, seed, n)
            truth = joint.draw(key(0, STORY))
            chain = make(joint.model, truth.corpus)
            first, state = _at(truth, joint, chain)
            for step in range(1, steps + 1):
                before = {site: np.array(values) for site, values in state.assignments.items()}
                state = chain.step(key(step, STEP), state)
                for site, values in state.assignments.items():
                    moved[site] = moved.get(site, False) | (np.asarray(values) != before[site])
                parameters = chain.draw_parameters(key(step, DRAW), state)
                truth = joint.rewrite(key(step, STORY), truth.corpus, parameters, state.assignments)
                chain = make(joint.model, truth.corpus)
                last, state = _at(truth, joint, chain)
            ends[0].append(first)
            ends[1].append(last)
    start, end = map(pd.DataFrame, ends)
    values = {str(name): np.stack([start[name], end[name]]) for name in start}
    scores = {name: calibration.drift(*pair) for name, pair in values.items()}
    faults = _not_finite(values) + _never_moved(moved, joint)
    return Calibration("Geweke's test", settings, scores, values, faults)


def _prepared(
    model: Model,
    sampler: SamplerMaker | None,
    like: Corpus | None,
    reduce: bool,
    seed: int,
    counts: dict[str, int],
) -> tuple[SamplerMaker, JointDraws, Settings]:
    make = sampler_maker(model, sampler)
    arguments.whole_number("seed", seed, least=0)
    for name, count in counts.items():
        arguments.whole_number(name, count, least=30 if name == "simulations" else 1)
    joint = JointDraws(model, like, reduce)
    settings = {"model": describe(model), **counts, "seed": seed, "changes": joint.changes}
    return make, joint, settings


def _at(truth: JointDraw, joint: JointDraws, sampler: Sampler) -> tuple[dict[str, float], PyTree]:
    """The quantities at a draw's own parameters and assignments, and the sampler's state there."""
    state = sampler.init(key_for(0, 0, 0, INIT), truth.assignments)
    return joint.quantities(truth.corpus, truth.parameters, sampler, state), state


def _not_finite(values: dict[str, np.ndarray]) -> list[str]:
    broken = [name for name, array in values.items() if not np.isfinite(array).all()]
    return [f"The sampler reached states where the {name} is not finite." for name in broken]


def _never_moved(moved: dict[str, np.ndarray], joint: JointDraws) -> list[str]:
    faults, known = [], joint.like.label_ids >= 0
    for site, flags in moved.items():
        stuck = np.flatnonzero(~flags & ~(known if site in ("label", "subtopic") else np.False_))
        if stuck.size and getattr(joint.model, "n_topics", 2) > 1:
            faults.append(
                f"{site} never changed for {stuck.size} items, such as {site}[{stuck[0]}], so the "
                "chain cannot reach the whole posterior."
            )
    return faults
