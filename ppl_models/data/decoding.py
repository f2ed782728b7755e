"""From a file to its text: unpacking it, and detecting its encoding."""

import codecs
import gzip
import io
import re
import zlib
from pathlib import Path

import chardet

from ppl_models import limits
from ppl_models.errors import Argument, InputError, Message

_UNICODE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Windows saves Western and Japanese text in the first two, and Japanese mail is in the others.
_LEGACY_ENCODINGS = ("cp1252", "cp932", "iso2022_jp_2", "iso2022_jp_ext")
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)

_GZIP_SIGNATURE = b"\x1f\x8b"
# The first bytes of a zip archive (such as .xlsx), an older Office file, a PDF and Parquet.
_BINARY_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-", b"PAR1\x15")
# This much of a gzip file is unpacked into memory before its whole size is known.
_FIRST_READ_BYTES = 2**26

# In cp932 the second byte of a character may be in the range of ASCII, from 0x40 up.
_NON_ASCII_RUN = re.compile(rb"[\x80-\xff][\x40-\xff]*")
_ENCODING_OPTION = Argument("encoding=")


def format_suffix(path: Path) -> str:
    """The suffix that names a file's format, in lower case: ".csv" for "posts.CSV.gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path) -> bytes:
    """A file's bytes, unpacked if it is gzipped.

    The content decides that, since a browser may unpack a download and leave ".gz" in its name.
    """
    data = path.read_bytes()
    if not data.startswith(_GZIP_SIGNATURE):
        return data
    try:
        return _unpack(data, path)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or incomplete gzip file: {error}.") from error


def _unpack(packed: bytes, path: Path) -> bytes:
    """Unpack gzipped bytes, unless the result would be over the limit."""
    with gzip.open(io.BytesIO(packed)) as file:
        beginning = file.read(_FIRST_READ_BYTES)
        past_limit = limits.max_unpacked_bytes(len(packed)) + 1
        # Seeking stops at the end of the file, so it measures the size without keeping the bytes.
        size = file.seek(max(past_limit, len(beginning)))
    limits.require_unpacked(path, len(packed), size)
    return beginning if size == len(beginning) else gzip.decompress(packed)


def read_text(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    """A file's text, with a note if its encoding had to be guessed.

    A byte-order mark overrides the given encoding.
    """
    data = read_bytes(path)
    if data.startswith(_BINARY_SIGNATURES):
        raise InputError(
            f"{path} is not a text file. If it is a workbook or Parquet, end its name in .xlsx or "
            ".parquet; otherwise save it as CSV."
        )
    given = None if encoding is None else _checked_encoding(encoding)
    codec = given if given and not data.startswith(_BYTE_ORDER_MARKS) else _detect_encoding(data)
    try:
        text = data.decode(codec)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line} is damaged or is not {codec} text. "
            "Save it as UTF-8, or name its encoding with ",
            _ENCODING_OPTION,
            ".",
        ) from error
    if not given and not codec.startswith(("ascii", "utf")):
        note = Message(f"not UTF-8, so read as {codec} (to choose, use ", _ENCODING_OPTION, ")")
        return text, [note]
    return text, []


def _checked_encoding(encoding: str) -> str:
    """The codec to use for the option `encoding`, which must name a known text encoding."""
    try:
        "".encode(encoding)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            Argument(f"encoding={encoding!r}"), ' is not known. Try "utf-8".'
        ) from error
    # What Windows calls Shift JIS is cp932, which has more characters, such as ①.
    return "cp932" if codecs.lookup(encoding).name == "shift_jis" else encoding


def _detect_encoding(data: bytes) -> str:
    """The encoding of some bytes. If none fits it is UTF-8, whose decoder finds the bad line."""
    codec = chardet.detect(
        _evidence_of_encoding(data),
        max_bytes=len(data) + 1,
        include_encodings=_UNICODE_ENCODINGS + _LEGACY_ENCODINGS,
        no_match_encoding=None,
    )["encoding"]
    name = codecs.lookup(codec or "utf-8").name
    if name == "cp1252" and not _looks_western(data):
        return "utf-8"
    return name


def _evidence_of_encoding(data: bytes) -> bytes:
    """The parts of a file that tell one encoding from another.

    These are the runs of bytes that are not ASCII. Each is given once, because a few Japanese
    labels that are repeated on every row would look like accents. Zero bytes are the sign of
    UTF-16, and escapes in ASCII that of Japanese mail, so a file that has either is given whole.
    """
    if b"\0" in data or (b"\x1b" in data and data.isascii()):
        return data
    runs = [] if data.isascii() else _NON_ASCII_RUN.findall(data)
    return b" ".join([*dict.fromkeys(runs), b"\n"])


def _looks_western(data: bytes) -> bool:
    """Whether most of the bytes that are not ASCII look like accents and curly quotes.

    Those come in short runs that are not valid UTF-8. The test is needed because chardet offers
    Windows-1252 for nearly any bytes, Cyrillic and damaged UTF-8 among them.
    """
    runs = re.findall(rb"[\x80-\xff]+", data)
    accents = [run for run in runs if len(run) <= 3 and not run.decode("utf-8", "ignore")]
    return sum(map(len, accents)) > 0.8 * sum(map(len, runs))
