"""The summaries and the pipeline's health as Prometheus gauges: the adapter for `prometheus_client`."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import prometheus_client
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from condorbus.common.ads.values import Ad
from condorbus.common.messages.events import Gap, Poll
from condorbus.common.messages.findings import Finding
from condorbus.consumers.health.freshness import LastPoll, lifetime, why_old

from .labels import distinct

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
MAX_KEYS = 50
MAX_LABEL = 100
OTHER = "(other)"
_UNCOUNTED = ("uncounted", 1, "Ads with a value that could not be counted")
# A figure of a summary: its name here, what turns it into the base unit, and what it is. The first ranks keys.
FIGURES: dict[str, dict[str, tuple[str, float, str]]] = {
    "slots": {
        "cpus": ("cpus", 1, "Cores"),
        "slots": ("slots", 1, "Slots"),
        "gpus": ("gpus", 1, "GPUs"),
        "memory_mb": ("memory_bytes", 2**20, "Memory"),
        "disk_kb": ("disk_bytes", 2**10, "Disk"),
        "claimed_cpus": ("claimed_cpus", 1, "Claimed cores"),
        "claimed_gpus": ("claimed_gpus", 1, "Claimed GPUs"),
        "idle_cpus": ("idle_cpus", 1, "Idle cores"),
        "idle_gpus": ("idle_gpus", 1, "Idle GPUs"),
        "unusable_cpus": ("unusable_cpus", 1, "Idle cores that no job can use"),
        "offline_cpus": ("offline_cpus", 1, "Cores of machines that are switched off"),
        "broken_cpus": ("broken_cpus", 1, "Cores of broken slots"),
        "uncounted": _UNCOUNTED,
    },
    "jobs": {
        "jobs": ("jobs", 1, "Jobs in the queues"),
        **{name: (name, 1, f"Jobs that are {name}") for name in ("idle", "running", "held")},
        "requested_memory_mb": ("requested_memory_bytes", 2**20, "Memory that running jobs asked for"),
        "used_memory_mb": ("used_memory_bytes", 2**20, "Memory that running jobs use"),
        "long_running": ("long_running", 1, "Jobs running for over 48 hours"),
        "idle_cpus": ("idle_cpus", 1, "Cores that idle jobs ask for"),
        "reserved_cpus": ("reserved_cpus", 1, "Cores that running jobs were given"),
        "requested_cpus": ("requested_cpus", 1, "Cores that running jobs asked for"),
        "unmaterialized": ("unmaterialized", 1, "Jobs that factories have yet to materialize"),
        "routed_jobs": ("routed", 1, "Jobs that the job router has copied"),
        "uncounted": _UNCOUNTED,
    },
    "schedds": {
        **{
            name: (name, 1, f"Jobs that are {name}, by the schedds' ads")
            for name in ("running", "idle", "held")
        },
        "shadows": ("shadows", 1, "Shadows"),
        "overloaded_schedds": ("overloaded", 1, "Overloaded schedds"),
        "duty_cycle": ("duty_cycle_ratio", 1, "The highest duty cycle"),
        "uncounted": _UNCOUNTED,
    },
    "fair_share": {
        "in_use": ("in_use", 1, "Slot weight in use"),
        "idle_demand": ("idle_demand", 1, "Slot weight that idle jobs ask for"),
        "quota": ("quota", 1, "A group's quota"),
    },
    "usage": {
        "core_hours": ("core_seconds", 3600, "Core time used in the last 24 hours"),
        "gpu_hours": ("gpu_seconds", 3600, "GPU time used in the last 24 hours"),
        "badput_core_hours": ("badput_core_seconds", 3600, "Core time lost in the last 24 hours"),
        "jobs": ("jobs", 1, "Jobs that ended in the last 24 hours"),
    },
    "nodes": {
        "core_hours_lost": ("lost_core_seconds", 3600, "Core time lost on suspect machines"),
        "suspects": ("suspects", 1, "Machines that spoil jobs"),
        "in_trouble": ("in_trouble", 1, "Machines with a slot that is broken or has long been draining"),
    },
    "long_idle": {"jobs": ("jobs", 1, "Jobs that have been idle for six hours")},
}


class Gauges(Collector):
    """The latest of everything. One thread may update it while another serves it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._summaries: dict[tuple[str, str], Sequence[Ad]] = {}
        self._polls: dict[tuple[str, str], dict[str, LastPoll]] = defaultdict(dict)
        self._pipeline: list[GaugeMetricFamily] = []
        self._process: list[Metric] = []
        self._registry = prometheus_client.CollectorRegistry()
        self._registry.register(self)

    def set_summary(self, pool: str, kind: str, rows: Sequence[Ad]) -> None:
        """No rows withdraw it, so that old figures do not pass for new ones."""
        with self._lock:
            self._summaries[pool, kind] = rows

    def set_poll(self, pool: str, observed_at: float, poll: Poll) -> None:
        with self._lock:
            polls = self._polls[pool, poll.ad_kind]
            polls[poll.scope] = LastPoll(poll, observed_at, fresh_until=observed_at + lifetime(poll))
            for scope in [scope for scope, last in polls.items() if last.observed_at < observed_at - 3600]:
                del polls[scope]

    def keep_only(self, pools: set[str]) -> None:
        """The others have been forgotten."""
        with self._lock:
            for figures in (self._summaries, self._polls):
                for place in [place for place in figures if place[0] not in pools]:
                    del figures[place]

    def set_pipeline(
        self,
        depths: Mapping[str, int],
        gaps: Mapping[str, Sequence[Gap]] | None = None,
        stale: Mapping[str, bool] | None = None,
        findings: Sequence[Finding] = (),
    ) -> None:
        """`depths` is by queue, the dead letters' included, and `gaps` and `stale` are by pool."""
        families = _Families()
        for queue, depth in depths.items():
            families.add("queue_messages", "Messages waiting in a queue", {"queue": queue}, depth)
        for pool, found in (gaps or {}).items():
            families.add("open_gaps", "Gaps in the records that are not closed", {"pool": pool}, len(found))
            missing = sum(gap.missing for gap in found)
            families.add(
                "missing_records", "Records that were sent and are not stored", {"pool": pool}, missing
            )
        for pool, is_stale in (stale or {}).items():
            families.add("pool_stale", "Whether no source has been read in time", {"pool": pool}, is_stale)
        # The notify role keeps only so many findings of a rule in a pool, which bounds the labels.
        for each in findings:
            labels = {"pool": each.pool, "rule": each.rule, "severity": each.severity}
            labels["subject"] = distinct(each.subject, each.subject, MAX_LABEL)
            labels["silenced"] = "true" if each.silenced_until else "false"
            families.add("finding", "A finding that is open", labels, 1)
        self._pipeline = list(families.values())

    def set_process(self, healthy: bool, published: Mapping[str, int], handled: Mapping[str, int]) -> None:
        """Of a role that is running: the messages that it has sent by stream, and handled by queue."""
        self._process = [
            GaugeMetricFamily("condorbus_healthy", "Whether /healthz answers 200.", healthy),
            _counter("published_messages", "Messages that this process has sent", "stream", published),
            _counter("handled_messages", "Messages that this process has handled", "queue", handled),
            *prometheus_client.PROCESS_COLLECTOR.collect(),
        ]

    def text(self) -> str:
        return prometheus_client.generate_latest(self._registry).decode()

    def collect(self) -> Iterator[Metric]:
        families = _Families()
        with self._lock:
            for (pool, kind), rows in sorted(self._summaries.items()):
                if rows and kind in FIGURES:
                    sources = self._polls.get((pool, kind.removesuffix("s")), {}).values()
                    is_old = "old" in rows[0] or bool(why_old(sources, rows[0]["observed_at"]))
                    _add_summary(families, pool, kind, rows, is_old)
            for (pool, kind), polls in sorted(self._polls.items()):
                _add_polls(families, {"pool": pool, "kind": kind}, list(polls.values()))
        yield from (*families.values(), *self._pipeline, *self._process)


class _Families(dict[str, GaugeMetricFamily]):
    def add(self, name: str, meaning: str, labels: Mapping[str, str], value: float) -> None:
        if name not in self:
            self[name] = GaugeMetricFamily(f"condorbus_{name}", f"{meaning}.", labels=list(labels))
        self[name].add_metric(list(labels.values()), value)


def _counter(name: str, meaning: str, label: str, counts: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(f"condorbus_{name}", f"{meaning}.", labels=[label])
    for key, count in counts.items():
        family.add_metric([key], count)
    return family


def _add_polls(families: _Families, labels: dict[str, str], polls: list[LastPoll]) -> None:
    """A pool's schedds count together, which keeps the labels bounded."""
    failing = sum(not last.poll.ok for last in polls)
    families.add("poll_success", "Whether the last poll of every source succeeded", labels, not failing)
    families.add("poll_failing_sources", "Sources whose last poll failed", labels, failing)
    families.add(
        "poll_duration_seconds",
        "The longest of the last polls",
        labels,
        max(last.poll.seconds for last in polls),
    )
    families.add(
        "poll_timestamp_seconds", "When the last poll began", labels, max(last.observed_at for last in polls)
    )


def _add_summary(families: _Families, pool: str, kind: str, rows: Sequence[Ad], is_old: bool) -> None:
    labels = {"pool": pool, "kind": kind}
    families.add(
        "snapshot_complete", "Whether the summary covers the whole pool", labels, rows[0]["complete"]
    )
    families.add("snapshot_old", "Whether the summary is out of date", labels, is_old)
    families.add("snapshot_timestamp_seconds", "When its poll began", labels, rows[0]["observed_at"])
    by_dimension: defaultdict[str, list[Ad]] = defaultdict(list)
    for row in rows:
        by_dimension[row["by"]].append(row)
    for by, chosen in by_dimension.items():
        stem, suffix = (kind, "") if by == "total" else (f"{kind}_by_{by}", f", by {by}")
        for key, same in _bounded(chosen, next(iter(FIGURES[kind]))).items():
            for figure, (name, factor, meaning) in FIGURES[kind].items():
                if values := [row[figure] for row in same if figure in row]:
                    value = (max if name.endswith("ratio") else sum)(values) * factor
                    families.add(
                        f"{stem}_{name}",
                        meaning + suffix,
                        {"pool": pool} | ({by: key} if suffix else {}),
                        value,
                    )


def _bounded(rows: list[Ad], figure: str) -> dict[str, list[Ad]]:
    """The largest keep their keys, and the rest share one."""
    groups: defaultdict[str, list[Ad]] = defaultdict(list)
    for rank, row in enumerate(sorted(rows, key=lambda row: -row.get(figure, 0))):
        label = distinct(row["key"], "other" if row["key"] == OTHER else row["key"], MAX_LABEL)
        groups[label if rank < MAX_KEYS else OTHER].append(row)
    return groups
