"""One variable of a formula: checking its cells, and turning them into columns of numbers."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ppl_models.data import columns
from ppl_models.data.column_types import NUMBER
from ppl_models.data.formulas import Factor
from ppl_models.data.labels import spelling_key
from ppl_models.errors import Argument, InputError, Message, warn

MAX_LEVELS = 200  # A column with more names than this is an id or free text, not a category.
MIN_DOCUMENTS_OF_AN_ID = 50  # So is one in which this many documents all have different names.
MOST_NAMES_SHOWN = 12
SPLINE_DEGREE = 3


@dataclass(frozen=True)
class Covariate:
    """What was learned of a column from the training documents.

    Its `kind` is "number", "date" or "category". A category has `levels`, and the first of them is
    the reference. `date_order` says how a new date such as 02/11/2023 is to be read.
    """

    name: str
    kind: str
    levels: tuple[str, ...] = ()
    date_order: str | None = None

    @classmethod
    def learned(cls, cells: pd.Series, *, as_category: bool) -> "Covariate":
        """Find a column's kind and levels. `as_category` is whether the formula has it in C()."""
        name = str(cells.name)
        _require_single_values(cells)
        if as_category:  # Marks such as NA are then levels like any other.
            _refuse_gaps(cells, columns.is_blank(cells))
            column = columns.typed(cells)
        else:
            column, is_gap = columns.read(cells)
            _refuse_gaps(cells, is_gap)
            if column.doubt:
                way_out = f" If categories are meant, write C(`{name}`) in the formula."
                raise InputError(column.doubt, way_out)
        kind = columns.kind_of(column.values)
        if column.note and (kind == "category" or not as_category):
            warn(column.note)
        if kind != "category" and not as_category:
            return cls(name, kind, date_order=column.date_order)

        # Numbers and dates are sorted by value, and names in the order of their `Categorical`.
        spelled = column.values if kind == "category" else cells
        names = level_names(spelled, _spellings_to_keep(spelled))
        order = np.argsort(pd.factorize(column.values, sort=True)[0], kind="stable")
        levels = tuple(dict.fromkeys(names[order].tolist()))
        if len(levels) > MAX_LEVELS or len(levels) == len(cells) >= MIN_DOCUMENTS_OF_AN_ID:
            raise InputError(
                f"the column {name!r} has {len(levels):,} different values in {len(cells):,} "
                f"documents, such as {levels[0][:40]!r}, and each would get its own coefficients. "
                "Leave an id or free text out of the formula, or merge the values into a few "
                "groups."
            )
        return cls(name, "category", levels)

    def read(self, cells: pd.Series) -> np.ndarray:
        """A number for each cell: its value, its year with a fraction, or its level's position."""
        _require_single_values(cells)
        if self.kind == "category":
            _refuse_gaps(cells, columns.is_blank(cells))
            return self._positions_of_levels(cells)
        if cells.empty:
            return np.zeros(0)
        _refuse_gaps(cells, columns.is_blank(cells) | columns.is_gap_mark(cells))
        values = columns.as_kind(cells, self.kind, self.date_order)
        if values.hasnans:
            example = str(cells[values.isna().to_numpy()].iloc[0])
            advice = Message("Give a number.")
            if self.kind == "date":
                advice = Message(
                    "Give a date, year first, as 2024-03-31, or name the column's format with ",
                    Argument("dates="),
                    ".",
                )
            raise InputError(
                f"the column {self.name!r} held {self.kind}s when the model was fitted, so "
                f"{example[:40]!r} cannot be used. ",
                advice,
            )
        return columns.as_numbers(values)

    def _positions_of_levels(self, cells: pd.Series) -> np.ndarray:
        names = level_names(cells, self.levels)
        position_of = {spelling_key(level): i for i, level in enumerate(self.levels)}
        position_of |= {level: i for i, level in enumerate(self.levels)}
        codes, distinct = pd.factorize(names)
        found = [
            position_of.get(name, position_of.get(spelling_key(name), -1)) for name in distinct
        ]
        positions = np.array(found, int)[codes]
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
    if re.fullmatch(NUMBER, text) and not text.isdigit():
        return columns.number_name(float(text))
    return text.removesuffix(" 00:00:00")


def _require_single_values(cells: pd.Series) -> None:
    """Refuse a column in which some document has several values."""
    if cells.dtype == object:
        for cell in cells:
            if not pd.api.types.is_scalar(cell) and not isinstance(cell, pd.Period | pd.Interval):
                raise InputError(
                    f"the column {cells.name!r} must have one value for each document, not {cell!r}"
                )


def _refuse_gaps(cells: pd.Series, is_gap: np.ndarray) -> None:
    """Refuse a column in which some document has no value, since the model needs its prior."""
    missing = cells[is_gap]
    if missing.empty:
        return
    column = f"corpus.metadata[{cells.name!r}]"
    marks = missing.dropna().unique().tolist()
    conditions = [f"{column}.notna()"] if missing.isna().any() else []
    if marks:
        spelled = [f"float('{mark}')" if isinstance(mark, float) else repr(mark) for mark in marks]
        conditions.append(f"~{column}.isin([{', '.join(spelled)}])")
    if cells.name == "label" and cells.attrs.get("has_labels"):  # These are not in the metadata.
        conditions = [f"[label not in {[None, *marks]!r} for label in corpus.labels]"]
    is_infinite = any("inf" in str(mark).lower() for mark in marks)
    lack = "no value, or an infinite one," if is_infinite else "no value"
    raise InputError(
        f"the column {cells.name!r} has {lack} for {len(missing):,} of the {len(cells):,} "
        f"documents, such as the one with the id {missing.index.tolist()[0]!r}. Fill those in, or "
        f"leave the documents out: delete their rows, or in Python use "
        f"corpus[{' & '.join(conditions)}]"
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
