"""A folder of text files, whose subfolders are labels."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ppl_models.data.decoding import format_suffix, read_text
from ppl_models.errors import InputError, Message, warn

_TEXT_SUFFIXES = ("", ".txt", ".text", ".md", ".rst", ".eml")
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")


def read_folder(folder: Path, encoding: str | None) -> tuple[pd.DataFrame, list[str]]:
    """One row for each file. Its id is its path within the folder."""
    records, skipped = [], []
    notes: set[str] = set()
    for path in _files(folder, frozenset()):
        within = path.relative_to(folder)
        suffix = format_suffix(path)
        if path.is_file() and (suffix in _TEXT_SUFFIXES or suffix[1:].isdigit()):
            text, guessed = read_text(path, encoding)
            notes.update(Message("some files are ", note) for note in guessed)
            label = within.parts[0] if len(within.parts) > 1 else None
            records.append({"id": within.as_posix(), "text": text, "label": label})
        else:
            skipped.append(within.as_posix())
    if not records:
        advice = f" To read a table such as {skipped[0]}, name that file." if skipped else ""
        raise InputError(f"{folder} has no documents: there are no .txt files in it.{advice}")
    if skipped:
        warn(
            f"Files in {folder} skipped as not plain text: {len(skipped):,}, such as {skipped[0]}."
        )
    return pd.DataFrame(records, dtype=object), sorted(notes)


def _files(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    if folder.resolve() in above:  # a link back to a parent
        return
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name.startswith(".") or path.name.lower() in _SYSTEM_FILES:
            continue
        if path.is_dir():
            yield from _files(path, above | {folder.resolve()})
        else:
            yield path
