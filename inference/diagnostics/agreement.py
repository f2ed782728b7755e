"""Whether two sets of draws come from the same posterior, within Monte Carlo error.

A path is one way to reach the posterior, such as Gibbs or NUTS. A cell is one scalar entry of a
variable. The mean and the spread of every cell are compared between the two paths, a and b.
"""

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

Draws = Mapping[str, np.ndarray]  # Each variable's draws, of shape (chain, draw, ...).
Outcome = Literal["agree", "disagree", "inconclusive"]

_ALL_DRAWS = (0, 1)  # The axes of the chains and of their draws.


class Cells(NamedTuple):
    """The comparison of one variable's cells, in arrays of the variable's shape.

    A z-score is a minus b, in Monte Carlo standard errors. A constant cell has a `z_mean` of 0 if
    it is equal on both paths, and of infinity if not. A cell that could not be compared has NaN.
    """

    mean_a: np.ndarray
    mean_b: np.ndarray
    sd_a: np.ndarray
    sd_b: np.ndarray
    z_mean: np.ndarray
    z_sd: np.ndarray


@dataclass(frozen=True)
class Comparison:
    """The verdict on two sets of draws, and the evidence for it.

    Attributes
    ----------
    verdict : {"agree", "disagree", "inconclusive"}
        It is "inconclusive" if either path has not converged.
    reasons : list of str
        Sentences that explain the verdict.
    threshold : float
        The largest absolute z-score that is allowed.
    detectable : float
        The difference of means, in posterior standard deviations, that would reach the threshold
        in the noisiest cell. It is NaN if no cell varies.
    gap : float
        The largest absolute z-score that was found.
    p_value : float
        A bound on the chance that correct samplers show a gap as large.
    convergence : tuple of Convergence
        The diagnostics of each path.
    cells : dict of str to Cells
        The comparison of each variable.
    """

    verdict: Outcome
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

    `constant` masks the cells that are constant by construction, which must be equal; by default
    they are inferred from the draws. `diverging` marks each path's divergent transitions.
    `false_alarm` bounds the chance that correct samplers disagree anywhere. `names` are what the
    reasons call the two paths.
    """
    if not 0 < false_alarm < 1:
        raise ValueError(f"false_alarm must be between 0 and 1, not {false_alarm}.")
    if set(a) != set(b):
        raise ValueError(f"Only one of the paths has {sorted(set(a) ^ set(b))}.")
    is_constant = _constant_cells(a, b, constant)

    # Each path is judged alone, since pooling would turn a real disagreement into a high R-hat.
    diagnostics = (
        convergence(a, diverging=diverging[0], constant=is_constant),
        convergence(b, diverging=diverging[1], constant=is_constant),
    )
    problems = []
    for path_name, path in zip(names, diagnostics, strict=True):
        problems += [f"{path_name}: {problem}" for problem in path.problems]

    cells = {}
    standard_errors: list[float] = []  # There is one for each cell that was tested.
    for name in a:
        cells[name], errors = _compare_variable(a[name], b[name], is_constant[name])
        standard_errors.extend(errors)

    # Each cell has two two-sided tests. Bonferroni's correction holds however they are correlated.
    n_tails = 4 * max(len(standard_errors), 1)
    threshold = float(-ndtri(false_alarm / n_tails))
    detectable = threshold * float(max(standard_errors, default=np.nan))
    gap = max(_largest_z(variable) for variable in cells.values())
    p_value = min(n_tails * float(ndtr(-gap)), 1.0)
    differences = []
    for name, variable in cells.items():
        differences += _describe_differences(name, variable, threshold)

    verdict: Outcome
    if problems:
        verdict = "inconclusive"
        reasons = problems
    elif differences:
        verdict = "disagree"
        reasons = differences
    elif standard_errors:
        verdict = "agree"
        reasons = [
            f"The means and spreads of {len(standard_errors)} cells are within {threshold:.1f} "
            f"Monte Carlo standard errors. Means {detectable:.2f} posterior standard deviations "
            "apart would reach that limit in any cell."
        ]
    else:
        verdict = "agree"
        reasons = ["Every cell is constant, and equal on both paths."]
    return Comparison(verdict, reasons, threshold, detectable, gap, p_value, diagnostics, cells)


def _constant_cells(
    a: Draws, b: Draws, declared: Mapping[str, np.ndarray] | None
) -> dict[str, np.ndarray]:
    """A mask of each variable's constant cells, as declared or else as the draws suggest."""
    masks = {}
    for name in a:
        shape = a[name].shape[2:]
        if shape != b[name].shape[2:]:
            raise ValueError(f"{name} has the shapes {shape} and {b[name].shape[2:]}.")
        if declared is None:
            masks[name] = _looks_constant(as_cells(a[name]), as_cells(b[name])).reshape(shape)
        else:
            masks[name] = np.broadcast_to(np.asarray(declared.get(name, False), bool), shape)
    return masks


def _looks_constant(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Which cells of a variable seem to be constant by construction.

    They are those that never move on either path. But if no cell moves on both paths, the samplers
    may be frozen, and then only the cells that are always 0 or 1 count as constant.
    """
    still_in_a = is_still(a, _ALL_DRAWS)
    still_in_b = is_still(b, _ALL_DRAWS)
    still_in_both = still_in_a & still_in_b
    moves_in_both = ~still_in_a & ~still_in_b
    if moves_in_both.any():
        return still_in_both
    return still_in_both & _is_zero_or_one(a) & _is_zero_or_one(b)


def _is_zero_or_one(cells: np.ndarray) -> np.ndarray:
    """Whether every draw of each cell is 0, or is 1 to within rounding."""
    return ((cells == 0) | (np.abs(cells - 1) < 1e-14)).all(_ALL_DRAWS)


def _compare_variable(
    a: np.ndarray, b: np.ndarray, is_constant: np.ndarray
) -> tuple[Cells, np.ndarray]:
    """Compare the cells of one variable.

    The second result has the standard error of each difference of means that was tested, in
    posterior standard deviations.
    """
    a, b = as_cells(a), as_cells(b)
    # The fields have the variable's shape. They are filled through `flat`, a view with one axis.
    table = np.full((len(Cells._fields), is_constant.size), np.nan)
    cells = Cells(*(row.reshape(is_constant.shape) for row in table))
    flat = Cells(*table)
    if not (a.size and b.size):
        return cells, np.empty(0)

    with np.errstate(invalid="ignore"):  # Draws may be infinite, which `convergence` reports.
        flat.mean_a[:] = a.mean(_ALL_DRAWS)
        flat.mean_b[:] = b.mean(_ALL_DRAWS)
        flat.sd_a[:] = a.std(_ALL_DRAWS)
        flat.sd_b[:] = b.std(_ALL_DRAWS)
        high = np.maximum(a.max(_ALL_DRAWS), b.max(_ALL_DRAWS))
        low = np.minimum(a.min(_ALL_DRAWS), b.min(_ALL_DRAWS))
        width = high - low

    constant = is_constant.ravel()
    equal = np.isclose(high, low, rtol=1e-6, atol=1e-12)  # One path may have been in float32.
    flat.z_mean[constant] = np.where(equal, 0, np.inf)[constant]
    flat.z_sd[constant] = 0
    if min(a.shape[1], b.shape[1]) < MIN_DRAWS:
        return cells, np.empty(0)

    still_in_both = is_still(a, _ALL_DRAWS) & is_still(b, _ALL_DRAWS)
    tested = ~constant & np.isfinite(width) & ~still_in_both
    # Each cell is rescaled to run from 0 to 1, since ArviZ takes tiny probabilities for a constant.
    scaled_a = (a[..., tested] - low[tested]) / width[tested]
    scaled_b = (b[..., tested] - low[tested]) / width[tested]
    flat.z_mean[tested], standard_errors = _z_score(scaled_a, scaled_b)
    flat.z_sd[tested], _ = _z_score(_squared_deviations(scaled_a), _squared_deviations(scaled_b))
    return cells, standard_errors


def _squared_deviations(cells: np.ndarray) -> np.ndarray:
    """Each draw's squared distance from its cell's mean. The mean of these is the variance."""
    return (cells - cells.mean(_ALL_DRAWS)) ** 2


def _z_score(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's difference of means in standard errors, and that error in standard deviations.

    ArviZ's Monte Carlo standard error is sd / sqrt(ESS). In a skewed cell, a path that happens to
    miss the long tail has both a low mean and a low sd, so its own error is most optimistic just
    when it matters. Equal posteriors have equal sds, so the larger estimate is used for both.
    """
    error_in_sds = np.sqrt(1 / arviz_compat.ess(a, "mean") + 1 / arviz_compat.ess(b, "mean"))
    sd = np.maximum(a.std(_ALL_DRAWS), b.std(_ALL_DRAWS))
    sd = np.maximum(sd, np.finfo(float).eps)
    return (a.mean(_ALL_DRAWS) - b.mean(_ALL_DRAWS)) / (sd * error_in_sds), error_in_sds


def _largest_z(cells: Cells) -> float:
    """The largest absolute z-score of a variable, or 0 if no cell could be compared."""
    return float(np.nanmax(np.abs([cells.z_mean, cells.z_sd]), initial=0))


def _describe_differences(name: str, cells: Cells, threshold: float) -> list[str]:
    """A sentence on the worst mean and one on the worst spread, if they exceed the threshold."""
    sentences = []
    for statistic, z, in_a, in_b in (
        ("mean", cells.z_mean, cells.mean_a, cells.mean_b),
        ("standard deviation", cells.z_sd, cells.sd_a, cells.sd_b),
    ):
        n_differing = int(np.sum(np.abs(z) > threshold))
        if not n_differing:
            continue
        worst = np.unravel_index(np.nanargmax(np.abs(z)), z.shape)
        cell = f"{name}[{', '.join(map(str, worst))}]" if z.ndim else name
        if np.isinf(z[worst]):
            gap = "though it should be one constant on both paths"
        else:
            gap = f"{abs(z[worst]):.1f} Monte Carlo standard errors apart (limit {threshold:.1f})"
        sentences.append(
            f"The {statistic} of {cell} is {in_a[worst]:.4g} against {in_b[worst]:.4g}, {gap}. "
            f"Cells of {name} that differ so: {n_differing} of {z.size}."
        )
    return sentences
