"""Reading a formula such as "treatment * party + bs(year, df=5)" into its terms.

formulaic parses the formula and multiplies it out. It would also run each factor as Python, but a
saved fit holds its formula, and loading a file must run no code. So no factor is ever evaluated:
each must be a column's name or one of `FUNCTIONS` of a column, and `design` computes those itself.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from ppl_models.errors import Argument, InputError

# The curves, each with its least and its default number of columns. `s` is stm's name for `bs`.
CURVES = {"bs": (3, 5), "s": (3, 10), "cr": (2, 5), "poly": (1, 2)}
FUNCTIONS = ("C", "log", *CURVES)
MAX_CURVE_COLUMNS = 50

# Each * can double the number of terms, so these are checked before a formula is multiplied out.
MAX_CHARACTERS = 2000
MAX_PRODUCTS = 12

ALLOWED = (
    "A formula is made of column names, + - * : and parentheses, C(name) for a category, "
    "log(name), and the curves bs(name, df=5), cr(name, df=5), s(name) and poly(name, 2). "
    "Put a name that has spaces or punctuation between backticks."
)

_QUOTED_NAME = r"`[^`]+`"
_CALL = re.compile(
    rf"(?P<function>\w+)\((?P<name>{_QUOTED_NAME}|[^`,()=+*:\s-]+)"
    r"(,\s*((?P<keyword>df|degree)\s*=\s*)?(?P<size>\d+))?\)"
)
# These are formulaic's other operators, and the marks that Python code would need.
_OTHER_SYNTAX = re.compile(r"""\*\s*\*|[~|/^%{}\[\]'"\\;@&<>!#$?`]""")


class Factor(NamedTuple):
    """A column of the metadata, or a function of one. `size` is a curve's number of columns."""

    variable: str
    function: str = ""
    size: int = 0


Term = tuple[Factor, ...]  # A term is the product of its factors.


def require_formula(formula: object) -> str:
    """Return the formula, or refuse it if it is anything but a string of the allowed terms."""
    if not isinstance(formula, str) or not formula.strip():
        raise InputError(
            Argument("prevalence"),
            f' must be a formula over the metadata, such as "party + year", not {formula!r}',
        )
    terms_of(formula)
    return formula


@lru_cache(maxsize=64)
def terms_of(formula: str) -> tuple[Term, ...]:
    """The terms of a formula after the intercept, with the main effects first."""
    from formulaic import Formula  # It is slow to import, and most fits have no formula.

    right_side = formula.strip().removeprefix("~")
    syntax = re.sub(_QUOTED_NAME, "name", right_side)
    if "~" in syntax:
        raise _refusal(formula, "has something before its ~, where the topics are understood")
    if found := _OTHER_SYNTAX.search(syntax):
        raise _refusal(formula, f"has {found.group()!r} in it")
    if len(formula) > MAX_CHARACTERS or len(re.findall(r"\*|:\s*\(", syntax)) > MAX_PRODUCTS:
        raise InputError(
            f"the formula {formula[:60]!r}... is too long: it may have {MAX_CHARACTERS:,} "
            f"characters and {MAX_PRODUCTS} products"
        )
    try:
        parsed = list(Formula(right_side))
    except Exception as error:  # formulaic raises Python's errors as well as its own.
        raise _refusal(formula, "cannot be read") from error

    if "1" not in map(str, parsed):
        raise InputError(f"the formula {formula!r} removes the intercept, which every fit needs")
    terms = [
        tuple(dict.fromkeys(_factor(formula, f.expr, f.eval_method.value) for f in term.factors))
        for term in parsed
        if str(term) != "1"
    ]
    return tuple(dict.fromkeys(terms))


def _factor(formula: str, text: str, method: str) -> Factor:
    """The factor that a part of the formula stands for. `method` is how formulaic would read it."""
    if method == "lookup":
        return Factor(text)
    call = _CALL.fullmatch(text)
    if call is None or call["function"] not in FUNCTIONS:
        raise _refusal(formula, f"has the term {text!r}")
    function = call["function"]
    variable = call["name"].strip("`")
    if function not in CURVES:
        if call["size"] is not None:
            raise _refusal(formula, f"has the term {text!r}")
        return Factor(variable, function)

    keyword = "degree" if function == "poly" else "df"
    least, default = CURVES[function]
    size = default if call["size"] is None else int(call["size"])
    if call["keyword"] not in (None, keyword) or not least <= size <= MAX_CURVE_COLUMNS:
        raise InputError(
            f"in {text!r}, give {keyword}= a whole number from {least} to {MAX_CURVE_COLUMNS}"
        )
    return Factor(variable, function, size)


def _refusal(formula: str, reason: str) -> InputError:
    return InputError(f"the formula {formula!r} {reason}. {ALLOWED}")
