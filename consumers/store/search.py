"""Documents in Elasticsearch or OpenSearch."""

import logging
import re
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

import msgspec

from condorbus.common.ads.catalogue import FieldType
from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Access
from condorbus.common.errors import CondorbusError, RejectedError, UnavailableError
from condorbus.common.machine import is_loopback, machine_name
from condorbus.common.units import MIB

from . import dsl, mappings
from .arranging import Figure, Key, Order, keys_of
from .base import Delete, Put
from .conditions import LONG_TEXT, AllOf, Check, Test
from .indices import STATE
from .transport import Transport, reason

log = logging.getLogger(__name__)
BULK_BYTES = 2 * MIB
ORDINARY_BYTES = MIB // 2
"""A server that refuses a document below this size is at fault itself."""
PAGE_SIZE = 1000
GROUPS_PER_PAGE = 10_000
CHECK_SECONDS = 10
STARTING_SECONDS = 5
"""How long a read waits for the shard of an index that is being created."""
MAPPING_SECONDS = 60
"""How long a mapping is trusted to be there. Someone may delete an index at any time."""
# These come with status 400, but say nothing against the document.
_OUTAGES = re.compile(r"shards open|cluster_block|index_closed|validation_exception")


class SearchStore:
    estimates: tuple[str, ...] = ("distinct", "percentile")

    def __init__(self, url: str, namespace: str, access: Access | None = None) -> None:
        self._transport = Transport(url, access)
        self._url = url
        self._namespace = namespace
        self._mapped: dict[str, set[str]] = {}
        self._mapped_until = 0.0
        self._is_checked = False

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

    def write(self, changes: Iterable[Put | Delete], *, in_order: bool = True) -> None:
        """A bulk request is in flight while the next is built. Two are faster: each gets one server thread."""
        refusals: list[str] = []
        at_once, sending = 1 if in_order else 2, deque[Future[list[str]]]()
        with ThreadPoolExecutor(at_once, "bulk") as sender:
            for bulk in self._bulks(changes):
                refusals += sending.popleft().result() if len(sending) == at_once else []
                sending.append(sender.submit(self._send, bulk))
        refusals += (refusal for each in sending for refusal in each.result())
        if refusals:
            raise RejectedError(f"{self._transport.name} refused {len(refusals)} documents: {refusals[0]}")

    def _bulks(self, changes: Iterable[Put | Delete]) -> Iterator[list[bytes]]:
        opened: set[str] = set()
        bulk: list[bytes] = []
        size = 0
        for change in changes:
            if change.into not in opened and isinstance(change, Put):
                self.map_fields(change.into, {})
                opened.add(change.into)
            bulk.append(self._encode(change))
            size += len(bulk[-1])
            if size >= BULK_BYTES:
                yield bulk
                bulk, size = [], 0
        if bulk:
            yield bulk

    def _encode(self, change: Put | Delete) -> bytes:
        target = {"_index": f"{self._namespace}-{change.into}", "_id": change.id}
        if isinstance(change, Delete):
            return msgspec.json.encode({"delete": target}) + b"\n"
        action = {"index" if change.replace else "create": target}
        body = msgspec.json.encode(change.document)
        if len(body) > mappings.LONGEST_TEXT and (names := _with_long_text(change.document)):
            body = msgspec.json.encode(change.document | {LONG_TEXT: names})
        return b"%b\n%b\n" % (msgspec.json.encode(action), body)

    def _send(self, bulk: list[bytes]) -> list[str]:
        """Returns the reasons for the items that will never be taken."""
        target = "/_bulk?filter_path=errors,items.*.error,items.*.status"
        reply = self._transport.request("POST", target, b"".join(bulk), expect=[413])
        if reply.status == 413:
            if len(bulk) == 1 and len(bulk[0]) < ORDINARY_BYTES:
                raise UnavailableError(
                    f"{self._transport.name} answered 413 to one ordinary document; raise its limit on requests"
                )
            if len(bulk) == 1:
                return ["a document is larger than the server takes"]
            return self._send(bulk[: len(bulk) // 2]) + self._send(bulk[len(bulk) // 2 :])
        refusals = []
        for item in reply.body["items"] if reply.body["errors"] else ():
            [(action, result)] = item.items()
            if "error" not in result or (action, result["status"]) in (("create", 409), ("delete", 404)):
                continue
            if result["status"] != 400 or _OUTAGES.search(reason(result)):
                raise UnavailableError(f"{self._transport.name} cannot write now: {reason(result)}")
            refusals.append(reason(result))
        return refusals

    def get(self, index: str, ids: Sequence[str]) -> dict[str, Ad]:
        self._check_format()
        found = {}
        for start in range(0, len(ids), PAGE_SIZE):
            body = {"ids": ids[start : start + PAGE_SIZE]}
            for each in self._transport.request("POST", f"{self._path(index)}/_mget", body).body["docs"]:
                if each.get("found"):
                    found[each["_id"]] = _document(each)
                elif "error" in each and "index_not_found" not in reason(each):
                    raise UnavailableError(f"{self._transport.name} cannot read now: {reason(each)}")
        return found

    def search(
        self,
        pattern: str,
        where: Sequence[Test | Check] = (),
        *,
        fields: Sequence[str] | None = None,
        order: Order = "any",
        limit: int | None = None,
    ) -> Iterator[Ad]:
        checks = [each for each in where if isinstance(each, Check)]
        needed = [*(fields or ()), *(field for check in checks for field in check.fields)]
        body = _query(where) | {
            "size": PAGE_SIZE if checks or not limit else min(limit + 1, PAGE_SIZE),
            "sort": dsl.sort(keys_of(order)),
            "_source": (fields is None and not checks) or needed or False,
        }
        hits = self._hits(pattern, body)
        found = self._passing(hits, checks, fields) if checks else map(_document, hits)
        return islice(found, limit)

    def _passing(
        self, hits: Iterator[Any], checks: list[Check], fields: Sequence[str] | None
    ) -> Iterator[Ad]:
        """Whole documents are fetched only where they are wanted, or where their fields do not decide."""
        while page := list(islice(hits, PAGE_SIZE)):
            judged = [(hit, [each.by_fields(hit.get("_source", {})) for each in checks]) for hit in page]
            judged = [(hit, verdicts) for hit, verdicts in judged if False not in verdicts]
            wanted = defaultdict[str, list[str]](list)
            for hit in (hit for hit, verdicts in judged if fields is None or None in verdicts):
                wanted[hit["_index"]].append(hit["_id"])
            whole = {i: self.get(i.removeprefix(f"{self._namespace}-"), ids) for i, ids in wanted.items()}
            for hit, verdicts in judged:
                if fields is not None and None not in verdicts:
                    yield hit.get("_source", {})
                elif (found := whole[hit["_index"]].get(hit["_id"])) and all(
                    c.by_whole(found) for c in checks
                ):
                    yield found

    def can_test(self, pattern: str, field: str) -> bool:
        return True

    def can_arrange(self, pattern: str, where: Sequence[Test], fields: Iterable[str]) -> bool:
        """Not by a list, whose document a server would count once for each item, nor by text that it lacks."""
        fields = set(fields) - OWN_FIELDS.keys()
        values = {
            field: {
                "filter": {"exists": {"field": field}},
                "aggs": {"values": {"value_count": {"field": field}}},
            }
            for field in fields
        }
        lacking = {LONG_TEXT: {"filter": {"terms": {LONG_TEXT: list(fields)}}}}
        counts = self._aggregate(pattern, where, values | lacking) if values else {}
        return not counts.pop(LONG_TEXT, {}).get("doc_count") and all(
            counts[field]["doc_count"] == counts[field]["values"]["value"] for field in counts
        )

    def group(
        self, pattern: str, where: Sequence[Test], keys: Sequence[Key], figures: Sequence[Figure]
    ) -> Iterator[tuple[Any, ...]]:
        metrics = dsl.metrics(figures)
        if not keys:
            found = self._aggregate(pattern, where, {"all": {"filter": {"match_all": {}}, "aggs": metrics}})
            yield dsl.row(found["all"], keys, figures) if found else (0,) * len(figures)
            return
        # An estimate takes the server far more memory than a sum.
        size = PAGE_SIZE if any(each.function in self.estimates for each in figures) else GROUPS_PER_PAGE
        composite = {"size": size, "sources": dsl.sources(keys)}
        while found := self._aggregate(pattern, where, {"page": {"composite": composite, "aggs": metrics}}):
            yield from (dsl.row(bucket, keys, figures) for bucket in found["page"]["buckets"])
            if len(found["page"]["buckets"]) < size:
                return
            composite["after"] = found["page"]["after_key"]

    def _aggregate(self, pattern: str, where: Sequence[Test], aggregations: dsl.Json) -> dsl.Json:
        """Empty where no index has that pattern."""
        body = _query(where) | {"size": 0, "aggs": aggregations}
        answer = self._read(f"{self._path(pattern)}/_search?ignore_unavailable=true", body)
        return dict(answer.get("aggregations", {}))

    def ids(self, index: str) -> Iterator[str]:
        return (
            hit["_id"] for hit in self._hits(index, {"size": PAGE_SIZE, "sort": ["_doc"], "_source": False})
        )

    def _hits(self, pattern: str, body: dsl.Json) -> Iterator[Any]:
        page = self._read(f"{self._path(pattern)}/_search?scroll=5m&ignore_unavailable=true", body)
        try:
            while hits := page["hits"]["hits"]:
                yield from hits
                if len(hits) < body["size"]:
                    break
                # A scroll has moved on even after a partial answer, so it is never asked twice.
                page = self._read("/_search/scroll", {"scroll": "5m", "scroll_id": page["_scroll_id"]}, 0)
        finally:
            if page.get("_scroll_id"):
                with suppress(UnavailableError):
                    self._transport.request("DELETE", "/_search/scroll", {"scroll_id": page["_scroll_id"]})

    def count(self, pattern: str, where: Sequence[Test | Check] = ()) -> int:
        if any(isinstance(each, Check) for each in where):
            return sum(1 for _ in self.search(pattern, where, fields=()))
        target = f"{self._path(pattern)}/_count?ignore_unavailable=true"
        return int(self._read(target, _query(where))["count"])

    def _read(self, target: str, body: object, patience: float = STARTING_SECONDS) -> Any:
        """The server passes off the answer of some shards as a success, and a total must not rest on it."""
        self._check_format()
        deadline = time.monotonic() + patience
        while True:
            is_last = time.monotonic() >= deadline
            status, answer = self._transport.request("POST", target, body, expect=() if is_last else [503])
            if status != 503:
                shards = answer["_shards"]
                if shards["successful"] >= shards["total"] and not answer.get("timed_out"):
                    return answer
            if is_last:
                raise UnavailableError(f"{self._transport.name} answered from only some of its shards")
            time.sleep(0.2)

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
        target = f"{self._path('*')}/_forcemerge?only_expunge_deletes=true&wait_for_completion=false"
        self._transport.request("POST", target, expect=[400, 403])

    def close(self) -> None:
        self._transport.close()

    def _path(self, pattern: str) -> str:
        return f"/{self._namespace}-{pattern}"


def _format(owner: dict[str, Any]) -> int:
    """That of a template or of an index's mappings; 0 if it is not ours."""
    meta = owner.get("_meta", {})
    return int(meta.get("format", 0)) if meta.get("written_by") == "condorbus" else 0


def _query(where: Sequence[Test | Check]) -> dsl.Json:
    return {"query": dsl.query(AllOf(tuple(each for each in where if not isinstance(each, Check))))}


def _with_long_text(document: Ad) -> list[str]:
    """A server leaves such text out of its index without a word. It counts some characters twice."""
    longest = mappings.LONGEST_TEXT // 2
    return [
        name
        for name, value in document.items()
        if (type(value) is str and len(value) > longest)
        or (type(value) is list and any(type(item) is str and len(item) > longest for item in value))
    ]


def _document(hit: dsl.Json) -> Ad:
    document: Ad = hit.get("_source", {})
    document.pop(LONG_TEXT, None)
    return document
