"""`fractile fit`."""

import ast
import contextlib
import dataclasses
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from fractile.calibration.splitting import make_folds
from fractile.cli.reading import Reader
from fractile.cli.source import check_destinations
from fractile.cli.spelling import ISO
from fractile.cli.training import Roles, Training, read_training
from fractile.core.arrays import Indices, evenly_spaced
from fractile.core.files import written
from fractile.core.schema import Feature
from fractile.core.text import number, percent, table
from fractile.core.wrappers import fit_keywords, takes_groups
from fractile.evaluation.evaluate import evaluate
from fractile.models.transformed import TransformedQuantileRegressor
from fractile.names import model_named
from fractile.storage.archive import save_with_spellings

_FEWEST_REPORTED, _MOST_REPORTED = 40, 50_000


def build_model(name: str, transform: str | None, settings: list[str]) -> Any:
    model = model_named(name)
    if "random_state" in model.get_params():
        model.set_params(random_state=0)  # the same command gives the same model
    model.set_params(**dict(map(_parse_setting, settings)))
    return TransformedQuantileRegressor(model, transform) if transform else model


def fit_and_save(
    model: Any, reader: Reader, roles: Roles, output: Path, report: Path | None, as_json: bool
) -> None:
    check_destinations([output, report], reader.path)
    if roles.group and not takes_groups(model):
        raise ValueError("This model cannot hold out whole groups. Use --model boosted.")
    training = read_training(reader, roles)
    page = _report(clone(model), training) if report else ""
    _fit(model, training, slice(None))
    save_with_spellings(model, output, reader.spellings)
    written(page, report)

    gaps = {name: int(count) for name, count in training.X.isna().sum().items()}
    facts = Facts(
        str(training.y.name), len(training.y), training.n_dropped, gaps, training.left_out
    )
    print_summary(model, facts, reader.spellings, output, report, as_json)


class Facts(NamedTuple):
    target: str
    n_rows: int
    n_dropped: int
    gaps: dict[str, int]  # where they were counted
    left_out: dict[str, str]


def print_summary(
    model: Any,
    facts: Facts,
    spellings: dict[str, str],
    output: Path,
    report: Path | None,
    as_json: bool,
) -> None:
    entries = getattr(getattr(model, "model_", model), "entries_", ())
    summary = {
        "target": facts.target,
        "n_rows": facts.n_rows,
        "n_dropped": facts.n_dropped,
        "features": {
            f.name: {
                "kind": f.kind,
                "read_as": _describe(f, spellings),
                "n_gaps": facts.gaps.get(f.name),
            }
            for f in model.schema_.features
        },
        "left_out": facts.left_out,
        "leaderboard": list(map(dataclasses.asdict, entries)),
        "model": str(output),
        "report": report and str(report),
    }
    print(json.dumps(summary, indent=2) if as_json else _as_text(summary))


def _fit(model: Any, training: Training, rows: Indices | slice) -> None:
    X, y, weights, groups = (None if part is None else part.iloc[rows] for part in training[:4])
    model.fit(X, y, **fit_keywords(model, sample_weight=weights, groups=groups))


def _report(model: Any, training: Training) -> str:
    from fractile.report.evaluation import evaluation_page

    X, y, weights, groups = training[:4]
    if len(y) < _FEWEST_REPORTED:
        raise ValueError(f"--report needs {_FEWEST_REPORTED} rows, to hold some out. Leave it out.")
    folds = make_folds(
        4, y.to_numpy(), np.ones(len(y), bool), groups, np.random.RandomState(0), 1, False
    )
    train, test, _ = folds.splits[0]
    _fit(model, training, train)
    held_out, trained = (
        evaluate(
            model,
            X.iloc[some],
            y.iloc[some],
            sample_weight=None if weights is None else weights.iloc[some],
        )
        for some in (rows[evenly_spaced(len(rows), _MOST_REPORTED)] for rows in (test, train))
    )
    note = (
        f"Judged on {held_out.coverage.n_rows:,} rows that were held out from a fit on "
        f"{len(train):,} others. The saved model was then fitted on all {len(y):,}."
    )
    return evaluation_page(held_out, trained, note)


def _as_text(summary: dict[str, Any]) -> str:
    rows = [[name, f["read_as"], number(f["n_gaps"])] for name, f in summary["features"].items()]
    rows += [[column, f"{why}, left out", ""] for column, why in summary["left_out"].items()]
    parts = [table([["Feature", "Read as", "Gaps"], *rows], n_left=2)]
    if "an id" in summary["left_out"].values():
        parts.append("To use a column that was taken for an id, name it in --features.")
    if entries := sorted(
        summary["leaderboard"], key=lambda e: (bool(e["note"]), e["pinball"] or 0)
    ):
        rows = [
            [
                e["model"],
                e["note"] or number(e["pinball"]),
                percent(e["weight"]),
                f"{e['seconds'] or 0:.1f}",
            ]
            for e in entries
        ]
        parts.append(table([["Model", "Held-out pinball", "Weight", "Seconds"], *rows]))
    report = f" The report is {summary['report']}." if summary["report"] else ""
    parts.append(
        f"Fitted {summary['target']!r} on {summary['n_rows']:,} rows; dropped "
        f"{summary['n_dropped']:,}. Saved to {summary['model']}.{report}"
    )
    return "\n\n".join(parts)


def _parse_setting(setting: str) -> tuple[str, Any]:
    name, equals, value = setting.partition("=")
    if not equals:
        raise ValueError(f"--set takes name=value, as in n_estimators=500, but got {setting!r}.")
    with contextlib.suppress(ValueError, SyntaxError):
        return name, ast.literal_eval(value.capitalize())  # so that false is False
    return name, value


def _describe(feature: Feature, spellings: dict[str, str]) -> str:
    if feature.kind == "category":
        return f"{len(feature.categories):,} categories"
    spelling = spellings.get(feature.name, ".")
    shown = {".": "", ",": ", decimal comma", ISO: ""}.get(spelling, f", as {spelling}")
    return feature.kind + shown
