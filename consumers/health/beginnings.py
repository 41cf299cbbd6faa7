"""Shows that a schedd finished no job before its stored records begin: its jobs are all there, from 1.0 on."""

import heapq
from collections.abc import Collection, Iterable, Mapping
from itertools import groupby, islice
from operator import itemgetter

from condorbus.common.ads.values import date, number
from condorbus.common.units import iso
from condorbus.consumers.store import Condition, Store
from condorbus.consumers.store.aggregates import TIME, Figure, Key
from condorbus.consumers.store.indices import current

from .spans import Span, spans_of

MAX_JOBS = 20_000
"""Where more were submitted before the first one ended, it is not shown."""
_HISTORY = "records-history-*"
_JOBS = (_HISTORY, current("job"))
_SCHEDD = Key("ScheddName", "keyword")
_NEEDS = ("ClusterId", "ProcId", "QDate", "TotalSubmitProcs")
_SAME_SECONDS = 60


def without_earlier_jobs(
    store: Store, kind: str, starts: Mapping[str, float], spans: Iterable[Span]
) -> set[str]:
    """Of the schedds whose records of this kind begin at these times. `spans` are those of that kind."""

    def having(patterns: Collection[str], names: Collection[str], *tests: Condition) -> set[str]:
        where = [Condition(_SCHEDD.field, "in", tuple(names)), *tests]
        found = (store.group(each, where, [_SCHEDD], [Figure("count")]) for each in patterns if names)
        return {name for groups in found for name, _ in groups}

    idle = starts.keys() - {span.schedd for span in spans if not span.is_empty}
    histories = [span for _, span in spans_of(store, "history", ())]
    unrotated = {span.schedd for span in histories if span.is_unrotated}
    begins = dict(starts)  # From its own start on, the history has every job that ended.
    for span in histories:
        begins[span.schedd] = min(span.start, begins.get(span.schedd, span.start))
    first = having(_JOBS, starts, Condition("ClusterId", "=", 1), Condition("ProcId", "=", 0))
    return (idle - having(_JOBS, idle)) | {
        name
        for name in first
        if _has_all_jobs(store, name, begins[name], is_unrotated=name in unrotated)
        and (kind == "history" or not _has_ended_before(store, name, starts[name], kind))
    }


def _has_all_jobs(store: Store, schedd: str, before: float, *, is_unrotated: bool) -> bool:
    """Each job that was submitted before then is in the history or the queue.

    Only a later cluster shows that none came after the last of those, if the history can have rotated.
    """
    where = [Condition(_SCHEDD.field, "is", schedd), Condition("ClusterId", ">=", 1)]
    where.append(Condition("ClusterId", "<=", MAX_JOBS))
    order = [Key("ClusterId", "long")]
    found = (store.search(each, where, fields=_NEEDS, order=order, limit=MAX_JOBS) for each in _JOBS)
    jobs, count = islice(heapq.merge(*found, key=itemgetter("ClusterId")), MAX_JOBS), 0
    for expected, (cluster, group) in enumerate(groupby(jobs, itemgetter("ClusterId")), 1):
        first = next(group)
        if cluster != expected:
            return False
        if (date(first, "QDate") or 0) > before:
            return True
        procs = {number(job, "ProcId") or 0 for job in (first, *group)}
        if len(procs) < max(max(procs) + 1, number(first, "TotalSubmitProcs") or 0):
            return False
        count += len(procs)
    return is_unrotated and count < MAX_JOBS / 2


def _has_ended_before(store: Store, schedd: str, start: float, kind: str) -> bool:
    """A job that has left would have had such a record."""
    where = [
        Condition(_SCHEDD.field, "is", schedd),
        Condition(TIME.field, "<", iso(max(0, start - _SAME_SECONDS))),
    ]
    where += [Condition("WallClockHr", ">", 0.0)] if kind in ("epoch", "transfer") else []
    return any(store.search(_HISTORY, where, fields=["key"], limit=1))
