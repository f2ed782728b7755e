"""A run of Markov chains: its phases, its one way forward, and the loop that finishes it.

A run goes through a search (if it has a merged start), the warmup and the draws. `advance` makes
one round of steps, and between any two rounds `snapshot` gives a fit from which a new run would go
on to the very same draws. A fit, a resumed fit, a checkpoint and a stop at Ctrl-C are all the loop
in `finish`.
"""

import abc
import dataclasses
import enum
import math
from collections.abc import Iterable
from typing import NamedTuple

import jax
import numpy as np

from inference.backend.compiling import default_device
from inference.contracts import Arrays
from inference.drivers import interrupts
from inference.drivers.chains import ROUND_SECONDS, Chain, Plan, Rounds, Tally
from ppl_models.fitting.checkpoints import Checkpoint
from ppl_models.fitting.job import Job
from ppl_models.fitting.pace import Pace
from ppl_models.fitting.settings import ChainSettings
from ppl_models.posterior import naming
from ppl_models.posterior.posterior import Posterior
from ppl_models.results.fit import Fit


class Phase(enum.Enum):
    SEARCH = "search"
    WARMUP = "warmup"
    DRAWS = "draws"
    FINISHED = "finished"


class Outcome(NamedTuple):
    """What the chains' draws so far come to, as a fit is given it."""

    settings: ChainSettings  # with the number of draws that were really made
    stop_reason: str
    stored: list[list[Arrays]]  # by chain and draw


class Run(abc.ABC):
    """Chains on their way through the phases. A subclass says which kernel moves them when.

    `example` is any draw of the parameters, from whose size the storing of draws is planned.
    `earlier` is the posterior that the chains come from, if they are being resumed.
    """

    method_name: str  # as the progress bar shows it
    step_name: str

    def __init__(
        self,
        job: Job,
        settings: ChainSettings,
        chains: list[Chain],
        example: Arrays,
        earlier: Posterior | None,
    ) -> None:
        self.job = job
        self.chains = chains
        self.plan = plan_for(job, settings, example)
        _thin_stored_draws(chains, settings, self.plan.stride)
        self.settings = dataclasses.replace(settings, stride=self.plan.stride)
        self.pace = Pace(self.step_name, expected_seconds=math.inf)
        self.checkpoint: Checkpoint | None = None
        # Only named topics need it, and it may be large.
        self._named = earlier if earlier is not None and earlier.topic_names else None
        self._rounds: Rounds | None = None
        self._device = default_device()  # where the states were made, and so where they are moved

    @property
    def phase(self) -> Phase:
        steps_made = self.chains[0].length
        if steps_made < self.settings.warmup:
            return Phase.WARMUP
        return Phase.DRAWS if steps_made < self.settings.steps else Phase.FINISHED

    @property
    def steps_left(self) -> int:
        """For each chain."""
        return self.settings.steps - self.chains[0].length

    @abc.abstractmethod
    def next_rounds(self) -> Rounds:
        """The rounds from here to the next point at which the kernel or the phase changes."""

    @abc.abstractmethod
    def assemble(self, outcome: Outcome, last: bool) -> Fit:
        """The method's own part of `snapshot`."""

    def advance(self) -> int:
        """Make one round, of a second or less, and return its number of steps over all chains."""
        searching = self.phase is Phase.SEARCH
        if self._rounds is None or self._rounds.finished:
            self._rounds = self.next_rounds()
        round_seconds = ROUND_SECONDS
        if self.checkpoint is not None:  # which can only be saved between two rounds
            round_seconds = min(round_seconds, self.checkpoint.every_seconds)
        made = self._rounds.advance(round_seconds)
        if not searching:  # a search has more topics, so its sweeps are slower
            self.pace.observe(made.seconds, made.steps)
        return made.steps

    def snapshot(self, last: bool = False) -> Fit:
        """The fit as it stands. The `last` snapshot takes over the run's memory, and so ends it."""
        draws_made = self.plan.draws_in(self.chains[0].length)
        stored = [chain.tally.stored for chain in self.chains]
        outcome = Outcome(
            settings=dataclasses.replace(self.settings, draws=draws_made),
            stop_reason="finished" if self.phase is Phase.FINISHED else "interrupted",
            stored=stored if last else [[dict(draw) for draw in draws] for draws in stored],
        )
        fit = self.assemble(outcome, last)
        if self._named is None:
            return fit
        names = naming.carried(self._named, fit.posterior)
        return type(fit)(fit.model, dataclasses.replace(fit.posterior, topic_names=names))

    def finish(self) -> Fit:
        """Advance to the end, or until a stop is requested, and save checkpoints on the way."""
        with jax.default_device(self._device):
            return self._finish()

    def _finish(self) -> Fit:
        stop, checkpoint = interrupts.current(), self.checkpoint
        if stop.made:  # while the run was being set up, so there is no work to keep
            raise KeyboardInterrupt
        already_finished = self.phase is Phase.FINISHED
        total = self.steps_left * len(self.chains)
        with self.job.bar(self.method_name, total, self.step_name) as bar:
            while self.phase is not Phase.FINISHED and not stop.made:
                bar.set_postfix_str(self.phase.value, refresh=False)
                bar.update(self.advance())
                is_last_round = self.phase is Phase.FINISHED or stop.made
                if checkpoint and checkpoint.is_due and not is_last_round:
                    checkpoint.save(self.snapshot())
                stop.has_unsaved_work = checkpoint is None or checkpoint.is_failing
        fit = self.snapshot(last=True)
        if checkpoint and not already_finished:
            checkpoint.save(fit)
            stop.has_unsaved_work = checkpoint.is_failing
        return fit


def plan_for(job: Job, settings: ChainSettings, example: Arrays) -> Plan:
    """Which steps are draws, and which of those are stored, for draws like this example."""
    # `tag_noise` has an entry for every tag occurrence, so only its mean is ever kept.
    sizes = {name: x.size for name, x in job.variables(example).items() if name != "tag_noise"}
    kept = sizes if settings.keep is None else settings.keep

    def to_store(drawn: Arrays) -> Arrays:
        return {name: value for name, value in job.variables(drawn).items() if name in kept}

    return Plan(settings.warmup, settings.thin, settings.stride_within_budget(sizes), to_store)


def _thin_stored_draws(chains: list[Chain], earlier: ChainSettings, stride: int) -> None:
    """A resumed run is longer, so it may have room for only some of the draws already stored."""
    if not earlier.stride:
        return
    one_in = stride // earlier.stride
    left_out_of_file = math.ceil((earlier.stored_from or 0) / earlier.stride)
    for chain in chains:
        if chain.tally.stored:
            chain.tally.stored = chain.tally.stored[-left_out_of_file % one_in :: one_in]


def extended(earlier: Posterior, steps_made: int, draws: int, warmup: int) -> ChainSettings:
    """The settings with which a fit is resumed."""
    settings = ChainSettings.of(earlier)
    if warmup:
        return settings.with_more_warmup(steps_made, warmup, draws)
    saved_without_draws = earlier.judgment is not None
    return settings.with_more_draws(draws, saved_without_draws)


def tallies_of(earlier: Posterior, summed: Iterable[str]) -> list[Tally]:
    """Each chain's tally as it was when a run ended, with the sums of these variables."""
    means, stored = earlier.as_sampled(earlier.means), earlier.as_sampled(earlier.draws)
    names = [name for name in summed if name in means]
    tallies = []
    for chain in range(earlier.means.sizes["chain"]):
        sums = {name: np.array(means[name][chain] * earlier.settings["draws"]) for name in names}
        draws = [
            {name: values[chain, draw] for name, values in stored.items()}
            for draw in range(earlier.draws.sizes.get("draw", 0))
        ]
        tallies.append(Tally(sums, draws))
    return tallies
