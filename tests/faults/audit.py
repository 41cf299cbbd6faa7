"""Compares the store with the ledger and the pool. It reads the store with none of our code in between."""

import math
import sqlite3
import urllib.error
from collections import Counter
from contextlib import closing

from condorbus.common.bus import open_bus
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.topics import DEAD
from condorbus.consumers.store import open_store

from .workload import JOBS, SLOTS


def findings(rig, since):
    """What is wrong now. Some of it may only be late, so the caller asks again. The costly looks come last."""
    yield from rig.fleet.troubles()
    try:
        yield from _current(rig)
        yield from _host_map(rig)
        yield from _totals(rig, since)
        yield from _records(rig)
        yield from _bills(rig)
        with closing(open_bus(rig.config)) as bus:
            if dead := [letter.reason for letter in bus.dead_letters()] if bus.depth(DEAD) else []:
                yield f"dead letters: {dead}"
        # All is stored, so an answer that still has doubts cries wolf.
        yield from rig.witness.doubts(until=math.ceil(since))
    except (OSError, sqlite3.OperationalError, UnavailableError) as error:
        yield f"the store or the bus does not answer: {error}"


def faults_of_the_store(rig):
    """For the end alone, since it mends what it finds."""
    with closing(open_store(rig.config)) as store:
        return store.verify(id) + [each.damage for each in store.damage()]


def incomplete_totals(rig):
    totals = _documents(rig, "summary-*", "by", "complete")
    return sum(by == "total" and not complete for by, complete in totals)


def _records(rig):
    stored = Counter(name for (name,) in _documents(rig, "records-*", "GlobalJobId"))
    if lost := rig.pool.ledger - stored.keys():
        yield f"{len(lost)} records lost, such as {min(lost)}"
    if twice := [name for name, count in stored.items() if count > 1]:
        yield f"{len(twice)} records stored twice, such as {twice[0]}"
    if strangers := stored.keys() - rig.pool.ledger:
        yield f"{len(strangers)} records that are not in the ledger, such as {min(strangers)}"
    # The schedd holds every record throughout, so the only true gaps are those of the store, and they close.
    events = _documents(rig, "events-*", "kind", "reason", "detail")
    if gaps := [detail for kind, reason, detail in events if kind == "gap" and reason != "missing"]:
        yield f"gaps: {gaps}"
    balances = [value for kind, value in _documents(rig, "state", "kind", "value") if kind == "balance"]
    if short := [day for each in balances for day in each["days"].values() if day["difference"] < 0]:
        yield f"gaps that are still open: {short}"
    if not rig.servers:
        with closing(open_store(rig.config)) as store:
            yield from (f"{each.alive} documents of {each.index} are set aside" for each in store.damage())


def _bills(rig):
    """A job that was appended to the history has two core hours. One that was removed never ran."""
    with closing(sqlite3.connect(rig.bills, timeout=60)) as bills:
        charges = bills.execute("SELECT key, core_hours FROM charges").fetchall()
    billed = Counter(key.rpartition("#")[0] for key, _ in charges)
    if wrong := (billed - Counter(rig.pool.ledger)) + (Counter(rig.pool.ledger) - billed):
        yield f"{len(wrong)} jobs not billed once, such as {min(wrong)}"
    elif (hours := sum(hours for _, hours in charges)) != 2 * sum(each.startswith("ap#") for each in billed):
        yield f"{hours} core hours billed for {len(billed)} jobs"


def _current(rig):
    slots = set(_documents(rig, "current-slot", "Name", "Memory", "TestBatch"))
    jobs = {name for (name,) in _documents(rig, "current-job", "GlobalJobId")}
    for kind, difference in (("slot", slots ^ rig.pool.slots()), ("job", jobs ^ rig.pool.jobs())):
        if difference:
            yield f"current-{kind} differs from the pool: {sorted(difference, key=str)[:4]}"


def _host_map(rig):
    entries = dict(_documents(rig, "hostmap", "machine", "hosts"))
    if lost := [name for name in rig.pool.machines if entries.get(name) != ["cm.example.org"]]:
        yield f"host-map entries lost: {lost}"


def _totals(rig, since):
    for kind, size in (("slots", SLOTS), ("jobs", JOBS)):
        rows = _documents(rig, f"summary-{kind}-*", "by", "complete", "observed_at", kind)
        complete = [(at, count) for by, is_complete, at, count in rows if by == "total" and is_complete]
        if wrong := [(at, count) for at, count in complete if count not in (size, size + 1)]:
            yield f"totals of {kind} that the pool never had, passed off as complete: {wrong}"
        if all(at < since for at, _ in complete):
            yield f"no complete total of {kind} since the faults ended"
        elif max(complete)[1] != size:
            yield f"the last total of {kind} is {max(complete)[1]}, and the pool has {size}"


def _documents(rig, pattern, *fields):
    documents = _in_server(rig, pattern, fields) if rig.servers else _in_file(rig, pattern)
    return [tuple(map(document.get, fields)) for document in documents]


def _in_file(rig, pattern):
    with closing(open_store(rig.config)) as store:
        return list(store.search(pattern))


def _in_server(rig, pattern, fields):
    indices, request = f"/{rig.config.namespace}-{pattern}", rig.search.request
    try:
        request("POST", f"{indices}/_refresh")
    except urllib.error.HTTPError:
        return
    page = request(
        "POST", f"{indices}/_search?scroll=30s", {"size": 10_000, "sort": "_doc", "_source": fields}
    )
    while hits := page["hits"]["hits"]:
        yield from (hit["_source"] for hit in hits)
        page = request("POST", "/_search/scroll", {"scroll": "30s", "scroll_id": page["_scroll_id"]})
    if page.get("_scroll_id"):
        request("DELETE", "/_search/scroll", {"scroll_id": page["_scroll_id"]})
