"""`fractile forecast`."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from fractile.cli.reading import Reader
from fractile.cli.source import check_destination
from fractile.core.files import atomic_output
from fractile.core.levels import check_levels, tail_levels
from fractile.core.schema import Feature
from fractile.core.text import number, table
from fractile.names import model_named
from fractile.timeseries import QuantileForecaster


class Question(NamedTuple):
    time: str
    target: str
    features: list[str]
    quantiles: str
    coverage: float
    is_backtest: bool


def build_forecaster(
    model: str, lags: str, horizon: int, calibration: str, freq: str | None
) -> QuantileForecaster:
    chosen: Any = lags
    if lags != "auto":
        if not all(part.strip().isdigit() for part in lags.split(",")):
            raise ValueError(
                f"--lags takes auto, a number, or a list such as 1,2,24, not {lags!r}."
            )
        chosen = list(map(int, lags.split(","))) if "," in lags else int(lags)
    return QuantileForecaster(
        model_named(model), chosen, horizon, calibration, freq=freq, random_state=0
    )


def forecast_file(
    model: QuantileForecaster,
    reader: Reader,
    question: Question,
    output: Path | None,
    as_json: bool,
) -> None:
    levels = check_levels(question.quantiles.split(","), "--quantiles")
    tail_levels(question.coverage)
    if output:
        if output.suffix.lower() != ".csv":
            raise ValueError(f"Cannot write {output}. Name it .csv.")
        check_destination(output, reader.path)
    y, X = _read(reader, question)
    past = y.index <= y.index[y.notna()].max()
    known = {"y": y[past], "X": None if X is None else X[past], "time": y.index[past]}

    if question.is_backtest:
        result = model.backtest(**known, quantiles=levels, coverage=question.coverage)
        forecasts, shown, text = result.forecasts, result.by_horizon(), repr(result)
    else:
        model.fit(**known)
        times = model.clock_.times(model.horizon)
        if X is not None and not times.isin(X.index).all():
            raise ValueError(
                f"--feature needs a row for {times[~times.isin(X.index)][0]}. Add the next "
                f"{model.horizon} steps to {reader.path}, with no {question.target!r}."
            )
        future = None if X is None else X.loc[times]
        forecasts = shown = model.forecast(future, levels, question.coverage)
        text = _as_text(forecasts)
    if output:
        with atomic_output(output) as temporary:
            forecasts.to_csv(temporary)
    print(
        shown.reset_index().to_json(orient="records", indent=2, date_format="iso")
        if as_json
        else text
    )


def _read(reader: Reader, question: Question) -> tuple[pd.Series, pd.DataFrame | None]:
    time, target, *features = map(reader.find, (question.time, question.target, *question.features))
    if len({time, target, *features}) < 2 + len(features):
        raise ValueError("--time, --target and each --feature must be different columns.")
    columns = {column: Feature(column, reader.kind_of(column)) for column in features}
    columns[time] = Feature(time, "number" if reader.kind_of(time) == "number" else "date")
    rows = reader.read(columns | {target: Feature(target, "number")}).set_index(time)
    if rows.index.hasnans:
        raise ValueError(f"{time!r} is missing in data row {rows.index.isna().argmax() + 1}.")
    if rows[target].isna().all():
        raise ValueError(f"The target {target!r} is empty in every row.")
    return rows[target], rows[features] if features else None


def _as_text(forecasts: pd.DataFrame) -> str:
    cells = zip(forecasts.index.astype(str), forecasts.to_numpy(), strict=True)
    return table([["time", *forecasts], *([time, *map(number, row)] for time, row in cells)])
