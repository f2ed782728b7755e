"""HTML: fragments for notebooks, and self-contained pages. Users' words are always escaped.

Callers describe what to show as a list of blocks, and `templates/blocks.html` renders them.
"""

import base64
import functools
import os
from collections.abc import Iterable

import jinja2
import pandas as pd

from ppl_models.files import write_atomically

# A block is a kind, such as "heading" or "list", and its content. The top of blocks.html lists the
# kinds. A block whose content is empty is not shown.
Block = tuple[str, object]


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("ppl_models")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)


def fragment(blocks: Iterable[Block]) -> str:
    """Render blocks as HTML for a notebook's output cell."""
    return _templates().get_template("blocks.html").render(blocks=list(blocks))


def write_page(path: str | os.PathLike[str], title: str, blocks: Iterable[Block]) -> None:
    """Write blocks as an HTML page that needs no other file, and runs no script."""
    page = _templates().get_template("page.html").render(title=title, blocks=list(blocks))
    write_atomically(path, page.encode(errors="xmlcharrefreplace"))


def table(frame: pd.DataFrame) -> Block:
    """A block that shows a table, with its index as the first column."""
    rows = [[_cell_text(value) for value in row] for row in frame.itertuples()]
    return "table", {"head": [frame.index.name or "", *frame.columns], "rows": rows}


def _cell_text(value: object) -> str:
    """A table's cell as it is shown. Floats get four digits, or are whole from 1,000 up."""
    if not isinstance(value, float):
        return str(value)
    if pd.isna(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def image(data: bytes, kind: str, description: str) -> Block:
    """A block that holds an image of a kind such as "png". The description is its alt text."""
    address = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return "image", {"address": address, "description": description}


def headed(text: str) -> list[Block]:
    """Blocks that show a repr: its first line as a title, and its other lines as a list."""
    title, *facts = (line.strip() for line in text.splitlines())
    return [("title", title), ("list", facts)]
