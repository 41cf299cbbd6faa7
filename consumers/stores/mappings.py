"""Index templates, in the part of the language that Elasticsearch and OpenSearch share."""

from collections.abc import Mapping
from typing import Any

from ...common.catalogue import ATTRIBUTES, FieldType
from ...common.derived import OWN_FIELDS
from ...common.kinds import KINDS
from ..indices import PIPELINE_FIELDS, PIPELINE_PATTERNS, patterns_of

FORMAT = 1
FIELD_LIMIT = 25_000
"""Room for the catalogue and the largest field budget, each name with its companions."""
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
    found = {f"{namespace}-pipeline": _template(namespace, PIPELINE_PATTERNS, PIPELINE_FIELDS)}
    for family, groups in _GROUPS.items():
        patterns = [
            pattern for kind in KINDS.values() if kind.family == family for pattern in patterns_of(kind)
        ]
        fields = {known.name: known.type for known in ATTRIBUTES.values() if known.group in groups}
        found[f"{namespace}-{family}"] = _template(namespace, patterns, fields | OWN_FIELDS)
    return found


def _template(namespace: str, patterns: list[str], fields: Mapping[str, FieldType]) -> dict[str, Any]:
    meta = {"written_by": "condorbus", "format": FORMAT}
    return {
        "index_patterns": [f"{namespace}-{pattern}" for pattern in patterns],
        "priority": 200,
        "version": FORMAT,
        "_meta": meta,
        "template": {
            "settings": {
                "number_of_shards": 1,
                "auto_expand_replicas": "0-1",
                # While nobody searches, nothing is refreshed. The next search waits for that, up to a second.
                "search.idle.after": "2s",
                "mapping.total_fields.limit": FIELD_LIMIT,
                "query.default_field": _FREE_TEXT.split(),
            },
            "mappings": {"dynamic": False, "_meta": meta, "properties": properties(fields)},
        },
    }
