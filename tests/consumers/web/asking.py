"""Asks for pages in this process, without the server and its workers."""

import json
from urllib.parse import parse_qs, unquote, urlencode, urlsplit

from condorbus.common.errors import CondorbusError
from condorbus.consumers.web.link import parse_link
from condorbus.consumers.web.replies import refusal, reply_to, status_of
from condorbus.consumers.web.views import VIEWS


def ask(config, address, form, pools=(), **parameters):
    parts = urlsplit(address.removeprefix("api/").removeprefix("./"))
    view, _, subject = (parts.path or "overview").partition("/")
    given = parse_qs(f"{parts.query}&{urlencode(parameters, doseq=True)}")
    [form] = given.pop("format", [form])
    link = parse_link(view, unquote(subject), given, VIEWS[view].takes)
    try:
        reply = reply_to(config, pools, link, form)
    except CondorbusError as error:
        return refusal(config, link, form, status_of(error), str(error))
    return ask(config, str(reply.moved_to), form) if reply.moved_to else reply


def page(config, address, status=200, **parameters):
    reply = ask(config, address, "html", **parameters)
    assert reply.status == status, (address, reply.body[-2000:])
    return reply.body.decode()


def api(config, address, status=200, **parameters):
    reply = ask(config, address, "json", **parameters)
    assert reply.status == status, (address, reply.body)
    return json.loads(reply.body)
