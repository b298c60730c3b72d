"""Plots as inline SVG. No pyplot, so no window opens and the user's own figures are untouched."""

import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axis import Axis
from matplotlib.figure import Figure

P = ParamSpec("P")

# Told apart with any colour vision.
BLUE, ORANGE, GREY, INK = "#0072b2", "#d55e00", "#8a9199", "#1f2428"
CURVE_COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00")
WIDTH_INCHES = 9.0
_LONGEST_LABEL = 32

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name such as "$ per $1,000" is no formula
    "svg.fonttype": "none",  # text stays text, and the browser finds fonts for every script
    "svg.hashsalt": "weald",  # the same plot gives the same bytes
    "font.size": 9,
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,  # 2013.5, not 0.5 with "+2.013e3" in a corner
    "grid.color": "#e8eaed",
    "text.color": INK,
}


def plot(draw: Callable[P, Figure]) -> Callable[P, Markup]:
    """Decorate a function that builds a figure, so that it runs in the reports' style and returns SVG."""

    @wraps(draw)
    def as_svg(*args: P.args, **kwargs: P.kwargs) -> Markup:
        buffer = io.StringIO()
        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            draw(*args, **kwargs).savefig(buffer, format="svg", metadata=no_metadata)
        document = buffer.getvalue()
        return Markup(document[document.index("<svg") :])  # matplotlib has escaped the text

    return as_svg


def new_figure(height_inches: float) -> Figure:
    return Figure(figsize=(WIDTH_INCHES, height_inches), layout="constrained")


def least_span(truth: np.ndarray) -> float:
    """Of an axis of predictions: on a shorter one, nothing would look like something."""
    return 0.4 * float(np.std(truth))


def widen(axis: Axis, span: float, lowest: float = -np.inf, highest: float = np.inf) -> None:
    """To at least that span around its middle, as far as the limits allow."""
    low, high = axis.get_view_interval()
    if high - low < span:
        low = max(min((low + high - span) / 2, highest - span), lowest)
        axis.axes.set(**{f"{axis.axis_name}lim": (low, low + span)})  # type: ignore[attr-defined]


def label(name: object, longest: int = _LONGEST_LABEL) -> str:
    """A user's name, short enough to leave room for the plot. Its end is kept: names often differ there."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    half = longest // 2
    return text if len(text) <= longest else f"{text[: half - 1]}…{text[-half:]}"
