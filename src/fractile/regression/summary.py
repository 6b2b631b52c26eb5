"""A fit's summary, as text and as HTML."""

import html
import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fractile.core.text import printable, table

if TYPE_CHECKING:
    from fractile.regression.result import QuantileFit

_METHODS = {
    "nid": "Hendricks-Koenker sandwich",
    "ker": "Powell kernel sandwich",
    "band": "Powell sandwich, uniform kernel",
    "iid": "assuming equal error densities",
    "boot": "pairs bootstrap",
    "weighted-boot": "weighted bootstrap",
    "sandwich": "from each cluster's score",
    "rank": "Hendricks-Koenker sandwich; intervals by rank inversion",
}


@dataclass(frozen=True, repr=False)
class Summary:
    heading: list[str]
    tables: dict[str, list[list[str]]]  # by caption; the first row of each is its header
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        tables = [f"{caption}\n{table(rows)}" for caption, rows in self.tables.items()]
        notes = [textwrap.fill(f"Note: {note}", 88) for note in self.notes]
        return "\n\n".join(["\n".join(map(printable, self.heading)), *tables, *notes])

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        tables = [
            f"<table><caption>{html.escape(caption)}</caption><thead>{row(header, 'th')}</thead>"
            f"<tbody>{''.join(row(cells, 'td') for cells in rows)}</tbody></table>"
            for caption, (header, *rows) in self.tables.items()
        ]
        notes = [f"<p><em>Note:</em> {html.escape(note)}</p>" for note in self.notes]
        return "".join([f"<p>{'<br>'.join(map(html.escape, self.heading))}</p>", *tables, *notes])


def summarise(fit: "QuantileFit") -> Summary:
    dropped = f" ({fit.n_dropped:,} dropped for missing values)" if fit.n_dropped else ""
    clustered = f", by {fit.n_clusters:,} clusters" if fit.n_clusters else ""
    heading = [
        f"{fit._title}: {fit.text}",
        f"Observations: {fit.n_rows:,}{dropped}",
        f"Standard errors: {fit.se} ({_METHODS[fit.se]}){clustered}",
    ]
    percent = f"{100 * fit.confidence:g}%"
    header = ["Term", "Estimate", "Std. error", "t", "p", f"{percent} low", f"{percent} high"]
    tables = {}
    for k, (level, rows) in enumerate(fit.tidy().groupby("quantile")):
        caption = ": ".join(filter(None, [f"Quantile {level:g}", fit._caption(k)]))
        caption += "" if fit.converged[k] else " (FAILED: see the notes)"
        tables[caption] = [header] + [
            [
                row.term,
                "not estimable" if np.isnan(row.estimate) else show(row.estimate),
                show(row.std_error),
                show(row.statistic, ".2f"),
                "<0.001" if row.p_value < 0.001 else show(row.p_value, ".3f"),
                show(row.conf_low),
                show(row.conf_high),
            ]
            for row in rows.itertuples()
        ]
    return Summary(heading, tables | fit._more_tables(), fit.notes)


def show(value: float, style: str = ".6g") -> str:
    return "n/a" if np.isnan(value) else format(value + 0.0, style)
