"""Answers one request from the store, as a page, a part of one, JSON, CSV or Parquet."""

import io
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import msgspec

from condorbus.common.config.addresses import hide_passwords
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, NotFoundError, UsageError
from condorbus.common.units import MIB, parse_zone
from condorbus.consumers.engine.parquet import write_parquet
from condorbus.consumers.engine.result import Result
from condorbus.consumers.engine.tables import write_csv
from condorbus.consumers.store import Condition, open_store
from condorbus.consumers.store.indices import STATE

from .link import Link
from .page import Page
from .rendering import error_page, render
from .request import DOWNLOADS, Form, Request
from .views import VIEWS

MAX_BYTES = 64 * MIB
_TYPES = {"html": "text/html", "part": "text/html", "json": "application/json", **DOWNLOADS}


class Reply(NamedTuple):
    body: bytes
    form: Form
    status: int = 200
    moved_to: Link | None = None

    @property
    def media_type(self) -> str:
        return _TYPES[self.form]


def reply_to(config: Config, pools: Sequence[str], link: Link, form: Form) -> Reply:
    """Raises CondorbusError."""
    parse_zone(link.timezone or config.timezone)
    with closing(open_store(config)) as store:
        request = Request(config, store, pools, form)
        page = VIEWS[link.view].make(request, link)
        if page.moved_to and form == "html":
            return Reply(b"", form, 303, page.moved_to)
        if form == "json":
            body = msgspec.json.encode(_with_parts(request, link, page))
        elif form in DOWNLOADS:
            body = _download(page, form)
        else:
            body = render(request, link, page).encode(errors="replace")
    if len(body) > MAX_BYTES:
        raise UsageError(f"an answer may have {MAX_BYTES // MIB} MiB; ask for fewer rows or columns")
    return Reply(body, form)


def status_of(error: CondorbusError) -> int:
    return 400 if isinstance(error, UsageError) else 404 if isinstance(error, NotFoundError) else 503


def refusal(config: Config, link: Link, form: Form, status: int, cause: str) -> Reply:
    cause = hide_passwords(cause)
    if form == "json":
        return Reply(msgspec.json.encode({"error": cause}), form, status)
    text = error_page(config, link, status, cause, is_part=form == "part")
    return Reply(text.encode(errors="replace"), form, status)


def store_trouble(config: Config) -> str:
    """Empty if the store answers."""
    try:
        with closing(open_store(config)) as store:
            store.check()
            store.count(STATE, [Condition("pool", "is", "")])
    except CondorbusError as error:
        return str(error)
    return ""


def _with_parts(request: Request, link: Link, page: Page) -> Result:
    """A search can suit one kind of ad and be a mistake for another."""
    result = page.result
    result.timezone = str(request.zone(link))
    for part in page.parts:
        try:
            result.parts[part.name] = _with_parts(
                request, part.link, VIEWS[part.link.view].make(request, part.link)
            )
            result.complete &= result.parts[part.name].complete
        except UsageError as error:
            result.parts[part.name] = Result(total=None, complete=False, remarks=[str(error)])
    return result


def _download(page: Page, form: Form) -> bytes:
    if not (columns := page.result.columns or page.columns):
        raise UsageError("this page has no table of its own; open one of its sections, and download that")
    if form == "parquet":
        write_parquet(file := io.BytesIO(), columns, page.result.rows)
        return file.getvalue()
    names = [column.name for column in columns]
    write_csv(text := io.StringIO(), names, (map(row.get, names) for row in page.result.rows))
    return text.getvalue().encode(errors="replace")
