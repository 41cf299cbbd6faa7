"""Cases from the field, each with its right value in a stored document or a summary."""

import msgspec
import pytest

from condorbus.common.config.settings import Config, Index
from condorbus.common.units import iso
from condorbus.consumers.documents.jobfields import compatible_fields, job_fields
from condorbus.consumers.index.indexer import Indexer
from condorbus.consumers.reports.summary.history import DIMENSIONS
from condorbus.consumers.summaries.summariser import Summariser
from condorbus.consumers.summaries.tallies import summarise
from tests.consumers.engine.shelf import history_of
from tests.support import EPOCH, Outbox, job, message

HOUR = 3600
NOW = EPOCH + 100 * HOUR


def running(number=0, hours=1, **attributes):
    started = NOW - hours * HOUR
    basics = {
        "JobStatus": 2,
        "RemoteWallClockTime": 0,
        "CompletionDate": 0,
        "ExitCode": None,
        "RequestCpus": 1,
        "QDate": started,
    }
    return job(
        number, **(basics | {"JobCurrentStartDate": started, "EnteredCurrentStatus": started} | attributes)
    )


def fields(ad, kind="history"):
    return job_fields(ad, kind, NOW) | compatible_fields(ad)


@pytest.fixture
def index(each_store, store):
    indexer = Indexer(msgspec.structs.replace(each_store, index=Index(keep_samples=0)), store, Outbox())
    indexer.take_over()
    return indexer.handle


def test_a_removed_job_has_its_real_end_and_no_invented_value(index, stored):
    ad = job(0, JobStatus=3, CompletionDate=0, ExitCode=None, EnteredCurrentStatus=EPOCH + 40 * 86400)
    index(message([ad], "history", stream="record"))
    [document] = stored("records-history-2026.02").values()
    assert (document["RecordTime"], document["@timestamp"]) == (
        EPOCH + 40 * 86400,
        "2026-02-10T00:00:00.000Z",
    )
    assert (document["Outcome"], document["Status"], document["BadputHr"]) == ("removed", "Removed", 1)
    assert not {"ExitCode", "CpuEff", "QueueHrs", "StartdName"} & document.keys()
    assert document["GpuHr"] == 0


def test_a_held_job_with_a_completion_date_is_a_live_sample_at_the_time_of_the_poll(index, stored):
    index(message([job(0, JobStatus=5, EnteredCurrentStatus=EPOCH + 5)], "job", NOW, scope="ap"))
    for pattern in ("current-job", "samples-job-2026.01.05"):
        [document] = stored(pattern).values()
        assert (document["@timestamp"], document["RecordTime"], "Outcome" in document) == (
            iso(NOW),
            EPOCH + 5,
            False,
        )
    assert stored("records-*") == {}


def test_a_running_jobs_hours_grow_with_each_poll(index, stored):
    for hours in (0, 2):
        index(message([running()], "job", NOW + hours * HOUR, scope="ap", digests=["same"]))
    assert [each["WallClockHr"] for each in stored("current-job").values()] == [3]


def test_one_schedds_snapshot_leaves_anothers_jobs_alone(index, stored):
    index(message([running(schedd="a")], "job", NOW, scope="a"))
    index(message([], "job", NOW + 1, scope="b"))
    assert len(stored("current-job")) == 1


def test_a_record_is_replaced_only_when_that_is_asked_for(index, stored):
    for owner, replace in (("first", False), ("second", False), ("third", True), ("fourth", False)):
        index(message([job(0, Owner=owner)], "history", stream="record", replace=replace))
    assert [each["Owner"] for each in stored("records-*").values()] == ["third"]


def test_a_job_restarted_three_times_has_one_runs_efficiency_and_the_rest_as_badput():
    ad = job(
        0,
        NumJobStarts=4,
        RemoteWallClockTime=10 * HOUR,
        CommittedTime=HOUR,
        RemoteUserCpu=5000,
        RemoteSysCpu=400,
    )
    expected = {"CpuEff": 0.75, "BadputHr": 9, "WallClockHr": 10, "CoreHr": 20, "CpuTimeHr": 1.5}
    assert fields(ad | {"LastRemoteWallClockTime": HOUR}).items() >= expected.items()
    assert fields(ad | {"JobCurrentStartDate": EPOCH - HOUR}).items() >= expected.items()
    assert "CpuEff" not in fields(ad)


@pytest.mark.parametrize(
    ("attributes", "hours"),
    [
        ({"ServerTime": NOW + HOUR}, 2),
        ({}, 1),
        ({"RemoteWallClockTime": 2 * HOUR}, 3),
        ({"JobStatus": 6}, 1),
        ({"JobCurrentStartDate": 0}, None),
        ({"JobCurrentStartDate": NOW + 5}, 0),
    ],
)
def test_a_running_job_has_its_real_hours_so_far(attributes, hours):
    assert fields(running(**attributes), "job").get("WallClockHr") == hours


@pytest.mark.parametrize("name", ["RequestCpus", "RemoteWallClockTime"])
@pytest.mark.parametrize("value", [0, -5, "many"])
def test_no_cores_or_no_wall_time_gives_no_efficiency(name, value):
    found = fields(job(0, RemoteUserCpu=10, **{name: value}))
    assert "CpuEff" not in found
    assert all(found.get(field, 0) >= 0 for field in ("WallClockHr", "CoreHr", "BadputHr"))


@pytest.mark.parametrize(
    ("attributes", "outcome"),
    [
        ({"JobStatus": 3, "ExitCode": 0}, "removed"),
        ({"ExitStatus": 0, "ExitCode": 1}, "failed"),
        ({"ExitBySignal": True, "ExitCode": None}, "failed"),
        ({"ExitBySignal": True, "ExitCode": 0}, "failed"),
        ({"ExitSignal": 9, "ExitCode": None}, "failed"),
        ({"ExitBySignal": False, "ExitSignal": 9}, "succeeded"),
        ({"ExitBySignal": "False"}, "succeeded"),
        ({"ExitStatus": 0, "ExitCode": None}, None),
    ],
)
def test_the_outcome_never_comes_from_exit_status(attributes, outcome):
    assert fields(job(0, **attributes)).get("Outcome") == outcome


@pytest.mark.parametrize(
    ("more", "hours"),
    [
        ({}, 1),
        ({"DeferralTime": EPOCH - 1.25 * HOUR}, 0.25),
        ({"DeferralTime": EPOCH - HOUR + 300}, 0),
        ({"DeferralTime": EPOCH - 5 * HOUR}, 1),
        ({"JobMaterializeDate": EPOCH - 1.5 * HOUR}, 0.5),
    ],
)
def test_a_job_waits_from_when_it_may_start(more, hours):
    found = fields(job(0, JobStartDate=EPOCH - HOUR, **more))
    assert (found["WaitHr"], found["QueueHrs"]) == (hours, 1)


@pytest.mark.parametrize(
    ("runs", "status", "reasons", "holds"),
    [
        (2, 4, {"JobPolicy": 4}, 1),
        (1, 3, {"SystemPolicy": 4, "UserRequest": 2}, 3),
        (4, 4, {"JobPolicy": 3}, 3),
        (1, 4, {"JobPolicy": 2}, 2),
    ],
)
def test_a_policy_holds_a_run_once_however_often_that_was_counted(runs, status, reasons, holds):
    counts = {"NumHolds": sum(reasons.values()), "NumHoldsByReason": reasons}
    assert fields(job(0, JobStatus=status, JobRunCount=runs, **counts))["HoldCount"] == holds


@pytest.mark.parametrize(("host", "memory"), [("slot1_4@n", 4096), ("slot1@n_1_2@n", 100)])
def test_a_request_that_changes_is_what_a_dynamic_slot_gave(host, memory):
    asked = {"RequestMemory": 100, "RequestMemory_EXPR": "MemoryUsage", "MemoryProvisioned": 4096}
    assert fields(job(0, LastRemoteHost=host, **asked))["ReservedMemoryMB"] == memory


def test_the_run_that_completed_a_job_is_no_badput_though_a_second_less_was_committed():
    assert fields(job(0, NumJobStarts=1, CommittedTime=3599))["BadputHr"] == 0


def test_the_other_derived_fields():
    ad = job(
        0,
        CpusProvisioned=4,
        RequestGPUs=2,
        JobStartDate=EPOCH - HOUR,
        ResidentSetSize_RAW=2048,
        MemoryUsage=99,
        LastRemotePool="far.example",
        LastRemoteHost="slot1_2@glidein_5@node.example",
        MATCH_EXP_JOBGLIDEIN_ResourceName="North",
    )
    expected = {
        "CoreHr": 4,
        "GpuHr": 2,
        "QueueHrs": 1,
        "MemoryMB": 2,
        "ExecutePool": "far.example",
        "GlideinResource": "North",
    }
    compatible = {
        "ScheddName": "ap",
        "StartdSlot": "slot1_2",
        "StartdName": "node.example",
        "Universe": "Vanilla",
    }
    assert fields(ad).items() >= (expected | compatible).items()


@pytest.mark.parametrize("value", [None, "text", True, [1], {"a": 1}, -1, 0, 1e308, 1e-308])
def test_no_attribute_can_break_a_document_or_a_summary(value):
    for whole in (
        running(RemoteUserCpu=5, MaxWallTimeMins=1, ServerTime=NOW),
        job(0, JobStatus=5, HoldReasonCode=1),
    ):
        ads = [whole | {name: value} for name in whole]
        rows = summarise("job", ads, NOW)
        assert rows[0]["jobs"] == history_of(ads, DIMENSIONS)[0]["jobs"] == len(ads)
        assert b"null" not in msgspec.json.encode([rows, [fields(ad) for ad in ads]])


def test_a_dagman_job_is_counted_apart():
    ads = [running(0, hours=72, JobUniverse=7), running(1)]
    total = summarise("job", ads, NOW)[0]
    assert [total[name] for name in ("running", "core_hours", "long_running", "local_running")] == [
        1,
        1,
        0,
        1,
    ]


def test_the_jobs_summary_has_ages_usage_and_the_worst():
    usage = {"RequestMemory": 100, "ResidentSetSize_RAW": 51200, "DiskUsage_RAW": 7, "RemoteUserCpu": 1800}
    ads = [
        running(0, **usage),
        running(1, hours=49, MaxWallTimeMins=60),
        running(2, hours=60, AllowedExecuteDuration=100 * HOUR),
        running(3, hours=200, JobStatus=1, NumJobStarts=4),
        running(4, hours=0, JobStatus=5, NumJobStarts=3, HoldReasonCode=34, HoldReason="Too big"),
        running(5, JobStatus=3),
    ]
    rows = {(row["by"], row["key"]): row for row in summarise("job", ads, NOW)}
    ids = [ad["GlobalJobId"] for ad in ads]
    expected = {
        "running": 3,
        "idle": 1,
        "held": 1,
        "other": 1,
        "running_1h": 1,
        "running_1w": 2,
        "idle_older": 1,
        "held_5m": 1,
        "requested_memory_mb": 100,
        "used_memory_mb": 50,
        "used_disk_kb": 7,
        "used_cpus": 0.5,
        "long_running_ids": [ids[2], ids[1]],
        "past_limit_ids": [ids[1]],
        "restarted_ids": [ids[3]],
    }
    assert {name: rows["total", "total"][name] for name in expected} == expected
    assert (rows["hold_reason", "34"]["example"], rows["user", "user0"]["jobs"]) == ("Too big", 2)


def test_a_pool_total_comes_once_a_round_and_names_the_schedds_that_it_lacks(store):
    outbox = Outbox()
    summariser = Summariser(Config(), store, outbox)
    summariser.take_over()
    for at, name in enumerate("abc" + "cab" + "a!ca" + "cab"):
        if name == "!":
            row = {"ad_kind": "job", "scope": "b", "ok": False}
            each = message([row], "poll", NOW + at, stream="event", scope="b", schedds=list("abc"))
        else:
            each = message([running(schedd=name)], "job", NOW + at, scope=name, schedds=list("abc"))
        summariser.handle(each)
    totals = [rows["total#total"] for _, rows in outbox.sent]
    assert [(row["running"], row["complete"], row["missing"]) for row in totals] == [
        *[(3, True, [])] * 2,
        *[(2, False, ["b"])] * 3,
        (3, True, []),
    ]


def test_a_parallel_job_has_the_gpus_memory_and_cpu_time_of_all_its_nodes():
    nodes = {"JobUniverse": 11, "MaxHosts": 3, "CurrentHosts": 7, "RequestGPUs": 1, "RequestMemory": 100}
    assert fields(job(0, **nodes, RemoteUserCpu=3 * HOUR)).items() >= {"GpuHr": 3, "CpuEff": 0.5}.items()
    later_proc = running(1, **nodes, JobCurrentStartDate=None)
    [total, *_] = summarise("job", [running(0, **nodes), later_proc, running(2, **nodes, JobStatus=1)], NOW)
    expected = {
        "requested_gpus": 6,
        "requested_memory_mb": 600,
        "core_hours": 6,
        "idle_cpus": 3,
        "idle_gpus": 3,
    }
    assert total.items() >= expected.items()
    assert "other procs" in fields(job(0, **nodes, AllRemoteHosts="a,b,c,d"))["Uncounted"]


@pytest.mark.parametrize(
    ("attributes", "role"),
    [
        ({"RoutedToJobId": "2.0", "Managed": "ScheddDone"}, "routed"),
        ({"JobStatus": 1, "Managed": "External"}, "routed"),
        ({"RoutedToJobId": "2.0", "RoutedFromJobId": "0.0"}, "routed"),
        ({"RoutedToJobId": "2.0", "Managed": "Schedd"}, "job"),
        ({"JobUniverse": 9, "Managed": "External", "RoutedFromJobId": "0.0"}, "job"),
    ],
)
def test_a_source_counts_apart_only_while_the_job_router_has_it(attributes, role):
    assert fields(job(0, **attributes))["CountsAs"] == role


@pytest.mark.parametrize("given", [{"CpusProvisioned": 16}, {"MachineAttrCpus0": 16}])
@pytest.mark.parametrize("without_slot", [4, None])
def test_a_request_that_depends_on_the_slot_is_what_the_slot_gave(given, without_slot):
    ad = running(RequestCpus=without_slot, RequestCpus_EXPR="TARGET.Cpus ?: x", **given)
    assert (
        summarise("job", [ad], NOW)[0].items()
        >= {"requested_cpus": 16, "core_hours": 16, "uncounted": 0}.items()
    )
    assert fields(job(0, MachineAttrCpus0=16))["CoreHr"] == 2


def test_a_job_whose_hours_cannot_be_known_says_so_and_one_that_never_ran_does_not():
    several_runs = job(0, RemoteWallClockTime=None, NumJobStarts=2, JobCurrentStartDate=EPOCH - HOUR)
    assert fields(several_runs)["Uncounted"] == "its wall time is not known"
    assert "Uncounted" not in fields(job(0, JobStatus=3, RemoteWallClockTime=None, CommittedTime=None))
    for odd in (
        {"RequestCpus": "8"},
        {"RequestGPUs": "1"},
        {"RequestMemory": "2G"},
        {"JobCurrentStartDate": 5},
    ):
        assert summarise("job", [running(**odd), running(1)], NOW)[0]["uncounted"] == 1


def test_the_run_that_completed_a_grid_job_is_no_badput():
    assert fields(job(0, JobUniverse=9, CommittedTime=0))["BadputCoreHr"] == 0


def test_a_declared_success_code_makes_any_other_a_failure():
    assert fields(job(0, JobSuccessExitCode=3))["Outcome"] == "failed"
