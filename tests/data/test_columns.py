"""Telling whether a column of text holds numbers, dates or names."""

import pandas as pd
import pytest

from ppl_models.data import columns

KINDS = {
    "1990": "number",
    "-1.5e-05": "number",
    "2020-01": "date",
    "2020/1/2": "date",
    "2020-01-02T09:30": "date",
    "2020-01/02": "category",
    "007": "category",
    "left": "category",
}


@pytest.mark.parametrize(("cell", "kind"), KINDS.items())
def test_a_cells_spelling_decides_its_kind(cell, kind):
    assert columns.kind_of(columns.typed(pd.Series([cell]))) == kind
