"""The store on Elasticsearch or OpenSearch: its templates, indices and mappings. Documents go through its parts."""

import logging
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from urllib.parse import urlsplit

from condorbus.common.ads.catalogue import FieldType
from condorbus.common.config.settings import Access
from condorbus.common.errors import CondorbusError, RejectedError, UnavailableError
from condorbus.common.system.machine import is_loopback, machine_name
from condorbus.consumers.store.conditions import Predicate
from condorbus.consumers.store.indices import STATE
from condorbus.consumers.store.local.segment import Segment
from condorbus.consumers.store.local.segments import Segments

from . import mappings
from .bulks import Bulks
from .expunging import expunge
from .requests import Searches
from .transport import Transport, reason

log = logging.getLogger(__name__)
CHECK_SECONDS = 10
MAPPING_SECONDS = 60
"""How long a mapping is trusted to be there. Someone may delete an index at any time."""


class SearchStore:
    is_embedded = False

    def __init__(self, url: str, namespace: str, access: Access | None = None) -> None:
        self._transport = Transport(url, access)
        self._url = url
        self._namespace = namespace
        self._mapped: dict[str, set[str]] = {}
        self._mapped_until = 0.0
        self._is_checked = False
        self.write = Bulks(self._transport, namespace, lambda index: self.map_fields(index, {})).write
        searches = Searches(self._transport, namespace, self._check_format)
        self.get, self.search, self.scan = searches.get, searches.search, searches.scan
        self.values = searches.values
        self.count, self.can_arrange, self.group = searches.count, searches.can_arrange, searches.group

    def check(self) -> str:
        about = self._about()
        self._installed_templates()
        if about is None:
            # A refusal proves nothing, so ask for what every role may read.
            self.count(STATE)
            return self._transport.name
        version = about["version"]
        return (
            f"{self._transport.name} ({version.get('distribution', 'elasticsearch')} {version.get('number')})"
        )

    def names(self, token: str) -> set[str]:
        url = urlsplit(self._url.lower())
        host = machine_name() if is_loopback(url.hostname or "") else url.hostname
        found = {f"url:{host}:{url.port or (443 if url.scheme == 'https' else 80)}{url.path.rstrip('/')}"}
        found.add(f"token:{token}")
        # A node that has not joined its cluster yet says `_na_`.
        if (cluster := (self._about() or {}).get("cluster_uuid", "_na_")) != "_na_":
            found.add(f"cluster:{cluster}")
        return found

    def _about(self) -> dict[str, Any] | None:
        """None for an account that may not monitor the cluster."""
        status, about = self._transport.request("GET", "/", expect=[403], timeout=CHECK_SECONDS)
        if status == 403:
            return None
        if not isinstance(about, dict) or not isinstance(about.get("version"), dict):
            raise UnavailableError(f"{self._transport.name} is not Elasticsearch or OpenSearch")
        if about["version"].get("build_flavor") == "serverless":
            raise CondorbusError(
                f"{self._transport.name} is Elastic Serverless, which refuses index settings that condorbus needs,"
                " such as number_of_shards; use a hosted or self-managed Elasticsearch, or OpenSearch"
            )
        return about

    def prepare(self) -> bool:
        if (installed := self._installed_templates()) is None:
            return False
        for name, template in mappings.templates(self._namespace).items():
            if installed.get(name, {}).get("_meta") != template["_meta"]:
                reply = self._transport.request("PUT", f"/_index_template/{name}", template, expect=[403])
                if reply.status == 403:
                    return False
        return True

    def _installed_templates(self) -> dict[str, Any] | None:
        """None for an account that may not see them."""
        listed = self._transport.request("GET", f"/_index_template/{self._namespace}-*", expect=[403, 404])
        found = listed.body.get("index_templates", []) if listed.status == 200 else []
        templates = {each["name"]: each["index_template"] for each in found}
        # Templates may have been left behind when the indices were moved.
        target = f"{self._path('*')}/_mapping?filter_path=*.mappings._meta"
        reply = self._transport.request("GET", target, expect=[403, 404])
        held = [_format(each["mappings"]) for each in reply.body.values()] if reply.status == 200 else []
        if (newest := max((*map(_format, templates.values()), *held), default=0)) > mappings.FORMAT:
            raise CondorbusError(
                f"{self._transport.name} holds format {newest}, from a newer condorbus;"
                f" this release reads format {mappings.FORMAT}"
            )
        self._is_checked = True
        return None if listed.status == 403 else templates

    def _check_format(self) -> None:
        if not self._is_checked:
            self._installed_templates()

    def map_fields(self, index: str, fields: Mapping[str, FieldType]) -> None:
        self._check_format()
        if time.monotonic() > self._mapped_until:
            self._mapped.clear()
            self._mapped_until = time.monotonic() + MAPPING_SECONDS
        if index not in self._mapped:
            self._mapped[index] = self._open_index(index)
            # An index from an earlier release lacks the fields that were added since.
            fields = {**fields, **mappings.fields_of(index)}
        missing = {name: kind for name, kind in fields.items() if name not in self._mapped[index]}
        if missing:
            body = {"properties": mappings.properties(missing)}
            # Whatever fails here, the index is looked at afresh the next time.
            mapped = self._mapped.pop(index)
            reply = self._transport.request("PUT", f"{self._path(index)}/_mapping", body, expect=[400, 404])
            if reply.status != 200:
                failure = UnavailableError if reply.status == 404 else RejectedError
                raise failure(f"{self._transport.name} refused a mapping: {reason(reply.body)}")
            self._mapped[index] = mapped | missing.keys()

    def _open_index(self, index: str) -> set[str]:
        """The fields that the index maps. It is created if need be, never without its mappings."""
        reply = self._transport.request("GET", self._path(index), expect=[404])
        if reply.status == 404:
            body = None if self.prepare() else mappings.index_body(mappings.fields_of(index))
            created = self._transport.request("PUT", self._path(index), body, expect=[400])
            if created.status == 400 and "already_exists" not in reason(created.body):
                raise UnavailableError(
                    f"{self._transport.name} cannot create an index: {reason(created.body)}"
                )
            reply = self._transport.request("GET", self._path(index))
        for held in reply.body.values():
            if upgrade := mappings.upgrade(index, held):
                self._upgrade(index, upgrade)
        return {name for each in reply.body.values() for name in each["mappings"].get("properties", {})}

    def _upgrade(self, index: str, upgrade: mappings.Upgrade) -> None:
        """The mappings go last, since they show that it is done. A refusal must not keep documents out."""
        for part, body in (("_settings", upgrade.settings), ("_mapping", upgrade.mappings)):
            reply = self._transport.request("PUT", f"{self._path(index)}/{part}", body, expect=[400, 403])
            if reply.status != 200:
                log.warning(
                    "%s did not add the fields for words to %s: %s",
                    self._transport.name,
                    index,
                    reason(reply.body),
                )
                return

    def refresh(self, pattern: str = "*") -> None:
        self._transport.request("POST", f"{self._path(pattern)}/_refresh?ignore_unavailable=true")

    def indices(self, pattern: str) -> list[str]:
        target = f"{self._path(pattern)}/_mapping?ignore_unavailable=true&filter_path=*.mappings._meta"
        found = self._transport.request("GET", target).body
        prefix = f"{self._namespace}-"
        return sorted(name.removeprefix(prefix) for name, each in found.items() if _format(each["mappings"]))

    def drop(self, index: str) -> None:
        self._mapped.pop(index, None)
        self._transport.request("DELETE", self._path(index), expect=[404])

    def erase_deleted(self) -> None:
        expunge(self._transport, self._path("*"))

    def segments(self, pattern: str, where: Sequence[Predicate] = ()) -> Segments:
        return Segments().plus(self.search(pattern, where))

    def at_one_moment(self) -> AbstractContextManager[None]:
        return nullcontext()

    def seal(self, *, everything: bool = True) -> None:
        pass

    def damage(self) -> list[Segment]:
        """A server checks its own checksums, and fails a read of a damaged shard."""
        return []

    def verify(self, on_progress: Callable[[int], object]) -> list[str]:
        return []

    def accept_damage(self, lost: Collection[Segment]) -> None:
        pass

    def close(self) -> None:
        self._transport.close()

    def _path(self, pattern: str) -> str:
        return f"/{self._namespace}-{pattern}"


def _format(owner: dict[str, Any]) -> int:
    """That of a template or of an index's mappings; 0 if it is not ours."""
    meta = owner.get("_meta", {})
    return int(meta.get("format", 0)) if meta.get("written_by") == "condorbus" else 0
