"""Figures of the analyst's tables: topic shares by group, and the choice of a number of topics."""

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

# How many topics are drawn if the user does not choose them.
DEFAULT_TOPICS = 24

# Of groups that have names rather than numbers or dates, only this many of the largest are drawn.
MAX_NAMED_GROUPS = 25


def by_group(posterior: Posterior, table: pd.DataFrame, chosen: object) -> Figure:
    """A panel for each topic, with its shares in a table from `tables.by_group`.

    Groups that are numbers or dates make a curve. Groups that are names get a dot each.
    """
    topics = tables.topics(posterior)
    grouping = str(table.attrs["by"] or "group")
    shown_topics = chosen_topics(posterior, chosen, DEFAULT_TOPICS)
    # The table lists the same groups for each topic in turn.
    n_groups = len(table) // len(topics)
    positions = _positions(pd.Index(table["group"][:n_groups]))
    if positions is None:
        largest_first = np.argsort(-table["documents"].to_numpy()[:n_groups], kind="stable")
        shown_groups = np.sort(largest_first[:MAX_NAMED_GROUPS])
        panel_height = 0.17 * len(shown_groups) + 0.9
    else:
        shown_groups = np.arange(n_groups)
        panel_height = 2
    lettering = Lettering([grouping, *topics["name"], *table["group"].iloc[shown_groups]])

    n_columns = min(len(shown_topics), 4)
    n_rows = math.ceil(len(shown_topics) / n_columns)
    figure = new_figure(max(2.6 * n_columns + 1.2, 6.5), panel_height * n_rows + 0.7)
    for i, k in enumerate(shown_topics):
        axes = figure.add_subplot(n_rows, n_columns, i + 1)
        rows = table.iloc[k * n_groups + shown_groups]
        status = topics["status"][k]
        color = BLUE if status == recurrence.RELIABLE else GRAY
        if positions is None:
            _draw_dots(axes, rows, lettering, color)
            axes.tick_params(labelleft=i % n_columns == 0)
        else:
            _draw_curve(axes, rows, positions, color)
        name = lettering(topics["name"][k], longest=28)
        axes.set_title(f"{k}: {name}\n{status}", fontsize=9, **lettering.style)
        axes.tick_params(labelsize=8)
        tidy(axes)

    title = f"Mean share of a document by {lettering(grouping)}, with 90% intervals"
    if len(shown_groups) < n_groups:
        title += f"; the {len(shown_groups)} largest of {n_groups:,} groups"
    if chosen is None and len(shown_topics) < len(topics):
        title += f"; the first {len(shown_topics)} of {len(topics)} topics"
    figure.suptitle(title, fontsize=11, wrap=False, **lettering.style)
    return figure


def _positions(groups: pd.Index) -> pd.Index | None:
    """Where numbers or dates lie along an axis. Names have no order, so they get None."""
    if isinstance(groups, pd.PeriodIndex):
        return groups.to_timestamp()
    if isinstance(groups, pd.IntervalIndex):
        # Bins are spaced evenly. If they stood at their middles, a long tail would crowd the rest.
        return pd.RangeIndex(len(groups))
    is_numeric = groups.dtype.kind in "iuf"
    return groups if is_numeric else None


def _draw_curve(axes: Axes, rows: pd.DataFrame, positions: pd.Index, color: str) -> None:
    """Draw a topic's share over numbers or dates, in a band that shows its interval."""
    axes.fill_between(positions, rows["low"], rows["high"], color=color, alpha=0.25, linewidth=0)
    axes.plot(positions, rows["share"], "o-", color=color, markersize=3)
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if isinstance(rows["group"].iloc[0], pd.Period | pd.Interval):
        # These labels are long, so only the first, middle and last are shown. A week prints as
        # "first day/last day", and is cut to its first day.
        labeled = np.unique(np.linspace(0, len(positions) - 1, 3).astype(int))
        labels = [str(group).partition("/")[0] for group in rows["group"].iloc[labeled]]
        axes.set_xticks(positions[labeled], labels)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=positions.dtype.kind != "f"))


def _draw_dots(axes: Axes, rows: pd.DataFrame, lettering: Lettering, color: str) -> None:
    """Draw a topic's share in each named group, as a dot on a bar that shows its interval."""
    positions = np.arange(len(rows))
    axes.hlines(positions, rows["low"], rows["high"], color=color, alpha=0.4, linewidth=4)
    axes.plot(rows["share"], positions, "o", color=color, markersize=4)
    axes.set_yticks(positions, [lettering(group) for group in rows["group"]], **lettering.style)
    axes.set(xlim=(0, None), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def choice(table: pd.DataFrame, best: int) -> Figure:
    """The three measures of `choose_topics` against the number of topics, with the best marked."""
    figure = new_figure(9.5, 3)
    titles = {
        "perplexity": "held-out perplexity (lower is better)",
        "coherence": "mean coherence (NPMI)",
        "reliable": "reliable topics",
    }
    panels = figure.subplots(1, len(titles))
    for axes, (column, title) in zip(panels, titles.items(), strict=True):
        axes.plot(table[column], "o-", color=BLUE)
        axes.axvline(best, color=ORANGE, linestyle=":")
        axes.set_xticks(table.index)
        axes.set_title(title, fontsize=10)
        tidy(axes, xlabel="topics")
    reliable_panel = panels[-1]
    reliable_panel.set_ylim(bottom=0)
    reliable_panel.yaxis.set_major_locator(MaxNLocator(integer=True))
    figure.suptitle(f"The choice is {best} topics (dotted)", fontsize=11)
    return figure
