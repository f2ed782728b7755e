"""The examples of the README and the docs. Each runs alone, as when a reader pastes it."""

import re
import shutil
from pathlib import Path

import pytest
from refresh import EXAMPLE, PAGES

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.long


def blocks(page, language):
    pattern = rf"^```{language}\n(.*?)^```"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [line for line in lines if line.startswith("ppl-models ")]


EXAMPLES = [
    pytest.param(example["code"], example["output"], id=f"{page.relative_to(ROOT)}-{number}")
    for page in PAGES
    for number, example in enumerate(EXAMPLE.finditer(page.read_text("utf-8")), start=1)
]


@pytest.mark.parametrize(("code", "shown"), EXAMPLES)
def test_a_python_example_runs_and_prints_what_its_page_shows(user, code, shown):
    shutil.copy(ROOT / "examples" / "background_lda.py", user.folder)
    printed = user.runs(code)
    assert bool(printed) == ("print(" in code)
    if shown is not None:
        # Another processor or JAX may give other digits, and a few other top words.
        words, printed_words = (set(re.findall("[A-Za-z_]+", text)) for text in (shown, printed))
        assert len(words & printed_words) > 0.7 * len(words), "run: python docs/refresh.py examples"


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
