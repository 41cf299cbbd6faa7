"""The adapter for the `elasticsearch` client.

Its API methods refuse OpenSearch and older Elasticsearch, so plain requests go through its transport.
"""

import logging
import warnings
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import elastic_transport
import msgspec
from elasticsearch import Elasticsearch

from condorbus.common.config import credentials, tls
from condorbus.common.config.addresses import without_password
from condorbus.common.config.settings import Access
from condorbus.common.errors import AccessDeniedError, UnavailableError, UsageError

TIMEOUT_SECONDS = 60


class Reply(NamedTuple):
    status: int
    body: Any


class _Json(elastic_transport.JsonSerializer):
    def json_dumps(self, data: Any) -> bytes:
        return msgspec.json.encode(data)

    def json_loads(self, data: bytes) -> Any:
        return msgspec.json.decode(data)


class _Lines(elastic_transport.NdjsonSerializer):
    def dumps(self, data: Any) -> bytes:
        # A bulk comes as finished lines, which the library would copy twice.
        return bytes(data)


class Transport:
    def __init__(self, url: str, access: Access | None = None) -> None:
        """Raises UsageError if a file that `access` names cannot be used."""
        # It logs each failure with a traceback; ours says the same in one line.
        logging.getLogger("elastic_transport").setLevel(logging.CRITICAL)
        warnings.filterwarnings("ignore", module="elastic_transport")
        self.name = f"the search server at {without_password(url)}"
        self._url = url
        self._access = access or Access()
        self._open()

    def _open(self) -> None:
        parts, authorization = (
            urlsplit(self._url),
            credentials.authorization("search", self._url, self._access),
        )
        node = elastic_transport.NodeConfig(
            parts.scheme,
            parts.hostname or "",
            parts.port or (443 if parts.scheme == "https" else 80),
            path_prefix=parts.path.rstrip("/"),
            ssl_context=tls.client_context("search", self._access) if parts.scheme == "https" else None,
            verify_certs=self._access.verify or parts.scheme != "https",
            ssl_show_warn=False,
        )
        self._headers = {"accept": "application/json"}
        if authorization:
            self._headers["authorization"] = authorization
        self._client = Elasticsearch(
            [node], serializers={"application/json": _Json(), "application/x-ndjson": _Lines()}
        )

    def _renew(self) -> None:
        """After a refusal the files are read again, so renewing one needs no restart."""
        old = self._client
        with suppress(UsageError):
            self._open()
            old.close()

    def request(
        self,
        method: str,
        target: str,
        body: object = None,
        *,
        expect: Collection[int] = (),
        timeout: float = TIMEOUT_SECONDS,
    ) -> Reply:
        """Any status but success and those in `expect` is an outage. A body of bytes is sent as JSON lines."""
        content_type = "application/x-ndjson" if isinstance(body, bytes) else "application/json"
        headers = self._headers if body is None else self._headers | {"content-type": content_type}
        try:
            meta, answer = self._client.transport.perform_request(
                method, target, body=body, headers=headers, request_timeout=timeout, max_retries=0
            )
        except elastic_transport.ConnectionTimeout as error:
            raise UnavailableError(f"{self.name} did not answer within {timeout:g} s") from error
        except elastic_transport.SerializationError as error:
            raise UnavailableError(f"{self.name} answered with something other than JSON") from error
        except elastic_transport.TransportError as error:
            if self._url.lower().startswith("https"):
                self._renew()
            raise tls.explain_http(self.name, "search", self._url, self._access, error) from error
        if meta.status == 401:
            self._renew()
            raise AccessDeniedError(f"{self.name} {credentials.refusal(headers.get('authorization', ''))}")
        if meta.status in expect or (meta.status < 300 and isinstance(answer, dict | list)):
            return Reply(meta.status, answer)
        tls.check_scheme(self.name, self._url, meta.status, answer)
        failure = (
            AccessDeniedError if meta.status == 403 and "block" not in reason(answer) else UnavailableError
        )
        raise failure(f"{self.name} answered {meta.status}: {reason(answer)}")

    def close(self) -> None:
        self._client.close()


def reason(answer: Any) -> str:
    """The cause in a reply or a bulk item, on one line."""
    error = answer.get("error") if isinstance(answer, dict) else None
    if isinstance(error, dict):
        error = (error.get("root_cause") or [error])[0]
        error = f"{error.get('type')}: {error.get('reason')}"
    return " ".join(str(error or "not the answer of Elasticsearch or OpenSearch").split())[:300]
