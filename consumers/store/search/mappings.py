"""Index templates, in the part of the language that Elasticsearch and OpenSearch share."""

import hashlib
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import msgspec

from condorbus.common.ads.catalogue import ATTRIBUTES, FieldType
from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.ads.jobevents import EVENT_FIELDS
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.nested import NESTED
from condorbus.consumers.store.indices import PIPELINE_FIELDS, PIPELINE_PATTERNS, patterns_of

from . import words

FORMAT = 1
FIELD_LIMIT = 25_000
"""Room for the catalogue and the largest field budget, each name with its companions."""
LONGEST_TEXT = 8191
_META = {"written_by": "condorbus", "format": FORMAT}
_PLACEMENT = {"number_of_shards": 1, "auto_expand_replicas": "0-1"}
_KEYWORD = {"type": "keyword", "ignore_above": LONGEST_TEXT}
_TYPES: dict[FieldType, dict[str, Any]] = {
    "keyword": _KEYWORD,
    "text": _KEYWORD | {"fields": {"text": {"type": "text"}}},
    "long": {"type": "long"},
    "double": {"type": "double"},
    "boolean": {"type": "boolean"},
    "date": {"type": "date", "format": "epoch_second||strict_date_optional_time"},
    "object": {"type": "object", "enabled": False},
}
GROUPS = {"slot": ("any", "match", "slot"), "job": ("any", "match", "job"), "daemon": ("any", "daemon")}
_MEMBERS: dict[FieldType, dict[str, Any]] = {
    "keyword": _KEYWORD,
    "double": {"type": "double", "ignore_malformed": True},
}


class Upgrade(NamedTuple):
    """The bodies of the requests that bring an index from an earlier release as near to a new one as it can come."""

    settings: dict[str, Any]
    mappings: dict[str, Any]


def properties(fields: Mapping[str, FieldType]) -> dict[str, Any]:
    """Such as any index takes, at any time."""
    return {name: {"type": "date"} if name == "@timestamp" else _TYPES[kind] for name, kind in fields.items()}


def full_properties(fields: Mapping[str, FieldType]) -> dict[str, Any]:
    """For a new index: with the members of nested ads, and the sub-fields that need our analyzers."""
    found = properties(fields)
    for name, plain in found.items():
        if name in NESTED:
            members = {member: _MEMBERS[kind] for member, kind in NESTED[name].items()}
            # `enabled` is said, so that it overrides the template of an earlier release.
            found[name] = {"type": "object", "enabled": True, "dynamic": False, "properties": members}
        elif parts := words.sub_fields(name):
            found[name] = plain | {"fields": parts}
    return found


def upgrade(index: str, held: Mapping[str, Any]) -> Upgrade | None:
    """From the index as the server describes it. None if it has all its sub-fields. What a site set there stays."""
    settings, mapped = held["settings"]["index"], held["mappings"].get("properties", {})
    has_analyzers = settings.get("analysis", {}).get("analyzer", {}).keys() >= words.ANALYZERS.keys()
    changed = {}
    for name in fields_of(index).keys() & mapped.keys():
        own, parts = mapped[name].get("fields", {}), words.sub_fields(name, has_analyzers=has_analyzers)
        if parts.keys() - own.keys():
            changed[name] = mapped[name] | {"fields": parts | own}
    if not changed:
        return None
    searched = settings.get("query", {}).get("default_field", [])
    searched = [searched] if isinstance(searched, str) else searched
    # A custom attribute that was there before our field of its name may be a number.
    texts = [name for name in words.DEFAULT_FIELDS if mapped.get(name, _KEYWORD).get("type") == "keyword"]
    return Upgrade({"query.default_field": list(dict.fromkeys(searched + texts))}, {"properties": changed})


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
            "query.default_field": words.DEFAULT_FIELDS,
            "analysis": words.ANALYSIS,
        },
        "mappings": {"dynamic": False, "_meta": _META, "properties": full_properties(fields)},
    }


def _families() -> Iterator[tuple[str, list[str], dict[str, FieldType]]]:
    """The name, index patterns and fields of each template."""
    yield "pipeline", PIPELINE_PATTERNS, PIPELINE_FIELDS
    for family, groups in GROUPS.items():
        kinds = [kind for kind in KINDS.values() if kind.family == family]
        fields = {known.name: known.type for known in ATTRIBUTES.values() if known.group in groups}
        yield (
            family,
            [each for kind in kinds if not kind.made for each in patterns_of(kind)],
            fields | OWN_FIELDS,
        )
        for kind in kinds:
            if kind.made:
                yield kind.name, patterns_of(kind), fields | OWN_FIELDS | EVENT_FIELDS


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
