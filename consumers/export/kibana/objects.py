"""The views, searches and dashboards as saved objects. Their ids follow from their names and the namespace."""

import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Any

import msgspec

from .charts import chart_state
from .dashboards import DASHBOARDS, Dashboard, Panel
from .fields import fields_of
from .searches import EVENTS, POLLS, SEARCHES, VIEWS, Search, View

SavedObject = dict[str, Any]
GRID_WIDTH = 48
_INDEX = "kibanaSavedObjectMeta.searchSourceJSON.index"
# The formats that are written: Kibana 8.8's, and OpenSearch Dashboards'. A later server migrates from these.
_VERSIONS = {
    "index-pattern": ("8.0.0", "7.6.0"),
    "search": ("8.0.0", "7.9.3"),
    "visualization": ("8.5.0", "7.10.0"),
    "dashboard": ("8.7.0", "7.9.3"),
}


class Flavour(StrEnum):
    kibana = "kibana"
    opensearch = "opensearch"


def saved_objects(namespace: str, flavour: Flavour) -> list[SavedObject]:
    return list(_Maker(namespace, flavour is Flavour.kibana).everything())


def as_ndjson(objects: Sequence[SavedObject]) -> bytes:
    return msgspec.json.Encoder().encode_lines(objects)


class _Maker:
    def __init__(self, namespace: str, is_kibana: bool) -> None:
        self._namespace = namespace
        self._is_kibana = is_kibana

    def everything(self) -> Iterator[SavedObject]:
        yield from map(self._view, VIEWS)
        yield from map(self._search, SEARCHES.values())
        if not self._is_kibana:
            yield self._pool_chooser()
        for dashboard in DASHBOARDS:
            parts = [part for row in dashboard.rows for part in row]
            yield from (self._visualization(dashboard, part) for part in parts if isinstance(part, Panel))
        yield from map(self._dashboard, DASHBOARDS)

    def _view(self, view: View) -> SavedObject:
        attributes: dict[str, object] = {"title": f"{self._namespace}-{view.pattern}"}
        if view.dated:
            attributes["timeFieldName"] = "@timestamp"
        if self._is_kibana:
            attributes |= {"name": self._title(view.name.replace("-", " ")), "allowNoIndex": True}
        else:
            attributes["fields"] = _text(fields_of(view))
        return self._object("index-pattern", f"view-{view.name}", attributes)

    def _search(self, search: Search) -> SavedObject:
        attributes = {
            "title": self._title(search.title),
            "description": "",
            "columns": search.columns.split(),
            "sort": [[search.largest_first, "desc"]],
            "kibanaSavedObjectMeta": _source(search.query, indexRefName=_INDEX),
        }
        return self._object("search", f"search-{search.name}", attributes, self._to_view(_INDEX, search.view))

    def _visualization(self, dashboard: Dashboard, panel: Panel) -> SavedObject:
        attributes = {
            "title": self._title(f"{dashboard.title}: {panel.full_title}"),
            "visState": _text(chart_state(panel)),
            "uiStateJSON": "{}",
            "kibanaSavedObjectMeta": _source(panel.query, indexRefName=_INDEX),
        }
        return self._object(
            "visualization", _name(dashboard, panel), attributes, self._to_view(_INDEX, panel.view)
        )

    def _pool_chooser(self) -> SavedObject:
        """OpenSearch Dashboards has no controls of the dashboard's own, so this one is a panel."""
        reference = "control_0_index_pattern"
        options = {
            "type": "terms",
            "multiselect": True,
            "dynamicOptions": False,
            "size": 200,
            "order": "desc",
        }
        control = {"id": "pool", "fieldName": "pool", "label": "Pool", "type": "list", "parent": ""}
        state = {
            "title": "Pool",
            "type": "input_control_vis",
            "aggs": [],
            "params": {
                "controls": [control | {"options": options, "indexPatternRefName": reference}],
                "updateFiltersOnChange": True,
                "useTimeFilter": False,
                "pinFilters": False,
            },
        }
        attributes = {
            "title": self._title("Pool chooser"),
            "visState": _text(state),
            "uiStateJSON": "{}",
            "kibanaSavedObjectMeta": _source(""),
        }
        return self._object("visualization", "pool-chooser", attributes, self._to_view(reference, EVENTS))

    def _dashboard(self, dashboard: Dashboard) -> SavedObject:
        panels, references = [], []
        for number, (kind, name, title, place) in enumerate(self._layout(dashboard)):
            index, reference = str(number), f"panel_{number}"
            panel = {
                "panelIndex": index,
                "panelRefName": reference,
                "title": title,
                "gridData": place | {"i": index},
                "embeddableConfig": {"title": title},
            }
            panels.append(
                panel | ({"version": "8.8.0", "type": kind} if self._is_kibana else {"version": "7.10.2"})
            )
            references.append(self._to(f"{index}:{reference}" if self._is_kibana else reference, kind, name))
        attributes: dict[str, object] = {
            "title": self._title(dashboard.title),
            "description": "Panels of slots and live jobs show the last good poll, whose time is at the top.",
            "panelsJSON": _text(panels),
            "optionsJSON": _text({"useMargins": True, "hidePanelTitles": False}),
            "timeRestore": True,
            "timeFrom": f"now-{dashboard.days}d",
            "timeTo": "now",
            "refreshInterval": {"pause": False, "value": 60_000},
            "kibanaSavedObjectMeta": _source(""),
        }
        if self._is_kibana:
            attributes["controlGroupInput"] = _pool_control()
            references.append(self._to_view("controlGroup_pool:optionsListDataView", EVENTS))
        return self._object("dashboard", dashboard.name, attributes, *references)

    def _layout(self, dashboard: Dashboard) -> Iterator[tuple[str, str, str, dict[str, object]]]:
        """The type, name, title and place of each panel."""
        top = 0
        if not self._is_kibana:
            yield "visualization", "pool-chooser", "", {"x": 0, "y": 0, "w": GRID_WIDTH, "h": (top := 5)}
        for row in dashboard.rows:
            width = GRID_WIDTH // len(row)
            height = (
                7 if isinstance(row[0], Panel) and (row[0].shape == "number" or row[0].view == POLLS) else 14
            )
            for at, part in enumerate(row):
                place: dict[str, object] = {"x": at * width, "y": top, "w": width, "h": height}
                if isinstance(part, Panel):
                    yield "visualization", _name(dashboard, part), part.full_title, place
                else:
                    yield "search", f"search-{part.name}", part.title, place
            top += height

    def _object(self, kind: str, name: str, attributes: object, *references: dict[str, str]) -> SavedObject:
        found = {
            "type": kind,
            "id": f"{self._namespace}-{name}",
            "attributes": attributes,
            "references": references,
        }
        if self._is_kibana:
            return found | {"coreMigrationVersion": "8.8.0", "typeMigrationVersion": _VERSIONS[kind][0]}
        return found | {"migrationVersion": {kind: _VERSIONS[kind][1]}}

    def _to(self, reference: str, kind: str, name: str) -> dict[str, str]:
        return {"name": reference, "type": kind, "id": f"{self._namespace}-{name}"}

    def _to_view(self, reference: str, view: View) -> dict[str, str]:
        return self._to(reference, "index-pattern", f"view-{view.name}")

    def _title(self, title: str) -> str:
        return f"[{self._namespace}] {title}"


def _name(dashboard: Dashboard, panel: Panel) -> str:
    return f"{dashboard.name}-{re.sub(r'[^a-z]+', '-', panel.title.lower())}"


def _source(query: str, **more: str) -> dict[str, str]:
    """The dashboard's own bar keeps the language that people know."""
    language = "lucene" if query else "kuery"
    return {"searchSourceJSON": _text({"query": {"query": query, "language": language}, "filter": []} | more)}


def _pool_control() -> dict[str, str]:
    settings = {"id": "pool", "fieldName": "pool", "title": "Pool", "selectedOptions": [], "enhancements": {}}
    control = {"type": "optionsListControl", "order": 0, "width": "medium", "explicitInput": settings}
    # The pools are listed from the events, where a filter on a slot's attribute would leave none.
    ignored = {"ignoreFilters": True, "ignoreQuery": True, "ignoreTimerange": True, "ignoreValidations": True}
    return {
        "controlStyle": "oneLine",
        "chainingSystem": "HIERARCHICAL",
        "ignoreParentSettingsJSON": _text(ignored),
        "panelsJSON": _text({"pool": control}),
    }


def _text(value: object) -> str:
    return msgspec.json.encode(value).decode()
