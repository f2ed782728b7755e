"""Fitting by collapsed Gibbs sampling: the defaults, and the run."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import xarray as xr
from jaxtyping import PyTree

from inference.contracts import Arrays, Sampler
from inference.drivers import whole_state
from inference.drivers.chains import Chain, Plan, Rounds
from inference.drivers.gibbs_kernel import Gibbs, ResumableSearch, SearchKernel
from ppl_models import arguments
from ppl_models.errors import InputError, warn
from ppl_models.fitting import placement
from ppl_models.fitting import warmup as warmup_stages
from ppl_models.fitting.assembly import assemble
from ppl_models.fitting.checkpoints import Checkpoint
from ppl_models.fitting.job import Job
from ppl_models.fitting.options import GibbsOptions
from ppl_models.fitting.pace import Pace
from ppl_models.fitting.run import Outcome, Phase, Run, extended, tallies_of
from ppl_models.fitting.settings import ChainSettings
from ppl_models.posterior.posterior import Posterior
from ppl_models.problem import valid_routines
from ppl_models.results.fit import Fit

# On a corpus of up to so many tokens long chains are cheap, so they are the default.
SMALL_CORPUS_TOKENS = 20_000
SMALL_CORPUS_WARMUP = 500
SMALL_CORPUS_DRAWS = 1000
LARGE_CORPUS_WARMUP = 200
LARGE_CORPUS_DRAWS = 100
WARMUP_AFTER_SEARCH = 100

# On fewer tokens than this, chains move between the modes by themselves, and need no search.
MIN_TOKENS_TO_SEARCH = 1000


class GibbsRun(Run):
    """Gibbs chains, with what they do besides sweeping before their draws count.

    In order, that is a search for a merged start, early sweeps of a faster-mixing kind, and
    learning the priors. Each may be absent. Learning replaces the job's model, and the kernel.
    """

    method_name = "Gibbs"
    step_name = "sweep"

    def __init__(
        self,
        job: Job,
        settings: ChainSettings,
        kernel: Gibbs,
        chains: list[Chain],
        earlier: Posterior | None = None,
    ) -> None:
        super().__init__(job, settings, chains, _parameters_at(kernel, chains[0].state), earlier)
        self.kernel = kernel
        if kernel.tuned:
            self.pace = Pace(self.step_name, kernel.tuned.expected_seconds)

        # The search has chains of its own, whose sweeps are no part of the fit's history.
        self._search: SearchKernel | None = None
        self._searching: list[Chain] = []
        if settings.search and chains[0].length == 0:
            assert job.model.routines and job.model.routines.search
            self._search = job.model.routines.search(
                job.model, job.corpus, job.seed, settings.search
            )
            self._searching = self._search_chains(earlier)

    @property
    def phase(self) -> Phase:
        return Phase.SEARCH if self._search_sweeps_left else super().phase

    @property
    def steps_left(self) -> int:
        return self._search_sweeps_left + super().steps_left

    @property
    def _search_sweeps_left(self) -> int:
        return (self.settings.search or 0) - self._searching[0].length if self._search else 0

    def next_rounds(self) -> Rounds:
        # What happens between sweeps is done here, just before the next ones. So a snapshot is
        # always from before it, and a resumed run does it exactly once.
        if self._search and self.phase is Phase.SEARCH:
            sweeps = self.settings.search or 0
            no_draws = Plan(warmup=sweeps, thin=1, stride=0, to_store=dict)
            return Rounds(self._search, no_draws, self._searching, until=sweeps)
        if self._search:
            self._end_search()
        if self.phase is Phase.WARMUP:
            return self._warmup_rounds()
        return Rounds(self.kernel, self.plan, self.chains, until=self.settings.steps)

    def _warmup_rounds(self) -> Rounds:
        made, warmup = self.chains[0].length, self.settings.warmup
        tuned = None if self.job.draws_only else self.kernel.tuned
        if tuned and made < (until := warmup_stages.early_sweeps(warmup, tuned.warmup_factor)):
            early_sampler = tuned.early_warmup_sampler
            if early_sampler:
                return Rounds(Gibbs(early_sampler, self.job.seed), self.plan, self.chains, until)

        learning = warmup_stages.learning_sweeps(warmup) if self.settings.learn_priors else ()
        if made in learning:
            self._learn_priors()
        until = next((sweep for sweep in learning if sweep > made), warmup)
        return Rounds(self.kernel, self.plan, self.chains, until)

    def _learn_priors(self) -> None:
        states = [chain.state for chain in self.chains]
        names = self.settings.learn_priors or ()
        learned = warmup_stages.learned_priors(self.job, self.kernel, states, names)
        model = dataclasses.replace(self.job.model, **learned)
        self.job = dataclasses.replace(self.job, model=model)
        # The sampler is built anew, since a user's may keep its priors anywhere.
        self.kernel = self.job.kernel(self.job.sampler(self.settings.sweep or "auto"))

    def _search_chains(self, earlier: Posterior | None) -> list[Chain]:
        if not (earlier and earlier.search_states and isinstance(self._search, ResumableSearch)):
            return [Chain(state=None) for _ in self.chains]
        return [
            Chain(self._search.restored(saved), log_density=[math.nan] * int(saved["sweeps"]))
            for saved in earlier.search_states
        ]

    def _end_search(self) -> None:
        for chain, state in zip(self.chains, self._present_states(), strict=True):
            chain.state = state
        self._search, self._searching = None, []

    def _present_states(self) -> list[PyTree]:
        """Each chain's state. During a search, it is where the chain would start from now."""
        if not self._search or self._searching[0].length == 0:
            return [chain.state for chain in self.chains]
        return [
            self.kernel.start(index, self._search.found(searching.state))
            for index, searching in enumerate(self._searching)
        ]

    def _saved_search(self) -> list[Arrays] | None:
        if not isinstance(self._search, ResumableSearch) or self._searching[0].length == 0:
            return None
        return [
            self._search.saved(chain.state) | {"sweeps": np.array(chain.length)}
            for chain in self._searching
        ]

    def assemble(self, outcome: Outcome, last: bool) -> Fit:
        states = self._present_states()
        if outcome.settings.draws:
            means = [chain.tally.means(outcome.settings.draws) for chain in self.chains]
        else:
            means = [_parameters_at(self.kernel, state) for state in states]
        saved = [self.kernel.saved(index, state) for index, state in enumerate(states)]
        del states
        if last:  # to make room for the means
            for chain in self.chains:
                chain.state, chain.tally.sums = None, {}
        history = np.array([chain.log_density for chain in self.chains])
        return assemble(
            self.job,
            "gibbs",
            outcome.settings.as_dict(),
            history=xr.DataArray(history, dims=("chain", "step"), name="log_joint"),
            stop_reason=outcome.stop_reason,
            means=means,
            draws=outcome.stored,
            stats={"lp": self.plan.by_draw(history)[..., -1]},
            states=[assignments for assignments, _ in saved],
            state_parts=[parts for _, parts in saved],
            search_states=self._saved_search(),
        )


def begin(job: Job, options: GibbsOptions) -> GibbsRun:
    """A new run of the model's own sampler, with each default settled for this corpus."""
    sweep = options.sweep
    routines = valid_routines(job.model)
    if routines and sweep == "auto":
        sweep = routines.default_sweep(job.model, job.corpus)
    with placement.device_for(sweep):
        return _begin_on_device(job, options, sweep)


def _begin_on_device(job: Job, options: GibbsOptions, sweep: str) -> GibbsRun:
    _require_room(job, options.chains, sweep)
    sampler = job.sampler(options.sweep)

    small = _is_small(job)
    n_tokens = int(job.corpus.lengths.sum())
    search_would_help = n_tokens >= MIN_TOKENS_TO_SEARCH and options.warmup != 0
    start = warmup_stages.chosen_start(options.start, job, sampler, search_would_help)
    warmup_factor = getattr(sampler, "warmup_factor", 1)
    if options.warmup is not None:
        warmup = options.warmup
    elif small:
        warmup = SMALL_CORPUS_WARMUP
    else:
        warmup = warmup_factor * (WARMUP_AFTER_SEARCH if start == "merged" else LARGE_CORPUS_WARMUP)
    search = None
    if start == "merged":
        n_topics = len(job.coords["topic"])
        search = warmup_stages.search_sweeps(warmup, n_topics, job.corpus.lengths, warmup_factor)
    to_learn = warmup_stages.priors_to_learn(options.learn_priors, job.model, sampler, warmup)

    settings = ChainSettings(
        seed=job.seed,
        chains=options.chains,
        warmup=warmup,
        draws=_draws_asked(job, options),
        thin=options.thin,
        keep=options.keep,
        max_memory=options.max_memory,
        start=start,
        search=search,
        sweep=sweep if "sweep" in arguments.keywords(job.model.sampler) else None,
        learn_priors=to_learn or None,
    )
    return begin_with(job, sampler, settings)


def _require_room(job: Job, chains: int, sweep: str | None) -> None:
    job.require_room(chains, by_token=job.schema.reads != "labels", sparse=sweep == "sparse")


def begin_with(job: Job, sampler: Sampler, settings: ChainSettings) -> GibbsRun:
    """A new run of any sampler, under settings that are already settled."""
    kernel = job.kernel(sampler)
    chains = [Chain(kernel.start(index)) for index in range(settings.chains)]
    return GibbsRun(job, settings, kernel, chains)


def begin_with_checkpoint(job: Job, options: GibbsOptions, checkpoint: Checkpoint) -> GibbsRun:
    """A run that saves itself as it goes. It carries on from the checkpoint if that exists."""
    saved = checkpoint.load()
    if saved is None:
        run = begin(job, options)
    else:
        job = dataclasses.replace(job, model=saved.model)  # which has any priors learned so far
        run = resume(job, saved.posterior, _draws_asked(job, options) - saved.settings["draws"])
    run.checkpoint = checkpoint
    return run


def resume(
    job: Job, earlier: Posterior, draws: int, sampler: Sampler | None = None, *, warmup: int = 0
) -> GibbsRun:
    """A run that carries the chains on, as if `draws` more had been asked for at first."""
    settings = extended(earlier, earlier.history.sizes["step"], draws, warmup)
    placement.warn_if_resumed_on_host(settings.sweep)
    with placement.device_for(settings.sweep):
        _require_room(job, settings.chains, settings.sweep)  # This may be another machine.
        return _resume_on_device(job, earlier, settings, sampler, keeps_draws=not warmup)


def _resume_on_device(
    job: Job,
    earlier: Posterior,
    settings: ChainSettings,
    sampler: Sampler | None,
    keeps_draws: bool,
) -> GibbsRun:
    kernel = job.kernel(sampler or job.sampler(settings.sweep or "auto"))
    states = _restored_states(kernel, earlier)
    chains = [
        Chain(state, log_density=history.tolist())
        for state, history in zip(states, earlier.history.values, strict=True)
    ]
    if keeps_draws:
        summed = _parameters_at(kernel, states[0])  # the other means are derived from these
        for chain, tally in zip(chains, tallies_of(earlier, summed), strict=True):
            chain.tally = tally
    return GibbsRun(job, settings, kernel, chains, earlier)


def _restored_states(kernel: Gibbs, earlier: Posterior) -> list[PyTree]:
    assignments = earlier.states or []
    parts = earlier.state_parts or [[] for _ in assignments]
    _warn_of_lost_parts([part for of_chain in parts for part in of_chain])
    try:
        return [
            kernel.restored(index, assignments[index], parts[index]) for index in range(len(parts))
        ]
    except whole_state.NoSuchPartError as error:
        raise InputError(
            f"the fit's sampler had `{error}` in its state, and this one has not; resume with the "
            "sampler as it was, or fit again"
        ) from None


def _warn_of_lost_parts(parts: Sequence[whole_state.Part]) -> None:
    lost = sorted({".".join(part.path) for part in parts if part.kind == whole_state.LOST})
    if lost:
        warn(
            f"These parts of the sampler's state could not be kept, and start afresh: "
            f"{', '.join(lost[:5])}. So the new draws may not carry on the same chain. Keep only "
            "numbers and arrays in a state, in fields that `init` also sets."
        )


def _is_small(job: Job) -> bool:
    return bool(job.corpus.lengths.sum() <= SMALL_CORPUS_TOKENS)


def _draws_asked(job: Job, options: GibbsOptions) -> int:
    if options.draws is not None:
        return options.draws
    return SMALL_CORPUS_DRAWS if _is_small(job) else LARGE_CORPUS_DRAWS


def _parameters_at(kernel: Gibbs, state: PyTree) -> Arrays:
    """What one state would add to the means."""
    values, _ = kernel.draw(0, 0, state, stored=False)
    return values
