"""`fractile fit`."""

import ast
import contextlib
from pathlib import Path
from typing import Any

from fractile.cli.reading import Reader
from fractile.cli.source import check_destination
from fractile.cli.training import Roles, read_training
from fractile.core.schema import Feature
from fractile.core.text import number, percent, table
from fractile.core.wrappers import fit_keywords, takes_groups
from fractile.models.auto import Entry
from fractile.models.transformed import TransformedQuantileRegressor
from fractile.names import model_named
from fractile.storage.archive import save


def build_model(name: str, transform: str | None, settings: list[str]) -> Any:
    model = model_named(name)
    if "random_state" in model.get_params():
        model.set_params(random_state=0)  # the same command gives the same model
    model.set_params(**dict(map(_parse_setting, settings)))
    return TransformedQuantileRegressor(model, transform) if transform else model


def fit_and_save(model: Any, reader: Reader, roles: Roles, output: Path) -> None:
    check_destination(output, reader.path)
    if roles.group and not takes_groups(model):
        raise ValueError("This model cannot hold out whole groups. Use --model boosted.")
    X, y, weights, groups, left_out = read_training(reader, roles)
    model.fit(X, y, weights, **fit_keywords(model, groups=groups))
    save(model, output)

    gaps = X.isna().sum()
    rows = [[f.name, _describe(f), f"{gaps[f.name]:,}"] for f in model.schema_.features]
    rows += [[column, f"{why}, left out", ""] for column, why in left_out.items()]
    print(table([["Feature", "Read as", "Gaps"], *rows], n_left=2))
    if entries := getattr(getattr(model, "model_", model), "entries_", None):
        print(f"\n{_leaderboard(entries)}")
    print(f"\nFitted {y.name!r} on {len(y):,} rows. Saved to {output}.")


def _leaderboard(entries: tuple[Entry, ...]) -> str:
    rows = [
        [
            entry.model,
            entry.note or number(entry.pinball),
            percent(entry.weight),
            f"{entry.seconds or 0:.1f}",
        ]
        for entry in sorted(entries, key=lambda entry: (bool(entry.note), entry.pinball))
    ]
    return table([["Model", "Held-out pinball", "Weight", "Seconds"], *rows])


def _parse_setting(setting: str) -> tuple[str, Any]:
    name, equals, value = setting.partition("=")
    if not equals:
        raise ValueError(f"--set takes name=value, as in n_estimators=500, but got {setting!r}.")
    with contextlib.suppress(ValueError, SyntaxError):
        return name, ast.literal_eval(value.capitalize())  # so that false is False
    return name, value


def _describe(feature: Feature) -> str:
    return f"{len(feature.categories):,} categories" if feature.kind == "category" else feature.kind
