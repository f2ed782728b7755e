"""Reading a file of keywords: a JSON object, or a topic and its words on each line or row."""

import csv
import io
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from ppl_models.data.decoding import format_suffix, read_text
from ppl_models.data.labels import spelling_key
from ppl_models.data.tables import read_table, without_code_fence
from ppl_models.data.validation import is_missing
from ppl_models.errors import InputError, warn

Row = list[str]

_HOW_TO_WRITE = "Put a topic and its words on each line, as in: baking: flour, oven"

# The names that a header row may give its columns.
_TOPIC_HEADING = re.compile(r"(topic|theme|label|category|class)s?([ _]name)?|name")
_WORDS_HEADING = re.compile(r"(key[ _]?|seed[ _]?)?(word|term|seed)s?[ _]?\d*")

# What may follow a topic's name, and what may stand between words within a cell.
_AFTER_NAME = re.compile(r"[\t,;:|：]")
_BETWEEN_WORDS = re.compile(r"[\t\r\n,;|、，；]")
_QUOTED = re.compile(r'"[^"]*"')
# A space must follow the mark, since "#metoo" may be the name of a topic.
_COMMENT_LINE = re.compile(r"\s*#+\s")
# Excel names a file's separator in a first line such as "sep=;".
_SEPARATOR_LINE = re.compile(r'"?sep=."?[\t,;]*\s*', re.IGNORECASE)


def read_keywords(file: str, has_phrases: bool = False) -> dict[str, Any]:
    """Each topic's words, by its name, in the order of the file.

    If nothing else in the file separates two words of a topic, spaces do. But if the corpus
    `has_phrases`, "machine learning" is always one keyword.
    """
    path = Path(file).expanduser()
    if format_suffix(path) in (".xlsx", ".xlsm"):
        frame = read_table(path, header=False).frame
        rows = [["" if is_missing(cell) else str(cell) for cell in row] for row in frame.to_numpy()]
    else:
        try:
            text, _ = read_text(path, encoding=None)
        except OSError as error:
            raise InputError(f"Cannot read {file}: {error.strerror}.") from error
        text = without_code_fence(text)
        if format_suffix(path) == ".json" or text.lstrip().startswith("{"):
            return _from_json(text, file)
        rows = _rows_of(text, file)

    rows = [[cell.strip() for cell in row] for row in rows if "".join(row).strip()]
    entries = [_name_and_words(row, file) for row in _below_header(rows, file)]
    if not entries:
        raise InputError(f"{file} has no keywords. {_HOW_TO_WRITE}")
    spaces_separate = not has_phrases and all(len(words) == 1 for _, words in entries)

    # A topic may have several rows, such as one for each of its words.
    names: dict[str, str] = {}
    keywords: dict[str, list[str]] = {}
    for name, words in entries:
        first_spelling = names.setdefault(spelling_key(name), name)
        keywords.setdefault(first_spelling, []).extend(
            words[0].split() if spaces_separate else words
        )
    return keywords


def _from_json(text: str, file: str) -> dict[str, Any]:
    """The object in a JSON file. The model checks what it holds."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for name, times in Counter(name for name, _ in pairs).items():
            if times > 1:  # JSON's own rule would drop all but the last without a word.
                raise InputError(f"{file} lists {name!r} {times} times. List it once.")
        return dict(pairs)

    try:
        keywords = json.loads(text, object_pairs_hook=without_repeats)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}.") from error
    if not isinstance(keywords, dict) or not keywords:
        raise InputError(
            f"{file} must hold an object from topics to their words, such as "
            '{"baking": ["flour", "oven"]}.'
        )
    return keywords


def _rows_of(text: str, file: str) -> list[Row]:
    """The cells of each line, which are split at the mark that most often follows a name."""
    lines = [
        line
        for line in io.StringIO(text, newline=None)
        if not _COMMENT_LINE.match(line) and not _SEPARATOR_LINE.fullmatch(line)
    ]
    unquoted_lines = _QUOTED.sub("", "".join(lines)).splitlines()
    first_marks = Counter(found[0] for found in map(_AFTER_NAME.search, unquoted_lines) if found)
    if not first_marks:
        return [line.split(maxsplit=1) for line in lines]
    separator = first_marks.most_common(1)[0][0]
    if separator in ":：":
        return [line.split(separator, maxsplit=1) for line in lines]
    try:
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{file} cannot be read as a table: {error}. {_HOW_TO_WRITE}") from error


def _below_header(rows: list[Row], file: str) -> list[Row]:
    """The rows of keywords, each with its topic first. A header, if there is one, says which."""
    for number, row in enumerate(rows):
        headings = [spelling_key(cell) for cell in row]
        of_topic = [i for i, name in enumerate(headings) if _TOPIC_HEADING.fullmatch(name)]
        of_words = [i for i, name in enumerate(headings) if _WORDS_HEADING.fullmatch(name)]
        if not of_topic or not of_words:
            continue
        # Further down, such a row is a topic like any other, unless only titles are above it.
        if any(sum(map(bool, above)) > 1 for above in rows[:number]):
            break
        if number:
            warn(f"{file}: the rows above the header were skipped, from {''.join(rows[0])!r} on.")
        unread = [
            i for i, name in enumerate(headings) if name and i not in [of_topic[0], *of_words]
        ]
        if unread:
            warn(f"{file}: the columns {[row[i] for i in unread]} were not read as keywords.")
        return [
            _topic_first(below, of_topic[0], of_words[0], unread) for below in rows[number + 1 :]
        ]
    return _without_empty_first_columns(rows)


def _topic_first(row: Row, topic: int, first_words: int, unread: list[int]) -> Row:
    """A row's topic, and then its cells of words. Those may run on past the header's end."""
    name = row[topic] if topic < len(row) else ""
    words = [cell for i, cell in enumerate(row) if i >= first_words and i not in [topic, *unread]]
    return [name, *words]


def _without_empty_first_columns(rows: list[Row]) -> list[Row]:
    first_filled = min((next(i for i, cell in enumerate(row) if cell) for row in rows), default=0)
    return [row[first_filled:] for row in rows]


def _name_and_words(row: Row, file: str) -> tuple[str, list[str]]:
    name, *cells = row
    # Brackets and quotes are those of a list, as Python or YAML writes one.
    pieces = [
        piece.strip().strip("[]\"'“”").strip() for piece in _BETWEEN_WORDS.split(",".join(cells))
    ]
    words = [piece for piece in pieces if piece]
    if not name:
        raise InputError(f"{file} has the words {words!r:.60} without a topic. {_HOW_TO_WRITE}")
    if not words:
        raise InputError(f"{file} has no words for {name!r:.60}. {_HOW_TO_WRITE}")
    return name.strip('"'), words
