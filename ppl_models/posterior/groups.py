"""Sorting documents into groups by a column of names, numbers or dates."""

import numpy as np
import pandas as pd
from pandas.api import types

from ppl_models import arguments
from ppl_models.data.corpus import Corpus
from ppl_models.data.labels import spelling_key
from ppl_models.data.validation import is_collection, is_missing, is_row_numbers
from ppl_models.errors import InputError, warn

MOST_STEPS, BINS = 40, 10  # more distinct numbers than the first are cut into so many bins
_NUMBER = r"[-+]?(?!0\d)(\d{1,15}\.?\d*|\.\d+)"  # codes such as 007 are names
_DATE = r"\d{4}([-/])\d\d?(\1\d\d?([ T]\d.*)?)?"  # with the day or month first, they are ambiguous


def column(corpus: Corpus, by: object) -> pd.Series:
    """A value for each document: from a column's name, a Series by id, or a list."""
    if isinstance(by, pd.Series) and not by.index.equals(corpus.ids):
        by = _in_order_of_documents(corpus, by)
    if is_collection(by):
        if getattr(by, "ndim", 1) > 1 or len(values := pd.Series(by)) != len(corpus):
            raise InputError(f"give one value for each of the {len(corpus):,} documents")
        return values.reset_index(drop=True)
    table = corpus.metadata.reset_index(drop=True)
    if corpus.classes and "label" not in table:
        table["label"] = pd.Series(corpus.labels, dtype=object)
    alike = [name for name in table if spelling_key(name) == spelling_key(by)]
    if by not in table and len(alike) != 1:
        raise InputError(f"there is no column {by!r} to group by; there are {list(table)}")
    return table[by if by in table else alike[0]]


def _in_order_of_documents(corpus: Corpus, series: pd.Series) -> pd.Series:
    """A Series whose index is not the corpus's ids as they stand, with a row for each document."""
    # If the corpus has this very column, its values show how the rows go together.
    own = corpus.metadata.get(series.name)
    if own is not None and _same_values(own, series):
        return series
    if not series.index.is_unique or not corpus.ids.isin(series.index).all():
        raise InputError(
            "this Series is not indexed by the documents' ids. If it is in the documents' "
            "order, pass its .to_numpy()"
        )
    by_id = series.reindex(corpus.ids)
    if own is None or not _same_values(own, by_id):
        _warn_if_ids_match_by_chance(corpus, series)
    return by_id


def _same_values(a: pd.Series, b: pd.Series) -> bool:
    """Compared as text, which is how a file's cells are read."""
    return a.shape == b.shape and list(map(str, a)) == list(map(str, b))


def _warn_if_ids_match_by_chance(corpus: Corpus, series: pd.Series) -> None:
    """Warn where one side's labels were made up, since any table's row numbers would match them.

    The table may have been sorted before the corpus was made, or after. Nothing here tells which.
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


def _typed(values: pd.Series) -> pd.Series:
    """Files give text, so numbers and dates are told by their looks, if all cells have them."""
    kind = types.infer_dtype(values)
    if kind == "string":
        values = values.astype(str).str.strip()
        if values.str.fullmatch(_NUMBER).all():
            return pd.to_numeric(values)
        if not values.str.fullmatch(_DATE).all():
            return values
        # The local date counts, whatever the zone.
        dates = pd.to_datetime(values.str.split("[ T]").str[0], format="mixed", errors="coerce")
        return values if dates.isna().any() else dates
    if kind in ("date", "datetime", "datetime64"):
        return pd.to_datetime(values.map(lambda moment: pd.Timestamp(moment).tz_localize(None)))
    return pd.to_numeric(values) if kind in ("decimal", "mixed-integer-float") else values


def _coarsened(values: pd.Series, bins: int | None) -> pd.Series:
    if types.is_datetime64_any_dtype(values):
        options = [values.dt.to_period(period) for period in "DWMQY"]
        fitting = [x for x in options if x.nunique() <= (bins or MOST_STEPS)] or options[-1:]
        # Of those that tell the dates apart alike, the coarsest: 2020, not 2020-01-01.
        return [x for x in fitting if x.nunique() == fitting[0].nunique()][-1]
    if types.is_numeric_dtype(values) and values.nunique() > (bins or MOST_STEPS):
        return pd.qcut(values, bins or BINS, duplicates="drop")
    return values


def grouped(corpus: Corpus, by: object, bins: int | None) -> tuple[np.ndarray, pd.Index]:
    """Each document's group, or -1 without a value or words; and the groups, in their order."""
    bins = bins if bins is None else arguments.whole_number("bins", bins, least=2)
    values = column(corpus, by)
    if not (is_one := values.map(types.is_scalar)).all():
        raise InputError(f"a document can be in one group only, not {values[~is_one].iloc[0]!r}")
    missing = np.array([is_missing(x) or not str(x).strip() for x in values])
    values = values[~missing & (corpus.lengths > 0)].infer_objects()
    if values.empty:
        raise InputError("no document with words has a value to group by")
    if missing.any():
        warn(f"{missing.sum():,} documents have no value to group by, and are left out.")
    codes, groups = pd.factorize(_coarsened(_typed(values), bins), sort=True)
    if len(groups) > max(MOST_STEPS, len(values) / 2):
        warn(
            f"There are {len(groups):,} groups, such as {groups[0]!r}, so most are tiny. If they "
            "are dates, write them year first, as 2024-03-31, or pass a Series of datetimes."
        )
    group = np.full(len(corpus), -1)
    group[values.index] = codes
    return group, pd.Index(list(groups), name=values.name)
