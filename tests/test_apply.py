"""`ppl-models apply` reads new rows as the training rows were read."""

from pathlib import Path

import pandas as pd
import pytest

from ppl_models import load
from ppl_models.cli import main

# The subject tells the class. The body's one word that does so is "withheld", also in "[withheld]".
OLD = pd.DataFrame(
    [["pear plum fig", "kindly reply", "fruit"], ["disk chip port", "reply withheld", "tech"]] * 6
    + [["plum fig", "[withheld]", ""]],
    columns=["subject", "text", "label"],
)
NEW = pd.DataFrame(
    [["plum fig pear", "reply withheld"], ["chip port", "kindly reply"], ["", " [withheld]"]],
    columns=["Subject", "text"],
)
RIGHT = ["fruit", "tech", "no known word"]
TRAINING = {
    "classifier": ["classify", "old.csv", "--out", "filled.csv", "--save", "model.nc"],
    "mixture": ["fit", "mixture", "old.csv", "--method", "em", "--out", "model.nc"],
}
READING = ["--text", "subject", "--text", "text", "--missing", "[withheld]"]


@pytest.fixture(autouse=True)
def in_a_folder_with_the_training_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    OLD.to_csv("old.csv", index=False)


def applied(table, *options, header=True):
    """Each row's label, or its warning if it has no words. None if the command fails."""
    table.to_csv("new.csv", index=False, header=header)
    if main(["apply", "model.nc", "new.csv", "--out", "out.csv", *options]) != 0:
        return None
    found = pd.read_csv("out.csv", keep_default_na=False)
    return found["predicted_label"].mask(found["warning"] == RIGHT[2], RIGHT[2]).tolist()


@pytest.mark.parametrize("kind", TRAINING)
def test_the_columns_and_marks_of_training_are_remembered(kind, capsys):
    assert main([*TRAINING[kind], *READING]) == 0
    capsys.readouterr()
    assert applied(NEW) == RIGHT
    printed = capsys.readouterr()
    assert "from the columns ['subject', 'text']" in printed.out and printed.err == ""
    assert (
        load("model.nc").predict_proba(["[withheld]"]).equals(load("model.nc").predict_proba([""]))
    )


def test_flags_name_other_columns_and_more_marks():
    assert main([*TRAINING["classifier"], *READING]) == 0
    assert applied(NEW, "--text", "text") == ["tech", "fruit", "no known word"]
    more = applied(NEW, "--missing", "chip port", "--missing", "kindly reply")
    assert more == ["fruit", "no known word", "no known word"]


def test_a_missing_column_is_named_and_the_advice_works(capsys):
    assert main([*TRAINING["classifier"], *READING]) == 0
    renamed = NEW.rename(columns={"Subject": "title"})
    assert applied(renamed) != RIGHT
    assert "fitted to the columns ['subject', 'text'], but" in capsys.readouterr().err
    assert applied(renamed, "--text", "title", "--text", "text") == RIGHT
    assert applied(renamed.rename(columns={"text": "body"})) is None
    assert "Name the right ones with --text" in capsys.readouterr().err


def test_numbered_columns_are_remembered_and_never_taken_for_names(capsys):
    OLD[["label", "subject"]].to_csv("old.csv", index=False, header=False)
    assert main([*TRAINING["classifier"], "--no-header", "--text", "1", "--labels", "0"]) == 0
    numbered = pd.DataFrame([[1, "plum fig"], [2, "chip port"]])
    assert applied(numbered, header=False) is None
    assert "pass --no-header" in capsys.readouterr().err
    assert applied(numbered, "--no-header", header=False) == ["fruit", "tech"]


def test_the_sheet_is_chosen_as_in_training_and_plain_text_needs_no_column(capsys):
    assert main([*TRAINING["classifier"], "--text", "subject"]) == 0
    with pd.ExcelWriter("new.xlsx") as book:
        pd.DataFrame({"text": ["what the columns mean"]}).to_excel(book, sheet_name="codebook")
        NEW[["Subject"]][:2].to_excel(book, sheet_name="data")
    Path("new.txt").write_text("plum fig\nchip port\n")
    capsys.readouterr()
    for name in "new.xlsx", "new.txt":
        assert main(["apply", "model.nc", name, "--out", "out.csv"]) == 0
        assert pd.read_csv("out.csv")["predicted_label"].tolist() == ["fruit", "tech"]
    assert capsys.readouterr().err == ""
