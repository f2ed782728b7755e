"""`keywords=` teaches classes that have no labeled row, and never passes for a label."""

import numpy as np
import pandas as pd
import pytest
from classifier.texts import CLASSES, first, simulate

from ppl_models import InputError, ModelWarning, TextClassifier, load
from ppl_models.cli import main

TEXTS, TRUTH = simulate(300, 20)
KEYWORDS = {name: [f"{name}a", f"{name}b"] for name in CLASSES}


@pytest.fixture(scope="module")
def fitted():
    return TextClassifier(keywords=KEYWORDS).fit(TEXTS)


def test_keywords_alone_classify_texts_that_lack_them_and_give_no_estimate(fitted):
    texts, truth = simulate(300, 20, seed=1)
    keywords = set().union(*KEYWORDS.values())
    without = [" ".join(word for word in text.split() if word not in keywords) for text in texts]
    assert (fitted.predict(without) == truth).mean() > 0.9
    assert np.isnan(fitted.estimated_accuracy.estimate)
    assert fitted.estimated_accuracy.labels == 0


def test_a_row_that_stood_in_for_a_label_is_still_unlabeled(fitted):
    assert len(fitted.label_next(300)) == len(set(TEXTS))
    assert "given label looks wrong" not in set(fitted.explain()["warning"])


def test_labeling_some_rows_brings_an_estimate_from_those_alone():
    estimate = TextClassifier(keywords=KEYWORDS).fit(TEXTS, first(TRUTH, 12)).estimated_accuracy
    assert np.isfinite(estimate.estimate)
    assert estimate.labels == 12


def test_keywords_add_a_class_to_the_labeled_ones_in_any_spelling():
    labels = np.where(TRUTH == "music", None, first(TRUTH, 30))
    model = TextClassifier(keywords={"BREAD": ["breada"], "music": ["musica", "musicb"]})
    assert model.fit(TEXTS, labels).classes == ("bread", "cars", "music")
    assert model.predict(["musicx musicy musicz"]).item() == "music"


def test_a_phrase_needs_all_its_words_which_may_be_stop_words():
    texts = ["Top up my card", "top up failed", "the top card", "a fee again", "fee up"] * 4
    model = TextClassifier(keywords={1: ["top up"], 2: ["fee"]}).fit(texts)
    table = model.explain(["top up", "fee"])
    assert table["predicted_label"].tolist() == [1, 2]
    assert set(table["deciding_words"][0].split(", ")) == {"top", "up"}
    with pytest.raises(InputError, match="The class 1 has no row"):
        TextClassifier(keywords={1: ["top again"], 2: ["card"]}).fit(texts)


def test_a_keyword_that_no_text_has_is_named():
    with pytest.warns(ModelWarning, match="lacks 1 of the keywords.*'baguette'"):
        TextClassifier(keywords=KEYWORDS | {"bread": ["breada", "baguette"]}).fit(TEXTS)


def test_a_class_with_nothing_to_learn_from_is_named_and_a_label_mends_that():
    model = TextClassifier(keywords=KEYWORDS | {"bread": ["baguette"]})
    with pytest.raises(InputError, match="The class 'bread' has no row.*or label a row"):
        model.fit(TEXTS)
    with pytest.warns(ModelWarning, match="baguette"):
        assert "bread" in model.fit(TEXTS, first(TRUTH, 1)).classes


@pytest.mark.parametrize(
    "keywords", [["a", "b"], {}, {"a": []}, {"a": {"b": 2}}, {None: ["a"]}, {"a": "b, c"}]
)
def test_malformed_keywords_are_refused(keywords):
    with pytest.raises(InputError, match="keywords"):
        TextClassifier(keywords=keywords)


def test_a_saved_classifier_keeps_its_keywords(fitted, tmp_path):
    fitted.save(tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    assert loaded.keywords == fitted.keywords
    pd.testing.assert_frame_equal(loaded.explain(TEXTS[:20]), fitted.explain(TEXTS[:20]))


def test_the_command_follows_its_own_advice_on_a_file_with_no_labels(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"text": TEXTS}).to_csv("in.csv", index=False)
    lines = [f"{name}: {', '.join(words)}\n" for name, words in KEYWORDS.items()]
    (tmp_path / "words.txt").write_text("".join(lines))
    assert main(["classify", "in.csv", "--out", "out.csv"]) == 2
    assert "--keywords" in capsys.readouterr().err
    assert main(["classify", "in.csv", "--out", "out.csv", "--keywords", "words.txt"]) == 0
    hits = [[sum(map(text.count, KEYWORDS[name])) for name in CLASSES] for text in TEXTS]
    by_counting = (CLASSES[np.argmax(hits, axis=1)] == TRUTH).mean()
    assert (pd.read_csv("out.csv")["predicted_label"] == TRUTH).mean() > by_counting + 0.1


def test_one_class_with_keywords_does_not_swamp_others_that_have_one_label_each():
    labels = first(TRUTH, 3)
    with_keywords = TextClassifier(keywords={"bread": KEYWORDS["bread"]}).fit(TEXTS, labels)
    shares = with_keywords.explain(n=1)["predicted_label"].value_counts(normalize=True)
    assert shares["bread"] < 0.5  # It is a third.


def test_a_class_that_is_nearly_a_labeled_one_is_pointed_out():
    with pytest.warns(ModelWarning, match="new class 'breadd', beside the labeled class 'bread'"):
        TextClassifier(keywords={"breadd": ["breada"]}).fit(TEXTS, first(TRUTH, 30))
    mended = TextClassifier(keywords={"bread": ["breada"]}).fit(TEXTS, first(TRUTH, 30))
    assert mended.classes == tuple(CLASSES)
