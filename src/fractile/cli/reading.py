"""Read a file's columns as numbers, dates and categories. Doubt is an error, never a guess."""

import functools
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fractile.cli import spelling
from fractile.cli.source import Source, identifier
from fractile.core.columns import Kind
from fractile.core.schema import Feature

_CELLS_PER_BATCH = 2_000_000  # fetched in vectors of 2,048 rows
_SAMPLE_ROWS = 2_000
_MOSTLY, _SOME = 0.5, 0.03
_HAS_DIGIT = re.compile(r"\d").search
_NUMBER_TYPES = ("DOUBLE", "FLOAT", "DECIMAL", "BOOLEAN", "INT")


class Reader(Source):
    """Kinds and spellings are judged on a sample. Every value is then checked as it is read."""

    def __init__(self, path: Path, decimal: str | None, date_format: str | None) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f"--decimal takes . or , but got {decimal!r}.")
        super().__init__(path)
        self._given_decimal, self._given_date_format = decimal, date_format
        # By feature: the decimal marks and date formats used, and those that training used.
        self.spellings: dict[str, str] = {}
        self.training_spellings: dict[str, str] = {}
        with self.reading():
            sample = self.db.sql(
                "SELECT COLUMNS(*)::VARCHAR FROM (FROM source) "
                f"USING SAMPLE reservoir({_SAMPLE_ROWS} ROWS) REPEATABLE (0)"
            ).fetchall()
        self._sample = {
            column: [
                text
                for text in dict.fromkeys(cell.strip() for cell in cells if cell)
                if text.lower() not in spelling.NUMERIC_GAPS
            ]
            for column, cells in zip(self.types, zip(*sample, strict=True), strict=True)
        }

    def kind_of(self, column: str) -> Kind:
        """A column that is mostly numbers is numeric, so a stray word in it is reported."""
        texts = self._sample[column][:200]
        if self._holds_numbers(column):
            return "number"
        if self.types[column] == "INTERVAL":
            return "duration"
        if sum(map(spelling.looks_like_code, texts)) > _SOME * len(texts):
            return "category"
        if sum(map(spelling.looks_like_date, texts)) > _MOSTLY * len(texts):
            return "date"
        if sum(map(spelling.looks_numeric, texts)) > _MOSTLY * len(texts) or not texts:
            return "number"
        return "category"

    def read(self, features: Mapping[str, Feature]) -> pd.DataFrame:
        """All rows but a last one of totals. A label takes its commonest letter case."""
        table = pd.concat(self.batches(features), ignore_index=True)
        if _ends_with_totals(table.select_dtypes(np.float64)):
            print(f"Skipped the last row of {self.name}, which holds totals.", file=sys.stderr)
            table = table[:-1].copy()
        for feature in features.values():
            if feature.kind == "category" and not feature.categories:
                table[feature.name] = _one_spelling(table[feature.name])
        return table

    def read_texts(self, column: str) -> pd.Series:
        with self.reading():
            return (
                self.db.sql(f"SELECT trim({identifier(column)}::VARCHAR) FROM source")
                .df()
                .iloc[:, 0]
            )

    def count_batches(self) -> int:
        return math.ceil(self.count_rows() / (2048 * self._vectors_per_batch))

    @property
    def _vectors_per_batch(self) -> int:
        return int(np.clip(_CELLS_PER_BATCH // (2048 * len(self.types)), 1, 32))

    def batches(self, features: Mapping[str, Feature]) -> Iterator[pd.DataFrame]:
        """Yield frames of the features, which are given by their columns in the file."""
        selection = ", ".join(self._select(column, f) for column, f in features.items())
        parsers = [self._parser(column, feature) for column, feature in features.items()]
        with self.reading():
            result = self.db.execute(f"SELECT {selection} FROM source")
            while len(batch := result.fetch_df_chunk(self._vectors_per_batch)):
                columns = {}
                for j, (feature, parse) in enumerate(zip(features.values(), parsers, strict=True)):
                    positions, texts = pd.factorize(batch.iloc[:, 2 * j + 1])
                    values = parse([*texts, ""])[positions]  # a gap's position is -1
                    if feature.kind == "number":
                        values = np.where(positions < 0, batch.iloc[:, 2 * j], values)
                    columns[feature.name] = values
                yield pd.DataFrame(columns)

    def decimal_mark(self, column: str | None = None) -> str | None:
        """As given; else as the column shows; else as the file shows; else None if in doubt."""
        if self._given_decimal:
            return self._given_decimal
        proved = spelling.decimal_marks_proved(self._sample[column][:200]) if column else set()
        proved = proved or self._marks_in_file
        if len(proved) == 1:
            return next(iter(proved))
        return "." if self.delimiter == "," else None

    @functools.cached_property
    def _marks_in_file(self) -> set[str]:
        numeric = [
            texts for column, texts in self._sample.items() if self.kind_of(column) == "number"
        ]
        return spelling.decimal_marks_proved(text for texts in numeric for text in texts[:200])

    def _holds_numbers(self, column: str) -> bool:
        kind = self.types[column]
        return (
            kind != "INTERVAL" and any(name in kind for name in _NUMBER_TYPES) and "[" not in kind
        )

    def _select(self, column: str, feature: Feature) -> str:
        """Two fields: the number if it is plain enough for DuckDB, and otherwise the text."""
        name, text = identifier(column), f"{identifier(column)}::VARCHAR"
        if feature.kind != "number":
            return f"NULL, {text}"
        if self._holds_numbers(column):
            return f"{name}::DOUBLE, NULL"
        plain = {
            ".": f"TRY_CAST({text} AS DOUBLE)",
            ",": f"TRY_CAST(translate({text}, ',.', '.,') AS DOUBLE)",
            None: f"CASE WHEN NOT contains({text}, '.') THEN TRY_CAST({text} AS DOUBLE) END",
        }[self._mark(column, feature)]
        return f"{plain}, CASE WHEN {plain} IS NULL THEN {text} END"

    def _parser(self, column: str, feature: Feature) -> Callable[[list[str]], Any]:
        if feature.kind == "duration":
            # Parquet keeps pandas' durations as bare integers, whose unit DuckDB cannot see.
            raise ValueError(
                f"Column {column!r} holds durations, which only the Python interface reads. "
                "Convert it to a number, such as days, and fit on that."
            )
        if feature.kind in ("category", "empty"):
            known = {label.casefold(): label for label in feature.categories}
            texts = self._sample[column]
            if (
                not feature.categories
                and len(texts) > 1
                and all(len(t) == 2 and t.isupper() for t in texts)
            ):
                known["NA"] = "NA"  # among country codes it is Namibia
            return functools.partial(_labels, known=known | {c: c for c in feature.categories})
        if feature.kind == "date":
            date_format = self.spellings[feature.name] = self._date_format(column, feature)
            return functools.partial(_dates, column=column, date_format=date_format)
        marks = self._mark(column, feature) or ".,"
        return lambda texts: np.array([_number(text.strip(), column, marks) for text in texts])

    def _mark(self, column: str, feature: Feature) -> str | None:
        trained = self.training_spellings.get(feature.name)
        if mark := self.decimal_mark(column) or (trained if trained in (".", ",") else None):
            self.spellings[feature.name] = mark
        return mark

    def _date_format(self, column: str, feature: Feature) -> str:
        """Where this file leaves doubt, dates are read as they were in training."""
        best = spelling.best_date_formats(
            self._sample[column], self.training_spellings.get(feature.name)
        )
        if self._given_date_format and best != [spelling.ISO]:
            return self._given_date_format
        if len(best) > 1:
            raise ValueError(
                f"The dates in column {column!r}, such as {self._sample[column][0]!r}, can be read "
                f"in two ways. Pass --date-format '{best[0]}' or --date-format '{best[1]}'."
            )
        return best[0]


def _number(text: str, column: str, marks: str) -> float:
    if text.lower() in spelling.NUMERIC_GAPS:
        return np.nan
    readings = [n for mark in marks if (n := spelling.parse_number(text, mark)) is not None]
    if len(set(readings)) > 1:
        raise ValueError(
            f"{text!r} in column {column!r} could be {readings[0]:g} or {readings[1]:g}. Name the "
            "decimal mark with --decimal . or --decimal ,"
        )
    if not readings:
        raise _unreadable(text, column, "number", "--decimal")
    return readings[0]


def _dates(texts: list[str], column: str, date_format: str) -> pd.DatetimeIndex:
    dates = spelling.parse_dates([text.strip() for text in texts], date_format)
    for position in np.flatnonzero(dates.isna()):
        if texts[position].strip().lower() not in spelling.NUMERIC_GAPS:
            raise _unreadable(texts[position], column, "date", "--date-format")
    return dates


def _labels(texts: list[str], known: dict[str, str]) -> pd.Categorical:
    def label(text: str) -> str | None:
        bare = text.strip()
        for form in (text, bare, bare.casefold(), bare.removesuffix(".0")):
            if form in known:
                return known[form]
        return None if bare.lower() in spelling.GAPS else bare

    return pd.Categorical([label(text) for text in texts])


def _ends_with_totals(numbers: pd.DataFrame) -> bool:
    above, last = numbers[:-1], numbers.iloc[-1].dropna()
    sums, largest = above.sum()[last.index], above.abs().max()[last.index]
    # A sum proves nothing unless it stands well clear of the values.
    is_total = ((last - sums).abs() <= 1e-4 * sums.abs()) & (sums.abs() > 2 * largest)
    return bool(is_total.any() and is_total.mean() >= 0.5)


def _one_spelling(labels: pd.Series) -> pd.Series:
    """Short codes and ids may mean something by their case, as do "mg" and "Mg"."""
    labels, commonest, spellings = labels.astype("category"), dict[str, str](), {}
    for label in labels.value_counts().index:
        key = label.casefold() if len(label) > 2 and not _HAS_DIGIT(label) else label
        spellings[label] = commonest.setdefault(key, label)
    return labels.map(spellings).astype("category") if len(commonest) < len(spellings) else labels


def _unreadable(text: str, column: str, kind: Kind, option: str) -> ValueError:
    return ValueError(
        f"Column {column!r} is read as {kind}s, but holds {text[:60]!r}. Correct or clear such "
        f"cells, or pass {option}. To fit on it as labels, pass --categorical {column!r}."
    )
