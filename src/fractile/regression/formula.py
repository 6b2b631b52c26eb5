"""Turn a table into a design matrix by a formula, and later tables in the same way."""

import ast
import builtins
import contextlib
import functools
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import formulaic
import numpy as np
import pandas as pd
import scipy.sparse
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS

from fractile.core.arrays import Floats, Indices, require
from fractile.core.columns import Kind
from fractile.core.schema import locate_columns
from fractile.regression.expressions import check_traps, first_unsafe, names_in
from fractile.regression.frames import as_frame, kinds_of, prepare

_MOST_DENSE_LEVELS = 50


class Encoded(NamedTuple):
    X: Any  # without the intercept's column
    rows: Indices  # of the table; those with a gap are left out


@dataclass(frozen=True, eq=False)
class Formula:
    """The right-hand side of a formula, with what it learned from the training table."""

    text: str  # the whole formula, as written
    right: str  # its right-hand side, with any `.` spelt out
    columns: tuple[str, ...]  # of the table, that the right-hand side reads
    kinds: tuple[Kind, ...]  # of those columns
    terms: tuple[str, ...]  # the columns of the design, starting with any "Intercept"
    has_intercept: bool
    is_sparse: bool
    state: str  # a Python literal: spline knots, centres and categories
    context: dict[str, Any] = field(default_factory=dict, init=False)  # the user's own functions

    def encode(self, data: Any) -> tuple[Encoded, int]:
        """Also returns the number of rows in the table."""
        design, rows, n_rows = self.design(data)
        return Encoded(_without_intercept(design, self.has_intercept), rows), n_rows

    def design(self, data: Any) -> tuple[Any, Indices, int]:
        """The columns of all the terms, for the rows without gaps; which those are; of how many."""
        whole = as_frame(data, self.columns)
        kinds = dict(zip(self.columns, self.kinds, strict=True))
        table, rows = prepare(whole, kinds, [self._spec.formula])
        if len(rows) == 0:
            return np.empty((0, len(self.terms))), rows, len(whole)
        dropped: set[int] = set()
        with plain_errors(self.text):
            matrix = self._spec.get_model_matrix(table, self.context, drop_rows=dropped)
        if tuple(matrix.model_spec.column_names) != self.terms:
            raise ValueError(f"This table does not give the training terms of {self.text!r}.")
        return _values(matrix), np.delete(rows, sorted(dropped)), len(whole)

    def unsafe_term(self) -> str | None:
        return first_unsafe(_parse(self.right), self.columns)

    def validate(self) -> None:
        with plain_errors(self.text):
            require(self.unsafe_term() is None and self._spec is not None, "formula")

    @functools.cached_property
    def _spec(self) -> formulaic.ModelSpec:
        transforms, categories = ast.literal_eval(self.state)
        return formulaic.ModelSpec(
            _parse(self.right),
            output="sparse" if self.is_sparse else "numpy",
            transform_state=_with_arrays(transforms),
            encoder_state={
                factor: (Factor.Kind.NUMERICAL, {})
                if labels is None
                else (Factor.Kind.CATEGORICAL, {"categories": labels})
                for factor, labels in categories.items()
            },
        )


def apply_formula(
    text: str, table: pd.DataFrame, scope: Mapping[str, Any], aside: list[str]
) -> tuple[Formula, Encoded, Floats]:
    """Returns the learned formula, the design and the response.

    `scope` lends it functions, and a `.` stands for all other columns but those set `aside`.
    """
    left, right = split_formula(text, [name for name in table if name not in aside])
    context = resolve_names([left, right], list(table.columns), scope)
    columns = tuple(name for name in names_in(right) if name in table)
    kinds = kinds_of(table, [name for name in (*names_in(left), *columns) if name in table])
    table, rows = prepare(table, kinds, [left, right])
    if len(rows) == 0:
        raise ValueError(f"No row has a value for every variable of {text!r}.")
    is_sparse = any(
        kinds[name] == "category" and table[name].nunique() > _MOST_DENSE_LEVELS for name in columns
    )

    dropped: set[int] = set()  # each side adds the rows for which it has no value
    with plain_errors(text):
        left_spec = formulaic.ModelSpec(left, output="numpy")
        right_spec = formulaic.ModelSpec(right, output="sparse" if is_sparse else "numpy")
        response = left_spec.get_model_matrix(table, context, dropped)
        matrix = right_spec.get_model_matrix(table, context, dropped)
        if response.shape[0] > matrix.shape[0]:
            response = response.model_spec.get_model_matrix(table, context, dropped)

    spec, has_intercept = matrix.model_spec, "1" in map(str, right)
    categories = {name: state.get("categories") for name, (_, state) in spec.encoder_state.items()}
    spelt_out = [str(int(has_intercept)), *(_spell(term) for term in right if str(term) != "1")]
    formula = Formula(
        text=text,
        right=" + ".join(spelt_out),
        columns=columns,
        kinds=tuple(kinds[name] for name in columns),
        terms=tuple(spec.column_names),
        has_intercept=has_intercept,
        is_sparse=is_sparse,
        state=repr(_plain((spec.transform_state, categories))),
    )
    formula.context.update(context)
    formula.__dict__["_spec"] = spec
    encoded = Encoded(
        _without_intercept(_values(matrix), has_intercept), np.delete(rows, sorted(dropped))
    )
    return formula, encoded, _response(response, text)


def with_intercept(X: Any, has_intercept: bool) -> Any:
    parts = [np.ones((X.shape[0], int(has_intercept))), X]
    return scipy.sparse.hstack(parts, "csr") if scipy.sparse.issparse(X) else np.hstack(parts)


def _without_intercept(design: Any, has_intercept: bool) -> Any:
    """Contiguous, or the solver would copy it in every pass."""
    X = design[:, int(has_intercept) :]
    return X.copy("K") if isinstance(X, np.ndarray) and not X.flags.forc else X


def left_side(text: str) -> str:
    if not isinstance(text, str) or not text.partition("~")[0].strip() or "~" not in text:
        raise ValueError(f"The formula comes first, in the form 'y ~ x', but got {text!r:.60}.")
    return text.partition("~")[0].strip()


def split_formula(text: str, columns: list[str]) -> tuple[Any, Any]:
    if not isinstance(text, str):
        raise TypeError("The formula comes first, as text such as 'y ~ x', and then the table.")
    with plain_errors(text):
        parsed = formulaic.Formula.from_spec(
            text, context={"__formulaic_variables_available__": columns}
        )
    sides = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
    if not all(isinstance(side, formulaic.SimpleFormula) for side in sides):
        raise ValueError(f"A formula has the form 'y ~ x + z', but got {text!r}.")
    return sides


def resolve_names(
    sides: list[formulaic.SimpleFormula], columns: list[str], scope: Mapping[str, Any]
) -> dict[str, Any]:
    """Check that each name is a column or a function, and return those that `scope` supplies."""
    for side in sides:
        check_traps(side)
    names = [name for side in sides for name in names_in(side) if name not in columns]
    bare = {name for side in sides for name in names_in(side, skipping=r"\(")}
    # An array that happens to share a name must not stand in for a missing column.
    context = {n: scope[n] for n in names if n in scope and not hasattr(scope[n], "__len__")}
    known = {*context, *TRANSFORMS, *dir(builtins)} - bare
    unknown = [name for name in names if name not in known]
    for dotted in columns:
        if dotted.split(".")[0] in unknown:
            raise ValueError(f"Inside a function, put the name {dotted} in backticks: `{dotted}`.")
    locate_columns(unknown, columns)
    return context


def _response(matrix: Any, text: str) -> Floats:
    kinds = {kind for kind, _ in matrix.model_spec.encoder_state.values()}
    if matrix.shape[1] != 1 or Factor.Kind.CATEGORICAL in kinds:
        raise ValueError(f"The left side of {text!r} must be one column of numbers.")
    y = np.asarray(matrix, np.float64)[:, 0]
    if len(y) == 0:
        raise ValueError(f"No row has a value for every term of {text!r}.")
    if not np.isfinite(y).all():
        raise ValueError(f"The left side of {text!r} is infinite in some rows. Drop or mend them.")
    return y


def _values(matrix: Any) -> Any:
    values = matrix.__wrapped__
    values = scipy.sparse.csr_array(values) if scipy.sparse.issparse(values) else values
    values = values.astype(np.float64, copy=False)
    for column in np.flatnonzero(~np.isfinite(values.sum(axis=0)))[:1]:
        name = matrix.model_spec.column_names[column]
        raise ValueError(f"The term {name!r} is infinite in some rows. Drop or correct them.")
    return values


def _parse(right: str) -> formulaic.SimpleFormula:
    parsed = formulaic.Formula(right)
    require(isinstance(parsed, formulaic.SimpleFormula), "formula")
    return parsed


def _spell(term: Any) -> str:
    spellings = {"lookup": "`{}`", "python": "{{{}}}", "literal": "{}"}
    return ":".join(spellings[f.eval_method.value].format(f.expr) for f in term.factors)


def _plain(value: Any) -> Any:
    """As Python literals, in which a tuple stands for an array."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray):
        return (value.tolist(),)
    return value.item() if isinstance(value, np.generic) else value


def _with_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_arrays(item) for key, item in value.items()}
    return np.array(value[0]) if isinstance(value, tuple) else value


@contextlib.contextmanager
def plain_errors(text: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            # Left as a warning, an unseen category would pass for the baseline.
            warnings.simplefilter("error", formulaic.errors.DataMismatchWarning)
            yield
    except (FormulaicError, SyntaxError, formulaic.errors.DataMismatchWarning) as error:
        cause = str(error).split("\n")[0].split(" They are being cast")[0]
        raise ValueError(f"Cannot apply the formula {text!r}: {cause}") from None
