"""A part of the report page that its caller supplies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True, eq=False)
class Section:
    """A heading, plain text (a blank line starts a paragraph), charts and a table.

    A figure is a Plotly dict, `{"data": [...], "layout": {...}}`, and gets the page's theme. Arrays, Series and times
    may stand where Plotly takes a list.
    """

    title: str
    text: str = ""
    figures: Sequence[Mapping[str, Any]] = ()
    table: pd.DataFrame | None = None
