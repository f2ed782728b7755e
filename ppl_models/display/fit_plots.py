"""Figures of a fit: its topics, its history, its noise tags and single documents."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from ppl_models import arguments
from ppl_models.display.style import BLUE, COLORS, GRAY, ORANGE, Lettering, new_figure, tidy
from ppl_models.errors import InputError
from ppl_models.posterior import clusters, noise
from ppl_models.posterior.posterior import Posterior, ranked

# How many topics are drawn if the user does not choose them.
DEFAULT_TOPICS = 12

# A longer document is shown only up to this many words.
MAX_DOCUMENT_WORDS = 150

# What each method calls one step of its history.
STEP_NAMES = {"gibbs": "sweep", "em": "iteration", "nuts": "draw", "svi": "step"}


class _Bars(NamedTuple):
    """The bars of one color in the topics' panels: those for words, or those for tags."""

    probabilities: xr.DataArray  # (topic, word) or (topic, tag)
    top: pd.DataFrame  # a row for each topic, with its likeliest words or tags in order
    color: str


class _BoxedText(NamedTuple):
    """A word, tag or topic in the figure of a document, with Matplotlib's settings for its box."""

    text: str
    box: dict[str, object]


def chosen_topics(posterior: Posterior, chosen: object, default_count: int) -> list[int]:
    """The positions of the topics or labels that a user chose, by name or by number.

    If `chosen` is None, they are the first `default_count`.
    """
    table = posterior.word_table()
    all_names = table[table.dims[0]].values.tolist()
    if chosen is None:
        return list(range(min(len(all_names), default_count)))
    if isinstance(chosen, str) or not isinstance(chosen, Iterable):
        chosen = [chosen]
    names = [
        posterior.topic_names.get(int(k), k) if isinstance(k, int | np.integer) else k
        for k in chosen
    ]
    for name in names or [None]:  # An empty choice is refused like an unknown name.
        arguments.one_of("each of topics", name, all_names)
    return [all_names.index(name) for name in names]


def topics(posterior: Posterior, n: int, chosen: object, chain: int | None) -> Figure:
    """A panel for each topic, with bars for its top `n` words and half as many top tags."""
    topic_word = posterior.word_table(chain)
    axis = str(topic_word.dims[0])  # "topic", "subtopic" or "label"
    all_names = topic_word[axis].values.tolist()
    shown = chosen_topics(posterior, chosen, DEFAULT_TOPICS)
    names = [all_names[k] for k in shown]
    is_empty = clusters.are_empty(posterior, chain)[shown]
    noun = "cluster" if clusters.are_found(posterior) else axis
    bar_groups = [_Bars(topic_word, ranked(topic_word, n), BLUE)]
    has_tags = "topic_tag" in posterior.means
    if has_tags:
        topic_tag = posterior.named(posterior.mean("topic_tag", chain))
        bar_groups.append(_Bars(topic_tag, ranked(topic_tag, max(1, n // 2)), ORANGE))
    drawn_words = list(names)
    for bars in bar_groups:
        drawn_words.extend(bars.top.loc[names].to_numpy().ravel())
    lettering = Lettering(drawn_words)

    n_columns = min(len(names), 4)
    n_rows = math.ceil(len(names) / n_columns)
    panel_height = 0.2 * sum(bars.top.shape[1] + 1 for bars in bar_groups) + 0.9
    figure = new_figure(2.6 * n_columns + 0.4, panel_height * n_rows + 0.3)
    for i, name in enumerate(names):
        axes = figure.add_subplot(n_rows, n_columns, i + 1)
        if is_empty[i]:
            axes.text(0.5, 0.5, clusters.EMPTY, color=GRAY, ha="center", va="center")
            axes.set_axis_off()
        else:
            _draw_bars(axes, name, bar_groups, lettering)
        named_by_user = name in posterior.topic_names.values()
        title = lettering(name) if named_by_user else f"{noun} {lettering(name)}"
        axes.set_title(title, fontsize=10, **lettering.style)
    if has_tags:
        handles = [Patch(color=BLUE, label="words"), Patch(color=ORANGE, label="tags")]
        figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False)
    if chosen is None and len(names) < len(all_names):
        figure.suptitle(f"The first {len(names)} of {len(all_names)} {noun}s", fontsize=10)
    return figure


def _draw_bars(
    axes: Axes, topic: Hashable, bar_groups: Sequence[_Bars], lettering: Lettering
) -> None:
    """Draw one topic's groups of bars from the top down, with a small gap between the groups."""
    ticks: list[float] = []
    labels: list[str] = []
    for bars in bar_groups:
        entries = bars.top.loc[topic].tolist()
        first_position = len(ticks) + 0.6 if ticks else 0
        positions = np.arange(len(entries)) + first_position
        axes.barh(positions, bars.probabilities.loc[topic, entries].values, color=bars.color)
        ticks += positions.tolist()
        labels += [lettering(entry) for entry in entries]
    axes.set_yticks(ticks, labels, fontsize=9, **lettering.style)
    axes.invert_yaxis()
    axes.xaxis.set_major_locator(MaxNLocator(3))
    tidy(axes, xlabel="probability")


def history(posterior: Posterior) -> Figure:
    """The objective, or each chain's log joint. Annealing adds a panel of inverse temperatures."""
    annealed = "inverse_temperature" in posterior.history.coords
    figure = new_figure(7.5, 4.6 if annealed else 3.3)
    panels = figure.subplots(2 if annealed else 1, sharex=True, squeeze=False)[:, 0]
    axes = panels[0]
    traces = np.atleast_2d(posterior.history.values)
    for chain, trace in enumerate(traces):
        label = f"chain {chain}" if len(traces) > 1 else None
        axes.plot(trace, color=COLORS[chain % len(COLORS)], linewidth=1, label=label)
    if posterior.method == "gibbs":
        axes.axvline(posterior.settings["warmup"], color=GRAY, linestyle=":", label="end of warmup")
    labeled_lines, _ = axes.get_legend_handles_labels()
    if labeled_lines:
        figure.legend(loc="outside right center", frameon=False, fontsize=9)
    tidy(axes, ylabel=str(posterior.history.name).replace("_", " ").replace("elbo", "ELBO"))
    if annealed:
        panels[1].plot(posterior.history["inverse_temperature"], color=ORANGE)
        tidy(panels[1], ylabel="inverse temperature")
    panels[-1].set_xlabel(STEP_NAMES[posterior.method])
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def noise_shares(posterior: Posterior, n: int) -> Figure:
    """The noise shares of the `n` tags that are most surely noise, with 90% intervals."""
    table = noise.surest_first(posterior).head(arguments.whole_number("n", n))
    lettering = Lettering(table["tag"])
    positions = np.arange(len(table))
    figure = new_figure(6.5, 0.27 * len(table) + 1.2)
    axes = figure.subplots()
    axes.hlines(
        positions,
        table["low"],
        table["high"],
        color=BLUE,
        alpha=0.45,
        linewidth=4,
        label="90% interval, over all chains",
    )
    axes.plot(table["noise_share"], positions, "o", color=BLUE, label="estimate")
    axes.axvline(0.5, color=GRAY, linestyle=":")
    labels = [f"{lettering(tag)} ({count:,})" for tag, count, *_ in table.to_numpy()]
    axes.set_yticks(positions, labels, **lettering.style)
    axes.set(xlim=(-0.03, 1.03), ylim=(len(table) - 0.5, -0.5))
    tidy(axes, xlabel="share of the tag's uses that are noise", ylabel="tag (uses)")
    figure.legend(loc="outside upper right", ncols=2, frameon=False, fontsize=9)
    return figure


def document(posterior: Posterior, doc: Hashable, chain: int | None) -> Figure:
    """A training document's words, each with its likeliest topic, and then its tags."""
    corpus = posterior.require_corpus("plot_document")
    matches = np.flatnonzero(corpus.ids == doc)
    if matches.size == 0:
        raise InputError(f"no document has the id {doc!r}; they begin {corpus.ids[:3].tolist()}")
    d = matches[0]
    means = posterior.each_chain()[posterior.chain(chain)]

    word_ids = corpus.word_tokens.id[corpus.word_tokens.doc == d][:MAX_DOCUMENT_WORDS]
    words = [corpus.vocabulary[v] for v in word_ids]
    word_topics = (means["doc_topic"][d, :, None] * means["topic_word"][:, word_ids]).argmax(0)
    colors = _topic_colors(word_topics)
    top_words = ranked(posterior.word_table(chain), 3)
    names = {k: posterior.topic_names.get(k) or " ".join(top_words.iloc[k]) for k in colors}

    in_document = (corpus.tag_tokens.doc == d) & ("topic_tag" in means)  # LDA ignores tags.
    tags = [corpus.tag_vocabulary[u] for u in corpus.tag_tokens.id[in_document]]
    p_noise = np.zeros(len(tags))
    if "tag_noise" in means:
        p_noise = posterior.means["tag_noise"].values.mean(0)[in_document]

    lettering = Lettering([doc, *words, *tags, *names.values()])
    heading = f"Words of document {lettering(doc)}"
    if len(words) < corpus.lengths[d]:
        heading += f", the first {len(words)}"
    # The topic's number stands beside each word, so that nothing rests on color alone.
    boxed_words = [
        _boxed(f"{lettering(word)}·{k}", fill=colors.get(k, "#DDDDDD"))
        for word, k in zip(words, word_topics, strict=True)
    ]
    boxed_tags = [_boxed_tag(lettering(tag), p) for tag, p in zip(tags, p_noise, strict=True)]
    legend = [_boxed(f"{k}: {lettering(names[k], longest=68)}", fill=colors[k]) for k in colors]
    return _typeset({heading: boxed_words, "Tags": boxed_tags, "Topics": legend}, lettering)


def _topic_colors(word_topics: np.ndarray) -> dict[int, str]:
    """A color for each of a document's commonest topics, for as many as the palette has."""
    used, counts = np.unique(word_topics, return_counts=True)
    commonest_first = used[np.argsort(-counts, kind="stable")].tolist()
    return dict(zip(commonest_first, COLORS, strict=False))


def _boxed(text: str, fill: str | None = None, linestyle: str = "-") -> _BoxedText:
    """Text in a rounded box, which is tinted if it has a `fill`, and otherwise outlined."""
    box: dict[str, object] = {"boxstyle": "round,pad=0.25", "linestyle": linestyle}
    if fill is None:
        box["facecolor"] = "white"
    else:
        box["facecolor"] = (fill, 0.4)
        box["edgecolor"] = "none"
    return _BoxedText(text, box)


def _boxed_tag(tag: str, p_noise: float) -> _BoxedText:
    """A tag in an outline, which is dashed if the tag is probably noise."""
    if p_noise > 0.5:
        return _boxed(f"{tag}: noise, {p_noise:.0%}", linestyle="--")
    return _boxed(tag)


def _typeset(sections: dict[str, list[_BoxedText]], lettering: Lettering) -> Figure:
    """A figure of boxed words that wrap like a paragraph, under a heading for each section.

    Lengths are in inches, and positions are measured from the top left.
    """
    width = 7.5
    margin = 0.15
    line_height = 0.33
    word_gap = 0.16
    section_gap = 0.08
    figure = new_figure(width, 1)
    figure.set_layout_engine("none")

    # The figure's height is known only at the end, so the texts are moved into place then.
    placed: list[tuple[Text, float, float]] = []
    y = 0.0
    for heading, entries in sections.items():
        if not entries and placed:  # The first heading is shown even with nothing under it.
            continue
        artist = figure.text(0, 0, heading, color="#444444", **lettering.style)
        placed.append((artist, margin, y + line_height))
        x = margin
        y += 2 * line_height
        for text, box in entries:
            artist = figure.text(0, 0, text, bbox=box, fontsize=11, **lettering.style)
            length = artist.get_window_extent().width / figure.dpi
            if x + length > width - margin:
                x = margin
                y += line_height
            placed.append((artist, x, y))
            x += length + word_gap
        y += section_gap
    height = y + margin
    figure.set_size_inches(width, height)
    for artist, x, y in placed:
        artist.set_position((x / width, 1 - y / height))
    return figure
