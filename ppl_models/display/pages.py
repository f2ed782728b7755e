"""HTML: fragments for notebooks, and self-contained pages. Users' words are always escaped."""

import os
from collections.abc import Sequence
from importlib import metadata
from typing import TYPE_CHECKING, Any

import pandas as pd

from ppl_models.markup import Block, fragment, image, write_page
from ppl_models.markup import table as _table
from ppl_models.posterior.summary import describe

if TYPE_CHECKING:
    from ppl_models.display.story import Story
    from ppl_models.results.fit import Fit


def _figure(figure: Any, description: str) -> Block:
    from ppl_models.display.style import png  # Matplotlib is slow to import

    return image(png(figure), "png", description)


def _settings(settings: dict[str, Any]) -> list[Block]:
    versions = ", ".join(f"{p} {metadata.version(p)}" for p in ("jax", "numpyro", "arviz"))
    shown = {name: value for name, value in settings.items() if value not in ([], {})}
    rows = pd.Series({**shown, "versions": versions}, dtype=object).map(str)
    return [("heading", "Settings"), _table(rows.rename_axis("setting").to_frame("value"))]


def of_model(model: Any) -> str:
    first_line = (type(model).__doc__ or "").partition("\n")[0]
    about = [] if first_line.startswith(f"{type(model).__name__}(") else [first_line]
    return fragment([("title", describe(model)), ("text", " ".join([*about, "See .story()."]))])


def of_story(story: "Story", no_graphviz: str) -> str:
    svg = story._svg()
    drawing = image(svg.encode(), "svg+xml", "Plate diagram") if svg else ("text", no_graphviz)
    words = [("text", paragraph.replace("`", "")) for paragraph in story.text.split("\n\n")]
    equations = ("code", "\n".join(story.equations))
    return fragment([("title", story.title), *words, equations, drawing, ("code", story.source)])


def of_diagnosis(diagnosis: Any) -> str:
    return fragment([_table(diagnosis.table), ("list", diagnosis.advice)])


def verdict_blocks(result: Any) -> list[Block]:
    """Of a check or a calibration test."""
    sentences = [*result.reasons, *result._remarks]
    return [("verdict", result), ("list", sentences), _table(result.table)]


def write_verdicts(path: str | os.PathLike[str], results: Sequence[Any]) -> None:
    blocks: list[Block] = []
    for result in results:
        plot = _figure(result.plot(), "The evidence for the verdict")
        blocks += [
            *verdict_blocks(result),
            ("text", result._legend),
            plot,
            *_settings(result.settings),
        ]
    write_page(path, "Does the sampler agree with the story?", blocks)


def _topics(fit: "Fit", n_words: int, most: int | None = None) -> list[Block]:
    if fit._word_variable is None:
        return []
    table = fit.top_words(n_words).agg(" ".join, axis=1).to_frame("top words")
    if "topic_tag" in fit._means:
        table["top tags"] = fit.top_tags(n_words // 2).agg(", ".join, axis=1)  # type: ignore[attr-defined]
    cut = [("text", f"The first {most} of {len(table)}.")] if most and most < len(table) else []
    return [_table(table.iloc[:most]), *cut]


def of_fit(fit: "Fit") -> str:
    title, *facts = (line.strip() for line in repr(fit).splitlines())
    return fragment([("title", title), ("list", facts), *_topics(fit, 8, most=10)])


def write_fit(path: str | os.PathLike[str], fit: Any) -> None:
    title, *facts = (line.strip() for line in repr(fit).splitlines())
    blocks: list[Block] = [("title", title), ("list", facts)]
    if topics := _topics(fit, 10):
        blocks += [("heading", "What it found"), *topics, _figure(fit.plot_topics(), "Top words")]
    if "tag_noise" in fit._means or fit._by_tag is not None:
        table = _table(fit.noise_tags().head(15).set_index("tag").round(2))
        blocks += [("heading", "Noise tags"), table, _figure(fit.plot_noise(), "Noise shares")]
    diagnosis = fit.diagnose()
    advice = [sentence for sentence in diagnosis.advice if sentence not in facts]
    blocks += [("heading", "Diagnostics"), ("list", advice), _table(diagnosis.table)]
    blocks += [_figure(fit.plot_history(), "The fit's progress"), *_settings(fit.settings)]
    write_page(path, f"A fit of {type(fit.model).__name__}", blocks)
