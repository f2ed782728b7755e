"""The figure of each topic's share by a column: a curve, points along an axis, or dots."""

import functools
import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ppl_models.data import columns
from ppl_models.display.fit_plots import chosen_topics
from ppl_models.display.style import BLUE, GRAY, Lettering, new_figure, percent, tidy
from ppl_models.posterior import recurrence, tables, trends
from ppl_models.posterior.by_group import Comparison

# How many topics are drawn if the user does not choose them.
DEFAULT_TOPICS = 24

# Of groups that have names rather than numbers or dates, only this many of the largest are drawn.
MAX_NAMED_GROUPS = 25

# Numbers or dates with more distinct values than this are drawn as a smooth curve.
MAX_POINTS = 12

AXIS_PANEL_HEIGHT = 2.1  # in inches, of a panel whose groups lie along an axis

Drawing = Callable[[Axes, int, str], None]  # It draws the topic of this number in this color.


def by_group(comparison: Comparison, bins: object, chosen: object) -> Figure:
    """A panel for each topic, with its share by the compared values."""
    topics = tables.topics(comparison.posterior)
    shown_topics = chosen_topics(comparison.posterior, chosen, DEFAULT_TOPICS)
    values = comparison.values
    grouping = "group" if values.name is None else str(values.name)
    remarks = [f"{percent(comparison.level)} intervals"]
    if comparison.cluster_name is not None:
        remarks[0] += f", clustered by {comparison.cluster_name}"

    draw: Drawing
    labels: list[str] = []  # These stay empty if the groups lie along an axis.
    is_date = columns.kind_of(values) == "date"
    if bins is None and _suits_a_curve(values):
        draw = functools.partial(_draw_trend, trends.trend(comparison), is_date)
        remarks.insert(0, "smoothed")
    else:
        table = comparison.table(bins)
        n_groups = len(table) // len(topics)  # The table lists the same groups for each topic.
        groups = pd.Index(table["group"][:n_groups])
        positions = _positions(groups)
        if positions is not None:
            draw = functools.partial(_draw_points, table, positions)
        else:
            largest_first = np.argsort(-table["documents"].to_numpy()[:n_groups], kind="stable")
            shown_groups = np.sort(largest_first[:MAX_NAMED_GROUPS])
            labels = [_label(group) for group in groups[shown_groups]]
            draw = functools.partial(_draw_dots, table, n_groups, shown_groups)
            if len(shown_groups) < n_groups:
                remarks.append(f"the {len(shown_groups)} largest of {n_groups:,} groups")
    if chosen is None and len(shown_topics) < len(topics):
        remarks.append(f"the first {len(shown_topics)} of {len(topics)} topics")

    lettering = Lettering([grouping, *remarks, *topics["name"], *labels])
    n_columns = min(len(shown_topics), 4)
    n_rows = math.ceil(len(shown_topics) / n_columns)
    panel_height = 0.17 * len(labels) + 1 if labels else AXIS_PANEL_HEIGHT
    figure = new_figure(max(2.6 * n_columns + 1.2, 6.5), panel_height * n_rows + 0.9)
    figure.set_layout_engine(
        "constrained", h_pad=0.08
    )  # This keeps a title clear of the row above.
    for i, k in enumerate(shown_topics):
        axes = figure.add_subplot(n_rows, n_columns, i + 1)
        status = topics["status"][k]
        draw(axes, k, BLUE if status == recurrence.RELIABLE else GRAY)
        if labels:
            texts = [lettering(label, longest=28) for label in labels]
            axes.set_yticks(range(len(labels)), texts, **lettering.style)
            axes.tick_params(labelleft=i % n_columns == 0)
        name = lettering(topics["name"][k], longest=31)
        axes.set_title(f"{k}: {name}\n{status}", fontsize=9, **lettering.style)
        axes.tick_params(labelsize=8)
        tidy(axes)

    axis_names = [lettering(grouping, longest=40), "mean share of a document"]
    x_name, y_name = reversed(axis_names) if labels else axis_names
    figure.supxlabel(x_name, fontsize=10, **lettering.style)
    figure.supylabel(y_name, fontsize=10, **lettering.style)
    title = f"Topic shares by {axis_names[0]}\n{lettering('; '.join(remarks), longest=120)}"
    figure.suptitle(title, fontsize=10, wrap=False, **lettering.style)
    return figure


def _suits_a_curve(values: pd.Series) -> bool:
    """Whether these are numbers or dates with many values.

    If most documents have one value, such as no likes, a curve would smear it over its neighbors.
    """
    if columns.kind_of(values) == "category":
        return False
    shares = values.value_counts(normalize=True)
    return len(shares) > MAX_POINTS and bool(shares.max() <= 0.5)


def _positions(groups: pd.Index) -> pd.Index | None:
    """Where the groups lie along an axis, or None if they read better as labeled dots.

    That is so of names, of just two values, and of bins that are few enough to label.
    """
    if len(groups) <= 2:
        return None
    if isinstance(groups, pd.PeriodIndex):
        first_days = groups.to_timestamp()
        return first_days + (groups.to_timestamp(how="end").normalize() - first_days) / 2
    if all(isinstance(group, pd.Interval) for group in groups):
        return pd.Index([group.mid for group in groups]) if len(groups) > MAX_NAMED_GROUPS else None
    return groups if groups.dtype.kind in "iuf" else None


def _label(group: object) -> str:
    """A group as a reader would write it, such as "1790 to 1813" for a bin."""
    if isinstance(group, pd.Interval):
        low, high = _label(group.left), _label(group.right)
        if low == high:
            return low
        if group.left == -np.inf:
            return f"up to {high}" if group.closed_right else f"under {high}"
        if group.right == np.inf:
            return f"from {low}"
        return f"{low} to {high}" if group.closed_right else f"{low} to <{high}"
    if isinstance(group, pd.Timestamp):
        return str(group.date())
    return columns.number_name(group) if isinstance(group, float) else str(group)


def _draw_trend(trend: trends.Trend, is_date: bool, axes: Axes, k: int, color: str) -> None:
    """Draw a topic's share as a smooth curve, in a band that shows its interval."""
    x = columns.as_dates(trend.points) if is_date else pd.Index(trend.points)
    axes.fill_between(x, trend.low[:, k], trend.high[:, k], color=color, alpha=0.25, linewidth=0)
    axes.plot(x, trend.share[:, k], color=color, linewidth=1.5)
    axes.margins(x=0)
    _scale_axes(axes, x, whole_numbers=np.ptp(trend.points) >= MAX_POINTS)


def _draw_points(table: pd.DataFrame, positions: pd.Index, axes: Axes, k: int, color: str) -> None:
    """Draw a topic's share at each of some numbers or dates, on a bar that shows its interval."""
    rows = table.iloc[k * len(positions) : (k + 1) * len(positions)]
    axes.vlines(positions, rows["low"], rows["high"], color=color, alpha=0.4, linewidth=3)
    axes.plot(positions, rows["share"], "o-", color=color, markersize=3.5, linewidth=0.8)
    _scale_axes(axes, positions, whole_numbers=positions.dtype.kind in "iu")


def _scale_axes(axes: Axes, x: pd.Index, *, whole_numbers: bool) -> None:
    """Give a panel a few round ticks along its numbers or dates, and percentages from zero up."""
    if isinstance(x, pd.DatetimeIndex):
        locator = AutoDateLocator(minticks=2, maxticks=5)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        axes.xaxis.get_offset_text().set_fontsize(8)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole_numbers))
        axes.ticklabel_format(axis="x", useOffset=False)  # Or years would be shown as 1 + 2.02e3.
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda share, _: percent(share))


def _draw_dots(
    table: pd.DataFrame, n_groups: int, shown: np.ndarray, axes: Axes, k: int, color: str
) -> None:
    """Draw a topic's share in each group that is shown, as a dot on a bar for its interval."""
    rows = table.iloc[k * n_groups + shown]
    positions = np.arange(len(rows))
    axes.hlines(positions, rows["low"], rows["high"], color=color, alpha=0.4, linewidth=4)
    axes.plot(rows["share"], positions, "o", color=color, markersize=4, clip_on=False)
    axes.set(xlim=(0, None), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(lambda share, _: percent(share))
