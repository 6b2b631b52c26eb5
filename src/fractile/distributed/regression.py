"""`quantreg` on partitions."""

import functools
import re
from typing import Any

import numpy as np
import pandas as pd
from formulaic.utils.context import capture_context
from numpy.typing import ArrayLike

from fractile.core.levels import warn_if_extreme
from fractile.core.threads import serial_blas
from fractile.distributed.census import Roles
from fractile.distributed.exact import Encode, pilot_size, solve_partitions
from fractile.distributed.partitions import connect, lottery, open_frame, scan, select
from fractile.regression.expressions import names_in
from fractile.regression.formula import Formula, apply_formula, left_side, split_formula
from fractile.regression.frames import as_frame, needing_values
from fractile.regression.linear_fit import ExactFit
from fractile.regression.reading import Options, Reading
from fractile.solver.certificate import Certificate
from fractile.solver.design import dense_rows
from fractile.solver.fitting import Data

_MOST_LEVELS = 2_000


def quantreg(
    formula: str,
    data: Any,
    quantiles: ArrayLike = 0.5,
    *,
    weights: str | None = None,
    confidence: float = 0.95,
    client: Any = None,
) -> ExactFit:
    """`fractile.quantreg` for all rows of a Dask DataFrame or a folder of Parquet files.

    Standard errors are Powell's sandwich. Terms that learn from the data, such as a spline's knots
    or `center(x)`, learn from a sample. `weights` names a column, and `client` is as for `fit`.
    """
    options = Options.check(quantiles, "band", ["band"], confidence, 2, None)
    frame, scope = open_frame(data), capture_context(1) or {}
    columns, aside = list(frame.columns), [weights] if weights else []
    sides = split_formula(formula, [name for name in columns if name not in aside])
    used = [name for side in sides for name in names_in(side) if name in columns]
    factors = [
        name
        for name in used
        if frame.dtypes[name].kind not in "fiubM"
        or re.search(rf"C\(`?{re.escape(name)}`?[,)]", formula)
    ]
    complete = [name for name in used if name in needing_values(sides)]
    if not used:
        apply_formula(formula, as_frame(frame._meta), scope, aside)  # which names what is missing
    frame = select(frame, [*used, weights])

    with connect(client) as cluster, serial_blas():
        n_given = sum(scan(cluster, select(frame, used[:1]), lambda part, _: len(part), "Counting"))
        if n_given == 0:
            raise ValueError("The table is empty. At least one row is needed.")
        share = pilot_size(n_given, 4 * len(used)) / n_given
        draw = functools.partial(_draw, share, factors, complete, weights)
        drawn, extremes, n_complete = zip(*scan(cluster, frame, draw, "Sampling"), strict=True)
        sample = as_frame(pd.concat([part for part in drawn if len(part)] or drawn))
        table = as_frame(pd.concat([part for part in (*drawn, *extremes) if len(part)] or drawn))

        left = left_side(formula)
        learned, response = [
            apply_formula(text, table, scope, aside)[0]
            for text in (formula, f"{left} ~ 0 + {left}")
        ]
        encode = functools.partial(_encode, learned, response, weights)
        _check_row_by_row(encode, table)
        rows = encode(sample if len(sample) > 100 else table)._replace(n_jobs=None)
        found = solve_partitions(
            cluster, frame, encode, rows, share, sum(n_complete), options.levels
        )

    warn_if_extreme(options.levels, found.n_rows)
    reading = Reading(learned, found.pilot, n_given - found.n_rows, 1.0)
    return ExactFit(
        **reading.report(options, found.faults + reading.redundancy(), n_rows=found.n_rows),
        **reading.linear_part(outcome.coefficients for outcome in found.outcomes),
        text=formula,
        whitened_covariance=found.covariance,
        has_error=found.has_error,
        converged=np.ones(len(options.levels), bool),
        certificate=Certificate.of(found.outcomes),
    )


def _draw(
    share: float,
    factors: list[str],
    complete: list[str],
    weight: str | None,
    part: pd.DataFrame,
    number: int,
) -> tuple[pd.DataFrame, pd.DataFrame, int]:
    """Of the complete rows: a sample; some that show every level and every range; and the count."""
    part = _counted(part, weight).dropna(subset=complete).reset_index(drop=True)
    shown: list[int] = []
    for name in part.columns:
        if len(values := part[name].dropna()) == 0:
            continue
        shown += (
            [*values.drop_duplicates().index]
            if name in factors
            else [values.idxmin(), values.idxmax()]
        )
        if name in factors and values.nunique() > _MOST_LEVELS:
            raise ValueError(f"Column {name!r} has over {_MOST_LEVELS:,} categories. Merge some.")
    return part[lottery(0, number, len(part)) < share], part.iloc[sorted(set(shown))], len(part)


def _check_row_by_row(encode: Encode, table: pd.DataFrame) -> None:
    """A term that looks at other rows would mean something else in each partition."""
    whole, few = (encode(rows) for rows in (table, table[:7]))
    first = slice(len(few.y))
    if not (
        np.allclose(dense_rows(whole.X, first), dense_rows(few.X, first))
        and np.allclose(whole.y[first], few.y)
    ):
        raise ValueError(
            "A term of the formula depends on other rows. Compute it as a column first."
        )


def _counted(part: pd.DataFrame, weight: str | None) -> pd.DataFrame:
    if weight is None:
        return part
    part = part[part[weight].notna()]
    return part.iloc[Roles([], weight, weight).outcomes(part)[0]]


def _encode(formula: Formula, response: Formula, weight: str | None, part: pd.DataFrame) -> Data:
    part = _counted(part, weight)
    try:
        (X, own), (y, other) = formula.encode(part)[0], response.encode(part)[0]
    except ValueError as error:
        raise ValueError(
            f"{error} On a cluster, compute what goes into bs() or C() as a column first."
        ) from None
    if len(own) < len(part) or len(other) < len(part):
        own, in_own, in_other = np.intersect1d(own, other, True, True)
        X, y = X[in_own], y[in_other]
    weights = None if weight is None else part[weight].to_numpy(np.float64)[own]
    return Data(X, y[:, 0], weights, formula.has_intercept, 1)
