"""Each format, as different programs and people write it, gives the same corpus."""

import datetime
import gzip
import json
from contextlib import nullcontext

import pandas as pd
import pytest
from data.files import workbook, write_file
from hypothesis import given
from hypothesis import strategies as st

from ppl_models import Corpus, InputError, ModelWarning, read_corpus
from ppl_models.data.tables import read_table

HEADER = ["id", "text", "label", "tags"]
ENGLISH = [
    ["a", "It’s a “naïve” café, really", "food", "crème,toread"],
    ["b", 'She said "no";\nthen left', "007", "toread"],
    ["c", "plain words", "", ""],
]
JAPANESE = [["a", "猫はこたつで丸くなる", "動物", "猫、冬"], ["b", "①パソコンを買う", "家電", "冬"]]
FRAME = pd.DataFrame(ENGLISH, columns=HEADER)
CSV = FRAME.to_csv(index=False)


def contents(corpus):
    """Everything that two readings of one table must have in common."""
    counts = corpus.counts.toarray().tolist()
    return corpus.vocabulary, counts, corpus.labels, corpus.tags, list(corpus.ids)


def with_spaces_after_commas(rows):
    """A CSV file in which every cell has quotes, and every comma has a space after it."""
    lines = []
    for row in rows:
        quoted = ['"' + cell.replace('"', '""') + '"' for cell in row]
        lines.append(", ".join(quoted))
    return "\n".join(lines)


# Each of these files holds the table ENGLISH.
FORMS = {
    "windows.csv": CSV.encode("cp1252"),
    "unmarked.csv": CSV.encode("utf-16-le"),
    "big_endian.csv": ("\ufeff" + CSV).encode("utf-16-be"),
    "old_mac.csv": CSV.replace("\n", "\r"),
    "title.csv": "Survey; all answers\n" + CSV,
    "title_like_a_column.csv": "Text\n\n" + CSV,
    "details.csv": "Exported,today\nBy,a script\n\n" + FRAME.to_csv(index=False, sep=";"),
    "groups.csv": "About,,Classes,\n" + CSV,
    "hint.csv": "sep=|\n" + FRAME.to_csv(index=False, sep="|"),
    "spaced.csv": with_spaces_after_commas([HEADER, *ENGLISH]),
    "fenced.csv": f"```csv\n{CSV}```\n",
    "commas.tsv": CSV,
    "excel_unicode.txt": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "records.json": FRAME.to_json(orient="records", indent=2),
    "columns.json": FRAME.to_json(),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "wrapped.json.gz": gzip.compress(
        json.dumps({"n": 3, "rows": FRAME.to_dict("records")}).encode()
    ),
    "lines.json": FRAME.to_json(orient="records", lines=True),
    "array.jsonl": FRAME.to_json(orient="records"),
    "plain.xlsx": workbook(data=[HEADER, *ENGLISH]),
    "offset.xlsx": workbook(
        notes=[["Read me"]], data=[["Title"], [], *([None, *row] for row in [HEADER, *ENGLISH])]
    ),
    "plain.parquet": FRAME.to_parquet(),
    "indexed.parquet": FRAME.set_index("id").to_parquet(),
    "lists.parquet": FRAME.assign(tags=FRAME.tags.str.split(",")).to_parquet(),
}

# These have rows above the header, which are skipped with a warning.
TITLED = {"title.csv", "title_like_a_column.csv", "details.csv", "groups.csv", "offset.xlsx"}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_corpus(tmp_path, name):
    expected = Corpus.from_texts(
        [row[1] for row in ENGLISH],
        labels=["food", "007", None],
        tags=[["crème", "toread"], ["toread"], []],
        ids=["a", "b", "c"],
    )
    with pytest.warns(ModelWarning, match="as a title") if name in TITLED else nullcontext():
        assert contents(read_corpus(write_file(tmp_path, name, FORMS[name]))) == contents(expected)


@pytest.mark.parametrize("encoding", ["cp932", "utf-16", "utf-16-le", "utf-8-sig"])
def test_japanese_encodings(tmp_path, encoding):
    data = pd.DataFrame(JAPANESE, columns=HEADER).to_csv(index=False).encode(encoding)
    corpus = read_corpus(write_file(tmp_path, "a.csv", data), language="ja")
    assert {"猫", "パソコン"} <= set(corpus.vocabulary)
    assert (corpus.labels, corpus.tags) == (["動物", "家電"], [["猫", "冬"], ["冬"]])
    assert ("read as cp932" in repr(corpus)) == (encoding == "cp932")


@pytest.mark.parametrize("text", ["it’s John’s", "Müller fährt", "café", "ação não"])
def test_western_text_is_not_taken_for_japanese(tmp_path, text):
    path = write_file(tmp_path, "a.txt", text.encode("cp1252"))
    assert read_table(path).frame.text.tolist() == [text]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Привет мир", "cp1251"), ("猫はこたつで丸くなる", "euc-jp"), ("我们喜欢学习中文", "gbk")],
)
def test_other_encodings_must_be_named(tmp_path, text, encoding):
    path = write_file(tmp_path, "a.txt", text.encode(encoding))
    with pytest.raises(InputError, match="encoding="):
        read_table(path)
    assert read_table(path, encoding).frame.text.tolist() == [text]


def test_plain_text_has_a_document_on_each_line(tmp_path):
    corpus = read_corpus(
        write_file(tmp_path, "a.txt", '"one, two\r\n\r\nthree\x0cfour five\rtext\n\n')
    )
    assert corpus.lengths.tolist() == [2, 3, 1]
    assert "blank lines skipped: 1" in repr(corpus)
    with pytest.warns(ModelWarning, match="have a tab"):
        read_corpus(write_file(tmp_path, "b.txt", "spam\tbuy now\nham\thello\n"))


def test_a_folder_takes_labels_from_its_subfolders(tmp_path):
    files = {"pets/b.txt": "cat\ndog", "pets/old/51": "", "cars/a.TXT": "café".encode("cp1252")}
    for name, content in {**files, "loose.txt": "x", ".git/config": "y", "cars/a.png": "z"}.items():
        write_file(tmp_path, name, content)
    with pytest.warns(ModelWarning, match="skipped as not plain text: 1, such as cars/a.png"):
        corpus = read_corpus(tmp_path)
    assert list(corpus.ids) == ["cars/a.TXT", "loose.txt", "pets/b.txt", "pets/old/51"]
    assert corpus.labels == ["cars", None, "pets", "pets"]
    assert corpus.vocabulary == ("café", "cat", "dog", "x")


def test_quotes_in_a_tsv_without_quoting_are_characters(tmp_path):
    path = write_file(tmp_path, "a.tsv", 'text\tlabel\n"Hi" she said\tx\n"open\ty\n')
    assert read_table(path).frame.text.tolist() == ['"Hi" she said', '"open']
    with pytest.warns(ModelWarning, match="line 2: a quote joins"):
        read_table(write_file(tmp_path, "b.tsv", 'label\ttext\nx\t"open\ny\tshut"\n'))


def test_a_sheet_is_read_as_it_is_shown(tmp_path):
    def edit(sheet):
        sheet.merge_cells("B2:B3")
        sheet["B2"].number_format = "000"

    path = write_file(
        tmp_path, "a.xlsx", workbook(edit, s=[["text", "label"], ["a_x000D_b", 7], ["c"]])
    )
    corpus = read_corpus(path)
    assert (corpus.vocabulary, corpus.labels) == (("a", "b", "c"), ["007", "007"])
    with pytest.warns(ModelWarning, match="formulas"):
        read_corpus(write_file(tmp_path, "b.xlsx", workbook(s=[["text"], ["a"], ["=A2"]])))


def test_a_sheet_keeps_the_types_of_its_cells(tmp_path):
    cells = [7, 1.5, True, "NA", datetime.datetime(2020, 1, 2)]
    path = write_file(tmp_path, "a.xlsx", workbook(s=[["text"], *([cell] for cell in cells)]))
    assert list(map(repr, read_table(path).frame.text)) == list(map(repr, cells))


def test_the_table_is_kept_as_read(tmp_path):
    path = write_file(tmp_path, "a.csv", "Title\n,x, Text ,x,\n0,NA,a b,01,\n\n1,,,2,\n")
    with pytest.warns(ModelWarning, match="as a title"):
        table = read_table(path)
    assert list(table.frame.columns) == ["", "x", " Text ", "x"]
    assert table.frame.to_numpy().tolist() == [["0", "NA", "a b", "01"], ["1", "", "", "2"]]
    corpus = read_corpus(table)
    assert corpus.lengths.tolist() == [2, 0]
    assert list(corpus.metadata.columns) == ["column 1", "x", "x column 4"]


def test_spellings_merge_with_a_note_and_near_misses_warn():
    table = pd.DataFrame({"text": list("abcd"), "label": ["cafe\u0301", "café", "x ", "x"]})
    corpus = read_corpus(table)
    assert corpus.labels == ["café", "café", "x", "x"]
    assert "label spellings merged: 2" in repr(corpus)
    with pytest.warns(ModelWarning, match="'x' and 'x.' were kept as two"):
        read_corpus(table.assign(label=["x", "x.", "y", "y"]))
    with pytest.warns(ModelWarning, match="Only 'text' was read"):
        read_corpus(table.assign(Text="e"))


# Each file has its content, and a pattern that its error must match.
BAD_FILES = {
    "data_says_text.csv": ("body,kind\nhi,text\nho,photo", r"no column 'text'.*\['body', 'kind'\]"),
    "titled.csv": ("Title\nbody;kind\nx;y", r"no column 'text'.*\['body', 'kind'\]"),
    "mixed.csv": ("text\n猫と犬\n".encode() + b"caf\xe9", "line 3 is damaged"),
    "mixed_western.csv": ("text\ncafé naïve\n".encode() + b"caf\xe9 x", "line 3 is damaged"),
    "stray.xlsx": (workbook(lambda sheet: sheet.cell(2**20, 2**14, "x"), s=[["text"]]), "stray"),
    "workbook.csv": (FORMS["plain.xlsx"], "not a text file"),
    "cut.xlsx": (FORMS["plain.xlsx"][:900], "not a readable xlsx"),
    "two.xlsx": (workbook(a=[["text"], ["x"]], b=[["text"], ["y"]]), "2 sheets.*'a' has"),
    "none.xlsx": (workbook(a=[["p"], ["x"]], b=[["q"], ["y"]]), r"no sheets.*'b' has \['q'\]"),
    "cut.parquet": (FORMS["plain.parquet"][:-9], "not a readable Parquet"),
    "cut.json": ('[\n{"text": "a"},\n{"te', "line 3 is not valid JSON"),
    "number.json": ("3", "list of objects"),
    "two.json": ('{"a": [{"text": "x"}], "b": [{"text": "y"}]}', r"several lists.*\['a', 'b'\]"),
    "uneven.json": ('{"text": ["a"], "label": []}', "different lengths"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_files_are_named(tmp_path, name):
    content, message = BAD_FILES[name]
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_corpus(write_file(tmp_path, name, content))


CELLS = st.text("ab ,;|\t\"'\r\n\\é猫\u2028", max_size=8)
ROWS = st.lists(
    st.tuples(CELLS, CELLS, st.sampled_from(["NA", "007", "text"])), min_size=1, max_size=5
)


@given(ROWS, st.sampled_from(",;\t"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_delimited_cells_survive_a_round_trip(tmp_path_factory, rows, separator, encoding):
    frame = pd.DataFrame(rows, columns=["id", "text", "label"])
    data = frame.to_csv(index=False, sep=separator, lineterminator="\r\n").encode(encoding)
    read = read_table(write_file(tmp_path_factory.getbasetemp(), "trip.csv", data)).frame
    assert read.to_dict("list") == frame.to_dict("list")


@given(ROWS, st.booleans())
def test_json_cells_survive_a_round_trip(tmp_path_factory, rows, lines):
    frame = pd.DataFrame(rows, columns=["id", "text", "label"])
    data = frame.to_json(orient="records", lines=lines, force_ascii=False)
    read = read_table(write_file(tmp_path_factory.getbasetemp(), "trip.json", data)).frame
    assert read.to_dict("list") == frame.to_dict("list")


FORMS_TO_DAMAGE = [
    "windows.csv",
    "commas.tsv",
    "excel_unicode.txt",
    "columns.json",
    "wrapped.json.gz",
    "plain.xlsx",
    "plain.parquet",
]


@pytest.mark.filterwarnings("ignore::ppl_models.ModelWarning")
@pytest.mark.parametrize("name", FORMS_TO_DAMAGE)
@given(st.integers(0, 9999), st.binary(max_size=3))
def test_damage_gives_a_corpus_or_an_input_error(tmp_path_factory, name, place, junk):
    data = FORMS[name] if isinstance(FORMS[name], bytes) else FORMS[name].encode()
    place %= len(data)
    path = write_file(tmp_path_factory.getbasetemp(), name, data[:place] + junk + data[place + 1 :])
    try:
        assert len(read_corpus(path)) > 0
    except InputError as error:
        assert name in str(error)


def test_english_texts_with_japanese_labels_are_read_from_cp932(tmp_path):
    rows = "the quick brown fox jumps,料理\nanother plain sentence on phones,スポーツ\n" * 20
    path = write_file(tmp_path, "a.csv", f"text,label\n{rows}".encode("cp932"))
    assert set(read_table(path).frame.label) == {"料理", "スポーツ"}
