"""A first row that names the text column is the header, and no guess loses a cell in silence."""

import csv
import warnings

import pandas as pd
import pytest
from data.files import workbook, write_file
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ppl_models import ModelWarning, read_corpus
from ppl_models.data.tables import read_table

# A reader might take these texts for a header, a separator, a row's number or an empty row.
LOOKALIKES = [
    "text",
    "Text",
    "id,text,label",
    "ring; text; write",
    "id\ttext",
    "a|text|b",
    "'text'",
    '"text"',
    "sep=;",
    "Open-Ended Response",
    '{"ImportId":"QID1"}',
    "1,000 people",
    "7",
    "```",
    "NA",
    "",
    " ",
    ",",
    ";;",
]
PIECES = st.sampled_from([*LOOKALIKES, *",;|\t\"'\\\n\r"])
# The zero byte is left out, because UTF-16 is recognized by it.
ANY_TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=5)
TEXTS = st.lists(PIECES | ANY_TEXT, max_size=3).map("".join)


def written_and_read(folder, frame, name="texts.csv", **options):
    frame.to_csv(folder / name, **options)
    return read_table(folder / name).frame


def can_be_told_from_a_line_end(text):
    """Before Python 3.13 a last carriage return gets no quotes, and so makes a Windows line end."""
    return not text.endswith("\r")


@settings(max_examples=400)
@given(
    texts=st.lists(TEXTS.filter(can_be_told_from_a_line_end), min_size=1, max_size=6),
    index=st.booleans(),
    form=st.sampled_from([("texts.csv", ","), ("texts.tsv", "\t")]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
@example(["one", "ring; text; write", "a; b"], False, ("texts.csv", ","), "\n", csv.QUOTE_MINIMAL)
@example(["", "a\rb", " ", ""], False, ("texts.csv", ","), "\n", csv.QUOTE_MINIMAL)
def test_any_texts_that_pandas_writes_read_back_equal(
    tmp_path_factory, texts, index, form, line_end, quoting
):
    name, separator = form
    options = {"index": index, "sep": separator, "lineterminator": line_end, "quoting": quoting}
    frame = pd.DataFrame({"text": texts}, dtype=object)
    with warnings.catch_warnings():
        # Such texts are read as they are, with a warning that they might be mistakes.
        warnings.filterwarnings("ignore", ".*(a quote joins|only white space)")
        read = written_and_read(tmp_path_factory.getbasetemp(), frame, name, **options)
    assert read["text"].tolist() == texts


@settings(max_examples=200)
@given(
    texts=st.lists(TEXTS, min_size=1, max_size=6),
    columns=st.sampled_from([["text"], ["id", "text"], ["text", "id"]]),
    separator=st.sampled_from(",;\t|"),
)
def test_any_texts_read_back_equal_beside_other_columns_and_under_any_separator(
    tmp_path_factory, texts, columns, separator
):
    frame = pd.DataFrame({"text": texts, "id": range(len(texts))}, dtype=object)[columns]
    options = {"index": False, "sep": separator, "lineterminator": "\r\n"}
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", ".*(was read as one column|a quote joins|only white space)"
        )
        read = written_and_read(tmp_path_factory.getbasetemp(), frame, **options)
    assert read["text"].tolist() == texts


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.xlsx"])
def test_a_cell_that_looks_like_a_header_stays_a_document(tmp_path, name):
    texts = ["warm soup", "ring; text; write", "Text", "one; two parts", "cold beer"]
    rows = [["text"], *([text] for text in texts)]
    content = workbook(s=rows) if name == "a.xlsx" else "\n".join(["text", *texts])
    assert read_corpus(write_file(tmp_path, name, content)).openings.tolist() == texts


def test_carriage_returns_still_end_rows_in_a_table_with_two_kinds_of_line_end(tmp_path):
    corpus = read_corpus(write_file(tmp_path, "a.csv", "text,label\nhot tea,x\rcold beer,y\r"))
    assert corpus.labels == ["x", "y"]
    assert len(read_corpus(write_file(tmp_path, "a.csv", "text\nhot tea\rcold beer\r"))) == 2


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize("titles", [[["Text"]], [["Text"], ["Made today"]], [["", "Text"]]])
def test_a_title_that_is_the_columns_name_gives_way_to_the_table_under_it(tmp_path, name, titles):
    rows = [*titles, [], ["id", "text", "label"], ["a", "hot tea", "drink"]]
    content = workbook(s=rows) if name == "a.xlsx" else "\n".join(map(";".join, rows))
    with pytest.warns(ModelWarning, match="as a title"):
        assert read_corpus(write_file(tmp_path, name, content)).labels == ["drink"]


@pytest.mark.parametrize(
    "headings", [",Open-Ended Response,1,2", 'Who,Why,2024,2025\n"{""ImportId"":1}",a,b,c']
)
def test_a_surveys_headings_may_have_numbers(tmp_path, headings):
    path = write_file(tmp_path, "a.csv", f"id,text,rating,other\n{headings}\n11,good tea,1,\n")
    with pytest.warns(ModelWarning, match="further headings"):
        assert read_corpus(path).openings.tolist() == ["good tea"]


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
def test_rows_above_a_guessed_header_are_shown_and_the_advice_keeps_them(tmp_path, name):
    path = write_file(tmp_path, name, "warm soup\nring;text;write\na;b;c\n")
    with pytest.warns(ModelWarning, match="line 2 was taken for.*'warm soup'.*header=False"):
        assert len(read_corpus(path)) == 1
    if name == "a.csv":
        corpus = read_corpus(write_file(tmp_path, name, "text\n" + path.read_text()))
    else:
        corpus = read_corpus(path, header=False)
    assert corpus.openings.tolist() == ["warm soup", "ring;text;write", "a;b;c"]


# Each guess has a doubtful file, its warning, the file after the advice is taken, and its texts.
GUESSES = {
    "cells moved one column on": (
        "id,text\n1,Yes, please\n2,No, thanks\n",
        "the row's name.*' please'.*double quotes",
        'id,text\n1,"Yes, please"\n2,"No, thanks"\n',
        ["Yes, please", "No, thanks"],
    ),
    "a text that goes on in the next row": (
        "id,text\n1,Dear all\nbest wishes\n",
        "no text: 1, first on line 3.*'best wishes'.*double quotes",
        'id,text\n1,"Dear all\nbest wishes"\n',
        ["Dear all best wishes"],
    ),
    "a survey's headings": (
        "text,label\nOpen-Ended Response,x\ntea,y\nbeer,y\n",
        "down to line 2 look like a survey's.*move them to the end",
        "text,label\ntea,y\nbeer,y\nOpen-Ended Response,x\n",
        ["tea", "beer", "Open-Ended Response"],
    ),
    "a line of spaces": (
        "text\ntea\n  \npie\n",
        "only white space.*first on line 3.*delete them",
        "text\ntea\npie\n",
        ["tea", "pie"],
    ),
    "one name over two columns": (
        "text\ntea,drink\npie,food\n",
        "read as one column.*name every column",
        "text,label\ntea,drink\npie,food\n",
        ["tea", "pie"],
    ),
}


@pytest.mark.parametrize("guess", GUESSES)
def test_a_guess_warns_and_its_advice_reads_the_file_right(tmp_path, guess):
    doubtful, message, mended, texts = GUESSES[guess]
    with pytest.warns(ModelWarning, match=message):
        read_corpus(write_file(tmp_path, "doubtful.csv", doubtful))
    assert read_corpus(write_file(tmp_path, "mended.csv", mended)).openings.tolist() == texts
