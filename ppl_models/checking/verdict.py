"""Where the verdict of a check is decided, with its reasons and its evidence."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from inference.diagnostics.agreement import Comparison
from ppl_models.checking.identities import Identity
from ppl_models.checking.trials import Part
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
        "An identity is two calculations that must be equal, so its gap may only be rounding. The "
        "replay holds each draw of real sweeps to its exact conditional, the twins are sweeps from "
        "the truth of simulated corpora, and a posterior row compares Gibbs with NUTS: their gaps "
        "are in standard errors. r_hat near 1 and ess (effective draws) over 400 show that both "
        "ran long enough to tell."
    )

    def __init__(
        self,
        title: str,
        settings: Settings,
        identities: list[Identity],
        posteriors: Posteriors,
        parts: Sequence[Part] = (),
    ) -> None:
        self.title, self.settings = title, settings
        self._posteriors, self._parts = posteriors, parts
        trials = [trial for part in parts for trial in part.trials]
        faults = [
            f"It is not true that {x.claim}: off by {x.gap:.3g}; rounding allows {x.limit:.1g}."
            + x.hint
            for x in identities
            if not x.holds
        ]
        held = []
        if identities and not faults:
            held = [f"All {len(identities)} identities hold, to rounding, with {settings['size']}."]
        faults += [trial.fault for trial in trials if trial.fault]
        self.verdict = "disagree" if faults else posteriors.comparison.verdict
        self.table = _table(identities, parts, posteriors.comparison)
        tested = held + [part.account for part in parts if part.trials]
        compared = posteriors.comparison.reasons
        passed = posteriors.comparison.verdict == "agree"
        self.reasons = faults + (tested + compared if passed else compared + tested)
        self.remarks = [trial.powerless for trial in trials if trial.powerless]
        self.remarks += [part.account for part in parts if not part.trials]
        self.remarks += settings.get("notes", [])
        if changes := settings.get("changes"):
            self.remarks.append(f"{REDUCED_CAVEAT} Reduced for NUTS: {'; '.join(changes)}.")
        if skipped := posteriors.skipped:
            listed = "; ".join(f"{name} ({why})" for name, why in skipped.items())
            self.remarks.append(f"Not compared: {listed}.")

    def plot(self) -> "Figure":
        """The two paths overlaid, and every test's score against its limit."""
        from ppl_models.display import verdict_plots

        trials = {
            f"{part.name} of {trial.name}": (trial.scores, trial.limit)
            for part in self._parts
            for trial in part.trials
        }
        return verdict_plots.agreement(*self._posteriors[:3], trials)

    def __repr__(self) -> str:
        formats = {"gap": "{:.3g}", "limit": "{:.2g}", "r_hat": "{:.3f}", "ess": "{:,.0f}"}
        shown = self.table.copy()
        for column, form in formats.items():
            shown[column] = ["" if np.isnan(x) else form.format(x) for x in shown[column]]
        return printed(self, shown)


def _table(
    identities: list[Identity], parts: Sequence[Part], comparison: Comparison
) -> pd.DataFrame:
    """A row for each identity, trial and variable: the largest gap, and its limit.

    A variable's gap is in Monte Carlo standard errors. R-hat and ESS are the worse path's.
    """
    rows = {
        x.name: ("identity", x.gap, x.limit, np.nan, np.nan, "ok" if x.holds else "differs")
        for x in identities
    }
    for part in parts:
        for trial in part.trials:
            result = "differs" if trial.fault else "no power" if trial.powerless else "ok"
            row = part.name, trial.gap, trial.limit, np.nan, np.nan, result
            rows[f"{part.name} of {trial.name}"] = row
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
