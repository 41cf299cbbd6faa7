"""Finds what the store has of erased jobs, and of the users who have no other jobs, and takes it out."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.values import Ad, text
from condorbus.common.messages.findings import FINDING, HAPPENING
from condorbus.consumers.state.erased import FIELDS, Erased
from condorbus.consumers.state.groups import stored_groups
from condorbus.consumers.store import Delete, Put, Store, indices

from .pools import BATCH

_NAMES = ("Owner", "User", "EndUser")
_OF_USERS = ("submitter", "accounting")
_OF_JOBS = ("records-*", indices.current("job"), "samples-job-*")
_OF_OTHERS = (
    *(pattern for kind in ("slot", *_OF_USERS) for pattern in (indices.current(kind), f"samples-{kind}-*")),
    *("summary-*", "events-*", indices.STATE),
)
_NAMES_A_USER = re.compile(r"(owner|user|accountinggroup)(_string)?$", re.IGNORECASE)
_ROW_OF_A_USER = re.compile(r"(?:\w+#)?(?:user|owner)#(.*)")


class Traces:
    """Reads all jobs when it is made. `is_meant` says whether the query is true of a user's name alone."""

    def __init__(self, store: Store, pool: str, erased: Erased, is_meant: Callable[[str], bool]) -> None:
        self.pool, self.erased = pool, erased
        self.counts = Counter[str]()
        """The documents of erased jobs, by kind."""
        self.others = 0
        """How many other documents `remove` has changed or deleted."""
        self._store = store
        self._is_meant = lru_cache(100_000)(is_meant)
        self._groups = stored_groups(store, pool)
        self._staying: set[str | None] = set()
        for pattern in _OF_JOBS:
            for each in store.search(pattern, fields=[*FIELDS, *_NAMES, "pool"]):
                if erased.covers(each):
                    self.counts["sample" if pattern.startswith("samples") else each["kind"]] += 1
                elif each["pool"] == pool:
                    self._staying.update(text(each, name) for name in _NAMES)

    def is_user(self, name: object) -> bool:
        """Whether it is that of a user who is erased, with or without the group and the domain."""
        if not isinstance(name, str) or name in ("", NONE):
            return False
        if group := self._groups.known_of(name):
            name = name.removeprefix(f"{group}.")
        return name not in self._staying and self._is_meant(name)

    def unnamed(self, kind: str, ad: Ad) -> Ad | None:
        """What may stay of an ad that is no job, or of a row of a summary or the timeline."""
        if kind in (FINDING, HAPPENING):
            named = (
                *ad.get("names", ()),
                ad.get("subject"),
                *re.findall(r"[\w.-]+@[\w.-]*\w", ad.get("says", "")),
            )
            return None if any(map(self.is_user, named)) or self._quotes_user(ad.get("detail")) else ad
        if kind == "owners":
            batches = [each for each in ad["value"]["batches"] if not self.is_user(each[0][1])]
            sent = {owner: count for owner, count in ad["value"]["sent"].items() if not self.is_user(owner)}
            return ad | {"value": ad["value"] | {"batches": batches, "sent": sent}}
        if kind in _OF_USERS:
            return None if "@" in (name := text(ad, "Name") or "") and self.is_user(name) else ad
        return self._slot(ad) if kind == "slot" else None if self._is_row(ad) else self._pruned(ad)

    def remove(self) -> Iterator[int]:
        """Yields how many documents of jobs each batch deleted. It can be stopped and run again."""
        store, erased = self._store, self.erased
        erased.save()
        store.refresh()
        for index in store.indices("records-*"):
            covered = filter(erased.covers, store.search(index, fields=FIELDS))
            while batch := list(islice(covered, 10 * BATCH)):
                for each in batch:
                    erased.note(each["kind"], each["key"], each)
                erased.save()
                store.write(Delete(index, indices.document_id(each["key"])) for each in batch)
                yield len(batch)
        for index in (name for pattern in (*_OF_JOBS[1:], *_OF_OTHERS) for name in store.indices(pattern)):
            changes = (change for each in store.scan(index) if (change := self._change(index, *each)))
            while part := list(islice(changes, BATCH)):
                store.write(part)
                of_jobs = len(part) if "-job" in index and not index.startswith("summary") else 0
                self.others += len(part) - of_jobs
                yield of_jobs
        store.refresh()

    def _change(self, index: str, name: str, old: Ad) -> Put | Delete | None:
        if self.erased.covers(old):
            return Delete(index, name)
        if old.get("pool") != self.pool or old["kind"] == "job":
            return None
        if index == indices.STATE and old["kind"] == "groups":
            known = old["value"].items()
            new = old | {
                "value": {each: group for each, group in known if each == group or not self.is_user(each)}
            }
            return Put(index, name, new) if new != old else None
        left = self.unnamed(old["kind"], old)
        return Delete(index, name) if left is None else Put(index, name, left) if left != old else None

    def _slot(self, slot: Ad) -> Ad:
        """It stays, or the pool would seem to have been smaller. A list such as `ChildRemoteUser` keeps its places."""
        names = [name for name in slot if _NAMES_A_USER.search(name)]
        gone = {name for name in names if self.is_user(slot[name])}
        job = {"GlobalJobId": slot.get("GlobalJobId")}
        if gone or self.erased.covers(job, "job"):
            gone |= {"GlobalJobId", "JobId", *(name for name in names if not isinstance(slot[name], list))}
        lists = {
            name: ["" if self.is_user(each) else each for each in slot[name]]
            for name in names
            if isinstance(slot[name], list)
        }
        return {name: value for name, value in slot.items() if name not in gone} | lists

    def _is_row(self, value: object) -> bool:
        return (
            isinstance(value, dict)
            and value.get("by") in ("user", "owner")
            and self.is_user(value.get("key"))
        )

    def _pruned(self, value: Any) -> Any:
        """Of a summary, or of the sums that it is made from. The totals stay."""
        if isinstance(value, list):
            return [self._pruned(each) for each in value if not self._is_row(each)]
        if not isinstance(value, dict):
            return value
        return {
            key: self._pruned(each)
            for key, each in value.items()
            if not ((row := _ROW_OF_A_USER.fullmatch(key)) and self.is_user(row[1]))
            and not ((key == "example" or key.startswith("hold_reason#")) and self._quotes_user(each))
        }

    def _quotes_user(self, reason: object) -> bool:
        return isinstance(reason, str) and any(map(self.is_user, re.findall(r"\w+(?:[.-]\w+)*", reason)))
