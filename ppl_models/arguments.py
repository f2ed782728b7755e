"""Checks on users' arguments, made before anything compiles."""

import inspect
import numbers
from collections.abc import Callable, Collection, Mapping

import numpy as np

from ppl_models.errors import Argument, InputError

Prior = float | tuple[float, ...]

# The sweeps multiply priors together in float32, which outside this range could overflow.
SMALLEST_PRIOR, LARGEST_PRIOR = 1e-8, 1e8


def whole_number(name: str, value: object, *, least: int = 1, most: int | None = None) -> int:
    """`value` as an int, or an error that names it."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(
            Argument(name), f" must be a whole number of at least {least}, not {value!r}"
        )
    if most is not None and int(value) > most:
        raise InputError(Argument(name), f" can be at most {most:,}, not {value:,}")
    return int(value)


def number(name: str, value: object, *, least: float = 0, most: float = np.inf) -> float:
    """`value` as a finite float within bounds, or an error that names it."""
    real = (
        float(value) if isinstance(value, numbers.Real) and not isinstance(value, bool) else np.nan
    )
    if not (np.isfinite(real) and least <= real <= most):
        bounds = f"from {least:g} to {most:g}" if most < np.inf else f"of at least {least:g}"
        raise InputError(Argument(name), f" must be a number {bounds}, not {value!r}")
    return real


def concentration(name: str, value: object) -> Prior:
    """A Dirichlet's concentration: one positive number, or a tuple of them."""
    try:
        values = np.asarray(value)
    except ValueError:
        values = np.asarray(None)
    if values.ndim > 1 or values.size == 0 or values.dtype.kind not in "iuf":
        raise InputError(f"{name} must be a positive number or a vector of them, not {value!r}")
    checked = tuple(
        number(name, x, least=SMALLEST_PRIOR, most=LARGEST_PRIOR) for x in values.ravel().tolist()
    )
    return checked if values.ndim else checked[0]


def spread(name: str, prior: Prior, size: int, what: str) -> np.ndarray:
    """A concentration as a vector with one entry for each of `size` things."""
    if isinstance(prior, tuple) and len(prior) != size:
        raise InputError(
            f"{name} has {len(prior)} entries, but there are {size} {what}; "
            "give one entry for each, or a single number"
        )
    return np.full(size, prior, float)


def one_of(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not among the choices."""
    if value not in list(choices):
        shown = ", ".join(map(repr, list(choices)[:30])) + (", ..." if len(choices) > 30 else "")
        raise InputError(f"{name} must be one of {shown}, not {value!r}")


def keywords(*functions: Callable[..., object]) -> list[str]:
    """The keyword-only arguments that have defaults: the options of these functions."""
    return [
        p.name
        for function in functions
        for p in inspect.signature(function).parameters.values()
        if p.kind is p.KEYWORD_ONLY and p.default is not p.empty
    ]


def known_options(what: str, options: Mapping[str, object], allowed: Collection[str]) -> None:
    """Refuse options that do not apply, rather than ignore them."""
    for name in options:
        if name not in allowed:
            raise InputError(
                Argument(what), f" has no option {name!r}; it takes {', '.join(allowed)}"
            )
