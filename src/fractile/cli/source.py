"""A CSV or Parquet file as a DuckDB view, with every cell as the file has it."""

import contextlib
import glob
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import duckdb

from fractile.core.files import check_output
from fractile.core.schema import locate_columns

PARQUET_SUFFIXES = (".parquet", ".pq")
_MOST_TITLE_ROWS = 50


class Source:
    """The view `source` has the file's rows in order, less the blank ones of a CSV file."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            if not file.read(4096).strip():
                raise ValueError(f"{path} is empty. It needs a header and at least one row.")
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
        options = f"{pattern}, all_varchar = true, header = false, comment = '', quote = '\"'"
        self.delimiter = self.db.sql(f"SELECT Delimiter FROM sniff_csv({options})").fetchall()[0][0]
        rows = (
            f"FROM read_csv({options}, escape = '\"', hive_partitioning = false) "
            "WHERE trim(concat(*COLUMNS(*))) != ''"
        )
        top = self.db.sql(rows).limit(_MOST_TITLE_ROWS).fetchall() or [(None,)]
        # A spreadsheet pads a title out to the table's width, and leaves the rest of it empty.
        header = next((row for row in top if row.count(None) < len(row) / 2), top[0])
        names = [(name or "").strip() or f"column{j}" for j, name in enumerate(header)]
        if len(names) == 1 and any(mark in names[0] for mark in ",;\t|"):
            raise ValueError(f"{self.path} must have the same number of fields in every row.")
        for name, count in Counter(map(_folded, names)).items():
            if count > 1:
                raise ValueError(f"{self.path} has {count} columns named {name!r}. Rename them.")
        aliases = ", ".join(map(identifier, names))
        return f"FROM ({rows} OFFSET {top.index(header) + 1}) AS cells({aliases})"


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
