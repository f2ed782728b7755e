"""Fit each story of examples/gallery to real text, and rewrite its section of docs/gallery.md.

`python -m benchmarks.gallery FOLDER [--only STORY ...]`, on an otherwise idle machine.
"""

import functools
import importlib
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import pages
from benchmarks.timings import common
from ppl_models import LDA, NCTM, Corpus, derive
from ppl_models.results.fit import Fit

EXAMPLES = Path(__file__).parents[1] / "examples" / "gallery"
ROWS_SHOWN, WORDS_SHOWN = 4, 8

# For each story, its corpus and whether stop words are kept, for a background to take them.
CORPORA = {
    "background_words": ("stackoverflow", True),
    "author_topic": ("reuters", False),
    "short_texts": ("stackoverflow", True),
    "labeled_lda": ("reuters", False),
    "pachinko": ("stackoverflow", False),
    "words_by_group": ("reuters", False),
    "noise_by_document": ("reuters", False),
}


def corpus_for(folder: Path, story: str) -> Corpus:
    """Reuters' tagged training articles, or all the titles, with words in five texts or more."""
    name, keeps_stop_words = CORPORA[story]
    rows = pages.rows(folder, name)
    options = {}
    if name == "reuters":
        rows = [row for row in rows if row["split"] == "train" and row["tags"]]
        groups = ["finance" if {"earn", "acq"} & set(row["tags"]) else "other" for row in rows]
        options = {"tags": [row["tags"] for row in rows], "metadata": {"group": groups}}
    stop_words = None if keeps_stop_words else "english"
    texts = [row["text"] for row in rows]
    corpus = Corpus.from_texts(texts, stop_words=stop_words, min_df=5, **options)
    return corpus[corpus.lengths > 0]


def joined(fit: Fit, variable: str, **where: int) -> str:
    """The likeliest outcomes of one row of a table."""
    row = fit.mean(variable).isel(where).to_series()
    return " ".join(row.nlargest(WORDS_SHOWN).index)


def rows_shown(fit: Fit, story: str) -> dict[str, str]:
    """The first reliable topics, or the commonest tags' topics, and what the story adds."""
    top_words = fit.top_words(WORDS_SHOWN).agg(" ".join, axis=1)
    if story == "labeled_lda":
        commonest = np.argsort(-np.bincount(fit.corpus.tag_tokens.id))[:ROWS_SHOWN]
        return top_words.iloc[commonest].to_dict()
    status = fit.diagnose().topics
    topics = status.index[status == "reliable"][:ROWS_SHOWN]
    if story == "words_by_group":
        rows = {}
        for k in status.index[:2]:
            rows[f"topic {k} ({status[k]}), shared"] = top_words[k]
            for g, group in enumerate(np.unique(fit.corpus.metadata["group"])):
                rows[f"topic {k}, {group}"] = joined(fit, "group_topic_word", group=g, topic=k)
        return rows
    rows = {f"topic {k}": top_words[k] for k in topics}
    if "background_word" in fit.posterior.means:
        share = float(fit.mean("background_share"))
        rows[f"background, {share:.0%} of words"] = joined(fit, "background_word")
    if "noise_tag" in fit.posterior.means:
        rows["noise tags"] = joined(fit, "noise_tag")
    return rows


def section(folder: Path, story: str) -> str:
    warnings.simplefilter("ignore")
    training, held_out = corpus_for(folder, story).split(test=0.1)
    model = derive(importlib.import_module(f"examples.gallery.{story}").story)
    seconds, fit = common.timed(model.fit, training, progress=False)
    gigabytes = common.peak_gigabytes()

    diagnosis = fit.diagnose()
    reliable = ""
    if diagnosis.topics is not None:
        reliable = f"{(diagnosis.topics == 'reliable').sum()} of {len(diagnosis.topics)}"
    n_topics = len(fit.top_words())
    peer, score = LDA(n_topics), "perplexity"
    if story == "noise_by_document":
        peer, score = NCTM(n_topics), "tag_perplexity"
    own, of_peer = (
        getattr(each, score)(held_out) for each in (fit, peer.fit(training, progress=False))
    )
    table = pd.Series(rows_shown(fit, story), name="Likeliest").rename_axis("Row").to_frame()
    corpus = {"reuters": "Reuters", "stackoverflow": "Stack Overflow titles"}[CORPORA[story][0]]
    row = {
        "Words": f"{training.lengths.sum():,}",
        "Seconds": f"{seconds:.0f}",
        "Peak GB": gigabytes,
        "State": f"`{diagnosis.state}`",
        "Reliable topics": reliable,
        f"Held-out `{score}`": own,
        f"That of `{type(peer).__name__}({n_topics})`": of_peer,
    }
    return (
        f"```python\n{(EXAMPLES / f'{story}.py').read_text('utf-8')}```\n\n"
        f"{pages.table_of({corpus: row}, 'Corpus')}\n\n"
        f"{pages.markdown(table).replace('---:', '---')}"
    )


if __name__ == "__main__":
    run = functools.partial(common.in_new_process, section)
    pages.rewrite("gallery.md", list(CORPORA), run)
