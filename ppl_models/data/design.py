"""The design matrix of a formula: a row of numbers for each document, made from its metadata.

`formulas` reads the formula, and `covariates` reads each column that it names. A `Design` keeps
what was learned from the training documents, so that new documents get the same columns.
"""

import dataclasses
import itertools
import math
import weakref
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.data import columns as metadata
from ppl_models.data.corpus import Corpus
from ppl_models.data.covariates import Covariate, curve_columns, learn_knots
from ppl_models.data.formulas import CURVES, Factor, Term, require_formula, terms_of
from ppl_models.errors import InputError

__all__ = ["Design", "covariates", "require_formula"]

MAX_COLUMNS = 300
INDICATOR_SCALE = 0.5  # A column of 0 and 1 is scaled as if half the documents had each.
CONSTANT_BELOW = 1e-12  # A column is constant if its spread is under this share of its size.

Values = Mapping[str, np.ndarray]  # What `Covariate.read` gives for each variable, by its name.


@dataclass(frozen=True)
class Design:
    """How a formula turns the metadata of documents into numbers.

    The first column is the intercept, which is 1. Every other column is centered and scaled to the
    training documents, and is 0 if it was constant there. A date counts as its year with a
    fraction. Past the range of the training documents, a straight line goes on and a curve stays
    level.
    """

    formula: str
    # The covariate that each name in the formula stands for.
    named: tuple[tuple[str, Covariate], ...]
    # For each factor in turn: a curve's knots, a number's mean, or nothing for a category.
    landmarks: tuple[tuple[float, ...], ...]
    # The mean and the scale of each column after the intercept.
    centers: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()
    # A checksum of the training documents' values, which tells if their metadata was changed.
    checksum: int = 0

    @classmethod
    def learned(cls, formula: str, corpus: Corpus) -> "Design":
        """Learn the levels, knots, centers and scales of a formula's columns from a corpus."""
        return cls.learned_from_table(formula, _table_for(formula, corpus))

    @classmethod
    def learned_from_table(cls, formula: str, table: pd.DataFrame) -> "Design":
        """The same as `learned`, from a table with a row for each document."""
        factors = _factors_of(require_formula(formula))
        named = {}
        values = {}
        for name in dict.fromkeys(factor.variable for factor in factors):
            cells = metadata.find(table, name, "for the formula")
            named[name] = Covariate.learned(cells, as_category=Factor(name, "C") in factors)
            values[named[name].name] = named[name].read(cells)
        landmarks = tuple(
            _learn_landmarks(factor, named[factor.variable], values[named[factor.variable].name])
            for factor in factors
        )
        design = cls(formula, tuple(named.items()), landmarks)
        design._refuse_too_many_columns()

        raw = design._raw_columns(values, len(table))
        scales = raw.std(0)
        scales[scales <= CONSTANT_BELOW * np.abs(raw).max(0, initial=0)] = 0
        # By its own small spread, a rare category would get a prior that holds nothing back.
        # A number is already centered here, so its 0 and 1 are two values that are 1 apart.
        is_at_an_end = (raw == raw.min(0)) | (raw == raw.max(0))
        is_indicator = is_at_an_end.all(0) & np.isclose(np.ptp(raw, axis=0), 1)
        scales[is_indicator] = INDICATOR_SCALE
        return dataclasses.replace(
            design,
            centers=tuple(raw.mean(0).tolist()),
            scales=tuple(scales.tolist()),
            checksum=_checksum(values),
        )

    @property
    def covariates(self) -> dict[str, Covariate]:
        """The covariates, by the names of their columns in the metadata."""
        return {covariate.name: covariate for _, covariate in self.named}

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns of the metadata that the formula uses."""
        return tuple(self.covariates)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the matrix's columns, such as "intercept", "year" and "party[Whig]"."""
        names = ["intercept"]
        for term in terms_of(self.formula):
            parts = [self._names(factor, term) for factor in term]
            names += [":".join(combination) for combination in itertools.product(*parts)]
        return tuple(names)

    def matrix(self, corpus: Corpus) -> np.ndarray:
        """The design matrix of training or new documents, as (document, column)."""
        return self.matrix_of(self.values(_table_for(self.formula, corpus)), len(corpus))

    def values(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        """Read each variable from a table with a row for each document."""
        return {
            name: covariate.read(metadata.find(table, name, "for the formula"))
            for name, covariate in self.covariates.items()
        }

    def matrix_of(self, values: Values, n_docs: int) -> np.ndarray:
        """The design matrix of documents that have these values, which may be made up."""
        centered = self._raw_columns(values, n_docs) - np.array(self.centers)
        scales = np.array(self.scales)
        scaled = np.divide(centered, scales, out=np.zeros_like(centered), where=scales > 0)
        return np.column_stack([np.ones(n_docs), scaled])

    def to_json(self) -> dict[str, Any]:
        """The design as plain JSON values."""
        return {
            "formula": self.formula,
            "variables": {
                name: {
                    "column": each.name,
                    "kind": each.kind,
                    "levels": list(each.levels),
                    "date_order": each.date_order,
                }
                for name, each in self.named
            },
            "landmarks": [list(numbers) for numbers in self.landmarks],
            "centers": list(self.centers),
            "scales": list(self.scales),
            "checksum": self.checksum,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Design":
        """The design that `to_json` described. Its formula is checked like any other."""
        formula = require_formula(stored.get("formula"))
        factors = _factors_of(formula)
        try:
            named = []
            for name in dict.fromkeys(factor.variable for factor in factors):
                entry = stored["variables"][name]
                levels, date_order = tuple(entry["levels"]), entry.get("date_order")
                named.append((name, Covariate(entry["column"], entry["kind"], levels, date_order)))
            design = cls(
                formula,
                tuple(named),
                tuple(tuple(map(float, numbers)) for numbers in stored["landmarks"]),
                tuple(map(float, stored["centers"])),
                tuple(map(float, stored["scales"])),
                int(stored["checksum"]),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the stored design of {formula!r} is damaged") from error
        design._refuse_too_many_columns()
        has_every_column = len(design.centers) == len(design.scales) == len(design.columns) - 1
        if len(design.landmarks) != len(factors) or not has_every_column:
            raise InputError(f"the stored design of {formula!r} is damaged")
        return design

    def _raw_columns(self, values: Values, n_docs: int) -> np.ndarray:
        """The columns after the intercept, before they are centered and scaled."""
        blocks = [np.zeros((n_docs, 0))]
        for term in terms_of(self.formula):
            product = np.ones((n_docs, 1))
            for factor in term:
                block = self._factor_columns(factor, term, values)
                n_columns = product.shape[1] * block.shape[1]
                product = (product[:, :, None] * block[:, None, :]).reshape(n_docs, n_columns)
            blocks.append(product)
        return np.hstack(blocks)

    def _factor_columns(self, factor: Factor, term: Term, values: Values) -> np.ndarray:
        covariate = dict(self.named)[factor.variable]
        landmarks = self.landmarks[_factors_of(self.formula).index(factor)]
        own = values[covariate.name]
        if covariate.kind == "category":
            positions = np.arange(self._first_level(factor, term), len(covariate.levels))
            return (own[:, None] == positions).astype(float)
        if factor.function in CURVES:
            return curve_columns(factor, landmarks, own)
        numbers = _transformed(factor, own)
        # Uncentered, party:year would be nearly a copy of party, and the prior would hold both
        # back. If the formula has all the lower terms, centering leaves the model as it was.
        lower_terms = [part for n in range(len(term)) for part in itertools.combinations(term, n)]
        if all(self._has_term(part) for part in lower_terms):
            numbers = numbers - landmarks[0]
        return numbers[:, None]

    def _has_term(self, factors: Term) -> bool:
        """Whether the formula has the product of these factors. That of none is the intercept."""
        return not factors or set(factors) in map(set, terms_of(self.formula))

    def _first_level(self, factor: Factor, term: Term) -> int:
        """1 if the reference level needs no column, because the rest of the term stands for it."""
        return int(self._has_term(tuple(other for other in term if other != factor)))

    def _names(self, factor: Factor, term: Term) -> list[str]:
        covariate = dict(self.named)[factor.variable]
        name = covariate.name
        if covariate.kind == "category":
            levels = covariate.levels[self._first_level(factor, term) :]
            return [f"{name}[{level}]" for level in levels]
        if factor.function in CURVES:
            return [f"{factor.function}({name})[{i + 1}]" for i in range(factor.size)]
        return [f"log({name})" if factor.function == "log" else name]

    def _refuse_too_many_columns(self) -> None:
        n_columns = 1 + sum(
            math.prod(len(self._names(factor, term)) for factor in term)
            for term in terms_of(self.formula)
        )
        if n_columns > MAX_COLUMNS:
            raise InputError(
                f"the formula {self.formula!r} makes {n_columns:,} columns, and at most "
                f"{MAX_COLUMNS} can be fitted. Leave out an interaction, or merge some categories."
            )


def _checksum(values: Values) -> int:
    """A hash of the variables' values. Single precision leaves out any rounding by a file."""
    return zlib.crc32(np.array(list(values.values()), "<f4").tobytes())


def _factors_of(formula: str) -> list[Factor]:
    """The distinct factors of a formula, in the order of its terms."""
    return list(dict.fromkeys(factor for term in terms_of(formula) for factor in term))


def _table_for(formula: str, corpus: Corpus) -> pd.DataFrame:
    """The documents' metadata, or an error if the formula needs some and there is none."""
    table = metadata.table_of(corpus) if isinstance(corpus, Corpus) else pd.DataFrame()
    names = list(dict.fromkeys(f.variable for f in _factors_of(require_formula(formula))))
    if names and table.columns.empty:
        raise InputError(
            f"the formula {formula!r} needs each document's {' and '.join(map(repr, names))}, "
            "and these documents have no metadata. Give a corpus that has it: "
            "Corpus.from_texts(texts, metadata=table), or read_corpus of a file with such columns."
        )
    return table


def _learn_landmarks(factor: Factor, covariate: Covariate, values: np.ndarray) -> tuple[float, ...]:
    if covariate.kind == "category":
        if factor.function not in ("", "C"):
            raise InputError(
                f"{factor.function}() needs numbers or dates, and the column {covariate.name!r} "
                f"is a category, with values such as {covariate.levels[-1][:40]!r}"
            )
        return ()
    if factor.function in CURVES:
        return learn_knots(factor, values)
    return (float(_transformed(factor, values).mean()),)


def _transformed(factor: Factor, values: np.ndarray) -> np.ndarray:
    """The numbers themselves, or their logarithms if the factor asks for those."""
    if factor.function != "log":
        return values
    if (values <= 0).any():
        raise InputError(
            f"log() needs numbers above 0, and the column {factor.variable!r} has "
            f"{values.min():g}. Use the column as it is, or add a constant to it first."
        )
    return np.log(values)


# For each corpus and formula: a copy of the columns that were used, and the matrix made of them.
_matrices: weakref.WeakKeyDictionary[Corpus, dict[str, tuple[list[pd.Series], np.ndarray]]]
_matrices = weakref.WeakKeyDictionary()


def covariates(formula: str, corpus: Corpus) -> np.ndarray:
    """The design matrix that a corpus has as training documents. It is cached, so read-only."""
    table = _table_for(formula, corpus)
    used = [metadata.find(table, f.variable, "for the formula") for f in _factors_of(formula)]
    known = _matrices.setdefault(corpus, {})
    # The columns are compared, because a user may correct `corpus.metadata` in place.
    if formula not in known or not all(map(pd.Series.equals, known[formula][0], used)):
        matrix = Design.learned(formula, corpus).matrix(corpus)
        matrix.flags.writeable = False
        known[formula] = ([cells.copy() for cells in used], matrix)
    return known[formula][1]
