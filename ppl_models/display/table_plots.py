"""Figures of the analyst's tables."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ppl_models.display.fit_plots import chosen_topics
from ppl_models.display.style import BLUE, GRAY, ORANGE, Lettering, new_figure, tidy
from ppl_models.posterior import recurrence, tables
from ppl_models.posterior.posterior import Posterior

MOST_TOPICS, MOST_GROUPS = 24, 25  # in one figure


def _positions(groups: pd.Index) -> pd.Index | None:
    """Where numbers or dates lie along an axis. Names have no order."""
    if isinstance(groups, pd.PeriodIndex):
        return groups.to_timestamp()
    if isinstance(groups, pd.IntervalIndex):
        return pd.RangeIndex(len(groups))  # by their middles, a long tail would crowd the rest
    return groups if groups.dtype.kind in "iuf" else None


def _curve(axes: Axes, rows: pd.DataFrame, at: pd.Index, color: str) -> None:
    axes.fill_between(at, rows["low"], rows["high"], color=color, alpha=0.25, linewidth=0)
    axes.plot(at, rows["share"], "o-", color=color, markersize=3)
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if isinstance(rows["group"].iloc[0], pd.Period | pd.Interval):
        shown = np.unique(np.linspace(0, len(at) - 1, 3).astype(int))
        axes.set_xticks(at[shown], [str(x).partition("/")[0] for x in rows["group"].iloc[shown]])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=at.dtype.kind != "f"))


def _dots(axes: Axes, rows: pd.DataFrame, letter: Lettering, color: str) -> None:
    at = np.arange(len(rows))
    axes.hlines(at, rows["low"], rows["high"], color=color, alpha=0.4, linewidth=4)
    axes.plot(rows["share"], at, "o", color=color, markersize=4)
    axes.set_yticks(at, list(map(letter, rows["group"])), **letter.style)
    axes.set(xlim=(0, None), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def by_group(posterior: Posterior, table: pd.DataFrame, chosen: object) -> Figure:
    """A panel a topic: a curve over numbers or dates, or a dot for each of the largest groups."""
    topics, by = tables.topics(posterior), str(table.attrs["by"] or "group")
    numbers, each = chosen_topics(posterior, chosen, MOST_TOPICS), len(table) // len(topics)
    at, kept = _positions(pd.Index(table["group"][:each])), np.arange(each)
    if at is None:
        kept = np.sort(
            np.argsort(-table["documents"].to_numpy()[:each], kind="stable")[:MOST_GROUPS]
        )
    letter = Lettering([by, *topics["name"], *table["group"].iloc[kept]])
    columns = min(len(numbers), 4)
    lines, height = math.ceil(len(numbers) / columns), 0.17 * len(kept) + 0.9 if at is None else 2
    figure = new_figure(max(2.6 * columns + 1.2, 6.5), height * lines + 0.7)
    for i, k in enumerate(numbers):
        axes, rows = figure.add_subplot(lines, columns, i + 1), table.iloc[k * each + kept]
        status = topics["status"][k]
        color = BLUE if status == recurrence.RELIABLE else GRAY
        if at is None:
            _dots(axes, rows, letter, color)
            axes.tick_params(labelleft=i % columns == 0)
        else:
            _curve(axes, rows, at, color)
        title = f"{k}: {letter(topics['name'][k], 28)}\n{status}"
        axes.set_title(title, fontsize=9, **letter.style)
        axes.tick_params(labelsize=8)
        tidy(axes)
    title = f"Mean share of a document by {letter(by)}, with 90% intervals"
    title += f"; the {len(kept)} largest of {each:,} groups" * (len(kept) < each)
    if chosen is None and len(numbers) < len(topics):
        title += f"; the first {len(numbers)} of {len(topics)} topics"
    figure.suptitle(title, fontsize=11, wrap=False, **letter.style)
    return figure


def choice(table: pd.DataFrame, best: int) -> Figure:
    figure = new_figure(9.5, 3)
    titles = {
        "perplexity": "held-out perplexity (lower is better)",
        "coherence": "mean coherence (NPMI)",
        "reliable": "reliable topics",
    }
    for axes, (column, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        axes.plot(table[column], "o-", color=BLUE)
        axes.axvline(best, color=ORANGE, linestyle=":")
        axes.set_xticks(table.index)
        axes.set_title(title, fontsize=10)
        tidy(axes, xlabel="topics")
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    figure.suptitle(f"The choice is {best} topics (dotted)", fontsize=11)
    return figure
