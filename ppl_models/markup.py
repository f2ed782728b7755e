"""HTML: fragments for notebooks, and self-contained pages. Users' words are always escaped."""

import base64
import functools
import os
from collections.abc import Iterable

import jinja2
import pandas as pd

from ppl_models.files import write_atomically

Block = tuple[str, object]  # a kind that blocks.html knows, and its content


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("ppl_models")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)


def fragment(blocks: Iterable[Block]) -> str:
    """For a notebook."""
    return _templates().get_template("blocks.html").render(blocks=list(blocks))


def write_page(path: str | os.PathLike[str], title: str, blocks: Iterable[Block]) -> None:
    """One file that needs nothing else, and runs no script."""
    page = _templates().get_template("page.html").render(title=title, blocks=list(blocks))
    write_atomically(path, page.encode(errors="xmlcharrefreplace"))


def table(frame: pd.DataFrame) -> Block:
    def cell(value: object) -> str:
        if not isinstance(value, float):
            return str(value)
        return "" if pd.isna(value) else format(value, ",.0f" if abs(value) >= 1000 else ".4g")

    rows = [[cell(value) for value in row] for row in frame.itertuples()]
    return "table", {"head": [frame.index.name or "", *frame.columns], "rows": rows}


def image(data: bytes, kind: str, description: str) -> Block:
    address = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return "image", {"address": address, "description": description}


def headed(text: str) -> list[Block]:
    """A repr whose first line is a title, and whose others are facts."""
    title, *facts = (line.strip() for line in text.splitlines())
    return [("title", title), ("list", facts)]
