"""Reading a file as a table whose cells are as they were typed.

To support another format, write a function from decoded text to a table and list it in `_PARSERS`.
"""

import codecs
import csv
import gzip
import io
import json
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from ppl_models.errors import InputError


def read_table(source: Any, encoding: str | None = None) -> pd.DataFrame:
    """The table in a file, with no cell converted: "NA" and "007" stay strings."""
    if isinstance(source, pd.DataFrame):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"source must be a path or a DataFrame, not {type(source).__name__}. "
            "For a list of texts use Corpus.from_texts."
        )
    path = Path(source).expanduser()
    try:
        with _open_text(path, encoding) as stream:
            parse = _PARSERS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
            if parse is None:
                raise InputError(
                    f"{path} is not in a known format. Its name must end in one of "
                    f"{', '.join(_PARSERS)}, with or without .gz."
                )
            return parse(stream, path)
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding, "
            'such as encoding="cp1252" or encoding="cp932".'
        ) from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or incomplete gzip file: {error}.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


@contextmanager
def _open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    with path.open("rb") as file:
        # By content, since browsers unpack downloads and leave the .gz in the name.
        binary: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        with binary, io.TextIOWrapper(binary, _codec(binary, encoding), newline="") as stream:
            yield stream


def _codec(binary: Any, encoding: str | None) -> str:
    if encoding is None:
        is_utf16 = binary.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        return "utf-16" if is_utf16 else "utf-8-sig"
    try:
        "".encode(encoding)
        name = codecs.lookup(encoding).name
    except (LookupError, TypeError) as error:
        raise InputError(f'encoding={encoding!r} is not known. Try "utf-8".') from error
    return "utf-8-sig" if name == "utf-8" else name


def _parse_json_lines(stream: TextIO, path: Path) -> pd.DataFrame:
    records = []
    for number, line in enumerate(stream, start=1):
        if line.isspace():
            continue
        try:
            record = json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {number} is not valid JSON: {error.msg}.") from error
        if not isinstance(record, dict):
            raise InputError(f'{path}, line {number} must be an object such as {{"text": "..."}}.')
        records.append(record)
    return pd.DataFrame(records, dtype=object)


def _parse_delimited(stream: TextIO, path: Path) -> pd.DataFrame:
    first_line = next((line for line in stream if not line.isspace()), "")
    delimiter = max(",;\t", key=re.sub(r'"[^"]*"', "", first_line).count)
    if path.name.lower().removesuffix(".gz").endswith(".tsv"):
        delimiter = "\t"
    stream.seek(0)
    header: list[str] = []
    rows = []
    for line, cells in _filled_rows(stream, path, delimiter):
        if not header:
            header = cells
        elif any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells but the header has {len(header)} "
                f"({header}). Put quotes around cells that contain {delimiter!r}."
            )
        else:
            rows.append(cells[: len(header)] + [""] * (len(header) - len(cells)))
    names = [name if name.strip() else f"column {i + 1}" for i, name in enumerate(header)]
    for name, times in Counter(names).items():
        if times > 1:
            raise InputError(f"{path} has {times} columns named {name!r}. Rename all but one.")
    return pd.DataFrame(rows, columns=names, dtype=object)


def _filled_rows(stream: TextIO, path: Path, delimiter: str) -> list[tuple[int, list[str]]]:
    """The rows that are not blank, each with the line that it starts on."""
    # Strict, or one stray quote would swallow the rest of the file into a single cell.
    reader = csv.reader(stream, delimiter=delimiter, strict=True)
    rows, line = [], 1
    usual_limit = csv.field_size_limit(2**31 - 1)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line} has unbalanced quotes ({error}). Put quotes around the whole "
            "cell, and double each quote inside it."
        ) from error
    finally:
        csv.field_size_limit(usual_limit)
    return rows


_PARSERS: dict[str, Callable[[TextIO, Path], pd.DataFrame]] = {
    ".csv": _parse_delimited,
    ".tsv": _parse_delimited,
    ".jsonl": _parse_json_lines,
    ".ndjson": _parse_json_lines,
}
