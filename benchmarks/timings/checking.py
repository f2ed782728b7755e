"""How long the command takes to start and to check, beside the first release."""

import io
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import pages
from benchmarks.timings import common

ROOT, RELEASE = pages.DOCS.parent, "1dec1e6"
QUICK_TURNS, GIVE_UP = 3, 180  # of a command that takes a moment; seconds


def seconds(source: Path, cache: str, *arguments: str) -> str:
    """The time of Python with these arguments, and the verdicts unless all are `agree`."""
    environment = os.environ | {"PPL_MODELS_CACHE": cache}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    options = {"cwd": source, "env": environment, "capture_output": True, "timeout": GIVE_UP}
    try:
        taken, done = common.timed(subprocess.run, [sys.executable, *arguments], **options)
    except subprocess.TimeoutExpired:
        return f"over {GIVE_UP}"
    verdicts = re.findall(r"documents: (disagree|inconclusive)$", done.stdout.decode(), re.M)
    assert verdicts or done.returncode == 0 or "--mistyped" in arguments, done.stderr
    return " ".join([f"{taken:.2f}" if taken < 10 else f"{taken:.0f}", *verdicts])


def column(source: Path, folder: Path, caches: bool) -> dict[str, str]:
    command, citeulike = ("-m", "ppl_models"), str(folder.resolve() / "citeulike.jsonl.gz")
    quick = {
        "`import jax`": ("-c", "import jax"),
        "`import ppl_models`": ("-c", "import ppl_models"),
        "`from ppl_models import NCTM`": ("-c", "from ppl_models import NCTM"),
        "`ppl-models --help`": (*command, "--help"),
        "A mistyped option": (*command, "check", "--mistyped"),
    }
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as empty:
        found = {
            name: min((seconds(source, cache, *arguments) for _ in range(QUICK_TURNS)), key=float)
            for name, arguments in quick.items()
        }
        found["`ppl-models check`"] = seconds(source, cache, *command, "check")
        if caches:
            found["The same, a second time"] = seconds(source, cache, *command, "check")
        large = "check", "nctm", citeulike, "--topics", "50"
        found["`check` of NCTM, 50 topics, CiteULike"] = seconds(source, empty, *command, *large)
    return found


def run(folder: Path) -> str:
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    with (
        tempfile.TemporaryDirectory() as released,
        tarfile.open(fileobj=io.BytesIO(archive)) as tar,
    ):
        tar.extractall(released, filter="data")
        table = {"Now": column(ROOT, folder, True), RELEASE: column(Path(released), folder, False)}
    rows = pd.DataFrame(table, index=list(table["Now"])).rename_axis("Seconds")
    return f"{common.machine()}:\n\n{pages.markdown(rows)}"
