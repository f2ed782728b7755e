"""Files that are easy to misread: each is read rightly, or gets a message that names the cause."""

import datetime
import json
import textwrap

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from ppl_models import Corpus, InputError, ModelWarning, read_corpus
from ppl_models.data import export
from ppl_models.data.tables import read_table

PROSE = (
    "Green tea is steamed soon after it has been picked, so that its leaves keep their color. "
    "Black tea is left to darken in the air for some hours, and is then dried over heat. Both "
    "come from the same plant, which grows best on wet hills. "
)


def test_wrapped_paragraphs_get_a_warning_and_a_folder_of_them_does_not(tmp_path):
    paragraphs = [textwrap.fill(f"Record {i}. {PROSE * 2}", 72) for i in range(3)]
    (tmp_path / "all.txt").write_text("\n\n".join(paragraphs))
    with pytest.warns(ModelWarning, match="run on from line to line, as on line 1.*a folder"):
        read_corpus(tmp_path / "all.txt")
    (tmp_path / "each").mkdir()
    for i, paragraph in enumerate(paragraphs):
        (tmp_path / "each" / f"{i}.txt").write_text(paragraph)
    assert len(read_corpus(tmp_path / "each")) == 3


@pytest.mark.parametrize("line", [PROSE, PROSE[:88], "green tea " * 7])
def test_a_document_on_each_line_is_not_taken_for_wrapped_text(line, tmp_path):
    (tmp_path / "a.txt").write_text("\n".join([line] * 5 + [""] + [line] * 5))
    assert len(read_corpus(tmp_path / "a.txt")) == 10


@pytest.mark.parametrize("codec", ["iso2022_jp", "iso2022_jp_ext"])
def test_japanese_mail_is_decoded(codec, tmp_path):
    text = "緑茶 紅茶" + (" ﾐﾙｸ" if codec.endswith("ext") else "")
    (tmp_path / "a.txt").write_bytes(f"tea\n{text}\n".encode(codec))
    table = read_table(tmp_path / "a.txt")
    assert table.frame["text"].tolist() == ["tea", text]
    assert f"read as {codec}" in table.notes[0]


@pytest.mark.parametrize(
    "several", ["tea; cake", "tea,cake", "soup|tea", "tea/cake", "tea cake", "['soup', 'fish']"]
)
def test_several_labels_in_a_cell_get_a_warning_whose_advice_reads_them_as_tags(several):
    table = pd.DataFrame({"text": "menu", "label": ["tea", "cake", several]})
    with pytest.warns(ModelWarning, match="several labels.*tags= and labels=None"):
        read_corpus(table)
    separator = several.strip("abcdefghijklmnopqrstuvwxyz")[0]
    corpus = read_corpus(table, tags="label", labels=None, tag_separator=separator)
    assert len(corpus.tags[2]) == 2


def test_a_label_may_have_a_comma_or_a_slash():
    labels = ["Food, drink and tobacco", "Food, raw", "R&D", "news/sport", "news", "news, mostly"]
    assert len(Corpus.from_texts(["tea"] * 6, labels=labels).classes) == 6


@pytest.mark.parametrize("rows", [[[0, 1, 0], [1, 1, 0]], ["[0 1 0]", "[1 1 0]"], ["0,1", "1,1"]])
def test_one_hot_tags_get_a_warning(rows):
    with pytest.warns(ModelWarning, match="one-hot"):
        read_corpus(pd.DataFrame({"text": "tea", "tags": rows}))


def test_tags_may_be_called_0_and_1():
    assert Corpus.from_texts(["tea", "tea"], tags=[[0], [0, 1]]).tag_vocabulary == ("0", "1")


def test_dates_before_1900_are_read_from_a_workbook_and_written_to_one(tmp_path):
    days = [datetime.datetime(1773, 12, 16), datetime.datetime(1904, 4, 30, 12)]
    book = openpyxl.Workbook()
    for row in [("text", "day"), *(("tea", day) for day in days)]:
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    metadata = read_corpus(tmp_path / "in.xlsx").metadata
    assert metadata["day"].tolist() == days
    export.write_tables({"days": metadata}, tmp_path / "out.xlsx")
    written = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [written["A2"].value, written["A3"].value] == ["1773-12-16", days[1]]


LONG_TEXT = "tea " * 2500
REPEATED = {
    "texts": ({"text": [LONG_TEXT] * 300}, {}),
    "lists": ({"text": ["tea"], "tags": [[LONG_TEXT] * 300]}, {}),
    "records": ({"text": ["tea"] * 300, "about": [{"n": 1, "note": LONG_TEXT}] * 300}, {}),
    "beginnings": (
        {"text": [LONG_TEXT] * 300},
        {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"},
    ),
    "numbers": ({"text": pa.nulls(200_000, pa.string()), "n": [0] * 200_000}, {}),
}


if hasattr(pa, "json_"):  # This type is new in Arrow 19.
    REPEATED["json"] = ({"text": pa.array([json.dumps(LONG_TEXT)] * 300, pa.json_())}, {})


@pytest.mark.parametrize("kind", REPEATED)
def test_a_parquet_file_is_measured_with_its_repeats(kind, tmp_path, monkeypatch):
    columns, options = REPEATED[kind]
    parquet.write_table(pa.table(columns), tmp_path / "a.parquet", **options)
    monkeypatch.setenv("PPL_MODELS_MAX_UNPACKED", "2e6")
    with pytest.raises(InputError, match="more than the limit of 2.0 MB"):
        read_table(tmp_path / "a.parquet")
    monkeypatch.setenv("PPL_MODELS_MAX_UNPACKED", "4e6")
    assert len(read_table(tmp_path / "a.parquet").frame) == len(columns["text"])


def write_files(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))


def test_a_folder_may_have_a_json_file_for_each_document(tmp_path):
    tea = {"body": "green tea", "tags": ["hot", "green"], "year": 2020}
    write_files(tmp_path, {"drinks/a.json": tea, "food/b.json": {"body": "rye", "id": "own"}})
    corpus = read_corpus(tmp_path, text="body")
    assert (corpus.ids.tolist(), corpus.labels) == (["drinks/a.json", "own"], ["drinks", "food"])
    assert (corpus.tags[0], corpus.metadata["year"].iloc[0]) == (["hot", "green"], 2020)
    with pytest.raises(InputError, match=r"no column 'text'.*'body'"):
        read_corpus(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "warning", "ids"),
    [
        ("README.md", "About", "not JSON: 1, such as README.md", []),
        ("index.json", {"count": 2}, "no 'text'.*such as index.json", ["index.json"]),
        ("c.json", {"text": ["rye", "cake"]}, "4 from 3 files", ["c.json#1", "c.json#2"]),
    ],
)
def test_another_file_among_json_documents_gets_a_warning(name, content, warning, ids, tmp_path):
    write_files(tmp_path, {"a.json": {"text": "tea"}, "b.json": {"text": "milk"}, name: content})
    with pytest.warns(ModelWarning, match=warning):
        assert read_corpus(tmp_path).ids.tolist() == ["a.json", "b.json", *ids]


def test_json_files_without_texts_do_not_displace_text_files(tmp_path):
    write_files(tmp_path, {"a.txt": "tea", "a.json": {"year": 2020}, "list.json": [1]})
    with pytest.warns(ModelWarning, match="not plain text: 2"):
        assert read_corpus(tmp_path).ids.tolist() == ["a.txt"]
