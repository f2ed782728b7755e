"""Whether two sets of draws come from the same posterior, within Monte Carlo error."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from inference.diagnostics import arviz_compat
from inference.diagnostics.convergence import (
    MIN_DRAWS,
    Convergence,
    as_cells,
    convergence,
    is_still,
)

Draws = Mapping[str, np.ndarray]
Verdict = Literal["agree", "disagree", "inconclusive"]


class Cells(NamedTuple):
    """One variable's comparison, in arrays of the variable's shape.

    A z is a minus b, in Monte Carlo standard errors. A constant cell has 0 if it is equal on both
    paths and infinity if not. A cell that could not be compared has NaN.
    """

    mean_a: np.ndarray
    mean_b: np.ndarray
    sd_a: np.ndarray
    sd_b: np.ndarray
    z_mean: np.ndarray
    z_sd: np.ndarray


@dataclass(frozen=True)
class Comparison:
    """The verdict, and what it rests on.

    `threshold` is the largest |z| allowed. `detectable` is the difference of means, in posterior
    standard deviations, that reaches it in the noisiest cell; NaN if no cell varies. `gap` is the
    largest |z|, and `p_value` bounds the chance that correct samplers show one as large.
    """

    verdict: Verdict
    reasons: list[str]
    threshold: float
    detectable: float
    gap: float
    p_value: float
    convergence: tuple[Convergence, Convergence]
    cells: dict[str, Cells]


def compare(
    a: Draws,
    b: Draws,
    *,
    constant: Mapping[str, np.ndarray] | None = None,
    diverging: tuple[np.ndarray | None, np.ndarray | None] = (None, None),
    false_alarm: float = 0.01,
    names: tuple[str, str] = ("First path", "Second path"),
) -> Comparison:
    """Compare the mean and the spread of every cell of two sets of (chain, draw, ...) arrays.

    `false_alarm` bounds the chance that correct samplers disagree anywhere. `constant` masks the
    cells that are constant by construction, which must be equal; by default they are inferred.
    `names` introduce each path's convergence problems.
    """
    if not 0 < false_alarm < 1:
        raise ValueError(f"false_alarm must be between 0 and 1, not {false_alarm}.")
    if set(a) != set(b):
        raise ValueError(f"Only one of the paths has {sorted(set(a) ^ set(b))}.")
    masks = {}
    for name in a:
        shape = a[name].shape[2:]
        if shape != b[name].shape[2:]:
            raise ValueError(f"{name} has the shapes {shape} and {b[name].shape[2:]}.")
        if constant is None:
            masks[name] = _looks_constant(as_cells(a[name]), as_cells(b[name])).reshape(shape)
        else:
            masks[name] = np.broadcast_to(np.asarray(constant.get(name, False), bool), shape)

    # Each path alone: pooled chains would turn a real disagreement into a high R-hat.
    paths = (
        convergence(a, diverging=diverging[0], constant=masks),
        convergence(b, diverging=diverging[1], constant=masks),
    )
    cells = {}
    errors: list[float] = []
    for name in a:
        cells[name], error = _compare_variable(a[name], b[name], masks[name])
        errors.extend(error)
    # Bonferroni over two two-sided tests a cell, which holds however the cells are correlated.
    tails = 4 * max(len(errors), 1)
    threshold = float(-ndtri(false_alarm / tails))
    detectable = threshold * float(max(errors, default=np.nan))
    scores = (np.abs([x.z_mean, x.z_sd]) for x in cells.values())
    gap = max(float(np.nanmax(z, initial=0)) for z in scores)
    p_value = min(tails * float(ndtr(-gap)), 1.0)

    verdict: Verdict
    if reasons := [f"{n}: {p}" for n, c in zip(names, paths, strict=True) for p in c.problems]:
        verdict = "inconclusive"
    elif reasons := [r for name in a for r in _differences(name, cells[name], threshold)]:
        verdict = "disagree"
    elif errors:
        verdict = "agree"
        reasons = [
            f"The means and spreads of {len(errors)} cells are within {threshold:.1f} Monte Carlo "
            f"standard errors. Means {detectable:.2f} posterior standard deviations apart would "
            "reach that limit in any cell."
        ]
    else:
        verdict, reasons = "agree", ["Every cell is constant, and equal on both paths."]
    return Comparison(verdict, reasons, threshold, detectable, gap, p_value, paths, cells)


def _looks_constant(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Cells that are still on both paths, unless a frozen sampler would explain that as well."""
    still_a, still_b = is_still(a, (0, 1)), is_still(b, (0, 1))
    still = still_a & still_b
    if (~still_a & ~still_b).any():
        return still
    certain = [((x == 0) | (np.abs(x - 1) < 1e-14)).all((0, 1)) for x in (a, b)]
    return still & certain[0] & certain[1]


def _compare_variable(a: np.ndarray, b: np.ndarray, mask: np.ndarray) -> tuple[Cells, np.ndarray]:
    """The cells, and the standard error of each tested mean in posterior standard deviations."""
    a, b, constant = as_cells(a), as_cells(b), mask.ravel()
    table = Cells(*np.full((6, constant.size), np.nan))
    errors = np.empty(0)
    if a.size and b.size:
        with np.errstate(invalid="ignore"):  # infinite draws, which `convergence` reports
            table.mean_a[:], table.sd_a[:] = a.mean((0, 1)), a.std((0, 1))
            table.mean_b[:], table.sd_b[:] = b.mean((0, 1)), b.std((0, 1))
            high = np.maximum(a.max((0, 1)), b.max((0, 1)))
            low = np.minimum(a.min((0, 1)), b.min((0, 1)))
            width = high - low
        equal = np.isclose(high, low, rtol=1e-6, atol=1e-12)  # one path may be float32
        table.z_mean[constant] = np.where(equal, 0, np.inf)[constant]
        table.z_sd[constant] = 0
        if min(a.shape[1], b.shape[1]) >= MIN_DRAWS:
            free = ~constant & np.isfinite(width) & ~(is_still(a, (0, 1)) & is_still(b, (0, 1)))
            # Rescaled, since ArviZ takes a cell of tiny probabilities for a constant.
            a, b = ((x[..., free] - low[free]) / width[free] for x in (a, b))
            table.z_mean[free], errors = _z_score(a, b)
            table.z_sd[free], _ = _z_score(*((x - x.mean((0, 1))) ** 2 for x in (a, b)))
    return Cells(*(column.reshape(mask.shape) for column in table)), errors


def _z_score(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The difference of means in standard errors, and that error in standard deviations.

    ArviZ's MCSE is sd / sqrt(ESS). In a skewed cell, a path that happens to miss the long tail has
    both a low mean and a low sd, so its own MCSE is most optimistic just when it matters. Equal
    posteriors have equal sds, so the larger estimate is used for both.
    """
    error = np.sqrt(1 / arviz_compat.ess(a, "mean") + 1 / arviz_compat.ess(b, "mean"))
    sd = np.maximum(np.maximum(a.std((0, 1)), b.std((0, 1))), np.finfo(float).eps)
    return (a.mean((0, 1)) - b.mean((0, 1))) / (sd * error), error


def _differences(name: str, cells: Cells, threshold: float) -> list[str]:
    """A sentence on the worst mean and one on the worst spread, if beyond the threshold."""
    reasons = []
    for what, z, a, b in (
        ("mean", cells.z_mean, cells.mean_a, cells.mean_b),
        ("standard deviation", cells.z_sd, cells.sd_a, cells.sd_b),
    ):
        beyond = int(np.sum(np.abs(z) > threshold))
        if not beyond:
            continue
        at = np.unravel_index(np.nanargmax(np.abs(z)), z.shape)
        cell = f"{name}[{', '.join(map(str, at))}]" if at else name
        gap = (
            "though it should be one constant on both paths"
            if np.isinf(z[at])
            else f"{abs(z[at]):.1f} Monte Carlo standard errors apart (limit {threshold:.1f})"
        )
        reasons.append(
            f"The {what} of {cell} is {a[at]:.4g} against {b[at]:.4g}, {gap}. "
            f"Cells of {name} that differ so: {beyond} of {z.size}."
        )
    return reasons
