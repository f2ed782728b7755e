"""Finding installed fonts that have the characters of users' words."""

import functools
import unicodedata

from matplotlib import font_manager

# Matplotlib's own font lacks many scripts, so whichever of these are installed fill its gaps.
_FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans JP",
    "Source Han Sans JP",
    "IPAexGothic",
    "IPAGothic",
    "TakaoGothic",
    "Hiragino Sans",
    "Yu Gothic",
    "Meiryo",
    "MS Gothic",
    "Nirmala UI",
    "Arial Unicode MS",
)
# Unicode's names for the characters of Chinese, Japanese and Korean begin with these words.
_EAST_ASIAN_SCRIPTS = ("Cjk", "Ideographic", "Hiragana", "Katakana", "Hangul", "Bopomofo")


def chosen_for(characters: set[int]) -> tuple[list[str], set[int]]:
    """The fonts to draw some characters with, in order, and the characters that none of them has.

    After the usual fonts come those that are named for a script, as Noto Sans Devanagari is.
    """
    installed = {font.name: font.fname for font in font_manager.fontManager.ttflist}
    families = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)]
    missing = characters.difference(*(_characters_in(installed[name]) for name in families[1:]))
    missing -= _characters_in(str(font_manager.findfont("DejaVu Sans")))
    scripts = {_script_of(chr(code)) for code in missing if chr(code).isalpha()}
    for name in sorted(installed, key=lambda name: ("Sans" not in name, name)):
        if scripts.intersection(name.split()) and missing & _characters_in(installed[name]):
            families.append(name)
            missing -= _characters_in(installed[name])
    return families, missing


def to_install_for(letter: str) -> str:
    """A free font that has a letter, and the package of Debian that holds it."""
    script = _script_of(letter)
    if script in _EAST_ASIAN_SCRIPTS:
        return "Noto Sans CJK JP (Debian: fonts-noto-cjk)"
    return f"Noto Sans {script} (Debian: fonts-noto-core)"


def _script_of(letter: str) -> str:
    """The first word of a letter's name, such as "Devanagari" in DEVANAGARI LETTER KA."""
    return unicodedata.name(letter, "CJK").replace("-", " ").split()[0].title()


@functools.cache
def _characters_in(font_file: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(font_file).get_charmap())
