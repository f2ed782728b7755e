"""`TextClassifier`: from raw texts to labels, reasons, an accuracy and the next rows to label."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from classifier.texts import first, simulate

from ppl_models import Corpus, InputError, SemiSupervisedNB, TextClassifier, load, read_corpus

KEPT = Path(__file__).parents[1] / "saving" / "format2"
TEXTS, TRUTH = simulate(300, 20)
NEW = ["Breada, BREADb and breadc!", "musicd musice carsa", "", "zebra"]


@pytest.fixture(scope="module")
def fitted():
    return TextClassifier().fit(TEXTS, first(TRUTH, 30))


def test_it_is_the_estimator_with_its_tokenizing(fitted):
    corpus = Corpus.from_texts(TEXTS, labels=first(TRUTH, 30))
    estimator = SemiSupervisedNB().fit(corpus.counts, corpus.labels)
    np.testing.assert_allclose(fitted.predict_proba(TEXTS), estimator.predict_proba(corpus.counts))
    assert fitted.estimated_accuracy == estimator.estimated_accuracy_
    labels = fitted.predict(pd.Series(NEW[:2], ["x", "y"]))
    assert labels.to_dict() == {"x": "bread", "y": "music"}


def test_rows_with_nothing_to_go_by_are_marked():
    texts = [*TEXTS, "zebra yak", "yak zebra"]
    model = TextClassifier().fit(texts, first(np.append(TRUTH, [None] * 2), 30))
    table = model.explain(["breada breadb", "", "unicorn", "zebra"])
    assert table["warning"].tolist() == ["", *["no known word"] * 2, "no word of a labeled row"]
    assert model.predict_proba(["breada", "zebra"]).attrs["marked_rows"] == 1


def test_the_deciding_words_are_the_texts_own_and_speak_for_its_label(fitted):
    row = fitted.explain(NEW[1:2], n=5).iloc[0]
    assert (row["predicted_label"], row["runner_up"]) == ("music", "cars")
    assert set(row["deciding_words"].split(", ")) == {"musicd", "musice"}


def test_a_wrong_label_is_kept_and_marked():
    texts, truth = simulate(300, 40)
    labels = first(truth, 90)
    labels[0] = "cars"
    table = TextClassifier().fit(texts, labels).explain()
    assert np.flatnonzero(table["warning"] == "given label looks wrong").tolist() == [0]
    assert table.iloc[0][["predicted_label", "runner_up"]].tolist() == ["cars", "bread"]


@pytest.mark.statistical
def test_the_interval_holds_the_accuracy_and_confidence_matches_it():
    runs, (new, truth) = 40, simulate(3000, 4, seed=999)
    held, excess = [], []
    for seed in range(runs):
        texts, labels = simulate(600, 4, seed)
        model = TextClassifier().fit(texts, first(labels, 90))
        odds = model.predict_proba(new)
        right = np.mean(odds.idxmax(axis=1) == truth)
        held.append(model.estimated_accuracy.low <= right <= model.estimated_accuracy.high)
        excess.append(odds.max(axis=1).mean() - right)
    assert np.mean(held) >= 0.9 - 3 * np.sqrt(0.9 * 0.1 / runs)
    assert abs(np.mean(excess)) < 0.05


def test_one_label_a_class_gives_no_estimate():
    found = TextClassifier().fit(TEXTS, first(TRUTH, 3)).estimated_accuracy
    assert np.isnan(found.estimate) and (found.low, found.high) == (0, 1)
    assert "two labeled rows" in str(found)
    assert np.isfinite(TextClassifier().fit(TEXTS, first(TRUTH, 6)).estimated_accuracy.estimate)


@pytest.mark.long
def test_chosen_labels_are_said_to_be_pessimistic_and_random_ones_help():
    (texts, truth), (new, new_truth) = simulate(3000, 6), simulate(3000, 6, seed=1)
    labels = first(truth, 30)
    model = TextClassifier().fit(texts, labels)
    assert not model.estimated_accuracy.pessimistic
    rows = model.label_next(90)["row"]
    assert rows.is_unique and rows.min() >= 30
    labels[rows] = truth[rows]
    for refit in model.fit(texts, labels), TextClassifier().fit(texts, labels):
        assert "pessimistic" in str(refit.estimated_accuracy)

    def gap(model):
        return np.mean(model.predict(new) == new_truth) - model.estimated_accuracy.estimate

    before, labels[:600] = gap(model), truth[:600]
    assert abs(gap(model.fit(texts, labels))) < before


def test_label_next_gives_what_is_left_and_no_empty_row():
    model = TextClassifier().fit([*TEXTS[:8], ""], first(TRUTH[:9], 6))
    assert sorted(model.label_next(20).index) == [6, 7]
    assert TextClassifier().fit(TEXTS[:6], TRUTH[:6]).label_next().empty


@pytest.mark.long
def test_a_saved_classifier_comes_back_whole_in_a_new_process(fitted, tmp_path):
    fitted.save(path := tmp_path / "model.nc")
    loaded = load(path)
    assert loaded.estimated_accuracy == fitted.estimated_accuracy
    pd.testing.assert_frame_equal(loaded.explain(), fitted.explain())
    pd.testing.assert_frame_equal(loaded.label_next(), fitted.label_next())
    script = (
        f"import ppl_models as p; print(p.load({str(path)!r}).predict_proba({NEW}).values.tolist())"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert json.loads(printed) == fitted.predict_proba(NEW).to_numpy().tolist()


def test_without_its_data_it_serves_new_texts_only(fitted, tmp_path):
    fitted.save(tmp_path / "model.nc", include_data=False)
    shared = load(tmp_path / "model.nc")
    pd.testing.assert_frame_equal(shared.explain(NEW), fitted.explain(NEW))
    with pytest.raises(InputError, match="include_data=False"):
        shared.label_next()


def test_the_kept_file_predicts_as_when_it_was_saved():
    """It was saved on Python 3.12, and CI runs this on 3.11 too. Never remake it."""
    saved = json.loads((KEPT / "classifier.json").read_text())
    found = load(KEPT / "classifier.nc").predict_proba(saved["texts"])
    np.testing.assert_allclose(found, saved["probabilities"], rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TextClassifier().predict(["a"]), "not fitted"),
        (lambda: TextClassifier().fit(TEXTS), "at least two classes"),
        (lambda: TextClassifier().fit(TEXTS, first(TRUTH, 1)), "at least two classes"),
        (lambda: TextClassifier("rest").fit(TEXTS, TRUTH), "catch_all must be one of"),
        (lambda: TextClassifier().fit(Corpus.from_texts(TEXTS), TRUTH), "its own labels"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.statistical
def test_on_newsgroups_100_labels_give_believable_probabilities(data_folder):
    corpus = read_corpus(data_folder / "20newsgroups.jsonl.gz", stop_words="english", min_df=2)
    truth, split = np.array(corpus.labels, object), corpus.metadata["split"].to_numpy()
    train = pd.Series(truth)[split == "train"]
    shown = train.groupby(train).sample(5, random_state=0).reindex(train.index)
    counts = corpus.counts[train.index]
    model = TextClassifier().fit(Corpus.from_counts(counts, corpus.vocabulary, labels=shown))
    odds = model.predict_proba(corpus[split == "test"])
    right = np.mean(odds.idxmax(axis=1).to_numpy() == truth[split == "test"])
    assert right > 0.70 and abs(odds.max(axis=1).mean() - right) < 0.1
