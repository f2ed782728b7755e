"""`topics_by` with a Series whose rows are in another order than the documents."""

import pandas as pd
import pytest

from ppl_models import CTM, Corpus, ModelWarning, load, read_corpus

TEXTS = {"kitchen": "pear plum fig pear plum fig", "office": "disk chip port disk chip port"}
DESKS = ["kitchen"] * 10 + ["office"] * 10
FRAME = pd.DataFrame(
    {"text": [TEXTS[desk] for desk in DESKS], "desk": DESKS, "day": [*range(10)] * 2}
)
BY_DAY = FRAME.sort_values("day", kind="stable")


def fitted(corpus):
    return CTM(2).fit(corpus, chains=2, warmup=30, draws=10, progress=False)


def tells_the_desks_apart(table):
    return table["share"].sub(0.5).abs().min() > 0.4


TEXT_LIST, RENUMBERED = BY_DAY["text"].tolist(), BY_DAY.reset_index(drop=True)
IN_DOUBT = {
    "a list": (lambda: Corpus.from_texts(TEXT_LIST), BY_DAY["desk"]),
    "a new Series": (lambda: Corpus.from_texts(pd.Series(TEXT_LIST)), BY_DAY["desk"]),
    "counts": (
        lambda: Corpus.from_counts(RENUMBERED["text"].str.get_dummies(" ") * 2),
        BY_DAY["desk"],
    ),
    "a list of ids": (
        lambda: Corpus.from_texts(TEXT_LIST, ids=[*BY_DAY.index]),
        RENUMBERED["desk"],
    ),
    "new groups": (lambda: Corpus.from_texts(BY_DAY["text"]), pd.Series([*BY_DAY["desk"]])),
}


@pytest.mark.parametrize("case", IN_DOUBT)
def test_rows_that_match_by_chance_get_a_warning_whose_advice_works(case, tmp_path):
    build, desks = IN_DOUBT[case]
    corpus = build()
    fitted(corpus).save(tmp_path / "fit.nc")
    fit = load(tmp_path / "fit.nc")
    with pytest.warns(ModelWarning, match=r"scrambles the groups.*series.to_numpy\(\)"):
        assert not tells_the_desks_apart(fit.topics_by(desks))
    assert tells_the_desks_apart(fit.topics_by(desks.to_numpy()))


def test_a_part_of_the_corpus_remembers_that_its_ids_were_made_up():
    fit = fitted(Corpus.from_texts(FRAME["text"].tolist()).split(0.2)[0])
    assert tells_the_desks_apart(fit.topics_by(FRAME["desk"]))
    with pytest.warns(ModelWarning, match=r"series.loc\[fit.corpus.ids\]"):
        assert tells_the_desks_apart(fit.topics_by(BY_DAY["desk"]))
    assert tells_the_desks_apart(fit.topics_by(BY_DAY["desk"].loc[fit.corpus.ids]))


@pytest.mark.parametrize("frame", [FRAME, BY_DAY], ids=["unsorted", "sorted"])
def test_a_corpus_that_shares_the_tables_index_is_matched_in_any_order(frame):
    texts = frame["text"]
    for corpus in Corpus.from_texts(texts), Corpus.from_texts(texts.tolist(), ids=texts.index):
        fit = fitted(corpus)
        assert all(tells_the_desks_apart(fit.topics_by(x["desk"])) for x in (FRAME, BY_DAY))


def test_a_column_that_the_corpus_has_too_settles_the_order(tmp_path):
    BY_DAY.to_csv(tmp_path / "a.csv", index=False)
    for source in tmp_path / "a.csv", FRAME, BY_DAY, RENUMBERED, BY_DAY.assign(id=range(20)):
        fit = fitted(read_corpus(source))
        assert tells_the_desks_apart(fit.topics_by(BY_DAY["desk"]))
