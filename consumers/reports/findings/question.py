"""The declaration of `findings`."""

from collections.abc import Iterator
from typing import Annotated, ClassVar

import msgspec

from condorbus.common.ads.measures import DATE
from condorbus.common.ads.readable import readable, some_of
from condorbus.common.units import TIMES, parse_range
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.question import Question, Until, option
from condorbus.consumers.engine.result import Column, Period, Result
from condorbus.consumers.engine.tables import Block, table_of
from condorbus.consumers.health.doubts import Coverage, Doubt
from condorbus.consumers.health.findings import OUT_OF_DATE, current_findings, silences
from condorbus.consumers.health.freshness import last_polls

from .paragraphs import paragraphs_of
from .timeline import timeline

_DATES = ("time", "since", "silenced_until")
_OF_A_FINDING = (
    "id",
    "severity",
    "rule",
    "pool",
    "subject",
    "since",
    "says",
    "remedy",
    "link",
    "silenced_until",
)
_OF_A_LINE = ("time", "pool", "what", "of", "severity", "id", "says", "link")


class Findings(Question, frozen=True, kw_only=True):
    """List what is wrong now, the worst first. With --since or --until, show the timeline of that period."""

    reads_pools: ClassVar[bool] = False
    reads_files: ClassVar[bool] = False

    since: Annotated[str, option(f"The timeline from this time on: {TIMES}.", "TIME")] = ""
    until: Until = ""

    @property
    def is_past(self) -> bool:
        return bool(self.since or self.until)

    def answer(self, data: Dataset) -> Result:
        assert data.store is not None
        pools = data.pools and data.ads.pools
        found = current_findings(data.store, pools, with_pending=True)
        old = [each for each in found if each.rule == OUT_OF_DATE]
        if self.is_past:
            times = parse_range(self.since, self.until, data.zone)
            rows = timeline(data.store, pools, *times)
            result = Result(period=Period.of(*times), timezone=str(data.zone))
            result.remarks = [f"Nothing is on record for {result.when}."] * (not rows)
            old = [each for each in old if each.since < times[1]]
        else:
            rows = msgspec.to_builtins([each for each in found if each.state == "open"])
            result = Result(
                remarks=self._remarks(data, [each.id for each in found if each.state != "open"], rows)
            )
        names = _OF_A_LINE if self.is_past else _OF_A_FINDING
        result.rows, result.total = [{name: row.get(name) for name in names} for row in rows], len(rows)
        result.columns = [Column(name, unit=DATE if name in _DATES else None) for name in names]
        result.timezone, cause = str(data.zone), "the notify role is not running"
        return result.covered_by(
            Coverage((), [Doubt("out of date", "", "", "", "the findings", cause) for _ in old])
        )

    def _remarks(self, data: Dataset, pending: list[str], rows: list[object]) -> list[str]:
        assert data.store is not None
        if not (rows or last_polls(data.store, data.pools)):
            return ["No pool is polled, so nothing is watched. Start with `condorbus run --pool NAME=HOST`."]
        return [
            *["No finding is open."] * (not rows),
            *[f"Seen, but not yet for long enough to open: {some_of(pending)}."] * bool(pending),
            *(
                f"{pattern} is silenced until {readable(until, DATE, data.zone)}."
                for pattern, until in silences(data.store).items()
            ),
        ]

    def blocks(self, result: Result, *, for_people: bool) -> Iterator[Block]:
        if not for_people:
            yield table_of("", result.columns, result.rows)
        elif self.is_past:
            shown = [each for each in result.columns if each.name in ("time", "pool", "what", "says")]
            yield table_of(result.when, shown, result.rows)
        else:
            for row in result.rows:
                yield from paragraphs_of(row, result.zone)
