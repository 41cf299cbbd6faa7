"""`why` against `condor_q -better-analyze`, and on a real pool."""

import json
import random
import re
import subprocess
import time

import pytest

from condorbus.common.classad.clauses import clauses_of
from tests.servers.condor import TOOLS
from tests.servers.server import require, wait_for
from tests.support import EPOCH, corpus, job

from .ads import idle, long_form, node

SIZES = "TARGET.Cpus >= RequestCpus && TARGET.Memory >= RequestMemory && TARGET.Disk >= RequestDisk"


@pytest.mark.parametrize(
    ("text", "clauses"),
    [
        ("((a) && (b && c)) && true", ["a", "b", "c"]),
        ("(a && b) || c", ["(a && b) || c"]),
        ("a && b ? c : d", ["a && b ? c : d"]),
        ('a =?= "x && (" && f(b && c) && {d && e}[0]', ['a =?= "x && ("', "f(b && c)", "{d && e}[0]"]),
        ("(a) == (b)", ["(a) == (b)"]),
        ("MY.Start && loop", ["x", "y > 1", "loop"]),
    ],
)
def test_an_expression_is_cut_only_where_all_parts_must_hold(text, clauses):
    assert clauses_of(text, {"start": "x && y > 1", "loop": "loop"}.get) == clauses


def test_the_counts_are_those_of_better_analyze(cli, tmp_path):
    require("tools")
    slots = [ad for ad in corpus("ospool-2026.ads").split("\n\n") if '\nMyType = "Machine"' in ad]
    # These glideins retired long ago.
    later = int(time.time()) + 10**6
    (tmp_path / "slots").write_text(
        re.sub(r"(?im)^(GLIDEIN_To(?:Die|Retire)) = .*", rf"\1 = {later}", "\n\n".join(slots) + "\n")
    )
    chance = random.Random(1)
    wishes = [
        "OpSysMajorVer == 9",
        "TARGET.HAS_SINGULARITY",
        'Microarch >= "x86_64-v3"',
        "TARGET.HasMatlab =!= true",
        "Mips > 20000",
        "Mips > 900000",
    ]
    jobs = [
        idle(
            number,
            " && ".join([*chance.sample(wishes, chance.randint(0, 3)), SIZES]),
            RequestCpus=chance.choice([1, 1, 4, 16]),
            RequestMemory=chance.choice([1024, 4096, 32768]),
            RequestDisk=chance.choice([1 << 20, 50 << 20]),
            User="ann@a.example",
            ProjectName=chance.choice(["fit", "fit", None]),
            Owner=f"user{number}",
        )
        for number in range(30)
    ]
    (tmp_path / "jobs").write_text(long_form(jobs))
    command = [TOOLS / "condor_q", "-better-analyze", "-nouserprios", "-jobads", "jobs", "-slotads", "slots"]
    said = subprocess.run(
        command, cwd=tmp_path, env={"CONDOR_CONFIG": "ONLY_ENV"}, capture_output=True, text=True
    ).stdout
    pattern = (
        r"(\d+)\.(\d+): +Run analysis.*?Of (\d+) slots.*?(\d+) slots are rejected.*?(\d+) slots reject your"
    )
    theirs = {
        f"{int(cluster)}.{int(proc)}": tuple(map(int, counts))
        for cluster, proc, *counts in re.findall(pattern, said, re.DOTALL)
    }
    groups = cli.json("why", "--where", "true", "--ads", tmp_path / "jobs", "--ads", tmp_path / "slots")
    ours = {
        each["job_ids"][0]: (found["slots"], found["slots"] - found["meet"], found["meet"] - found["willing"])
        for each in groups
        if (found := each["match"])
    }
    assert (ours, len(ours)) == (theirs, 30)
    assert {"unmatchable", "refused"} < {each["verdict"] for each in groups}


def test_an_unmatchable_job_is_told_the_clause_or_the_pair_and_the_nearest_thing(why):
    pool = [node("big", memory=257024, OpSys="LINUX"), node("gpu", GPUs=1, TotalSlotGPUs=1, OpSys="LINUX")]
    found = why([idle(0, RequestMemory=300_000), *pool])
    assert (found["verdict"], found["advice"][0]) == (
        "unmatchable",
        "The most Memory that a slot has is 251 GiB.",
    )
    assert why([idle(0, "TARGET.HasMatlab && Cpus > 0"), *pool])["advice"][0] == "No slot has HasMatlab."
    assert why([idle(0, 'OpSys == "WINDOWS"'), *pool])["advice"][0] == 'Slots have OpSys "LINUX" (2).'
    found = why([idle(0, RequestMemory=65536, RequestGPUs=1), *pool])
    assert (
        "`TARGET.Memory >= RequestMemory` (1 does) and `TARGET.GPUs >= RequestGPUs` (1 does) together"
        in found["says"]
    )
    assert "the most Memory that a slot has is 16 GiB" in found["advice"][0]


def test_jobs_are_grouped_by_what_they_need(why):
    pool = [node("full", free=0), node("picky", cpus=64, Start_EXPR='Cpus > 0 && TARGET.Owner == "bo"')]
    jobs = [idle(n, RequestCpus=[1, 32][n % 2], Args=str(n)) for n in range(9)] + [
        idle(9, Owner="bo"),
        idle(10, JobUniverse=12),
    ]
    groups = why([*jobs, *pool], "--where", "JobStatus == 1")
    assert [(each["jobs"], each["verdict"]) for each in groups] == [
        (5, "busy"),
        (4, "refused"),
        (1, "unknown"),
        (1, "waiting"),
    ]
    assert groups[1]["says"].endswith('1 by `TARGET.Owner == "bo"`.')
    assert why([idle(0)])["says"].endswith("no slot is known.")


def test_slots_that_read_the_schedd_from_a_jobs_id_do_not_make_each_job_a_group(why):
    by_schedd = node("a", Start_EXPR='Cpus > 0 && split(GlobalJobID,"#")[0] == "ap"')
    by_id = node("b", Start_EXPR='Cpus > 0 && regexp("#0[.]4#", GlobalJobId)')
    jobs = [idle(n, schedd="ap" if n < 3 else "other") for n in range(5)]

    def groups(*slots):
        return [(each["jobs"], each["verdict"]) for each in why([*jobs, *slots], "--where", "true")]

    assert groups(by_schedd) == [(3, "waiting"), (2, "refused")]
    assert groups(by_schedd, by_id) == [*[(1, "waiting")] * 3, (1, "refused"), (1, "waiting")]


def test_a_waiting_job_hears_only_what_the_ads_show(why):
    def account(name, **more):
        return {"MyType": "Accounting", "Name": name, "NegotiatorName": "n", "AccountingGroup": "phys"} | more

    waiting = idle(
        0,
        AccountingGroup="phys.ann",
        User="ann@x",
        LastRejMatchReason="no match found",
        LastRejMatchTime=EPOCH - 1,
    )
    assert "show nothing in its way" in why([waiting, node("a")])["advice"][0]
    shares = [account("phys.ann@x", Priority=900.0), account("phys.bo@x", Priority=500.0)]
    shares += [
        account(
            "phys", IsAccountingGroup=True, EffectiveQuota=8.0, WeightedResourcesUsed=8.0, SurplusPolicy="no"
        )
    ]
    found = why([waiting, node("a"), *shares])
    assert (found["reason"], found["setting"]) == ("group_quota", "GROUP_ACCEPT_SURPLUS_phys")
    assert "phys takes no surplus, and uses 8 of a quota of 8" in found["says"]


def test_held_and_finished_jobs_get_a_better_request(why, cli, tmp_path):
    reason = "Job has gone over cgroup memory limit of 1024 megabytes.\x1b[2J"
    held = idle(0, JobStatus=5, HoldReasonCode=34, HoldReason=reason, MemoryUsage=1030)
    (tmp_path / "held").write_text(json.dumps(held))
    shown = cli("why", "0.0", "--ads", tmp_path / "held").stdout
    assert "as JobOutOfResources: Job has gone over cgroup memory limit" in shown
    assert ("condor_qedit 0.0 RequestMemory 1664" in shown, "\x1b" in shown) == (True, False)
    found = why([job(0, RequestCpus=8, RemoteUserCpu=3500, RequestMemory=8192, MemoryUsage=7000)])
    assert (found["verdict"], found["advice"]) == (
        "finished",
        ["It asked for 8 of Cpus and used 0.972: `request_cpus = 1` would suit it."],
    )


def test_an_id_that_no_job_or_two_schedds_have_is_an_error(cli, tmp_path):
    (tmp_path / "ads").write_text(long_form([job(0, "a"), job(0, "b")]))
    assert "no job 7.0 was found" in cli("why", "7.0", "--ads", tmp_path / "ads", expect=1).stderr
    assert "2 jobs have the id 0.0: a#0.0" in cli("why", "0.0", "--ads", tmp_path / "ads", expect=2).stderr


def test_the_verdicts_and_the_fair_share_on_a_real_pool(cli, condor):
    settings = {
        "NUM_CPUS": 2,
        "START": "TARGET.Banned =!= true",
        "GROUP_NAMES": "group_a",
        "GROUP_QUOTA_group_a": 2,
    }
    pool = condor("COLLECTOR NEGOTIATOR SCHEDD STARTD", **settings)
    options = ("--pool", f"p={pool.address}")

    def submit(*lines):
        basics = [
            "executable = /bin/sleep",
            "arguments = 3600",
            "transfer_executable = false",
            "accounting_group = group_a",
        ]
        return f"{pool.submit(chr(10).join([*basics, *lines, 'queue']))}.0"

    def status(name):
        return pool.tool("condor_q", name, "-af", "JobStatus").strip()

    jobs = {"finished": submit("arguments = 0")}
    wait_for(lambda: pool.tool("condor_history", "-af", "ProcId").strip(), "a job to finish")
    jobs["running"] = submit()
    wait_for(lambda: status(jobs["running"]) == "2", "a job to run")
    jobs |= {
        "busy": submit("request_cpus = 2"),
        "unmatchable": submit("request_cpus = 3"),
        "refused": submit("+Banned = true"),
    }
    jobs |= {"held": submit("hold = true"), "waiting": submit("concurrency_limits = licence:9000000")}

    def verdicts(*source):
        return {cli.json("why", name, *source)["verdict"]: name for name in jobs.values()}

    def is_settled():
        cli("run", "--once", *options)
        rows = {
            row.get("submitter", row["key"]): row
            for row in cli.json("summary", "--by", "user,group")
            if row["kind"] == "fair_share"
        }
        return (
            rows.get("group_a", {}).get("in_use") == 1
            and rows["group_a"]["idle_jobs"] == 4
            and verdicts() == jobs
            and rows
        )

    rows = wait_for(is_settled, "the ads to show it all")
    assert verdicts(*options) == jobs
    assert [each["event"] for each in cli.json("why", jobs["finished"])["timeline"]] == [
        "submitted",
        "run",
        "finished",
    ]
    assert cli.json("why", jobs["waiting"])["reason"] in ("concurrency_limit", "not_tried")
    assert [(each["now"], each["empty"]) for each in cli.json("fit", jobs["busy"])] == [(0, 1)]

    said = pool.tool(
        "condor_userprio",
        "-negotiator",
        "-allusers",
        "-af",
        "Name",
        "Priority",
        "WeightedResourcesUsed",
        "EffectiveQuota",
    )
    theirs = {name: figures for name, *figures in map(str.split, said.splitlines()) if name != "<none>"}
    assert theirs.keys() == rows.keys()
    for name, (priority, used, quota) in theirs.items():
        assert (rows[name]["priority"], rows[name]["in_use"]) == pytest.approx(
            (float(priority), float(used)), rel=0.05
        )
        assert rows[name].get("quota") == (None if quota == "undefined" else float(quota))

    pool.stop()
    cli("run", "--once", *options, "--kinds", "slot", expect=1)
    assert cli.json("why", jobs["busy"])["verdict"] == "unknown"
