"""Look inside a formula's terms, which are Python expressions."""

import ast
import re
from collections.abc import Iterable

import formulaic
from formulaic.transforms import TRANSFORMS

_NUMPY = "abs arcsinh cbrt ceil clip cos exp expm1 floor log log10 log1p log2 maximum minimum pi"
_NUMPY += " power round sign sin sqrt square tan tanh where"
_CONTRASTS = "SAS diff helmert poly sum treatment"
_SAFE_ATTRIBUTES = {f"np.{name}" for name in _NUMPY.split()}
_SAFE_ATTRIBUTES |= {f"contr.{name}" for name in _CONTRASTS.split()}
_SAFE_FUNCTIONS = (set(TRANSFORMS) - {"np", "contr", "hashed"}) | {"abs"}
_FROM_R = {"factor": "C()", "ns": "cr()", "offset": "I(y - z) on the left", "sqrt": "np.sqrt()"}
_ACROSS_ROWS = "bfill cummax cummin cumprod cumsum diff ffill lag max mean median min pct_change"
_ACROSS_ROWS += " percentile quantile rank rolling shift std sum var"
_SAFE_SYNTAX = (ast.Constant, ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.Tuple, ast.keyword)
_SAFE_PARTS = (ast.operator, ast.unaryop, ast.cmpop, ast.Load, ast.Name, ast.Call)


def names_in(formula: formulaic.SimpleFormula, skipping: str = "$^") -> list[str]:
    """Every name that could be a column, outside the factors that match `skipping`."""
    names = []
    for expression, tree in _factors(formula):
        if re.search(skipping, expression):
            continue
        if tree is None:
            names.append(expression)
            continue
        names += re.findall(r"`([^`]*)`", expression)
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id != "_":
                names.append(node.id)
            elif isinstance(node, ast.Call) and ast.unparse(node.func) == "Q" and node.args:
                names.append(str(getattr(node.args[0], "value", "")))
    return list(dict.fromkeys(names))


def check_traps(formula: formulaic.SimpleFormula) -> None:
    """Refuse what would run, but not as its author meant."""
    for expression, tree in _factors(formula):
        for node in ast.walk(tree) if tree else ():
            if isinstance(node, ast.BitXor):
                raise ValueError(f"In {expression!r}, write a power with ** in place of ^.")
            name = ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""
            if name in _ACROSS_ROWS.split() and not ast.unparse(node).startswith("contr."):
                raise ValueError(
                    f"{expression!r} depends on other rows, which dropped rows and new data would "
                    "change. Compute it as a column first, or use center() or scale()."
                )
            if isinstance(node, ast.Call) and ast.unparse(node.func) in _FROM_R:
                raise ValueError(f"In {expression!r}, write {_FROM_R[name]} in place of {name}().")


def first_unsafe(
    formula: formulaic.SimpleFormula, columns: tuple[str, ...], functions: Iterable[str] = ()
) -> str | None:
    """The first factor that is more than arithmetic and known functions of these columns."""
    known = {*_SAFE_FUNCTIONS, *functions}
    allowed = {*columns, *known, "_"}

    def is_safe(node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute):
            return ast.unparse(node) in _SAFE_ATTRIBUTES
        if isinstance(node, ast.Name) and (node.id not in allowed or node.id.startswith("__")):
            return False
        if isinstance(node, ast.Call) and ast.unparse(node.func) not in (known | _SAFE_ATTRIBUTES):
            return False
        is_known = isinstance(node, _SAFE_SYNTAX + _SAFE_PARTS)
        return is_known and all(map(is_safe, ast.iter_child_nodes(node)))

    return next((text for text, tree in _factors(formula) if tree and not is_safe(tree)), None)


def _factors(formula: formulaic.SimpleFormula) -> list[tuple[str, ast.expr | None]]:
    """Each factor's text, and its syntax tree unless it is just a column's name."""
    return [
        (factor.expr, _parse(factor.expr) if factor.eval_method.value == "python" else None)
        for term in formula
        for factor in term.factors
        if factor.eval_method.value != "literal" or not factor.expr.replace(".", "").isdigit()
    ]


def _parse(expression: str) -> ast.expr:
    # Beside quotes, a backtick could hide code from us that formulaic would still run.
    is_plain = not re.search(r"`.*['\"#\\]|['\"#\\].*`", expression, re.DOTALL)
    pattern = r"`[^`]*`" if is_plain else r"`[\w .%/-]*`"
    return ast.parse(re.sub(pattern, "_", expression).strip(), mode="eval").body
