"""Files in forms that are easy to misread: each is read right, or says why not and what helps."""

import ast
import gzip
import io
import json
import warnings
import zipfile
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from data.files import workbook, write_file
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import io as scipy_io
from scipy import sparse

from ppl_models import Corpus, InputError, ModelWarning, read_corpus
from ppl_models.data.export import write_csv


def tags_of(*cells, **options):
    """The tags that are read from a column of these cells."""
    return read_corpus(pd.DataFrame({"text": "word", "tags": cells}), **options).tags


def labels_of(*cells, **options):
    """The labels that are read from a column of these cells."""
    return read_corpus(pd.DataFrame({"text": "word", "label": cells}), **options).labels


@pytest.mark.parametrize(
    ("two", "one", "none"),
    [
        ("('tea', 'green, dried')", "('tea',)", "()"),
        ("{'tea', 'green, dried'}", "{'tea'}", "set()"),
        ("frozenset({'tea', 'green, dried'})", "frozenset({'tea'})", "frozenset()"),
        ("[np.str_('tea'), np.str_('green, dried')]", "[np.str_('tea')]", "[nan]"),
        ("array(['tea', 'green, dried'], dtype='<U12')", "[u'tea']", "array([], dtype=object)"),
        ('{tea,"green, dried"}', "{tea,NULL}", "{}"),
        ('c("tea", "green, dried")', "tea", "character(0)"),
        ("<tea><green, dried>", "<tea>", ""),
        ("tea; green, dried", "tea", ""),
    ],
)
def test_a_collection_is_read_however_it_was_printed(two, one, none):
    assert tags_of(two, one, none) == [["tea", "green, dried"], ["tea"], []]


def test_ordinary_tags_stay_whole_with_no_warning():
    tags = ["c++", "c#", ".net", "machine learning", "tcp/ip", "f(x)", "(misc)", "r&d", "<3", "c"]
    assert tags_of(*tags) == [[tag] for tag in tags]
    assert tags_of(", ".join(tags), "c#") == [tags, ["c#"]]


def test_a_mapping_is_no_list_of_tags():
    with pytest.raises(InputError, match="is dict"):
        tags_of("{'tea': 2}")


@pytest.mark.parametrize("mark", ["#", " ", "/", "\t"])
def test_an_unusual_separator_is_named_and_naming_it_helps(mark):
    cells = [mark.join(tags) for tags in ("ab", "a", "bc", "c", "d", "e")]
    with pytest.warns(ModelWarning) as caught:
        tags_of(*cells)
    assert f"tag_separator={json.dumps(mark)}" in str(caught[0].message)
    assert tags_of(*cells, tag_separator=mark)[2] == ["b", "c"]


def test_a_second_separator_among_commas_is_pointed_out():
    with pytest.warns(ModelWarning, match="'b; c' was read as one tag"):
        tags_of("a, b; c", "a, b", "b, c", "a, c")


@pytest.mark.parametrize("mark", ["NA", "#N/A", "NULL", "\\N", "#REF!"])
def test_a_mark_for_missing_stays_with_one_warning_and_can_be_emptied(mark):
    table = pd.DataFrame({"text": ["tea", mark], "label": ["x", mark], "tags": [mark, "y"]})
    with pytest.warns(ModelWarning, match="in 3 cells.*missing=") as caught:
        assert read_corpus(table).labels == ["x", mark]
    assert len(caught) == 1
    assert read_corpus(table, missing=[]).tags[0] == [mark]
    corpus = read_corpus(table, missing=[mark])
    assert (corpus.vocabulary, corpus.labels, corpus.tags) == (("tea",), ["x", None], [[], ["y"]])


def test_spellings_of_one_label():
    assert labels_of("2", "2.0", "-3.00", "-3") == ["2", "2", "-3", "-3"]
    assert labels_of("1.1", "1.10") == ["1.1", "1.10"]
    assert labels_of(["a"], [], "['a']", "[a]") == ["a", None, "a", "[a]"]
    with pytest.raises(InputError, match="tags="):
        labels_of(["a", "b"])


def test_our_own_sheet_reads_back_with_the_same_labels_tags_and_ids(tmp_path):
    names = ["-x", "=y", "@z", "+", "'q"]
    table = pd.DataFrame({"text": "word", "label": names, "tags": names, "id": names})
    write_csv(table, tmp_path / "out.csv")
    corpus = read_corpus(tmp_path / "out.csv")
    assert corpus.labels == list(corpus.ids) == [tag for (tag,) in corpus.tags] == names


# Each of these files holds the same two labeled texts.
SHAPES = {
    "numbered.csv": '"text","label"\n"7","hot, black tea","drink"\n"9","it\'s late","time"\n',
    "weka.csv": "'text','label'\n'hot, black tea',drink\n'it\\'s late','time'\n",
    "ragged.tsv": 'text\tlabel\n"hot", black tea\tdrink\t\t\nit\'s late\ttime\n',
    "survey.csv": 'text,label\nWhy?,Which?\n"{""ImportId"":""QID1""}",x\n"hot, black tea",drink\n'
    "it's late,time\n",
}


@pytest.mark.parametrize("name", SHAPES)
def test_tables_of_other_shapes(tmp_path, name):
    guess = {"numbered.csv": "the row's name", "survey.csv": "further headings"}.get(name)
    with pytest.warns(ModelWarning, match=guess) if guess else nullcontext():
        corpus = read_corpus(write_file(tmp_path, name, SHAPES[name]))
    assert corpus.vocabulary == ("black", "hot", "it", "late", "s", "tea")
    assert corpus.labels == ["drink", "time"]


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.xlsx"])
def test_a_table_with_no_header_says_so_and_the_advice_reads_it(tmp_path, name):
    rows = [["drink", "hot black tea"], ["time", "late"]]
    lines = "\n".join(("\t" if name == "a.txt" else ",").join(row) for row in rows)
    path = write_file(tmp_path, name, workbook(s=rows) if name == "a.xlsx" else lines)
    with pytest.raises((InputError, ModelWarning), match="header=False"):
        read_corpus(path)
    corpus = read_corpus(path, header=False, text=1, labels=0)
    assert (corpus.labels, corpus.lengths.tolist()) == (["drink", "time"], [3, 1])


def test_sheets_can_be_chosen_and_hidden_ones_give_way(tmp_path):
    sheets = {"Old": [["text"], ["stale"]], "New": [["text"], ["fresh"]]}
    path = write_file(tmp_path, "a.xlsx", workbook(**sheets))
    with pytest.raises(InputError, match="sheet="):
        read_corpus(path)
    assert read_corpus(path, sheet="new").vocabulary == ("fresh",)
    assert read_corpus(path, sheet=1).vocabulary == ("stale",)  # Sheet 0 is the empty one.
    with pytest.raises(InputError, match="not among.*'Old', 'New'"):
        read_corpus(path, sheet="Other")
    for state in "hidden", "veryHidden":
        data = workbook(lambda sheet, s=state: setattr(sheet, "sheet_state", s), **sheets)
        assert read_corpus(write_file(tmp_path, "b.xlsx", data)).vocabulary == ("stale",)
        assert read_corpus(tmp_path / "b.xlsx", sheet="New").vocabulary == ("fresh",)


def test_a_strict_workbook_is_read_and_an_error_cell_is_empty(tmp_path):
    usual = workbook(s=[["text", "label"], ["tea", "#N/A"], ["late", "x"]])
    # A Strict workbook has the same parts under other XML namespaces.
    strict = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(usual)) as source, zipfile.ZipFile(strict, "w") as target:
        for name in source.namelist():
            part = source.read(name)
            for kind in b"spreadsheetml", b"officeDocument":
                old = b"schemas.openxmlformats.org/%s/2006" % kind
                part = part.replace(old, b"purl.oclc.org/ooxml/%s" % kind)
            target.writestr(name, part)
    for data in usual, strict.getvalue():
        assert read_corpus(write_file(tmp_path, "a.xlsx", data)).labels == [None, "x"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("a\thot tea\nb late\nc\tcold", "a tab"),
        ("__label__a hot tea\n__label__b late", "fastText"),
        ("TY  - JOUR\nTI  - Tea\nAB  - It is\n      hot\nER  - ", "field code"),
        ('{"text": "hot tea"}\n{"text": "late"}', "jsonl"),
    ],
)
def test_lines_that_are_not_documents_are_pointed_out(tmp_path, lines, cause):
    with pytest.warns(ModelWarning, match=cause):
        read_corpus(write_file(tmp_path, "a.txt", lines))


def test_lines_that_only_seem_to_have_field_codes_get_no_warning(tmp_path):
    assert len(read_corpus(write_file(tmp_path, "a.txt", "RT tea\nRT late\nUS rates\nRT hot"))) == 4


def test_html_is_pointed_out_and_can_be_stripped():
    page = "<style>p {color: red}</style><p>Hot&nbsp;<b>t</b>ea</p><p>caf&eacute; 1 < 2<![x]>"
    with pytest.warns(ModelWarning, match="strip_html=True"):
        Corpus.from_texts([page])
    assert Corpus.from_texts([page], strip_html=True).vocabulary == ("café", "hot", "tea")


def test_printed_bytes_are_pointed_out_and_the_advice_restores_them():
    text = repr("café’s".encode())
    with pytest.warns(ModelWarning, match=r"ast.literal_eval\(text\).decode\(\)"):
        Corpus.from_texts([text])
    assert "café" in Corpus.from_texts([ast.literal_eval(text).decode()]).vocabulary


@pytest.mark.parametrize("text", ["ເມື່ອວານນີ້ຂ້ອຍໄປຕະຫຼາດ", "ខ្ញុំចូលចិត្តញ៉ាំបាយណាស់", "เมื่อวานฉันไปตลาดกับแม่"])
def test_scripts_without_spaces_are_pointed_out(text):
    with pytest.warns(ModelWarning, match="tokenizer="):
        Corpus.from_texts([text])
    assert len(Corpus.from_texts(["เมื่อวาน ฉัน\u200bไป ตลาด"]).vocabulary) == 4


MATRIX = [[0, 0, 0, 0], [3, 0, 1, 0], [0, 2, 0, 0]]
MATRIX_MARKET = io.BytesIO()
scipy_io.mmwrite(MATRIX_MARKET, sparse.coo_matrix(MATRIX))
# Each of these files holds MATRIX.
COUNTS = {
    "docword.x.txt.gz": gzip.compress(b"3\r\n4\r\n3\r\n2 1 3\r\n2 3 1\r\n3 2 2\r\n"),
    "mult.dat": "0\n2 0:3 2:1\n1 1:2\n",
    "bow.json": json.dumps([[], [[0, 3], [2, 1.0]], [[1, 2]]], indent=1),
    "corpus.mm": MATRIX_MARKET.getvalue(),
}


@pytest.mark.parametrize("name", COUNTS)
def test_files_of_counts(tmp_path, name):
    words = write_file(tmp_path, "words.txt", "tea\nthe\nhot\nunused\n")
    path = write_file(tmp_path, name, COUNTS[name])
    corpus = read_corpus(path, vocabulary=words)
    assert (corpus.counts.toarray().tolist(), corpus.vocabulary[2]) == (MATRIX, "hot")
    assert "the" not in read_corpus(path, vocabulary=words, stop_words="english").vocabulary
    with pytest.raises(InputError, match="vocabulary has 2 words"):
        read_corpus(path, vocabulary=["tea", "the"])


@pytest.mark.parametrize(
    "content", ["3\n4\n9\n1 1 1\n", "2 0:1\n", "1 0:0.5\n", "99999999999\n2\n1\n1 1 1", "words"]
)
def test_bad_files_of_counts_are_named(tmp_path, content):
    with pytest.raises(InputError, match="a.dat"):
        read_corpus(write_file(tmp_path, "a.dat", content))


WRITERS = {
    "a.csv": lambda table, path: table.to_csv(path, index=False, lineterminator="\r\n"),
    "a.tsv.gz": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "a.json": lambda table, path: table.to_json(path, orient="records"),
    "a.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "a.xlsx": lambda table, path: table.to_excel(path, index=False),
    "a.parquet": lambda table, path: table.to_parquet(path),
}
NAMES = st.sampled_from(["c++", "c#", ".net", "machine learning", "a,b", "it's", '"q"', "007", "é"])
TEXTS = st.text("ab ,;|\t\"'\n\\é猫", max_size=12).map("w{}w".format)


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=20)
@given(st.lists(st.tuples(TEXTS, st.none() | NAMES, st.lists(NAMES, max_size=3)), min_size=1))
def test_any_table_that_pandas_writes_reads_back_equal(tmp_path_factory, name, rows):
    table = pd.DataFrame(rows, columns=["text", "label", "tags"])
    path = tmp_path_factory.mktemp("t") / name
    WRITERS[name](table, path)
    texts, labels, tags = map(list, zip(*rows, strict=True))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Phrases such as|.*a quote joins")
        corpus = read_corpus(path)
        expected = Corpus.from_texts(texts)
    assert (corpus.labels, corpus.tags, corpus.vocabulary) == (labels, tags, expected.vocabulary)
    np.testing.assert_array_equal(corpus.word_tokens, expected.word_tokens)
