"""The options of each method of fitting, with their defaults. `Model.fit` says what they mean.

Each class checks what can be checked without the model and the corpus.
"""

import dataclasses
import os
from collections.abc import Iterable, Mapping

import numpy as np

from ppl_models import arguments, limits
from ppl_models.errors import InputError


def _set(options: object, **checked: object) -> None:
    """Replace fields of frozen options by their checked forms, such as np.int64 by int."""
    vars(options).update(checked)


def _names_to_keep(keep: object) -> tuple[str, ...] | None:
    if keep is None:
        return None
    if isinstance(keep, str) or not isinstance(keep, Iterable):
        raise InputError(f'keep must be a list of variables, such as ["topic_word"], not {keep!r}')
    return tuple(keep)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ChainOptions:
    """What Gibbs and NUTS share. None stands for a default that depends on the corpus."""

    chains: int = 4
    warmup: int | None = None
    draws: int | None = None
    thin: int = 1
    keep: tuple[str, ...] | None = None
    max_memory: int = limits.MAX_MEMORY

    def __post_init__(self) -> None:
        _set(self, keep=_names_to_keep(self.keep))
        _set(self, chains=arguments.whole_number("chains", self.chains))
        if self.warmup is not None:
            _set(self, warmup=arguments.whole_number("warmup", self.warmup, least=0))
        if self.draws is not None:
            _set(self, draws=arguments.whole_number("draws", self.draws))
        _set(self, thin=arguments.whole_number("thin", self.thin))
        _set(self, max_memory=limits.memory_budget(self.max_memory))


@dataclasses.dataclass(frozen=True, kw_only=True)
class GibbsOptions(ChainOptions):
    sweep: str = "auto"
    learn_priors: bool | str | list[str] | tuple[str, ...] = False
    start: str = "auto"
    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_every: float = 120

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.one_of("start", self.start, ("auto", "random", "merged"))
        if self.checkpoint is None:
            return
        _set(self, checkpoint_every=arguments.number("checkpoint_every", self.checkpoint_every))
        if not isinstance(self.checkpoint, str | os.PathLike):
            raise InputError(f"checkpoint must be a path, not {type(self.checkpoint).__name__}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class NutsOptions(ChainOptions):
    warmup: int = 500
    draws: int = 1000
    target_accept: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        target = arguments.number("target_accept", self.target_accept, least=0.1, most=0.999)
        _set(self, target_accept=target)


@dataclasses.dataclass(frozen=True, kw_only=True)
class EMOptions:
    """`unlabeled_weight` and `anneal` are None unless given, since only mixtures take them."""

    max_iter: int = 200
    tol: float = 1e-6
    restarts: int = 1
    unlabeled_weight: float | str | None = None
    anneal: bool | None = None
    max_memory: int = limits.MAX_MEMORY

    def __post_init__(self) -> None:
        _set(self, max_iter=arguments.whole_number("max_iter", self.max_iter, least=0))
        _set(self, tol=arguments.number("tol", self.tol))
        _set(self, restarts=arguments.whole_number("restarts", self.restarts))
        _set(self, max_memory=limits.memory_budget(self.max_memory))
        if not isinstance(self.anneal, bool | np.bool_ | None):
            raise InputError(f"anneal must be True or False, not {self.anneal!r}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SVIOptions:
    steps: int = 2000
    draws: int = 500
    restarts: int = 6
    max_memory: int = limits.MAX_MEMORY

    def __post_init__(self) -> None:
        _set(self, steps=arguments.whole_number("steps", self.steps))
        _set(self, draws=arguments.whole_number("draws", self.draws))
        _set(self, restarts=arguments.whole_number("restarts", self.restarts))
        _set(self, max_memory=limits.memory_budget(self.max_memory))


Options = GibbsOptions | EMOptions | NutsOptions | SVIOptions

OPTIONS_BY_METHOD: dict[str, type[Options]] = {
    "gibbs": GibbsOptions,
    "em": EMOptions,
    "nuts": NutsOptions,
    "svi": SVIOptions,
}


def options_of(method: str, given: Mapping[str, object]) -> Options:
    """The method's options. One that belongs to another method is refused, and not ignored."""
    arguments.one_of("method", method, OPTIONS_BY_METHOD)
    options_class: type = OPTIONS_BY_METHOD[method]
    known = [field.name for field in dataclasses.fields(options_class)]
    arguments.known_options(f'method="{method}"', given, known)
    return options_class(**given)
