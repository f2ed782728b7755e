"""The tables that `ppl-models fit --tables` writes."""

import csv
import io
import sys

import pytest
from python_calamine import CalamineWorkbook

from ppl_models.cli import main

THEMES = ["apple pear plum fig", "disk chip cable port"]
LOOK_LIKE_CODES = ["_x000D_", "_x000D__x000a_", "_x000D_x000D_", "_x005F_", "_x005F_x0041_"]


class Terminal(io.StringIO):
    """A terminal whose user presses Ctrl-C when it first shows `interrupt_at`, if that is given."""

    def __init__(self, interrupt_at=None):
        super().__init__()
        self.interrupt_at = interrupt_at

    def isatty(self):
        return True

    def write(self, text):
        if self.interrupt_at is not None and self.interrupt_at in text:
            self.interrupt_at = None
            raise KeyboardInterrupt
        return super().write(text)


@pytest.fixture
def command(tmp_path):
    """The arguments that fit 40 documents, and write their tables to out.xlsx."""
    with open(tmp_path / "in.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "note_x000D_"])
        for d in range(40):
            writer.writerow([f"{THEMES[d % 2]} _x000D_", LOOK_LIKE_CODES[d % 5]])
    options = ["--topics", "2", "--method", "em", "--tables", str(tmp_path / "out.xlsx")]
    return ["fit", "ctm", str(tmp_path / "in.csv"), *options]


def test_text_that_looks_like_the_code_of_a_character_reads_back_as_it_was(command, tmp_path):
    assert main(command) == 0
    book = CalamineWorkbook.from_path(tmp_path / "out.xlsx")
    header, *rows = book.get_sheet_by_name("documents", load_merged_cells=False).to_python()
    assert header[3:5] == ["text", "note_x000D_"]
    assert [row[3] for row in rows] == [f"{theme} _x000D_" for theme in THEMES] * 20
    assert [row[4] for row in rows] == LOOK_LIKE_CODES * 8


def test_a_terminal_shows_the_progress_of_the_tables_and_a_pipe_does_not(
    command, capsys, monkeypatch
):
    assert main(command) == 0
    assert "writing" not in capsys.readouterr().err
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert main(command) == 0
    assert "writing documents: 0 of 40 rows" in sys.stderr.getvalue()


def test_ctrl_c_among_the_tables_leaves_the_earlier_workbook_and_nothing_else(
    command, tmp_path, monkeypatch
):
    (tmp_path / "out.xlsx").write_bytes(b"earlier")
    monkeypatch.setattr(sys, "stderr", Terminal(interrupt_at="writing documents"))
    assert main(command) == 130
    assert (tmp_path / "out.xlsx").read_bytes() == b"earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.xlsx"]


def test_a_folder_of_tables_can_be_written_again(command, tmp_path):
    to_folder = [*command[:-1], str(tmp_path / "tables")]
    assert main(to_folder) == 0
    first = (tmp_path / "tables" / "topics.csv").read_bytes()
    assert main([*to_folder, "--topics", "3"]) == 0
    assert (tmp_path / "tables" / "topics.csv").read_bytes().count(b"\n") == first.count(b"\n") + 1


def test_tables_never_overwrite_the_documents_in_their_folder(command, tmp_path, capsys):
    source = (tmp_path / "in.csv").rename(tmp_path / "documents.csv")
    before = source.read_bytes()
    assert main(["fit", "ctm", str(source), *command[3:-1], str(tmp_path)]) == 2
    assert "holds the documents" in capsys.readouterr().err
    assert source.read_bytes() == before
