"""Rewrite what the docs take from the code: `python docs/refresh.py [api] [examples] [notebooks]`.

Set PPL_MODELS_DATA first, so that the notebooks' stored outputs are of real text.
"""

import functools
import inspect
import pkgutil
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]

# A block of Python, and the block that shows what it prints, if the page has one.
EXAMPLE = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(\n<!-- output -->\n```text\n(?P<output>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)
# A heading of reference.rst, or one of its entries.
REFERENCE_LINE = re.compile(
    r"^(?P<heading>.+)\n-+$|^\.\. auto\w+:: (?P<path>\S+)(?P<members>\n +:members:)?", re.MULTILINE
)
INDEX_OPENING = """\
# API index

<!-- `make refresh` writes this page from the docstrings and reference.rst. Edit those. -->

Here is every public name, with the first sentence of its docstring. For its parameters, defaults
and result, use `help(name)`, Shift-Tab in a notebook, or the [reference](reference.rst) of the
built site. The classes of results, such as `Fit`, are returned to you. Import the other names from
`ppl_models`. A method is listed under the class that defines it, and its subclasses have it too.
"""


def index_row(name: str, thing: object) -> str:
    """A row of the API index. A property has its docstring where a method does."""
    summary = " ".join((inspect.getdoc(thing) or "").partition("\n\n")[0].split())
    return f"| `{name}` | {summary.replace('``', '`').replace('|', '&#124;')} |"


def own_members(cls: type) -> list[str]:
    """The public methods and properties that a class documents itself."""
    kinds = (property, functools.cached_property, classmethod)
    return [
        name
        for name, member in vars(cls).items()
        if inspect.isfunction(member) or isinstance(member, kinds)
        if member.__doc__ and not name.startswith("_")
    ]


def api_index() -> str:
    """The text of api.md, which lists what reference.rst does, in the same order."""
    lines = []
    for entry in REFERENCE_LINE.finditer((DOCS / "reference.rst").read_text("utf-8")):
        if entry["heading"]:
            lines += ["", f"## {entry['heading']}", "", "| Name | Summary |", "|---|---|"]
            continue
        thing = pkgutil.resolve_name(entry["path"])
        module, _, name = entry["path"].rpartition(".")
        name = f"datasets.{name}" if module.endswith("datasets") else name
        lines.append(index_row(name, thing))
        for member in own_members(thing) if entry["members"] else ():
            lines.append(index_row(f"{name}.{member}", getattr(thing, member)))
    return INDEX_OPENING + "\n".join(lines) + "\n"


def refresh_api() -> None:
    (DOCS / "api.md").write_text(api_index(), "utf-8")


def with_new_output(page_text: str, example: re.Match[str]) -> str:
    """Run an example that shows its output, and keep any picture of it that the page shows."""
    if example["output"] is None:
        return example[0]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", example["code"]]
        printed = subprocess.check_output(command, cwd=folder, text=True)
        for picture in Path(folder).glob("*.png"):
            if f"figures/{picture.name})" in page_text:
                shutil.copy(picture, DOCS / "figures")
    output = "".join(f"{line.rstrip()}\n" for line in printed.splitlines())
    return f"```python\n{example['code']}```\n\n<!-- output -->\n```text\n{output}```\n"


def refresh_examples() -> None:
    for page in PAGES:
        text = page.read_text("utf-8")
        page.write_text(EXAMPLE.sub(functools.partial(with_new_output, text), text), "utf-8")


def refresh_notebooks() -> None:
    for path in sorted((ROOT / "notebooks").glob("*.ipynb")):
        notebook = nbformat.read(path, as_version=4)
        with tempfile.TemporaryDirectory() as folder:
            NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute(cwd=folder)
        nbformat.write(notebook, path)


if __name__ == "__main__":
    jobs = {"api": refresh_api, "examples": refresh_examples, "notebooks": refresh_notebooks}
    if not set(sys.argv[1:]) <= set(jobs):
        sys.exit(__doc__)
    for job in sys.argv[1:] or jobs:
        jobs[job]()
