"""The files that `--keywords` takes."""

import openpyxl
import pytest

from ppl_models import InputError, ModelWarning
from ppl_models.data.keyword_files import read_keywords

EXPECTED = {"baking": ["flour", "oven"], "café": ["crème"]}


def read(tmp_path, name, content, encoding="utf-8", **options):
    (tmp_path / name).write_bytes(content.encode(encoding))
    return read_keywords(str(tmp_path / name), **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("k.json", '{"baking": ["flour", "oven"], "café": ["crème"]}'),
        ("k.txt", '```json\n{"baking": ["flour", "oven"], "café": ["crème"]}\n```'),
        ("k.txt", "# my topics, so far\nbaking: flour, oven\r\n\r\ncafé: crème\r\n"),
        ("k.txt", "baking: flour oven\rcafé: crème"),
        ("k.txt", "baking flour oven\ncafé crème"),
        ("k.yaml", "baking: ['flour', 'oven']\ncafé: [crème]"),
        ("k.csv", "baking,flour,oven\ncafé,crème,\n,,\n"),
        ("k.csv", 'Topic,Keywords\nbaking,"flour, oven"\ncafé,crème'),
        ("k.csv", "sep=;\nword;topic\nflour;baking\ncrème;café\noven;Baking"),
        ("k.tsv", "\ttopic\tword 1\tword 2\n0\tbaking\tflour\toven\n1\tcafé\tcrème"),
    ],
)
def test_every_form_gives_the_same_keywords(tmp_path, name, content, encoding):
    assert read(tmp_path, name, content, encoding) == EXPECTED


def test_a_workbook_is_read(tmp_path):
    book = openpyxl.Workbook()
    for row in ["topic", "words"], ["baking", "flour", "oven"], ["café", "crème"]:
        book.active.append(row)
    book.save(tmp_path / "k.xlsx")
    assert read_keywords(str(tmp_path / "k.xlsx")) == EXPECTED


def test_spaces_stay_within_a_keyword_if_it_may_be_a_phrase(tmp_path):
    assert read(tmp_path, "k.txt", "#ai: deep learning, robot") == {
        "#ai": ["deep learning", "robot"]
    }
    assert read(tmp_path, "k.txt", "ai: deep learning", has_phrases=True) == {
        "ai": ["deep learning"]
    }


def test_a_title_and_other_columns_are_skipped_with_warnings(tmp_path):
    content = "My list\ntopic,words,notes\nbaking,flour oven,sure\ncafé,crème,maybe"
    with pytest.warns(ModelWarning) as caught:
        assert read(tmp_path, "k.csv", content) == EXPECTED
    assert "'My list'" in str(caught[0].message) and "['notes']" in str(caught[1].message)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("k.txt", "", "has no keywords"),
        ("k.txt", "flour\noven", "no words for 'flour'"),
        ("k.csv", "baking,flour\n,oven", "without a topic"),
        ("k.json", '{"a": ["x"],\n}', "not valid JSON.*line"),
        ("k.json", '["flour"]', "must hold an object"),
        ("k.json", '{"a": ["x"], "a": ["y"]}', "lists 'a' 2 times"),
    ],
)
def test_a_file_that_cannot_be_understood_is_refused(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)
