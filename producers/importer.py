"""Publishes the ads in saved files, as a poll would."""

import io
import os
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import get_args

import msgspec

from condorbus.common import datadir
from condorbus.common.ads.jobs import schedd_name
from condorbus.common.ads.kinds import Family, Kind, daemon_key
from condorbus.common.ads.values import Ad, Item, digest_of, number, text
from condorbus.common.bus.publisher import Batches, Publisher
from condorbus.common.config.settings import Config
from condorbus.common.errors import RejectedError
from condorbus.common.messages.message import Message

from .adfiles import Entry, Problem, read_ads
from .convert.converter import Converter
from .convert.identify import kind_of
from .convert.keys import job_items

MAX_WAITING = 10_000
MAX_ATTEMPTS = 1000


def saved_job_items(kind: Kind, ad: Ad, schedd: str, converter: Converter) -> list[Item]:
    """As `job_items`. Our own output has an ad for each attempt at a file, which gets its place in a list back."""
    attempt, direction = number(ad, "Attempt"), text(ad, "TransferClass")
    if kind.name != "transfer" or attempt is None or not 0 <= attempt < MAX_ATTEMPTS or not direction:
        return job_items(kind, ad, schedd, converter)
    file = {name: ad[name] for name in ("TransferUrl", "TransferFileName") if name in ad}
    listed = ad | {f"{direction}PluginResultList": [file] * (int(attempt) + 1)}
    return job_items(kind, listed, schedd, converter)[-1:]


class Importer:
    """All files of one import make one snapshot per kind. It is never `complete`, so it deletes nothing."""

    def __init__(
        self, config: Config, publisher: Publisher, pool: str, kind: Kind | None = None, schedd: str = ""
    ) -> None:
        datadir.make_directory(config.directory)
        self.counts: Counter[str] = Counter()
        self.notes: Counter[str] = Counter()
        self._publisher = publisher
        self._kind = kind
        self._schedd = schedd
        self._header = Message(
            pool=pool,
            kind="",
            source="file",
            observed_at=round(time.time(), 3),
            complete=False,
            imported=True,
        )
        self._converters = {
            family: Converter(family, config.secrets, self.notes) for family in get_args(Family)
        }
        self._records: dict[str, Batches] = {}
        # Live ads wait on disk until the end, since a later one with the same key replaces them.
        self._spool = tempfile.TemporaryFile(dir=config.directory)  # noqa: SIM115 (closed by `finish`)
        self._live: defaultdict[tuple[str, str], dict[str, tuple[int, int, str]]] = defaultdict(dict)
        self._lean: set[tuple[str, str]] = set()

    def read(self, file: io.BufferedReader) -> Iterator[Problem | None]:
        """Yields after each ad: None, or why it could not be read."""
        # A transfer record does not name its schedd, but the runs beside it in the file do.
        neighbour = ""
        waiting: list[tuple[int, Kind, Ad]] = []
        for entry in read_ads(file):
            found = self._convert(entry) if isinstance(entry, Entry) else entry
            if found is None or isinstance(found, Problem) or isinstance(entry, Problem):
                yield found if isinstance(found, Problem) else None
                continue
            kind, ad = found
            schedd = (schedd_name(ad) or self._schedd or entry.schedd) if kind.family == "job" else ""
            neighbour = schedd or neighbour
            if entry.document and entry.document.get("partial") is True:
                self._lean.add((kind.name, schedd))
            if kind.name == "transfer" and not neighbour and len(waiting) < MAX_WAITING:
                waiting.append((entry.line, kind, ad))
                continue
            yield from (self._add(*each, neighbour) for each in waiting)
            waiting.clear()
            yield self._add(entry.line, kind, ad, neighbour if kind.name == "transfer" else schedd)
        yield from (self._add(*each, neighbour) for each in waiting)

    def finish(self) -> None:
        """Publish what is still waiting."""
        for batches in self._records.values():
            batches.finish()
        with self._spool as spool:
            spool.flush()
            # Slots come last, since jobs and accounting ads name the groups that they are counted under.
            for (kind, scope), places in sorted(self._live.items(), key=lambda each: each[0][0] == "slot"):
                schedds = [name for each, name in self._live if each == kind == "job"]
                header = msgspec.structs.replace(
                    self._header, stream="snapshot", kind=kind, scope=scope, schedds=schedds
                )
                header.lean = (kind, scope) in self._lean
                items = (
                    Item(key, os.pread(spool.fileno(), size, at), digest)
                    for key, (at, size, digest) in places.items()
                )
                self._publisher.publish(header, items, patiently=True)

    def _convert(self, entry: Entry) -> tuple[Kind, Ad] | Problem | None:
        if not entry.raw:
            return None
        try:
            kind = self._kind or entry.kind or kind_of(entry.raw, entry.banner)
        except RejectedError as error:
            return Problem(entry.line, f"the ad cannot be used: {error}")
        if kind is None:
            self.notes["epoch entries that are neither runs nor transfers skipped"] += 1
            return None
        return kind, self._converters[kind.family].convert_saved(entry.raw, entry.document)

    def _add(self, line: int, kind: Kind, ad: Ad, schedd: str) -> Problem | None:
        try:
            items = self._items(kind, ad, schedd)
        except RejectedError as error:
            return Problem(line, f"the {kind.name} ad cannot be used: {error}")
        for item in items:
            if kind.record:
                self._batches_for(kind.name).add(item)
                self.counts[kind.name] += 1
                continue
            places = self._live[kind.name, schedd]
            if item.key in places:
                self.notes["ads replaced an earlier one with the same key"] += 1
            else:
                self.counts[kind.name] += 1
            places[item.key] = (self._spool.tell(), len(item.body), item.digest)
            self._spool.write(item.body)
        return None

    def _items(self, kind: Kind, ad: Ad, schedd: str) -> list[Item]:
        converter = self._converters[kind.family]
        if kind.name == "transfer" and not schedd:
            raise RejectedError("nothing in the file names its schedd; say which with --schedd")
        if kind.family == "job":
            return saved_job_items(kind, ad, schedd, converter)
        if (key := daemon_key(kind, ad)) is None:
            raise RejectedError("it has no Name")
        return [Item(key, converter.encode(ad), digest_of(ad))]

    def _batches_for(self, kind: str) -> Batches:
        if kind not in self._records:
            header = msgspec.structs.replace(self._header, stream="record", kind=kind)
            self._records[kind] = Batches(self._publisher, header, patiently=True)
        return self._records[kind]
