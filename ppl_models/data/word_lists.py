"""Stop words and vocabularies, given as a list, a file or the name of a language."""

import functools
import importlib.util
import os
import re
import string
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ppl_models.data.decoding import read_text
from ppl_models.data.validation import is_collection
from ppl_models.errors import Argument, InputError

WordList = str | os.PathLike[str] | Iterable[str] | None

# These are left of "doesn't" and "we've" once they have been split at their apostrophes.
_CONTRACTION_PARTS = (
    "ain aren couldn didn doesn don hadn hasn haven isn ll shouldn ve wasn weren wouldn"
)

# In a file of stop words, "#" or "|" begins a comment unless it is part of a word, as in "c#".
_COMMENT = re.compile(r"(?:^|(?<=\s))[#|].*")
_LISTED_WORD = re.compile(r"[^\s,;、]+")

# This folder has a file of function words for each language, written like a user's own stop list.
_STOP_LISTS = Path(__file__).with_name("stop_lists")


@functools.cache
def languages() -> tuple[str, ...]:
    """The languages that have a list of function words."""
    return tuple(sorted(path.stem for path in _STOP_LISTS.glob("*.txt")))


def function_words(language: str) -> list[str]:
    """List the function words of a language, for use as stop words.

    These are the words of its grammar: articles, pronouns, prepositions, conjunctions, auxiliary
    verbs and particles. The list also has what splitting leaves of them, such as the "ll" of
    "we'll", and for English every single letter. It has no word of content.

    A language's name as ``stop_words`` stands for this list, except for "english". That is
    scikit-learn's list, which also drops words such as "bill", "interest" and "system".

    Parameters
    ----------
    language : str
        The language's English name, such as "english" or "greek".

    Returns
    -------
    list of str
        The words, in lower case.

    Raises
    ------
    InputError
        If there is no list for the language. The message names those that have one.

    Examples
    --------
    >>> from ppl_models import Corpus, function_words
    >>> stop_words = [*function_words("english"), "please"]
    >>> Corpus.from_texts(["Please pay the interest on my bill"], stop_words=stop_words).vocabulary
    ('bill', 'interest', 'pay')
    """
    if not isinstance(language, str) or language.lower() not in languages():
        raise InputError(
            f"There is no list of function words for {language!r:.60}. "
            f"The languages are {', '.join(languages())}."
        )
    return _listed_words((_STOP_LISTS / f"{language.lower()}.txt").read_text("utf-8").splitlines())


def read_stop_words(given: object) -> list[str]:
    """The words that the option `stop_words` stands for.

    A file comes before a language of the same name, except that "english" is always the language.
    """
    if given is None:
        return []
    if isinstance(given, str) and given == "english":
        return _english_stop_words()
    if _is_file(given):
        return _listed_words(_read_lines(given))
    if isinstance(given, str) and given.lower() in languages():
        return _english_stop_words() if given.lower() == "english" else function_words(given)
    if is_collection(given):
        words = list(given)
        if all(isinstance(word, str) for word in words):
            return [str(word) for word in words]
    raise InputError(
        Argument("stop_words"),
        f" must be a list of words, a file that exists, or a language, not {given!r:.60}. "
        f"The languages are {', '.join(languages())}.",
    )


def read_vocabulary(given: object) -> object:
    """The lines of the file that the option `vocabulary` names. Any other value is passed on."""
    if _is_file(given):
        return [line.strip() for line in _read_lines(given)]
    if isinstance(given, str | os.PathLike):
        raise InputError(Argument("vocabulary"), f" is neither a list nor a file: {given!r:.60}.")
    return given


def _listed_words(lines: list[str]) -> list[str]:
    """The words on the lines of a stop list, without its comments."""
    return _LISTED_WORD.findall(" ".join(_COMMENT.sub("", line) for line in lines))


def _english_stop_words() -> list[str]:
    return [*_scikit_learn_stop_words(), *_CONTRACTION_PARTS.split(), *string.ascii_lowercase]


def _scikit_learn_stop_words() -> frozenset[str]:
    """scikit-learn's English list. Only its own file is run, since the package takes a second."""
    package = importlib.util.find_spec("sklearn")
    assert package and package.origin
    file = Path(package.origin).parent / "feature_extraction" / "_stop_words.py"
    if not file.exists():  # It is private, so a later release may move it.
        return importlib.import_module("sklearn.feature_extraction.text").ENGLISH_STOP_WORDS
    spec = importlib.util.spec_from_file_location("english_stop_words", file)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.ENGLISH_STOP_WORDS


def _is_file(name: object) -> bool:
    return isinstance(name, str | os.PathLike) and os.path.isfile(os.path.expanduser(name))


def _read_lines(name: Any) -> list[str]:
    text, _ = read_text(Path(name).expanduser(), encoding=None)
    return text.strip().splitlines()
