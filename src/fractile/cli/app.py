"""The commands and their options. Each imports its work when run, so that --help is instant."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import fractile

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

# Written out, since the table of names would import every model.
_MODEL_NAMES = (
    "auto, boosted, bootstrap, conformal, forest, gaussian-process, least-squares, linear, "
    "neighbors, neural, per-quantile, residual, ridge, screened-forest"
)

Data = Annotated[Path, Argument(help="A CSV, TSV, Parquet or xlsx file, or - for standard input.")]
ModelFile = Annotated[Path, Argument(help="A model file from `fractile fit`.")]
Target = Annotated[str, Option(help="The column to predict.")]
Weight = Annotated[str | None, Option(help="A column of row weights.")]
Group = Annotated[
    str | None, Option(help="A column whose rows are held out together, such as a customer.")
]
Features = Annotated[
    list[str] | None, Option("--features", help="The only columns to use, with commas between.")
]
Report = Annotated[Path | None, Option(help="Also write an HTML report to this file.")]
Ignore = Annotated[list[str] | None, Option(help="Columns to leave out.")]
Categorical = Annotated[list[str] | None, Option(help="Columns to read as labels.")]
Coverage = Annotated[float, Option(help="The share of outcomes that intervals should hold.")]
Kind = Annotated[str, Option(help="Interval kind: equal-tailed, shortest or highest-density.")]
DropMissing = Annotated[bool, Option("--drop-missing", help="Skip rows that have no target.")]
Decimal = Annotated[str | None, Option(help="The decimal mark, . or , if the file leaves doubt.")]
DateFormat = Annotated[str | None, Option(help="Such as %d/%m/%Y, if the file leaves doubt.")]
Scheduler = Annotated[
    str | None, Option(help="A Dask scheduler's address, or local. The data is then Parquet.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fractile {fractile.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Quantile regression and prediction intervals: ask for 90% and get 90%."""


@app.command(epilog="Example: fractile demo --report ames.html")
def demo(
    report: Annotated[Path, Option(help="Where to write its report.")] = Path("fractile-demo.html"),
) -> None:
    """See calibrated intervals on real house prices."""
    from fractile.cli.demo import tell_story

    print(tell_story(report))


@app.command(epilog="Example: fractile fit homes.csv --target price -o homes.fractile")
def fit(
    data: Data,
    target: Target,
    output: Annotated[Path, Option("--output", "-o", help="Where to save the model.")],
    model: Annotated[str, Option(help=f"One of {_MODEL_NAMES}.")] = "boosted",
    transform: Annotated[str | None, Option(help="Fit on the log, log1p or logit scale.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", help="A model parameter, such as learning_rate=0.05.")
    ] = None,
    features: Features = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    weight: Weight = None,
    group: Group = None,
    drop_missing: DropMissing = False,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    report: Report = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Fit a model and save it."""
    from fractile.cli.fit import build_model, fit_and_save
    from fractile.cli.reading import Reader
    from fractile.cli.selection import Selection
    from fractile.cli.training import Roles

    estimator = build_model(model, transform, settings or [])
    roles = Roles(target, weight, group, Selection(features, ignore, categorical), drop_missing)
    if scheduler:
        from fractile.cli.cluster import fit_on_cluster, refuse

        refuse(transform=transform, group=group, report=report)
        return fit_on_cluster(estimator, data, roles, output, as_json, scheduler)
    return fit_and_save(
        estimator, Reader(data, decimal, date_format), roles, output, report, as_json
    )


@app.command(epilog="Example: fractile compare homes.csv --target price --models boosted,forest")
def compare(
    data: Data,
    target: Target,
    models: Annotated[
        str | None, Option(help=f"Any of {_MODEL_NAMES}, with commas between. [default: five]")
    ] = None,
    folds: Annotated[
        int | None, Option(min=2, help="[default: 5, or 1 held-out fifth if large]")
    ] = None,
    coverage: Coverage = 0.9,
    features: Features = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    weight: Weight = None,
    group: Group = None,
    drop_missing: DropMissing = False,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    as_json: Json = False,
) -> None:
    """Cross-validate several models on the same folds."""
    from fractile.cli.compare import compare_on_file
    from fractile.cli.reading import Reader
    from fractile.cli.selection import Selection
    from fractile.cli.training import Roles

    roles = Roles(target, weight, group, Selection(features, ignore, categorical), drop_missing)
    compare_on_file(Reader(data, decimal, date_format), roles, models, folds, coverage, as_json)


@app.command(epilog="Example: fractile predict homes.fractile new.csv -o scored.csv")
def predict(
    model: ModelFile,
    data: Data,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A CSV or Parquet file. [default: print CSV]")
    ] = None,
    quantiles: Annotated[str, Option(help="Levels, with commas between.")] = "0.1,0.5,0.9",
    coverage: Coverage = 0.9,
    kind: Kind = "equal-tailed",
    decimal: Decimal = None,
    date_format: DateFormat = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Add quantiles and an interval to each row of a file."""
    from fractile.cli.predict import predict_file
    from fractile.cli.reading import Reader

    if scheduler:
        from fractile.cli.cluster import predict_on_cluster, refuse

        refuse(json=as_json)
        return predict_on_cluster(model, data, output, quantiles, coverage, kind, scheduler)
    return predict_file(
        model, Reader(data, decimal, date_format), output, quantiles, coverage, kind, as_json
    )


@app.command(epilog="Example: fractile evaluate homes.fractile test.csv --target price --by age")
def evaluate(
    model: ModelFile,
    data: Data,
    target: Target,
    coverage: Coverage = 0.9,
    kind: Kind = "equal-tailed",
    by: Annotated[list[str] | None, Option(help="A column to break coverage down by.")] = None,
    weight: Weight = None,
    drop_missing: DropMissing = False,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Judge a model on rows that it did not train on."""
    from fractile.cli.evaluate import evaluate_file
    from fractile.cli.reading import Reader

    reader = Reader(data, decimal, date_format)
    evaluate_file(
        model, reader, target, weight, drop_missing, coverage, kind, by or [], report, as_json
    )


@app.command(
    epilog='Example: fractile regress wages.csv "log(wage) ~ age + region" --quantiles 0.1,0.9'
)
def regress(
    data: Data,
    formula: Annotated[str, Argument(help="Such as 'y ~ x + z'.")],
    quantiles: Annotated[str, Option(help="Levels, with commas between.")] = "0.5",
    se: Annotated[str, Option(help="nid, ker, iid, boot, weighted-boot or rank.")] = "nid",
    cluster: Annotated[str | None, Option(help="A column that groups dependent rows.")] = None,
    weight: Weight = None,
    weight_type: Annotated[str, Option(help="sampling or frequency.")] = "sampling",
    confidence: Annotated[float, Option(help="Of the confidence intervals.")] = 0.95,
    n_boot: Annotated[int, Option(help="Bootstrap replicates.")] = 500,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Also write the coefficients to a CSV file.")
    ] = None,
    categorical: Categorical = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    report: Report = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Fit a linear quantile regression, with standard errors."""
    from fractile.cli.reading import Reader
    from fractile.cli.regress import regress_file

    shared = {"quantiles": quantiles.split(","), "weights": weight, "confidence": confidence}
    if scheduler:
        from fractile.cli.cluster import refuse, regress_on_cluster

        refuse(se=se != "nid", cluster=cluster, weight_type=weight_type != "sampling")
        return regress_on_cluster(
            data, formula, categorical, output, report, as_json, scheduler, **shared
        )
    return regress_file(
        Reader(data, decimal, date_format),
        formula,
        categorical or [],
        output,
        report,
        as_json,
        se=se,
        cluster=cluster,
        weight_type=weight_type,
        n_boot=n_boot,
        **shared,
    )


@app.command(
    epilog="Example: fractile forecast series.csv --time date --target demand --horizon 24"
)
def forecast(
    data: Data,
    time: Annotated[str, Option(help="The column of dates or step numbers.")],
    target: Target,
    horizon: Annotated[int, Option(min=1, help="How many steps to forecast.")] = 1,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A CSV file. [default: print a table]")
    ] = None,
    features: Annotated[
        list[str] | None,
        Option(help="Columns known in advance. Add their future rows, with no target."),
    ] = None,
    model: Annotated[str, Option(help=f"One of {_MODEL_NAMES}.")] = "residual",
    lags: Annotated[str, Option(help="auto, a number, or a list such as 1,2,24.")] = "auto",
    calibration: Annotated[str, Option(help="encqr, aci or pid.")] = "encqr",
    freq: Annotated[str | None, Option(help="The step, such as h, D or MS, if in doubt.")] = None,
    backtest: Annotated[
        bool, Option("--backtest", help="Forecast the last 30% step by step, and judge that.")
    ] = False,
    quantiles: Annotated[str, Option(help="Levels, with commas between.")] = "0.1,0.5,0.9",
    coverage: Coverage = 0.9,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Forecast the next steps of a series."""
    from fractile.cli.forecast import Question, build_forecaster, forecast_file
    from fractile.cli.reading import Reader

    forecast_file(
        build_forecaster(model, lags, horizon, calibration, freq),
        Reader(data, decimal, date_format),
        Question(time, target, features or [], quantiles, coverage, backtest),
        output,
        report,
        as_json,
    )


@app.command(epilog="Example: fractile impute survey.csv -o filled.csv")
def impute(
    data: Data,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A CSV or Parquet file. [default: print CSV]")
    ] = None,
    imputations: Annotated[
        int, Option(min=1, help="Filled copies to stack, numbered in a column `imputation`.")
    ] = 1,
    features: Features = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    as_json: Json = False,
) -> None:
    """Fill a file's gaps with draws from their likely values."""
    from fractile.cli.impute import impute_file
    from fractile.cli.reading import Reader
    from fractile.cli.selection import Selection

    selection = Selection(features, ignore, categorical)
    impute_file(Reader(data, decimal, date_format), selection, imputations, output, as_json)


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app(prog_name="fractile")
    except OSError as error:
        sys.exit(
            f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}"
        )
    except (ArithmeticError, ImportError, TypeError, ValueError) as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: out of memory. Use fewer rows or a smaller model.")
