"""A long run of the classifier shows progress, stops when asked, and keeps what it has made."""

import contextlib
import errno
import io
import re
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from inference.classifying import experts, generative, ridge
from ppl_models import TextClassifier, load
from ppl_models.cli import main

FITTING_STAGES = [
    "computing features",
    "fitting and cross-validating",
    "calibrating and estimating accuracy",
    "predicting the unlabeled rows",
]
COMMAND_STAGES = [
    *FITTING_STAGES,
    "saving the classifier",
    "explaining",
    "choosing rows to label next",
    "writing the sheet",
]
CLASSIFY = ["classify", "in.csv", "--out", "out.csv", "--save", "model.nc", "--label-next", "4"]


def sheet(n_rows, n_classes=3, n_labeled=30, length=6):
    """Texts in which half of the words belong to the class, with labels on the first rows."""
    rng = np.random.default_rng(0)
    truth = np.arange(n_rows) % n_classes
    shape = n_rows, length
    source = np.where(rng.random(shape) < 0.5, truth[:, None], rng.choice(n_classes, shape))
    word_numbers = 10 * source + rng.choice(10, shape)
    letters = str.maketrans("0123456789", "bcdfghjklm")
    texts = [" ".join(f"zz{word}" for word in row).translate(letters) for row in word_numbers]
    labels = [f"class {c}" if row < n_labeled else None for row, c in enumerate(truth)]
    return pd.DataFrame({"text": texts, "label": labels})


SMALL = sheet(200)


@pytest.fixture(autouse=True)
def in_a_folder_with_a_small_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SMALL.to_csv("in.csv", index=False)


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def percentages(self, stage):
        return [int(n) for n in re.findall(rf"{stage}: (\d+)%", self.getvalue())]


class ClosedPipe(io.StringIO):
    def write(self, text):
        raise BrokenPipeError(errno.EPIPE, "Broken pipe")


def test_a_terminal_sees_each_stage_of_the_command_move():
    with contextlib.redirect_stderr(Terminal()) as terminal:
        assert main(CLASSIFY) == 0
    assert all(stage in terminal.getvalue() for stage in ["reading the file", *COMMAND_STAGES])
    for stage in *FITTING_STAGES, "explaining", "choosing rows to label next":
        shown = terminal.percentages(stage)
        assert shown == sorted(shown) and (shown[0], shown[-1]) == (0, 100)
    assert len(set(terminal.percentages("fitting and cross-validating"))) > 20
    assert set(terminal.percentages("choosing rows to label next")) == {0, 25, 50, 75, 100}
    assert "\n" not in terminal.getvalue()


def test_predicting_and_explaining_move_by_batches_that_change_nothing(monkeypatch):
    whole = TextClassifier().fit(SMALL["text"], SMALL["label"]).explain()
    monkeypatch.setattr(experts, "LEAVE_ONE_OUT_BATCH_ROWS", 40)
    monkeypatch.setattr("ppl_models.classifier.explaining.BATCH_ENTRIES", 200)
    with contextlib.redirect_stderr(Terminal()) as terminal:
        batched = TextClassifier().fit(SMALL["text"], SMALL["label"]).explain()
    pd.testing.assert_frame_equal(batched, whole, check_exact=True)
    for stage in "predicting the unlabeled rows", "explaining":
        assert len(set(terminal.percentages(stage))) > 4


@pytest.mark.parametrize(
    ("progress", "stream", "shown"),
    [
        (None, Terminal, True),
        (None, io.StringIO, False),
        (True, io.StringIO, True),
        (False, Terminal, False),
    ],
)
def test_the_progress_argument_holds_for_explain_and_label_next_too(progress, stream, shown):
    with contextlib.redirect_stderr(stream()) as stderr:
        classifier = TextClassifier().fit(SMALL["text"], SMALL["label"], progress=progress)
        classifier.explain()
        classifier.label_next(2)
    if shown:
        stages = [*FITTING_STAGES, "explaining", "choosing rows to label next"]
        assert all(stage in stderr.getvalue() for stage in stages)
    else:
        assert stderr.getvalue() == ""


def test_only_many_new_texts_are_explained_with_a_status_line():
    classifier = TextClassifier().fit(SMALL["text"], SMALL["label"])
    with contextlib.redirect_stderr(Terminal()) as terminal:
        classifier.explain(SMALL["text"])
        assert terminal.getvalue() == ""
        classifier.explain(SMALL["text"].tolist() * 50)
    assert terminal.percentages("explaining")[-1] == 100


@pytest.mark.parametrize(
    "sizes",
    [
        pytest.param((10_000,), id="many rows"),
        pytest.param((1500, 200, 400, 30), id="many classes", marks=pytest.mark.long),
    ],
)
def test_a_log_gets_a_plain_line_for_each_stage_of_a_large_input_only(sizes, capsys):
    sheet(*sizes).to_csv("large.csv", index=False)
    assert main(["classify", "large.csv", *CLASSIFY[2:]]) == 0
    lines = capsys.readouterr().err.splitlines()
    assert [re.sub(r"^\[\d\d:\d\d:\d\d\] ", "", line) for line in lines] == COMMAND_STAGES
    assert main(CLASSIFY) == 0
    assert capsys.readouterr().err == ""


@pytest.fixture
def press_ctrl_c(monkeypatch):
    """A function for two workers, which interrupts the main thread and waits until it reacts."""
    first_press, has_reacted = threading.Lock(), threading.Event()

    class Pool(experts.Threads):
        def shutdown(self, *args, **options):
            has_reacted.set()
            super().shutdown(*args, **options)

    def press():
        if first_press.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        assert has_reacted.wait(120)

    monkeypatch.setattr(experts, "Threads", Pool)
    monkeypatch.setattr(experts, "cores", lambda: 2)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    yield press
    signal.signal(signal.SIGINT, earlier)


needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="threads cannot be signaled")


@needs_signals
def test_after_ctrl_c_no_worker_takes_another_step_of_em(press_ctrl_c, monkeypatch):
    steps, real_step = [], generative.compiled(generative.iterate)

    def step(*args):
        steps.append(threading.get_ident())
        press_ctrl_c()
        return real_step(*args)

    monkeypatch.setattr(generative, "compiled", lambda function: step)
    with pytest.raises(KeyboardInterrupt):
        TextClassifier().fit(SMALL["text"], SMALL["label"])
    assert len(steps) == len(set(steps)) <= 2


@needs_signals
def test_after_ctrl_c_the_regressions_stop_and_no_other_fold_begins(press_ctrl_c, monkeypatch):
    begun, finished, real_solve = [], [], ridge.cg

    def solve(*args, **options):
        begun.append(True)
        press_ctrl_c()
        finished.append(real_solve(*args, **options))
        return finished[-1]

    monkeypatch.setattr(ridge, "cg", solve)
    with pytest.raises(KeyboardInterrupt):
        TextClassifier().fit(SMALL["text"], SMALL["label"])
    assert len(begun) <= 2 and finished == []


def test_an_error_in_one_fold_is_the_error_that_is_raised(monkeypatch):
    first_call, real_solve = threading.Lock(), ridge.cg

    def solve(*args, **options):
        if first_call.acquire(blocking=False):
            raise MemoryError
        return real_solve(*args, **options)

    monkeypatch.setattr(ridge, "cg", solve)
    with pytest.raises(MemoryError):
        TextClassifier().fit(SMALL["text"], SMALL["label"])


@pytest.mark.parametrize("n_rows", [200, 10_000])
def test_a_closed_pipe_loses_neither_file(n_rows):
    table = sheet(n_rows).assign(confidence="a name that is taken, which makes a note")
    table.loc[100, "text"] = ""  # and so does a row with no words
    table.to_csv("in.csv", index=False)
    with (
        contextlib.redirect_stdout(ClosedPipe()),
        contextlib.redirect_stderr(ClosedPipe()),
        contextlib.suppress(BrokenPipeError),
    ):
        main(CLASSIFY)
    assert len(pd.read_csv("out.csv")) == len(load("model.nc").explain()) == n_rows


def fill_the_disk(*args, **options):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_the_model_is_kept_if_the_sheet_cannot_be_written(monkeypatch, capsys):
    monkeypatch.setattr("ppl_models.cli.classify.write_sheet", fill_the_disk)
    assert main(CLASSIFY) == 2
    assert "No space left" in capsys.readouterr().err
    assert len(load("model.nc").classes) == 3


def test_the_sheet_is_written_if_the_model_cannot_be(monkeypatch, capsys):
    monkeypatch.setattr(TextClassifier, "save", fill_the_disk)
    assert main(CLASSIFY) == 2
    printed = capsys.readouterr()
    assert "No space left" in printed.err
    assert "Saved to out.csv" in printed.out and "model.nc" not in printed.out
    assert len(pd.read_csv("out.csv")) == len(SMALL)


def test_the_model_is_saved_before_the_rows_are_explained(monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(TextClassifier, "explain", interrupt)
    assert main(CLASSIFY) == 130
    assert len(load("model.nc").classes) == 3 and not Path("out.csv").exists()
