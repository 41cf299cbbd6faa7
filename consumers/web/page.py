"""What a view gives: a result, which is its JSON, and how to show that to a person."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from condorbus.common.ads.values import Ad
from condorbus.consumers.engine.result import Column, Result

from .charts import Chart
from .link import Link


class Part(NamedTuple):
    """Another view as a section of a page. One that `is_costly` is fetched by the browser once the page is there."""

    name: str
    title: str
    link: Link
    is_costly: bool = False
    is_wide: bool = True


@dataclass
class Page:
    title: str
    result: Result = field(default_factory=Result)
    template: str = "table"
    columns: list[Column] = field(default_factory=list)
    """Those that a person gets. A download has the result's, if it has any."""
    link_of: Callable[[Ad, str], Link | None] = lambda row, name: None
    """Where a row's cell in that column leads."""
    charts: list[Chart] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    related: dict[str, Link] = field(default_factory=dict)
    """Links under the title."""
    if_empty: str = "None."
    is_live: bool = True
    moved_to: Link | None = None
    after: str = ""
    """Leads to the next page, where an offset need not."""
    more: dict[str, object] = field(default_factory=dict)
    """For its template."""
