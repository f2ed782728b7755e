"""What every method is given."""

import dataclasses
from collections.abc import Callable

import numpy as np
from tqdm import tqdm

from inference.contracts import Arrays, Sampler
from inference.drivers.gibbs_kernel import Gibbs
from ppl_models import arguments, limits
from ppl_models.errors import InputError
from ppl_models.problem import Problem, valid_routines
from ppl_models.results.fit import Fittable

Shapes = dict[str, tuple[int, ...]]


@dataclasses.dataclass(frozen=True)
class Job(Problem):
    model: Fittable
    seed: int
    progress: bool
    bare: bool = False  # only draws are wanted, of a small problem: no extras, and a plain warmup
    between_rounds: Callable[[], None] = lambda: None  # may raise KeyboardInterrupt

    def bar(self, method: str, total: int, unit: str) -> tqdm:
        """A text progress bar, which needs no notebook extension."""
        title = f"{type(self.model).__name__} by {method}"
        return tqdm(total=total, desc=title, unit=unit, disable=not self.progress, leave=False)

    def require_room(self, chains: int, by_token: bool = False, sparse: bool = False) -> None:
        """Refuse at once a fit that would run out of memory."""
        entries = int(self.corpus.lengths.sum()) if by_token else self.corpus.counts.nnz
        limits.require_room(self.cells, entries, chains, sparse)

    def sampler(self, sweep: str) -> Sampler:
        """The model's sampler. A subclass's own `sampler` method need not take `sweep`."""
        if "sweep" in arguments.keywords(self.model.sampler):
            return self.model.sampler(self.corpus, sweep=sweep)
        if sweep not in ("auto", "sequential"):
            raise InputError(f"sweep={sweep!r}: this model's `sampler` takes no such option")
        return self.model.sampler(self.corpus)

    def kernel(self, sampler: Sampler) -> Gibbs:
        return Gibbs(sampler, self.seed, exact_means=not self.bare)

    def start(self, shapes: Shapes, chain: int) -> Arrays:
        """Where NUTS or SVI starts, less any values that a subclass's program has no place for."""
        if not (start := self.model.routines and self.model.routines.start):
            return {}
        values = start(self.model, self.corpus, np.random.default_rng([self.seed, chain]))
        return {
            name: np.broadcast_to(value, shapes[name])
            for name, value in self.sites(values).items()
            if name in shapes and value.shape in ((), shapes[name])
        }

    def deriving(self) -> Callable[[Arrays], Arrays]:
        """From a draw of the summed-out program to the variables, and the odds of latent sites."""
        build = (routines := valid_routines(self.model)) and routines.latent_odds
        if self.bare or not build:
            return self.variables
        odds = build(self.model, self.corpus)
        return lambda sites: self.variables({**sites, **odds(sites)})
