"""What all reports share: a page is a title, a lead and a list of sections, each a table or a plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

import weald


@dataclass(frozen=True)
class Section:
    """All text is escaped. `plots` come from `weald.report.svg.plot`.

    The table's cells are shown as they are, without its index. Its first `labels` columns are names, and
    the rest are aligned as figures.
    """

    title: str
    note: str = ""
    table: pd.DataFrame | None = None
    labels: int = 1
    plots: Sequence[Markup] = ()


def render_page(
    title: str, subtitle: str, lead: Sequence[str], sections: Sequence[Section], *, embedded: bool = False
) -> str:
    """A whole document or, if `embedded`, a fragment whose styles leave the notebook around it alone."""
    template = _templates().get_template("report.html" if embedded else "page.html")
    return template.render(
        title=title, subtitle=subtitle, lead=lead, sections=sections, version=weald.__version__
    )


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("weald.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
