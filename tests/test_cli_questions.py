"""The command's formulas, keywords, passages and stems."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ppl_models import Model, load
from ppl_models.cli import apply, main
from ppl_models.cli.options import parser
from ppl_models.cli.reading import table_and_corpus

THEMES = ["wars armies mexico texas soldiers", "banks gold silver taxes loans"]


@pytest.fixture(autouse=True)
def in_a_folder_with_speeches(tmp_path, monkeypatch):
    """Twelve long speeches. The hawks speak mostly of war, and the doves mostly of money."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    rows = []
    for d in range(12):
        themes = np.repeat(random.random(12) < (0.2, 0.8)[d % 2], 10).astype(int)
        sentences = [" ".join(random.choice(THEMES[k].split(), 5)).capitalize() for k in themes]
        rows.append([". ".join(sentences) + ".", ("hawk", "dove")[d % 2], 1840 + d, f"p{d % 6}"])
    pd.DataFrame(rows, columns=["text", "party", "year", "who"]).to_csv("in.csv", index=False)
    (tmp_path / "seeds.txt").write_text("war: army, Mexico\nmoney: tax\n")


def corpus_of(*arguments):
    args = parser().parse_args(arguments)
    return table_and_corpus(args.file, args)[1]


@pytest.mark.long
def test_the_advice_to_use_passages_can_be_followed(capsys):
    command = ["fit", "lda", "in.csv", "--topics", "2", "--method", "em"]
    assert main(command) == 0
    advice = re.search(r"Try (--passages \d+)\.", capsys.readouterr().err)[1]
    assert main([*command, *advice.split()]) == 0
    printed = capsys.readouterr()
    assert "36 passages of 12 documents" in printed.out and "--passages" not in printed.err


@pytest.mark.long
def test_untagged_text_is_pointed_to_lda(capsys):
    assert main(["fit", "ctm", "in.csv", "--topics", "2", "--method", "em"]) == 0
    assert "ppl-models fit lda" in capsys.readouterr().err


@pytest.mark.long
@pytest.mark.parametrize("model", ["lda", "nctm"])
def test_one_command_gives_effects_a_page_tables_and_a_fit_to_apply(capsys, monkeypatch, model):
    options = (
        "--topics 2 --passages 50 --stem english --keywords seeds.txt --prevalence party "
        "--by party --by year --cluster who --warmup 50 --draws 30 "
        "--report page.html --tables tables.xlsx --out fit.nc"
    )
    assert main(["fit", model, "in.csv", *options.split()]) == 0
    printed = capsys.readouterr().out
    effects = load("fit.nc").effects("party", cluster="who")
    war = effects.iloc[0]
    assert war["topic"] == "war" and war["contrast"] == "hawk vs dove" and war["low"] > 0.2
    assert f"{100 * war['effect']:+.1f} ({100 * war['low']:+.1f} to " in printed
    assert "clustered by who" in printed.replace("\n", " ")
    assert "by party, with" in printed and "by year, with" in printed
    with open("page.html", encoding="utf-8") as page:
        assert {"Topics by party", "Topics by year", "Methods"} <= set(
            re.findall("<h2>(.*?)</h2>", page.read())
        )
    sheets = openpyxl.load_workbook("tables.xlsx").sheetnames
    assert {"by party", "by year", "effects"} <= set(sheets)
    written = pd.read_excel("tables.xlsx", "effects", engine="openpyxl")
    assert written["variable"].tolist() == ["party"] * 2
    np.testing.assert_allclose(written["low"], effects["low"])

    # The same words get more of the topic of war from a hawk, whichever batch they are in.
    monkeypatch.setattr(apply, "BATCH", 2)
    new = pd.DataFrame({"text": ["An army, a tax"] * 3, "Party": ["dove", "dove", "hawk"]})
    new.to_csv("new.csv", index=False)
    assert main(["apply", "fit.nc", "new.csv", "--out", "filled.csv"]) == 0
    shares = pd.read_csv("filled.csv")["topic war"]
    assert 0.2 < shares[0] == shares[1] < shares[2] < 0.8
    for bad, message in (new[["text"]], "'party'"), (new.assign(Party="owl"), "'owl'"):
        bad.to_csv("new.csv", index=False)
        assert main(["apply", "fit.nc", "new.csv", "--out", "filled.csv"]) == 2
        error = capsys.readouterr().err
        assert "new.csv does not suit the fit's formula" in error and message in error


@pytest.mark.parametrize(
    ("command", "keywords", "message"),
    [
        ("fit lda in.csv --prevalence age", "", "no column 'age'"),
        ("fit ctm in.csv --prevalence open(party)", "", "open"),
        ("check lda in.csv --prevalence age", "", "no column 'age'"),
        ("fit lda in.csv --by party --by age", "", "no column 'age'"),
        ("fit lda in.csv --by party --cluster age", "", "no column 'age'"),
        ("fit lda in.csv --cluster who", "", "--by and --prevalence"),
        ("fit lda in.csv --passages 0", "", "--passages must be"),
        ("fit lda in.csv --stem klingon", "", "--stem must be a language"),
        ("fit lda in.csv --keywords absent.txt", "", "Cannot read absent.txt"),
        ("fit lda in.csv --keywords k.txt", "war: army", "lacks this keyword: 'army'"),
        ("check nctm in.csv --keywords k.txt", "war: army", "lacks this keyword: 'army'"),
        ("fit lda in.csv --keywords k.txt", "war: the", "is a stop word"),
        ("fit lda in.csv --keywords k.txt --topics 1", "a: gold\nb: texas", "at least 2 topics"),
        ("fit lda in.csv --keywords k.txt --out k.txt", "a: gold", "overwrite the keywords"),
        ("fit mixture in.csv --prevalence party", "", "an option of lda, ctm and nctm"),
        ("fit mixture in.csv --cluster 3", "", "use --clusters"),
        ("check --passages 200", "", "Name a model and a file"),
    ],
)
def test_mistakes_are_refused_before_the_fit(
    capsys, monkeypatch, tmp_path, command, keywords, message
):
    monkeypatch.setattr(Model, "fit", lambda *args, **options: pytest.fail("the fit began"))
    (tmp_path / "k.txt").write_text(keywords)
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err


def write_long_documents(n_docs, n_tokens):
    """Documents in which "unique" is rare, "kiwi" is common, and other words are neither."""
    words = [f"w{a}{b}" for a in "bcdf" for b in "bcdfghjklm"]
    texts = [
        f"{words[d % 4]} {words[4 + d % 5]} " * (n_tokens // n_docs // 2) + "kiwi"
        for d in range(n_docs)
    ]
    pd.DataFrame({"text": [f"unique {texts[0]}", *texts[1:]]}).to_csv("in.csv", index=False)


@pytest.mark.parametrize(
    ("n_docs", "n_tokens", "limits"),
    [
        (40, 10_000, ()),
        (10, 60_000, ()),
        (40, 60_000, (("min_df", 2), ("max_df", 0.75))),
        (100, 500_000, (("min_df", 5), ("max_df", 0.75))),
        (500, 500_000, (("min_df", 5), ("max_df", 0.5))),
    ],
)
def test_pruning_looks_at_tokens_as_well_as_documents(n_docs, n_tokens, limits):
    write_long_documents(n_docs, n_tokens)
    corpus = corpus_of("fit", "lda", "in.csv")
    assert corpus.word_limits == limits
    assert {"unique", "kiwi"}.isdisjoint(corpus.vocabulary) == bool(limits)


@pytest.mark.parametrize(
    ("keyword", "remedy"), [("unique", "--min-df 1"), ("kiwi", "--max-df 1.0")]
)
def test_a_keyword_that_pruning_drops_names_the_option_that_keeps_it(
    capsys, tmp_path, keyword, remedy
):
    write_long_documents(40, 60_000)
    (tmp_path / "k.txt").write_text(f"fruit: {keyword}")
    assert main(["fit", "lda", "in.csv", "--keywords", "k.txt"]) == 2
    assert f"or pass {remedy}." in capsys.readouterr().err
    assert keyword in corpus_of("fit", "lda", "in.csv", *remedy.split()).vocabulary


@pytest.mark.long
def test_real_speeches_are_pruned_and_get_the_advice(capsys, data_folder):
    speeches = str(data_folder / "sotu.jsonl.gz")
    assert main(["fit", "lda", speeches, "--topics", "2", "--method", "em"]) == 0
    printed = capsys.readouterr()
    assert "words dropped by --min-df 5" in printed.out and "Try --passages 200" in printed.err


def test_classify_takes_a_keyword_of_two_words_from_a_vocabulary(tmp_path):
    rows = ["new york trains", "new jersey trains", "york minster bells", "new bells"] * 3
    pd.DataFrame({"text": rows}).to_csv("places.csv", index=False)
    (tmp_path / "words.txt").write_text("new york\nnew jersey\ntrains\nbells\n")
    (tmp_path / "k.txt").write_text("city: new york\nstate: new jersey\n")
    options = "--vocabulary words.txt --keywords k.txt --out out.csv"
    assert main(["classify", "places.csv", *options.split()]) == 0
    assert pd.read_csv("out.csv")["predicted_label"][:2].tolist() == ["city", "state"]
