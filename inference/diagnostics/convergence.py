"""Whether the chains of one sampler can be trusted, and what to change if not."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from inference.diagnostics import arviz_compat

MIN_ESS = 400
MIN_DRAWS = 20  # per chain; with fewer, R-hat and ESS are themselves noise

_FALSE_ALARM = 0.005  # the chance that healthy chains pass the R-hat limit in some cell
_ROUNDING = 1e-14


class Finding(enum.Enum):
    """What can be wrong with chains. Code decides by these, never by a sentence's wording."""

    ONE_CHAIN, FEW_DRAWS, NOT_FINITE, FROZEN, DIVERGED, CHAINS_DIFFER, LOW_ESS = range(7)


@dataclass(frozen=True)
class Convergence:
    """Each variable's worst R-hat and least bulk or tail ESS: NaN if no cell could be measured."""

    rhat: dict[str, float]
    ess: dict[str, float]
    rhat_limit: float
    divergences: int
    findings: dict[Finding, str]

    @property
    def problems(self) -> list[str]:
        return list(self.findings.values())

    @property
    def ok(self) -> bool:
        return not self.problems


def as_cells(draws: np.ndarray) -> np.ndarray:
    """(chain, draw, ...) as (chain, draw, cell), in float64."""
    array = np.asarray(draws, float)
    if array.ndim < 2:
        raise ValueError(f"Draws must be (chain, draw, ...), not of shape {array.shape}.")
    return array.reshape(*array.shape[:2], int(np.prod(array.shape[2:])))


def is_still(cells: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """Whether values differ along the axis by no more than rounding."""
    high, low = cells.max(axis, initial=-np.inf), cells.min(axis, initial=np.inf)
    with np.errstate(invalid="ignore"):
        return np.isfinite(high - low) & (high - low <= _ROUNDING * np.abs(high))


def rhat_limit(n_cells: int, n_chains: int, ess: float) -> float:
    """The R-hat that the worst of so many healthy cells seldom reaches, from 1.01 to 1.1.

    With m half-chains, R-hat squared is at most about 1 + (m / ESS) * chi2(m - 1) / (m - 1).
    Each cell is tested twice, for its location and for its spread.
    """
    halves = 2 * n_chains
    worst = chdtri(halves - 1, _FALSE_ALARM / (2 * max(n_cells, 1))) / (halves - 1)
    return float(np.clip(np.sqrt(1 + halves / max(ess, MIN_ESS) * worst), 1.01, 1.1))


def convergence(
    draws: Mapping[str, np.ndarray],
    *,
    diverging: np.ndarray | None = None,
    constant: Mapping[str, np.ndarray] | None = None,
) -> Convergence:
    """Judge draws of shape (chain, draw, ...).

    `constant` masks the cells that are constant by construction. They are left out; any other cell
    that does not move within a chain means that the chain is frozen.
    """
    sizes = {np.shape(values)[:2] for values in draws.values()}
    if len(sizes) != 1:
        raise ValueError("Give one or more variables, with the same numbers of chains and draws.")
    rhat, ess = dict.fromkeys(draws, np.nan), dict.fromkeys(draws, np.nan)
    not_finite, frozen, n_cells = [], [], 0
    for name, values in draws.items():
        cells = as_cells(values)
        n_chains, n_draws, _ = cells.shape
        finite = np.isfinite(cells).all((0, 1))
        if not finite.all():
            not_finite.append(name)
        if n_draws < MIN_DRAWS:
            continue
        free = ~np.broadcast_to(np.asarray((constant or {}).get(name, 0), bool), values.shape[2:])
        stuck = free.ravel() & is_still(cells, 1).any(0)
        if stuck.any():
            frozen.append(name)
        cells = cells[..., free.ravel() & finite & ~stuck]
        if cells.size:
            n_cells += cells.shape[-1]
            ess[name] = float(
                np.fmin(arviz_compat.ess(cells, "bulk"), arviz_compat.ess(cells, "tail")).min()
            )
            if n_chains > 1:
                rhat[name] = float(np.fmax.reduce(arviz_compat.rhat(cells)))

    least_ess = min((x for x in ess.values() if not np.isnan(x)), default=0.0)
    limit = rhat_limit(n_cells, max(n_chains, 1), least_ess)
    divergences = 0 if diverging is None else int(np.sum(diverging))
    found = {}
    if n_chains < 2:
        found[Finding.ONE_CHAIN] = "One chain cannot show convergence. Run 4 chains."
    if n_draws < MIN_DRAWS:
        found[Finding.FEW_DRAWS] = (
            f"{n_draws} draws a chain are too few to judge. Take several hundred."
        )
    if not_finite:
        found[Finding.NOT_FINITE] = (
            f"Some draws of {', '.join(not_finite)} are NaN or infinite. "
            "Raise very small priors, and look for a fault in the sampler."
        )
    if frozen:
        found[Finding.FROZEN] = (
            f"A chain is frozen: part of {', '.join(frozen)} never moves. "
            "Raise the priors or use shorter documents, and check that the sampler updates it."
        )
    if divergences:
        found[Finding.DIVERGED] = (
            f"NUTS had {divergences} divergence{'s' * (divergences > 1)}, which can bias the "
            "draws. Raise the priors towards 1, or use a longer warmup."
        )
    if high := {name: x for name, x in rhat.items() if x > limit}:
        found[Finding.CHAINS_DIFFER] = (
            f"The chains differ: R-hat is {_listed(high, '.3f')}, above the limit of {limit:.3f}. "
            "Use a longer warmup and more draws; if it stays high, fewer topics or larger priors."
        )
    if low := {name: np.floor(x) for name, x in ess.items() if x < MIN_ESS}:
        found[Finding.LOW_ESS] = (
            f"The effective sample size (ESS) is {_listed(low, '.0f')}, under {MIN_ESS}. "
            "Take more draws."
        )
    return Convergence(rhat, ess, limit, divergences, found)


def _listed(values: Mapping[str, float], form: str) -> str:
    return ", ".join(f"{value:{form}} for {name}" for name, value in values.items())
