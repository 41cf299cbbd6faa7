"""The time that an imported file spans, of which the store then has the records."""

from msgspec import Struct
from msgspec.structs import replace

from condorbus.common.ads.jobs import filing_time, schedd_name
from condorbus.common.ads.values import Ad, date
from condorbus.common.messages.events import Count


class FileSpans(Struct):
    """One for each kind of record, which holds for all the schedds in the file."""

    spans: dict[str, Count] = {}
    previous: dict[str, float] = {}
    schedds: dict[str, set[str]] = {}
    problems: int = 0
    """How many ads could not be read."""

    def add(self, kind: str, schedd: str, record: Ad) -> list[Count]:
        """Returns what to say before the record is sent, so that an import that is stopped leaves a trace."""
        # A job that stayed in the queue is written long after it ended.
        if not (when := max(filing_time(record), date(record, "EnteredCurrentStatus") or 0)):
            return []
        if (span := self.spans.get(kind)) is None:
            span = self.spans[kind] = Count(ad_kind=kind, scope="", read_from=when, read_to=when)
        else:
            span.read_from, span.read_to = min(span.read_from, when), max(span.read_to, when)
            span.pause = max(span.pause, abs(when - self.previous[kind]), 1)
        self.previous[kind] = when
        if (name := schedd_name(record) or schedd) in self.schedds.setdefault(kind, set()):
            return []
        self.schedds[kind].add(name)
        flaw = "an import of that time has not finished"
        return [replace(span, name=name, read_from=when, read_to=when, flaw=flaw)]

    def counts(self) -> list[Count]:
        flaw = f"{self.problems} ads of an imported file could not be read" if self.problems else ""
        return [
            replace(span, name=name, flaw=flaw)
            for kind, span in self.spans.items()
            for name in self.schedds[kind]
        ]
