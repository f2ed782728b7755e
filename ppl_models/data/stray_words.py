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

# Such a function says where a text first shows a fault, if it does.
Finder = Callable[[str], re.Match[str] | None]


class _Fault(NamedTuple):
    """A way in which texts come to have stray words."""

    find: Finder
    cause: str
    """What such texts seem to be, and what to do about it."""
    min_share: float = _MIN_SHARE_OF_TEXTS


def warn_of_stray_words(sample: Sequence[str], rules: Tokenizing) -> None:
    """Give a warning for each remedy that these texts need, with an example and its words."""
    split = Tokenizing(visible_only=True, digits=rules.digits).splitter()
    for faults in _faults_by_remedy(rules):
        for fault in faults:
            found = list(filter(None, map(fault.find, sample)))
            if len(found) > fault.min_share * len(sample):
                example = _piece_around(found[0])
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
            _mendable(cleaning.first_backslash_escape, "escaped"),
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


def _mendable(find: Finder, what_happened: str, min_share: float = _MIN_SHARE_OF_TEXTS) -> _Fault:
    cause = Message(
        f"They seem to have been {what_happened}. To mend them, pass ",
        Argument("fix_text=True"),
        ".",
    )
    return _Fault(find, cause, min_share)


def _finder(pattern: re.Pattern[str], *clues: str) -> Finder:
    """A search for a pattern. Each match has one of the clues, which are far quicker to find."""

    def find(text: str) -> re.Match[str] | None:
        for clue in clues:
            if clue in text:
                return pattern.search(text)
        return None

    return find


def _printed_bytes(text: str) -> re.Match[str] | None:
    return _PRINTED_BYTES.match(text) or (_ESCAPED_BYTES.search(text) if "\\x" in text else None)


def _broken_word(text: str) -> re.Match[str] | None:
    may_have_a_hyphen = "-" in text or not text.isascii()
    return cleaning.BROKEN_WORD.search(text) if may_have_a_hyphen else None


def _wrong_encoding(text: str) -> re.Match[str] | None:
    """Where a text looks wrongly decoded, if ftfy agrees and can mend it."""
    match = None if text.isascii() else _TWO_NOT_ASCII.search(text)
    if match is None:
        return None
    import ftfy  # This is slow to import.

    return match if ftfy.fix_encoding(text) != text else None


def _piece_around(match: re.Match[str]) -> str:
    """A part of a text, with some of what stands between it and the nearest white space."""
    text, (start, end) = match.string, match.span()
    before = _END_OF_PIECE.search(text[max(0, start - _EXAMPLE_CHARACTERS // 3) : start])
    after = _START_OF_PIECE.match(text, end)
    assert before and after  # Both patterns match the empty string.
    return (before[0] + match[0] + after[0])[:_EXAMPLE_CHARACTERS]
