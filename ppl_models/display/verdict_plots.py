"""Figures of the evidence for a verdict, from a check or from a calibration test."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy  # which loads `scipy.stats`, a slow import, only when that is used
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from inference.diagnostics.agreement import Comparison
from ppl_models.display.style import BLUE, GRAY, ORANGE, RED, Lettering, new_figure, tidy

# The number of bars in a histogram of ranks.
RANK_BINS = 10

# For each trial of a sweep, by name: the scores of its tests, and the limit that they must keep to.
Trials = Mapping[str, tuple[Mapping[str, float], float]]

# For each variable, by name: its draws by the first method and by the second.
PairedDraws = Mapping[str, tuple[xr.DataArray, xr.DataArray]]


def agreement(
    paths: tuple[str, str], comparison: Comparison, draws: PairedDraws, trials: Trials
) -> Figure:
    """The evidence on whether two methods agree. `paths` are their names.

    From the top, the figure shows both methods' draws of each variable's worst entry, the
    differences in all the entries, and the trials' scores if there are any.
    """
    heights = [2.8, 3.0]
    min_width = 7.5
    if trials:
        heights.append(0.9 + 0.42 * len(trials))
        min_width = 9.0
    figure = new_figure(max(min_width, 2.3 * len(draws)), sum(heights))
    rows: Any = figure.subfigures(len(heights), height_ratios=heights)
    if trials:
        _draw_trials(rows[2].subplots(), trials)
    _draw_worst_entries(rows[0], paths, comparison, draws)
    _draw_differences(rows[1], paths, comparison, list(draws))
    return figure


def _draw_worst_entries(
    row: SubFigure, paths: tuple[str, str], comparison: Comparison, draws: PairedDraws
) -> None:
    """Draw a panel for each variable: both methods' draws of the entry whose means differ most."""
    panels = row.subplots(1, len(draws), squeeze=False)[0]
    for axes, (name, (first, second)) in zip(panels, draws.items(), strict=True):
        cells = comparison.cells[name]
        # An entry that varies gets a head start of 1, since a constant one has no histogram.
        gaps = np.nan_to_num(np.abs(cells.z_mean)) + (cells.sd_a > 0)
        worst = tuple(int(i) for i in np.unravel_index(gaps.argmax(), gaps.shape))
        entry_dims = first.dims[2:]  # The first two are the chain and the draw.
        coordinates = [first[dim].values[i] for dim, i in zip(entry_dims, worst, strict=True)]
        lettering = Lettering(coordinates)
        samples = [values[(..., *worst)].values.ravel() for values in (first, second)]
        _draw_histograms(axes, samples, paths)
        entry = ", ".join(lettering(coordinate, longest=12) for coordinate in coordinates)
        axes.set_xlabel(f"{name}\n{entry}", **lettering.style)
        tidy(axes, ylabel="density" if axes is panels[0] else "")
    row.legend(*panels[-1].get_legend_handles_labels(), loc="outside right center", frameon=False)
    row.suptitle("The entry of each variable whose means differ most", fontsize=11)


def _draw_differences(
    row: SubFigure, paths: tuple[str, str], comparison: Comparison, names: Sequence[str]
) -> None:
    """Draw a mark for the difference in each entry's mean, and one for that in its spread."""
    axes = row.subplots()
    limit = comparison.threshold
    rng = np.random.default_rng(0)
    cells = [comparison.cells[name] for name in names]
    for label, scores, offset, marker, color in (
        ("means", [variable.z_mean for variable in cells], -0.17, "o", BLUE),
        ("spreads", [variable.z_sd for variable in cells], 0.17, "^", ORANGE),
    ):
        x = np.repeat(np.arange(len(names)), [z.size for z in scores]) + offset
        jitter = rng.uniform(-0.1, 0.1, len(x))
        # An infinite score is drawn well past the limit, and one that is NaN is not drawn.
        y = np.nan_to_num(np.concatenate(scores, axis=None), nan=np.nan, posinf=3 * limit)
        axes.plot(x + jitter, y, marker, markersize=4, color=color, label=label)
    axes.axhline(limit, color="black", linestyle="--", linewidth=1, label="threshold")
    axes.axhline(-limit, color="black", linestyle="--", linewidth=1)
    axes.set_xticks(range(len(names)), names)
    axes.set_xlim(-0.5, len(names) - 0.5)
    difference = " minus ".join(paths)
    tidy(axes, xlabel="variable", ylabel=f"{difference},\nin Monte Carlo standard errors")
    row.legend(loc="outside right center", frameon=False)


def _draw_trials(axes: Axes, trials: Trials) -> None:
    """Draw a row of dots for each trial. The scale is linear up to the limits, then logarithmic."""
    rng = np.random.default_rng(0)
    largest_limit = max(limit for _, limit in trials.values())
    finite_sizes: list[float] = []
    for scores, _ in trials.values():
        finite_sizes += [abs(score) for score in scores.values() if np.isfinite(score)]
    edge = 2 * max([largest_limit, *finite_sizes])  # Infinite scores are drawn here.

    for row, (scores, limit) in enumerate(trials.values()):
        sizes = np.minimum(np.abs(list(scores.values())), edge)
        jitter = rng.uniform(-0.2, 0.1, len(sizes))
        colors = np.where(sizes > limit, RED, BLUE)
        axes.scatter(sizes, row + jitter, s=12, c=colors, alpha=0.7, linewidths=0)
        axes.plot([limit] * 2, [row - 0.45, row + 0.15], color="black", linestyle="--", linewidth=1)
        if sizes.max() > limit:
            worst = list(scores)[sizes.argmax()]
            axes.text(edge, row + 0.18, worst, color=RED, fontsize=8, ha="right", va="top")
    axes.set_xscale("symlog", linthresh=largest_limit, linscale=2)
    ticks = [tick for tick in (0, 1, 2, 3, 4, 5, 10, 30, 100, 300, 1000) if tick <= edge]
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_yticks(range(len(trials)), list(trials))
    axes.set(xlim=(0, 1.1 * edge), ylim=(len(trials) - 0.4, -0.6))
    tidy(axes, xlabel="size of each test's score, in standard errors (dashed: the limit)")
    axes.set_title("The sweep at full size", fontsize=11)


def _draw_histograms(axes: Axes, samples: Iterable[np.ndarray], names: tuple[str, str]) -> None:
    """Draw two samples over the same bins: the first filled, and the second as an outline."""
    first, second = (sample[np.isfinite(sample)] for sample in samples)
    n_bins = 25 if first.size > 500 else 12
    bins = list(np.histogram_bin_edges(np.concatenate([first, second]), n_bins))
    axes.hist(first, bins, density=True, color=BLUE, alpha=0.4, label=names[0])
    axes.hist(second, bins, density=True, histtype="step", color=RED, linewidth=1.5, label=names[1])
    axes.xaxis.set_major_locator(MaxNLocator(4))


def calibration(quantities: Mapping[str, np.ndarray], differing: Collection[str]) -> Figure:
    """A panel for each quantity of a calibration test. Those in `differing` have red titles.

    SBC gives a vector of the truth's ranks, which should be uniform. Geweke's test gives two rows
    of values, from before and after the sampler's steps, which should be distributed alike.
    """
    n_columns = min(len(quantities), 4)
    n_rows = math.ceil(len(quantities) / n_columns)
    figure = new_figure(2.6 * n_columns, 2.1 * n_rows + 0.5)
    for i, (name, values) in enumerate(quantities.items()):
        axes = figure.add_subplot(n_rows, n_columns, i + 1)
        if values.ndim == 2:
            _draw_histograms(axes, values, ("drawn from the story", "after the sampler's steps"))
            tidy(axes, xlabel="value", ylabel="density")
        else:
            _draw_ranks(axes, values)
        if name in differing:
            axes.set_title(f"{name}: differs", fontsize=10, color=RED)
        else:
            axes.set_title(name, fontsize=10, color="black")
    handles, labels = axes.get_legend_handles_labels()  # They are the same in every panel.
    figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False)
    return figure


def _draw_ranks(axes: Axes, ranks: np.ndarray) -> None:
    """Draw a histogram of ranks from 0 to 1, over the band in which uniform ones would stay."""
    low, high = scipy.stats.binom.ppf([0.005, 0.995], len(ranks), 1 / RANK_BINS)
    axes.axhspan(low, high, color=GRAY, alpha=0.2, label="99% range of a bar, if calibrated")
    axes.hist(ranks, RANK_BINS, range=(0, 1), color=BLUE, edgecolor="white")
    tidy(axes, xlabel="rank of the truth", ylabel="simulations")
