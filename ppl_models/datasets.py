"""Corpora to try the models on."""

from importlib import resources

from ppl_models.data import Corpus, read_corpus

__all__ = ["bookmarks"]


def bookmarks() -> Corpus:
    """72 short, model-written descriptions of bookmarks, without English stop words.

    There are four themes: phones and laptops (the class "gadgets"), and baking and cooking
    ("food"). Eight documents are model-labelled. "apple" occurs in both classes. Tags name the
    class, the theme and sometimes a finer subject; `toread`, on half of each theme, is noise.
    """
    with resources.as_file(resources.files("ppl_models.data") / "bookmarks.jsonl") as path:
        return read_corpus(path, stop_words="english")
