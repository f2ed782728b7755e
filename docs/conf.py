"""Sphinx's settings.

The source folder is the whole repository, so that the same links work both on the site and where
the repository is browsed.
"""

import re
import shutil
from pathlib import Path

from sphinx.application import Sphinx

project = html_title = "ppl-models"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "docs/**", "notebooks/*"]
html_theme = "furo"
html_show_copyright = False
html_static_path = html_css_files = ["site.css"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # The notebooks hold their figures, and the tests run them.
nb_render_markdown_format = "myst"  # so that derived conditionals are typeset

default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_default_options = {"exclude-members": "set_score_request"}  # scikit-learn adds it.
napoleon_use_ivar = True

# These tables of contents build the sidebar. They are added here to keep the README plain.
SIDEBAR = {
    "Manual": [
        "docs/install",
        "docs/topics",
        "docs/effects",
        "docs/classifier",
        "docs/comparing",
        "docs/your-own-story",
        "docs/agreement",
        "docs/other-tools",
    ],
    "Course": ["notebooks/README", "notebooks/[0-9]*"],
    "Models": [
        "docs/models/lda",
        "docs/models/ctm",
        "docs/models/nctm",
        "docs/models/mixture",
        "docs/models/subtopic",
        "docs/gallery",
    ],
    "Look up": [
        "docs/README",
        "docs/glossary",
        "docs/input",
        "docs/priors",
        "docs/commands",
        "docs/saved-fits",
        "docs/arviz-numpyro",
        "docs/extending",
        "docs/api",
        "docs/reference",
    ],
    "How it works": ["docs/methods/*", "docs/results", "docs/performance", "docs/architecture"],
}


def add_contents(app: Sphinx, page: str, source: list[str]) -> None:
    """Append the sidebar's tables of contents to the main README."""
    if page == root_doc:
        for caption, pages in SIDEBAR.items():
            lines = ["```{toctree}", ":hidden:", ":glob:", f":caption: {caption}", *pages, "```"]
            source[0] += "\n" + "\n".join(lines) + "\n"


def mark_equations_as_literal(
    app: Sphinx, kind: str, name: str, documented: object, options: object, lines: list[str]
) -> None:
    """Put reST's "::" before the equations in a model's docstring, so that they keep their lines.

    The equations are an indented block whose first line has a " ~ ". The docstrings cannot hold
    the marker themselves, because `model.story()` shows their text as it is.
    """
    before_equations = r"\n\n(?=    \S.* ~ )"
    marked = re.sub(before_equations, "\n\n::\n\n", "\n".join(lines))
    lines[:] = marked.split("\n")


def copy_front_page(app: Sphinx, error: Exception | None) -> None:
    """After a successful build, copy the README's page to index.html."""
    if error is None:
        site = Path(app.outdir)
        shutil.copy(site / f"{root_doc}.html", site / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_contents)
    app.connect("autodoc-process-docstring", mark_equations_as_literal)
    app.connect("build-finished", copy_front_page)
