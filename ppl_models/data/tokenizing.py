"""The rules that split a text into words, and the numbering of those words."""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Callable, Iterable

import regex

from ppl_models.data import cleaning, japanese, stemming, word_lists
from ppl_models.data.phrases import Join, PhraseJoiner
from ppl_models.data.tokens import Tokens, first_document_with, number_entries
from ppl_models.data.validation import is_collection, is_integer, is_missing, without_surrogates
from ppl_models.errors import Argument, InputError

Tokenizer = Callable[[str], Iterable[str]]

# The standard `re` has no class for marks, and would cut Hindi or Thai words at each vowel sign.
_LETTERS = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_LETTERS_AND_DIGITS = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*")
# These stand between the parts of a name such as "don't", "e-mail" or "New York".
_MARKS_BETWEEN_PARTS = regex.compile(r"[-\s_'’.]")
# This table for str.translate lowers each ASCII letter, and turns the rest of ASCII into spaces.
_ASCII_LETTERS = {code: chr(code).lower() if chr(code).isalpha() else " " for code in range(128)}

# Symbols and the zero-width space separate words. They go before the text is normalized, which
# would spell ™ as "tm". Han radicals are symbols too, but they do stand for their characters.
_SYMBOLS = regex.compile(r"[[\p{So}\u200b]--\p{Han}]", regex.V1)
# Soft hyphens, joiners and the separate dot of a Turkish İ would split a word, or respell it.
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}|(?<=[Ii])\u0307")
# Arabic and Hebrew are written with or without their vowel marks. Arabic also has a stroke, U+0640,
# that only stretches a word. The marks for hamza and madda are parts of letters, and stay.
_VOWEL_MARK = (
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"
    "\u0610-\u061a\u0640\u064b-\u0652\u0656-\u065f\u0670\u06d6-\u06dc\u06df-\u06e8\u06ea-\u06ed"
)
# Some of these ligatures have a mark built in, which normalizing sets free.
_LIGATURE = "\ufb1d-\ufdff\ufe70-\ufefc"
_MARK_OR_LIGATURE = re.compile(f"[{_VOWEL_MARK}{_LIGATURE}]")
_VOWEL_MARKS = re.compile(f"[{_VOWEL_MARK}]+")


@dataclasses.dataclass(frozen=True)
class Tokenizing:
    """The rules by which a corpus's texts became words, so that new texts can be treated alike.

    A saved fit holds every field but ``tokenizer``, as plain JSON. The defaults are the rules of
    the first file format, whose files lack the later fields.

    Attributes
    ----------
    language : str or None
        "ja" if texts are segmented as Japanese.
    stop_words : tuple of str
        The words that are dropped, in lower case.
    custom : bool
        Whether the user gave a tokenizer. That is all that is known of it after a fit has been
        saved and loaded.
    tokenizer : callable or None
        The user's own function from a text to its words.
    visible_only : bool
        Whether symbols and invisible characters, such as soft hyphens, are removed first.
    strip_html : bool
        Whether only the text that a browser would show is kept.
    digits : bool
        Whether digits count as parts of words.
    joins : tuple of tuple of str
        The runs of words that count as one word. Each entry has the name, and then the words.
    text_columns : tuple of str or int
        The columns that were joined to make the texts, if those came from a table.
    missing : tuple of str
        The marks, such as "NA", that count as an empty text.
    stem : str or None
        The language by which words are stemmed, after stop words have been dropped.
    passages : int or None
        The number of words in a passage, if the texts were split into passages. This is only a
        record, since new texts are not split.
    strip_vowel_marks : bool
        Whether Arabic and Hebrew lose their vowel marks, and Arabic its stretching stroke.
    fix_text : bool
        Whether wrong encodings, escapes and words that a line's end broke are mended.
    strip_links : bool
        Whether links, e-mail addresses and @names are dropped.
    dates : tuple of tuple of str
        The columns of the table that were read as dates, each with its format.
    """

    language: str | None = None
    stop_words: tuple[str, ...] = ()
    custom: bool = False
    tokenizer: Tokenizer | None = None
    _: dataclasses.KW_ONLY
    visible_only: bool = False
    strip_html: bool = False
    digits: bool = False
    joins: tuple[Join, ...] = ()
    text_columns: tuple[str | int, ...] = ()
    missing: tuple[str, ...] = ()
    stem: str | None = None
    passages: int | None = None
    strip_vowel_marks: bool = False
    fix_text: bool = False
    strip_links: bool = False
    dates: tuple[tuple[str | int, str], ...] = ()

    @classmethod
    def from_options(
        cls,
        tokenizer: Tokenizer | None,
        language: str | None,
        stop_words: object,
        strip_html: bool = False,
        digits: bool = False,
        *,
        stem: str | None = None,
        fix_text: bool = False,
        strip_links: bool = False,
    ) -> "Tokenizing":
        """Check the options of `Corpus.from_texts`, and make the rules that they describe.

        Parameters
        ----------
        tokenizer : callable or None
            A function from a text to its words, or None for the built-in one.
        language : {"en", "ja"} or None
            "ja" segments Japanese. The others suit any language that has spaces between words.
        stop_words : str, path, list of str or None
            The words to drop: a language, a file or a list. None drops no word.
        strip_html : bool, default=False
            Whether to keep only the text that a browser would show.
        digits : bool, default=False
            Whether digits count as parts of words.
        stem : str, optional
            The language by which words are stemmed. By default they are not.
        fix_text : bool, default=False
            Whether to mend wrong encodings, escapes and words that a line's end broke.
        strip_links : bool, default=False
            Whether to drop links, e-mail addresses and @names.

        Returns
        -------
        Tokenizing
            The rules. They join a stop word of several parts, so that it is dropped whole.

        Raises
        ------
        InputError
            If an option is not valid, or a tokenizer comes with ``digits`` or Japanese.
        """
        if tokenizer is not None and not callable(tokenizer):
            raise InputError("tokenizer must be a function from a text to a list of words.")
        if language not in (None, "en", "ja"):
            raise InputError(
                f'language={language!r} is not known. Use "ja" for Japanese, leave it out for '
                "languages that put spaces between words, or pass your own tokenizer=."
            )
        if tokenizer is not None and (language == "ja" or digits):
            other = Argument("digits=True" if digits else 'language="ja"')
            raise InputError("Pass either tokenizer= or ", other, ", not both.")
        rules = cls(
            language=language,
            stop_words=normalized_stop_words(stop_words),
            custom=tokenizer is not None,
            tokenizer=tokenizer,
            visible_only=True,
            strip_html=bool(strip_html),
            digits=bool(digits),
            stem=stemming.checked_language(stem),
            strip_vowel_marks=True,
            fix_text=bool(fix_text),
            strip_links=bool(strip_links),
        )
        return rules.joining(rules.stop_words)

    def joining(self, names: Iterable[str]) -> "Tokenizing":
        """Extend the rules so that each of some names comes out of a text as one word.

        Parameters
        ----------
        names : iterable of str
            Names such as "don't", "New York" or "Apple", which would be split or respelled.

        Returns
        -------
        Tokenizing
            A copy whose new joins come before the old ones, with the longest first.
        """
        words_of = {name: self.words_in(name) for name in names}
        joins = []
        for name, words in words_of.items():
            # "Apple" takes the place of "apple", unless "apple" is one of the names too.
            is_respelled = len(words) == 1 and words[0] not in words_of
            if len(words) > 1 or is_respelled:
                joins.append((name, *words))
        joins.sort(key=len, reverse=True)
        return dataclasses.replace(self, joins=(*joins, *self.joins))

    def words_in(self, name: str) -> list[str]:
        """Split a word or a phrase as it would be split in a text.

        With the user's own tokenizer, and in Japanese, it is only split at white space.

        Parameters
        ----------
        name : str
            A stop word, or an entry of a vocabulary.

        Returns
        -------
        list of str
            Its words. The list is empty if splitting would lose a part of it, as with "c++".
        """
        if self.custom or self.language == "ja":
            return name.split()
        visible = self._without_vowel_marks(_visible_text(name))
        words = self._split(visible)
        without_marks = _MARKS_BETWEEN_PARTS.sub("", normalize(visible).lower())
        return words if "".join(words) == without_marks else []

    def splitter(self) -> Tokenizer:
        """Make the function that splits a text by these rules.

        Returns
        -------
        callable
            A function from a text to its words. The stop words are still among them, and they are
            not stemmed yet.

        Raises
        ------
        InputError
            If the rules were loaded from a file without the user's own tokenizer.
        """
        if self.custom and self.tokenizer is None:
            raise InputError(
                "The training texts went through your own tokenizer, which is not saved. "
                "Supply it with load(path, tokenizer=...), or pass lists of tokens."
            )
        stems = None if self.stem is None else stemming.Stems(self.stem)
        return functools.partial(self._tokenize, _cached_joiner(self.joins, self.stem), stems)

    def readable(self, text: str) -> str:
        """Give a text as its author saw it. This is the form in which results quote it.

        Parameters
        ----------
        text : str
            A text as it was given.

        Returns
        -------
        str
            The text without its HTML and mended, as far as these rules ask for that.
        """
        if self.strip_html:
            text = cleaning.without_html(text)
        return cleaning.mended(text) if self.fix_text else text

    def for_readable_texts(self) -> "Tokenizing":
        """Make the rules for texts that have already been through `readable`.

        Returns
        -------
        Tokenizing
            A copy that leaves out those steps.
        """
        return dataclasses.replace(self, strip_html=False, fix_text=False, missing=())

    def without_stop_words(self, words: Iterable[str]) -> list[str | None]:
        """Put None in place of each stop word.

        Parameters
        ----------
        words : iterable of str
            Words in any case.

        Returns
        -------
        list of str or None
            An entry for each word, in the same order.
        """
        stop_words = set(self.stop_words)
        return [None if word.lower() in stop_words else word for word in words]

    def _tokenize(
        self, joiner: PhraseJoiner, stems: stemming.Stems | None, text: str
    ) -> Iterable[str]:
        """Apply the rules to one text. Stop words and stems are left for the distinct words."""
        if self.missing and text.strip() in self.missing:
            return []
        if self.strip_html or self.fix_text:
            text = self.readable(text)
        if self.strip_links:
            text = cleaning.without_links(text)
        if self.tokenizer is not None:
            words = self.tokenizer(text)
        elif self.visible_only and not text.isascii():
            words = self._split(self._without_vowel_marks(_visible_text(text)))
        else:
            words = self._split(text)
        # If the user's tokenizer gave no list, that is passed on for `number_words` to refuse.
        if self.joins and is_collection(words):
            return joiner.join(words, stems)
        return words

    def _without_vowel_marks(self, text: str) -> str:
        if not self.strip_vowel_marks or not _MARK_OR_LIGATURE.search(text):
            return text
        return _VOWEL_MARKS.sub("", normalize(text))

    def _split(self, text: str) -> list[str]:
        """Split a text with the built-in tokenizer."""
        if self.language == "ja":
            text = " ".join(japanese.content_words(normalize(text)))
        if self.digits:
            return _LETTERS_AND_DIGITS.findall(normalize(text).lower())
        return split_letters(text)


# Without the cache, a stream of small predictions would build the joiner's tables each time.
_cached_joiner = functools.lru_cache(maxsize=4)(PhraseJoiner)


def split_letters(text: str) -> list[str]:
    """The default tokenizer, whose words are lower-case runs of letters with their marks."""
    if text.isascii():  # This gives the same words as the pattern does, several times faster.
        return text.translate(_ASCII_LETTERS).split()
    return _LETTERS.findall(normalize(text).lower())


def normalize(text: str) -> str:
    """Give one spelling to composed, decomposed, full-width and half-width characters."""
    return unicodedata.normalize("NFKC", text)


def normalized_stop_words(stop_words: object) -> tuple[str, ...]:
    """The sorted words of the option `stop_words`, in lower case and with both apostrophes."""
    spellings = set()
    for given in word_lists.read_stop_words(stop_words):
        word = normalize(given).lower()
        spellings.add(word.replace("'", "’"))
        spellings.add(word.replace("’", "'"))
    return tuple(sorted(spellings))


def _visible_text(text: str) -> str:
    """The text with spaces for its symbols, and without its invisible characters."""
    if text.isascii():
        return text
    return _INVISIBLE.sub("", _SYMBOLS.sub(" ", text.replace("İ", "I")))


def as_word(entry: object) -> str | None:
    """The normal spelling of a string or an integer, and None for anything else."""
    if isinstance(entry, str) or is_integer(entry):
        return normalize(without_surrogates(str(entry)))
    return None


def number_words(
    docs: Iterable[object], argument: str, split: Tokenizer | None = None
) -> tuple[Tokens, list[str], int]:
    """Number the words of some documents: the tokens, each id's word and the number of documents.

    The documents are raw texts if `split` is given, and otherwise lists of tokens. `argument` is
    what messages call them.
    """
    lists = (_words_of(doc, f"{argument}[{row}]", split) for row, doc in enumerate(docs))
    tokens, entries, n_docs = number_entries(lists, argument)
    words = []
    for number, entry in enumerate(entries):
        word = as_word(entry)
        if word is None:
            raise InputError(
                f"{argument}[{first_document_with(tokens, number)}] has the token {entry!r}. "
                "Tokens must be strings or integers."
            )
        words.append(word)
    return tokens, words, n_docs


def _words_of(doc: object, where: str, split: Tokenizer | None) -> Iterable[object]:
    """The words of one document, which must be a text if `split` is given and else a list."""
    if is_missing(doc):
        return ()
    if split is None:
        if is_collection(doc):
            return doc
        kind = "a string" if isinstance(doc, str) else type(doc).__name__
        raise InputError(
            f"{where} is {kind}, not a list of tokens. "
            "Split it first, or use Corpus.from_texts for raw text."
        )
    if not isinstance(doc, str):
        raise InputError(
            f"{where} is {type(doc).__name__}, not a string. For lists of tokens "
            "use Corpus.from_tokens, and for a count matrix Corpus.from_counts."
        )
    words = split(doc)
    # The test for a list comes first because it is the faster one.
    if not isinstance(words, list) and not is_collection(words):
        raise InputError(
            f"tokenizer returned {type(words).__name__} for {where}, not a list of words."
        )
    return words
