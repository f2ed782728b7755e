"""What Gibbs chains do besides sweeping, while their draws do not yet count."""

import dataclasses
from collections.abc import Callable

import numpy as np

from inference.contracts import Counting, Sampler
from inference.dirichlet.minka import fitted_concentration
from inference.drivers import chains as driver
from inference.drivers.chains import Chain, Plan
from inference.drivers.gibbs_kernel import Gibbs
from ppl_models import arguments
from ppl_models.errors import InputError
from ppl_models.fitting.job import Job
from ppl_models.problem import valid_routines
from ppl_models.results.fit import Fittable

FIRST_SWEEPS = 50  # at most, and at most a quarter of the warmup
LEARN_EVERY = 10  # sweeps
SEARCH_SHARE = 7  # a search's sweeps for each of the warmup's, at most
LONGEST_SEARCH, SHORTEST_CAP, DEAR_FROM = 700, 300, 20  # the cap falls from so many topics on
MOST_MERGED = 300  # topics; the merges' cost grows with their square


def start_chosen(start: str, job: Job, sampler: Sampler, worthwhile: bool) -> dict[str, str]:
    """`start` as a setting, for a model that has a choice."""
    arguments.one_of("start", start, ("auto", "random", "merged"))
    if not ((routines := valid_routines(job.model)) and routines.search):
        if start == "merged":
            raise InputError('start="merged" is an option of CTM and NCTM only')
        return {}
    if start == "auto":  # a user's own sampler may not start from given assignments
        worthwhile &= len(job.coords["topic"]) <= MOST_MERGED
        start = "merged" if worthwhile and job.kernel(sampler).tuned else "random"
    return {"start": start}


def search_sweeps(warmup: int, n_topics: int) -> int:
    """In step with the warmup, so that a trial run stays short, and fewer where each costs more."""
    cap = np.clip(LONGEST_SEARCH * 2 * DEAR_FROM // (DEAR_FROM + n_topics), SHORTEST_CAP, None)
    return int(np.clip(SEARCH_SHARE * warmup, 1, min(cap, LONGEST_SEARCH)))


def priors_to_learn(
    learn_priors: object, model: Fittable, sampler: Sampler, warmup: int
) -> list[str]:
    """`learn_priors` as a list of names, checked."""
    if learn_priors is False or learn_priors is None:
        return []
    if not (learnable := model.routines and model.routines.learnable):
        raise InputError("learn_priors is an option of CTM and NCTM only")
    if not isinstance(sampler, Counting):
        raise InputError(
            "learn_priors needs a sampler with `tables(state)`, the counts to learn from"
        )
    if warmup < 2 * LEARN_EVERY:
        raise InputError(f"learn_priors works during warmup, so needs warmup >= {2 * LEARN_EVERY}")
    if learn_priors is True:  # noise_gamma only if it has one: alone, it tends to shrink to nothing
        return [name for name in learnable if getattr(model, name) is not None]
    names = list(learn_priors) if isinstance(learn_priors, list | tuple) else [learn_priors]
    for name in names:
        arguments.one_of("a name in learn_priors", name, learnable)
    return list(map(str, names))


@dataclasses.dataclass
class Warmup:
    """Holds the job and its kernel, which are replaced as priors are learned."""

    job: Job
    kernel: Gibbs
    sweep: str
    learn: list[str]

    def search(
        self, sweeps: int, chains: list[Chain], on_progress: Callable[[int], object]
    ) -> None:
        """Put each chain where a search of its own ends, or where Ctrl-C found it."""
        job, searching = self.job, [Chain(None) for _ in chains]
        assert job.model.routines and job.model.routines.search
        search = job.model.routines.search(job.model, job.corpus, job.seed, sweeps)
        try:
            driver.run(search, Plan(sweeps, 1, 0, dict), searching, sweeps, on_progress=on_progress)
        finally:
            for c, (chain, searched) in enumerate(zip(chains, searching, strict=True)):
                if searched.state is not None:
                    chain.state = self.kernel.start(c, search.found(searched.state))

    def run(self, length: int, chains: list[Chain], advance: Callable[[Gibbs, int], None]) -> None:
        """Take the chains through whatever part of these stages they have not been through."""
        tuned = None if self.job.bare else self.kernel.tuned
        if tuned and tuned.early_warmup_sampler:
            longest = FIRST_SWEEPS * tuned.warmup_factor
            advance(Gibbs(tuned.early_warmup_sampler, self.job.seed), min(length // 4, longest))
        # Not from the start: in a random state the likelihood favors huge concentrations.
        for sweep in range(length // 4 + LEARN_EVERY, length, LEARN_EVERY):
            if self.learn and len(chains[0].log_density) <= sweep:
                advance(self.kernel, sweep)
                self._learn(chains)

    def _learn(self, chains: list[Chain]) -> None:
        """Fit each prior to the tables of all the chains together."""
        model, schema, sampler = self.job.model, self.job.schema, self.kernel.sampler
        assert isinstance(sampler, Counting)
        counts = self.kernel.tuned.counts if self.kernel.tuned else sampler.tables
        tables = [item for chain in chains for item in counts(chain.state).items()]

        def prior_of(name: str) -> str | None:
            _, prior, else_prior, *_ = schema.variables[name]
            unset = prior not in self.learn and getattr(model, prior or "", None) is None
            return else_prior if unset else prior

        learned = {}
        for prior in self.learn:
            now = getattr(model, prior) or getattr(model, schema.priors[prior].else_prior or "")
            governed = (table for name, table in tables if prior_of(name) == prior)
            learned[prior] = fitted_concentration(governed, np.asarray(now))
        # Built anew, since a user's sampler may keep its priors anywhere.
        job = dataclasses.replace(self.job, model=dataclasses.replace(model, **learned))
        self.job, self.kernel = job, Gibbs(job.sampler(self.sweep), job.seed)
