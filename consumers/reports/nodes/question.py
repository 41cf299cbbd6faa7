"""The declaration of `nodes`. It gathers the runs and the slots of each machine, for the ranking."""

from collections.abc import Iterator
from typing import Annotated

from condorbus.common.ads.derived import WORDS
from condorbus.common.ads.measures import DATE, Unit
from condorbus.common.ads.readable import counted
from condorbus.common.ads.values import Ad, date, flag, text
from condorbus.common.classad.raw import unparse
from condorbus.common.config.loading import unknown
from condorbus.common.system import clock
from condorbus.common.units import brief, parse_range
from condorbus.consumers.documents.runs import SPOILED
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.question import Question, Until, Where, option
from condorbus.consumers.engine.result import Column, Period, Result
from condorbus.consumers.engine.selection import within
from condorbus.consumers.engine.tables import Block, Remark, table_of
from condorbus.consumers.health.doubts import joined
from condorbus.consumers.reports.usage.hours import IS_JOB
from condorbus.consumers.store.conditions import AnyOf, Condition
from condorbus.consumers.summaries.figures import tidy

from .ranking import NO_RUNS, rank

USUAL_SINCE = "7d"
AVOIDED_BY = {"machine": "Machine !=", "site": "GLIDEIN_Site =!=", "resource": "GLIDEIN_ResourceName =!="}
"""What `--by` takes, and how a job keeps away from one. A slot that is no glidein has no site, and must still match."""
DRAINING_SECONDS = 86400
_SLOT_NEEDS = (
    "Machine",
    "Name",
    "State",
    "Draining",
    "SlotBrokenReason",
    "LastDrainStartTime",
    "EnteredCurrentState",
    "LastHeardFrom",
)
OTHERS = 10
"""A table for people has so many of the machines that are no suspects."""
_COUNTS = ("runs", "spoiled", *SPOILED)
_COLUMNS = {
    each.name: each
    for each in (
        *(Column(name, is_figure=True) for name in ("suspect", *_COUNTS)),
        Column("jobs_lost", "jobs lost", None, True),
        Column("core_hours_lost", "core h lost", Unit("effort", 3600), True),
        Column("evidence"),
        Column("since", unit=DATE),
        *(Column(name, unit=Unit("share", 1)) for name in ("spoiled_share", "share_elsewhere")),
        Column("requirements"),
        Column("slot_trouble", "trouble"),
        Column("complete", is_figure=True),
    )
}


class Nodes(Question, frozen=True, kw_only=True):
    """Find the machines on which jobs fail more often than the same jobs do elsewhere."""

    by: Annotated[str, option("machine, site or resource. Default: machine.", "NAME")] = "machine"
    since: Annotated[
        str,
        option(f"Runs from this time on. Default: {USUAL_SINCE}, or all in files or with --until.", "TIME"),
    ] = ""
    until: Until = ""
    where: Where = ()

    def __post_init__(self) -> None:
        if self.by not in AVOIDED_BY:
            raise unknown("dimension", self.by, AVOIDED_BY)

    def answer(self, data: Dataset) -> Result:
        """The worst first. A machine whose slots are in trouble has a row even if nothing ran there."""
        since = self.since or (USUAL_SINCE if data.is_stored("history") and not self.until else "")
        times = parse_range(since, self.until, data.zone)
        with data.at_one_moment():
            epochs, jobs, finished = (
                data.select(kind, [IS_JOB], self.where) for kind in ("epoch", "job", "history")
            )
            troubles = dict(_troubles(data)) if self.by == "machine" else {}
            is_asked, period = finished.filter.may_match, within((), *times)
            records = [
                data.coverage_of_runs(*times, is_asked, "ended"),
                data.coverage("epoch", *times, is_asked, is_optional=True),
            ]
            coverage = joined(
                [*records, data.coverage("slot").only(lambda doubt: doubt.state == "out of date")]
            )
            ended = finished.narrowed(*period).plus(data.ended_in_queue(jobs))
            ranked = rank(epochs.narrowed(*period), ended, WORDS.get(self.by, self.by))
        rows: list[Ad] = [
            {self.by: name}
            | row
            | ({"requirements": f"{AVOIDED_BY[self.by]} {unparse(name)}"} if row["suspect"] else {})
            | {"slot_trouble": troubles.get(name), "complete": coverage.is_whole()}
            for name, row in (dict.fromkeys(troubles, NO_RUNS) | ranked).items()
        ]
        rows.sort(key=lambda row: (not row["suspect"], -row["evidence"], -row["spoiled"], row[self.by]))
        totals = {name: tidy(sum(row[name] for row in rows)) for name in (*_COUNTS, "core_hours_lost")}
        if not totals["runs"]:
            which = "" if self.by == "machine" else f"with a {self.by} "
            remark = (
                f"No run {which}{f'since {since} ' if since else ''}was found in the epochs or the history."
            )
        elif suspects := [row["requirements"] for row in rows if row["suspect"]]:
            remark = f"To avoid them: requirements = {' && '.join(suspects)}"
        else:
            runs = counted(sum(row["runs"] for row in rows), "run")
            remark = f"No {self.by} is a suspect, in {runs} on {counted(len(rows), self.by)}."
        return Result(
            rows=rows,
            total=len(rows),
            columns=self._columns(*_COLUMNS),
            totals=totals,
            period=Period.of(*times),
            timezone=str(data.zone),
            remarks=[remark],
        ).covered_by(coverage)

    def shown(self, result: Result) -> list[Column]:
        rare = [name for name in ("since", "slot_trouble") if any(row.get(name) for row in result.rows)]
        return self._columns("suspect", "runs", *SPOILED, "jobs_lost", "core_hours_lost", *rare)

    def blocks(self, result: Result, *, for_people: bool) -> Iterator[Block]:
        rows, when = result.rows, f", {result.when}" * for_people
        suspects: list[Ad] = [row | {"evidence": evidence_of(row)} for row in rows if row["suspect"]]
        if suspects:
            columns = self._columns("since", "jobs_lost", "core_hours_lost", "evidence")
            lost = {"core_hours_lost": sum(row["core_hours_lost"] for row in suspects)}
            yield table_of(f"suspects{when}", columns, suspects, lost if len(suspects) > 1 else None)
        if troubled := [row for row in rows if row["slot_trouble"]]:
            yield table_of("slots in trouble", self._columns("slot_trouble"), troubled)
        if others := [row for row in rows if row["spoiled"] and not row["suspect"]]:
            title = (
                f"no worse than the same batches elsewhere, or too few runs to tell{when * (not suspects)}"
            )
            columns = self._columns("runs", *SPOILED, "core_hours_lost")
            yield table_of(title, columns, others[: OTHERS if for_people else None])
        if for_people and not (suspects or others):
            yield Remark(f"Runs of {result.when}.")

    def _columns(self, *names: str) -> list[Column]:
        return [Column(self.by), *(_COLUMNS[name] for name in names)]


def evidence_of(row: Ad) -> str:
    endings = ", ".join(f"{row[name]} {name}" for name in SPOILED if row[name])
    shares = f"{row['spoiled_share']:.0%} since then, against {row['share_elsewhere']:.0%} elsewhere"
    return f"of {row['runs']} runs {endings}; {shares}"


def _troubles(data: Dataset) -> Iterator[tuple[str, str]]:
    signs = (
        *(Condition(name, "exists") for name in ("SlotBrokenReason", "LastDrainStartTime")),
        Condition("State", "is", "Drained"),
    )
    for slot in data.select("slot", [AnyOf(signs)]).documents(_SLOT_NEEDS):
        machine, now = text(slot, "Machine", "Name") or "", date(slot, "LastHeardFrom") or clock.now()
        is_drained = text(slot, "State") == "Drained"
        began = date(slot, "LastDrainStartTime") or (
            date(slot, "EnteredCurrentState") if is_drained else None
        )
        if "SlotBrokenReason" in slot:
            yield machine, f"broken: {slot['SlotBrokenReason']}"
        elif (is_drained or flag(slot, "Draining")) and began and now - began > DRAINING_SECONDS:
            yield machine, f"draining for {brief(now - began)}"
