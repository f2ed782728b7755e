"""The outcome of a check: a verdict, its reasons, and the evidence."""

import dataclasses
import os
import textwrap
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from inference.diagnostics.agreement import Comparison
from ppl_models.display import pages

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ppl_models.checking.identities import Identity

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


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """What `check` and `agreement` return. `settings` has all that is needed to run it again."""

    title: str
    settings: dict[str, Any]
    _identities: list["Identity"]
    _posteriors: Posteriors

    _legend = (
        "An identity is two calculations that must be equal, so its gap may only be rounding. A "
        "posterior row compares two sets of draws, and its gap is in Monte Carlo standard errors. "
        "r_hat near 1 and ess (effective draws) over 400 show that both ran long enough to tell."
    )

    @property
    def verdict(self) -> str:
        """One of "agree", "disagree" and "inconclusive"."""
        if not all(identity.holds for identity in self._identities):
            return "disagree"
        return self._posteriors.comparison.verdict

    @property
    def reasons(self) -> list[str]:
        """Why, in sentences. For "inconclusive" they say what to change."""
        reasons = [
            f"It is not true that {x.claim}: off by {x.gap:.3g}; rounding allows {x.limit:.1g}."
            for x in self._identities
            if not x.holds
        ]
        if self._identities and not reasons:
            reasons = [f"All {len(self._identities)} identities hold, to rounding."]
        return reasons + self._posteriors.comparison.reasons

    @property
    def table(self) -> pd.DataFrame:
        """A row for each identity and variable: the largest gap between the paths, and its limit.

        A variable's gap is in Monte Carlo standard errors. R-hat and ESS are the worse path's.
        """
        rows = {
            x.name: ("identity", x.gap, x.limit, np.nan, np.nan, "ok" if x.holds else "differs")
            for x in self._identities
        }
        comparison = self._posteriors.comparison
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

    @property
    def _remarks(self) -> list[str]:
        """What was changed or left out on the way to the verdict."""
        remarks = list(self.settings.get("notes", []))
        if changes := self.settings.get("changes"):
            remarks.append(f"{REDUCED_CAVEAT} Reduced for NUTS: {'; '.join(changes)}.")
        if skipped := self._posteriors.skipped:
            listed = "; ".join(f"{name} ({why})" for name, why in skipped.items())
            remarks.append(f"Not compared: {listed}.")
        return remarks

    def plot(self) -> "Figure":
        """The two paths overlaid, and their differences against the threshold."""
        from ppl_models.display import verdict_plots  # Matplotlib is slow to import

        return verdict_plots.agreement(self._posteriors)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page: the reasons, the plot, and the settings to repeat it."""
        pages.write_verdicts(path, [self])

    def _repr_html_(self) -> str:
        return pages.fragment(pages.verdict_blocks(self))

    def __repr__(self) -> str:
        formats = {"gap": "{:.2g}", "limit": "{:.2g}", "r_hat": "{:.3f}", "ess": "{:,.0f}"}
        shown = self.table
        for column, form in formats.items():
            shown[column] = ["" if np.isnan(x) else form.format(x) for x in shown[column]]
        return printed(self.title, self.verdict, shown, self.reasons + self._remarks)


def printed(title: str, verdict: str, table: pd.DataFrame, sentences: list[str]) -> str:
    """A verdict for the terminal."""
    wrapped = [textwrap.fill(sentence, 96, subsequent_indent="  ") for sentence in sentences]
    body = "\n".join([table.rename_axis(None).to_string(), "", *wrapped])
    return f"{title}: {verdict}\n\n{textwrap.indent(body, '  ')}"
