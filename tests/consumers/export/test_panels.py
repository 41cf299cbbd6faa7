"""The exported objects against real OpenSearch. Each panel becomes the request that Kibana would make of it."""

import json
import re
import time
import uuid
from collections import defaultdict
from contextlib import closing
from datetime import datetime
from statistics import mean
from threading import Event

import pytest

from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.settings import Config
from condorbus.common.messages.events import Gap
from tests.servers.condor import Condor
from tests.servers.server import free_port
from tests.support import ROOT, Cli, job, message, schedd, slot

NOW = int(time.time())
GPU = {"GPUs": 2, "GPUs_DeviceName": "NVIDIA T4"}
# One ad for each rule that sets a total apart from a plain sum, and one for each search.
SLOTS = [
    slot("free-gpu@a", **GPU),
    slot("backfill@a", BackfillSlot=True, **GPU, Cpus=16, Memory=65536),
    slot("drained@b", State="Drained", Cpus=4, GPUs=1),
    slot("large@c", Cpus=8, Memory=32768),
    slot("claimed@d", State="Claimed", RemoteOwner="ada", **GPU),
    slot("owner@e", State="Owner", Cpus=3),
    slot("asleep@f", Offline=True, **GPU, Cpus=64, Memory=65536),
    slot("broken@g", SlotBrokenReason="A process cannot be killed", **GPU, Cpus=8, Memory=65536),
]
RECENT = {"EnteredCurrentStatus": NOW - 60, "CompletionDate": None}
LIVE = [
    job(
        1,
        **RECENT,
        JobStatus=5,
        HoldReasonCode=34,
        HoldReason="Job has gone over its memory limit of 2048 MB",
    ),
    job(2, **RECENT | {"EnteredCurrentStatus": NOW - 90_000}, JobStatus=1, RequestGPUs=3),
    job(3, **RECENT, JobStatus=1, NumJobStarts=4),
    job(4, **RECENT, JobStatus=6),
    job(5, **RECENT, JobStatus=2, JobUniverse=7),
    job(6, **RECENT, JobStatus=2, JobUniverse=11, MaxHosts=3),
    job(7, **RECENT, JobStatus=1, JobUniverse=11, MaxHosts=4, RequestGPUs=1),
    job(8, **RECENT, JobStatus=2, RoutedToJobId="6.0"),
]
ENDED = {"CompletionDate": NOW - 600, "RemoteUserCpu": 7000, "RequestMemory": 1024, "MemoryUsage": 900}
RECORDS = [
    job(11, **ENDED | {"RequestMemory": 16384}),
    job(12, **ENDED | {"RemoteUserCpu": 100}),
    job(13, **ENDED, ExitCode=1),
    job(14, **ENDED, JobUniverse=12),
    job(15, **ENDED, RoutedToJobId="1.6", CommittedTime=0),
    job(16, **ENDED, JobUniverse=11, MaxHosts=3, RequestGPUs=1, CommittedTime=600, RemoteSysCpu=9000),
    job(17, **ENDED, JobStartDate=1000),
]
FOUND = {
    "held": [LIVE[0]],
    "idle-gpus": [SLOTS[0]],
    "wasted-memory": [RECORDS[0]],
    "wasted-cores": [RECORDS[1]],
    "failed": [RECORDS[2]],
    "waiting": [LIVE[1]],
    "restarted": [LIVE[2]],
    "room": [SLOTS[3]],
    "busy-schedds": [{"Name": "busy"}],
}
HOURS = "core_hours gpu_hours badput_core_hours"
# A panel, and the summary, dimension and figures that it must equal.
FIGURES = {
    "pool-in-the-pool": "slots total cpus gpus slots",
    "pool-claimed": "slots total claimed_cpus claimed_memory_mb",
    "pool-unclaimed-or-drained": "slots total idle_cpus idle_memory_mb",
    "pool-cores-over-time": "slots total cpus claimed_cpus",
    "pool-idle-cores-that-no-job-can-use": "slots total unusable_cpus",
    "pool-cores-by-state": "slots state cpus",
    "pool-cores-by-site": "slots site cpus",
    "pool-claimed-cores-by-user": "slots user claimed_cpus",
    "gpus-gpus-claimed": "slots total claimed_gpus",
    "gpus-gpus-idle": "slots total idle_gpus",
    "gpus-gpus-that-waiting-jobs-ask-for": "jobs total idle_gpus",
    "gpus-gpus-over-time": "slots total gpus claimed_gpus",
    "gpus-gpus-by-model": "slots gpu_model gpus",
    "gpus-idle-gpus-by-model": "slots gpu_model idle_gpus",
    "gpus-claimed-gpus-by-user": "slots user claimed_gpus",
    "jobs-running": "jobs total running requested_cpus",
    "jobs-idle": "jobs total idle idle_cpus",
    "jobs-held": "jobs total held",
    "jobs-jobs-over-time": "jobs total running idle held",
    "jobs-running-jobs-by-user": "jobs user running",
    "jobs-idle-jobs-by-user": "jobs user idle",
    "jobs-jobs-by-schedd": "jobs schedd jobs",
    "jobs-held-jobs-by-reason-code": "jobs hold_reason held",
    "history-finished": f"history total jobs {HOURS}",
    "history-not-counted-in-full": "history total uncounted",
    "history-failed": "history total failed",
    "history-core-hours-by-project": "history project core_hours",
    "history-hours-by-user": f"history user {HOURS} jobs",
    "history-badput-by-site": "history site badput_core_hours",
}
AGES = {
    f"{board}-when-the-{kind}-ads-below-were-last-read": kind
    for board, kind in (("pool", "slot"), ("gpus", "slot"), ("gpus", "job"), ("jobs", "job"))
}
# A panel of job events, and the query that it must equal.
EVENTS = {
    **{f"events-{name}": (name, "") for name in ("submitted", "started", "evicted", "held")},
    "events-events-over-time": ("", "event"),
    "events-holds-over-time": ("held", "HoldReasonName"),
    "events-holds-by-cause": ("held", "HoldReasonName,HoldCause,Owner"),
    "events-holds-by-user": ("held", "Owner"),
    "events-evictions-by-machine": ("evicted", "StartdName"),
}
OTHERS = {
    *AGES,
    *EVENTS,
    "jobs-held-jobs-by-cause",
    *(
        "history-jobs-by-outcome",
        "history-efficiency-by-user",
        "pipeline-last-poll",
        "pipeline-longest-poll",
    ),
    *("pipeline-sources-that-failed", "pipeline-gaps-reported", "pipeline-failed-polls"),
}


class Board:
    def __init__(self, cli, server):
        self.cli, self._server = cli, server
        lines = cli("kibana", "export").stdout.splitlines()
        self.objects = {each["id"].partition("-")[2]: each for each in map(json.loads, lines)}
        by = ("--history", "--by", "total,user,project,site")
        self.rows = cli.json("summary") + cli.json("summary", *by)

    def named(self, kind):
        return [name for name, each in self.objects.items() if each["type"] == kind]

    def view(self, name):
        [reference] = self.objects[name]["references"]
        return self.objects[reference["id"].partition("-")[2]]["attributes"]

    def query(self, name):
        return json.loads(self.objects[name]["attributes"]["kibanaSavedObjectMeta"]["searchSourceJSON"])[
            "query"
        ]

    def aggs(self, name):
        return json.loads(self.objects[name]["attributes"]["visState"])["aggs"]

    def types(self, name, field):
        found = self._server.request("GET", f"/{self.view(name)['title']}/_field_caps?fields={field}")
        return {kind for kind, able in found["fields"].get(field, {}).items() if able["aggregatable"]}

    def search(self, name, pool, query=None, **body):
        view = self.view(name)
        assert self.query(name)["language"] == "lucene"
        filters = [
            {"query_string": {"query": query or self.query(name)["query"], "analyze_wildcard": True}},
            {"match_phrase": {"pool": pool}},
            *([{"range": {view["timeFieldName"]: {"gte": "now-32d"}}}] if "timeFieldName" in view else []),
        ]
        body |= {"query": {"bool": {"filter": filters}}, "track_total_hits": True}
        found = self._server.request("POST", f"/{view['title']}/_search", body)
        assert found["_shards"]["failed"] == 0
        return found

    def figures(self, name, pool):
        """The metrics of each bucket, by its keys."""
        metrics = [each for each in self.aggs(name) if each["schema"] == "metric"]
        buckets = [each for each in self.aggs(name) if each["schema"] != "metric"]
        own = {m["id"]: {m["type"]: {"field": m["params"]["field"]}} for m in metrics if m["type"] != "count"}
        request = own
        for each in reversed(buckets):
            given = each["params"]
            if each["type"] == "terms":
                order = {given["orderBy"] if given["orderBy"] in own else "_count": given["order"]}
                how = {"size": given["size"], "order": order} | (
                    {"missing": "(none)"} if given["missingBucket"] else {}
                )
            else:
                # Finer than Kibana's, so that each poll has a bucket of its own.
                how = {"fixed_interval": "1ms", "min_doc_count": given["min_doc_count"]}
            request = own | {each["id"]: {each["type"]: how | {"field": given["field"]}, "aggs": request}}
        found = self.search(name, pool, size=0, aggs=request)
        leaves = {(): found.get("aggregations", {}) | {"doc_count": found["hits"]["total"]["value"]}}
        for each in buckets:
            leaves = {
                (*keys, b["key"]): b for keys, leaf in leaves.items() for b in leaf[each["id"]]["buckets"]
            }
        return {
            keys: [leaf[m["id"]]["value"] if m["id"] in own else leaf["doc_count"] for m in metrics]
            for keys, leaf in leaves.items()
        }


@pytest.fixture(scope="module")
def board(search, tmp_path_factory):
    """The demo's pool, a pool of odd ads, and one that cannot be read."""
    directory = tmp_path_factory.mktemp("board")
    config = Config(namespace=f"t{uuid.uuid4().hex[:10]}", data_dir=str(directory), search=search.url)
    with Cli(config, directory) as cli, Condor() as pool:
        cli("demo", "--namespace", config.namespace)
        with closing(Publisher(config, Event())) as publisher:
            publisher.send(message(LIVE, "job", scope="ap", schedds=["ap"]))
            publisher.send(message(RECORDS, "history", stream="record"))
            rows = [
                LIVE[0] | {"event": name, "time": NOW - 60, "LastRemoteHost": "slot1@a"}
                for name in ("submitted", "started", "evicted", "held")
            ]
            publisher.send(message(rows, "job_event", stream="record", keys=[row["event"] for row in rows]))
            for closed in (False, True):
                gap = Gap(ad_kind="history", scope="ap", reason="rotation", start=1, end=2, closed=closed)
                publisher.publish_gap("p", gap, time.time())
        pool.advertise(*SLOTS, schedd("busy", RecentDaemonCoreDutyCycle=0.95), schedd("calm"))
        pools = ("--pool", f"p={pool.address}", "--pool", f"down=127.0.0.1:{free_port()}")
        cli("run", "--once", "--kinds", "slot,schedd", *pools, expect=1)
        yield Board(cli, search)
    search.request("DELETE", f"/{config.namespace}-*")


def test_every_panel_is_checked_below_and_every_view_has_documents(board, search):
    assert set(board.named("visualization")) == FIGURES.keys() | OTHERS
    for name in board.named("index-pattern"):
        query = {"query": {"exists": {"field": "pool"}}}
        assert search.request("POST", f"/{board.objects[name]['attributes']['title']}/_count", query)["count"]


def test_every_field_that_a_panel_or_search_names_has_the_right_type(board):
    numbers = {"long", "double"}
    for name in board.named("visualization"):
        for each in board.aggs(name):
            if field := each["params"].get("field"):
                text = {"keyword"} if each["params"].get("missingBucket") else {"long"}
                fit = {"terms": text, "date_histogram": {"date"}, "max": {*numbers, "date"}}
                [kind] = board.types(name, field)
                assert kind in fit.get(each["type"], numbers), (name, field)
    for name in board.named("visualization") + board.named("search"):
        attributes, query = board.objects[name]["attributes"], board.query(name)["query"]
        shown = [*attributes.get("columns", ()), *(field for field, _ in attributes.get("sort", ()))]
        for field in (*re.findall(r"(\w+):", query), *shown):
            assert len(board.types(name, field)) == 1, (name, field)
        for field in re.findall(r"(\w+):[<>]", query):
            assert board.types(name, field) <= numbers, (name, field)


@pytest.mark.parametrize("pool", ["simulated", "p"])
@pytest.mark.parametrize("name", FIGURES)
def test_a_panel_gives_the_figures_of_summary(board, name, pool):
    kind, by, *figures = FIGURES[name].split()
    rows = [row for row in board.rows if (row["pool"], row["kind"], row["by"]) == (pool, kind, by)]
    expected = {row["key"]: [row[figure] for figure in figures] for row in rows}
    shown = {}
    for keys, values in sorted(board.figures(name, pool).items()):
        key = "total" if by == "total" else str(keys[0])
        # Columns of records add up, and a line of gauges ends in the latest.
        before = shown.get(key, [0] * len(values)) if kind == "history" else [0] * len(values)
        shown[key] = [a + b for a, b in zip(before, values, strict=True)]
    assert expected
    assert {key: values for key, values in shown.items() if any(values)} == {
        key: pytest.approx(values, abs=0.001) for key, values in expected.items() if any(values)
    }


def test_the_panels_of_outcomes_and_efficiency_agree_with_the_records(board):
    [total] = [r for r in board.rows if (r["pool"], r["kind"], r["by"]) == ("simulated", "history", "total")]
    outcomes = defaultdict(int)
    for (outcome, _), [count] in board.figures("history-jobs-by-outcome", "simulated").items():
        outcomes[outcome] += count
    assert outcomes == {name: total[name] for name in ("succeeded", "failed", "removed")}
    jobs = board.cli.ads("history", "--pool", "simulated", "--where", "Owner=sim_fold")
    means = [
        mean(each[name] for each in jobs if name in each) for name in ("CpuEff", "RequestMemory", "MemoryMB")
    ]
    shown = board.figures("history-efficiency-by-user", "simulated")
    assert shown["sim_fold@example",] == pytest.approx([len(jobs), *means])


def test_the_panels_of_holds_name_the_code_and_the_cause(board):
    assert board.figures("jobs-held-jobs-by-reason-code", "p") == {(34, "JobOutOfResources"): [1]}
    assert board.figures("jobs-held-jobs-by-cause", "p") == {
        ("Job has gone over its memory limit of * MB", "user1"): [1]
    }


@pytest.mark.parametrize("name", EVENTS)
def test_a_panel_of_job_events_counts_as_a_query_does(board, name):
    event, by = EVENTS[name]
    words = ("--pool", "p", "--where", f"event~{event or 'e'}", "--show", "count", "--by", by)
    expected = {tuple(row.values())[:-1]: row["count"] for row in board.cli.ads("job_event", *words)}
    width = len(next(iter(expected)))
    assert {keys[:width]: count for keys, [count] in board.figures(name, "p").items()} == expected


@pytest.mark.parametrize("name", AGES)
def test_a_dashboard_of_live_ads_says_when_they_were_last_read(board, name):
    where = ("--where", f"kind=poll and ok=true and ad_kind={AGES[name]}", "--pool", "simulated")
    rows = board.cli.ads("events", *where, "--by", "pool,scope", "--show", "max(@timestamp)")
    assert rows
    assert board.figures(name, "simulated") == {
        (pool, scope): [pytest.approx(datetime.fromisoformat(last).timestamp() * 1000, abs=1)]
        for pool, scope, last in map(dict.values, rows)
    }
    assert board.figures(name, "down") == {}


def test_the_panels_of_the_pipeline_agree_with_its_events(board):
    polls = board.cli.ads("events", "--pool", "p", "--where", "kind=poll")
    newest = datetime.fromisoformat(polls[0]["@timestamp"]).timestamp() * 1000
    assert board.figures("pipeline-last-poll", "p") == {("p",): [pytest.approx(newest, abs=1)]}
    longest = {kind: seconds for (kind, _), [seconds] in board.figures("pipeline-longest-poll", "p").items()}
    assert longest == {each["ad_kind"]: each["seconds"] for each in polls}
    assert board.figures("pipeline-sources-that-failed", "down") == {
        ("down", kind, ""): [1] for kind in ("slot", "schedd")
    }
    assert sum(count for [count] in board.figures("pipeline-failed-polls", "down").values()) == 2
    assert board.figures("pipeline-failed-polls", "p") == {}
    assert board.figures("pipeline-gaps-reported", "p") == {("ap", "rotation"): [1]}


def test_the_ten_searches_of_the_manual_are_the_saved_ones_and_find_what_they_ask_for(board):
    page = (ROOT / "docs/guides/kibana.md").read_text()
    rows = {
        title: rest for title, *rest in re.findall(r"^\| (.+\?) \| `(.+)` \| `(.+)` \|", page, re.MULTILINE)
    }
    assert len(rows) == len(board.named("search")) == 10
    for name in board.named("search"):
        attributes = board.objects[name]["attributes"]
        pattern, query = rows[attributes["title"].partition("] ")[2]]
        assert (f"{board.cli.config.namespace}-{pattern}", query) == (
            board.view(name)["title"],
            board.query(name)["query"],
        )
        wanted = FOUND.get(name.removeprefix("search-"))
        hits = board.search(name, "p" if wanted else "down", query, sort=[dict(attributes["sort"])])["hits"][
            "hits"
        ]
        if wanted:
            assert [hit["_source"]["key"] for hit in hits] == [
                ad.get("Name") or ad["GlobalJobId"] for ad in wanted
            ]
        else:
            assert ["Connection refused" in hit["_source"]["error"] for hit in hits] == [True, True]
    assert board.search("search-held", "p", 'Owner:user1 AND HoldReason.text:"memory limit"')["hits"]["hits"]
