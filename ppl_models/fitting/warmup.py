"""What a topic model's Gibbs chains do besides sweeping, while their draws do not yet count."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from inference.dirichlet.minka import fitted_concentration
from inference.drivers import chains as driver
from inference.topics.sampler import PRIOR_OF, TopicSampler
from ppl_models import arguments
from ppl_models.errors import InputError

if TYPE_CHECKING:
    from ppl_models.models.base import Model

WORDS_ONLY_SWEEPS = 50  # at most, and at most a quarter of the warmup
LEARN_EVERY = 10  # sweeps
LEARNABLE = ("alpha", "beta", "gamma", "noise_gamma")


def priors_to_learn(learn_priors: Any, model: "Model", sampler: Any, warmup: int) -> list[str]:
    """`learn_priors` as a list of names, checked."""
    if learn_priors is False or learn_priors is None:
        return []
    if not isinstance(sampler, TopicSampler):
        raise InputError("learn_priors is an option of CTM and NCTM only")
    if warmup < 2 * LEARN_EVERY:
        raise InputError(f"learn_priors works during warmup, so needs warmup >= {2 * LEARN_EVERY}")
    learnable = [name for name in LEARNABLE if hasattr(model, name)]
    if learn_priors is True:  # noise_gamma only if it has one: alone, it tends to shrink to nothing
        return [name for name in learnable if getattr(model, name) is not None]
    names = list(learn_priors) if isinstance(learn_priors, list | tuple) else [learn_priors]
    for name in names:
        arguments.one_of("a name in learn_priors", name, learnable)
    return names


@dataclasses.dataclass
class TopicWarmup:
    """Holds the model and the sampler, whose priors change as they are learned."""

    model: Any
    sampler: TopicSampler
    learn: list[str]

    def run(self, plan: driver.Plan, chains: list[driver.Chain], **options: Any) -> None:
        """Take the chains through whatever part of these stages they have not been through."""
        words_only = min(plan.warmup // 4, WORDS_ONLY_SWEEPS) if self.sampler.docs.tags.size else 0
        sweeps = self.sampler.sweeps_of_words
        driver.run(self.sampler, plan, chains, words_only, sweeps=sweeps, **options)
        if not self.learn:
            return
        # Not from the start: in a random state the likelihood favors huge concentrations.
        first = max(plan.warmup // 4, words_only) + LEARN_EVERY
        for sweep in range(first, plan.warmup, LEARN_EVERY):
            if len(chains[0].log_joint) <= sweep:
                driver.run(self.sampler, plan, chains, sweep, **options)
                self._learn(chains)

    def _learn(self, chains: list[driver.Chain]) -> None:
        """Fit each prior to the tables of all the chains together."""
        prior_of = dict(PRIOR_OF)
        if "noise_gamma" not in self.learn and getattr(self.model, "noise_gamma", None) is None:
            prior_of["noise_tag"] = "gamma"
        tables = [item for chain in chains for item in self.sampler.tables(chain.state).items()]
        learned = {}
        for prior in self.learn:
            governed = (table for name, table in tables if prior_of[name] == prior)
            learned[prior] = fitted_concentration(governed, np.asarray(self.sampler.priors[prior]))
        self.model = dataclasses.replace(self.model, **learned)
        self.sampler = self.sampler.with_priors(self.model._concentrations())
