"""From raw texts or lists of tokens to numbered words."""

import dataclasses
import string
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import regex

from ppl_models.data import japanese
from ppl_models.data.arguments import is_collection, is_integer, is_missing
from ppl_models.data.tokens import Tokens, first_document, number_entries
from ppl_models.errors import InputError

Tokenizer = Callable[[str], Iterable[str]]

# The standard `re` has no class for marks, and would cut Hindi or Thai words at each vowel sign.
_LETTERS = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_ASCII_LETTERS = {code: chr(code).lower() if chr(code).isalpha() else " " for code in range(128)}

# What is left of "doesn't" and "we've" once apostrophes have split them.
_CONTRACTION_PARTS = (
    *("ain", "aren", "couldn", "didn", "doesn", "don", "hadn", "hasn", "haven", "isn", "ll"),
    *("shouldn", "ve", "wasn", "weren", "wouldn"),
)


@dataclasses.dataclass(frozen=True)
class Tokenizing:
    """How a corpus's texts became words, so that new texts can be treated alike.

    Every field but `tokenizer` is plain JSON. `custom` records that there was a function, which
    is all that is known of it after saving and loading.
    """

    language: str | None = None
    stop_words: tuple[str, ...] = ()
    custom: bool = False
    tokenizer: Tokenizer | None = None

    @classmethod
    def from_options(cls, tokenizer: Any, language: Any, stop_words: Any) -> "Tokenizing":
        if tokenizer is not None and not callable(tokenizer):
            raise InputError("tokenizer must be a function from a text to a list of words.")
        if language not in (None, "en", "ja"):
            raise InputError(
                f'language={language!r} is not known. Use "ja" for Japanese, leave it out for '
                "languages that put spaces between words, or pass your own tokenizer=."
            )
        if tokenizer is not None and language == "ja":
            raise InputError('Pass either tokenizer= or language="ja", not both.')
        return cls(language, _stop_list(stop_words), tokenizer is not None, tokenizer)

    def splitter(self) -> Tokenizer:
        """The function from a text to its words, stop words included."""
        if self.tokenizer is not None:
            return self.tokenizer
        if self.custom:
            raise InputError(
                "The training texts went through your own tokenizer, which is not saved. "
                "Supply it with load(path, tokenizer=...), or pass lists of tokens."
            )
        return _split_japanese if self.language == "ja" else split_letters


def normalize(text: str) -> str:
    """One spelling for composed, decomposed, full-width and half-width characters."""
    return unicodedata.normalize("NFKC", text)


def split_letters(text: str) -> list[str]:
    """The default tokenizer: lower-case runs of letters, with their marks."""
    if text.isascii():  # the same words as below, several times faster
        return text.translate(_ASCII_LETTERS).split()
    return _LETTERS.findall(normalize(text).lower())


def as_word(entry: Any) -> str | None:
    """The normal spelling of a string or an integer, and None for anything else."""
    return normalize(str(entry)) if isinstance(entry, str) or is_integer(entry) else None


def number_texts(
    texts: Iterable[Any], split: Tokenizer, name: str
) -> tuple[Tokens, list[str], int]:
    """The tokens of raw texts, the word that each id stands for, and the number of texts."""
    return _number_words(_split_each(texts, split, name), name)


def number_token_lists(docs: Iterable[Any], name: str) -> tuple[Tokens, list[str], int]:
    """As `number_texts`, for documents that are split already."""
    return _number_words(_check_each(docs, name), name)


def _split_japanese(text: str) -> list[str]:
    return split_letters(" ".join(japanese.content_words(normalize(text))))


def _split_each(texts: Iterable[Any], split: Tokenizer, name: str) -> Iterator[Iterable[Any]]:
    for row, text in enumerate(texts):
        if isinstance(text, str):
            words = split(text)
            if not isinstance(words, list) and not is_collection(words):
                raise InputError(
                    f"tokenizer returned {type(words).__name__} for {name}[{row}]. "
                    "It must return a list of words."
                )
            yield words
        elif is_missing(text):
            yield ()
        else:
            raise InputError(
                f"{name}[{row}] is {type(text).__name__}, not a string. For lists of tokens "
                "use Corpus.from_tokens, and for a count matrix Corpus.from_counts."
            )


def _check_each(docs: Iterable[Any], name: str) -> Iterator[Iterable[Any]]:
    for row, doc in enumerate(docs):
        if is_collection(doc):
            yield doc
        elif is_missing(doc):
            yield ()
        else:
            kind = "a string" if isinstance(doc, str) else type(doc).__name__
            raise InputError(
                f"{name}[{row}] is {kind}, not a list of tokens. "
                "Split it first, or use Corpus.from_texts for raw text."
            )


def _number_words(docs: Iterable[Iterable[Any]], name: str) -> tuple[Tokens, list[str], int]:
    tokens, entries, n_docs = number_entries(docs, name)
    words = []
    for number, entry in enumerate(entries):
        if (word := as_word(entry)) is None:
            raise InputError(
                f"{name}[{first_document(tokens, number)}] has the token {entry!r}. "
                "Tokens must be strings or integers."
            )
        words.append(word)
    return tokens, words, n_docs


def _stop_list(stop_words: Any) -> tuple[str, ...]:
    if stop_words is None:
        return ()
    if isinstance(stop_words, str) and stop_words == "english":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # slow to import

        return tuple(sorted({*ENGLISH_STOP_WORDS, *_CONTRACTION_PARTS, *string.ascii_lowercase}))
    if is_collection(stop_words):
        words = list(stop_words)
        if all(isinstance(word, str) for word in words):
            return tuple(sorted({normalize(word).lower() for word in words}))
    raise InputError(f'stop_words must be "english" or a list of words, not {stop_words!r:.60}.')
