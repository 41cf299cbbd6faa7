"""What the jobs made of the claimed hours: their own hours, in the pool where they ran and while it was observed."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.values import Ad, text
from condorbus.common.config.addresses import guest_schedds, parse_address, split_list
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.health.doubts import Coverage
from condorbus.consumers.health.freshness import last_polls
from condorbus.consumers.reports.usage.columns import Hours
from condorbus.consumers.reports.usage.hours import IS_JOB, MAX_SPANS, Asked, Jobs
from condorbus.consumers.store import Store, indices
from condorbus.consumers.store.aggregates import period_end
from condorbus.consumers.store.conditions import AllOf, AnyOf, Condition, Not, Predicate

from .parts import UNITS, hours
from .spans import ByPool, Span, gaps, merged

GRID = 9
_UNDERUSED = {"core": Condition("CpuEff", "<", 1.0), "gpu": Condition("UsedGpuHr", "exists")}
"""A job that used more cores than it had makes up for no other."""
_HOURS = {
    f"{name}_{unit}": each
    for unit, field in (("core", "CoreHr"), ("gpu", "GpuHr"))
    for name, each in (
        ("all", Hours(field)),
        ("good", Hours(field, part="good")),
        ("reserved", Hours(field, _UNDERUSED[unit], "good")),
        ("used", Hours(f"Used{field}", _UNDERUSED[unit], "good")),
    )
}


def job_hours(
    data: Dataset, store: Store, observed: ByPool, by: str, period: str, span: Span
) -> tuple[dict[tuple[str, str, float], Counter[str]], Coverage]:
    """By pool, `BY#KEY` and the start of a period. Jobs that flocked in are stored under another pool."""
    flocked, named = Condition("ExecutePool", "exists"), _collectors(data, store, list(observed))
    collectors = {parse_address(host): pool for pool, own in named.items() for host in own}
    at_home = [_at_home(store, pool, own) for pool, own in named.items()]
    tests = (IS_JOB, Not(Condition("JobUniverse", "is", GRID)), AnyOf((flocked, *at_home)))
    everywhere = Dataset(data.config, store, None, (), data.zone)
    jobs = Jobs(everywhere, Asked(since=span[0], until=span[1], tests=tests))
    coverage = jobs.coverage("began").only(lambda doubt: doubt.pool in ("", *observed))
    edges = {pool: list(chain.from_iterable(own)) for pool, own in observed.items()}
    cuts = sorted({each for own in edges.values() for each in own if span[0] < each < span[1]})
    in_all = gaps((each for own in observed.values() for each in gaps(own, *span)), *span)
    names = ["pool", "ExecutePool", *[by] * (by != "total"), *[period] * bool(period)]
    # A slot has a model only while it has GPUs, but a job has that of its machine.
    names += ["TotalRequestGPUs"] * (by == "gpu_model")
    found = defaultdict[tuple[str, str, float], Counter[str]](Counter)
    for place, when, sums in jobs.parts(names, _HOURS, cuts, _by_period(in_all, period, data)):
        cells: Ad = dict(zip(names, place, strict=True))
        hosts = map(parse_address, split_list(text(cells, "ExecutePool") or ""))
        pool = (
            next((collectors[e] for e in hosts if e in collectors), "")
            if cells["ExecutePool"]
            else cells["pool"]
        )
        if pool in edges and (when is None or bisect_right(edges[pool], when) % 2):
            row = f"{by}#{(cells.get('TotalRequestGPUs', 1) and cells.get(by, by)) or NONE}"
            found[pool, row, cells.get(period, 0)].update({name: each or 0 for name, each in sums.items()})
    return found, coverage


def claimed_parts(observed: Counter[str], jobs: Counter[str]) -> dict[str, float]:
    """Polls are samples, so the jobs can have more hours than were seen to be claimed. Then theirs are scaled down."""
    found: dict[str, float] = {}
    for unit in UNITS:
        claimed, ran, good = observed[hours("claimed", unit)], jobs[f"all_{unit}"], jobs[f"good_{unit}"]
        unused = max(0, jobs[f"reserved_{unit}"] - jobs[f"used_{unit}"])
        parts = {"good_work": good - unused, "reserved_unused": unused, "badput": ran - good}
        found |= {hours(part, unit): size * min(1, claimed / ran) for part, size in parts.items() if ran}
        found |= {hours("no_job", unit): max(0, claimed - ran), hours("job", unit): ran}
    return found


def _collectors(data: Dataset, store: Store, pools: Sequence[str]) -> dict[str, list[str]]:
    """Of each pool, as the config and its polls name them."""
    configured = data.config.pools
    found = {pool: list(configured[pool].collectors) if pool in configured else [] for pool in pools}
    for pool, last in last_polls(store, pools):
        found[pool] += [e for e in (last.poll.source, *last.poll.collectors) if e and not last.poll.scope]
    return found


def _at_home(store: Store, pool: str, collectors: Sequence[str]) -> Predicate:
    """A schedd that only flocks to the pool runs its other jobs elsewhere."""
    own = Condition("pool", "is", pool)
    schedds = store.search(indices.current("schedd"), [own], fields=("key", "CollectorHost"))
    guests = guest_schedds({each["key"]: text(each, "CollectorHost") or "" for each in schedds}, collectors)
    return AllOf((own, *[Not(Condition("ScheddName", "in", tuple(guests)))] * bool(guests)))


def _by_period(spans: Sequence[Span], period: str, data: Dataset) -> list[Span]:
    """Cut at the ends of the periods. Of very many, the longest."""
    found = []
    for start, end in merged(spans):
        while start < end:
            found.append((start, start := min(end, period_end(start, period, data.zone)) if period else end))
    return sorted(found, key=lambda each: each[0] - each[1])[:MAX_SPANS]
