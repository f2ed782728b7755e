"""The `ppl-models` command."""

import csv
import re
from importlib import resources

import pandas as pd
import pytest
from planted import planted

from ppl_models import NCTM, load
from ppl_models.cli import main

BOOKMARKS = str(resources.files("ppl_models.data") / "bookmarks.jsonl")


@pytest.mark.long
def test_check_with_no_model_says_agree_four_times(capsys, tmp_path):
    assert main(["check", "--report", str(tmp_path / "report.html")]) == 0
    assert (tmp_path / "report.html").read_text().count(">agree</span>") == 4
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 20
    ending = [line.split()[:2] for line in lines[-6:-2]]
    assert ending == [[name, "agree"] for name in ("mixture", "subtopic", "ctm", "nctm")]
    assert lines[-1].startswith('"agree" means')


@pytest.mark.long
def test_the_details_of_check_are_behind_an_option(capsys):
    assert main(["check", "--details"]) == 0
    printed = capsys.readouterr().out
    assert re.findall(r"documents: (\w+)$", printed, re.MULTILINE) == ["agree"] * 4
    assert printed.count("checks the samplers") == 4
    assert printed.splitlines()[-1].startswith('"agree" means')


@pytest.mark.long
def test_a_fault_gets_its_details_unasked(capsys):
    with planted(5):
        assert main(["check"]) == 1
    printed = capsys.readouterr().out
    assert "documents: disagree" in printed
    assert "documents: agree" not in printed
    assert re.search(r"^  mixture +disagree ", printed, re.MULTILINE)
    assert '"disagree" means' in printed


@pytest.mark.long
def test_a_disagreement_exits_with_1(capsys):
    with planted(5):
        assert main(["check", "mixture"]) == 1
    assert "documents: disagree" in capsys.readouterr().out


def test_fit_prints_topics_tags_and_noise_and_saves(capsys, tmp_path):
    out = str(tmp_path / "fit.nc")
    assert main(["fit", "nctm", BOOKMARKS, "--topics", "4", "--draws", "200", "--out", out]) == 0
    assert load(out).posterior.select()["topic_word"].sizes["draw"] == 200
    printed = capsys.readouterr().out
    assert len(re.findall(r"^topic \d: .*\n    tags: ", printed, re.MULTILINE)) == 4
    assert re.search(r"surest first:\n  toread", printed)
    noise = load(out).noise_tags()
    listed = re.findall(r"(\S+) \(\d+%\s+of", printed)
    assert listed == list(noise["tag"][noise["noise_share"] >= 0.5])
    assert len(listed) < len(noise)


def test_fit_says_when_no_tag_is_noise(capsys, tmp_path):
    rows = [["apple pear plum fig " * 3, "fruit"], ["disk chip cable port " * 3, "tech"]] * 20
    file = write(tmp_path / "clean.csv", [["text", "tags"], *rows])
    assert main(["fit", "nctm", file, "--topics", "2", "--method", "em"]) == 0
    assert "No tag is noise" in capsys.readouterr().out


@pytest.mark.long
def test_fit_can_learn_priors_and_a_relevance_for_each_topic(tmp_path):
    out = str(tmp_path / "fit.nc")
    options = ["--relevance-by-topic", "--learn-priors", "--draws", "20", "--out", out]
    assert main(["fit", "nctm", BOOKMARKS, "--topics", "4", *options]) == 0
    assert load(out).model.relevance_by_topic
    assert load(out).model != NCTM(4, relevance_by_topic=True)


NOTES = [
    ["Code", "text", "Label", "note", "note"],
    ["007", "apple pear plum", "NA", "猫", "1.50"],
    ["008", "disk chip cable", "tech", "two\nlines", ""],
    ["009", "pear plum fig", "", "", "null"],
    ["010", "chip cable port", "", "a, b", ""],
    ["011", "plum fig apple", "", "", ""],
    ["012", "port disk chip", "TECH ", "", ""],
    ["013", "", "", "no words", ""],
]
FOUND = ["predicted_label", "confidence", "runner_up", "deciding_words", "warning"]


def write(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return str(path)


def read(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("options", [[], ["--catch-all", "Tech"]])
def test_classify_keeps_every_cell_and_fills_in_labels(capsys, tmp_path, options):
    file, out = write(tmp_path / "notes.csv", NOTES), str(tmp_path / "filled.csv")
    assert main(["classify", file, "--out", out, *options]) == 0
    filled = read(out)
    assert [row[:5] for row in filled] == NOTES
    assert filled[0][5:] == FOUND
    assert [row[5] for row in filled[1:-1]] == ["NA", "tech"] * 3
    assert filled[-1][-1] == "no known word"
    confidence = [float(row[6]) for row in filled[1:]]
    assert confidence[0] == confidence[1] == confidence[5] == 1
    assert 0.5 <= confidence[6] < min(confidence[2:5])
    printed = capsys.readouterr()
    assert "Filled in 4 of 7 rows" in printed.out
    assert "no word to go by" in printed.err


def test_warnings_and_notes_name_flags_and_leave_the_users_words(capsys, tmp_path):
    file = tmp_path / "notes.csv"
    file.write_bytes("text,label\ncafé,min_df\nchip,max_memory\nplum,-1\n".encode("cp1252"))
    assert main(["classify", str(file), "--out", str(tmp_path / "filled.csv")]) == 0
    printed = capsys.readouterr()
    assert 'Pass --unlabeled "" if -1 is a class, or --unlabeled -1 to' in printed.err
    assert "(to choose, use --encoding)" in printed.out
    assert "'max_memory', 'min_df'" in printed.out


def test_classifying_its_own_output_loses_no_column(capsys, tmp_path):
    once, twice = str(tmp_path / "once.csv"), str(tmp_path / "twice.csv")
    assert main(["classify", write(tmp_path / "notes.csv", NOTES), "--out", once]) == 0
    assert main(["classify", once, "--out", twice]) == 0
    assert [row[:-5] for row in read(twice)] == read(once)
    assert read(twice)[0][-5:] == [f"{name}_2" for name in FOUND]
    assert "predicted_label_2" in capsys.readouterr().err


def test_the_rows_to_label_next_go_round_through_the_sheet(capsys, tmp_path):
    file, out = write(tmp_path / "notes.csv", NOTES), str(tmp_path / "filled.csv")
    assert main(["classify", file, "--out", out, "--label-next", "2"]) == 0
    sheet = read(out)
    asked = [row for row in sheet[1:] if row[-1]]
    assert sorted((row[-1], row[2]) for row in asked) == [("1", ""), ("2", "")]
    assert "pessimistic" not in capsys.readouterr().out
    for row in asked:
        row[2] = "NA" if "plum" in row[1] else "tech"
    assert main(["classify", write(file, sheet), "--out", out]) == 0
    assert "pessimistic" in capsys.readouterr().out


NEXT_MONTH = [["id", "text", "id"], ["1", "fig plum", "007"], ["1", "", ""], ["2", "port", "猫"]]


def applied(model, folder):
    out = str(folder / "applied.csv")
    assert main(["apply", str(model), write(folder / "new.csv", NEXT_MONTH), "--out", out]) == 0
    assert [row[:3] for row in read(out)] == NEXT_MONTH
    return pd.read_csv(out, keep_default_na=False)


def test_apply_labels_new_rows_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("ppl_models.cli.apply.BATCH", 2)
    file, model = write(tmp_path / "notes.csv", NOTES), str(tmp_path / "model.nc")
    assert main(["classify", file, "--out", str(tmp_path / "out.csv"), "--save", model]) == 0
    found = applied(model, tmp_path)
    assert found["predicted_label"][[0, 2]].tolist() == ["NA", "tech"]
    assert found["warning"].tolist() == ["", "no known word", ""]
    assert main(["apply", model, file, "--out", file]) == 2


@pytest.mark.parametrize("model", [["nctm", "--topics", "2"], ["mixture", "--clusters", "2"]])
def test_apply_gives_topics_tags_or_clusters_from_a_fit(tmp_path, model):
    rows = [["apple pear plum fig " * 3, "fruit"], ["disk chip cable port " * 3, "tech"]] * 20
    file, fit = write(tmp_path / "old.csv", [["text", "tags"], *rows]), tmp_path / "fit.nc"
    assert main(["fit", model[0], file, *model[1:], "--method", "em", "--out", str(fit)]) == 0
    found = applied(fit, tmp_path)
    assert found.iloc[0, 3] != found.iloc[2, 3] and found["warning"][1] == "no known word"
    if model[0] == "nctm":
        assert found["suggested_tags"][[0, 2]].tolist() == ["fruit; tech", "tech; fruit"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "notes.csv"], "would overwrite the documents"),
        (["--out", "filled.xlsx"], "ends in .csv"),
        (["--out", "filled.csv", "--labels", ""], "at least two classes"),
        (["--out", "filled.csv", "--catch-all", "rest"], "not among the labels ['NA', 'tech']"),
    ],
)
def test_classify_writes_nothing_on_bad_input(capsys, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    assert main(["classify", write(tmp_path / "notes.csv", NOTES), *options]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["notes.csv"]
    assert read("notes.csv") == NOTES


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "ctm", "absent.csv"], "absent.csv"),
        (["fit", "ctm", BOOKMARKS, "--text", "body"], "name the right one with --text."),
        (["fit", "ctm", BOOKMARKS, "--min-df", "70"], "Lower --min-df or raise --max-df."),
        (["fit", "ctm", BOOKMARKS, "--stop-words", "klingon"], "--stop-words must be"),
        (["fit", "ctm", BOOKMARKS, "--out", "absent/fit.nc"], "there is no folder"),
        (["fit", "ctm", BOOKMARKS, "--by", "age"], "no column 'age'"),
        (["fit", "ctm", BOOKMARKS, "--tables", "out.csv"], "ends in .xlsx"),
        (["fit", "ctm", BOOKMARKS, "--no-draws"], "Name a file with --out"),
        (["fit", "mixture", BOOKMARKS, "--by", "label"], "an option of lda, ctm and nctm"),
        (["check", "--language", "ja"], "--language says how to read a file"),
        (["fit", "subtopic", BOOKMARKS, "--topics", "5"], "--topics is an option of lda"),
        (["fit", "ctm", BOOKMARKS, "--topics", "0"], "--topics"),
        (["fit", "ctm", BOOKMARKS, "--relevance-by-topic"], "an option of nctm"),
        (["fit", "mixture", BOOKMARKS, "--learn-priors"], "an option of lda, ctm and nctm"),
        (["fit", "mixture", BOOKMARKS, "--method", "em", "--chains", "2"], "no option 'chains'"),
    ],
)
def test_bad_input_exits_with_2_and_no_traceback(capsys, arguments, message):
    assert main(arguments) == 2
    printed = capsys.readouterr().err
    assert printed.startswith("error: ")
    assert message in printed


def test_fit_prints_its_diagnosis_and_groups_and_writes_tables_and_a_small_file(capsys, tmp_path):
    rows = [["apple pear plum fig " * 3, "2019"], ["disk chip cable port " * 3, "2020"]] * 20
    file = write(tmp_path / "dated.csv", [["text", "year"], *rows])
    out, tables, page = (str(tmp_path / name) for name in ("fit.nc", "out.xlsx", "page.html"))
    options = ["--by", "year", "--tables", tables, "--out", out, "--no-draws", "--report", page]
    assert main(["fit", "ctm", file, "--topics", "2", "--draws", "30", *options]) == 0
    printed = capsys.readouterr().out
    assert printed.count("reliable; 50.0% of a document") == 2 and "\nDiagnosis: " in printed
    assert re.search(r"2019: 0\.\d% .*; 2020: 99\.\d%", printed)
    assert (
        "by group" in pd.read_excel(tables, None, engine="calamine")
        and not load(out).posterior.draws
    )
    assert "Topics by year" in (tmp_path / "page.html").read_text()
