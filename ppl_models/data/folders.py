"""A folder that has a file for each document: plain text, or a record in JSON."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ppl_models.data.decoding import format_suffix, read_text
from ppl_models.data.headers import Layout, Parsed
from ppl_models.data.json_files import parse_json
from ppl_models.data.labels import spelling_key
from ppl_models.errors import InputError, Message, warn

# In a folder, the files with these suffixes are documents, and so are those with numeric ones.
_DOCUMENT_SUFFIXES = ("", ".txt", ".text", ".md", ".rst", ".eml")
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")


def read_folder(folder: Path, encoding: str | None, layout: Layout) -> Parsed:
    """Make a row of each document. Its id is its path, and its label is its top subfolder.

    The documents are the text files, unless more of the JSON files have a text. The others are
    likely to be a README, or facts about the documents.
    """
    paths = list(_files_under(folder, ancestors=frozenset()))
    text_files = [path for path in paths if path.is_file() and _is_text_file(path)]
    json_files = [path for path in paths if path.is_file() and format_suffix(path) == ".json"]
    are_json = len(json_files) > max(len(text_files), 1)
    if are_json and text_files:
        with_text = (path for path in json_files if _has_text_column(path, encoding, layout))
        are_json = len(list(itertools.islice(with_text, len(text_files) + 1))) > len(text_files)
    documents = json_files if are_json else text_files
    skipped = [path.relative_to(folder).as_posix() for path in sorted({*paths} - {*documents})]
    if not documents:
        advice = f" To read a table such as {skipped[0]}, name that file." if skipped else ""
        raise InputError(f"{folder} has no documents: there are no .txt files in it.{advice}")
    if skipped:
        kind = "JSON" if are_json else "plain text"
        warn(f"Files in {folder} skipped as not {kind}: {len(skipped):,}, such as {skipped[0]}.")

    records = []
    notes: set[str] = set()
    for path in documents:
        text, encoding_notes = read_text(path, encoding)
        notes.update(Message("some files are ", note) for note in encoding_notes)
        relative = path.relative_to(folder)
        name = relative.as_posix()
        label = relative.parts[0] if len(relative.parts) > 1 else None
        if are_json:
            records += _records_in(text, path, layout, name, label)
        else:
            records.append({"id": name, "text": text, "label": label})
    frame = pd.DataFrame(records, dtype=object)
    if are_json:
        _warn_of_files_without_text(frame, layout, folder)
        if len(records) > len(documents):
            warn(
                f"Some files in {folder} hold several texts, and each became a document: "
                f"{len(records):,} from {len(documents):,} files. If a list is the paragraphs of "
                "one document, join them into one text."
            )
    return frame, sorted(notes)


def _has_text_column(path: Path, encoding: str | None, layout: Layout) -> bool:
    try:
        frame, _ = parse_json(read_text(path, encoding)[0], path, layout)
    except InputError:
        return False
    return bool(_text_columns_of(frame, layout))


def _text_columns_of(frame: pd.DataFrame, layout: Layout) -> list[object]:
    keys = set(map(spelling_key, layout.text_columns))
    return [name for name in frame if spelling_key(name) in keys]


def _is_text_file(path: Path) -> bool:
    suffix = format_suffix(path)
    return suffix in _DOCUMENT_SUFFIXES or suffix[1:].isdigit()


def _records_in(text: str, path: Path, layout: Layout, name: str, label: str | None) -> list[dict]:
    """The records of a JSON file, each with the file's id and label unless it has its own."""
    frame, _ = parse_json(text, path, layout)
    own_columns = set(map(spelling_key, frame.columns))
    records = [dict(zip(frame.columns, row, strict=True)) for row in frame.to_numpy()] or [{}]
    for number, record in enumerate(records, start=1):
        if "id" not in own_columns:
            record["id"] = name if len(records) == 1 else f"{name}#{number}"
        if "label" not in own_columns and label is not None:
            record["label"] = label
    return records


def _warn_of_files_without_text(frame: pd.DataFrame, layout: Layout, folder: Path) -> None:
    """Warn if only some of the records have a text. If none has, the caller lists the columns."""
    has_text = frame[_text_columns_of(frame, layout)].notna().any(axis=1)
    if has_text.any() and not has_text.all():
        ids = next(frame[name] for name in frame if spelling_key(name) == "id")
        warn(
            f"Records in {folder} that have no {layout.text_columns[0]!r}, and were kept as empty "
            f"documents: {(~has_text).sum():,}, such as {ids[~has_text].iloc[0]}."
        )


def _files_under(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    """The files in a folder and its subfolders, by name, without hidden and system files."""
    if folder.resolve() in ancestors:  # This is a link back to a parent, which would never end.
        return
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name.startswith(".") or path.name.lower() in _SYSTEM_FILES:
            continue
        if path.is_dir():
            yield from _files_under(path, ancestors | {folder.resolve()})
        else:
            yield path
