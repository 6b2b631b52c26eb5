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
from fractile.core.columns import Kind, Table, as_labels, kind_of
from fractile.core.schema import Feature, locate_columns
from fractile.regression.expressions import check_traps, first_unsafe, names_in

_MOST_DENSE_LEVELS = 50
_ABOUT_GAPS = r"\b(fillna|isna|notna|isnull|isnan|nan_to_num)\("
_FACTOR = r"^C\("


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
        whole = as_frame(data, self.columns)
        table, rows = _prepare(whole, dict(zip(self.columns, self.kinds, strict=True)), self._sides)
        if len(rows) == 0:
            return Encoded(np.empty((0, len(self.terms) - self.has_intercept)), rows), len(whole)
        dropped: set[int] = set()
        with _plain_errors(self.text):
            matrix = self._spec.get_model_matrix(table, self.context, drop_rows=dropped)
        if tuple(matrix.model_spec.column_names) != self.terms:
            raise ValueError(f"This table does not give the training terms of {self.text!r}.")
        return _encoded(matrix, self.has_intercept, rows, dropped), len(whole)

    def unsafe_term(self) -> str | None:
        return first_unsafe(_parse(self.right), self.columns)

    def validate(self) -> None:
        with _plain_errors(self.text):
            require(self.unsafe_term() is None and self._spec is not None, "formula")

    @property
    def _sides(self) -> list[formulaic.SimpleFormula]:
        return [self._spec.formula]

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
    names = names_in(left) + names_in(right)
    context = {
        name: scope[name]
        for name in names
        # An array that happens to share a name must not stand in for a missing column.
        if name in scope and name not in table and not hasattr(scope[name], "__len__")
    }
    for side in left, right:
        check_traps(side)
    known = {*context, *TRANSFORMS, *dir(builtins)} - {
        *names_in(left, r"\("),
        *names_in(right, r"\("),
    }
    for dotted in table.columns:
        if "." in dotted and dotted.split(".")[0] in set(names) - known - set(table):
            raise ValueError(f"Inside a function, put the name {dotted} in backticks: `{dotted}`.")
    locate_columns([name for name in names if name not in known], list(table.columns))
    columns = tuple(name for name in names_in(right) if name in table)
    used = [name for name in dict.fromkeys(names) if name in table]
    kinds = {name: kind_of(column, name) for name, column in _columns(table, used).items()}
    table, rows = _prepare(table, kinds, [left, right])
    is_sparse = any(
        kinds[name] == "category" and table[name].nunique() > _MOST_DENSE_LEVELS for name in columns
    )
    if len(rows) == 0:
        raise ValueError(f"No row has a value for every variable of {text!r}.")

    dropped: set[int] = set()  # each side adds the rows for which it has no value
    with _plain_errors(text):
        output = "sparse" if is_sparse else "numpy"
        response = formulaic.ModelSpec(left, output=output).get_model_matrix(
            table, context, dropped
        )
        matrix = formulaic.ModelSpec(right, output=output).get_model_matrix(table, context, dropped)
        if response.shape[0] > matrix.shape[0]:
            response = response.model_spec.get_model_matrix(table, context, dropped)
    if response.shape[1] != 1 or any(
        kind.value != "numerical" for kind, _ in response.model_spec.encoder_state.values()
    ):
        raise ValueError(f"The left side of {text!r} must be one column of numbers.")
    y = np.asarray(response.toarray() if is_sparse else response, np.float64)[:, 0]
    if len(y) == 0:
        raise ValueError(f"No row has a value for every variable of {text!r}.")
    if not np.isfinite(y).all():
        raise ValueError(
            f"The left side of {text!r} is infinite in some rows. Drop or correct them."
        )

    spec = matrix.model_spec
    categories = {name: state.get("categories") for name, (_, state) in spec.encoder_state.items()}
    has_intercept = "1" in map(str, right)
    spelt_out = " + ".join(
        ["1" if has_intercept else "0", *(_spell(t) for t in right if str(t) != "1")]
    )
    state = repr(_plain((spec.transform_state, categories)))
    formula = Formula(
        text,
        spelt_out,
        columns,
        tuple(map(kinds.__getitem__, columns)),
        tuple(spec.column_names),
        has_intercept,
        is_sparse,
        state,
    )
    formula.context.update(context)
    formula.__dict__["_spec"] = spec
    return formula, _encoded(matrix, has_intercept, rows, dropped), y


def split_formula(text: str, columns: list[str]) -> tuple[Any, Any]:
    if not isinstance(text, str):
        raise TypeError("The formula comes first, as text such as 'y ~ x', and then the table.")
    with _plain_errors(text):
        parsed = formulaic.Formula.from_spec(
            text, context={"__formulaic_variables_available__": columns}
        )
    sides = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
    if not all(isinstance(side, formulaic.SimpleFormula) for side in sides):
        raise ValueError(f"A formula has the form 'y ~ x + z', but got {text!r}.")
    return sides


def as_frame(data: Any, columns: tuple[str, ...] | None = None) -> pd.DataFrame:
    """Any table with named columns, or a dictionary of them, as a frame indexed by position."""
    if isinstance(data, Mapping):
        are_scalars = not any(np.ndim(value) for value in data.values())
        data = pd.DataFrame([data] if are_scalars else data)
    values = _columns(data, None if columns is None else list(columns))
    return pd.DataFrame(values, index=range(Table(data).n_rows), copy=False)


def _prepare(
    table: pd.DataFrame, kinds: Mapping[str, Kind], sides: list[formulaic.SimpleFormula]
) -> tuple[pd.DataFrame, Indices]:
    """The columns in forms that formulaic cannot misread, and the rows without gaps."""
    in_arithmetic = {name for side in sides for name in names_in(side, _FACTOR)}
    needs_values = {name for side in sides for name in names_in(side, _ABOUT_GAPS)}
    columns, has_gap = {}, np.zeros(len(table), bool)
    for name, column in _columns(table, list(kinds)).items():
        if kinds[name] == "category":
            columns[name] = _as_factor(column)
        else:
            values = Feature(name, kinds[name]).encode(column)  # floats, which cannot overflow
            columns[name] = values if kinds[name] == "number" else values / 86_400
        has_gap |= pd.isna(columns[name]) & (name in needs_values)
    # Gaps go first, or they would spoil centres and knots, and leave levels without rows.
    rows = np.flatnonzero(~has_gap)
    for name, values in columns.items():
        values = values[rows] if has_gap.any() else values
        if kinds[name] == "category":
            values = values.remove_unused_categories()
        elif name not in in_arithmetic and (values % 1 == 0).all():
            values = values.astype(np.int64)  # so that a level is called 3, not 3.0
        columns[name] = values
    return pd.DataFrame(columns, index=range(len(rows)), copy=False), rows


def _as_factor(column: Any) -> pd.Categorical:
    """With labels that a model file can hold."""
    factor = pd.Categorical(column)
    if factor.categories.dtype.kind in "iub" or factor.categories.inferred_type == "string":
        return factor
    return factor.rename_categories(as_labels(factor.categories)[1])


def _columns(data: Any, names: list[str] | None) -> dict[str, Any]:
    table = Table(data)
    if table.names is None:
        raise TypeError("A formula needs named columns: pass a data frame or a dictionary.")
    names = table.names if names is None else names
    return dict(zip(names, map(table.column, locate_columns(names, table.names)), strict=True))


def _encoded(matrix: Any, has_intercept: bool, rows: Indices, dropped: set[int]) -> Encoded:
    values = matrix.__wrapped__[:, has_intercept:]
    X = scipy.sparse.csr_array(values) if scipy.sparse.issparse(values) else values.copy("K")
    X = X.astype(np.float64, copy=False)
    for column in np.flatnonzero(~np.isfinite(X.sum(axis=0)))[:1]:
        name = matrix.model_spec.column_names[column + has_intercept]
        raise ValueError(f"The term {name!r} is infinite in some rows. Drop or correct them.")
    return Encoded(X, np.delete(rows, sorted(dropped)))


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
def _plain_errors(text: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            # Left as a warning, an unseen category would pass for the baseline.
            warnings.simplefilter("error", formulaic.errors.DataMismatchWarning)
            yield
    except (FormulaicError, SyntaxError, formulaic.errors.DataMismatchWarning) as error:
        cause = str(error).split("\n")[0].split(" They are being cast")[0]
        raise ValueError(f"Cannot apply the formula {text!r}: {cause}") from None
