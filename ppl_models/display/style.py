"""What all figures share: colors, fonts, and users' words shown as they are."""

import io
from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppl_models.display import fonts
from ppl_models.errors import warn

# Okabe and Ito's palette, which color-blind readers can tell apart.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
BLUE = COLORS[0]
ORANGE = COLORS[1]
RED = COLORS[5]
GRAY = "#777777"


class Plot(Figure):
    """A Matplotlib figure that a notebook shows once, even as a cell's last value."""

    def _ipython_display_(self) -> None:
        from IPython.display import display_png

        display_png(png(self), raw=True)


def png(figure: Figure) -> bytes:
    """Render the figure as a PNG image, and close it so that pyplot lets go of it."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=90)
    plt.close(figure)
    return buffer.getvalue()


def new_figure(width: float, height: float) -> Figure:
    """An empty figure that lays itself out. Its size is in inches."""
    return plt.figure(figsize=(width, height), layout="constrained", FigureClass=Plot)


def tidy(axes: Axes, **labels: str) -> None:
    """Label the axes, and drop the box around them."""
    axes.set(**labels)
    axes.spines[["top", "right"]].set_visible(False)


def percent(share: float) -> str:
    """A share as a percentage with no more decimals than it needs, such as 90% or 2.5%."""
    return f"{100 * share:g}%"


class Lettering:
    """How to draw users' words: never as mathtext, and in a font that has their characters.

    It is built from all the words of a figure, and warns once if no font has some of their
    letters. Call it on a word for the text to draw, and pass `style` to Matplotlib with that text.
    """

    def __init__(self, words: Iterable[object]) -> None:
        used = {ord(character) for word in words for character in str(word)}
        families, missing = fonts.chosen_for(used)
        self._boxes = dict.fromkeys(missing, "□")
        self.style: dict[str, Any] = {"fontfamily": families, "parse_math": False}
        letters = sorted(chr(code) for code in missing if chr(code).isalpha())
        if letters:
            warn(
                f"No font that Matplotlib knows has {''.join(letters[:5])!r}, so boxes are drawn. "
                f"Install {fonts.to_install_for(letters[0])}, delete the fontlist file in "
                "matplotlib.get_cachedir(), and restart Python."
            )

    def __call__(self, word: object, longest: int = 22) -> str:
        """The word with a box for each missing character, cut to `longest` characters."""
        text = str(word).translate(self._boxes)
        return text if len(text) <= longest else text[: longest - 1] + "…"
