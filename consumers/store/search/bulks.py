"""Writes documents to a search server, in bulk requests."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.errors import RejectedError, UnavailableError
from condorbus.common.units import MIB
from condorbus.consumers.store.base import Delete, Put
from condorbus.consumers.store.conditions import LONG_TEXT

from . import mappings
from .transport import Transport, reason

BULK_BYTES = 2 * MIB
ORDINARY_BYTES = MIB // 2
"""A server that refuses a document below this size is at fault itself."""
# These come with status 400, but say nothing against the document.
_OUTAGES = re.compile(r"shards open|cluster_block|index_closed|validation_exception")


class Bulks:
    def __init__(self, transport: Transport, namespace: str, open_index: Callable[[str], None]) -> None:
        self._transport = transport
        self._namespace = namespace
        self._open_index = open_index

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
                self._open_index(change.into)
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
        may_blur = len(body) > mappings.LONGEST_TEXT or b'":["' in body
        if may_blur and (names := _not_whole_in_index(change.document)):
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


def _not_whole_in_index(document: Ad) -> list[str]:
    """A server leaves long text out of its index without a word, and has a list of one repeated text as that text."""
    # It counts some characters twice.
    longest = mappings.LONGEST_TEXT // 2
    return [
        name
        for name, value in document.items()
        if (type(value) is str and len(value) > longest)
        or (
            type(value) is list
            and any(
                type(item) is str and (len(item) > longest or 1 < len(value) == value.count(item))
                for item in value
            )
        )
    ]
