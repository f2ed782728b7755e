"""Sorting documents into groups by a column of names, numbers or dates."""

import numpy as np
import pandas as pd
from pandas.api import types

from ppl_models import arguments
from ppl_models.data import columns
from ppl_models.data.corpus import Corpus
from ppl_models.data.validation import is_collection, is_row_numbers
from ppl_models.errors import InputError, warn

MAX_GROUPS = 40  # By default, more distinct numbers or dates than this are put into coarser groups.
QUANTILE_BINS = 10  # By default, such numbers are cut into this many bins.
PERIODS = ("D", "W", "M", "Q", "Y")  # pandas's names for day, week, month, quarter and year


def grouped(corpus: Corpus, by: object, bins: int | None) -> tuple[np.ndarray, pd.Index]:
    """Return the number of each document's group, and the groups' values in sorted order.

    A document without a value or without words gets the number -1. `Fit.topics_by` describes `by`
    and `bins`.
    """
    if bins is not None:
        bins = arguments.whole_number("bins", bins, least=2)
    values = _value_of_each_document(corpus, by)
    is_scalar = values.map(types.is_scalar)
    if not is_scalar.all():
        raise InputError(f"a document can be in one group only, not {values[~is_scalar].iloc[0]!r}")

    is_blank = columns.is_blank(values)
    values = values[~is_blank & (corpus.lengths > 0)]
    if values.empty:
        raise InputError("no document with words has a value to group by")
    if is_blank.any():
        warn(f"{is_blank.sum():,} documents have no value to group by, and are left out.")

    codes, groups = pd.factorize(_coarsen(columns.typed(values), bins), sort=True)
    if len(groups) > max(MAX_GROUPS, len(values) / 2):
        warn(
            f"There are {len(groups):,} groups, such as {groups[0]!r}, so most are tiny. If they "
            "are dates, write them year first, as 2024-03-31, or pass a Series of datetimes."
        )
    doc_group = np.full(len(corpus), -1)
    doc_group[values.index] = codes
    return doc_group, pd.Index(list(groups), name=values.name)


def _value_of_each_document(corpus: Corpus, by: object) -> pd.Series:
    """Turn a column's name, a Series by id, or a list into a Series indexed by position."""
    if not is_collection(by):
        return columns.find(columns.table_of(corpus), by, "to group by").reset_index(drop=True)
    if isinstance(by, pd.Series) and not by.index.equals(corpus.ids):
        by = _in_order_of_documents(corpus, by)
    values = pd.Series(by) if getattr(by, "ndim", 1) <= 1 else None
    if values is None or len(values) != len(corpus):
        raise InputError(f"give one value for each of the {len(corpus):,} documents")
    return values.reset_index(drop=True)


def _in_order_of_documents(corpus: Corpus, series: pd.Series) -> pd.Series:
    """Put a Series into the documents' order, given that its index differs from their ids."""
    # If the corpus has this very column, its values show how the rows go together.
    own_column = corpus.metadata.get(series.name)
    if own_column is not None and _same_values(own_column, series):
        return series
    if not series.index.is_unique or not corpus.ids.isin(series.index).all():
        raise InputError(
            "this Series is not indexed by the documents' ids. If it is in the documents' "
            "order, pass its .to_numpy()"
        )
    by_id = series.reindex(corpus.ids)
    if own_column is None or not _same_values(own_column, by_id):
        _warn_if_ids_match_by_chance(corpus, series)
    return by_id


def _same_values(a: pd.Series, b: pd.Series) -> bool:
    """Whether two columns are equal as text, which is how a file's cells are read."""
    return a.shape == b.shape and list(map(str, a)) == list(map(str, b))


def _warn_if_ids_match_by_chance(corpus: Corpus, series: pd.Series) -> None:
    """Warn if the corpus's ids or the Series's index are mere row numbers.

    Any table's row numbers would match those. The table may have been sorted before the corpus was
    made or after, and nothing here tells which.
    """
    is_numbered = is_row_numbers(series.index) and series.index.name is None
    may_share_a_table = corpus.ids_from == "index" and series.name is not None
    if corpus.ids_from == "position" and not is_row_numbers(series.index):
        cause = "The corpus numbered its documents 0, 1, 2..., and this Series has another order"
    elif corpus.ids_from != "position" and is_numbered and not may_share_a_table:
        cause = "This Series is only numbered 0, 1, 2..., and the corpus has ids of its own"
    else:
        return
    warn(
        f"{cause}. Its index was matched to the ids, which scrambles the groups if its rows were "
        "already in the order of the texts. In that case pass series.to_numpy(). If its index "
        "does hold the ids, pass series.loc[fit.corpus.ids]."
    )


def _coarsen(values: pd.Series, bins: int | None) -> pd.Series:
    """Replace dates by periods, and numbers by quantile bins if there are too many distinct."""
    max_groups = bins or MAX_GROUPS
    if types.is_datetime64_any_dtype(values):
        return _as_periods(values, max_groups)
    if types.is_numeric_dtype(values) and values.nunique() > max_groups:
        return pd.qcut(values, bins or QUANTILE_BINS, duplicates="drop")
    return values


def _as_periods(dates: pd.Series, max_groups: int) -> pd.Series:
    """Each date's period, of the finest kind that makes at most `max_groups`, or else its year."""
    finest_first = [dates.dt.to_period(period) for period in PERIODS]
    within_limit = [periods for periods in finest_first if periods.nunique() <= max_groups]
    if not within_limit:
        return finest_first[-1]
    # If a coarser kind makes as many groups, it reads better: 2020, not 2020-01-01.
    n_groups = within_limit[0].nunique()
    equally_fine = [periods for periods in within_limit if periods.nunique() == n_groups]
    return equally_fine[-1]
