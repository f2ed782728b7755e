"""Ways for the command to lose a fit: signals, closed pipes, full disks and locked files."""

import errno
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from ppl_models import datasets, files, load
from ppl_models.cli import main

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and limits on files")
SHORT = "fit ctm a.csv --topics 4 --chains 2 --warmup 8 --draws 20"
PATIENCE_SECONDS = 300  # only so that a command that hangs fails its test

PRELUDE = """
import os, signal, sys, weakref
signal.signal(signal.SIGINT, signal.default_int_handler)  # which a background job ignores

def send(number=signal.SIGTERM):
    os.kill(os.getpid(), number)
    sum(n for n in range(1000))  # Python lines, between which the handler runs

def before(owner, name, action):
    original = getattr(owner, name)
    def patched(*args, **kwargs):
        action(*args)
        return original(*args, **kwargs)
    setattr(owner, name, patched)
"""


@pytest.fixture(autouse=True)
def in_a_folder_with_texts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bookmarks = datasets.bookmarks()
    pd.DataFrame({"text": bookmarks.openings, "label": bookmarks.labels}).to_csv("a.csv")


def start(options, planted="", environment=None, **pipes):
    """The command in a new process, after some lines that plant a mishap in it."""
    script = PRELUDE + textwrap.dedent(planted)
    script += "\nfrom ppl_models.cli import main\nsys.exit(main(sys.argv[1:]))"
    environment = (environment or os.environ) | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | pipes
    arguments = [sys.executable, "-c", script, *options.split()]
    return subprocess.Popen(arguments, env=environment, text=True, **pipes)


def command(options, planted="", environment=None):
    with start(options, planted, environment) as job:
        try:
            printed = job.communicate(timeout=PATIENCE_SECONDS)[0]
        finally:
            job.kill()
    return job.returncode, printed


def assert_is_the_unbroken_fit(path, options=SHORT):
    assert main([*options.split(), "--out", "unbroken.nc"]) == 0
    found, unbroken = load(path), load("unbroken.nc")
    assert found.stop_reason == "finished"
    xr.testing.assert_identical(found.history, unbroken.history)
    xr.testing.assert_identical(found.posterior.draws, unbroken.posterior.draws)


SIGNAL_IN_A_CALLBACK = """
    import xarray
    class Collected: ...
    def in_a_callback(*args):
        reference = weakref.ref(Collected(), lambda gone: send())
    before(xarray.DataTree, "to_netcdf", in_a_callback)
"""


@posix
@pytest.mark.long
def test_a_signal_inside_a_weak_reference_callback_of_a_checkpoint_stops_the_run():
    checkpointed = f"{SHORT} --checkpoint run.nc --checkpoint-every 0"
    status, printed = command(checkpointed, SIGNAL_IN_A_CALLBACK)
    assert (status, "Exception ignored" in printed) == (130, False)
    assert load("run.nc").stop_reason == "interrupted"
    assert main([*checkpointed.split(), "--out", "fit.nc"]) == 2  # this keeps draws, and that not
    assert main(checkpointed.split()) == 0
    assert load("run.nc").stop_reason == "finished"


@posix
@pytest.mark.parametrize(
    "planted",
    [
        SIGNAL_IN_A_CALLBACK,
        pytest.param(
            'from ppl_models.fitting import gibbs; before(gibbs, "assemble", lambda *_: send())',
            marks=pytest.mark.long,
        ),
        pytest.param(
            'from ppl_models.results.fit import Fit; before(Fit, "diagnose", lambda *_: send())',
            marks=pytest.mark.long,
        ),
    ],
    ids=["while saving", "after the last sweep", "while printing"],
)
def test_a_late_signal_leaves_the_finished_fit(planted):
    status, printed = command(f"{SHORT} --out fit.nc", planted)
    assert (status, "Exception ignored" in printed) == (130, False)
    assert_is_the_unbroken_fit("fit.nc")


@posix
@pytest.mark.long
def test_a_closed_pipe_loses_no_file():
    outputs = "--out fit.nc --report report.html --tables tables.xlsx"
    with start(f"{SHORT} {outputs}") as job:  # standard error goes to the same pipe
        job.stdout.close()
    assert job.returncode == 0
    assert Path("report.html").exists() and Path("tables.xlsx").exists()
    assert_is_the_unbroken_fit("fit.nc")


@posix
@pytest.mark.long
def test_an_early_ctrl_c_leaves_a_finished_file_as_it_was():
    assert main([*SHORT.split(), "--out", "fit.nc"]) == 0
    finished = Path("fit.nc").read_bytes()
    planted = """
        from inference.drivers.chains import Rounds
        before(Rounds, "advance", lambda *_: send(signal.SIGINT))
    """
    status, printed = command(f"{SHORT} --out fit.nc", planted)
    assert (status, Path("fit.nc").read_bytes() == finished) == (130, True)
    assert "saved in fit.interrupted.nc, and fit.nc is as it was" in printed
    resumed = load("fit.interrupted.nc").resume(20, progress=False)
    xr.testing.assert_identical(resumed.history, load("fit.nc").history)


@posix
@pytest.mark.long
def test_a_command_that_cannot_act_on_a_signal_is_ended_all_the_same():
    planted = """
        from inference.drivers.chains import Rounds
        def compile_for_ever(*args):
            send()
            while True:
                signal.pause()
        before(Rounds, "advance", compile_for_ever)
    """
    status, printed = command(f"{SHORT} --out fit.nc", planted)
    assert (status, printed.split()[-1]) == (130, "interrupted")


@posix
@pytest.mark.long
def test_work_that_is_only_in_memory_is_waited_for():
    planted = """
        import time
        from ppl_models.cli import signals
        from ppl_models.results.fit import Fit
        signals.GRACE_SECONDS = 0.2
        before(Fit, "save", lambda *_: (send(), send(), time.sleep(1)))
    """
    assert command(f"{SHORT} --out fit.nc", planted)[0] == 130
    assert_is_the_unbroken_fit("fit.nc")


@posix
@pytest.mark.long
def test_svi_stops_at_its_next_step_and_soon_ends_its_draws():
    planted = """
        from tqdm import tqdm
        from ppl_models.fitting import svi
        svi.SECONDS_OF_DRAWS_AFTER_STOP = 0
        updates = iter(range(10**9))
        before(tqdm, "update", lambda *_: next(updates) == 49 and send())
    """
    assert command("fit mixture a.csv --method svi --out fit.nc", planted)[0] == 130
    fit = load("fit.nc")
    assert (fit.stop_reason, len(fit.history), fit.settings["draws"]) == ("interrupted", 50, 1)
    assert fit.notes == []


@posix
@pytest.mark.long
def test_a_run_that_is_stopped_again_and_again_ends_with_the_draws_of_an_unbroken_one():
    options = "fit ctm a.csv --topics 4 --chains 2 --warmup 4000 --draws 500 --learn-priors"
    checkpointed = f"{options} --out fit.nc --checkpoint run.nc --checkpoint-every 0"
    run, lengths = Path("run.nc"), []
    for delay in np.random.default_rng(0).uniform(0, 0.5, 3):
        written = run.exists() and run.stat().st_mtime_ns
        with start(checkpointed) as job:
            while job.poll() is None and (run.exists() and run.stat().st_mtime_ns) == written:
                time.sleep(0.01)
            time.sleep(delay)
            job.send_signal(signal.SIGTERM)
            job.communicate(timeout=PATIENCE_SECONDS)
        assert job.returncode == 130
        lengths.append(load(run).history.sizes["step"])
    assert 0 < lengths[0] < lengths[1] < lengths[2] < 4500
    assert main(checkpointed.replace("every 0", "every 60").split()) == 0
    assert_is_the_unbroken_fit("fit.nc", options)


def refuse_renames(monkeypatch, name, times):
    """As Windows does while another program has the file open."""
    replace, refusals = os.replace, iter(range(times))

    def refusing(source, target):
        if Path(target).name == name and next(refusals, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", refusing)
    monkeypatch.setattr(files, "SECONDS_BEFORE_RETRIES", (0, 0))


def names_here():
    return {path.name for path in Path().iterdir()} - {"a.csv"}


@pytest.mark.parametrize("name", ["run.nc", "fit.nc"])
def test_one_refused_rename_is_not_noticed(monkeypatch, capsys, name):
    refuse_renames(monkeypatch, name, times=1)
    assert main([*SHORT.split(), "--out", "fit.nc", "--checkpoint", "run.nc"]) == 0
    assert name not in capsys.readouterr().err
    assert names_here() == {"fit.nc", "run.nc"}


def test_a_file_that_stays_locked_loses_nothing_and_the_advice_works(monkeypatch, capsys):
    for name in "fit.nc", "fit.new.nc":
        Path(name).write_text("earlier")
    with monkeypatch.context() as patch:
        refuse_renames(patch, "fit.nc", times=1000)
        assert main([*SHORT.split(), "--out", "fit.nc", "--report", "report.html"]) == 2
    printed = capsys.readouterr()
    assert "fit.nc could not be replaced" in printed.err and "fit.new-2.nc" in printed.err
    assert "Diagnosis" in printed.out and "Saved to" not in printed.out
    assert names_here() == {"fit.nc", "fit.new.nc", "fit.new-2.nc", "report.html"}
    assert Path("fit.nc").read_text() == Path("fit.new.nc").read_text() == "earlier"
    Path("fit.new-2.nc").replace("fit.nc")
    assert_is_the_unbroken_fit("fit.nc")


@pytest.mark.parametrize("mishap", ["full disk", "locked"])
def test_a_checkpoint_that_cannot_be_written_is_named_once_and_the_run_goes_on(
    monkeypatch, capsys, mishap
):
    fsync = os.fsync

    def full_for_the_checkpoint(descriptor):
        if any(name.startswith(".run.nc") for name in names_here()):
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    if mishap == "locked":
        refuse_renames(monkeypatch, "run.nc", times=1000)
    else:
        monkeypatch.setattr(os, "fsync", full_for_the_checkpoint)
    checkpointed = f"{SHORT} --out fit.nc --checkpoint run.nc --checkpoint-every 0"
    assert main(checkpointed.split()) == 0
    assert capsys.readouterr().err.count("The checkpoint run.nc could not be written") == 1
    assert names_here() == ({"fit.nc", "run.new.nc"} if mishap == "locked" else {"fit.nc"})
    assert_is_the_unbroken_fit("fit.nc")


def test_a_full_disk_is_reported_with_the_name_of_the_file(monkeypatch, capsys):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert main([*SHORT.split(), "--out", "fit.nc"]) == 2
    printed = capsys.readouterr()
    assert "No space left on device: 'fit.nc'" in printed.err and "topic 0:" in printed.out


@posix
@pytest.mark.long
def test_a_cache_entry_that_a_full_disk_cut_short_is_compiled_again(tmp_path):
    environment = os.environ | {"PPL_MODELS_CACHE": str(tmp_path / "cache")}
    options, limit = "fit mixture a.csv --method em", 3000
    disk_fills_up = f"""
        import resource
        sys.dont_write_bytecode = True
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
    """

    def sizes():
        return [entry.stat().st_size for entry in tmp_path.rglob("*-cache")]

    assert command(options, disk_fills_up, environment)[0] == 0
    assert command(options, "", environment)[0] == 0
    assert limit not in sizes() and max(sizes()) > limit
    assert len(list(tmp_path.rglob("*.crc"))) == len(sizes())
