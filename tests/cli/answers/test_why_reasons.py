"""The reasons that `why` names: for one job, for a group, and for the whole pool."""

import json
import time
from pathlib import Path

import pytest

from condorbus.consumers.reports.why import explanation
from condorbus.consumers.reports.why.reasons import VERDICTS
from tests.support import DATA, EPOCH, job, schedd, slot

from .ads import idle, long_form, node

pytest.importorskip("htcondor2")


def account(name, **more):
    return {"MyType": "Accounting", "Name": name, "NegotiatorName": "n", "Priority": 500.0} | more


def group(name, quota, used=0, surplus="no"):
    quotas = {"EffectiveQuota": quota, "SubtreeQuota": quota, "SurplusPolicy": surplus}
    return account(name, IsAccountingGroup=True, WeightedResourcesUsed=used, **quotas)


def held(number, code=34, **more):
    basics = {
        "JobStatus": 5,
        "HoldReasonCode": code,
        "HoldReason": "over the limit",
        "MemoryProvisioned": 1024,
    }
    return idle(number, **basics | more)


def reasons(groups):
    return sorted((each["reason"], each["jobs"]) for each in groups)


@pytest.mark.parametrize(
    ("case", "name", "verdict", "reason", "words"),
    [
        ("deferred", "11.0", "waiting", "deferred", "until 2040-01-01"),
        (
            "parallel",
            "12.0",
            "unmatchable",
            "too_few_nodes",
            "needs 6 nodes at once, and the empty pool holds 2",
        ),
        ("backfill", "13.0", "waiting", "none", "fits now in 1 slot"),
        ("schedd-full", "14.0", "waiting", "schedd_limit", "runs 200 of at most 200"),
        ("ceiling", "15.0", "waiting", "user_ceiling", "40 of a ceiling of 40"),
        ("quota-new-user", "16.0", "waiting", "group_quota", "0 of a quota of 0"),
        ("scheduler-universe", "17.0", "waiting", "schedd_limit", "with 50 such jobs running"),
        (
            "restart-loop",
            "18.0",
            "waiting",
            "restart_loop",
            "matched 40 times in 14 min, and no run has finished it",
        ),
        ("drained", "19.0", "busy", "drained", "A smaller job would not start"),
        (
            "gpu-property",
            "20.0",
            "unmatchable",
            "gpu_property",
            ">= 60000`, even when empty. The most GlobalMemoryMb",
        ),
        (
            "dag",
            "26.0",
            "finished",
            "dag_node_failed",
            "2 never ran. The node `solve`, job 28.0, failed with exit code 9",
        ),
    ],
)
def test_each_known_case_gets_its_reason(cli, case, name, verdict, reason, words):
    found = cli.json("why", name, "--ads", DATA / f"cases/why-{case}.ads")
    assert (found["verdict"], found["reason"]) == (verdict, reason)
    assert words in " ".join([found["says"], *found["advice"]])


@pytest.mark.parametrize(
    ("case", "name", "edits", "reason"),
    [
        ("deferred", "11.0", {"2208988800": "1796000001"}, "missed_start"),
        ("deferred", "11.0", {"RequestMemory = 1024": "RequestMemory = 99999"}, "too_large"),
        ("parallel", "12.0", {"Hosts = 6": "Hosts = 2"}, "none"),
        (
            "parallel",
            "12.0",
            {"Hosts = 6": "Hosts = 2", '\nScheduler = "Ded': '\nScheduler = "x'},
            "too_few_nodes",
        ),
        ("schedd-full", "14.0", {"Running = 200": "Running = 0"}, "schedd_limit"),
        ("deferred", "11.0", {"2208988800": "time() + 86400"}, "requirements"),
        ("ceiling", "15.0", {"Ceiling = 40": "Ceiling = -1"}, "none"),
        ("ceiling", "15.0", {"Ceiling = 40": "Ceiling = 47"}, "user_ceiling"),
        ("ceiling", "15.0", {"Ceiling = 40": "Ceiling = 41", "\nCpus = 8": "\nCpus = 7"}, "none"),
        ("dag", "26.0", {"Failed = 1": "Failed = 0"}, "failed"),
        ("quota-new-user", "16.0", {'"no"': '"byquota"'}, "none"),
        ("scheduler-universe", "17.0", {"Running = 50": "Running = 49"}, "none"),
        ("scheduler-universe", "17.0", {"RequestMemory = 1024": "RequestMemory = 99999"}, "requirements"),
        (
            "gpu-property",
            "20.0",
            {"{ GPUs_GPU_11aa11aa,GPUs_GPU_22bb22bb }": "{}", "\nGPUs = 2": "\nGPUs = 0"},
            "gpu_property",
        ),
        (
            "gpu-property",
            "20.0",
            {"{ GPUs_GPU_11aa11aa,GPUs_GPU_22bb22bb }": "{ GPUs_GPU_11aa11aa }", "60000": "30000"},
            "no_room",
        ),
        ("gpu-property", "20.0", {"60000": "30000"}, "none"),
        (
            "gpu-property",
            "20.0",
            {"GlobalMemoryMb >= GPUsMinMemory": "true", "{ GPUs_GPU_11aa11aa,GPUs_GPU_22bb22bb }": "{}"},
            "no_room",
        ),
        ("restart-loop", "18.0", {"NumVacates = 40": "NumJobCompletions = 40\nExitCode = 0"}, "none"),
    ],
)
def test_a_small_change_to_a_case_changes_its_reason(cli, case, name, edits, reason):
    text = (DATA / f"cases/why-{case}.ads").read_text()
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    assert cli.json("why", name, "--ads", write(cli, text))["reason"] == reason


def write(cli, text):
    (cli.directory / "case").write_text(text)
    return cli.directory / "case"


def test_fit_counts_a_backfill_slot_but_not_the_same_hardware_twice(cli):
    text = (DATA / "cases/why-backfill.ads").read_text()
    for each in (text, text.replace("CanResume = true", 'CanResume = true\nLab = "optics"')):
        assert cli.json("fit", "13.0", "--ads", write(cli, each))[0]["now"] == 8


def test_the_manual_lists_every_reason():
    manual = (Path(__file__).parents[3] / "docs/why.md").read_text()
    assert [reason for reason in VERDICTS if f"`{reason}`" not in manual] == []


def test_jobs_take_their_turns_by_priority_and_are_told_how_many_are_ahead(why):
    users = [account("ann", Priority=900.0), account("bo")]
    jobs = [
        idle(0),
        idle(1, JobPrio=5),
        *(idle(10 + n, Owner="bo") for n in range(3)),
        idle(20, Owner="bo", RequestCpus=9),
    ]
    ads = [node("a", cpus=4), *users, *jobs]
    told = [why(ads, name) for name in ("1.0", "0.1", "0.0")]
    assert [(each["reason"], each["ahead"]) for each in told] == [("none", 0), ("none", 3), ("priority", 4)]
    assert "ann has 900" in " ".join(told[2]["advice"])


def test_many_jobs_ahead_are_sampled(why):
    count = 3 * explanation.MAX_RIVALS
    found = why(
        [
            node("a"),
            *(idle(n, RequestCpus=1 if n < count // 2 or n == count else 9) for n in range(count + 1)),
        ],
        "90.0",
    )
    assert (found["reason"], found["ahead"]) == ("priority", count // 2)
    assert f"About {count // 2} idle jobs are ahead of it" in found["advice"][-1]


def test_a_range_of_the_waits_of_similar_jobs_is_given_with_its_cases(why):
    now = int(time.time()) - 7200

    def ran(number, wait, **more):
        times = {"QDate": now - wait, "JobStartDate": now, "CompletionDate": now + 3600}
        return job(number, **{"Owner": "ann", "RequestCpus": 1, "RequestMemory": 1024} | times | more)

    others = [ran(30, 9000, RequestCpus=8), ran(31, 9000, RequestGPUs=1), ran(32, 9000, Owner="bo")]
    running = ran(20, 600, JobStatus=2, CompletionDate=None, JobCurrentStartDate=now)
    found = why([idle(0), node("a", free=0), *(ran(10 + n, 60 * n) for n in range(10)), running, *others])
    assert found["waited"] == {"cases": 11, "low_seconds": 60, "high_seconds": 540, "is_own": True}
    assert "11 similar jobs of the same user mostly waited 1m 00s to 9m 00s" in found["advice"][-1]


def test_a_subgroup_is_held_to_its_parents_quota_and_the_last_job_may_pass_a_quota(why):
    jobs = [idle(n, AccountingGroup="a.x.ann", RequestCpus=2) for n in range(3)]
    found = why([node("a"), group("a", 4), group("a.x", 1, surplus="byquota"), *jobs], "0")
    assert [(each["jobs"], each["setting"]) for each in found] == [(2, None), (1, "GROUP_ACCEPT_SURPLUS_a")]
    assert reasons(why([node("a"), group("a.x", 1), *jobs], "0")) == [("group_quota", 2), ("none", 1)]


def test_a_concurrency_limit_that_was_refused_to_one_job_holds_back_the_others(why):
    refused = {
        "LastRejMatchReason": "concurrency limit other, matlab reached ",
        "LastRejMatchTime": EPOCH + 600,
    }
    jobs = [idle(0, ConcurrencyLimits="matlab:2", **refused), idle(10, ConcurrencyLimits="db,Matlab:3")]
    ads = [node("a"), *jobs, idle(20, ConcurrencyLimits="matlab")]
    assert [why(ads, name)["reason"] for name in ("1.0", "2.0")] == ["concurrency_limit", "not_tried"]


def test_a_negotiator_that_has_fallen_silent_is_named(why):
    negotiator = {"MyType": "Negotiator", "Name": "cm", "LastHeardFrom": EPOCH}
    found = [why([idle(0), node("a", LastHeardFrom=EPOCH + age), negotiator])["reason"] for age in (400, 800)]
    assert found == ["none", "no_negotiator"]


def test_a_new_user_whom_an_old_negotiator_passes_over_is_promised_nothing(why):
    def reason(version, cycle, *more):
        negotiator = {
            "CondorVersion": f"$CondorVersion: {version} $",
            "LastNegotiationCycleTime0": EPOCH + cycle,
        }
        return why([idle(0), node("a"), {"MyType": "Negotiator", "Name": "cm"} | negotiator, *more])["reason"]

    assert reason("23.9.6", 90) == "not_tried"
    assert {reason("23.9.6", 9), reason("25.0.1", 90), reason("23.9.6", 90, account("ann"))} == {"none"}


def test_a_hold_goes_by_its_codes_and_its_figures(why):
    def told(*ads):
        found = why(ads)
        return found["reason"], found["advice"][0]

    assert told(held(0, 14, HoldReason="Cannot access /data/memory/run"))[0] == "held"
    assert told(held(0, 26, HoldReason="memory policy", MemoryUsage=500))[0] == "held"
    assert told(held(0, 3, MemoryUsage=2000, PeriodicHold_EXPR="time() > QDate + 9"))[0] == "held"
    assert (
        told(held(0, 3, MemoryUsage=2000, PeriodicHold_EXPR="MemoryUsage > RequestMemory"))[0]
        == "out_of_memory"
    )
    assert "RequestDisk 2097152`" in told(held(0, HoldReasonSubCode=104, RequestDisk=1 << 20))[1]
    assert told(held(0, MemoryUsage=1030, RequestMemory=1664)) == (
        "needs_release",
        "`RequestMemory` has been raised to 1.62 GiB since, so release it with `condor_release 0.0`.",
    )


def test_a_command_names_the_schedd_where_there_are_several(why):
    found = why([idle(0, RequestMemory=99999), node("a"), schedd("ap"), schedd("other")])
    assert found["advice"][1:] == [
        "It asks for 97.7 GiB of Memory.",
        "Change that with `condor_qedit -name ap 0.0 RequestMemory VALUE`, or submit anew.",
    ]


def test_a_dag_whose_scripts_decided_blames_no_node(cli):
    text = (DATA / "cases/why-dag.ads").read_text().replace("Failed = 1", "Failed = 2")
    assert "solve" not in json.dumps(cli.json("why", "26.0", "--ads", write(cli, text)))


def test_a_cluster_is_grouped_by_what_differs(why):
    ended = [job(n, Owner="ann", ExitCode=n % 2 * 3, RemoteWallClockTime=60.0 * (n + 1)) for n in range(5)]
    found = why(
        [*ended, job(5, Owner="ann", ExitCode=4), held(6, MemoryUsage=1100), held(7, MemoryUsage=2000)], "0"
    )
    assert [each["says"] for each in found if each["verdict"] == "finished"] == [
        "They succeeded with exit code 0, after running for 1m 00s to 5m 00s.",
        "They failed with exit code 3, after running for 2m 00s to 4m 00s.",
        "It failed with exit code 4, after running for 1h 00m.",
    ]
    assert "`condor_qedit 0.6 0.7 RequestMemory 3072`" in found[1]["advice"][0] + found[2]["advice"][0]


def test_unused_gpus_and_a_dags_held_node_are_pointed_out(why):
    running = {"JobStatus": 2, "JobCurrentStartDate": EPOCH, "ServerTime": EPOCH + 3600}
    found = why([idle(0, RequestGPUs=2, GPUsAverageUsage=0.02, **running)])
    assert (found["reason"], found["says"].endswith("It holds 2 GPUs and uses 1% of that.")) == (
        "gpu_unused",
        True,
    )
    found = why(
        [idle(0, JobUniverse=7, DAG_NodesTotal=3, **running), held(10, DAGManJobId=0, DAGNodeName="b")]
    )
    assert (found["verdict"], found["reason"]) == ("running", "dag_node_held")
    assert "The node `b`, job 1.0, is held: over the limit" in found["says"]


def test_the_whole_pool_adds_up_by_reason_and_by_user(why, cli):
    slots = [node("a", cpus=16), node("b", State="Drained", GPUs=2), node("c", cpus=4, memory=600)]
    bio = [
        idle(10 + n, Owner=["bo", "cy"][n % 2], AccountingGroup=f"bio.{['bo', 'cy'][n % 2]}")
        for n in range(7)
    ]
    ads = [*slots, group("bio", 4, used=4), *bio, idle(0, RequestCpus=99), idle(1), schedd("ap")]
    rows = why(ads, "--timezone", "UTC")
    assert [(row["reason"], row["jobs"], row["cores"], row["gpus"], row["setting"]) for row in rows] == [
        ("group_quota", 7, 0, 0, "GROUP_ACCEPT_SURPLUS_bio"),
        ("too_large", 1, 0, 0, "RequestCpus"),
        ("none", 1, 0, 0, None),
        ("no_match", 0, 12, 0, None),
        ("drained", 0, 8, 2, "condor_drain -cancel"),
        ("group_quota", 0, 7, 0, "GROUP_ACCEPT_SURPLUS_bio"),
        ("none", 0, 1, 0, None),
    ]
    assert (rows[0]["says"], rows[0]["users"]) == ("bio is at its quota of 4 cores", ["bo", "cy"])
    assert [(row["user"], row["jobs"]) for row in why(ads, "--by", "user")[:2]] == [("bo", 4), ("cy", 3)]
    assert "file: 28 idle cores and 2 idle GPUs" in cli("why", "--ads", "ads", "--format", "table").stdout
    assert "no job and no --where" in cli("why", "1.0", "--by", "user", expect=2).stderr


@pytest.mark.parametrize("servers", [(), ("search",)], ids=["embedded", "search"])
def test_a_store_gives_the_answers_that_the_files_give(make_cli, servers):
    cli, now = make_cli(*servers), int(time.time())
    refused = {"LastRejMatchReason": "concurrency limit db reached", "LastRejMatchTime": now}
    ran = {"RequestCpus": 1, "RequestMemory": 1024, "QDate": now - 9000, "JobStartDate": now - 8000}
    ads = [node("a", cpus=3), slot("slot1_1@a", SlotType="Dynamic"), *map(idle, range(5))]
    ads += [idle(10, ConcurrencyLimits="db", **refused), job(20, CompletionDate=now - 60, **ran)]
    ads += [slot("slot1_2@a", SlotType="Dynamic", State="Claimed")]
    cli("import", write(cli, long_form(ads)), "--pool", "file")
    for words in ((), ("0.4",), ("1",)):
        assert cli.json("why", *words) == cli.json("why", *words, "--ads", "case")
    found = cli.json("why", "0.4")
    assert (found["reason"], found["ahead"], found["waited"]["low_seconds"]) == ("priority", 4, 1000)


def test_a_negotiators_refusal_of_a_job_with_no_group_counts_where_groups_leave_it_nothing(why):
    waiting = idle(0, LastRejMatchReason="submitter limit exceeded", LastRejMatchTime=EPOCH + 600)
    ads = [waiting, node("a"), group("<none>", 4, used=4)]
    assert [why(each)["reason"] for each in (ads, [*ads, group("bio", 4)])] == ["none", "group_quota"]
