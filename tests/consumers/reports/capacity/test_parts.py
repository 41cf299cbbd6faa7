"""Each part, from plain ads."""

from contextlib import closing

import pytest

from condorbus.common.config.settings import Pool
from condorbus.common.errors import UsageError
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.reports.why.standing import worked_out
from condorbus.consumers.store import open_store
from condorbus.consumers.summaries.standing import Standing
from condorbus.consumers.summaries.tallies import summarise
from tests.cli.answers.ads import idle, long_form, node
from tests.cli.answers.test_why_reasons import group
from tests.support import EPOCH, index, message, schedd, slot

from .ledger import HOUR, Ledger, hours_of, ran

END = EPOCH + HOUR
CLAIMED = [slot("busy", State="Claimed", Cpus=16, GPUs=4, GPUs_DeviceName="G")]
BY_STATE = [
    ({"State": "Drained"}, "unavailable", "draining"),
    ({"Draining": True}, "unavailable", "draining"),
    ({"GLIDEIN_ToRetire": EPOCH - 1, "MyCurrentTime": EPOCH}, "unavailable", "retiring"),
    ({"SlotBrokenReason": "cannot clean up"}, "unavailable", "broken"),
    ({"Offline": True}, "unavailable", "offline"),
    ({"State": "Claimed", "Absent": True}, "unavailable", "offline"),
    ({"State": "Owner"}, "unavailable", "owner"),
    ({"State": "Backfill"}, "unavailable", "owner"),
    ({"State": "Claimed", "Draining": True}, "claimed", "no_job"),
    ({"State": "Preempting"}, "claimed", "no_job"),
    ({"State": "Matched"}, "claimed", "no_job"),
    ({}, "no_demand", "no_demand"),
]


def test_a_slots_cores_and_gpus_go_by_its_state_and_backfill_slots_do_not_count(ledger):
    slots = [slot("s", Cpus=4, GPUs=2, GLIDEIN_Site=f"S{n}", **ad) for n, (ad, *_) in enumerate(BY_STATE)]
    backfill = [each | {"BackfillSlot": True, "State": "Claimed"} for each in slots]
    ledger.poll(EPOCH, slots + backfill)
    rows = {row["site"]: row for row in ledger.ask("site").rows}
    for number, (ad, *parts) in enumerate(BY_STATE):
        for unit, size in (("core", 4), ("gpu", 2)):
            assert hours_of(rows[f"S{number}"], unit) == dict.fromkeys(("capacity", *parts), size), ad


def test_idle_gpus_have_no_demand_while_only_jobs_without_gpus_wait(ledger):
    ledger.poll(EPOCH, [slot("s", GPUs=2)], queue=[idle(0)])
    totals = ledger.ask().totals
    assert (totals["unexplained_core_hours"], totals["no_demand_gpu_hours"]) == (1, 2)


@pytest.mark.parametrize("is_read_in_part", [False, True])
def test_demand_is_not_known_while_the_queues_are_not_read(ledger, is_read_in_part):
    ledger.poll(EPOCH, [slot("s", Cpus=4)], queue=None)
    if is_read_in_part:
        ledger.summary("jobs", EPOCH, summarise("job", []), complete=False)
    assert hours_of(ledger.ask().totals) == {"capacity": 4, "unknown_demand": 4}


def test_reasons_of_a_nearby_moment_explain_no_more_than_is_idle(ledger):
    places = {"total#total": {"quota_cpus": 6, "no_match_cpus": 2}}
    ledger.poll(EPOCH, [slot("s", Cpus=4)], 300, [idle(0)], places)
    ledger.poll(EPOCH + 300, [slot("s", Cpus=20)], 3300, [idle(0)])
    found = hours_of(ledger.ask().totals)
    expected = {"quota": 3 / 12 + 6 * 11 / 12, "no_match": 1 / 12 + 2 * 11 / 12, "unexplained": 11}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_the_pool_is_full_while_a_job_waits_for_room(ledger):
    for when, reason in ((EPOCH, "no_room"), (END, "group_quota")):
        ledger.poll(when, CLAIMED)
        rows = [{"reason": reason, "jobs": 3, "cores": 0, "gpus": 0}]
        ledger.summary("reasons", when, Standing(when, True, rows).summary_rows())
    for _ in range(2):
        assert [row["full_hours"] for row in ledger.ask("hour", until=END + HOUR).rows] == [1, 0]
        ledger.roll_up()


def test_the_reasons_of_why_go_to_their_sites(cli, monkeypatch, tmp_path):
    pytest.importorskip("htcondor2")
    slots = [
        node("a", GLIDEIN_Site="Quota", HasQuota=True),
        node("b", GLIDEIN_Site="Unwanted", GPUs=2, GPUs_DeviceName="G"),
        node("c", free=4, GLIDEIN_Site="Small", IsSmall=True) | {"Memory": 600},
    ]
    slots = [each | {"Requirements": True, "Start": True} for each in slots]
    fits = " && TARGET.Memory >= RequestMemory"
    jobs = [
        idle(number, f"TARGET.HasQuota{fits}", AcctGroup="g", AccountingGroup="g.ann") for number in range(8)
    ]
    jobs.append(idle(10, f"TARGET.IsSmall{fits}", Owner="bob"))
    (tmp_path / "ads").write_text(long_form([*slots, *jobs, group("g", 0), group("<none>", 100)]))
    cli("import", tmp_path / "ads", "--pool", "p")
    with closing(open_store(cli.config)) as store:
        standing = worked_out(Dataset(cli.config, store))["p"]
        ledger = Ledger(cli.config, store, monkeypatch)
        ledger.poll(EPOCH, slots, queue=jobs)
        ledger.summary("reasons", EPOCH, standing.summary_rows())
        result = ledger.ask("site")
    assert {row["site"]: hours_of(row) for row in result.rows} == {
        "Quota": {"capacity": 8, "waiting": 8, "quota": 8},
        "Unwanted": {"capacity": 8, "waiting": 8, "no_match": 8},
        "Small": {"capacity": 4, "waiting": 4, "little_memory": 4},
    }
    assert hours_of(result.totals, "gpu") == {"capacity": 2, "no_demand": 2}


@pytest.mark.parametrize("server", ["sqlite", "search"])
def test_claimed_hours_are_good_work_unused_badput_or_of_no_job(make_ledger, server):
    ledger = make_ledger(server)
    ledger.poll(EPOCH - HOUR, CLAIMED, 3 * HOUR)
    ledger.history(
        [
            ran(0, EPOCH, END, 4, RemoteUserCpu=HOUR, RequestGPUs=2, GPUsAverageUsage=0.5),
            ran(1, EPOCH, END, 2, RemoteUserCpu=9 * HOUR),
            ran(2, EPOCH, END, 3, JobStatus=3, CommittedTime=0, RequestGPUs=1, RemoteUserCpu=1),
            ran(3, EPOCH, END, 1),
        ]
    )
    totals = ledger.ask(until=END + HOUR).totals
    assert hours_of(totals) == {
        "capacity": 32,
        "claimed": 32,
        "job": 10,
        "good_work": 4,
        "reserved_unused": 3,
        "badput": 3,
        "no_job": 22,
    }
    assert hours_of(totals, "gpu") == {
        "capacity": 8,
        "claimed": 8,
        "job": 3,
        "good_work": 0.5,
        "reserved_unused": 1.5,
        "badput": 1,
        "no_job": 5,
    }


def test_jobs_with_more_hours_than_were_claimed_are_scaled_down_with_a_remark(ledger):
    ledger.poll(EPOCH, CLAIMED)
    ledger.history([ran(0, EPOCH, END, 24), ran(1, EPOCH, END, 8, JobStatus=3)])
    result = ledger.ask()
    assert hours_of(result.totals) == {"capacity": 16, "claimed": 16, "good_work": 12, "badput": 4, "job": 32}
    assert "16 core hours more" in " ".join(result.remarks)


@pytest.mark.parametrize("server", ["sqlite", "search"])
def test_a_job_counts_in_the_pool_where_it_ran(make_ledger, server):
    pools = {"p": Pool(collectors=["cm.p.example"]), "q": Pool(collectors=["cm.q.example:9618"])}
    ledger = make_ledger(server, pools=pools)
    for pool in pools:
        ledger.poll(EPOCH, [slot("s", State="Claimed", Cpus=1000)], 2 * HOUR, pool=pool)
    index(ledger.config, message([schedd("ap", "cm.p.example"), schedd("guest", "far.example")], "schedd"))
    jobs = [
        {},
        {"LastRemotePool": "cm.q.example"},
        {"LastRemotePool": "far.example"},
        {"schedd": "guest"},
        {"schedd": "guest", "LastRemotePool": "cm.p.example:9618"},
        {"JobUniverse": 9},
        {"JobUniverse": 7},
    ]
    ledger.history([ran(n, EPOCH, END, 2**n, **each) for n, each in enumerate(jobs)])
    ledger.history([ran(7, EPOCH, END, 128, schedd="aq", LastRemotePool="cm.p.example")], "q")
    expected = {"p": 1 + 16 + 128, "q": 2}
    for asked in (["p", "q"], ["p"], ["q"]):
        rows = ledger.ask(until=END + HOUR, pools=asked).rows
        assert {row["pool"]: row["job_core_hours"] for row in rows} == {e: expected[e] for e in asked}


def test_the_jobs_of_a_pool_count_while_only_another_is_not_observed(ledger):
    ledger.poll(EPOCH, CLAIMED, 2 * HOUR)
    ledger.poll(END, CLAIMED, pool="q")
    ledger.history([ran(0, EPOCH, END + 1800)])
    ledger.history([ran(1, EPOCH, END + 1800, schedd="aq")], "q")
    rows = ledger.ask(until=END + HOUR).rows
    found = {row["pool"]: (row["job_core_hours"], row["unobserved_hours"]) for row in rows}
    assert found == {"p": (1.5, 0), "q": (0.5, 1)}


def test_an_empty_store_says_that_it_has_no_summary(cli):
    done = cli("capacity", expect=None)
    assert "no summary of slots" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("--by sight", "site"),
        ("--by user", "unknown dimension"),
        ("--by site,gpu_model", "one of site and gpu_model"),
        ("--by day,week", "one period"),
        ("--by pool,pool", "--by takes"),
        ("--since soon", "soon"),
        ("--since 2026-02-01 --until 2026-01-01", "would end before it begins"),
    ],
)
def test_bad_options_are_refused(cli, words, says):
    assert says in cli("capacity", *words.split(), expect=2).stderr


def test_too_many_periods_are_refused(ledger):
    ledger.poll(EPOCH, CLAIMED)
    with pytest.raises(UsageError, match="over 20,000 periods"):
        ledger.ask("hour", since=EPOCH - 20_000 * HOUR)
