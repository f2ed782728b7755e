"""`read_corpus` on the usual forms of a table, on bad files and on the ready-made corpora."""

import gzip
import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from data.files import write_file

from ppl_models.data import read_corpus
from ppl_models.datasets import bookmarks
from ppl_models.errors import InputError, ModelWarning

ROWS = [
    {"id": "01", "text": 'café, "au"\nlait', "label": "NA", "tags": ["a", "b c"], "year": "1"},
    {"id": "02", "text": "null", "label": "007", "tags": ["a"], "year": "2"},
    {"id": "03", "text": "", "label": None, "tags": [], "year": "3"},
    {"id": "04", "text": "lait", "label": "null", "tags": ["d", "a"], "year": "4"},
]
JSON_LINES = "\n\n".join(map(json.dumps, ROWS))


def as_csv(write_tags=",".join, **options):
    """ROWS as CSV. `write_tags` turns a list of tags into a cell, and `options` go to pandas."""
    table = pd.DataFrame(ROWS)
    return table.assign(tags=table.tags.map(write_tags)).to_csv(index=False, **options)


# Each of these files holds the table ROWS.
FORMS = {
    "plain.jsonl": JSON_LINES,
    "packed.jsonl.gz": gzip.compress(JSON_LINES.encode()),
    "plain.csv": as_csv(),
    "packed.CSV.gz": gzip.compress(as_csv().encode("utf-8-sig")),
    "excel.csv": as_csv(sep=";", lineterminator="\r\n").encode("utf-8-sig"),
    "wide.tsv": as_csv(sep="\t").encode("utf-16"),
    "blank_rows.csv": "\n" + as_csv() + ",,,,\n\n",
    "headers.csv": as_csv(header=["ID", " Text", "Label ", "TAGS", "year"]),
    "json_tags.csv": as_csv(json.dumps),
    "python_tags.csv": as_csv(repr),
    "numpy_tags.csv": as_csv(lambda tags: str(np.array(tags))),
    "bars.csv": as_csv(" | ".join),
    "japanese_commas.csv": as_csv("、".join),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_corpus(tmp_path, name):
    with pytest.warns(ModelWarning, match="null, NA was read as typed"):
        corpus = read_corpus(write_file(tmp_path, name, FORMS[name]))
    assert corpus.vocabulary == ("au", "café", "lait", "null")
    assert corpus.lengths.tolist() == [3, 1, 0, 1]
    assert corpus.labels == [row["label"] for row in ROWS]
    assert corpus.tags == [row["tags"] for row in ROWS]
    assert corpus.metadata.to_dict() == {"year": {row["id"]: row["year"] for row in ROWS}}


def test_named_columns_and_a_very_long_cell(tmp_path):
    path = write_file(tmp_path, "a.csv", "title,body,kind\nhead," + "word " * 100_000 + ",x\n")
    corpus = read_corpus(path, text=["title", "body"], labels="kind")
    assert corpus.counts.toarray().tolist() == [[1, 100_000]]
    assert (corpus.labels, corpus.tags, list(corpus.ids)) == (["x"], [[]], [0])


def test_integer_labels_in_json_stay_integers(tmp_path):
    path = write_file(tmp_path, "a.jsonl", '{"text": "a", "label": 0}\n{"text": "b"}')
    assert read_corpus(path).labels == [0, None]


def test_doubtful_tag_separators_name_the_option():
    table = pd.DataFrame({"text": ["a", "b"], "tags": ["python web toread", "web design"]})
    with pytest.warns(ModelWarning, match="tag_separator="):
        read_corpus(table)
    assert read_corpus(table, tag_separator=" ").tags[1] == ["web", "design"]
    with pytest.warns(ModelWarning, match="'c;d' was read as one tag"):
        read_corpus(table.assign(tags=["a,b", "c;d"]))


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "body,kind\nx,y", {}, r"no column 'text'.*\['body', 'kind'\].*text="),
        ("a.csv", "text\nx", {"labels": "kind"}, "no column 'kind'.*labels="),
        ("a.csv", "text,text\nx,y", {}, "2 columns named 'text'"),
        ("a.csv", "text,label\nx,y\na,b,c", {}, "line 3 has 3 cells"),
        ("a.csv", 'text\nx\n"open\ny\nz', {}, "line 3 has unbalanced quotes"),
        ("a.csv", "", {}, "no documents"),
        ("a.csv", "text\n", {}, "no documents"),
        ("a.csv", "text\nПривет, мир".encode("cp1251"), {}, "encoding="),
        ("a.csv", "text\nx", {"encoding": "klingon"}, "encoding='klingon'"),
        ("a.jsonl", '{"text": "a"}\n{"text"', {}, "line 2 is not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n[1]', {}, "line 2 must be an object"),
        ("a.jsonl", '{"text": ["a"]}', {}, "document 1 has list"),
        ("a.jsonl.gz", gzip.compress(JSON_LINES.encode(), mtime=0)[:-20], {}, "incomplete gzip"),
        ("a.pdf", "x", {}, "not in a known format"),
    ],
)
def test_bad_files_are_named(tmp_path, name, content, options, message):
    with pytest.raises(InputError, match=message):
        read_corpus(write_file(tmp_path, name, content), **options)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match="Cannot read .*absent.csv"):
        read_corpus(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("name", "n_docs", "n_classes", "has_tags"),
    [
        ("20newsgroups", 18_846, 20, False),
        ("reuters", 12_902, 0, True),
        ("citeulike", 25_975, 0, True),
        ("bibtex", 7_395, 0, True),
    ],
)
@pytest.mark.long
def test_real_corpora(data_folder, name, n_docs, n_classes, has_tags):
    corpus = read_corpus(data_folder / f"{name}.jsonl.gz")
    assert (len(corpus), len(corpus.classes)) == (n_docs, n_classes)
    assert bool(corpus.tag_vocabulary) == has_tags


def test_bookmarks_have_even_noise_and_an_ambiguous_word():
    corpus = bookmarks()
    assert Counter(corpus.labels) == {None: 64, "gadgets": 4, "food": 4}
    assert 8 <= corpus.lengths.min() <= corpus.lengths.max() <= 14
    assert min(Counter(tag for tags in corpus.tags for tag in tags).values()) >= 5
    noisy_themes = Counter(tags[1] for tags in corpus.tags if "toread" in tags)
    assert noisy_themes == dict.fromkeys(["phones", "laptops", "baking", "cooking"], 9)
    with_apple = corpus.counts[:, corpus.vocabulary.index("apple")].nonzero()[0]
    assert {corpus.tags[row][0] for row in with_apple} == {"gadgets", "food"}
