"""Finding where the sentences of a text end.

The rules are simple, because a mistake only moves the end of a passage or of a quotation. What
matters is that a text is never cut inside a word, and that its pieces add up to the whole of it.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence

import regex

# A sentence may end at a mark that white space follows, at one of the marks that Chinese and
# Japanese write without a space, or at a blank line. Closing quotes and brackets stay with it.
_POSSIBLE_END = regex.compile(
    r"""(?P<mark>[.!?…।॥؟۔։።])["'”’»)\]]*+\s++"""
    r"""|[。！？｡]++[」』）”’]*+\s*+"""
    r"""|\n[^\S\n]*+\n\s*+"""
)

# The period after one of these does not end a sentence, even though a capital letter follows.
_TITLES = regex.compile(
    "adm|capt|cf|col|dr|fig|ft|gen|gov|hon|hr|jr|lt|maj|messrs|mlle|mme|mr|mrs|ms|mt|pres|prof|rep"
    "|rev|sen|sgt|sr|sra|st|vs"
)
# Nor does the period after one of these, if a number follows.
_BEFORE_NUMBERS = regex.compile(
    "al|apr|art|aug|ca|ch|dec|eq|feb|jan|jul|jun|mar|no|nos|nov|nr|oct|pp|sec|sep|sept|vol"
)
# This matches backwards from a period, and finds the word that the period belongs to.
_WORD_BEFORE = regex.compile(r"(?r)[\p{L}\p{M}\p{N}.'’]*")
# An initial, as in "John F. Kennedy", or several, as in "U.S.", "e.g." and "Ph.D.".
_INITIALS = regex.compile(r"(?:\p{L}{1,2}\.)*[\p{Lu}\p{Ll}]")

# A sentence that is too long is cut at the first of these that helps: the ends of its lines, the
# ends of its clauses, and the spaces between its words.
_WEAKER_ENDS = (
    regex.compile(r"[\r\n]\s*"),
    regex.compile(r"[,;:]\s+|[、，；：]\s*"),
    regex.compile(r"\s+"),
)


def split_sentences(text: str, is_too_long: Callable[[str], bool]) -> list[str]:
    """The sentences of a text, each with the white space after it. Joined, they are the text.

    A sentence that `is_too_long` comes as its lines, its clauses or even its single words.
    """
    has_capitals = not text.islower()
    ends = [end.end() for end in _POSSIBLE_END.finditer(text) if _is_end(end, has_capitals)]
    pieces = []
    for sentence in _cut(text, ends):
        pieces += _broken_up(sentence, is_too_long, _WEAKER_ENDS)
    return pieces


def _broken_up(
    text: str, is_too_long: Callable[[str], bool], patterns: Sequence[regex.Pattern[str]]
) -> list[str]:
    """Cut a long text after each match of the first pattern, and its long pieces by the others."""
    if not patterns or not is_too_long(text):
        return [text]
    pieces = []
    for piece in _cut(text, (end.end() for end in patterns[0].finditer(text))):
        pieces += _broken_up(piece, is_too_long, patterns[1:])
    return pieces


def _is_end(found: regex.Match[str], has_capitals: bool) -> bool:
    """Whether a possible end of a sentence is a real one."""
    if found["mark"] is None or found[0].count("\n") > 1:
        return True
    text = found.string
    next_character = text[found.end() : found.end() + 1]
    if has_capitals and next_character.islower():
        return False
    if found["mark"] != ".":
        return True
    before = _WORD_BEFORE.match(text, endpos=found.start())
    word = before[0] if before else ""
    if next_character.isdigit() and _BEFORE_NUMBERS.fullmatch(word.lower()):
        return False
    return not _TITLES.fullmatch(word.lower()) and not _INITIALS.fullmatch(word)


def _cut(text: str, positions: Iterable[int]) -> list[str]:
    """The pieces of a text between some positions, without any empty one."""
    bounds = itertools.pairwise([0, *positions, len(text)])
    return [text[start:end] for start, end in bounds if start < end]
