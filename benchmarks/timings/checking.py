"""How long it takes to start, to fit a tiny corpus and to check, beside the last release."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import pages
from benchmarks.timings import common

COMMAND = "-m", "ppl_models"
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


def readme_example() -> str:
    """The README's first example up to its `check`, with its figure written to nowhere."""
    example = (common.ROOT / "README.md").read_text().split("```python\n")[1]
    before_check = example[: example.index("print(check(")]
    return "import io\n" + before_check.replace('"topics.png"', "io.BytesIO()")


def quick_rows(sources: list[Path]) -> dict[str, list[str]]:
    """The best of a few turns, which the sources take one after the other."""
    commands = {
        "`import ppl_models`": ("-c", "import ppl_models"),
        "`from ppl_models import NCTM`": ("-c", "from ppl_models import NCTM"),
        "`ppl-models --help`": (*COMMAND, "--help"),
        "A mistyped option": (*COMMAND, "check", "--mistyped"),
        "The README's first example, up to `check`": ("-c", readme_example()),
    }
    rows = {}
    with tempfile.TemporaryDirectory() as cache:  # None of these puts anything in it.
        for name, arguments in commands.items():
            turns = [[seconds(x, cache, *arguments) for x in sources] for _ in range(QUICK_TURNS)]
            rows[name] = [min(of_source, key=float) for of_source in zip(*turns, strict=True)]
    return rows


def checks(source: Path, folder: Path) -> dict[str, str]:
    large = "check", "nctm", str(folder.resolve() / "citeulike.jsonl.gz"), "--topics", "50"
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as empty:
        return {
            "`ppl-models check`": seconds(source, cache, *COMMAND, "check"),
            "The same, a second time": seconds(source, cache, *COMMAND, "check"),
            "`check` of NCTM, 50 topics, CiteULike": seconds(source, empty, *COMMAND, *large),
        }


def run(folder: Path) -> str:
    with common.source_of(common.RELEASE) as released:
        sources = [common.ROOT, released]
        rows = quick_rows(sources)
        now, before = (checks(source, folder) for source in sources)
    rows |= {name: [now[name], before[name]] for name in now}
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["Now", common.RELEASE])
    return f"{common.machine()}:\n\n{pages.markdown(table.rename_axis('Seconds'))}"
