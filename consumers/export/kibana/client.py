"""The adapter for the saved objects API of Kibana and OpenSearch Dashboards."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self
from urllib.parse import urlencode

import msgspec
import urllib3

from condorbus.common.config import credentials, tls
from condorbus.common.config.addresses import without_password
from condorbus.common.config.settings import Access
from condorbus.common.errors import AccessDeniedError, CondorbusError, UnavailableError

from .fields import Field
from .objects import Flavour, SavedObject, as_ndjson

TIMEOUT_SECONDS = 60
OLDEST_KIBANA = (8, 8)


class _Cause(msgspec.Struct):
    type: str = ""
    message: str = ""


class _Failure(msgspec.Struct):
    type: str
    id: str
    error: _Cause


class _Imported(msgspec.Struct):
    success: bool
    errors: list[_Failure] = []


class _Saved(msgspec.Struct):
    attributes: dict[str, Any]
    references: list[dict[str, Any]] = []


class Client:
    def __init__(self, url: str, access: Access) -> None:
        self.place = without_password(url).rstrip("/")
        self._name = f"Kibana at {self.place}"
        self._access = access
        self._authorization = credentials.authorization("kibana", url, access)
        warnings.filterwarnings("ignore", module="urllib3")
        context = tls.client_context("kibana", access) if url.lower().startswith("https") else None
        verify = "CERT_REQUIRED" if access.verify else "CERT_NONE"
        self._http = urllib3.PoolManager(
            ssl_context=context, cert_reqs=verify, timeout=TIMEOUT_SECONDS, retries=False
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.clear()

    def flavour(self) -> Flavour:
        status = self._request("GET", "/api/status")
        try:
            number = status["version"]["number"]
            version = tuple(map(int, number.split(".")[:2]))
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            # Kibana tells its version only to an account that may monitor the cluster.
            if isinstance(status.get("status"), dict):
                return Flavour.kibana
            raise CondorbusError(f"{self.place} is not Kibana or OpenSearch Dashboards") from error
        if version < (5,):
            return Flavour.opensearch
        if version < OLDEST_KIBANA:
            raise CondorbusError(f"{self._name} has version {number}; the dashboards need 8.8 or later")
        return Flavour.kibana

    def install(self, objects: Sequence[SavedObject], *, overwrite: bool) -> Sequence[SavedObject]:
        """Returns those that were written. While any conflicts, an import writes none, so it is made twice."""
        failures = self._import(objects, overwrite)
        there = {(each.type, each.id) for each in failures if each.error.type == "conflict"}
        if there and not overwrite:
            objects = [each for each in objects if (each["type"], each["id"]) not in there]
            failures = self._import(objects, overwrite) if objects else []
        if failures:
            first = failures[0]
            cause = first.error.message or first.error.type.replace("_", " ")
            raise CondorbusError(
                f"{self._name} refused {len(failures)} objects; {first.type} {first.id}: {cause}"
            )
        return objects

    def complete_fields(self, objects: Sequence[SavedObject]) -> Sequence[SavedObject]:
        """Adds to installed index patterns the fields that they lack, and returns those that changed."""
        patterns = (each for each in objects if "fields" in each["attributes"])
        try:
            changed = list(filter(None, map(self._completed, patterns)))
        except (msgspec.DecodeError, LookupError, TypeError) as error:
            raise CondorbusError(f"{self._name} gave a faulty index pattern: {error}") from error
        return self.install(changed, overwrite=True) if changed else []

    def _completed(self, pattern: SavedObject) -> SavedObject | None:
        """With our fields and the custom attributes that the indices have now. Edits to it stay."""
        target = f"/api/saved_objects/index-pattern/{pattern['id']}"
        saved = msgspec.convert(self._request("GET", target), _Saved)
        held = msgspec.json.decode(saved.attributes.get("fields") or "[]", type=list[Field])
        target = "/api/index_patterns/_fields_for_wildcard?" + urlencode(
            {"pattern": saved.attributes["title"]}
        )
        # It answers 404 while there is no such index, and to an account that may not read it.
        indexed = self._request("GET", target, may_be_absent=True).get("fields", [])
        wanted = {
            each["name"]: each for each in msgspec.json.decode(pattern["attributes"]["fields"]) + indexed
        }
        lacking = sorted(wanted.keys() - {each["name"] for each in held})
        if not lacking:
            return None
        fields = msgspec.json.encode(held + [wanted[name] for name in lacking]).decode()
        return pattern | {"attributes": saved.attributes | {"fields": fields}, "references": saved.references}

    def _import(self, objects: Sequence[SavedObject], overwrite: bool) -> list[_Failure]:
        file = ("condorbus.ndjson", as_ndjson(objects), "application/x-ndjson")
        target = f"/api/saved_objects/_import?overwrite={str(overwrite).lower()}"
        try:
            result = msgspec.convert(self._request("POST", target, fields={"file": file}), _Imported)
        except msgspec.ValidationError as error:
            raise CondorbusError(f"{self._name} gave no result of an import: {error}") from error
        if not result.success and not result.errors:
            raise CondorbusError(f"{self._name} says that the import failed, and not why")
        return result.errors

    def _request(
        self, method: str, target: str, *, may_be_absent: bool = False, **more: Any
    ) -> dict[str, Any]:
        headers = {"kbn-xsrf": "true", "osd-xsrf": "true"}
        if self._authorization:
            headers["authorization"] = self._authorization
        try:
            reply = self._http.request(method, self.place + target, headers=headers, redirect=False, **more)
        except urllib3.exceptions.HTTPError as error:
            raise tls.explain_http(self._name, "kibana", self.place, self._access, error) from error
        answer = None
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            answer = msgspec.json.decode(reply.data, type=dict[str, Any])
        if reply.status == 401:
            raise AccessDeniedError(f"{self._name} {credentials.refusal(self._authorization)}")
        if reply.status == 200 and answer is not None:
            return answer
        if reply.status == 404 and may_be_absent:
            return {}
        tls.check_scheme(self._name, self.place, reply.status, reply.data)
        if reply.status == 503:
            raise UnavailableError(f"{self._name} is not ready yet; try again in a minute")
        cause = (answer or {}).get("message") or "check the URL, which is not that of the search server"
        raise CondorbusError(f"{self._name} answered {reply.status}: {str(cause)[:300]}")
