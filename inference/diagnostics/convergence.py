"""Whether the chains of one sampler can be trusted, and what to change if not.

A cell is one scalar entry of a variable, such as one word's probability in one topic.
"""

import enum
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from inference.diagnostics import arviz_compat

MIN_ESS = 400  # The least effective sample size, over all chains, that counts as converged.
MIN_DRAWS = 20  # With fewer draws in each chain, R-hat and ESS are themselves noise.

_RHAT_FALSE_ALARM = 0.005  # The chance that healthy chains exceed the R-hat limit in some cell.
_RELATIVE_ROUNDING = 1e-14  # Values that differ by less than this share count as equal.
_VALUES_PER_BLOCK = 1_000_000  # `most_disputed` copies no more than this many at a time.


class Finding(enum.Enum):
    """What can be wrong with chains. Code should test for these, and not for a message's words."""

    ONE_CHAIN = 0
    FEW_DRAWS = 1
    NOT_FINITE = 2
    FROZEN = 3
    DIVERGED = 4
    CHAINS_DIFFER = 5
    LOW_ESS = 6


@dataclass(frozen=True)
class Convergence:
    """The diagnostics of one sampler's chains.

    Attributes
    ----------
    rhat : dict of str to float
        The largest R-hat among each variable's cells, or NaN if no cell could be measured.
    ess : dict of str to float
        The least bulk or tail ESS among each variable's cells, or NaN likewise.
    rhat_limit : float
        The largest R-hat that counts as converged.
    divergences : int
        The number of NUTS's transitions that diverged.
    findings : dict of Finding to str
        Each thing that is wrong, with a message that says what to change.
    """

    rhat: dict[str, float]
    ess: dict[str, float]
    rhat_limit: float
    divergences: int
    findings: dict[Finding, str]

    @property
    def problems(self) -> list[str]:
        """The message of each finding."""
        return list(self.findings.values())

    @property
    def ok(self) -> bool:
        """Whether nothing was found to be wrong."""
        return not self.problems


def as_cells(draws: np.ndarray) -> np.ndarray:
    """Flatten draws of shape (chain, draw, ...) to (chain, draw, cell), in float64."""
    array = np.asarray(draws, float)
    if array.ndim < 2:
        raise ValueError(f"Draws must be (chain, draw, ...), not of shape {array.shape}.")
    return array.reshape(*array.shape[:2], int(np.prod(array.shape[2:])))


def is_still(cells: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """Whether values differ along the axis by no more than rounding."""
    high = cells.max(axis, initial=-np.inf)
    low = cells.min(axis, initial=np.inf)
    with np.errstate(invalid="ignore"):
        return np.isfinite(high - low) & (high - low <= _RELATIVE_ROUNDING * np.abs(high))


def most_disputed(cells: np.ndarray, n: int) -> np.ndarray:
    """The cells of a (chain, draw, cell) array that are likeliest to have the highest R-hat.

    Ranking the draws of millions of cells would take minutes. So this takes the n on which the
    half-chains differ most, relative to their scatter, and the n on which their logs do, since
    probabilities span many orders of magnitude. Cells that some chain never moves are left out.
    """
    n_chains, n_draws, n_cells = cells.shape
    half = n_draws // 2
    disputes = np.zeros((2, n_cells))
    cells_per_block = max(1, _VALUES_PER_BLOCK // (n_chains * n_draws))
    for first in range(0, n_cells, cells_per_block):
        block = slice(first, first + cells_per_block)
        halves = cells[:, : 2 * half, block].reshape(2 * n_chains, half, -1)
        moves = ~is_still(cells[..., block], 1).any(0)
        with np.errstate(all="ignore"):  # Values that are not positive have no log.
            for row, values in enumerate((halves, np.log(halves))):
                ratio = values.mean(1).var(0) / values.var(1).mean(0)
                disputes[row, block] = np.where(moves & np.isfinite(ratio), ratio, 0)
    worst = np.unique([np.argpartition(-row, min(n, n_cells) - 1)[:n] for row in disputes])
    return worst[disputes[:, worst].any(0)]


def rhat_limit(n_cells: int, n_chains: int, ess: float) -> float:
    """The R-hat that the worst of so many healthy cells seldom reaches, from 1.01 to 1.1."""
    return float(np.clip(_rhat_by_chance(n_cells, n_chains, max(ess, MIN_ESS)), 1.01, 1.1))


def _rhat_by_chance(n_cells: int, n_chains: int, ess: float) -> float:
    """The R-hat that the worst of so many healthy cells seldom reaches, at this ESS.

    With m half-chains, R-hat squared is at most about 1 + (m / ESS) * chi2(m - 1) / (m - 1).
    Each cell is tested twice, for its location and for its spread.
    """
    m = 2 * n_chains
    n_tests = 2 * max(n_cells, 1)
    chi2_per_degree = chdtri(m - 1, _RHAT_FALSE_ALARM / n_tests) / (m - 1)
    return float(np.sqrt(1 + m / ess * chi2_per_degree))


def convergence(
    draws: Mapping[str, np.ndarray],
    *,
    diverging: np.ndarray | None = None,
    constant: Mapping[str, np.ndarray] | None = None,
    n_searched: int = 0,
) -> Convergence:
    """Judge whether chains have converged, from each variable's draws of shape (chain, draw, ...).

    `diverging` marks NUTS's divergent transitions. `constant` masks the cells that are constant by
    construction, which are left out. If any other cell does not move within a chain, that chain is
    frozen. If these cells were picked as the worst of `n_searched`, the limit on R-hat allows for
    that.
    """
    sizes = {np.shape(values)[:2] for values in draws.values()}
    if len(sizes) != 1:
        raise ValueError("Give one or more variables, with the same numbers of chains and draws.")
    constant = constant or {}
    rhat = dict.fromkeys(draws, np.nan)
    ess = dict.fromkeys(draws, np.nan)
    not_finite: list[str] = []
    frozen: list[str] = []
    n_measured_cells = 0
    for name, values in draws.items():
        cells = as_cells(values)
        n_chains, n_draws, _ = cells.shape
        is_finite = np.isfinite(cells).all((0, 1))
        if not is_finite.all():
            not_finite.append(name)
        if n_draws < MIN_DRAWS:
            continue
        is_constant = np.broadcast_to(np.asarray(constant.get(name, False), bool), values.shape[2:])
        should_move = ~is_constant.ravel()
        is_stuck = should_move & is_still(cells, 1).any(0)
        if is_stuck.any():
            frozen.append(name)
        measured = cells[..., should_move & is_finite & ~is_stuck]
        if not measured.size:
            continue
        n_measured_cells += measured.shape[-1]
        bulk_ess = arviz_compat.ess(measured, "bulk")
        tail_ess = arviz_compat.ess(measured, "tail")
        ess[name] = float(np.fmin(bulk_ess, tail_ess).min())
        if n_chains > 1:
            rhat[name] = float(np.fmax.reduce(arviz_compat.rhat(measured)))

    least_ess = min((value for value in ess.values() if not np.isnan(value)), default=0.0)
    limit = rhat_limit(max(n_measured_cells, n_searched), max(n_chains, 1), least_ess)
    if n_searched and n_draws >= MIN_DRAWS:
        # Among so many cells, even a short run of independent draws would pass the usual limit.
        limit = max(limit, _rhat_by_chance(n_searched, n_chains, ess=n_chains * n_draws / 2))
    divergences = 0 if diverging is None else int(np.sum(diverging))
    findings = _findings_of_the_run(n_chains, n_draws, not_finite, frozen, divergences)
    findings |= _findings_of_mixing(rhat, ess, limit)
    return Convergence(rhat, ess, limit, divergences, findings)


def _findings_of_the_run(
    n_chains: int, n_draws: int, not_finite: list[str], frozen: list[str], divergences: int
) -> dict[Finding, str]:
    """The problems that show without R-hat or ESS. The two lists hold names of variables."""
    findings = {}
    if n_chains < 2:
        findings[Finding.ONE_CHAIN] = "One chain cannot show convergence. Run 4 chains."
    if n_draws < MIN_DRAWS:
        findings[Finding.FEW_DRAWS] = (
            f"{n_draws} draws a chain are too few to judge. Take several hundred."
        )
    if not_finite:
        findings[Finding.NOT_FINITE] = (
            f"Some draws of {', '.join(not_finite)} are NaN or infinite. "
            "Raise very small priors, and look for a fault in the sampler."
        )
    if frozen:
        findings[Finding.FROZEN] = (
            f"A chain is frozen: part of {', '.join(frozen)} never moves. "
            "Raise the priors or use shorter documents, and check that the sampler updates it."
        )
    if divergences:
        noun = "divergences" if divergences > 1 else "divergence"
        findings[Finding.DIVERGED] = (
            f"NUTS had {divergences} {noun}, which can bias the "
            "draws. Raise the priors towards 1, or use a longer warmup."
        )
    return findings


def _findings_of_mixing(
    rhat: Mapping[str, float], ess: Mapping[str, float], limit: float
) -> dict[Finding, str]:
    """The problems of an R-hat above the limit, and of too small an ESS."""
    findings = {}
    high_rhat = [f"{value:.3f} for {name}" for name, value in rhat.items() if value > limit]
    if high_rhat:
        findings[Finding.CHAINS_DIFFER] = (
            f"The chains differ: R-hat is {', '.join(high_rhat)}, above the limit of {limit:.3f}. "
            "Use a longer warmup and more draws; if it stays high, fewer topics or larger priors."
        )
    # The ESS is rounded down, so that 399.7 is not reported as "400, under 400".
    low_ess = [
        f"{np.floor(value):.0f} for {name}" for name, value in ess.items() if value < MIN_ESS
    ]
    if low_ess:
        findings[Finding.LOW_ESS] = (
            f"The effective sample size (ESS) is {', '.join(low_ess)}, under {MIN_ESS}. "
            "Take more draws."
        )
    return findings
