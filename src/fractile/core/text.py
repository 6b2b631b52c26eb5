"""Numbers and tables as plain text."""

from collections.abc import Sequence


def number(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def table(rows: Sequence[Sequence[str]], n_left: int = 1) -> str:
    """Align the first `n_left` columns left and the others right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if j < n_left else cell.rjust(width)
            for j, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


def name_of(values: object, otherwise: str = "the outcome") -> str:
    """The name of a pandas or Polars series."""
    return str(getattr(values, "name", None) or otherwise)


def printable(text: str) -> str:
    """Users' labels must not break a line or steer the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]
