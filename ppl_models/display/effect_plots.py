"""The figure of a variable's effect on each topic's share."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ppl_models.display.fit_plots import chosen_topics
from ppl_models.display.style import BLUE, GRAY, Lettering, new_figure, percent, tidy
from ppl_models.posterior import recurrence, tables
from ppl_models.posterior.posterior import Posterior

# How many topics are drawn if the user does not choose them.
DEFAULT_TOPICS = 40

# A category with more levels is drawn only in part. The table has them all.
MAX_CONTRASTS = 12


def effects(posterior: Posterior, table: pd.DataFrame, chosen: object) -> Figure:
    """A panel for each contrast of a table of effects, with a row for each topic."""
    topics = tables.topics(posterior)
    n_contrasts = len(table) // len(topics)  # The table lists the same contrasts for each topic.
    contrasts = table["contrast"].iloc[: min(n_contrasts, MAX_CONTRASTS)].tolist()
    shown = np.array(chosen_topics(posterior, chosen, DEFAULT_TOPICS))
    if chosen is None and n_contrasts == 1:
        shown = shown[np.argsort(-table["effect"].to_numpy()[shown], kind="stable")]

    remarks = [f"{percent(table.attrs['level'])} intervals"]
    if table.attrs["cluster"] is not None:
        remarks[0] += f", clustered by {table.attrs['cluster']}"
    if table.attrs["adjusted_for"]:
        remarks.insert(0, f"adjusted for {', '.join(table.attrs['adjusted_for'])}")
    if len(contrasts) < n_contrasts:
        remarks.append(f"the first {len(contrasts)} of {n_contrasts} contrasts")
    if chosen is None and len(shown) < len(topics):
        remarks.append(f"the first {len(shown)} of {len(topics)} topics")
    variable = table.attrs["variable"]
    lettering = Lettering([variable, *remarks, *contrasts, *topics["name"]])
    labels = [f"{k}: {lettering(topics['name'][k], longest=32)}" for k in shown]

    n_columns = min(len(contrasts), 4)
    n_rows = math.ceil(len(contrasts) / n_columns)
    figure = new_figure(max(2.3 * n_columns + 2.4, 7), (0.22 * len(shown) + 0.9) * n_rows + 1.1)
    panels = figure.add_subfigure(figure.add_gridspec()[0])
    first_axes = None
    for i, contrast in enumerate(contrasts):
        axes = panels.add_subplot(n_rows, n_columns, i + 1, sharex=first_axes)
        first_axes = first_axes or axes
        _draw_effects(axes, table.iloc[shown * n_contrasts + i])
        axes.set_yticks(range(len(shown)), labels, **lettering.style)
        axes.tick_params(labelsize=9, labelleft=i % n_columns == 0, left=False)
        title = lettering(contrast, longest=56)
        is_long = n_columns > 1 and len(title) > 24
        axes.set_title(
            title.replace(" vs ", "\nvs ") if is_long else title, fontsize=9, **lettering.style
        )
        tidy(axes)

    # The panels have a figure of their own, so that the legend goes under their common label.
    panels.supxlabel("change in the topic's share of a document (percentage points)", fontsize=10)
    title = f"Effect of {lettering(variable, longest=40)} on topic shares"
    subtitle = lettering("; ".join(remarks), longest=120)
    figure.suptitle(f"{title}\n{subtitle}", fontsize=10, wrap=False, **lettering.style)
    _explain_markers(figure, set(topics["status"].iloc[shown]))
    return figure


def _marker(is_reliable: bool) -> dict:
    """How an estimate is drawn. Its fill tells as much as its color, for print in gray."""
    color = BLUE if is_reliable else GRAY
    fill = color if is_reliable else "white"
    return {"marker": "o", "markersize": 5, "linestyle": "", "color": color, "mfc": fill}


def _draw_effects(axes: Axes, rows: pd.DataFrame) -> None:
    """Draw each row's effect as a dot on a bar that shows its interval."""
    axes.axvline(0, color="black", linewidth=0.7)
    points = 100 * rows[["effect", "low", "high"]].to_numpy()
    for y, ((effect, low, high), status) in enumerate(zip(points, rows["status"], strict=True)):
        marker = _marker(status == recurrence.RELIABLE)
        axes.plot([low, high], [y, y], color=marker["color"], linewidth=1.5)
        axes.plot(effect, y, **marker)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(axis="y", color="#EEEEEE")
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))


def _explain_markers(figure: Figure, statuses: set[str]) -> None:
    """Add a legend if any topic that is shown is not reliable."""
    others = sorted(statuses - {recurrence.RELIABLE})
    if not others:
        return
    handles = [Line2D([], [], label=f"{' or '.join(others)} topic", **_marker(False))]
    if recurrence.RELIABLE in statuses:
        handles.insert(0, Line2D([], [], label="reliable topic", **_marker(True)))
    figure.legend(handles=handles, loc="outside lower center", frameon=False, fontsize=8, ncols=2)
