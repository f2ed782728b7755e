"""Two tests of a Gibbs sampler that need no second sampler: only data drawn from the model."""

import dataclasses
import functools
import os
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd
from tqdm import tqdm

from inference.contracts import Sampler
from inference.diagnostics import calibration
from inference.drivers.chains import DRAW, INIT, STEP, key_for, sweeps_of
from ppl_models import arguments
from ppl_models.checking.check import SamplerMaker, sampler_maker
from ppl_models.checking.joint_draws import World, Worlds
from ppl_models.checking.verdict import printed
from ppl_models.data.corpus import Corpus
from ppl_models.display import pages
from ppl_models.models.base import Model
from ppl_models.posterior.summary import describe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WORLD = 3  # a purpose of keys, beside the sampler's own
STICKY = 0.3  # autocorrelation past which ranks are not uniform even for a right sampler
WARMUP_DRAWS = 5


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """What `sbc` and `geweke` return.

    `verdict` is "agree" if the sampler matches the story, "disagree" or "inconclusive". `table`
    has the z-scores of each quantity's location and spread.
    """

    title: str
    verdict: str
    reasons: list[str]
    settings: dict[str, Any]
    table: pd.DataFrame
    _values: dict[str, np.ndarray]  # ranks (simulation,), or (before and after, simulation)

    _legend = "Each number is in standard errors, and is near 0 for a sampler that is right."

    @property
    def _remarks(self) -> list[str]:
        changes = self.settings["changes"]
        return [f"Changed so that chains mix: {'; '.join(changes)}."] if changes else []

    def plot(self) -> "Figure":
        """The truth's ranks (SBC), or each quantity before and after (Geweke)."""
        from ppl_models.display import verdict_plots  # Matplotlib is slow to import

        return verdict_plots.calibration(self)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page: the reasons, the plot, and the settings to repeat it."""
        pages.write_verdicts(path, [self])

    def _repr_html_(self) -> str:
        return pages.fragment(pages.verdict_blocks(self))

    def __repr__(self) -> str:
        return printed(self.title, self.verdict, self.table.round(2), self.reasons + self._remarks)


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
    make, worlds, settings = _prepared(model, sampler, like, reduce, seed, counts)
    truths, drawn = [], []
    with jax.enable_x64(True):
        for n in tqdm(range(simulations), "SBC", disable=not progress, leave=False):
            key = functools.partial(key_for, seed, n)
            world = worlds.draw(key(0, WORLD))
            chain = make(worlds.model, world.corpus)
            truths.append(_at(world, worlds, chain)[0])
            keys = [key(sweep, STEP) for sweep in range((WARMUP_DRAWS + draws) * thin)]
            for sweep, (state, _) in enumerate(sweeps_of(chain)(keys, chain.init(key(0, INIT))), 1):
                if sweep > WARMUP_DRAWS * thin and sweep % thin == 0:
                    parameters = chain.draw_parameters(key(sweep, DRAW), state)
                    drawn.append(worlds.quantities(world.corpus, parameters, chain, state))
    truth, rng = pd.DataFrame(truths), np.random.default_rng(seed)
    by_name = {
        str(n): x.to_numpy().reshape(simulations, draws) for n, x in pd.DataFrame(drawn).items()
    }
    ranks = {n: calibration.ranks(truth[n].to_numpy(), x, rng) for n, x in by_name.items()}
    scores = {name: calibration.uniformity(values) for name, values in ranks.items()}
    faults = _not_finite(by_name)
    result = _judged("Simulation-based calibration", settings, scores, ranks, faults)
    stickiness = max(map(calibration.autocorrelation, by_name.values()))
    if result.verdict == "disagree" and not faults and stickiness > STICKY:
        advice = (
            f"But successive draws correlate by {stickiness:.2f}, which may be why. Raise thin."
        )
        return dataclasses.replace(
            result, verdict="inconclusive", reasons=[*result.reasons, advice]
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
    make, worlds, settings = _prepared(model, sampler, like, reduce, seed, counts)
    ends: tuple[list[Any], list[Any]] = [], []
    moved: dict[str, Any] = {}
    with jax.enable_x64(True):
        for n in tqdm(range(simulations), "Geweke", disable=not progress, leave=False):
            key = functools.partial(key_for, seed, n)
            world = worlds.draw(key(0, WORLD))
            chain = make(worlds.model, world.corpus)
            first, state = _at(world, worlds, chain)
            for step in range(1, steps + 1):
                before = {site: np.array(values) for site, values in state.assignments.items()}
                state = chain.step(key(step, STEP), state)
                for site, values in state.assignments.items():
                    moved[site] = moved.get(site, False) | (np.asarray(values) != before[site])
                parameters = chain.draw_parameters(key(step, DRAW), state)
                world = worlds.rewrite(
                    key(step, WORLD), world.corpus, parameters, state.assignments
                )
                chain = make(worlds.model, world.corpus)
                last, state = _at(world, worlds, chain)
            ends[0].append(first)
            ends[1].append(last)
    start, end = map(pd.DataFrame, ends)
    values = {str(name): np.stack([start[name], end[name]]) for name in start}
    scores = {name: calibration.drift(*pair) for name, pair in values.items()}
    faults = _not_finite(values) + _never_moved(moved, worlds)
    return _judged("Geweke's test", settings, scores, values, faults)


def _prepared(
    model: Model, sampler: Any, like: Any, reduce: bool, seed: int, counts: dict[str, int]
) -> tuple[SamplerMaker, Worlds, dict[str, Any]]:
    make = sampler_maker(model, sampler)
    arguments.whole_number("seed", seed, least=0)
    for name, count in counts.items():
        arguments.whole_number(name, count, least=30 if name == "simulations" else 1)
    worlds = Worlds(model, like, reduce)
    settings = {"model": describe(model), **counts, "seed": seed, "changes": worlds.changes}
    return make, worlds, settings


def _at(world: World, worlds: Worlds, sampler: Sampler) -> tuple[dict[str, float], Any]:
    """The quantities at a world's own parameters and assignments, and the sampler's state there."""
    state = sampler.init(key_for(0, 0, 0, INIT), world.assignments)
    return worlds.quantities(world.corpus, world.parameters, sampler, state), state


def _not_finite(values: dict[str, np.ndarray]) -> list[str]:
    broken = [name for name, array in values.items() if not np.isfinite(array).all()]
    return [f"The sampler reached states where the {name} is not finite." for name in broken]


def _never_moved(moved: dict[str, np.ndarray], worlds: Worlds) -> list[str]:
    faults, known = [], worlds.like.label_ids >= 0
    for site, flags in moved.items():
        stuck = np.flatnonzero(~flags & ~(known if site in ("label", "subtopic") else np.False_))
        if stuck.size and getattr(worlds.model, "n_topics", 2) > 1:
            faults.append(
                f"{site} never changed for {stuck.size} items, such as {site}[{stuck[0]}], so the "
                "chain cannot reach the whole posterior."
            )
    return faults


def _judged(
    test: str,
    settings: dict[str, Any],
    scores: dict[str, tuple[float, float]],
    values: dict[str, np.ndarray],
    faults: list[str],
) -> Calibration:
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
    passed = [f"All {len(scores)} quantities are within {limit:.1f} standard errors of the story."]
    title, verdict = f"{test} of {settings['model']}", "disagree" if reasons else "agree"
    return Calibration(
        title, verdict, reasons or passed, settings, table.rename_axis("quantity"), values
    )
