"""The right side of a nonlinear formula: a Python expression in columns and parameters."""

import ast
import functools
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from fractile.core.arrays import Floats, Indices, require
from fractile.core.columns import Kind
from fractile.core.schema import list_some
from fractile.regression.expressions import first_unsafe, names_in
from fractile.regression.formula import plain_errors, resolve_names
from fractile.regression.frames import as_frame, kinds_of, prepare
from fractile.regression.nonlinear.shapes import SHAPES

Values = dict[str, Any]  # a table's columns, by name
Evaluate = Callable[[Sequence[Any]], Floats]  # from each parameter's value, or value in each row

_FUNCTIONS = {name: TRANSFORMS[name] for name in ("np", "exp", "exp2", "log", "log2", "log10")}
_FUNCTIONS |= {name: shape.function for name, shape in SHAPES.items()}


@dataclass(frozen=True, eq=False)
class Curve:
    expression: str
    parameters: tuple[str, ...]
    columns: tuple[str, ...]
    kinds: tuple[Kind, ...]
    context: dict[str, Any] = field(default_factory=dict, init=False)  # the user's own functions

    @classmethod
    def read(
        cls, expression: str, given: Sequence[str], table: pd.DataFrame, scope: Mapping[str, Any]
    ) -> "Curve":
        """`given` are the parameters that have a starting value."""
        expression, own = _spell_out(expression.strip(), list(table.columns))
        side = _as_factor(expression)
        names, parameters = names_in(side), tuple(dict.fromkeys([*own, *given]))
        if unused := [name for name in parameters if name not in names or name in table]:
            raise ValueError(
                f"start has {list_some(unused)}, but a parameter must be a name in the formula "
                "that is not a column."
            )
        try:
            context = resolve_names([side], [*table.columns, *parameters], {**_FUNCTIONS, **scope})
        except ValueError as error:
            raise ValueError(f"{error} A parameter needs a value in start=.") from None
        if not parameters:
            raise ValueError("The curve has no parameters. Name them, as in start={'a': 1}.")
        columns = tuple(name for name in names if name in table)
        curve = cls(expression, parameters, columns, tuple(kinds_of(table, list(columns)).values()))
        curve.context.update({k: v for k, v in context.items() if v is not _FUNCTIONS.get(k)})
        return curve

    def encode(self, data: Any) -> tuple[Values, Indices, int]:
        """The columns, for the rows without gaps; which those are; of how many."""
        whole = as_frame(data, self.columns)
        kinds = dict(zip(self.columns, self.kinds, strict=True))
        table, rows = prepare(whole, kinds, [_as_factor(self.expression)])
        return {name: np.asarray(table[name]) for name in table}, rows, len(whole)

    def bind(self, values: Values, n_rows: int) -> Evaluate:
        def evaluate(parameters: Sequence[Any]) -> Floats:
            named = dict(zip(self.parameters, parameters, strict=True))
            return np.broadcast_to(self._evaluate(self.expression, values | named), n_rows)

        return evaluate

    def self_start(self, values: Values, y: Floats) -> dict[str, float]:
        """Starting values, if the whole curve is one of the known shapes."""
        call = _parse(self.expression)
        if not (isinstance(call, ast.Call) and ast.unparse(call.func) in SHAPES and call.args):
            return {}
        if (shape := ast.unparse(call.func)) in self.context:
            return {}
        if any(getattr(node, "id", "") in self.parameters for node in ast.walk(call.args[0])):
            return {}
        x = self._evaluate(ast.unparse(call.args[0]), values)
        if not np.isfinite(x).all():
            raise ValueError(f"The first argument of {shape} is not finite in every row.")
        return dict(zip(map(ast.unparse, call.args[1:]), SHAPES[shape].start(x, y), strict=False))

    def unsafe_term(self) -> str | None:
        is_foreign = any(name in _FUNCTIONS for name in self.context)
        unsafe = first_unsafe(_as_factor(self.expression), self.columns + self.parameters, SHAPES)
        return self.expression if is_foreign else unsafe

    def validate(self) -> None:
        require(self.unsafe_term() is None and len(self.columns) == len(self.kinds), "curve")

    def _evaluate(self, expression: str, values: Values) -> Floats:
        names = _FUNCTIONS | self.context | values | {"_values": values}
        try:
            with np.errstate(all="ignore"):
                return np.asarray(eval(_compile(expression), names), np.float64)
        except (TypeError, NameError) as error:
            raise ValueError(f"Cannot work out {self.expression!r}: {error}") from None


def derivatives(evaluate: Evaluate, parameters: Sequence[Any], sizes: Floats) -> Floats:
    """(n_rows, n_parameters), by central differences. `sizes` are the parameters' rough sizes."""
    columns = []
    for j, step in enumerate(1e-5 * sizes):
        up, down = (
            evaluate([*parameters[:j], parameters[j] + shift, *parameters[j + 1 :]])
            for shift in (step, -step)
        )
        with np.errstate(all="ignore"):
            columns.append((up - down) / (2 * step))
    return np.array(columns).T


def _spell_out(expression: str, columns: list[str]) -> tuple[str, list[str]]:
    """`logistic(x)` gains its parameters' usual names. Also returns a self-starting curve's."""
    _as_factor(expression)
    call = _parse(expression)
    if not (isinstance(call, ast.Call) and (name := ast.unparse(call.func)) in SHAPES):
        return expression, []
    if len(call.args) > 1 or call.keywords:
        given = [argument.id for argument in call.args[1:] if isinstance(argument, ast.Name)]
        return expression, [name for name in given if name not in columns]
    usual = list(inspect.signature(SHAPES[name].function).parameters)[1:]
    usual = [name + "_" * (name in columns) for name in usual]
    return f"{expression.removesuffix(')')}, {', '.join(usual)})", usual


def _as_factor(expression: str) -> formulaic.SimpleFormula:
    """So that the checks on a linear formula's terms apply to it."""
    with plain_errors(expression):
        side = formulaic.Formula(f"0 + {{{expression}}}")
        is_one = (
            isinstance(side, formulaic.SimpleFormula) and len(side) == len(side[0].factors) == 1
        )
        _parse(expression)
    require(is_one, "curve")
    return side


def _parse(expression: str) -> ast.expr:
    plain = re.sub(r"`([^`]*)`", lambda found: f"_values[{found[1]!r}]", expression)
    return ast.parse(plain, mode="eval").body


@functools.lru_cache(maxsize=64)
def _compile(expression: str) -> Any:
    return compile(ast.Expression(_parse(expression)), "<curve>", "eval")
