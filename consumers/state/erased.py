"""The jobs that `forget --where` has erased. The store keeps digests of their ids, and no name.

An entry is never changed, and its id follows from its content, so two stores' entries merge. Entries are under
no pool, since a record is stored once whichever pool sends it, and a pool can be renamed.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from hashlib import blake2b
from typing import TypeVar

import msgspec

from condorbus.common.ads.jobs import born_at, distinct_key, filing_time, job_id, schedd_name, startd_name
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad, digest_of, number, text
from condorbus.common.messages.message import Message, only
from condorbus.common.system import clock
from condorbus.common.units import day_of
from condorbus.consumers.store import Condition, Store, indices, latest

T = TypeVar("T")
ERASED = "erased"
FIELDS = (
    *("kind", "key", "GlobalJobId", "ScheddName", "ClusterId", "ProcId", "QDate", "Owner", "JobStatus"),
    *("CompletionDate", "EpochWriteDate", "EnteredCurrentStatus", "RemoteHost", "LastRemoteHost"),
)
"""All that is read of a document here."""
PER_ENTRY = 5000
_LAST_TRANSFER = {"history": 3600, "job": 366 * 86400}
"""How long after a job's end, or after now if it is in the queue, a transfer with its number is still its own."""
_ENTRIES = [Condition("kind", "is", ERASED)]


class _Entry(msgspec.Struct):
    jobs: list[str] = []
    """`DIGEST BORN UNTIL`, of a schedd and a job's number. A schedd that loses its spool uses a number again."""
    records: list[tuple[str, str]] = []
    """`KIND#DAEMON#DAY` and the digest of the key, for each record that was deleted or turned away."""


class Erased:
    """Reads the store's entries at first use, and later ones at `update`. What is added holds at once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._loaded: set[str] = set()
        self._jobs: list[str] = []
        self._records = defaultdict[str, set[str]](set)
        self._unsaved = _Entry()
        self._is_read = False

    def covers(self, document: Ad, kind: str = "") -> bool:
        """Whether a document of any index is about an erased job. For an ad, give its `kind`."""
        if not self._is_read:
            self.update()
        kind = kind or document.get("kind", "")
        if not self._jobs or kind not in KINDS or KINDS[kind].family != "job":
            return False
        is_dated = kind != "transfer" or text(document, "GlobalJobId")
        for digest in _digests(document):
            for job in self._jobs[bisect_left(self._jobs, digest) : bisect_left(self._jobs, f"{digest}~")]:
                born, until = map(int, job.split()[1:])
                if born == int(born_at(document)) if is_dated else born <= filing_time(document) <= until:
                    return True
        return False

    def count(self, kind: str, daemon: str, day: date) -> int:
        """The records that the store would have but for this."""
        return len(self._records.get(f"{kind}#{daemon}#{day}", ()))

    def without(self, message: Message) -> Message:
        """Its erased jobs are taken out, and their records noted."""
        if self._is_read and not self._jobs:
            return message
        schedd = {"ScheddName": message.scope}
        kept = []
        for at, (key, ad) in enumerate(zip(message.keys, message.ads, strict=True)):
            if self.covers(named := ad if "GlobalJobId" in ad else schedd | ad, message.kind):
                self.note(message.kind, distinct_key(message.kind, key, ad), named)
            else:
                kept.append(at)
        return only(message, kept)

    def add(self, kind: str, jobs: Iterable[Ad]) -> None:
        news = []
        for job in (each for each in jobs if not self.covers(each, kind)):
            end = max(filing_time(job), number(job, "EnteredCurrentStatus") or 0)
            until = (end if kind == "history" else clock.now()) + _LAST_TRANSFER.get(kind, 0)
            news += [f"{digest} {int(born_at(job))} {int(until)}" for digest in _digests(job)]
        if news := sorted(set(news)):
            self._unsaved.jobs += news
            self._jobs = sorted(self._jobs + news)

    def note(self, kind: str, key: str, ad: Ad) -> None:
        """A producer has counted this record, so it must not look lost."""
        if KINDS[kind].record and not KINDS[kind].made:
            daemon = startd_name(ad) if KINDS[kind].daemon == "startd" else schedd_name(ad)
            day = f"{kind}#{daemon or ''}#{day_of(filing_time(ad))}"
            if (digest := _digest(key)) not in self._records[day]:
                self._records[day].add(digest)
                self._unsaved.records.append((day, digest))

    def save(self) -> None:
        entries = [_Entry(jobs=part) for part in _parts(self._unsaved.jobs)]
        entries += [_Entry(records=part) for part in _parts(self._unsaved.records)]
        if by_key := {digest_of(msgspec.to_builtins(each)): each for each in entries}:
            self._store.write(latest.put(ERASED, "", key, clock.now(), each) for key, each in by_key.items())
            self._store.refresh(indices.STATE)
            self._loaded |= by_key.keys()
            self._unsaved = _Entry()

    def update(self) -> None:
        if self._store.count(indices.STATE, _ENTRIES) != len(self._loaded):
            self._load()
        self._is_read = True

    def _load(self) -> None:
        keys = {each["key"] for each in self._store.search(indices.STATE, _ENTRIES, fields=["key"])}
        for entry in latest.some(self._store, ERASED, "", keys - self._loaded, _Entry).values():
            self._jobs += entry.jobs
            for day, digest in entry.records:
                self._records[day].add(digest)
        self._jobs.sort()
        self._loaded = keys


def _digests(ad: Ad) -> set[str]:
    """The record of a data slot has a job's id and a number of its own."""
    schedd = schedd_name(ad) or ""
    ids = {job_id(ad, schedd), job_id({name: ad.get(name) for name in ("ClusterId", "ProcId")}, schedd)}
    # With no schedd, only the owner tells one pool's job 1.0 from another's.
    owner = "" if schedd else text(ad, "Owner") or ""
    return {_digest((each.rpartition("#")[0] or each) + owner) for each in ids if each}


def _digest(name: str) -> str:
    return blake2b(name.encode(), digest_size=8).hexdigest()


def _parts(items: list[T]) -> Iterator[list[T]]:
    return (items[at : at + PER_ENTRY] for at in range(0, len(items), PER_ENTRY))
