"""Index templates, in the part of the language that Elasticsearch and OpenSearch share."""

import hashlib
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from condorbus.common.ads.catalogue import ATTRIBUTES, FieldType
from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.ads.kinds import KINDS

from .indices import PIPELINE_FIELDS, PIPELINE_PATTERNS, patterns_of

FORMAT = 1
FIELD_LIMIT = 25_000
"""Room for the catalogue and the largest field budget, each name with its companions."""
_META = {"written_by": "condorbus", "format": FORMAT}
_PLACEMENT = {"number_of_shards": 1, "auto_expand_replicas": "0-1"}
_KEYWORD = {"type": "keyword", "ignore_above": 8191}
_TYPES: dict[FieldType, dict[str, Any]] = {
    "keyword": _KEYWORD,
    "text": _KEYWORD | {"fields": {"text": {"type": "text"}}},
    "long": {"type": "long"},
    "double": {"type": "double"},
    "boolean": {"type": "boolean"},
    "date": {"type": "date", "format": "epoch_second||strict_date_optional_time"},
    "object": {"type": "object", "enabled": False},
}
_GROUPS = {"slot": ("any", "match", "slot"), "job": ("any", "match", "job"), "daemon": ("any", "daemon")}
# A search that names no field would otherwise go to all of them, which is more than a server allows.
_FREE_TEXT = """
    key pool site group gpu_model Name Machine State Activity RemoteOwner Owner ProjectName ScheddName Status
    Outcome Cmd JobBatchName HoldReason.text RemoveReason.text machine hosts error
"""


def properties(fields: Mapping[str, FieldType]) -> dict[str, Any]:
    return {name: {"type": "date"} if name == "@timestamp" else _TYPES[kind] for name, kind in fields.items()}


def templates(namespace: str) -> dict[str, dict[str, Any]]:
    return {
        f"{namespace}-{name}": _template(namespace, patterns, fields)
        for name, patterns, fields in _families()
    }


def fields_of(pattern: str) -> dict[str, FieldType]:
    """What the templates map in an index, or in any index of a pattern."""
    found: dict[str, FieldType] = {}
    for _, patterns, fields in _families():
        if any(fnmatchcase(pattern, each) or fnmatchcase(each, pattern) for each in patterns):
            found |= fields
    return found


def index_body(fields: Mapping[str, FieldType]) -> dict[str, Any]:
    """All that an index must have. Shards and replicas are left to a template, which may be the site's own."""
    return {
        "settings": {
            # While nobody searches, nothing is refreshed. The next search waits for that, up to a second.
            "search.idle.after": "2s",
            "mapping.total_fields.limit": FIELD_LIMIT,
            "query.default_field": _FREE_TEXT.split(),
        },
        "mappings": {"dynamic": False, "_meta": _META, "properties": properties(fields)},
    }


def _families() -> Iterator[tuple[str, list[str], dict[str, FieldType]]]:
    """The name, index patterns and fields of each template."""
    yield "pipeline", PIPELINE_PATTERNS, PIPELINE_FIELDS
    for family, groups in _GROUPS.items():
        patterns = [
            pattern for kind in KINDS.values() if kind.family == family for pattern in patterns_of(kind)
        ]
        fields = {known.name: known.type for known in ATTRIBUTES.values() if known.group in groups}
        yield family, patterns, fields | OWN_FIELDS


def _template(namespace: str, patterns: list[str], fields: Mapping[str, FieldType]) -> dict[str, Any]:
    body = index_body(fields)
    template = {
        "index_patterns": [f"{namespace}-{pattern}" for pattern in patterns],
        "priority": 200,
        "version": FORMAT,
        "template": body | {"settings": _PLACEMENT | body["settings"]},
    }
    # A server rewrites what it is given, so its copy cannot be compared with ours.
    checksum = hashlib.sha256(msgspec.json.encode(template, order="sorted")).hexdigest()
    return template | {"_meta": _META | {"checksum": checksum}}
