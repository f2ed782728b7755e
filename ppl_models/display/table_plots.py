"""The figure of the table that `choose_topics` makes."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ppl_models.display.style import BLUE, ORANGE, new_figure, tidy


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
