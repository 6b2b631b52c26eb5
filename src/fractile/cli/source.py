"""A user's file as a DuckDB view, with every cell as the file has it."""

import contextlib
import glob
import sys
import tempfile
import unicodedata
import weakref
from collections.abc import Iterator
from pathlib import Path

import duckdb

from fractile.cli.layout import find_layout
from fractile.cli.staging import stage, without_sheet
from fractile.core.files import check_output
from fractile.core.schema import locate_columns
from fractile.core.threads import count_threads

INDEX_NAMES = ("column0", "Unnamed: 0", "__index_level_0__")  # as pandas and R save row numbers

_MEGABYTES, _MEGABYTES_A_COLUMN, _MOST_THREADS = 250, 2, 4


class Source:
    """The view `source` has the file's rows in order, less the blank ones of a text file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = "standard input" if str(path) == "-" else str(path)
        # Users' rows go to disk only here, which is private and removed on exit.
        self._folder = tempfile.TemporaryDirectory(prefix="fractile-")
        self.scratch = Path(self._folder.name)
        weakref.finalize(self, self._folder.cleanup)
        file, self.is_parquet = stage(path, self.scratch)
        self.db = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "temp_directory": str(self.scratch / "spill"),
            }
        )
        self.db.execute("SET enable_progress_bar = false; SET GLOBAL TimeZone = 'UTC'")
        self.delimiter = ","
        pattern = literal(glob.escape(str(file.resolve())))
        with self.reading():
            query = (
                self._parquet_query(pattern) if self.is_parquet else self._csv_query(file, pattern)
            )
            self.db.execute(f"CREATE VIEW source AS {query}")
            view = self.db.sql("FROM source")
            self.types = dict(zip(view.columns, map(str, view.types), strict=True))
            if not view.limit(1).fetchall():
                raise ValueError(f"{self.name} has a header but no rows.")

    def find(self, name: str) -> str:
        return find_column(name, list(self.types))

    def count_rows(self) -> int:
        with self.reading():
            return int(self.db.sql("SELECT count(*) FROM source").fetchall()[0][0])

    def bound_memory(self) -> None:
        """Have DuckDB spill to disk instead of growing with the file."""
        megabytes = _MEGABYTES + _MEGABYTES_A_COLUMN * len(self.types)
        threads = min(count_threads(None), _MOST_THREADS)
        self.db.execute(
            f"SET memory_limit = '{megabytes + 50 * threads}MB'; SET threads = {threads}"
        )

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            # After the cause, DuckDB lists options of its own that our users cannot set.
            cause = str(error).split("\n\n")[0].split("\nPossible")[0].split("\nThe search")[0]
            raise ValueError(
                f"Cannot read {self.name}. It must be Parquet, a workbook, or UTF-8 text with one "
                f"kind of line end and the same number of fields in every row.\n{cause}"
            ) from None

    def _parquet_query(self, pattern: str) -> str:
        return f"FROM read_parquet({pattern}, hive_partitioning = false)"

    def _csv_query(self, file: Path, pattern: str) -> str:
        self.delimiter, names, n_titles, header_line = find_layout(file, self.name)
        if n_titles:
            print(f"Taking line {header_line} of {self.name} as the header.", file=sys.stderr)
        columns = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in names)
        return (
            f"FROM read_csv({pattern}, auto_detect = false, header = false, skip = {header_line}, "
            f"delim = {literal(self.delimiter)}, quote = '\"', escape = '\"', "
            f"columns = {{{columns}}}, hive_partitioning = false, compression = 'none') "
            "WHERE trim(concat(*COLUMNS(*))) != ''"
        )


def find_column(name: str, columns: list[str]) -> str:
    """The column called `name`, whatever its letter case and the spaces in and around it."""
    if name in columns:
        return name
    alike = [column for column in columns if _folded(column) == _folded(name)]
    return alike[0] if len(alike) == 1 else columns[locate_columns([name], columns)[0]]


def check_destinations(outputs: list[Path | None], *inputs: Path) -> None:
    """Fail before the work, not after it."""
    given = [output for output in outputs if output]
    files = [path for path in map(without_sheet, inputs) if path.exists()]
    for output in given:
        check_output(output)
        if output.exists() and any(map(output.samefile, files)):
            raise ValueError(f"The output would overwrite {output}, an input. Choose another name.")
    if len({output.resolve() for output in given}) < len(given):
        raise ValueError(f"Both outputs are called {given[0]}. Give each its own name.")


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).replace("_", " ").split()).casefold()
