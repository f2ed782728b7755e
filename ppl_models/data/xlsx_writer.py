"""A streaming writer of plain .xlsx workbooks: sheets of numbers, dates and text.

A workbook is a zip archive of XML files, and the few that plain tables need are written here
directly. The general libraries take several times as long over millions of cells, and they do not
escape all text in a way that reads back as it was. Rows are compressed as they arrive, so only the
compressed archive and the distinct strings are held in memory.
"""

import datetime
import html
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

# Excel's limits. It is for the caller to stay within them.
MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767

# The fastest of zlib's levels. The default one makes the file only a little smaller.
COMPRESSION_LEVEL = 1

# Upper bounds on the size of the XML, from which we know in advance whether a file in the archive
# could pass 2 GB. Only then does it get zip64 headers, which some spreadsheet programs refuse.
MAX_BYTES_PER_CELL = 100
MAX_BYTES_PER_CHARACTER = len("_x0000_")

Cell = float | str | bool | datetime.date | None


class Sheet(NamedTuple):
    """A sheet whose first row is a header. Its rows are read once, as they are written."""

    name: str
    n_rows: int  # including the header
    n_columns: int
    rows: Iterable[Sequence[Cell]]


_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
# These name the XML vocabularies. Nothing is ever fetched from them.
_SPREADSHEET = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
_RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

# A date is stored as a number, and only its style says that it is a date. These are positions in
# the list `cellXfs` below.
_DATE_STYLE = 1
_DATETIME_STYLE = 2
_STYLES = f"""<styleSheet xmlns="{_SPREADSHEET}">
<numFmts count="2">
  <numFmt numFmtId="164" formatCode="yyyy-mm-dd"/>
  <numFmt numFmtId="165" formatCode="yyyy-mm-dd h:mm:ss"/>
</numFmts>
<fonts count="1"><font><sz val="11"/><name val="Calibri"/><family val="2"/></font></fonts>
<fills count="2">
  <fill><patternFill patternType="none"/></fill>
  <fill><patternFill patternType="gray125"/></fill>
</fills>
<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>
<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>
<cellXfs count="3">
  <xf numFmtId="0" fontId="0" fillId="0" borderId="0" xfId="0"/>
  <xf numFmtId="164" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>
  <xf numFmtId="165" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>
</cellXfs>
<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>
</styleSheet>"""

_FROZEN_HEADER = """<sheetViews><sheetView workbookViewId="0">
<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>
<selection pane="bottomLeft" activeCell="A1" sqref="A1"/>
</sheetView></sheetViews>"""

# A workbook spells a character that XML forbids as `_xHHHH_`, with its code in hexadecimal. So an
# underscore that could be taken for the start of such a code must be spelled that way too. The
# pattern does not ask for the closing underscore, which the next character's code might supply.
_NEEDS_A_CODE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
# Half of a surrogate pair is no character, and so it cannot be stored in any way.
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def workbook(sheets: Sequence[Sheet]) -> memoryview:
    """The bytes of an .xlsx file. A string is always stored as text, and never as a formula."""
    stream = io.BytesIO()
    # Cells refer by number to one list of the distinct strings, which grows as sheets are written.
    string_numbers: dict[str, int] = {}
    with zipfile.ZipFile(
        stream, "w", zipfile.ZIP_DEFLATED, compresslevel=COMPRESSION_LEVEL
    ) as archive:
        for path, xml in _outline([sheet.name for sheet in sheets]).items():
            _add_file(archive, path, [xml])
        for number, sheet in enumerate(sheets, start=1):
            max_bytes = sheet.n_rows * sheet.n_columns * MAX_BYTES_PER_CELL
            pieces = _sheet_xml(sheet, string_numbers)
            _add_file(archive, f"xl/worksheets/sheet{number}.xml", pieces, max_bytes)
        max_bytes = sum(
            MAX_BYTES_PER_CELL + MAX_BYTES_PER_CHARACTER * len(text) for text in string_numbers
        )
        _add_file(archive, "xl/sharedStrings.xml", _strings_xml(string_numbers), max_bytes)
    return stream.getbuffer()


def _add_file(
    archive: zipfile.ZipFile, path: str, pieces: Iterable[str], max_bytes: int = 0
) -> None:
    """Compress an XML file into the archive, a piece at a time."""
    with archive.open(path, "w", force_zip64=max_bytes > zipfile.ZIP64_LIMIT) as file:
        file.write(_DECLARATION.encode())
        for piece in pieces:
            file.write(piece.encode())


def _outline(sheet_names: Sequence[str]) -> dict[str, str]:
    """The small files that hold the styles and say what else is in the archive, by their paths."""
    # The sheets come first, so that the workbook refers to sheet n as "rId<n>".
    parts = [("worksheet", f"worksheets/sheet{n}.xml") for n in range(1, len(sheet_names) + 1)]
    parts += [("styles", "styles.xml"), ("sharedStrings", "sharedStrings.xml")]
    content_types = "".join(
        f'<Override PartName="/xl/{path}" '
        f'ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.{kind}+xml"/>'
        for kind, path in [("sheet.main", "workbook.xml"), *parts]
    )
    sheets = "".join(
        f'<sheet name="{_escaped(name)}" sheetId="{n}" r:id="rId{n}"/>'
        for n, name in enumerate(sheet_names, start=1)
    )
    return {
        "[Content_Types].xml": (
            f'<Types xmlns="{_PACKAGE}/content-types">'
            '<Default Extension="rels" '
            'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
            f'<Default Extension="xml" ContentType="application/xml"/>{content_types}</Types>'
        ),
        "_rels/.rels": _relationships_xml([("officeDocument", "xl/workbook.xml")]),
        "xl/workbook.xml": (
            f'<workbook xmlns="{_SPREADSHEET}" xmlns:r="{_RELATIONSHIPS}">'
            f"<bookViews><workbookView/></bookViews><sheets>{sheets}</sheets></workbook>"
        ),
        "xl/_rels/workbook.xml.rels": _relationships_xml(parts),
        "xl/styles.xml": _STYLES,
    }


def _relationships_xml(parts: Sequence[tuple[str, str]]) -> str:
    """A numbered list of links to other files in the archive, from the kind and path of each."""
    links = "".join(
        f'<Relationship Id="rId{n}" Type="{_RELATIONSHIPS}/{kind}" Target="{path}"/>'
        for n, (kind, path) in enumerate(parts, start=1)
    )
    return f'<Relationships xmlns="{_PACKAGE}/relationships">{links}</Relationships>'


def _sheet_xml(sheet: Sheet, string_numbers: dict[str, int]) -> Iterator[str]:
    """A sheet's XML, a row at a time. Its new strings are added to `string_numbers`."""
    from openpyxl.utils import get_column_letter  # slow to import

    letters = [get_column_letter(column + 1) for column in range(sheet.n_columns)]
    last_cell = f"{letters[-1]}{sheet.n_rows}" if letters else "A1"
    yield f'<worksheet xmlns="{_SPREADSHEET}"><dimension ref="A1:{last_cell}"/>'
    yield f"{_FROZEN_HEADER}<sheetData>"
    for index, row in enumerate(sheet.rows):
        row_number = str(index + 1)
        cells = [
            _cell_xml(letter + row_number, value, string_numbers)
            for letter, value in zip(letters, row, strict=True)
        ]
        yield f'<row r="{row_number}">{"".join(cells)}</row>'
    yield "</sheetData></worksheet>"


def _cell_xml(address: str, value: Cell, string_numbers: dict[str, int]) -> str:
    """The XML of the cell at an address such as "B7". An empty cell needs none."""
    if isinstance(value, float):
        return f'<c r="{address}"><v>{value:.16g}</v></c>'
    if value is None or value == "":
        return ""
    if isinstance(value, str):
        number = string_numbers.setdefault(value, len(string_numbers))
        return f'<c r="{address}" t="s"><v>{number}</v></c>'
    if isinstance(value, bool):
        return f'<c r="{address}" t="b"><v>{value:d}</v></c>'
    from openpyxl.utils.datetime import to_excel  # slow to import

    style = _DATETIME_STYLE if isinstance(value, datetime.datetime) else _DATE_STYLE
    return f'<c r="{address}" s="{style}"><v>{to_excel(value):.16g}</v></c>'


def _strings_xml(strings: Iterable[str]) -> Iterator[str]:
    """The XML of the workbook's list of strings, a string at a time."""
    yield f'<sst xmlns="{_SPREADSHEET}">'
    for text in strings:
        yield f'<si><t xml:space="preserve">{_escaped(text)}</t></si>'
    yield "</sst>"


def _escaped(text: str) -> str:
    """Spell text so that a reader of workbooks gets it back as it was."""
    text = _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)
    text = _NEEDS_A_CODE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    # XML parsers turn a bare carriage return into a line feed, so it needs an entity too.
    return html.escape(text).replace("\r", "&#13;")
