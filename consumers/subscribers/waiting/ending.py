"""Decides when the wait is over, and how. It is told what happens, and does no input or output."""

from collections.abc import Collection, Iterable
from functools import partial
from typing import NamedTuple

from condorbus.common.ads.readable import some_of
from condorbus.common.ads.values import Ad
from condorbus.common.system import clock
from condorbus.common.units import iso

from .jobs import ClusterId, Job, Jobs
from .schedds import Coverage

FIRST_WORD_SECONDS = 20
"""A producer that has only just started is not in the store yet."""
UNSEEN_SECONDS = 300
LONG_AGO_SECONDS = 86400
ABSENT_POLLS = 3
_listed = partial(some_of, most=3)


class Verdict(NamedTuple):
    result: str
    """`succeeded`, `failed`, `unknown`, or `refused` where an id is ambiguous or nothing matches."""
    why: str = ""


class Wait:
    """`ids` are such as `42` and `42.0`. Each `now` is the seconds for which the bus has been listened to."""

    def __init__(self, ids: Collection[str], *, has_query: bool) -> None:
        self.jobs = Jobs(ids, has_query=has_query)
        self.coverage = Coverage()
        self._ids = ids
        self._has_query = has_query
        self._polled_at: dict[str, float] = {}
        self._absent: dict[tuple[ClusterId, int], set[float]] = {}
        self._settling: tuple[int, float] | None = None
        """How many jobs were known when nothing was last left to wait for, and when that was."""

    def see_queues(self, live: Iterable[Ad], polled_at: dict[str, float]) -> None:
        """The stored live jobs, and the time of each schedd's last full poll. Finds the jobs that left no trace."""
        present = set(map(self.jobs.see, live))
        self._polled_at, before, self._absent = polled_at, self._absent, {}
        for name, proc, job in self.jobs.progress.deciding:
            if not job.end and (name, proc) not in present and name.schedd in polled_at:
                polls = self._absent[name, proc] = before.get((name, proc), set()) | {polled_at[name.schedd]}
                if len(polls) > ABSENT_POLLS:
                    self.jobs.lose(name, proc)

    def verdict(self, now: float) -> Verdict | None:
        """None while it must go on."""
        for each in self._ids:
            if len(schedds := self._schedds_with(each)) > 1:
                why = f"several schedds have a job {each}; choose with --schedd from {', '.join(schedds)}"
                return Verdict("refused", why)
        coverage, deciding = self.coverage, self.jobs.progress.deciding
        own = {name.schedd for name, _, _ in deciding}
        fresh = set(coverage.names(is_fresh=True))
        if coverage.awaited(now, own) or (now < FIRST_WORD_SECONDS and not fresh):
            return None
        alive = {name.schedd for name, _, job in deciding if not job.end}
        unseen, lacking = self.jobs.progress.unseen, self._lacking()
        # Even a cluster that has ended needs one look, since the schedd may have given its id to another.
        for schedd in sorted(own if self._has_query or unseen else alive | (own - fresh)):
            if trouble := coverage.trouble(schedd, now):
                return Verdict("unknown", trouble) if now >= FIRST_WORD_SECONDS else None
        if lacking:
            return self._of_no_match(lacking, now)
        if alive or (unseen and not self._has_settled(len(deciding), now)):
            return None
        return self._of_a_namesake(deciding) or self._of_ended(deciding, unseen, now)

    def _of_a_namesake(self, deciding: list[tuple[ClusterId, int, Job]]) -> Verdict | None:
        """Nobody waits for what ended long ago, so that job is hardly meant if another schedd may have its id."""
        if not (self._ids and (unread := self.coverage.names(is_fresh=False))):
            return None
        ended = {name: job.time for name, _, job in sorted(deciding, key=lambda each: each[2].time)}
        for name, when in ended.items():
            if 0 < when < clock.now() - LONG_AGO_SECONDS:
                why = f"the job {name.number} of {name.schedd} ended at {iso(when)}, and {_listed(unread)} may have"
                return Verdict("unknown", f"{why} a newer one but is not being read; choose with --schedd")
        return None

    def _has_settled(self, known: int, now: float) -> bool:
        """Whether one more look has brought nothing new."""
        if self._settling and self._settling[0] == known:
            return True
        self._settling = (known, now)
        self.coverage.renew()
        return False

    def _of_ended(
        self, deciding: list[tuple[ClusterId, int, Job]], unseen: int, now: float
    ) -> Verdict | None:
        states = {job.state for _, _, job in deciding}
        # A factory stops when its cluster is removed. Otherwise the schedd's limits may be holding it back.
        if unseen and self._settling and "removed" not in states and now < self._settling[1] + UNSEEN_SECONDS:
            return None
        for result, causes in (("failed", ("failed", "removed")), ("unknown", ("unknown",))):
            if found := [
                f"{name.number}.{proc} {job.why}" for name, proc, job in deciding if job.state in causes
            ]:
                return Verdict(result, _listed(found))
        if unseen:
            return Verdict(
                "unknown", f"{unseen} more jobs of the cluster are neither in the queue nor stored"
            )
        return Verdict("succeeded")

    def _of_no_match(self, lacking: str, now: float) -> Verdict | None:
        read, unread = (self.coverage.names(is_fresh=each) for each in (True, False))
        if unread or not read:
            why = "no producer is reading job events" + (f" from {_listed(unread)}" if unread else "")
        elif unpolled := [schedd for schedd in read if schedd not in self._polled_at]:
            why = f"the live jobs of {_listed(unpolled)} are not stored"
        else:
            return Verdict("refused", f"{lacking} on {_listed(read)}")
        return Verdict("unknown", f"{lacking}, and {why}") if now >= FIRST_WORD_SECONDS else None

    def _lacking(self) -> str:
        """Says what has no match, if anything."""
        missing = [each for each in self._ids if not self._schedds_with(each)]
        if missing:
            return f"found no job {_listed(missing)}"
        return "" if self.jobs.clusters else "found no matching job"

    def _schedds_with(self, job_id: str) -> list[str]:
        cluster_number, _, proc = job_id.partition(".")
        return sorted(
            name.schedd
            for name, cluster in self.jobs.clusters.items()
            if name.number == int(cluster_number) and (not proc or int(proc) in cluster.jobs)
        )
