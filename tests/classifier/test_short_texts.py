"""One-line texts of many classes: the stop list, the estimate, and the warning about labels."""

import numpy as np
import pandas as pd
import pytest
from classifier.texts import first, simulate
from scipy import stats

from ppl_models import TextClassifier, load
from ppl_models.cli import main

OPENINGS = {"time": "When will my", "reason": "Why is the", "place": "Where can I"}
THINGS = ["card", "transfer", "refund", "payment", "account", "statement", "loan"]


def questions(size):
    """Questions whose class shows only in their stop words."""
    rng = np.random.default_rng(0)
    truth = np.resize(np.array(list(OPENINGS), object), size)
    return [f"{OPENINGS[label]} {rng.choice(THINGS)}?" for label in truth], truth


def test_stop_words_are_kept_where_they_tell_the_labels_apart(tmp_path):
    texts, truth = questions(120)
    TextClassifier().fit(texts, first(truth, 30)).save(tmp_path / "model.nc")
    table = load(tmp_path / "model.nc").explain(["When will my top up go through?"])
    assert table[["predicted_label", "warning"]].iloc[0].tolist() == ["time", ""]


def test_they_are_dropped_where_they_do_not():
    texts, truth = simulate(300, 10)
    rng = np.random.default_rng(0)
    fillers = " ".join(OPENINGS.values()).split()
    texts = [" ".join([text, *rng.choice(fillers, 10)]) for text in texts]
    table = TextClassifier().fit(texts, first(truth, 30)).explain(["When will my"])
    assert table["warning"].item() == "no known word"


def test_the_command_decides_alike_unless_it_is_told(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    texts, truth = questions(120)
    pd.DataFrame({"text": texts, "label": first(truth, 30)}).to_csv("in.csv", index=False)
    command = ["classify", "in.csv", "--out", "out.csv"]
    assert main(command) == 0
    assert "better with their stop words" in capsys.readouterr().err
    assert (pd.read_csv("out.csv")["predicted_label"] == truth).all()
    assert main([*command, "--stop-words", "english"]) == 0
    assert "better with" not in capsys.readouterr().err
    assert (pd.read_csv("out.csv")["predicted_label"] == truth).mean() < 0.8


@pytest.mark.statistical
def test_with_77_classes_the_estimate_is_not_too_high_and_few_right_labels_are_marked(data_folder):
    rows = pd.read_json(data_folder / "banking77.jsonl.gz", lines=True).query("split == 'train'")
    n_runs, n_labels, errors, n_marked = 5, 300, [], 0
    for seed in range(n_runs):
        sample = rows.sample(3000, random_state=seed)
        truth = sample["label"].to_numpy(object)
        model = TextClassifier().fit(sample["text"].tolist(), first(truth, n_labels))
        table = model.explain(n=1)
        accuracy = (table["predicted_label"] == truth)[n_labels:].mean()
        errors.append(model.estimated_accuracy.estimate - accuracy)
        n_marked += (table["warning"] == "given label looks wrong").sum()
    standard_error = np.sqrt(0.25 / (n_runs * n_labels))
    assert np.mean(errors) < 3 * standard_error
    assert n_marked <= stats.binom.isf(0.001, n_runs * n_labels, 0.03)
