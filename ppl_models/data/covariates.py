"""One variable of a formula: checking its cells, and turning them into columns of numbers."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ppl_models.data import columns
from ppl_models.data.formulas import Factor
from ppl_models.errors import InputError

# Programs write these for a missing number. Among names they are names: NA is North America.
MISSING_MARKS = ("na", "n/a", "#n/a", "nan", "nat", "null", "none", ".", "-", "?")

MAX_LEVELS = 200  # A column with more names than this is an id or free text, not a category.
MIN_DOCUMENTS_OF_AN_ID = 50  # So is one in which this many documents all have different names.
MAX_NUMBERS_AMONG_NAMES = 20  # With more, the column is taken for numbers that a few cells spoil.
MOST_NAMES_SHOWN = 12
SPLINE_DEGREE = 3


@dataclass(frozen=True)
class Covariate:
    """What was learned of a column from the training documents.

    Its `kind` is "number", "date" or "category". A category has `levels`, and the first of them is
    the reference.
    """

    name: str
    kind: str
    levels: tuple[str, ...] = ()

    @classmethod
    def learned(cls, cells: pd.Series, *, as_category: bool) -> "Covariate":
        """Find a column's kind and levels. `as_category` is whether the formula has it in C()."""
        name = str(cells.name)
        _require_values(cells, marks_are_missing=not as_category)
        values = columns.typed(cells)
        kind = columns.kind_of(values)
        if kind != "category" and not as_category:
            return cls(name, kind)

        # Numbers and dates are sorted by value, and a pandas category keeps its own order.
        has_an_order = kind != "category" or isinstance(values.dtype, pd.CategoricalDtype)
        names = level_names(cells, _spellings_to_keep(cells))
        order = np.argsort(pd.factorize(values, sort=True)[0] if has_an_order else names)
        levels = tuple(dict.fromkeys(names[order].tolist()))
        if not as_category and not has_an_order:
            _refuse_spoiled_numbers(name, levels)
        if len(levels) > MAX_LEVELS or len(levels) == len(cells) >= MIN_DOCUMENTS_OF_AN_ID:
            raise InputError(
                f"the column {name!r} has {len(levels):,} different values in {len(cells):,} "
                f"documents, such as {levels[0][:40]!r}, and each would get its own coefficients. "
                "Leave an id or free text out of the formula, or merge the values into a few "
                "groups. Write dates year first, as 2024-03-31."
            )
        return cls(name, "category", levels)

    def read(self, cells: pd.Series) -> np.ndarray:
        """A number for each cell: its value, its year with a fraction, or its level's position."""
        _require_values(cells, marks_are_missing=self.kind != "category")
        if self.kind == "category":
            return self._positions_of_levels(cells)
        if cells.empty:
            return np.zeros(0)
        values = columns.typed(cells.astype(object))
        if columns.kind_of(values) != self.kind:
            pattern = columns.NUMBER if self.kind == "number" else columns.DATE
            odd = [cell for cell in cells if not re.fullmatch(pattern, str(cell).strip())]
            example = str(odd[0] if odd else cells.iloc[0])
            raise InputError(
                f"the column {self.name!r} held {self.kind}s when the model was fitted, so "
                f"{example[:40]!r} cannot be used. Give a {self.kind}"
                + (", year first, as 2024-03-31." if self.kind == "date" else ".")
            )
        numbers = columns.as_numbers(values)
        if not np.isfinite(numbers).all():
            raise InputError(f"the column {self.name!r} has an infinite value. Give finite ones.")
        return numbers

    def _positions_of_levels(self, cells: pd.Series) -> np.ndarray:
        names = level_names(cells, self.levels)
        positions = pd.Index(self.levels).get_indexer(names)
        if (positions < 0).any():
            raise InputError(
                f"the column {self.name!r} has the value {str(names[positions < 0][0])!r}, which "
                f"no document had when the model was fitted. The known values are "
                f"{_first_few(self.levels)}. Use one of them, or fit again with such documents."
            )
        return positions

    def name_of(self, value: float) -> str:
        """How to show one of the numbers that `read` returns."""
        if self.kind == "category":
            return self.levels[int(value)]
        if self.kind == "date":
            return str(columns.as_dates([value])[0].date())
        return columns.short_number(value)


def level_names(cells: pd.Series, as_spelled: Collection[str]) -> np.ndarray:
    """Each cell as the name of a level, which is the same whether it came from a file or not.

    So "2.0" and 2 are one level, unless the text is among those that are taken `as_spelled`.
    """
    codes, distinct = pd.factorize(cells.astype(str).str.strip())
    names = [text if text in as_spelled else _level_name(text) for text in distinct]
    return np.array(names, object)[codes]


def _spellings_to_keep(cells: pd.Series) -> set[str]:
    """The texts of a column that are equal only as numbers, such as the versions 1.1 and 1.10."""
    texts = {cell.strip() for cell in cells.unique() if isinstance(cell, str)}
    n_spellings = Counter(map(_level_name, texts))
    return {text for text in texts if n_spellings[_level_name(text)] > 1}


def _level_name(text: str) -> str:
    # Digits alone are left as they are, since a float would round a long id.
    if re.fullmatch(columns.NUMBER, text) and not text.isdigit():
        return columns.number_name(float(text))
    return text.removesuffix(" 00:00:00")


def is_missing(cells: pd.Series, *, marks_are_missing: bool = True) -> np.ndarray:
    """Whether each cell is blank, or has a mark such as NA among numbers or dates."""
    is_blank = columns.is_blank(cells)
    if not marks_are_missing or columns.kind_of(cells) != "category":
        return is_blank
    is_mark = cells.astype(str).str.strip().str.lower().isin(MISSING_MARKS).to_numpy()
    others = cells[~is_blank & ~is_mark]
    if is_mark.any() and len(others) and columns.kind_of(columns.typed(others)) != "category":
        return is_blank | is_mark
    return is_blank


def _require_values(cells: pd.Series, *, marks_are_missing: bool) -> None:
    """Refuse a column in which some document has no value, or has several."""
    if cells.dtype == object:
        for cell in cells:
            if not pd.api.types.is_scalar(cell) and not isinstance(cell, pd.Period | pd.Interval):
                raise InputError(
                    f"the column {cells.name!r} must have one value for each document, not {cell!r}"
                )
    missing = cells[is_missing(cells, marks_are_missing=marks_are_missing)]
    if missing.empty:
        return
    column = f"corpus.metadata[{cells.name!r}]"
    marks = missing.dropna().unique().tolist()
    conditions = [f"{column}.notna()"] if missing.isna().any() else []
    if marks:
        conditions.append(f"~{column}.isin({marks!r})")
    if cells.name == "label" and cells.attrs.get("has_labels"):  # These are not in the metadata.
        conditions = [f"[label not in {[None, *marks]!r} for label in corpus.labels]"]
    raise InputError(
        f"the column {cells.name!r} has no value for {len(missing):,} of the {len(cells):,} "
        f"documents, such as the one with the id {missing.index.tolist()[0]!r}. Fill those in, or "
        f"leave the documents out: delete their rows, or use corpus[{' & '.join(conditions)}]"
    )


def _refuse_spoiled_numbers(name: str, levels: tuple[str, ...]) -> None:
    """Refuse a column of numbers or dates that a few other cells have turned into names."""
    for kind, pattern in (("numbers", columns.NUMBER), ("dates", columns.DATE)):
        others = tuple(level for level in levels if not re.fullmatch(pattern, level))
        n_readable = len(levels) - len(others)
        if others and n_readable > max(MAX_NUMBERS_AMONG_NAMES, len(others)):
            raise InputError(
                f"the column {name!r} holds {kind}, but also {_first_few(others)}, so each of its "
                f"{len(levels):,} values would be a category. Correct those cells or leave their "
                f"documents out. If categories are meant, write C(`{name}`) in the formula."
            )


def _first_few(names: tuple[str, ...]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:MOST_NAMES_SHOWN])
    if len(names) > MOST_NAMES_SHOWN:
        return f"{shown} and {len(names) - MOST_NAMES_SHOWN:,} more"
    return shown


def learn_knots(factor: Factor, values: np.ndarray) -> tuple[float, ...]:
    """The knots of a curve, with both ends, at evenly spaced quantiles of the distinct values."""
    if factor.function == "poly":
        n_knots = 2
    elif factor.function == "cr":
        n_knots = factor.size + 1
    else:
        n_knots = factor.size - SPLINE_DEGREE + 2
    return tuple(np.quantile(np.unique(values), np.linspace(0, 1, n_knots)).tolist())


def curve_columns(factor: Factor, knots: tuple[float, ...], values: np.ndarray) -> np.ndarray:
    """The basis of a curve at these values, without the function that the intercept replaces.

    Past the outer knots a curve stays level, because a cubic soon runs off to absurd values.
    """
    from scipy import interpolate  # It is slow to import, and few formulas have a curve.

    first, last = knots[0], knots[-1]
    if not (np.diff(knots) > 0).all() or not len(values):  # The documents all had one value.
        return np.zeros((len(values), factor.size))
    values = np.clip(values, first, last)
    if factor.function == "poly":
        from_minus_one_to_one = 2 * (values - first) / (last - first) - 1
        basis = np.polynomial.legendre.legvander(from_minus_one_to_one, factor.size)
    elif factor.function == "cr":
        basis = interpolate.CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(values)
    else:
        padded = np.pad(knots, SPLINE_DEGREE, mode="edge")
        basis = interpolate.BSpline.design_matrix(values, padded, SPLINE_DEGREE).toarray()
    return basis[:, 1:]
