import codecs
import csv

import numpy as np
import pandas as pd

from ppl_models import read_corpus
from ppl_models.data.export import write_csv


def written(table, folder):
    write_csv(table, folder / "out.csv")
    with open(folder / "out.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_text_never_runs_as_a_formula_and_numbers_stay(tmp_path):
    formulas = ["=1+1", "+A1", "-1+2", "@SUM(A1)", "\t=1", " =1", "＝1", "- a list"]
    harmless = ["-1", "+2.5", "-1e-3", -1, -0.25, "a=b", "007"]
    rows = written(pd.DataFrame({"=name": formulas + harmless}), tmp_path)
    assert [cell for (cell,) in rows] == [
        *("'" + text for text in ["=name", *formulas]),
        *map(str, harmless),
    ]


def test_japanese_lists_gaps_and_the_index_read_back(tmp_path):
    table = pd.DataFrame(
        {"text": ["猫;=1\n犬", None], "tags": [np.array(["冬", "a,b"]), []], "p": [0.5, np.nan]},
        index=pd.Index(["x", "y"], name="id"),
    )
    assert written(table, tmp_path)[2] == ["y", "", "[]", ""]
    data = (tmp_path / "out.csv").read_bytes()
    assert data.startswith(codecs.BOM_UTF8)
    assert '"猫;=1\n犬"'.encode() in data
    corpus = read_corpus(tmp_path / "out.csv")
    assert (corpus.vocabulary, corpus.tags) == (("犬", "猫"), [["冬", "a,b"], []])
