"""The examples of the README and the docs. Each runs alone, as when a reader pastes it."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

pytestmark = pytest.mark.long


def blocks(page, language):
    pattern = rf"^```{language}\n(.*?)^```"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [line for line in lines if line.startswith("ppl-models ")]


EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{number}")
    for page in PAGES
    for number, code in enumerate(blocks(page, "python"), start=1)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_a_python_example_runs(user, code):
    shutil.copy(ROOT / "examples" / "background_lda.py", user.folder)
    assert bool(user.runs(code)) == ("print(" in code)


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_a_pages_commands_run_one_after_another(user, bookmarks, page):
    # One table has every column that any page names.
    table = bookmarks.assign(
        title=bookmarks["text"],
        subject=bookmarks["text"],
        body="see above",
        keywords=bookmarks["tags"],
        team=bookmarks["label"].replace("gadgets", "other"),
        year=2020 + bookmarks.index % 3,
        party=["left", "right"] * (len(bookmarks) // 2),
    )
    for command in commands(page):
        source, *_ = re.findall(r"\S+\.(?:csv|xlsx)", command)
        user.saves(table, source)
        user.types(command)
        written = re.findall(r"--(?:out|save|report|tables) (\S+)", command)
        assert written and all((user.folder / name).stat().st_size for name in written)
