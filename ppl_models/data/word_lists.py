"""Stop words and vocabularies, given as a list, a file or the name of a language."""

import os
import re
import string
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import stop_words

from ppl_models.data.decoding import read_text
from ppl_models.data.validation import is_collection
from ppl_models.errors import Argument, InputError

WordList = str | os.PathLike[str] | Iterable[str] | None

# What is left of "doesn't" and "we've" once apostrophes have split them.
_CONTRACTION_PARTS = (
    *("ain", "aren", "couldn", "didn", "doesn", "don", "hadn", "hasn", "haven", "isn", "ll"),
    *("shouldn", "ve", "wasn", "weren", "wouldn"),
)
_COMMENT = re.compile(r"(?:^|(?<=\s))[#|].*")


def _is_file(name: object) -> bool:
    return isinstance(name, str | os.PathLike) and os.path.isfile(os.path.expanduser(name))


def _lines(name: Any) -> list[str]:
    return read_text(Path(name).expanduser(), None)[0].strip().splitlines()


def stop_list(given: object) -> list[str]:
    if given is None:
        return []
    if isinstance(given, str) and given == "english":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # slow to import

        return [*ENGLISH_STOP_WORDS, *_CONTRACTION_PARTS, *string.ascii_lowercase]
    if _is_file(given):
        return re.findall(r"[^\s,;、]+", " ".join(_COMMENT.sub("", x) for x in _lines(given)))
    if isinstance(given, str) and given.lower() in stop_words.AVAILABLE_LANGUAGES:
        lower = given.lower()
        return stop_list(lower) if lower == "english" else list(stop_words.get_stop_words(lower))
    words = list(given) if is_collection(given) else [None]
    if all(isinstance(word, str) for word in words):
        return list(map(str, words))
    raise InputError(
        Argument("stop_words"),
        f" must be a list of words, a file that exists, or a language, not {given!r:.60}. "
        f"The languages are {', '.join(sorted(stop_words.AVAILABLE_LANGUAGES))}.",
    )


def vocabulary_list(given: object) -> object:
    """A file has a word on each line. Anything else is passed on."""
    if _is_file(given):
        return [line.strip() for line in _lines(given)]
    if isinstance(given, str | os.PathLike):
        raise InputError(Argument("vocabulary"), f" is neither a list nor a file: {given!r:.60}.")
    return given
