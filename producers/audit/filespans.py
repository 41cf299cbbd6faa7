"""The time that an imported file spans, of which the store then has the records."""

from collections import defaultdict

from msgspec.structs import replace

from condorbus.common.ads.jobs import filing_time, schedd_name
from condorbus.common.ads.values import Ad, date
from condorbus.common.messages.events import Count


class FileSpans:
    """One for each kind of record, which holds for all the schedds in the file."""

    def __init__(self) -> None:
        self._spans: dict[str, Count] = {}
        self._previous: dict[str, float] = {}
        self._schedds: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, kind: str, schedd: str, record: Ad) -> list[Count]:
        """Returns what to say before the record is sent, so that an import that is stopped leaves a trace."""
        # A job that stayed in the queue is written long after it ended.
        if not (when := max(filing_time(record), date(record, "EnteredCurrentStatus") or 0)):
            return []
        if (span := self._spans.get(kind)) is None:
            span = self._spans[kind] = Count(ad_kind=kind, scope="", read_from=when, read_to=when)
        else:
            span.read_from, span.read_to = min(span.read_from, when), max(span.read_to, when)
            span.pause = max(span.pause, abs(when - self._previous[kind]), 1)
        self._previous[kind] = when
        if (name := schedd_name(record) or schedd) in self._schedds[kind]:
            return []
        self._schedds[kind].add(name)
        flaw = "an import of that time has not finished"
        return [replace(span, name=name, read_from=when, read_to=when, flaw=flaw)]

    def counts(self, flaw: str) -> list[Count]:
        return [
            replace(span, name=name, flaw=flaw)
            for kind, span in self._spans.items()
            for name in self._schedds[kind]
        ]
