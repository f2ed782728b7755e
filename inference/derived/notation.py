"""Building a formula as plain text and as LaTeX at once, so that the two cannot differ."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class Formula(NamedTuple):
    text: str
    latex: str


EVERY = Formula(":", ":")  # in place of an index that is summed over


def _escaped(text: str) -> str:
    """Text for LaTeX. A character that has a meaning there and no safe escape becomes a space."""
    return re.sub(r"([_#$%&{}])", r"\\\1", re.sub(r"[\\^~<>]", " ", text))


def _joined(parts: Sequence[Formula], between: str = ", ", in_latex: str = ", ") -> Formula:
    return Formula(between.join(p.text for p in parts), in_latex.join(p.latex for p in parts))


def name(text: str) -> Formula:
    is_letter = len(text) == 1 and text.isalpha()
    return Formula(text, text if is_letter else rf"\mathrm{{{_escaped(text)}}}")


def words(text: str) -> Formula:
    return Formula(text, rf"\text{{{_escaped(text)}}}")


def number(value: float) -> Formula:
    text = f"{value:g}" if value < 1e5 else f"{value:.0f}"
    return Formula(text, re.sub(r"e-0*(\d+)", r" \\cdot 10^{-\1}", text))


def times(count: Formula, value: float) -> Formula:
    return _joined([count, number(value)], " * ", r" \cdot ")


def plus(first: Formula, second: Formula) -> Formula:
    return _joined([first, second], " + ", " + ")


def shifted(value: Formula, offset: int) -> Formula:
    sign = " + " if offset > 0 else " - "
    return _joined([value, number(abs(offset))], sign, sign) if offset else value


def entry(letter: str, table: str, indices: Sequence[Formula]) -> Formula:
    """Such as n_topic_word[k, word]."""
    at = _joined(indices)
    latex = rf"{letter}^{{{name(table).latex}}}_{{{at.latex}}}"
    return Formula(f"{letter}_{table}[{at.text}]", latex)


def bracketed(inner: Formula) -> Formula:
    return Formula(f"({inner.text})", rf"\left({inner.latex}\right)")


def call(function: Formula, arguments: Sequence[Formula]) -> Formula:
    return _joined([function, bracketed(_joined(arguments))], "", "")


def probability(value: Formula, given: Sequence[Formula]) -> Formula:
    inner = _joined([value, _joined(given)], " | ", r" \mid ") if given else value
    return call(name("p"), [inner])


def ratio(above: Formula, below: Formula, brackets: bool = False) -> Formula:
    """A fraction. With `brackets`, the text puts them around each part that is a sum."""
    parts = [f"({p.text})" if brackets and " + " in p.text else p.text for p in (above, below)]
    return Formula(" / ".join(parts), rf"\frac{{{above.latex}}}{{{below.latex}}}")


def power(base: Formula, exponent: Formula) -> Formula:
    base = bracketed(base)
    return Formula(f"{base.text} ** {exponent.text}", f"{base.latex}^{{{exponent.latex}}}")


def product(over: Sequence[Formula], factor: Formula) -> Formula:
    indices = _joined(over, ",", ", ")
    latex = rf"\prod_{{{indices.latex}}} {factor.latex}"
    return Formula(f"∏_{indices.text} {factor.text}", latex)


def among(value: Formula, options: Sequence[int]) -> Formula:
    """Such as "b = 0", or "k is 0 to 19"."""
    if len(options) == 1:
        return _joined([value, number(options[0])], " = ", " = ")
    is_run = len(options) > 2 and options[-1] - options[0] == len(options) - 1
    listed = f"{options[0]} to {options[-1]}" if is_run else " or ".join(map(str, options))
    return _joined([value, words(listed)], " is ", r"\text{ is }")


def provided(factor: Formula, cases: Sequence[Formula]) -> Formula:
    if not cases:
        return factor
    return _joined([factor, _joined(cases, " and ", r"\text{ and }")], "  if ", r"\quad\text{if }")


def conditional(site: str, factors: Sequence[Formula]) -> Formula:
    """P(site = k | rest) ∝ the factors, one to a line. The LaTeX is the rows of an `aligned`."""
    left = f"P({site} = k | rest) "
    next_line = "\n" + " " * len(left) + "* "
    right = _joined(factors or [number(1)], next_line, " \\\\\n&\\quad\\times ")
    latex = rf"P({name(site).latex} = k \mid \text{{rest}}) &\propto {right.latex}"
    return Formula(f"{left}∝ {right.text}", latex)
