"""From a file to its text: unpacking, and telling the encoding."""

import codecs
import gzip
import io
import re
import zlib
from pathlib import Path

import chardet

from ppl_models import limits
from ppl_models.errors import Argument, InputError, Message

_LEGACY = ("cp1252", "cp932")
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_AT_ONCE = 2**26  # bytes that are unpacked before the size is known
_NOT_ASCII = re.compile(rb"[\x80-\xff][\x40-\xff]*")
_OPTION = Argument("encoding=")


def read_bytes(path: Path) -> bytes:
    try:
        data = path.read_bytes()
        if not data.startswith(b"\x1f\x8b"):  # browsers unpack downloads, and leave the name
            return data
        with gzip.open(io.BytesIO(data)) as file:
            unpacked = file.read(_AT_ONCE)
            size = file.seek(
                max(limits.max_unpacked_bytes(len(data)) + 1, len(unpacked))
            )  # keeps none
        limits.require_unpacked(path, len(data), size)
        return unpacked if size == len(unpacked) else gzip.decompress(data)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or incomplete gzip file: {error}.") from error


def format_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    """A file's text, with a note if its encoding had to be guessed."""
    data = read_bytes(path)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-", b"PAR1\x15")):
        raise InputError(
            f"{path} is not a text file. If it is a workbook or Parquet, end its name in .xlsx or "
            ".parquet; otherwise save it as CSV."
        )
    named = None if encoding is None else _known(encoding)
    codec = named if named and not data.startswith(_BYTE_ORDER_MARKS) else _detected(data)
    try:
        text = data.decode(codec)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        problem = f"{path}, line {line} is damaged or is not {codec} text"
        raise InputError(
            f"{problem}. Save it as UTF-8, or name its encoding with ", _OPTION, "."
        ) from error
    note = Message(f"not UTF-8, so read as {codec} (to choose, use ", _OPTION, ")")
    return text, [note] if codec in _LEGACY and not named else []


def _known(encoding: str) -> str:
    try:
        "".encode(encoding)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            Argument(f"encoding={encoding!r}"), ' is not known. Try "utf-8".'
        ) from error
    # What Windows calls Shift JIS has more characters, such as ①.
    return "cp932" if codecs.lookup(encoding).name == "shift_jis" else encoding


def _detected(data: bytes) -> str:
    """The file's encoding. If none fits, UTF-8, whose decoder then finds the line at fault."""
    # Only what is not ASCII tells, and repeats of a few Japanese labels would look like accents.
    stretches = dict.fromkeys(() if data.isascii() else _NOT_ASCII.findall(data))
    telling = data if b"\0" in data else b" ".join([*stretches, b"\n"])  # zeros tell UTF-16
    codec = chardet.detect(
        telling,
        max_bytes=len(data) + 1,
        include_encodings=_UNICODE + _LEGACY,
        no_match_encoding=None,
    )["encoding"]
    name = codecs.lookup(codec or "utf-8").name
    return "utf-8" if name == "cp1252" and not _looks_western(data) else name


def _looks_western(data: bytes) -> bool:
    """chardet offers Windows-1252 for nearly any bytes, Cyrillic and damaged UTF-8 among them.

    True accents and curly quotes come in ones and twos, and are not valid UTF-8.
    """
    runs = re.findall(rb"[\x80-\xff]+", data)
    accents = [run for run in runs if len(run) <= 3 and not run.decode("utf-8", "ignore")]
    return sum(map(len, accents)) > 0.8 * sum(map(len, runs))
