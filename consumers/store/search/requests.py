"""Gets, finds, counts and groups the documents of a search server."""

import time
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from itertools import accumulate, islice
from typing import Any

from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.ads.values import Ad
from condorbus.common.errors import UnavailableError
from condorbus.consumers.store.aggregates import (
    TIME,
    Figure,
    Key,
    Order,
    from_cell,
    keys_of,
    later_than,
    percentile,
)
from condorbus.consumers.store.conditions import LONG_TEXT, AllOf, Condition, Predicate, PythonPredicate

from . import dsl
from .transport import Transport, reason

PAGE_SIZE = 1000
VALUES_PER_PAGE = GROUPS_PER_PAGE = 10_000
STARTING_SECONDS = 5
"""How long a read waits for the shard of an index that is being created."""
MAX_SPREAD = 50_000
"""Pairs of a group and a value. A server gives up to 65,535 buckets in one answer."""
_OF_HITS = "filter_path=-hits.hits.sort,-hits.hits._score"
_OF_A_SPREAD = ("distinct", "percentile")


class Searches:
    def __init__(self, transport: Transport, namespace: str, check_format: Callable[[], None]) -> None:
        self._transport = transport
        self._namespace = namespace
        self._check_format = check_format

    def get(self, index: str, ids: Sequence[str]) -> dict[str, Ad]:
        found: dict[str, Ad] = {}
        for start in range(0, len(ids), PAGE_SIZE):
            answer = self._read(f"/{self._namespace}-{index}/_mget", {"ids": ids[start : start + PAGE_SIZE]})
            found |= {each["_id"]: _document(each) for each in answer["docs"] if each.get("found")}
        return found

    def search(
        self,
        pattern: str,
        where: Sequence[Predicate | PythonPredicate] = (),
        *,
        fields: Sequence[str] | None = None,
        order: Order = "any",
        limit: int | None = None,
        after: Sequence[Any] = (),
    ) -> Iterator[Ad]:
        where = [*where, later_than(keys_of(order), after)] if after else where
        checks = [each for each in where if isinstance(each, PythonPredicate)]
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
        self, hits: Iterator[Any], checks: list[PythonPredicate], fields: Sequence[str] | None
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

    def values(self, pattern: str, where: Sequence[Predicate], keys: Sequence[Key]) -> Iterator[Ad]:
        """The server has them by column too, and need not unpack and parse each document."""
        body = _query(where) | {"size": VALUES_PER_PAGE, "sort": ["_doc"], "stored_fields": "_none_"}
        dates = [key.field for key in keys if key.type == "date" and key.field != TIME.field]
        body["docvalue_fields"] = [
            {"field": key.field, "format": "epoch_second"} if key.field in dates else key.field
            for key in keys
        ]
        for hit in self._hits(pattern, body):
            document = {name: values[0] for name, values in hit.get("fields", {}).items()}
            for name in dates:
                if name in document:
                    document[name] = int(document[name])
            yield document

    def can_arrange(self, pattern: str, where: Sequence[Predicate], keys: Sequence[Key]) -> bool:
        """Not by a list, whose document a server would count once for each item, nor by what its index blurs."""
        foreign = {key.field for key in keys} - OWN_FIELDS.keys()
        if not foreign and all(key.type != "double" for key in keys):
            return True
        values = {
            field: {
                "filter": {"exists": {"field": field}},
                "aggs": {"values": {"value_count": {"field": field}}},
            }
            for field in foreign
        }
        counts = self._aggregate(pattern, where, values | {LONG_TEXT: {"filter": dsl.blurred(keys)}})
        return not counts.pop(LONG_TEXT, {}).get("doc_count") and all(
            counts[field]["doc_count"] == counts[field]["values"]["value"] for field in counts
        )

    def group(
        self,
        pattern: str,
        where: Sequence[Predicate],
        keys: Sequence[Key],
        figures: Sequence[Figure],
        on_estimate: Callable[[Figure], object] = id,
    ) -> Iterator[tuple[Any, ...]]:
        """A server can only estimate a figure of a whole spread, so it lists the spread where that is not too long."""
        spread_of = cache(partial(self._spreads, pattern, where, keys))
        spreads = {each: spread_of(each.of, each.only) for each in figures if each.function in _OF_A_SPREAD}
        estimated = [figure for figure, found in spreads.items() if found is None]
        for figure in estimated:
            on_estimate(figure)
        asked = [each for each in figures if spreads.get(each) is None]
        # An estimate takes the server far more memory than a sum.
        for row in self._groups(pattern, where, keys, asked, PAGE_SIZE if estimated else GROUPS_PER_PAGE):
            group, given = row[: len(keys)], iter(row[len(keys) :])
            yield (
                *group,
                *(
                    next(given) if (found := spreads.get(each)) is None else _of_spread(each, found[group])
                    for each in figures
                ),
            )

    def _spreads(
        self, pattern: str, where: Sequence[Predicate], keys: Sequence[Key], of: Key, only: Predicate | None
    ) -> dict[tuple[Any, ...], dict[Any, int]] | None:
        """For each group, how often each value occurs, in the values' order. None if there are too many."""
        tests = [*where, Condition(of.field, "exists"), *([only] if only else [])]
        rows = self._groups(pattern, tests, [*keys, of], [Figure("count")], MAX_SPREAD + 1)
        found = defaultdict[tuple[Any, ...], dict[Any, int]](dict)
        for at, (*group, value, count) in enumerate(rows):
            if at == MAX_SPREAD:
                return None
            found[tuple(group)][value] = count
        return found

    def _groups(
        self,
        pattern: str,
        where: Sequence[Predicate],
        keys: Sequence[Key],
        figures: Sequence[Figure],
        size: int,
    ) -> Iterator[tuple[Any, ...]]:
        metrics = dsl.metrics(figures)
        if not keys:
            found = self._aggregate(pattern, where, {"all": {"filter": {"match_all": {}}, "aggs": metrics}})
            yield dsl.row(found["all"], keys, figures) if found else (0,) * len(figures)
            return
        composite = {"size": size, "sources": dsl.sources(keys)}
        while found := self._aggregate(pattern, where, {"page": {"composite": composite, "aggs": metrics}}):
            yield from (dsl.row(bucket, keys, figures) for bucket in found["page"]["buckets"])
            if len(found["page"]["buckets"]) < size:
                return
            composite["after"] = found["page"]["after_key"]

    def _aggregate(self, pattern: str, where: Sequence[Predicate], aggregations: dsl.Json) -> dsl.Json:
        """Empty where no index has that pattern."""
        body = _query(where) | {"size": 0, "aggs": aggregations}
        answer = self._read(f"/{self._namespace}-{pattern}/_search?ignore_unavailable=true", body)
        return dict(answer.get("aggregations", {}))

    def scan(self, index: str) -> Iterator[tuple[str, Ad]]:
        hits = self._hits(index, {"size": PAGE_SIZE, "sort": ["_doc"], "_source": False})
        # A scroll shows the index as it was when it began.
        while batch := [hit["_id"] for hit in islice(hits, PAGE_SIZE // 2)]:
            yield from self.get(index, batch).items()

    def _hits(self, pattern: str, body: dsl.Json) -> Iterator[Any]:
        return self.scroll(f"{self._namespace}-{pattern}", body)

    def scroll(self, indices: str, body: dsl.Json) -> Iterator[Any]:
        """`indices` has any namespace. From the second page on, the server makes the next while one is being used."""

        def following(page: Any) -> Any:
            # A scroll has moved on even after a partial answer, so it is never asked twice.
            return self._read(
                f"/_search/scroll?{_OF_HITS}", {"scroll": "5m", "scroll_id": page["_scroll_id"]}, once=True
            )

        first = page = self._read(f"/{indices}/_search?scroll=5m&ignore_unavailable=true&{_OF_HITS}", body)
        try:
            with ThreadPoolExecutor(1) as thread:
                while len(hits := page.get("hits", {}).get("hits", [])) == body["size"]:
                    ahead = None if page is first else thread.submit(following, page)
                    yield from hits
                    page = ahead.result() if ahead else following(page)
            yield from hits
        finally:
            if page.get("_scroll_id"):
                with suppress(UnavailableError):
                    self._transport.request("DELETE", "/_search/scroll", {"scroll_id": page["_scroll_id"]})

    def count(self, pattern: str, where: Sequence[Predicate] = ()) -> int:
        target = f"/{self._namespace}-{pattern}/_count?ignore_unavailable=true"
        return int(self._read(target, _query(where))["count"])

    def _read(self, target: str, body: object, *, once: bool = False) -> Any:
        """The server passes off the answer of some shards as a success, and a total must not rest on it."""
        self._check_format()
        deadline = time.monotonic() + (0 if once else STARTING_SECONDS)
        while True:
            is_last = time.monotonic() >= deadline
            status, answer = self._transport.request("POST", target, body, expect=() if is_last else [503])
            if status != 503 and not (lack := _lack(answer)):
                return answer
            if is_last:
                raise UnavailableError(f"{self._transport.name} {lack}")
            time.sleep(0.2)


def _lack(answer: dsl.Json) -> str | None:
    """Why an answer is only a part. One to `_mget` says so for each document, and any other for all."""
    if "docs" in answer:
        causes = (reason(each) for each in answer["docs"] if "error" in each)
        return next((f"cannot read now: {each}" for each in causes if "index_not_found" not in each), None)
    is_whole = answer["_shards"]["successful"] >= answer["_shards"]["total"] and not answer.get("timed_out")
    return None if is_whole else "answered from only some of its shards"


def _of_spread(figure: Figure, counts: dict[Any, int]) -> Any:
    if figure.function == "distinct":
        return len(counts)
    values, ends = list(counts), list(accumulate(counts.values()))
    return from_cell(percentile(figure.percent, sum(counts.values()), lambda at: values[bisect(ends, at)]))


def _query(where: Sequence[Predicate | PythonPredicate]) -> dsl.Json:
    return {"query": dsl.query(AllOf(tuple(each for each in where if not isinstance(each, PythonPredicate))))}


def _document(hit: dsl.Json) -> Ad:
    document: Ad = hit.get("_source", {})
    document.pop(LONG_TEXT, None)
    return document
