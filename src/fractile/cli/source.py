"""A CSV or Parquet file as a DuckDB view, with every cell as the file has it."""

import contextlib
import glob
import sys
from collections.abc import Iterator
from pathlib import Path

import duckdb

from fractile.cli.layout import find_layout
from fractile.core.files import check_output
from fractile.core.schema import locate_columns

PARQUET_SUFFIXES = (".parquet", ".pq")
INDEX_NAMES = ("column0", "Unnamed: 0", "__index_level_0__")  # as pandas and R save row numbers


class Source:
    """The view `source` has the file's rows in order, less the blank ones of a CSV file."""

    def __init__(self, path: Path) -> None:
        path.stat()  # a plain message for a missing file
        self.path = path
        # An empty temp_directory keeps DuckDB from spilling users' rows into the working folder.
        self.db = duckdb.connect(
            config={"autoinstall_known_extensions": False, "temp_directory": ""}
        )
        self.db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        self.delimiter = ","
        pattern = literal(glob.escape(str(path.resolve())))
        with self.reading():
            is_parquet = path.suffix.lower() in PARQUET_SUFFIXES
            query = self._parquet_query(pattern) if is_parquet else self._csv_query(pattern)
            self.db.execute(f"CREATE VIEW source AS {query}")
            view = self.db.sql("FROM source")
            self.types = dict(zip(view.columns, map(str, view.types), strict=True))
            if not view.limit(1).fetchall():
                raise ValueError(f"{path} has a header but no rows.")

    def find(self, name: str) -> str:
        """The column called `name`, whatever its letter case and the spaces around it."""
        alike = [column for column in self.types if _folded(column) == _folded(name)]
        if len(alike) == 1:
            return alike[0]
        names = list(self.types)
        return names[locate_columns([name], names)[0]]

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            # After the cause, DuckDB lists options of its own that our users cannot set.
            cause = str(error).split("\n\n")[0].split("\nPossible")[0].split("\nThe search")[0]
            raise ValueError(
                f"Cannot read {self.path}. It must be Parquet, or UTF-8 text with the same number "
                f"of fields in every row.\n{cause}"
            ) from None

    def _parquet_query(self, pattern: str) -> str:
        return f"FROM read_parquet({pattern}, hive_partitioning = false)"

    def _csv_query(self, pattern: str) -> str:
        self.delimiter, names, n_titles, header_line = find_layout(self.path)
        if n_titles:
            print(f"Taking line {header_line} of {self.path} as the header.", file=sys.stderr)
        columns = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in names)
        return (
            f"FROM read_csv({pattern}, auto_detect = false, header = false, skip = {header_line}, "
            f"delim = {literal(self.delimiter)}, quote = '\"', escape = '\"', "
            f"columns = {{{columns}}}, hive_partitioning = false) "
            "WHERE trim(concat(*COLUMNS(*))) != ''"
        )


def check_destination(output: Path, *inputs: Path) -> None:
    """Fail before the work, not after it."""
    check_output(output)
    if output.exists() and any(map(output.samefile, inputs)):
        raise ValueError(f"The output would overwrite {output}, an input. Choose another name.")


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _folded(name: str) -> str:
    return name.strip().casefold()
