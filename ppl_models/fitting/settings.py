"""What a run of Markov chains is to do, once every default has been settled."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

from ppl_models import arguments
from ppl_models.posterior.posterior import Posterior, Settings


@dataclasses.dataclass(frozen=True, kw_only=True)
class ChainSettings:
    """A fit shows these as the dictionary `fit.settings`, and saves them in its file."""

    seed: int
    chains: int
    warmup: int  # steps
    draws: int
    thin: int  # steps for each draw
    keep: tuple[str, ...] | None  # the variables whose draws are stored; None means all
    max_memory: int  # bytes

    # The rest are None where they do not apply, and are then left out of `fit.settings`.
    start: str | None = None  # "random" or "merged", for a model that has the choice
    search: int | None = None  # the sweeps of the search for a merged start
    sweep: str | None = None  # the kernel's name, so that a fit resumes alike on any machine
    learn_priors: tuple[str, ...] | None = None
    target_accept: float | None = None
    adapted: int | None = None  # the steps in which NUTS adapted, if the warmup has since grown
    stride: int | None = None  # one draw in so many is stored; with 0, none is
    stored_from: int | None = None  # the draws before this one were left out of a saved file

    @classmethod
    def of(cls, posterior: Posterior) -> Self:
        """The settings of a fit that has been made."""
        # A checkpoint's settings also hold its fingerprint, which is no field here.
        fields: dict[str, Any] = {}
        for field in dataclasses.fields(cls):
            value = posterior.settings.get(field.name)
            fields[field.name] = tuple(value) if isinstance(value, list) else value
        return cls(**fields)

    def as_dict(self) -> Settings:
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in vars(self).items()
            if value is not None or name == "keep"
        }

    @property
    def steps(self) -> int:
        """The length of each chain at the end of the run."""
        return self.warmup + self.draws * self.thin

    def with_more_draws(self, draws: int, earlier_draws_lost: bool) -> Self:
        """The settings of the same run, had it been asked for so many more draws."""
        stored_from = self.draws if earlier_draws_lost else self.stored_from
        return dataclasses.replace(self, draws=self.draws + draws, stored_from=stored_from)

    def with_more_warmup(self, steps_made: int, warmup: int, draws: int) -> Self:
        """The settings of a run in which all the steps so far, and `warmup` more, are warmup."""
        longer = max(steps_made, self.warmup) + warmup
        return dataclasses.replace(self, warmup=longer, draws=draws, stride=None, stored_from=None)

    def stride_within_budget(self, sizes: Mapping[str, int]) -> int:
        """The smallest stride at which the draws of variables of these sizes fit in `max_memory`.

        It is a power of two, so that a longer run can keep a subset of a shorter one's draws.
        """
        kept = sizes if self.keep is None else self.keep
        for name in kept:
            arguments.one_of("a variable in keep", name, sizes)
        bytes_a_draw = 8 * self.chains * sum(sizes[name] for name in kept)
        room = self.max_memory // bytes_a_draw if bytes_a_draw else 0
        if not room:
            return 0
        needed = 2 ** math.ceil(math.log2(self.draws / room))
        # An interrupted run was thinned for more draws than it has, and cannot get them back.
        return int(max(needed, self.stride or 1))
