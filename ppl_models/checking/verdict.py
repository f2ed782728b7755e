"""The verdict of a check: how it is decided, and the reasons and the table that support it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from inference.diagnostics.agreement import Comparison
from ppl_models.checking.identities import Identity
from ppl_models.checking.trials import Part, Trial
from ppl_models.display.pages import Report, printed
from ppl_models.posterior.posterior import Settings

if TYPE_CHECKING:  # Matplotlib is slow to import.
    from matplotlib.figure import Figure

REDUCED_CAVEAT = (
    "The posteriors were compared on a reduced problem. That checks the samplers, not whether a "
    "fit of your own has converged."
)
COLUMN_FORMATS = {"gap": "{:.3g}", "limit": "{:.2g}", "r_hat": "{:.3f}", "ess": "{:,.0f}"}


class Posteriors(NamedTuple):
    """Two sets of draws, and their comparison."""

    names: tuple[str, str]  # What the two sides are called, such as "Gibbs" and "NUTS".
    comparison: Comparison
    draws: dict[str, tuple[xr.DataArray, xr.DataArray]]  # Both sides of each compared variable.
    skipped: dict[str, str]  # Each variable that was not compared, and why.


class Verdict(Report):
    """The result of `check` or `agreement`.

    Printing it shows the verdict, the table and the reasons. It also displays in Jupyter.

    Attributes
    ----------
    verdict : {"agree", "disagree", "inconclusive"}
        It is "disagree" if an identity, the replay or the twins found a fault, or if both samplers
        converged and their posteriors differ. Otherwise it is "inconclusive" if a sampler has not
        converged, and "agree" if both have.
    reasons : list of str
        Sentences that explain the verdict, with any faults first. If it is "inconclusive", they
        say what to change.
    remarks : list of str
        Sentences on what was changed or left out, and on tests that had little power.
    table : pandas.DataFrame
        A row for each identity, for each site in the replay and the twins, and for each variable
        of the posteriors. Its columns are:

        - ``part``: "identity", "replay", "twins" or "posterior".
        - ``gap``: the largest difference that was found. It is an absolute difference for an
          identity, and is otherwise in standard errors.
        - ``limit``: the largest gap that is allowed.
        - ``r_hat`` and ``ess``: R-hat and the effective sample size, each for the sampler in which
          it is worse. Only the rows of the posteriors have them.
        - ``result``: "ok", "differs", "no power" if too few draws were in doubt to show a fault,
          or "unsure" if a sampler has not converged.

    settings : dict
        How the test was run. Its entry "skipped" gives the reason for each variable that was not
        compared. After `check`, "changes" lists how the problem was reduced for NUTS.
    title : str
        A line that says what was tested.
    """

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
        self.title = title
        self.settings = settings
        self._posteriors = posteriors
        self._parts = parts
        comparison = posteriors.comparison

        faults = _faults(identities, parts)
        self.verdict = "disagree" if faults else comparison.verdict
        also_tested = _what_was_tested(identities, parts, settings)
        # Whatever went wrong is said first.
        if comparison.verdict == "agree":
            self.reasons = faults + also_tested + comparison.reasons
        else:
            self.reasons = faults + comparison.reasons + also_tested
        self.remarks = _remarks(parts, settings, posteriors.skipped)
        self.table = _table(identities, parts, comparison)

    def plot(self) -> "Figure":
        """Plot the evidence for the verdict.

        The top row overlays the two samplers' draws of the entry of each variable whose means
        differ most. Below it are the differences of all entries, against their limit. If the replay
        or the twins were run, a last panel has the score of each of their tests.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure with these panels.
        """
        from ppl_models.display import verdict_plots

        trials = {
            _row_name(part, trial): (trial.scores, trial.limit)
            for part in self._parts
            for trial in part.trials
        }
        names, comparison, draws, _ = self._posteriors
        return verdict_plots.agreement(names, comparison, draws, trials)

    def __repr__(self) -> str:
        shown = self.table.copy()
        for column, template in COLUMN_FORMATS.items():
            shown[column] = ["" if np.isnan(x) else template.format(x) for x in shown[column]]
        return printed(self, shown)


def _faults(identities: list[Identity], parts: Sequence[Part]) -> list[str]:
    """A message for each identity that does not hold, and for each trial that found a fault."""
    faults = []
    for identity in identities:
        if identity.holds:
            continue
        message = (
            f"It is not true that {identity.claim}: off by {identity.gap:.3g}; "
            f"rounding allows {identity.limit:.1g}."
        )
        faults.append(f"{message} {identity.hint}" if identity.hint else message)
    for part in parts:
        faults += [trial.fault for trial in part.trials if trial.fault]
    return faults


def _what_was_tested(
    identities: list[Identity], parts: Sequence[Part], settings: Settings
) -> list[str]:
    """A sentence on the identities if they all hold, and the summary of each part that was run."""
    sentences = []
    if identities and all(identity.holds for identity in identities):
        sentences.append(
            f"All {len(identities)} identities hold, to rounding, with {settings['size']}."
        )
    return sentences + [part.summary for part in parts if part.trials]


def _remarks(parts: Sequence[Part], settings: Settings, skipped: dict[str, str]) -> list[str]:
    """Sentences on what had little power, what was not run, and what was changed or left out."""
    remarks = []
    for part in parts:
        remarks += [trial.low_power for trial in part.trials if trial.low_power]
    remarks += [part.summary for part in parts if not part.trials]
    remarks += settings.get("notes", [])
    if changes := settings.get("changes"):
        remarks.append(f"{REDUCED_CAVEAT} Reduced for NUTS: {'; '.join(changes)}.")
    if skipped:
        listed = "; ".join(f"{name} ({reason})" for name, reason in skipped.items())
        remarks.append(f"Not compared: {listed}.")
    return remarks


class _Row(NamedTuple):
    """One row of the table that `Verdict` describes."""

    part: str
    gap: float
    limit: float
    r_hat: float
    ess: float
    result: str


def _table(
    identities: list[Identity], parts: Sequence[Part], comparison: Comparison
) -> pd.DataFrame:
    """A row for each identity, for each trial and for each variable of the posteriors."""
    rows = {}
    for identity in identities:
        result = "ok" if identity.holds else "differs"
        rows[identity.name] = _Row("identity", identity.gap, identity.limit, np.nan, np.nan, result)
    for part in parts:
        for trial in part.trials:
            rows[_row_name(part, trial)] = _trial_row(part, trial)
    for name in comparison.cells:
        rows[name] = _variable_row(comparison, name)
    return pd.DataFrame.from_dict(rows, "index", columns=list(_Row._fields)).rename_axis("check")


def _row_name(part: Part, trial: Trial) -> str:
    """The name of a trial in the table and the plot, such as "replay of z"."""
    return f"{part.name} of {trial.name}"


def _trial_row(part: Part, trial: Trial) -> _Row:
    """The row of one site in the replay or the twins."""
    if trial.fault:
        result = "differs"
    elif trial.low_power:
        result = "no power"
    else:
        result = "ok"
    return _Row(part.name, trial.gap, trial.limit, np.nan, np.nan, result)


def _variable_row(comparison: Comparison, name: str) -> _Row:
    """The row of one variable of the posteriors. Values that are NaN give way to the others."""
    cells = comparison.cells[name]
    gap = np.fmax.reduce(np.abs([cells.z_mean, cells.z_sd]), axis=None)
    first, second = comparison.convergence
    r_hat = np.fmax(first.rhat[name], second.rhat[name])
    ess = np.fmin(first.ess[name], second.ess[name])
    if comparison.verdict == "inconclusive":
        result = "unsure"
    elif gap <= comparison.threshold:
        result = "ok"
    else:
        result = "differs"
    return _Row("posterior", gap, comparison.threshold, r_hat, ess, result)
