"""`fractile forecast`."""

import datetime
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from fractile.cli.reading import Reader
from fractile.cli.selection import find_all
from fractile.cli.source import check_destinations
from fractile.core.files import atomic_output, written
from fractile.core.levels import check_levels, tail_levels
from fractile.core.schema import Feature
from fractile.core.text import table
from fractile.names import model_named
from fractile.timeseries import QuantileForecaster
from fractile.timeseries.backtest import forecast_rows
from fractile.timeseries.clock import read_times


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
    report: Path | None,
    as_json: bool,
) -> None:
    levels = check_levels(question.quantiles.split(","), "--quantiles")
    tail_levels(question.coverage)
    if output and output.suffix.lower() != ".csv":
        raise ValueError(f"Cannot write {output}. Name it .csv.")
    check_destinations([output, report], reader.path)
    y, X = _read(reader, question)
    past = y.index <= y.index[y.notna()].max()
    known = {"y": y[past], "X": None if X is None else X[past], "time": y.index[past]}

    asked: dict[str, Any] = {"quantiles": levels, "coverage": question.coverage}
    tested = model.backtest(**known, **asked) if question.is_backtest or report else None
    if tested and question.is_backtest:
        ahead, forecasts, shown, text = None, tested.forecasts, tested.by_horizon(), repr(tested)
    else:
        future = _future(model.fit(**known), X, question)
        ahead = forecasts = shown = model.forecast(future, levels, question.coverage)
        text = table(forecast_rows(forecasts))
    if tested and report:
        from fractile.report.series import backtest_page

        written(backtest_page(tested, ahead, y[past]), report)
    if output:
        with atomic_output(output) as temporary:
            forecasts.to_csv(temporary)
    print(
        shown.reset_index().to_json(orient="records", indent=2, date_format="iso")
        if as_json
        else text
    )


def _read(reader: Reader, question: Question) -> tuple[pd.Series, pd.DataFrame | None]:
    time, target, *features = (
        *map(reader.find, question[:2]),
        *find_all(list(reader.types), question.features),
    )
    if len({time, target, *features}) < 2 + len(features):
        raise ValueError("--time, --target and each --features must be different columns.")
    columns = {column: Feature(column, reader.kind_of(column)) for column in features}
    columns[time] = Feature(time, "number" if reader.kind_of(time) == "number" else "date")
    rows = reader.read(columns | {target: Feature(target, "number")}).set_index(time)
    if rows.index.hasnans:
        raise ValueError(f"{time!r} is missing in data row {rows.index.isna().argmax() + 1}.")
    if isinstance(rows.index, pd.DatetimeIndex):
        rows.index = _in_local_time(rows.index, reader.read_texts(time)[: len(rows)])
    if rows[target].isna().all():
        raise ValueError(f"The target {target!r} is empty in every row.")
    return rows[target], rows[features] if features else None


def _in_local_time(times: pd.DatetimeIndex, texts: pd.Series) -> pd.DatetimeIndex:
    """The reader gives UTC. Days keep the file's own dates, and shorter steps its last offset."""
    parts = texts.str.extract(r":\d\d(?:\.\d+)? ?([+-])(\d\d):?(\d\d)?$").to_numpy(
        object, na_value=None
    )
    minutes = [
        int(f"{sign}1") * (60 * int(hours) + int(rest or 0)) if sign else 0
        for sign, hours, rest in parts
    ]
    local = times + pd.to_timedelta(minutes, "min")
    if not any(minutes) or (local - local.normalize()).nunique() == 1:
        return local
    zone = datetime.timezone(datetime.timedelta(minutes=minutes[times.argmax()]))
    return times.tz_localize("UTC").tz_convert(zone)


def _future(model: QuantileForecaster, X: pd.DataFrame | None, question: Question) -> Any:
    if X is None:
        return None
    times, given = model.clock_.times(model.horizon), read_times(X, X.index)
    rows = pd.Index(given).get_indexer(times)
    if (rows < 0).any():
        raise ValueError(
            f"--features needs a row for {times[rows < 0][0]}. Add the next {model.horizon} steps "
            f"to the file, with no {question.target!r}."
        )
    return X.iloc[rows].reset_index(drop=True)
