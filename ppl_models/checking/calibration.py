"""Two tests of a Gibbs sampler that need no second sampler: only data drawn from the model."""

import functools
from typing import TYPE_CHECKING

import jax
import numpy as np
import pandas as pd
from tqdm import tqdm

from inference.contracts import Arrays
from inference.diagnostics import calibration
from inference.drivers.gibbs_kernel import DRAW, STEP, Gibbs, key_for
from ppl_models import arguments
from ppl_models.checking.check import SamplerMaker, sampler_maker
from ppl_models.checking.joint_draws import JointDraws
from ppl_models.checking.starts import Starts
from ppl_models.data.corpus import Corpus
from ppl_models.display.pages import Report, printed
from ppl_models.models.base import Model
from ppl_models.posterior.posterior import Settings
from ppl_models.schema import describe

if TYPE_CHECKING:  # slow to import
    from matplotlib.figure import Figure

STORY = 3  # what a key is for, like INIT, STEP and DRAW: a run of the story

# If successive draws correlate by more than this, ranks are not uniform even for a right sampler.
MAX_AUTOCORRELATION = 0.3
WARMUP_DRAWS = 5  # of each SBC chain, which are left out


class Calibration(Report):
    """The result of `sbc` or `geweke`.

    Attributes
    ----------
    verdict : str
        "agree", "disagree" or "inconclusive".
    reasons : list of str
        Sentences that say why.
    table : pandas.DataFrame
        For each quantity, how far its `location` and `spread` are from the story's, in standard
        errors, with the `limit` and the `result`.
    settings : dict
        The options, and the `changes` that were made to the model so that chains mix.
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
        # `values` are ranks, as (simulation,), or quantities, as (before and after, simulation).
        limit = calibration.threshold(len(scores))
        table = pd.DataFrame.from_dict(scores, "index", columns=["location", "spread"])
        failures = faults + [
            f'The {aspect} of "{name}" is {abs(z):.1f} standard errors off (limit {limit:.1f}).'
            for name, row in table.iterrows()
            for aspect, z in row.items()
            if abs(z) > limit
        ]
        table["result"] = np.where(table.abs().max(axis=1) <= limit, "ok", "differs")
        table.insert(2, "limit", limit)

        self.title = f"{test} of {settings['model']}"
        self.settings = settings
        self.table = table.rename_axis("quantity")
        self.verdict = "disagree" if failures else "agree"
        self.reasons = failures or [
            f"All {len(scores)} quantities are within {limit:.1f} standard errors of the story."
        ]
        changes = settings["changes"]
        self.remarks = [f"Changed so that chains mix: {'; '.join(changes)}."] if changes else []
        self._values = values

    def plot(self) -> "Figure":
        """Plot the truth's ranks (SBC), or each quantity before and after (Geweke).

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each quantity.
        """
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
    """Test a Gibbs sampler by simulation-based calibration.

    Each simulation draws parameters and a small corpus from the story, and runs the sampler from a
    random start. If its draws are from the posterior, the truth's rank among them is uniform.

    Parameters
    ----------
    model : Model
        The model whose story the data are drawn from.
    sampler : class or function, optional
        A sampler of your own, to test in place of the model's. It is called with a model and a
        corpus, and returns a `Sampler`.
    simulations : int, default=200
        The number of simulated corpora, at least 30.
    draws : int, default=10
        The draws among which each truth is ranked.
    thin : int, default=15
        The sweeps for each draw, which must be enough to make the draws nearly independent.
    seed : int, default=0
        The seed of every random choice.
    like : Corpus, optional
        A small corpus whose sizes and metadata the simulated ones take. By default they have a
        dozen or two very short documents.
    reduce : bool, default=True
        Whether to test the model with two topics at most and priors of at least 1, so that its
        chains mix.
    progress : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    Calibration
        Its `verdict` is "agree", "disagree" or "inconclusive", and its `reasons` say why.

    References
    ----------
    Talts, Betancourt, Simpson, Vehtari and Gelman (2018). Validating Bayesian inference algorithms
    with simulation-based calibration.
    """
    counts = {"simulations": simulations, "draws": draws, "thin": thin}
    make_sampler, joint, settings = _prepared(model, sampler, like, reduce, seed, counts)
    truths, drawn = [], []
    with jax.enable_x64(True):
        starts = _starts(make_sampler, joint, seed)
        for simulation in tqdm(range(simulations), "SBC", disable=not progress, leave=False):
            key = functools.partial(key_for, seed, simulation)
            truth = joint.draw(key(0, STORY))
            its_sampler = make_sampler(joint.model, truth.corpus)
            at_truth = starts.state_at(truth, its_sampler)
            truths.append(joint.quantities(truth.corpus, truth.parameters, its_sampler, at_truth))
            kernel = Gibbs(its_sampler, seed)
            sweeps = range((WARMUP_DRAWS + draws) * thin)
            steps = kernel.steps(simulation, sweeps, kernel.start(simulation))
            for sweep, step in enumerate(steps, start=1):
                if sweep > WARMUP_DRAWS * thin and sweep % thin == 0:
                    values = its_sampler.draw_parameters(key(sweep, DRAW), step.state)
                    drawn.append(joint.quantities(truth.corpus, values, its_sampler, step.state))

    true_values, rng = pd.DataFrame(truths), np.random.default_rng(seed)
    by_name = {
        str(name): column.to_numpy().reshape(simulations, draws)
        for name, column in pd.DataFrame(drawn).items()
    }
    ranks = {
        name: calibration.ranks(true_values[name].to_numpy(), values, rng)
        for name, values in by_name.items()
    }
    scores = {name: calibration.uniformity(values) for name, values in ranks.items()}
    faults = _not_finite(by_name)
    result = Calibration("Simulation-based calibration", settings, scores, ranks, faults)
    stickiness = max(map(calibration.autocorrelation, by_name.values()))
    if not faults and stickiness > MAX_AUTOCORRELATION:
        _doubt(
            result,
            f"But successive draws correlate by {stickiness:.2f}, which may be why. Raise thin.",
        )
    if not faults and starts.doubt:
        _doubt(result, starts.doubt)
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
    """Test a Gibbs sampler by Geweke's joint test, run as many short, independent chains.

    Each chain starts at a draw from the story. A step sweeps, draws the parameters and writes the
    documents anew, so a right sampler ends at a draw from the story too. A sampler that never
    moved would pass that, so every assignment and every parameter must also be seen to change.

    Parameters
    ----------
    model : Model
        The model whose story the data are drawn from.
    sampler : class or function, optional
        A sampler of your own, to test in place of the model's. It is called with a model and a
        corpus, and returns a `Sampler`.
    simulations : int, default=200
        The number of chains, at least 30.
    steps : int, default=5
        The steps of each chain.
    seed : int, default=0
        The seed of every random choice.
    like : Corpus, optional
        A small corpus whose sizes and metadata the simulated ones take. By default they have a
        dozen or two very short documents.
    reduce : bool, default=True
        Whether to test the model with two topics at most and priors of at least 1, so that its
        chains mix.
    progress : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    Calibration
        Its `verdict` is "agree", "disagree" or "inconclusive", and its `reasons` say why.

    References
    ----------
    Geweke (2004). Getting it right: joint distribution tests of posterior simulators.

    Examples
    --------
    >>> from ppl_models import MultinomialMixture, geweke
    >>> geweke(MultinomialMixture(), simulations=50, steps=3).verdict
    'agree'
    """
    counts = {"simulations": simulations, "steps": steps}
    make_sampler, joint, settings = _prepared(model, sampler, like, reduce, seed, counts)
    firsts, lasts, moves = [], [], _Moves()
    with jax.enable_x64(True):
        starts = _starts(make_sampler, joint, seed)
        for simulation in tqdm(range(simulations), "Geweke", disable=not progress, leave=False):
            key = functools.partial(key_for, seed, simulation)
            now = joint.draw(key(0, STORY))
            its_sampler = make_sampler(joint.model, now.corpus)
            state = starts.state_at(now, its_sampler)
            firsts.append(joint.quantities(now.corpus, now.parameters, its_sampler, state))
            moves.note_start(now.parameters)
            for step in range(1, steps + 1):
                before = joint.assignments_in(state)
                state = its_sampler.step(key(step, STEP), state)
                after = joint.assignments_in(state)
                parameters = its_sampler.draw_parameters(key(step, DRAW), state)
                rewritten = joint.rewrite(key(step, STORY), now.corpus, parameters, after)
                moves.note_step(before, after, now.parameters, parameters)
                # The documents are new, so the sampler and its counts are made anew too.
                now = rewritten
                its_sampler = make_sampler(joint.model, now.corpus)
                state = starts.state_at(now, its_sampler)
            lasts.append(joint.quantities(now.corpus, now.parameters, its_sampler, state))

    first, last = pd.DataFrame(firsts), pd.DataFrame(lasts)
    values = {str(name): np.stack([first[name], last[name]]) for name in first}
    scores = {name: calibration.drift(*pair) for name, pair in values.items()}
    faults = _not_finite(values) + moves.faults(joint)
    result = Calibration("Geweke's test", settings, scores, values, faults)
    if not faults and starts.doubt:
        _doubt(result, starts.doubt)
    return result


def _prepared(
    model: Model,
    sampler: SamplerMaker | None,
    like: Corpus | None,
    reduce: bool,
    seed: int,
    counts: dict[str, int],
) -> tuple[SamplerMaker, JointDraws, Settings]:
    make_sampler = sampler_maker(model, sampler)
    arguments.whole_number("seed", seed, least=0)
    for name, count in counts.items():
        arguments.whole_number(name, count, least=30 if name == "simulations" else 1)
    joint = JointDraws(model, like, reduce)
    settings = {"model": describe(model), **counts, "seed": seed, "changes": joint.changes}
    return make_sampler, joint, settings


def _starts(make_sampler: SamplerMaker, joint: JointDraws, seed: int) -> Starts:
    example = joint.draw(key_for(seed, 0, 0, STORY))
    return Starts(make_sampler(joint.model, example.corpus), example)


def _doubt(result: Calibration, why: str) -> None:
    """Withdraw a disagreement that may be the test's fault, and not the sampler's."""
    if result.verdict != "agree":
        result.verdict = "inconclusive"
        result.reasons.append(why)


def _not_finite(values: dict[str, np.ndarray]) -> list[str]:
    broken = [name for name, array in values.items() if not np.isfinite(array).all()]
    return [f"The sampler reached states where the {name} is not finite." for name in broken]


class _Moves:
    """Which assignments and parameters a sampler has been seen to change."""

    def __init__(self) -> None:
        self._items_moved: Arrays = {}
        self._parameters_moved: dict[str, bool] = {}
        self._first_start: Arrays = {}
        self._vary_in_story: set[str] = set()  # with one topic, for example, some never do

    def note_start(self, parameters: Arrays) -> None:
        self._first_start = self._first_start or parameters
        for name, value in parameters.items():
            if not np.allclose(value, self._first_start[name]):
                self._vary_in_story.add(name)

    def note_step(self, before: Arrays, after: Arrays, old: Arrays, new: Arrays) -> None:
        for site, values in after.items():
            self._items_moved[site] = self._items_moved.get(site, False) | (values != before[site])
        for name in old.keys() & new.keys():
            moved = self._parameters_moved.get(name) or not np.allclose(old[name], new[name])
            self._parameters_moved[name] = moved

    def faults(self, joint: JointDraws) -> list[str]:
        never_changed = []
        for site, moved in self._items_moved.items():
            is_given = joint.like.label_ids >= 0 if site in ("label", "subtopic") else np.False_
            stuck = np.flatnonzero(~moved & ~is_given)
            if stuck.size and getattr(joint.model, "n_topics", 2) > 1:
                example = f"{site}[{stuck[0]}]"
                never_changed.append(
                    f"{site} never changed for {stuck.size} items, such as {example}"
                )
        for name in sorted(self._vary_in_story):
            if not self._parameters_moved.get(name, True):
                never_changed.append(f"{name} never changed")
        return [f"{what}, so the chain cannot reach the whole posterior." for what in never_changed]
