"""Tests, orders and groups in the part of the query language that Elasticsearch and OpenSearch share."""

import re
from collections.abc import Sequence
from typing import Any

from condorbus.consumers.store.aggregates import TIME, Figure, Key, from_cell
from condorbus.consumers.store.conditions import LONG_TEXT, AllOf, Condition, Not, Predicate

Json = dict[str, Any]
_RANGES = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}
_METRICS = {"count": "value_count", "numbers": "value_count", "distinct": "cardinality"}
_EXACT_INTEGERS = 2**53


def query(test: Predicate) -> Json:
    if isinstance(test, Condition):
        return _condition(test)
    if isinstance(test, Not):
        return {"bool": {"must_not": query(test.test)}}
    clauses = list(map(query, test.tests))
    if isinstance(test, AllOf):
        return {"bool": {"filter": clauses}}
    return {"bool": {"should": clauses, "minimum_should_match": 1}} if clauses else {"match_none": {}}


def _condition(condition: Condition) -> Json:
    field, how, value = condition.field, condition.operator, condition.value
    if how == "exists":
        return {"exists": {"field": field}}
    if how == "!=":
        return query(AllOf((Condition(field, "exists"), Not(Condition(field, "=", value)))))
    if how == "among":
        options = {"case_insensitive": True, "flags": "NONE"}
        return {
            "bool": {"should": [{"regexp": {field: {"value": each, **options}}} for each in _patterns(value)]}
        }
    if how == "in":
        return {"terms": {field: [each if isinstance(each, str) else str(each) for each in value]}}
    if type(value) in (int, float) and how not in _RANGES:
        return {"range": {field: {"gte": _bound(">=", value), "lte": _bound("<=", value)}}}
    if how in _RANGES:
        return {"range": {field: {_RANGES[how]: value if isinstance(value, str) else _bound(how, value)}}}
    if how == "~":
        literal = re.sub(r"[\\*?]", r"\\\g<0>", str(value))
        return {"wildcard": {field: {"value": f"*{literal}*", "case_insensitive": True}}}
    # Told to ignore the case of an empty text, OpenSearch finds nothing.
    if how == "=" and isinstance(value, str) and value and field != TIME.field:
        return {"term": {field: {"value": value, "case_insensitive": True}}}
    return {"term": {field: value}}


def _patterns(texts: Sequence[str]) -> list[str]:
    """Together they match just these. A server takes a pattern of up to 1,000 units of UTF-16."""
    patterns = [""]
    for literal in (re.sub(r"[^\w\x80-\U0010ffff]", r"\\\g<0>", each) for each in texts):
        if patterns[-1] and len(patterns[-1]) + len(literal) >= 480:
            patterns.append("")
        patterns[-1] += f"|{literal}" if patterns[-1] else literal
    return patterns


def _bound(how: str, number: float) -> str:
    """As text, since on a date Elasticsearch takes a number for milliseconds. To a server, -0.0 is below 0.0."""
    is_real_zero = type(number) is float and number == 0
    return ("-0" if how in ("<", ">=") else "0") if is_real_zero else str(number)


def blurred(keys: Sequence[Key]) -> Json:
    """Finds the documents in which the index may not have one of these as it is. It has its numbers as reals."""
    numbers = [key for key in keys if key.type in ("long", "double")]
    found: list[Json] = [{"terms": {LONG_TEXT: [key.field for key in keys]}}]
    found += [query(Condition(key.field, ">=", _EXACT_INTEGERS)) for key in numbers]
    found += [query(Condition(key.field, "<=", -_EXACT_INTEGERS)) for key in numbers]
    found += [{"term": {key.field: "-0"}} for key in numbers if key.type == "double"]
    return {"bool": {"should": found}}


def sort(keys: Sequence[Key]) -> list[object]:
    """An index that does not map a field must take it for the type that it has in the others."""
    types = ["keyword" if key.is_text else key.type for key in keys]
    return [
        {key.field: {"order": "desc" if key.descending else "asc", "unmapped_type": kind}}
        for key, kind in zip(keys, types, strict=True)
    ] or ["_doc"]


def sources(keys: Sequence[Key]) -> list[Json]:
    """Of a composite aggregation, the one that pages through any number of groups."""
    return [
        {
            str(at): {
                "date_histogram": {
                    "field": key.field,
                    "calendar_interval": key.period,
                    "time_zone": str(key.zone),
                }
            }
            if key.period
            else {"terms": {"field": key.field, "missing_bucket": True}}
        }
        for at, key in enumerate(keys)
    ]


def metrics(figures: Sequence[Figure]) -> Json:
    found: Json = {}
    for at, figure in enumerate(figures):
        name, options = _METRICS.get(figure.function, figure.function), {}
        if name == "percentile":
            name, options = "percentiles", {"percents": [figure.percent], "keyed": False}
        own = {f"figure{at}": {name: {"field": figure.of.field, **options}}} if figure.of else {}
        found |= own if figure.only is None else {f"part{at}": {"filter": query(figure.only), "aggs": own}}
    return found


def row(bucket: Json, keys: Sequence[Key], figures: Sequence[Figure]) -> tuple[Any, ...]:
    values = [_value(bucket["key"][str(at)], key) for at, key in enumerate(keys)]
    for at, figure in enumerate(figures):
        part = bucket.get(f"part{at}", bucket)
        found = part.get(f"figure{at}") or {"value": part["doc_count"]}
        value = (
            (found["values"] or [{}])[0].get("value") if figure.function == "percentile" else found["value"]
        )
        values.append(_value(value, figure.of) if figure.of and figure.function not in _METRICS else value)
    return tuple(values)


def _value(value: Any, key: Key) -> Any:
    return from_cell(value / 1000 if key.type == "date" and value is not None else value)
