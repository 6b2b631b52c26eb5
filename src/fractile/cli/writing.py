"""Write a query's rows to a file or to standard output, in the input's own style."""

import shutil
import sys
from pathlib import Path

import duckdb

from fractile.cli.source import Source, literal
from fractile.core.files import atomic_output


def check_table_name(output: Path | None, as_json: bool) -> None:
    suffix = output.suffix.lower() if output else ""
    if as_json and suffix in (".csv", ".tsv", ".parquet", ".pq"):
        raise ValueError(f"--json would put JSON in {output}. Name it .json.")
    if suffix in (".gz", ".ods", ".xls", ".xlsx", ".zip", ".zst") or (
        suffix == ".json" and not as_json
    ):
        raise ValueError(f"Cannot write {output}. Name it .csv, .tsv or .parquet, or pass --json.")


def is_parquet(output: Path | None) -> bool:
    return output is not None and output.suffix.lower() in (".parquet", ".pq")


def write_rows(source: Source, query: str, output: Path | None, as_json: bool) -> None:
    delimiter = "\t" if output and output.suffix.lower() == ".tsv" else source.delimiter
    options = (
        "FORMAT parquet"
        if is_parquet(output)
        else f"FORMAT csv, HEADER, DELIMITER {literal(delimiter)}"
    )
    options = "FORMAT json, ARRAY true" if as_json else options

    def copy_to(path: Path) -> None:
        try:
            source.db.execute(
                f"COPY ({query}) TO {literal(str(path))} ({options}, USE_TMP_FILE false)"
            )
        except duckdb.Error as error:
            raise OSError(f"Cannot write {output or 'the rows'}. {error}") from None

    if output:
        with atomic_output(output) as temporary:
            copy_to(temporary)
        return
    copy_to(source.scratch / "output")
    with (source.scratch / "output").open("rb") as file:
        shutil.copyfileobj(file, sys.stdout.buffer)
