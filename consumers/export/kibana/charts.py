"""A panel as the state of an aggregation-based visualization, the one kind that both products draw."""

from typing import Any

from condorbus.common.ads.catalogue import ATTRIBUTES
from condorbus.common.ads.derived import NONE

from .dashboards import Panel

_TYPES = {
    "number": "metric",
    "table": "table",
    "bars": "horizontal_bar",
    "line": "line",
    "columns": "histogram",
}
_TOP = {"table": 100, "bars": 15, "line": 20, "columns": 10}


def chart_state(panel: Panel) -> dict[str, Any]:
    """What the parameters leave out, the product fills in with its defaults."""
    aggregations: list[tuple[str, str, dict[str, Any]]] = [
        (each.how, "metric", {"customLabel": each.label} | ({"field": each.field} if each.field else {}))
        for each in panel.metrics
    ]
    terms = [_terms(panel, field) for field in panel.by]
    if panel.shape in ("line", "columns"):
        aggregations += [("terms", "group", each) for each in terms]
        over_time = {"field": "@timestamp", "interval": "auto", "min_doc_count": 1}
        aggregations.append(("date_histogram", "segment", over_time))
    else:
        aggregations += [("terms", "bucket" if panel.shape == "table" else "segment", each) for each in terms]
    return {
        "title": panel.full_title,
        "type": _TYPES[panel.shape],
        "params": _parameters(panel),
        "aggs": [
            {"id": str(number), "enabled": True, "type": kind, "schema": schema, "params": parameters}
            for number, (kind, schema, parameters) in enumerate(aggregations, 1)
        ],
    }


def _terms(panel: Panel, field: str) -> dict[str, Any]:
    known = ATTRIBUTES.get(field.lower())
    return {
        "field": field,
        "orderBy": "1",
        "order": "desc",
        "size": _TOP[panel.shape],
        # Stacked columns would otherwise fall short of the total.
        "otherBucket": panel.shape == "columns",
        "otherBucketLabel": "(other)",
        # Only text has a bucket for what lacks the field.
        "missingBucket": known is None or known.type == "keyword",
        "missingBucketLabel": NONE,
        "customLabel": field,
    }


def _parameters(panel: Panel) -> dict[str, Any]:
    if panel.shape == "table":
        return {"perPage": 10}
    if panel.shape == "number":
        plain = {
            "metricColorMode": "None",
            "colorSchema": "Green to Red",
            "colorsRange": [{"from": 0, "to": 1}],
        }
        switches = {"percentageMode": False, "useRanges": False, "invertColors": False}
        style = {"fontSize": 28, "bgFill": "#000", "bgColor": False, "labelColor": False, "subText": ""}
        return {"type": "metric", "metric": plain | switches | {"labels": {"show": True}, "style": style}}
    kind, is_lying = "line" if panel.shape == "line" else "histogram", panel.shape == "bars"
    series = {
        "show": True,
        "type": kind,
        "mode": "stacked" if panel.shape == "columns" else "normal",
        "valueAxis": "ValueAxis-1",
        "interpolate": "linear",
        "drawLinesBetweenPoints": True,
        "showCircles": True,
        "lineWidth": 2,
    }
    return {
        "type": kind,
        "addLegend": not is_lying,
        "categoryAxes": [_axis("category", "left" if is_lying else "bottom")],
        "valueAxes": [_axis("value", "bottom" if is_lying else "left")],
        "seriesParams": [
            series | {"data": {"id": str(number), "label": metric.label}}
            for number, metric in enumerate(panel.metrics, 1)
        ],
    }


def _axis(kind: str, position: str) -> dict[str, Any]:
    return {
        "id": f"{kind.capitalize()}Axis-1",
        "name": f"{kind.capitalize()}Axis-1",
        "type": kind,
        "position": position,
        "show": True,
        "scale": {"type": "linear", "mode": "normal"},
        "labels": {"show": True, "rotate": 0, "filter": True, "truncate": 200},
        "title": {},
        "style": {},
    }
