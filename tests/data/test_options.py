"""The commands' options for reading a file."""

import argparse
from itertools import product

import pandas as pd
import pytest

from ppl_models import InputError
from ppl_models.cli import options, output
from ppl_models.cli import reading as cli_reading
from ppl_models.errors import Argument, Message

# These are a thousand distinct words, none of which is a stop word.
WORDS = ["z" + "".join(letters) for letters in product("abcdefghij", repeat=3)]


@pytest.fixture
def read(tmp_path):
    """A function that writes columns to a CSV file, and reads it as a command with flags does."""

    def write_and_read(columns, *flags):
        pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
        parser = argparse.ArgumentParser()
        options.add_reading(parser)
        _, corpus = cli_reading.table_and_corpus(str(tmp_path / "a.csv"), parser.parse_args(flags))
        return corpus

    return write_and_read


def test_columns_and_marks_are_passed_on(read):
    columns = {"A": ["the cat", "dog"], "B": ["sat", ""], "C": ["-1", "?"], "D": ["x/y", "x"]}
    flags = "--text a --text b --labels c --tags d --id a --tag-separator / --unlabeled ?"
    corpus = read(columns, *flags.split())
    assert corpus.vocabulary == ("cat", "dog", "sat")
    assert (corpus.labels, corpus.tags) == (["-1", None], [["x", "y"], ["x"]])
    assert list(corpus.ids) == columns["A"]
    with pytest.raises(InputError, match="no column 'label' for --labels"):
        read(columns, "--text", "a", "--labels", "label")


def test_an_empty_value_means_none(read):
    columns = {"text": ["cat"], "label": ["-1"], "tags": ["x"]}
    corpus = read(columns, "--unlabeled", "", "--tags", "")
    assert (corpus.labels, corpus.tags) == (["-1"], [[]])


def test_stop_words_can_be_turned_off_or_read_from_a_file(read, tmp_path):
    (tmp_path / "stop.txt").write_text("Cat\r\ndog\r\n", encoding="utf-8-sig")
    columns = {"text": ["the cat dog"]}
    assert read(columns, "--stop-words", "none").vocabulary == ("cat", "dog", "the")
    assert read(columns, "--stop-words", str(tmp_path / "stop.txt")).vocabulary == ("the",)


def test_only_large_files_are_pruned_and_flags_win(read):
    texts = [f"ubiquitous {WORDS[i % 10]} {WORDS[i % 7]} {WORDS[i % 9]}" for i in range(500)]
    table = pd.DataFrame({"text": ["hapax", *texts[1:]], "tags": ["rare"] + ["usual"] * 499})
    corpus = read(table)
    assert (corpus.vocabulary, corpus.tag_vocabulary) == (tuple(WORDS[:10]), ("usual",))
    for note in ("--min-df 2: 1", "--max-df 0.5: 1", "--min-tag-df 2: 1"):
        assert note in output.with_flags(repr(corpus))
    assert {"hapax", "ubiquitous"} <= set(read(table[:499]).vocabulary)
    assert {"hapax", "ubiquitous"} & set(read(table, "--min-df", "1").vocabulary) == {"hapax"}


def test_default_pruning_is_skipped_if_it_would_leave_too_little(read):
    corpus = read({"text": WORDS[:500], "tags": WORDS[:500]})
    assert len(corpus.vocabulary) == len(corpus.tag_vocabulary) == 500


@pytest.mark.parametrize(
    ("message", "printed"),
    [
        (Message("pass ", Argument('language="ja"'), "; or"), "pass --language ja; or"),
        (Message("pass ", Argument('tag_separator=" "'), "; if"), 'pass --tag-separator " "; if'),
        (
            Message("Pass ", Argument("unlabeled=[]"), " or ", Argument("unlabeled=[-1]"), "."),
            'Pass --unlabeled "" or --unlabeled -1.',
        ),
        (Message("rare words with ", Argument("min_df")), "rare words with --min-df"),
        ("read min_df.csv: no text in 'id=3'", "read min_df.csv: no text in 'id=3'"),
        (Message("the label max_memory or text=3"), "the label max_memory or text=3"),
        (
            Message("a.csv: ", Message("raise ", Argument("max_memory"))),
            "a.csv: raise --max-memory",
        ),
        (Message("your own ", Argument("tokenizer=")), "your own tokenizer (in Python)"),
        (Message(Argument("header=False"), ", ", Argument("text=1")), "--no-header, --text 1"),
        (Message(Argument("strip_html=True")), "--strip-html"),
        (Message(Argument("missing=['#N/A']")), "--missing '#N/A'"),
    ],
)
def test_messages_name_the_flag(message, printed):
    assert output.with_flags(message) == printed


def test_the_options_for_unusual_files_are_passed_on(read, tmp_path):
    (tmp_path / "words.txt").write_text("the\nmp3\nunused\n")
    columns = {"<b>the</b> mp3": ["<p>mp3 b</p>", "NA"], "x": ["NA", "y"]}
    flags = "--no-header --text 0 --labels 1 --missing NA --strip-html --digits --vocabulary"
    corpus = read(columns, *flags.split(), str(tmp_path / "words.txt"))
    assert corpus.counts.toarray().tolist() == [[1, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert corpus.labels == ["x", None, "y"]
    texts = [f"der {name} grüner Tee" for name in WORDS[:9]]
    corpus = read({"text": texts}, "--phrases", "--stop-words", "german")
    assert corpus.vocabulary == ("grüner_tee", *WORDS[:9])
