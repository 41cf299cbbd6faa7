"""Follows the batches of a pool's users, and says which have ended, are held or match no slot."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from condorbus.common.ads.holds import hold_cause
from condorbus.common.ads.jobevents import JOB_EVENT
from condorbus.common.ads.jobs import COMPLETED, HELD, IDLE, REMOVED
from condorbus.common.ads.readable import counted, some_of
from condorbus.common.ads.values import Ad
from condorbus.consumers.engine.filter import Filter
from condorbus.consumers.engine.selection import Selection, within
from condorbus.consumers.reports.why.explanation import Explanation, explain
from condorbus.consumers.reports.why.holds import MANY_HOLDS, in_their_loops
from condorbus.consumers.reports.why.reasons import VERDICTS
from condorbus.consumers.store.conditions import AnyOf, Condition, Not, Predicate

from .destinations import LOGIN
from .rules.jobs import IS_HELD, JUMP_SECONDS, NEVER
from .watch import NotKnownError, Watch, groups_of

OPT_OUT = "CondorbusNotify"
SETTLE_SECONDS = 120
"""A shorter hold is told only as one of many. The end of a batch that gets more jobs so soon is not told."""
MATCH_SECONDS = 600
"""A job has so long to match before it is looked at, and is looked at so often."""
MENDED_SECONDS = 3600
"""A trouble that has been gone for so long is news when it is back."""
KEEP_SECONDS = 3 * 86400
MAX_JOBS = 1000
"""So many jobs of a batch are explained."""
MAX_GROUPS = 3
_BY = "ScheddName Owner JobBatchName Cmd"
_NO_MATCH = "no match"
_IS_LIVE = Not(Condition("JobStatus", "in", (COMPLETED, REMOVED)))
_IS_NO_NODE = Not(Condition("DAGManJobId", "exists"))
# A job that was left in the queue changes its status again when it is removed.
_TIMES = "min(QDate) max(CompletionDate) max(EnteredCurrentStatus)"
_HAS_OPTED_OUT = (
    f'{OPT_OUT} =!= undefined && member(toLower(string({OPT_OUT})), {{"false", "0", "no", "never"}})'
)


class Batch(NamedTuple):
    """As in `condor_q`, the jobs of one name, or else of one program. A DAG's nodes have the name of the DAG."""

    schedd: str
    owner: str
    name: str
    program: str

    @property
    def tests(self) -> list[Predicate]:
        named, program = Condition("JobBatchName", "is", self.name), Condition("Cmd", "is", self.program)
        own: list[Predicate] = [named] if self.name else [Not(Condition(named.field, "exists")), program]
        return [Condition("ScheddName", "is", self.schedd), Condition("Owner", "is", self.owner), *own]

    @property
    def label(self) -> str:
        return " ".join((self.name or self.program.rpartition("/")[2]).split())[:80]


class Known(msgspec.Struct, array_like=True):
    """What is remembered of a batch."""

    queued_at: float = 0
    """The `QDate` of its first job, or 0 once its end is told."""
    ended_at: float = 0
    """When its last job ended, as far as is stored."""
    told_until: float = 0
    empty_at: float = 0
    """The poll of its queue that had none of its jobs."""
    troubles: dict[str, float] = {}
    """Those that were told, each with when it was last seen."""
    matched_at: float = 0


class News(NamedTuple):
    batch: Batch
    title: str
    groups: list[Explanation]

    @property
    def body(self) -> str:
        lines = [f"{self.title}, on {self.batch.schedd}."]
        for each in self.groups[:MAX_GROUPS]:
            jobs = f"{'At least ' * (each.jobs >= MAX_JOBS)}{counted(each.jobs, 'job')}"
            lines.append(f"\n{jobs} ({some_of(each.job_ids, each.jobs)}): {each.says}")
            lines += (f"- {line}" for line in each.advice)
        if rest := sum(each.jobs for each in self.groups[MAX_GROUPS:]):
            lines.append(f"\nOther causes hold for {counted(rest, 'more job')}, which `condorbus why` tells.")
        return "\n".join(lines)


class Batches:
    """Of these schedds. Jobs that ended before `since` are no news."""

    def __init__(
        self, watch: Watch, schedds: set[str], known: Sequence[tuple[Batch, Known]], since: float
    ) -> None:
        self._watch, self._schedds, self._pace = watch, schedds, watch.config.pace
        self._known = defaultdict[Batch, Known](Known, known)
        self._queue = watch.data.select("job")
        self._ended = watch.data.select("history").plus(watch.data.ended_in_queue(self._queue))
        self._live = self._batches(self._queue.narrowed(_IS_LIVE))
        ended = self._batches(self._ended.narrowed(_IS_NO_NODE, *within((), since)))
        for batch, (queued_at, last) in (*self._live.items(), *ended.items()):
            each = self._known[batch]
            if last > each.told_until or batch in self._live:
                each.queued_at = min(each.queued_at or queued_at, queued_at)
        for batch, (_, last) in ended.items():
            self._known[batch].ended_at = max(self._known[batch].ended_at, last)

    def remembered(self) -> list[tuple[Batch, Known]]:
        lately = self._watch.now - KEEP_SECONDS
        return [each for each in self._known.items() if each[0] in self._live or each[1].ended_at > lately]

    def held(self) -> Iterator[News]:
        """Each cause is told once."""
        lasts = AnyOf((self._lasted(SETTLE_SECONDS), Condition("HoldCount", ">=", float(MANY_HOLDS))))
        held = self._queue.narrowed(*IS_HELD, lasts)
        for batch, new in self._new_causes(held, "HoldCause", str).items():
            jobs = held.narrowed(Condition("HoldCause", "in", tuple(new)))
            yield from self._trouble(batch, jobs, new, ("held",), "are held")

    def looping(self) -> Iterator[News]:
        """Jobs that a policy releases at once are seldom found held, so their events name them."""
        tests = [Condition("event", "is", "held"), Condition("ordinal", ">=", float(MANY_HOLDS)), *IS_HELD]
        events = self._watch.data.select(JOB_EVENT, [*tests, *within((), self._watch.now - JUMP_SECONDS)])
        if not (ids := tuple(each[0] for each in groups_of(events, "GlobalJobId"))[: 10 * MAX_JOBS]):
            return
        named = Condition("GlobalJobId", "in", ids)
        released = self._queue.narrowed(named, _IS_LIVE, Not(Condition("JobStatus", "=", HELD)))
        for batch, new in self._new_causes(released, "LastHoldReason", hold_cause).items():
            yield from self._trouble(batch, released, new, ("held",), "are held", in_their_loops)

    def unmatched(self) -> Iterator[News]:
        """The standing reasons name the users, and `why` then finds the batches."""
        watch = self._watch
        try:
            rows = [row for row in watch.reasons().rows if row["of"] == "jobs"]
        except NotKnownError:
            return
        users = tuple({row["key"] for row in rows if VERDICTS[row["reason"]] in NEVER})
        if not users or watch.seen("machines_lost"):
            return
        tests = (
            Condition("JobStatus", "=", IDLE),
            Condition("EndUser", "in", users),
            self._lasted(MATCH_SECONDS),
        )
        for batch in self._batches(idle := self._queue.narrowed(*tests)):
            known = self._known[batch]
            if self._is_news(batch, _NO_MATCH) and known.matched_at < watch.now - MATCH_SECONDS * self._pace:
                known.matched_at = watch.now
                yield from self._trouble(batch, idle, [_NO_MATCH], NEVER, "match no slot")

    def ended(self) -> Iterator[News]:
        """Once a poll of its queue has had none of its jobs, and a later one of the history has read them all."""
        polls = [last for last in self._watch.polls if last.poll.ok and last.poll.complete]
        read_at = {(last.poll.ad_kind, last.poll.scope): last.observed_at for last in polls}
        for batch, known in self._known.items():
            queue, history = (read_at.get((kind, batch.schedd), 0) for kind in ("job", "history"))
            if batch in self._live or known.ended_at <= known.told_until or queue <= known.ended_at:
                known.empty_at = 0
            elif not known.empty_at:
                known.empty_at = queue
            elif history > known.empty_at and self._watch.now - known.ended_at > SETTLE_SECONDS * self._pace:
                queued = Condition("QDate", ">=", int(known.queued_at))
                jobs = self._ended.narrowed(*batch.tests, queued, *within((), known.told_until + 1))
                self._known[batch] = Known(ended_at=known.ended_at, told_until=known.ended_at)
                if not (_has_opted_out(jobs) or jobs.is_empty()):
                    yield self._ending(batch, jobs.narrowed(_IS_NO_NODE))

    def _new_causes(
        self, jobs: Selection, field: str, cause_of: Callable[[str], str]
    ) -> dict[Batch, list[str]]:
        causes = defaultdict[Batch, list[str]](list)
        for *names, said, _ in groups_of(jobs, f"{_BY} {field}"):
            if (batch := self._batch(*names)) and said and self._is_news(batch, cause := cause_of(str(said))):
                causes[batch].append(cause)
        return causes

    def _is_news(self, batch: Batch, trouble: str) -> bool:
        """Notes too that a trouble which was told is still there."""
        troubles = self._known[batch].troubles
        if self._watch.now - troubles.get(trouble, 0) > MENDED_SECONDS:
            return True
        troubles[trouble] = self._watch.now
        return False

    def _trouble(
        self,
        batch: Batch,
        chosen: Selection,
        troubles: list[str],
        verdicts: tuple[str, ...],
        state: str,
        seen_as: Callable[[list[Ad]], Iterable[Ad]] = iter,
    ) -> Iterator[News]:
        jobs = _some(chosen.narrowed(*batch.tests))
        # Only a whole ad shows whether its job has opted out.
        if not self._watch.is_current("job", batch.schedd) or any(job.get("partial") for job in jobs):
            return
        if found := [
            each for each in explain(self._watch.data, list(seen_as(jobs))) if each.verdict in verdicts
        ]:
            self._known[batch].troubles |= dict.fromkeys(troubles, self._watch.now)
            if not _has_opted_out(self._queue.narrowed(*batch.tests)):
                yield News(batch, f"Jobs of your batch {batch.label} {state}", found)

    def _ending(self, batch: Batch, ended: Selection) -> News:
        """It explains the jobs that did not succeed, if there are any."""
        outcomes = {outcome or "ended": count for outcome, count in groups_of(ended, "Outcome")}
        jobs = _some(ended.narrowed(Not(Condition("Outcome", "is", "succeeded")))) or _some(ended)
        how = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(outcomes.items()))
        title = f"Your batch {batch.label} has ended: {how}"
        if sum(outcomes.values()) == 1 and "condor_dagman" in str(jobs[0].get("Cmd")):
            title = f"Your DAG {batch.label} has ended: {min(outcomes)}"
        return News(batch, title, explain(self._watch.data, jobs))

    def _batches(self, jobs: Selection) -> dict[Batch, tuple[float, float]]:
        """Each with its first `QDate`, and when its last job ended or changed."""
        found: dict[Batch, tuple[float, float]] = {}
        for *names, outcome, first, completed, changed in groups_of(jobs, f"{_BY} Outcome", _TIMES):
            last = completed if completed and outcome != "removed" else changed
            if (batch := self._batch(*names)) and first and last:
                before = found.get(batch, (first, last))
                found[batch] = min(before[0], first), max(before[1], last)
        return found

    def _batch(self, schedd: str, owner: object, name: object, program: object) -> Batch | None:
        if schedd in self._schedds and isinstance(owner, str) and re.fullmatch(LOGIN, owner):
            return Batch(schedd, owner, str(name or ""), "" if name else str(program))
        return None

    def _lasted(self, seconds: float) -> Condition:
        return Condition("EnteredCurrentStatus", "<", int(self._watch.now - seconds * self._pace))


def _some(jobs: Selection) -> list[Ad]:
    return list(jobs.documents(limit=MAX_JOBS))


def _has_opted_out(jobs: Selection) -> bool:
    """One job speaks for its batch."""
    return not jobs.narrowed_by(Filter(jobs.filter.vocabulary, [_HAS_OPTED_OUT])).is_empty()
