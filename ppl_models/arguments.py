"""Checks on users' arguments, made before anything compiles."""

import dataclasses
import inspect
import numbers
from collections.abc import Callable, Collection, Mapping

import numpy as np

from ppl_models.errors import Argument, InputError

Prior = float | tuple[float, ...]  # A concentration: one number, or one for each entry.

# The sweeps multiply priors together in float32, which outside this range could overflow.
SMALLEST_PRIOR = 1e-8
LARGEST_PRIOR = 1e8

MOST_CHOICES_SHOWN = 30  # In a message. The choices may be all the labels of a corpus.


@dataclasses.dataclass(frozen=True, repr=False)
class GammaPrior:
    """A NumPyro Gamma as two plain numbers, so that a model can be compared, printed and saved."""

    concentration: float
    rate: float

    def __repr__(self) -> str:
        return f"Gamma({self.concentration:g}, {self.rate:g})"


def whole_number(name: str, value: object, *, least: int = 1, most: int | None = None) -> int:
    """Return the argument as an int, or refuse it if it is not a whole number within bounds."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(
            Argument(name), f" must be a whole number of at least {least}, not {value!r}"
        )
    if most is not None and int(value) > most:
        raise InputError(Argument(name), f" can be at most {most:,}, not {value:,}")
    return int(value)


def number(name: str, value: object, *, least: float = 0, most: float = np.inf) -> float:
    """Return the argument as a float, or refuse it if it is not a finite number within bounds."""
    real = np.nan
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        real = float(value)
    if not (np.isfinite(real) and least <= real <= most):
        bounds = f"from {least:g} to {most:g}" if most < np.inf else f"of at least {least:g}"
        raise InputError(Argument(name), f" must be a number {bounds}, not {value!r}")
    return real


def concentration(name: str, value: object) -> Prior:
    """Return a Dirichlet's concentration as a float or a tuple of floats, or refuse it."""
    try:
        values = np.asarray(value)
    except ValueError:  # Lists of unequal lengths make no array. They are refused below.
        values = np.asarray(None)
    if values.ndim > 1 or values.size == 0 or values.dtype.kind not in "iuf":
        raise InputError(f"{name} must be a positive number or a vector of them, not {value!r}")
    checked = tuple(
        number(name, x, least=SMALLEST_PRIOR, most=LARGEST_PRIOR) for x in values.ravel().tolist()
    )
    return checked if values.ndim else checked[0]


def gamma_prior(name: str, distribution: object) -> GammaPrior:
    """Return a NumPyro Gamma as a `GammaPrior`, or refuse any other distribution."""
    parameters = [getattr(distribution, part, None) for part in ("concentration", "rate")]
    if type(distribution).__name__ not in ("Gamma", "GammaPrior"):
        raise InputError(
            f"{name} can be inferred under a Gamma prior, such as dist.Gamma(1, 1), and not under "
            f"{type(distribution).__name__}"
        )
    if getattr(distribution, "batch_shape", ()):
        raise InputError(f"an inferred {name} is one number, so its Gamma must have no batch shape")
    shape, rate = (
        number(f"each parameter of {name}'s Gamma", np.asarray(x).item(), least=1e-4, most=1e6)
        for x in parameters
    )
    return GammaPrior(shape, rate)


def spread(name: str, prior: Prior, size: int, what: str) -> np.ndarray:
    """Expand a concentration to a vector of `size` entries, or refuse one of another length.

    `what` is the plural noun for the entries in the message, such as "topics".
    """
    if isinstance(prior, tuple) and len(prior) != size:
        raise InputError(
            f"{name} has {len(prior)} entries, but there are {size} {what}; "
            "give one entry for each, or a single number"
        )
    return np.full(size, prior, float)


def one_of(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not among the choices."""
    if value not in list(choices):
        shown = ", ".join(map(repr, list(choices)[:MOST_CHOICES_SHOWN]))
        if len(choices) > MOST_CHOICES_SHOWN:
            shown += ", ..."
        raise InputError(f"{name} must be one of {shown}, not {value!r}")


def keywords(*functions: Callable[..., object]) -> list[str]:
    """List the options of these functions: their keyword-only parameters that have defaults."""
    return [
        parameter.name
        for function in functions
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind is parameter.KEYWORD_ONLY and parameter.default is not parameter.empty
    ]


def known_options(what: str, options: Mapping[str, object], allowed: Collection[str]) -> None:
    """Refuse options that do not apply, rather than ignore them."""
    for name in options:
        if name not in allowed:
            raise InputError(
                Argument(what), f" has no option {name!r}; it takes {', '.join(allowed)}"
            )
