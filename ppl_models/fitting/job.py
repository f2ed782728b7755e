"""A model, a corpus and a seed: what every method of fitting is given."""

import dataclasses
from collections.abc import Callable

import numpy as np
from tqdm import tqdm

from inference.backend import devices
from inference.contracts import Arrays, Sampler
from inference.drivers.gibbs_kernel import Gibbs
from ppl_models import arguments, limits
from ppl_models.errors import InputError
from ppl_models.problem import Problem, valid_routines
from ppl_models.results.fit import Fittable
from ppl_models.schema import short_name

Shapes = dict[str, tuple[int, ...]]


@dataclasses.dataclass(frozen=True)
class Job(Problem):
    """With `draws_only`, as `check` asks, there are no extra means and the warmup is plain."""

    model: Fittable
    seed: int
    progress: bool
    draws_only: bool = False

    def bar(self, method: str, total: int, unit: str) -> tqdm:
        """A text progress bar, which needs no notebook extension."""
        title = f"{short_name(self.model)} by {method}"
        return tqdm(total=total, desc=title, unit=unit, disable=not self.progress, leave=False)

    def require_room(self, chains: int, by_token: bool = False, sparse: bool = False) -> None:
        """Refuse at once a fit that would run out of memory."""
        entries = int(self.corpus.lengths.sum()) if by_token else self.corpus.counts.nnz
        limits.require_room(self.n_parameters, entries, chains, sparse)
        if (n_bytes := devices.accelerator_memory()) is not None:
            limits.require_room_on_accelerator(self.n_parameters, entries, chains, n_bytes)

    def sampler(self, sweep: str) -> Sampler:
        """The model's sampler. A subclass's own `sampler` method need not take `sweep`."""
        if "sweep" in arguments.keywords(self.model.sampler):
            return self.model.sampler(self.corpus, sweep=sweep)
        if sweep not in ("auto", "sequential"):
            raise InputError(f"sweep={sweep!r}: this model's `sampler` takes no such option")
        return self.model.sampler(self.corpus)

    def kernel(self, sampler: Sampler) -> Gibbs:
        return Gibbs(sampler, self.seed, exact_means=not self.draws_only)

    def starting_values(self, shapes: Shapes, chain: int) -> Arrays:
        """Where NUTS or SVI starts, less any values that a subclass's program has no place for."""
        routines = self.model.routines
        if not (routines and routines.start):
            return {}
        values = routines.start(self.model, self.corpus, np.random.default_rng([self.seed, chain]))
        return {
            name: np.broadcast_to(value, shapes[name])
            for name, value in self.sites(values).items()
            if name in shapes and value.shape in ((), shapes[name])
        }

    def variables_of_draw(self) -> Callable[[Arrays], Arrays]:
        """A function from a draw of the summed-out program to the variables that a fit reports.

        Those include the probabilities of sites that were summed out, if the model can give them.
        """
        routines = valid_routines(self.model)
        if self.draws_only or not (routines and routines.latent_odds):
            return self.variables
        probabilities = routines.latent_odds(self.model, self.corpus)
        return lambda sites: self.variables({**sites, **probabilities(sites)})
