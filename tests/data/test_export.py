"""CSV files and workbooks, as other programs read them back."""

import codecs
import csv
import datetime
import random
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

from ppl_models import InputError, read_corpus
from ppl_models.data import export, xlsx_writer
from ppl_models.data.export import write_csv, write_tables

# Texts are put together from these: parts of a workbook's codes for characters, what XML treats
# specially or forbids, and what a spreadsheet program would take for a formula, link or number.
TEXT_PIECES = [
    *["_", "_x", "x", "000D", "005F", "_x000D_", "_x000a", "x000D_", "_x005F_", "_xD83D_"],
    *["\r", "\n", "\t", " ", "\x00", "\x07", "\x1f", "\x85", "\u2028", "\ufffe", "\uffff"],
    *["&", "&amp;", "&#13;", "<r>", "</r>", "]]>", '"', "'", "猫", "😀"],
    *["=", "{=A1}", "#N/A", "TRUE", "007", "1e5", "https://example.org"],
]


def written(table, folder):
    """The rows of the table's CSV file."""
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


def sheet_rows(table, folder):
    """The rows of the table's sheet, as calamine reads them."""
    write_tables({"table": table}, folder / "out.xlsx")
    book = CalamineWorkbook.from_path(folder / "out.xlsx")
    return book.get_sheet_by_name("table", load_merged_cells=False).to_python()


@pytest.mark.parametrize("seed", range(3))
def test_any_text_in_a_cell_or_a_header_reads_back_as_it_was(seed, tmp_path):
    rng = random.Random(seed)

    def random_text():
        return "".join(rng.choices(TEXT_PIECES, k=rng.randint(1, 6)))

    header, *rows = [[random_text() for _ in range(60)] for _ in range(60)]
    assert sheet_rows(pd.DataFrame(rows, columns=header), tmp_path) == [header, *rows]
    # This reader has a strict XML parser, and tells the kinds of cell apart.
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx")["table"]
    assert {(cell.data_type, cell.hyperlink) for row in sheet for cell in row} == {("s", None)}


def test_numbers_dates_and_gaps_keep_their_kinds_and_the_rest_becomes_text(tmp_path):
    day = datetime.date(2020, 2, 29)
    moment = datetime.datetime(2020, 2, 29, 13, 30, 5)
    given_and_read = [
        (0.25, 0.25),
        (np.float32(-1.5), -1.5),
        (1e-300, 1e-300),
        (10**15 - 1, 10**15 - 1),
        (10**15, "1000000000000000"),
        (np.inf, "inf"),
        (True, True),
        (False, False),
        (np.nan, ""),
        (pd.NaT, ""),
        (None, ""),
        (day, day),
        (pd.Timestamp(moment), moment),
        (moment.replace(tzinfo=datetime.UTC), "2020-02-29 13:30:05+00:00"),
        (pd.Period("2020-02"), "2020-02"),
        (np.array(["冬", "a"]), '["冬", "a"]'),
        ("half a pair: \ud83d", "half a pair: \ufffd"),
    ]
    given, expected = zip(*given_and_read, strict=True)
    _, *rows = sheet_rows(pd.DataFrame({"value": pd.Series(given, dtype=object)}), tmp_path)
    assert rows == [[value] for value in expected]
    assert sum(isinstance(value, bool) for (value,) in rows) == 2
    assert openpyxl.load_workbook(tmp_path / "out.xlsx")["table"].freeze_panes == "A2"


def test_the_longest_text_and_the_widest_table_are_written(tmp_path):
    longest = "_x000D_" * 4681
    assert len(longest) == xlsx_writer.MAX_CELL_CHARACTERS
    assert sheet_rows(pd.DataFrame({"text": [longest]}), tmp_path) == [["text"], [longest]]
    assert sheet_rows(pd.DataFrame(np.ones((1, 16_384))), tmp_path)[1] == [1] * 16_384


def test_a_workbook_too_large_for_a_plain_zip_file_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 5000)  # in place of 2 GB
    texts = [f"text {d}" for d in range(500)]
    assert sheet_rows(pd.DataFrame({"text": texts}), tmp_path)[1:] == [[text] for text in texts]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame(np.zeros((1_048_576, 1))), "the table of big, 1,048,576 by 1,"),
        (pd.DataFrame(np.zeros((1, 16_385))), "the table of big, 1 by 16,385,"),
        (pd.DataFrame({"text": ["a" * 32_768]}), "a cell of 32,768 characters"),
    ],
)
def test_what_is_past_excels_limits_is_refused_and_nothing_is_written(table, message, tmp_path):
    with pytest.raises(InputError, match=f"{message} is more than a workbook holds; give a folder"):
        write_tables({"big": table}, tmp_path / "out.xlsx")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["out.xlsx", "folder"])
def test_a_terminal_shows_how_many_rows_are_written(name, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(export, "CELLS_PER_UPDATE", 1000)
    write_tables({"documents": pd.DataFrame(np.ones((1200, 2)))}, tmp_path / name)
    shown = capsys.readouterr().err
    for done in "0", "500", "1,000":
        assert f"writing documents: {done} of 1,200 rows" in shown


def test_ctrl_c_in_a_later_table_leaves_a_folder_as_it_was(tmp_path):
    class Interrupting:
        def __str__(self):
            raise KeyboardInterrupt

    (tmp_path / "topics.csv").write_text("earlier")
    tables = {"topics": pd.DataFrame([1]), "documents": pd.DataFrame([Interrupting()])}
    for folder in tmp_path, tmp_path / "new":
        with pytest.raises(KeyboardInterrupt):
            write_tables(tables, folder)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"topics.csv": "earlier"}
