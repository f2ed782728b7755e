"""Telling whether a column of text holds numbers, dates or names."""

import pandas as pd
import pyarrow.compute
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
def test_a_cell_is_of_the_same_kind_whether_python_or_arrow_matches_the_patterns(cell, kind):
    """Which of the two does it depends on the release of pandas."""
    assert columns.kind_of(columns.typed(pd.Series([cell]))) == kind
    for pattern, its_kind in [(columns.NUMBER, "number"), (columns.DATE, "date")]:
        found = pyarrow.compute.match_substring_regex(cell, f"^({pattern})$")
        assert found.as_py() == (kind == its_kind)
