"""What goes on the HTML page of a fit, and on that of a verdict.

The modules that draw figures are imported only when one is needed, since Matplotlib is slow to
import.
"""

import abc
import itertools
import os
import textwrap
from collections.abc import Sequence
from importlib import metadata
from typing import TYPE_CHECKING, ClassVar

import pandas as pd

from ppl_models import markup
from ppl_models.markup import Block
from ppl_models.posterior import (
    clusters,
    diagnosis,
    effects,
    groups,
    noise,
    recurrence,
    shares,
    summary,
    tables,
)
from ppl_models.posterior.by_group import Comparison
from ppl_models.posterior.pooling import DEFAULT_LEVEL
from ppl_models.posterior.posterior import Posterior, Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A page draws bars for every topic if there are at most this many, and else for the first few.
MAX_TOPICS_WITH_BARS = 52

# How many of the surest noise tags a page shows.
NOISE_TAGS_SHOWN = 15

# A document on a topic's card shows this many cells of its metadata, of those that are this short.
MAX_FACTS = 5
MAX_FACT_CHARACTERS = 60


def of_fit(
    text: str, posterior: Posterior, by: object, cluster: object, methods: str
) -> list[Block]:
    """The blocks of a fit's page. `text` is the fit's repr, and `methods` is its paragraph.

    `Fit.to_html` describes `by` and `cluster`.
    """
    from ppl_models.display import fit_plots

    blocks = markup.headed(text)
    diagnosed = diagnosis.diagnose(posterior)
    notes = summary.notes(posterior)  # The repr has shown these already.
    advice = [sentence for sentence in diagnosed.advice if sentence not in notes]
    blocks += [("heading", f"Diagnosis: {diagnosed.state}"), ("list", advice)]
    if posterior.word_variable:
        blocks += _findings(posterior)
    blocks += _comparisons(posterior, by, cluster)
    if noise.is_estimated(posterior):
        table = noise.surest_first(posterior).head(NOISE_TAGS_SHOWN).set_index("tag").round(2)
        plot = fit_plots.noise_shares(posterior, NOISE_TAGS_SHOWN)
        blocks += [("heading", "Noise tags"), markup.table(table), _figure(plot, "Noise shares")]
    blocks += [("heading", "Methods"), ("text", methods)]
    blocks += [("heading", "Diagnostics"), markup.table(diagnosed.table)]
    blocks.append(_figure(fit_plots.history(posterior), "The fit's progress"))
    return blocks + _settings(posterior.settings)


def topics(posterior: Posterior, n_words: int, most: int | None = None) -> list[Block]:
    """A table of the top words and tags of every topic or label, or of the first `most`."""
    if posterior.word_variable is None:
        return []
    top_words = recurrence.joined(posterior.word_table(), n_words)
    table = clusters.blanked(posterior, top_words).to_frame("top words")
    if posterior.axis:
        statuses = recurrence.statuses(posterior)
        table.insert(0, "status", statuses["status"].to_numpy())
        if posterior.means.sizes["chain"] > 1:
            table.insert(1, "least overlap", statuses["min_overlap"].to_numpy().round(2))
    if (n_documents := clusters.sizes(posterior)) is not None:
        table.insert(0, "size", n_documents)
    if "topic_tag" in posterior.means:
        table["top tags"] = _top_tags(posterior, n_words // 2)
    blocks = [markup.table(table.iloc[:most])]
    if most and most < len(table):
        blocks.append(("text", f"The first {most} of {len(table)}."))
    return blocks


def _findings(posterior: Posterior) -> list[Block]:
    """The section of a fit's page that describes each topic or label, and draws its top words."""
    from ppl_models.display import fit_plots

    blocks: list[Block] = [("heading", "What it found")]
    if posterior.axis:
        blocks.append(("text", recurrence.LEGEND))
    if shares.has_shares(clusters.as_topics(posterior)):
        blocks.append(_topic_cards(clusters.as_topics(posterior)))
    else:
        blocks += topics(posterior, n_words=10)
    topic_word = posterior.word_table()
    all_names = topic_word[topic_word.dims[0]].values.tolist()
    all_names = list(itertools.compress(all_names, ~clusters.are_empty(posterior)))
    chosen = all_names if len(all_names) <= MAX_TOPICS_WITH_BARS else None
    blocks.append(_figure(fit_plots.topics(posterior, n=8, chosen=chosen, chain=None), "Top words"))
    return blocks


def _topic_cards(posterior: Posterior) -> Block:
    """A card for each topic, the largest first, with its top words, tags and documents."""
    table = tables.topics(posterior)
    frex = tables.word_scores(posterior, "frex", chain=None)
    table["frex"] = clusters.blanked(posterior, recurrence.joined(frex, 10)).tolist()
    table["tags"] = _top_tags(posterior, 6) if "topic_tag" in posterior.means else ""
    cards = table.reset_index().to_dict("records")
    if posterior.corpus is not None and shares.has_doc_topic(posterior):
        documents = tables.top_documents(posterior, 3)
        for card, name in zip(cards, posterior.word_table().get_index("topic"), strict=True):
            card["documents"] = _documents_with_facts(documents[documents["topic"] == name])
    largest_first = table["share"].sort_values(ascending=False).index
    return "topics", [cards[k] for k in largest_first]


def _documents_with_facts(table: pd.DataFrame) -> list[dict[str, object]]:
    """Each row of `top_documents`, with a few short `facts` from its metadata, such as its year."""
    first_fact = list(table.columns).index("text") + 1
    documents = table[["id", "share", "text"]].to_dict("records")
    for document, (_, row) in zip(documents, table.astype(object).iterrows(), strict=True):
        facts = [
            f"{name}: {value}"
            for name, value in row.iloc[first_fact:].dropna().items()
            # A passage's id already begins with that of its document.
            if 0 < len(str(value)) <= MAX_FACT_CHARACTERS
            and not (name == "document" and str(document["id"]).startswith(str(value)))
        ]
        document["facts"] = " · ".join(facts[:MAX_FACTS])
    return documents


def _comparisons(posterior: Posterior, by: object, cluster: object) -> list[Block]:
    """A section for each grouping in `by`, and then for each other variable of the formula."""
    from ppl_models.display import group_plots

    groupings = [] if by is None else groups.several(posterior.require_corpus("by="), by)
    comparisons = [Comparison(posterior, each, cluster, DEFAULT_LEVEL) for each in groupings]
    if posterior.design is not None and posterior.corpus is not None:
        asked_for = {str(comparison.values.name) for comparison in comparisons}
        for name in posterior.design.variables:
            if name not in asked_for:
                comparisons.append(Comparison(posterior, name, cluster, DEFAULT_LEVEL))

    blocks: list[Block] = []
    for comparison in comparisons:
        name = "group" if comparison.values.name is None else comparison.values.name
        plot = group_plots.by_group(comparison, bins=None, chosen=None)
        blocks += [("heading", f"Topics by {name}"), ("text", comparison.caution)]
        blocks.append(_figure(plot, f"Topic shares by {name}"))
        if comparison.is_in_prior:
            blocks += _effects(posterior, str(name), cluster)
    return blocks


def _effects(posterior: Posterior, variable: str, cluster: object) -> list[Block]:
    """The section on the effect of one of the formula's variables: a figure, and its numbers."""
    from ppl_models.display import effect_plots

    heading = ("heading", f"The effect of {variable}")
    try:
        table = effects.effects(posterior, variable, cluster=cluster)
    except effects.NotEstimable as error:
        return [heading, ("text", f"None is shown, since {error}")]
    explanation = f"This is the change in a topic's expected share when {variable} changes"
    if table.attrs["adjusted_for"]:
        explanation += f", with {' and '.join(table.attrs['adjusted_for'])} held fixed"
    explanation += ", averaged over the documents."

    names = tables.topics(posterior)["name"]
    labels = pd.Index([f"{k}: {name}" for k, name in names.items()], name="topic")
    numbers = table.drop(columns="topic").set_axis(labels.repeat(len(table) // len(labels)))
    for column in ("effect", "low", "high"):
        numbers[column] = (100 * numbers[column]).map("{:+.1f}".format, na_action="ignore")
    return [
        heading,
        ("text", explanation),
        _figure(effect_plots.effects(posterior, table, chosen=None), f"The effect of {variable}"),
        (
            "details",
            {"summary": "The numbers, in percentage points", "table": markup.table(numbers)[1]},
        ),
    ]


def _top_tags(posterior: Posterior, n: int) -> list[str]:
    """Each topic's top `n` tags, joined by commas."""
    return recurrence.joined(posterior.mean("topic_tag"), n, ", ").tolist()


def _figure(figure: "Figure", description: str) -> Block:
    """A block that holds the figure as an image. The figure is closed."""
    from ppl_models.display.style import png

    return markup.image(png(figure), "png", description)


def _settings(settings: Settings) -> list[Block]:
    """The section that lists a run's settings, and the versions of the main libraries."""
    shown = {name: value for name, value in settings.items() if value not in ([], {})}
    libraries = ("jax", "numpyro", "arviz")
    shown["versions"] = ", ".join(f"{name} {metadata.version(name)}" for name in libraries)
    table = pd.Series(shown, dtype=object).map(str).rename_axis("setting").to_frame("value")
    return [("heading", "Settings"), markup.table(table)]


class Report(abc.ABC):
    """The outcome of a test of a sampler, such as `check`, `agreement`, `sbc` or `geweke`.

    Print it, leave it as the last value of a notebook cell, or write it as a page.

    Attributes
    ----------
    title : str
        What was tested.
    verdict : {"agree", "disagree", "inconclusive"}
        The outcome.
    reasons : list of str
        Sentences that explain the verdict. If it is "inconclusive", they say what to change.
    remarks : list of str
        Sentences about what was changed or left out on the way.
    settings : dict
        All that is needed to run the test again.
    table : pandas.DataFrame
        The numbers on which the verdict rests.
    legend : str
        How to read the table.
    """

    legend: ClassVar[str]
    title: str
    verdict: str
    reasons: list[str]
    remarks: list[str]
    settings: Settings
    table: pd.DataFrame

    @abc.abstractmethod
    def plot(self) -> "Figure":
        """Draw the evidence for the verdict.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, whose panels depend on the kind of test.
        """

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write the verdict as an HTML page, with its reasons, table, plot and settings.

        The page is one file that runs no script and makes no network request.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write. An earlier file is replaced only once the new one is complete.

        Raises
        ------
        InputError
            If the file's folder does not exist, or `path` is not that of an ordinary file.
        """
        write_verdicts(path, [self])

    def _repr_html_(self) -> str:
        return markup.fragment(_verdict(self))


def printed(report: Report, table: pd.DataFrame) -> str:
    """A report as text for the terminal, with `table` as its table, formatted by the caller."""
    sentences = report.reasons + report.remarks
    wrapped = [textwrap.fill(sentence, 96, subsequent_indent="  ") for sentence in sentences]
    body = "\n".join([table.rename_axis(None).to_string(), "", *wrapped])
    return f"{report.title}: {report.verdict}\n\n{textwrap.indent(body, '  ')}"


def write_verdicts(path: str | os.PathLike[str], reports: Sequence[Report]) -> None:
    """Write one page that shows each of these reports in full."""
    blocks: list[Block] = []
    for report in reports:
        plot = _figure(report.plot(), "The evidence for the verdict")
        blocks += [*_verdict(report), ("text", report.legend), plot, *_settings(report.settings)]
    markup.write_page(path, "Does the sampler agree with the story?", blocks)


def _verdict(report: Report) -> list[Block]:
    """The blocks that both a notebook and a page show: the verdict, its reasons and its table."""
    return [
        ("verdict", report),
        ("list", report.reasons + report.remarks),
        markup.table(report.table),
    ]
