"""Reads an index of condor_adstash, oldest first."""

from collections.abc import Iterator
from urllib.parse import quote

from condorbus.common.ads.values import Ad
from condorbus.common.errors import UsageError

from .requests import PAGE_SIZE, Searches
from .transport import Transport

TIME = "RecordTime"


class ForeignIndex:
    """`name` may be an alias, a pattern or a list. Only documents from the time `since` on are read."""

    def __init__(self, transport: Transport, name: str, since: int = 0) -> None:
        self._transport = transport
        self._name = name
        self._path = quote(name, safe="*,")
        self._query = {"query": {"range": {TIME: {"gte": since, "format": "epoch_second"}}}}

    def count(self) -> int:
        status, answer = self._transport.request("POST", f"/{self._path}/_count", self._query, expect=[404])
        if status == 404:
            raise UsageError(f"{self._transport.name} has no index {self._name}")
        if "count" not in answer:
            raise UsageError(f"{self._transport.name} is not Elasticsearch or OpenSearch")
        return int(answer["count"])

    def hits(self) -> Iterator[Ad]:
        """Each with its `_id` and `_source`."""
        body = self._query | {"size": PAGE_SIZE, "sort": [{TIME: {"unmapped_type": "date"}}]}
        return Searches(self._transport, "", lambda: None).scroll(self._path, body)
