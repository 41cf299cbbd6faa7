"""An address of a page. It holds the page's whole state, and with `api/` before it is that of its JSON twin."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlencode

import msgspec

from condorbus.common.config.loading import unknown
from condorbus.common.errors import UsageError
from condorbus.common.units import TIMES

MAX_LIMIT = 10_000
EVERYWHERE = ("pool", "timezone", "sort", "limit", "offset")


def _means(text: str, **bounds: Any) -> msgspec.Meta:
    return msgspec.Meta(description=text, **bounds)


class Link(msgspec.Struct, frozen=True):
    """Its text is relative to the top of the site, so that a proxy may put that anywhere."""

    view: str = "overview"
    subject: str = ""
    """What follows the view's name in the path."""
    q: Annotated[str, _means("A job's id, a name, a query, or words and tests side by side.")] = ""
    kind: Annotated[str, _means("A kind of ad.")] = ""
    key: Annotated[str, _means("An ad's `key`.")] = ""
    name: Annotated[str, _means("Whose page it is.")] = ""
    owner: Annotated[str, _means("A Unix account, in place of a user's `name`.")] = ""
    cluster: Annotated[int, _means("A cluster's id, or a DAG's.", ge=0, le=10**18)] | None = None
    schedd: Annotated[str, _means("The schedd, where several have that id.")] = ""
    qdate: (
        Annotated[int, _means("The job's `QDate`, where an id was used again.", ge=0, le=10**18)] | None
    ) = None
    where: Annotated[tuple[str, ...], _means("A query. It repeats, and all must hold.")] = ()
    since: Annotated[str, _means(f"From this time on: {TIMES}.")] = ""
    until: Annotated[str, _means("Before this time.")] = ""
    at: Annotated[str, _means("Live ads as they were at this time.")] = ""
    by: Annotated[str, _means("What to group by, with commas between.")] = ""
    show: Annotated[str, _means("The figures of each group, such as `count,sum(CoreHr)`.")] = ""
    mode: Annotated[
        Literal["when_used", "finished", "waste"],
        _means("As `usage` alone, with `--finished`, or `--waste`."),
    ] = "when_used"
    columns: Annotated[str, _means("Only these attributes, with commas between.")] = ""
    filter: Annotated[str, _means("Only the attributes whose name or value holds this.")] = ""
    pool: Annotated[tuple[str, ...], _means("Only this pool. It repeats.")] = ()
    timezone: Annotated[str, _means("For times and periods. Default: that of the config.")] = ""
    sort: Annotated[str, _means("Columns, with commas between; `-NAME` puts the largest first.")] = ""
    limit: Annotated[int, _means("How many rows.", ge=0, le=MAX_LIMIT)] | None = None
    offset: Annotated[int, _means("How many rows to skip.", ge=0, le=10**12)] = 0
    after: Annotated[str, _means("Where the page before ended. Take it from that page's `next`.")] = ""
    options: tuple[tuple[str, str], ...] = ()
    """Those of its question that have no field here."""

    def __str__(self) -> str:
        return self.text()

    def text(self, form: str = "") -> str:
        """`form` is `json`, `csv` or `part`, which is a page without its frame."""
        path = "/".join(filter(None, (self.view, quote(self.subject, safe=""))))
        path = f"api/{path}" if form == "json" else "./" if path == "overview" else path
        pairs = [*self.pairs(), *([("format", form)] if form in ("csv", "part") else [])]
        return f"{path}?{urlencode(pairs, safe=',()@:')}" if pairs else path

    def pairs(self, *without: str) -> list[tuple[str, object]]:
        own = [
            (name, each)
            for name, usual in _USUAL.items()
            if (value := getattr(self, name)) != usual
            and name not in ("view", "subject", "options", *without)
            for each in (value if isinstance(value, tuple) else [value])
        ]
        return own + [pair for pair in self.options if pair[0] not in without]

    def but(self, **changes: Any) -> "Link":
        """The same view, from its first row on."""
        return msgspec.structs.replace(self, **{"offset": 0, "after": ""} | changes)

    def to(self, view: str, subject: str = "", **state: Any) -> "Link":
        """Another view of the same pools, in the same time zone."""
        return Link(view, subject, pool=self.pool, timezone=self.timezone).but(**state)


_USUAL = msgspec.structs.asdict(Link())


def parse_link(view: str, subject: str, given: Mapping[str, Sequence[str]], takes: Collection[str]) -> Link:
    """Raises UsageError. A parameter that is mistyped would otherwise widen the answer without a word."""
    options = [
        (name, value) for name in given if name not in _USUAL for value in given[name] if value.strip()
    ]
    state: dict[str, object] = {"view": view, "subject": subject, "options": options}
    for name, values in given.items():
        if name not in takes:
            raise unknown("parameter", name, takes)
        if filled := [value for value in values if value.strip() and name in _USUAL]:
            state[name] = filled if name in ("where", "pool") else ",".join(filled)
    try:
        return msgspec.convert(state, Link, strict=False)
    except msgspec.ValidationError as error:
        cause, _, name = str(error).partition(" - at `$.")
        raise UsageError(f"{name.rstrip('`')} is wrong: {cause.replace(' | null', '')}") from error
