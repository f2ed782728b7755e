"""Figures of a fit."""

import math
from collections.abc import Hashable, Iterable

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from ppl_models import arguments
from ppl_models.display.style import BLUE, COLORS, GRAY, ORANGE, Lettering, new_figure, tidy
from ppl_models.errors import InputError
from ppl_models.posterior import noise
from ppl_models.posterior.posterior import Posterior, ranked

MOST_TOPICS, MOST_WORDS = 12, 150  # in one figure, unless more are asked for
STEP_NAMES = {"gibbs": "sweep", "em": "iteration", "nuts": "draw", "svi": "step"}


def chosen_topics(posterior: Posterior, chosen: object, most: int) -> list[int]:
    """The positions of topics or labels, which are given as they are shown, or by number."""
    table = posterior.word_table()
    every = table[table.dims[0]].values.tolist()
    if chosen is None:
        return list(range(len(every))[:most])
    several = chosen if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]
    names = [
        posterior.topic_names.get(int(k), k) if isinstance(k, int | np.integer) else k
        for k in several
    ]
    for name in names or [None]:
        arguments.one_of("each of topics", name, every)
    return [every.index(name) for name in names]


def topics(posterior: Posterior, n: int, chosen: object, chain: int | None) -> Figure:
    """A panel for each topic: bars for its top words and, below them, its top tags."""
    tables = [posterior.word_table(chain)]
    if "topic_tag" in posterior.means:
        tables.append(posterior.named(posterior.mean("topic_tag", chain)))
    axis = str(tables[0].dims[0])
    every = tables[0][axis].values.tolist()
    names = [every[k] for k in chosen_topics(posterior, chosen, MOST_TOPICS)]
    tops = [ranked(t, k) for t, k in zip(tables, (n, max(1, n // 2)), strict=False)]
    letter = Lettering([*names, *(x for top in tops for x in top.loc[names].to_numpy().ravel())])
    columns, bars = min(len(names), 4), sum(top.shape[1] + 1 for top in tops)
    rows = math.ceil(len(names) / columns)
    figure = new_figure(2.6 * columns + 0.4, (0.2 * bars + 0.9) * rows + 0.3)
    for i, name in enumerate(names):
        axes = figure.add_subplot(rows, columns, i + 1)
        places: list[float] = []
        labels: list[str] = []
        for table, top, color in zip(tables, tops, (BLUE, ORANGE), strict=False):
            entries = top.loc[name].tolist()
            at = np.arange(len(entries)) + (len(places) + 0.6 if places else 0)
            axes.barh(at, table.loc[name, entries].values, color=color)
            places += at.tolist()
            labels += map(letter, entries)
        axes.set_yticks(places, labels, fontsize=9, **letter.style)
        named = name in posterior.topic_names.values()
        axes.set_title(
            letter(name) if named else f"{axis} {letter(name)}", fontsize=10, **letter.style
        )
        axes.invert_yaxis()
        axes.xaxis.set_major_locator(MaxNLocator(3))
        tidy(axes, xlabel="probability")
    if len(tables) > 1:
        keys = [Patch(color=BLUE, label="words"), Patch(color=ORANGE, label="tags")]
        figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)
    if len(names) < len(every) and chosen is None:
        figure.suptitle(f"The first {len(names)} of {len(every)} {axis}s", fontsize=10)
    return figure


def history(posterior: Posterior) -> Figure:
    """The objective or each chain's log joint; under annealing, the inverse temperature too."""
    annealed = "inverse_temperature" in posterior.history.coords
    figure = new_figure(7.5, 4.6 if annealed else 3.3)
    panels = figure.subplots(1 + annealed, sharex=True, squeeze=False)[:, 0]
    traces = np.atleast_2d(posterior.history.values)
    for c, trace in enumerate(traces):
        label = f"chain {c}" if len(traces) > 1 else None
        panels[0].plot(trace, color=COLORS[c % len(COLORS)], linewidth=1, label=label)
    if posterior.method == "gibbs":
        panels[0].axvline(
            posterior.settings["warmup"], color=GRAY, linestyle=":", label="end of warmup"
        )
    if panels[0].get_legend_handles_labels()[0]:
        figure.legend(loc="outside right center", frameon=False, fontsize=9)
    tidy(panels[0], ylabel=str(posterior.history.name).replace("_", " ").replace("elbo", "ELBO"))
    if annealed:
        panels[1].plot(posterior.history["inverse_temperature"], color=ORANGE)
        tidy(panels[1], ylabel="inverse temperature")
    panels[-1].set_xlabel(STEP_NAMES[posterior.method])
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def noise_shares(posterior: Posterior, n: int) -> Figure:
    """The noise share of the n surest noise tags, with a 90% interval."""
    table = noise.surest_first(posterior).head(arguments.whole_number("n", n))
    low, high, kind = table["low"], table["high"], "90% interval, over all chains"
    letter, at = Lettering(table["tag"]), np.arange(len(table))
    figure = new_figure(6.5, 0.27 * len(table) + 1.2)
    axes = figure.subplots()
    axes.hlines(at, low, high, color=BLUE, alpha=0.45, linewidth=4, label=kind)
    axes.plot(table["noise_share"], at, "o", color=BLUE, label="estimate")
    axes.axvline(0.5, color=GRAY, linestyle=":")
    labels = [f"{letter(tag)} ({count:,})" for tag, count, *_ in table.to_numpy()]
    axes.set_yticks(at, labels, **letter.style)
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
    d, means = matches[0], posterior.each_chain()[posterior.chain(chain)]
    ids = corpus.word_tokens.id[corpus.word_tokens.doc == d][:MOST_WORDS]
    topic = (means["doc_topic"][d, :, None] * means["topic_word"][:, ids]).argmax(0)
    used, uses = np.unique(topic, return_counts=True)
    color = dict(zip(used[np.argsort(-uses, kind="stable")].tolist(), COLORS, strict=False))
    top, own = ranked(posterior.word_table(chain), 3), corpus.tag_tokens.doc == d
    about = {k: posterior.topic_names.get(k) or " ".join(top.iloc[k]) for k in color}
    words = [corpus.vocabulary[v] for v in ids]
    tags = [corpus.tag_vocabulary[u] for u in corpus.tag_tokens.id[own]]
    letter = Lettering([doc, *words, *tags, *about.values()])
    is_noise = (
        posterior.means["tag_noise"].values.mean(0)[own]
        if "tag_noise" in means
        else [0] * len(tags)
    )

    # The topic's number stands beside each word, so that nothing rests on color alone.
    of_words = [
        _chip(f"{letter(w)}·{k}", color.get(k, "#DDDDDD"))
        for w, k in zip(words, topic, strict=True)
    ]
    of_tags = [
        _chip(f"{letter(tag)}: noise, {p:.0%}", None, "--") if p > 0.5 else _chip(letter(tag), None)
        for tag, p in zip(tags, is_noise, strict=True)
    ]
    key = [_chip(f"{k}: {letter(about[k], 68)}", c) for k, c in color.items()]
    cut = f", the first {len(ids)}" if len(ids) < corpus.lengths[d] else ""
    parts = {f"Words of document {letter(doc)}{cut}": of_words, "Tags": of_tags, "Topics": key}
    return _flow(parts, letter)


def _chip(text: str, fill: str | None, line: str = "-") -> tuple[str, dict[str, object]]:
    paint = {"facecolor": (fill, 0.4), "edgecolor": "none"} if fill else {"facecolor": "white"}
    return text, {"boxstyle": "round,pad=0.25", "linestyle": line, **paint}


def _flow(parts: dict[str, list[tuple[str, dict[str, object]]]], letter: Lettering) -> Figure:
    """Headed groups of boxed words, set in lines. Positions are in inches from the top left."""
    width, margin, line = 7.5, 0.15, 0.33
    figure = new_figure(width, 1)
    figure.set_layout_engine("none")
    placed: list[tuple[Text, float, float]] = []
    y = 0.0
    for heading, chips in parts.items():
        if not chips and placed:
            continue
        placed.append(
            (figure.text(0, 0, heading, color="#444444", **letter.style), margin, y + line)
        )
        x, y = margin, y + 2 * line
        for text, box in chips:
            artist = figure.text(0, 0, text, bbox=box, fontsize=11, **letter.style)
            length = artist.get_window_extent().width / figure.dpi
            if x + length > width - margin:
                x, y = margin, y + line
            placed.append((artist, x, y))
            x += length + 0.16
        y += 0.08
    height = y + margin
    figure.set_size_inches(width, height)
    for artist, x, y in placed:
        artist.set_position((x / width, 1 - y / height))
    return figure
