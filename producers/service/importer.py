"""Publishes the ads in saved files, as a poll would."""

import io
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from condorbus.common.ads.kinds import Kind
from condorbus.common.ads.values import Item
from condorbus.common.bus.publisher import Batches, Publisher
from condorbus.common.config.settings import Config
from condorbus.common.messages.events import Count
from condorbus.common.messages.message import Message
from condorbus.common.system import clock, datadir
from condorbus.producers.adfiles import Entry, Problem, read_ads
from condorbus.producers.audit.filespans import FileSpans
from condorbus.producers.sources.files import FilePage, Files


class Importer:
    """All files of one import make one snapshot per kind. It is never `complete`, so it deletes nothing."""

    def __init__(
        self, config: Config, publisher: Publisher, pool: str, kind: Kind | None = None, schedd: str = ""
    ) -> None:
        datadir.make_directory(config.directory)
        self.counts: Counter[str] = Counter()
        self._files = Files(config.secrets, kind, schedd)
        self.notes = self._files.notes
        self._publisher = publisher
        self._header = Message(
            pool=pool,
            kind="",
            source="file",
            observed_at=round(clock.now(), 3),
            complete=False,
            imported=True,
        )
        self._records: dict[tuple[str, bool], Batches] = {}
        # Live ads wait on disk until the end, since a later one with the same key replaces them.
        self._spool = tempfile.TemporaryFile(dir=config.directory)  # noqa: SIM115 (closed by `finish`)
        self._live: defaultdict[tuple[str, str], dict[str, tuple[int, int, str]]] = defaultdict(dict)
        self._lean: set[tuple[str, str]] = set()
        self._spans: list[list[Count]] = []

    def read(self, file: io.BufferedReader) -> Iterator[Problem | None]:
        """Yields after each ad: None, or why it could not be read."""
        spans = FileSpans()
        yield from self.read_part(read_ads(file), spans)
        self.end_file(spans)

    def read_part(self, entries: Iterable[Entry | Problem], spans: FileSpans) -> Iterator[Problem | None]:
        """All parts of a file share `spans`."""
        for found in self._files.pages(self._files.identified(entries)):
            if isinstance(found, FilePage):
                if found.kind.record:
                    self._say(spans.add(found.kind.name, found.schedd, found.ad))
                self._add(found)
            spans.problems += isinstance(found, Problem)
            yield found if isinstance(found, Problem) else None

    def end_file(self, spans: FileSpans) -> None:
        self._spans.append(spans.counts())

    def flush(self) -> None:
        """Block until the bus has confirmed the records so far."""
        for batches in self._records.values():
            batches.finish()
        self._records.clear()

    def finish(self) -> None:
        """Publish what is still waiting."""
        self.flush()
        for counts in self._spans:
            self._say(counts)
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

    def _say(self, counts: list[Count]) -> None:
        if counts:
            header = msgspec.structs.replace(self._header, stream="event", kind="count")
            items = (Item(each.key, msgspec.json.encode(each)) for each in counts)
            self._publisher.publish(header, items, patiently=True)

    def _add(self, page: FilePage) -> None:
        kind = page.kind
        if page.lean:
            self._lean.add((kind.name, page.schedd))
        for item in page.items:
            if kind.record:
                self._batches_for(kind.name, page.lean).add(item)
                self.counts[kind.name] += 1
                continue
            places = self._live[kind.name, page.schedd]
            if item.key in places:
                self.notes["ads replaced an earlier one with the same key"] += 1
            else:
                self.counts[kind.name] += 1
            places[item.key] = (self._spool.tell(), len(item.body), item.digest)
            self._spool.write(item.body)

    def _batches_for(self, kind: str, lean: bool) -> Batches:
        if (kind, lean) not in self._records:
            header = msgspec.structs.replace(self._header, stream="record", kind=kind, lean=lean)
            self._records[kind, lean] = Batches(self._publisher, header, patiently=True)
        return self._records[kind, lean]
