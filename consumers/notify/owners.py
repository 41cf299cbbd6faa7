"""Writes to the owners of jobs: when a batch or a DAG ends, and when its jobs are held or can never match."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import msgspec

from condorbus.common.ads.jobs import COMPLETED, IDLE, REMOVED
from condorbus.common.ads.readable import counted
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Destination
from condorbus.consumers.engine.selection import within
from condorbus.consumers.reports.why.explanation import Explanation, explain
from condorbus.consumers.reports.why.reasons import VERDICTS
from condorbus.consumers.store import Put, latest
from condorbus.consumers.store.conditions import Condition, Not, Predicate

from .destinations import LOGIN
from .letters import Letter
from .rules.jobs import IS_HELD, NEVER
from .watch import NotKnownError, Watch

KIND = "owners"
OPT_OUT = "CondorbusNotify"
SETTLE_SECONDS = 120
"""A hold that a policy lifts sooner is not told. Nor is the end of a batch that gets more jobs so soon."""
MATCH_SECONDS = 600
"""A job has so long to match before it is looked at, and is looked at so often."""
LATE_SECONDS = 3600
"""A record can be stored so long after its job ended."""
KEEP_SECONDS = 3 * 86400
MAX_JOBS = 1000
"""So many jobs of a batch are explained."""
MAX_GROUPS = 3
MAX_BATCHES = 10
"""In one message. The others are only counted."""
_BY = "ScheddName Owner JobBatchName Cmd"
_IS_LIVE = Not(Condition("JobStatus", "in", (COMPLETED, REMOVED)))
_IS_NO_NODE = Not(Condition("DAGManJobId", "exists"))


class Batch(NamedTuple):
    """As in `condor_q`, the jobs of one name, or else of one program. A DAG's nodes have the name of the DAG."""

    schedd: str
    owner: str
    name: str
    program: str

    @property
    def tests(self) -> list[Predicate]:
        named = Condition("JobBatchName", "is", self.name)
        own = (
            [named]
            if self.name
            else [Not(Condition(named.field, "exists")), Condition("Cmd", "is", self.program)]
        )
        return [Condition("ScheddName", "is", self.schedd), Condition("Owner", "is", self.owner), *own]

    @property
    def label(self) -> str:
        return " ".join((self.name or self.program.rpartition("/")[2]).split())[:80]


class _Known(msgspec.Struct, array_like=True):
    queued_at: float = 0
    """The `QDate` of its first job, or 0 once its end is told."""
    ended_at: float = 0
    """When its last job ended, as far as is stored."""
    told_until: float = 0
    empty_at: float = 0
    """The poll of its queue that had none of its jobs."""
    told: list[str] = []
    matched_at: float = 0


class _Memory(msgspec.Struct):
    began_at: float
    looked_at: float
    batches: list[tuple[Batch, _Known]] = []
    day: str = ""
    sent: dict[str, int] = {}
    """On that day, by owner."""


class _News(NamedTuple):
    title: str
    body: str


def write_to_owners(name: str, settings: Destination, watch: Watch) -> Iterator[Put | Letter]:
    """Batches that ended before the destination was first used are not told."""
    memory = latest.get(watch.store, KIND, watch.pool, name, _Memory) or _Memory(watch.now, watch.now)
    survey, news = _Survey(watch, settings, memory), defaultdict[str, list[_News]](list)
    for batch, each in (*survey.troubles(), *survey.endings()):
        news[batch.owner].append(each)
    if memory.day != (today := datetime.fromtimestamp(watch.now, watch.config.zone).date().isoformat()):
        memory.day, memory.sent = today, {}
    for owner, own in news.items():
        memory.sent[owner] = count = memory.sent.get(owner, 0) + 1
        if count <= settings.daily_cap:
            more = len(own) - MAX_BATCHES
            parts = [each.body for each in own[:MAX_BATCHES]] + [f"There are {more:,} more like these."] * (
                more > 0
            )
            parts += ["This is the last such message for today."] * (count == settings.daily_cap)
            parts.append(f"To get no such message, put `+{OPT_OUT} = false` in the submit file.")
            title = own[0].title + f", and news of {len(own) - 1:,} more" * (len(own) > 1)
            yield Letter(name, watch.now, None, owner, title, "\n\n".join(parts))
    memory.looked_at, memory.batches = watch.now, survey.remembered()
    yield latest.put(KIND, watch.pool, name, watch.now, memory)


class _Survey:
    def __init__(self, watch: Watch, settings: Destination, memory: _Memory) -> None:
        self._watch, self._pace = watch, watch.config.pace
        self._schedds = (
            watch.schedds.keys() - watch.guests if settings.schedds is None else set(settings.schedds)
        )
        self._known = defaultdict[Batch, _Known](_Known, memory.batches)
        self._polls = {(last.poll.ad_kind, last.poll.scope): last for last in watch.polls}
        self._live = self._batches("job", [_IS_LIVE])
        since = max(memory.began_at, memory.looked_at - LATE_SECONDS, watch.now - KEEP_SECONDS)
        ended = self._batches("history", [_IS_NO_NODE, *within((), since)])
        for batch, (queued_at, last) in (*self._live.items(), *ended.items()):
            known = self._known[batch]
            if last > known.told_until or batch in self._live:
                known.queued_at = min(known.queued_at or queued_at, queued_at)
        for batch, (_, last) in ended.items():
            self._known[batch].ended_at = max(self._known[batch].ended_at, last)

    def remembered(self) -> list[tuple[Batch, _Known]]:
        lately = self._watch.now - KEEP_SECONDS
        return [each for each in self._known.items() if each[0] in self._live or each[1].ended_at > lately]

    def troubles(self) -> Iterator[tuple[Batch, _News]]:
        """Each kind of trouble is told once, until the batch has ended."""
        watch, held = self._watch, [*IS_HELD, self._lasted(SETTLE_SECONDS)]
        for batch in self._batches("job", held):
            yield from self._trouble(batch, held, ("held",), "are held")
        with suppress(NotKnownError):
            rows = (
                row
                for row in watch.reasons().rows
                if row["of"] == "jobs" and VERDICTS[row["reason"]] in NEVER
            )
            users = Condition("EndUser", "in", tuple({row["key"] for row in rows}))
            idle = [Condition("JobStatus", "=", IDLE), users, self._lasted(MATCH_SECONDS)]
            for batch in (
                self._batches("job", idle) if users.value and not watch.seen("machines_lost") else ()
            ):
                if self._known[batch].matched_at < watch.now - MATCH_SECONDS * self._pace:
                    self._known[batch].matched_at = watch.now
                    yield from self._trouble(batch, idle, NEVER, "match no slot")

    def endings(self) -> Iterator[tuple[Batch, _News]]:
        """Once a poll of its queue has had none of its jobs, and a later one of the history has read them all."""
        for batch, known in self._known.items():
            queue, history = (self._read_at(kind, batch.schedd) for kind in ("job", "history"))
            if batch in self._live or known.ended_at <= known.told_until or queue <= known.ended_at:
                known.empty_at = 0
            elif not known.empty_at:
                known.empty_at = queue
            elif history > known.empty_at and self._watch.now - known.ended_at > SETTLE_SECONDS * self._pace:
                tests = [*batch.tests, *within((), max(known.queued_at, known.told_until + 1))]
                self._known[batch] = _Known(ended_at=known.ended_at, told_until=known.ended_at)
                if not self._has_opted_out("history", tests):
                    yield batch, self._ending(batch, [*tests, _IS_NO_NODE])

    def _trouble(
        self, batch: Batch, chosen: Sequence[Predicate], verdicts: tuple[str, ...], state: str
    ) -> Iterator[tuple[Batch, _News]]:
        known, tests = self._known[batch], [*batch.tests, *chosen]
        if verdicts[0] in known.told or not self._watch.is_current("job", batch.schedd):
            return
        jobs = self._jobs("job", tests)
        # Only a whole ad shows whether its job has opted out.
        if any(job.get("partial") for job in jobs):
            return
        if found := [each for each in explain(self._watch.data, jobs) if each.verdict in verdicts]:
            known.told.append(verdicts[0])
            if not self._has_opted_out("job", batch.tests):
                title = f"Jobs of your batch {batch.label} {state}"
                yield batch, _News(title, "\n".join([f"{title}, on {batch.schedd}.", *_lines(found)]))

    def _ending(self, batch: Batch, tests: list[Predicate]) -> _News:
        """It explains the jobs that did not succeed, if there are any."""
        groups = self._watch.groups("history", tests, "Outcome")
        outcomes = {outcome or "ended": count for outcome, count in groups}
        jobs = self._jobs("history", [*tests, Not(Condition("Outcome", "is", "succeeded"))])
        jobs = jobs or self._jobs("history", tests)
        how = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(outcomes.items()))
        title = f"Your batch {batch.label} has ended: {how}"
        if sum(outcomes.values()) == 1 and "condor_dagman" in str(jobs[0].get("Cmd")):
            title = f"Your DAG {batch.label} has ended: {min(outcomes)}"
        lines = _lines(explain(self._watch.data, jobs))
        return _News(title, "\n".join([f"{title}, on {batch.schedd}.", *lines]))

    def _batches(self, kind: str, tests: Sequence[Predicate]) -> dict[Batch, tuple[float, float]]:
        """Each with its first `QDate` and its last change. An `Owner` on a guest schedd is not this site's."""
        found: dict[Batch, tuple[float, float]] = {}
        rows = self._watch.groups(kind, tests, _BY, "min(QDate) max(EnteredCurrentStatus)")
        for schedd, owner, name, program, first, last in rows:
            if (
                schedd in self._schedds
                and isinstance(owner, str)
                and re.fullmatch(LOGIN, owner)
                and first
                and last
            ):
                batch = Batch(schedd, owner, str(name or ""), "" if name else str(program))
                before = found.get(batch, (first, last))
                found[batch] = min(before[0], first), max(before[1], last)
        return found

    def _jobs(self, kind: str, tests: Sequence[Predicate]) -> list[Ad]:
        return list(self._watch.data.select(kind, tests).documents(limit=MAX_JOBS))

    def _has_opted_out(self, kind: str, tests: Sequence[Predicate]) -> bool:
        """One job speaks for its batch."""
        no = f'member(toLower(string({OPT_OUT})), {{"false", "0", "no", "never"}})'
        return not self._watch.data.select(kind, tests, [f"{OPT_OUT} =!= undefined && {no}"]).is_empty()

    def _lasted(self, seconds: float) -> Condition:
        return Condition("EnteredCurrentStatus", "<", int(self._watch.now - seconds * self._pace))

    def _read_at(self, kind: str, schedd: str) -> float:
        last = self._polls.get((kind, schedd))
        return last.observed_at if last and last.poll.ok and last.poll.complete else 0


def _lines(groups: Sequence[Explanation]) -> Iterator[str]:
    for each in groups[:MAX_GROUPS]:
        count = f"{'At least ' * (each.jobs >= MAX_JOBS)}{counted(each.jobs, 'job')}, such as"
        yield f"\n{count if each.jobs > 1 else 'Job'} {each.job_ids[0]}: {each.says}"
        yield from (f"- {line}" for line in each.advice)
    if rest := sum(each.jobs for each in groups[MAX_GROUPS:]):
        yield f"\n{counted(rest, 'more job')} have other causes, which `condorbus why` tells."
