"""Turn standard input, gzip and workbooks into a plain file, so that one reader serves them all."""

import csv
import datetime
import gzip
import shutil
import sys
import zlib
from pathlib import Path

import python_calamine

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def stage(path: Path, scratch: Path) -> tuple[Path, bool]:
    """The text or Parquet file to read, and whether it is Parquet."""
    file, staged = without_sheet(path), scratch / "input"
    if file.suffix.lower() in _WORKBOOK_SUFFIXES:
        file.stat()  # a plain message for a missing file
        _write_sheet(file, path.name[len(file.name) + 1 :], staged)
    elif str(path) == "-":
        with staged.open("wb") as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
    elif path.suffix.lower() == ".gz" or not path.is_file():  # a pipe can be read only once
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        try:
            with opener(path, "rb") as original, staged.open("wb") as copy:
                shutil.copyfileobj(original, copy)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is not whole gzip ({error}). Copy it again.") from None
    else:
        staged = path
    with staged.open("rb") as start:
        return staged, start.read(5) == b"PAR1\x15" or path.suffix.lower() in (".parquet", ".pq")


def without_sheet(path: Path) -> Path:
    """A sheet is named as in book.xlsx#Sales."""
    for suffix in _WORKBOOK_SUFFIXES:
        if (position := path.name.lower().find(f"{suffix}#")) >= 0 and not path.exists():
            return path.with_name(path.name[: position + len(suffix)])
    return path


def _write_sheet(workbook: Path, sheet: str, output: Path) -> None:
    try:
        with python_calamine.CalamineWorkbook.from_path(workbook) as book:
            names = [sheet] if sheet in book.sheet_names else book.sheet_names
            filled = {
                name: cells
                for name in names
                if (cells := book.get_sheet_by_name(name, load_merged_cells=False)).height
            }
    except python_calamine.CalamineError as error:
        raise ValueError(f"Cannot read the workbook {workbook} ({error}). Save it again.") from None
    if len(filled) > 1 or (sheet and sheet not in names):
        raise ValueError(
            f"{workbook} has the sheets {', '.join(map(repr, filled))}. Name one, as in "
            f"'{workbook}#{next(iter(filled), 'Sheet1')}'."
        )
    with output.open("w", encoding="utf-8", newline="") as file:
        for cells in filled.values():
            csv.writer(file, lineterminator="\n").writerows(
                map(_as_text, row) for row in cells.iter_rows()
            )


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() and abs(cell) < 1e15 else repr(cell)
    if isinstance(cell, datetime.timedelta):
        return repr(cell / datetime.timedelta(days=1))  # as the workbook holds it
    return str(cell)
