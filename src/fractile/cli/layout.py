"""Find the separator and the header among the first lines of a text file.

DuckDB's sniffer will not do: to make the rest of a file regular it passes over any number of rows,
and it splits semicolon files at their decimal commas.
"""

import csv
import itertools
import statistics
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from fractile.cli.spelling import looks_numeric

_DELIMITERS = "\t;|,"  # the likeliest to be part of a value comes last
_LINES_READ = 200
_MOST_TITLE_ROWS = 10


class Layout(NamedTuple):
    delimiter: str
    names: list[str]  # an unnamed column is called after its position
    n_titles: int
    header_line: int


def find_layout(path: Path, title: str) -> Layout:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(itertools.islice(file, _LINES_READ))
        readings = {delimiter: _split(lines, delimiter) for delimiter in _DELIMITERS}
    except (UnicodeDecodeError, csv.Error):
        raise ValueError(
            f"{title} is not UTF-8 text, Parquet or a workbook. Save it as one."
        ) from None
    if not readings[","]:
        raise ValueError(f"{title} is empty. It needs a header and at least one row.")
    regularity = {mark: _regularity(rows) for mark, rows in readings.items()}
    delimiter = max(_DELIMITERS, key=regularity.__getitem__) if any(regularity.values()) else ","

    # A spreadsheet pads a title out to the table's width; pandas leaves only its index unnamed.
    top = readings[delimiter][: _MOST_TITLE_ROWS + 1]
    filled = [sum(map(bool, cells[1:])) for cells, _ in top]
    width = statistics.mode(len(cells) for cells, _ in readings[delimiter])
    fullest = max(
        (n for n, (cells, _) in zip(filled, top, strict=True) if len(cells) <= width), default=0
    )
    n_titles = next(row for row, n in enumerate(filled) if n >= fullest)
    if any(map(looks_numeric, top[n_titles][0])):  # data, under a header that leaves a name out
        wordy = [
            row
            for row in range(n_titles)
            if filled[row] and not any(map(looks_numeric, top[row][0]))
        ]
        n_titles = max(wordy, key=filled.__getitem__, default=n_titles)
    cells, line = top[n_titles]
    names = [cell or f"column{position}" for position, cell in enumerate(cells)]
    for name, count in Counter(map(str.casefold, names)).items():
        if count > 1:
            raise ValueError(f"{title} has {count} columns named {name!r}. Rename them.")
    return Layout(delimiter, names, n_titles, line)


def _split(lines: list[str], delimiter: str) -> list[tuple[list[str], int]]:
    """The rows that are not blank, each with the line that it ends on."""
    reader = csv.reader(lines, delimiter=delimiter)
    rows = (([cell.strip() for cell in row], reader.line_num) for row in reader)
    return [(cells, line) for cells, line in rows if any(cells)]


def _regularity(rows: list[tuple[list[str], int]]) -> int:
    """How many rows have the commonest number of fields, unless that is one."""
    widths = [len(cells) for cells, _ in rows] or [1]
    return widths.count(statistics.mode(widths)) if statistics.mode(widths) > 1 else 0
