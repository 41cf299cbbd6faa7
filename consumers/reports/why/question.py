"""The declaration of `why`, and how it reads in a terminal."""

import re
from collections.abc import Iterator
from typing import Annotated, ClassVar

import msgspec

from condorbus.common.ads.measures import DATE, Unit, unit_of
from condorbus.common.ads.readable import readable
from condorbus.common.ads.values import Ad, text
from condorbus.common.config.loading import unknown
from condorbus.common.errors import NotFoundError, UsageError
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.question import Question, Texts, Where, option
from condorbus.consumers.engine.result import Column, Result
from condorbus.consumers.engine.tables import Block, Paragraph, Remark, Table
from condorbus.consumers.health.doubts import Coverage, joined

from . import standing
from .explanation import Explanation, explain, tell_story
from .lookup import find_jobs, only_job, unmade_jobs

MAX_GROUPS = 20
TIMELINE_ENDS = 8
"""A person gets so many moments from each end of a long timeline."""
_PLAIN = ("none", "held", "running", "ended")
"""These reasons add nothing to their verdicts."""


class Why(Question, frozen=True, kw_only=True):
    """Say why a job is idle, held or ended as it did, and what to do. With no job, explain the whole pool."""

    finds_pool: ClassVar[bool] = True
    unwanted: ClassVar[Texts] = ('SlotType = "Dynamic"', 'State = "Claimed"')

    job: Annotated[str, option("A job's id such as 42.0, or a cluster's.", "JOB", is_argument=True)] = ""
    where: Where = ()
    by: Annotated[Texts, option("For the whole pool: `user` splits each row.", "NAME,...")] = ()
    may_be_none: bool = False
    """Whether it is an answer that no job matches."""
    is_urgent: bool = False
    """Whether the stored reasons serve for a pool of any size."""

    @property
    def is_of_pool(self) -> bool:
        return not (self.job or self.where)

    def __post_init__(self) -> None:
        if self.by and not self.is_of_pool:
            raise UsageError("--by splits the table of the whole pool, so it goes with no job and no --where")
        if strangers := set(self.by) - {"user"}:
            raise unknown("dimension", min(strangers), ["user"])
        if self.job and not re.match(r"\d|.*#", self.job):
            raise UsageError(
                f"{self.job!r} is not a job's id such as 42.0, or a cluster's; tests go after --where"
            )

    def answer(self, data: Dataset) -> Result:
        """One row for a job, with `verdict` beside it, and otherwise one for each group of jobs."""
        if self.is_of_pool:
            return standing.answer(data, self.by, is_urgent=self.is_urgent)
        jobs = self.find(data)
        is_one = bool(self.job) and ("." in self.job or len(jobs) == 1)
        found = [tell_story(data, only_job(jobs, self.job))] if is_one else explain(data, jobs)
        return Result(
            rows=msgspec.to_builtins(found),
            total=len(found),
            columns=list(map(Column, Explanation.__struct_fields__)),
            verdict=found[0].verdict if is_one else msgspec.UNSET,
            timezone=str(data.zone),
        ).covered_by(self._coverage(data, jobs, found))

    def find(self, data: Dataset) -> list[Ad]:
        jobs = find_jobs(data, [self.job] if self.job else [], self.where)
        jobs += unmade_jobs(data, self.job, self.where, jobs)
        if jobs or self.may_be_none:
            return jobs
        none = f"no job {self.job} was found, in the queues or in the history"
        doubts = self._coverage(data, [], []).remarks()
        raise NotFoundError(
            (none if self.job else "no job in the queues matches") + " ".join(["."] * bool(doubts) + doubts)
        )

    def blocks(self, result: Result, *, for_people: bool) -> Iterator[Block]:
        if self.is_of_pool:
            yield from standing.tables(result, for_people=for_people)
            return
        for row in result.rows[:MAX_GROUPS]:
            if row["timeline"]:
                moments, left_out = row["timeline"], len(row["timeline"]) - 2 * TIMELINE_ENDS
                if for_people and left_out > 1:
                    gap = {"time": None, "event": "...", "detail": f"{left_out:,} more, which --json has"}
                    moments = [*moments[:TIMELINE_ENDS], gap, *moments[-TIMELINE_ENDS:]]
                yield _timeline(moments, result)
            first, owner = f"{row['job_ids'][0]} on {row['schedd']}", row["owner"] or "nobody known"
            jobs = (
                f"Job {first}, of {owner}"
                if row["jobs"] == 1
                else f"{row['jobs']:,} jobs of {owner}, such as {first}"
            )
            yield Paragraph(
                f"{jobs}: {row['verdict'].upper()}" + f" ({row['reason']})" * (row["reason"] not in _PLAIN)
            )
            yield Paragraph(row["says"], "  ")
            yield from (Paragraph(line, "  - ") for line in row["advice"])
            yield Paragraph("")
            if row["timeline"]:
                yield from _details(row)
        if rest := result.rows[MAX_GROUPS:]:
            count = sum(row["jobs"] for row in rest)
            yield Remark(f"{count:,} jobs in {len(rest)} more groups are left out; --json has all.")

    def _coverage(self, data: Dataset, jobs: list[Ad], found: list[Explanation]) -> Coverage:
        """An id is of its own schedd. One that has finished is in doubt only because it may have been used again."""
        schedds, pools = (
            {text(job, "ScheddName") for job in jobs},
            {each.pool for each in found if each.match},
        )
        may_match = data.select("job", (), self.where).filter.may_match
        live = data.coverage(
            "job",
            is_asked=lambda pool, name: (
                may_match(pool, name) and (name in ("", *schedds) or not (self.job and jobs))
            ),
        )
        if self.job and not jobs:
            return joined([live, data.coverage("history", is_asked=may_match)])
        if jobs and all(job["kind"] == "history" for job in jobs):
            return live.only(lambda doubt: doubt.state == "out of date")
        return joined(
            [live, *([data.coverage("slot", is_asked=lambda pool, _: pool in pools)] if pools else [])]
        )


def _timeline(moments: list[Ad], result: Result) -> Table:
    columns = {
        "when": [readable(each["time"], DATE, result.zone) for each in moments],
        "what": [each["event"] for each in moments],
        "for": [readable(each.get("seconds"), Unit("duration", 1)) for each in moments],
        "where": [each.get("host") for each in moments],
        "how": [each.get("detail") for each in moments],
    }
    filled = {Column(name, is_figure=name == "for"): cells for name, cells in columns.items() if any(cells)}
    return Table("", list(filled), zip(*filled.values(), strict=True))


def _details(row: Ad) -> Iterator[Table]:
    match = row["match"]
    if match and match["cause"]:
        clauses = [(each["slots"], each["clause"]) for each in match["clauses"]]
        yield Table("", (f"slots of {match['slots']}", "that meet"), clauses)
    if match and row["verdict"] == "refused":
        clauses = [(each["slots"], each["clause"]) for each in match["objections"]]
        yield Table("", (f"slots of {match['meet']}", "that refuse it by"), clauses)
    if any(each["used"] is not None for each in row["resources"]):
        names = ("requested", "used")
        sizes = [
            (each["resource"], *(readable(each[name], unit_of(each["resource"])) for name in names))
            for each in row["resources"]
        ]
        yield Table("", ("resource", *(Column(name, is_figure=True) for name in names)), sizes)
