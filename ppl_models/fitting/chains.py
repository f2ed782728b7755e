"""What Gibbs and NUTS share: their options, the memory budget, and carrying a tally on."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from inference.contracts import Arrays
from inference.drivers.chains import Chain, Plan, Tally
from ppl_models import arguments, limits
from ppl_models.errors import InputError
from ppl_models.fitting.job import Job
from ppl_models.posterior.posterior import Posterior, Settings


def chain_settings(
    job: Job, chains: int, warmup: int, draws: int, thin: int, keep: object, max_memory: float
) -> Settings:
    """The options of an MCMC run, checked."""
    if keep is not None and (isinstance(keep, str) or not isinstance(keep, Iterable)):
        raise InputError(f'keep must be a list of variables, such as ["topic_word"], not {keep!r}')
    return {
        "seed": job.seed,
        "chains": arguments.whole_number("chains", chains),
        "warmup": arguments.whole_number("warmup", warmup, least=0),
        "draws": arguments.whole_number("draws", draws),
        "thin": arguments.whole_number("thin", thin),
        "keep": None if keep is None else list(keep),
        "max_memory": limits.memory_budget(max_memory),
    }


def _stride_within_budget(sizes: Mapping[str, int], settings: Settings) -> int:
    """Store every n-th draw, or with 0 none. A power of two, so a longer run keeps a subset."""
    keep = sizes if settings["keep"] is None else settings["keep"]
    for name in keep:
        arguments.one_of("a variable in keep", name, sizes)
    per_draw = 8 * settings["chains"] * sum(sizes[name] for name in keep)
    room = settings["max_memory"] // per_draw if per_draw else 0
    if not room:
        return 0
    # An interrupted run was thinned for more draws than it has, and cannot get them back.
    return int(max(2 ** math.ceil(math.log2(settings["draws"] / room)), settings.get("stride", 1)))


def planned(job: Job, settings: Settings, example: Arrays, chains: list[Chain]) -> Plan:
    """The plan for draws like this one. Draws of an earlier, shorter run are thinned to match."""
    sizes = {name: x.size for name, x in job.variables(example).items() if name != "tag_noise"}
    stride = _stride_within_budget(sizes, settings)
    kept = sizes if settings["keep"] is None else settings["keep"]
    for tally in (chain.tally for chain in chains if chain.tally.stored):
        step, skipped = stride // settings["stride"], settings.get("stored_from", 0)
        first = math.ceil(skipped / settings["stride"])
        tally.stored = tally.stored[-first % step :: step]

    def to_store(drawn: Arrays) -> Arrays:
        return {name: value for name, value in job.variables(drawn).items() if name in kept}

    return Plan(settings["warmup"], settings["thin"], stride, to_store)


def extended(earlier: Posterior, steps: int, draws: int, warmup: int) -> Settings:
    """The settings of a run of so many steps, once it is resumed."""
    settings = dict(earlier.settings)
    if warmup:
        settings.pop("stored_from", None)
        settings.pop("stride")
        return settings | {"warmup": max(steps, settings["warmup"]) + warmup, "draws": draws}
    if earlier.judgment is not None:  # it was saved without its draws
        settings["stored_from"] = settings["draws"]
    return settings | {"draws": settings["draws"] + draws}


def tallies(earlier: Posterior, summed: Iterable[str]) -> list[Tally]:
    """Each chain's tally as it was when a run ended, with the sums of these variables."""
    means, stored = map(earlier.as_sampled, (earlier.means, earlier.draws))
    done, names = earlier.settings["draws"], [name for name in summed if name in means]
    return [
        Tally(
            {name: np.array(means[name][c] * done) for name in names},
            [
                {n: x[c, d] for n, x in stored.items()}
                for d in range(earlier.draws.sizes.get("draw", 0))
            ],
        )
        for c in range(earlier.means.sizes["chain"])
    ]
