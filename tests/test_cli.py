"""The `ppl-models` command."""

import re
from importlib import resources

import pytest
from planted import planted

from ppl_models import load
from ppl_models.cli import main

BOOKMARKS = str(resources.files("ppl_models.data") / "bookmarks.jsonl")


def test_check_with_no_arguments_says_agree_four_times(capsys):
    assert main(["check"]) == 0
    printed = capsys.readouterr().out
    assert re.findall(r"documents: (\w+)$", printed, re.MULTILINE) == ["agree"] * 4
    assert printed.count("checks the samplers") == 4


def test_a_disagreement_exits_with_1(capsys):
    with planted(5):
        assert main(["check", "mixture"]) == 1
    assert "documents: disagree" in capsys.readouterr().out


def test_fit_prints_topics_tags_and_noise_and_saves(capsys, tmp_path):
    out = str(tmp_path / "fit.nc")
    assert main(["fit", "nctm", BOOKMARKS, "--topics", "4", "--draws", "200", "--out", out]) == 0
    assert load(out)._posterior()["topic_word"].sizes["draw"] == 200
    printed = capsys.readouterr().out
    assert len(re.findall(r"^topic \d: .*\n    tags: ", printed, re.MULTILINE)) == 4
    assert re.search(r"Surest first:\n  toread", printed)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "ctm", "absent.csv"], "absent.csv"),
        (["fit", "ctm", BOOKMARKS, "--text", "body"], "name the right one with --text."),
        (["fit", "ctm", BOOKMARKS, "--min-df", "70"], "Lower --min-df or raise --max-df."),
        (["fit", "ctm", BOOKMARKS, "--stop-words", "german"], "english, none, or a file"),
        (["fit", "ctm", BOOKMARKS, "--out", "absent/fit.nc"], "there is no folder"),
        (["check", "--language", "ja"], "--language says how to read a file"),
        (["fit", "ctm", BOOKMARKS, "--topics", "0"], "--topics"),
        (["fit", "mixture", BOOKMARKS, "--method", "em", "--chains", "2"], "no option 'chains'"),
    ],
)
def test_bad_input_exits_with_2_and_no_traceback(capsys, arguments, message):
    assert main(arguments) == 2
    printed = capsys.readouterr().err
    assert printed.startswith("error: ")
    assert message in printed
