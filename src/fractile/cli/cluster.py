"""`fit`, `predict` and `regress` with --scheduler. Parquet has its types, so nothing is guessed."""

from pathlib import Path
from typing import Any

from fractile import distributed
from fractile.cli.examples import load_table_model, needed_columns
from fractile.cli.fit import Facts, print_summary
from fractile.cli.regress import publish_fit
from fractile.cli.selection import find_all, reasons_to_leave_out
from fractile.cli.source import check_destinations, find_column
from fractile.cli.training import Roles
from fractile.cli.writing import is_parquet
from fractile.core.files import atomic_folder
from fractile.core.levels import check_levels
from fractile.distributed.partitions import connect, open_frame
from fractile.storage.archive import save

_SAMPLE_ROWS = 10_000


def refuse(**options: object) -> None:
    for name, value in options.items():
        if value:
            raise ValueError(
                f"--{name.replace('_', '-')} does not go with --scheduler. Leave it out."
            )


def fit_on_cluster(
    model: Any, data: Path, roles: Roles, output: Path, as_json: bool, scheduler: str
) -> None:
    check_destinations([output], data)
    frame = _open(data, roles.selection.categorical)
    columns = list(frame.columns)
    target, weight = (name and find_column(name, columns) for name in (roles.target, roles.weight))
    only, ignored = (find_all(columns, names) for names in roles.selection[:2])
    features = [name for name in only or columns if name not in (*ignored, target, weight)]
    assert target
    with connect(scheduler) as client, client.as_current():
        n_rows, n_known = client.gather(client.compute([frame[target].size, frame[target].count()]))
        if n_known < n_rows and not roles.drop_missing:
            raise ValueError(
                f"The target {target!r} is missing in {n_rows - n_known:,} of {n_rows:,} rows. "
                "Fill it in, or pass --drop-missing to skip those rows."
            )
        frame = frame.dropna(subset=[target]) if n_known < n_rows else frame
        sample = client.compute(
            frame[features].sample(frac=min(_SAMPLE_ROWS / max(n_known, 1), 1), random_state=0)
        ).result()
        # A column that is empty in a sample may only be rare.
        left_out = {
            k: why for k, why in reasons_to_leave_out(sample, bool(only)).items() if why != "empty"
        }
        kept = [name for name in features if name not in left_out]
        model = distributed.fit(
            model, frame, target, features=kept, sample_weight=weight, client=client
        )
    save(model, output)
    print_summary(
        model,
        Facts(target, int(n_known), int(n_rows - n_known), {}, left_out),
        {},
        output,
        None,
        as_json,
    )


def predict_on_cluster(
    model_path: Path,
    data: Path,
    output: Path | None,
    quantiles: str,
    coverage: float,
    kind: Any,
    scheduler: str,
) -> None:
    if output is None:
        raise ValueError("With --scheduler, -o names a new folder for the Parquet files. Add it.")
    if output.suffix.lower() in (".csv", ".json", ".tsv") or output.resolve().is_relative_to(
        data.resolve()
    ):
        raise ValueError(
            f"Cannot write {output}. Name a new folder for Parquet, outside the input."
        )
    model, frame = load_table_model(model_path)[0], _open(data, None)
    own = {find_column(name, list(frame.columns)): name for name in needed_columns(model)}
    levels = check_levels(quantiles.split(","), "--quantiles")
    scored = distributed.predict(model, frame.rename(columns=own), levels, coverage, kind)
    scored = scored.rename(columns={name: column for column, name in own.items()})
    with connect(scheduler) as client, atomic_folder(output) as folder:
        client.compute(scored.to_parquet(folder, write_index=False, compute=False)).result()


def regress_on_cluster(
    data: Path,
    formula: str,
    categorical: list[str] | None,
    output: Path | None,
    report: Path | None,
    as_json: bool,
    scheduler: str,
    **options: Any,
) -> None:
    check_destinations([output, report], data)
    frame = _open(data, categorical)
    options["weights"] = options["weights"] and find_column(options["weights"], list(frame.columns))
    publish_fit(
        distributed.quantreg(formula, frame, client=scheduler, **options), output, report, as_json
    )


def _open(data: Path, categorical: list[str] | None) -> Any:
    if not data.exists():
        raise FileNotFoundError(f"There is no file or folder {data}.")
    if not data.is_dir() and not is_parquet(data):
        raise ValueError(f"--scheduler reads a Parquet file, or a folder of them. Convert {data}.")
    frame = open_frame(data.resolve())
    if frame.index.name not in (None, "__null_dask_index__", *frame.columns):
        frame = frame.reset_index()
    return frame.astype(dict.fromkeys(find_all(list(frame.columns), categorical), "category"))
