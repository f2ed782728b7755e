"""Where the verdict of a check is decided, with its reasons and its evidence."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from inference.diagnostics.agreement import Comparison
from ppl_models.checking.identities import Identity
from ppl_models.display.pages import Report, printed
from ppl_models.posterior.posterior import Settings

if TYPE_CHECKING:  # slow to import
    from matplotlib.figure import Figure

REDUCED_CAVEAT = (
    "The posteriors were compared on a reduced problem. That checks the samplers, not whether a "
    "fit of your own has converged."
)


class Posteriors(NamedTuple):
    """Two sets of draws, side by side."""

    names: tuple[str, str]
    comparison: Comparison
    draws: dict[str, tuple[xr.DataArray, xr.DataArray]]
    skipped: dict[str, str]


class Verdict(Report):
    """What `check` and `agreement` return."""

    legend = (
        "An identity is two calculations that must be equal, so its gap may only be rounding. A "
        "posterior row compares two sets of draws, and its gap is in Monte Carlo standard errors. "
        "r_hat near 1 and ess (effective draws) over 400 show that both ran long enough to tell."
    )

    def __init__(
        self, title: str, settings: Settings, identities: list[Identity], posteriors: Posteriors
    ) -> None:
        self.title, self.settings, self._posteriors = title, settings, posteriors
        all_hold = all(identity.holds for identity in identities)
        self.verdict = posteriors.comparison.verdict if all_hold else "disagree"
        self.table = _table(identities, posteriors.comparison)
        reasons = [
            f"It is not true that {x.claim}: off by {x.gap:.3g}; rounding allows {x.limit:.1g}."
            for x in identities
            if not x.holds
        ]
        if identities and not reasons:
            reasons = [f"All {len(identities)} identities hold, to rounding."]
        self.reasons = reasons + posteriors.comparison.reasons
        self.remarks = list(settings.get("notes", []))
        if changes := settings.get("changes"):
            self.remarks.append(f"{REDUCED_CAVEAT} Reduced for NUTS: {'; '.join(changes)}.")
        if skipped := posteriors.skipped:
            listed = "; ".join(f"{name} ({why})" for name, why in skipped.items())
            self.remarks.append(f"Not compared: {listed}.")

    def plot(self) -> "Figure":
        """The two paths overlaid, and their differences against the threshold."""
        from ppl_models.display import verdict_plots

        return verdict_plots.agreement(*self._posteriors[:3])

    def __repr__(self) -> str:
        formats = {"gap": "{:.2g}", "limit": "{:.2g}", "r_hat": "{:.3f}", "ess": "{:,.0f}"}
        shown = self.table.copy()
        for column, form in formats.items():
            shown[column] = ["" if np.isnan(x) else form.format(x) for x in shown[column]]
        return printed(self, shown)


def _table(identities: list[Identity], comparison: Comparison) -> pd.DataFrame:
    """A row for each identity and variable: the largest gap between the paths, and its limit.

    A variable's gap is in Monte Carlo standard errors. R-hat and ESS are the worse path's.
    """
    rows = {
        x.name: ("identity", x.gap, x.limit, np.nan, np.nan, "ok" if x.holds else "differs")
        for x in identities
    }
    a, b = comparison.convergence
    for name, cells in comparison.cells.items():
        gap = np.fmax.reduce(np.abs([cells.z_mean, cells.z_sd]), axis=None)
        result = "ok" if gap <= comparison.threshold else "differs"
        rhat, ess = np.fmax(a.rhat[name], b.rhat[name]), np.fmin(a.ess[name], b.ess[name])
        unsure = comparison.verdict == "inconclusive"
        rows[name] = (
            "posterior",
            gap,
            comparison.threshold,
            rhat,
            ess,
            "unsure" if unsure else result,
        )
    columns = ["part", "gap", "limit", "r_hat", "ess", "result"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("check")
