"""The list of fields that OpenSearch Dashboards keeps in an index pattern. From 3.7 it does not make one."""

from typing import Any

import msgspec

from condorbus.common.ads.catalogue import FieldType
from condorbus.common.messages import events
from condorbus.consumers.store.search import mappings
from condorbus.consumers.summaries.tallies import summarise

from .dashboards import DASHBOARDS, Panel
from .searches import EVENTS, JOB_SUMMARIES, POLLS, SLOT_SUMMARIES, View

Field = dict[str, Any]
_SHOWN_AS = {"keyword": "string", "text": "string", "long": "number", "double": "number"}
_ROW_TYPES: dict[object, FieldType] = {bool: "boolean", int: "double", float: "double", str: "keyword"}


def fields_of(view: View) -> list[Field]:
    """Every field that is known without asking a server."""
    # Discover shows `_source` where no column is chosen.
    found = [_field("_source", "_source") | {"searchable": False}]
    for name, mapping in mappings.full_properties(
        _row_fields(view) | mappings.fields_of(view.pattern)
    ).items():
        if mapping["type"] != "object":
            found.append(_field(name, mapping["type"]))
        for member, inner in mapping.get("properties", {}).items():
            found.append(_field(f"{name}.{member}", inner["type"]))
        for part, inner in mapping.get("fields", {}).items():
            found.append(_field(f"{name}.{part}", inner["type"]) | {"subType": {"multi": {"parent": name}}})
    return found


def _row_fields(view: View) -> dict[str, FieldType]:
    """Those of summaries and events, which no template has: they are mapped as they are written."""
    types: dict[str, object] = {}
    if view in (EVENTS, POLLS):
        structs = (events.Poll, events.Gap, events.Expiry, events.CheckResult)
        types = {field.name: field.type for struct in structs for field in msgspec.structs.fields(struct)}
    elif view in (SLOT_SUMMARIES, JOB_SUMMARIES):
        rows = summarise("slot", [{"Cpus": 1, "GPUs": 1}]) if view == SLOT_SUMMARIES else summarise("job", [])
        parts = (part for dashboard in DASHBOARDS for row in dashboard.rows for part in row)
        panels = (part for part in parts if isinstance(part, Panel) and part.view == view)
        types = {metric.field: float for panel in panels for metric in panel.metrics if metric.field}
        types |= {name: type(value) for name, value in rows[0].items()}
    return {name: _ROW_TYPES[kind] for name, kind in types.items() if kind in _ROW_TYPES}


def _field(name: str, kind: str) -> Field:
    has_values = kind not in ("text", "_source")
    return {
        "name": name,
        "type": _SHOWN_AS.get(kind, kind),
        "esTypes": [kind],
        "count": 0,
        "scripted": False,
        "searchable": True,
        "aggregatable": has_values,
        "readFromDocValues": has_values,
    }
