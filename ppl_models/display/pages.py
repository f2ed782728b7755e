"""What goes on the page of a fit, and of a verdict. Plots are imported late, as they are slow."""

import abc
import os
import textwrap
from collections.abc import Sequence
from importlib import metadata
from typing import TYPE_CHECKING, ClassVar

import pandas as pd

from ppl_models import markup
from ppl_models.markup import Block
from ppl_models.posterior import diagnosis, noise, recurrence, shares, summary, tables
from ppl_models.posterior.posterior import Posterior, Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_DRAWN = 52  # topics with bars on a page; of more, only the first few get them


def _figure(figure: "Figure", description: str) -> Block:
    from ppl_models.display.style import png

    return markup.image(png(figure), "png", description)


def _settings(settings: Settings) -> list[Block]:
    versions = ", ".join(f"{p} {metadata.version(p)}" for p in ("jax", "numpyro", "arviz"))
    shown = {name: value for name, value in settings.items() if value not in ([], {})}
    rows = pd.Series({**shown, "versions": versions}, dtype=object).map(str)
    return [("heading", "Settings"), markup.table(rows.rename_axis("setting").to_frame("value"))]


def topics(posterior: Posterior, n_words: int, most: int | None = None) -> list[Block]:
    if posterior.word_variable is None:
        return []
    table = recurrence.joined(posterior.word_table(), n_words).to_frame("top words")
    if posterior.axis:
        table.insert(0, "status", recurrence.statuses(posterior)["status"].to_numpy())
    if "topic_tag" in posterior.means:
        table["top tags"] = _tags(posterior, n_words // 2)
    cut = [("text", f"The first {most} of {len(table)}.")] if most and most < len(table) else []
    return [markup.table(table.iloc[:most]), *cut]


def _tags(posterior: Posterior, n: int) -> list[str]:
    return recurrence.joined(posterior.mean("topic_tag"), n, ", ").tolist()


def _cards(posterior: Posterior) -> Block:
    """Every topic, the largest first, with all that is needed to name it."""
    table = tables.topics(posterior)
    table["frex"] = recurrence.joined(tables.word_scores(posterior, "frex", None), 10).tolist()
    table["tags"] = _tags(posterior, 6) if "topic_tag" in posterior.means else ""
    cards = table.reset_index().to_dict("records")
    if posterior.corpus is not None and "doc_topic" in posterior.means:
        documents = tables.top_documents(posterior, 3).to_dict("records")
        each = len(documents) // len(cards)
        cards = [c | {"documents": documents[k * each :][:each]} for k, c in enumerate(cards)]
    return "topics", [cards[k] for k in table["share"].sort_values(ascending=False).index]


def of_fit(text: str, posterior: Posterior, by: object) -> list[Block]:
    from ppl_models.display import fit_plots, table_plots

    blocks, judged = markup.headed(text), diagnosis.diagnose(posterior)
    advice = [sentence for sentence in judged.advice if sentence not in summary.notes(posterior)]
    blocks += [("heading", f"Diagnosis: {judged.state}"), ("list", advice)]
    if posterior.word_variable:
        found = [_cards(posterior)] if shares.has_shares(posterior) else topics(posterior, 10)
        shown = posterior.word_table()
        drawn = shown[shown.dims[0]].values.tolist() if len(shown) <= MOST_DRAWN else None
        bars = _figure(fit_plots.topics(posterior, 8, drawn, None), "Top words")
        legend = "text", recurrence.LEGEND * bool(posterior.axis)
        blocks += [("heading", "What it found"), legend, *found, bars]
    if by is not None:
        plot = table_plots.by_group(posterior, tables.by_group(posterior, by, None), None)
        blocks += [("heading", "By group"), _figure(plot, "Topic shares by group")]
    if noise.is_estimated(posterior):
        table = markup.table(noise.surest_first(posterior).head(15).set_index("tag").round(2))
        plot = fit_plots.noise_shares(posterior, 15)
        blocks += [("heading", "Noise tags"), table, _figure(plot, "Noise shares")]
    blocks += [("heading", "Diagnostics"), markup.table(judged.table)]
    history = _figure(fit_plots.history(posterior), "The fit's progress")
    return [*blocks, history, *_settings(posterior.settings)]


class Report(abc.ABC):
    """The outcome of a test of a sampler, which prints, displays and writes itself."""

    legend: ClassVar[str]  # how to read the table
    title: str
    verdict: str  # "agree", "disagree" or "inconclusive"
    reasons: list[str]  # why, in sentences; for "inconclusive" they say what to change
    remarks: list[str]  # what was changed or left out on the way
    settings: Settings  # all that is needed to run it again
    table: pd.DataFrame

    @abc.abstractmethod
    def plot(self) -> "Figure":
        """The evidence."""

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page: the reasons, the plot, and the settings to repeat it."""
        write_verdicts(path, [self])

    def _repr_html_(self) -> str:
        return markup.fragment(_verdict(self))


def printed(report: Report, table: pd.DataFrame) -> str:
    """A verdict for the terminal."""
    sentences = report.reasons + report.remarks
    wrapped = [textwrap.fill(sentence, 96, subsequent_indent="  ") for sentence in sentences]
    body = "\n".join([table.rename_axis(None).to_string(), "", *wrapped])
    return f"{report.title}: {report.verdict}\n\n{textwrap.indent(body, '  ')}"


def _verdict(report: Report) -> list[Block]:
    return [
        ("verdict", report),
        ("list", report.reasons + report.remarks),
        markup.table(report.table),
    ]


def write_verdicts(path: str | os.PathLike[str], reports: Sequence[Report]) -> None:
    blocks: list[Block] = []
    for report in reports:
        plot = _figure(report.plot(), "The evidence for the verdict")
        blocks += [*_verdict(report), ("text", report.legend), plot, *_settings(report.settings)]
    markup.write_page(path, "Does the sampler agree with the story?", blocks)
