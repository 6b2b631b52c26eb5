"""The parts of a report, and the page that holds them."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure

import fractile

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("fractile.report"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
# The browser draws the text, so that any script shows. The salt makes the same data give one file.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "fractile", "text.usetex": False}


class Finding(NamedTuple):
    question: str
    answer: str
    detail: str
    tone: str = "plain"  # or "good" or "bad"


class Picture(NamedTuple):
    caption: str
    address: str


class Listing(NamedTuple):
    caption: str
    rows: Sequence[Sequence[str]]  # the first is the header


class Section(NamedTuple):
    title: str
    text: str = ""
    pictures: Sequence[Picture] = ()
    listings: Sequence[Listing] = ()


def picture(caption: str, draw: Callable[..., Any], *arguments: Any) -> Picture:
    """An image cannot run a script or reach the page, whatever its labels say."""
    with mpl.rc_context(_SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure, svg = Figure((4.6, 3.4)), io.BytesIO()
        draw(*arguments, ax=figure.add_subplot())
        figure.tight_layout(pad=0.4)
        figure.set_layout_engine(None)  # or saving would draw it all twice
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return Picture(
        caption, f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    )


def render(
    title: str, subtitle: str, findings: Sequence[Finding], sections: Sequence[Section]
) -> str:
    return _ENVIRONMENT.get_template("report.html").render(
        title=title,
        subtitle=subtitle,
        findings=findings,
        sections=sections,
        version=fractile.__version__,
    )
