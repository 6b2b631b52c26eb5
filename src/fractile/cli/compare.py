"""`fractile compare`."""

import json
import sys

from fractile.cli.reading import Reader
from fractile.cli.training import Roles, read_training
from fractile.evaluation.compare import compare


def compare_on_file(
    reader: Reader,
    roles: Roles,
    models: str | None,
    folds: int | None,
    coverage: float,
    as_json: bool,
) -> None:
    names = [name.strip() for name in models.split(",")] if models else None
    X, y, weights, groups, left_out, _ = read_training(reader, roles)
    for column, why in left_out.items():
        print(f"Left out {column!r}, which is {why}.", file=sys.stderr)
    result = compare(
        names, X, y, cv=folds or "auto", coverage=coverage, groups=groups, sample_weight=weights
    )
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)
