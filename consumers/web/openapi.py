"""The OpenAPI document, made of the views and of the types that they take and give."""

import inspect
from importlib.metadata import version
from typing import Any

import msgspec

from condorbus.consumers.engine.result import Result

from .link import Link
from .request import DOWNLOADS
from .views import VIEWS, View

Json = dict[str, Any]
_REFERENCE = "#/components/schemas/{name}"
_SUBJECTS = {
    "kind": "A kind of ad, such as `slot`, `job` or `history`, or `events` or `summary`.",
    "job": "A job's id such as `42.0`, a cluster's, or a `GlobalJobId`.",
    "summary": "`slots`, `jobs` or `schedds`.",
}
_FAILURES = {
    "400": "The request is wrong.",
    "404": "What it names is not stored.",
    "503": "The store does not answer, or the request took too long.",
}


class Error(msgspec.Struct):
    """`error` names the cause."""

    error: str


def document() -> Json:
    _, schemas = msgspec.json.schema_components([Link, Result, Error], ref_template=_REFERENCE)
    parameters = schemas.pop("Link")["properties"]
    parameters["format"] = {
        "description": "`csv` and `parquet` give only the rows.",
        "enum": ["json", *DOWNLOADS],
    }
    del parameters["options"]
    paths = {
        path: {"get": _operation(name, view, parameters, has_subject="{" in path)}
        for name, view in VIEWS.items()
        for path in view.paths(name, f"{{{view.subject}}}")
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "condorbus", "version": version("condorbus")},
        "servers": [{"url": "."}],
        "paths": paths,
        "components": {"schemas": schemas},
    }


def _operation(name: str, view: View, known: Json, *, has_subject: bool) -> Json:
    own = {each.name: msgspec.json.schema(each.type) | {"description": each.text} for each in view.options}
    known = own | known
    parameters = [_parameter(each, "query", known[each]) for each in (*view.takes, "format")]
    if has_subject:
        schema = {"type": "string", "description": _SUBJECTS[view.subject]}
        parameters.insert(0, _parameter(view.subject, "path", schema) | {"required": True})
    responses = {status: _response(text, "Error") for status, text in _FAILURES.items()}
    responses["200"] = _response("The result.", "Result")
    responses["200"]["content"] |= {each: {"schema": {"type": "string"}} for each in DOWNLOADS.values()}
    return {
        "operationId": name if has_subject or not view.subject else f"{name}_of_all",
        "description": inspect.getdoc(view.make),
        "parameters": parameters,
        "responses": responses,
    }


def _parameter(name: str, place: str, schema: Json) -> Json:
    """In an address, null is a parameter that is left out."""
    own = {key: value for key, value in schema.get("anyOf", [schema])[0].items() if key != "default"}
    return {"name": name, "in": place, "description": own.pop("description"), "schema": own}


def _response(text: str, schema: str) -> Json:
    return {
        "description": text,
        "content": {"application/json": {"schema": {"$ref": _REFERENCE.format(name=schema)}}},
    }
