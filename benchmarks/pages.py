"""What the benchmark commands share: the data folder, and writing their sections into the docs.

A benchmark writes only tables and pictures. The sentences around them belong to the page.
"""

import argparse
import gzip
import importlib
import json
import os
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

DOCS = Path(__file__).resolve().parents[1] / "docs"
FIGURES = DOCS / "figures"

Sections = str | dict[str, str]  # The text of one section, or that of several by their names.


def rows(folder: Path, corpus: str) -> list[dict[str, Any]]:
    """The records of one of the corpora."""
    with gzip.open(folder / f"{corpus}.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def markdown(table: pd.DataFrame, form: str = ".1f") -> str:
    """A table with its index. Floats take `form`, and missing values are left blank."""

    def cell(value: Any) -> str:
        return "" if pd.isna(value) else format(value, form if isinstance(value, float) else "")

    lines = [[table.index.name or "", *map(str, table.columns)]]
    lines += [["---", *["---:"] * table.shape[1]]]
    lines += [[str(name), *map(cell, row)] for name, *row in table.itertuples()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def table_of(rows: dict[Any, dict[str, Any]], heading: str, form: str = ".1f") -> str:
    """A table from the cells of each row. `heading` stands above the rows' names."""
    return markdown(pd.DataFrame(rows.values(), pd.Index(rows, name=heading)), form)


def write_section(page: Path, name: str, text: str) -> None:
    """Replace what stands between the section's two markers; a new section goes at the end."""
    first, last = f"<!-- {name} -->", f"<!-- end of {name} -->"
    section, old = f"{first}\n{text.strip()}\n{last}", page.read_text(encoding="utf-8")
    new, found = re.subn(f"{first}.*?{last}", lambda _: section, old, flags=re.DOTALL)
    page.write_text(new if found else f"{old}\n{section}\n", encoding="utf-8")


def main(package: str, sections: Sequence[str], page: str, on_request: Sequence[str] = ()) -> None:
    """Run the chosen modules of a package, and write each one's section of the page."""

    def run(folder: Path, name: str) -> Sections:
        return importlib.import_module(f"{package}.{name}").run(folder)

    rewrite(page, sections, run, on_request)


def rewrite(
    page: str,
    sections: Sequence[str],
    run: Callable[[Path, str], Sections],
    on_request: Sequence[str] = (),
) -> None:
    """Write the sections that the command line chooses. `run` takes the data folder and a name."""
    parser = argparse.ArgumentParser(description=f"Measure the figures of docs/{page}.")
    parser.add_argument("folder", nargs="?", default=os.environ.get("PPL_MODELS_DATA"))
    parser.add_argument("--only", nargs="+", choices=[*sections, *on_request], default=sections)
    args = parser.parse_args()
    if args.folder is None or not Path(args.folder).is_dir():
        parser.error("give the folder of the corpora, or set PPL_MODELS_DATA")
    for name in args.only:
        began = time.perf_counter()
        found = run(Path(args.folder), name)
        for section, text in (found if isinstance(found, dict) else {name: found}).items():
            write_section(DOCS / page, section, text)
            print(text, end="\n\n")
        print(f"[{name}: {time.perf_counter() - began:,.0f} s]\n", flush=True)
