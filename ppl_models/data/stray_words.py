"""Warning of words that no author wrote, such as the "gt" of "&gt;" or the "https" of a link."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ppl_models.data import cleaning
from ppl_models.data.tokenizing import Tokenizing
from ppl_models.errors import Argument, Message, warn

# There is a warning if more than this share of the sampled texts have the same kind of fault.
_MIN_SHARE_OF_TEXTS = 0.1
# A wrong encoding shows only in the texts that have an accent or a curly quote.
_MIN_SHARE_WRONGLY_DECODED = 0.01
_EXAMPLE_CHARACTERS = 30

_HTML_TAG = re.compile(r"</[a-zA-Z]\w*>|<(?:br|p|div|img|a href)\b[^<>]*>")
_HTML_ENTITY = re.compile(r"&(?:[a-zA-Z][a-z]{1,7}|#\w+);")
# This matches b'...', also where the sample has cut off its end, and escapes such as \xc3\xa9.
_PRINTED_BYTES = re.compile(r"""b(['"])(?s:.*\1$|.{1990})""")
_ESCAPED_BYTES = re.compile(r"(?:\\x[89a-f][0-9a-f]){2}")
# Mail writes bytes as =C3=A9, and switches to Japanese with an escape character.
_MAIL_ENCODING = re.compile(r"(?:=[89A-F][0-9A-F]){2}|\x1b\$[@B]")
_LINK = re.compile(r"https?://|www\.\w")
_NAME = re.compile(r"@(?<![\w.+@-]@)[A-Za-z_]\w")
# Where UTF-8 is read a byte at a time, each character becomes two or more that are not ASCII.
_TWO_NOT_ASCII = re.compile(r"[\xc2-\xf4\u0102\u0420\u0421\u201a\u221a][^\x00-\x7f]")
_LOST_CHARACTER = re.compile(r"\ufffd+\w")
_END_OF_PIECE = re.compile(r"\S*$")
_START_OF_PIECE = re.compile(r"\S*")

Span = tuple[int, int]


class _Fault(NamedTuple):
    """A way in which texts come to have stray words."""

    find: Callable[[str], Span | None]
    """It says where a text first shows the fault, if it does."""
    cause: str
    """What such texts seem to be, and what to do about it."""
    min_share: float = _MIN_SHARE_OF_TEXTS


def warn_of_stray_words(sample: Sequence[str], rules: Tokenizing) -> None:
    """Give a warning for each remedy that these texts need, with an example and its words."""
    split = Tokenizing(visible_only=True, digits=rules.digits).splitter()
    for faults in _faults_by_remedy(rules):
        for fault in faults:
            found = [(text, span) for text in sample if (span := fault.find(text))]
            if len(found) > fault.min_share * len(sample):
                example = _piece_around(*found[0])
                words = ", ".join(map(repr, dict.fromkeys(split(example))))
                gives = f", which gives {words}" if words and not rules.custom else ""
                warn(f"Texts have {example!r} and the like{gives}. ", fault.cause)
                break


def _faults_by_remedy(rules: Tokenizing) -> list[list[_Fault]]:
    """The faults that these rules leave in the words. One remedy serves those of each list."""
    printed = (
        "They seem to be bytes as Python prints them, whose escapes become words. "
        "Restore each text with ast.literal_eval(text).decode()."
    )
    faults = [[_Fault(_printed_bytes, printed)]]
    if rules.custom:  # The user's own tokenizer may well deal with all the others.
        return faults

    mail = (
        "They seem to be encoded for mail. Save the messages as text from a mail program, or take "
        "each one's get_body().get_content() with Python's email package."
    )
    faults.append([_Fault(_finder(_MAIL_ENCODING, "=", "\x1b"), mail)])
    lost = "Their characters were lost when they were saved. Export them again, as UTF-8."
    faults.append([_Fault(_finder(_LOST_CHARACTER, "\ufffd"), lost)])
    entities = _finder(_HTML_ENTITY, "&")
    if not rules.strip_html:
        html = Message(
            "They seem to be HTML, whose tags become words. Pass ", Argument("strip_html=True"), "."
        )
        faults.append([_Fault(_finder(_HTML_TAG, "<"), html), _Fault(entities, html)])
    if not rules.fix_text:
        damage = [
            _mendable(_wrong_encoding, "decoded wrongly", _MIN_SHARE_WRONGLY_DECODED),
            _mendable(_backslash_escape, "escaped"),
            _mendable(_finder(cleaning.CHARACTER_CODE, "<U+", "_x00"), "escaped"),
            _mendable(_broken_word, "broken at the ends of lines"),
            _mendable(_finder(cleaning.GLYPH_NUMBER, "(cid:"), "taken from a PDF"),
        ]
        if rules.strip_html:
            damage.append(_mendable(entities, "escaped twice"))
        faults.append(damage)
    if not rules.strip_links:
        links = Message(
            "Links, @names and the RT of retweets tend to head every topic. To drop them, pass ",
            Argument("strip_links=True"),
            ".",
        )
        faults.append(
            [_Fault(_finder(_LINK, "://", "www."), links), _Fault(_finder(_NAME, "@"), links)]
        )
    return faults


def _mendable(
    find: Callable[[str], Span | None], what_happened: str, min_share: float = _MIN_SHARE_OF_TEXTS
) -> _Fault:
    cause = Message(
        f"They seem to have been {what_happened}. To mend them, pass ",
        Argument("fix_text=True"),
        ".",
    )
    return _Fault(find, cause, min_share)


def _finder(pattern: re.Pattern[str], *clues: str) -> Callable[[str], Span | None]:
    """A search for a pattern. Each match has one of the clues, which are far quicker to find."""

    def find(text: str) -> Span | None:
        for clue in clues:
            if clue in text:
                match = pattern.search(text)
                return match.span() if match else None
        return None

    return find


def _printed_bytes(text: str) -> Span | None:
    match = _PRINTED_BYTES.match(text) or ("\\x" in text and _ESCAPED_BYTES.search(text))
    return match.span() if match else None


def _backslash_escape(text: str) -> Span | None:
    match = cleaning.first_backslash_escape(text)
    return match.span() if match else None


def _broken_word(text: str) -> Span | None:
    has_hyphen = "-" in text or not text.isascii()
    match = has_hyphen and cleaning.BROKEN_WORD.search(text)
    return match.span() if match else None


def _wrong_encoding(text: str) -> Span | None:
    """Where a text looks wrongly decoded, if ftfy agrees and can mend it."""
    match = None if text.isascii() else _TWO_NOT_ASCII.search(text)
    if match is None:
        return None
    import ftfy  # This is slow to import.

    return match.span() if ftfy.fix_encoding(text) != text else None


def _piece_around(text: str, span: Span) -> str:
    """A part of a text, with some of what stands between it and the nearest white space."""
    start, end = span
    before = _END_OF_PIECE.search(text[max(0, start - _EXAMPLE_CHARACTERS // 3) : start])
    after = _START_OF_PIECE.match(text, end)
    assert before and after  # Both patterns match the empty string.
    return (before[0] + text[start:end] + after[0])[:_EXAMPLE_CHARACTERS]
