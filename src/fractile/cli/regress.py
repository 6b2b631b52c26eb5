"""`fractile regress`."""

import builtins
from pathlib import Path
from typing import Any

from formulaic.transforms import TRANSFORMS

from fractile.cli.reading import Reader
from fractile.cli.selection import find_all
from fractile.cli.source import INDEX_NAMES, check_destinations
from fractile.core.files import atomic_output
from fractile.core.schema import Feature
from fractile.regression.expressions import names_in
from fractile.regression.formula import split_formula
from fractile.regression.quantreg import quantreg
from fractile.regression.result import QuantileFit

_FORMULA_STARTS = ("=", "+", "-", "@")


def regress_file(
    reader: Reader,
    formula: str,
    categorical: list[str],
    output: Path | None,
    report: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    check_destinations([output, report], reader.path)
    labelled = find_all(list(reader.types), categorical)
    sides = split_formula(formula, [column for column in reader.types if column not in INDEX_NAMES])
    functions = {*TRANSFORMS, *dir(builtins)} - set(reader.types)
    names = [name for side in sides for name in names_in(side) if name not in functions]
    columns = {reader.find(name): name for name in names}
    for option in ("weights", "cluster"):
        if options[option]:
            column = reader.find(options[option])
            options[option] = columns.setdefault(column, column)
    table = reader.read(
        {
            column: Feature(name, "category" if column in labelled else reader.kind_of(column))
            for column, name in columns.items()
        }
    )

    publish_fit(quantreg(formula, table, random_state=0, **options), output, report, as_json)


def publish_fit(fit: QuantileFit, output: Path | None, report: Path | None, as_json: bool) -> None:
    tidy = fit.tidy()
    if report:
        fit.to_html(report)
    if output:
        # A leading quote keeps a spreadsheet from running a term as a formula.
        terms = [f"'{term}" if term.startswith(_FORMULA_STARTS) else term for term in tidy.term]
        with atomic_output(output) as temporary:
            tidy.assign(term=terms).to_csv(temporary, index=False)
    print(
        tidy.to_json(orient="records", indent=2, double_precision=15) if as_json else fit.summary()
    )
