"""Taking out of a text what its author did not write: markup, links, and damage from exports."""

import html.parser
import re

import regex

# These HTML tags may stand inside a word. Every other tag separates words.
_INLINE_TAGS = {"b", "em", "i", "mark", "strong", "sub", "sup", "u", "wbr"}

# Japanese and Chinese have no space after a link or a name, so their characters end one.
_EAST_ASIAN = "\u2e80-\uffff"
_LINK = re.compile(
    rf"(?i)(?:https?://|(?<![a-z])(?:www\.|(?:t\.co|bit\.ly|pic\.twitter\.com)/))[^\s{_EAST_ASIAN}]+"
)
_LETTER_OF_NAME = rf"[^\W{_EAST_ASIAN}]"
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII)
# An "RT" before an @name marks a retweet.
_NAME = re.compile(
    rf"(?:\b[Rr][Tt]:? ?)?(?<!{_LETTER_OF_NAME})@{_LETTER_OF_NAME}+(?:[.@-]{_LETTER_OF_NAME}+)*"
)

# JSON and Python write a line break as \n and a character as \u00e9.
_BACKSLASH_ESCAPE = re.compile(r"\\{1,2}(?:[nrt]|u([0-9a-fA-F]{4}))")
_BACKSLASH_OF_THE_AUTHOR = re.compile(
    r"""
    \\ (?! [nrt] | u[0-9a-fA-F]{4} ) [a-zA-Z]  # No escape begins so.
    | \\ (?: nabla | neq? | not | nu | rho | right[a-z]* | ref | rm
           | tau | text[a-z]{0,2} | theta | tilde | times | to ) (?![a-z])  # These are LaTeX.
    | :\\ (?<= \b[C-H]:\\ )  # This is a path on Windows.
    """,
    re.VERBOSE,
)
# R writes a character that its locale lacks as <U+00E9>, and Excel a carriage return as _x000D_.
CHARACTER_CODE = re.compile(r"<U\+(0{0,3}[0-9A-F]?[0-9A-F]{4})>|_x(00[01][0-9A-F])_")

# Text from a PDF keeps the hyphens at which its lines were broken, even if the breaks have become
# spaces. Before a conjunction such a hyphen is the author's, as in "pre- and post-war".
BROKEN_WORD = regex.compile(
    r"[-\u2010\xad](?<=\p{L}{2}.)(?:[ \t]*\r?\n[ \t]*| )(?=\p{Ll}{2})"
    r"(?!(?:and|or|nor|to|vs|und|oder|bzw|sowie|en|of|och|og|eller|ja|et|ou)\b)"
)
# It may also have a glyph's number in place of the glyph. In TeX's fonts these are the ligatures.
GLYPH_NUMBER = re.compile(r"\(cid:(\d+)\)")
_LIGATURES = {"11": "ff", "12": "fi", "13": "fl", "14": "ffi", "15": "ffl"}


class _TextCollector(html.parser.HTMLParser):
    """Collects the text between the tags of a page, apart from scripts and styles."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag not in _INLINE_TAGS:
            self.parts.append(" ")

    def handle_data(self, data: str) -> None:
        if self.cdata_elem not in ("script", "style"):
            self.parts.append(data)


def without_html(text: str) -> str:
    """The text that a browser would show."""
    collector = _TextCollector()
    # Older versions of the parser raise at "<![", so that is turned into the start of a comment.
    collector.feed(text.replace("<![", "<!-["))
    collector.close()
    return "".join(collector.parts)


def without_links(text: str) -> str:
    """The text with a space for each link, e-mail address and @name."""
    text = _LINK.sub(" ", text)
    return _NAME.sub(" ", _ADDRESS.sub(" ", text)) if "@" in text else text


def mended(text: str) -> str:
    """The text without its escapes, its broken words and the effects of a wrong encoding."""
    import ftfy  # This is slow to import.

    if first_backslash_escape(text):
        text = _BACKSLASH_ESCAPE.sub(_character_of_code, text)
    text = CHARACTER_CODE.sub(_character_of_code, text)
    text = ftfy.fix_text(text, unescape_html=True, uncurl_quotes=False)
    text = GLYPH_NUMBER.sub(lambda glyph: _LIGATURES.get(glyph[1], " "), text)
    return BROKEN_WORD.sub("", text)


def first_backslash_escape(text: str) -> re.Match[str] | None:
    """The text's first escape, unless it has none or its backslashes seem to be the author's."""
    if "\\" not in text or _BACKSLASH_OF_THE_AUTHOR.search(text):
        return None
    return _BACKSLASH_ESCAPE.search(text)


def _character_of_code(escape: re.Match[str]) -> str:
    """The character whose number a match has in hexadecimal, or else a line break."""
    return chr(int(escape[escape.lastindex], 16)) if escape.lastindex else "\n"
