"""From a file to its text: unpacking, and telling the encoding."""

import codecs
import gzip
import re
import zlib
from pathlib import Path

from ppl_models.errors import InputError

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # first, since it begins with UTF-16's mark
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_SAMPLE = 1_000_000  # characters that a guess looks at
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_KANA = re.compile(r"[ぁ-ヺ]")
_FULL_WIDTH = re.compile(r"[\u3000-\u30ff\u4e00-\u9fff\uff01-\uff5e]")
_FREE_KANJI = re.compile(r"(?<![A-Za-z])[\u4e00-\u9fff](?![A-Za-z])")


def read_bytes(path: Path) -> bytes:
    try:
        data = path.read_bytes()
        # By content, since browsers unpack downloads and leave the .gz in the name.
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or incomplete gzip file: {error}.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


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
    marked = next((name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark)), None)
    named = None if encoding is None else _known(encoding)
    codec = marked or named or _unmarked_utf16(data)
    try:
        return data.decode(codec or "utf-8"), []
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        if codec is not None:
            raise InputError(
                f"{path}, line {line} is not {codec} text. Save the file as UTF-8, or name its "
                "encoding with encoding=."
            ) from error
    guess = _legacy_encoding(data, f"{path}, line {line}")
    return data.decode(guess), [f"not UTF-8, so read as {guess} (to choose, use encoding=)"]


def _known(encoding: str) -> str:
    try:
        "".encode(encoding)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f'encoding={encoding!r} is not known. Try "utf-8".') from error
    # What Windows calls Shift JIS has more characters, such as ①.
    return "cp932" if codecs.lookup(encoding).name == "shift_jis" else encoding


def _unmarked_utf16(data: bytes) -> str | None:
    """In UTF-16 each ASCII character has a zero byte, always on the same side."""
    head = data[:4000]
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) <= max(4 * min(even, odd), len(head) / 50, 2):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _legacy_encoding(data: bytes, where: str) -> str:
    """cp932 or cp1252, if the bytes make sense in just one of them.

    Both accept nearly any bytes, so the test is whether the result looks like writing.
    """
    as_utf8 = data.decode("utf-8", "replace")
    damaged = as_utf8.count("\ufffd")
    if len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) - damaged >= 2 * damaged:
        raise InputError(f"{where} is damaged or in another encoding than the UTF-8 around it.")
    japanese, western = _sample(data, "cp932"), _sample(data, "cp1252")
    if _looks_japanese(japanese):
        if _KANA.search(japanese) or not _looks_western(western):
            return "cp932"
    elif _looks_western(western):
        return "cp1252"
    raise InputError(
        f"{where} is not UTF-8, and the file's encoding is unclear. Save it as UTF-8, or name the "
        'encoding, such as encoding="cp1252" (Western) or encoding="cp932" (Japanese).'
    )


def _sample(data: bytes, codec: str) -> str:
    """Text from the first character outside ASCII on, or nothing if the codec does not fit."""
    try:
        text = data.decode(codec)
    except UnicodeDecodeError:
        return ""
    first = _NOT_ASCII.search(text)
    return text[max(first.start() - 1, 0) :][:_SAMPLE] if first else ""


def _looks_japanese(text: str) -> bool:
    # Western text read as cp932 has kanji inside Latin words: "it’s" becomes "it痴".
    # Other alphabets come out mostly as half-width katakana.
    foreign = sum(map(len, _NOT_ASCII.findall(text)))
    convincing = len(_KANA.findall(text)) + len(_FREE_KANJI.findall(text))
    return len(_FULL_WIDTH.findall(text)) > 0.6 * foreign and convincing > 0.3 * foreign


def _looks_western(text: str) -> bool:
    """Accents and curly quotes come in ones and twos; other scripts come in long runs."""
    runs = [len(run) for run in _NOT_ASCII.findall(text)]
    return sum(run for run in runs if run <= 3) > 0.8 * sum(runs)
