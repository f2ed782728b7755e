"""Helpers that write the files which the tests of the readers then read."""

import io

import openpyxl


def write_file(folder, name, content):
    """Write bytes, or a string as UTF-8, and return the path. The name may have subfolders."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def workbook(edit=None, **sheets):
    """The bytes of an xlsx file that has an empty sheet, and then these sheets of rows.

    `edit` is a function that may change the last sheet before the workbook is saved.
    """
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if edit is not None:
        edit(book.worksheets[-1])
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()
