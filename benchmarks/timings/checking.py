"""How long it takes to start, to fit a tiny corpus and to check."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import pages
from benchmarks.timings import common

COMMAND = "-m", "ppl_models"
QUICK_TURNS, GIVE_UP = 3, 180  # of a command that takes a moment; seconds


def seconds(scratch: str, *arguments: str) -> str:
    """The time of Python with these arguments, and the verdicts unless all are `agree`."""
    environment = os.environ | {"PPL_MODELS_CACHE": f"{scratch}/cache"}
    environment["PYTHONPATH"] = str(common.ROOT)
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    options = {"cwd": scratch, "env": environment, "capture_output": True, "timeout": GIVE_UP}
    try:
        taken, done = common.timed(subprocess.run, [sys.executable, *arguments], **options)
    except subprocess.TimeoutExpired:
        return f"over {GIVE_UP}"
    verdicts = re.findall(r"documents: (disagree|inconclusive)$", done.stdout.decode(), re.M)
    assert verdicts or done.returncode == 0 or "--mistyped" in arguments, done.stderr
    return " ".join([f"{taken:.2f}" if taken < 10 else f"{taken:.0f}", *verdicts])


def readme_example() -> str:
    return (common.ROOT / "README.md").read_text().split("```python\n")[1].partition("```")[0]


def quick_rows() -> dict[str, str]:
    """The best of a few turns."""
    commands = {
        "`import ppl_models`": ("-c", "import ppl_models"),
        "`from ppl_models import NCTM`": ("-c", "from ppl_models import NCTM"),
        "`ppl-models --help`": (*COMMAND, "--help"),
        "A mistyped option": (*COMMAND, "check", "--mistyped"),
        "The README's first example": ("-c", readme_example()),
    }
    with tempfile.TemporaryDirectory() as scratch:  # None of these keeps compiled code.
        return {
            name: min((seconds(scratch, *arguments) for _ in range(QUICK_TURNS)), key=float)
            for name, arguments in commands.items()
        }


def checks(folder: Path) -> dict[str, str]:
    large = "check", "nctm", str(folder.resolve() / "citeulike.jsonl.gz"), "--topics", "50"
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as empty:
        return {
            "`ppl-models check`": seconds(scratch, *COMMAND, "check"),
            "The same, a second time": seconds(scratch, *COMMAND, "check"),
            "`check` of NCTM, 50 topics, CiteULike": seconds(empty, *COMMAND, *large),
        }


def run(folder: Path) -> str:
    rows = {name: {"Seconds": taken} for name, taken in (quick_rows() | checks(folder)).items()}
    return common.with_machine(pages.table_of(rows, "Process"))
