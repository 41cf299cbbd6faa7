"""The time that an imported file spans, of which the store then has the records."""

from collections import defaultdict

from condorbus.common.ads.jobs import filing_time, schedd_name
from condorbus.common.ads.values import Ad, date
from condorbus.common.messages.events import Count


class FileSpans:
    """One for each kind of record, which holds for all the schedds in the file."""

    def __init__(self) -> None:
        self._times: dict[str, tuple[float, float]] = {}
        self._schedds: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, kind: str, schedd: str, record: Ad) -> list[Count]:
        """Returns what to say before the record is sent, so that an import that is stopped leaves a trace."""
        # A job that stayed in the queue is written long after it ended.
        if not (when := max(filing_time(record), date(record, "EnteredCurrentStatus") or 0)):
            return []
        first, last = self._times.get(kind, (when, when))
        self._times[kind] = min(first, when), max(last, when)
        if (name := schedd_name(record) or schedd) in self._schedds[kind]:
            return []
        self._schedds[kind].add(name)
        return [_count(kind, name, when, when, "an import of that time has not finished")]

    def counts(self, flaw: str) -> list[Count]:
        return [
            _count(kind, name, *times, flaw)
            for kind, times in self._times.items()
            for name in self._schedds[kind]
        ]


def _count(kind: str, schedd: str, start: float, end: float, flaw: str) -> Count:
    return Count(ad_kind=kind, scope="", name=schedd, read_from=start, read_to=end, flaw=flaw)
