"""Getting at the prose of a raw text, and noticing when texts are something else."""

import html.parser
import re
from collections.abc import Sequence

import regex

from ppl_models.errors import Argument, Message, warn

# Unicode's compatibility forms would spell ™ as "tm". Han radicals do stand for their characters.
_BETWEEN_WORDS = regex.compile(r"[[\p{So}\u200b]--\p{Han}]", regex.V1)
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}|(?<=[Ii])\u0307")
_WITHIN_WORDS = {"b", "em", "i", "mark", "strong", "sub", "sup", "u", "wbr"}
_NOT_PROSE = {
    re.compile(r"</[a-zA-Z]\w*>|<(?:br|p|div|img|a href)\b[^<>]*>|&(?:nbsp|amp|quot|#\w+);"): (
        Message("HTML, whose tags become words. Pass ", Argument("strip_html=True"))
    ),
    re.compile(r"""^b(['"])(?s:.*\1$|.{1990})|(?:\\x[89a-f][0-9a-f]){2}"""): (
        "bytes as Python prints them, whose escapes become words. Restore each text with "
        "ast.literal_eval(text).decode()"
    ),
}


def visible(text: str) -> str:
    """Without symbols, soft hyphens, joiners and the dot of a Turkish İ, which all split words."""
    if text.isascii():
        return text
    return _INVISIBLE.sub("", _BETWEEN_WORDS.sub(" ", text.replace("İ", "I")))


class _Shown(html.parser.HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        self.parts.append("" if tag in _WITHIN_WORDS else " ")

    def handle_data(self, data: str) -> None:
        if self.cdata_elem not in ("script", "style"):
            self.parts.append(data)


def without_html(text: str) -> str:
    """What a browser would show."""
    shown = _Shown()
    shown.feed(text.replace("<![", "<!-["))  # at which older parsers raise
    shown.close()
    return "".join(shown.parts)


def warn_if_not_prose(sample: Sequence[str], html_is_meant: bool) -> None:
    for pattern, what in list(_NOT_PROSE.items())[html_is_meant:]:
        found = [match[0] for text in sample if (match := pattern.search(text))]
        if len(found) > len(sample) / 10:
            warn(f"Texts have {found[0][:30]!r} and the like. They seem to be ", what, ".")
