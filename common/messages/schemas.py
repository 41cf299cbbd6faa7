"""The messages as JSON Schemas and as an AsyncAPI document, made from the structs."""

import ast
import inspect
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from condorbus.common.ads.kinds import KINDS

from .events import CheckResult, Count, Expiry, Gap, Look, Poll, Refill, Rename
from .findings import Finding
from .message import VERSION, Message
from .rows import HostRow, SummaryRow

Schema = dict[str, Any]


class Channel(NamedTuple):
    stream: str
    kinds: tuple[str, ...]
    description: str
    row: type[msgspec.Struct] | None = None
    """None where `ads` holds ads."""


_LIVE = tuple(name for name, kind in KINDS.items() if not kind.record)
CHANNELS = {
    "snapshot": Channel("snapshot", _LIVE, "Everything alive at one poll."),
    "change": Channel("change", _LIVE, "Whole ads that are new or changed, and the keys of those gone."),
    "record": Channel(
        "record", tuple(n for n, kind in KINDS.items() if kind.record), "Things that happened once."
    ),
    "summary": Channel("summary", ("slots", "jobs", "schedds", "reasons"), "Computed figures.", SummaryRow),
    "hostmap": Channel("hostmap", ("schedd",), "Entries of the host map that changed.", HostRow),
    "poll": Channel("event", ("poll",), "How a poll went.", Poll),
    "look": Channel("event", ("look",), "The schedds that were just looked at for job events.", Look),
    "gap": Channel("event", ("gap",), "Records that could not be read.", Gap),
    "count": Channel("event", ("count",), "How many records a producer has sent.", Count),
    "refill": Channel("event", ("refill",), "Asks a producer to send records again.", Refill),
    "rename": Channel("event", ("rename",), "A pool has a new name.", Rename),
    "expiry": Channel("event", ("expiry",), "The jobs of a schedd that has left were deleted.", Expiry),
    "check": Channel("event", ("check",), "The results of a configured check.", CheckResult),
    "finding": Channel("event", ("finding",), "A finding has opened or ended.", Finding),
}


def json_schema(name: str) -> Schema:
    """Of the bodies on one channel. It needs no other file."""
    channel, schema = CHANNELS[name], _schema_of(Message)
    properties = schema["properties"]
    properties["version"] = {"const": VERSION}
    properties["stream"] = {"const": channel.stream}
    properties["kind"] = {"enum": list(channel.kinds)}
    if channel.row:
        properties["ads"]["items"] = _schema_of(channel.row)
    return schema | {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": name,
        "description": channel.description,
        "required": ["version", *schema["required"]],
    }


def asyncapi(namespace: str) -> Schema:
    exchange = {"name": namespace, "type": "topic", "durable": True, "autoDelete": False}
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "condorbus",
            "version": str(VERSION),
            "description": "HTCondor pools as event streams. A body is compressed with zstd when its"
            " content_encoding says so. Ignore fields that you do not know. A message can arrive twice.",
        },
        "defaultContentType": "application/json",
        "channels": {
            name: {
                "address": f"{channel.stream}.{{pool}}.{{kind}}",
                "description": channel.description,
                "parameters": {
                    "pool": {"description": "The pool's name."},
                    "kind": {"enum": list(channel.kinds)},
                },
                "messages": {name: {"$ref": f"#/components/messages/{name}"}},
                "bindings": {"amqp": {"is": "routingKey", "exchange": exchange}},
            }
            for name, channel in CHANNELS.items()
        },
        "operations": {
            name: {"action": "send", "channel": {"$ref": f"#/channels/{name}"}} for name in CHANNELS
        },
        "components": {
            "messages": {
                name: {
                    "name": name,
                    "payload": json_schema(name),
                    "bindings": {"amqp": {"contentEncoding": "zstd"}},
                }
                for name in CHANNELS
            }
        },
    }


def _schema_of(struct: type[msgspec.Struct]) -> Schema:
    """The string below a field is its description. Python keeps it in the source alone."""
    found = msgspec.json.schema(struct)["$defs"]
    schema: Schema = _inlined(found[struct.__name__], found)
    [definition] = ast.parse(inspect.getsource(struct)).body
    for statements in pairwise(ast.iter_child_nodes(definition)):
        match statements:
            case ast.AnnAssign(target=ast.Name(id=field)), ast.Expr(value=ast.Constant(value=str(text))):
                schema["properties"][field]["description"] = text
    return schema


def _inlined(part: Any, definitions: Schema) -> Any:
    """A schema may stand anywhere in a document, so it refers to no other."""
    if not isinstance(part, dict):
        return part
    part = definitions[part["$ref"].rpartition("/")[2]] if "$ref" in part else part
    return {name: _inlined(each, definitions) for name, each in part.items()}
