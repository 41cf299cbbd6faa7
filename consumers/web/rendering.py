"""The adapter for Jinja: pages as HTML. The templates escape all text."""

from collections.abc import Iterator
from datetime import tzinfo
from functools import partial
from http import HTTPStatus

import jinja2
from markupsafe import Markup

from condorbus.common.ads.measures import DATE, Unit, unit_of
from condorbus.common.ads.readable import exact, readable, with_commas
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Config
from condorbus.common.errors import UsageError
from condorbus.common.system import clock
from condorbus.common.units import ago
from condorbus.consumers.engine.result import Column
from condorbus.consumers.engine.terms import split_terms
from condorbus.consumers.health.status import in_words

from .link import Link
from .page import Page, Part
from .request import Request
from .views import VIEWS

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(request: Request, link: Link, page: Page) -> str:
    body = _body(request, link, page, is_part=request.form == "part")
    if request.form == "part":
        return body
    now = readable(clock.now(), DATE, request.zone(link))
    twin = link.but(
        offset=link.offset, after=link.after, limit=page.result.limit if page.result.offset else link.limit
    )
    return _framed(request.config, link, title=page.title, body=body, page=page, now=now, twin=twin)


def error_page(config: Config, link: Link, status: int, cause: str, *, is_part: bool) -> str:
    body = Markup(_TEMPLATES.get_template("error.html").render(link=link, cause=cause, is_part=is_part))
    return body if is_part else _framed(config, link, title=HTTPStatus(status).phrase, body=body)


def _framed(config: Config, link: Link, **values: object) -> str:
    top = "../" * (link.subject.count("/") + 1) if link.subject else "./"
    return _TEMPLATES.get_template("frame.html").render(
        namespace=config.namespace, link=link, top=top, **values
    )


def _body(request: Request, link: Link, page: Page, *, is_part: bool) -> Markup:
    def section(part: Part) -> Markup:
        try:
            return _body(request, part.link, VIEWS[part.link.view].make(request, part.link), is_part=True)
        except UsageError as error:
            return Markup(error_page(request.config, part.link, 400, str(error), is_part=True))

    values = {"page": page, "result": page.result, "link": link, "is_part": is_part, "section": section}
    values["shown"] = partial(_shown, request.zone(link))
    return Markup(_TEMPLATES.get_template(f"{page.template}.html").render(values | page.more))


def _shown(zone: tzinfo, value: object, of: Column | Unit | None = None) -> str:
    column = of if isinstance(of, Column) else Column("", unit=of)
    if column.is_figure and column.unit != DATE and not isinstance(value, bool):
        return with_commas(value, column.unit)
    return "" if value in ([], {}) else column.text(value, zone)


def _with_code(text: str) -> Iterator[tuple[str, bool]]:
    """The pieces of a sentence, and whether each stood between backticks."""
    pieces = text.split("`") if text.count("`") % 2 == 0 else [text]
    return ((piece, at % 2 == 1) for at, piece in enumerate(pieces))


def _has_numbers(rows: list[Ad], name: str) -> bool:
    return any(isinstance(row.get(name), int | float) for row in rows)


def _joined(tests: tuple[str, ...]) -> str:
    """As one query. Brackets are left out only where nothing could bind more loosely than `and`."""
    is_loose = [
        len(tests) > 1 and any(each in test.lower() for each in ("or ", "or(", "||", "? ")) for test in tests
    ]
    return " and ".join(f"({test})" if loose else test for test, loose in zip(tests, is_loose, strict=True))


_TEMPLATES.filters |= {
    "ago": ago,
    "in_words": in_words,
    "commas": with_commas,
    "exact": exact,
    "with_code": _with_code,
    "joined": _joined,
    "terms": split_terms,
    "has_numbers": _has_numbers,
}
_TEMPLATES.globals |= {"DATE": DATE, "SECONDS": Unit("duration", 1), "unit_of": unit_of}
for _name in _TEMPLATES.list_templates():
    _TEMPLATES.get_template(_name)
