"""The flags that the command advises for a doubtful file are pasted back into it, and help."""

import datetime
import re
import shlex

import openpyxl
import pandas as pd
import pytest

from ppl_models import load
from ppl_models.cli import main

FIT = ["fit", "lda", "a.csv", "--topics", "2", "--method", "em", "--out", "fit.nc"]
THEMES = ["apple pear plum fig " * 20, "disk chip cable port " * 20]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def advised(flag, capsys):
    """The first advice on standard error that begins with this flag, as a shell would split it."""
    found = re.search(rf"(?:{flag}(?: '[^']*'| [\w=]+(?:-\w+)?)? ?)+", capsys.readouterr().err)
    return shlex.split(found[0])


def vocabulary():
    return set(load("fit.nc").corpus.vocabulary)


@pytest.mark.parametrize(
    ("flag", "texts"),
    [
        ("--strip-links", [f"RT @ann: {theme} https://x.example/a" for theme in THEMES]),
        ("--fix-text", [theme + r"\n" for theme in THEMES] + ["ap-\nple"]),
        ("--missing", [*THEMES, *["[not given]", "[gone]"] * 2]),
        ("--stop-words", [*THEMES, "der die und ist nicht " * 20]),
    ],
)
def test_the_advised_flag_leaves_only_the_authors_words(flag, texts, capsys):
    pd.DataFrame({"text": texts}).to_csv("a.csv", index=False)
    assert main(FIT) == 0
    assert main([*FIT, *advised(flag, capsys)]) == 0
    assert flag not in capsys.readouterr().err
    assert vocabulary() == set(" ".join(THEMES).split())


def test_the_command_drops_only_function_words_unless_asked():
    pd.DataFrame({"text": ["the bill", "an interest in tea"]}).to_csv("a.csv", index=False)
    for flags in ([], ["--stop-words", "english"]):
        assert main([*FIT, *flags]) == 0
        assert vocabulary() == {"bill", "interest", "tea"}
    assert main([*FIT, "--stop-words", "scikit-learn"]) == 0
    assert vocabulary() == {"tea"}


def test_the_advised_order_of_dates_holds_for_groups_formulas_sheets_and_new_rows(capsys):
    days = ["01/02/2020", "01/11/2020"]
    pd.DataFrame({"text": THEMES * 6, "sent on": days * 6}).to_csv("a.csv", index=False)
    command = [*FIT, "--by", "sent on", "--prevalence", "`sent on`", "--tables", "out.xlsx"]
    assert main(command) == 2
    assert main([*command, *advised("--dates", capsys)]) == 0
    assert "2020Q4" in capsys.readouterr().out
    header, first = list(openpyxl.load_workbook("out.xlsx")["documents"].values)[:2]
    assert first[header.index("sent on")] == datetime.datetime(2020, 2, 1)

    # These rows have no words, so their dates alone decide their shares.
    shares = []
    for cells, flags in ((days, []), (["2020-02-01", "2020-11-01"], ["sent on=year-first"])):
        pd.DataFrame({"text": "", "sent on": cells}).to_csv("b.csv", index=False)
        options = [part for value in flags for part in ("--dates", value)]
        assert main(["apply", "fit.nc", "b.csv", "--out", "out.csv", *options]) == 0
        shares.append(pd.read_csv("out.csv")["topic 0"].tolist())
    assert shares[0] == shares[1]
    assert abs(shares[0][0] - shares[0][1]) > 0.3
