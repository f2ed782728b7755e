"""Figures of a check and of a calibration test."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import stats

from inference.diagnostics.agreement import Comparison
from ppl_models.display.style import BLUE, GRAY, ORANGE, RED, Lettering, new_figure, tidy

RANK_BINS = 10

Trials = Mapping[str, tuple[Mapping[str, float], float]]  # each one's scores, and its limit


def _trials(axes: Axes, trials: Trials) -> None:
    """A row of dots for each trial. The scale is linear up to the limits, then logarithmic."""
    rng, most = np.random.default_rng(0), max(limit for _, limit in trials.values())
    finite = [abs(x) for scores, _ in trials.values() for x in scores.values() if np.isfinite(x)]
    edge = 2 * max([most, *finite])
    for row, (scores, limit) in enumerate(trials.values()):
        x = np.minimum(np.abs(list(scores.values())), edge)
        colors = np.where(x > limit, RED, BLUE)
        axes.scatter(x, row + rng.uniform(-0.2, 0.1, len(x)), 12, colors, alpha=0.7, linewidths=0)
        axes.plot([limit] * 2, [row - 0.45, row + 0.15], color="black", linestyle="--", linewidth=1)
        if x.max() > limit:
            worst = list(scores)[x.argmax()]
            axes.text(edge, row + 0.18, worst, color=RED, fontsize=8, ha="right", va="top")
    axes.set_xscale("symlog", linthresh=most, linscale=2)
    ticks = [tick for tick in (0, 1, 2, 3, 4, 5, 10, 30, 100, 300, 1000) if tick <= edge]
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_yticks(range(len(trials)), list(trials))
    axes.set(xlim=(0, 1.1 * edge), ylim=(len(trials) - 0.4, -0.6))
    tidy(axes, xlabel="size of each test's score, in standard errors (dashed: the limit)")
    axes.set_title("The sweep at full size", fontsize=11)


def _overlay(axes: Axes, samples: Iterable[np.ndarray], names: tuple[str, str]) -> None:
    finite = [x[np.isfinite(x)] for x in samples]
    bins = list(np.histogram_bin_edges(np.concatenate(finite), 25 if finite[0].size > 500 else 12))
    axes.hist(finite[0], bins, density=True, color=BLUE, alpha=0.4, label=names[0])
    axes.hist(finite[1], bins, density=True, histtype="step", color=RED, lw=1.5, label=names[1])
    axes.xaxis.set_major_locator(MaxNLocator(4))


def agreement(
    paths: tuple[str, str],
    comparison: Comparison,
    draws: Mapping[str, tuple[xr.DataArray, xr.DataArray]],
    trials: Trials,
) -> Figure:
    """Both paths' draws of each variable's worst entry, every entry's difference, the trials."""
    names, heights = list(draws), [2.8, 3.0, *[0.9 + 0.42 * len(trials)] * bool(trials)]
    figure = new_figure(max(9.0 if trials else 7.5, 2.3 * len(names)), sum(heights))
    panels: Any = figure.subfigures(len(heights), height_ratios=heights)
    above, below = panels[:2]
    if trials:
        _trials(panels[2].subplots(), trials)
    for axes, name in zip(above.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        cells, (first, second) = comparison.cells[name], draws[name]
        gaps = np.nan_to_num(np.abs(cells.z_mean)) + (cells.sd_a > 0)
        at = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
        entry = [first[dim].values[i] for dim, i in zip(first.dims[2:], at, strict=True)]
        letter = Lettering(entry)
        _overlay(axes, [x[(..., *at)].values.ravel() for x in (first, second)], paths)
        axes.set_xlabel("\n".join([name, ", ".join(letter(x, 12) for x in entry)]), **letter.style)
        tidy(axes, ylabel="density" if name == names[0] else "")
    above.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    above.suptitle("The entry of each variable whose means differ most", fontsize=11)

    axes, limit, rng = below.subplots(), comparison.threshold, np.random.default_rng(0)
    for kind, offset, marker, color in (("mean", -0.17, "o", BLUE), ("sd", 0.17, "^", ORANGE)):
        scores = [getattr(comparison.cells[name], f"z_{kind}").ravel() for name in names]
        x = np.repeat(np.arange(len(names)), [len(z) for z in scores]) + offset
        y = np.nan_to_num(np.concatenate(scores), nan=np.nan, posinf=3 * limit)
        label = "means" if kind == "mean" else "spreads"
        axes.plot(x + rng.uniform(-0.1, 0.1, len(x)), y, marker, ms=4, color=color, label=label)
    axes.axhline(limit, color="black", linestyle="--", linewidth=1, label="threshold")
    axes.axhline(-limit, color="black", linestyle="--", linewidth=1)
    axes.set_xticks(range(len(names)), names)
    axes.set_xlim(-0.5, len(names) - 0.5)
    difference = " minus ".join(paths)
    tidy(axes, xlabel="variable", ylabel=f"{difference},\nin Monte Carlo standard errors")
    below.legend(loc="outside right center", frameon=False)
    return figure


def calibration(quantities: Mapping[str, np.ndarray], differing: Collection[str]) -> Figure:
    """For SBC, histograms of the truth's rank; for Geweke, each quantity before and after."""
    columns = min(len(quantities), 4)
    rows = math.ceil(len(quantities) / columns)
    figure = new_figure(2.6 * columns, 2.1 * rows + 0.5)
    for i, (name, values) in enumerate(quantities.items()):
        axes = figure.add_subplot(rows, columns, i + 1)
        if values.ndim == 2:
            _overlay(axes, values, ("drawn from the story", "after the sampler's steps"))
            tidy(axes, xlabel="value", ylabel="density")
        else:
            band = stats.binom.ppf([0.005, 0.995], len(values), 1 / RANK_BINS)
            axes.axhspan(*band, color=GRAY, alpha=0.2, label="99% range of a bar, if calibrated")
            axes.hist(values, RANK_BINS, range=(0, 1), color=BLUE, edgecolor="white")
            tidy(axes, xlabel="rank of the truth", ylabel="simulations")
        differs = name in differing
        axes.set_title(name + ": differs" * differs, fontsize=10, color=RED if differs else "black")
    keys = axes.get_legend_handles_labels()
    figure.legend(*keys, loc="outside lower center", ncols=2, frameon=False)
    return figure
