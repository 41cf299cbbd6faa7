"""`forget --records --where`."""

from collections.abc import Callable, Sequence
from itertools import islice

from condorbus.cli.output.printing import say
from condorbus.cli.output.progress import Progress
from condorbus.common.ads.jobevents import JOB_EVENT
from condorbus.common.ads.values import text
from condorbus.common.bus.base import Bus
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError
from condorbus.common.messages.topics import LIVE, RECORDS, SUMMARY
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.filter import Filter
from condorbus.consumers.index.erasure import erasing
from condorbus.consumers.index.traces import Traces
from condorbus.consumers.state.erased import FIELDS, Erased
from condorbus.consumers.store import Condition, Store

from .erasing import erase, is_agreed

IDS_AT_ONCE = 20_000
_FULLEST_FIRST = (
    *(("history", "records-history-*"), ("job", "current-job")),
    *(("startd_history", "records-startd_history-*"), ("epoch", "records-epoch-*"), ("job", "samples-job-*")),
    *((JOB_EVENT, f"records-{JOB_EVENT}-*"), ("transfer", "records-transfer-*")),
)


def erase_jobs(config: Config, store: Store, bus: Bus, pool: str, where: Sequence[str], *, yes: bool) -> None:
    data, erased = Dataset(config, store, None, [pool]), Erased(store)
    is_meant = _test_of_names(data, where)
    _choose(data, where, erased)
    traces = Traces(store, pool, erased, is_meant)
    erasure = bus.plan_erasure(erasing(store, traces), (RECORDS, LIVE, SUMMARY))
    total, kinds = traces.counts.total(), ", ".join(f"{n:,} {kind}" for kind, n in traces.counts.items())
    which = f"{total:,} documents of the pool {pool}'s jobs with {' and '.join(where)} ({kinds or 'none is stored'})"
    logs = ", and each log that is named above" if erasure.losses else ""
    if not is_agreed(f"delete {which}{logs}", erasure, yes=yes):
        raise CondorbusError("nothing was deleted; answer `y`, or give --yes")
    done = 0
    with Progress(pool, total) as progress:
        for count in traces.remove():
            progress.update(done := done + count, done)
    say(f"Deleted {which}." + " These jobs are not stored again." * bool(total))
    if traces.others:
        say(
            f"Changed or deleted {traces.others:,} slots, summaries and other documents that named them or their user."
        )

    def carry_out() -> None:
        erasure.carry_out()
        erased.save()

    erase(config, store, erasure._replace(carry_out=carry_out))


def _choose(data: Dataset, where: Sequence[str], erased: Erased) -> None:
    """A job is judged by its fullest ad. An event has no `Cmd`, so `Cmd =!= "x"` is true of every job's events."""
    for at, (kind, pattern) in enumerate(_FULLEST_FIRST):
        matches = data.select(kind, where=where, pattern=pattern).documents(FIELDS)
        news = (job for job in matches if not erased.covers(job))
        while jobs := list(islice(news, IDS_AT_ONCE)):
            named = [Condition("GlobalJobId", "in", tuple({text(job, "GlobalJobId") or "" for job in jobs}))]
            spared: set[str | None] = {
                each["GlobalJobId"]
                for fuller, place in _FULLEST_FIRST[:at]
                for each in data.select(fuller, named, pattern=place).documents(["GlobalJobId"])
            }
            # A run or a transfer with no `GlobalJobId` goes only with its job.
            spared |= {None} if at > 1 else set()
            erased.add(kind, (job for job in jobs if text(job, "GlobalJobId") not in spared))


def _test_of_names(data: Dataset, where: Sequence[str]) -> Callable[[str], bool]:
    """Raises UsageError for a wrong query."""
    passes = Filter(data.vocabulary("history"), where, zone=data.zone).passes
    needs_a_name = not passes({})

    def is_meant(name: str) -> bool:
        short = name.partition("@")[0]
        return passes({"Owner": short, "AcctGroupUser": short, "User": name, "EndUser": name})

    return lambda name: needs_a_name and is_meant(name)
