"""What a view gives: a result, which is its JSON, and how to show that to a person."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from condorbus.common.ads.measures import Unit
from condorbus.common.ads.values import Ad
from condorbus.common.errors import CondorbusError

from .charts import Chart
from .link import Link


class NotFoundError(CondorbusError):
    """The address is well formed, and what it names is not stored."""


class Age(msgspec.Struct, kw_only=True):
    """How recent one source of a result is. `read_at` is in epoch seconds, and for imported ads their own date.

    `old` says why it is out of date, and is empty while it is current.
    """

    kind: str
    pool: str
    scope: str = ""
    read_at: float | None
    old: str = ""
    complete: bool = True
    imported: bool = False


class Result(msgspec.Struct, kw_only=True):
    """A page of rows. `total` is null where counting would take a pass over the ads; `/api/facets` makes that pass.

    `next` leads to the following page, from the top of the site. `complete` is false where ads or records may be
    lacking, and `freshness` and `remarks` say why. `parts` are the results of a page's other sections.
    """

    rows: list[Ad] = []
    total: int | None = 0
    offset: int = 0
    limit: int | None = None
    next: str | None = None
    complete: bool = True
    freshness: list[Age] = []
    remarks: list[str] = []
    parts: "dict[str, Result]" = {}
    verdict: str | msgspec.UnsetType = msgspec.UNSET


class Column(NamedTuple):
    name: str
    heading: str = ""
    unit: Unit | None = None
    is_figure: bool = False
    """A count or a sum, as opposed to an attribute, which may be an id."""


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
    lead: Callable[[Ad, str], Link | None] = lambda row, name: None
    """Where a row's cell in that column leads."""
    charts: list[Chart] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    related: dict[str, Link] = field(default_factory=dict)
    """Links under the title."""
    if_empty: str = "None."
    is_live: bool = True
    moved_to: Link | None = None
    more: dict[str, object] = field(default_factory=dict)
    """For its template."""
