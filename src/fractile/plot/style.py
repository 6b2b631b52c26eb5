"""What all plots share. The colours are Okabe and Ito's, which colour-blind readers tell apart."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, ScalarFormatter

from fractile.core.text import printable

BLUE, SKY, ORANGE, RED, GREEN, PINK, GREY = (
    "#0072B2",
    "#56B4E9",
    "#E69F00",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#666666",
)
BAND: dict[str, Any] = {"color": SKY, "alpha": 0.35, "linewidth": 0}
REFERENCE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}
_LONGEST_LABEL = 32


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        return plt.figure(layout="constrained").add_subplot()
    return ax


def label(text: object) -> str:
    """Users' text stays text: a dollar sign starts no formula, and an underscore hides nothing."""
    text = printable(str(text))
    text = text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
    return " " * text.startswith("_") + text.replace("$", r"\$")


def row_labels(n_rows: int, labels: Sequence[str] | None) -> Sequence[str]:
    """For a plot with a line for each row."""
    if not 0 < n_rows <= 7:
        raise ValueError(f"Pick one to seven of the {n_rows:,} rows, as in [:5].")
    return [f"Row {row}" for row in range(n_rows)] if labels is None else list(labels)


def interval_label(coverage: float | None) -> str:
    return f"{100 * coverage:g}% interval" if coverage else "Interval"


def line_styles() -> Iterator[dict[str, Any]]:
    colours = itertools.cycle([ORANGE, BLUE, GREEN, PINK, RED, SKY, GREY])
    dashes = itertools.cycle(["--", "-", "-.", ":"])
    return ({"color": c, "linestyle": d} for c, d in zip(colours, dashes, strict=True))


def outcomes(ax: Axes, x: Any, y: Any, is_covered: Any) -> None:
    """Misses differ in shape as well as in colour."""
    size = float(np.clip(3000 / max(len(x), 1), 4, 20))
    ax.scatter(
        x[is_covered], y[is_covered], size, BLUE, linewidths=0, alpha=0.7, label="Inside", zorder=3
    )
    ax.scatter(
        x[~is_covered],
        y[~is_covered],
        1.5 * size + 6,
        RED,
        marker="x",
        linewidths=1,
        label="Outside",
        zorder=3,
    )


def in_percent(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda share, _: f"{round(100 * share, 6):g}%"))


def finish(ax: Axes, x_label: str, y_label: str, has_legend: bool = True) -> Axes:
    ax.set(xlabel=x_label, ylabel=y_label)
    ax.spines[["top", "right"]].set_visible(False)
    for axis in (ax.xaxis, ax.yaxis):
        locator, (low, high) = axis.get_major_locator(), axis.get_view_interval()
        if isinstance(locator, AutoDateLocator):
            axis.set_major_formatter(ConciseDateFormatter(locator))
        elif axis.get_scale() == "log":
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
            axis.set_major_formatter(FuncFormatter(_abbreviated))
            axis.set_minor_formatter(NullFormatter())
        elif (
            isinstance(axis.get_major_formatter(), ScalarFormatter) and 1e4 < abs(high - low) < 1e14
        ):
            axis.set_major_formatter(FuncFormatter(_abbreviated))
    if has_legend:
        # Above the plot it hides no data, and needs no search for a free spot.
        ax.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=3,
            frameon=False,
            fontsize="small",
            columnspacing=1,
            borderaxespad=0.2,
        )
    return ax


def _abbreviated(value: float, _: object) -> str:
    for size, suffix in ((1e9, "bn"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.9g}{suffix}".replace("-", "\N{MINUS SIGN}")
    return f"{value:g}"
